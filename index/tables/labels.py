"""The label file: diagnoses for cases that the node already holds."""

from dataclasses import dataclass
from pathlib import Path

from index.cases import Label
from index.errors import InputError
from index.tables import values
from index.tables.reader import Layout, Row, RowFailure, Sheet
from index.volume import Point

_KEYS = ("accession", "study_uid", "case_id")
_LAYOUT = Layout(
    columns={
        "accession": ("accession_number", "accession_no", "accession_id", "acc"),
        "study_uid": ("study_instance_uid", "study"),
        "case_id": ("case",),
        "id": (),
        "label": ("diagnosis", "class"),
        "basis": ("label_source", "label_basis", "source"),
        "date": ("label_date", "diagnosis_date", "date_of_diagnosis"),
        **{
            axis: (f"seed_{axis}", f"position_{axis}", f"centre_{axis}", f"center_{axis}")
            for axis in "xyz"
        },
    },
    required=([*_KEYS, "id"], ["label"]),
)


@dataclass(frozen=True)
class LabelRow:
    """At least one of the three keys is not empty."""

    line: int
    accession: str
    study_uid: str
    case_id: str
    position_mm: Point | None
    label: Label


@dataclass(frozen=True)
class LabelFile:
    rows: list[LabelRow]
    failures: list[RowFailure]


def read_label_file(path: Path) -> LabelFile:
    return LabelFile(*Sheet(path, _LAYOUT).convert(_to_label))


def _to_label(row: Row) -> LabelRow:
    accession, study_uid, case_id = map(row.text, _KEYS)
    if not (accession or study_uid or case_id):
        # Beside another key, a column called `id` is likely to be the file's own row number.
        case_id = row.text("id")
    if not (accession or study_uid or case_id):
        raise InputError("the row has no accession, study or case id")
    if not (name := values.to_label_name(row.text("label"))):
        raise InputError("label is empty")
    if not (basis := values.to_basis(row.value("basis"))):
        raise InputError(
            f"basis {values.quoted(row.value('basis'))} is unknown: "
            "write pathology, follow-up or reader opinion"
        )
    label = Label(name, basis, row.date())
    return LabelRow(row.line, accession, study_uid, case_id, row.point(*"xyz"), label)
