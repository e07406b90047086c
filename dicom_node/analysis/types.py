"""What goes into an analysis and what comes out. Importing this loads no image processing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from dicom_node.findings import Finding
from dicom_node.imaging.slices import Slice


class Detection(Struct, frozen=True):
    centre_mm: tuple[float, float, float]
    diameter_mm: float
    score: float


Detections = Mapping[str, Sequence[Detection]]
"""By a fingerprint of a stack's voxels and the detector's version."""


class Note(Struct, frozen=True):
    """Why a series or an object gave no finding. The text names no patient."""

    subject_uid: str
    text: str
    level: Literal["skipped", "waiting", "failed"]


@dataclass(frozen=True)
class CtStudy:
    study_uid: str
    patient_id: str
    slices: Sequence[Slice]
    mark_uids: Sequence[str]
    paths: Mapping[str, Path]  # by SOP Instance UID, of slices and marks
    detections: Detections = field(default_factory=dict)  # earlier ones: a late mark is cheap
    lidc_xml: Sequence[Path] = ()
    notes: Sequence[Note] = ()  # about files that could not be made part of it


@dataclass(frozen=True)
class StudyAnalysis:
    findings: Sequence[Finding]  # marked first, then largest first
    notes: Sequence[Note]
    analysed_series: Sequence[str]
    detections: Detections
    header: bytes  # of one image, for a report without findings; empty if there is none
    searched: bool  # the detector ran on lungs
    slice_thickness_mm: float | None  # of the thickest series analysed
