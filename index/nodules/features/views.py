"""The two blocks of voxels that every feature is computed from.

Both hold the nodule's own slices and nothing above or below them, so a crop that is cut tight
along z gives the same features as the whole series.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from index.nodules.nodule import Nodule

Floats = NDArray[np.floating[Any]]

HU_RANGE = (-1024, 2000)  # below is a scanner's padding, and above is metal
SURROUND_MM = 3.5
_MARGIN_PIXELS = (6, 64)
_STEP_MM = 1.0
_MAX_STEPS = 100
_PAD_STEPS = 2


@dataclass(frozen=True, eq=False)
class Slab:
    """The nodule's slices at the scan's spacing, with some of their surroundings in plane."""

    hu: NDArray[np.float32]
    mask: NDArray[np.bool_]
    margin_yx: tuple[int, int]
    spacing_zyx_mm: Floats

    @classmethod
    def of(cls, nodule: Nodule, surround_mm: float = SURROUND_MM) -> "Slab":
        mask = nodule.mask.voxels_zyx
        # Rounded, because NIfTI keeps fewer digits of the spacing than DICOM does.
        spacing = np.maximum(nodule.image.spacing_zyx_mm.round(4), 1e-4)
        margin_y, margin_x = (
            min(max(int(surround_mm / mm) + 2, _MARGIN_PIXELS[0]), _MARGIN_PIXELS[1])
            for mm in spacing[1:].tolist()
        )
        slices = _span(mask.any(axis=(1, 2)))
        shadow = np.logical_or.reduce(mask[slices])
        rows, columns = _span(shadow.any(axis=1)), _span(shadow.any(axis=0))
        hu = nodule.image.voxels_zyx[slices]
        hu = hu.take(np.arange(rows.start - margin_y, rows.stop + margin_y), 1, mode="clip")
        hu = hu.take(np.arange(columns.start - margin_x, columns.stop + margin_x), 2, mode="clip")
        inside = np.zeros(hu.shape, bool)
        inside[:, margin_y:-margin_y, margin_x:-margin_x] = mask[slices, rows, columns]
        return cls(hu.astype(np.float32).clip(*HU_RANGE), inside, (margin_y, margin_x), spacing)

    @property
    def box(self) -> tuple[slice, slice, slice]:
        """The mask's bounding box."""
        margin_y, margin_x = self.margin_yx
        return slice(None), slice(margin_y, -margin_y), slice(margin_x, -margin_x)

    @cached_property
    def biggest(self) -> int:
        """The slice where the nodule's area is greatest; of several, the middle one."""
        areas = self.mask.sum(axis=(1, 2))
        ties = np.flatnonzero(areas == areas.max())
        return int(ties[len(ties) // 2])


@dataclass(frozen=True, eq=False)
class Cube:
    """The bounding box, interpolated to cubic voxels: 1 mm, or coarser for a mass over 100 mm."""

    hu: NDArray[np.float32]
    share: NDArray[np.float32]  # the interpolated mask, zero on the block's faces
    level: float  # the share at which the nodule begins
    step_mm: float

    @classmethod
    def of(cls, slab: Slab) -> "Cube":
        mask = slab.mask[slab.box]
        extent_mm = mask.shape * slab.spacing_zyx_mm
        step_mm = max(_STEP_MM, float(extent_mm.max()) / _MAX_STEPS)
        for_hu, for_mask = [], []
        for size, mm in zip(mask.shape, slab.spacing_zyx_mm.tolist(), strict=True):
            steps = max(1, round(size * mm / step_mm)) + 2 * _PAD_STEPS
            at = (np.arange(steps) - (steps - 1) / 2) * (step_mm / mm) + (size - 1) / 2
            for_hu.append(_linear_weights(np.minimum(np.maximum(at, 0), size - 1), size))
            for_mask.append(_linear_weights(at, size))
            for_mask[-1][[0, -1]] = 0
        share = along_axes(mask.astype(np.float32), for_mask)
        if not share.any():  # scattered specks that fall between the samples
            share[tuple(size // 2 for size in share.shape)] = 1
        # Just under a half, so that rounding cannot decide a sample midway between two voxels.
        level = 0.499 * float(share.max())
        return cls(along_axes(slab.hu[slab.box], for_hu), share, level, step_mm)

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        return self.share > self.level


def along_axes(block: NDArray[Any], matrices: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Apply one matrix along each of three axes: a separable filter, as three products."""
    for_z, for_y, for_x = matrices
    planes = for_y @ (block @ for_x.T)
    return (for_z @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])


@lru_cache(maxsize=256)
def gaussian_weights(size: int, sigma: float) -> NDArray[np.float32]:
    """The matrix that blurs a row of `size` cells, with zeros beyond its ends."""
    cell = np.diff(ndtr((np.arange(size + 1) - 0.5) / sigma)).astype(np.float32)
    cell[cell < 1e-7] = 0  # products of such weights would be denormal, and slow
    index = np.arange(size)
    return cell[np.abs(index[:, None] - index)]


def quantiles(values: Floats, shares: tuple[float, ...]) -> list[float]:
    """As `np.quantile`, which spends longer on its arguments than on a nodule's few values."""
    ordered = np.sort(values, axis=None)
    positions = np.multiply(shares, len(ordered) - 1)
    return np.interp(positions, np.arange(len(ordered)), ordered).tolist()


def _linear_weights(at: Floats, size: int) -> NDArray[np.float32]:
    return np.maximum(1 - np.abs(at[:, None] - np.arange(size)), 0).astype(np.float32)


def _span(occupied: ArrayLike) -> slice:
    where = np.flatnonzero(occupied)
    return slice(int(where[0]), int(where[-1]) + 1)
