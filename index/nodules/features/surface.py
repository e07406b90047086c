"""The smoothed surface, and the spikes and hollows on it.

Sharpness is measured by *fill*: the share of a Gaussian ball around a surface point that lies in
the nodule. It is a half on a flat, more in a hollow, and w / 4 pi at a tip of solid angle w.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import ndtri

from index.nodules.features.views import Cube, Floats, along_axes, gaussian_weights, quantiles

_BALL_SIGMA_MM = 1.5
_TIP_FILL = 0.55  # of the surface's median fill, so that a small ball is not one big tip
_BASE_FILL = 0.8
_WIDE_SIGMA_MM = 2.5
_HOLLOW_CURVATURE = -0.02  # per mm; below zero by the ripple that voxels leave on a flat
_TOUCHING = np.ones((3, 3, 3), bool)


@dataclass(frozen=True, eq=False)
class Surface:
    """The vertices of the interpolated mask's mesh: one on each grid edge that leaves it."""

    points_zyx_mm: Floats  # three rows, from the centre of the bounding box
    normals_zyx: Floats  # three rows, outward
    areas: Floats  # the share of the surface that each vertex stands for
    fill: Floats
    curvature: Floats  # mean curvature per mm, positive where convex
    voxels: NDArray[np.intp]  # flat index in the cube of each edge's inner end

    @classmethod
    def of(cls, cube: Cube) -> "Surface":
        shape = cube.share.shape
        strides = np.array(cube.mask.strides)
        inside, share = cube.mask.ravel(), cube.share.ravel()
        edges = [np.flatnonzero(inside[:-stride] != inside[stride:]) for stride in strides]
        axis = np.repeat(np.arange(3), [len(along) for along in edges])
        low = np.concatenate(edges)
        high = low + strides[axis]
        vertex = np.arange(len(low))
        crossing = (cube.level - share[low]) / (share[high] - share[low])
        points = np.array(np.unravel_index(low, shape)) - (np.array(shape)[:, None] - 1) / 2
        points[axis, vertex] += crossing

        def fill_at(sigma_mm: float) -> tuple[Floats, Floats]:
            blur = [gaussian_weights(size, sigma_mm / cube.step_mm) for size in shape]
            blurred = along_axes(cube.share, blur).ravel()
            return blurred, blurred[low] + crossing * (blurred[high] - blurred[low])

        filled, fill = fill_at(_BALL_SIGMA_MM)
        # A blur of sigma moves a surface of curvature H inward by H sigma². Comparing two blurs
        # cancels the distance by which a vertex misses the true surface.
        depth_mm = _BALL_SIGMA_MM * ndtri(fill.clip(1e-6, 0.999))
        wide_depth_mm = _WIDE_SIGMA_MM * ndtri(fill_at(_WIDE_SIGMA_MM)[1].clip(1e-6, 0.999))
        curvature = (depth_mm - wide_depth_mm) / (_WIDE_SIGMA_MM**2 - _BALL_SIGMA_MM**2)

        inner = np.where(inside[low], low, high)
        normals = filled[inner - strides[:, None]] - filled[inner + strides[:, None]]
        # The edge's own direction decides where the slope vanishes, as on a single voxel.
        normals[axis, vertex] += np.where(inside[low], 1e-3, -1e-3)
        normals /= np.sqrt((normals**2).sum(axis=0))
        areas = np.abs(normals[axis, vertex])
        return cls(points * cube.step_mm, normals, areas / areas.sum(), fill, curvature, inner)


def relief(cube: Cube, surface: Surface) -> dict[str, float]:
    """Spiculation is the sum over spikes of h exp(-w), for height h and tip solid angle w.

    Lobulation is the concave share of the surface, leaving out the spikes and their feet.
    """
    spiculation, near_spike = _spikes(cube, surface)
    body = np.where(near_spike, 0, surface.areas)
    lobulation = body @ (surface.curvature < _HOLLOW_CURVATURE) / max(body.sum(), 1e-9)
    return {"spiculation": spiculation, "lobulation": float(lobulation)}


def _spikes(cube: Cube, surface: Surface) -> tuple[float, NDArray[np.bool_]]:
    """A spike is a connected, clearly convex patch that holds a strongly convex tip."""
    fill = surface.fill
    (usual,) = quantiles(fill, (0.5,))
    if fill.min() >= _TIP_FILL * usual:
        return 0.0, np.zeros(len(fill), bool)
    convex = np.flatnonzero(fill < _BASE_FILL * usual)
    convex = convex[np.argsort(fill[convex])]
    marked = np.zeros(cube.mask.shape, bool)
    marked.ravel()[surface.voxels[convex]] = True
    patches = ndimage.label(marked, _TOUCHING)[0].ravel()[surface.voxels[convex]] - 1
    tips = convex[np.unique(patches, return_index=True)[1]]
    from_tip = surface.points_zyx_mm[:, convex] - surface.points_zyx_mm[:, tips[patches]]
    heights_mm = np.zeros(len(tips))
    np.maximum.at(heights_mm, patches, np.sqrt((from_tip**2).sum(axis=0)))
    is_spike = fill[tips] < _TIP_FILL * usual

    marked.ravel()[surface.voxels[convex[~is_spike[patches]]]] = False
    feet = [(gaussian_weights(size, 1) > 1e-2).astype(np.float32) for size in cube.share.shape]
    near_spike = along_axes(marked.astype(np.float32), feet).ravel()[surface.voxels] > 0
    return float((heights_mm * np.exp(-4 * np.pi * fill[tips]))[is_spike].sum()), near_spike
