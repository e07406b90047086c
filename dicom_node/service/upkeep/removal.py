"""Taking cases, instances and studies out of every table that mentions them."""

from contextlib import suppress
from itertools import islice

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import INSTANCES, SERIES, STUDIES, TRASH, Instance
from dicom_node.service.site import Site
from dicom_node.service.state import jobs, problems
from dicom_node.service.state.aliases import NAMED
from dicom_node.service.state.history import PROVENANCE, PULLS, REPORTED, SURVEYS
from index.cases import Case
from index.files import locked, sync
from index.store.cases import CASES
from index.store.database import Transaction

_FILES_AT_ONCE = 10_000


def cases_of_study(txn: Transaction, study_uid: str) -> list[Case]:
    return [
        cases.case(txn, row)
        for cases in CASES.values()
        for row in cases.rows_of_study(txn, study_uid)
    ]


def remove_case(site: Site, txn: Transaction, case: Case) -> None:
    if (row := CASES[case.kind].row_of(txn, case.id)) is not None:
        CASES[case.kind].remove(txn, row)
    PROVENANCE.delete(txn, case.id)
    NAMED.delete(txn, site.aliases.case(case))


def withdraw(site: Site, txn: Transaction, study_uid: str, instance_uid: str) -> Instance | None:
    """Remove an instance that does not belong to the study, and the cases that show it."""
    for case in cases_of_study(txn, study_uid):
        marks = (known := PROVENANCE.get(txn, case.id)) and known.is_settled and known.marked_by
        if (case.source and case.source.instance_uid == instance_uid) or marks == (instance_uid,):
            remove_case(site, txn, case)
    problems.clear(txn, study_uid, "radiograph", instance_uid)
    instance = INSTANCES.get(txn, instance_uid)
    if instance is None or instance.study_uid != study_uid or instance.role == "own":
        return None
    catalogue.remove_instance(txn, instance)
    return instance


def drop_if_empty(site: Site, txn: Transaction, study_uid: str) -> None:
    if not SERIES.first(txn, study_uid) and not cases_of_study(txn, study_uid):
        remove_study(site, txn, study_uid)


def remove_study(site: Site, txn: Transaction, study_uid: str) -> None:
    study = STUDIES.get(txn, study_uid)
    for case in cases_of_study(txn, study_uid):
        remove_case(site, txn, case)
    for job in list(jobs.JOBS.scan(txn, study_uid)):
        jobs.remove(txn, job)
    for reported in list(REPORTED.scan(txn, study_uid)):
        REPORTED.delete(txn, (study_uid, reported.peer, reported.request))
    problems.clear(txn, study_uid)
    SURVEYS.delete(txn, study_uid)
    PULLS.delete(txn, study_uid)
    NAMED.delete(txn, site.aliases.study(study_uid))
    catalogue.remove_study(txn, study_uid)
    if study:
        drop_patient_if_unknown(site, txn, study.patient_id)


def drop_patient_if_unknown(site: Site, txn: Transaction, patient_id: str) -> None:
    has_cases = any(cases.rows_of_patient(txn, patient_id) for cases in CASES.values())
    if not has_cases and not catalogue.studies_with(txn, "PatientID", patient_id):
        NAMED.delete(txn, site.aliases.patient(patient_id))


def empty_trash(site: Site, *, wait: bool = False) -> None:
    """Delete the files that no record points to. A backup in progress still needs them."""
    with suppress(BlockingIOError), locked(site.lock_file("trash"), wait=wait):
        while True:
            with site.database.write() as txn:
                files = list(islice(TRASH.scan(txn), _FILES_AT_ONCE))
                for file in files:
                    (site.objects / file).unlink(missing_ok=True)
                    TRASH.delete(txn, file)
                for folder in {(site.objects / file).parent for file in files}:
                    with suppress(FileNotFoundError):
                        sync(folder)
            if not files:
                return
