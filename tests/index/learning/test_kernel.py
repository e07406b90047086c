import numpy as np
from pytest import approx
from scipy.spatial.distance import cdist

from index.learning.kernel import Basis, Ridge, fit_by_fold

RANDOM = np.random.default_rng(0)
POINTS, OTHERS = RANDOM.normal(0, 0.3, (2, 120, 4)).astype(np.float32)
TARGET = np.sin(3 * POINTS[:, 0]) + RANDOM.normal(0, 0.3, 120).astype(np.float32)
BASIS = Basis(POINTS)


def test_with_every_point_a_centre_it_is_plain_kernel_ridge_regression():
    weights = np.linalg.solve(np.exp(-cdist(POINTS, POINTS)) + np.eye(120), TARGET - TARGET.mean())
    expected = np.exp(-cdist(OTHERS, POINTS)) @ weights + TARGET.mean()
    ridge = Ridge.fit(BASIS, BASIS(POINTS), TARGET[:, None], 1)
    assert ridge(BASIS(OTHERS))[:, 0] == approx(expected, abs=0.01)


def test_a_folds_output_knows_nothing_of_that_folds_targets():
    left_out = np.arange(120)[:, None] % 3 == np.arange(3)
    before, after = (
        fit_by_fold(BASIS, BASIS(POINTS), target, left_out, [1])[1](BASIS(POINTS))
        for target in (TARGET, TARGET + 5 * left_out[:, 0])
    )
    assert after[:, 0] == approx(before[:, 0], abs=1e-4)
    assert np.abs(after[:, 1] - before[:, 1]).mean() > 1


def test_cross_validation_avoids_too_slight_and_too_heavy_a_ridge():
    left_out = np.arange(120)[:, None] % 5 == np.arange(5)
    assert fit_by_fold(BASIS, BASIS(POINTS), TARGET, left_out, [1e-4, 0.5, 1e3])[0] == 0.5
