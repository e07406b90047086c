"""The nodules of a table row whose image is a volume."""

from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from dicom_node import config
from dicom_node.analysis.folders import study_from_files
from dicom_node.analysis.nodules import Found, are_one, described, voxels_mm
from dicom_node.analysis.seeds import analyse_seed, stack_at
from dicom_node.analysis.studies import analyse_ct_study
from dicom_node.analysis.types import CtStudy
from dicom_node.findings import Finding
from dicom_node.imaging.ct import read_stack
from dicom_node.imaging.files import is_dicom, read_header, text
from index import nifti
from index.cases import Case
from index.errors import InputError
from index.nodules.detect import detect, find_lungs
from index.nodules.nodule import MARGIN_MM, Nodule
from index.nodules.segment import segment
from index.tables.cases import CaseRow
from index.volume import Volume, as_point


def nifti_findings(row: CaseRow, settings: config.Analysis) -> list[Finding]:
    scan = nifti.read_ct(row.image)
    if row.mask:
        nodule = Nodule.cut(scan, nifti.read_mask(row.mask))
        return [described(nodule, Case(row.id, "nodule", "mask"))]
    if row.seed_mm:
        nodule = segment(scan, row.seed_mm, settings.segmenter)
        return [described(nodule, Case(row.id, "nodule", "seed"))]
    if not settings.detect:
        raise InputError("detection is switched off: give a seed or a mask")
    return [
        described(nodule, Case(row.id, "nodule", "detected", detection_score=score))
        for nodule, score in _detected(scan, settings)
    ]


def _detected(scan: Volume, settings: config.Analysis) -> list[tuple[Nodule, float]]:
    lungs = find_lungs(scan)
    found: list[tuple[Nodule, float]] = []
    for one in detect(scan, lungs) if lungs else []:
        with suppress(InputError):  # nothing to outline
            nodule = segment(scan, one.centre_mm, settings.segmenter)
            if not any(are_one(nodule, other) for other, _ in found):
                found.append((nodule, float(one.score)))
    return sorted(found, key=lambda pair: -pair[0].volume_mm3)


def dicom_findings(row: CaseRow, settings: config.Analysis) -> list[Finding]:
    """The mask may be a NIfTI file or any DICOM mark."""
    is_marked = bool(row.mask and is_dicom(row.mask))
    studies = [study for study in study_from_files([row.image]) if study.slices]
    if len(studies) != 1:
        raise InputError(f"the image must hold one CT study, and holds {len(studies)}")
    study = studies[0]
    if row.mask and is_marked:
        uid = text(read_header(row.mask), "SOPInstanceUID")
        study = replace(study, mark_uids=[uid], paths={**study.paths, uid: row.mask}, lidc_xml=())
        settings = structs.replace(settings, detect=False)
    elif row.mask:
        return [_masked(study, nifti.read_mask(row.mask))]
    elif row.seed_mm:
        return [analyse_seed(study, row.seed_mm, settings)]
    analysis = analyse_ct_study(study, settings)
    for note in [] if analysis.findings else reversed(analysis.notes):
        if is_marked or note.level == "failed":
            raise InputError(note.text)
    return list(analysis.findings)


def _masked(study: CtStudy, mask: Volume) -> Finding:
    inside_mm = voxels_mm(mask)
    if not len(inside_mm):
        raise InputError("the mask is empty")
    stack = stack_at(study, as_point(inside_mm.mean(axis=0)), "mask")
    scan = read_stack(stack, study.paths, inside_mm, MARGIN_MM + stack.step_mm)
    scan.refuse_gap_at(inside_mm)
    return Found.by("mask", Nodule.cut(scan.volume, mask), stack).finding(study, 1)
