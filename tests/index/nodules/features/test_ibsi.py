import csv
from decimal import Decimal

import numpy as np
import pytest

from index.nifti import read_ct, read_mask
from index.nodules.features import cooccurrence, mesh
from index.nodules.features.names import NAMES
from index.nodules.features.vector import feature_vector
from index.nodules.nodule import Nodule
from tests import needs

HARALICK = {
    "contrast": "contrast",
    "entropy": "joint_entr",
    "energy": "energy",
    "inverse_difference_moment": "inv_diff_mom",
    "sum_average": "sum_avg",
    "sum_variance": "sum_var",
    "sum_entropy": "sum_entr",
    "sum_squares": "joint_var",
    "difference_variance": "diff_var",
    "difference_entropy": "diff_entr",
    "information_correlation": "info_corr1",
}


@pytest.fixture(scope="module")
def phantom():
    return Nodule.cut(
        read_ct(needs.data("ibsi/image.nii.gz")), read_mask(needs.data("ibsi/mask.nii.gz"))
    )


def standard(tag):
    """The IBSI's value, within its tolerance or, where that is 0, its last printed digit."""
    with needs.data("ibsi/reference_values.csv").open(encoding="utf-8-sig") as file:
        row = next(row for row in csv.DictReader(file) if row["tag"] == tag)
    rounding = 0.5 * 10.0 ** Decimal(row["reference value"]).as_tuple().exponent
    return pytest.approx(float(row["reference value"]), abs=float(row["tolerance"]) or rounding)


@pytest.mark.parametrize(
    ("name", "tag"),
    [
        ("volume", "morph_vol_approx"),
        ("surface_area", "morph_area_mesh"),
        ("sphericity", "morph_sphericity"),
        ("major_axis_3d", "morph_pca_maj_axis"),
        ("minor_axis_3d", "morph_pca_min_axis"),
        ("least_axis_3d", "morph_pca_least_axis"),
        ("elongation_3d", "morph_pca_elongation"),
        ("flatness_3d", "morph_pca_flatness"),
        ("solidity_3d", "morph_vol_dens_conv_hull"),
        ("hu_mean", "stat_mean"),
        ("hu_skewness", "stat_skew"),
        ("hu_median", "stat_median"),
        ("hu_p10", "stat_p10"),
        ("hu_p90", "stat_p90"),
        ("hu_max", "stat_max"),
    ],
)
def test_the_descriptor_matches_the_standard(phantom, name, tag):
    assert feature_vector(phantom)[NAMES.index(name)] == standard(tag)


def test_convex_area_and_variance_match_the_standard(phantom):
    features = dict(zip(NAMES, feature_vector(phantom), strict=True))
    density = features["surface_area"] / features["convex_surface_area"]
    assert density == standard("morph_area_dens_conv_hull")
    assert features["hu_sd"] ** 2 == standard("stat_var")


@pytest.mark.parametrize("name", HARALICK)
def test_haralick_matches_the_standard_in_3d_and_2d(phantom, name):
    """The phantom's values are grey levels already, and the IBSI uses 13 and 4 directions."""
    levels = np.pad(phantom.image.voxels_zyx * phantom.mask.voxels_zyx, 1).astype(np.uint8)
    names, values = cooccurrence.haralick(levels, mesh.LINES_ZYX)
    assert values[names.index(name)].mean() == standard(f"cm_{HARALICK[name]}_3D_avg")

    by_slice = [cooccurrence.haralick(plane, mesh.LINES_ZYX[:4, 1:])[1] for plane in levels[1:-1]]
    assert np.hstack(by_slice)[names.index(name)].mean() == standard(f"cm_{HARALICK[name]}_2D_avg")
