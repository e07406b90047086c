"""What the service remembers about cases and studies, beyond the index and the catalogue."""

from msgspec import Struct

from index.store.table import Table


class Provenance(Struct, frozen=True, omit_defaults=True):
    header: bytes
    marked_by: tuple[str, ...] = ()
    is_settled: bool = False  # retention took its marks, so no new analysis may drop it


class Survey(Struct, frozen=True, omit_defaults=True):
    """How a study's CT was last analysed."""

    header: bytes
    searched: bool
    notes: tuple[str, ...]
    slice_thickness_mm: float | None
    detections: bytes  # so that a late mark does not run the detector again


class Reported(Struct, frozen=True):
    """The last report that one peer was given on one study, for one set of options."""

    peer: str
    request: str
    findings_digest: bytes  # of what was last pushed
    instance_uid: str
    contents: tuple[str, ...]  # what each report so far said, as a UID


class Pull(Struct, frozen=True):
    """Images that the node itself asked for. They earn nobody a report."""

    lane: str
    until: float


PROVENANCE: Table[Provenance] = Table("provenance", Provenance)  # by case id
SURVEYS: Table[Survey] = Table("surveys", Survey)  # by study
REPORTED: Table[Reported] = Table("reported", Reported)  # by study, peer and request
PULLS: Table[Pull] = Table("pulls", Pull)  # by study
PROGRESS: Table[str] = Table("progress", str)  # how far training and backfills have come
TABLES = [table.name for table in (PROVENANCE, SURVEYS, REPORTED, PULLS, PROGRESS)]
