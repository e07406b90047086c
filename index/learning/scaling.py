"""Putting features of unlike units and skew on one scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

_LIMIT = 5.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Scaler:
    """asinh(x / knee), then standardised.

    asinh is linear below the knee and logarithmic above it. The knee of a feature that is never
    negative is its median, which tames the long tails of volumes and areas.
    """

    knee: Matrix
    mean: Matrix
    deviation: Matrix

    @classmethod
    def fit(cls, features: Matrix) -> "Scaler":
        size = np.abs(features).max(axis=0)
        typical = np.maximum(np.median(features, axis=0), 0.01 * size)
        knee = np.where(features.min(axis=0) >= 0, typical, size) + np.float32(1e-6)
        bent = np.arcsinh(features / knee)
        return cls(knee, bent.mean(axis=0), np.maximum(bent.std(axis=0), 1e-3))

    def __call__(self, features: Matrix) -> Matrix:
        standard = (np.arcsinh(features / self.knee) - self.mean) / self.deviation
        return np.maximum(np.minimum(standard, _LIMIT), -_LIMIT)
