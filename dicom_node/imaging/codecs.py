"""One compressed frame to an array. No decoder sees a stream that disagrees with its header."""

import io
import struct
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from index.errors import InputError

RLE = "1.2.840.10008.1.2.5"
_PREFIX = "1.2.840.10008.1.2.4."
JPEG_LOSSY = frozenset(_PREFIX + end for end in ("50", "51"))
JPEG = JPEG_LOSSY | {_PREFIX + end for end in ("57", "70")}
JPEG_LS = frozenset(_PREFIX + end for end in ("80", "81"))
JPEG_2000 = frozenset(_PREFIX + end for end in ("90", "91", "201", "202", "203"))
MAY_BE_LOSSY = JPEG_LOSSY | {_PREFIX + end for end in ("81", "91", "203")}
COMPRESSED = JPEG | JPEG_LS | JPEG_2000 | {RLE}

START_OF_IMAGE, START_OF_CODESTREAM = b"\xff\xd8\xff", b"\xff\x4f\xff\x51"
_END_OF_IMAGE, _CODING_STYLE = b"\xff\xd9", b"\xff\x52"
_FRAME_MARKERS = frozenset({*range(0xC0, 0xD0), 0xF7}) - {0xC4, 0xC8, 0xCC}
_MAX_MARKERS = 1024
_UNDECODABLE = "the compressed pixel data is damaged and cannot be decoded"


@dataclass(frozen=True)
class _Stream:
    """What a stream says of itself."""

    shape: tuple[int, int, int]
    bits: int
    start: int  # of the frame's own header, past any thumbnail


def decode(
    encoded: bytes, syntax: str, shape: tuple[int, int, int], cell_bytes: int, photometric: str
) -> tuple[NDArray[Any], int]:
    """The frame as (rows, columns, samples), and how many bits of a sample the stream holds."""
    try:
        if syntax == RLE:
            return _decode_rle(encoded, shape, cell_bytes), 8 * cell_bytes
        stream = _describe_jpeg_2000(encoded) if syntax in JPEG_2000 else _describe_jpeg(encoded)
        if stream.shape != shape or stream.bits > 8 * cell_bytes:
            raise InputError("the compressed image's size disagrees with its header")
        # Decoders paint the rest of a cut stream grey and report success.
        if encoded.rfind(_END_OF_IMAGE) < stream.start:
            raise InputError("the compressed pixel data is truncated")
        if syntax in JPEG_2000:
            codestream = encoded[stream.start :]
            frame = imagecodecs.jpeg2k_decode(codestream, planar=False, numthreads=1)
        elif syntax in JPEG_LS:
            frame = imagecodecs.jpegls_decode(encoded)
        else:
            frame = _decode_jpeg(encoded, photometric)
        if frame.shape != shape and frame.shape == (shape[2], *shape[:2]):
            frame = frame.transpose(1, 2, 0)
        return frame.reshape(shape), stream.bits
    except (RuntimeError, ValueError, IndexError, struct.error):  # imagecodecs raises the first two
        raise InputError(_UNDECODABLE) from None


def decode_reduced(
    encoded: bytes, shape: tuple[int, int, int], least_px: int
) -> NDArray[Any] | None:
    """A lower resolution of an unsigned grey JPEG 2000 frame, if it has one that is large enough.

    That is many times quicker than a full decode. Of the libraries at hand, only Pillow offers it.
    """
    try:
        stream = _describe_jpeg_2000(encoded)
        is_signed = encoded[stream.start + 42] & 0x80
        levels = encoded[encoded.index(_CODING_STYLE, stream.start + 45) + 9]
        is_whole = encoded.rfind(_END_OF_IMAGE) > stream.start
        if is_signed or stream.shape != shape or shape[2] != 1 or stream.bits > 16 or not is_whole:
            return None
        for halvings in range(min(levels, 8), 0, -1):
            step = 2**halvings
            # Pillow rounds the reduced size to the nearest and OpenJPEG upwards: they must agree.
            agree = all(not 0 < side % step < step // 2 for side in shape[:2])
            if agree and max(shape) // step >= least_px:
                image = Jpeg2KImageFile(io.BytesIO(encoded[stream.start :]))
                image.reduce = halvings
                image.load()
                scaled = np.asarray(image)
                return scaled >> (8 * scaled.itemsize - stream.bits)
    except (OSError, SyntaxError, ValueError, IndexError, struct.error):
        pass  # a full decode names the cause
    return None


def _decode_jpeg(encoded: bytes, photometric: str) -> NDArray[Any]:
    if photometric.startswith("YBR"):
        return imagecodecs.jpeg_decode(encoded, colorspace="YCbCr", outcolorspace="YCbCr")
    if photometric == "RGB" and encoded[6:10] != b"JFIF":
        return imagecodecs.jpeg_decode(encoded, colorspace="RGB", outcolorspace="RGB")
    return imagecodecs.jpeg_decode(encoded)


def _describe_jpeg(encoded: bytes) -> _Stream:
    """From the start-of-frame segment, which JPEG and JPEG-LS share (ITU T.81 B.2.2)."""
    at = 2
    for _ in range(_MAX_MARKERS):
        prefix, marker, length = struct.unpack_from(">BBH", encoded, at)
        if prefix != 0xFF:
            break
        if marker in _FRAME_MARKERS:
            bits, rows, columns, samples = struct.unpack_from(">BHHB", encoded, at + 4)
            return _Stream((rows, columns, samples), bits, at)
        at += 1 if marker == 0xFF else 2 + length
    raise InputError(_UNDECODABLE)


def _describe_jpeg_2000(encoded: bytes) -> _Stream:
    """From the SIZ segment (ITU T.800 A.5.1). Some writers wrap the stream in a JP2 file."""
    at = encoded.index(START_OF_CODESTREAM)
    right, bottom, left, top = struct.unpack_from(">4L", encoded, at + 8)
    samples, depth = struct.unpack_from(">HB", encoded, at + 40)
    return _Stream((bottom - top, right - left, samples), (depth & 0x7F) + 1, at)


def _decode_rle(encoded: bytes, shape: tuple[int, int, int], cell_bytes: int) -> NDArray[Any]:
    """One segment per byte of each sample, most significant first (PS3.5 annex G)."""
    rows, columns, samples = shape
    count, *starts = struct.unpack_from("<16L", encoded)
    if count != samples * cell_bytes:
        raise InputError("the compressed image's size disagrees with its header")
    stops = [*starts[1:count], len(encoded)]
    planes = np.empty((rows * columns, samples, cell_bytes), np.uint8)
    for index, (start, stop) in enumerate(zip(starts[:count], stops, strict=True)):
        # The extra zero completes the run that a segment's padding byte seems to start.
        plane = imagecodecs.packbits_decode(encoded[start:stop] + b"\0", out=rows * columns + 128)
        if len(plane) < rows * columns:
            raise InputError("the compressed pixel data is truncated")
        sample, byte = divmod(index, cell_bytes)
        planes[:, sample, cell_bytes - 1 - byte] = np.frombuffer(plane, np.uint8, rows * columns)
    return planes.view(f"<u{cell_bytes}").reshape(shape)
