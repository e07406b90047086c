import json

import numpy as np
import pytest

from index.errors import InputError
from index.evaluation.detection import (
    CubeResult,
    Froc,
    Truth,
    evaluate_detection,
    froc,
    read_truth,
    score_detections,
)
from index.evaluation.report import Figure
from index.nodules.detect import Detection
from tests.chests import real_scan, truth

HEADER = "patient_id,kind,x,y,z,diameter_mm\n"
TRUTH = [
    Truth("a", True, (0, 0, 0), 10),
    Truth("a", True, (50, 0, 0), 6),
    Truth("a", False, (100, 0, 0), 10),
    Truth("not scanned", True, (0, 0, 0), 10),
]


def at(x_mm, score):
    return Detection((x_mm, 0, 0), 5, score)


FOUND = {"a": [at(4.9, 0.9), at(1, 0.6), at(53.1, 0.8), at(104, 0.99)], "b": [at(0, 0.4)]}


def test_a_hit_lies_within_the_radius_and_ignored_places_count_neither_way():
    assert froc(FOUND, TRUTH) == Froc([0.9, 0.0], [0.8, 0.4], 2)


def test_a_missed_nodule_is_found_at_no_threshold():
    assert froc(FOUND, TRUTH).found(0.0) == 1


def test_the_threshold_for_a_rate_is_the_lowest_that_keeps_to_it():
    rng = np.random.default_rng(0)
    for _ in range(50):
        curve = Froc(
            [], sorted(rng.integers(1, 11, 30) / 10, reverse=True), int(rng.integers(1, 8))
        )
        rate = rng.uniform(0, 4)
        threshold = curve.threshold_for(rate)
        assert curve.false_per_scan(threshold) <= rate < curve.false_per_scan(threshold - 1e-9)


def test_the_report_gives_the_operating_point_the_curve_and_the_cubes():
    cubes = [
        CubeResult(0.7, {"diameter_mm": 7, "texture": 5}),
        CubeResult(0.2, {"diameter_mm": 8, "texture": 1}),
        CubeResult(0.9, {"diameter_mm": 20}),
    ]
    report = score_detections(FOUND, TRUTH, cubes)
    scores = json.loads(json.dumps(report.scores))
    assert (scores["sensitivity"], scores["false_positives_per_scan"]) == (0.5, 0.5)
    assert {name: (n["found"], n["nodules"]) for name, n in scores["cubes"].items()} == {
        "6 to 9 mm": (1, 2),
        "15 mm or more": (1, 1),
        "Ground-glass": (0, 1),
        "Solid": (1, 1),
        "All": (2, 3),
    }
    assert [part.png[1:4] for part in report.sections if isinstance(part, Figure)] == [b"PNG"]


def test_scans_without_a_listed_nodule_cannot_be_scored():
    with pytest.raises(InputError, match="no nodule"):
        score_detections({"b": []}, TRUTH)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("a,maybe,0,0,0,5", "kind"), ("a,nodule,0,,0,5", "y"), ("a,nodule,0,0,0,0", "diameter")],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    (tmp_path / "findings.csv").write_text(f"{HEADER}a,ignore,1,2,3,4\n{row}\n")
    with pytest.raises(InputError, match=f"line 3: {cause}"):
        read_truth(tmp_path / "findings.csv")


def test_a_real_scan_is_evaluated_from_its_voxels():
    report = evaluate_detection([("LIDC-IDRI-0001", real_scan("LIDC-IDRI-0001"))], truth())
    assert (report.scores["nodules"], report.scores["sensitivity"]) == (1, 1.0)
