"""Floors on real nodules, each outlined by a model that never saw its patient."""

import csv
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from dicom_node.imaging.ct import read_folder
from index.errors import InputError
from index.evaluation.folds import fold_of
from index.nifti import read_ct, read_mask
from index.nodules.segment import segment
from index.nodules.segment.window import fill_holes
from index.tables.cases import read_case_table
from tests import needs


@cache
def cases(folder, every=1):
    rows = read_case_table(needs.data(f"{folder}/cases.csv")).rows[::every]
    return [(read_ct(r.image), read_mask(r.mask), r.seed_mm, fold_of(r.patient_id)) for r in rows]


def dice(first, second, grid):
    a, b = first.onto(grid).voxels_zyx, second.onto(grid).voxels_zyx
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def refused(scan, seed_mm, fold):
    try:
        segment(scan, tuple(seed_mm), fold=fold)
    except InputError:
        return True
    return False


@pytest.mark.parametrize(
    ("method", "folder", "every", "floor"),
    [
        ("learned", "nodules", 10, 0.82),
        ("learned", "cubes-native", 1, 0.75),
        ("paper", "nodules", 10, 0.75),
        ("paper", "cubes-native", 1, 0.70),
    ],
)
def test_dice_against_the_readers(method, folder, every, floor):
    scores = [
        dice(segment(scan, seed_mm, method, fold).mask, truth, scan)
        for scan, truth, seed_mm, fold in cases(folder, every)
    ]
    assert np.mean(scores) >= floor


def test_the_mask_depends_on_neither_the_click_nor_the_crop():
    rng = np.random.default_rng(0)
    moved, cropped = [], []
    for scan, truth, seed_mm, fold in cases("cubes-native"):
        mask = segment(scan, seed_mm, fold=fold).mask
        depth_mm = ndimage.distance_transform_edt(truth.voxels_zyx, truth.spacing_zyx_mm)
        click_mm = truth.to_patient(rng.choice(np.argwhere(depth_mm >= depth_mm.max() / 2)))
        moved.append(dice(segment(scan, tuple(click_mm), fold=fold).mask, mask, scan))
        inside = np.argwhere(truth.voxels_zyx)
        margin = np.array([0, 14, 14])
        crop = scan.crop(inside.min(axis=0) - margin, inside.max(axis=0) + margin + 1)
        cropped.append(dice(segment(crop, seed_mm, fold=fold).mask, mask, scan))
    assert np.mean(moved) > 0.95
    assert np.mean(cropped) > 0.88


def test_a_click_beside_a_nodule_is_accepted():
    rng = np.random.default_rng(0)
    refusals = []
    for scan, truth, _, fold in cases("cubes-native"):
        gap_mm = ndimage.distance_transform_edt(~truth.voxels_zyx, truth.spacing_zyx_mm)
        clicks = rng.choice(np.argwhere((gap_mm > 1) & (gap_mm <= 5)), 3)
        refusals += [refused(scan, seed_mm, fold) for seed_mm in truth.to_patient(clicks)]
    assert np.mean(refusals) < 0.05


def test_clear_lung_is_refused():
    patient_id = "LIDC-IDRI-0028"
    scan = read_folder(needs.data(f"ct/{patient_id}/ct"))
    with needs.data("ct/findings.csv").open(newline="") as table:
        rows = [row for row in csv.DictReader(table) if row["patient_id"] == patient_id]
    marks_mm = np.array([[row[axis] for axis in "xyz"] for row in rows], float)
    hu = scan.voxels_zyx[::8]
    lung = fill_holes(hu > -500) & (ndimage.maximum_filter(hu, (1, 7, 7)) < -700)
    clicks_mm = scan.to_patient(np.random.default_rng(0).choice(np.argwhere(lung), 40) * (8, 1, 1))
    clear_mm = [at for at in clicks_mm if np.linalg.norm(marks_mm - at, axis=1).min() > 12]
    assert np.mean([refused(scan, at, fold_of(patient_id)) for at in clear_mm]) > 0.9


@pytest.mark.parametrize(
    ("folder", "seed_mm"), [("philips-5mm", (43, 199, -209)), ("siemens-8mm", (-68, -99, 192))]
)
def test_a_tumour_on_thick_slices_is_taken_whole(folder, seed_mm):
    scan = read_folder(needs.data(f"ct/{folder}"))
    for method in ("learned", "paper"):
        assert 40 < segment(scan, seed_mm, method).diameter_mm < 70
