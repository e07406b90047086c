"""Whether a person's mark is on a lung nodule, and which marks are on the same one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from dicom_node import config
from dicom_node.analysis.nodules import Found, are_one, segment_in, voxels_mm
from dicom_node.imaging.ct import GapError, Scan
from dicom_node.imaging.marks import Mark
from dicom_node.imaging.marks.lidc import composite
from dicom_node.imaging.marks.mark import NotANoduleError
from dicom_node.imaging.marks.solids import MAX_EXTENT_MM, TOO_LARGE, covering
from index.cases import Case
from index.errors import InputError
from index.nodules.detect import Lungs
from index.nodules.nodule import Nodule
from index.volume import Point, Volume, as_point

MIN_SHARE_IN_LUNG = 0.25
MIN_CONTRAST_HU = 45.0  # the faintest LIDC-IDRI nodule at hand has 68
SOLID_HU, AERATED_HU = -200, -500
MAX_MISS_MM = 6.5  # a click may miss by 5 mm, and voxel centres lie inside the edge
SHELL_MM = 6.0
ARROW_REACH_MM = (2.0, 7.0)  # an arrow stops short, so as not to hide what it points at


@dataclass(frozen=True, eq=False)
class Marked:
    mark: Mark
    nodule: Nodule


def nodule_at(mark: Mark, scan: Scan, lungs: Lungs | None, settings: config.Analysis) -> Nodule:
    if lungs is None:
        raise NotANoduleError("the images show no lungs")
    if mark.extent_mm > MAX_EXTENT_MM:
        raise NotANoduleError(f"it is {mark.extent_mm:.0f} mm across")
    if mark.mask is not None:
        _require_lung(mark.mask, lungs)
        nodule = Nodule.cut(scan.volume, mark.mask)
        scan.refuse_gap_at(voxels_mm(nodule.mask))
    else:
        nodule = _pointed_at(mark, scan, lungs, settings)
        _require_lung(nodule.mask, lungs)
        # A circle may be drawn generously, but a long ruler just happens to cross something.
        if mark.extent_mm > 3 * nodule.diameter_mm + 25:
            raise NotANoduleError("it is far larger than what lies at its centre")
    _require_contrast(nodule)
    return nodule


def _pointed_at(mark: Mark, scan: Scan, lungs: Lungs, settings: config.Analysis) -> Nodule:
    seeds = [mark.centre_mm]
    if mark.heading:
        seeds = [as_point(np.multiply(mark.heading, mm) + mark.centre_mm) for mm in ARROW_REACH_MM]
    seeds = [seed for seed in seeds if _is_near_lung(seed, lungs)]
    if not seeds:
        raise NotANoduleError("it lies outside the lungs")
    nodules = []
    for seed in seeds:
        try:
            nodule = segment_in(scan, seed, settings)
        except GapError:
            raise
        except InputError:
            continue
        # The segmenter always outlines something, if need be a vessel some way off.
        miss_mm = np.linalg.norm(voxels_mm(nodule.mask) - seed, axis=1).min()
        if miss_mm <= MAX_MISS_MM + scan.stack.step_mm / 2:
            nodules.append(nodule)
    if not nodules:
        raise NotANoduleError("nothing but air or clear lung is near it")
    return min(nodules, key=lambda nodule: _off_line(mark, nodule))


def _off_line(mark: Mark, nodule: Nodule) -> float:
    """By how many of its diameters an arrow misses the nodule's centre."""
    offset_mm = np.subtract(nodule.centre_mm, mark.centre_mm)
    return float(
        np.linalg.norm(np.cross(offset_mm, mark.heading or (0, 0, 0))) / nodule.diameter_mm
    )


def _is_near_lung(point_mm: Point, lungs: Lungs) -> bool:
    steps_mm = 4.0 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    return bool(lungs.holds_each(steps_mm + point_mm).any())


def _require_lung(mask: Volume, lungs: Lungs) -> None:
    inside_mm = voxels_mm(mask)
    if lungs.holds_each(inside_mm).mean() < MIN_SHARE_IN_LUNG:
        raise NotANoduleError("it lies outside the lungs")
    if np.ptp(inside_mm, axis=0).max() > MAX_EXTENT_MM:
        raise NotANoduleError(TOO_LARGE)


def _require_contrast(nodule: Nodule) -> None:
    """The mask must hold solid tissue, or something denser than the lung around it."""
    hu, mask = nodule.image.voxels_zyx, nodule.mask.voxels_zyx
    median, upper_quartile = np.quantile(hu[mask], [0.5, 0.75])
    if upper_quartile > SOLID_HU:  # as the wall of a cavity is
        return
    reach = np.ceil(SHELL_MM / nodule.mask.spacing_zyx_mm).astype(int)
    shell = hu[ndimage.maximum_filter(mask, size=2 * reach + 1) & ~mask]
    lung = shell[shell < AERATED_HU]
    if len(lung) and median - np.median(lung) < MIN_CONTRAST_HU:
        raise NotANoduleError("it holds only air or clear lung")


def merged(marked: Sequence[Marked], scan: Scan) -> list[Found]:
    """One finding per nodule, whatever the order of its marks."""
    groups: list[list[Marked]] = []
    for one in marked:
        met = [group for group in groups if any(are_one(one.nodule, it.nodule) for it in group)]
        groups = [group for group in groups if group not in met]
        groups.append([*(it for group in met for it in group), one])
    return [_agreed(group, scan) for group in groups]


def _agreed(group: Sequence[Marked], scan: Scan) -> Found:
    """What at least half outlined. Seeds count only where nobody drew an outline."""
    voters = [one.nodule for one in group if one.mark.mask is not None]
    voters = voters or [one.nodule for one in group]
    nodule = voters[0]
    if len(voters) > 1:
        box = covering(scan.volume, [voter.mask for voter in voters])
        votes = sum(voter.mask.onto(box).voxels_zyx.astype(np.int16) for voter in voters)
        needed = min(len(voters) / 2, np.max(votes))
        nodule = Nodule.cut(scan.volume, Volume(np.asarray(votes) >= needed, box.affine))
    label, ratings = composite([one.mark.ratings for one in group])
    marked_by = sorted({uid for one in group for uid in one.mark.marked_by})
    return Found(
        nodule, scan.stack, Case("", "nodule", "mark", label=label, ratings=ratings), marked_by
    )
