"""The outlines that were used, as a binary segmentation on the source images."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from highdicom import AlgorithmIdentificationSequence, seg
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from dicom_node.findings import Finding
from dicom_node.imaging.files import number, text
from dicom_node.imaging.roles import PRODUCT
from dicom_node.imaging.slices import Slice, slices_of
from dicom_node.imaging.stacks import Stack, affine_of, assemble
from dicom_node.reports import concepts, document, wording
from dicom_node.reports.contents import Contents, tracking_uid
from dicom_node.reports.identity import derived_uid
from index.errors import InputError
from index.nodules.nodule import Nodule
from index.volume import Volume

_SERIES_NUMBER = 9002

Frames = dict[int, NDArray[Any]]
"""Segment numbers (rows, columns), by the slice's position in its stack."""


def build_seg(contents: Contents, images: Sequence[Dataset]) -> bytes | None:
    """The SEG for the series whose headers are given, or None if it holds no nodule.

    Call it once for each of `contents.nodule_series`.
    """
    given = {text(image, "SeriesInstanceUID") for image in images}
    series_uid = next((uid for uid in contents.nodule_series if uid in given), None)
    if series_uid is None:
        return None
    nodules = contents.nodules_on(series_uid)
    headers = {text(i, "SOPInstanceUID"): i for i in images if _is_slice_of(i, series_uid)}
    stack = _stack_of(next(iter(nodules.values())), list(headers.values()))
    frames: Frames = {}
    segments: list[seg.SegmentDescription] = []
    for title, finding in nodules.items():
        if _paint(frames, stack, Nodule.from_bytes(finding.piece).mask, len(segments) + 1):
            segments.append(_segment(len(segments) + 1, title, finding))
    if not segments:
        raise InputError("the slices that hold the nodules are no longer there")
    slices = [stack.slices[place] for place in sorted(frames)]
    segmentation = seg.Segmentation(
        source_images=[_stand_in(n, one, stack) for n, one in enumerate(slices)],
        pixel_array=np.stack([frames[place] for place in sorted(frames)]),
        segmentation_type=seg.SegmentationTypeValues.BINARY,
        segment_descriptions=segments,
        device_serial_number="0",
        content_label="NODULES",
        content_description=wording.RESEARCH_AID,
        **document.common_arguments(
            contents.instance_uid("seg", series_uid), _SERIES_NUMBER, "Similar cases: outlines"
        ),
    )
    _point_at_sources(segmentation, slices, headers)
    return document.to_bytes(segmentation, contents.identity)


def _is_slice_of(image: Dataset, series_uid: str) -> bool:
    is_placed = "ImagePositionPatient" in image or "PerFrameFunctionalGroupsSequence" in image
    return is_placed and text(image, "SeriesInstanceUID") == series_uid


def _stack_of(finding: Finding, headers: Sequence[Dataset]) -> Stack:
    """A series may pass over one place twice, and the outline belongs to one of the passes."""
    source = finding.case.source
    wanted = source and (source.instance_uid, (source.frame or 1) - 1)
    for stack in assemble(one for header in headers for one in slices_of(header)):
        if any((one.instance_uid, one.frame) == wanted for one in stack.slices):
            return stack
    raise InputError("the slice that holds the nodule is no longer there")


def _paint(frames: Frames, stack: Stack, mask: Volume, segment_number: int) -> bool:
    """Whether the mask touched a slice. Where two nodules share a voxel, the first keeps it."""
    corners_mm = mask.to_patient(list(product(*((-1, n) for n in mask.voxels_zyx.shape))))
    reach = stack.grid.to_index(corners_mm)[:, 0]
    near = np.flatnonzero((stack.places > reach.min()) & (stack.places < reach.max()))
    is_painted = False
    for place in near.tolist():
        one = stack.slices[place]
        shape = (1, one.format.rows, one.format.columns)
        plane = Volume(np.broadcast_to(False, shape), affine_of(one.plane))
        index = plane.to_index(corners_mm)
        top, left = np.clip(np.floor(index.min(axis=0)[1:]), 0, None).astype(int)
        box = plane.crop((0, top, left), (1, *np.ceil(index.max(axis=0)[1:])))
        if box.voxels_zyx.size and (inside := mask.onto(box).voxels_zyx[0]).any():
            frame = frames.setdefault(place, np.zeros(shape[1:], np.uint16))
            window = frame[top : top + inside.shape[0], left : left + inside.shape[1]]
            inside &= window == 0
            window[inside] = segment_number
            is_painted |= bool(inside.any())
    return is_painted


def _segment(segment_number: int, title: str, finding: Finding) -> seg.SegmentDescription:
    is_detected = finding.case.origin == "detected"
    segment = seg.SegmentDescription(
        segment_number=segment_number,
        segment_label=f"{title} (machine-detected, not confirmed)" if is_detected else title,
        segmented_property_category=concepts.ABNORMAL_STRUCTURE,
        segmented_property_type=concepts.NODULE,
        algorithm_type="AUTOMATIC" if is_detected else "SEMIAUTOMATIC",
        algorithm_identification=AlgorithmIdentificationSequence(
            PRODUCT, concepts.ALGORITHM_FAMILY, document.VERSION
        ),
        tracking_uid=tracking_uid(finding),
        tracking_id=title,
        anatomic_regions=[concepts.LUNG],
    )
    origin = concepts.ORIGINS[finding.case.origin].meaning
    segment.SegmentDescription = wording.DETECTED_FINDING if is_detected else origin
    return segment


def _stand_in(index: int, one: Slice, stack: Stack) -> Dataset:
    """A frame, classic or enhanced, as a classic image with the stack's one orientation."""

    def decimals(values: Sequence[float]) -> list[str]:
        return [format_number_as_ds(round(float(value), 8)) for value in values]

    image, shared = document.blank_image(), stack.slices[0].plane
    image.SOPInstanceUID = f"2.25.{index}"
    image.SeriesInstanceUID = one.series_uid
    image.FrameOfReferenceUID = one.frame_of_reference_uid or derived_uid(one.series_uid)
    image.Rows, image.Columns = one.format.rows, one.format.columns
    image.ImagePositionPatient = decimals(one.plane.position_mm)
    image.ImageOrientationPatient = decimals(shared.orientation)
    image.PixelSpacing = decimals(shared.spacing_mm)
    image.SliceThickness = decimals([stack.thickness_mm or 1])
    image.SpacingBetweenSlices = decimals([abs(stack.step_mm)])
    return image


def _point_at_sources(
    segmentation: Dataset, slices: Sequence[Slice], headers: dict[str, Dataset]
) -> None:
    """Turn each reference to a stand-in into one to the image or frame that it stood for."""
    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
        one = slices[int(reference.ReferencedSOPInstanceUID.removeprefix("2.25."))]
        header = headers[one.instance_uid]
        groups.DerivationImageSequence[0].SourceImageSequence = [_repointed(reference, header, one)]
    used = [headers[uid] for uid in dict.fromkeys(one.instance_uid for one in slices)]
    references = [document.sop_reference(each.SOPClassUID, each.SOPInstanceUID) for each in used]
    segmentation.SourceImageSequence = references
    segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = references
    if any(text(header, "LossyImageCompression") == "01" for header in used):
        segmentation.LossyImageCompression = "01"


def _repointed(reference: Dataset, header: Dataset, one: Slice) -> Dataset:
    item = document.sop_reference(header.SOPClassUID, one.instance_uid)
    item.PurposeOfReferenceCodeSequence = reference.PurposeOfReferenceCodeSequence
    item.SpatialLocationsPreserved = "YES"
    if number(header, "NumberOfFrames"):
        item.ReferencedFrameNumber = one.frame + 1
    return item
