"""The detector against readers' findings: FROC on whole scans, and sensitivity on cubes."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import dist, inf
from pathlib import Path
from typing import Any

import numpy as np

from index.errors import InputError
from index.evaluation.folds import fold_of
from index.evaluation.report import Figure, Report, Table
from index.nifti import read_ct, read_mask
from index.nodules.detect import THRESHOLD, Detection, detect
from index.nodules.nodule import Nodule
from index.tables.cases import CaseRow
from index.tables.reader import Layout, Row, Sheet
from index.volume import Point, Volume, as_point

FALSE_POSITIVES_PER_SCAN = (0.125, 0.25, 0.5, 1, 2, 4, 8)
_COLUMNS = ("patient_id", "kind", "x", "y", "z", "diameter")
_LAYOUT = Layout(columns=dict.fromkeys(_COLUMNS, ()), required=[[name] for name in _COLUMNS])
# Each group's rating or size, and the range that it covers. LIDC rates texture from 1 to 5.
_GROUPS = {
    "Under 6 mm": ("diameter_mm", 0, 6),
    "6 to 9 mm": ("diameter_mm", 6, 9),
    "9 to 15 mm": ("diameter_mm", 9, 15),
    "15 mm or more": ("diameter_mm", 15, inf),
    "Ground-glass": ("texture", 1, 2.5),
    "Part-solid": ("texture", 2.5, 4),
    "Solid": ("texture", 4, inf),
    "3 or more readers": ("readers", 3, inf),
    "All": ("diameter_mm", 0, inf),
}


@dataclass(frozen=True)
class Truth:
    patient_id: str
    is_nodule: bool  # otherwise a place where a detection counts neither way
    centre_mm: Point
    diameter_mm: float

    def covers(self, detection: Detection) -> bool:
        return dist(self.centre_mm, detection.centre_mm) <= self.diameter_mm / 2


@dataclass(frozen=True)
class CubeResult:
    score: float  # of the best detection on the nodule, and 0 if there is none
    traits: Mapping[str, float]  # diameter_mm and the table's ratings


@dataclass(frozen=True)
class Froc:
    nodule_scores: Sequence[float]  # 0 for a nodule that no detection lies on
    false_scores: Sequence[float]  # falling
    scans: int

    def found(self, threshold: float) -> int:
        return sum(score > 0 and score >= threshold for score in self.nodule_scores)

    def false_per_scan(self, threshold: float) -> float:
        return sum(score >= threshold for score in self.false_scores) / self.scans

    def threshold_for(self, false_per_scan: float) -> float:
        """The lowest that keeps to this rate."""
        allowed = int(false_per_scan * self.scans)
        if allowed >= len(self.false_scores):
            return 0.0
        return float(np.nextafter(self.false_scores[allowed], 2))


def read_truth(path: Path) -> list[Truth]:
    """A findings table. A bad row is an error, since leaving it out would change the score."""
    truth, failures = Sheet(path, _LAYOUT).convert(_to_truth)
    if failures:
        raise InputError(f"line {failures[0].line}: {failures[0].message} ({path})")
    return truth


def detect_unseen(patient_id: str, scan: Volume) -> list[Detection]:
    """Detections at any score, by the network that never saw this patient."""
    return detect(scan, threshold=0.0, fold=fold_of(patient_id))


def detect_in_cube(row: CaseRow) -> CubeResult:
    """Search the whole of a case's volume, and see whether its outlined nodule is found."""
    if row.mask is None:
        raise InputError("a cube needs a mask")
    cube = read_ct(row.image)
    nodule = Nodule.cut(cube, read_mask(row.mask))
    truth = Truth(row.patient_id, True, nodule.centre_mm, nodule.diameter_mm)
    score = _best_score(truth, detect_unseen(row.patient_id, cube))
    return CubeResult(score, {**row.ratings, "diameter_mm": nodule.diameter_mm})


def froc(detections: Mapping[str, Sequence[Detection]], truth: Sequence[Truth]) -> Froc:
    """Scores the patients in `detections`, those with no row in `truth` included."""
    nodule_scores, false_scores = [], []
    for patient_id, found in detections.items():
        rows = [row for row in truth if row.patient_id == patient_id]
        nodule_scores += [_best_score(row, found) for row in rows if row.is_nodule]
        false_scores += [one.score for one in found if not any(row.covers(one) for row in rows)]
    return Froc(nodule_scores, sorted(false_scores, reverse=True), len(detections))


def evaluate_detection(
    scans: Iterable[tuple[str, Volume]], truth: Sequence[Truth], cubes: Iterable[CaseRow] = ()
) -> Report:
    """The whole evaluation in this process. `scans` pairs each with its patient's id."""
    detections = {patient_id: detect_unseen(patient_id, scan) for patient_id, scan in scans}
    return score_detections(detections, truth, [detect_in_cube(row) for row in cubes])


def score_detections(
    detections_by_patient: Mapping[str, Sequence[Detection]],
    truth: Sequence[Truth],
    cubes: Sequence[CubeResult] = (),
    threshold: float = THRESHOLD,
) -> Report:
    """The report, from what `detect_unseen` and `detect_in_cube` gave in any process."""
    curve = froc(detections_by_patient, truth)
    nodules = len(curve.nodule_scores)
    if not nodules:
        raise InputError("the findings list no nodule in any of the scans")
    found, false_per_scan = curve.found(threshold), curve.false_per_scan(threshold)
    by_rate = {rate: curve.found(curve.threshold_for(rate)) for rate in FALSE_POSITIVES_PER_SCAN}
    sections: list[Table | Figure] = [
        Table(
            "Whole scans, at the default threshold",
            ["Scans", "Nodules", "Found", "Sensitivity", "False positives a scan"],
            [[str(curve.scans), *_share(found, nodules), f"{false_per_scan:.2f}"]],
            "Each scan is searched by a network that never saw its patient.",
        ),
        Table(
            "FROC",
            ["False positives a scan", "Nodules", "Found", "Sensitivity"],
            [[f"{rate:g}", *_share(count, nodules)] for rate, count in by_rate.items()],
        ),
        Figure("FROC curve", _draw(curve, threshold), "The dot is the default threshold."),
    ]
    groups = _cube_groups(cubes, threshold)
    if groups:
        rows = [[name, *_share(**counts)] for name, counts in groups.items()]
        columns = ["Group", "Nodules", "Found", "Sensitivity"]
        sections.append(Table("Cubes of unseen patients, at the default threshold", columns, rows))
    scores = {
        "threshold": threshold,
        "scans": curve.scans,
        "nodules": nodules,
        "sensitivity": found / nodules,
        "false_positives_per_scan": false_per_scan,
        "froc": {f"{rate:g}": count / nodules for rate, count in by_rate.items()},
        "cubes": groups,
    }
    return Report("Nodule detection", sections, scores)


def _to_truth(row: Row) -> Truth:
    kind = row.text("kind", required=True).lower()
    if kind not in ("nodule", "ignore"):
        raise InputError("kind is neither nodule nor ignore")
    if (diameter_mm := row.number("diameter")) <= 0:
        raise InputError("diameter_mm is not above 0")
    centre_mm = as_point([row.number(axis) for axis in "xyz"])
    return Truth(row.text("patient_id", required=True), kind == "nodule", centre_mm, diameter_mm)


def _best_score(truth: Truth, detections: Sequence[Detection]) -> float:
    return max((one.score for one in detections if truth.covers(one)), default=0.0)


def _share(found: int, nodules: int) -> list[str]:
    return [str(nodules), str(found), f"{found / nodules:.1%}"]


def _cube_groups(cubes: Sequence[CubeResult], threshold: float) -> dict[str, dict[str, Any]]:
    groups = {}
    for name, (trait, low, high) in _GROUPS.items():
        if scores := [cube.score for cube in cubes if low <= cube.traits.get(trait, -1) < high]:
            groups[name] = {"found": Froc(scores, [], 1).found(threshold), "nodules": len(scores)}
    return groups


def _draw(curve: Froc, threshold: float) -> bytes:
    from matplotlib.figure import Figure as Plot

    nodules = len(curve.nodule_scores)
    rates = np.geomspace(FALSE_POSITIVES_PER_SCAN[0], FALSE_POSITIVES_PER_SCAN[-1], 200)
    plot = Plot(figsize=(6, 4), layout="constrained")
    axes = plot.subplots()
    axes.step(rates, [curve.found(curve.threshold_for(rate)) / nodules for rate in rates])
    default_rate = np.clip(curve.false_per_scan(threshold), rates[0], rates[-1])
    axes.plot(default_rate, curve.found(threshold) / nodules, "o", clip_on=False)
    axes.set(xscale="log", ylim=(0, 1.02), xlabel="False positives a scan", ylabel="Sensitivity")
    axes.set_xticks(FALSE_POSITIVES_PER_SCAN, [f"{rate:g}" for rate in FALSE_POSITIVES_PER_SCAN])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    buffer = io.BytesIO()
    plot.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()
