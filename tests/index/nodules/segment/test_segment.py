"""Geometry, on phantoms whose answer is known."""

from itertools import permutations

import numpy as np
import pytest

from index.errors import InputError
from index.nodules.segment import REACH_MM, USUAL_REACH_MM, is_attached, needs_full_reach, segment
from index.volume import Volume

ORIGIN = (0.0, 0.0, 0.0)
LUNG_HU = -860

both_methods = pytest.mark.parametrize("method", ["learned", "paper"])


def ball(radius_mm, centre_mm=ORIGIN):
    return lambda xyz: np.linalg.norm(xyz - centre_mm, axis=-1) <= radius_mm


def tube(radius_mm, axis):
    return lambda xyz: np.linalg.norm(np.delete(xyz, axis, axis=-1), axis=-1) <= radius_mm


def wall(x_mm):
    return lambda xyz: xyz[..., 0] >= x_mm


def phantom(*parts, spacing=(1.25, 0.7, 0.7), reach_mm=28, shear=0.0):
    """Noisy lung around the origin, with each (shape, HU) painted in and averaged over a slice."""
    half = np.ceil(reach_mm / np.array(spacing)).astype(int)
    affine = np.eye(4)
    affine[:3, :3] = np.diag(spacing)[::-1]
    affine[1, 0] = shear * spacing[0]
    affine[:3, 3] = -affine[:3, :3] @ half
    xyz = positions(Volume(np.empty(2 * half + 1), affine))
    layers = np.full((3, *xyz.shape[:3]), LUNG_HU)
    for layer, offset in zip(layers, (-1 / 3, 0, 1 / 3), strict=True):
        for shape, hu in parts:
            layer[shape(xyz + offset * affine[:3, 0])] = hu
    noise = np.random.default_rng(0).normal(0, 15, xyz.shape[:3])
    return Volume((layers.mean(axis=0) + noise).astype(np.int16), affine)


def positions(grid):
    return grid.to_patient(np.moveaxis(np.indices(grid.voxels_zyx.shape), 0, -1))


def dice(nodule, shape):
    """The nodule's own grid has a margin, so it holds any shape that the mask is near."""
    truth, mask = shape(positions(nodule.mask)), nodule.mask.voxels_zyx
    return 2 * (truth & mask).sum() / (truth.sum() + mask.sum())


@both_methods
@pytest.mark.parametrize("radius_mm", [3, 6, 13])
def test_a_free_ball_is_outlined(method, radius_mm):
    nodule = segment(phantom((ball(radius_mm), 30)), ORIGIN, method)
    assert nodule.diameter_mm == pytest.approx(2 * radius_mm, abs=1)
    assert nodule.centre_mm == pytest.approx(ORIGIN, abs=0.4)
    assert not is_attached(nodule)


@both_methods
@pytest.mark.parametrize("hu", [-550, -740])
def test_ground_glass_is_not_air(method, hu):
    assert dice(segment(phantom((ball(7), hu)), ORIGIN, method), ball(7)) > 0.85


@both_methods
def test_the_chest_wall_is_left_out(method):
    nodule = segment(phantom((ball(7), 30), (wall(3), 30)), ORIGIN, method)
    assert dice(nodule, lambda xyz: ball(7)(xyz) & ~wall(3)(xyz)) > 0.8
    assert is_attached(nodule)


@both_methods
@pytest.mark.parametrize("hu", [30, -550])
@pytest.mark.parametrize("axis", [0, 2])
def test_a_vessel_is_cut_off(method, hu, axis):
    nodule = segment(phantom((ball(6), hu), (tube(1.3, axis), 30)), (2.0, 3.0, 2.0), method)
    assert np.abs(positions(nodule.mask)[nodule.mask.voxels_zyx]).max() < 8.5
    assert dice(nodule, ball(6)) > 0.8


def test_the_paper_method_keeps_a_spike():
    def spike(xyz):
        return tube(1.3, 0)(xyz) & (xyz[..., 0] > 0) & (xyz[..., 0] < 13)

    nodule = segment(phantom((ball(8), 30), (spike, 30)), ORIGIN, "paper")
    assert positions(nodule.mask)[nodule.mask.voxels_zyx][:, 0].max() > 12


@both_methods
def test_a_neighbour_is_left_out(method):
    scan = phantom((ball(4), 30), (ball(7, (14, 0, 0)), 30))
    assert dice(segment(scan, ORIGIN, method), ball(4)) > 0.8


@both_methods
@pytest.mark.parametrize(("radius_mm", "slice_mm"), [(22, 5.0), (35, 8.0), (50, 5.0)])
def test_a_mass_on_thick_slices(method, radius_mm, slice_mm):
    scan = phantom((ball(radius_mm), 30), spacing=(slice_mm, 1.4, 1.4), reach_mm=70)
    assert dice(segment(scan, (3.0, -4.0, 2.0), method), ball(radius_mm)) > 0.88


@pytest.mark.parametrize("x_mm", [25.0, 28.0, 33.0])
def test_a_click_at_the_edge_of_a_mass_means_all_of_it(x_mm):
    scan = phantom((ball(30), 30), spacing=(2.5, 1.0, 1.0), reach_mm=45)
    assert segment(scan, (x_mm, 0.0, 0.0)).diameter_mm == pytest.approx(60, abs=2)


@both_methods
@pytest.mark.parametrize(
    "grid", [{"shear": 0.4}, {"spacing": (5.0, 0.8, 0.8)}, {"spacing": (0.8, 4.0, 0.8)}]
)
def test_sheared_thick_and_coronal_grids(method, grid):
    assert dice(segment(phantom((ball(9), 30), **grid), ORIGIN, method), ball(9)) > 0.85


@both_methods
def test_the_order_and_direction_of_axes_change_nothing(method):
    scan = phantom((ball(6), 30), (ball(3, (5, 3, 2)), -300), (tube(1, 1), 0), reach_mm=18)
    seed_mm = (0.35, -0.35, 0.625)
    expected = segment(scan, seed_mm, method)
    rng = np.random.default_rng(0)
    for order in permutations(range(3)):
        voxels, affine = scan.voxels_zyx.transpose(order), scan.affine[:, [*order, 3]]
        for axis in np.flatnonzero(rng.random(3) < 0.5):
            affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
            affine[:, axis] *= -1
            voxels = np.flip(voxels, axis)
        nodule = segment(Volume(voxels, affine), seed_mm, method)
        assert np.array_equal(nodule.mask.voxels_zyx, expected.mask.voxels_zyx)
        assert nodule.centre_mm == pytest.approx(expected.centre_mm)


@both_methods
def test_nothing_past_the_reach_is_read(method):
    scan = phantom((ball(60, (30, 0, 0)), 30), spacing=(5.0, 2.0, 2.0), reach_mm=110)
    whole = segment(scan, ORIGIN, method)
    slab = segment(scan.around(ORIGIN, REACH_MM), ORIGIN, method)
    assert np.array_equal(whole.image.voxels_zyx, slab.image.voxels_zyx)
    assert np.array_equal(whole.mask.voxels_zyx, slab.mask.voxels_zyx)


@pytest.mark.parametrize(
    ("radius_mm", "too_large"), [(8, False), (16, False), (25, True), (48, True)]
)
def test_only_a_mass_needs_the_full_reach(radius_mm, too_large):
    scan = phantom((ball(radius_mm), 30), spacing=(2.5, 1.4, 1.4), reach_mm=60)
    nodule = segment(scan.around(ORIGIN, USUAL_REACH_MM), ORIGIN)
    assert needs_full_reach(nodule, ORIGIN) == too_large
    assert too_large or nodule.volume_mm3 == segment(scan, ORIGIN).volume_mm3


@both_methods
@pytest.mark.parametrize("radius_mm", [2.5, 6, 14])
@pytest.mark.parametrize("direction", [(1, 0, 0), (0, 0, -1), (0.6, -0.48, 0.64)])
def test_a_click_beside_a_nodule_means_that_nodule(method, radius_mm, direction):
    seed_mm = tuple((radius_mm + 4.8) * np.array(direction))
    nodule = segment(phantom((ball(radius_mm), 30)), seed_mm, method)
    assert nodule.diameter_mm == pytest.approx(2 * radius_mm, abs=1.2)


@both_methods
@pytest.mark.parametrize(("outer_mm", "inner_mm"), [(8, 4), (14, 11), (19, 15)])
@pytest.mark.parametrize("on_wall", [False, True])
def test_a_cavity_belongs_to_the_nodule_around_it(method, outer_mm, inner_mm, on_wall):
    scan = phantom((ball(outer_mm), 30), (ball(inner_mm), -980))
    seed_mm = (on_wall * (outer_mm + inner_mm) / 2, 0.0, 0.0)
    assert dice(segment(scan, seed_mm, method), ball(outer_mm)) > 0.85


@both_methods
@pytest.mark.parametrize(
    "parts",
    [
        [],
        [(ball(5, (14, 0, 0)), 30)],
        [(wall(-99), -1000)],
        [(wall(-99), -3024)],
        [(wall(-99), 30), (tube(9, 2), -990)],
    ],
    ids=["lung", "nodule 9 mm away", "room air", "padding", "trachea"],
)
def test_empty_air_is_refused(method, parts):
    with pytest.raises(InputError, match="empty air: no nodule within 5 mm"):
        segment(phantom(*parts), ORIGIN, method)


@pytest.mark.parametrize("x_mm", [40.0, float("nan")])
def test_a_seed_outside_the_volume_is_refused(x_mm):
    with pytest.raises(InputError, match="outside the volume"):
        segment(phantom((ball(5), 30)), (x_mm, 0.0, 0.0))


@both_methods
def test_any_click_on_tissue_gives_a_mask(method):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = rng.choice([1, 2, 5, 24], 3)
        affine = np.diag([*rng.choice([0.2, 0.7, 2.5, 10.0], 3), 1])
        hu = rng.normal(rng.uniform(-400, 800), rng.choice([0, 50]), shape)
        scan = Volume(hu.astype(np.int16), affine)
        seed_mm = tuple(scan.to_patient(rng.uniform(-0.49, shape - 0.51)))
        assert segment(scan, seed_mm, method).volume_mm3 > 0
