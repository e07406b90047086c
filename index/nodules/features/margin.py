"""How sharply the nodule ends."""

import numpy as np
from scipy import ndimage

from index.nodules.features.surface import Surface
from index.nodules.features.views import Floats, Slab, quantiles

_DEPTHS_MM = np.array([1.0, 2.0, 3.0])
_AIR_TO_WATER = float(np.mean(1000 / (2 * _DEPTHS_MM)))
_MAX_POINTS = 500
_MAX_NORMAL_Z = 0.7


def profiles_hu(slab: Slab, surface: Surface, offsets_mm: Floats) -> Floats:
    """Attenuation along the outward normals: a row per offset, and a column per surface point.

    Points that face up or down are left out, since their profiles leave the nodule's slices.
    """
    steepness = np.abs(surface.normals_zyx[0])
    sideways = np.flatnonzero(steepness <= max(_MAX_NORMAL_Z, steepness.min()))
    chosen = sideways[:: -(-len(sideways) // _MAX_POINTS)]
    spacing = slab.spacing_zyx_mm[:, None]
    centre = (np.array(slab.hu.shape)[:, None] - 1) / 2
    start = surface.points_zyx_mm[:, chosen] / spacing + centre
    per_mm = surface.normals_zyx[:, chosen] / spacing
    where = start[:, None] + per_mm[:, None] * offsets_mm[:, None]
    return ndimage.map_coordinates(slab.hu, where, order=1, mode="nearest")


def sharpness(slab: Slab, surface: Surface) -> dict[str, float]:
    """At each point g is the mean of (inside - outside) / distance over three pairs of samples.

    Acutance is the root mean square of g, over that of a perfect step from air to water. HSAG,
    the histogram spread of averaged gradients, is the interquartile distance of g over its range.
    """
    samples = profiles_hu(slab, surface, np.concatenate([-_DEPTHS_MM, _DEPTHS_MM]))
    inside, outside = samples.reshape(2, len(_DEPTHS_MM), -1)
    gradients = 1 / (2 * _DEPTHS_MM * len(_DEPTHS_MM)) @ (inside - outside)
    least, lower, upper, most = quantiles(gradients, (0, 0.25, 0.75, 1))
    return {
        "hsag": (upper - lower) / max(most - least, 1.0),
        "acutance": float(np.sqrt(gradients @ gradients / len(gradients))) / _AIR_TO_WATER,
    }
