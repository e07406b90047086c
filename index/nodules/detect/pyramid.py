"""A scan at ever coarser steps, and the patches that the network sees of it."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from index.nodules.detect.grid import AIR_HU, resample
from index.volume import Volume

STEPS_MM = tuple(1.5**level for level in range(8))
PATCH = 22
_VOXELS_ACROSS_NODULE = 8.0
_EVEN = np.linspace(-1, 1, PATCH)
# Samples lie closer together in the middle, which buys detail there and context at the rim.
TICKS = ((PATCH - 1) / 2 * _EVEN * (0.9 + 0.3 * _EVEN**2)).astype(np.float32)
FEW = [2, 4, 6, 8, 10, 11, 13, 15, 17, 19]  # the ticks that the sieve sees


def patch_step_mm(diameter_mm: Any) -> Any:
    """Large nodules are seen shrunk to one size; small ones as they are."""
    return np.maximum(diameter_mm / _VOXELS_ACROSS_NODULE, STEPS_MM[0])


def level_of(step_mm: float) -> int:
    """The coarsest level that is about as fine as this step."""
    return bisect(STEPS_MM, 1.15 * step_mm, lo=1) - 1


@dataclass(frozen=True, eq=False)
class Pyramid:
    """Positions are offsets in millimetres, along the grid's axes, from the middle of the scan."""

    levels: Sequence[Volume]

    @classmethod
    def of(cls, scan: Volume) -> "Pyramid":
        levels = [resample(scan, STEPS_MM[0])]
        for step_mm in STEPS_MM[1:]:
            levels.append(resample(levels[-1], step_mm))
        return cls(levels)

    def middle(self, level: int) -> NDArray[np.float64]:
        return (np.array(self.levels[level].voxels_zyx.shape) - 1) / 2

    def to_patient(self, offset_zyx_mm: NDArray[Any]) -> NDArray[np.float64]:
        return self.levels[0].to_patient(offset_zyx_mm / STEPS_MM[0] + self.middle(0))

    def to_offset(self, xyz_mm: Any) -> NDArray[np.float64]:
        return (self.levels[0].to_index(xyz_mm) - self.middle(0)) * STEPS_MM[0]

    def patch(
        self,
        centre_zyx_mm: NDArray[Any],
        step_mm: float,
        turn: NDArray[Any],
        within_zyx_mm: NDArray[Any] | None = None,
        ticks: NDArray[np.float32] = TICKS,
    ) -> NDArray[np.float32]:
        """Hounsfield units round a point. `turn` takes the patch's axes to the scan's.

        Past the scan's edge, or past the two corners `within_zyx_mm`, the last value repeats.
        """
        level = level_of(step_mm)
        middle, unit = self.middle(level), STEPS_MM[level]
        box = np.array([0 * middle, 2 * middle])
        if within_zyx_mm is not None:
            box = np.clip(within_zyx_mm / unit + middle, *box)
        patch = np.empty((len(ticks),) * 3, np.float32)
        axes = np.ascontiguousarray(turn * (step_mm / unit))
        voxels = self.levels[level].voxels_zyx
        _interpolate(voxels, centre_zyx_mm / unit + middle, axes, box, ticks, patch)
        return patch


def brightness(hu: NDArray[np.float32]) -> NDArray[np.float32]:
    """The network's input. The root spreads out the dark range, where ground glass lies."""
    return np.sqrt(np.maximum(hu - AIR_HU, 0) + 50) / 10 - 2


@numba.njit(cache=True, nogil=True, fastmath=True)
def _interpolate(voxels: Any, centre: Any, axes: Any, box: Any, ticks: Any, out: Any) -> None:
    """Trilinear, and several times faster than `ndimage.map_coordinates`."""
    depth, height, width = voxels.shape
    for i in range(len(ticks)):
        for j in range(len(ticks)):
            row_z = centre[0] + axes[0, 0] * ticks[i] + axes[0, 1] * ticks[j]
            row_y = centre[1] + axes[1, 0] * ticks[i] + axes[1, 1] * ticks[j]
            row_x = centre[2] + axes[2, 0] * ticks[i] + axes[2, 1] * ticks[j]
            for k in range(len(ticks)):
                z = min(max(row_z + axes[0, 2] * ticks[k], box[0, 0]), box[1, 0])
                y = min(max(row_y + axes[1, 2] * ticks[k], box[0, 1]), box[1, 1])
                x = min(max(row_x + axes[2, 2] * ticks[k], box[0, 2]), box[1, 2])
                z0, y0, x0 = np.uint32(z), np.uint32(y), np.uint32(x)
                z1 = np.uint32(min(z0 + 1, depth - 1))
                y1 = np.uint32(min(y0 + 1, height - 1))
                x1 = np.uint32(min(x0 + 1, width - 1))
                z, y, x = z - z0, y - y0, x - x0
                a = voxels[z0, y0, x0] + x * (voxels[z0, y0, x1] - voxels[z0, y0, x0])
                b = voxels[z0, y1, x0] + x * (voxels[z0, y1, x1] - voxels[z0, y1, x0])
                c = voxels[z1, y0, x0] + x * (voxels[z1, y0, x1] - voxels[z1, y0, x0])
                d = voxels[z1, y1, x0] + x * (voxels[z1, y1, x1] - voxels[z1, y1, x0])
                near, far = a + y * (b - a), c + y * (d - c)
                out[i, j, k] = near + z * (far - near)
