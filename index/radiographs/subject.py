"""The anatomy alone: without borders, markers and empty film, and at one exposure."""

import numpy as np
from numpy.typing import NDArray

BEND = 5
MINOR = 0.15
ASPECT = 1.6
EQ = 0.5
MARK = 7
BUSY = 3


def subject(picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    rows, columns = _field(picture)
    field = _without_markers(picture[rows, columns])
    rows, columns = _field(field)
    return _padded(_levelled(field[rows, columns]))


def _field(picture):
    even = picture[: picture.shape[0] // 2 * 2, : picture.shape[1] // 2 * 2].astype(np.int16)
    bands = even[::2] + even[1::2]
    half = bands[:, ::2] + bands[:, 1::2]
    across, down = _bends(half), _bends(half.T)
    rows, columns = slice(0, half.shape[0]), slice(0, half.shape[1])
    for _ in range(3):
        rows = _busy(across, rows, columns)
        columns = _busy(down, columns, rows)
    return slice(2 * rows.start, 2 * rows.stop), slice(2 * columns.start, 2 * columns.stop)


def _bends(lines):
    bends = np.zeros(lines.shape, bool)
    bends[:, 2:-2] = np.abs(lines[:, :-4] + lines[:, 4:] - 2 * lines[:, 2:-2]) > 4 * BEND
    return bends


def _busy(bends, lines, along):
    counts = bends[lines, along.start + 3 : along.stop - 3].sum(axis=1)
    busy = np.flatnonzero(counts >= BUSY)
    if len(busy) < 8:
        return lines
    starts = np.flatnonzero(np.diff(busy, prepend=-9) > 2)
    mass = np.add.reduceat(counts[busy], starts)
    major = np.flatnonzero(mass >= MINOR * mass.max())
    ends = np.append(starts[1:], len(busy)) - 1
    first, last = busy[starts[major[0]]], busy[ends[major[-1]]]
    if last - first < 8:
        return lines
    return slice(lines.start + first, lines.start + last + 1)


def _without_markers(field):
    if not MARK:
        return field
    opened = _spread(_spread(field, np.minimum, MARK), np.maximum, MARK)
    strokes = field - opened > 0.4 * (int(field.max()) - int(field.min()))
    strokes &= field > 0.85 * field.max()
    return np.where(_spread(strokes, np.maximum, 5), opened, field)


def _spread(values, extreme, size):
    for _ in range(size // 2):
        out = values.copy()
        extreme(out[1:], values[:-1], out=out[1:])
        extreme(out[:-1], values[1:], out=out[:-1])
        values = out.copy()
        extreme(values[:, 1:], out[:, :-1], out=values[:, 1:])
        extreme(values[:, :-1], out[:, 1:], out=values[:, :-1])
    return values


def _levelled(field):
    g = field[::2, ::2].astype(np.int16)
    slope = np.abs(g[2:, 1:-1] - g[:-2, 1:-1]) + np.abs(g[1:-1, 2:] - g[1:-1, :-2])
    weight = np.clip(slope - 2, 0, 4)
    counts = np.bincount(g[1:-1, 1:-1].ravel(), weight.ravel(), 256) + 1e-6
    share = (np.cumsum(counts) - counts / 2) / counts.sum()
    low, mid, high = np.interp([0.03, 0.5, 0.98], share, np.arange(256))
    ramp = np.clip((np.arange(256) - low) / (high - low), 0, 1)
    ramp **= np.log(0.45) / np.log(np.clip((mid - low) / (high - low), 0.1, 0.9))
    return (EQ * share + (1 - EQ) * ramp).astype(np.float32).take(field)


def _padded(field):
    least = int(max(field.shape) / ASPECT)
    extra = [max(0, least - side) for side in field.shape]
    return np.pad(field, [(n // 2, n - n // 2) for n in extra])
