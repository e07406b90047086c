"""A nodule cut out of its scan: all that features are computed from, and what the store keeps."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from index.errors import InputError
from index.volume import Point, Volume, as_point

MARGIN_MM = 12.0
MAX_EXTENT_MM = 200.0


@dataclass(frozen=True, eq=False)
class Nodule:
    """Hounsfield units and a mask on one canonical grid, at the scan's own spacing."""

    image: Volume
    mask: Volume

    @classmethod
    def cut(cls, scan: Volume, mask: Volume) -> "Nodule":
        """Keep the mask's bounding box and `MARGIN_MM` around it. The grids may differ."""
        inside = np.argwhere(mask.voxels_zyx)
        if not len(inside):
            raise InputError("the mask is empty")
        scan = scan.canonical()
        index = scan.to_index(mask.to_patient(inside))
        if np.any(np.ptp(index, axis=0) * scan.spacing_zyx_mm > MAX_EXTENT_MM):
            raise InputError(f"the mask is over {MAX_EXTENT_MM:.0f} mm across: not a nodule")
        margin = np.ceil(MARGIN_MM / scan.spacing_zyx_mm - 1e-3)
        image = scan.crop(np.rint(index.min(0)) - margin, np.rint(index.max(0)) + margin + 1)
        if not image.voxels_zyx.size or not (on_image := mask.onto(image)).voxels_zyx.any():
            raise InputError("the mask lies outside the volume")
        return cls(Volume(image.voxels_zyx.astype(np.int16, order="C"), image.affine), on_image)

    @cached_property
    def centre_mm(self) -> Point:
        return as_point(self.mask.to_patient(np.argwhere(self.mask.voxels_zyx).mean(axis=0)))

    @cached_property
    def volume_mm3(self) -> float:
        return int(np.count_nonzero(self.mask.voxels_zyx)) * self.mask.voxel_mm3

    @property
    def diameter_mm(self) -> float:
        """The diameter of the sphere of equal volume."""
        return float(np.cbrt(6 * self.volume_mm3 / np.pi))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(
            buffer, hu=self.image.voxels_zyx, mask=self.mask.voxels_zyx, affine=self.image.affine
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, piece: bytes) -> "Nodule":
        with np.load(io.BytesIO(piece)) as arrays:
            affine = arrays["affine"]
            return cls(Volume(arrays["hu"], affine), Volume(arrays["mask"], affine))
