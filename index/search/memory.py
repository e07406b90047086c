"""A library held in memory: the reference cases, or the training folds of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.kinds import Examples
from index.search.exact import top_k
from index.search.library import Hit, Metric, Space


@dataclass(frozen=True, eq=False)
class MemoryLibrary:
    """A hit's row is the case's position in `examples.cases`."""

    examples: Examples
    allowed: NDArray[np.bool_] | None = None
    _projected: dict[str, Any] = field(default_factory=dict)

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
        if space.name not in self._projected:
            labels = [case.label.name if case.label else "" for case in self.examples.cases]
            descriptors = self.examples.descriptors[space.descriptor]
            self._projected[space.name] = space.project(descriptors, labels)
        rows, groups = self._projected[space.name]
        allowed = np.ones(len(rows), bool) if self.allowed is None else self.allowed
        return top_k(rows, groups, allowed, metric, query, k, scale, offset)

    def descriptors(self, descriptor: str, rows: Sequence[int]) -> NDArray[Any]:
        return self.examples.descriptors[descriptor][list(rows)]
