"""The ellipsoid that stands for a nodule while pleura and vessels still cling to it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from index.nodules.segment.window import Floats, Mask

_RAYS = 200


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """In samples of an isotropic window. The columns of `axes` are its principal directions."""

    centre: Floats
    axes: Floats
    radii: Floats

    def holds(self, shape: tuple[int, ...], margin: float) -> Mask:
        """The samples inside it once every radius has grown by `margin`."""
        offsets = np.moveaxis(np.indices(shape, np.float32), 0, -1) - self.centre
        return (np.square(offsets @ (self.axes / (self.radii + margin)))).sum(axis=-1) <= 1


def fit_ellipsoid(mask: Mask, seed: Floats) -> Ellipsoid:
    """Fit the points where rays from the seed leave the mask, and again from their centre.

    Rays that run on along a vessel or into the chest wall are cut back to the typical length.
    """
    centre = seed
    for _ in range(6):
        ends = _ray_ends(mask, centre)
        moved = ends.mean(axis=0)
        inside = ndimage.map_coordinates(mask, moved[:, None], order=0)[0]
        if not inside or np.linalg.norm(moved - centre) < 0.5:
            break
        centre = moved
    # Points spread over a sphere of radius r have a variance of r² / 3 along any axis.
    variances, axes = np.linalg.eigh(np.cov(ends.T))
    return Ellipsoid(centre, axes, np.sqrt(3 * variances.clip(0.1)))


def _ray_ends(mask: Mask, origin: Floats) -> Floats:
    heights = np.linspace(-1, 1, 2 * _RAYS + 1)[1::2]
    turns = np.arange(_RAYS) * np.pi * (3 - np.sqrt(5))
    rings = np.sqrt(1 - heights**2)
    directions = np.column_stack([heights, rings * np.sin(turns), rings * np.cos(turns)])
    lengths = np.arange(0.5, max(mask.shape), 0.5)
    points = origin[:, None, None] + directions.T[:, :, None] * lengths
    inside = ndimage.map_coordinates(mask, points, order=0, mode="nearest")
    ended = ~inside.all(axis=1)
    reach = np.where(ended, lengths[inside.argmin(axis=1)], lengths[-1])
    typical = np.median(reach[ended]) if ended.any() else max(mask.shape) / 4
    return origin + directions * np.minimum(reach, 1.4 * typical)[:, None]
