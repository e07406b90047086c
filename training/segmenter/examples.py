"""Training windows, drawn at random so that neither a crop's edge nor an exact click is a cue."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from index.nodules.segment import view
from index.nodules.segment.window import Floats, Window
from index.volume import Volume


@dataclass(frozen=True, eq=False)
class Outlined:
    """A nodule and its readers' mask, on one grid."""

    patient_id: str
    scan: Volume
    mask: Volume

    @cached_property
    def points_mm(self) -> Floats:
        return self.mask.to_patient(np.argwhere(self.mask.voxels_zyx))

    @cached_property
    def extent_zyx_mm(self) -> Floats:
        return (np.ptp(np.argwhere(self.mask.voxels_zyx), axis=0) + 1) * self.mask.spacing_zyx_mm

    @cached_property
    def turned(self) -> list["Outlined"]:
        """Cut coronally and sagittally, which puts real surroundings above and below it."""
        return [
            Outlined(self.patient_id, _transpose(self.scan, axes), _transpose(self.mask, axes))
            for axes in ((1, 0, 2), (2, 1, 0))
        ]


@dataclass(frozen=True, eq=False)
class Scenery:
    """A scan, and points in its air that are far from any nodule."""

    patient_id: str
    scan: Volume
    points_mm: Floats


@dataclass(frozen=True, eq=False)
class Examples:
    nodules: list[Outlined]
    scenery: list[Scenery]
    rng: np.random.Generator

    def batch(self, size: int) -> list[Floats]:
        """Inputs, targets, and the weight of each sample in the loss."""
        return [np.stack(part) for part in zip(*(self._draw() for _ in range(size)), strict=True)]

    def _draw(self) -> tuple[Floats, Floats, Floats]:
        case = self.nodules[self.rng.integers(len(self.nodules))]
        if case.scan.spacing_zyx_mm[0] < 1.3 and self._chance(0.25):
            case = case.turned[self.rng.integers(2)]
        if self._chance(0.1):
            spacing_mm = case.scan.spacing_zyx_mm
            step_mm: Floats = spacing_mm * view.stride_for(self._guessed_extent(), spacing_mm)
            hu = self._scenery(step_mm)
            target, weight = np.zeros_like(hu), np.ones_like(hu)
        else:
            window = self._window(case)
            step_mm = window.step_zyx_mm
            target = window.sample(case.mask.voxels_zyx) * window.scanned
            hu = self._vary_nodule(window.sample(), target)
            hu, weight = self._surround(hu, target, window)
        stack = np.stack([self._vary_scanner(hu), target, weight], dtype=np.float32)
        stack = np.flip(stack, tuple(axis for axis in (1, 2, 3) if self._chance(0.5)))
        hu, target, weight = stack.swapaxes(2, 3) if self._chance(0.5) else stack
        return view.encode(hu, step_mm), target, weight

    def _guessed_extent(self) -> Floats:
        return np.array(view.FIRST_EXTENT_MM if self._chance(0.6) else view.SMALLEST_EXTENT_MM)

    def _window(self, case: Outlined) -> Window:
        """A first look from a click in or beside the nodule, or a later, nearly fitted one."""
        rng, spacing_mm = self.rng, case.scan.spacing_zyx_mm
        if self._chance(0.2):
            outward = rng.normal(size=3)
            outward /= np.linalg.norm(outward)
            edge_mm = case.points_mm[(case.points_mm @ outward).argmax()]
            extent_mm, centre_mm = self._guessed_extent(), edge_mm + rng.uniform(1.5, 7) * outward
        elif self._chance(0.17):
            extent_mm, centre_mm = self._guessed_extent(), rng.choice(case.points_mm)
        else:
            extent_mm = case.extent_zyx_mm * rng.lognormal(0, 0.5 if self._chance(0.15) else 0.15)
            centre_mm = case.points_mm.mean(axis=0) + rng.normal(0, 0.3 + 0.04 * extent_mm[1], 3)
        stride = view.stride_for(extent_mm, spacing_mm)
        if self._chance(0.2):
            stride *= rng.uniform(0.8, 1.3, 3)
        if self._chance(0.12):
            thick_mm = rng.uniform(2, np.clip(case.extent_zyx_mm[0] / 2, 2.5, 8))
            stride[0] = max(stride[0], np.rint(thick_mm / spacing_mm[0]))
        return Window.centred(case.scan, centre_mm, stride, view.SHAPE)

    def _vary_nodule(self, hu: Floats, target: Floats) -> Floats:
        """Ground glass and cavities are too rare in the data, so some are made."""
        if self._chance(0.12):
            halo = (2 * ndimage.gaussian_filter(target, (0.5, 1, 1))).clip(max=1)
            return hu - self.rng.uniform(0.3, 0.8) * halo * (hu - np.percentile(hu, 20)).clip(0)
        if target.sum() > 500 and self._chance(0.2):
            depth = ndimage.gaussian_filter(target, (1, 2, 2))
            cavity = ((depth / depth.max() - self.rng.uniform(0.5, 0.9)) * 10).clip(0, 1)
            return hu + cavity * target * (self.rng.uniform(-1000, -850) - hu)
        return hu

    def _surround(self, hu: Floats, target: Floats, window: Window) -> tuple[Floats, Floats]:
        """Fill what lies past the crop's edge: as in use, with the edge, or with another lung."""
        known = window.scanned
        if self._chance(0.1):
            cut = self.rng.integers(1, view.SHAPE[0] // 2)
            known[:cut] = False
            return np.where(known, hu, view.LUNG_HU), known.astype(np.float32)
        if self._chance(0.3):
            return np.where(known, hu, view.LUNG_HU), known.astype(np.float32)
        if self._chance(0.25):
            return hu, known.astype(np.float32)
        other = self._scenery(window.step_zyx_mm)
        if self._chance(0.5) and (target * (other > -500)).sum() < 0.15 * target.sum():
            # Its walls and vessels run on through the crop, and may touch the nodule.
            hu = hu + ((other + 750) / 200).clip(0, 1) * (other - hu).clip(0)
        return np.where(known, hu, other), np.ones_like(hu)

    def _scenery(self, step_zyx_mm: Floats) -> Floats:
        place = self.scenery[self.rng.integers(len(self.scenery))]
        stride = step_zyx_mm / place.scan.spacing_zyx_mm
        return Window.centred(
            place.scan, self.rng.choice(place.points_mm), stride, view.SHAPE
        ).sample()

    def _vary_scanner(self, hu: Floats) -> Floats:
        """Calibration, a softer or sharper kernel, and dose."""
        hu = (hu + 500) * self.rng.uniform(0.88, 1.15) - 500 + self.rng.normal(0, 15)
        if self._chance(0.25):
            hu += self.rng.uniform(-0.8, 1) * (ndimage.gaussian_filter(hu, (0, 0.7, 0.7)) - hu)
        if self._chance(0.25):
            hu += self.rng.uniform(0, 50) * self.rng.standard_normal(hu.shape, np.float32)
        return hu

    def _chance(self, probability: float) -> bool:
        return self.rng.random() < probability


def _transpose(volume: Volume, axes: tuple[int, int, int]) -> Volume:
    return Volume(volume.voxels_zyx.transpose(axes), volume.affine[:, [*axes, 3]])
