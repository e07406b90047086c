import re
from pathlib import Path

import pytest
from pydicom import Dataset
from pydicom.sr.coding import Code

from dicom_node.imaging.radiograph_class import header_class
from dicom_node.reports import concepts
from dicom_node.reports.diagnoses import DIAGNOSES, shown_label


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        ("benign", "benign"),
        ("adenocarcinoma of the lung", "adenocarcinoma"),
        ("squamous_cell_carcinoma", "squamous cell carcinoma"),
        ("non-small cell lung cancer", "non-small cell carcinoma"),
        ("small cell lung cancer", "small cell carcinoma"),
        ("not malignant", "unknown"),
        ("malignant?", "unknown"),
        ("malignant (jane roe)", "unknown"),
        ("lung", "unknown"),
        (None, "unknown"),
    ],
)
def test_nodule_labels(label, shown):
    assert shown_label("nodule", label) == shown


@pytest.mark.parametrize("label", ["hand_oblique", "chest pa", "class 12", "1121-127-700-500"])
def test_a_radiograph_class_is_shown(label):
    assert shown_label("radiograph", label) == label


@pytest.mark.parametrize("label", ["roe", "hand j r", "hip 4711", "hip 3 4 67", "hand 李"])
def test_what_could_name_a_person_is_not(label):
    assert shown_label("radiograph", label) == "unknown"


@pytest.mark.parametrize("part", ["CSPINE", "LSPINE", "THORAX", "TIBIA", "HEEL", "RIB", "SINUS"])
def test_classes_from_headers_are_shown(part):
    header = Dataset()
    header.BodyPartExamined, header.ViewPosition = part, "LL"
    assert shown_label("radiograph", header_class(header)) == header_class(header)


def test_every_code_fits_its_attributes_and_private_ones_are_documented():
    private = [code for code in vars(concepts).values() if isinstance(code, Code)]
    private = [code for code in private if code.scheme_designator == concepts.SCHEME]
    private += concepts.ORIGINS.values()
    for code in (*private, *map(concepts.suspicion_code, DIAGNOSES)):
        assert len(code.value) <= 16
        assert len(code.meaning) <= 64
    page = (Path(__file__).parents[3] / "docs/report.md").read_text(encoding="utf-8")
    assert {code.value for code in private} <= set(re.findall(r"`(\w+)`", page))
    assert all(diagnosis.code in page for diagnosis in DIAGNOSES)
