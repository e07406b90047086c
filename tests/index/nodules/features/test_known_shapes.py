from math import exp, pi, sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.filters import gabor_kernel
from skimage.measure import marching_cubes, mesh_surface_area

from index.nodules.features import mesh
from index.nodules.features.names import GABOR, NAMES
from index.nodules.features.vector import feature_vector
from tests import shapes


def features(nodule):
    return dict(zip(NAMES, feature_vector(nodule).tolist(), strict=True))


@pytest.mark.parametrize("spacing", [shapes.FINE, (1.25, 0.6, 0.6), (2.5, 0.8, 0.8)])
@pytest.mark.parametrize("radius", [5, 9, 14])
def test_a_sphere(radius, spacing):
    found = features(shapes.solid(shapes.ball_mask(radius, spacing), spacing))
    assert found["equivalent_diameter_3d"] == approx(2 * radius, rel=0.02)
    assert found["convex_surface_area"] == approx(4 * pi * radius**2, rel=0.12)
    assert found["major_axis_3d"] == approx(4 * radius / sqrt(5), rel=0.05)
    assert found["area"] == approx(pi * radius**2, rel=0.08)
    assert found["perimeter"] == approx(2 * pi * radius, rel=0.04)
    assert found["major_axis_2d"] == approx(2 * radius, rel=0.04)
    assert found["circularity"] == approx(1, abs=0.035)
    assert found["compactness"] == approx(1, abs=0.035)
    assert found["roughness"] == approx(0, abs=0.01)
    assert found["sphericity"] > 0.85  # the IBSI's mesh keeps the voxels' stairs
    assert found["curvature_mean"] == approx(1 / radius, rel=0.15)
    assert found["spiculation"] == 0
    assert found["lobulation"] == approx(0, abs=0.01)


def test_an_ellipsoid():
    found = features(shapes.solid(shapes.ellipsoid_mask((6, 9, 12))))
    assert found["volume"] == approx(4 / 3 * pi * 6 * 9 * 12, rel=0.01)
    axes = [found[f"{name}_axis_3d"] for name in ("least", "minor", "major")]
    assert axes == approx(np.array([6, 9, 12]) * 4 / sqrt(5), rel=0.01)
    assert (found["minor_axis_2d"], found["major_axis_2d"]) == approx((18, 24), rel=0.02)
    assert found["convex_perimeter"] == approx(pi * (3 * 21 - sqrt(45 * 39)), rel=0.01)
    assert found["spiculation"] == found["lobulation"] == 0
    assert found["ring_edge_oval"] > 5 * found["ring_edge_lobed"]


def test_spiculation_counts_spikes_by_their_height():
    def spiked(count, length_mm):
        return features(shapes.solid(shapes.spiked_mask(count, length_mm)))

    one = spiked(1, 8)["spiculation"]
    # A rod of radius 0.9 fills this much of the 1.5 mm Gaussian ball at its end.
    solid_angle = 4 * pi * (1 - exp(-(0.9**2) / (2 * 1.5**2))) / 2
    assert one == approx(8 * exp(-solid_angle), rel=0.35)
    assert spiked(4, 8)["spiculation"] == approx(4 * one, rel=0.25)
    assert spiked(1, 12)["spiculation"] == approx(1.5 * one, rel=0.25)
    assert spiked(4, 8)["lobulation"] < 0.02
    assert spiked(12, 8)["lung_far_spiky"] > 10 * spiked(0, 8)["lung_far_spiky"] + 50
    assert spiked(4, 8)["roughness"] > 0.15


def test_fused_balls_are_lobulated_and_not_spiculated():
    z, y, x = shapes.coordinates(22)
    found = features(shapes.solid(z**2 + y**2 + (np.abs(x) - 6) ** 2 < 7.5**2))
    assert 0.02 < found["lobulation"] < 0.2
    assert found["spiculation"] == 0


def test_acutance_is_one_for_a_step_from_air_to_water_and_falls_with_blur():
    mask = shapes.ball_mask(10)
    step = np.where(mask, 0.0, -1000)
    sharp = features(shapes.on_grid(step, mask))
    assert sharp["acutance"] == approx(1, abs=0.02)
    assert features(shapes.on_grid(step / 2, mask))["acutance"] == approx(0.5, abs=0.01)
    # Across a Gaussian edge of 2 mm, the pair at depth d differs by erf(d / 2 sqrt 2).
    blurred = features(shapes.on_grid(ndimage.gaussian_filter(step, 2 / 0.7), mask))
    assert blurred["acutance"] == approx((0.383 + 0.683 / 2 + 0.866 / 3) / (11 / 6), abs=0.04)
    assert blurred["edge_steepness"] < sharp["edge_steepness"] / 2


def test_hsag_is_high_when_half_of_the_margin_is_faint():
    mask, (_, _, x) = shapes.ball_mask(10), shapes.coordinates(22)
    two_margins = np.where(mask, 0, np.where(x > 0, -1000, -200))
    assert features(shapes.on_grid(two_margins, mask))["hsag"] > 0.9
    assert features(shapes.solid(mask))["hsag"] < 0.1


def test_an_even_nodule_has_no_texture():
    mask = shapes.ball_mask(8)
    found = features(shapes.on_grid(np.full(mask.shape, 50), mask))
    zero = ["mean_contrast_3d", "mean_entropy_3d", "entropy_2d", "hog_mean", *GABOR]
    assert [found[name] for name in zero] == approx([0] * len(zero), abs=1e-3)
    assert found["mean_energy_3d"] == found["energy_2d"] == 1


@pytest.mark.parametrize("name", GABOR)
def test_gabor_agrees_with_scikit_image(name):
    mask = shapes.ball_mask(10)
    nodule = shapes.on_grid(
        np.random.default_rng(0).normal(0, 100, mask.shape[1:]) + 0 * mask, mask
    )
    degrees, frequency = GABOR[name]
    kernel = gabor_kernel(frequency, np.radians(degrees), n_stds=4).real
    response = ndimage.convolve(nodule.image.voxels_zyx[0].astype(float), kernel)
    biggest = max(nodule.mask.voxels_zyx, key=np.sum)
    assert features(nodule)[name] == approx(response[biggest].std(), rel=0.02)


def test_a_ramp_puts_all_of_its_hog_in_one_bin_of_nine():
    mask, (_, _, x) = shapes.ball_mask(10), shapes.coordinates(22)
    found = features(shapes.on_grid(30 * x + 0 * mask, mask))
    assert (found["hog_mean"], found["hog_variance"]) == approx((1 / 9, 8 / 81), rel=0.01)


def test_calcium_ground_glass_and_contact():
    mask, (_, _, x) = shapes.ball_mask(10), shapes.coordinates(22)
    hu = np.where(shapes.ball_mask(5), 600, np.where(mask, -700, np.where(x > 0, 0, -900)))
    found = features(shapes.on_grid(hu, mask))
    assert (found["calcium_share"], found["glass_share"]) == approx((1 / 8, 7 / 8), abs=0.01)
    assert found["core_calcium_share"] > 0.85
    assert found["contact_share"] == approx(0.5, abs=0.05)
    assert found["around_far_solid_share"] == approx(0.5, abs=0.05)
    assert found["mass"] == approx(found["volume"] * (1.6 / 8 + 0.3 * 7 / 8), rel=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_counting_cells_equals_building_the_mesh(seed):
    random = np.random.default_rng(seed)
    mask = ndimage.gaussian_filter(random.normal(size=random.integers(4, 14, 3)), seed / 8) > 0
    mask[0, 0, 0] = True
    spacing = random.uniform(0.5, 3, 3)
    vertices, faces, _, _ = marching_cubes(np.pad(mask, 1), 0.5, spacing=spacing, method="lorensen")
    volume = abs(np.linalg.det(vertices[faces]).sum()) / 6
    hull = ConvexHull(vertices)
    assert mesh.area_and_volume(mask, spacing) == approx(
        (mesh_surface_area(vertices, faces), volume)
    )
    assert mesh.convex_area_and_volume(mask, spacing) == approx((hull.area, hull.volume))
