"""Kernel ridge regression on a bounded number of centres (Nyström's method)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from index.learning.scaling import Matrix

_ROUNDING = 1e-4  # blunts the kernel's cusp, where a square root would magnify float32's errors


@dataclass(frozen=True, eq=False)
class Basis:
    """exp(-|x - c|) for each centre c: smooth between the centres, and able to fit each closely."""

    centres: Matrix

    def __call__(self, points: Matrix) -> Matrix:
        values = points @ self._minus_twice
        values += self._squares
        values += (points * points).sum(axis=1, keepdims=True)
        np.sqrt(np.abs(values, out=values), out=values)
        return np.exp(np.negative(values, out=values), out=values)

    @cached_property
    def _minus_twice(self) -> Matrix:
        return np.ascontiguousarray(-2 * self.centres.T)

    @cached_property
    def _squares(self) -> Matrix:
        return (self.centres**2).sum(axis=1) + np.float32(_ROUNDING)

    def penalty(self) -> NDArray[np.float64]:
        """The kernel between the centres, with a little on the diagonal, as two may be the same."""
        return self(self.centres) + 1e-3 * np.eye(len(self.centres))


@dataclass(frozen=True, eq=False)
class Ridge:
    """A linear map from basis values to targets."""

    mean: Matrix
    coefficients: Matrix

    @classmethod
    def fit(cls, basis: Basis, values: Matrix, targets: Matrix, ridge: float) -> "Ridge":
        design, mean = values.astype(float), targets.mean(axis=0)
        normal = design.T @ design + ridge * basis.penalty()
        return cls(mean, _solve(normal, design.T @ (targets - mean)))

    def __call__(self, values: Matrix) -> Matrix:
        return values @ self.coefficients + self.mean


def fit_by_fold(
    basis: Basis,
    values: Matrix,
    target: Matrix,
    left_out: NDArray[np.bool_],
    ridges: Sequence[float],
) -> tuple[float, Ridge]:
    """The ridge whose cross-validated error is least, and with it a map with an output per fold.

    `left_out` has a column per fold. Output f is fitted without the rows that column f marks.
    """
    design, penalty = values.astype(float), basis.penalty()
    scatter = design.T @ design
    means = (target @ ~left_out / (~left_out).sum(axis=0)).astype(np.float32)
    coefficients = np.empty((len(ridges), len(scatter), len(means)), np.float32)
    for fold, held in enumerate(left_out.T):
        rest = scatter - (rows := design[held]).T @ rows
        moments = ((target - means[fold]) * ~held) @ design
        for at, ridge in enumerate(ridges):
            coefficients[at, :, fold] = _solve(rest + ridge * penalty, moments)
    errors = (values @ coefficients + means - target[:, None]) ** 2 * left_out
    best = int(errors.sum(axis=(1, 2)).argmin())
    return ridges[best], Ridge(means, coefficients[best])


def _solve(normal: NDArray[np.float64], moments: NDArray[np.float64]) -> Matrix:
    from scipy.linalg import cho_factor, cho_solve

    factor = cho_factor(normal.T, overwrite_a=True, check_finite=False)
    return cho_solve(factor, moments).astype(np.float32, order="C")
