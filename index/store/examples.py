"""A bounded sample of the labelled cases, for training."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from index.cases import Case
from index.kinds import Descriptors, Examples, Kind
from index.store.cases import CASES
from index.store.database import Transaction
from index.store.library import Reference


def labelled_examples(txn: Transaction, kind: Kind, reference: Reference | None) -> Examples:
    """Reference and site cases, with the descriptors that every stored case has.

    Past the kind's limit, each label gives as many cases as the others while it can.
    """
    cases = CASES[kind.name]
    names = [
        name
        for name in kind.descriptor_names
        if cases.described_count(txn, name) == cases.count(txn)
    ]
    by_label = [cases.rows_with_tag(txn, tag) for tag in cases.tags(txn).values()]
    in_turn = (row for row in chain.from_iterable(zip_longest(*by_label)) if row is not None)
    stored = ((cases.case(txn, row), cases.descriptors(txn, row)) for row in in_turn)
    chosen = list(islice(chain(_shipped(txn, kind, reference), stored), kind.max_examples))
    chosen.sort(key=lambda example: example[0].id)  # the order of arrival must not shape a model
    return Examples(
        [case for case, _ in chosen],
        {name: np.array([descriptors[name] for _, descriptors in chosen]) for name in names},
    )


def _shipped(
    txn: Transaction, kind: Kind, reference: Reference | None
) -> Iterator[tuple[Case, Descriptors]]:
    if reference:
        matrices = reference.library.examples.descriptors
        rows: Sequence[int] = np.flatnonzero(reference.kept(txn, CASES[kind.name])).tolist()
        for row in rows:
            yield reference.cases[row], {name: matrix[row] for name, matrix in matrices.items()}
