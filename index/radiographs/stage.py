"""The class stage of one method: everything that a site's labels fit to one descriptor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.learning.svm import Duels, Svm

GAMMA = 0.3  # on values scaled to a mean squared length of 1

# Groups of a search. The classes follow, in the stage's order.
UNLABELLED, UNKNOWN_LABEL, FIRST_CLASS = range(3)


@dataclass(frozen=True, eq=False)
class Stage:
    classes: NDArray[np.str_]
    centre: NDArray[np.float32]
    spread: NDArray[np.float32]
    supports: NDArray[np.float16]  # descriptors as they are stored
    duels: Duels
    # What cross-validation answered for each example. This stage has seen them, so only this
    # record lets it be compared fairly with its successor.
    example_keys: NDArray[np.uint64]
    held_out_answers: NDArray[np.intp]

    def scaled(self, descriptors: NDArray[Any]) -> NDArray[np.float32]:
        return (descriptors.astype(np.float32) - self.centre) / self.spread

    @cached_property
    def svm(self) -> Svm:
        return Svm(self.scaled(self.supports), GAMMA, self.duels)

    def groups(self, labels: Sequence[str]) -> NDArray[np.uint16]:
        known = {name: group for group, name in enumerate(self.classes.tolist(), FIRST_CLASS)}
        known[""] = UNLABELLED
        return np.array([known.get(label, UNKNOWN_LABEL) for label in labels], np.uint16)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        own = {name: getattr(self, name) for name in _OWN_ARRAYS}
        return own | {name: getattr(self.duels, name) for name in Duels.__annotations__}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Stage":
        duels = Duels(**{name: arrays[name] for name in Duels.__annotations__})
        return cls(duels=duels, **{name: arrays[name] for name in _OWN_ARRAYS})


_OWN_ARRAYS = [name for name in Stage.__annotations__ if name != "duels"]
