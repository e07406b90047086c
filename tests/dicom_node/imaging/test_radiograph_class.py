import pytest
from pydicom import Dataset
from pydicom.sr.codedict import codes

from dicom_node.imaging.files import read_header
from dicom_node.imaging.radiograph_class import header_class, is_frontal
from tests import needs


def header(part="", view="", **attributes):
    made = Dataset()
    made.update({"BodyPartExamined": part, "ViewPosition": view, **attributes})
    return made


def concept(value="", meaning=""):
    item = Dataset()
    item.CodeValue, item.CodeMeaning = value, meaning
    return [item]


@pytest.mark.parametrize(
    ("part", "view", "expected"),
    [
        ("HAND", "PA", "hand_frontal"),
        (" hand ", "ap", "hand_frontal"),
        ("LT_HAND", "A.P.", "hand_frontal"),
        ("LHAND", "AP_SUPINE", "hand_frontal"),
        ("HAND LAT", "", "hand_lateral"),
        ("Hands", "PA OBL", "hand_oblique"),
        ("THORAX", "LL", "chest_lateral"),
        ("CHEST", "LLD", "chest_frontal"),
        ("CHEST", "", "chest"),
        ("C-SPINE", "RL", "cervical-spine_lateral"),
        ("LSSPINE", "RPO", "lumbar-spine_oblique"),
        ("THORACIC SPINE", "AP", "thoracic-spine_frontal"),
        ("SPINE LUMBAR", "AP", "lumbar-spine_frontal"),
        ("Schädel", "seitlich", "skull_lateral"),
        ("TIBFIB", "LATERAL", "leg_lateral"),
        ("UPPER LEG", "AP", "femur_frontal"),
        ("BREAST", "MLO", "breast_oblique"),
        ("STERNUM", "LAT", "sternum_lateral"),
        ("EXTREMITY", "AP", None),
        ("UP_EXM", "AP", None),
        ("UNKNOWN", "AP", None),
        ("", "AP", None),
    ],
)
def test_untidy_terms(part, view, expected):
    assert header_class(header(part, view)) == expected


def test_a_code_alone_gives_the_class_of_its_meaning():
    for name in ("Hand", "Knee", "Chest", "LumbarSpine", "ThoracicSpine", "AnkleJoint", "Thigh"):
        code = getattr(codes.cid4031, name)
        by_value = header_class(header(AnatomicRegionSequence=concept(code.value)))
        assert by_value is not None
        assert by_value == header_class(header(AnatomicRegionSequence=concept("", code.meaning)))
    for name in ("AnteroPosterior", "PosteroAnterior", "LeftLateral", "LeftAnteriorOblique"):
        code = getattr(codes.cid4010, name)
        by_value = header_class(header("HAND", ViewCodeSequence=concept(code.value)))
        assert by_value != "hand"
        assert by_value == header_class(header("HAND", ViewCodeSequence=concept("", code.meaning)))


def test_a_retired_snomed_rt_code_is_understood():
    coded = header(AnatomicRegionSequence=concept("T-D8700"), ViewCodeSequence=concept("R-10206"))
    assert header_class(coded) == "hand_frontal"


def test_a_description_only_fills_a_gap_and_only_if_it_names_one_thing():
    assert header_class(header("CHEST", SeriesDescription="Chest lat")) == "chest_lateral"
    assert header_class(header("CHEST", ProtocolName="Chest PA and lat")) == "chest"
    assert header_class(header("CHEST", "PA", SeriesDescription="Knee lat")) == "chest_frontal"


def test_real_headers():
    folder = needs.data("radiograph-dicom")
    assert header_class(read_header(folder / "fuji_chest_headerless.dcm")) == "chest_frontal"
    assert header_class(read_header(folder / "wg04_RG3_JPLY.dcm")) == "leg_frontal"
    assert header_class(read_header(folder / "konica_chest_mono1_jpeg.dcm")) is None
    assert is_frontal(read_header(folder / "nih_chest_sc.dcm"))
    assert is_frontal(header(view="AP"))
    assert not is_frontal(header("CHEST", "LL"))
