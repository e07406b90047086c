"""A stored study, gathered into what analysis and reports take."""

import math

import msgspec
import numpy as np

from dicom_node.analysis.types import CtStudy, Detections, Note
from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import CONTENTS, INSTANCES, SERIES, SLICES, Instance, Study
from dicom_node.findings import Finding
from dicom_node.imaging.slices import Slice
from dicom_node.network.backend import Outgoing
from dicom_node.service.site import Site
from dicom_node.service.state.aliases import is_alias
from dicom_node.service.state.history import PROVENANCE, SURVEYS
from dicom_node.service.upkeep.removal import cases_of_study
from index.cases import Case
from index.store.cases import CASES
from index.store.database import Transaction

_decode_slices = msgspec.msgpack.Decoder(list[Slice]).decode


def indexed_cases(txn: Transaction, study_uid: str) -> list[Case]:
    """Marked nodules, then detected ones, largest first; then radiographs, frontal first."""
    return sorted(
        (case for case in cases_of_study(txn, study_uid) if is_alias(case.id) and case.source),
        key=lambda case: (
            case.kind != "nodule",
            case.origin == "detected",
            -(case.diameter_mm or 0),
            not (case.source and case.source.is_frontal),
        ),
    )


def own_cases(txn: Transaction, study: Study) -> list[Case]:
    """Halfway through a correction, a study may still hold cases of the patient it was."""
    return [case for case in indexed_cases(txn, study.uid) if case.patient_id == study.patient_id]


def stored_finding(txn: Transaction, case: Case) -> Finding:
    cases, known = CASES[case.kind], PROVENANCE.need(txn, case.id)
    row = cases.row_of(txn, case.id)
    assert row is not None
    return Finding(
        case, cases.piece(txn, row), cases.descriptors(txn, row), known.header, known.marked_by
    )


def outgoing(site: Site, txn: Transaction, instance: Instance) -> Outgoing:
    content = site.objects / instance.file if instance.file else CONTENTS.need(txn, instance.uid)
    return Outgoing(instance.class_uid, instance.uid, instance.transfer_syntax_uid, content)


def report_requests(txn: Transaction, study: Study) -> list[str]:
    """The key object selections, and the marks on radiographs, by which a person asks."""
    return [
        instance.uid
        for series in SERIES.scan(txn, study.uid)
        if series.role in ("request", "mark")
        for instance in catalogue.instances_of(txn, study.uid, series.uid)
        if instance.role == "request" or _marks_a_radiograph(txn, instance)
    ]


def ct_study(
    site: Site, txn: Transaction, study: Study, only_series: str = ""
) -> tuple[CtStudy, list[Note]]:
    """The study's CT and marks, and why any image is left out."""
    slices: list[Slice] = []
    marks, paths, notes = [], {}, {}
    for series in SERIES.scan(txn, study.uid):
        if only_series and series.uid != only_series:
            continue
        for instance in catalogue.instances_of(txn, study.uid, series.uid):
            paths[instance.uid] = site.objects / instance.file
            if instance.role == "mark" and not _marks_a_radiograph(txn, instance):
                marks.append(instance.uid)
            elif instance.role != "ct":
                del paths[instance.uid]
            elif instance.patient_id != study.patient_id:
                reason = "CT images name another patient than the study's latest image does"
                notes[series.uid] = Note(series.uid, reason, "failed")
            elif series.instances < series.purged:
                reason = "only part of a purged series came again, so its cases stay as they are"
                notes[series.uid] = Note(series.uid, reason, "skipped")
            elif frames := _decode_slices(SLICES.need(txn, instance.uid)):
                slices += frames
            else:
                reason = "a CT image without position, orientation or pixel spacing"
                notes[series.uid] = Note(series.uid, reason, "skipped")
    survey = SURVEYS.get(txn, study.uid)
    held = CtStudy(
        study.uid,
        study.patient_id,
        slices,
        marks,
        paths,
        detections=msgspec.msgpack.decode(survey.detections, type=Detections) if survey else {},
        lidc_xml=[site.objects / file for file in study.lidc_files],
    )
    return held, list(notes.values())


def _marks_a_radiograph(txn: Transaction, mark: Instance) -> bool:
    targets = (INSTANCES.get(txn, uid) for uid in mark.references[:8])
    return any(target and target.role == "radiograph" for target in targets)


def distance_to_image_mm(txn: Transaction, nodule: Case, instance_uid: str) -> float:
    """How far a nodule's centre lies from the nearest plane of a stored CT image."""
    distances = [math.inf]
    for one in _decode_slices(SLICES.need(txn, instance_uid)) if nodule.centre_mm else ():
        normal = np.cross(one.plane.orientation[:3], one.plane.orientation[3:])
        distances.append(abs(normal @ (np.array(nodule.centre_mm) - one.plane.position_mm)))
    return min(distances)
