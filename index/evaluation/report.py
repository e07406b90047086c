"""An evaluation's result in a form that prints as text, JSON or HTML whatever was evaluated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


@dataclass(frozen=True)
class Figure:
    """A plot or a sheet of sample retrievals. It appears on the HTML page only."""

    title: str
    png: bytes
    note: str = ""


@dataclass(frozen=True)
class Report:
    title: str
    sections: Sequence[Table | Figure]
    scores: Mapping[str, Any]  # unrounded, and fit for JSON
