"""Making a header that was read fit to be written again."""

import numpy as np
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import PYDICOM_IMPLEMENTATION_UID, UID

from dicom_node.imaging.files import UNREADABLE, text

_WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}


def file_meta(header: Dataset, syntax: str) -> FileMetaDataset:
    meta = FileMetaDataset()
    meta.FileMetaInformationGroupLength = 0  # writing works it out
    meta.FileMetaInformationVersion = b"\0\1"
    meta.ImplementationClassUID = PYDICOM_IMPLEMENTATION_UID
    meta.MediaStorageSOPClassUID = UID(text(header, "SOPClassUID"))
    meta.MediaStorageSOPInstanceUID = UID(text(header, "SOPInstanceUID"))
    meta.TransferSyntaxUID = UID(syntax)
    return meta


def in_little_endian(source: Dataset, is_big: bool) -> Dataset:
    """A copy with every VR known, less group lengths and any element that cannot be read."""
    copy = Dataset()
    for tag in list(source.keys()):
        try:
            element = source[tag]
            if element.VR == "SQ":
                children = [in_little_endian(child, is_big) for child in element.value]
                element = DataElement(tag, "SQ", children)
            elif is_big and element.VR in _WORD_BYTES and element.value:
                element = DataElement(tag, element.VR, swapped(element.value, element.VR))
        except UNREADABLE:
            continue
        if tag.element and len(element.VR) == 2:
            copy.add(element)
    return copy


def swapped(data: bytes, vr: str) -> bytes:
    width = _WORD_BYTES.get(vr, 1)
    return np.frombuffer(data, f"u{width}", len(data) // width).byteswap().tobytes()
