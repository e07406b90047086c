"""The case table: one nodule or radiograph per row."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from index.cases import KindName, Label
from index.errors import InputError
from index.tables import values
from index.tables.reader import Layout, Row, RowFailure, Sheet
from index.volume import Point

_LAYOUT = Layout(
    columns={
        "id": ("case_id", "case"),
        "image": ("image_path", "image_file"),
        "patient_id": ("patient",),
        "mask": ("mask_path", "mask_file"),
        "seed_x": (),
        "seed_y": (),
        "seed_z": (),
        "label": (),
        "label_source": ("basis", "label_basis"),
    },
    required=(["id"], ["image"]),
)


@dataclass(frozen=True)
class CaseRow:
    line: int
    id: str
    kind: KindName
    image: Path
    patient_id: str = ""
    mask: Path | None = None
    seed_mm: Point | None = None
    label: Label | None = None
    ratings: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class CaseTable:
    rows: list[CaseRow]
    failures: list[RowFailure]


def kind_of(image: Path) -> KindName:
    """A volume, which is a NIfTI file or a folder of slices, is a nodule case."""
    # Unlike Path.is_dir, this does not raise on a name that is too long or not allowed.
    is_folder = os.path.isdir(image)  # noqa: PTH112
    is_nifti = image.name.lower().endswith((".nii", ".nii.gz"))
    return "nodule" if is_nifti or is_folder else "radiograph"


def read_case_table(path: Path) -> CaseTable:
    """Ids are unique in the result: as in a later import, the last row with an id wins."""
    sheet = Sheet(path, _LAYOUT)
    rating_columns = [name for name in sheet.other_columns if _is_numeric(sheet, name)]
    folder = path.absolute().parent
    rows, failures = sheet.convert(lambda row: _to_case(row, folder, rating_columns))
    last = {row.id: row for row in rows}
    failures += [
        RowFailure(row.line, f"line {last[row.id].line} has the same id, and replaces this row")
        for row in rows
        if row is not last[row.id] and replace(row, line=last[row.id].line) != last[row.id]
    ]
    return CaseTable([row for row in rows if row is last[row.id]], sorted(failures))


def _is_numeric(sheet: Sheet, column: str) -> bool:
    numeric = [values.is_number(cell) for cell in sheet.column(column)]
    return 2 * sum(numeric) >= len(numeric)


def _to_case(row: Row, folder: Path, rating_columns: list[str]) -> CaseRow:
    case_id = row.text("id", required=True)
    image = _to_path(row, "image", folder)
    mask = _to_path(row, "mask", folder) if row.text("mask") else None
    seed_mm = row.point("seed_x", "seed_y", "seed_z")
    name = values.to_label_name(row.text("label"))
    basis = values.to_basis(row.value("label_source")) or "unstated"
    return CaseRow(
        line=row.line,
        id=case_id,
        kind="nodule" if mask or seed_mm else kind_of(image),
        image=image,
        patient_id=row.text("patient_id"),
        mask=mask,
        seed_mm=seed_mm,
        label=Label(name, basis) if name else None,
        ratings={
            column: row.number(column)
            for column in rating_columns
            if values.is_number(row.value(column))
        },
    )


def _to_path(row: Row, column: str, folder: Path) -> Path:
    text = row.text(column, required=True)
    if os.name != "nt" and PureWindowsPath(text).drive and not text.startswith("/"):
        raise InputError(f"{column} is on a Windows drive: give its path relative to the table")
    return folder / text.replace("\\", "/")
