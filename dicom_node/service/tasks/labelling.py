"""Putting the diagnoses of a label file on the cases that they are about."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from dicom_node.archive import catalogue
from dicom_node.service.answers.subject import case_by_alias
from dicom_node.service.pipeline.indexing import nodule_at
from dicom_node.service.site import Site
from dicom_node.service.state import audit, jobs
from dicom_node.service.upkeep.removal import cases_of_study
from index.cases import Case, Label
from index.errors import InputError
from index.store.cases import CASES
from index.store.database import Transaction
from index.tables.labels import LabelRow, read_label_file

_SLACK_MM = 5  # a position this far outside a nodule still means it
_STRENGTH = {"header": 0, "unstated": 1, "opinion": 2, "follow-up": 3, "pathology": 4}


@dataclass(frozen=True)
class Labelled:
    cases: int
    unplaced: list[str]  # each row that changed nothing, with the reason


def apply_labels(site: Site, path: Path) -> Labelled:
    file = read_label_file(path)
    unplaced = [(failure.line, failure.message) for failure in file.failures]
    labelled: dict[str, tuple[int, Label]] = {}
    with site.database.write() as txn:
        for row in file.rows:
            try:
                cases = _cases_for(txn, row)
                for case in cases:
                    _check_replaces(case, row.label, labelled.get(case.id))
            except InputError as error:
                unplaced.append((row.line, str(error)))
                continue
            for case in cases:
                origin = "mark" if case.origin == "detected" else case.origin  # a person vouches
                CASES[case.kind].put(txn, replace(case, label=row.label, origin=origin))
                labelled[case.id] = row.line, row.label
    site.audit.record(audit.operator(), "label", cases=len(labelled))
    return Labelled(len(labelled), [f"line {line}: {why}" for line, why in sorted(unplaced)])


def _check_replaces(case: Case, new: Label, from_this_file: tuple[int, Label] | None) -> None:
    old = case.label
    if old and _STRENGTH[old.basis] > _STRENGTH[new.basis] and old.basis != "opinion":
        raise InputError(f"the case keeps its label from {old.basis}, a firmer basis")
    if from_this_file:
        line, old = from_this_file
        if (old.basis, old.date) == (new.basis, new.date) and old.name != new.name:
            raise InputError(f"line {line} gives the same case another label")
        if (_STRENGTH[old.basis], old.date) > (_STRENGTH[new.basis], new.date):
            raise InputError(f"line {line} gives the same case a firmer or later label")


def _cases_for(txn: Transaction, row: LabelRow) -> list[Case]:
    if row.case_id:
        if case := case_by_alias(txn, row.case_id):
            return [case]
        raise InputError("no case has this id")
    uid = _study_uid(txn, row)
    if jobs.is_being_indexed(txn, uid):
        raise InputError("the study is still being indexed")
    cases = cases_of_study(txn, uid)
    nodules = [case for case in cases if case.kind == "nodule"]
    if row.position_mm:
        grown = [
            replace(case, diameter_mm=(case.diameter_mm or 0) + 2 * _SLACK_MM) for case in nodules
        ]
        if near := nodule_at(grown, row.position_mm):
            return [nodules[grown.index(near)]]
        raise InputError("the study has no indexed nodule at this position")
    marked = [case for case in nodules if case.origin != "detected"] or nodules
    if len(marked) > 1:
        raise InputError(f"the study has {len(marked)} nodules: give the position as x, y, z")
    if not cases:
        raise InputError("the study has no indexed finding")
    return marked or cases


def _study_uid(txn: Transaction, row: LabelRow) -> str:
    by_accession = [
        study.uid for study in catalogue.studies_with(txn, "AccessionNumber", row.accession)
    ]
    if row.study_uid:
        if catalogue.STUDIES.get(txn, row.study_uid) is None:
            raise InputError("the node has no study with this UID")
        if by_accession and row.study_uid not in by_accession:
            raise InputError("the accession and the study UID name different studies")
        return row.study_uid
    if not by_accession:
        raise InputError("the node has no study with this accession")
    if len(by_accession) > 1:
        raise InputError(f"{len(by_accession)} studies have this accession: give the study UID")
    return by_accession[0]
