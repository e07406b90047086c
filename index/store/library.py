"""The site's stored cases and the reference cases, searched as one library."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.cases import Case
from index.search.exact import Filter, top_k
from index.search.library import Hit, Metric, Space
from index.search.memory import MemoryLibrary
from index.store.cases import FIRST_LABEL, UNLABELLED, Cases
from index.store.database import Transaction
from index.store.views import current_view


@dataclass(frozen=True)
class Scope:
    """Which cases may answer a query."""

    labels: Collection[str] = ()  # only these; none means any
    unlabelled: bool = True
    not_patient: str = ""
    not_study: str = ""


class Reference:
    """Cases that ship with the package. A stored case of the same id replaces one."""

    def __init__(self, library: MemoryLibrary) -> None:
        self.library = library
        self.cases = library.examples.cases
        self._patients = np.array([case.patient_id for case in self.cases])
        self.labels = np.array([case.label.name if case.label else "" for case in self.cases])
        self._kept: tuple[int, NDArray[np.bool_]] | None = None

    def kept(self, txn: Transaction, cases: Cases) -> NDArray[np.bool_]:
        kept, change = self._kept, cases.last_change(txn)
        if kept is None or kept[0] != change:
            mask = np.array([cases.row_of(txn, case.id) is None for case in self.cases])
            kept = self._kept = change, mask
        return kept[1]

    def within(self, scope: Scope, kept: NDArray[np.bool_]) -> MemoryLibrary:
        allowed = kept.copy()
        if scope.not_patient:
            allowed &= self._patients != scope.not_patient
        if scope.labels:
            allowed &= np.isin(self.labels, list(scope.labels))
        return self.library.only(allowed)


class StoredLibrary:
    """Good for one transaction. Reference cases have negative rows."""

    def __init__(
        self, txn: Transaction, cases: Cases, scope: Scope, reference: Reference | None = None
    ) -> None:
        self._txn, self._cases, self._scope = txn, cases, scope
        self._reference = reference and reference.within(scope, reference.kept(txn, cases))

    def case(self, row: int) -> Case:
        if self._reference and row < 0:
            return self._reference.examples.cases[~row]
        return self._cases.case(self._txn, row)

    def covers(self, descriptor: str) -> bool:
        return self._cases.described_count(self._txn, descriptor) == self._cases.count(self._txn)

    def nearest(
        self,
        space: Space,
        metric: Metric,
        query: NDArray[Any],
        k: int,
        scale: NDArray[Any] | None = None,
        offset: NDArray[Any] | None = None,
    ) -> list[Hit]:
        with current_view(self._txn, self._cases, space) as view:
            hits = top_k(view, self._filter, metric, query, k, scale, offset) if view else []
        if self._reference:
            shipped = self._reference.nearest(space, metric, query, k, scale, offset)
            hits += [Hit(~row, distance, group) for row, distance, group in shipped]
        return sorted(hits, key=lambda hit: hit.distance)[:k]

    def descriptors(self, descriptor: str, rows: Sequence[int]) -> NDArray[Any]:
        stored = iter(self._cases.vectors(self._txn, descriptor, [r for r in rows if r >= 0]))
        shipped = self._reference.examples.descriptors if self._reference else {}
        return np.array([shipped[descriptor][~row] if row < 0 else next(stored) for row in rows])

    @cached_property
    def _filter(self) -> Filter:
        txn, cases, scope = self._txn, self._cases, self._scope
        tags = cases.tags(txn)
        allowed = np.zeros(FIRST_LABEL + len(tags), bool)
        allowed[UNLABELLED] = scope.unlabelled and not scope.labels
        allowed[[tags[label] for label in scope.labels or tags if label in tags]] = True
        own = {
            *cases.rows_of_patient(txn, scope.not_patient),
            *cases.rows_of_study(txn, scope.not_study),
        }
        excluded = np.array(sorted(own), np.int64)
        return Filter(cases.row_count(txn), allowed, excluded)
