"""The sentences that the SR and the contact sheet share."""

from collections.abc import Iterator, Sequence

from pydicom import Dataset

from dicom_node.findings import Answer
from dicom_node.imaging.files import item, number
from dicom_node.imaging.slices import FrameGroups

THICK_SLICE_MM = 3.0
DISTANCE_DIGITS = 3

RESEARCH_AID = "This is a research and teaching aid, not a diagnostic device."
NOT_A_RISK = (
    "The matches are other patients' cases that look alike. The share of malignant matches is not "
    "a risk estimate: it depends on which cases the library holds."
)
NO_FINDING = (
    "Nothing was marked or detected, so there are no similar cases. This does not rule out a "
    "nodule and does not exclude other disease: the detector misses nodules and looks for nothing "
    "else. The images still need a full reading."
)
DETECTED_FINDING = "Machine-detected. No person confirmed it, and it may not be a nodule."
DETECTED_MATCH = "Machine-detected. No person confirmed it."
DETECTION_IS_PARTIAL = "The detector misses nodules, so this list may not be complete."
NO_MATCH = "No case of another patient met the request."

_BASES = {
    "pathology": "Pathology",
    "follow-up": "Follow-up",
    "opinion": "Reader opinion",
    "header": "DICOM header",
}


def basis_name(basis: str | None) -> str:
    return _BASES.get(basis or "", "Not stated")


def remarks(image: Dataset, answers: Sequence[Answer], notes: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, _remarks(image, answers, notes))))


def _remarks(image: Dataset, answers: Sequence[Answer], notes: Sequence[str]) -> Iterator[str]:
    nodules = [answer.finding.case for answer in answers if answer.finding.case.kind == "nodule"]
    if not answers:
        yield NO_FINDING
    if any(case.origin == "detected" for case in nodules):
        yield DETECTION_IS_PARTIAL
    thicknesses_mm = [case.source.slice_thickness_mm or 0 for case in nodules if case.source]
    thickest_mm = max(thicknesses_mm, default=0) if answers else _thickness_mm(image)
    if round(thickest_mm, 1) > THICK_SLICE_MM:
        yield (
            f"The slices are {thickest_mm:.1f} mm thick. Thick slices hide small nodules and blur "
            "size, margin and texture, so detection, measurements and matches are less reliable. "
            "Use a thin-slice reconstruction if there is one."
        )
    yield from notes
    if nodules:
        yield NOT_A_RISK
    yield RESEARCH_AID


def _thickness_mm(image: Dataset) -> float:
    own, shared = (
        item(image, f"{each}FunctionalGroupsSequence") for each in ("PerFrame", "Shared")
    )
    return number(FrameGroups(image, own, shared)["PixelMeasuresSequence"], "SliceThickness")
