"""The anatomy alone: without borders, markers and empty film, and at one exposure.

Each decision is a ramp and not a threshold, so a little noise changes the result only a little.
Lengths are pixels of a piece, or of a piece halved.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
Values = NDArray[np.float32]
Span = tuple[int, int]

MAX_ASPECT = 1.6  # a narrower subject is padded, so that resizing it to a square distorts less

_BEND_LEVELS = (3, 10)  # a second difference of the first is noise, and of the second anatomy
_BUSY_BENDS = (2, 5)  # a line with the first count of bends is blank, and with the second busy
_STRAIGHT_SHARE = (0.5, 0.8)  # the same bend along this much of the picture is a border's edge
_CORE_SHARE = 0.2  # at most this share of the detail is cut from one side
_SHADOW_LEVELS = (20, 40)  # a rise in brightness away from the anatomy
_INSET_PX = 4
_STROKE_PX = 7
_STROKE_LEVELS = (90, 130)
_LEAST_PX = 32


def subject(picture: Picture) -> Values:
    """Values between 0 and 1. The first trim shows where the margin is, and so the markers."""
    field, _ = _trimmed(picture)
    field, padding = _trimmed(_without_markers(field))
    levelled = _levelled(field)
    sample = np.sort(levelled[::8, ::8], axis=None)
    return np.pad(levelled, padding, constant_values=sample[len(sample) // 5])  # as dark as film


def _ramp(values: NDArray[Any], start: float, stop: float) -> Values:
    ramp = np.subtract(values, start, dtype=np.float32)
    ramp *= 1 / (stop - start)
    return ramp.clip(0, 1, out=ramp)


def _trimmed(picture: Picture) -> tuple[Picture, list[Span]]:
    """The detailed part, widened if it is narrow, and the padding that it then still needs."""
    (top, bottom), (left, right) = rows, columns = _detailed_part(picture)
    least = int(max(bottom - top, right - left) / MAX_ASPECT)
    rows, row_padding = _widened(picture[:, left:right], rows, least)
    columns, column_padding = _widened(picture[top:bottom].T, columns, least)
    return picture[slice(*rows), slice(*columns)], [row_padding, column_padding]


def _widened(lines: Picture, span: Span, least: int) -> tuple[Span, Span]:
    """Take in more lines on each side, up to any that are much brighter: a collimator's shadow.

    The edge of a straight limb has no detail along it, and this wins it back.
    """
    start, stop = span
    if (wanted := (least - (stop - start)) // 2) <= 0:
        return span, (0, 0)
    sample = np.sort(lines[:, ::4].astype(np.float32))
    brightness = sample[:, sample.shape[1] // 2]  # the median, which a marker cannot raise
    gained = []
    for outwards in (brightness[start::-1], brightness[stop - 1 :]):
        rise = (outwards - np.minimum.accumulate(outwards))[1 : wanted + 1]
        gained.append(round(np.minimum.accumulate(1 - _ramp(rise, *_SHADOW_LEVELS)).sum()))
    return (start - gained[0], stop + gained[1]), (wanted - gained[0], wanted - gained[1])


def _detailed_part(picture: Picture) -> tuple[Span, Span]:
    """What is left after peeling off blank rows and columns. Along one of those, a collimator's
    shadow, padding and empty film are all smooth, whatever their brightness, while anatomy bends."""
    if min(picture.shape) < _LEAST_PX:
        return (0, picture.shape[0]), (0, picture.shape[1])
    half = _smooth_half(picture)
    down_columns, along_rows = _bends(half), _bends(np.ascontiguousarray(half.T))
    rows, columns = (0.0, float(half.shape[0])), (0.0, float(half.shape[1]))
    for _ in range(2):
        rows = _busy_span(along_rows, columns)
        columns = _busy_span(down_columns, rows)
    top, bottom, left, right = (round(2 * edge) for edge in (*rows, *columns))
    return (top, bottom), (left, right)


def _smooth_half(picture: Picture) -> Values:
    """At half the size, and with the gamma that puts its details at a middle grey."""
    even = picture[: picture.shape[0] // 2 * 2, : picture.shape[1] // 2 * 2]
    bands = np.add(even[::2], even[1::2], dtype=np.float32)
    half = (bands[:, ::2] + bands[:, 1::2]) / 4
    rises = half[2:] - half[:-2]
    details = _ramp(np.abs(rises[:, 2:] - rises[:, :-2]), 2, 6)  # blind to straight borders
    grey = np.vdot(details, half[1:-1, 1:-1]) / (details.sum() + 1e-6)
    half = np.pad((half / 255) ** _gamma(grey / 255, 0.4), 1, "edge")
    half = half[:-2] + 2 * half[1:-1] + half[2:]
    return (half[:, :-2] + 2 * half[:, 1:-1] + half[:, 2:]) * (255 / 16)


def _gamma(grey: float, wanted: float) -> float:
    return float(np.log(wanted) / np.log(min(max(grey, 0.1), 0.8)))


def _bends(values: Values) -> Values:
    """How surely the brightness bends at each pixel, going down its column."""
    bends = np.zeros_like(values)
    bends[2:-2] = values[:-4] + values[4:] - 2 * values[2:-2]
    sureness = _ramp(np.abs(bends), *_BEND_LEVELS)
    agreement = np.abs(np.copysign(sureness, bends).mean(axis=1, keepdims=True))
    return sureness * (1 - _ramp(agreement, *_STRAIGHT_SHARE))


def _busy_span(bends: Values, within: tuple[float, float]) -> tuple[float, float]:
    """The columns from the core of the detail out to the first blank one on each side. Only the
    rows `within` count, less a border's blur at each end if they are many."""
    row = np.arange(len(bends))
    depth = np.minimum(row - within[0], within[1] - row - 1)
    inset = min(_INSET_PX, (within[1] - within[0]) / 4 - _INSET_PX)
    counts = _ramp(depth, inset - 1, inset + 1) @ bends
    total = np.cumsum(counts)
    first, last = np.searchsorted(total, [_CORE_SHARE * total[-1], (1 - _CORE_SHARE) * total[-1]])
    if last - first < _INSET_PX:
        return 0, len(counts)
    busy = np.convolve(_ramp(counts, *_BUSY_BENDS), [0.25, 0.5, 0.25], "same")
    before, after = (
        np.minimum.accumulate(side).sum() for side in (busy[:first][::-1], busy[last:])
    )
    return first - before, last + after


def _without_markers(field: Picture) -> Picture:
    """Erase thin strokes that are far brighter than their ground, but not from the middle, where
    they are more likely an implant than a letter."""
    ground = _spread(_spread(field, np.minimum, _STROKE_PX), np.maximum, _STROKE_PX)
    strokes = field - ground
    rows, columns = field.shape
    strokes[rows // 4 : -rows // 4, columns // 4 : -columns // 4] = 0
    sureness = _ramp(_spread(strokes, np.maximum, 5), *_STROKE_LEVELS)
    return field - (sureness * strokes).astype(np.uint8)


def _spread(values: Picture, extreme: np.ufunc, side_px: int) -> Picture:
    """The minimum or maximum over a square. scipy's filters take several times as long."""
    for _ in "yx":
        source, values = values, values.copy()
        for shift in range(1, side_px // 2 + 1):
            extreme(values[shift:], source[:-shift], out=values[shift:])
            extreme(values[:-shift], source[shift:], out=values[:-shift])
        values = np.ascontiguousarray(values.T)
    return values


def _levelled(field: Picture) -> Values:
    """Half an equalised histogram, half a gamma curve. Only sloping pixels count towards either,
    so neither depends on how much empty film there is."""
    sample = field[::2, ::2].astype(np.int16)
    down, across = sample[2:, 1:-1] - sample[:-2, 1:-1], sample[1:-1, 2:] - sample[1:-1, :-2]
    weights = _ramp(np.abs(down) + np.abs(across), 3, 9)
    counts = np.bincount(sample[1:-1, 1:-1].ravel(), weights.ravel(), 256) + 1e-6
    equalised = (np.cumsum(counts) - counts / 2) / counts.sum()
    levels = np.arange(256)
    low, middle, high = np.interp([0.03, 0.5, 0.98], equalised, levels)
    curve = _ramp(levels, low, high) ** _gamma((middle - low) / (high - low), 0.45)
    return ((equalised + curve) / 2).astype(np.float32).take(field)
