"""Hounsfield units on a grid of equal steps, whatever the scanner's spacing was."""

import numpy as np
from numpy.typing import NDArray

from index.volume import Volume

AIR_HU = -1024
BONE_HU = 600
_SLICES_AT_ONCE = 24


def resample(scan: Volume, step_mm: float) -> Volume:
    """Average under a tent that reaches one step or one voxel, whichever is more.

    Values are first clipped to `AIR_HU`..`BONE_HU`, so padding is air and metal is bone. The
    axes keep their directions, and the new grid is centred on the old one.
    """
    shape, spacing = np.array(scan.voxels_zyx.shape), scan.spacing_zyx_mm
    stride = step_mm / spacing
    counts = np.floor((shape - 1) / stride + 1e-3).astype(int) + 1
    first = (shape - 1 - (counts - 1) * stride) / 2
    reach = np.maximum(stride, 1)
    along_z, along_y, along_x = map(_tent, shape, counts, first, stride, reach)

    voxels = np.empty(counts, np.int16)
    for start in range(0, counts[0], _SLICES_AT_ONCE):
        weights = along_z[start : start + _SLICES_AT_ONCE]
        used = np.flatnonzero(weights.any(axis=0))
        span = slice(used[0], used[-1] + 1)
        slab = np.clip(scan.voxels_zyx[span], AIR_HU, BONE_HU).astype(np.float32, order="C")
        slab = along_y @ (slab.reshape(-1, shape[2]) @ along_x.T).reshape(len(slab), shape[1], -1)
        slab = weights[:, span] @ slab.reshape(len(slab), -1)
        voxels[start : start + _SLICES_AT_ONCE] = np.rint(slab, out=slab).reshape(-1, *counts[1:])

    affine = scan.affine * [*stride, 1]
    affine[:3, 3] = scan.to_patient(first)
    return Volume(voxels, affine)


def _tent(size: int, count: int, first: float, stride: float, reach: float) -> NDArray[np.float32]:
    centres = (first + stride * np.arange(count)).astype(np.float32)
    weights = np.abs(centres[:, None] - np.arange(size, dtype=np.float32))
    weights = np.maximum(np.float32(reach) - weights, 0)
    return weights / weights.sum(axis=1, keepdims=True)
