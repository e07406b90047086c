"""CT studies from files on disk, for work that passes no catalogue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from dicom_node.analysis.types import CtStudy, Note
from dicom_node.imaging.files import is_dicom, read_header, text
from dicom_node.imaging.marks.lidc import lidc_series_uid
from dicom_node.imaging.roles import role_of
from dicom_node.imaging.slices import Slice, slices_of
from index.errors import InputError


def study_from_files(paths: Iterable[Path]) -> list[CtStudy]:
    """The studies with CT images or marks in these files and folders. Other files are ignored.

    A DICOM file that cannot be read may belong to any of them, so each gets a note of it. If
    there is nothing else, it is an InputError.
    """
    slices: dict[tuple[str, str], list[Slice]] = defaultdict(list)
    marks: dict[tuple[str, str], list[str]] = defaultdict(list)
    files: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    xml: dict[str | None, Path] = {}
    notes = []
    for path in _files(paths):
        if path.suffix.lower() == ".xml":
            xml[lidc_series_uid(path)] = path
        if not is_dicom(path):
            continue
        uid = ""
        try:
            header = read_header(path)
            uid, role = text(header, "SOPInstanceUID"), role_of(header)
            key = text(header, "StudyInstanceUID"), text(header, "PatientID")
            if role not in ("ct", "mark") or uid in files[key]:
                continue
            if role == "ct":
                slices[key] += slices_of(header)
            else:
                marks[key].append(uid)
            files[key][uid] = path
        except InputError as error:
            notes.append(Note(uid, str(error), "skipped" if uid else "failed"))
    studies = []
    for key in sorted(key for key in files if files[key]):
        outlines = [
            xml[uid] for uid in sorted({one.series_uid for one in slices[key]}) if uid in xml
        ]
        studies.append(CtStudy(*key, slices[key], marks[key], files[key], {}, outlines, notes))
    if notes and not studies:
        raise InputError(notes[0].text)
    return studies


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from sorted(path.rglob("*")) if path.is_dir() else [path]
