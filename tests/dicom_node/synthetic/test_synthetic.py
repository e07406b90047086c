import numpy as np
import pytest
from highdicom.spatial import ImageToReferenceTransformer
from highdicom.sr import MeasurementReport
from scipy import ndimage

from dicom_node import synthetic
from dicom_node.imaging.roles import role_of
from tests import answers, validators


def test_every_object_is_valid_has_its_role_and_says_that_it_is_synthetic(tmp_path):
    images = answers.ct()
    objects = [images[0], synthetic.mark(images, answers.NODULES[0].centre_mm)]
    objects += [synthetic.radiograph("P", part) for part in synthetic.BODY_PARTS]
    assert [role_of(each) for each in objects] == ["ct", "mark", *4 * ["radiograph"]]
    for each in objects:
        each.save_as(tmp_path / "object.dcm")
        assert validators.dciodvfy_errors(tmp_path / "object.dcm") == []
        for text in (each.PatientName, each.StudyDescription, each.SeriesDescription):
            assert str(text).startswith("Synthetic")


def test_the_same_arguments_give_the_same_study_and_others_another():
    first, again, other = (synthetic.ct_study("P", seed=seed, slices=4) for seed in (1, 1, 2))
    assert first == again
    assert first[0].StudyInstanceUID != other[0].StudyInstanceUID
    assert first[0].PixelData != other[0].PixelData


@pytest.mark.parametrize("seed", range(3))
def test_the_default_nodule_lies_free_in_a_lung_at_its_size(seed):
    (nodule,) = synthetic.DEFAULT_NODULES
    scan = answers.scan_of(synthetic.ct_study("P", seed=seed))
    parts, _ = ndimage.label(scan.voxels_zyx > -410)
    inside = np.argwhere(
        parts == parts[tuple(np.rint(scan.to_index(nodule.centre_mm)).astype(int))]
    )
    diameter_mm = np.cbrt(6 / np.pi * len(inside) * scan.voxel_mm3)
    assert diameter_mm == pytest.approx(nodule.diameter_mm, abs=0.5)
    assert scan.to_patient(inside.mean(axis=0)) == pytest.approx(nodule.centre_mm, abs=0.5)


def test_the_mark_points_at_the_place_asked_for():
    report = synthetic.mark(answers.ct(), (-75.0, 20.0, 5.0))
    (group,) = MeasurementReport.from_sequence([report]).get_planar_roi_measurement_groups()
    uid = group.roi.ContentSequence[0].referenced_sop_instance_uid
    image = next(image for image in answers.ct() if image.SOPInstanceUID == uid)
    place_mm = ImageToReferenceTransformer.for_image(image)(group.roi.value)[0]
    assert place_mm == pytest.approx((-75, 20, 5), abs=0.01)


def test_a_radiograph_is_most_like_those_of_its_own_body_part():
    parts = [part for part in synthetic.BODY_PARTS for _ in range(3)]
    pixels = [
        synthetic.radiograph("P", part, n).pixel_array.ravel() for n, part in enumerate(parts)
    ]
    likeness = np.corrcoef(pixels) - 2 * np.eye(len(parts))
    assert [parts[other] for other in likeness.argmax(axis=1)] == parts
