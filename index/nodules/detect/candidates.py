"""Bright blobs at every scale: nearly every nodule, among thousands of vessels and folds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.nodules.detect.pyramid import STEPS_MM, Pyramid

DIAMETER_IN_STEPS = 3.0
SOLID_HU = 50  # above this, bone and contrast would outshine a nodule beside them
MIN_RESPONSE_HU = 40.0
# By level. The finest holds most of the noise, and ground glass shows on the coarser ones.
MIN_CURVATURE_HU = (22.0, 10.0, 5.0, 2.0, 0.0, 0.0, 0.0)
_SLICES_AT_ONCE = 48
_AXES = np.eye(3, dtype=int)


@dataclass(frozen=True, eq=False)
class Candidates:
    centres_zyx_mm: NDArray[np.float64]  # offsets in the pyramid
    diameters_mm: NDArray[np.float64]

    def __getitem__(self, rows: Any) -> "Candidates":
        return Candidates(self.centres_zyx_mm[rows], self.diameters_mm[rows])

    def __len__(self) -> int:
        return len(self.diameters_mm)


def find_candidates(pyramid: Pyramid, in_lung: Callable[[Any], NDArray[np.bool_]]) -> Candidates:
    """The peaks of the Laplacian of Gaussian on each level, at patient points `in_lung`."""
    centres, diameters = [], []
    for level, min_curvature in enumerate(MIN_CURVATURE_HU, start=1):
        hu = pyramid.levels[level].voxels_zyx
        for start in range(0, len(hu), _SLICES_AT_ONCE):
            index = _blobs(_slab(hu, start), min_curvature) + start * _AXES[0]
            centres.append((index - pyramid.middle(level)) * STEPS_MM[level])
            diameters.append(np.full(len(index), DIAMETER_IN_STEPS * STEPS_MM[level]))
    found = Candidates(np.concatenate(centres), np.concatenate(diameters))
    return found[in_lung(pyramid.to_patient(found.centres_zyx_mm))]


def _slab(hu: NDArray[np.int16], start: int) -> NDArray[np.int16]:
    """Some slices, and the three voxels on every side that the filters use up."""
    stop = min(start + _SLICES_AT_ONCE, len(hu))
    slices = hu.take(np.arange(start - 3, stop + 3), axis=0, mode="clip")
    return np.pad(slices, ((0, 0), (3, 3), (3, 3)), mode="edge")


def _blobs(slab: NDArray[np.int16], min_curvature: float) -> NDArray[np.float64]:
    """The peaks that curve along every direction, as a tube or a wall does not."""
    smooth = np.minimum(slab, SOLID_HU)
    for _ in range(3):
        smooth = (smooth[:-2] + 2 * smooth[1:-1] + smooth[2:] + 2) >> 2
        smooth = smooth.transpose(1, 2, 0)
    inner = slice(1, -1)
    response = 6 * smooth[inner, inner, inner]
    for side in (slice(None, -2), slice(2, None)):
        response -= smooth[side, inner, inner] + smooth[inner, side, inner]
        response -= smooth[inner, inner, side]

    highest = response
    for _ in range(3):
        highest = np.maximum(np.maximum(highest[:-2], highest[2:]), highest[1:-1])
        highest = highest.transpose(1, 2, 0)
    peaks = np.argwhere((response[inner, inner, inner] == highest) & (highest >= MIN_RESPONSE_HU))

    def at(values: NDArray[Any], shift: NDArray[Any]) -> NDArray[np.float64]:
        return values[tuple((peaks + shift).T)].astype(float)

    hessian = np.empty((len(peaks), 3, 3))
    subvoxel = np.empty((len(peaks), 3))
    for i, u in enumerate(_AXES):
        hessian[:, i, i] = at(smooth, 2 + u) + at(smooth, 2 - u) - 2 * at(smooth, 2 + 0 * u)
        for j, v in enumerate(_AXES[:i]):
            along = at(smooth, 2 + u + v) + at(smooth, 2 - u - v)
            hessian[:, i, j] = (along - at(smooth, 2 + u - v) - at(smooth, 2 - u + v)) / 4
        before, here, after = (at(response, 1 + step * u) for step in (-1, 0, 1))
        subvoxel[:, i] = (after - before) / (2 * np.maximum(2 * here - before - after, 1))
    return (peaks + subvoxel)[-np.linalg.eigvalsh(hessian)[:, 2] >= min_curvature]
