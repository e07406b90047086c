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

_STRIP_ROWS = 16  # keeps the sums in the cache, where a whole picture's would need fresh pages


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
    # Averaging whole blocks first leaves the resampling filter little to do.
    down, across = max(1, grey.shape[0] // rows), max(1, grey.shape[1] // columns)
    image = Image.fromarray(_block_means(grey, down, across))
    return np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR))


def _block_means(grey: NDArray[Any], down: int, across: int) -> NDArray[np.float32]:
    (rows, spare_rows), (columns, spare_columns) = map(divmod, grey.shape, (down, across))
    whole = grey[spare_rows // 2 :, spare_columns // 2 :][: rows * down, : columns * across]
    bands = whole.reshape(rows, down, -1)
    means = np.empty((rows, columns), np.float32)
    weights = np.full(across, 1 / (down * across), np.float32)
    for top in range(0, rows, _STRIP_ROWS):
        sums = bands[top : top + _STRIP_ROWS].sum(axis=1, dtype=np.float32)
        means[top : top + _STRIP_ROWS] = (sums.reshape(-1, across) @ weights).reshape(-1, columns)
    return means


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
