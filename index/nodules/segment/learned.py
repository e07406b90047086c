"""The learned segmenter: look, centre and zoom on what was seen, and look again."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from index.evaluation.folds import FOLDS
from index.nodules.segment import view
from index.nodules.segment.window import Floats, Mask, Window, component_nearest, fill_holes
from index.volume import Point, Volume, as_point

_REFERENCE = Path(__file__).parents[2] / "reference"
MODELS = tuple(_REFERENCE / f"segmenter-{fold}.onnx" for fold in range(FOLDS))
"""Each never saw the patients of its fold. Together they are the production model."""

_MIRRORS = ((), (0, 1), (0, 2), (1, 2))
_MAX_LOOKS = 6
_SEEN = 0.2
"""A low bar, since refusing a real nodule is the worse mistake."""


def outline(scan: Volume, seed_mm: Point, fold: int | None) -> Volume:
    """The mask of the nodule at the seed. It is never empty."""
    models = _models(fold)
    window = _settle(_first_window(scan, seed_mm), seed_mm, models[:1])
    probability = _predict(window, models)
    mask = _nodule(probability, window, seed_mm)
    # The layer around the mask keeps its probability, which places the edge between samples.
    share = (probability / probability.max()).clip(0.5 * mask) * ndimage.binary_dilation(mask)
    return window.to_mask(share)


def find(scan: Volume, seed_mm: Point, within_mm: float, fold: int | None) -> Point | None:
    """The core of a nodule whose edge is that near the seed, if the network sees one."""
    for extent_mm in (view.SMALLEST_EXTENT_MM, view.FIRST_EXTENT_MM):
        window = _window(scan, seed_mm, extent_mm)
        probability = _predict(window, _models(fold))
        distance_mm = window.distance_mm(seed_mm)
        seen = component_nearest(probability > _SEEN, distance_mm)
        if np.any(seen & (distance_mm <= within_mm + np.linalg.norm(window.step_zyx_mm) / 2)):
            depth = ndimage.gaussian_filter(probability * seen, 1.5 / window.step_zyx_mm)
            return as_point(window.to_patient(np.argwhere(seen)[depth[seen].argmax()]))
    return None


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
        if np.mean(window.sample()[middle] > -400) < 0.8:
            break
    return window


def _settle(window: Window, seed_mm: Point, models: tuple[Path, ...]) -> Window:
    """Follow the nodule until a window recurs, by when it hardly matters where the click fell."""
    visited: dict[tuple[float, ...], Window] = {}
    while (key := (*window.stride_zyx, *window.start_zyx)) not in visited:
        if len(visited) == _MAX_LOOKS:
            return window
        visited[key] = window
        inside = np.argwhere(_nodule(_predict(window, models), window, seed_mm))
        extent_mm = (np.ptp(inside, axis=0) + 1) * window.step_zyx_mm
        window = _window(window.scan, window.to_patient(inside.mean(axis=0)), extent_mm)
    keys = list(visited)
    return visited[max(keys[keys.index(key) :])]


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
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
