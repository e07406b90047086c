"""The job that computes descriptors again from the stored pieces of image."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import cast

from dicom_node.service.pipeline.work import Work
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.jobs import Job
from dicom_node.service.state.problems import FAILED
from index.cases import KINDS, KindName
from index.kinds import Descriptors, Kind
from index.store.cases import CASES
from index.store.database import Transaction

_ROWS_PER_JOB = 64


def schedule_describing(site: Site, txn: Transaction, *, everything: bool = False) -> None:
    """Add jobs for the cases that lack one of today's descriptors, or for all cases."""
    if not everything and (jobs.count(txn, jobs.UPKEEP) or FAILED.about(txn, "", "describe")):
        return  # they are under way, or wait for `retry`
    FAILED.clear(txn, "", "describe")
    for kind in KINDS:
        cases = CASES[kind]
        if not cases.count(txn):
            continue
        wanted = site.models.kind(kind).descriptor_names
        if everything or any(cases.described_count(txn, n) < cases.count(txn) for n in wanted):
            for start in range(0, cases.row_count(txn), _ROWS_PER_JOB):
                subject = f"{kind} {'all' if everything else 'missing'} {start}"
                jobs.schedule(txn, "describe", jobs.UPKEEP, subject=subject)


def describe_work(site: Site, txn: Transaction, job: Job) -> Work | None:
    name, extent, start = job.subject.split()
    kind = site.models.kind(cast(KindName, name))
    cases, wanted = CASES[kind.name], kind.descriptor_names
    in_range = takewhile(
        lambda entry: entry[0] < int(start) + _ROWS_PER_JOB, cases.scan(txn, int(start))
    )
    ids, orders = [], []
    for row, case, held in in_range:
        if missing := [name for name in wanted if extent == "all" or name not in held]:
            ids.append(case.id)
            orders.append((cases.piece(txn, row), missing))
    commit = partial(_commit, kind, ids, [piece for piece, _ in orders])
    return Work(describe_pieces, (kind, orders), commit) if ids else None


def describe_pieces(kind: Kind, orders: Sequence[tuple[bytes, list[str]]]) -> list[Descriptors]:
    return [kind.describe(piece, names) for piece, names in orders]


def _commit(
    kind: Kind, ids: list[str], pieces: list[bytes], txn: Transaction, results: list[Descriptors]
) -> None:
    cases = CASES[kind.name]
    for case_id, piece, new in zip(ids, pieces, results, strict=True):
        row = cases.row_of(txn, case_id)
        if row is not None and cases.piece(txn, row) == piece:  # not replaced meanwhile
            known = {**cases.descriptors(txn, row), **new}
            current = {name: known[name] for name in kind.descriptor_names if name in known}
            cases.put(txn, cases.case(txn, row), descriptors=current)
