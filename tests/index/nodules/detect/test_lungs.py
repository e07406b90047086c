import numpy as np
import pytest
from scipy import ndimage

from dicom_node.imaging.ct import read_folder
from index.errors import InputError
from index.nodules.detect import find_lungs
from index.nodules.detect.lungs import STEP_MM, _grow
from index.volume import Volume
from tests import needs
from tests.chests import PATIENTS, TUMOURS, phantom, real_lungs, real_scan, truth

BODY = ((0, 0, 0), (150, 110, 1e6), 40)
LUNGS = [((side * 75, 0, 0), (50, 75, 55), -850) for side in (-1, 1)]


def test_the_volume_is_that_of_the_two_ellipsoids():
    expected_ml = 2 * 4 / 3 * np.pi * 50 * 75 * 55 / 1000
    assert find_lungs(phantom(BODY, *LUNGS)).volume_ml == pytest.approx(expected_ml, rel=0.03)


def test_a_mass_on_the_pleura_is_held_and_the_wall_and_mediastinum_are_not():
    lungs = find_lungs(phantom(BODY, *LUNGS, ((112, 0, 0), (20, 20, 20), 40)))
    assert lungs.holds((112, 0, 0))
    for point in [(138, 0, 0), (-133, 0, 0), (0, 0, 0), (0, 140, 0), (75, 0, 500)]:
        assert not lungs.holds(point)


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([], id="room air"),
        pytest.param([BODY], id="a solid trunk"),
        pytest.param([BODY, ((60, -30, 0), (45, 35, 50), -1000)], id="a stomach full of gas"),
        pytest.param([BODY, ((60, -30, 0), (45, 35, 50), -935)], id="gas that reads high"),
        pytest.param([BODY, ((60, -30, 0), (35, 35, 50), -480)], id="faeces"),
        pytest.param(
            [((0, 0, 0), (75, 95, 1e6), 40), ((25, -55, 0), (16, 18, 20), -990)], id="a sinus"
        ),
        pytest.param(
            [((0, 0, 0), (60, 60, 1e6), 40), ((0, -30, 0), (10, 10, 1e6), -880)], id="a neck"
        ),
        pytest.param([((x, 0, 0), (60, 60, 1e6), 40) for x in (-60, 60)], id="two thighs"),
        pytest.param(
            [((0, 120, 0), (150, 28, 1e6), 100), ((0, 120, 0), (147, 25, 1e6), -880), BODY],
            id="a foam couch",
        ),
    ],
)
def test_other_things_that_hold_air_are_not_lungs(parts):
    assert find_lungs(phantom(*parts)) is None


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 64, 64), (9, 2, 2), (9, 3, 200), (0, 8, 8)])
def test_a_scrap_of_air_is_not_lungs(shape):
    affine = np.diag([2.0, 2, 2, 1])[[2, 1, 0, 3]]
    assert find_lungs(Volume(np.full(shape, -1000, np.int16), affine)) is None


def test_an_absurd_spacing_is_refused():
    with pytest.raises(InputError, match="spacing"):
        find_lungs(Volume(np.zeros((64, 64, 64), np.int16), np.diag([100.0, 100, 100, 1])))


def test_growing_is_dilation_by_a_ball():
    rng = np.random.default_rng(1)
    for radius_mm in (2.5, 9.0, 21.0):
        mask = rng.random((14, 25, 30)) < 0.001
        expected = ndimage.distance_transform_edt(~mask, STEP_MM) <= radius_mm
        assert np.array_equal(_grow(mask, radius_mm), expected)


def test_the_liver_slices_are_not_searched():
    assert find_lungs(read_folder(needs.data("marks/dcmqi_liver/ct-3slice"))) is None


@pytest.mark.parametrize("patient", PATIENTS)
def test_real_lungs_hold_every_nodule_and_neither_couch_nor_spine(patient):
    scan, lungs = real_scan(patient), real_lungs(patient)
    assert 3000 < lungs.volume_ml < 7000
    nodules = [row for row in truth() if row.patient_id == patient and row.is_nodule]
    assert all(lungs.holds(row.centre_mm) for row in nodules)
    middle = len(scan.voxels_zyx) // 2
    behind = [(middle, row, 256) for row in range(380, 512, 4)]
    assert not lungs.holds_each(scan.to_patient(behind)).any()


def test_heart_liver_and_the_colon_under_a_thin_diaphragm_are_outside():
    scan, lungs = real_scan("philips-5mm"), real_lungs("philips-5mm")
    assert not lungs.holds_each(scan.to_patient([(19, 240, 300), (9, 260, 190)])).any()
    scan, lungs = real_scan("LIDC-IDRI-0007"), real_lungs("LIDC-IDRI-0007")
    assert scan.voxels_zyx[17, 185:195, 375:385].mean() < -900
    assert not lungs.holds(scan.to_patient((17, 190, 380)))


@pytest.mark.parametrize("name", TUMOURS)
def test_tumours_on_thick_slices_are_held(name):
    assert real_lungs(name).holds(real_scan(name).to_patient(TUMOURS[name]))


def test_a_short_slab_counts():
    assert find_lungs(real_scan("LIDC-IDRI-0005").crop((70, 0, 0), (73, 512, 512))).volume_ml > 150


@pytest.mark.parametrize("padding_hu", [None, -1024, -3024])
def test_a_field_that_cuts_the_chest_wall_counts(padding_hu):
    scan = real_scan("LIDC-IDRI-0005").crop((0, 130, 120), (999, 410, 400))
    if padding_hu:
        rows, columns = np.ogrid[:280, :280]
        inside = np.hypot(rows - 139.5, columns - 139.5) < 140
        scan = Volume(np.where(inside, scan.voxels_zyx, padding_hu), scan.affine)
    lungs = find_lungs(scan)
    assert lungs.holds_each(scan.to_patient([(70, 150, 40), (70, 150, 245)])).all()


@pytest.mark.parametrize("lung_hu", [-975, -650])
def test_emphysema_and_expiration_count(lung_hu):
    scan = real_scan("LIDC-IDRI-0005")
    hu = np.interp(scan.voxels_zyx[60:90], [-1000, -850, 0, 3000], [-1000, lung_hu, 0, 3000])
    assert find_lungs(Volume(hu.astype(np.int16), scan.affine)).volume_ml > 1500
