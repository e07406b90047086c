"""From one click to a nodule's mask."""

import hashlib
from functools import cache
from typing import Literal

from index.errors import InputError
from index.nodules.nodule import MARGIN_MM, Nodule
from index.nodules.segment import learned, paper
from index.nodules.segment.attachment import is_attached
from index.nodules.segment.seed import interpret
from index.volume import Point, Volume

__all__ = ["REACH_MM", "VERSION", "is_attached", "segment", "version"]

_LOOK_MM = 68.0
REACH_MM = _LOOK_MM + MARGIN_MM
"""Nothing farther from the seed than this, along any patient axis, is read."""

VERSION = "2"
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
    near, seed_mm = interpret(scan.canonical().around(seed_mm, _LOOK_MM), seed_mm, fold)
    if method == "paper":
        return Nodule.cut(scan, paper.outline(near, seed_mm))
    return Nodule.cut(scan, learned.outline(near, seed_mm, fold))
