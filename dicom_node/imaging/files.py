"""Headers of DICOM files, and ways to read their attributes that a malformed value cannot break."""

import logging
import math
import struct
import warnings
from pathlib import Path
from typing import Any

from pydicom import config
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.errors import BytesLengthException
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import BaseTag

from dicom_node.imaging.structure import EXPLICIT_BIG, Structure, opened, start_of
from index.errors import InputError

UNREADABLE = (
    AttributeError,
    BytesLengthException,
    EOFError,
    LookupError,
    NotImplementedError,
    OSError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)
"""What pydicom raises on a malformed value. The messages quote the value: never pass them on."""

# pydicom's warnings and log lines quote header values, which may name a patient.
config.settings.reading_validation_mode = config.IGNORE
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
logging.getLogger("pydicom").propagate = False


def is_dicom(path: Path) -> bool:
    """Whether the file starts as DICOM does, with or without a preamble."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return start_of(file.read(132)) is not None
    except OSError:
        return False


def read_header(path: Path) -> Dataset:
    """All that precedes the pixel data. `file_meta.TransferSyntaxUID` is always there."""
    with opened(path) as (structure, _):
        return header_of(structure)


def header_of(structure: Structure) -> Dataset:
    data, is_little = structure.data, structure.syntax != EXPLICIT_BIG
    header = Dataset(
        dict(
            _raw(tag, vr, data[start : start + length], is_little)
            for tag, vr, start, length in structure.elements
            if tag >> 16 > 2
        )
    )
    meta = {**structure.meta, 0x00020010: (b"UI", structure.syntax.encode("ascii", "replace"))}
    header.file_meta = FileMetaDataset(
        dict(_raw(tag, vr, encoded, True) for tag, (vr, encoded) in meta.items())
    )
    try:
        header.set_original_encoding(structure.is_implicit, is_little, header._character_set)
    except UNREADABLE:
        raise InputError("the DICOM header's character set is not readable") from None
    return header


def _raw(number: int, vr: bytes, encoded: bytes, is_little: bool) -> tuple[BaseTag, Any]:
    tag = BaseTag(number)
    return tag, RawDataElement(
        tag, vr.decode() or None, len(encoded), encoded, 0, not vr, is_little
    )


def value(header: Dataset, keyword: str) -> Any:
    """The attribute's value, or None if it is absent or unreadable."""
    try:
        return header.get(keyword)
    except UNREADABLE:
        return None


def text(header: Dataset, keyword: str) -> str:
    """Any attribute as decoded text, values joined by backslashes. Empty if it is unreadable."""
    found = value(header, keyword)
    if found is None or isinstance(found, bytes | Sequence):
        return ""
    parts = found if isinstance(found, MultiValue | list) else [found]
    try:
        return "\\".join(str(part).strip("\0 ") for part in parts)
    except UNREADABLE:
        return ""


def numbers(header: Dataset, keyword: str) -> tuple[float, ...]:
    """The attribute's values, or none unless all are finite numbers."""
    tag = tag_for_keyword(keyword)
    element = header.get_item(tag, keep_deferred=True) if tag else None
    if element is None:
        return ()
    if element.is_raw and dictionary_VR(element.tag) in ("DS", "IS"):
        # Ten times quicker than pydicom's number classes, which counts in a contour.
        found = (element.value or b"").rstrip(b"\0").split(b"\\")
    else:
        found = value(header, keyword)
    try:
        parts = tuple(map(float, found if isinstance(found, MultiValue | list) else [found]))
    except (TypeError, ValueError):
        return ()
    return parts if all(map(math.isfinite, parts)) else ()


def number(header: Dataset, keyword: str, default: float = 0) -> float:
    return next(iter(numbers(header, keyword)), default)


def items(header: Dataset, keyword: str) -> list[Dataset]:
    found = value(header, keyword)
    return list(found) if isinstance(found, Sequence) else []


def item(header: Dataset, keyword: str) -> Dataset:
    """A sequence's first item, or an empty data set."""
    found = value(header, keyword)
    return found[0] if isinstance(found, Sequence) and found else Dataset()


def code(header: Dataset, keyword: str) -> str:
    """The code value in a code sequence."""
    return text(item(header, keyword), "CodeValue")
