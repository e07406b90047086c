"""Exact top k."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.search.library import Hit, Metric


def top_k(
    rows: NDArray[Any],
    groups: NDArray[np.uint16],
    allowed: NDArray[np.bool_],
    metric: Metric,
    query: NDArray[Any],
    k: int,
    scale: NDArray[Any] | None,
    offset: NDArray[Any] | None,
) -> list[Hit]:
    if metric == "hamming":
        distances = np.bitwise_count(rows ^ query).sum(axis=1).astype(float)
    elif metric == "euclidean":
        distances = np.linalg.norm(rows - query, axis=1)
    elif metric == "cityblock":
        distances = np.abs(rows - query).sum(axis=1)
    else:
        distances = (np.abs(rows - query) / (np.abs(rows) + np.abs(query) + 1e-30)).sum(axis=1)
    if scale is not None:
        distances = distances * scale[groups]
    if offset is not None:
        distances = distances + offset[groups]
    distances[~allowed] = np.inf
    best = np.argsort(distances, kind="stable")[:k]
    return [Hit(int(i), float(distances[i]), int(groups[i])) for i in best if distances[i] < np.inf]
