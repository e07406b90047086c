"""The layout that searches scan, in memory and on disk alike.

A scan is bound by memory bandwidth, so it reads as little as it can, and reads it in blocks: each
holds one plane per value, and each plane holds that value for `LANES` cases side by side.
Barcodes lie in the blocks whole. Float rows lie there as one byte per value, a sketch that bounds
the distance from below, and only the cases that the bound cannot rule out are read in full.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

LANES = 256
PLANES_AT_ONCE = 4
SKETCH_STEP = 1 / 16  # suits standardised values; at any other scale a search is only slower
SKETCH_VALUES = 256  # so that a sum of bytes fits in 16 bits

TAG, GROUP = 0, 1
ABSENT = 0
"""The tag of a row that holds no case. A library gives the other tags their meaning."""


class Packed(NamedTuple):
    heads: NDArray[np.uint32]  # (cases, 2): tag and group
    blocks: NDArray[Any]  # (blocks, planes, LANES): uint64 barcodes or uint8 sketches
    values: NDArray[np.float32]  # (cases, values); no columns for barcodes


def as_planes(rows: NDArray[Any]) -> NDArray[Any]:
    """Each row's share of the planes: its packed bits as words, or its sketch."""
    if rows.dtype == np.uint8:
        return _padded(rows, 8).view(np.uint64)
    steps = np.rint(np.nan_to_num(rows[:, :SKETCH_VALUES]).astype(np.float32) / SKETCH_STEP)
    return _padded((np.clip(steps, -127, 127) + 127).astype(np.uint8), PLANES_AT_ONCE)


def as_values(rows: NDArray[Any]) -> NDArray[np.float32]:
    return np.ascontiguousarray(rows[:, :0] if rows.dtype == np.uint8 else rows, np.float32)


def as_heads(tags: ArrayLike, groups: ArrayLike) -> NDArray[np.uint32]:
    return np.column_stack([tags, groups]).astype(np.uint32)


def pack(tags: ArrayLike, groups: ArrayLike, rows: NDArray[Any]) -> Packed:
    planes = _padded(as_planes(rows).T, LANES)
    blocks = planes.reshape(len(planes), -1, LANES).transpose(1, 0, 2)
    return Packed(as_heads(tags, groups), np.ascontiguousarray(blocks), as_values(rows))


def _padded(matrix: NDArray[Any], multiple: int) -> NDArray[Any]:
    height, width = matrix.shape
    padded = np.zeros((height, width + -width % multiple), matrix.dtype)
    padded[:, :width] = matrix
    return padded
