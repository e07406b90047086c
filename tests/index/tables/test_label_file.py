from datetime import date, timedelta

import numpy as np
import pytest

from index.cases import Label
from index.tables.labels import LabelRow, read_label_file


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        (tmp_path / "labels.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_label_file(tmp_path / "labels.csv")

    return read


@pytest.mark.parametrize(
    "header",
    [
        "accession,study_uid,x,y,z,label,basis,date",
        "AccessionNumber,StudyInstanceUID,seed_x,seed_y,seed_z,Diagnosis,label_source,Date",
        "Accession No.,Study,X (mm),Y (mm),Z (mm),diagnosis,Basis,Date of diagnosis",
    ],
)
def test_the_column_names_that_people_try(read, header):
    file = read(header, "0012,1.2.3,1,2.5,-3,Adenocarcinoma,Biopsy,2024-03-25")
    label = Label("adenocarcinoma", "pathology", "2024-03-25")
    assert (file.rows, file.failures) == (
        [LabelRow(2, "0012", "1.2.3", "", (1, 2.5, -3), label)],
        [],
    )


def test_id_names_a_case_only_in_a_row_with_no_other_key(read):
    rows = read("id,accession,label", "1,A1,benign", "n_2,,benign").rows
    assert [(row.accession, row.case_id) for row in rows] == [("A1", ""), ("", "n_2")]
    assert rows[0].label == Label("benign", "unstated")


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y"),
        *("%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%Y-%m-%dT09:30:00Z", "%m/%d/%Y 9:30 AM"),
    ],
)
def test_date_spellings(read, spelling):
    offsets = np.random.default_rng(0).integers(9000, size=40).tolist()
    days = [date(2000, 1, 1) + timedelta(offset) for offset in offsets]
    file = read("accession;label;date", *(f"A;benign;{day:{spelling}}" for day in days))
    assert [row.label.date for row in file.rows] == [day.isoformat() for day in days]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A,benign,,01/02/2024", "'01/02/2024' is ambiguous: write 2024-02-01 or 2024-01-02"),
        ("A,benign,,2024-02-30", "'2024-02-30' is not a date"),
        ("A,benign,,45376", "'45376' is not a date"),
        ("A,benign,no biopsy,", "basis 'no biopsy' is unknown: write pathology"),
        (",benign,,", "no accession, study or case id"),
        ("A,,,", "label is empty"),
        ("1.23E+11,benign,,", "a spreadsheet has rounded accession"),
    ],
)
def test_a_bad_row_is_listed_and_stops_no_other(read, row, cause):
    file = read("accession,label,basis,date", row, "B,benign,follow up,03/03/2024")
    [(line, message)] = file.failures
    assert line == 2
    assert cause in message
    assert [row.label for row in file.rows] == [Label("benign", "follow-up", "2024-03-03")]


def test_dates_that_disagree_on_their_order_settle_nothing(read):
    dates = ("25/12/2024", "12/25/2024", "01/02/2024")
    file = read("study,label,date", *(f"1.2,benign,{text}" for text in dates))
    assert [row.label.date for row in file.rows] == ["2024-12-25", "2024-12-25"]
    assert [failure.line for failure in file.failures] == [4]
