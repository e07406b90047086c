"""What a click means."""

import numpy as np
from scipy import ndimage

from index.errors import InputError
from index.nodules.segment.window import Window, fill_holes
from index.volume import Point, Volume, as_point

NEAR_MM = 5.0


def locate(scan: Volume, seed_mm: Point) -> Point:
    """The seed if it is on tissue, and otherwise the densest point near it."""
    window = Window.cube(scan, seed_mm, 20.0, 1.0)
    hu = ndimage.gaussian_filter(window.sample(), 0.8)
    distance_mm = window.distance_mm(seed_mm)
    tissue = fill_holes(hu > np.clip(np.percentile(hu, 20) + 80, -850, -700))
    if tissue.flat[distance_mm.argmin()]:
        return seed_mm
    near = tissue & (distance_mm <= distance_mm.min() + NEAR_MM + 1)
    if not near.any():
        raise InputError("the seed is in empty air: no nodule within 5 mm")
    return as_point(window.to_patient(np.argwhere(near)[hu[near].argmax()]))
