"""Radiographs as a kind of case."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.cases import KindName
from index.kinds import Descriptors, Examples, Model, Training
from index.radiographs import gabor_radon, training
from index.radiographs.edges import edges
from index.radiographs.methods import LEARNED, NETWORK, NO_DOWNLOAD, PAPER, has_network
from index.radiographs.model import RadiographModel
from index.radiographs.network import embed
from index.radiographs.picture import from_piece
from index.radiographs.subject import subject

VERSION = 1  # rises with any change to what a piece's descriptors are
NETWORK_WEIGHT = 5  # in the learned descriptor, makes the network vary about as much as the edges


class RadiographKind:
    name: KindName = "radiograph"
    max_examples = training.MAX_EXAMPLES

    def __init__(
        self, model_dir: Path, scales: int = 4, orientations: int = 5, angles: int = 32
    ) -> None:
        self.model_dir = model_dir
        self._bank = (scales, orientations, angles)
        self.descriptor_of = {
            PAPER: f"{PAPER}-{scales}x{orientations}x{angles}-v{VERSION}",
            NO_DOWNLOAD: f"{NO_DOWNLOAD}-v{VERSION}",
            LEARNED: f"{NETWORK}-v{VERSION}",
        }

    @property
    def methods(self) -> list[str]:
        """Those that can be used now, with the default last."""
        return [PAPER, NO_DOWNLOAD, *([LEARNED] if has_network(self.model_dir) else [])]

    @property
    def descriptor_names(self) -> list[str]:
        return [self.descriptor_of[method] for method in self.methods]

    def describe(self, piece: bytes, names: Sequence[str] | None = None) -> Descriptors:
        anatomy = subject(from_piece(piece))
        wanted = self.descriptor_names if names is None else names
        return {name: self._describe(anatomy, name).astype(np.float16) for name in wanted}

    def _describe(self, anatomy: NDArray[np.float32], name: str) -> NDArray[Any]:
        if name == self.descriptor_of[PAPER]:
            return gabor_radon.features(anatomy, *self._bank)
        if name == self.descriptor_of[NO_DOWNLOAD]:
            return edges(anatomy)
        if name == self.descriptor_of[LEARNED]:
            return np.append(NETWORK_WEIGHT * embed(anatomy, self.model_dir), edges(anatomy))
        raise KeyError(name)

    def load(self, stored: bytes | None) -> RadiographModel:
        if stored is None:
            return RadiographModel(self.descriptor_of, {})
        return RadiographModel.from_bytes(stored, self.descriptor_of)

    def train(self, examples: Examples, current: Model) -> Training:
        assert isinstance(current, RadiographModel)
        return training.train(examples, current)
