"""The small copy of an image's header that a case keeps, so that its reports outlive the image."""

import io
from pathlib import Path

from pydicom.datadict import DicomDictionary
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset
from pydicom.filewriter import dcmwrite
from pydicom.tag import BaseTag, Tag

from dicom_node.imaging.files import UNREADABLE, items, read_header
from dicom_node.imaging.slices import Plane
from dicom_node.imaging.structure import EXPLICIT_BIG, EXPLICIT_LITTLE, IMPLICIT_LITTLE
from dicom_node.imaging.transcode import file_meta
from index.errors import InputError

MAX_VALUE_BYTES = 1024
MAX_ITEMS = 32

_PER_FRAME = Tag("PerFrameFunctionalGroupsSequence")
_FRAME_GEOMETRY = {
    Tag(keyword)
    for keyword in ("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence")
}
# Pictures, signatures, and identities that the patient had before a correction or anonymisation.
_LEFT_OUT = {
    Tag(keyword)
    for keyword in (
        "IconImageSequence",
        "ModalityLUTSequence",
        "VOILUTSequence",
        "PresentationLUTSequence",
        "OriginalAttributesSequence",
        "EncryptedAttributesSequence",
        "MACParametersSequence",
        "UnassignedSharedConvertedAttributesSequence",
    )
}
_FIRST_OVERLAY = 0x60000000


def slim_header(path: Path, plane: Plane | None = None) -> bytes:
    """A DICOM file without pixels, private elements or bulky ones.

    A multi-frame image also states `plane` as a classic one would, which is where highdicom looks.
    """
    header = read_header(path)
    is_implicit, is_little = header.original_encoding
    syntax = IMPLICIT_LITTLE if is_implicit else EXPLICIT_LITTLE if is_little else EXPLICIT_BIG
    buffer = io.BytesIO()
    try:
        slim = _slim(header)
        if plane and _PER_FRAME in slim:
            _state(plane, slim)
        slim.file_meta = file_meta(header, syntax)
        slim.preamble = bytes(128)
        dcmwrite(buffer, slim)
    except UNREADABLE:
        raise InputError("the image's header is malformed") from None
    return buffer.getvalue()


def _state(plane: Plane, header: Dataset) -> None:
    for keyword, values in (
        ("ImagePositionPatient", plane.position_mm),
        ("ImageOrientationPatient", plane.orientation),
        ("PixelSpacing", plane.spacing_mm),
        ("SliceThickness", [plane.thickness_mm]),
    ):
        header.add_new(keyword, "DS", [f"{value:.9g}" for value in values])


def _slim(source: Dataset, only: set[BaseTag] | None = None) -> Dataset:
    """Values stay as they were encoded, which is quick and cannot fail on a malformed one."""
    is_implicit, is_little = source.original_encoding
    kept: dict[BaseTag, DataElement | RawDataElement] = {}
    for tag in sorted(source.keys() & only if only else source.keys()):
        if tag not in DicomDictionary or tag >= _FIRST_OVERLAY or tag in _LEFT_OUT:
            continue
        vr, *_, keyword = DicomDictionary[tag]
        element: DataElement | RawDataElement = source.get_item(tag, keep_deferred=True)
        if vr == "SQ":
            children = items(source, keyword)
            if tag == _PER_FRAME:
                kept[tag] = DataElement(tag, vr, [_slim(one, _FRAME_GEOMETRY) for one in children])
            elif len(children) <= MAX_ITEMS:
                kept[tag] = DataElement(tag, vr, [_slim(one) for one in children])
        elif isinstance(element, DataElement):
            kept[tag] = element
        elif element.length <= MAX_VALUE_BYTES and element.VR != "SQ":
            kept[tag] = element if element.is_implicit_VR == is_implicit else source[tag]
    slim = Dataset(kept, parent_encoding=source.original_character_set)
    slim.set_original_encoding(is_implicit, is_little, source.original_character_set)
    return slim
