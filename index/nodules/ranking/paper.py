"""SDR, CCBR and CMR, on the paper's 60 features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from index.learning.network import Network
from index.learning.scaling import Matrix, Scaler
from index.nodules.features.names import DESCRIPTOR
from index.nodules.ranking.lessons import MALIGNANT, classes_of
from index.search.library import Hit, Library, Metric, Space


@dataclass(frozen=True)
class Setting:
    """What was chosen for one method and distance."""

    count: int  # of features, in mRMR order
    xi: float = 0.0
    confidence: float = 0.5  # below this membership, CMR uses the simple distance


@dataclass(frozen=True, eq=False)
class PaperRanker:
    order: NDArray[np.intp]
    scaler: Scaler  # of the features in that order
    network: Network
    simple: dict[Metric, Setting]
    weighted: dict[Metric, Setting]

    def rank(
        self, name: str, features: Matrix, library: Library, k: int, method: str, metric: Metric
    ) -> list[Hit]:
        """CCBR lists the winning class in SDR's order, and other cases only once it runs out."""
        setting = (self.weighted if method == "cmr" else self.simple)[metric]
        space = Space(f"{name}/paper-{setting.count}", DESCRIPTOR, partial(self.project, setting))
        standard = self.scaler(features[:, self.order])
        query = to_unit(standard[0, : setting.count])
        if method == "sdr":
            return library.nearest(space, metric, query, k)
        malignant = self._malignant(standard)
        if method == "cmr":
            return library.nearest(space, metric, query, k, scale=weights(malignant, setting)[0])
        # Rows lie in the unit cube, so no distance reaches the number of features.
        offset = np.array([setting.count, 0.0] if malignant[0] > 0.5 else [0.0, setting.count])
        return library.nearest(space, metric, query, k, offset=offset)

    def project(
        self, setting: Setting, features: Matrix, labels: Sequence[str]
    ) -> tuple[Matrix, NDArray[np.uint16]]:
        """A case that is labelled neither benign nor malignant joins the class it looks like."""
        standard = self.scaler(features[:, self.order])
        groups = classes_of(labels)
        undecided = groups > MALIGNANT
        groups[undecided] = self._malignant(standard[undecided]) > 0.5
        return to_unit(standard[:, : setting.count]), groups

    def _malignant(self, standard: Matrix) -> Matrix:
        return self.network.membership(standard[:, : len(self.network.hidden_weights)])


def to_unit(standard: Matrix) -> Matrix:
    """Into (0, 1) by the logistic function, since Canberra distance needs positive values."""
    return np.ascontiguousarray(1 / (1 + np.exp(-standard)))


def weights(malignant: Matrix, setting: Setting) -> NDArray[np.float64]:
    """The paper's equation 6, 1 / (1 + xi mu), for each query and class."""
    membership = np.stack([1 - malignant, malignant], axis=1).astype(float)
    is_confident = membership.max(axis=1, keepdims=True) >= setting.confidence
    return 1 / (1 + setting.xi * membership * is_confident)
