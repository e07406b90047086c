"""What a click in air means: the nodule beside it, the nodule around it, or nothing."""

import numpy as np
from scipy import ndimage

from index.errors import InputError
from index.nodules.segment import learned
from index.nodules.segment.window import Window
from index.volume import Point, Volume

NEAR_MM = 5.0
_AIR_HU = -700
_CAVITY_REACH_MM = 30.0
_CAVITY_FILL_HU = 0


def interpret(scan: Volume, seed_mm: Point, fold: int | None) -> tuple[Volume, Point]:
    """A scan and a seed such that the seed is on the nodule, which is whole around it."""
    voxel = Window.centred(scan, seed_mm, np.ones(3), (1, 3, 3))
    if voxel.sample().mean() > _AIR_HU:
        return scan, seed_mm
    if (filled := _fill_cavity(scan, seed_mm)) is not None:
        return filled, seed_mm
    if (core_mm := learned.find(scan, seed_mm, NEAR_MM, fold)) is not None:
        return scan, core_mm
    raise InputError(f"the seed is in empty air: no nodule within {NEAR_MM:.0f} mm")


def _fill_cavity(scan: Volume, seed_mm: Point) -> Volume | None:
    """The scan with the seed's air turned to tissue, if it is shut in, as lung and airway are not."""
    window = Window.cube(scan, seed_mm, _CAVITY_REACH_MM, 1.2)
    air, _ = ndimage.label(np.pad(window.sample() < _AIR_HU + 100, 1, constant_values=True))
    label = air[tuple(np.rint(window.to_sample(seed_mm)).astype(int) + 1)]
    if label in (0, air[0, 0, 0]):
        return None
    cavity = window.to_mask(ndimage.binary_dilation(air == label)[1:-1, 1:-1, 1:-1]).onto(scan)
    hu = scan.voxels_zyx
    return Volume(np.where(cavity.voxels_zyx, hu.clip(_CAVITY_FILL_HU), hu), scan.affine)
