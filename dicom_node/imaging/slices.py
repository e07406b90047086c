"""What the node keeps of a CT header: one small record per frame."""

import math

from msgspec import Struct
from pydicom.dataset import Dataset

from dicom_node.imaging.files import item, items, number, numbers, text
from dicom_node.imaging.pixels import PixelFormat, format_of
from index.errors import InputError

_MAX_POSITION_MM = 1e5


class Plane(Struct, frozen=True, array_like=True):
    """Where a frame lies in the patient."""

    position_mm: tuple[float, ...]  # x, y, z of the first pixel's centre
    orientation: tuple[float, ...]  # unit vectors along a row, then down a column
    spacing_mm: tuple[float, ...]  # between rows, then between columns
    thickness_mm: float  # 0 if unstated


class Slice(Struct, frozen=True, array_like=True):
    instance_uid: str
    frame: int  # from 0
    class_uid: str
    series_uid: str
    frame_of_reference_uid: str
    plane: Plane
    format: PixelFormat
    slope: float
    intercept: float
    padding: int | None  # the stored value outside the field of view
    image_type: str
    kernel: str
    acquisition: str  # tells apart the passes over one place within a series
    instance_number: int


class FrameGroups:
    """A frame's attributes, in its own functional groups, the shared ones or a classic header."""

    def __init__(self, header: Dataset, own: Dataset, shared: Dataset) -> None:
        self._header, self._groups = header, (own, shared)

    def __getitem__(self, sequence: str) -> Dataset:
        found = (item(groups, sequence) for groups in self._groups if sequence in groups)
        return next(found, self._header)

    def plane(self) -> Plane | None:
        measures = self["PixelMeasuresSequence"]
        position = numbers(self["PlanePositionSequence"], "ImagePositionPatient")
        cosines = numbers(self["PlaneOrientationSequence"], "ImageOrientationPatient")
        spacing = numbers(measures, "PixelSpacing")
        if (len(position), len(cosines), len(spacing)) != (3, 6, 2):
            return None
        along, down = math.hypot(*cosines[:3]), math.hypot(*cosines[3:])
        skew = sum(a * b for a, b in zip(cosines[:3], cosines[3:], strict=True))
        if not all(abs(error) < 0.02 for error in (along - 1, down - 1, skew)):
            return None
        if max(map(abs, position)) > _MAX_POSITION_MM or not all(0.01 < s < 20 for s in spacing):
            return None
        orientation = (*(c / along for c in cosines[:3]), *(c / down for c in cosines[3:]))
        thickness = number(measures, "SliceThickness")
        return Plane(position, orientation, spacing, thickness if 0 < thickness < 1000 else 0.0)


def frame_groups(header: Dataset, frames: int) -> list[FrameGroups]:
    shared = item(header, "SharedFunctionalGroupsSequence")
    own = items(header, "PerFrameFunctionalGroupsSequence") or [Dataset()]
    if len(own) != frames:
        raise InputError("the image does not give a position for each of its frames")
    return [FrameGroups(header, groups, shared) for groups in own]


def slices_of(header: Dataset) -> list[Slice]:
    """One slice per frame of a classic, enhanced or legacy converted CT image."""
    form = format_of(header)
    if form.samples != 1 or form.bits_allocated == 1:
        raise InputError("the CT image does not hold grey values")
    instance_uid, series_uid = text(header, "SOPInstanceUID"), text(header, "SeriesInstanceUID")
    class_uid = text(header, "SOPClassUID")
    frame_of_reference_uid = text(header, "FrameOfReferenceUID")
    padding = numbers(header, "PixelPaddingValue")
    acquisition = text(header, "AcquisitionNumber")
    instance_number = int(number(header, "InstanceNumber")) % 2**31
    slices = []
    for frame, groups in enumerate(frame_groups(header, form.frames)):
        plane = groups.plane()
        if not plane:
            raise InputError("the CT image has no usable position, orientation or pixel spacing")
        rescale, content = (
            groups["PixelValueTransformationSequence"],
            groups["FrameContentSequence"],
        )
        slope, intercept = number(rescale, "RescaleSlope", 1), number(rescale, "RescaleIntercept")
        if not 1e-4 < abs(slope) < 1e3 or abs(intercept) > 1e6:
            raise InputError("the CT image's rescale gives implausible Hounsfield units")
        passes = (acquisition, text(content, "StackID"), text(content, "TemporalPositionIndex"))
        slices.append(
            Slice(
                instance_uid=instance_uid,
                frame=frame,
                class_uid=class_uid,
                series_uid=series_uid,
                frame_of_reference_uid=frame_of_reference_uid,
                plane=plane,
                format=form,
                slope=float(slope),
                intercept=float(intercept),
                padding=int(padding[0]) % 2**32 if padding else None,
                image_type=text(groups["CTImageFrameTypeSequence"], "FrameType")
                or text(header, "ImageType"),
                kernel=text(groups["CTReconstructionSequence"], "ConvolutionKernel"),
                acquisition="/".join(passes),
                instance_number=instance_number,
            )
        )
    return slices
