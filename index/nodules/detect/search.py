"""From the lungs to scored nodules, one entry for each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from index.nodules.detect.candidates import Candidates, find_candidates
from index.nodules.detect.detection import Detection
from index.nodules.detect.lungs import Lungs
from index.nodules.detect.network import Judge
from index.nodules.detect.pyramid import Pyramid
from index.volume import Volume, as_point

# Log-odds from the sieve, and from a glance.
WORTH_A_GLANCE = -3.0
WORTH_STUDY = -1.5


def search(scan: Volume, lungs: Lungs, judge: Judge) -> list[Detection]:
    """Everything worth a second look, the likeliest first."""
    pyramid = Pyramid.of(lungs.cut(scan))
    found = find_candidates(pyramid, lungs.holds_each)
    logits, found = judge.glance(pyramid, found[judge.sift(pyramid, found) > WORTH_A_GLANCE])
    logits, found = logits[logits > WORTH_STUDY], found[logits > WORTH_STUDY]
    logits, found = judge.study(pyramid, found[_distinct(logits, found, overlap=0.4)])
    centres_mm = pyramid.to_patient(found.centres_zyx_mm)
    return [
        Detection(
            as_point(centres_mm[row]), float(found.diameters_mm[row]), float(expit(logits[row]))
        )
        for row in _distinct(logits, found, overlap=1.2)
        if lungs.holds(centres_mm[row]) and scan.contains(centres_mm[row])
    ]


def _distinct(logits: NDArray[Any], found: Candidates, overlap: float) -> list[int]:
    """The best of each cluster. Two belong together within `overlap` times the larger radius."""
    kept = []
    alive = np.ones(len(found), bool)
    for row in np.argsort(-logits, kind="stable").tolist():
        if alive[row]:
            kept.append(row)
            distances_mm = np.linalg.norm(found.centres_zyx_mm - found.centres_zyx_mm[row], axis=1)
            radii_mm = np.maximum(found.diameters_mm, found.diameters_mm[row]) / 2
            alive &= distances_mm > overlap * radii_mm
    return kept
