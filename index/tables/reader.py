"""The one CSV reader. It finds the header and the separator, and hands out typed cells."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO, TypeVar

from index.errors import InputError
from index.tables import values
from index.tables.write import FORMULA_STARTS
from index.volume import Point, as_point

MAX_BYTES = 256 << 20
MAX_ROWS = 2_000_000
MAX_CELLS = 40_000_000
MAX_COLUMNS = 2_000
MAX_TEXT_CHARACTERS = 1_000
HEADER_WITHIN_LINES = 100

_SEPARATORS = ",;\t|"
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "<na>", "\\n"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")

T = TypeVar("T")


class RowFailure(NamedTuple):
    line: int
    message: str


@dataclass(frozen=True)
class Layout:
    """What one sort of table holds."""

    columns: Mapping[str, Sequence[str]]  # other spellings of each name, the best first
    required: Sequence[Sequence[str]]  # the header has one column of each of these groups

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """Each known column's position."""
        keys = [_column_key(cell) for cell in header]
        positions = {}
        for name, spellings in self.columns.items():
            if found := [key for key in map(_column_key, (name, *spellings)) if key in keys]:
                positions[name] = keys.index(found[0])
        return positions

    def lacking(self, header: Sequence[str]) -> list[str]:
        present = self.locate(header)
        return [" or ".join(group) for group in self.required if not present.keys() & set(group)]


class Sheet:
    """A table's rows, and the habits of spelling that its cells show."""

    def __init__(self, path: Path, layout: Layout) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"the table is over {MAX_BYTES >> 20} MB: split it")
            with path.open(encoding="utf-8-sig", newline="") as stream:
                self._separator, skipped = _find_header(stream, layout)
                stream.seek(0)
                (_, header), *records = _records(stream, self._separator, skipped)
            self.positions = _name_columns(header, layout)
        except OSError as error:
            raise InputError(f"cannot read the table {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"the table is not UTF-8 text: save {path} as CSV UTF-8") from None
        except InputError as error:
            raise InputError(f"{error} ({path})") from None
        self.width = len(header)
        self.other_columns = [name for name in self.positions if name not in layout.columns]
        self._rows = [Row(self, line, cells) for line, cells in records if cells != header]
        if not self._rows:
            raise InputError(f"the table has a header but no rows ({path})")

    def convert(self, to_record: Callable[["Row"], T]) -> tuple[list[T], list[RowFailure]]:
        """A record for each row. A row that fails does not stop the others."""
        records, failures = [], []
        for row in self._rows:
            try:
                if any(row.cells[self.width :]):
                    raise InputError(
                        f"the row has {len(row.cells)} cells and the header {self.width}: "
                        f"put quotes around a value that holds {self._separator!r}"
                    )
                records.append(to_record(row))
            except InputError as error:
                failures.append(RowFailure(row.line, str(error)))
        return records, failures

    def column(self, name: str) -> Iterator[str]:
        """The cells that hold something."""
        return filter(None, (row.value(name) for row in self._rows))

    @cached_property
    def decimal_mark(self) -> str | None:
        marks = values.decimal_marks(cell for row in self._rows for cell in row.cells)
        if not marks and self._separator == ",":
            return "."
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def day_order(self) -> values.DayOrder | None:
        return values.day_order(self.column("date"))


@dataclass(frozen=True, slots=True)
class Row:
    sheet: Sheet
    line: int
    cells: Sequence[str]

    def cell(self, column: str) -> str:
        position = self.sheet.positions.get(column, len(self.cells))
        return self.cells[position] if position < len(self.cells) else ""

    def value(self, column: str) -> str:
        """The cell, or nothing where it holds one of the usual marks for a missing value."""
        cell = self.cell(column)
        return "" if cell.lower() in _MISSING else cell

    def text(self, column: str, *, required: bool = False) -> str:
        """Text may identify a patient, so these messages do not repeat it."""
        text = self.cell(column) if required else self.value(column)
        if required and not text:
            raise InputError(f"{column} is empty")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(f"{column} is over {MAX_TEXT_CHARACTERS} characters long")
        if _CONTROL.search(text):
            raise InputError(f"{column} holds a line break or another control character")
        if _ROUNDED.fullmatch(text):
            raise InputError(
                f"a spreadsheet has rounded {column} to {text}: format the column as text"
            )
        return text

    def number(self, column: str) -> float:
        try:
            return values.to_number(self.value(column), self.sheet.decimal_mark)
        except InputError as error:
            raise InputError(f"{column} {error}") from None

    def point(self, *columns: str) -> Point | None:
        empty = [column for column in columns if not self.value(column)]
        if len(empty) == len(columns):
            return None
        if empty:
            raise InputError(f"{empty[0]} has no value: give all of {', '.join(columns)}, or none")
        return as_point([self.number(column) for column in columns])

    def date(self) -> str:
        text = self.text("date")
        return values.to_date(text, self.sheet.day_order) if text else ""


def _column_key(cell: str) -> str:
    return values.squeeze(cell).removesuffix("mm")


def _find_header(stream: TextIO, layout: Layout) -> tuple[str, int]:
    """The separator, and the number of lines above the header."""
    lacking = layout.lacking([])
    for skipped, line in enumerate(islice(stream, HEADER_WITHIN_LINES)):
        for separator in _SEPARATORS:
            still_lacking = layout.lacking(line.split(separator, MAX_COLUMNS))
            if not still_lacking:
                return separator, skipped
            lacking = min(lacking, still_lacking, key=len)
    raise InputError(f"the table's header has no column {' and no column '.join(lacking)}")


def _records(stream: TextIO, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with the line on which it starts."""
    lines = (line.rstrip(" \r\n") + "\n" for line in islice(stream, skipped, None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line, width = skipped + 1, 0
    try:
        for cells in reader:
            width = max(width, len(cells))
            if line > MAX_ROWS or width > MAX_COLUMNS or line * width > MAX_CELLS:
                raise InputError(
                    f"the table is too large: split it at {MAX_ROWS:,} lines, "
                    f"{MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells"
                )
            cells = [_unguard(cell.strip()) for cell in cells]
            if any(cells[1:]) or (any(cells) and not cells[0].startswith(("#", "```"))):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV, check its quotes: {error}") from None


def _unguard(cell: str) -> str:
    """Undo the two ways of making a spreadsheet keep text as text."""
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _name_columns(header: Sequence[str], layout: Layout) -> dict[str, int]:
    """Known columns under their own names, and the others in snake case."""
    if lacking := layout.lacking(header):
        raise InputError(f"the table's header has no column {lacking[0]}")
    positions = layout.locate(header)
    known = {_column_key(header[position]): position for position in positions.values()}
    for position, cell in enumerate(header):
        name = "_".join(re.findall(r"[^\W_]+", cell.lower()))
        if known.get(_column_key(cell), position) != position:
            raise InputError(f"the table has two columns named {name}: remove one")
        if name and _column_key(cell) not in known:
            positions.setdefault(name, position)
    return positions
