"""Which study, and which of its findings, a similarity request names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import INSTANCES, SERIES, STUDIES, Study
from dicom_node.archive.matching import has_wildcard
from dicom_node.network.backend import BAD_IDENTIFIER, Refusal
from dicom_node.service.state import aliases, jobs
from dicom_node.service.state.problems import FAILED, SKIPPED
from dicom_node.service.studies import distance_to_image_mm, own_cases
from index.cases import Case
from index.store.cases import CASES
from index.store.database import Transaction

_STUDY_SELECTORS = ("StudyInstanceUID", "AccessionNumber", "PatientID")
_SELECTORS = {
    "PATIENT": ("PatientID",),
    "STUDY": _STUDY_SELECTORS,
    "SERIES": (*_STUDY_SELECTORS, "SeriesInstanceUID"),
    "IMAGE": (*_STUDY_SELECTORS, "SeriesInstanceUID", "SOPInstanceUID"),
}


@dataclass(frozen=True)
class Subject:
    study: Study | None  # None for cases from a table
    series_uid: str
    cases: Sequence[Case]  # the default first

    def pick(self, txn: Transaction, number: int | None) -> Case:
        if not self.cases:
            raise Refusal(self._why_empty(txn))
        if not 1 <= (number := 1 if number is None else number) <= len(self.cases):
            raise Refusal(f"finding must be from 1 to {len(self.cases)}")
        return self.cases[number - 1]

    def _why_empty(self, txn: Transaction) -> str:
        uid = self.study.uid if self.study else ""
        for problem in (*FAILED.about(txn, uid), *SKIPPED.about(txn, uid)):
            if problem.job.task in jobs.ANALYSES:
                return f"no finding: {problem.reason}"
        return "no finding, which is not a normal result; try seed=X,Y,Z"


def select(txn: Transaction, level: str, keys: Mapping[str, str]) -> Subject:
    chosen = _selectors(level, keys)
    studies = _studies(txn, chosen, keys.get("IssuerOfPatientID", "").strip("* "))
    if len(studies) > 1:
        raise Refusal(f"ambiguous: {len(studies)} studies match; give the StudyInstanceUID")
    if not studies:
        if cases := _table_cases(txn, chosen):
            return Subject(None, "", cases)
        raise Refusal("unknown case: the node holds no such study")
    [study] = studies
    if jobs.is_being_indexed(txn, study.uid):
        raise Refusal("the study is still being indexed; try again shortly")
    cases, series_uid = own_cases(txn, study), chosen.get("SeriesInstanceUID", "")
    if image_uid := chosen.get("SOPInstanceUID"):
        image = INSTANCES.get(txn, image_uid)
        if image and image.study_uid == study.uid and image.role == "ct":
            series_uid = image.series_uid
            cases.sort(key=lambda case: distance_to_image_mm(txn, case, image_uid))
        else:
            cases = [c for c in cases if c.source and c.source.instance_uid == image_uid]
    if series_uid and aliases.from_uid(series_uid) is None:
        if SERIES.get(txn, (study.uid, series_uid)) is None:
            raise Refusal("unknown case: the study has no such series")
        cases = [case for case in cases if case.source and case.source.series_uid == series_uid]
        return Subject(study, series_uid, cases)
    return Subject(study, "", cases)


def case_by_alias(txn: Transaction, alias: str) -> Case | None:
    case_id = aliases.NAMED.get(txn, alias) or alias
    for cases in CASES.values():
        if (row := cases.row_of(txn, case_id)) is not None:
            return cases.case(txn, row)
    return None


def _selectors(level: str, keys: Mapping[str, str]) -> dict[str, str]:
    chosen = {key: value for key in _SELECTORS[level] if (value := keys.get(key, "").strip("* "))}
    if not chosen:
        raise Refusal("give a StudyInstanceUID, AccessionNumber or PatientID", BAD_IDENTIFIER)
    for key, value in chosen.items():
        if has_wildcard(value) or "\\" in value:
            raise Refusal(f"{key} must name one case: no wildcard or list", BAD_IDENTIFIER)
    return chosen


def _studies(txn: Transaction, chosen: Mapping[str, str], issuer: str) -> list[Study]:
    found: Sequence[Study | None]
    if uid := chosen.get("StudyInstanceUID"):
        found = [STUDIES.get(txn, uid)]
    elif uid := chosen.get("SOPInstanceUID"):
        image = INSTANCES.get(txn, uid)
        found = [STUDIES.get(txn, image.study_uid)] if image else []
    else:
        key = next(k for k in ("SeriesInstanceUID", "AccessionNumber", "PatientID") if k in chosen)
        found = catalogue.studies_with(txn, key, chosen[key])
    wanted = {key: chosen[key] for key in catalogue.INDEXED_KEYWORDS if key in chosen}
    if issuer:
        wanted["IssuerOfPatientID"] = issuer
    return [study for study in found if study and wanted.items() <= study.attributes.items()]


def _table_cases(txn: Transaction, chosen: Mapping[str, str]) -> list[Case]:
    if chosen.keys() != {"PatientID"}:
        return []
    found = [
        cases.case(txn, row)
        for cases in CASES.values()
        for row in cases.rows_of_patient(txn, chosen["PatientID"])
    ]
    return sorted(found, key=lambda case: -(case.diameter_mm or 0))
