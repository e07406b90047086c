import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

from dicom_node import config
from dicom_node.analysis import analyse_radiograph, analyse_row
from dicom_node.analysis.types import Note
from dicom_node.imaging.ct import read_folder
from dicom_node.synthetic import DEFAULT_NODULES, ct_study, radiograph
from index import nifti
from index.cases import Label
from index.errors import InputError
from index.radiographs.kind import RadiographKind
from index.tables.cases import CaseRow, kind_of, read_case_table
from index.volume import Volume
from tests import ct_files, mark_files, needs

KIND = RadiographKind(Path(__file__).parent / "no model here")
CENTRE = DEFAULT_NODULES[0].centre_mm


def analyse(image, **columns):
    row = CaseRow(2, "row", "nodule" if columns else kind_of(image), image, **columns)
    return analyse_row(row, config.Analysis(), KIND)


def test_a_mask_wins_over_a_seed():
    row = read_case_table(needs.data("cubes-native/cases.csv")).rows[0]
    (masked,) = analyse_row(row, config.Analysis(), KIND)
    case, mask = masked.case, nifti.read_mask(row.mask)
    assert (case.id, case.patient_id, case.origin) == (row.id, row.patient_id, "mask")
    assert (case.label, case.ratings) == (row.label, row.ratings)
    assert np.pi / 6 * case.diameter_mm**3 == pytest.approx(mask.voxels_zyx.sum() * mask.voxel_mm3)
    (seeded,) = analyse(row.image, seed_mm=row.seed_mm)
    assert seeded.case.origin == "seed"
    assert seeded.case.diameter_mm == pytest.approx(case.diameter_mm, rel=0.2)


def test_a_volume_alone_gives_its_detections():
    row = read_case_table(needs.data("cubes-native/cases.csv")).rows[0]
    largest = analyse(row.image)[0].case
    assert largest.origin == "detected" and 0 < largest.detection_score <= 1
    assert np.linalg.norm(np.subtract(largest.centre_mm, row.seed_mm)) < 5


def test_slices_with_a_seed_or_either_sort_of_mask(tmp_path):
    images, folder = ct_study("ROW", slices=24), tmp_path / "ct"
    ct_files.write(images, folder)
    (multi_frame,) = ct_files.write(ct_files.enhanced(images), tmp_path)
    seeded = [analyse(image, seed_mm=CENTRE)[0].case for image in (folder, multi_frame)]
    assert seeded[0].centre_mm == seeded[1].centre_mm == pytest.approx(CENTRE, abs=1)
    assert (seeded[0].id, seeded[0].patient_id) == ("row", "ROW")

    volume, ball = read_folder(folder), mark_files.ball(images, CENTRE, 14)
    nifti.write_mask(Volume(ball, volume.affine), volume, tmp_path / "mask.nii.gz")
    (seg,) = ct_files.write([mark_files.seg(images, ball)], tmp_path)
    from_nifti, from_seg = (
        analyse(folder, mask=it)[0].case for it in (tmp_path / "mask.nii.gz", seg)
    )
    assert from_nifti.diameter_mm == from_seg.diameter_mm == pytest.approx(14, abs=0.5)


def test_mistakes_are_named(tmp_path):
    Image.fromarray(np.eye(64, dtype=np.uint8)).save(tmp_path / "picture.png")
    for image, columns, cause in (
        (tmp_path / "absent.png", {}, "image file does not exist"),
        (tmp_path / "picture.png", {"seed_mm": CENTRE}, "not a picture"),
        (tmp_path, {}, "one CT study"),
    ):
        with pytest.raises(InputError, match=cause):
            analyse(image, **columns)


def test_a_picture_and_its_dicom_are_radiographs(tmp_path):
    image = radiograph("XRAY", "leg")
    image.StationName = "ROOM 2"
    (path,) = ct_files.write([image], tmp_path)
    found = analyse_radiograph(path, KIND)
    assert (found.case.id, found.case.origin) == (image.SOPInstanceUID, "image")
    assert (
        found.case.label == Label(found.case.label.name, "header")
        and "leg" in found.case.label.name
    )
    source = found.case.source
    assert source.is_frontal and source.free_of_burned_in_text and source.station == "ROOM 2"
    assert pydicom.dcmread(io.BytesIO(found.header)).PatientID == "XRAY"

    Image.fromarray(image.pixel_array).save(tmp_path / "leg.png")
    for (finding,) in map(analyse, (path, tmp_path / "leg.png")):
        assert (finding.case.id, finding.case.kind) == ("row", "radiograph")
        assert finding.descriptors.keys() == found.descriptors.keys()


def test_a_ct_slice_is_a_picture_only_on_request(tmp_path):
    (path,) = ct_files.write(ct_study("SLICE", slices=1), tmp_path)
    assert isinstance(analyse_radiograph(path, KIND), Note)
    assert analyse_radiograph(path, KIND, any_picture=True).case.kind == "radiograph"


def test_every_real_radiograph_is_a_finding():
    for path in needs.data("radiograph-dicom").iterdir():
        assert analyse_radiograph(path, KIND).case.kind == "radiograph", path.name


def test_types_and_roles_load_no_image_processing():
    script = "import sys, dicom_node.analysis.types, dicom_node.imaging.roles; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "skimage", "highdicom", "numba", "onnxruntime"} & set(loaded)
