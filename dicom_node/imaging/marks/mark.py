"""A mark in patient coordinates, and the images that are needed to put it there."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydicom.dataset import Dataset

from dicom_node.imaging.files import numbers, text
from dicom_node.imaging.slices import Slice
from dicom_node.imaging.stacks import Stack, affine_of
from index.errors import InputError
from index.volume import Point, Volume, as_point

MAX_MARKS = 500  # in one object
MAX_COORDINATE = 1e5


class RefusedError(InputError):
    """A well-formed mark that is of no use here, which is nobody's fault."""


class NotANoduleError(RefusedError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the mark is not on a lung nodule: {reason}")


class MissingImagesError(InputError):
    def __init__(self, message: str = "the images that the mark is on have not arrived") -> None:
        super().__init__(message)


@dataclass(frozen=True, eq=False)
class Mark:
    """One place that a person pointed at or outlined."""

    marked_by: Sequence[str]  # SOP Instance UIDs, or none for an LIDC-IDRI reader
    stack: Stack  # the images it was drawn on
    centre_mm: Point
    extent_mm: float = 0  # of a ruler, circle or box
    heading: Point | None = None  # of an arrow, whose tip is the centre
    mask: Volume | None = None
    ratings: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Unused:
    """Why a mark, or one part of it, gives no nodule."""

    instance_uid: str
    error: InputError


class Images:
    """A study's CT stacks, as marks refer to them."""

    def __init__(self, stacks: Sequence[Stack], instance_uids: Iterable[str] = ()) -> None:
        """`stacks` are in order of preference. `instance_uids` names all else that has arrived."""
        self.stacks = stacks
        self._frames = {
            (one.instance_uid, one.frame): (stack, one) for stack in stacks for one in stack.slices
        }
        self._arrived = frozenset(instance_uids)

    def referenced(self, reference: Dataset) -> tuple[Stack, Slice]:
        """The frame named by an item with a Referenced SOP Instance UID."""
        uid = text(reference, "ReferencedSOPInstanceUID")
        frames = numbers(reference, "ReferencedFrameNumber")
        if len(frames) != 1 and (uid, 1) in self._frames:
            raise RefusedError("the mark does not say which frame it is on")
        if found := self.frame(uid, int(frames[0]) - 1 if frames else 0):
            return found
        sop_class = text(reference, "ReferencedSOPClassUID")
        is_ct = not sop_class or (sop_class + ".").startswith("1.2.840.10008.5.1.4.1.1.2.")
        if uid and is_ct and uid not in self._arrived and not self.frame(uid):
            raise MissingImagesError
        raise RefusedError("the mark is not on a CT slice")

    def frame(self, instance_uid: str, frame: int = 0) -> tuple[Stack, Slice] | None:
        return self._frames.get((instance_uid, frame))

    def holding(self, point_mm: ArrayLike, space_uid: str, hints: Iterable[str] = ()) -> Stack:
        """A stack with the point in it: a hinted image's, or one in that frame of reference."""
        hinted = {found[0] for uid in hints if (found := self.frame(uid))}
        sharing = [s for s in self.stacks if s.slices[0].frame_of_reference_uid == space_uid]
        for stack in [*(stack for stack in self.stacks if stack in hinted), *sharing]:
            if len(stack.slices) > 1 and stack.grid.contains(point_mm):
                return stack
        if not hinted and not sharing:
            raise MissingImagesError
        raise MissingImagesError("the mark lies outside the images that have arrived")


def points_of(values: Sequence[float], axes: int) -> NDArray[np.float64]:
    if not values or len(values) % axes or max(map(abs, values)) > MAX_COORDINATE:
        raise InputError("the mark's coordinates are malformed")
    return np.reshape(values, (-1, axes))


def in_patient(one: Slice, column_row: NDArray[np.float64]) -> NDArray[np.float64]:
    """From image coordinates, in which the first pixel's centre is (0.5, 0.5)."""
    affine = affine_of(one.plane)
    return (column_row - 0.5) @ affine[:3, [2, 1]].T + affine[:3, 3]


def pointed(uid: str, stack: Stack, shape: str, points_mm: NDArray[np.float64]) -> list[Mark]:
    """The seeds that a graphic of this DICOM type stands for."""
    if shape == "MULTIPOINT":
        return [Mark([uid], stack, as_point(point)) for point in points_mm[: MAX_MARKS + 1]]
    first, reach = as_point(points_mm[0]), points_mm[-1] - points_mm[0]
    length = float(np.linalg.norm(reach))
    if shape == "CIRCLE":
        return [Mark([uid], stack, first, extent_mm=2 * length)]
    if shape in ("POINT", "ARROW"):  # viewers save an arrow as a point, with its foot second
        return [Mark([uid], stack, first, heading=as_point(-reach / length) if length else None)]
    centre = (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2
    extent = 2 * np.linalg.norm(points_mm - centre, axis=1).max()
    return [Mark([uid], stack, as_point(centre), extent_mm=float(extent))]
