"""Circles, rulers, arrows and anchored text in a presentation state (PS3.3 C.10.5)."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from dicom_node.imaging.files import items, number, numbers, text
from dicom_node.imaging.marks.mark import (
    MAX_MARKS,
    Images,
    Mark,
    RefusedError,
    in_patient,
    pointed,
    points_of,
)
from index.errors import InputError

Graphic = tuple[str, NDArray[np.float64]]
"""A type, and points as (column, row)."""

_COMPOUND_MARKS = frozenset({"ARROW", "RULER", "RECTANGLE", "ELLIPSE", "CROSSHAIR"})
_MAX_ARROW_CORNERS = 8


def annotated_images(header: Dataset) -> list[tuple[Dataset | None, list[Dataset]]]:
    """Each reference with its annotations. None stands for those that are on many images."""
    everywhere = [
        image
        for series in items(header, "ReferencedSeriesSequence")
        for image in items(series, "ReferencedImageSequence")
    ]
    found: dict[tuple[str, str] | None, tuple[Dataset | None, list[Dataset]]] = {}
    for annotation in items(header, "GraphicAnnotationSequence"):
        references = items(annotation, "ReferencedImageSequence") or everywhere
        reference = references[0] if len(references) == 1 else None
        key = None if reference is None else _key(reference)
        found.setdefault(key, (reference, []))[1].append(annotation)
    return list(found.values())


def _key(reference: Dataset) -> tuple[str, str]:
    return text(reference, "ReferencedSOPInstanceUID"), text(reference, "ReferencedFrameNumber")


def marks_on(
    header: Dataset, reference: Dataset | None, annotations: list[Dataset], images: Images
) -> list[Mark]:
    if reference is None:
        raise RefusedError("the mark does not say which image it is on")
    stack, one = images.referenced(reference)
    graphics = [
        (shape, points if units == "PIXEL" else _from_display(header, reference, points))
        for annotation in annotations
        for shape, units, points in _graphics(annotation)
    ]
    if not graphics:
        raise RefusedError("the annotation points at nothing")
    if len(graphics) > MAX_MARKS:
        raise InputError(f"the object holds over {MAX_MARKS} marks")
    uid = text(header, "SOPInstanceUID")
    return [
        mark
        for shape, points in _with_arrows(graphics)
        for mark in pointed(uid, stack, shape, in_patient(one, points))
    ]


def _graphics(annotation: Dataset) -> Iterator[tuple[str, str, NDArray[np.float64]]]:
    compounds = set()
    for compound in items(annotation, "CompoundGraphicSequence"):
        shape = text(compound, "CompoundGraphicType")
        if shape in _COMPOUND_MARKS and not number(compound, "RotationAngle"):
            compounds.add(number(compound, "CompoundGraphicInstanceID"))
            points = points_of(numbers(compound, "GraphicData"), 2)
            yield shape, text(compound, "CompoundGraphicUnits"), points
    graphics = items(annotation, "GraphicObjectSequence")
    for graphic in graphics:
        # A compound graphic is repeated as simple ones, for viewers that know no better.
        if number(graphic, "CompoundGraphicInstanceID", -1) not in compounds:
            points = points_of(numbers(graphic, "GraphicData"), 2)
            yield text(graphic, "GraphicType"), text(graphic, "GraphicAnnotationUnits"), points
    for label in items(annotation, "TextObjectSequence"):
        anchor = numbers(label, "AnchorPoint")
        is_caption = (graphics or compounds) and text(label, "AnchorPointVisibility") != "Y"
        if anchor and not is_caption:
            yield "POINT", text(label, "AnchorPointAnnotationUnits"), points_of(anchor, 2)


def _from_display(
    header: Dataset, reference: Dataset, fractions: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Fractions of the displayed area, whose corners are named as they appear once rotated."""
    uid = text(reference, "ReferencedSOPInstanceUID")
    for area in items(header, "DisplayedAreaSelectionSequence"):
        applies_to = [_key(image)[0] for image in items(area, "ReferencedImageSequence")]
        first = numbers(area, "DisplayedAreaTopLeftHandCorner")
        last = numbers(area, "DisplayedAreaBottomRightHandCorner")
        if len(first) == len(last) == 2 and (uid in applies_to or not applies_to):
            is_forward = np.less_equal(first, last)
            start, stop = np.subtract(first, is_forward), np.subtract(last, ~is_forward)
            is_turned = number(header, "ImageRotation") in (90, 270)
            return start + (fractions[:, ::-1] if is_turned else fractions) * (stop - start)
    raise InputError("the mark is relative to a displayed area that is not given")


def _with_arrows(graphics: list[Graphic]) -> list[Graphic]:
    """Most viewers draw an arrow as plain lines: a shaft, and two shorter barbs at its tip."""
    strokes = {
        index: [(round(x, 1), round(y, 1)) for x, y in points.tolist()]
        for index, (shape, points) in enumerate(graphics)
        if shape == "POLYLINE" and len(points) <= _MAX_ARROW_CORNERS
    }
    ends: dict[tuple[float, float], dict[tuple[float, float], int]] = defaultdict(dict)
    for index, corners in strokes.items():
        for a, b in pairwise(corners):
            if a != b:
                ends[a][b] = ends[b][a] = index
    arrows, used = [], set()
    for tip, others in ends.items():
        rays = np.subtract(list(others), tip)
        lengths = np.linalg.norm(rays, axis=1)
        shaft = rays[lengths.argmax()]
        barbs = (rays @ shaft > 0) & (lengths < lengths.max())
        if np.count_nonzero(barbs) >= 2:
            arrows.append(("ARROW", np.array([tip, tip + shaft])))
            used |= set(others.values())
    return arrows + [graphic for index, graphic in enumerate(graphics) if index not in used]
