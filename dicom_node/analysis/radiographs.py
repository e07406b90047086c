"""A radiograph becomes a finding."""

from pathlib import Path

from dicom_node.analysis.types import Note
from dicom_node.findings import Finding
from dicom_node.imaging.files import is_dicom, read_header, text
from dicom_node.imaging.radiograph import not_a_radiograph, radiograph_piece
from dicom_node.imaging.radiograph_class import header_class, is_frontal
from dicom_node.imaging.slim import slim_header
from index.cases import Case, Label, Source
from index.radiographs.kind import RadiographKind
from index.radiographs.picture import read_picture


def piece_of(path: Path) -> bytes:
    """The piece of a DICOM, PNG or JPEG picture."""
    return radiograph_piece(path, read_header(path)) if is_dicom(path) else read_picture(path)


def analyse_radiograph(
    path: Path, kind: RadiographKind, *, any_picture: bool = False
) -> Finding | Note:
    """A note for what is no radiograph, unless `any_picture`. An InputError if unreadable."""
    header = read_header(path)
    uid = text(header, "SOPInstanceUID")
    if not any_picture and (reason := not_a_radiograph(header)):
        return Note(uid, reason, "skipped")
    piece = radiograph_piece(path, header)
    if not any_picture and (reason := not_a_radiograph(header, piece)):
        return Note(uid, reason, "skipped")
    class_name = header_class(header)
    case = Case(
        id=uid,
        kind="radiograph",
        origin="image",
        patient_id=text(header, "PatientID"),
        study_uid=text(header, "StudyInstanceUID"),
        label=Label(class_name, "header") if class_name else None,
        source=Source(
            series_uid=text(header, "SeriesInstanceUID"),
            instance_uid=uid,
            class_uid=text(header, "SOPClassUID"),
            is_frontal=is_frontal(header),
            station=text(header, "StationName"),
            free_of_burned_in_text=text(header, "BurnedInAnnotation") == "NO",
        ),
    )
    return Finding(case, piece, kind.describe(piece), slim_header(path))
