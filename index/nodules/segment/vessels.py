"""Pruning vessels: by geodesic distance from a solid nodule, by shape from a non-solid one."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage

from index.nodules.segment.ellipsoid import Ellipsoid
from index.nodules.segment.window import Floats, Mask, component_nearest

_BODY_SHARE = 0.6
"""The body is where a ball fits that has this share of the radius of the largest that fits."""
_VESSEL_SCALES = (1.0, 2.0)


def prune_tails(mask: Mask, ellipsoid: Ellipsoid) -> Mask:
    """Cut off at its base whatever leads far from the body. Spikes end sooner, and stay."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1, 1:-1]
    radius = depth[ellipsoid.holds(mask.shape, margin=0)].max(initial=0)
    if radius <= 1:
        return mask & ellipsoid.holds(mask.shape, margin=1)
    ball = _BODY_SHARE * radius
    core = (depth >= ball) & ellipsoid.holds(mask.shape, margin=0)
    core = component_nearest(core, -depth)
    body = mask & (ndimage.distance_transform_edt(~core) <= ball + 0.5)
    # Each dilation inside the mask is one step of geodesic distance.
    within_reach = ndimage.binary_dilation(body, iterations=max(2, round(radius)), mask=mask)
    tails, _ = ndimage.label(mask & ~body)
    return mask & ~np.isin(tails, np.unique(tails[mask & ~within_reach]))


def remove_tubes(mask: Mask, hu: Floats, ellipsoid: Ellipsoid) -> Mask:
    """Drop what is more tubular than is usual in this nodule, unless it runs through it."""
    inner = ellipsoid.holds(mask.shape, margin=0)
    tubeness = np.max([_tubeness(hu, mask, scale) for scale in _VESSEL_SCALES], axis=0)
    usual = tubeness[inner]
    return mask & (inner | (tubeness <= usual.mean() + usual.std()))


def _tubeness(hu: Floats, where: Mask, sigma: float) -> Floats:
    """Li et al.'s line filter, |b| (|b| - |c|) / |a| for Hessian eigenvalues a <= b <= c, b < 0."""
    hessian = np.zeros((np.count_nonzero(where), 3, 3), np.float32)
    for i, j in combinations_with_replacement(range(3), 2):
        order = np.bincount([i, j], minlength=3)
        hessian[:, i, j] = ndimage.gaussian_filter(hu - hu.mean(), sigma, order=order)[where]
    a, b, c = np.linalg.eigvalsh(hessian, UPLO="U").T
    response = np.zeros_like(hu)
    response[where] = sigma**2 * (-b).clip(0) * (-b - np.abs(c)).clip(0) / (np.abs(a) + 1e-6)
    return response
