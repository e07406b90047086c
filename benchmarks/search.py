"""Exact top 10 against Faiss and scipy, on random rows, which give a bound the least help."""

from collections.abc import Callable, Iterator
from typing import Any

import faiss
import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.race import Result, race
from index.search.blocks import pack
from index.search.exact import Filter, top_k
from index.search.library import Metric

K, BITS, FEATURES = 10, 1280, 60


def run() -> Iterator[Result]:
    faiss.omp_set_num_threads(1)
    rng = np.random.default_rng(0)
    for power in (5, 6):
        yield _hamming(rng.integers(0, 256, (10**power + 1, BITS // 8), np.uint8), power)
    rows = rng.standard_normal((10**6 + 1, FEATURES), np.float32)
    yield _floats(rows, "canberra", faiss.METRIC_Canberra)
    yield _floats(rows, "cityblock", faiss.METRIC_L1)


def _ours(rows: np.ndarray, query: np.ndarray, metric: Metric) -> Callable[[], Any]:
    packed = pack(np.ones(len(rows)), np.zeros(len(rows)), rows)
    only = Filter(len(rows), np.array([False, True]), np.array([3, 5]))
    return lambda: [hit.distance for hit in top_k(packed, only, metric, query, K)]


def _hamming(rows: np.ndarray, power: int) -> Result:
    query, rows = rows[:1], rows[1:]
    flat = faiss.IndexBinaryFlat(BITS)
    flat.add(rows)
    peers = {"Faiss": lambda: flat.search(query, K)[0][0]}
    work = f"Hamming top 10 of 10^{power} barcodes"
    return race(work, _ours(rows, query[0], "hamming"), peers, np.array_equal, 1.5, rounds=101)


def _floats(rows: np.ndarray, metric: Metric, faiss_metric: int) -> Result:
    query, rows = rows[:1], rows[1:]
    flat, doubles = faiss.IndexFlat(FEATURES, faiss_metric), rows.astype(float)
    flat.add(rows)
    peers = {
        "Faiss": lambda: flat.search(query, K)[0][0],
        "scipy": lambda: np.sort(np.partition(cdist(query, doubles, metric)[0], K)[:K]),
    }
    work = f"{metric.title().replace('yb', 'y b')} top 10 of 10^6 cases of 60 features"
    return race(work, _ours(rows, query[0], metric), peers, np.allclose, 2, rounds=21)
