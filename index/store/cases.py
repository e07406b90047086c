"""The cases of each kind, with their descriptors, pieces of image, labels and model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from index.cases import KINDS, Case, KindName
from index.store.database import Transaction
from index.store.table import Counters, Table

if TYPE_CHECKING:
    from numpy.typing import NDArray

REMOVED, UNLABELLED, FIRST_LABEL = 0, 1, 2
"""Tags, by which a search filters. Each label has its own from `FIRST_LABEL` on."""

_SCRAMBLE = 0x9E3779B97F4A7C15


class Change(Struct, frozen=True, array_like=True):
    """The latest change to a row. Search views follow these to stay current."""

    number: int
    row: int
    tag: int


class _Entry(Struct, frozen=True, array_like=True):
    case: Case
    change: Change
    descriptors: tuple[str, ...]


class _Vector(Struct, frozen=True, array_like=True):
    dtype: str
    content: bytes


class StoredModel(Struct, frozen=True):
    version: str
    summary: str
    trained_at: float


class Cases:
    """A case keeps its row, a number from 0, for as long as its id is in the store."""

    def __init__(self, kind: KindName) -> None:
        self.kind = kind
        self._entries: Table[_Entry] = Table(f"{kind}.cases", _Entry)
        self._pieces: Table[bytes] = Table(f"{kind}.pieces", bytes)
        self._vectors: Table[_Vector] = Table(f"{kind}.descriptors", _Vector)
        self._rows: Table[int] = Table(f"{kind}.rows", int)
        self._changes: Table[Change] = Table(f"{kind}.changes", Change)
        self._tags: Table[tuple[str, int]] = Table(f"{kind}.labels", tuple[str, int])
        self._counters = Counters(f"{kind}.counters")
        self._model: Table[StoredModel] = Table(f"{kind}.model", StoredModel)
        self._model_state: Table[bytes] = Table(f"{kind}.model-state", bytes)
        self.tables = [table.name for table in vars(self).values() if isinstance(table, Table)]

    # Reading

    def count(self, txn: Transaction) -> int:
        return self._entries.count(txn)

    def row_count(self, txn: Transaction) -> int:
        return self._counters.value(txn, "rows")

    def described_count(self, txn: Transaction, descriptor: str) -> int:
        return self._counters.value(txn, ("described", descriptor))

    def labellings(self, txn: Transaction) -> int:
        """How often a case has gained or changed its label, ever."""
        return self._counters.value(txn, "labellings")

    def row_of(self, txn: Transaction, case_id: str) -> int | None:
        return self._rows.get(txn, ("id", case_id))

    def rows_of_patient(self, txn: Transaction, patient_id: str) -> list[int]:
        return list(self._rows.scan(txn, ("patient", patient_id)))

    def rows_of_study(self, txn: Transaction, study_uid: str) -> list[int]:
        return list(self._rows.scan(txn, ("study", study_uid)))

    def rows_with_tag(self, txn: Transaction, tag: int) -> Iterator[int]:
        """In a scrambled order, so that the first few are a fair sample."""
        return self._rows.scan(txn, ("tag", tag))

    def case(self, txn: Transaction, row: int) -> Case:
        return self._entries.need(txn, row).case

    def scan(self, txn: Transaction, start: int = 0) -> Iterator[tuple[int, Case, Sequence[str]]]:
        """Each row, its case and the names of its descriptors."""
        for entry in self._entries.scan(txn, start=start):
            yield entry.change.row, entry.case, entry.descriptors

    def piece(self, txn: Transaction, row: int) -> bytes:
        return self._pieces.need(txn, row)

    def descriptor(self, txn: Transaction, row: int, name: str) -> "NDArray[Any] | None":
        return self.vectors(txn, name, [row])[0]

    def vectors(self, txn: Transaction, name: str, rows: Sequence[int]) -> "list[Any]":
        """One descriptor of many rows, with None where a row lacks it."""
        import numpy as np  # `status` reads the store, and should not wait for numpy

        found = self._vectors.numbered(txn, name, rows)
        return [vector and np.frombuffer(vector.content, vector.dtype) for vector in found]

    def descriptors(self, txn: Transaction, row: int) -> "dict[str, Any]":
        names = self._entries.need(txn, row).descriptors
        return {name: self.descriptor(txn, row, name) for name in names}

    def tags(self, txn: Transaction) -> dict[str, int]:
        """The tag of every label that was ever used."""
        return dict(self._tags.scan(txn))

    def last_change(self, txn: Transaction) -> int:
        return self._counters.value(txn, "changes")

    def changes_after(self, txn: Transaction, number: int) -> Iterator[Change]:
        return self._changes.scan(txn, start=number + 1)

    def model(self, txn: Transaction) -> StoredModel | None:
        return self._model.get(txn, "active")

    def model_state(self, txn: Transaction) -> bytes | None:
        return self._model_state.get(txn, "active")

    # Writing

    def put(
        self,
        txn: Transaction,
        case: Case,
        piece: bytes | None = None,
        descriptors: "Mapping[str, NDArray[Any]] | None" = None,
    ) -> int:
        """Add a case or replace the one of its id, which keeps whatever is not given."""
        row = self.row_of(txn, case.id)
        old = None if row is None else self._entries.need(txn, row)
        if row is None:
            row = self._counters.add(txn, "rows") - 1
        names = old.descriptors if old else ()
        if old:
            self._unlink(txn, old)
        if piece is not None:
            self._pieces.put(txn, row, piece)
        if descriptors is not None:
            self._replace_descriptors(txn, row, names, descriptors)
            names = tuple(descriptors)
        if case.label and not (old and old.case.label == case.label):
            self._counters.add(txn, "labellings")
        entry = _Entry(case, self._record_change(txn, row, self._tag(txn, case)), names)
        self._entries.put(txn, row, entry)
        for key in _keys(entry):
            self._rows.put(txn, key, row)
        return row

    def remove(self, txn: Transaction, row: int) -> None:
        entry = self._entries.need(txn, row)
        self._unlink(txn, entry)
        self._replace_descriptors(txn, row, entry.descriptors, {})
        self._pieces.delete(txn, row)
        self._entries.delete(txn, row)
        self._record_change(txn, row, REMOVED)

    def activate(self, txn: Transaction, model: StoredModel, state: bytes) -> None:
        self._model.put(txn, "active", model)
        self._model_state.put(txn, "active", state)

    def _unlink(self, txn: Transaction, entry: _Entry) -> None:
        self._changes.delete(txn, entry.change.number)
        for key in _keys(entry):
            self._rows.delete(txn, key)

    def _record_change(self, txn: Transaction, row: int, tag: int) -> Change:
        change = Change(self._counters.add(txn, "changes"), row, tag)
        self._changes.put(txn, change.number, change)
        return change

    def _replace_descriptors(
        self, txn: Transaction, row: int, old: Sequence[str], new: "Mapping[str, NDArray[Any]]"
    ) -> None:
        for name in set(old) - new.keys():
            self._vectors.delete(txn, (name, row))
            self._counters.add(txn, ("described", name), -1)
        for name, vector in new.items():
            self._vectors.put(txn, (name, row), _Vector(vector.dtype.str, vector.tobytes()))
            if name not in old:
                self._counters.add(txn, ("described", name))

    def _tag(self, txn: Transaction, case: Case) -> int:
        if case.label is None:
            return UNLABELLED
        if (known := self._tags.get(txn, case.label.name)) is None:
            known = case.label.name, FIRST_LABEL + self._tags.count(txn)
            self._tags.put(txn, case.label.name, known)
        return known[1]


def _keys(entry: _Entry) -> Iterator[tuple[str | int, ...]]:
    case, row = entry.case, entry.change.row
    yield "id", case.id
    yield "tag", entry.change.tag, row * _SCRAMBLE % (1 << 64)
    if case.patient_id:
        yield "patient", case.patient_id, row
    if case.study_uid:
        yield "study", case.study_uid, row


CASES: dict[KindName, Cases] = {kind: Cases(kind) for kind in KINDS}
TABLES = [name for cases in CASES.values() for name in cases.tables]


def put_case(
    txn: Transaction, case: Case, piece: bytes, descriptors: "Mapping[str, NDArray[Any]]"
) -> int:
    """Add a case. An id names one case, so any other of that id goes, whatever its kind."""
    for cases in CASES.values():
        if cases.kind != case.kind and (row := cases.row_of(txn, case.id)) is not None:
            cases.remove(txn, row)
    return CASES[case.kind].put(txn, case, piece, descriptors)
