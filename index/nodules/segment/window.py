"""A small resampled view of a scan, and the way back to the scan's own voxels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from index.volume import Volume

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

HU_RANGE = (-1024, 600)
"""Denser than this is all alike, and metal must not bleed into its neighbours."""


@dataclass(frozen=True, eq=False)
class Window:
    """`shape` samples along the axes of a scan, `stride_zyx` voxels apart."""

    scan: Volume
    start_zyx: Floats
    stride_zyx: Floats
    shape: tuple[int, ...]

    @classmethod
    def centred(
        cls, scan: Volume, centre_mm: ArrayLike, stride_zyx: Floats, shape: tuple[int, ...]
    ) -> "Window":
        """Sample `shape // 2` is the voxel at the centre, so a stride of 1 blurs nothing."""
        # The nudge settles a point that is halfway between two voxels, however it was rounded.
        centre = np.floor(scan.to_index(centre_mm) + 0.501)
        return cls(scan, centre - np.array(shape) // 2 * stride_zyx, stride_zyx, shape)

    @classmethod
    def cube(cls, scan: Volume, centre_mm: ArrayLike, reach_mm: float, step_mm: float) -> "Window":
        """An isotropic cube of half-width `reach_mm`, cut back to what was scanned."""
        side = 2 * round(reach_mm / step_mm) + 1
        whole = cls.centred(scan, centre_mm, step_mm / scan.spacing_zyx_mm, (side,) * 3)
        start = whole.start_zyx + whole.stride_zyx * [axis.argmax() for axis in whole._scanned]
        return cls(scan, start, whole.stride_zyx, tuple(int(a.sum()) for a in whole._scanned))

    @property
    def step_zyx_mm(self) -> Floats:
        return self.stride_zyx * self.scan.spacing_zyx_mm

    @property
    def scanned(self) -> Mask:
        """The samples that lie inside the scan."""
        z, y, x = self._scanned
        return z[:, None, None] & y[:, None] & x

    def to_patient(self, sample_zyx: ArrayLike) -> Floats:
        return self.scan.to_patient(self.start_zyx + self.stride_zyx * np.asarray(sample_zyx))

    def to_sample(self, xyz_mm: ArrayLike) -> Floats:
        return (self.scan.to_index(xyz_mm) - self.start_zyx) / self.stride_zyx

    def distance_mm(self, xyz_mm: ArrayLike) -> Floats:
        """How far each sample is from a point."""
        z, y, x = (
            ((np.arange(size) - at) * step) ** 2
            for size, at, step in zip(
                self.shape, self.to_sample(xyz_mm), self.step_zyx_mm, strict=True
            )
        )
        return np.sqrt(z[:, None, None] + y[:, None] + x)

    def sample(self, voxels_zyx: NDArray[Any] | None = None) -> Floats:
        """The scan, or an array on its grid, averaged over each sample. Edges repeat."""
        voxels = self.scan.voxels_zyx if voxels_zyx is None else voxels_zyx
        ranges, weights = self._taps
        return _apply(weights, np.clip(voxels[ranges].astype(np.float32), *HU_RANGE))

    def to_mask(self, share: NDArray[Any]) -> Volume:
        """The scan's voxels that are at least half covered, or else those covered most."""
        ranges, _ = self._taps
        weights = [
            _weights((np.arange(span.start, span.stop) - start) / stride, 1 / stride, size)
            for span, start, stride, size in zip(
                ranges, self.start_zyx, self.stride_zyx, self.shape, strict=True
            )
        ]
        covered = self.scan.crop([span.start for span in ranges], [span.stop for span in ranges])
        share = _apply(weights, share.astype(np.float32))
        return Volume(share >= min(0.499, share.max()), covered.affine)

    @cached_property
    def _positions(self) -> list[Floats]:
        axes = zip(self.start_zyx, self.stride_zyx, self.shape, strict=True)
        return [start + stride * np.arange(size) for start, stride, size in axes]

    @cached_property
    def _scanned(self) -> list[Mask]:
        axes = zip(self._positions, self.scan.voxels_zyx.shape, strict=True)
        return [(at >= -0.501) & (at <= size - 0.499) for at, size in axes]

    @cached_property
    def _taps(self) -> tuple[tuple[slice, ...], list[Floats]]:
        """Per axis, the range of voxels that is read and each sample's weights on them."""
        ranges, weights = [], []
        axes = zip(self._positions, self.stride_zyx, self.scan.voxels_zyx.shape, strict=True)
        for at, stride, size in axes:
            matrix = _weights(at, stride, size)
            used = np.flatnonzero(matrix.max(axis=0) > 1e-4)
            ranges.append(slice(used[0], used[-1] + 1))
            weights.append(matrix[:, ranges[-1]])
        return tuple(ranges), weights


def component_nearest(mask: Mask, distance: Floats) -> Mask:
    """The connected part of a mask that holds its sample of least `distance`."""
    labels, count = ndimage.label(mask)
    return mask if count < 2 else labels == labels[mask][distance[mask].argmin()]


def fill_holes(mask: Mask) -> Mask:
    """Holes are filled slice by slice, as readers outline: a cavity may open into a bronchus."""
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    labels, _ = ndimage.label(np.pad(~mask, ((0, 0), (1, 1), (1, 1)), constant_values=1), in_plane)
    return (labels != labels[:, :1, :1])[:, 1:-1, 1:-1]


def _weights(positions: Floats, width: float, size: int) -> Floats:
    """The overlap of each voxel with a box at each position; linear interpolation at width 1."""
    offsets = np.abs(np.clip(positions, 0, size - 1)[:, None] - np.arange(size))
    overlap = np.clip((max(width, 1) + 1) / 2 - offsets, 0, 1).astype(np.float32)
    return overlap / overlap.sum(axis=1, keepdims=True)


def _apply(weights: list[Floats], values: Floats) -> Floats:
    z, y, x = weights
    return y @ np.tensordot(z, values, axes=1) @ x.T
