"""Seeds and masks from SEG, SR, GSPS, RTSTRUCT and LIDC-IDRI's XML, and who made each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from pydicom.dataset import Dataset

from dicom_node.imaging import roles
from dicom_node.imaging.files import read_header, text
from dicom_node.imaging.marks import lidc, presentation, report, segmentation, structure_set
from dicom_node.imaging.marks.mark import (
    MAX_MARKS,
    Images,
    Mark,
    MissingImagesError,
    RefusedError,
    Unused,
)
from index.errors import InputError

__all__ = ["Images", "Mark", "MissingImagesError", "Unused", "made_by_person", "read_marks"]

_BY_MACHINE = "the mark is another machine's detection, and confirms nothing"

Part = Callable[[], list[Mark]]
"""One segment, measurement group, annotated image or region, which may fail by itself."""


def made_by_person(header: Dataset) -> bool:
    """Whether a person made any of a mark object, as far as the object itself tells."""
    sop_class = text(header, "SOPClassUID")
    if sop_class in roles.SEGMENTATIONS:
        return any(segmentation.drawn_by_person(header).values())
    if sop_class in roles.STRUCTURE_SETS:
        return any(region.is_by_person for region in structure_set.regions_in(header))
    if sop_class in roles.REPORTS:
        return report.has_person(header)
    return sop_class in roles.PRESENTATION_STATES


def read_marks(
    paths: Mapping[str, Path], images: Images, lidc_xml: Sequence[Path] = ()
) -> tuple[list[Mark], list[Unused]]:
    """The marks that persons made in these objects, and why any others are not used."""
    marks: list[Mark] = []
    unused: list[Unused] = []

    def collect(uid: str, parts: Iterable[Part]) -> None:
        found: list[Mark] = []
        try:
            for count, part in enumerate(parts, start=1):
                try:
                    found += part()
                except InputError as error:
                    unused.append(Unused(uid, error))
                if max(count, len(found)) > MAX_MARKS:
                    raise InputError(f"the object holds over {MAX_MARKS} marks")
            marks.extend(found)
        except InputError as error:
            unused.append(Unused(uid, error))

    headers = {}
    for uid in sorted(paths):
        try:
            headers[uid] = read_header(paths[uid])
        except InputError as error:
            unused.append(Unused(uid, error))
    reported = _reported_segments(headers)
    for uid in headers:
        collect(uid, _parts(uid, paths, headers, reported, images))
    # The download holds some series' file twice, and a reader must not count twice.
    for series_uid, xml in {lidc.lidc_series_uid(xml) or "": xml for xml in lidc_xml}.items():
        nodules = lidc.nodules_in(xml)
        collect(series_uid, (partial(lidc.marks_of, one, series_uid, images) for one in nodules))
    return marks, unused


Reported = Mapping[tuple[str, int], Mapping[str, bool]]
"""For each segment, the reports that refer to it and whether a person observed in each."""


def _reported_segments(headers: Mapping[str, Dataset]) -> Reported:
    reported: dict[tuple[str, int], dict[str, bool]] = defaultdict(dict)
    for uid, header in headers.items():
        if segments := list(report.segments_in(header)):
            has_person = report.has_person(header)
            for segment in segments:
                reported[segment][uid] = has_person
    return reported


def _refuse(error: InputError) -> list[Mark]:
    raise error


def _parts(
    uid: str,
    paths: Mapping[str, Path],
    headers: Mapping[str, Dataset],
    reported: Reported,
    images: Images,
) -> Iterator[Part]:
    header = headers[uid]
    sop_class = text(header, "SOPClassUID")
    by_machine = partial(_refuse, RefusedError(_BY_MACHINE))
    if sop_class in roles.SEGMENTATIONS:
        segments = None
        for number, is_drawn in segmentation.drawn_by_person(header).items():
            reports = reported.get((uid, number), {})
            marked_by = [uid, *reports] if is_drawn else [one for one in reports if reports[one]]
            if marked_by:
                segments = segments or segmentation.Segmentation(paths[uid], header, images)
                yield partial(segments.marks, number, marked_by)
            else:
                yield by_machine
    elif sop_class in roles.STRUCTURE_SETS:
        for region in structure_set.regions_in(header):
            part = partial(structure_set.marks_of, uid, region, images)
            yield part if region.is_by_person else by_machine
    elif sop_class in roles.PRESENTATION_STATES:
        for reference, annotations in presentation.annotated_images(header):
            yield partial(presentation.marks_on, header, reference, annotations, images)
    else:
        if any(
            seg_uid not in paths and uid in reports for (seg_uid, _), reports in reported.items()
        ):
            late = MissingImagesError("the segmentation that the report names has not arrived")
            yield partial(_refuse, late)
        groups = list(report.graphics_in(header))
        if groups and not report.has_person(header):
            yield by_machine
        else:
            yield from (partial(report.marks_of, header, group, images) for group in groups)
