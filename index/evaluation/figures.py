"""Plots and sheets of pictures for an evaluation's page."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.figure
import numpy as np
from numpy.typing import ArrayLike, NDArray

_GOOD, _BAD, _NEUTRAL = "#0072b2", "#d55e00", "#444444"
_OUTLINES = ("#f0e442", "#56b4e9")


@dataclass(frozen=True, eq=False)
class Tile:
    picture: NDArray[np.uint8]
    caption: str
    is_hit: bool | None = None  # None for a query, or where there is no right answer
    outlines: Sequence[NDArray[np.bool_]] = ()  # drawn in yellow, then blue


def to_png(figure: matplotlib.figure.Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def line_plot(x: ArrayLike, lines: Mapping[str, ArrayLike], x_label: str, y_label: str) -> bytes:
    figure = matplotlib.figure.Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, y in lines.items():
        axes.plot(x, y, marker="o", markersize=3, label=name)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return to_png(figure)


def sheet(rows: Sequence[Sequence[Tile]]) -> bytes:
    """A grid of pictures: for sample retrievals, each row is a query and then its matches."""
    columns = max(map(len, rows))
    figure = matplotlib.figure.Figure(figsize=(1.3 * columns, 1.6 * len(rows)))
    for down, tiles in enumerate(rows):
        for across, tile in enumerate(tiles):
            left, bottom = (across + 0.03) / columns, 1 - (down + 0.99) / len(rows)
            _draw(figure.add_axes((left, bottom, 0.94 / columns, 0.76 / len(rows))), tile)
    return to_png(figure)


def _draw(axes: Any, tile: Tile) -> None:
    axes.set_axis_off()
    axes.imshow(tile.picture, cmap="gray", vmin=0, vmax=255)
    for outline, colour in zip(tile.outlines, _OUTLINES, strict=False):
        if outline.any() and not outline.all():
            axes.contour(outline, [0.5], colors=colour, linewidths=0.7)
    colour = _NEUTRAL if tile.is_hit is None else _GOOD if tile.is_hit else _BAD
    # A caption holds users' text, in which a dollar sign is not mathematics.
    axes.set_title(tile.caption, fontsize=7, color=colour, pad=2, parse_math=False)
