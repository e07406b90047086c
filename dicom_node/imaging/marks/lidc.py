"""The readers' outlines and ratings in the XML files of LIDC-IDRI."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median, multimode
from xml.etree import ElementTree

import numpy as np

from dicom_node.imaging.marks.mark import (
    Images,
    Mark,
    MissingImagesError,
    RefusedError,
)
from dicom_node.imaging.marks.solids import centre_of, pixels_within, section, solid
from dicom_node.imaging.stacks import JITTER, Stack
from index.cases import Label
from index.errors import InputError
from index.volume import as_point

MAX_XML_BYTES = 32 * 2**20
RATINGS = (
    "subtlety",
    "calcification",
    "sphericity",
    "margin",
    "lobulation",
    "spiculation",
    "texture",
    "malignancy",
)
_DAMAGED = "the LIDC-IDRI annotation file is damaged"


def lidc_series_uid(xml_path: Path) -> str | None:
    """The CT series that an LIDC-IDRI file annotates. None for any other file."""
    parser: ElementTree.XMLPullParser[ElementTree.Element] = ElementTree.XMLPullParser(["end"])
    try:
        with xml_path.open("rb") as file:
            head = file.read(8192)
        if b"LidcReadMessage" not in head or b"<!ENTITY" in head:
            return None
        parser.feed(head)
        for *_, node in parser.read_events():
            if isinstance(node, ElementTree.Element) and node.tag.endswith("SeriesInstanceUid"):
                return (node.text or "").strip() or None
    except (OSError, ElementTree.ParseError, ValueError, LookupError):
        return None
    return None


def nodules_in(xml_path: Path) -> Iterator[ElementTree.Element]:
    """Each reader's nodules of 3 mm or more. Smaller ones have neither outline nor ratings."""
    try:
        with xml_path.open("rb") as file:
            content = file.read(MAX_XML_BYTES + 1)
        if len(content) > MAX_XML_BYTES or b"<!ENTITY" in content:
            raise InputError("the LIDC-IDRI annotation file is too large")
        root = ElementTree.fromstring(content)
    except (OSError, ElementTree.ParseError, ValueError, LookupError):
        raise InputError(_DAMAGED) from None
    for nodule in root.iterfind("{*}readingSession/{*}unblindedReadNodule"):
        if any(len(roi.findall("{*}edgeMap")) > 2 for roi in nodule.iterfind("{*}roi")):
            yield nodule


def marks_of(nodule: ElementTree.Element, series_uid: str, images: Images) -> list[Mark]:
    """Readers drew just outside a nodule, so an outline's own pixels are not part of it."""
    stack = next((stack for stack in images.stacks if stack.series_uid == series_uid), None)
    if stack is None:
        raise MissingImagesError
    shape = stack.grid.voxels_zyx.shape[1:]
    planes: dict[float, np.ndarray] = {}
    rois = sorted(nodule.iterfind("{*}roi"), key=_is_hole)
    for roi in rois:
        edge = [(_number(at, "yCoord"), _number(at, "xCoord")) for at in roi.iterfind("{*}edgeMap")]
        if not edge or not np.all((np.array(edge) >= 0) & (np.array(edge) < shape)):
            raise InputError(_DAMAGED)
        pixels = planes.setdefault(_place(roi, stack), np.zeros(shape, bool))
        pixels[pixels_within(np.array(edge), shape)] = not _is_hole(roi)
        pixels[tuple(np.array(edge, int).T)] = False
    sections = [section(stack, place, pixels) for place, pixels in planes.items() if pixels.any()]
    if not sections or not (mask := solid(stack, sections)).voxels_zyx.size:
        raise RefusedError("the mark's outline is empty")
    ratings = {
        name: _number(rated, name)
        for rated in nodule.iterfind("{*}characteristics")
        for name in RATINGS
        if (rated.findtext("{*}" + name) or "0").strip() not in ("", "0")
    }
    return [Mark((), stack, as_point(centre_of(mask)), mask=mask, ratings=ratings)]


def _is_hole(roi: ElementTree.Element) -> bool:
    return (roi.findtext("{*}inclusion") or "").strip().upper() == "FALSE"


def _number(node: ElementTree.Element, name: str) -> float:
    try:
        if math.isfinite(found := float(node.findtext("{*}" + name) or "")):
            return found
    except ValueError:
        pass
    raise InputError(_DAMAGED)


def _place(roi: ElementTree.Element, stack: Stack) -> float:
    """By UID where it matches and by height otherwise: each is wrong in some of the files."""
    uid = (roi.findtext("{*}imageSOP_UID") or "").strip()
    for one, place in zip(stack.slices, stack.places.tolist(), strict=True):
        if one.instance_uid == uid:
            return float(place)
    heights = np.array([one.plane.position_mm[2] for one in stack.slices])
    errors = np.abs(heights - _number(roi, "imageZposition"))
    if errors.min() > JITTER * stack.step_mm:
        raise MissingImagesError
    return float(stack.places[errors.argmin()])


def composite(readers: Sequence[Mapping[str, float]]) -> tuple[Label | None, dict[str, float]]:
    """The mean ratings, and the label: the mode of malignancy, or of several the median's floor."""
    rated = {name: [reader[name] for reader in readers if name in reader] for name in RATINGS}
    means = {name: round(fmean(values), 2) for name, values in rated.items() if values}
    if not rated["malignancy"]:
        return None, means
    modes = multimode(rated["malignancy"])
    rank = modes[0] if len(modes) == 1 else math.floor(median(rated["malignancy"]))
    name = "benign" if rank < 3 else "malignant" if rank > 3 else "indeterminate"
    return Label(name, "opinion"), means
