"""The shape of every job that needs a worker: gather, compute, commit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from index.store.database import Transaction


@dataclass(frozen=True)
class Work:
    """`function` is pure and runs in a worker. Only the process that gathered it writes."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    commit: Callable[[Transaction, Any], None]
    prepare: Callable[[Any], None] | None = None  # slow steps that must not hold the write lock
