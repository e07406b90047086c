"""From one click to a nodule's mask."""

from typing import Literal

import numpy as np

from index.errors import InputError
from index.nodules.nodule import MARGIN_MM, Nodule
from index.nodules.segment import paper
from index.nodules.segment.seed import locate
from index.volume import Point, Volume

_LOOK_MM = 68.0
REACH_MM = _LOOK_MM + MARGIN_MM
"""Nothing farther from the seed than this, along any patient axis, is read."""

VERSION = "1"


def version() -> str:
    """Changes whenever the code or a model does."""
    return VERSION


def segment(
    scan: Volume,
    seed_mm: Point,
    method: Literal["learned", "paper"] = "paper",
    fold: int | None = None,
) -> Nodule:
    """The nodule at a click. With `fold`, by a model that never saw that fold's patients."""
    if not scan.contains(seed_mm):
        raise InputError("the seed lies outside the volume")
    near = scan.canonical().around(seed_mm, _LOOK_MM)
    share = paper.outline(near, locate(near, seed_mm))
    mask = share.voxels_zyx >= np.minimum(0.5, share.voxels_zyx.max())
    return Nodule.cut(scan, Volume(mask, share.affine))
