"""Fitting the paper's methods. Every choice is made by cross-validation within the lessons."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from index.learning.network import Network
from index.learning.scaling import Matrix, Scaler
from index.learning.selection import count_by_lda, mrmr
from index.nodules.features.names import PAPER
from index.nodules.methods import DISTANCES
from index.nodules.ranking.lessons import BENIGN, MALIGNANT, TOP, Lessons
from index.nodules.ranking.paper import PaperRanker, Setting, to_unit, weights
from index.search.library import Metric

_XIS = (1.0, 5.0, 25.0)
_CONFIDENCES = (0.5, 0.7, 0.9)
_MAX_QUERIES = 500
_FAR = 1e9


def fit_paper(lessons: Lessons) -> PaperRanker:
    lessons = lessons.decided
    classes, folds = lessons.classes, lessons.folds
    features = lessons.features[:, : len(PAPER)]
    order = mrmr(Scaler.fit(features)(features), classes)
    scaler = Scaler.fit(features[:, order])
    standard = scaler(features[:, order])

    inputs = standard[:, : count_by_lda(standard, classes, folds)]
    malignant = np.empty(len(inputs), np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        malignant[held] = Network.fit(inputs[~held], classes[~held]).membership(inputs[held])

    simple, weighted = {}, {}
    for metric in DISTANCES:
        precision = dict(_precisions(to_unit(standard), lessons, malignant, metric))
        simple[metric] = max((each for each in precision if not each.xi), key=precision.__getitem__)
        weighted[metric] = max((each for each in precision if each.xi), key=precision.__getitem__)
    return PaperRanker(order, scaler, Network.fit(inputs, classes), simple, weighted)


def _precisions(
    rows: Matrix, lessons: Lessons, malignant: Matrix, metric: Metric
) -> Iterator[tuple[Setting, float]]:
    """Precision at 7 under every setting, with each query searching the other folds."""
    asked = slice(None, None, -(-len(rows) // _MAX_QUERIES))
    truth, own_fold = lessons.classes[asked], lessons.folds[asked, None] == lessons.folds
    totals = np.where(own_fold, _FAR, 0).astype(np.float32)
    for count, column in enumerate(rows.T, 1):
        totals += _term(column[asked, None], column, metric)
        nearest = np.stack(
            [_least(totals[:, lessons.classes == each]) for each in (BENIGN, MALIGNANT)], axis=1
        )
        if metric == "euclidean":
            nearest = np.sqrt(nearest)
        grid = [Setting(count, *pair) for pair in product(_XIS, _CONFIDENCES)]
        for setting in [Setting(count), *grid]:
            benign, malign = (nearest * weights(malignant[asked], setting)[..., None]).swapaxes(
                0, 1
            )
            # Of two sorted lists, the i-th of one is in the top 7 if it beats the other's (8-i)-th.
            share = (malign < benign[:, ::-1]).mean(axis=1)
            yield setting, float(np.where(truth == MALIGNANT, share, 1 - share).mean())


def _term(queries: Matrix, column: Matrix, metric: Metric) -> Matrix:
    gaps = np.abs(queries - column)
    if metric == "canberra":
        return gaps / (queries + column)
    return gaps**2 if metric == "euclidean" else gaps


def _least(distances: Matrix) -> NDArray[np.float32]:
    enough = np.hstack([distances, np.full((len(distances), TOP), _FAR, np.float32)])
    return np.sort(np.partition(enough, TOP - 1, axis=1)[:, :TOP], axis=1)
