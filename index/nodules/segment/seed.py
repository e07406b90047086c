"""What a click in air means: the nodule beside it, the nodule around it, or nothing."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from index.errors import InputError
from index.nodules.segment import learned
from index.nodules.segment.window import Mask, Window
from index.volume import Point, Volume

NEAR_MM = 5.0
_AIR_HU = -700
_WALL_HU = -600
_CAVITY_HU = -800
_CAVITY_MM3 = 250.0
"""Smaller pockets are air bronchograms and noise, which neither method stumbles over."""
_CAVITY_REACH_MM = 36.0
_STEP_MM = 1.5


def interpret(scan: Volume, seed_mm: Point, fold: int | None) -> tuple[Volume, Point]:
    """The scan with any cavity at the click filled in, and a seed that is on the nodule."""
    window = Window.cube(scan, seed_mm, _CAVITY_REACH_MM, _STEP_MM)
    hu, distance_mm = window.sample(), window.distance_mm(seed_mm)
    pockets = _pockets(hu < _WALL_HU)
    for label in set(pockets[distance_mm <= NEAR_MM].tolist()) - {0}:
        pocket = pockets == label
        if pocket.sum() * _STEP_MM**3 > _CAVITY_MM3 and np.median(hu[pocket]) < _CAVITY_HU:
            cavity = window.to_mask(ndimage.binary_dilation(pocket)).onto(scan).voxels_zyx
            scan = Volume(np.where(cavity, scan.voxels_zyx.clip(0), scan.voxels_zyx), scan.affine)
    if Window.centred(scan, seed_mm, np.ones(3), (1, 3, 3)).sample().mean() > _AIR_HU:
        return scan, seed_mm
    if (core_mm := learned.find(scan, seed_mm, NEAR_MM, fold)) is not None:
        return scan, core_mm
    if pockets.flat[distance_mm.argmin()]:
        return scan, seed_mm
    raise InputError(f"the seed is in empty air: no nodule within {NEAR_MM:.0f} mm")


def _pockets(air: Mask) -> NDArray[np.int32]:
    """Labels for air that is shut in on all sides, as lung and airways are not."""
    labels, _ = ndimage.label(np.pad(air, 1, constant_values=True))
    return np.where(labels == labels[0, 0, 0], 0, labels)[1:-1, 1:-1, 1:-1]
