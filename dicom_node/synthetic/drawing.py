"""The two shapes that the phantoms are made of, with soft edges as a scanner gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Axes = Sequence[NDArray[np.float32]]
"""The rising coordinates along each axis of an array."""


def ellipsoid(axes: Axes, centre: Sequence[float], radii: Sequence[float]) -> NDArray[Any]:
    """1 inside and 0 outside, with an edge about one step of the last axis wide."""
    scaled = [(axis - c) / r for axis, c, r in zip(axes, centre, radii, strict=True)]
    depth = (1 - np.sqrt(sum(part**2 for part in np.ix_(*scaled)))) * min(radii)
    return np.clip(0.5 + depth / (axes[-1][1] - axes[-1][0]), 0, 1)


def draw_rod(
    canvas: NDArray[Any],
    axes: Axes,
    ends: Sequence[ArrayLike],
    radii: tuple[float, float],
    density: float = 1.0,
) -> None:
    """Raise the canvas to `density` in a rod with round ends, whose radius tapers between them."""
    start, stop = np.asarray(ends, dtype=float)
    edge = 1.3 * float(axes[-1][1] - axes[-1][0])
    reach = max(radii) + edge
    box = tuple(
        slice(*np.searchsorted(axis, (min(a, b) - reach, max(a, b) + reach)))
        for axis, a, b in zip(axes, start, stop, strict=True)
    )
    points = np.meshgrid(*(axis[part] for axis, part in zip(axes, box, strict=True)), indexing="ij")
    offsets, direction = np.stack(points, axis=-1) - start, stop - start
    along = np.clip(offsets @ direction / max(direction @ direction, 1e-9), 0, 1)
    distance = np.linalg.norm(offsets - along[..., None] * direction, axis=-1)
    depth = radii[0] + (radii[1] - radii[0]) * along - distance
    canvas[box] = np.maximum(canvas[box], density * np.clip(0.5 + depth / edge, 0, 1))
