"""The seed-point method of Dhara et al., as the retrieval paper describes it."""

import numpy as np
from scipy import ndimage

from index.nodules.segment.ellipsoid import fit_ellipsoid
from index.nodules.segment.pleura import remove_pleura, touches_pleura
from index.nodules.segment.vessels import prune_tails, remove_tubes
from index.nodules.segment.window import Floats, Mask, Window, component_nearest, fill_holes
from index.volume import Point, Volume

SOLID_HU = -500
NON_SOLID_HU = -800
_SOLID_CORE_HU = -150
_EDGE_SHARE = 0.4
_CORE_MM = 1.5
_CUBES_MM = ((20.0, 0.8), (40.0, 1.6), (68.0, 2.4))
"""Half-width and step: the paper's 40 mm cube, then larger ones for a mass that fills it."""


def outline(scan: Volume, seed_mm: Point) -> Volume:
    """The mask of the nodule at the seed. It is never empty."""
    for reach_mm, step_mm in _CUBES_MM:
        window = Window.cube(scan, seed_mm, reach_mm, step_mm)
        hu, distance_mm = window.sample(), window.distance_mm(seed_mm)
        mask = _segment(hu, distance_mm, step_mm)
        lung_seen = np.mean(hu[distance_mm < reach_mm] < SOLID_HU) > 0.1
        if lung_seen and distance_mm[mask].max() < reach_mm:
            break
    return window.to_mask(mask)


def _segment(hu: Floats, distance_mm: Floats, step_mm: float) -> Mask:
    core = distance_mm <= distance_mm.min() + max(_CORE_MM, step_mm)
    core_hu = float(np.percentile(hu[core], 75))
    solid = core_hu > _SOLID_CORE_HU
    if solid:
        mask = hu > SOLID_HU
    else:
        hu = _diffuse(hu)
        mask = hu > _non_solid_threshold(hu, core_hu)
    if not mask.any():
        return core
    mask = _close(component_nearest(mask, distance_mm))
    seed = np.argwhere(mask)[distance_mm[mask].argmin()].astype(float)
    ellipsoid = fit_ellipsoid(mask, seed)
    if touches_pleura(mask):
        mask = remove_pleura(mask, ellipsoid)
    if not solid:
        mask = remove_tubes(mask, hu, ellipsoid)
    mask = prune_tails(mask, ellipsoid)
    return component_nearest(mask, distance_mm) if mask.any() else core


def _non_solid_threshold(hu: Floats, core_hu: float) -> float:
    """-800 HU, raised where the lung itself is nearly that dense and would be taken along."""
    lung_hu = float(np.percentile(hu, 25))
    return max(NON_SOLID_HU, min(SOLID_HU, lung_hu + _EDGE_SHARE * (core_hu - lung_hu)))


def _close(mask: Mask) -> Mask:
    return fill_holes(ndimage.binary_erosion(ndimage.binary_dilation(mask), border_value=1))


def _diffuse(hu: Floats, edge_hu: float = 100.0, steps: int = 4) -> Floats:
    """Perona-Malik anisotropic diffusion: noise flows away, and steps above `edge_hu` stay."""
    hu = hu.copy()
    for _ in range(steps):
        for axis in range(3):
            along = np.moveaxis(hu, axis, 0)
            rise = np.diff(along, axis=0)
            flow = rise / (1 + (rise / edge_hu) ** 2) / 7
            along[:-1] += flow
            along[1:] -= flow
    return hu
