"""What a path given to a command is."""

import os
from collections.abc import Iterator
from pathlib import Path

from index.errors import InputError
from index.tables.cases import CaseRow, CaseTable, kind_of, read_case_table
from index.volume import Point

_IMAGES = (".nii", ".nii.gz", ".png", ".jpg", ".jpeg")
_TABLES = (".csv", ".tsv", ".txt")


def require(path: Path) -> None:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
        raise InputError(f"{path} does not exist")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLES and not path.is_dir()


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(_IMAGES) and not path.is_dir()


def read_table(path: Path) -> CaseTable:
    table = read_case_table(path)
    if not table.rows and not table.failures:
        raise InputError(f"{path} has no rows")
    return table


def lone_row(path: Path, name: str, seed_mm: Point | None = None) -> CaseRow:
    """One image as if it were the only row of a table."""
    kind = "nodule" if seed_mm else kind_of(path)
    return CaseRow(0, name, kind, path.absolute(), seed_mm=seed_mm)


def row_name(row: CaseRow) -> str:
    return f"line {row.line} ({row.id})" if row.line else row.id


def files_under(path: Path) -> Iterator[Path]:
    """In a fixed order, without holding the whole tree in memory."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    if not path.is_dir():
        yield path
        return
    seen = set()
    for folder, subfolders, names in os.walk(path, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) != str(Path(folder).absolute()):
            if real in seen:  # a link back into the tree
                subfolders.clear()
                continue
            seen.add(real)
        subfolders.sort()
        yield from (Path(folder, name) for name in sorted(names))
