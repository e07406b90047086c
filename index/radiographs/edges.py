"""Histograms of edge directions, at two scales."""

import numpy as np
from index.radiographs.picture import resized


def cells(square, n, bins, signed):
    dy, dx = np.gradient(square)
    mag = np.sqrt(dx * dx + dy * dy)
    pos = np.arctan2(dy, dx) * (bins / (2 * np.pi if signed else np.pi))
    d = np.abs(
        (pos[None] - np.arange(bins, dtype=np.float32)[:, None, None] + bins / 2) % bins - bins / 2
    )
    return pool(np.maximum(0, 1 - d) * mag, n)


def pool(ch, n):
    s = ch.shape[-1]
    w = np.maximum(
        0, 1 - np.abs((np.arange(s) + 0.5) * n / s - 0.5 - np.arange(n)[:, None])
    ).astype(np.float32)
    w /= w.sum(1, keepdims=True)
    return w @ ch @ w.T


def edges(subject):
    h = cells(resized(subject, 128), 8, 12, False)
    e = h.sum(0)
    return np.sqrt(h / (e + e.mean())).ravel()
