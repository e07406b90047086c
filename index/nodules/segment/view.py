"""What the network sees, in training and in use: one window, zoomed to fit the nodule."""

import numpy as np
from numpy.typing import ArrayLike

from index.nodules.segment.window import Floats

SHAPE = (12, 32, 32)
CHANNELS = 5
LUNG_HU = -850.0
"""Stands in for what was not scanned."""
SMALLEST_EXTENT_MM = (3.0, 3.0, 3.0)
FIRST_EXTENT_MM = (18.0, 24.0, 24.0)
"""The size that is assumed until the nodule has been seen."""

_FILL = np.array([0.75, 0.66, 0.66])
"""The share of the window that a nodule may span."""
_STEPS_MM = 0.7 * 1.35 ** np.arange(11)
_FINEST_ACROSS_MM = 1.0
_NATIVE = 1.3
"""A stride below this is not worth the blur of resampling."""

_RADIUS = np.sqrt(
    sum(np.square(np.meshgrid(*(np.linspace(-1, 1, n) for n in SHAPE), indexing="ij")))
)


def stride_for(extent_zyx_mm: ArrayLike, spacing_zyx_mm: Floats) -> Floats:
    """Voxels per sample for a nodule of that extent: the scan's own voxels wherever it fits.

    Zoom comes in a few levels, so that nearly equal extents get the very same window.
    """
    needed_mm = np.asarray(extent_zyx_mm) / (_FILL * SHAPE)
    in_plane_mm = _level(needed_mm[1:].max())
    across_mm = max(_level(needed_mm[0]), in_plane_mm, _FINEST_ACROSS_MM)
    stride = np.array([across_mm, in_plane_mm, in_plane_mm]) / spacing_zyx_mm
    return np.where(stride < _NATIVE, 1.0, stride)


def encode(hu: Floats, step_zyx_mm: Floats) -> Floats:
    """Channels first: tissue, faint opacity, distance from the centre, and the two scales."""
    channels = np.empty((CHANNELS, *SHAPE), np.float32)
    channels[0] = (hu.clip(-1024, 400) + 500) / 400
    channels[1] = (hu.clip(-1024, -450) + 750) / 150
    channels[2] = 2 * np.exp(-3 * _RADIUS)
    # No training nodule is seen more coarsely than this, so a mass passes for a large nodule.
    channels[3] = np.log(np.clip(step_zyx_mm[0], 0.7, 5.0) / 2)
    channels[4] = np.log(np.clip(step_zyx_mm[1:].mean(), 0.5, 1.8))
    return channels


def _level(step_mm: float) -> float:
    return float(_STEPS_MM[np.searchsorted(_STEPS_MM[:-1], step_mm)])
