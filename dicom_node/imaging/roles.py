"""What an object is to the node, and which others it is about, from its header alone."""

from collections.abc import Iterator
from typing import Literal

from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from dicom_node.imaging.files import code, item, items, number, text

PRODUCT = "dicom-node"

Role = Literal["ct", "radiograph", "mark", "request", "rejection", "own", "other"]

SEGMENTATIONS = frozenset({uid.SegmentationStorage, "1.2.840.10008.5.1.4.1.1.66.7"})
PRESENTATION_STATES = frozenset({uid.GrayscaleSoftcopyPresentationStateStorage})
STRUCTURE_SETS = frozenset({uid.RTStructureSetStorage})
REPORTS = frozenset(
    {
        uid.EnhancedSRStorage,
        uid.ComprehensiveSRStorage,
        uid.Comprehensive3DSRStorage,
        uid.ExtensibleSRStorage,
        uid.ChestCADSRStorage,
    }
)
_CT = frozenset(
    {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
)
_PROJECTIONS = frozenset(
    {
        uid.ComputedRadiographyImageStorage,
        uid.DigitalXRayImageStorageForPresentation,
        uid.DigitalXRayImageStorageForProcessing,
        uid.DigitalMammographyXRayImageStorageForPresentation,
        uid.DigitalMammographyXRayImageStorageForProcessing,
        uid.DigitalIntraOralXRayImageStorageForPresentation,
        uid.DigitalIntraOralXRayImageStorageForProcessing,
        uid.XRayAngiographicImageStorage,
        uid.XRayRadiofluoroscopicImageStorage,
    }
)
_CAPTURES = frozenset(
    {
        uid.SecondaryCaptureImageStorage,
        uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
        uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    }
)
_CAPTURED_MODALITIES = frozenset(
    {"CR", "DX", "DR", "MG", "XA", "RF", "RG", "PX", "IO", "OT", "SC", ""}
)

# Key Object Selection titles (PS3.16 CID 7010): quality, patient safety, worklist entry, retention.
_REJECTIONS = frozenset({"113001", "113037", "113038", "113039"})
# Manifests, acquisition records and quality notes are made by machines, and ask for nothing.
_NO_REQUEST = frozenset(
    {"113010", "113022", "113030", "113031", "113032", "113033", "113034", "113035"}
)


def role_of(header: Dataset) -> Role:
    if text(header, "Manufacturer") == PRODUCT:
        return "own"
    sop_class = text(header, "SOPClassUID")
    if sop_class in _CT:
        return "ct"
    if sop_class in _PROJECTIONS or (
        sop_class in _CAPTURES and text(header, "Modality") in _CAPTURED_MODALITIES
    ):
        return "radiograph" if number(header, "NumberOfFrames") <= 1 else "other"
    if sop_class == uid.KeyObjectSelectionDocumentStorage:
        title = code(header, "ConceptNameCodeSequence")
        return (
            "rejection" if title in _REJECTIONS else "other" if title in _NO_REQUEST else "request"
        )
    if sop_class in SEGMENTATIONS | STRUCTURE_SETS:
        return "mark"
    if sop_class in PRESENTATION_STATES and items(header, "GraphicAnnotationSequence"):
        return "mark"
    is_mark = sop_class in REPORTS and any(map(_points_at_something, content_items(header)))
    return "mark" if is_mark else "other"


def _points_at_something(node: Dataset) -> bool:
    if text(node, "ValueType") in ("SCOORD", "SCOORD3D"):
        return True
    return "ReferencedSegmentNumber" in item(node, "ReferencedSOPSequence")


def is_image_library(node: Dataset) -> bool:
    return code(node, "ConceptNameCodeSequence") == "111028"


def content_items(node: Dataset) -> Iterator[Dataset]:
    """A report's items, less those in its Image Library, which is long and marks nothing."""
    for child in items(node, "ContentSequence"):
        if not is_image_library(child):
            yield child
            yield from content_items(child)


_HOLDING_REFERENCES = (
    "ContentSequence",
    "ContourImageSequence",
    "ContourSequence",
    "CurrentRequestedProcedureEvidenceSequence",
    "DerivationImageSequence",
    "GraphicAnnotationSequence",
    "PerFrameFunctionalGroupsSequence",
    "ROIContourSequence",
    "ReferencedImageSequence",
    "ReferencedInstanceSequence",
    "ReferencedSOPSequence",
    "ReferencedSeriesSequence",
    "SharedFunctionalGroupsSequence",
    "SourceImageSequence",
    "StudiesContainingOtherReferencedInstancesSequence",
)
_KEYWORDS = {Tag(keyword): keyword for keyword in _HOLDING_REFERENCES}


def referenced_instances(header: Dataset) -> list[str]:
    """The SOP Instance UIDs that a mark or a key object selection is about, each once."""
    return list(dict.fromkeys(filter(None, _references(header))))


def _references(node: Dataset) -> Iterator[str]:
    for tag in list(node.keys()):
        if keyword := _KEYWORDS.get(tag):
            for child in items(node, keyword):
                yield text(child, "ReferencedSOPInstanceUID")
                yield from _references(child)
