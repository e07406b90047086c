"""Little-endian data elements as bytes (PS3.5 section 7), where a Dataset costs too much."""

import struct
from collections.abc import Iterator

from index.errors import InputError

MAX_NESTING = 16  # sequences within sequences

_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_UNDEFINED = 0xFFFFFFFF
_ITEM = b"\xfe\xff\x00\xe0"
_DELIMITERS = (0xFFFEE00D, 0xFFFEE0DD)
_IMPLICIT = struct.Struct("<HHI")
_SHORT = struct.Struct("<HH2sH")
_LONG = struct.Struct("<HH2sxxI")


def encode(tag: int, vr: bytes, value: bytes, explicit: bool) -> bytes:
    if len(value) % 2:
        value += b"\0" if vr == b"UI" else b" "
    group, element = divmod(tag, 0x10000)
    if not explicit:
        return _IMPLICIT.pack(group, element, len(value)) + value
    if vr in _LONG_VRS:
        return _LONG.pack(group, element, vr, len(value)) + value
    if len(value) > 0xFFFE:  # PS3.5 section 6.2.2
        return _LONG.pack(group, element, b"UN", len(value)) + value
    return _SHORT.pack(group, element, vr, len(value)) + value


def walk(
    data: bytes, explicit: bool, tags: range = range(1 << 32)
) -> Iterator[tuple[int, bytes, int]]:
    """Tag, value and end offset of each top-level element, until one is not in `tags`."""
    offset = 0
    try:
        while offset < len(data) and _tag(data, offset) in tags:
            tag, start, offset = _element(data, offset, explicit, 0)
            yield tag, data[start:offset], offset
    except struct.error:
        raise InputError("a data element is cut short") from None


def text(value: bytes) -> str:
    return value.decode("latin-1").strip("\0 ")


def _tag(data: bytes, offset: int) -> int:
    group, element = struct.unpack_from("<HH", data, offset)
    return group << 16 | element


def _element(data: bytes, offset: int, explicit: bool, depth: int) -> tuple[int, int, int]:
    """The tag, and where the value starts and ends. Items count as elements."""
    if depth > 2 * MAX_NESTING:
        raise InputError(f"sequences are nested more than {MAX_NESTING} deep")
    group, element, length = _IMPLICIT.unpack_from(data, offset)
    start = offset + 8
    if explicit and group != 0xFFFE:
        _, _, vr, length = _SHORT.unpack_from(data, offset)
        if vr in _LONG_VRS:
            length, start = _LONG.unpack_from(data, offset)[3], offset + 12
        explicit = vr != b"UN"  # whatever is inside UN has implicit VR
    tag, inner = group << 16 | element, start
    if length == _UNDEFINED:
        inner_tag = 0
        while inner_tag not in _DELIMITERS:
            inner_tag, _, inner = _element(data, inner, explicit, depth + 1)
        return tag, start, inner
    end = start + length
    if end > len(data):
        raise InputError("a data element is cut short")
    if group == 0xFFFE or data.startswith(_ITEM, start, end):
        while inner < end:
            inner = _element(data, inner, explicit, depth + 1)[2]
        if inner > end:
            raise InputError("a sequence is longer than it says")
    return tag, start, end
