"""The anatomy alone: without borders, markers and empty film, and at one exposure.

Each decision is a ramp and not a threshold, so a little noise changes the result only a little.
Lengths are in pixels of a piece, and levels are its greys.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Picture = NDArray[np.uint8]
Values = NDArray[np.float32]

MAX_ASPECT = 1.6  # a narrower subject is padded, so that resizing it to a square distorts less

_BEND_LEVELS = (3, 10)  # a second difference of the first is noise, and of the second anatomy
_BUSY_BENDS = (2, 5)  # a line with the first count of bends is blank, and with the second busy
_STRAIGHT_SHARE = (0.5, 0.8)  # the same bend along this much of the picture is a border's edge
_CORE_SHARE = 0.2  # at most this share of the detail is cut from one side
_SHADOW_LEVELS = (20, 40)  # a rise in brightness away from the anatomy
_PENUMBRA_PX = 4
_FADE_PX = 10
_INSET_PX = 8
_STROKE_PX = 7
_STROKE_LEVELS = (90, 130)
_LEAST_PX = 32


class _Extent(NamedTuple):
    """Along one axis, in fractions of a pixel."""

    start: float
    centre: float  # of the detail
    stop: float


def subject(picture: Picture) -> Values:
    """Values between 0 and 1. The first framing shows where the margin is, and so the markers."""
    field = _without_markers(picture[_framed(picture)[0]])
    part, frame = _framed(field)
    return _in_frame(_levelled(field[part]), frame - [[part[0].start], [part[1].start]])


def _in_frame(values: Values, frame: NDArray[np.float64]) -> Values:
    """What the frame shows, to a fraction of a pixel. Beyond the values that is empty film."""
    beyond = np.column_stack([-frame[:, 0], frame[:, 1] - values.shape])
    padding = np.ceil(beyond).clip(0).astype(int)
    greys = np.sort(values[::8, ::8], axis=None)
    film = greys[len(greys) // 5]
    faded = (values - film) * np.outer(*map(_fade, values.shape, beyond))
    image = Image.fromarray(np.pad(faded, padding) + film)
    (top, bottom), (left, right) = frame + padding[:, :1]
    size = round(right - left), round(bottom - top)
    shown = image.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom))
    return np.asarray(shown).clip(0, 1)


def _fade(length: int, beyond: NDArray[np.float64]) -> Values:
    """Weights that fall to 0 at each end that the frame passes, so that the cut leaves no edge."""
    from_end = _ramp(np.arange(length), 0, _FADE_PX)
    before, after = _ramp(beyond, 0, _FADE_PX)
    return (1 - before * (1 - from_end)) * (1 - after * (1 - from_end[::-1]))


def _ramp(values: NDArray[Any], start: float, stop: float) -> Values:
    ramp = np.subtract(values, start, dtype=np.float32)
    ramp *= 1 / (stop - start)
    return ramp.clip(0, 1, out=ramp)


def _framed(picture: Picture) -> tuple[tuple[slice, slice], NDArray[np.float64]]:
    """The part to keep, and the frame to show it in: the two ends of each axis."""
    rows, columns = _detailed_part(picture)
    least = max(rows.stop - rows.start, columns.stop - columns.start) / MAX_ASPECT
    kept_rows, top, bottom = _widened(picture[:, _whole(columns)], rows, least)
    kept_columns, left, right = _widened(picture[_whole(rows)].T, columns, least)
    return (kept_rows, kept_columns), np.array([[top, bottom], [left, right]])


def _whole(extent: _Extent) -> slice:
    return slice(math.floor(extent.start), math.ceil(extent.stop))


def _widened(lines: Picture, extent: _Extent, least: float) -> tuple[slice, float, float]:
    """The lines to keep, and the two ends of a frame that is at least `least` long.

    The edge of a straight limb has no detail along it. So lines outside the extent are taken in,
    up to any that are much brighter: those are a collimator's shadow.
    """
    inner = _whole(extent)
    if extent.stop - extent.start >= least:
        return inner, extent.start, extent.stop
    start = min(max(extent.centre - least / 2, extent.stop - least), extent.start)
    sample = np.sort(lines[:, ::4].astype(np.float32))
    brightness = sample[:, sample.shape[1] // 2]  # the median, which a marker cannot raise
    first = max(inner.start - _clear_lines(brightness[inner.start :: -1]), math.floor(start))
    last = min(inner.stop + _clear_lines(brightness[inner.stop - 1 :]), math.ceil(start + least))
    return slice(first, last), start, start + least


def _clear_lines(outwards: Values) -> int:
    """How many lines follow the first before a shadow begins."""
    rise = outwards - np.minimum.accumulate(outwards)
    clear = np.minimum.accumulate(1 - _ramp(rise, *_SHADOW_LEVELS))
    return max(0, round(clear[1:].sum() - _PENUMBRA_PX * (1 - clear[-1])))


def _detailed_part(picture: Picture) -> tuple[_Extent, _Extent]:
    """What is left after peeling off blank rows and columns. Along one of those, a collimator's
    shadow, padding and empty film are smooth, whatever their brightness, while anatomy bends."""
    rows, columns = (_Extent(0, side / 2, side) for side in picture.shape)
    if min(picture.shape) >= _LEAST_PX:
        half = _smooth_half(picture)
        down_columns, along_rows = _bends(half), _bends(np.ascontiguousarray(half.T))
        for _ in range(2):
            rows = _busy_extent(along_rows, columns)
            columns = _busy_extent(down_columns, rows)
    return rows, columns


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


def _busy_extent(bends: Values, within: _Extent) -> _Extent:
    """The columns from the core of the detail out to the first blank one on each side.

    Only the rows `within` count, less a border's blur at each end. `bends` is at half the size.
    """
    row = 2 * np.arange(len(bends))
    depth = np.minimum(row - within.start, within.stop - row - 2)
    inset = min(_INSET_PX, (within.stop - within.start) / 4 - _INSET_PX)
    counts = _ramp(depth, inset - 2, inset + 2) @ bends
    total = np.cumsum(counts)
    first, last = np.searchsorted(total, [_CORE_SHARE * total[-1], (1 - _CORE_SHARE) * total[-1]])
    if 2 * (last - first) < _INSET_PX:
        return _Extent(0, len(counts), 2 * len(counts))
    kept = np.convolve(_ramp(counts, *_BUSY_BENDS), [0.25, 0.5, 0.25], "same")
    kept[first:last] = 1
    before, after = kept[:first][::-1], kept[last:]
    for side in (before, after):
        np.minimum.accumulate(side, out=side)
    centre = np.average(np.arange(len(counts)) + 0.5, weights=kept * counts)
    return _Extent(
        2 * float(first - before.sum()), 2 * float(centre), 2 * float(last + after.sum())
    )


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
