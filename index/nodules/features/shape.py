"""Size and shape, in three dimensions and on the biggest slice."""

from math import cbrt, pi, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull
from skimage.measure import find_contours

from index.nodules.features import mesh
from index.nodules.features.views import Floats, Slab, gaussian_weights

_OUTLINE_BLUR_PIXELS = 0.7


def shape_3d(slab: Slab, volume_mm3: float) -> dict[str, float]:
    """The IBSI's definitions, with A and V the area and volume of the mesh.

    Sphericity is (36 pi V²)^(1/3) / A. `volume` counts voxels, and the equivalent diameter is
    (6 volume / pi)^(1/3). Solidity is V over the volume of the convex hull.
    """
    mask = slab.mask[slab.box]
    area, mesh_volume = mesh.area_and_volume(mask, slab.spacing_zyx_mm)
    convex_area, convex_volume = mesh.convex_area_and_volume(mask, slab.spacing_zyx_mm)
    major, minor, least = axis_lengths_mm(mask, slab.spacing_zyx_mm)
    return {
        "sphericity": cbrt(36 * pi * mesh_volume**2) / area,
        "volume": volume_mm3,
        "equivalent_diameter_3d": cbrt(6 * volume_mm3 / pi),
        "surface_area": area,
        "convex_surface_area": convex_area,
        "major_axis_3d": major,
        "minor_axis_3d": minor,
        "least_axis_3d": least,
        "solidity_3d": mesh_volume / convex_volume,
        "convexity_3d": convex_area / area,
        "elongation_3d": _ratio(minor, major),
        "flatness_3d": _ratio(least, major),
    }


def shape_2d(slab: Slab) -> dict[str, float]:
    """From one sub-pixel outline, of area A and length P, and its convex hull, Ac and Pc.

    Circularity is 4 pi A / Pc², roughness 1 - Pc / P, compactness P² / (4 pi A), the equivalent
    diameter (4 A / pi)^(1/2) and solidity A / Ac.
    """
    mask, spacing_yx_mm = slab.mask[slab.biggest], slab.spacing_zyx_mm[1:]
    area, perimeter, outline = _outline(mask, spacing_yx_mm)
    hull = ConvexHull(outline)
    convex_area, convex_perimeter = hull.volume, hull.area
    major, minor = axis_lengths_mm(mask, spacing_yx_mm)
    return {
        "area": area,
        "convex_area": convex_area,
        "circularity": 4 * pi * area / convex_perimeter**2,
        "perimeter": perimeter,
        "convex_perimeter": convex_perimeter,
        "roughness": 1 - convex_perimeter / perimeter,
        "equivalent_diameter_2d": sqrt(4 * area / pi),
        "major_axis_2d": major,
        "minor_axis_2d": minor,
        "compactness": perimeter**2 / (4 * pi * area),
        "solidity_2d": area / convex_area,
        "elongation_2d": _ratio(minor, major),
    }


def axis_lengths_mm(mask: NDArray[np.bool_], spacing_mm: Floats) -> list[float]:
    """4 sqrt(eigenvalue) of the covariance of the voxel centres, longest first."""
    index = np.array(np.unravel_index(np.flatnonzero(mask), mask.shape), float)
    index -= index.mean(axis=1, keepdims=True)
    covariance = index @ index.T * np.outer(spacing_mm, spacing_mm) / max(index.shape[1] - 1, 1)
    return [4 * sqrt(max(value, 0)) for value in np.linalg.eigvalsh(covariance)[::-1].tolist()]


def _ratio(shorter: float, longer: float) -> float:
    return shorter / longer if longer else 1.0


def _outline(mask: NDArray[np.bool_], spacing_yx_mm: Floats) -> tuple[float, float, Floats]:
    """Area, length and points of the half-height contour around the largest part, holes filled.

    The slight blur takes out the pixels' stairs, which would make a disc's outline 5% too long.
    """
    for_y, for_x = (gaussian_weights(size, _OUTLINE_BLUR_PIXELS) for size in mask.shape)
    blurred = for_y @ mask @ for_x
    contours = [line * spacing_yx_mm for line in find_contours(blurred, 0.499 * blurred.max())]
    areas = [abs(yx[:-1, 0] @ yx[1:, 1] - yx[1:, 0] @ yx[:-1, 1]) / 2 for yx in contours]
    outline = contours[areas.index(max(areas))]
    return float(max(areas)), float(np.hypot(*(outline[1:] - outline[:-1]).T).sum()), outline
