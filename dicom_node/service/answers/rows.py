"""Neighbours as C-FIND rows."""

from dicom_node.archive.catalogue import SERIES, STUDIES, Series, Study
from dicom_node.archive.query import series_row, study_row
from dicom_node.service.answers.search import Neighbour
from dicom_node.service.site import Site
from dicom_node.service.state.aliases import as_uid
from index.cases import Case
from index.store.database import Transaction

_LONG_STRING = 64
_MODALITY = {"nodule": "CT", "radiograph": "DX"}


def neighbour_row(
    site: Site, txn: Transaction, neighbour: Neighbour, level: str, *, may_identify: bool
) -> dict[str, str]:
    case = neighbour.case
    study = STUDIES.get(txn, case.study_uid) if case.study_uid else None
    name = case.id if may_identify else site.aliases.case(case)
    series = SERIES.get(txn, (study.uid, case.source.series_uid)) if study and case.source else None
    if may_identify and study and case.source:
        row = study_row(txn, study)
        if level in ("SERIES", "IMAGE"):
            row |= series_row(series) if series else {}
            row |= {
                "SOPInstanceUID": case.source.instance_uid,
                "SOPClassUID": case.source.class_uid,
            }
    else:
        row = _aliased_row(site, case, name)
        if case.patient_id and (may_identify or case.is_reference):
            row["PatientID"] = _plain(case.patient_id)
    description = _description(neighbour, name, may_identify)
    return row | {
        "StudyDescription": description,
        "SeriesDescription": description,
        "InstanceAvailability": _availability(site, study, series),
    }


def report_row(site: Site, txn: Transaction, study: Study, *, may_identify: bool) -> dict[str, str]:
    """The query's own study, with one made-up series in it for a workstation to retrieve."""
    alias, patient = site.aliases.study(study.uid), site.aliases.patient(study.patient_id)
    row = study_row(txn, study) if may_identify else {"PatientID": patient, "PatientName": patient}
    return row | {
        "StudyInstanceUID": study.uid,
        "StudyDescription": "Similar cases report",
        "SeriesInstanceUID": as_uid(alias, 1),
        "SeriesDescription": "Similar cases report",
        "Modality": "SR",
        "InstanceAvailability": "ONLINE",
    }


def _aliased_row(site: Site, case: Case, name: str) -> dict[str, str]:
    alias = site.aliases.new_case(case.id) if case.is_reference else site.aliases.case(case)
    return {
        "PatientID": _plain(name),
        "PatientName": _plain(name),
        "StudyInstanceUID": as_uid(alias),
        "SeriesInstanceUID": as_uid(alias, 1),
        "SOPInstanceUID": as_uid(alias, 2),
        "ModalitiesInStudy": _MODALITY[case.kind],
        "Modality": _MODALITY[case.kind],
    }


def _description(neighbour: Neighbour, name: str, may_identify: bool) -> str:
    rank, distance, case = neighbour
    start = f"#{rank:02} d={distance:.2f}"
    if case.label is None:
        text = f"{start} unlabelled" + (" (machine-detected)" if case.origin == "detected" else "")
    else:
        from dicom_node.reports.diagnoses import shown_label

        # A label is free text, and may hold more than a diagnosis.
        label = case.label.name if may_identify else shown_label(case.kind, case.label.name)
        detected = ", machine-detected" if case.origin == "detected" else ""
        basis = f"({case.label.basis}{detected})"
        text = f"{start} {label[: _LONG_STRING - len(start) - len(basis) - 2]} {basis}"
    return _plain(f"{text} {name}" if len(text) + len(name) < _LONG_STRING else text)


def _availability(site: Site, study: Study | None, series: Series | None) -> str:
    if not (study and series):
        return "UNAVAILABLE"
    if series.instances:
        return "ONLINE"
    source = site.config.peer(study.source)
    return "NEARLINE" if source and source.port else "UNAVAILABLE"


def _plain(text: str) -> str:
    """A table's text as one DICOM value."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text.replace("\\", "/")[:_LONG_STRING]
