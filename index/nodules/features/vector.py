"""A nodule's features, gathered into its descriptor."""

import numpy as np
from numpy.typing import NDArray

from index.nodules.features import appearance, cooccurrence, margin, rings, shape, texture
from index.nodules.features.names import NAMES, PAPER
from index.nodules.features.surface import Surface, relief
from index.nodules.features.views import Cube, Slab
from index.nodules.nodule import Nodule


def feature_vector(nodule: Nodule) -> NDArray[np.float32]:
    """Every feature, in the order of `NAMES`."""
    features, slab, surface = _measure(nodule)
    features |= appearance.attenuation(slab)
    features |= appearance.edge(slab, surface)
    features |= appearance.density_shape(slab)
    features |= rings.ring_spectra(slab) | rings.nearby_lung(slab) | rings.surroundings(nodule)
    return np.array([features[name] for name in NAMES], np.float32)


def paper_features(nodule: Nodule) -> dict[str, float]:
    """The paper's 60 alone."""
    features, _, _ = _measure(nodule)
    return {name: features[name] for name in PAPER}


def _measure(nodule: Nodule) -> tuple[dict[str, float], Slab, Surface]:
    slab = Slab.of(nodule)
    cube = Cube.of(slab)
    surface = Surface.of(cube)
    features = (
        shape.shape_3d(slab, nodule.volume_mm3)
        | relief(cube, surface)
        | margin.sharpness(slab, surface)
        | cooccurrence.haralick_3d(cube)
        | shape.shape_2d(slab)
        | cooccurrence.haralick_2d(slab)
        | texture.gabor(slab)
        | texture.oriented_gradients(slab)
    )
    return features, slab, surface
