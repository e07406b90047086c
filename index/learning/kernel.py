"""Kernel ridge regression on a bounded number of centres (Nyström), cross-validated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from index.learning.scaling import Matrix

MAX_CENTRES = 768
_RIDGES = (0.1, 0.3, 1.0, 3.0)


@dataclass(frozen=True, eq=False)
class Basis:
    """exp(-|x - c|²) for each centre c, after each feature is multiplied by its `weight`."""

    weight: Matrix
    centres: Matrix

    @classmethod
    def fit(cls, standard: Matrix, weight: Matrix) -> "Basis":
        spread = np.linspace(0, len(standard) - 1, min(len(standard), MAX_CENTRES)).astype(int)
        return cls(weight, standard[spread] * weight)

    def __call__(self, standard: Matrix) -> Matrix:
        points = standard * self.weight
        exponent = points @ self._doubled_centres
        exponent -= self._squared_centres
        exponent -= (points * points).sum(axis=1, keepdims=True)
        return np.exp(exponent, out=exponent)

    @cached_property
    def _doubled_centres(self) -> Matrix:
        return np.ascontiguousarray(2 * self.centres.T)

    @cached_property
    def _squared_centres(self) -> Matrix:
        return (self.centres**2).sum(axis=1)

    @cached_property
    def gram(self) -> NDArray[np.float64]:
        """Between the centres, with a little on the diagonal, since two may be the same."""
        return self(self.centres / self.weight) + 1e-3 * np.eye(len(self.centres))


@dataclass(frozen=True, eq=False)
class Ridge:
    """A linear map from basis values to targets, and its copies that each left out one fold."""

    mean: Matrix
    coefficients: Matrix
    by_fold: Matrix

    @classmethod
    def fit(
        cls, basis: Basis, values: Matrix, targets: Matrix, folds: NDArray[np.intp], count: int
    ) -> "Ridge":
        """With the penalty whose cross-validated error is least. `folds` run up to `count`."""
        from scipy.linalg import cho_factor, cho_solve

        mean = targets.mean(axis=0)
        design, centred = values.astype(float), (targets - mean).astype(float)
        scatter, moments = design.T @ design, design.T @ centred
        by_fold = np.empty((len(_RIDGES), count, *moments.shape))
        errors = np.zeros(len(_RIDGES))
        for fold in range(count):
            held, truth = design[folds == fold], centred[folds == fold]
            rest = scatter - held.T @ held
            for at, ridge in enumerate(_RIDGES):
                factor = cho_factor(rest + ridge * basis.gram, check_finite=False)
                by_fold[at, fold] = cho_solve(factor, moments - held.T @ truth)
                errors[at] += ((held @ by_fold[at, fold] - truth) ** 2).sum()
        best = int(errors.argmin())
        coefficients = np.linalg.solve(scatter + _RIDGES[best] * basis.gram, moments)
        return cls(*(part.astype(np.float32) for part in (mean, coefficients, by_fold[best])))

    def __call__(self, values: Matrix) -> Matrix:
        return values @ self.coefficients + self.mean

    def held_out(self, values: Matrix, folds: NDArray[np.intp]) -> Matrix:
        """Each row's prediction by the copy that never saw its fold."""
        return (values @ self.by_fold)[folds, np.arange(len(values))] + self.mean
