"""What the index knows about a case, apart from its descriptors and its piece of image."""

from typing import Literal

from msgspec import Struct

KindName = Literal["nodule", "radiograph"]
Origin = Literal["seed", "mask", "mark", "detected", "image"]
Basis = Literal["pathology", "follow-up", "opinion", "header", "unstated"]

KINDS: tuple[KindName, ...] = ("nodule", "radiograph")


class Label(Struct, frozen=True, omit_defaults=True):
    """A diagnosis or a radiograph's class, in lower case, with what it rests on."""

    name: str
    basis: Basis
    date: str = ""  # ISO 8601


class Source(Struct, frozen=True, omit_defaults=True):
    """The image that shows a case best, and the case's centre on it."""

    series_uid: str
    instance_uid: str
    class_uid: str
    frame: int | None = None  # from 1, in a multi-frame image
    column_row: tuple[float, float] | None = None  # the first pixel's centre is (0.5, 0.5)
    slice_thickness_mm: float | None = None
    is_frontal: bool = False
    station: str = ""
    free_of_burned_in_text: bool = False


class Case(Struct, frozen=True, omit_defaults=True):
    id: str
    kind: KindName
    origin: Origin
    patient_id: str = ""  # empty matches nobody
    study_uid: str = ""  # empty for a case from a table or from the reference library
    label: Label | None = None
    ratings: dict[str, float] = {}
    centre_mm: tuple[float, float, float] | None = None
    diameter_mm: float | None = None
    detection_score: float | None = None
    source: Source | None = None
    is_reference: bool = False
