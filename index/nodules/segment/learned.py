"""The learned segmenter: look, centre and zoom on what was seen, and look again."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from index.evaluation.folds import FOLDS
from index.learning.inference import open_network
from index.nodules.segment import view
from index.nodules.segment.window import Floats, Mask, Window, component_nearest, fill_holes
from index.volume import Point, Volume, as_point

_REFERENCE = Path(__file__).parents[2] / "reference"
MODELS = tuple(_REFERENCE / f"segmenter-{fold}.onnx" for fold in range(FOLDS))
"""Each never saw the patients of its fold. Together they are the production model."""

_MIRRORS = ((), (0, 1), (0, 2), (1, 2))
_MAX_LOOKS = 6
_MASS_EXTENT_MM = (50.0, 60.0, 60.0)
_TISSUE_HU = -300
_BURIED = 0.45
_HINT, _SURE = 0.1, 0.7
_EDGE_DOUBT_MM = 1.0
_SPECK_MM3 = 10


def outline(scan: Volume, seed_mm: Point, fold: int | None) -> Volume:
    """The mask of the nodule at the seed. It is never empty."""
    window, probability, mask = _look(scan, seed_mm, _models(fold))
    # The layer around the mask keeps its probability, which places the edge between samples.
    share = (probability / probability.max()).clip(0.5 * mask) * ndimage.binary_dilation(mask)
    return window.to_mask(share)


def find(scan: Volume, seed_mm: Point, within_mm: float, fold: int | None) -> Point | None:
    """The core of a nodule whose edge is that near the seed, if the network sees one.

    The faintest hint is followed up, and counts if a close look bears it out.
    """
    models = _models(fold)
    for extent_mm in (view.FIRST_EXTENT_MM, view.SMALLEST_EXTENT_MM, _MASS_EXTENT_MM):
        window = _window(scan, seed_mm, extent_mm)
        probability = _predict(window, models)
        hint = component_nearest(probability > _HINT, window.distance_mm(seed_mm))
        if not _reaches(window, hint, seed_mm, within_mm):
            continue
        depth = ndimage.gaussian_filter(probability * hint, 1.5 / window.step_zyx_mm)
        core_mm = as_point(window.to_patient(np.argwhere(hint)[depth[hint].argmax()]))
        window, probability, mask = _look(scan, core_mm, models)
        near = _reaches(window, mask, seed_mm, within_mm + _EDGE_DOUBT_MM)
        if near and probability[mask].max() > _SURE and _stands_out(window, mask):
            return core_mm
    return None


def _look(scan: Volume, seed_mm: Point, models: tuple[Path, ...]) -> tuple[Window, Floats, Mask]:
    """One model finds the window that fits, and all of them judge it."""
    window, mask = _settle(_first_window(scan, seed_mm), seed_mm, models[:1])
    if (buried := _buried(window, mask)) > _BURIED:
        # Seen from close by, the edge of a mass looks like chest wall with a nodule in it.
        wider, mass = _settle(_window(scan, seed_mm, _MASS_EXTENT_MM), seed_mm, models[:1])
        if _reaches(wider, mass, seed_mm, 0) and _buried(wider, mass) < 0.6 * buried:
            window = wider
    probability = _predict(window, models)
    return window, probability, _nodule(probability, window, seed_mm)


def _models(fold: int | None) -> tuple[Path, ...]:
    return MODELS if fold is None else (MODELS[fold],) * len(_MIRRORS)


def _window(scan: Volume, centre_mm: ArrayLike, extent_zyx_mm: ArrayLike) -> Window:
    stride = view.stride_for(extent_zyx_mm, scan.spacing_zyx_mm)
    return Window.centred(scan, centre_mm, stride, view.SHAPE)


def _first_window(scan: Volume, seed_mm: Point) -> Window:
    """Deep inside a mass there is no edge to be seen, so zoom out until lung comes near."""
    middle = tuple(slice(size // 4, -size // 4) for size in view.SHAPE)
    for zoom in (1.0, 1.8, 3.3):
        window = _window(scan, seed_mm, zoom * np.array(view.FIRST_EXTENT_MM))
        if np.mean(window.sample()[middle] > _TISSUE_HU) < 0.8:
            break
    return window


def _fitted(window: Window, mask: Mask) -> Window:
    inside = np.argwhere(mask)
    extent_mm = (np.ptp(inside, axis=0) + 1) * window.step_zyx_mm
    return _window(window.scan, window.to_patient(inside.mean(axis=0)), extent_mm)


def _settle(window: Window, seed_mm: Point, models: tuple[Path, ...]) -> tuple[Window, Mask]:
    """Follow the nodule until a window recurs, by when it hardly matters where the click fell."""
    looks: dict[tuple[float, ...], tuple[Window, Mask]] = {}
    while (key := (*window.stride_zyx, *window.start_zyx)) not in looks:
        mask = _nodule(_predict(window, models), window, seed_mm)
        looks[key] = window, mask
        if len(looks) == _MAX_LOOKS:
            break
        window = _fitted(window, mask)
    keys = list(looks)
    return looks[max(keys[keys.index(key) :])]


def _buried(window: Window, mask: Mask) -> float:
    """The share of soft tissue around the mask."""
    around = window.sample()[ndimage.binary_dilation(mask, iterations=2) & ~mask]
    return np.count_nonzero(around > _TISSUE_HU) / max(1, around.size)


def _stands_out(window: Window, mask: Mask) -> bool:
    """Whether this is an opacity in the lung: no speck, no air, no part of the mediastinum."""
    hu = window.sample()[mask]
    # The trachea looks like a cavity, but it has more tissue around it than a hollow nodule has.
    most_buried = 0.25 if np.mean(hu < -900) > 0.15 else 0.65
    return bool(
        hu.size * window.step_zyx_mm.prod() > _SPECK_MM3
        and np.percentile(hu, 75) > view.LUNG_HU
        and _buried(window, mask) < most_buried
    )


def _reaches(window: Window, mask: Mask, seed_mm: Point, within_mm: float) -> bool:
    slack_mm = np.linalg.norm(window.step_zyx_mm) / 2
    return bool(np.any(window.distance_mm(seed_mm)[mask] <= within_mm + slack_mm))


def _nodule(probability: Floats, window: Window, seed_mm: Point) -> Mask:
    likely = probability >= 0.5 * probability.max()
    return fill_holes(component_nearest(likely, window.distance_mm(seed_mm)))


def _predict(window: Window, models: tuple[Path, ...]) -> Floats:
    """The mean opinion of the models, each of which sees another mirror image."""
    hu = np.where(window.scanned, window.sample(), view.LUNG_HU)
    opinions = []
    for model, axes in zip(models, _MIRRORS, strict=False):
        channels = view.encode(np.flip(hu, axes), window.step_zyx_mm)
        logits = _session(model).run(None, {"window": channels[None]})[0][0]
        opinions.append(1 / (1 + np.exp(-np.flip(logits, axes).clip(-60))))
    return np.mean(opinions, axis=0) * window.scanned


@cache
def _session(model: Path) -> Any:
    return open_network(model)
