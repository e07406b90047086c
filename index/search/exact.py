"""Exact top k in one pass, with distance, class weights and filters fused."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from index.search.blocks import (
    GROUP,
    LANES,
    PLANES_AT_ONCE,
    SKETCH_STEP,
    TAG,
    Packed,
    as_planes,
    as_values,
)
from index.search.library import Hit, Metric

_CANBERRA, _CITYBLOCK, _EUCLIDEAN = range(3)
_METRICS = {"canberra": _CANBERRA, "cityblock": _CITYBLOCK, "euclidean": _EUCLIDEAN}
_TINY = np.float32(1e-30)  # makes Canberra's 0/0 count as 0
_ROUNDING_SLACK = 0.999
_STREAMS = 4  # one core draws more from memory when it reads in several places at once
_kernel: Any = numba.njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True, eq=False)
class Filter:
    """A case is searched if its row is below `count` and not excluded, and its tag is allowed."""

    count: int
    allowed_tags: NDArray[np.bool_]
    excluded_rows: NDArray[np.int64]  # ascending


def top_k(
    packed: Packed,
    only: Filter,
    metric: Metric,
    query: NDArray[Any],
    k: int,
    scale: NDArray[Any] | None = None,
    offset: NDArray[Any] | None = None,
) -> list[Hit]:
    """Best first. Of equally distant cases, the lower row comes first."""
    planes, values = as_planes(query[None])[0], as_values(query[None])[0].copy()
    if (planes.shape, values.shape) != (packed.blocks.shape[1:2], packed.values.shape[1:]):
        raise ValueError("the query and the rows differ in length or type")
    heads, blocks, all_values = map(_read_only, packed)
    heads = heads[: only.count]
    if (k := min(k, len(heads))) < 1:
        return []
    weights = _weights(scale, offset)
    floor = weights.min(axis=0)
    rows, scores = np.zeros(k, np.int64), np.full(k, np.inf)
    ranking = (heads, weights, only.allowed_tags, only.excluded_rows, rows, scores)
    if metric == "hamming":
        _scan_barcodes(blocks, planes, floor[0], floor[1], ranking)
    else:
        # Each metric is at least this multiple of the city block distance.
        share = {"canberra": 0, "cityblock": 1, "euclidean": len(values) ** -0.5}[metric]
        per_step = floor[0] * share * SKETCH_STEP * _ROUNDING_SLACK
        _scan_values(
            blocks, planes, per_step, floor[1], all_values, values, _METRICS[metric], ranking
        )
    hits = map(Hit, rows.tolist(), scores.tolist(), heads[rows, GROUP].tolist())
    return [hit for hit in hits if hit.distance < np.inf]


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Lets one compiled version serve both arrays and mapped files."""
    view = array.view()
    view.flags.writeable = False
    return view


def _weights(scale: NDArray[Any] | None, offset: NDArray[Any] | None) -> NDArray[np.float64]:
    """Scale and offset by group. The last line serves all later groups."""
    groups = max((len(table) for table in (scale, offset) if table is not None), default=1)
    weights = np.empty((groups, 2))
    weights[:, 0] = 1 if scale is None else scale
    weights[:, 1] = 0 if offset is None else offset
    return weights


def _population_count(_context: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, words: builder.ctpop(words[0])


_count_bits: Any = intrinsic(_population_count)


@_kernel
def _offer(row: int, score: float, excluded_rows: Any, rows: Any, scores: Any) -> None:
    low, high = 0, len(excluded_rows)
    while low < high:
        middle = (low + high) // 2
        if excluded_rows[middle] == row:
            return
        low, high = (middle + 1, high) if excluded_rows[middle] < row else (low, middle)
    place = len(scores)
    while place > 0 and (scores[place - 1], rows[place - 1]) > (score, row):
        if place < len(scores):
            rows[place], scores[place] = rows[place - 1], scores[place - 1]
        place -= 1
    if place < len(scores):
        rows[place], scores[place] = row, score


@_kernel
def _scan_barcodes(
    blocks: Any, query: Any, least_scale: float, least_offset: float, ranking: Any
) -> None:
    heads, weights, allowed_tags, excluded_rows, rows, scores = ranking
    sums = np.empty(LANES, np.uint64)  # each holds a 16-bit count per stream, lowest first
    bits = sums.view(np.uint16)
    last = (len(heads) - 1) // LANES
    stride = last // _STREAMS + 1
    for first in range(stride):
        a, b = blocks[first], blocks[min(first + stride, last)]
        c, d = blocks[min(first + 2 * stride, last)], blocks[min(first + 3 * stride, last)]
        for lane in range(LANES):
            sums[lane] = 0
        for plane in range(len(query)):
            word = query[plane]
            for lane in range(LANES):
                sums[lane] += (
                    _count_bits(a[plane, lane] ^ word)
                    | _count_bits(b[plane, lane] ^ word) << np.uint64(16)
                    | _count_bits(c[plane, lane] ^ word) << np.uint64(32)
                    | _count_bits(d[plane, lane] ^ word) << np.uint64(48)
                )
        fewest = bits[0]
        for place in range(_STREAMS * LANES):
            fewest = min(fewest, bits[place])
        if fewest * least_scale + least_offset > scores[-1]:
            continue
        for stream in range(_STREAMS):
            start = (first + stream * stride) * LANES
            for row in range(start, min(start + LANES, len(heads))):
                distance = bits[np.uint64((row - start) * _STREAMS + stream)]
                if distance * least_scale + least_offset > scores[-1]:
                    continue
                group = min(np.int64(heads[row, GROUP]), len(weights) - 1)
                score, tag = distance * weights[group, 0] + weights[group, 1], heads[row, TAG]
                if score <= scores[-1] and tag < len(allowed_tags) and allowed_tags[tag]:
                    _offer(row, score, excluded_rows, rows, scores)


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _scan_values(
    sketches: Any,
    sketch: Any,
    per_step: float,
    least_offset: float,
    values: Any,
    query: Any,
    metric: int,
    ranking: Any,
) -> None:
    heads, weights, allowed_tags, excluded_rows, rows, scores = ranking
    steps = np.zeros(LANES, np.uint16)
    # Rounding can put two values up to one step further apart than they are.
    least = least_offset - len(query) * per_step
    for start in range(0, len(heads), LANES):
        if per_step > 0:
            block = np.uint64(start // LANES)
            for lane in range(LANES):
                steps[lane] = 0
            for first in range(0, len(sketch), PLANES_AT_ONCE):
                for lane in range(LANES):
                    total = np.uint16(0)
                    for step in range(PLANES_AT_ONCE):
                        plane = np.uint64(first + step)
                        a, b = sketches[block, plane, lane], sketch[plane]
                        total = np.uint16(total + np.uint8(max(a, b) - min(a, b)))
                    steps[lane] += total
            fewest = steps[0]
            for lane in range(LANES):
                fewest = min(fewest, steps[lane])
            if fewest * per_step + least >= scores[-1]:
                continue
        for row in range(start, min(start + LANES, len(heads))):
            if steps[row - start] * per_step + least >= scores[-1]:
                continue
            tag = heads[row, TAG]
            if tag >= len(allowed_tags) or not allowed_tags[tag]:
                continue
            at, distance = np.uint64(row), np.float32(0)
            if metric == _CITYBLOCK:
                for i in range(len(query)):
                    distance += abs(values[at, i] - query[i])
            elif metric == _EUCLIDEAN:
                for i in range(len(query)):
                    distance += (values[at, i] - query[i]) * (values[at, i] - query[i])
                distance = np.sqrt(distance)
            else:
                for i in range(len(query)):
                    size = max(abs(values[at, i]) + abs(query[i]), _TINY)
                    distance += abs(values[at, i] - query[i]) / size
            group = min(np.int64(heads[row, GROUP]), len(weights) - 1)
            score = distance * weights[group, 0] + weights[group, 1]
            if score < scores[-1]:
                _offer(row, score, excluded_rows, rows, scores)
