"""Fitting the default method."""

import numpy as np
from numpy.typing import NDArray

from index.learning.kernel import Basis, Ridge, fit_by_fold
from index.learning.scaling import Matrix, Scaler
from index.nodules.ranking.lessons import INNER_FOLDS, MALIGNANT, OTHER, RATINGS, Lessons
from index.nodules.ranking.lookalike import LookalikeRanker

_MAX_CENTRES = 2048
_SPREAD = 0.3  # the root mean square distance of a case from the mean, in kernel widths
_STEADYING = 10.0
_APPEARANCE_AXES, _APPEARANCE_SPREAD = 16, 0.12
_RATINGS_RIDGE = 0.05  # slight, so that a rated case lies close to its readers' ratings
_SUSPICION_RIDGES = (0.25, 0.7, 2.0)
_CLASS_SUSPICION = np.array([-1, 1, 0, np.nan], np.float32)
_MIN_RATED = 30
_NO_HIT_SHARE = 0.03


def fit_lookalike(lessons: Lessons) -> LookalikeRanker:
    twice = lessons.with_twins_as_cases()
    scaler = Scaler.fit(twice.features)
    axes = _steady_axes(scaler(twice.features), scaler(lessons.features) - scaler(lessons.twins))
    points = scaler(twice.features) @ axes
    rated, labelled = ~np.isnan(twice.ratings[:, 0]), twice.classes != OTHER
    # Rated cases come first, and an arbitrary but repeatable order chooses among the others.
    preferred = np.lexsort((np.random.default_rng(0).random(len(points)), ~rated))
    basis = Basis(points[preferred[:_MAX_CENTRES]])
    values = basis(points)

    ratings = None
    if rated.sum() >= _MIN_RATED:
        ratings = Ridge.fit(basis, values[rated], twice.ratings[rated], _RATINGS_RIDGE)
    known, target = values[labelled], _suspicion(twice[labelled])
    left_out = twice.folds[labelled, None] == np.arange(INNER_FOLDS)
    ridge, by_fold = fit_by_fold(basis, known, target, left_out, _SUSPICION_RIDGES)
    decided = twice.classes[labelled] <= MALIGNANT
    held_out = by_fold(known)[left_out][decided]
    calibration, hedge_doubt = _calibrate(held_out, twice.decided.classes)
    return LookalikeRanker(
        scaler=scaler,
        axes=axes,
        basis=basis,
        ratings=ratings,
        suspicion=Ridge.fit(basis, known, target[:, None], ridge),
        suspicion_by_fold=by_fold,
        appearance=_APPEARANCE_SPREAD / np.maximum(points.std(axis=0)[:_APPEARANCE_AXES], 1e-3),
        calibration=calibration,
        hedge_doubt=hedge_doubt,
    )


def _steady_axes(standard: Matrix, twin_gaps: Matrix) -> Matrix:
    """Principal axes, after shrinking the directions in which two outlines of a nodule differ."""
    gaps = twin_gaps[~np.isnan(twin_gaps[:, 0])].astype(float)
    noise, directions = np.linalg.eigh(gaps.T @ gaps / max(2 * len(gaps), 1))
    shrink = directions / np.sqrt(1 + _STEADYING * noise)
    variances, principal = np.linalg.eigh(np.cov(standard @ shrink, rowvar=False))
    axes = shrink @ principal[:, ::-1]
    axes *= np.sign(axes.sum(axis=0))  # an eigenvector's sign differs between LAPACK builds
    return (axes * _SPREAD / np.sqrt(variances.sum() + 1e-9)).astype(np.float32)


def _suspicion(lessons: Lessons) -> Matrix:
    """The readers' mean rating says more than the label does, so long as the two agree."""
    by_class = _CLASS_SUSPICION[lessons.classes]
    by_rating = lessons.ratings[:, RATINGS.index("malignancy")] - 3
    return np.where(by_rating * by_class >= 0, by_rating, by_class)


def _calibrate(suspicion: Matrix, classes: NDArray[np.intp]) -> tuple[tuple[float, float], float]:
    """Platt's scaling, and the doubt above which a query must hedge.

    A query that does not hedge has no hit with a probability equal to its doubt, so the least
    doubtful are left unhedged until their doubts add up to the share that is allowed.
    """
    from sklearn.linear_model import LogisticRegression

    scores = suspicion.astype(float)[:, None]
    platt = LogisticRegression(C=100).fit(scores, classes)
    doubts = np.sort(platt.predict_proba(scores).min(axis=1))
    unhedged = np.searchsorted(doubts.cumsum(), _NO_HIT_SHARE * len(doubts))
    hedge_doubt = float(np.append(doubts, 0.5)[unhedged])
    return (float(platt.coef_[0, 0]), float(platt.intercept_[0])), hedge_doubt
