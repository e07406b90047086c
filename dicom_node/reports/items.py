"""SR content items as explicit little endian bytes (PS3.5 sections 7.1.2 and 7.5).

A report is mostly matches, each of six small items. As data sets they take about a millisecond
apiece to build and write; as bytes, microseconds. A container's children are its last element, so
items that highdicom built and items from here nest in one another by concatenation.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.sr.coding import Code
from pydicom.tag import ItemTag, Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32


def container(name: Code, children: Iterable[bytes]) -> bytes:
    separate = _string("ContinuityOfContent", "SEPARATE")
    return _head("CONTAINER", name) + separate + content_sequence(children)


def text(name: Code, value: str) -> bytes:
    printable = "".join(character if character.isprintable() else " " for character in value)
    return _head("TEXT", name) + _string("TextValue", printable)


def code(name: Code, value: Code, relationship: str = "CONTAINS") -> bytes:
    return _head("CODE", name, relationship) + _code("ConceptCodeSequence", value)


def number(name: Code, value: float, unit: Code) -> bytes:
    measured = _code("MeasurementUnitsCodeSequence", unit) + _string("NumericValue", f"{value:.9g}")
    return _head("NUM", name) + _sequence("MeasuredValueSequence", [measured])


def encoded(item: Dataset) -> bytes:
    """An item that highdicom built."""
    stream = DicomBytesIO()
    stream.is_little_endian, stream.is_implicit_VR = True, False
    write_dataset(stream, item, parent_encoding="ISO_IR 192")
    return stream.getvalue()


def extended(container_item: Dataset, more_children: Iterable[bytes]) -> bytes:
    """A container that highdicom built, with more children after its own."""
    children = [*map(encoded, container_item.ContentSequence), *more_children]
    bare = Dataset({e.tag: e for e in container_item if e.keyword != "ContentSequence"})
    return encoded(bare) + content_sequence(children)


def content_sequence(children: Iterable[bytes]) -> bytes:
    """Nothing for no children, since an empty Content Sequence is illegal."""
    children = list(children)
    return _sequence("ContentSequence", children) if children else b""


@lru_cache(maxsize=256)
def _head(value_type: str, name: Code, relationship: str = "CONTAINS") -> bytes:
    return (
        _string("RelationshipType", relationship)
        + _string("ValueType", value_type)
        + _code("ConceptNameCodeSequence", name)
    )


@lru_cache(maxsize=256)
def _code(keyword: str, concept: Code) -> bytes:
    item = (
        _string("CodeValue", concept.value)
        + _string("CodingSchemeDesignator", concept.scheme_designator)
        + _string("CodeMeaning", concept.meaning)
    )
    return _sequence(keyword, [item])


def _sequence(keyword: str, items: Iterable[bytes]) -> bytes:
    framed = (struct.pack("<HHI", ItemTag.group, ItemTag.elem, len(i)) + i for i in items)
    return _element(keyword, b"".join(framed))


def _string(keyword: str, value: str) -> bytes:
    data = value.encode()
    return _element(keyword, data + b" " * (len(data) % 2))


def _element(keyword: str, value: bytes) -> bytes:
    start, length = _element_start(keyword)
    return start + length.pack(len(value)) + value


@lru_cache(maxsize=32)
def _element_start(keyword: str) -> tuple[bytes, struct.Struct]:
    tag, vr = Tag(keyword), dictionary_VR(keyword)
    start = struct.pack("<HH2s", tag.group, tag.elem, vr.encode())
    return start, struct.Struct("<2xI" if vr in EXPLICIT_VR_LENGTH_32 else "<H")
