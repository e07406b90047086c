"""Gabor responses and oriented gradients on the biggest slice."""

import numpy as np

from index.nodules.features.names import GABOR
from index.nodules.features.views import Floats, Slab

_REACH = 5  # pixels
_DY, _DX = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1)
_MAX_PIXELS = 4096
_HOG_BINS = 9
_HOG_CELL = 4  # pixels
_HOG_FLOOR_HU = 1.0


def _gabor_kernel(degrees: int, cycles_per_pixel: float) -> Floats:
    """exp(-r² / 2s²) cos(2 pi f u) / (2 pi s²), one octave wide, with its mean taken out."""
    sigma = 3 * np.sqrt(np.log(2) / 2) / (np.pi * cycles_per_pixel)
    along = _DX * np.cos(np.radians(degrees)) + _DY * np.sin(np.radians(degrees))
    envelope = np.exp(-(_DX**2 + _DY**2) / (2 * sigma**2)) / (2 * np.pi * sigma**2)
    kernel = envelope * np.cos(2 * np.pi * cycles_per_pixel * along)
    return kernel - envelope * kernel.sum() / envelope.sum()


_BANK = np.array([_gabor_kernel(*setting) for setting in GABOR.values()], np.float32)


def gabor(slab: Slab) -> dict[str, float]:
    """The standard deviation, over the nodule's pixels, of each filter's response."""
    hu = slab.hu[slab.biggest]
    inside = np.flatnonzero(slab.mask[slab.biggest])
    inside = inside[:: -(-len(inside) // _MAX_PIXELS)]
    responses = _BANK @ hu.ravel()[inside + (_DY * hu.shape[1] + _DX)[:, None]]
    return dict(zip(GABOR, responses.std(axis=1).tolist(), strict=True))


def oriented_gradients(slab: Slab) -> dict[str, float]:
    """Mean, deviation and variance of the HOG vector of the nodule's pixels.

    Each cell of 4 by 4 pixels sums gradient lengths in 9 bins of unsigned direction, and is scaled
    to unit length. Cells start at the corner of the nodule's bounding box.
    """
    hu = slab.hu[slab.biggest]
    y, x = np.nonzero(slab.mask[slab.biggest])
    along_y, along_x = hu[y + 1, x] - hu[y - 1, x], hu[y, x + 1] - hu[y, x - 1]
    turns = np.arctan2(along_y, along_x, dtype=float) / np.pi
    bins = (turns * _HOG_BINS + _HOG_BINS + 1e-9).astype(np.intp) % _HOG_BINS
    column = (x - x.min()) // _HOG_CELL
    cells = (y - y[0]) // _HOG_CELL * (column.max() + 1) + column
    pixels = np.bincount(cells)
    sums = np.bincount(
        cells * _HOG_BINS + bins, np.hypot(along_y, along_x), len(pixels) * _HOG_BINS
    )
    histograms = sums.reshape(-1, _HOG_BINS)[pixels > 0]
    vector = histograms / np.sqrt((histograms**2).sum(axis=1, keepdims=True) + _HOG_FLOOR_HU**2)
    variance = float(vector.var())
    return {"hog_mean": float(vector.mean()), "hog_sd": variance**0.5, "hog_variance": variance}
