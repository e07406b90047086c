import csv
import io

import numpy as np
import pytest

from index.cases import Label
from index.errors import InputError
from index.tables import reader
from index.tables.cases import CaseRow, kind_of, read_case_table
from index.tables.write import write_table
from tests import needs

PLAIN = """id,patient_id,image,seed_x,seed_y,seed_z,label,label_source,margin,note
a,007,ct/a.nii.gz,56.25,86,-1115.5,malignant,reader opinion,3.5,calcified
b,,b.png,,,,hand_frontal,,,
"""
HEADER, *LINES = PLAIN.splitlines(keepends=True)
CONTINENTAL = PLAIN.replace(",", ";").replace(".25", ",25").replace(".5", ",5")


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "cases.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_case_table(path)

    return read


SPELLINGS = {
    "plain": PLAIN,
    "byte order mark": "\ufeff" + PLAIN,
    "windows lines": PLAIN.replace("\n", "\r\n"),
    "old mac lines": PLAIN.replace("\n", "\r"),
    "no last line break": PLAIN.rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "spaces": PLAIN.replace(",", " , "),
    "decimal commas": CONTINENTAL,
    "grouped thousands": CONTINENTAL.replace("1115", "1.115"),
    "quoted decimal commas": PLAIN.replace("56.25", '"56,25"'),
    "separator hint": "sep=;\n" + CONTINENTAL,
    "title": 'Our 5" id cases, 2024\n,,,\n\n' + PLAIN,
    "empty rows and comments": HEADER + "\n,,,\n# checked\n".join(LINES),
    "repeated header": HEADER + HEADER.join(LINES),
    "header spelling": "ID,Patient ID,Image,Seed X (mm),SEED-Y,SeedZ,Label,Label source,Margin,"
    + "Note\n"
    + "".join(LINES),
    "backslashes": PLAIN.replace("ct/", "ct\\"),
    "typographic minus": PLAIN.replace("-1115", "\u22121115"),
    "label spelling": PLAIN.replace("malignant,reader opinion", "Malignant.,Reader  Opinion"),
    "missing markers": PLAIN.replace("b,,b.png,,,", "b,NA,b.png,NaN,n/a,-"),
    "text formula": PLAIN.replace("007", '="007"'),
    "short row": PLAIN.replace("hand_frontal,,,", "hand_frontal"),
    "trailing separators": PLAIN.replace("\n", ",,\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_cases(read, tmp_path, spelling):
    table = read(SPELLINGS[spelling])
    first, second = (row.line for row in table.rows)
    assert table.failures == []
    assert table.rows == [
        CaseRow(
            first,
            "a",
            "nodule",
            tmp_path / "ct/a.nii.gz",
            patient_id="007",
            seed_mm=(56.25, 86, -1115.5),
            label=Label("malignant", "opinion"),
            ratings={"margin": 3.5},
        ),
        CaseRow(
            second, "b", "radiograph", tmp_path / "b.png", label=Label("hand_frontal", "unstated")
        ),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",x.nii,,,", "id is empty"),
        ("x,,,,", "image is empty"),
        ("x,x.nii,1,2,", "seed_z has no value"),
        ("x,x.nii,1,two,3", "seed_y 'two' is not a number"),
        ("x,x.nii,inf,2,3", "seed_x 'inf' is not a number"),
        ("x,x.nii,1e999,2,3", "seed_x '1e999' is too large"),
        ('x,x.nii,1,2,"-1,115"', "seed_z '-1,115' is ambiguous: write -1115 or -1,1150"),
        ("x,x.nii,1,5,2,5,3,5", "8 cells and the header 5"),
        ("x,C:\\scans\\x.nii,,,", "Windows drive"),
        ("1.23457E+15,x.nii,,,", "a spreadsheet has rounded id"),
        ('"x\ny",x.nii,,,', "line break"),
        ("x" * 2000 + ",x.nii,,,", "over 1000 characters"),
        ("good,other.nii,,,", "line 4 has the same id"),
    ],
)
def test_a_bad_row_is_listed_by_line_and_stops_no_other(read, row, cause):
    table = read(f"A title\nid,image,seed_x,seed_y,seed_z\n{row}\ngood,good.nii,1.5,2,3\n")
    [(line, message)] = table.failures
    assert line == 3
    assert cause in message
    assert [row.image.name for row in table.rows] == ["good.nii"]


def test_other_numbers_settle_what_three_decimals_mean(read):
    def seeds(separator, x, y):
        text = f"id;image;seed_x;seed_y;seed_z\na;a.nii;{x};{y};0\n".replace(";", separator)
        return [row.seed_mm for row in read(text).rows]

    assert seeds(";", "1,250", "2,5") == seeds(";", "1.250", "2.5") == [(1.25, 2.5, 0)]
    assert seeds(",", "1.250", "2") == [(1.25, 2, 0)]
    assert seeds(";", "1,250", "2") == seeds(";", "1.250", "2") == seeds(";", "1.250", "2,5") == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column id and no column image"),
        ("id,picture\na,a.png\n", "has no column image"),
        ("id,image\n", "no rows"),
        ("id,image,label,Label\na,a.png,x,y\n", "two columns named label"),
        ('id,image,note\na,a.png,"open\nb,b.png,\n', "line 2 is not valid CSV"),
        ("id,image\né,a.png\n".encode("cp1252"), "not UTF-8"),
        ("id,image\na,a.png\n".encode("utf-16"), "not UTF-8"),
        ("id,image\na,a.png" + "," * 5000, "2,000 columns"),
        ("id,image" + ",x" * 1900 + "\na,b" * 30_000, "40,000,000 cells"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_broken_table_is_refused_in_one_line(read, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(text)
    assert "\n" not in str(refusal.value)


def test_a_missing_or_oversized_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read the table"):
        read_case_table(tmp_path / "large.csv")
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(reader.MAX_BYTES + 1)
    with pytest.raises(InputError, match="split it"):
        read_case_table(tmp_path / "large.csv")


def test_kinds(read, tmp_path):
    names = ["a.nii", "a.NII.GZ", ".", "a.jpg", "a.dcm", "n" * 300]
    assert [kind_of(tmp_path / name) for name in names] == 3 * ["nodule"] + 3 * ["radiograph"]
    (row,) = read("id,image,mask\na,/scans/enhanced.dcm,m.nii\n").rows
    assert (row.kind, str(row.image)) == ("nodule", "/scans/enhanced.dcm")
    assert row.mask == tmp_path / "m.nii"


def test_damage_never_raises_anything_but_an_input_error(read):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(500):
        text = list(PLAIN)
        for place in rng.integers(len(text), size=4):
            text[place] = rng.choice([*",;\"\n\r\t\x01'=.-e9é", "", "\0\0 "])
        try:
            outcomes.add(len(read("".join(text)).rows))
        except InputError:
            outcomes.add("refused")
    assert outcomes >= {1, 2, "refused"}


def test_written_text_is_no_formula_and_reads_back_unchanged(read):
    ids = ["=1+1", "+cmd", "-2", "@sum(a1)", "'quoted", 'a,"b";=c', "plain"]
    stream = io.StringIO()
    write_table(stream, ["id", "image", "margin"], [(each, "a.png", -1.5) for each in ids])
    cells = list(csv.reader(io.StringIO(stream.getvalue())))[1:]
    assert not [text for text, _, _ in cells if text[0] in "=+-@"]
    assert {number for _, _, number in cells} == {"-1.5"}
    assert [row.id for row in read(stream.getvalue()).rows] == ids


def test_the_real_table():
    table = read_case_table(needs.data("nodules/cases.csv"))
    assert (len(table.rows), table.failures) == (738, [])
    assert all(row.mask.exists() and row.label.basis == "opinion" for row in table.rows)
    assert table.rows[0].ratings["spiculation"] == 4.25
