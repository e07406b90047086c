"""One comparison: both sides in turn, the same answer from each, and a ratio of medians."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    work: str
    ours_s: float
    peer: str = ""
    peer_s: float | None = None
    target: float | None = None  # the least that peer_s / ours_s should be
    peak_mb: float | None = None


def race(
    work: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    agree: Callable[[Any, Any], bool],
    target: float | None,
    rounds: int = 9,
) -> Result:
    """Compare with the fastest of `peers`. The first call of each side warms it, untimed."""
    answer = ours()
    for name, peer in peers.items():
        if not agree(answer, peer()):
            raise AssertionError(f"{work}: {name} gives another answer")
    seconds: list[list[float]] = [[] for _ in range(len(peers) + 1)]
    for _ in range(rounds):
        for times, side in zip(seconds, (ours, *peers.values()), strict=True):
            start = time.perf_counter()
            side()
            times.append(time.perf_counter() - start)
    ours_s, *peers_s = map(statistics.median, seconds)
    peer_s, fastest = min(zip(peers_s, peers, strict=True), default=(None, ""))
    return Result(work, ours_s, fastest, peer_s, target, _peak_mb(ours))


def _peak_mb(side: Callable[[], Any]) -> float:
    tracemalloc.start()
    try:
        side()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
