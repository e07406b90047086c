"""Searching for held-out radiographs with every method, exactly as a node would."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.cases import Case
from index.errors import InputError
from index.kinds import Descriptors, Examples
from index.radiographs.kind import RadiographKind
from index.search.memory import MemoryLibrary
from index.tables.cases import CaseRow

K = 10
NO_MATCH = -1

MapRows = Callable[[Callable[[CaseRow], Any], Sequence[CaseRow]], Iterable[Any]]
ReadPiece = Callable[[Path], bytes]


@dataclass(frozen=True)
class Described:
    rows: Sequence[CaseRow]  # those that could be read
    descriptors: Descriptors
    failures: Sequence[tuple[CaseRow, str]]

    def examples(self, chosen: NDArray[np.intp]) -> Examples:
        rows = [self.rows[at] for at in chosen]
        cases = [
            Case(row.id, "radiograph", "image", row.patient_id, label=row.label) for row in rows
        ]
        return Examples(cases, {name: values[chosen] for name, values in self.descriptors.items()})


@dataclass(frozen=True)
class Trials:
    """Positions among the described rows: of each query, and of its K matches by each method."""

    queries: NDArray[np.intp]
    folds: NDArray[np.intp]  # of each query, counted from 0
    matches: Mapping[str, NDArray[np.intp]]
    default: str
    untrained: Sequence[str]  # why training gave no model, for each fold where it did not


def describe_rows(
    rows: Sequence[CaseRow], kind: RadiographKind, read_piece: ReadPiece, map_rows: MapRows
) -> Described:
    names = kind.descriptor_names
    outcomes = map_rows(partial(_describe_row, kind, names, read_piece), rows)
    pairs = list(zip(rows, outcomes, strict=True))
    failures = [(row, outcome) for row, outcome in pairs if isinstance(outcome, str)]
    read = [(row, outcome) for row, outcome in pairs if not isinstance(outcome, str)]
    if not read:
        raise InputError(f"every row failed; line {failures[0][0].line}: {failures[0][1]}")
    descriptors = {name: np.stack([outcome[name] for _, outcome in read]) for name in names}
    return Described([row for row, _ in read], descriptors, failures)


def _describe_row(
    kind: RadiographKind, names: Sequence[str], read_piece: ReadPiece, row: CaseRow
) -> Descriptors | str:
    try:
        return kind.describe(read_piece(row.image), names)
    except InputError as error:
        return str(error)


def run_trials(
    described: Described, kind: RadiographKind, held_out: Sequence[NDArray[np.bool_]]
) -> Trials:
    """For each mask, train on the other rows and search them for the rows that it holds out."""
    methods = [m for m in kind.methods if kind.descriptor_of[m] in described.descriptors]
    found: dict[str, list[NDArray[np.intp]]] = {}
    untrained = []
    for mask in held_out:
        known = np.flatnonzero(~mask)
        library = MemoryLibrary(described.examples(known))
        plain = kind.load(None)
        training = kind.train(library.examples, plain)
        if not training.model:
            untrained.append(training.summary)
        for query in np.flatnonzero(mask):
            descriptors = {name: values[query] for name, values in described.descriptors.items()}
            for method in methods:
                for name, model in {f"{method}, untrained": plain, method: training.model}.items():
                    hits = (model or plain).rank(descriptors, library, K, method).hits
                    matches = np.full(K, NO_MATCH)
                    matches[: len(hits)] = known[[hit.row for hit in hits]]
                    found.setdefault(name, []).append(matches)
    folds, queries = np.nonzero(np.array(held_out))
    by_method = {name: np.array(found[name]) for name in found}
    return Trials(queries, folds, by_method, methods[-1], untrained)
