"""CSV that a spreadsheet opens without running any of it."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def write_table(stream: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Pass numbers as numbers, and None for an empty cell. Open a file with `newline=""`."""
    # Quotes keep text in one cell where a spreadsheet splits on semicolons or tabs too.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(_guard, columns))
    writer.writerows(map(_guard, row) for row in rows)


def _guard(cell: object) -> object:
    """An apostrophe makes a spreadsheet take the cell as text. Our reader removes it."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS):
        return "'" + cell.lstrip(" ")
    return cell
