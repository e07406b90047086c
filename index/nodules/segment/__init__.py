"""From one click to a nodule's mask."""

import hashlib
from functools import cache
from typing import Literal

import numpy as np

from index.errors import InputError
from index.nodules.nodule import MARGIN_MM, Nodule
from index.nodules.segment import learned, paper
from index.nodules.segment.attachment import is_attached
from index.nodules.segment.seed import interpret
from index.volume import Point, Volume

__all__ = [
    "REACH_MM",
    "USUAL_REACH_MM",
    "VERSION",
    "is_attached",
    "needs_full_reach",
    "segment",
    "version",
]

_LOOK_MM = 68.0
REACH_MM = _LOOK_MM + MARGIN_MM
"""Nothing farther from the seed than this, along any patient axis, is read."""

USUAL_REACH_MM = 38.0
"""Enough for nearly every nodule. Read this much first, and more if `needs_full_reach`."""

VERSION = "3"
"""Raised whenever a change of code changes a mask."""


@cache
def version() -> str:
    """Changes with `VERSION` and with any model."""
    digest = hashlib.sha256(b"".join(model.read_bytes() for model in learned.MODELS))
    return f"{VERSION}.{digest.hexdigest()[:8]}"


def segment(
    scan: Volume,
    seed_mm: Point,
    method: Literal["learned", "paper"] = "learned",
    fold: int | None = None,
) -> Nodule:
    """The nodule at a click. With `fold`, by a model that never saw that fold's patients."""
    if not scan.contains(seed_mm):
        raise InputError("the seed lies outside the volume")
    near = _slices_first(scan.canonical()).around(seed_mm, _LOOK_MM)
    near, seed_mm = interpret(near, seed_mm, fold)
    if method == "paper":
        return Nodule.cut(scan, paper.outline(near, seed_mm))
    return Nodule.cut(scan, learned.outline(near, seed_mm, fold))


def needs_full_reach(nodule: Nodule, seed_mm: Point) -> bool:
    """Whether a nodule found within `USUAL_REACH_MM` is too large to have been seen whole."""
    inside_mm = nodule.mask.to_patient(np.argwhere(nodule.mask.voxels_zyx))
    return bool(np.abs(inside_mm - seed_mm).max() > USUAL_REACH_MM / 2)


def _slices_first(scan: Volume) -> Volume:
    """Thick coronal or sagittal slices are treated as axial ones are."""
    thickest = int(np.argmax(scan.spacing_zyx_mm * [1.5, 1, 1]))
    axes = [thickest, *sorted({0, 1, 2} - {thickest})]
    return Volume(scan.voxels_zyx.transpose(axes), scan.affine[:, [*axes, 3]])
