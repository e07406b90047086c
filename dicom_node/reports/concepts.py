"""The coded concepts of the report. Those that no standard has are under a private scheme."""

from pydicom.sr.coding import Code

from dicom_node.reports.diagnoses import INDETERMINATE, MALIGNANT, UNKNOWN, Diagnosis
from dicom_node.reports.wording import basis_name

SCHEME = "99DICOMNODE"


def _private(value: str, meaning: str) -> Code:
    return Code(value, SCHEME, meaning)


REPORT = Code("126000", "DCM", "Imaging Measurement Report")
PROCEDURE_REPORTED = Code("121058", "DCM", "Procedure reported")
CT_PROCEDURE = Code("25045-6", "LN", "CT unspecified body region")
ANY_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
IMAGE_LIBRARY = Code("111028", "DCM", "Image Library")
IMAGE_LIBRARY_GROUP = Code("126200", "DCM", "Image Library Group")
SOURCE = Code("260753009", "SCT", "Source")
IMAGING_MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
COMMENT = Code("121106", "DCM", "Comment")
DEVICE = Code("121007", "DCM", "Device")
CENTRE = Code("111010", "DCM", "Center")
ALGORITHM_FAMILY = Code("123110", "DCM", "Artificial Intelligence")
ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
NODULE = Code("27925004", "SCT", "Nodule")
LUNG = Code("39607008", "SCT", "Lung")
DIAMETER = Code("81827009", "SCT", "Diameter")
VOLUME = Code("118565006", "SCT", "Volume")
MILLIMETRE = Code("mm", "UCUM", "millimeter")
CUBIC_MILLIMETRE = Code("mm3", "UCUM", "cubic millimeter")
NO_UNITS = Code("1", "UCUM", "no units")

EQUAL_SPHERE = _private("EQUAL_SPHERE", "Diameter of the sphere of equal volume")
ORIGIN = _private("ORIGIN", "Origin of the finding")
SIMILAR_CASES = _private("SIMILAR_CASES", "Similar cases from other patients")
SIMILAR_TO = _private("SIMILAR_TO", "Similar to")
MATCH = _private("MATCH", "Case of another patient")
RANK = _private("RANK", "Rank")
DISTANCE = _private("DISTANCE", "Distance")
ALIAS = _private("ALIAS", "Alias")
REFERENCE_CASE = _private("REFERENCE_CASE", "Public reference case")
MATCH_DIAMETER = _private("MATCH_DIAMETER", "Diameter in the other patient")
DIAGNOSIS = _private("MATCH_DIAGNOSIS", "Diagnosis in the other patient")
SUSPICION = _private("MATCH_SUSPICION", "Suspicion in the other patient")
CLASS = _private("MATCH_CLASS", "Class of the other patient's radiograph")
BASIS = _private("BASIS", "Basis of the label")

ORIGINS = {
    "seed": _private("SEED", "Point given with the request"),
    "mask": _private("MASK", "Outline given with the request"),
    "mark": _private("MARK", "Marked by a person"),
    "detected": _private("DETECTED", "Machine-detected, not confirmed by a person"),
    "image": _private("IMAGE", "Whole image"),
}


def basis_code(basis: str | None) -> Code:
    return _private((basis or "unstated").upper().replace("-", "_"), basis_name(basis))


def diagnosis_code(diagnosis: Diagnosis) -> Code:
    return Code(diagnosis.code, "SCT", diagnosis.meaning)


def suspicion_code(diagnosis: Diagnosis) -> Code:
    """The value itself says `suspected`, for software that ignores the name above it."""
    if diagnosis in (UNKNOWN, INDETERMINATE):
        return diagnosis_code(diagnosis)
    if diagnosis == MALIGNANT:
        return Code("162572001", "SCT", "Malignant neoplastic disease suspected")
    return _private(f"S{diagnosis.code}", f"{diagnosis.meaning} suspected")
