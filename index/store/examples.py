"""A bounded sample of the labelled cases, for training."""

from itertools import chain, islice, zip_longest

import numpy as np

from index.kinds import Examples, Kind
from index.store.cases import CASES
from index.store.database import Transaction
from index.store.library import Reference, Scope, StoredLibrary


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
    shipped = (~np.flatnonzero(reference.kept(txn, cases))).tolist() if reference else []
    library = StoredLibrary(txn, cases, Scope(), reference)
    chosen = {row: library.case(row) for row in islice(chain(shipped, in_turn), kind.max_examples)}
    rows = sorted(chosen, key=lambda row: chosen[row].id)  # arrival's order must not shape a model
    return Examples(
        [chosen[row] for row in rows], {name: library.descriptors(name, rows) for name in names}
    )
