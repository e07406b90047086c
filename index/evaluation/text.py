"""An evaluation as plain text, or as JSON."""

import json
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from index.evaluation.report import Report, Table

_NOTE_WIDTH = 100
_NUMERIC = re.compile(r"[-+<>≤≥~]? ?\.?\d[^A-Za-z]*(?:e-?\d+| ?mm| ?ms| ?s)?|-?|n/a")


def to_text(report: Report) -> str:
    blocks = [f"{report.title}\n{'=' * len(report.title)}"]
    blocks += [_table(section) for section in report.sections if isinstance(section, Table)]
    return "\n\n".join(blocks) + "\n"


def to_json(report: Report) -> str:
    """One line: the unrounded scores at the top level, beside the title and the tables."""
    tables = [vars(section) for section in report.sections if isinstance(section, Table)]
    return json.dumps(_plain({"title": report.title, "tables": tables, **report.scores}))


def numeric_columns(table: Table) -> list[bool]:
    """Which columns hold only figures, and so read best aligned to the right."""
    return [
        all(_NUMERIC.fullmatch(row[column]) for row in table.rows)
        for column in range(len(table.columns))
    ]


def _table(table: Table) -> str:
    rows = [[_printable(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    pads = [str.rjust if numeric else str.ljust for numeric in numeric_columns(table)]
    lines = [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        for row in rows
    ]
    note = textwrap.wrap(_printable(table.note), _NOTE_WIDTH)
    return "\n".join([_printable(table.title), *map(str.rstrip, lines), *note])


def _printable(text: str) -> str:
    """Labels come from users' tables, and must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _plain(value: Any) -> Any:
    """Without numpy's types, and with null for NaN and infinity, which JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
