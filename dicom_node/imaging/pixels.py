"""Stored pixel values, frame by frame, from every transfer syntax that the node analyses."""

import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset, FileMetaDataset

from dicom_node.imaging import codecs
from dicom_node.imaging.files import UNREADABLE, header_of, number, text
from dicom_node.imaging.structure import (
    DEFLATED,
    EXPLICIT_BIG,
    EXPLICIT_LITTLE,
    IMPLICIT_LITTLE,
    ITEM,
    SEQUENCE_END,
    UNDEFINED_LENGTH,
    Element,
    Reader,
    opened,
)
from index.errors import InputError

MAX_FRAME_SAMPLES = 100_000_000
MAX_FRAMES = 20_000
MAX_BYTES = 2**31  # decoded at one time
MAX_FRAGMENTS = 500_000

_NATIVE = frozenset({IMPLICIT_LITTLE, EXPLICIT_LITTLE, EXPLICIT_BIG, DEFLATED})
_TRUNCATED = "the pixel data is truncated"
_WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}


class PixelFormat(Struct, frozen=True, array_like=True):
    frames: int
    rows: int
    columns: int
    samples: int
    bits_allocated: int
    bits_stored: int
    is_signed: bool
    is_planar: bool
    photometric: str

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.columns, self.samples

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{'i' if self.is_signed else 'u'}{max(self.bits_allocated // 8, 1)}")

    @property
    def is_subsampled(self) -> bool:
        return self.samples == 3 and self.photometric.endswith("_422") and self.columns % 2 == 0

    @property
    def frame_bits(self) -> int:
        samples = 2 if self.is_subsampled else self.samples
        return self.rows * self.columns * samples * self.bits_allocated

    @property
    def native_bytes(self) -> int:
        return -(-self.frame_bits * self.frames // 8)


def format_of(header: Dataset) -> PixelFormat:
    allocated = int(number(header, "BitsAllocated"))
    found = PixelFormat(
        frames=int(number(header, "NumberOfFrames")) or 1,
        rows=int(number(header, "Rows")),
        columns=int(number(header, "Columns")),
        samples=int(number(header, "SamplesPerPixel", 1)),
        bits_allocated=allocated,
        bits_stored=int(number(header, "BitsStored", allocated)),
        is_signed=number(header, "PixelRepresentation") == 1 and allocated > 1,
        is_planar=number(header, "PlanarConfiguration") == 1,
        photometric=text(header, "PhotometricInterpretation"),
    )
    if min(found.frames, found.rows, found.columns) < 1 or found.samples not in (1, 3):
        raise InputError("the header gives no usable image size")
    if allocated not in (1, 8, 16, 32) or not 1 <= found.bits_stored <= allocated:
        raise InputError("the header gives no usable number of bits per pixel")
    if found.rows * found.columns * found.samples > MAX_FRAME_SAMPLES:
        raise InputError(f"the image is too large: over {MAX_FRAME_SAMPLES:,} samples")
    if found.frames > MAX_FRAMES:
        raise InputError(f"the image is too large: over {MAX_FRAMES:,} frames")
    return found


def read_frames(path: Path, header: Dataset, indices: Sequence[int] | None = None) -> NDArray[Any]:
    """Stored values as (frames, rows, columns), with a last axis of samples for colour.

    Colour is as the header says, but never subsampled, and JPEG 2000's transforms are undone.
    """
    form = format_of(header)
    indices = range(form.frames) if indices is None else indices
    if len(indices) * np.prod(form.shape) * form.dtype.itemsize > MAX_BYTES:
        raise InputError(f"the image is too large: over {MAX_BYTES >> 30} GiB decoded")
    frames = np.empty((len(indices), *form.shape[: 2 if form.samples == 1 else 3]), form.dtype)
    for place, frame in enumerate(iter_frames(path, form, indices)):
        frames[place] = frame
    return frames


def iter_frames(path: Path, form: PixelFormat, indices: Sequence[int]) -> Iterator[NDArray[Any]]:
    """One frame at a time, possibly read-only. Rising indices are quickest in a deflated file."""
    if not all(0 <= index < form.frames for index in indices):
        raise InputError("the image has no frame of that number")
    with opened(path) as (structure, reader):
        syntax, pixels = structure.syntax, structure.pixels
        if not pixels or pixels.tag != 0x7FE00010 or not pixels.length:
            raise InputError("the image has no pixel data: it may be truncated")
        if syntax not in _NATIVE | codecs.COMPRESSED:
            raise InputError("the image's transfer syntax cannot be decoded")
        if (syntax in _NATIVE) == (pixels.length == UNDEFINED_LENGTH):
            raise InputError("the pixel data disagrees with the transfer syntax")
        if syntax in _NATIVE:
            frames = _native(reader, pixels, form, indices, syntax == EXPLICIT_BIG)
        else:
            frames = _encapsulated(reader, pixels, form, indices, syntax)
        for frame in frames:
            yield frame[..., 0] if form.samples == 1 else frame


def is_complete(path: Path, header: Dataset) -> bool:
    """Whether the file holds all the pixel data that its header promises. Nothing is decoded."""
    if "BitsAllocated" not in header or "Rows" not in header:
        return True
    try:
        with opened(path) as (structure, reader):
            pixels = structure.pixels
            if not pixels:
                return False
            if pixels.length == UNDEFINED_LENGTH:
                is_by_frame = structure.syntax in codecs.COMPRESSED  # as video is not
                _fragments_by_frame(reader, pixels, format_of(header).frames if is_by_frame else 1)
                return True
            needed = format_of(header).native_bytes
            if structure.syntax == DEFLATED and needed > MAX_BYTES:
                return False
            return pixels.length >= needed and bool(_read(reader, pixels.start + needed - 1, 1))
    except InputError:
        return False


def _read(reader: Reader, start: int, size: int) -> bytes:
    reader.seek(start)
    data = reader.read(size)
    if len(data) < size:
        raise InputError(_TRUNCATED)
    return data


def _native(
    reader: Reader, pixels: Element, form: PixelFormat, indices: Sequence[int], is_big: bool
) -> Iterator[NDArray[Any]]:
    frame_bits, needed = form.frame_bits, form.native_bytes
    if pixels.length < needed or pixels.start + needed > (reader.size() or np.inf):
        raise InputError(_TRUNCATED)
    if pixels.length >= needed + max(frame_bits // form.rows // 8, needed // 8, 2):
        raise InputError("the pixel data's size disagrees with its header")
    word = max(form.dtype.itemsize, 2 if pixels.vr == b"OW" else 1) if is_big else 1
    for index in indices:
        first_word, skipped_bits = divmod(index * frame_bits, 8 * word)
        words = -(-(skipped_bits + frame_bits) // (8 * word))
        data = np.frombuffer(_read(reader, pixels.start + first_word * word, words * word), "u1")
        if word > 1:
            data = data.view(f"u{word}").byteswap().view("u1")
        if form.bits_allocated == 1:
            cells = np.unpackbits(data, bitorder="little")[skipped_bits:][:frame_bits]
        else:
            cells = data[skipped_bits // 8 :][: frame_bits // 8].view(form.dtype)
        if form.is_subsampled:
            cells = cells.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]]
        elif form.is_planar:
            cells = cells.reshape(form.samples, -1).T
        yield _low_bits(cells.reshape(form.shape), form.bits_stored)


def _low_bits(cells: NDArray[Any], bits: int) -> NDArray[Any]:
    """Drop what lies above the value in each cell, extending the sign of a signed one."""
    spare = 8 * cells.itemsize - bits
    if not spare:
        return cells
    return (cells << spare) >> spare if cells.dtype.kind == "i" else cells & (2**bits - 1)


def _encapsulated(
    reader: Reader, pixels: Element, form: PixelFormat, indices: Sequence[int], syntax: str
) -> Iterator[NDArray[Any]]:
    frames = _fragments_by_frame(reader, pixels, form.frames)
    for index in indices:
        encoded = b"".join(_read(reader, *fragment) for fragment in frames[index])
        decoded, bits = codecs.decode(
            encoded, syntax, form.shape, form.dtype.itemsize, form.photometric
        )
        bits, stream_is_signed = min(bits, form.bits_stored), decoded.dtype.kind == "i"
        cells = decoded.astype(form.dtype, copy=False)
        if stream_is_signed and form.is_signed:
            yield cells
        elif syntax in codecs.MAY_BE_LOSSY and not stream_is_signed and not form.is_signed:
            yield np.minimum(cells, 2**bits - 1)  # an overshoot must not wrap round to black
        else:
            yield _low_bits(cells, bits)  # the same bits, with the sign that the header gives


def _fragments_by_frame(reader: Reader, pixels: Element, count: int) -> list[list[tuple[int, int]]]:
    """The start and length of each frame's fragments (PS3.5 A.4)."""
    fragments: list[tuple[int, int]] = []
    openings, at, size = [], pixels.start, reader.size()
    while at != size:
        group, element, length = struct.unpack("<HHL", _read(reader, at, 8))
        if group << 16 | element == SEQUENCE_END:
            break
        if group << 16 | element != ITEM or len(fragments) > MAX_FRAGMENTS:
            raise InputError("the compressed pixel data is damaged: its fragments do not fit")
        if at + 8 + length > (size or 0):
            raise InputError(_TRUNCATED)
        fragments.append((at + 8, length))
        openings.append(reader.read(4))
        at += 8 + length
    fragments, openings = fragments[1:], openings[1:]  # the offset table, often empty or wrong
    if len(fragments) < count:
        raise InputError(_TRUNCATED)
    if count == 1:
        return [fragments]
    if len(fragments) == count:
        return [[fragment] for fragment in fragments]
    markers = (codecs.START_OF_IMAGE, codecs.START_OF_CODESTREAM)
    firsts = [place for place, opening in enumerate(openings) if opening.startswith(markers)]
    if len(firsts) != count:
        raise InputError("the number of compressed frames disagrees with the header")
    return [fragments[first:stop] for first, stop in pairwise([*firsts, len(fragments)])]


def to_uncompressed(path: Path) -> Dataset:
    """The same instance in explicit little endian, for a peer that refuses the stored syntax."""
    with opened(path) as (structure, reader):
        header, pixels = header_of(structure), structure.pixels
        is_big = structure.syntax == EXPLICIT_BIG
        dataset = _in_little_endian(header, is_big)
        if pixels and structure.syntax in _NATIVE:
            if pixels.length > MAX_BYTES:
                raise InputError(f"the image is too large: over {MAX_BYTES >> 30} GiB decoded")
            vr = pixels.vr.decode() or {8: "OF", 9: "OD"}.get(pixels.tag & 0xFF, "OW")
            data = _read(reader, pixels.start, pixels.length)
            dataset.add_new(pixels.tag, vr, _swapped(data, vr) if is_big else data)
        elif pixels:
            _decompress_into(dataset, path, structure.syntax)
    dataset.file_meta = file_meta(header, EXPLICIT_LITTLE)
    return dataset


def _decompress_into(dataset: Dataset, path: Path, syntax: str) -> None:
    frames, form = read_frames(path, dataset), format_of(dataset)
    if form.bits_allocated == 1:
        frames = np.packbits(frames, bitorder="little")
    data = frames.tobytes()
    dataset.add_new(
        "PixelData", "OW" if frames.itemsize > 1 else "OB", data + b"\0" * (len(data) % 2)
    )
    if form.samples == 3:
        is_luminance = form.photometric.startswith("YBR_FULL")
        dataset.add_new("PhotometricInterpretation", "CS", "YBR_FULL" if is_luminance else "RGB")
        dataset.add_new("PlanarConfiguration", "US", 0)
    if syntax in codecs.JPEG_LOSSY:
        dataset.add_new("LossyImageCompression", "CS", "01")
    for keyword in ("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "IconImageSequence"):
        dataset.pop(keyword, None)


def file_meta(header: Dataset, syntax: str) -> FileMetaDataset:
    meta = FileMetaDataset()
    meta.MediaStorageSOPClassUID = text(header, "SOPClassUID")  # type: ignore[assignment]
    meta.MediaStorageSOPInstanceUID = text(header, "SOPInstanceUID")  # type: ignore[assignment]
    meta.TransferSyntaxUID = syntax  # type: ignore[assignment]
    return meta


def _in_little_endian(source: Dataset, is_big: bool) -> Dataset:
    """A copy with every VR known, less group lengths and any element that cannot be read."""
    copy = Dataset()
    for tag in list(source.keys()):
        try:
            element = source[tag]
            if element.VR == "SQ":
                children = [_in_little_endian(child, is_big) for child in element.value]
                element = DataElement(tag, "SQ", children)
            elif is_big and element.VR in _WORD_BYTES and element.value:
                element = DataElement(tag, element.VR, _swapped(element.value, element.VR))
        except UNREADABLE:
            continue
        if tag.element and len(element.VR) == 2:
            copy.add(element)
    return copy


def _swapped(data: bytes, vr: str) -> bytes:
    width = _WORD_BYTES.get(vr, 1)
    return np.frombuffer(data, f"u{width}", len(data) // width).byteswap().tobytes()
