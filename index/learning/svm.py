"""A one-against-one RBF support vector machine: fitted by LIBSVM, evaluated by matrix products."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Duels:
    """The two-class machines of every pair of classes, as weights on kernel values.

    The layout is LIBSVM's. Support vectors are sorted by class, and each has a weight against every
    other class. Intercepts follow the pairs (0, 1), (0, 2), ... (1, 2), ...
    """

    counts: NDArray[np.int32]  # support vectors in each class
    weights: NDArray[np.float32]  # (support vectors, classes - 1)
    intercepts: NDArray[np.float32]

    def margins(self, kernel: NDArray[np.float32]) -> NDArray[np.float32]:
        """(queries, i, j): by how much class i beats class j, from (queries, support vectors)."""
        classes = len(self.counts)
        blocks = pairwise([0, *np.cumsum(self.counts).tolist()])
        pulls = np.hstack([kernel[:, start:end] @ self.weights[start:end] for start, end in blocks])
        first, second = self._pairs
        decisions = pulls[:, first * (classes - 1) + second - 1] + self.intercepts
        decisions += pulls[:, second * (classes - 1) + first]
        margins = np.zeros((len(kernel), classes, classes), np.float32)
        margins[:, first, second], margins[:, second, first] = decisions, -decisions
        return margins

    @cached_property
    def _pairs(self) -> tuple[NDArray[np.intp], ...]:
        return np.triu_indices(len(self.counts), 1)


@dataclass(frozen=True, eq=False)
class Svm:
    """Classes are numbered from 0."""

    vectors: NDArray[np.float32]
    gamma: float
    duels: Duels

    def margins(self, queries: NDArray[np.float32]) -> NDArray[np.float32]:
        return self.duels.margins(rbf_kernel(queries, self.vectors, self.gamma, self._squares))

    def predict(self, queries: NDArray[np.float32]) -> NDArray[np.intp]:
        return votes(self.margins(queries)).argmax(axis=1)

    @cached_property
    def _squares(self) -> NDArray[np.float32]:
        return _squares(self.vectors)


def votes(margins: NDArray[np.float32]) -> NDArray[np.intp]:
    """The duels that each class wins. As in LIBSVM, the first class with the most is the answer."""
    return np.count_nonzero(margins > 0, axis=-1)


def rbf_kernel(
    queries: NDArray[np.float32],
    vectors: NDArray[np.float32],
    gamma: float,
    vector_squares: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """exp(-gamma |q - v|²) for each query and vector."""
    kernel = queries @ vectors.T
    kernel -= (_squares(vectors) if vector_squares is None else vector_squares) / 2
    kernel -= _squares(queries)[:, None] / 2
    kernel *= 2 * gamma
    return np.exp(kernel, out=kernel)


def fit_duels(
    kernel: NDArray[np.float32], classes: NDArray[Any], cost: float
) -> tuple[NDArray[np.int32], Duels]:
    """The rows that are support vectors, and their weights. `kernel` holds all pairs of rows."""
    from sklearn.svm import SVC  # takes a second to import, and only fitting needs it

    fitted = SVC(C=cost, kernel="precomputed").fit(kernel, classes)
    sign = -1 if len(fitted.classes_) == 2 else 1  # scikit-learn turns LIBSVM's sign round for two
    weights = np.ascontiguousarray(sign * fitted.dual_coef_.T, np.float32)
    intercepts = (sign * fitted.intercept_).astype(np.float32)
    return fitted.support_, Duels(fitted.n_support_, weights, intercepts)


def _squares(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.einsum("ij,ij->i", rows, rows)
