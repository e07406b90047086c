"""What the SR, the SEG and the contact sheet have in common."""

import io
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from pydicom import Dataset, dcmwrite
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian

from dicom_node.imaging.roles import PRODUCT
from dicom_node.reports.contents import series_uid_of

VERSION = version("dicom-node")

Reference = tuple[str, str, str]
"""An object's series, class and instance UIDs."""


def common_arguments(instance_uid: str, series_number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": series_uid_of(instance_uid),
        "series_number": series_number,
        "series_description": description,
        "sop_instance_uid": instance_uid,
        "instance_number": 1,
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": VERSION,
        "transfer_syntax_uid": ExplicitVRLittleEndian,
    }


def blank_image() -> Dataset:
    """The source that highdicom is shown, in place of a real header.

    It raises on headers that scanners really write, copies whatever they hold, and repeats unusual
    names in warnings. `to_bytes` puts the patient and the study in afterwards.
    """
    image = Dataset()
    image.SOPClassUID = CTImageStorage
    image.Modality = "CT"
    image.StudyInstanceUID = image.SeriesInstanceUID = image.SOPInstanceUID = "2.25.0"
    image.PatientID = image.PatientName = image.PatientBirthDate = image.PatientSex = None
    image.AccessionNumber = image.StudyID = image.StudyDate = image.StudyTime = None
    return image


def to_bytes(document: Dataset, identity: Dataset) -> bytes:
    document.update(identity)
    # Only a note that highdicom was used, and the file meta information says that too.
    del document.ContributingEquipmentSequence
    stream = io.BytesIO()
    dcmwrite(stream, document)
    return stream.getvalue()


def sop_reference(class_uid: str, instance_uid: str) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID = class_uid
    item.ReferencedSOPInstanceUID = instance_uid
    return item


def study_references(study_uid: str, references: Iterable[Reference]) -> list[Dataset]:
    """The Hierarchical SOP Instance Reference Macro (PS3.3 C.17.2.1), for one study."""
    series: dict[str, Dataset] = {}
    for series_uid, class_uid, instance_uid in references:
        if series_uid not in series:
            series[series_uid] = Dataset()
            series[series_uid].SeriesInstanceUID = series_uid
            series[series_uid].ReferencedSOPSequence = []
        series[series_uid].ReferencedSOPSequence.append(sop_reference(class_uid, instance_uid))
    study = Dataset()
    study.StudyInstanceUID = study_uid
    study.ReferencedSeriesSequence = list(series.values())
    return [study]
