"""Stored pixel values, frame by frame, from every transfer syntax that the node analyses."""

import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from dicom_node.imaging import codecs
from dicom_node.imaging.files import header_of, number, text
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
    Structure,
    opened,
)
from dicom_node.imaging.transcode import file_meta, in_little_endian, swapped
from index.errors import InputError

MAX_FRAME_SAMPLES = 100_000_000
MAX_FRAMES = 20_000
MAX_BYTES = 2**31  # decoded at one time
MAX_FRAGMENTS = 500_000

_NATIVE = frozenset({IMPLICIT_LITTLE, EXPLICIT_LITTLE, EXPLICIT_BIG, DEFLATED})
_TRUNCATED = "the pixel data is truncated"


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
    _check_bytes(len(indices) * int(np.prod(form.shape)) * form.dtype.itemsize)
    frames = np.empty((len(indices), *form.shape[: 2 if form.samples == 1 else 3]), form.dtype)
    for place, frame in enumerate(iter_frames(path, form, indices)):
        frames[place] = frame
    return frames


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"the image is too large: over {MAX_BYTES >> 30} GiB decoded")


def read_thinned(path: Path, header: Dataset, least_px: int) -> NDArray[Any]:
    """The first frame with as many rows left out as leaves `least_px` on the longer side.

    JPEG 2000 comes at a lower resolution on both axes. As those are means, half as many will do.
    """
    form = format_of(header)
    step = max(min(max(form.rows, form.columns) // least_px, form.rows), 1)
    with opened(path) as (structure, reader):
        pixels = _pixel_element(structure)
        is_grey = form.samples == 1 and form.bits_allocated > 1
        if is_grey and step > 1 and structure.syntax in (IMPLICIT_LITTLE, EXPLICIT_LITTLE):
            _check_length(reader, pixels, form)
            row_bytes, rows = form.frame_bits // form.rows // 8, range(step // 2, form.rows, step)
            cells = np.empty((len(rows), form.columns), form.dtype)
            for line, row in zip(cells, rows, strict=True):
                if reader.read_into(line.data, pixels.start + row * row_bytes) < row_bytes:
                    raise InputError(_TRUNCATED)
            return _low_bits(cells, form.bits_stored)
        if is_grey and not form.is_signed and structure.syntax in codecs.JPEG_2000:
            first = _fragments_by_frame(reader, pixels, form.frames)[0]
            encoded = b"".join(_read(reader, *fragment) for fragment in first)
            if (reduced := codecs.decode_reduced(encoded, form.shape, least_px // 2)) is not None:
                return np.minimum(reduced.astype(form.dtype), 2**form.bits_stored - 1)
    return next(iter_frames(path, form, [0]))[step // 2 :: step]


def iter_frames(path: Path, form: PixelFormat, indices: Sequence[int]) -> Iterator[NDArray[Any]]:
    """One frame at a time, possibly read-only. Rising indices are quickest in a deflated file."""
    if not all(0 <= index < form.frames for index in indices):
        raise InputError("the image has no frame of that number")
    with opened(path) as (structure, reader):
        syntax, pixels = structure.syntax, _pixel_element(structure)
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


def _pixel_element(structure: Structure) -> Element:
    syntax, pixels = structure.syntax, structure.pixels
    if not pixels or pixels.tag != 0x7FE00010 or not pixels.length:
        raise InputError("the image has no pixel data: it may be truncated")
    if syntax not in _NATIVE | codecs.COMPRESSED:
        raise InputError("the image's transfer syntax cannot be decoded")
    if (syntax in _NATIVE) == (pixels.length == UNDEFINED_LENGTH):
        raise InputError("the pixel data disagrees with the transfer syntax")
    return pixels


def _check_length(reader: Reader, pixels: Element, form: PixelFormat) -> None:
    """Some padding is common, but much more means that the rows or the columns are wrong."""
    needed = form.native_bytes
    if pixels.length < needed or pixels.start + needed > (reader.size() or np.inf):
        raise InputError(_TRUNCATED)
    if pixels.length >= needed + max(form.frame_bits // form.rows // 8, needed // 8, 2):
        raise InputError("the pixel data's size disagrees with its header")


def _read(reader: Reader, start: int, size: int) -> bytes:
    reader.seek(start)
    data = reader.read(size)
    if len(data) < size:
        raise InputError(_TRUNCATED)
    return data


def _native(
    reader: Reader, pixels: Element, form: PixelFormat, indices: Sequence[int], is_big: bool
) -> Iterator[NDArray[Any]]:
    _check_length(reader, pixels, form)
    frame_bits = form.frame_bits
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
    """Drop what lies above the value in each cell, extending the sign of a signed one.

    Writable cells are changed in place.
    """
    spare = 8 * cells.itemsize - bits
    if not spare:
        return cells
    out = cells if cells.flags.writeable else np.empty_like(cells)
    if cells.dtype.kind == "u":
        return np.bitwise_and(cells, 2**bits - 1, out=out)
    return np.right_shift(np.left_shift(cells, spare, out=out), spare, out=out)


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
    while True:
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
        dataset = in_little_endian(header, is_big)
        if pixels and structure.syntax in _NATIVE:
            _check_bytes(pixels.length)
            vr = pixels.vr.decode() or {8: "OF", 9: "OD"}.get(pixels.tag & 0xFF, "OW")
            data = _read(reader, pixels.start, pixels.length)
            dataset.add_new(pixels.tag, vr, swapped(data, vr) if is_big else data)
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
