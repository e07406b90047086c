"""Drawn nodules, which keep the network sane on contrasts and grids that no patient here has."""

import numpy as np
from scipy import ndimage

from index.volume import Volume
from training.segmenter.examples import Outlined


def draw_phantom(rng: np.random.Generator) -> Outlined:
    """An ellipsoid in uniform lung, at times with a vessel through it or a wall against it."""
    spacing_mm = np.array([rng.choice([1.0, 1.25, 2.0, 2.5]), *[rng.uniform(0.6, 1.0)] * 2])
    radius_mm = rng.uniform(1.6, 4.2) ** 2
    half = np.ceil((1.3 * radius_mm + 14) / spacing_mm).astype(int)
    zyx = (np.moveaxis(np.indices(2 * half), 0, -1) - half + rng.random(3)) * spacing_mm
    along, across = np.linalg.qr(rng.normal(size=(3, 2)))[0].T
    nodule = np.linalg.norm(zyx / rng.uniform(0.85, 1.15, 3), axis=-1) <= radius_mm
    lung_hu = rng.uniform(-1024, -780)
    hu = np.where(
        nodule, rng.choice([lung_hu + rng.uniform(90, 500), *rng.normal(30, 50, 2)]), lung_hu
    )
    if rng.random() < 0.3:
        hu[np.linalg.norm(np.cross(zyx, along), axis=-1) < min(0.3 * radius_mm, 2.5)] = 40
    if rng.random() < 0.25:
        wall = zyx @ across > rng.uniform(0.3, 1.2) * radius_mm
        hu[wall], nodule[wall] = 40, False
    hu = ndimage.gaussian_filter(hu, rng.uniform(0, 0.7))
    hu += rng.normal(0, rng.choice([0, 10, 30]), hu.shape)
    affine = np.eye(4)
    affine[:3, :3] = np.diag(spacing_mm)[::-1]
    return Outlined("", Volume(hu.astype(np.int16), affine), Volume(nodule, affine))
