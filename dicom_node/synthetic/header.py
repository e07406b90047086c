"""What every synthetic image's header holds."""

from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid

MANUFACTURER = "Synthetic data generator"


def uid(*parts: object) -> UID:
    """The same arguments give the same study, so sending it again is a resend."""
    return generate_uid(entropy_srcs=["synthetic", repr(parts)])


def new_image(
    class_uid: UID, patient_id: str, study_uid: UID, description: str, number: int = 1
) -> Dataset:
    image = Dataset()
    image.preamble = bytes(128)
    image.SpecificCharacterSet = "ISO_IR 192"
    image.SOPClassUID = class_uid
    image.SOPInstanceUID = uid(study_uid, "image", number)
    image.file_meta = FileMetaDataset()
    image.file_meta.FileMetaInformationGroupLength = 0  # writing works it out
    image.file_meta.FileMetaInformationVersion = b"\x00\x01"
    image.file_meta.MediaStorageSOPClassUID = class_uid
    image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    image.file_meta.ImplementationClassUID = uid("implementation")
    image.PatientID = patient_id
    image.PatientName = f"Synthetic^{patient_id}"[:64]
    image.PatientBirthDate = "19600101"
    image.PatientSex = "O"
    image.StudyInstanceUID = study_uid
    image.AccessionNumber = f"SYN{study_uid[-10:]}"
    image.StudyID = "1"
    image.StudyDate = image.ContentDate = "20240101"
    image.StudyTime = image.ContentTime = "120000"
    image.ReferringPhysicianName = ""
    image.StudyDescription = image.SeriesDescription = f"Synthetic {description}"
    image.SeriesInstanceUID = uid(study_uid, "series")
    image.SeriesNumber = 1
    image.InstanceNumber = number
    image.Manufacturer = MANUFACTURER
    image.BurnedInAnnotation = "NO"
    return image


def set_pixels(image: Dataset, pixels: NDArray[Any], bits: int) -> None:
    image.set_pixel_data(pixels, "MONOCHROME2", bits, generate_instance_uid=False)
