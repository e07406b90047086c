"""Masks and points from an RT Structure Set."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydicom.dataset import Dataset

from dicom_node.imaging.files import items, number, numbers, text
from dicom_node.imaging.marks.mark import (
    Images,
    Mark,
    MissingImagesError,
    NotANoduleError,
    RefusedError,
    pointed,
    points_of,
)
from dicom_node.imaging.marks.solids import filled, outlined
from dicom_node.imaging.roles import referenced_instances

# Margins round a tumour, and what a treatment plan needs besides (PS3.3 C.8.8.8.1).
_PLANNING_AIDS = frozenset(
    "AVOIDANCE BOLUS CTV DOSE_REGION EXTERNAL FIXATION IRRAD_VOLUME ISOCENTER PTV "  # noqa: SIM905
    "REGISTRATION SUPPORT TREATED_VOLUME".split()
)


@dataclass(frozen=True)
class Region:
    contours: Dataset
    is_by_person: bool
    is_planning_aid: bool
    space_uid: str


def regions_in(header: Dataset) -> Iterator[Region]:
    described = {number(one, "ROINumber"): one for one in items(header, "StructureSetROISequence")}
    kinds = {
        number(one, "ReferencedROINumber"): text(one, "RTROIInterpretedType")
        for one in items(header, "RTROIObservationsSequence")
    }
    for contours in items(header, "ROIContourSequence"):
        roi = number(contours, "ReferencedROINumber")
        description = described.get(roi, Dataset())
        yield Region(
            contours,
            is_by_person=text(description, "ROIGenerationAlgorithm") != "AUTOMATIC",
            is_planning_aid=kinds.get(roi) in _PLANNING_AIDS,
            space_uid=text(description, "ReferencedFrameOfReferenceUID"),
        )


def marks_of(uid: str, region: Region, images: Images) -> list[Mark]:
    if region.is_planning_aid:
        raise NotANoduleError("it is a planning structure")
    contours = [
        (text(contour, "ContourGeometricType"), points_of(numbers(contour, "ContourData"), 3))
        for contour in items(region.contours, "ContourSequence")
    ]
    if not contours:
        raise RefusedError("the mark's outline is empty")
    hints = referenced_instances(region.contours)
    stack = images.holding(contours[len(contours) // 2][1].mean(axis=0), region.space_uid, hints)
    closed = [
        points for shape, points in contours if shape.startswith("CLOSED") and len(points) > 2
    ]
    is_inside = all(stack.grid.contains(points.mean(axis=0)) for _, points in contours)
    if not is_inside and not all(map(images.frame, hints)):
        raise MissingImagesError
    if closed and (sections := filled(stack, closed)):
        return outlined([uid], stack, sections)
    return [mark for shape, points in contours for mark in pointed(uid, stack, shape, points)]
