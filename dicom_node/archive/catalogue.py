"""What the node knows of each study, series and instance, as tables in the store."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from index.store.database import Transaction
from index.store.table import Table

PATIENT_KEYWORDS = (
    "PatientID",
    "IssuerOfPatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
)
STUDY_KEYWORDS = (
    *PATIENT_KEYWORDS,
    "StudyDate",
    "StudyTime",
    "AccessionNumber",
    "StudyID",
    "StudyDescription",
    "ReferringPhysicianName",
)
SERIES_KEYWORDS = (
    "Modality",
    "SeriesNumber",
    "SeriesDescription",
    "SeriesDate",
    "SeriesTime",
    "BodyPartExamined",
)
INDEXED_KEYWORDS = ("PatientID", "AccessionNumber")
IMAGE_ROLES = ("ct", "radiograph")


class Instance(Struct, frozen=True, omit_defaults=True):
    uid: str
    class_uid: str
    transfer_syntax_uid: str
    study_uid: str  # empty for an object whose header cannot be read
    series_uid: str
    role: str
    received_at: float
    size: int
    crc32: int = 0
    file: str = ""  # under the objects folder; the node's own objects lie in `CONTENTS`
    number: str = ""
    patient_id: str = ""
    references: tuple[str, ...] = ()  # the instances that a person's mark or a request points at


class Series(Struct, frozen=True, omit_defaults=True):
    uid: str
    attributes: dict[str, str]
    role: str
    instances: int = 0
    purged: int = 0  # how many instances it had when retention removed them


class Study(Struct, frozen=True, omit_defaults=True):
    uid: str
    attributes: dict[str, str]
    received_at: float
    instances: int = 0
    senders: frozenset[str] = frozenset()  # peers that pushed any of it; they may get reports
    source: str = ""  # the peer that its images came from
    lidc_files: tuple[str, ...] = ()

    @property
    def patient_id(self) -> str:
        return self.attributes.get("PatientID", "")


STUDIES: Table[Study] = Table("studies", Study)
SERIES: Table[Series] = Table("series", Series)
INSTANCES: Table[Instance] = Table("instances", Instance)
SLICES: Table[bytes] = Table("slices", bytes)  # the encoded geometry of each CT instance
CONTENTS: Table[bytes] = Table("contents", bytes)
REJECTED: Table[str] = Table("rejected", str)  # by study and instance
TRASH: Table[str] = Table("trash", str)  # files that no record points to any more
_LINKS: Table[str] = Table("catalogue-links", str)
TABLES = [t.name for t in (STUDIES, SERIES, INSTANCES, SLICES, CONTENTS, REJECTED, TRASH, _LINKS)]


def studies_with(txn: Transaction, keyword: str, value: str) -> list[Study]:
    """By one of the `INDEXED_KEYWORDS`, or by a SeriesInstanceUID."""
    return [STUDIES.need(txn, uid) for uid in _LINKS.scan(txn, (keyword, value))]


def held_studies(txn: Transaction) -> Iterator[Study]:
    """The studies that still have objects, from the one that was added to longest ago."""
    return (STUDIES.need(txn, uid) for uid in _LINKS.scan(txn, "held"))


def instances_of(txn: Transaction, study_uid: str, series_uid: str | None = None) -> list[Instance]:
    prefix = ("instance", study_uid) if series_uid is None else ("instance", study_uid, series_uid)
    return [INSTANCES.need(txn, uid) for uid in _LINKS.scan(txn, prefix)]


def put_study(txn: Transaction, study: Study) -> None:
    old = STUDIES.get(txn, study.uid)
    old_keys, new_keys = set(_study_keys(old)) if old else set(), set(_study_keys(study))
    for key in old_keys - new_keys:
        _LINKS.delete(txn, key)
    for key in new_keys - old_keys:
        _LINKS.put(txn, key, study.uid)
    STUDIES.put(txn, study.uid, study)


def add_instance(txn: Transaction, instance: Instance, series: Series, study: Study) -> None:
    """Record a new instance under its series and study, whose counts it raises."""
    INSTANCES.put(txn, instance.uid, instance)
    TRASH.delete(txn, instance.file)
    _LINKS.put(txn, ("instance", study.uid, series.uid, instance.uid), instance.uid)
    _LINKS.put(txn, ("SeriesInstanceUID", series.uid, study.uid), study.uid)
    SERIES.put(txn, (study.uid, series.uid), replace(series, instances=series.instances + 1))
    put_study(txn, replace(study, instances=study.instances + 1))


def remove_instance(txn: Transaction, instance: Instance) -> None:
    study = STUDIES.need(txn, instance.study_uid)
    series = SERIES.need(txn, (study.uid, instance.series_uid))
    for table in (INSTANCES, SLICES, CONTENTS):
        table.delete(txn, instance.uid)
    if instance.file:
        TRASH.put(txn, instance.file, instance.file)
    _LINKS.delete(txn, ("instance", study.uid, series.uid, instance.uid))
    if series.instances > 1 or series.purged:
        SERIES.put(txn, (study.uid, series.uid), replace(series, instances=series.instances - 1))
    else:
        _remove_series(txn, study.uid, series.uid)
    put_study(txn, replace(study, instances=study.instances - 1))


def remove_study(txn: Transaction, study_uid: str) -> None:
    for instance in instances_of(txn, study_uid):
        remove_instance(txn, instance)
    for series in list(SERIES.scan(txn, study_uid)):
        _remove_series(txn, study_uid, series.uid)
    for uid in list(REJECTED.scan(txn, study_uid)):
        REJECTED.delete(txn, (study_uid, uid))
    if study := STUDIES.get(txn, study_uid):
        for file in study.lidc_files:
            TRASH.put(txn, file, file)
        for key in _study_keys(study):
            _LINKS.delete(txn, key)
        STUDIES.delete(txn, study_uid)


def _remove_series(txn: Transaction, study_uid: str, series_uid: str) -> None:
    SERIES.delete(txn, (study_uid, series_uid))
    _LINKS.delete(txn, ("SeriesInstanceUID", series_uid, study_uid))


def _study_keys(study: Study) -> Iterator[tuple[str | int, ...]]:
    for keyword in INDEXED_KEYWORDS:
        if value := study.attributes.get(keyword):
            yield keyword, value, study.uid
    if study.instances:
        yield "held", int(study.received_at), study.uid
