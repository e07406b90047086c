"""All that the catalogue takes from a received object's header."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydicom.dataset import Dataset

from dicom_node.archive.catalogue import IMAGE_ROLES, SERIES_KEYWORDS, STUDY_KEYWORDS, Instance
from dicom_node.archive.spool import Arrival
from dicom_node.imaging.files import code, read_header, text
from dicom_node.imaging.marks import made_by_person
from dicom_node.imaging.pixels import is_complete
from dicom_node.imaging.roles import referenced_instances, role_of
from dicom_node.imaging.slices import Slice, slices_of
from index.errors import InputError

_LONGEST_VALUE = 256
_RETENTION_EXPIRED = "113039"


@dataclass(frozen=True)
class Parsed:
    instance: Instance
    study: dict[str, str]
    series: dict[str, str]
    slices: Sequence[Slice]
    is_truncated: bool
    allows_resend: bool  # of what a rejection note rejects


def parse(arrival: Arrival) -> Parsed:
    header = read_header(arrival.path)
    role = role_of(header)
    is_reference = role in ("request", "rejection") or (role == "mark" and made_by_person(header))
    instance = Instance(
        uid=_uid(header, "SOPInstanceUID"),
        class_uid=text(header, "SOPClassUID") or text(header.file_meta, "MediaStorageSOPClassUID"),
        transfer_syntax_uid=text(header.file_meta, "TransferSyntaxUID"),
        study_uid=_uid(header, "StudyInstanceUID"),
        series_uid=_uid(header, "SeriesInstanceUID"),
        role=role,
        received_at=arrival.received_at,
        size=arrival.size,
        crc32=arrival.crc32,
        number=text(header, "InstanceNumber")[:_LONGEST_VALUE],
        patient_id=text(header, "PatientID")[:_LONGEST_VALUE],
        references=tuple(referenced_instances(header)) if is_reference else (),
    )
    slices: Sequence[Slice] = ()
    if role == "ct":
        with suppress(InputError):  # a scout or a dose sheet; its study's analysis says so
            slices = slices_of(header)
    return Parsed(
        instance,
        _attributes(header, STUDY_KEYWORDS),
        _attributes(header, SERIES_KEYWORDS),
        slices,
        is_truncated=role in IMAGE_ROLES and not is_complete(arrival.path, header),
        allows_resend=code(header, "ConceptNameCodeSequence") == _RETENTION_EXPIRED,
    )


def _uid(header: Dataset, keyword: str) -> str:
    uid = text(header, keyword)
    if not uid or len(uid) > _LONGEST_VALUE:
        raise InputError(f"the object has no usable {keyword}")
    return uid


def _attributes(header: Dataset, keywords: Sequence[str]) -> dict[str, str]:
    return {key: value[:_LONGEST_VALUE] for key in keywords if (value := text(header, key))}
