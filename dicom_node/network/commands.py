"""DIMSE-C command sets (PS3.7 section 9.3) and the statuses that they carry.

pynetdicom builds a pydicom Dataset for each command, which is most of its time per stored slice
and per answered row. The tests check that both give the same bytes.
"""

import re
import struct
from dataclasses import dataclass
from typing import Any

from dicom_node.archive import elements
from index.errors import InputError

C_STORE, C_GET, C_FIND, C_MOVE, C_ECHO, C_CANCEL = 0x01, 0x10, 0x20, 0x21, 0x30, 0x0FFF
RESPONSE = 0x8000
NAMES = {C_STORE: "C-STORE", C_GET: "C-GET", C_FIND: "C-FIND", C_MOVE: "C-MOVE", C_ECHO: "C-ECHO"}

SUCCESS = 0x0000
INVALID_INSTANCE = 0x0117
CLASS_NOT_SUPPORTED = 0x0122
NOT_AUTHORIZED = 0x0124
UNRECOGNIZED_OPERATION = 0x0211
ALL_SUB_OPERATIONS_FAILED = 0xA702
UNKNOWN_DESTINATION = 0xA801
SOME_SUB_OPERATIONS_FAILED = 0xB000
CANCELLED = 0xFE00
PENDING = 0xFF00

NO_DATA, WITH_DATA = 0x0101, 0x0001


@dataclass(frozen=True, slots=True)
class Command:
    field: int
    class_uid: str | None = None
    message_id: int | None = None
    responding_to: int | None = None
    destination: str | None = None
    priority: int | None = None
    data_set_type: int = NO_DATA
    status: int | None = None
    comment: str | None = None
    instance_uid: str | None = None
    remaining: int | None = None
    completed: int | None = None
    failed: int | None = None
    warned: int | None = None
    originator: str | None = None
    originator_message_id: int | None = None

    @property
    def has_data(self) -> bool:
        return self.data_set_type != NO_DATA

    def response(self, status: int, comment: str = "", **fields: Any) -> "Command":
        return Command(
            self.field | RESPONSE,
            self.class_uid,
            responding_to=self.message_id or 0,
            status=status,
            comment=printable(comment)[:64] or None,
            instance_uid=self.instance_uid,
            **fields,
        )

    def encode(self) -> bytes:
        parts = []
        for tag, (name, vr) in _FIELDS.items():
            if (value := getattr(self, name)) is not None:
                raw = (
                    struct.pack("<H", min(value, 0xFFFF))
                    if vr == b"US"
                    else value.encode("latin-1")
                )
                parts.append(elements.encode(tag, vr, raw, explicit=False))
        body = b"".join(parts)
        return elements.encode(0, b"UL", struct.pack("<I", len(body)), explicit=False) + body


_FIELDS = {
    0x0002: ("class_uid", b"UI"),
    0x0100: ("field", b"US"),
    0x0110: ("message_id", b"US"),
    0x0120: ("responding_to", b"US"),
    0x0600: ("destination", b"AE"),
    0x0700: ("priority", b"US"),
    0x0800: ("data_set_type", b"US"),
    0x0900: ("status", b"US"),
    0x0902: ("comment", b"LO"),
    0x1000: ("instance_uid", b"UI"),
    0x1020: ("remaining", b"US"),
    0x1021: ("completed", b"US"),
    0x1022: ("failed", b"US"),
    0x1023: ("warned", b"US"),
    0x1030: ("originator", b"AE"),
    0x1031: ("originator_message_id", b"US"),
}


def decode(data: bytes) -> Command:
    fields: dict[str, Any] = {}
    for tag, value, _ in elements.walk(data, explicit=False):
        if tag in _FIELDS and value:
            name, vr = _FIELDS[tag]
            fields[name] = (
                int.from_bytes(value[:2], "little") if vr == b"US" else elements.text(value)
            )
    if "field" not in fields:
        raise InputError("a command has no Command Field")
    return Command(**fields)


def printable(text: str) -> str:
    """Fit for a log line, and for one value in the default character set."""
    return re.sub(r"[^ -\[\]-~]", "?", text)
