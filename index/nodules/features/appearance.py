"""What readers look at and the paper leaves out: density, calcium and edge."""

import numpy as np
from scipy import ndimage

from index.nodules.features.margin import profiles_hu
from index.nodules.features.surface import Surface
from index.nodules.features.views import Slab, quantiles

_SOLID_HU, _GLASS_HU, _CALCIUM_HU = -300, -600, 200
_PROFILE_MM = np.array([-2.0, -1.0, 0.0, 1.0, 2.0, 3.0])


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
    radius, curvature = radii @ surface.areas, surface.curvature @ surface.areas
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
        "curvature_mean": curvature,
        "curvature_sd": np.sqrt((surface.curvature - curvature) ** 2 @ surface.areas),
    }


def density_shape(slab: Slab) -> dict[str, float]:
    """Size and shape with each voxel weighted by its density, which an outline's errors move less.

    The weight runs from 0 at the surrounding lung to 1 at the nodule's own density, over the mask
    widened in plane by a pixel. Axes are four standard deviations long.
    """
    near = ndimage.binary_dilation(slab.mask, np.ones((1, 3, 3), bool))
    (lung,), (dense,) = quantiles(slab.hu[~near], (0.2,)), quantiles(slab.hu[slab.mask], (0.9,))
    contrast = max(min(dense, 100) - lung, 100)
    weights = (((slab.hu - lung) / contrast).clip(0, 1) + 1e-6) * near
    spacing = slab.spacing_zyx_mm
    points_mm = np.array(np.nonzero(near)) * spacing[:, None]
    spread = np.cov(points_mm, aweights=weights[near], ddof=0) + np.diag(spacing**2 / 12)
    least, minor, major = 4 * np.sqrt(np.linalg.eigvalsh(spread))
    narrow, wide = 4 * np.sqrt(np.linalg.eigvalsh(spread[1:, 1:]))
    areas = weights.sum(axis=(1, 2)) * spacing[1] * spacing[2]
    perimeters = sum(
        np.abs(np.diff(weights, axis=axis)).sum(axis=(1, 2)) * spacing[3 - axis] for axis in (1, 2)
    )
    return {
        "lung_hu": lung,
        "lung_contrast": contrast,
        "dense_volume": areas.sum() * spacing[0],
        "dense_area": areas.max(),
        "dense_major": major,
        "dense_minor": minor,
        "dense_least": least,
        "dense_flatness": least / major,
        "dense_elongation_2d": narrow / wide,
        "dense_tallness": 4 * np.sqrt(spread[0, 0]) / wide,
        "dense_raggedness": np.sum(perimeters**2) / areas.sum(),
    }
