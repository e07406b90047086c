"""A spooled file: ordinary DICOM (PS3.10), with a seal in the preamble that readers ignore."""

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from zlib_ng import zlib_ng

from dicom_node.archive import elements
from index.errors import InputError

IMPLEMENTATION_UID = "2.25.190366714829413508846374920561173302941"
IMPLICIT = "1.2.840.10008.1.2"
EXPLICIT = "1.2.840.10008.1.2.1"
PREAMBLE_BYTES = 128
MAX_SENDER_BYTES = 36

_MAGIC = b"spooled1"
_SEAL = struct.Struct(f"<8s{MAX_SENDER_BYTES}s64sQQI")
_PREFIX = b"DICM"
_HEAD_BYTES = 1 << 16
_META_TAGS = range(0x00020000, 0x00030000)
_META_CLASS_UID, _META_INSTANCE_UID, _META_SYNTAX_UID = 0x00020002, 0x00020003, 0x00020010
_CLASS_UID, _INSTANCE_UID = 0x00080016, 0x00080018


@dataclass(frozen=True)
class Seal:
    """Written last. A file is whole if it has this size and checksum."""

    sender: str
    instance_uid: str
    received_ns: int
    size: int
    crc32: int

    def encode(self) -> bytes:
        names = self.sender.encode(), self.instance_uid.encode()
        return _SEAL.pack(_MAGIC, *names, self.received_ns, self.size, self.crc32)


def read_seal(path: Path) -> Seal | None:
    with path.open("rb", buffering=0) as file:
        preamble = file.read(PREAMBLE_BYTES)
    if len(preamble) < PREAMBLE_BYTES or not preamble.startswith(_MAGIC):
        return None
    _, sender, instance_uid, *numbers = _SEAL.unpack(preamble)
    return Seal(
        sender.rstrip(b"\0").decode(errors="replace"), elements.text(instance_uid), *numbers
    )


def checksum(path: Path) -> int:
    """CRC-32 of the bytes after the preamble."""
    crc32 = 0
    with path.open("rb", buffering=0) as file:
        file.seek(PREAMBLE_BYTES)
        while block := file.read(1 << 20):
            crc32 = zlib_ng.crc32(block, crc32)
    return crc32


def is_uid(text: str) -> bool:
    """Looser than the standard, since archives hold UIDs with letters and leading zeros."""
    return re.fullmatch(r"[!-\[\]-~]{1,64}", text) is not None


def file_header(class_uid: str, instance_uid: str, syntax_uid: str) -> bytes:
    """What stands between the preamble and the data set. It names no sender, time or release."""
    uids = {0x02: class_uid, 0x03: instance_uid, 0x10: syntax_uid, 0x12: IMPLEMENTATION_UID}
    meta = elements.encode(0x00020001, b"OB", b"\0\1", True) + b"".join(
        elements.encode(0x00020000 | element, b"UI", uid.encode("latin-1"), True)
        for element, uid in uids.items()
    )
    return _PREFIX + elements.encode(0x00020000, b"UL", struct.pack("<I", len(meta)), True) + meta


def skip_header(file: BinaryIO) -> dict[int, str]:
    """Move to the start of the data set, and give the file meta information, if any, by tag."""
    head = file.read(_HEAD_BYTES)
    start = PREAMBLE_BYTES + len(_PREFIX) if head.startswith(_PREFIX, PREAMBLE_BYTES) else 0
    try:
        found = list(elements.walk(head[start:], True, _META_TAGS))
    except InputError:
        raise InputError("not a DICOM object: its file meta information is damaged") from None
    file.seek(start + (found[-1][2] if found else 0))
    return {tag: elements.text(value) for tag, value, _ in found}


def identify(file: BinaryIO) -> tuple[str, bytes]:
    """A file's instance UID and the header to put before the rest of the file, where it is left."""
    meta = skip_header(file)
    start = file.tell()
    head = file.read(_HEAD_BYTES)
    explicit = head[4:6].isalpha()
    syntax_uid = meta.get(_META_SYNTAX_UID) or (EXPLICIT if explicit else IMPLICIT)
    try:
        found = {
            tag: elements.text(v)
            for tag, v, _ in elements.walk(head, explicit, range(_INSTANCE_UID + 1))
        }
    except InputError:  # deflated or big endian: the file meta information has to do
        found = {}
    instance_uid = found.get(_INSTANCE_UID) or meta.get(_META_INSTANCE_UID, "")
    if not is_uid(instance_uid):
        raise InputError("not a DICOM object: it has no SOP Instance UID")
    file.seek(PREAMBLE_BYTES)
    if meta.get(_META_SYNTAX_UID) and file.read(len(_PREFIX)) == _PREFIX:
        return instance_uid, _PREFIX
    file.seek(start)
    class_uid = found.get(_CLASS_UID) or meta.get(_META_CLASS_UID, "")
    return instance_uid, file_header(class_uid, instance_uid, syntax_uid)
