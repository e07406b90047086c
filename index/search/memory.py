"""A library held in memory: the reference cases, or the training folds of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.kinds import Examples
from index.search.blocks import Packed, pack
from index.search.exact import Filter, top_k
from index.search.library import Hit, Metric, Space

_CACHED_SPACES = 64
_PRESENT = np.array([False, True])
_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class MemoryLibrary:
    """A hit's row is the case's position in `examples.cases`."""

    examples: Examples
    allowed: NDArray[np.bool_] | None = None
    _packed: dict[str, Packed] = field(default_factory=dict)

    def only(self, allowed: NDArray[np.bool_]) -> "MemoryLibrary":
        """The same cases behind a filter. Projections are shared, so this costs nothing."""
        return replace(self, allowed=allowed)

    def covers(self, descriptor: str) -> bool:
        return descriptor in self.examples.descriptors

    def nearest(
        self,
        space: Space,
        metric: Metric,
        query: NDArray[Any],
        k: int,
        scale: NDArray[Any] | None = None,
        offset: NDArray[Any] | None = None,
    ) -> list[Hit]:
        cases = self.examples.cases
        if not len(cases):
            return []
        if (packed := self._packed.get(space.name)) is None:
            labels = [case.label.name if case.label else "" for case in cases]
            rows, groups = space.project(self.examples.descriptors[space.descriptor], labels)
            if len(self._packed) >= _CACHED_SPACES:
                self._packed.clear()
            packed = self._packed[space.name] = pack([1] * len(cases), groups, rows)
        excluded = _NO_ROWS if self.allowed is None else np.flatnonzero(~self.allowed)
        only = Filter(len(cases), _PRESENT, excluded)
        return top_k(packed, only, metric, query, k, scale, offset)

    def descriptors(self, descriptor: str, rows: Sequence[int]) -> NDArray[Any]:
        return self.examples.descriptors[descriptor][list(rows)]
