"""What passes from analysis to the index, and from a search to a report."""

from collections.abc import Sequence
from dataclasses import dataclass

from index.cases import Case
from index.kinds import Descriptors


@dataclass(frozen=True)
class Finding:
    """A nodule or a radiograph, ready to be indexed or searched for."""

    case: Case
    piece: bytes  # the piece of image that its kind describes
    descriptors: Descriptors
    header: bytes = b""  # the source image's header without pixels, so reports outlive the image
    marked_by: Sequence[str] = ()  # SOP Instance UIDs of the marks that a person put on it


@dataclass(frozen=True)
class Match:
    """Another patient's case, reduced to what may appear in this patient's report."""

    rank: int
    distance: float
    alias: str  # keyed, or the public name of a reference case
    label: str | None
    basis: str | None  # an `index.cases.Basis`
    diameter_mm: float | None
    is_detected: bool  # found by the machine, and confirmed by no person
    is_reference: bool
    piece: bytes | None = None  # for a contact sheet; None where no picture may be shown


@dataclass(frozen=True)
class Answer:
    finding: Finding
    matches: Sequence[Match]
    method: str
    model_version: str
    notes: Sequence[str] = ()
