"""Nodules whose geometry is known."""

import numpy as np

from index.nodules.nodule import Nodule
from index.volume import Volume

FINE = (0.7, 0.7, 0.7)


def on_grid(hu, mask, spacing_zyx_mm=FINE):
    affine = np.eye(4)
    affine[:3, :3] = np.diag(spacing_zyx_mm)[::-1]
    return Nodule.cut(Volume(hu.astype(np.int16), affine), Volume(mask, affine))


def coordinates(reach_mm, spacing_zyx_mm=FINE):
    """Sparse z, y and x in mm, slightly off the grid's centre so that no symmetry hides a fault."""
    axes = [np.arange(-reach_mm, reach_mm, mm) + 0.13 for mm in spacing_zyx_mm]
    return np.meshgrid(*axes, indexing="ij", sparse=True)


def solid(mask, spacing_zyx_mm=FINE):
    """Water in air."""
    return on_grid(np.where(mask, 0, -1000), mask, spacing_zyx_mm)


def ellipsoid_mask(radii_zyx_mm, spacing_zyx_mm=FINE, reach_mm=22):
    axes = coordinates(reach_mm, spacing_zyx_mm)
    return sum((axis / radius) ** 2 for axis, radius in zip(axes, radii_zyx_mm, strict=True)) <= 1


def ball_mask(radius_mm, spacing_zyx_mm=FINE, reach_mm=22):
    return ellipsoid_mask((radius_mm,) * 3, spacing_zyx_mm, reach_mm)


def spiked_mask(count, length_mm, radius_mm=7, thickness_mm=0.9):
    """A ball with rods that leave it in the axial plane."""
    z, y, x = coordinates(22)
    mask = ball_mask(radius_mm)
    for angle in np.linspace(0, 2 * np.pi, count, endpoint=False):
        along = x * np.cos(angle) + y * np.sin(angle)
        across = np.hypot(y * np.cos(angle) - x * np.sin(angle), z)
        mask |= (along > 0) & (along < radius_mm + length_mm) & (across < thickness_mm)
    return mask
