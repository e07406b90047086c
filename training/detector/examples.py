"""An endless stream of training patches in which only the nodule tells the classes apart.

The crops end just above and below their nodules, so negatives are cut short in the same way,
and nodules are also pasted into whole lungs. Pasting leaves seams, so negatives get specks
and off-centre nodules pasted in. Noise, sharpness and density are drawn alike for both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from index.nodules.detect.candidates import DIAMETER_IN_STEPS
from index.nodules.detect.network import OFFSET_IN_STEPS, SIZE_IN_STEPS
from index.nodules.detect.pyramid import PATCH, STEPS_MM, TICKS, brightness, patch_step_mm
from training.detector.sources import CLEAR_HU, TISSUE_HU, Donor, Host

POSITIVES, DECOYS, NEGATIVES = 22, 4, 38
SMALLEST_MM, LARGEST_MM = 4.3, 70.0
_UNSEEN_WEIGHT, _LEAST_WEIGHT = 0.1, 0.005

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Batch:
    """The first `POSITIVES` patches show a nodule, and the last `NEGATIVES` were mined."""

    patches: Floats
    steps_mm: Floats
    fits: Floats  # each nodule's offset and log size, as the network gives them
    negatives: NDArray[np.intp]  # for `Examples.remember`


class Examples:
    def __init__(self, hosts: Sequence[Host], donors: Sequence[Donor], seed: int) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._hosts = hosts
        self._donors = [donor for donor in donors if donor.readers >= 2]
        self._cubes = [donor for donor in self._donors if donor.is_cube]
        self._large = [donor for donor in self._donors if donor.diameter_mm > 14]
        sources: list[Host | Donor] = [*hosts, *donors]
        self._negatives = [(one, row) for one in sources for row in range(len(one.negatives))]
        # Large blobs are few, and a mistake on one is costly. A crop may hold a second nodule.
        self._priors = np.array(
            [
                one.negatives.diameters_mm[row] ** 0.5 * (1.0 if isinstance(one, Host) else 0.4)
                for one, row in self._negatives
            ]
        )
        self._weights = np.full(len(self._negatives), _UNSEEN_WEIGHT)
        self._turns = _turns(rng, 20_000)
        noise = ndimage.gaussian_filter(rng.standard_normal((96,) * 3, np.float32), 0.65)
        self._noise = noise / noise.std()

    def batch(self) -> Batch:
        chances = np.cumsum(self._weights * self._priors)
        negatives = np.searchsorted(chances, self._rng.random(NEGATIVES) * chances[-1])
        patches, steps_mm, fits = zip(*(self._positive() for _ in range(POSITIVES)), strict=True)
        grounds = map(self._negative, self._rng.integers(len(self._negatives), size=DECOYS))
        decoys = [(_paste(hu, self._decoy()), step_mm) for hu, step_mm in grounds]
        others, other_steps_mm = zip(*decoys, *map(self._negative, negatives), strict=True)
        steps = np.array(steps_mm + other_steps_mm, np.float32)
        hu = self._rescan(np.array(patches + others), steps)
        return Batch(brightness(hu)[:, None], steps[:, None], np.array(fits, np.float32), negatives)

    def remember(self, negatives: NDArray[np.intp], scores: Floats) -> None:
        """Mine hard negatives: those that look like nodules are drawn more often."""
        seen = np.minimum(scores, 0.7) + _LEAST_WEIGHT
        self._weights[negatives] = 0.4 * self._weights[negatives] + 0.6 * seen

    def _pick(self, items: Any) -> Any:
        return items[self._rng.integers(len(items))]

    def _positive(self) -> tuple[Floats, float, list[float]]:
        rng = self._rng
        kind = rng.choice(["cube", "crop", "pasted", "mass"], p=[0.17, 0.36, 0.42, 0.05])
        donor = self._pick({"cube": self._cubes, "mass": self._large}.get(kind, self._donors))
        diameter_mm = donor.diameter_mm * np.exp(rng.normal(0, 0.12))
        if kind == "mass":
            diameter_mm = rng.uniform(25, LARGEST_MM)
        elif donor.diameter_mm > 10 and rng.random() < 0.3:
            diameter_mm *= rng.uniform(0.6, 0.85)
        diameter_mm = max(diameter_mm, SMALLEST_MM)
        zoom = diameter_mm / donor.diameter_mm

        guess_mm = max(diameter_mm * np.exp(rng.normal(0, 0.22)), DIAMETER_IN_STEPS * STEPS_MM[1])
        step_mm = float(patch_step_mm(guess_mm))
        offset = rng.normal(0, rng.choice([0.06, 0.15]) * diameter_mm / step_mm, 3)
        turn = self._pick(self._turns)
        centre = donor.centre_zyx_mm - turn @ offset * step_mm / zoom
        hu = None
        if kind == "pasted" or (kind == "mass" and rng.random() < 0.7):
            hu = self._into_lung(donor.cutout.patch(centre, step_mm / zoom, turn), step_mm)
        if hu is None:
            hu = donor.pyramid.patch(centre, step_mm / zoom, turn)
        size = np.log(diameter_mm / (SIZE_IN_STEPS * step_mm))
        return hu, step_mm, [*(offset / OFFSET_IN_STEPS), size]

    def _into_lung(self, cutout: Floats, step_mm: float) -> Floats | None:
        """The nodule at a place where most of it lies in air, if one is soon found."""
        share = cutout - CLEAR_HU
        if step_mm > 1.1 and self._rng.random() < 0.1:  # as ground glass
            cutout = CLEAR_HU + share * self._rng.uniform(0.45, 0.8)
        for _ in range(4):
            host = self._pick(self._hosts)
            spot = self._pick(host.spots_zyx_mm) + self._rng.normal(0, 1, 3)
            if self._rng.random() < 0.15:
                spot = self._pick(host.negatives.centres_zyx_mm)
                spot = spot + self._rng.normal(0, 3 * step_mm, 3)
            lung = host.pyramid.patch(spot, step_mm, self._pick(self._turns))
            if np.vdot(share, lung < -500) > 0.65 * share.sum():
                return _paste(lung, cutout)
        return None

    def _negative(self, number: int) -> tuple[Floats, float]:
        rng = self._rng
        source, row = self._negatives[number]
        diameter_mm = source.negatives.diameters_mm[row]
        centre = source.negatives.centres_zyx_mm[row] + rng.normal(0, 0.1 * diameter_mm, 3)
        zoom = np.exp(rng.normal(0.03, 0.14))
        step_mm = float(patch_step_mm(zoom * diameter_mm * np.exp(rng.normal(0, 0.2))))
        within = None
        if isinstance(source, Host) and rng.random() < 0.3:
            reach_mm = diameter_mm / 2 + rng.uniform([0.5, 7, 7], [4.5, 14, 14], (2, 3))
            within = centre + reach_mm * [[-1], [1]]
        turn = self._pick(self._turns)
        return source.pyramid.patch(centre, step_mm / zoom, turn, within), step_mm

    def _decoy(self) -> Floats:
        """A nodule made into something else: a speck, a neighbour, or a scar's band or sheet."""
        rng, donor, turn = self._rng, self._pick(self._donors), self._pick(self._turns)
        across, offset = rng.uniform(1.5, 2.5), rng.normal(0, 1, 3)
        kind = rng.choice(["speck", "neighbour", "scar"], p=[0.3, 0.25, 0.45])
        if kind == "neighbour":
            across = rng.uniform(4, 8)
            offset *= rng.uniform(across + 2, 13) / np.linalg.norm(offset)
        elif kind == "scar":
            across = rng.uniform(1.5, 4.5)
            squeeze = across / np.array([across, rng.uniform(across, 20), rng.uniform(22, 45)])
            turn = turn @ np.diag(rng.permutation(squeeze)) @ self._pick(self._turns)
        step_mm = donor.diameter_mm / across
        return donor.cutout.patch(donor.centre_zyx_mm - turn @ offset * step_mm, step_mm, turn)

    def _rescan(self, hu: Floats, steps_mm: Floats) -> Floats:
        """As if by another scanner: its dose, slices, kernel, and the patient's breath."""
        rng, count = self._rng, len(hu)
        for patch, step_mm in zip(hu, steps_mm, strict=True):
            lung_hu = rng.normal(0, 35) + (rng.uniform(0, 200) if rng.random() < 0.1 else 0)
            tissue_hu = rng.normal(0, 30)
            patch *= np.float32(1 + (tissue_hu - lung_hu) / 900)
            patch += np.float32(tissue_hu)
            if rng.random() < 0.5:
                z, y, x = rng.integers(len(self._noise) - PATCH, size=3)
                noise = self._noise[z : z + PATCH, y : y + PATCH, x : x + PATCH]
                patch += noise * np.float32(rng.exponential(22) / step_mm)
        thickening = np.where(rng.random(count) < 0.25, rng.uniform(0, 1.6, count), 0) / steps_mm
        along_z = _sharpen(rng.uniform(-0.1, 0.3, count)) @ _blur(thickening)
        in_plane = _sharpen(rng.uniform(-0.3, 0.4, count))[:, None]
        hu = (along_z @ hu.reshape(count, PATCH, -1)).reshape(hu.shape)
        rows = hu.reshape(count, -1, PATCH) @ in_plane[:, 0].transpose(0, 2, 1)
        return np.minimum(in_plane @ rows.reshape(hu.shape), 600)


def _paste(lung: Floats, cutout: Floats) -> Floats:
    """The nodule takes the place of air, and adds nothing to tissue but its calcium."""
    share = np.minimum((cutout - CLEAR_HU) / (TISSUE_HU - CLEAR_HU), 1)
    return lung + share * np.maximum(TISSUE_HU - lung, 0) + np.maximum(cutout - TISSUE_HU, 0)


def _turns(rng: np.random.Generator, count: int) -> NDArray[Any]:
    """Most keep the slices level. The rest show the fine in-plane detail along z as well."""
    spin = Rotation.from_rotvec(rng.uniform(0, 2 * np.pi, (count, 1)) * [1, 0, 0])
    level = (spin * Rotation.from_rotvec(rng.normal(0, 0.12, (count, 3)))).as_matrix()
    anyhow = Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()
    turns = np.where(rng.random((count, 1, 1)) < 0.3, anyhow, level)
    stretch = np.exp(rng.normal(0, 0.08, (count, 1, 3)))
    return turns * stretch * rng.choice([-1, 1], (count, 1, 3))


def _blur(sigmas: NDArray[Any]) -> Floats:
    weights = np.exp(-0.5 * ((TICKS[:, None] - TICKS) / (sigmas[:, None, None] + 0.01)) ** 2)
    weights[weights < 1e-4] = 0  # subnormal numbers slow the products down
    return (weights / weights.sum(axis=2, keepdims=True)).astype(np.float32)


def _sharpen(amounts: NDArray[Any]) -> Floats:
    same = np.eye(PATCH)
    return (same + amounts[:, None, None] * (same - _blur(np.ones(1)))).astype(np.float32)
