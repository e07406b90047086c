import subprocess
import sys
import tracemalloc
from functools import cache
from itertools import combinations
from math import dist

import numpy as np
import pytest

from dicom_node.imaging.ct import read_folder
from dicom_node.synthetic.ct import DEFAULT_NODULES, ct_study
from index.evaluation.detection import detect_in_cube, froc
from index.evaluation.folds import fold_of
from index.nodules.detect import THRESHOLD, detect
from index.tables.cases import read_case_table
from index.volume import Volume
from tests import needs
from tests.chests import PATIENTS, TUMOURS, phantom, real_lungs, real_scan, reordered, truth


@cache
def slab():
    """Both nodules of one patient, of 6 and 8 mm, with 20 mm to spare above and below."""
    scan = real_scan("LIDC-IDRI-0005")
    middle = round(scan.to_index((0, 0, -143))[0])
    return scan.crop((middle - 10, 0, 0), (middle + 11, 512, 512))


def finds_both(found):
    return froc({"LIDC-IDRI-0005": found}, truth()).found(THRESHOLD) == 2


def test_unseen_scans_give_85_percent_at_two_false_positives():
    found = {
        patient: detect(real_scan(patient), real_lungs(patient), fold=fold_of(patient))
        for patient in PATIENTS
    }
    curve = froc(found, truth())
    assert curve.found(THRESHOLD) >= 0.85 * 9
    assert curve.false_per_scan(THRESHOLD) <= 2
    for nodule in (row for row in truth() if row.is_nodule):
        assert sum(map(nodule.covers, found[nodule.patient_id])) <= 1


def test_most_cubes_of_unseen_patients_are_found():
    rows = read_case_table(needs.data("cubes/cases.csv")).rows
    scores = [detect_in_cube(row).score for row in rows if row.ratings["readers"] >= 3]
    assert np.mean(np.array(scores) >= THRESHOLD) >= 0.8


@pytest.mark.parametrize("name", TUMOURS)
def test_tumours_on_thick_slices_are_found(name):
    scan = real_scan(name)
    found = detect(scan, real_lungs(name))
    tumour_mm = scan.to_patient(TUMOURS[name])
    assert [one.diameter_mm > 30 for one in found if dist(one.centre_mm, tumour_mm) < 20] == [True]
    assert len(found) <= 4


def test_the_order_and_direction_of_the_axes_change_nothing():
    expected = detect(slab(), threshold=0.05)
    assert finds_both(expected)
    for order, flips in [((2, 1, 0), (1, 2)), ((1, 0, 2), (0,)), ((0, 2, 1), (0, 1, 2))]:
        found = detect(reordered(slab(), order, flips), threshold=0.05)
        assert [one.score for one in found] == pytest.approx([one.score for one in expected])
        assert np.allclose([one.centre_mm for one in found], [one.centre_mm for one in expected])


def test_the_padding_value_changes_nothing():
    rows, columns = np.ogrid[:512, :512]
    is_padding = np.hypot(rows - 255.5, columns - 255.5) > 250
    first, *others = (
        detect(Volume(np.where(is_padding, np.int16(hu), slab().voxels_zyx), slab().affine))
        for hu in (-1024, -2000, -3024, -32768)
    )
    assert finds_both(first)
    assert all(other == first for other in others)


def test_low_dose_noise_neither_hides_nodules_nor_makes_them():
    noise = np.random.default_rng(0).normal(0, 100, slab().voxels_zyx.shape).astype(np.int16)
    found = detect(Volume(slab().voxels_zyx + noise, slab().affine), fold=fold_of("LIDC-IDRI-0005"))
    assert finds_both(found)
    assert len(froc({"LIDC-IDRI-0005": found}, truth()).false_scores) <= 1


def test_detections_are_ranked_and_apart_and_a_threshold_only_cuts_the_list():
    found = detect(slab(), threshold=0.0)
    scores = [one.score for one in found]
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] <= scores[0] < 1
    assert all(
        dist(a.centre_mm, b.centre_mm) > a.diameter_mm / 2 for a, b in combinations(found, 2)
    )
    assert detect(slab(), threshold=scores[0]) == found[:1]


def test_the_synthetic_chest_gives_its_nodule_and_no_other(tmp_path):
    for number, image in enumerate(ct_study("someone")):
        image.save_as(tmp_path / f"{number}.dcm", enforce_file_format=True)
    (found,), (nodule,) = detect(read_folder(tmp_path)), DEFAULT_NODULES
    assert dist(found.centre_mm, nodule.centre_mm) < 1.5
    assert found.diameter_mm == pytest.approx(nodule.diameter_mm, rel=0.2)


def test_empty_lungs_and_no_lungs_give_no_nodule():
    body = ((0, 0, 0), (150, 110, 1e6), 40)
    assert detect(phantom(body, ((75, 0, 0), (50, 75, 55), -850))) == []
    assert detect(phantom(body)) == []
    assert detect(read_folder(needs.data("marks/dcmqi_liver/ct-3slice"))) == []


def test_memory_is_a_few_times_the_scans_own():
    scan = real_scan("LIDC-IDRI-0010")
    tracemalloc.start()
    try:
        detect(scan)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * scan.voxels_zyx.nbytes


def test_importing_it_loads_no_runtime():
    code = "import sys, index.nodules.detect; assert not {'numba', 'onnxruntime'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
