"""Scores of a ranking. `hits` has a row per query and a column per rank: is that match relevant?"""

import numpy as np
from numpy.typing import NDArray

Hits = NDArray[np.bool_]
Floats = NDArray[np.float64]


def precision_at(hits: Hits, k: int) -> Floats:
    """Each query's share of relevant matches among its first k."""
    return hits[:, :k].mean(axis=1)


def no_hit_share(hits: Hits, k: int) -> float:
    return float(np.mean(~hits[:, :k].any(axis=1)))


def ccpd(hits: Hits, k: int) -> Floats:
    """The complementary cumulative precision distribution: the share with i or more hits in k."""
    return (hits[:, :k].sum(axis=1) >= np.arange(k + 1)[:, None]).mean(axis=1)


def paired_p_value(first: Floats, second: Floats) -> float:
    """Student's two-sided t test of two methods' scores on the same queries."""
    from scipy.special import stdtr

    differences = np.asarray(first, float) - second
    if len(differences) < 2 or not differences.any():
        return 1.0
    error = max(differences.std(ddof=1) / np.sqrt(len(differences)), 1e-12)
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / error))


def auc(scores: NDArray[np.floating], is_positive: NDArray[np.bool_]) -> float:
    """The chance that a positive scores above a negative; a tie counts a half."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / (2 * len(negatives)))
