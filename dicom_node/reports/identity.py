"""The query patient and study, taken from an image header that may break the standard."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator
from datetime import datetime

from pydicom import Dataset, dcmread

from dicom_node.imaging import files

_ISSUER_KEYWORDS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType")
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", re.ASCII)
_SEPARATOR_OR_CONTROL = re.compile(r"[\\\x00-\x1f\x7f]")


def derived_uid(*parts: object) -> str:
    """A UID under 2.25, from a UUID (version 8) that is a hash of the parts."""
    number = int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:16])
    number = number & ~(0xF << 76 | 0x3 << 62) | 0x8 << 76 | 0x2 << 62
    return f"2.25.{number}"


def read_header(header: bytes) -> Dataset:
    return dcmread(io.BytesIO(header), force=True, stop_before_pixels=True)


def identity_of(image: Dataset) -> Dataset:
    """Decoded text, to be written as UTF-8.

    An archive files an object by the patient's name, id and issuer and by the study's UID, so those
    stay as they are. Any other value that is missing or illegal is left empty.
    """
    identity = Dataset()
    identity.SpecificCharacterSet = "ISO_IR 192"
    identity.PatientName = files.text(image, "PatientName")
    identity.PatientID = files.text(image, "PatientID")
    identity.StudyInstanceUID = files.text(image, "StudyInstanceUID") or derived_uid(
        identity.PatientID, files.text(image, "SOPInstanceUID")
    )
    for keyword, legal in _TYPE_2.items():
        setattr(identity, keyword, legal(files.text(image, keyword)))
    if issuer := files.text(image, "IssuerOfPatientID"):
        identity.IssuerOfPatientID = issuer
    if description := _short(64)(files.text(image, "StudyDescription")):
        identity.StudyDescription = description
    for keyword in ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence"):
        if items := list(_issuers(image, keyword)):
            setattr(identity, keyword, items)
    return identity


def _issuers(image: Dataset, keyword: str) -> Iterator[Dataset]:
    for item in files.items(image, keyword)[:1]:
        issuer = Dataset()
        for name in (*_ISSUER_KEYWORDS, "IdentifierTypeCode"):
            if value := files.text(item, name):
                setattr(issuer, name, value)
        if issuer:
            yield issuer


def _date(text: str) -> str:
    digits = re.sub(r"[.-]", "", text.strip())
    try:
        day = datetime.strptime(digits, "%Y%m%d")
    except ValueError:
        return ""
    return digits if re.fullmatch("[0-9]{8}", digits) and 1000 <= day.year < 3000 else ""


def _time(text: str) -> str:
    digits = text.strip().replace(":", "")
    return digits if _TIME.fullmatch(digits) else ""


def _sex(text: str) -> str:
    return letter if (letter := text.strip().upper()) in ("M", "F", "O") else ""


def _short(limit: int) -> Callable[[str], str]:
    # The standard counts characters, but validators and many archives count bytes.
    return lambda text: (
        "" if len(text.encode()) > limit or _SEPARATOR_OR_CONTROL.search(text) else text
    )


def _name(text: str) -> str:
    groups = text.split("=")
    is_legal = len(groups) <= 3 and all(group.count("^") <= 4 for group in groups)
    return _short(64)(text) if is_legal else ""


_TYPE_2: dict[str, Callable[[str], str]] = {
    "PatientBirthDate": _date,
    "PatientSex": _sex,
    "StudyDate": _date,
    "StudyTime": _time,
    "AccessionNumber": _short(16),
    "StudyID": _short(16),
    "ReferringPhysicianName": _name,
}
