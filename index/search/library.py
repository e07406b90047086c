"""What a model needs in order to search: a space to search in, and a library of cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Metric = Literal["canberra", "cityblock", "euclidean", "hamming"]
Projection = Callable[[NDArray[Any], Sequence[str]], tuple[NDArray[Any], NDArray[np.uint16]]]


@dataclass(frozen=True, eq=False)
class Space:
    """How a model turns one descriptor into the rows that are compared.

    `project` takes descriptors (cases by values) and labels ("" for none). It returns a row per
    case, float32 or, for Hamming distance, bits packed into uint8, and each case's group: a small
    number by which a search can weigh it. Libraries cache the result under `name`, so the name
    changes whenever `project` does.
    """

    name: str
    descriptor: str
    project: Projection


class Hit(NamedTuple):
    row: int  # the library's own number for the case
    distance: float
    group: int


class Library(Protocol):
    """The cases that one query may be answered with."""

    def covers(self, descriptor: str) -> bool:
        """Whether every case has this descriptor."""

    def nearest(
        self,
        space: Space,
        metric: Metric,
        query: NDArray[Any],
        k: int,
        scale: NDArray[Any] | None = None,
        offset: NDArray[Any] | None = None,
    ) -> list[Hit]:
        """The exact top k of `distance * scale[group] + offset[group]` from a projected row.

        Scales are positive, and an infinite offset leaves a group out.
        """

    def descriptors(self, descriptor: str, rows: Sequence[int]) -> NDArray[Any]:
        """The descriptors of a few hits, for re-ranking."""
