"""One search: a described case in, its ranked neighbours out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dicom_node.findings import Answer, Finding, Match
from dicom_node.service.answers.options import Options, complete
from dicom_node.service.site import Site
from index.cases import Case, KindName
from index.errors import InputError
from index.kinds import Descriptors
from index.nodules import methods as nodules
from index.radiographs import methods as radiographs
from index.store.cases import CASES
from index.store.database import Transaction
from index.store.library import Scope, StoredLibrary

_METHODS = {"nodule": nodules.METHODS, "radiograph": radiographs.METHODS}
_STANDARD_LABELS = {"nodule": ("benign", "indeterminate", "malignant"), "radiograph": ()}


class Neighbour(NamedTuple):
    rank: int
    distance: float
    case: Case


@dataclass(frozen=True)
class Result:
    neighbours: Sequence[Neighbour]
    method: str
    model_version: str
    notes: Sequence[str]


def search(
    site: Site, txn: Transaction, query: Case, descriptors: Descriptors, options: Options
) -> Result:
    kind = query.kind
    if descriptors.keys().isdisjoint(site.models.kind(kind).descriptor_names):
        raise InputError("the case is still being indexed for this release")
    scope = Scope(
        labels=_labels(txn, kind, options.labels),
        unlabelled=kind == "radiograph" or options.scope == "all",
        not_patient=query.patient_id,
        not_study=query.study_uid,
    )
    library = StoredLibrary(txn, CASES[kind], scope, site.models.reference(kind))
    model = site.models.active(txn, kind)
    ranking = model.rank(
        descriptors,
        library,
        options.k or site.config.search.k,
        options.method and complete(f"{kind} method", options.method, _METHODS[kind]),
        options.distance and complete("distance", options.distance, nodules.DISTANCES),
    )
    neighbours = [
        Neighbour(rank, hit.distance, library.case(hit.row))
        for rank, hit in enumerate(ranking.hits, 1)
    ]
    return Result(neighbours, ranking.method, model.version, ranking.notes)


def answer(
    site: Site, txn: Transaction, finding: Finding, options: Options, *, pictures: bool = False
) -> Answer:
    """A search's result in the form that may enter the query patient's report."""
    result = search(site, txn, finding.case, finding.descriptors, options)
    matches = [
        Match(
            rank,
            distance,
            site.aliases.case(case),
            case.label.name if case.label else None,
            case.label.basis if case.label else None,
            case.diameter_mm,
            is_detected=case.origin == "detected",
            is_reference=case.is_reference,
            piece=_picture(site, txn, case) if pictures else None,
        )
        for rank, distance, case in result.neighbours
    ]
    return Answer(finding, matches, result.method, result.model_version, result.notes)


def _labels(txn: Transaction, kind: KindName, written: Sequence[str]) -> set[str]:
    if not written:
        return set()
    from index.tables.values import to_label_name

    known = sorted({*_STANDARD_LABELS[kind], *CASES[kind].tags(txn)})
    return {complete("label", to_label_name(label), known) for label in written}


def _picture(site: Site, txn: Transaction, case: Case) -> bytes | None:
    """A radiograph may carry a burned-in name, so it is shown only when known to be clean."""
    source, cleared = case.source, site.config.radiographs.cleared_stations
    is_clean = source and (
        source.free_of_burned_in_text or (source.station and source.station in cleared)
    )
    row = None if case.is_reference else CASES[case.kind].row_of(txn, case.id)
    if row is None or not (case.kind == "nodule" or is_clean):
        return None
    return CASES[case.kind].piece(txn, row)
