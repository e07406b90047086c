"""Fitting the default method. Every choice is made by cross-validation within the lessons."""

import numpy as np
from numpy.typing import NDArray

from index.learning.kernel import Basis, Ridge
from index.learning.scaling import Matrix, Scaler
from index.nodules.ranking.lessons import INNER_FOLDS, MALIGNANT, OTHER, Lessons
from index.nodules.ranking.lookalike import LookalikeRanker

_SUSPICION = np.array([-1, 1, 0], np.float32)
_MIN_RATED = 30
_NO_HIT_SHARE = 0.03


def fit_lookalike(lessons: Lessons) -> LookalikeRanker:
    scaler = Scaler.fit(lessons.features)
    standard = scaler(lessons.features)
    width = standard.shape[1]
    basis = Basis.fit(standard, np.full(width, np.sqrt(0.25 / width), np.float32))
    values = basis(standard)

    def regress(known: NDArray[np.bool_], targets: Matrix) -> Ridge:
        return Ridge.fit(basis, values[known], targets, lessons.folds[known], INNER_FOLDS)

    rated, labelled = ~np.isnan(lessons.ratings[:, 0]), lessons.classes != OTHER
    ratings = regress(rated, lessons.ratings[rated]) if rated.sum() >= _MIN_RATED else None
    suspicion = regress(labelled, _SUSPICION[lessons.classes[labelled], None])
    decided = lessons.classes <= MALIGNANT
    held_out = suspicion.held_out(values[decided], lessons.folds[decided])
    calibration, hedge_doubt = _calibrate(held_out, lessons.classes[decided])
    appearance = (np.linalg.svd(standard, full_matrices=False)[2][:4].T * 0.03).astype(np.float32)
    return LookalikeRanker(scaler, basis, ratings, suspicion, appearance, calibration, hedge_doubt)


def _calibrate(suspicion: Matrix, classes: NDArray[np.intp]) -> tuple[tuple[float, float], float]:
    """Platt's scaling, and the doubt above which queries must hedge for few to have no hit."""
    from sklearn.linear_model import LogisticRegression

    platt = LogisticRegression(C=100).fit(suspicion.astype(float), classes)
    doubts = np.sort(platt.predict_proba(suspicion).min(axis=1))
    unhedged = np.searchsorted(doubts.cumsum(), _NO_HIT_SHARE * len(doubts))
    hedge_doubt = float(np.append(doubts, 0.5)[unhedged])
    return (float(platt.coef_[0, 0]), float(platt.intercept_[0])), hedge_doubt
