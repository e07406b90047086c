"""A block of voxels and its place in the patient."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Point = tuple[float, float, float]
"""x, y, z in DICOM patient coordinates (LPS), in millimetres."""


def as_point(xyz_mm: ArrayLike) -> Point:
    x, y, z = np.asarray(xyz_mm, dtype=float).tolist()
    return x, y, z


@dataclass(frozen=True, eq=False)
class Volume:
    """Hounsfield units (int16) or a mask (bool) on a regular, possibly sheared, grid.

    `affine` takes an index (slice, row, column, 1) to a patient position (x, y, z, 1).
    """

    voxels_zyx: NDArray[Any]
    affine: NDArray[np.float64]

    @property
    def spacing_zyx_mm(self) -> NDArray[np.float64]:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    def to_patient(self, index_zyx: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(index_zyx, float) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, xyz_mm: ArrayLike) -> NDArray[np.float64]:
        inverse = np.linalg.inv(self.affine)
        return np.asarray(xyz_mm, float) @ inverse[:3, :3].T + inverse[:3, 3]

    def contains(self, xyz_mm: ArrayLike) -> bool:
        index = self.to_index(xyz_mm)
        return bool(np.all((index >= -0.5) & (index <= np.array(self.voxels_zyx.shape) - 0.5)))

    def crop(self, start_zyx: ArrayLike, stop_zyx: ArrayLike) -> "Volume":
        """A view of the given index range, cut back to what exists."""
        shape = self.voxels_zyx.shape
        start = np.clip(np.asarray(start_zyx, int), 0, shape)
        stop = np.clip(np.asarray(stop_zyx, int), start, shape)
        affine = self.affine.copy()
        affine[:3, 3] = self.to_patient(start)
        return Volume(self.voxels_zyx[tuple(map(slice, start, stop))], affine)

    def around(self, centre_mm: ArrayLike, reach_mm: float) -> "Volume":
        """A view of the voxels that cover a cube of half-width `reach_mm`."""
        corners = np.asarray(centre_mm) + reach_mm * np.array(list(product((-1, 1), repeat=3)))
        index = self.to_index(corners)
        return self.crop(np.floor(index.min(axis=0)), np.ceil(index.max(axis=0)) + 1)

    def canonical(self) -> "Volume":
        """A view whose axes run as nearly as possible along +z, +y and +x.

        However a file orders and flips its axes, its canonical volume is the same.
        """
        directions = self.affine[:3, :3] / self.spacing_zyx_mm
        slices = int(np.argmax(np.abs(directions[2])))
        rows, columns = sorted({0, 1, 2} - {slices}, key=lambda axis: -abs(directions[1, axis]))
        voxels = self.voxels_zyx.transpose(slices, rows, columns)
        affine = self.affine[:, [slices, rows, columns, 3]]
        for axis in range(3):
            if affine[2 - axis, axis] < 0:
                affine[:3, 3] += affine[:3, axis] * (voxels.shape[axis] - 1)
                affine[:3, axis] *= -1
                voxels = np.flip(voxels, axis)
        return Volume(voxels, affine)

    def onto(self, grid: "Volume") -> "Volume":
        """This volume at the nearest voxel of another grid, and zero where it does not reach."""
        from scipy import ndimage

        matrix = np.linalg.inv(self.affine) @ grid.affine
        voxels = ndimage.affine_transform(
            self.voxels_zyx,
            matrix,
            output_shape=grid.voxels_zyx.shape,
            order=0,
            mode="grid-constant",
        )
        return Volume(voxels, grid.affine)
