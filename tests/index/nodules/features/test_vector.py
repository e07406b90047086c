import tracemalloc

import numpy as np
import pytest

from index.learning.scaling import Scaler
from index.nifti import read_ct, read_mask
from index.nodules.features.names import NAMES, PAPER
from index.nodules.features.vector import feature_vector, paper_features
from index.nodules.nodule import Nodule
from index.reference.library import read_library
from index.tables.cases import read_case_table
from index.volume import Volume
from tests import needs, shapes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def noisy(mask, spacing=shapes.FINE, seed=0):
    hu = np.where(mask, 0, -850) + np.random.default_rng(seed).normal(0, 60, mask.shape)
    return shapes.on_grid(hu, mask, spacing)


def test_the_descriptor_starts_with_the_papers_sixty():
    nodule = noisy(shapes.spiked_mask(3, 5))
    assert len(PAPER) == 60
    assert len(set(NAMES)) == len(NAMES)
    assert feature_vector(nodule)[:60] == pytest.approx(list(paper_features(nodule).values()))


def test_a_tight_crop_gives_the_same_features():
    nodule = noisy(shapes.spiked_mask(3, 5))
    inside = np.argwhere(nodule.mask.voxels_zyx)
    margin = np.array([0, 13, 13])
    crop = nodule.image.crop(inside.min(axis=0) - margin, inside.max(axis=0) + margin + 1)
    assert np.array_equal(feature_vector(Nodule.cut(crop, nodule.mask)), feature_vector(nodule))


def test_the_order_of_a_files_axes_does_not_matter():
    nodule = noisy(shapes.spiked_mask(3, 5), (1.25, 0.7, 0.7))
    turned = Volume(nodule.image.voxels_zyx.T, nodule.image.affine[:, [2, 1, 0, 3]])
    assert np.array_equal(feature_vector(Nodule.cut(turned, nodule.mask)), feature_vector(nodule))


def test_real_crops_give_the_features_of_their_whole_surroundings():
    crops = read_case_table(needs.data("nodules/cases.csv")).rows
    scaler, gaps = Scaler.fit(read_library().from_mask), []
    for cube in read_case_table(needs.data("cubes-native/cases.csv")).rows:
        for crop in (row for row in crops if row.seed_mm == cube.seed_mm):
            mask = read_mask(crop.mask)
            pair = [feature_vector(Nodule.cut(read_ct(row.image), mask)) for row in (cube, crop)]
            gaps.append(np.abs(np.subtract(*scaler(np.array(pair)))).mean())
    assert len(gaps) >= 5
    assert max(gaps) < 0.05  # standard deviations; most series are stored with up to 8 HU of loss


@pytest.mark.parametrize("spacing", [(0.05, 0.05, 0.05), shapes.FINE, (10, 0.3, 0.9), (9, 9, 9)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 9), (9, 1, 1), (1, 8, 8), (2, 2, 2)])
def test_degenerate_masks_give_finite_features(shape, spacing):
    whole = np.ones(shape, bool)
    for mask in (whole, np.pad(whole, 3)):
        assert np.isfinite(feature_vector(noisy(mask, spacing))).all()


@pytest.mark.parametrize("seed", range(60))
def test_scattered_masks_and_wild_values_give_finite_features(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 16, 3)
    mask = random.random(shape) < random.choice([0.003, 0.05, 0.5, 0.95])
    mask[tuple(random.integers(shape))] = True
    hu = random.integers(-32768, 32768, shape) // random.choice([1, 30, 40000])
    nodule = shapes.on_grid(hu, mask, np.exp(random.uniform(-2.5, 2, 3)))
    assert np.isfinite(feature_vector(nodule)).all()


def test_a_large_mass_takes_memory_in_proportion():
    spacing = (1.25, 0.8, 0.8)
    nodule = noisy(shapes.ball_mask(50, spacing, reach_mm=56), spacing)
    tracemalloc.start()
    vector = feature_vector(nodule)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert vector[NAMES.index("equivalent_diameter_3d")] == pytest.approx(100, rel=0.01)
    assert peak < 100 * nodule.mask.voxels_zyx.size
