"""Marks in a structured report, found by walking it: not every writer names its template."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.uid import ChestCADSRStorage

from dicom_node.imaging.files import code, item, items, numbers, text
from dicom_node.imaging.marks.mark import (
    Images,
    Mark,
    RefusedError,
    in_patient,
    pointed,
    points_of,
)
from dicom_node.imaging.marks.solids import filled, outlined
from dicom_node.imaging.roles import content_items, is_image_library
from dicom_node.imaging.stacks import Stack

_OBSERVER_TYPE, _PERSON, _DEVICE = "121005", "121006", "121007"
_PERSON_NAME, _DEVICE_UID = "121008", "121012"
_MEASUREMENT_GROUP = "125007"
_MAX_BOX_CORNERS = 5


def has_person(header: Dataset) -> bool:
    """Whether a person observed. TID 1002 takes an observer of unstated type for a person."""
    found = {text(author, "ObserverType") for author in items(header, "AuthorObserverSequence")}
    for node in content_items(header):
        name = code(node, "ConceptNameCodeSequence")
        found.add(code(node, "ConceptCodeSequence") if name == _OBSERVER_TYPE else name)
    if found & {"PSN", _PERSON, _PERSON_NAME}:
        return True
    is_cad = text(header, "SOPClassUID") == ChestCADSRStorage
    return not is_cad and not found & {"DEV", _DEVICE, _DEVICE_UID}


def segments_in(header: Dataset) -> Iterator[tuple[str, int]]:
    """The segmentations' SOP Instance UIDs and segment numbers."""
    for node in content_items(header):
        reference = item(node, "ReferencedSOPSequence")
        for segment in numbers(reference, "ReferencedSegmentNumber"):
            yield text(reference, "ReferencedSOPInstanceUID"), int(segment)


def graphics_in(node: Dataset) -> Iterator[list[Dataset]]:
    """The SCOORD and SCOORD3D items, with those of one measurement group together."""
    if code(node, "ConceptNameCodeSequence") == _MEASUREMENT_GROUP:
        if graphics := [one for one in content_items(node) if _is_graphic(one)]:
            yield graphics
    elif _is_graphic(node):
        yield [node]
    elif not is_image_library(node):
        for child in items(node, "ContentSequence"):
            yield from graphics_in(child)


def _is_graphic(node: Dataset) -> bool:
    return text(node, "ValueType") in ("SCOORD", "SCOORD3D")


def marks_of(header: Dataset, graphics: list[Dataset], images: Images) -> list[Mark]:
    """Outlines on several slices are a mask. Any other graphic is a seed."""
    uid = text(header, "SOPInstanceUID")
    seeds: list[Mark] = []
    contours = defaultdict(list)
    for graphic in graphics:
        shape = text(graphic, "GraphicType")
        stack, points = _locate(header, graphic, images)
        seeds += pointed(uid, stack, shape, points)
        is_closed = shape == "POLYGON" or (shape == "POLYLINE" and np.allclose(*points[[0, -1]]))
        if is_closed and len(points) > _MAX_BOX_CORNERS:
            contours[stack].append(points)
    for stack, outlines in contours.items():
        places = [stack.grid.to_index(points)[:, 0] for points in outlines]
        if max(map(np.ptp, places)) < 0.5 < np.ptp([place[0] for place in places]):
            return outlined([uid], stack, filled(stack, outlines))
    return seeds


def _locate(header: Dataset, graphic: Dataset, images: Images) -> tuple[Stack, NDArray[np.float64]]:
    coordinates = numbers(graphic, "GraphicData")
    if text(graphic, "ValueType") == "SCOORD3D":
        points = points_of(coordinates, 3)
        space_uid = text(graphic, "ReferencedFrameOfReferenceUID")
        return images.holding(points.mean(axis=0), space_uid), points
    for child in items(graphic, "ContentSequence"):
        for reference in items(_followed(header, child), "ReferencedSOPSequence"):
            stack, one = images.referenced(reference)
            return stack, in_patient(one, points_of(coordinates, 2))
    raise RefusedError("the mark does not say which image it is on")


def _followed(header: Dataset, child: Dataset) -> Dataset:
    """The item itself, or the one that it points at by its position in the tree."""
    path = numbers(child, "ReferencedContentItemIdentifier")
    node = header if path else child
    for position in map(int, path[1:]):
        children = items(node, "ContentSequence")
        node = children[position - 1] if 0 < position <= len(children) else Dataset()
    return node
