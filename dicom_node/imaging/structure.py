"""The bounded walk over a file's elements (PS3.5 section 7) that precedes any use of pydicom.

pydicom believes every length, inflates without limit and recurses as deep as a file asks. This walk
checks the structure first, and hands over raw elements that pydicom converts when they are used.
"""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from index.errors import InputError

MAX_HEADER_BYTES = 128 * 2**20
MAX_DEPTH = 32
MAX_ELEMENTS = 2_000_000
MAX_ITEMS = 200_000

IMPLICIT_LITTLE = "1.2.840.10008.1.2"
EXPLICIT_LITTLE = "1.2.840.10008.1.2.1"
DEFLATED = "1.2.840.10008.1.2.1.99"
EXPLICIT_BIG = "1.2.840.10008.1.2.2"
UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM, ITEM_END, SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD

_PIXEL_TAGS = frozenset({0x7FE00008, 0x7FE00009, 0x7FE00010})
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_FIRST_READ = 16384
_MAX_META_BYTES = 2**20
_DAMAGED = "the DICOM file is damaged: its elements do not fit together"


class Element(NamedTuple):
    tag: int
    vr: bytes  # empty where it is implicit
    start: int
    length: int


@dataclass(frozen=True)
class Structure:
    """The top-level elements before the pixel data. Offsets count from the data set's start."""

    meta: dict[int, tuple[bytes, bytes]]  # VR and value, by tag
    syntax: str
    is_implicit: bool
    data: bytes
    elements: list[Element]
    pixels: Element | None


class Reader:
    """A data set's bytes, inflated if need be, front to back."""

    def __init__(self, file: BinaryIO, is_deflated: bool) -> None:
        self._file, self._origin = file, file.tell()
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS) if is_deflated else None
        self._position = 0

    def read(self, size: int) -> bytes:
        if not self._inflater:
            return self._file.read(size)
        inflated = io.BytesIO()
        while (wanted := size - inflated.tell()) and not self._inflater.eof:
            deflated = self._inflater.unconsumed_tail or self._file.read(65536)
            if not inflated.write(self._inflater.decompress(deflated, wanted)) and not deflated:
                break
        self._position += inflated.tell()
        return inflated.getvalue()

    def seek(self, position: int) -> None:
        if not self._inflater:
            self._file.seek(self._origin + position)
            return
        if position < self._position:
            self._file.seek(self._origin)
            self._inflater, self._position = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while self._position < position and self.read(min(position - self._position, 2**20)):
            pass

    def read_into(self, buffer: memoryview, position: int) -> int:
        """A short run of a file that is not deflated, without the file's reading ahead."""
        return os.preadv(self._file.fileno(), [buffer], self._origin + position)

    def size(self) -> int | None:
        """None where only inflating it all would tell."""
        return None if self._inflater else self._file.seek(0, io.SEEK_END) - self._origin


def start_of(head: bytes) -> int | None:
    """Where the elements start, going by a file's first 132 bytes. None if it is not DICOM."""
    if head[128:132] == b"DICM":
        return 132
    if head[:4] == b"DICM":
        return 4
    for order in "<>" if len(head) >= 8 else "":
        group, element, length = struct.unpack_from(order + "HHL", head)
        is_encoded = head[4:6] in _SHORT_VRS | _LONG_VRS or (order == "<" and length < 256)
        if group in (2, 8) and element <= 0x60 and is_encoded:
            return 0
    return None


@contextmanager
def opened(path: Path) -> Iterator[tuple[Structure, Reader]]:
    try:
        with Path(path).open("rb") as file:
            start = start_of(file.read(132))
            if start is None:
                raise InputError("the file is not DICOM")
            file.seek(start)
            meta = _read_meta(file)
            syntax = meta.get(0x00020010, (b"", b""))[1].strip(b"\0 ").decode("ascii", "replace")
            reader = Reader(file, syntax == DEFLATED)
            yield _walk_header(reader, meta, syntax), reader
    except OSError as error:
        raise InputError(f"the DICOM file cannot be read: {error.strerror}") from None
    except zlib.error:
        raise InputError("the DICOM file's deflate stream is damaged") from None


def _read_meta(file: BinaryIO) -> dict[int, tuple[bytes, bytes]]:
    meta: dict[int, tuple[bytes, bytes]] = {}
    while True:
        start, head = file.tell(), file.read(12)
        if len(head) < 12 or head[:2] != b"\x02\x00":
            file.seek(start)
            return meta
        tag, vr, offset, length = _Walk(head, is_little=True).element(0, is_implicit=False)
        if start + length > _MAX_META_BYTES:
            raise InputError("the DICOM file's meta information is over 1 MiB")
        file.seek(start + offset)
        meta[tag] = vr, file.read(length)


def _walk_header(reader: Reader, meta: dict[int, tuple[bytes, bytes]], syntax: str) -> Structure:
    wanted = _FIRST_READ
    data = reader.read(wanted)
    # Files that state the wrong VR encoding are common enough to go by the first element.
    is_implicit = data[4:6] not in _SHORT_VRS | _LONG_VRS
    if is_implicit and syntax in ("", EXPLICIT_LITTLE):
        syntax = IMPLICIT_LITTLE
    elif not is_implicit and syntax in ("", IMPLICIT_LITTLE):
        syntax = EXPLICIT_BIG if data[:2] == b"\x00\x08" else EXPLICIT_LITTLE
    while True:
        is_whole = len(data) < wanted
        try:
            elements, pixels = _Walk(data, syntax != EXPLICIT_BIG).top(is_implicit, is_whole)
            return Structure(meta, syntax, is_implicit, data, elements, pixels)
        except _EndedError as ended:
            if is_whole:
                raise InputError("the DICOM file is truncated inside its header") from None
            if ended.needed > MAX_HEADER_BYTES:
                raise InputError(
                    f"the DICOM header or an element of it is over {MAX_HEADER_BYTES >> 20} MiB"
                ) from None
            wanted = min(8 * wanted, MAX_HEADER_BYTES + 1)
        data += reader.read(wanted - len(data))


class _EndedError(Exception):
    def __init__(self, needed: int) -> None:
        self.needed = needed


class _Walk:
    def __init__(self, data: bytes, is_little: bool) -> None:
        order = "<" if is_little else ">"
        self._data = data
        self._explicit = struct.Struct(order + "HH2sH").unpack_from
        self._long = struct.Struct(order + "L").unpack_from
        self._item_tag = struct.pack(order + "HH", 0xFFFE, 0xE000)
        self._elements = self._items = 0

    def top(self, is_implicit: bool, is_whole: bool) -> tuple[list[Element], Element | None]:
        elements: list[Element] = []
        at = 0
        while at < len(self._data) or not is_whole:
            tag, vr, start, length = self.element(at, is_implicit)
            if tag in _PIXEL_TAGS:
                return elements, Element(tag, vr, start, length)
            if not tag and not length:  # zeros that pad the file
                break
            if tag >= ITEM:
                raise InputError(_DAMAGED)
            at = self._past_value(tag, vr, start, length, is_implicit, 0)
            if length == UNDEFINED_LENGTH:
                vr, length = vr if vr in (b"OB", b"OW") else b"SQ", at - 8 - start
            elements.append(Element(tag, vr, start, length))
        if not elements:
            raise InputError("the DICOM file holds no data set")
        return elements, None

    def element(self, at: int, is_implicit: bool) -> tuple[int, bytes, int, int]:
        """Tag, VR, the value's start and its length."""
        self._elements += 1
        if self._elements > MAX_ELEMENTS:
            raise InputError(f"the DICOM header has over {MAX_ELEMENTS:,} elements")
        try:
            group, number, vr, length = self._explicit(self._data, at)
            tag = group << 16 | number
            if not is_implicit and group != 0xFFFE:
                if vr in _SHORT_VRS:
                    return tag, vr, at + 8, length
                if vr in _LONG_VRS:
                    return tag, vr, at + 12, self._long(self._data, at + 8)[0]
            return tag, b"", at + 8, self._long(self._data, at + 4)[0]
        except struct.error:
            raise _EndedError(at + 12) from None

    def _past_value(
        self, tag: int, vr: bytes, start: int, length: int, is_implicit: bool, depth: int
    ) -> int:
        if length == UNDEFINED_LENGTH:
            return self._past_items(start, None, is_implicit, depth + 1, vr in (b"OB", b"OW"))
        stop = start + length
        if stop > len(self._data):
            raise _EndedError(stop)
        if vr == b"SQ" or (
            vr in (b"", b"UN")
            and not tag & 0x10000  # a private value may look like anything
            and self._data.startswith(self._item_tag, start, stop)
        ):
            self._past_items(start, stop, is_implicit, depth + 1, are_fragments=False)
        return stop

    def _past_items(
        self, at: int, stop: int | None, is_implicit: bool, depth: int, are_fragments: bool
    ) -> int:
        if depth > MAX_DEPTH:
            raise InputError(f"the DICOM header is nested over {MAX_DEPTH} sequences deep")
        while stop is None or at < stop:
            tag, _, at, length = self.element(at, is_implicit=True)
            if tag == SEQUENCE_END:
                return at
            if tag != ITEM:
                raise InputError(_DAMAGED)
            self._items += 1
            if self._items > MAX_ITEMS:
                raise InputError(f"the DICOM header has over {MAX_ITEMS:,} sequence items")
            if are_fragments:
                at += length
            else:
                item_stop = None if length == UNDEFINED_LENGTH else at + length
                at = self._past_item(at, item_stop, is_implicit, depth)
        if at > stop:
            raise InputError(_DAMAGED)
        return at

    def _past_item(self, at: int, stop: int | None, is_implicit: bool, depth: int) -> int:
        first_vr = self._data[at + 4 : at + 6]
        is_implicit = is_implicit or not (first_vr in _SHORT_VRS or first_vr in _LONG_VRS)
        while stop is None or at < stop:
            tag, vr, start, length = self.element(at, is_implicit)
            if tag == ITEM_END:
                return start
            if tag >= ITEM:
                raise InputError(_DAMAGED)
            at = self._past_value(tag, vr, start, length, is_implicit, depth)
        if at > stop:
            raise InputError(_DAMAGED)
        return at
