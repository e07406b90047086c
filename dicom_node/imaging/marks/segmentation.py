"""Masks from a DICOM Segmentation: binary, fractional or a label map, on any grid."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from dicom_node.imaging.files import item, items, number, text
from dicom_node.imaging.marks.mark import (
    Images,
    Mark,
    MissingImagesError,
    RefusedError,
)
from dicom_node.imaging.marks.solids import add_section, centre_of, cropped, outlined
from dicom_node.imaging.pixels import format_of, iter_frames
from dicom_node.imaging.roles import referenced_instances
from dicom_node.imaging.slices import FrameGroups, Plane, frame_groups
from dicom_node.imaging.stacks import SAME_PLACE_MM, affine_of, normal_of
from index.errors import InputError
from index.volume import Volume

MAX_PIXELS = 2**33  # decoded for all of an object's segments


def drawn_by_person(header: Dataset) -> dict[int, bool]:
    """By segment number. A label map's background is not a segment."""
    return {
        segment_number: text(segment, "SegmentAlgorithmType") != "AUTOMATIC"
        for segment in items(header, "SegmentSequence")
        if (segment_number := int(number(segment, "SegmentNumber")))
    }


class Segmentation:
    def __init__(self, path: Path, header: Dataset, images: Images) -> None:
        self._path, self._header, self._images = path, header, images
        self._format = format_of(header)
        self._groups = frame_groups(header, self._format.frames)
        self._type = text(header, "SegmentationType")
        self._hints = referenced_instances(header)
        passes = len(drawn_by_person(header)) if self._type == "LABELMAP" else 1
        if passes * self._format.frames * np.prod(self._format.shape) > MAX_PIXELS:
            raise InputError(f"the segmentation is too large: over {MAX_PIXELS:,} pixels")
        if self._format.samples != 1:
            raise InputError("the segmentation's frames are not masks")
        self._frames = defaultdict(list)
        for frame, groups in enumerate(self._groups):
            identity = groups["SegmentIdentificationSequence"]
            self._frames[int(number(identity, "ReferencedSegmentNumber", 1))].append(frame)

    def marks(self, segment: int, marked_by: Sequence[str]) -> list[Mark]:
        is_label_map = self._type == "LABELMAP"
        frames = range(len(self._groups)) if is_label_map else self._frames[segment]
        full = number(self._header, "MaximumFractionalValue", 1)
        sections: list[Volume] = []
        for frame, stored in zip(
            frames, iter_frames(self._path, self._format, frames), strict=True
        ):
            pixels = stored == segment if is_label_map else stored >= max(-(-full // 2), 1)
            affine = affine_of(self._planes[frame], self._step_mm)
            add_section(sections, cropped(Volume(pixels[None], affine)))
        if not sections:
            raise RefusedError("the mark's outline is empty")
        space_uid = text(self._header, "FrameOfReferenceUID")
        stack = self._images.holding(
            centre_of(sections[len(sections) // 2]), space_uid, self._hints
        )
        if not all(stack.grid.contains(centre_of(one)) for one in sections) and self._lacks_images:
            raise MissingImagesError
        return outlined(marked_by, stack, sections)

    @property
    def _lacks_images(self) -> bool:
        return not all(map(self._images.frame, self._hints))

    @cached_property
    def _planes(self) -> list[Plane]:
        return [groups.plane() or self._source_plane(groups) for groups in self._groups]

    def _source_plane(self, groups: FrameGroups) -> Plane:
        """Without a frame of reference, a frame lies pixel for pixel on its source image."""
        source = item(groups["DerivationImageSequence"], "SourceImageSequence")
        _, one = self._images.referenced(source)
        if one.format.shape != self._format.shape:
            raise InputError("the segmentation's frames have no position")
        return one.plane

    @cached_property
    def _step_mm(self) -> tuple[float, ...]:
        """Empty frames may be left out, so neighbours tell only the most that the step can be."""
        first = self._planes[0]
        normal = normal_of(first)
        steps = np.diff(np.sort([plane.position_mm @ normal for plane in self._planes]))
        stated = abs(number(self._groups[0]["PixelMeasuresSequence"], "SpacingBetweenSlices"))
        known = [
            *steps[steps > SAME_PLACE_MM],
            stated if 0.01 < stated < 100 else first.thickness_mm,
        ]
        return tuple(normal * min((step for step in known if step > 0.01), default=1.0))
