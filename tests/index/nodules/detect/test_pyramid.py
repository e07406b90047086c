import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from index.nodules.detect.candidates import find_candidates
from index.nodules.detect.grid import resample
from index.nodules.detect.pyramid import TICKS, Pyramid, level_of
from index.volume import Volume
from tests.chests import phantom

LUNG = ((0, 0, 0), (1e6, 1e6, 1e6), -850)


def test_resampling_keeps_each_value_at_its_place_on_any_grid():
    rng = np.random.default_rng(0)
    for _ in range(10):
        affine = np.eye(4)
        affine[:3, :3] = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 3, 3)
        affine[:3, 0] += 0.2 * affine[:3, 1]
        grid, slope = Volume(np.empty(rng.integers(30, 60, 3)), affine), rng.uniform(-1, 1, 3)

        def ramp(volume, slope=slope):
            return (
                volume.to_patient(np.moveaxis(np.indices(volume.voxels_zyx.shape), 0, -1)) @ slope
            )

        even = resample(Volume(np.rint(ramp(grid)).astype(np.int16), affine), 1.5)
        assert even.spacing_zyx_mm == pytest.approx(1.5)
        assert np.abs(even.voxels_zyx - ramp(even))[1:-1, 1:-1, 1:-1].max() < 1.5


def test_a_patch_is_trilinear_interpolation_that_repeats_the_edge():
    rng = np.random.default_rng(1)
    pyramid = Pyramid.of(Volume(rng.integers(-1000, 500, (20, 40, 50), np.int16), np.eye(4)))
    for step_mm in (1.0, 1.7, 4.0, 40.0):
        centre, turn = rng.uniform(-25, 25, 3), Rotation.random(rng=rng).as_matrix()
        ticks = np.stack(np.meshgrid(TICKS, TICKS, TICKS, indexing="ij"), axis=-1)
        level = pyramid.levels[level_of(step_mm)]
        index = level.to_index(pyramid.to_patient(centre + step_mm * ticks @ turn.T))
        expected = ndimage.map_coordinates(
            level.voxels_zyx, np.moveaxis(index, -1, 0), float, order=1, mode="nearest"
        )
        assert np.abs(pyramid.patch(centre, step_mm, turn) - expected).max() < 0.05


@pytest.mark.parametrize(
    ("diameter_mm", "hu", "on_wall"),
    [(9, -650, False), *((size, 0, wall) for size in (4, 7, 30, 55) for wall in (False, True))],
)
def test_a_ball_is_a_candidate_of_about_its_size(diameter_mm, hu, on_wall):
    centre, radius = (3.3, -2.1, 1.6), diameter_mm / 2
    wall = [((3.3 + radius + 999, 0, 0), (1000, 1e6, 1e6), 40)] * on_wall
    parts = LUNG, (centre, (radius,) * 3, hu), *wall
    pyramid = Pyramid.of(phantom(*parts, step_mm=1.0, reach_zyx_mm=(20 + diameter_mm,) * 3))
    found = find_candidates(
        pyramid, lambda points: np.linalg.norm(points - centre, axis=1) < radius
    )
    assert np.abs(np.log(found.diameters_mm / diameter_mm)).min() < np.log(1.6)


def test_a_straight_vessel_is_no_candidate():
    vessel = ((0, 0, 0), (2.5, 1e6, 2.5), 0)
    pyramid = Pyramid.of(phantom(LUNG, vessel, step_mm=1.0, reach_zyx_mm=(20, 20, 20)))
    found = find_candidates(pyramid, lambda points: np.ones(len(points), bool))
    assert not np.any(found.diameters_mm < 15)
