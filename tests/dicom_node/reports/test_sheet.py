from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageDraw

from dicom_node.reports import sheet, wording
from dicom_node.reports.contents import Contents
from dicom_node.reports.tiles import tile
from index.nodules.nodule import Nodule
from index.volume import Volume
from tests import validators
from tests.answers import answer, ct, header_of, match, nodule, radiograph, read, varied_matches


def contents_of(*answers):
    return Contents(header_of(ct()[0]), answers)


@pytest.fixture
def written(monkeypatch):
    """All the text that is drawn."""
    texts, draw = [], ImageDraw.ImageDraw.text

    def watched(pen, xy, text, *arguments, **options):
        texts.append(text)
        return draw(pen, xy, text, *arguments, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", watched)
    return texts


@pytest.mark.parametrize(
    ("findings", "burned_in"), [((), "NO"), ((nodule,), "NO"), ((nodule, radiograph), "YES")]
)
def test_the_sheet_is_valid(findings, burned_in, tmp_path):
    answers = [answer(each(), match(piece=each().piece), match(2)) for each in findings]
    data = sheet.build_contact_sheet(contents_of(*answers))
    (tmp_path / "sheet.dcm").write_bytes(data)
    assert validators.dciodvfy_errors(tmp_path / "sheet.dcm") == []
    assert read(data).BurnedInAnnotation == burned_in
    assert np.array_equal(read(data).pixel_array, sheet.draw_contact_sheet(contents_of(*answers)))


def test_every_match_is_marked_as_another_patient_and_a_missing_picture_says_why(written):
    matches = [replace(each, piece=nodule(1).piece) for each in varied_matches()[1:]]
    sheet.draw_contact_sheet(
        contents_of(
            answer(nodule(), varied_matches()[0], *matches),
            answer(radiograph(), match(1, "hand_frontal", "header")),
        )
    )
    text = " ".join(written).replace("\n", " ")
    assert (text.count("THIS PATIENT"), text.count("ANOTHER PATIENT")) == (2, 11)
    assert text.count("the library holds no pixels") == text.count("burned-in text") == 1
    for words in ("suspected malignant", "machine-detected", wording.RESEARCH_AID, "not a risk"):
        assert words in text
    assert "doe" not in text


def test_a_long_answer_is_cut_and_says_so(written):
    long = answer(nodule(), *(match(rank) for rank in range(1, 1001)))
    assert sheet.draw_contact_sheet(contents_of(*50 * [long])).height < 6500
    text = " ".join(written)
    assert "best 10 of 1000 matches" in text
    assert "first 8 of 50 findings" in text


def test_a_nodule_tile_is_centred_true_to_shape_and_shows_nothing_far_from_it():
    affine = np.array([[0, 0, 1.0, 0], [0, 0.5, 0, 0], [2.0, 0, 0, 0], [0, 0, 0, 1]])
    z, y, x = np.indices((9, 100, 50)) * np.array([2, 0.5, 1]).reshape(3, 1, 1, 1)
    mask = (x - 25) ** 2 + (y - 25) ** 2 + (z - 8) ** 2 <= 25
    hu = np.where(mask | (abs(x - 25) > 15), 100, -900).astype(np.int16)
    piece = Nodule(Volume(hu, affine), Volume(mask, affine)).to_bytes()
    bright = np.argwhere(np.asarray(tile("nodule", piece, 200))[:180, :, 0] > 160)
    assert bright.mean(axis=0) == pytest.approx((99.5, 99.5), abs=1)
    assert np.ptp(bright, axis=0) == pytest.approx((84, 84), abs=5)
