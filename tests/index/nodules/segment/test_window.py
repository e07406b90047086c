import numpy as np
import pytest
from scipy import ndimage

from index.nodules.segment.window import Window, fill_holes
from index.volume import Volume

AFFINE = np.array([[0, 0, 0.7, 10], [0, 0.7, 0, -20], [2.5, 0, 0, 30], [0, 0, 0, 1]])


def test_a_stride_of_one_copies_voxels_there_and_back():
    scan = Volume(np.random.default_rng(0).integers(-1000, 400, (9, 20, 20)), AFFINE)
    window = Window.centred(scan, scan.to_patient((4.2, 9.7, 10)), np.ones(3), (4, 6, 6))
    expected = scan.voxels_zyx[2:6, 7:13, 7:13]
    assert np.array_equal(window.sample(), expected)
    mask = window.to_mask(expected > 0)
    assert np.array_equal(mask.voxels_zyx, scan.onto(mask).voxels_zyx > 0)


def test_samples_lie_where_the_window_says():
    rng = np.random.default_rng(1)
    slopes = np.array([5.0, -3.0, 2.0])
    scan = Volume(np.moveaxis(np.indices((40, 60, 60)), 0, -1) @ slopes, AFFINE)
    for _ in range(20):
        centre_mm = scan.to_patient(rng.uniform(17, 23, 3))
        window = Window.centred(scan, centre_mm, rng.uniform(0.3, 4, 3), (5, 6, 7))
        index = scan.to_index(window.to_patient(np.argwhere(window.scanned)))
        assert window.sample().ravel() == pytest.approx(index @ slopes, abs=1)


def test_a_cube_stops_where_the_scan_does():
    scan = Volume(np.zeros((2, 100, 100), np.int16), AFFINE)
    window = Window.cube(scan, scan.to_patient((0, 50, 50)), reach_mm=10, step_mm=1)
    assert window.shape == (5, 21, 21)
    assert window.scanned.all()


def test_holes_are_filled_slice_by_slice():
    mask = np.random.default_rng(2).random((6, 15, 15)) < 0.6
    assert np.array_equal(fill_holes(mask), [ndimage.binary_fill_holes(one) for one in mask])
