"""The default method: nearest in the space of predicted ratings, leaning to the likelier class."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, exp

import numpy as np
from numpy.typing import NDArray

from index.learning.kernel import Basis, Ridge
from index.learning.scaling import Matrix, Scaler
from index.nodules.features.names import DESCRIPTOR
from index.nodules.ranking.lessons import BENIGN, CLASSES, MALIGNANT, OTHER, TOP, classes_of
from index.search.library import Hit, Library, Metric, Space

_CHUNK = 128  # rows projected at a time, so that their basis values stay in the cache
_UNLIKELY_SCALE = 4.0
_CENTRE = 3.0  # keeps every coordinate positive, like a rating, for Canberra distance


@dataclass(frozen=True, eq=False)
class LookalikeRanker:
    scaler: Scaler
    axes: Matrix  # from standardised features to the kernel's coordinates
    basis: Basis
    ratings: Ridge | None  # None if fitted on cases without ratings
    suspicion: Ridge  # near -1 for benign, 0 for indeterminate and 1 for malignant
    suspicion_by_fold: Ridge  # an output per inner fold, fitted without that fold's patients
    appearance: Matrix  # weights of the first coordinates, which follow the ratings in a row
    calibration: tuple[float, float]  # slope and intercept, from suspicion to log odds
    hedge_doubt: float  # the least doubt that earns the other class a place in the top 7

    def rank(
        self, name: str, features: Matrix, library: Library, k: int, metric: Metric
    ) -> tuple[list[Hit], list[str]]:
        """Hits, and notes for their reader.

        Distances to the less likely class are scaled, not offset, so that a case identical to the
        query comes first whatever its label.
        """
        space = Space(f"{name}/lookalike", DESCRIPTOR, self.project)
        rows, suspicion = self._place(features)
        log_odds = self.calibration[0] * float(suspicion[0]) + self.calibration[1]
        unlikely = BENIGN if log_odds > 0 else MALIGNANT
        scale = np.ones(OTHER + 1)
        scale[unlikely] = _UNLIKELY_SCALE
        hits = library.nearest(space, metric, rows[0], k, scale)

        place = max(2, ceil(TOP * self.hedge_doubt * (1 + exp(min(abs(log_odds), 30)))))
        if place > len(hits) or any(hit.group == unlikely for hit in hits[:place]):
            return hits, []
        others = [hit for hit in hits if hit.group == unlikely] or library.nearest(
            space, metric, rows[0], 1, scale, np.where(scale > 1, 0, np.inf)
        )
        if not others:
            return hits, []
        rest = [hit for hit in hits if hit is not others[0]]
        rest.insert(place - 1, others[0]._replace(distance=hits[place - 1].distance))
        note = f"Match {place} is the nearest {CLASSES[unlikely]} case, moved up as a contrast."
        return rest[:k], [note]

    def project(self, features: Matrix, labels: Sequence[str]) -> tuple[Matrix, NDArray[np.uint16]]:
        starts = range(0, max(len(features), 1), _CHUNK)
        rows = [self._place(features[start : start + _CHUNK])[0] for start in starts]
        return np.concatenate(rows), classes_of(labels)

    def held_out_suspicion(self, features: Matrix, folds: NDArray[np.intp]) -> Matrix:
        """From the copies of the model that never saw these cases' patients."""
        by_fold = self.suspicion_by_fold(self.basis(self.scaler(features) @ self.axes))
        return by_fold[np.arange(len(folds)), folds]

    def _place(self, features: Matrix) -> tuple[Matrix, Matrix]:
        points = self.scaler(features) @ self.axes
        values = self.basis(points)
        suspicion = self.suspicion(values)
        ratings = self.ratings(values) if self.ratings else suspicion + _CENTRE
        appearance = points[:, : len(self.appearance)] * self.appearance + _CENTRE
        return np.concatenate([ratings, appearance], axis=1), suspicion[:, 0]
