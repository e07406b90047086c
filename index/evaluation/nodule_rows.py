"""All the work on one row's images, which may run in another process or on another machine."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from index.errors import InputError
from index.evaluation.folds import FOLDS, fold_of
from index.learning.scaling import Matrix
from index.nifti import read_mask
from index.nodules.features.names import NAMES
from index.nodules.features.vector import feature_vector
from index.nodules.nodule import Nodule
from index.nodules.ranking.lessons import patient_of
from index.nodules.segment import segment
from index.nodules.segment.attachment import is_attached
from index.tables.cases import CaseRow
from index.volume import Point, Volume, as_point

Segmenter = Literal["learned", "paper"]

_SEGMENTERS_DATA = "LIDC-IDRI-"
_SUBSOLID_TEXTURE, _SUBSOLID_HU = 4, -450
_PICTURE_PIXELS, _PICTURE_MM = 64, 27.0
_WINDOW_HU = (-1000, 400)


@dataclass(frozen=True, eq=False)
class Outlines:
    """The segmenter's outline against the table's mask."""

    dice: float
    is_subsolid: bool
    is_attached: bool
    in_picture: tuple[NDArray[np.bool_], ...]  # the table's mask, then the segmenter's


@dataclass(frozen=True, eq=False)
class Measured:
    fold: int = 0
    problem: str = ""
    from_mask: Matrix | None = None
    from_seed: Matrix | None = None  # a row for each fold's segmenter
    from_moved_seed: Matrix | None = None
    outlines: Outlines | None = None
    picture: NDArray[np.uint8] | None = None


def measure_row(
    row: CaseRow, segmenter: Segmenter, read_scan: Callable[[Path], Volume]
) -> Measured:
    """A row that fails comes back with its problem, so that it stops no other."""
    try:
        return _measure(row, read_scan(row.image), segmenter)
    except InputError as error:
        return Measured(problem=str(error))


def _measure(row: CaseRow, scan: Volume, segmenter: Segmenter) -> Measured:
    fold = fold_of(patient_of(row.patient_id, row.id))
    drawn = Nodule.cut(scan, read_mask(row.mask)) if row.mask else None
    from_mask = feature_vector(drawn) if drawn else None
    if row.seed_mm is None:
        if drawn is None:
            raise InputError("the row has neither a mask nor a seed")
        return Measured(fold, from_mask=from_mask, picture=_picture(drawn))

    # Within a fold, even the training cases are outlined by a model that never saw its patients.
    by_fold = segmenter == "learned" and row.patient_id.startswith(_SEGMENTERS_DATA)
    own = fold if by_fold else None
    try:
        found = segment(scan, row.seed_mm, segmenter, own)
    except InputError as error:
        if drawn is None:
            raise
        outlines = _compare(row, drawn, None)
        return Measured(fold, str(error), outlines=outlines, picture=_picture(drawn))

    from_seed = np.tile(feature_vector(found), (FOLDS, 1))
    for other in set(range(FOLDS)) - {fold} if by_fold else ():
        from_seed[other] = _features_at(scan, row.seed_mm, segmenter, other)
    moved = _features_at(scan, _point_in_core(drawn or found, row.id), segmenter, own)
    compared = _compare(row, drawn, found) if drawn else None
    return Measured(fold, "", from_mask, from_seed, moved, compared, _picture(drawn or found))


def _features_at(scan: Volume, seed_mm: Point, segmenter: Segmenter, fold: int | None) -> Matrix:
    """NaN where the seed is refused."""
    try:
        return feature_vector(segment(scan, seed_mm, segmenter, fold))
    except InputError:
        return np.full(len(NAMES), np.nan, np.float32)


def _point_in_core(nodule: Nodule, case_id: str) -> Point:
    """A random point in a voxel that lies at least half as deep as the deepest."""
    mask = nodule.mask
    depth_mm = ndimage.distance_transform_edt(np.pad(mask.voxels_zyx, 1), mask.spacing_zyx_mm)
    random = np.random.default_rng(zlib.crc32(case_id.encode()))
    voxel = random.choice(np.argwhere(depth_mm >= depth_mm.max() / 2)) - 1
    return as_point(mask.to_patient(voxel + random.uniform(-0.49, 0.49, 3)))


def _compare(row: CaseRow, drawn: Nodule, found: Nodule | None) -> Outlines:
    """A refused seed scores 0."""
    texture = row.ratings.get("texture")
    median_hu = float(np.median(drawn.image.voxels_zyx[drawn.mask.voxels_zyx]))
    is_subsolid = texture < _SUBSOLID_TEXTURE if texture else median_hu < _SUBSOLID_HU
    masks = [nodule.mask for nodule in (drawn, found) if nodule]
    return Outlines(
        _dice(*masks) if found else 0.0,
        is_subsolid,
        is_attached(drawn),
        tuple(mask.onto(_view(drawn)).voxels_zyx[0] for mask in masks),
    )


def _dice(first: Volume, second: Volume) -> float:
    """Of two boxes cut from one grid."""
    shared = np.count_nonzero(first.voxels_zyx & second.onto(first).voxels_zyx)
    return float(2 * shared / (first.voxels_zyx.sum() + second.voxels_zyx.sum()))


def _view(nodule: Nodule) -> Volume:
    """The grid of an axial picture through the nodule's centre."""
    pixel_mm = max(_PICTURE_MM, 1.8 * nodule.diameter_mm) / _PICTURE_PIXELS
    affine = nodule.image.affine.copy()
    affine[:3, 1:3] *= pixel_mm / nodule.image.spacing_zyx_mm[1:]
    affine[:3, 3] = nodule.centre_mm - affine[:3, 1:3].sum(axis=1) * (_PICTURE_PIXELS - 1) / 2
    return Volume(np.empty((1, _PICTURE_PIXELS, _PICTURE_PIXELS)), affine)


def _picture(nodule: Nodule) -> NDArray[np.uint8]:
    grey = np.interp(nodule.image.voxels_zyx, _WINDOW_HU, (0, 255)).astype(np.uint8)
    return Volume(grey, nodule.image.affine).onto(_view(nodule)).voxels_zyx[0]
