import re
from pathlib import Path

import pytest

from dicom_node import InputError, Node
from tests import hospital, needs


def test_the_documented_examples_run(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    hospital.some_rows(tmp_path, "nodules", 10).rename(tmp_path / "cases.csv")
    (tmp_path / "scan.nii.gz").symlink_to(needs.data("nodules/volumes/LIDC-IDRI-0001_1.nii.gz"))
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    printed = capsys.readouterr().out
    assert printed.count("malignant opinion") == 5
    assert "lookalike" in printed


def test_search_raises_on_a_row_that_fails(tmp_path):
    (tmp_path / "cases.csv").write_text("id,image\nlost,nothing.png\n")
    with pytest.raises(InputError, match=r"line 2 \(lost\): the image file does not exist"):
        Node(data_dir=tmp_path / "data").search(tmp_path / "cases.csv")
