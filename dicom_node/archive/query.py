"""Ordinary query and retrieve of what the catalogue holds, at any level of either root."""

from collections.abc import Iterable, Iterator, Mapping

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import INSTANCES, SERIES, STUDIES, Instance, Series, Study
from dicom_node.archive.matching import has_wildcard, is_universal, matcher
from index.store.database import Transaction

Row = dict[str, str]
Keys = Mapping[str, str]

UNIQUE_KEYS = {
    "PATIENT": "PatientID",
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}


def find(txn: Transaction, level: str, keys: Keys) -> Iterator[Row]:
    if level == "PATIENT":
        return filter(matcher(keys), _patient_rows(txn, keys))
    return (row for row, _, _ in _walk(txn, level, keys))


def instances_named(txn: Transaction, level: str, keys: Keys) -> list[Instance]:
    """What a retrieve names. Its unique keys are taken literally."""
    found = _walk(txn, "IMAGE", _unique(level, keys))
    return [instance for _, _, instance in found if instance]


def studies_named(txn: Transaction, level: str, keys: Keys) -> list[Study]:
    """The studies that a retrieve reaches into, those whose objects were purged included."""
    keys = _unique(level, keys)
    matches = matcher(keys)
    return [study for study in _candidates(txn, keys) if matches(study_row(txn, study))]


def study_row(txn: Transaction, study: Study) -> Row:
    series = [series for series in SERIES.scan(txn, study.uid) if series.instances or series.purged]
    modalities = {one.attributes.get("Modality", "") for one in series} - {""}
    return {
        **dict.fromkeys(catalogue.STUDY_KEYWORDS, ""),
        **study.attributes,
        "StudyInstanceUID": study.uid,
        "ModalitiesInStudy": "\\".join(sorted(modalities)),
        "NumberOfStudyRelatedSeries": str(sum(one.instances > 0 for one in series)),
        "NumberOfStudyRelatedInstances": str(study.instances),
        "InstanceAvailability": "ONLINE",
    }


def series_row(series: Series) -> Row:
    return {
        **dict.fromkeys(catalogue.SERIES_KEYWORDS, ""),
        **series.attributes,
        "SeriesInstanceUID": series.uid,
        "NumberOfSeriesRelatedInstances": str(series.instances),
    }


def _unique(level: str, keys: Keys) -> Keys:
    levels = list(UNIQUE_KEYS)
    wanted = [UNIQUE_KEYS[name] for name in levels[: levels.index(level) + 1]]
    return {keyword: keys[keyword] for keyword in (*wanted, "IssuerOfPatientID") if keyword in keys}


def _walk(txn: Transaction, level: str, keys: Keys) -> Iterator[tuple[Row, Study, Instance | None]]:
    matches = matcher(keys)
    for study in _candidates(txn, keys):
        if not (study.instances and matches(study.attributes)):
            continue
        if not matches(row := study_row(txn, study)):
            continue
        if level == "STUDY":
            yield row, study, None
            continue
        for series in SERIES.scan(txn, study.uid):
            if not (series.instances and matches(own := series_row(series))):
                continue
            if level == "SERIES":
                yield row | own, study, None
                continue
            for instance in _instances(txn, study, series, keys):
                image = {
                    "SOPInstanceUID": instance.uid,
                    "SOPClassUID": instance.class_uid,
                    "InstanceNumber": instance.number,
                }
                if matches(image):
                    yield row | own | image, study, instance


def _instances(txn: Transaction, study: Study, series: Series, keys: Keys) -> list[Instance]:
    if not (uids := _literals(keys, "SOPInstanceUID")):
        return catalogue.instances_of(txn, study.uid, series.uid)
    named = filter(None, (INSTANCES.get(txn, uid) for uid in uids))
    return [one for one in named if (one.study_uid, one.series_uid) == (study.uid, series.uid)]


def _literals(keys: Keys, keyword: str) -> list[str]:
    value = keys.get(keyword, "")
    if is_universal(value) or has_wildcard(value):
        return []
    return list(dict.fromkeys(part.strip() for part in value.split("\\")))


def _candidates(txn: Transaction, keys: Keys) -> Iterable[Study]:
    """Every study that could match, through an index where the keys allow it."""
    studies: Iterable[Study | None] = STUDIES.scan(txn)
    if uids := _literals(keys, "StudyInstanceUID"):
        studies = [STUDIES.get(txn, uid) for uid in uids]
    elif uids := _literals(keys, "SOPInstanceUID"):
        instances = filter(None, (INSTANCES.get(txn, uid) for uid in uids))
        studies = [STUDIES.get(txn, uid) for uid in {one.study_uid for one in instances}]
    else:
        for keyword in ("SeriesInstanceUID", *catalogue.INDEXED_KEYWORDS):
            if values := _literals(keys, keyword):
                found = (s for value in values for s in catalogue.studies_with(txn, keyword, value))
                studies = {study.uid: study for study in found}.values()
                break
    return (study for study in studies if study and study.uid)


def _patient_rows(txn: Transaction, keys: Keys) -> Iterator[Row]:
    def identity(study: Study) -> tuple[str, ...]:
        nobody = "" if study.patient_id else study.uid
        return study.patient_id, study.attributes.get("IssuerOfPatientID", ""), nobody

    seen = set()
    for study in _candidates(txn, keys):
        if not study.instances or identity(study) in seen:
            continue
        seen.add(identity(study))
        namesakes = catalogue.studies_with(txn, "PatientID", study.patient_id) or [study]
        rows = [
            study_row(txn, one)
            for one in sorted(namesakes, key=lambda one: one.received_at)
            if one.instances and identity(one) == identity(study)
        ]
        yield {keyword: rows[-1][keyword] for keyword in catalogue.PATIENT_KEYWORDS} | {
            "NumberOfPatientRelatedStudies": str(len(rows)),
            **{
                f"NumberOfPatientRelated{part}": str(
                    sum(int(row[f"NumberOfStudyRelated{part}"]) for row in rows)
                )
                for part in ("Series", "Instances")
            },
        }
