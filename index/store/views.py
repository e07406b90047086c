"""The stored cases of one search space, as contiguous files that all processes map.

A view is a cache. Before each search it takes up the store's changes since it was last used, so a
new case costs the same however many there are, and a lost view is simply built again.
"""

import fcntl
import hashlib
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.files import make_folder, opened, write_at
from index.search.blocks import ABSENT, LANES, Packed, as_heads, as_planes, as_values
from index.search.library import Space
from index.store.cases import REMOVED, Cases, Change
from index.store.database import Transaction

_CHANGES_AT_ONCE = 4096
_STATE = struct.Struct("5Q")


class _State(NamedTuple):
    last_change: int = 0
    blocks: int = 0
    planes: int = 0
    values: int = 0  # none for barcodes
    identity: int = 0  # tells a view from an earlier one in its place


@contextmanager
def current_view(txn: Transaction, cases: Cases, space: Space) -> Iterator[Packed | None]:
    """The view, at least as new as the transaction. None if no case has the descriptor."""
    folder = _folder(txn.folder, cases.kind, space.name, space.descriptor)
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(opened(folder / "state"))
        except FileNotFoundError:
            lock = stack.enter_context(opened(make_folder(folder) / "state"))
        fcntl.flock(lock, fcntl.LOCK_SH)
        if (state := _read_state(lock)).last_change < cases.last_change(txn):
            fcntl.flock(lock, fcntl.LOCK_EX)
            state = _catch_up(txn, cases, space, folder, _read_state(lock))
            write_at(lock, _STATE.pack(*state), 0)
        yield _mapped(folder, state._replace(last_change=0)) if state.blocks else None


def remove_views(txn: Transaction, cases: Cases, built_before: float) -> None:
    """Free the disk that views of earlier models take."""
    for folder in txn.folder.glob(f"{cases.kind}-*"):
        if folder.stat().st_mtime < built_before:
            with opened(folder / "state") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                os.ftruncate(lock, 0)  # whoever waits on this lock finds an empty view
                os.fsync(lock)
                for name in Packed._fields:
                    (folder / name).unlink(missing_ok=True)


@lru_cache(maxsize=64)
def _folder(generation: Path, kind: str, *names: str) -> Path:
    return generation / f"{kind}-{hashlib.sha256(repr(names).encode()).hexdigest()[:16]}"


def _read_state(lock: int) -> _State:
    content = os.pread(lock, _STATE.size, 0)
    return _State(*_STATE.unpack(content)) if content else _State()


@lru_cache(maxsize=8)
def _mapped(folder: Path, state: _State) -> Packed:
    def load(name: str, dtype: Any, *shape: int) -> NDArray[Any]:
        if 0 in shape:
            return np.empty(shape, dtype)
        return np.asarray(np.memmap(folder / name, dtype, "r", shape=shape))

    rows = state.blocks * LANES
    return Packed(
        load("heads", np.uint32, rows, 2),
        load("blocks", np.uint8 if state.values else np.uint64, state.blocks, state.planes, LANES),
        load("values", np.float32, rows, state.values),
    )


def _catch_up(txn: Transaction, cases: Cases, space: Space, folder: Path, state: _State) -> _State:
    """A change may be applied twice, so it is enough that the data is durable before the state."""
    labels = {tag: label for label, tag in cases.tags(txn).items()}
    changes = cases.changes_after(txn, state.last_change)
    with ExitStack() as stack:
        files = [stack.enter_context(opened(folder / name)) for name in Packed._fields]
        while batch := list(islice(changes, _CHANGES_AT_ONCE)):
            present, absent, vectors = [], [], []
            by_row = sorted(batch, key=lambda change: change.row)
            found = cases.vectors(txn, space.descriptor, [change.row for change in by_row])
            for change, vector in zip(by_row, found, strict=True):
                if change.tag == REMOVED or vector is None:
                    absent.append(change)
                else:
                    present.append(change)
                    vectors.append(vector)
            for change in absent:
                write_at(files[0], as_heads([ABSENT], [0]).tobytes(), change.row * 8)
            if present:
                rows, groups = space.project(
                    np.array(vectors), [labels.get(change.tag, "") for change in present]
                )
                state = _write(files, present, rows, groups, state)
            state = state._replace(last_change=batch[-1].number)
        for descriptor in files:
            os.fsync(descriptor)
    return state


def _write(
    files: Sequence[int],
    changes: Sequence[Change],
    rows: NDArray[Any],
    groups: NDArray[Any],
    state: _State,
) -> _State:
    """Rewrite each block that the changes touch. Mapped writes would crash on a full disk."""
    heads = as_heads([change.tag for change in changes], groups)
    planes, values = as_planes(rows), as_values(rows)
    blocks, lanes = np.divmod([change.row for change in changes], LANES)
    for block in np.unique(blocks).tolist():
        mine = blocks == block
        for descriptor, new in zip(files, (heads, planes, values), strict=True):
            size = LANES * new.shape[1] * new.itemsize
            content = bytearray(os.pread(descriptor, size, block * size).ljust(size, b"\0"))
            flat = np.frombuffer(content, new.dtype)
            by_lane = flat.reshape(-1, LANES).T if new is planes else flat.reshape(LANES, -1)
            by_lane[lanes[mine]] = new[mine]
            write_at(descriptor, memoryview(content), block * size)
    return state._replace(
        blocks=max(state.blocks, int(blocks[-1]) + 1),
        planes=planes.shape[1],
        values=values.shape[1],
        identity=state.identity or int.from_bytes(os.urandom(7), "big"),
    )
