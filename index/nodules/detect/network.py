"""The trained network: is this candidate a nodule, and if so where and how large?"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.evaluation.folds import FOLDS
from index.learning.inference import open_network
from index.nodules.detect.candidates import Candidates
from index.nodules.detect.pyramid import FEW, TICKS, Pyramid, brightness, patch_step_mm

REFERENCE = Path(__file__).parents[2] / "reference"
CALIBRATION = "detector.json"
ANSWERS = 5  # log-odds, the offset along z, y and x, and the log of the size
OFFSET_IN_STEPS = 4.0
SIZE_IN_STEPS = 8.0
_BATCH = 32
_TURNS = np.array(
    [
        np.eye(3),
        [[-1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
        [[-1, 0, 0], [0, 0, -1], [0, -1, 0]],
    ]
)


def model_paths(folder: Path, fold: int) -> tuple[Path, Path]:
    """The sieve and the network that never saw the patients of `fold`."""
    return folder / f"detector-sieve-{fold}.onnx", folder / f"detector-{fold}.onnx"


@dataclass(frozen=True, eq=False)
class Judge:
    """Three looks at candidates, each dearer and surer than the last."""

    sieve: Any
    networks: Sequence[Any]
    shift: float = 0.0  # added to the last look's log-odds, so that 0 is the default threshold

    @classmethod
    def load(cls, folder: Path, folds: Sequence[int], shift: float = 0.0) -> "Judge":
        sieves, networks = zip(*(model_paths(folder, fold) for fold in folds), strict=True)
        return cls(open_network(sieves[0]), [open_network(path) for path in networks], shift)

    def sift(self, pyramid: Pyramid, found: Candidates) -> NDArray[Any]:
        """Log-odds from a tenth of each patch's samples."""
        return _answers([self.sieve], pyramid, found, _TURNS[0], TICKS[FEW])[:, 0]

    def glance(self, pyramid: Pyramid, found: Candidates) -> tuple[NDArray[Any], Candidates]:
        """Log-odds from one network, and each candidate moved and sized to fit."""
        return _look(self.networks[:1], pyramid, found, _TURNS[:1])

    def study(self, pyramid: Pyramid, found: Candidates) -> tuple[NDArray[Any], Candidates]:
        """The same, as a mean over every network and four mirror images."""
        logits, fitted = _look(self.networks, pyramid, found, _TURNS)
        return logits + self.shift, fitted


@cache
def shipped_judge(fold: int | None) -> Judge:
    shifts = json.loads((REFERENCE / CALIBRATION).read_text())
    if fold is None:
        return Judge.load(REFERENCE, range(FOLDS), shifts["production"])
    return Judge.load(REFERENCE, [fold], shifts["folds"][fold])


def _look(
    networks: Sequence[Any], pyramid: Pyramid, found: Candidates, turns: NDArray[Any]
) -> tuple[NDArray[Any], Candidates]:
    mean = np.zeros((len(found), ANSWERS))
    for turn in turns:
        answers = _answers(networks, pyramid, found, turn, TICKS)
        answers[:, 1:4] = answers[:, 1:4] @ turn.T
        mean += answers / len(turns)
    steps_mm = patch_step_mm(found.diameters_mm)
    centres_zyx_mm = found.centres_zyx_mm + mean[:, 1:4] * OFFSET_IN_STEPS * steps_mm[:, None]
    return mean[:, 0], Candidates(centres_zyx_mm, np.exp(mean[:, 4]) * SIZE_IN_STEPS * steps_mm)


def _answers(
    networks: Sequence[Any],
    pyramid: Pyramid,
    found: Candidates,
    turn: NDArray[Any],
    ticks: NDArray[np.float32],
) -> NDArray[np.float64]:
    steps_mm = patch_step_mm(found.diameters_mm)
    answers = np.empty((len(found), ANSWERS))
    for start in range(0, len(found), _BATCH):
        rows = slice(start, start + _BATCH)
        places = zip(found.centres_zyx_mm[rows], steps_mm[rows], strict=True)
        hu = np.array([pyramid.patch(centre, step, turn, ticks=ticks) for centre, step in places])
        inputs = {"patch": brightness(hu)[:, None], "step": steps_mm[rows, None].astype(np.float32)}
        answers[rows] = np.mean([network.run(None, inputs)[0] for network in networks], axis=0)
    return answers
