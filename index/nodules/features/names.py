"""The features' names, in the descriptor's order. Light to import."""

from collections.abc import Iterable

DESCRIPTOR = "nodule-features-3"  # a change to any feature needs a new number

GABOR = {
    f"gabor_sd_{degrees}_0{tenths}": (degrees, tenths / 10)
    for degrees in (0, 45, 90, 135)
    for tenths in (3, 4, 5)
}
"""Orientation in degrees and frequency in cycles per pixel."""

RINGS = {
    "core": (0.5, 0.0),
    "inner": (0.85, 0.0),
    "edge": (1.0, 0.0),
    "rim": (1.0, 0.8),
    "near": (1.0, 2.0),
    "far": (1.0, 3.5),
}
"""A ring's radius is this multiple of the nodule's, plus this many millimetres."""

BANDS = {"lopsided": 1, "oval": 2, "lobed": 3, "rippled": 5, "spiky": 10}
"""Each band's lowest number of cycles around a ring."""

LUNG_RINGS = {"rim": 1.2, "near": 2.0, "far": 3.0}  # millimetres outside the nodule
LUNG_MEASURES = ("p25", "p75", "lobed", "rippled", "spiky")
CIRCLES = {"near": 9.0, "far": 12.5}  # millimetres from the centre
CIRCLE_MEASURES = ("p10", "median", "p90", "solid_share")


def ring_names(family: str, rings: Iterable[str], measures: Iterable[str]) -> list[str]:
    return [f"{family}_{ring}_{measure}" for ring in rings for measure in measures]


PAPER = (
    *("sphericity", "spiculation", "lobulation", "volume", "equivalent_diameter_3d"),
    *("surface_area", "convex_surface_area", "major_axis_3d", "minor_axis_3d"),
    *("hsag", "acutance"),
    *("mean_contrast_3d", "mean_entropy_3d", "mean_energy_3d"),
    *("mean_inverse_difference_moment_3d", "mean_sum_variance_3d", "mean_sum_entropy_3d"),
    *("mean_difference_variance_3d", "mean_information_correlation_3d"),
    *("range_contrast_3d", "range_entropy_3d", "range_energy_3d"),
    *("range_inverse_difference_moment_3d", "range_sum_average_3d", "range_sum_variance_3d"),
    *("range_sum_entropy_3d", "range_sum_squares_3d", "range_difference_entropy_3d"),
    "range_difference_variance_3d",
    *("area", "convex_area", "circularity", "perimeter", "convex_perimeter", "roughness"),
    *("equivalent_diameter_2d", "major_axis_2d", "minor_axis_2d", "compactness"),
    *("contrast_2d", "entropy_2d", "energy_2d", "inverse_difference_moment_2d"),
    *("sum_entropy_2d", "difference_entropy_2d"),
    *GABOR,
    *("hog_mean", "hog_sd", "hog_variance"),
)
"""The 60 features of the paper's Table 1, in its order."""

EXTRA = (
    *("least_axis_3d", "solidity_3d", "convexity_3d", "elongation_3d", "flatness_3d"),
    *("solidity_2d", "elongation_2d"),
    *("hu_mean", "hu_sd", "hu_skewness", "hu_p10", "hu_p25", "hu_median", "hu_p75", "hu_p90"),
    *("hu_max", "core_mean", "core_sd", "core_min", "core_depth"),
    *("glass_share", "solid_share", "calcium_share", "core_calcium_share", "solid_volume", "mass"),
    *("edge_inside", "edge_middle", "edge_outside", "edge_beyond"),
    *("edge_fall_soft", "edge_fall", "edge_fall_sharp", "edge_steepness", "edge_halo"),
    *("contact_share", "radius_variation", "curvature_mean", "curvature_sd"),
    *("lung_hu", "lung_contrast", "dense_volume", "dense_area"),
    *("dense_major", "dense_minor", "dense_least", "dense_flatness", "dense_elongation_2d"),
    *("dense_tallness", "dense_raggedness"),
    *ring_names("ring", RINGS, ("median", *BANDS)),
    *ring_names("lung", LUNG_RINGS, LUNG_MEASURES),
    *ring_names("around", CIRCLES, CIRCLE_MEASURES),
)

NAMES = PAPER + EXTRA
