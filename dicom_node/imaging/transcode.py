"""Making a header that was read fit to be written again."""

import numpy as np
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import BaseTag
from pydicom.uid import PYDICOM_IMPLEMENTATION_UID, UID
from pydicom.valuerep import STANDARD_VR

from dicom_node.imaging.files import UNREADABLE, text

_WORD_BYTES = {
    **dict.fromkeys(("AT", "OW", "SS", "US"), 2),
    **dict.fromkeys(("FL", "OF", "OL", "SL", "UL"), 4),
    **dict.fromkeys(("FD", "OD", "OV", "SV", "UV"), 8),
}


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
    """A copy for explicit VR, less group lengths and any element that cannot be read.

    Values keep their bytes, so that one which pydicom could not write again is no obstacle.
    """
    kept: dict[BaseTag, DataElement | RawDataElement] = {}
    for tag, raw in list(source.items()):
        try:
            element = source[tag]
        except UNREADABLE:
            continue
        if not tag.element or element.VR not in STANDARD_VR:
            continue
        if element.VR == "SQ":
            kept[tag] = DataElement(
                tag, "SQ", [in_little_endian(it, is_big) for it in element.value]
            )
        elif isinstance(raw, RawDataElement):
            data = swapped(raw.value or b"", element.VR) if is_big else raw.value or b""
            kept[tag] = RawDataElement(tag, element.VR, len(data), data, 0, False, True)
        else:
            kept[tag] = element
    copy = Dataset(kept, parent_encoding=source.original_character_set)
    copy.set_original_encoding(False, True, source.original_character_set)
    return copy


def swapped(data: bytes, vr: str) -> bytes:
    width = _WORD_BYTES.get(vr, 1)
    return np.frombuffer(data, f"u{width}", len(data) // width).byteswap().tobytes()
