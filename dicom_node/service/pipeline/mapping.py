"""Applying one function to many items on a pool."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

from dicom_node.service.faults import reason_of
from dicom_node.service.pipeline.workers import Pool
from index.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_BATCH_SECONDS = 0.25  # long enough to hide the cost of a call, which on a cluster is milliseconds
_LARGEST_BATCH = 32
_BATCHES_PER_WORKER = 3


def in_order(
    pool: Pool, function: Callable[[T], R], items: Iterable[T]
) -> Iterator[tuple[T, R | InputError]]:
    """Each item with its result or error. Quick items go in batches, and little is in flight."""
    waiting, size = iter(items), 1
    flying: deque[tuple[list[T], Future[tuple[list[R | InputError], float]]]] = deque()
    while True:
        while len(flying) < _BATCHES_PER_WORKER * pool.size and (
            new := list(islice(waiting, size))
        ):
            flying.append((new, pool.submit(_each, function, new)))
        if not flying:
            return
        batch, future = flying.popleft()
        try:
            results, seconds = future.result()
            fitting = int(len(batch) * _BATCH_SECONDS / (seconds + 1e-9))
            size = max(1, min(fitting, 2 * size, _LARGEST_BATCH))
        except InputError:  # one by one, so that only an item that kills its worker is lost
            results = [_alone(pool, function, item) for item in batch]
        yield from zip(batch, results, strict=True)


def _alone(pool: Pool, function: Callable[[T], R], item: T) -> R | InputError:
    try:
        return pool.submit(function, item).result()
    except InputError as error:
        return error


def _each(function: Callable[[T], R], batch: Sequence[T]) -> tuple[list[R | InputError], float]:
    start = time.perf_counter()
    results: list[R | InputError] = []
    for item in batch:
        try:
            results.append(function(item))
        except Exception as error:  # noqa: BLE001 (one item must not cost the others)
            results.append(InputError(reason_of(error)))
    return results, time.perf_counter() - start
