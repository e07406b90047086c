"""What readers look at and the paper leaves out: density, calcium, edge and surroundings."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from index.nodules.features.margin import profiles_hu
from index.nodules.features.surface import Surface
from index.nodules.features.views import SURROUND_MM, Floats, Slab, quantiles

_SOLID_HU, _GLASS_HU, _CALCIUM_HU = -300, -600, 200
_PROFILE_MM = np.array([-2.0, -1.0, 0.0, 1.0, 2.0, 3.0])
_RINGS_MM = {"rim": (0.0, 1.5), "near": (1.5, 3.5), "far": (3.5, SURROUND_MM)}


def attenuation(slab: Slab) -> dict[str, float]:
    """Statistics of the nodule's voxels, and of its core.

    The core is the deeper half of the biggest slice, which partial volume touches least. Mass is
    the sum of (HU + 1000) / 1000 times the voxel's volume, in mg.
    """
    hu = slab.hu[slab.mask].astype(float)
    voxel_mm3 = float(slab.spacing_zyx_mm.prod())
    p10, p25, median, p75, p90, highest = quantiles(hu, (0.1, 0.25, 0.5, 0.75, 0.9, 1))
    mean, deviation = hu.mean(), hu.std()
    depth_mm = ndimage.distance_transform_edt(slab.mask[slab.biggest], slab.spacing_zyx_mm[1:])
    core = slab.hu[slab.biggest][depth_mm > 0.501 * depth_mm.max()]
    return {
        "hu_mean": mean,
        "hu_sd": deviation,
        "hu_skewness": np.mean(((hu - mean) / max(deviation, 1.0)) ** 3),
        "hu_p10": p10,
        "hu_p25": p25,
        "hu_median": median,
        "hu_p75": p75,
        "hu_p90": p90,
        "hu_max": highest,
        "core_mean": core.mean(),
        "core_sd": core.std(),
        "core_min": core.min(),
        "core_depth": depth_mm.max(),
        "glass_share": np.mean(hu < _GLASS_HU),
        "solid_share": np.mean(hu > _SOLID_HU),
        "calcium_share": np.mean(hu > _CALCIUM_HU),
        "core_calcium_share": np.mean(core > _CALCIUM_HU),
        "solid_volume": np.count_nonzero(hu > _SOLID_HU) * voxel_mm3,
        "mass": np.maximum(hu + 1000, 0).sum() / 1000 * voxel_mm3,
    }


def edge(slab: Slab, surface: Surface) -> dict[str, float]:
    """The median profile across the margin, how steep it is, and how uneven the surface is.

    Steepness is the share of the fall from 2 mm inside to 3 mm outside that the steepest
    millimetre takes. Contact is the share of profiles that meet solid tissue 2 mm outside.
    """
    profiles = profiles_hu(slab, surface, _PROFILE_MM)
    median = np.median(profiles, axis=1)
    falls = (profiles[:-1] - profiles[1:]).max(axis=0)
    soft, usual, sharp = quantiles(falls, (0.2, 0.5, 0.8))
    contrast = max(float(median.max() - median.min()), 50.0)
    points = surface.points_zyx_mm
    radii = np.linalg.norm(points - (points @ surface.areas)[:, None], axis=0)
    radius, fill = radii @ surface.areas, surface.fill @ surface.areas
    return {
        "edge_inside": median[1],
        "edge_middle": median[2],
        "edge_outside": median[3],
        "edge_beyond": median[4],
        "edge_fall_soft": soft,
        "edge_fall": usual,
        "edge_fall_sharp": sharp,
        "edge_steepness": usual / contrast,
        "edge_halo": (median[3] - median[5]) / contrast,
        "contact_share": np.mean(profiles[4] > _SOLID_HU),
        "radius_variation": np.sqrt((radii - radius) ** 2 @ surface.areas) / radius,
        "fill_mean": fill,
        "fill_sd": np.sqrt((surface.fill - fill) ** 2 @ surface.areas),
    }


def surroundings(slab: Slab) -> dict[str, float]:
    """Three rings around the nodule, slice by slice: their density, and the strands in them.

    A strand that leaves the nodule makes gradients that run along the ring. `strands` is their
    root mean square in aerated lung, in HU/mm, and `radiance` their share of all gradient there.
    """
    spacing_y, spacing_x = slab.spacing_zyx_mm[1:].tolist()
    areas = slab.mask.sum(axis=(1, 2))
    middle = areas >= 0.3 * areas.max()
    hu, mask = slab.hu[middle], slab.mask[middle]
    away_mm = np.array(
        [ndimage.distance_transform_edt(~plane, (spacing_y, spacing_x)) for plane in mask]
    )
    slope_y, slope_x = np.gradient(hu, spacing_y, spacing_x, axis=(1, 2))
    out_y, out_x = np.gradient(away_mm, spacing_y, spacing_x, axis=(1, 2))
    along, total = (slope_y * out_x - slope_x * out_y) ** 2, slope_y**2 + slope_x**2
    features: dict[str, float] = {}
    for name, (inner_mm, outer_mm) in _RINGS_MM.items():
        ring = (away_mm > inner_mm) & (away_mm <= outer_mm)
        values = hu[ring] if ring.any() else hu[~mask]  # pixels wider than the ring
        dark, median, bright = quantiles(values, (0.1, 0.5, 0.9))
        lung = ring & (hu < _SOLID_HU)
        features |= {
            f"{name}_p10": dark,
            f"{name}_median": median,
            f"{name}_p90": bright,
            f"{name}_solid_share": float(np.mean(values > _SOLID_HU)),
            f"{name}_strands": _mean(along, lung) ** 0.5,
            f"{name}_radiance": _mean(along, lung) / max(_mean(total, lung), 1.0),
        }
    return features


def _mean(values: Floats, where: NDArray[np.bool_]) -> float:
    return float(values[where].mean()) if where.any() else 0.0
