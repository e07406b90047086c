"""Which of a study's stacks are worth reading, and which of them is best."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dicom_node.imaging.slices import Slice
from dicom_node.imaging.stacks import Stack, assemble

MIN_SLICES = 3
MAX_STEP_MM = 10.5
THIN_ENOUGH_MM = 1.0  # thinner slices add noise and work, but show no more nodules
_MIN_AXIAL_COSINE = 0.8  # a gantry tilts by 30 degrees at most
_PROJECTED = re.compile(r"(^|[\\ _])(MIP|MINIP|MIN_?IP|MAXIMUM|MINIMUM|VRT|VOLREN)($|[\\ _])")
# Edge-enhancing kernels as GE, Siemens, Canon and Philips name them.
_SHARP = re.compile(r"BONE|LUNG|EDGE|^[BIU][A-Z]?[5-9]\d|^FC[358]\d|^Y[A-F]|^[DL]$", re.IGNORECASE)


def ranked(slices: Iterable[Slice]) -> list[Stack]:
    """The best reconstruction first."""
    return sorted(assemble(slices), key=_rank)


def _rank(stack: Stack) -> tuple[object, ...]:
    first = stack.slices[0]
    return (
        bool(not_a_volume(stack)),
        bool(not_for_detection(stack)),
        bool(stack.gaps),
        round(max(stack.thickness_mm, THIN_ENOUGH_MM), 1),
        not first.image_type.startswith("ORIGINAL"),
        bool(_SHARP.search(first.kernel)),
        -round(len(stack.slices) * stack.step_mm, -1),
        round(max(first.plane.spacing_mm), 2),
        first.series_uid,
    )


def not_a_volume(stack: Stack) -> str:
    """Why nothing can be outlined in the stack, or an empty string."""
    image_type = stack.slices[0].image_type
    if "LOCALIZER" in image_type or "SCOUT" in image_type:
        return "a scout view, not a volume"
    if _PROJECTED.search(image_type):
        return "projections through slabs, not slices"
    if len(stack.slices) < MIN_SLICES:
        return f"fewer than {MIN_SLICES} parallel slices, not a volume"
    if stack.step_mm > MAX_STEP_MM:
        return "slices over 10 mm apart, not a volume"
    return ""


def not_for_detection(stack: Stack) -> str:
    is_axial = abs(stack.normal[2]) >= _MIN_AXIAL_COSINE
    return not_a_volume(stack) or ("" if is_axial else "a reformat, not axial slices")


def in_one_space(one: Stack, other: Stack) -> bool:
    """Whether their coordinates mean the same."""
    return one.slices[0].frame_of_reference_uid == other.slices[0].frame_of_reference_uid


def shown_by(stack: Stack, points_mm: ArrayLike) -> NDArray[np.bool_]:
    """For each point, whether it lies within the stack and in no gap."""
    index = stack.grid.to_index(points_mm)
    shown = np.all(
        (index >= -0.5) & (index <= np.array(stack.grid.voxels_zyx.shape) - 0.5), axis=-1
    )
    for below, above in stack.gaps:
        shown &= (index[..., 0] <= below) | (index[..., 0] >= above)
    return shown
