"""Choosing features: mRMR gives their order, and the error of LDA says how many."""

import numpy as np
from numpy.typing import NDArray

from index.learning.scaling import Matrix

_STATES = 3


def mrmr(standard: Matrix, classes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Columns in order of greatest I(x; class) - mean I(x; those already chosen).

    Each standardised feature has three states: low, within half a deviation of the mean, high.
    """
    states = np.column_stack([np.digitize(standard, (-0.5, 0.5)), classes])
    information = _mutual_information(states)
    relevance, shared = information[-1, :-1], information[:-1, :-1]
    order = [int(relevance.argmax())]
    while len(order) < len(relevance):
        merit = relevance - shared[order].mean(axis=0)
        merit[order] = -np.inf
        order.append(int(merit.argmax()))
    return np.array(order)


def count_by_lda(ordered: Matrix, classes: NDArray[np.intp], folds: NDArray[np.intp]) -> int:
    """How many leading columns give two-class LDA its least cross-validated error."""
    errors = np.zeros(ordered.shape[1])
    for fold in np.unique(folds):
        held = folds == fold
        known, truth = ordered[~held].astype(float), classes[~held]
        means = np.array([known[truth == each].mean(axis=0) for each in (0, 1)])
        within = known - means[truth]
        covariance = within.T @ within / len(within) + 1e-4 * np.eye(len(errors))
        prior = np.log(truth.mean() / (1 - truth.mean()))
        # The inverse Cholesky factor whitens every leading block of columns at once.
        whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
        terms = (ordered[held] - means.mean(axis=0)) @ whiten * ((means[1] - means[0]) @ whiten)
        errors += ((terms.cumsum(axis=1) + prior > 0) != classes[held, None]).sum(axis=0)
    return int(errors.argmin()) + 1


def _mutual_information(states: NDArray[np.intp]) -> NDArray[np.float64]:
    count, columns = states.shape
    one_hot = np.eye(_STATES)[states].reshape(count, -1)
    joint, alone = one_hot.T @ one_hot / count, one_hot.mean(axis=0)
    ratio = np.divide(joint, np.outer(alone, alone), out=np.ones_like(joint), where=joint > 0)
    return (joint * np.log(ratio)).reshape(columns, _STATES, columns, _STATES).sum(axis=(1, 3))
