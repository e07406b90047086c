"""Measures of a mask's marching-cubes mesh, as the IBSI defines it, without building the mesh.

On a binary mask the triangles in a cell depend only on which of its eight corners are inside, so
counting the 256 kinds of cell is enough.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull
from skimage.measure import marching_cubes

from index.nodules.features.views import Floats

_KINDS = 256


def padded(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    block = np.zeros([size + 2 for size in mask.shape], bool)
    block[1:-1, 1:-1, 1:-1] = mask
    return block


def area_and_volume(mask: NDArray[np.bool_], spacing_zyx_mm: Floats) -> tuple[float, float]:
    """In mm² and mm³. The volume is the flux of the field (z, 0, 0) through the triangles."""
    cells = padded(mask).view(np.uint8)
    cells = cells[:, :, :-1] + 2 * cells[:, :, 1:]
    cells = cells[:, :-1] + 4 * cells[:, 1:]
    cells = cells[:-1] + 16 * cells[1:]
    crossed = np.flatnonzero((cells != 0) & (cells != _KINDS - 1))
    kinds = cells.ravel()[crossed]
    counts = np.bincount(kinds, minlength=_KINDS)
    slice_sums = np.bincount(kinds, crossed // cells[0].size, _KINDS)

    kind, normal_zyx, centre_z = _triangles()
    voxel_mm3 = spacing_zyx_mm.prod()
    areas = np.sqrt(normal_zyx**2 @ (voxel_mm3 / spacing_zyx_mm) ** 2)
    flux = normal_zyx[:, 0] @ (slice_sums[kind] + counts[kind] * centre_z)
    return float(counts[kind] @ areas), float(abs(flux) * voxel_mm3)


def convex_area_and_volume(mask: NDArray[np.bool_], spacing_zyx_mm: Floats) -> tuple[float, float]:
    """Of the convex hull of the mesh, whose vertices are the centres of exposed voxel faces."""
    block = padded(mask)
    inside = block.ravel()
    strides = np.array(block.strides)
    # A voxel between two others, along an axis or a diagonal, carries no corner of the hull.
    exposed = np.flatnonzero(inside[1:-1] & ~(inside[:-2] & inside[2:])) + 1
    reach = LINES_ZYX @ strides
    between = inside[exposed + reach[:, None]] & inside[exposed - reach[:, None]]
    corners = exposed[~between.any(axis=0)]
    face, corner = np.nonzero(~inside[corners + (_FACES_ZYX @ strides)[:, None]])
    centres_zyx = np.transpose(np.unravel_index(corners[corner], block.shape))
    # Joggling (QJ) by 1e-10 spares Qhull from merging a lattice's many coplanar facets.
    hull = ConvexHull((centres_zyx + _FACES_ZYX[face] / 2) * spacing_zyx_mm, qhull_options="QJ")
    return hull.area, hull.volume


_FACES_ZYX = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
LINES_ZYX = np.indices((3, 3, 3)).reshape(3, -1).T[14:] - 1
"""The 13 axes through a voxel and two of its neighbours."""


@cache
def _triangles() -> tuple[NDArray[np.intp], Floats, Floats]:
    """For each triangle of each kind of cell: the kind, its area vector, and its centre's z."""
    corners = np.unpackbits(np.arange(_KINDS, dtype=np.uint8), bitorder="little")
    stack = corners.reshape(2 * _KINDS, 2, 2).astype(np.float32)
    vertices, faces, _, _ = marching_cubes(stack, 0.5, method="lorensen")
    first, second, third = vertices[faces].astype(float).transpose(1, 0, 2)
    cell, centre_z = np.divmod((first + second + third)[:, 0] / 3, 1)
    own = cell % 2 == 0  # odd cells are the gaps between one kind and the next
    normals = np.cross(second - first, third - first) / 2
    return (cell[own] // 2).astype(np.intp), normals[own], centre_z[own]
