"""Haralick's texture features, as the IBSI defines them."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from index.nodules.features.mesh import LINES_ZYX
from index.nodules.features.views import Cube, Floats, Slab

LEVELS = 32
_LOWEST_HU, _LEVEL_HU = -1000, 50

# The axes of the face and edge neighbours.
_DIRECTIONS_ZYX = LINES_ZYX[(LINES_ZYX == 0).any(axis=1)]
_OFFSETS_YX = np.array(
    [(y * far, x * far) for y, x in [(0, 1), (1, 1), (1, 0), (1, -1)] for far in (1, 2, 3, 4)]
)

# A symmetric matrix is kept as its upper triangle, with both orders of a pair in one cell.
_I, _J = np.triu_indices(LEVELS)
_CELL = np.full((LEVELS + 1, LEVELS + 1), len(_I))
_CELL[_I + 1, _J + 1] = _CELL[_J + 1, _I + 1] = np.arange(len(_I))
_ORDERS = np.where(_I == _J, 1.0, 2.0)
_GREYS, _SUMS, _GAPS = np.arange(1.0, LEVELS + 1), np.arange(2.0, 2 * LEVELS + 1), np.arange(LEVELS)
_MARGINALS = np.hstack(
    [
        (np.eye(LEVELS)[_I] + np.eye(LEVELS)[_J]) / 2,
        np.eye(2 * LEVELS - 1)[_I + _J],
        np.eye(LEVELS)[_J - _I],
    ],
    dtype=np.float32,  # exact for counts
)


def haralick_3d(cube: Cube) -> dict[str, float]:
    """The mean and the range of each feature over nine directions."""
    names, values = haralick(grey_levels(cube.hu, cube.mask), _DIRECTIONS_ZYX)
    means, ranges = values.mean(axis=1).tolist(), np.ptp(values, axis=1).tolist()
    return {f"mean_{name}_3d": mean for name, mean in zip(names, means, strict=True)} | {
        f"range_{name}_3d": spread for name, spread in zip(names, ranges, strict=True)
    }


def haralick_2d(slab: Slab) -> dict[str, float]:
    """On the biggest slice, the mean over four directions and distances of 1 to 4 pixels."""
    levels = grey_levels(slab.hu[slab.biggest], slab.mask[slab.biggest])
    names, values = haralick(levels, _OFFSETS_YX)
    means = values.mean(axis=1).tolist()
    return {f"{name}_2d": mean for name, mean in zip(names, means, strict=True)}


def grey_levels(hu: Floats, mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Bins of 50 HU from -1000, numbered from 1, and 0 outside the mask."""
    # The small shift keeps interpolation's rounding from splitting a flat region between bins.
    bins = (hu - (_LOWEST_HU - _LEVEL_HU - 0.01)) / _LEVEL_HU
    return bins.clip(1, LEVELS).astype(np.uint8) * mask


def haralick(levels: NDArray[np.uint8], offsets: NDArray[np.intp]) -> tuple[list[str], Floats]:
    """Names, and a row of values for each with a column per offset that joins any two voxels.

    `levels` needs a border of zeros as wide as the longest offset. With p(i, j) the symmetric
    share of pairs, px its marginal, and p+ and p- the shares of i + j and |i - j|:
    contrast is the mean of (i - j)², and the inverse difference moment that of 1 / (1 + (i - j)²);
    energy is the sum of p²; entropies are in bits; `sum_squares` is the variance of px; and the
    information measure of correlation is (H(p) - 2 H(px)) / H(px).
    """
    counts = _count_pairs(levels, offsets)
    totals = counts.sum(axis=1, keepdims=True)
    joint, marginals = counts / totals, counts.astype(np.float32) @ _MARGINALS / totals
    greys, sums, gaps = _split(marginals)
    grey_entropy, sum_entropy, gap_entropy = (bits.sum(axis=1) for bits in _split(_bits(marginals)))
    entropy = _bits(joint).sum(axis=1) + 1 - gaps[:, 0]  # an unequal pair has two orders: one bit
    contrast, sum_average = gaps @ _GAPS**2, sums @ _SUMS
    features = {
        "contrast": contrast,
        "entropy": entropy,
        "energy": joint**2 @ (1 / _ORDERS),
        "inverse_difference_moment": gaps @ (1 / (1 + _GAPS**2)),
        "sum_average": sum_average,
        "sum_variance": sums @ _SUMS**2 - sum_average**2,
        "sum_entropy": sum_entropy,
        "sum_squares": greys @ _GREYS**2 - (sum_average / 2) ** 2,
        "difference_variance": contrast - (gaps @ _GAPS) ** 2,
        "difference_entropy": gap_entropy,
        "information_correlation": (entropy - 2 * grey_entropy) / np.maximum(grey_entropy, 1e-6),
    }
    return list(features), np.array(list(features.values()))


def _count_pairs(levels: NDArray[np.uint8], offsets: NDArray[np.intp]) -> NDArray[np.intp]:
    flat = levels.ravel()
    inside = np.flatnonzero(flat != 0)
    first = flat[inside].astype(np.intp) * (LEVELS + 1)
    strides = [prod(levels.shape[axis + 1 :]) for axis in range(levels.ndim)]
    cells = _CELL.ravel()[first + flat[inside + (offsets @ strides)[:, None]]]
    width = len(_I) + 1  # the last cell takes the pairs that leave the mask
    cells += np.arange(len(offsets))[:, None] * width
    counts = np.bincount(cells.ravel(), minlength=len(offsets) * width).reshape(-1, width)[:, :-1]
    counts = counts[counts.any(axis=1)]
    # Where no offset joins two voxels, each is paired with itself.
    return counts if len(counts) else _count_pairs(levels, np.zeros_like(offsets[:1]))


def _split(marginals: Floats) -> tuple[Floats, Floats, Floats]:
    return marginals[:, :LEVELS], marginals[:, LEVELS:-LEVELS], marginals[:, -LEVELS:]


def _bits(shares: Floats) -> Floats:
    return -shares * np.log2(np.maximum(shares, 1e-30))
