"""Parting a nodule from the chest wall, heart or diaphragm (Kuhnigk et al.; Moltz et al.)."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from index.nodules.segment.ellipsoid import Ellipsoid
from index.nodules.segment.window import Mask

_WALL_SHARE = 0.04
"""Vessels alone cover less of a cube's boundary than this."""


def touches_pleura(mask: Mask) -> bool:
    """Whether the object covers much of the cube's four sides, as only a wall does."""
    sides = [mask[:, 0], mask[:, -1], mask[:, :, 0], mask[:, :, -1]]
    return bool(np.mean([side.mean() for side in sides]) > _WALL_SHARE)


def remove_pleura(mask: Mask, ellipsoid: Ellipsoid) -> Mask:
    """Keep what lies inside the convex hull of the lung near the nodule.

    A whole lung is concave at the heart and diaphragm, but the part around one nodule is not.
    """
    near = ellipsoid.holds(mask.shape, margin=2 + 0.25 * ellipsoid.radii.mean())
    lung = near & ~mask
    shore = np.argwhere(lung & ~ndimage.binary_erosion(lung))
    if len(shore) < 4 or np.linalg.matrix_rank(shore - shore[0]) < 3:
        return mask & ellipsoid.holds(mask.shape, margin=0)
    candidates = np.argwhere(mask & near)
    for plane in ConvexHull(shore).equations:
        candidates = candidates[candidates @ plane[:3] + plane[3] < 1e-6]
    kept = np.zeros_like(mask)
    kept[tuple(candidates.T)] = True
    # The hull runs through the centres of lung samples, so it cuts a little short of the wall.
    return mask & (kept | ndimage.binary_dilation(kept) & ellipsoid.holds(mask.shape, margin=0))
