"""From a picture of any size and depth to the piece: a PNG of 8 bits and at most 256 px."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from imagecodecs import PNG, png_decode, png_encode
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from index.errors import InputError

PIECE_PX = 256
MIN_SIDE_PX = 8
MAX_PIXELS = 150_000_000  # a stitched whole spine has about 30 million


def read_picture(path: Path) -> bytes:
    """The piece of a PNG or JPEG file in which bone is bright."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(path, formats=("PNG", "JPEG"))
        with image:
            check_size(image.height, image.width)
            image.draft("L", (2 * PIECE_PX, 2 * PIECE_PX))
            ImageOps.exif_transpose(image, in_place=True)
            return to_piece(_grey(image))
    except Image.DecompressionBombError:
        raise InputError(f"the picture has over {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError("the file is not a readable PNG or JPEG picture") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the picture: {cause}") from None


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise InputError(f"the picture has over {MAX_PIXELS:,} pixels")
    if min(rows, columns) < MIN_SIDE_PX:
        raise InputError(f"the picture is too small: {columns} by {rows} pixels")


def _grey(image: Image.Image) -> NDArray[Any]:
    if image.mode.startswith("I"):  # Pillow's conversions clip 16 bits rather than scale them
        return np.asarray(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("L"))


def shrink(grey: NDArray[Any], extent: tuple[float, ...] | None = None) -> NDArray[np.float32]:
    """The array at the size of a piece. `extent` is its height and width, if pixels are oblong."""
    height, width = extent or grey.shape
    zoom = min(PIECE_PX, max(grey.shape)) / max(height, width)
    rows, columns = (max(MIN_SIDE_PX, round(side * zoom)) for side in (height, width))
    # Summing whole blocks first leaves the resampling filter little to do.
    down, across = max(1, grey.shape[0] // rows), max(1, grey.shape[1] // columns)
    bands = _in_blocks(grey, down).sum(axis=1, dtype=np.float32)
    blocks = np.ascontiguousarray(_in_blocks(bands.T, across).transpose(2, 0, 1))
    means = blocks.reshape(-1, across) @ np.full(across, 1 / (down * across), np.float32)
    image = Image.fromarray(means.reshape(len(bands), -1))
    return np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR))


def _in_blocks(lines: NDArray[Any], step: int) -> NDArray[Any]:
    count, spare = divmod(len(lines), step)
    return lines[spare // 2 :][: count * step].reshape(count, step, -1)


def to_piece(grey: NDArray[Any]) -> bytes:
    """The piece of an array (rows, columns) of any type and range, in which bone is bright."""
    check_size(*grey.shape)
    small = shrink(grey) if max(grey.shape) > PIECE_PX else grey.astype(np.float32)
    low, high = small.min(), small.max()
    if not 0 < high - low < np.inf:
        raise InputError("the picture is blank")
    stretched = np.rint((small - low) * (255 / (high - low))).astype(np.uint8)
    return bytes(png_encode(stretched, strategy=PNG.STRATEGY.HUFFMAN_ONLY, filter=PNG.FILTER.UP))


def from_piece(piece: bytes) -> NDArray[np.uint8]:
    return png_decode(piece)


def resized(picture: NDArray[Any], side_px: int) -> NDArray[np.float32]:
    image = Image.fromarray(picture.astype(np.float32, copy=False))
    return np.asarray(image.resize((side_px, side_px), Image.Resampling.BILINEAR))
