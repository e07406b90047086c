import numpy as np
import pytest
from scipy.spatial.distance import cdist

from index.search.blocks import pack
from index.search.exact import Filter, top_k


def plain_distances(rows, query, metric):
    if metric == "hamming":
        return np.unpackbits(rows ^ query, axis=1).sum(axis=1).astype(float)
    return cdist(query[None], rows, metric)[0]


@pytest.mark.parametrize("metric", ["canberra", "cityblock", "euclidean", "hamming"])
@pytest.mark.parametrize("seed", range(25))
def test_top_k_is_that_of_a_plain_sort_under_any_weights_and_filter(metric, seed):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(1, 3000), rng.choice([1, 3, 8, 60, 161, 300])
    if metric == "hamming":
        rows = rng.integers(0, 256, (count + 1, width), np.uint8)
    else:
        spread = rng.choice([1e-3, 0.1, 1, 5, 1e4])
        rows = (rng.normal(size=(count + 1, width)) * spread).astype(np.float32)
        rows[rng.random(rows.shape) < 0.1] = 0
    query, rows = rows[0], rows[1:]
    tags, groups = rng.integers(0, 4, count), rng.integers(0, 3, count)
    scale = rng.uniform(0.1, 2, 3) if seed % 2 else None
    offset = np.array([0, rng.uniform(0, 5), np.inf]) if seed % 3 == 0 else None
    excluded = np.flatnonzero(rng.random(count) < 0.2)
    only = Filter(count - seed % 2, np.array([False, True, True]), excluded)
    k = int(rng.choice([1, 7, 50]))

    hits = top_k(pack(tags, groups, rows), only, metric, query, k, scale, offset)

    expected = plain_distances(rows, query, metric)
    expected *= 1 if scale is None else scale[groups]
    expected += 0 if offset is None else offset[groups]
    expected[excluded] = expected[only.count :] = expected[(tags == 0) | (tags == 3)] = np.inf
    best = np.sort(expected)[:k]
    assert [hit.distance for hit in hits] == pytest.approx(best[best < np.inf], rel=1e-4)
    for hit in hits:
        assert hit.distance == pytest.approx(expected[hit.row], rel=1e-4)
        assert hit.group == groups[hit.row]


@pytest.mark.parametrize(("metric", "dtype"), [("cityblock", np.float32), ("hamming", np.uint8)])
def test_ties_go_to_the_earlier_case(metric, dtype):
    rows = np.ones((3000, 4), dtype)
    only = Filter(3000, np.array([False, True]), np.array([1]))
    hits = top_k(pack([1] * 3000, [0] * 3000, rows), only, metric, rows[0], 600)
    assert [hit.row for hit in hits] == [0, *range(2, 601)]


def test_a_query_of_another_length_is_refused():
    rows = np.ones((5, 4), np.float32)
    only = Filter(5, np.array([False, True]), np.empty(0, np.int64))
    with pytest.raises(ValueError, match="differ in length"):
        top_k(pack([1] * 5, [0] * 5, rows), only, "cityblock", rows[0, :3], 3)
