"""Query identifiers and their answers, as text by keyword."""

from collections.abc import Iterable
from functools import cache

from pydicom import charset
from pydicom.datadict import DicomDictionary, keyword_dict
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, PN_DELIMS, STR_VR, TEXT_VR_DELIMS

from dicom_node.archive import elements
from dicom_node.network.backend import Level, Row
from index.errors import InputError

UNIQUE_KEYS: dict[Level, str] = {
    "PATIENT": "PatientID",
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}

_CHARACTER_SET = 0x00080005
_FAILED_INSTANCES = 0x00080058
_PIXEL_GROUP = 0x7FE00000
_UNSIGNED_BYTES = {"US": 2, "UL": 4}


def decode(data: bytes, explicit: bool) -> dict[str, str]:
    """Private attributes are left out. Sequences and binary values read as empty."""
    values = {tag: value for tag, value, _ in elements.walk(data, explicit)}
    terms = elements.text(values.pop(_CHARACTER_SET, b"")).upper().split("\\")
    row = {}
    for tag, value in values.items():
        if _CHARACTER_SET < tag < _PIXEL_GROUP and (keyword := DicomDictionary.get(tag, ("",))[-1]):
            row[keyword] = _text(value, _entry(keyword)[1], terms)
    return row


class Encoder:
    """Encodes the given attributes of any number of rows."""

    def __init__(self, keywords: Iterable[str], explicit: bool) -> None:
        self._explicit = explicit
        wanted = set(keywords) - {"SpecificCharacterSet"}
        self._fields = sorted((*_entry(keyword), keyword) for keyword in wanted)

    def encode(self, row: Row) -> bytes:
        texts = [row.get(keyword) or "" for _, _, keyword in self._fields]
        # Latin-1 is the one character set that every viewer knows, and it includes ASCII.
        name = b"ISO_IR 100" if all(map(str.isascii, texts)) else b"ISO_IR 192"
        return elements.encode(_CHARACTER_SET, b"CS", name, self._explicit) + b"".join(
            elements.encode(tag, vr.encode(), _bytes(text, vr), self._explicit)
            for (tag, vr, _), text in zip(self._fields, texts, strict=True)
        )


def failed_instances(instance_uids: Iterable[str], explicit: bool) -> bytes:
    """The identifier of a retrieve's last response."""
    return elements.encode(_FAILED_INSTANCES, b"UI", "\\".join(instance_uids).encode(), explicit)


@cache
def _entry(keyword: str) -> tuple[int, str]:
    if not (tag := keyword_dict.get(keyword)):
        raise InputError(f"{keyword} is not a DICOM keyword")
    return tag, DicomDictionary[tag][0][:2]  # the first of "US or SS"


def _bytes(text: str, vr: str) -> bytes:
    if vr in STR_VR:
        return text.encode(errors="replace")
    if size := _UNSIGNED_BYTES.get(vr):
        numbers = (int(part) for part in text.split("\\") if part.isdecimal())
        return b"".join(n.to_bytes(size, "little") for n in numbers if n < 256**size)
    return b""


def _text(value: bytes, vr: str, terms: list[str]) -> str:
    if size := _UNSIGNED_BYTES.get(vr):
        starts = range(0, len(value), size)
        return "\\".join(str(int.from_bytes(value[i : i + size], "little")) for i in starts)
    if vr not in STR_VR:
        return ""
    if vr not in CUSTOMIZABLE_CHARSET_VR or (value.isascii() and b"\x1b" not in value):
        return elements.text(value)
    names = [term.strip() for term in terms]
    if any(names) and all(name in charset.python_encoding for name in names):
        delimiters = PN_DELIMS | {ord("=")} if vr == "PN" else TEXT_VR_DELIMS
        return charset.decode_bytes(value, charset.convert_encodings(names), delimiters).strip(
            "\0 "
        )
    try:  # what a client that declares nothing sends is UTF-8 or Latin-1
        return value.decode().strip("\0 ")
    except UnicodeDecodeError:
        return elements.text(value)
