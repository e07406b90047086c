"""Histograms of edge directions that are the same for a left and a right limb."""

import numpy as np
from numpy.typing import NDArray

from index.radiographs.picture import resized

DIRECTIONS = 16  # round the whole circle, so the two sides of a bone differ
GRIDS = ((64, 6), (128, 4))  # pixels and cells a side: outlines closely placed, and fine edges


def edges(picture: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each cell and its mirror image, the sum of their histograms and the size of the gap.

    Both are centred, so that their signs make a barcode even before any training.
    """
    parts = []
    for side_px, cells in GRIDS:
        histograms = _histograms(resized(picture, side_px), cells)
        mirrored = histograms[DIRECTIONS // 2 - np.arange(DIRECTIONS), :, ::-1]
        left, right = histograms[..., : cells // 2], mirrored[..., : cells // 2]
        parts += [left + right, np.abs(left - right)]
    return np.concatenate([(part - part.mean()).ravel() for part in parts])


def _histograms(square: NDArray[np.float32], cells: int) -> NDArray[np.float32]:
    """(direction, row, column). A gradient is shared between the nearest directions and cells."""
    down, across = (slope.ravel() for slope in np.gradient(square))
    strength = np.sqrt(down**2 + across**2)
    direction = np.arctan2(down, across) * (DIRECTIONS / (2 * np.pi))
    lower = np.floor(direction)
    upper_share = (direction - lower) * strength
    planes = np.zeros((DIRECTIONS, square.size), np.float32)
    plane, pixel = lower.astype(np.intp), np.arange(square.size)
    planes[plane, pixel], planes[plane + 1, pixel] = strength - upper_share, upper_share

    place = (np.arange(len(square)) + 0.5) * cells / len(square) - 0.5
    pooling = np.maximum(0, 1 - np.abs(place - np.arange(cells)[:, None])).astype(np.float32)
    pooling /= pooling.sum(axis=1, keepdims=True)
    histograms = pooling @ planes.reshape(DIRECTIONS, *square.shape) @ pooling.T
    # Adding the mean keeps a cell of empty film from being raised to the contrast of bone.
    totals = histograms.sum(axis=0)
    return np.sqrt(histograms / (totals + totals.mean() + 1e-9))
