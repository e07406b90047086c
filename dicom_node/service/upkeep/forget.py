"""Erasing a patient or a study from every file in the data folder."""

import mmap
from collections.abc import Collection
from dataclasses import dataclass

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import INSTANCES, STUDIES, Instance
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.site import Site
from dicom_node.service.state import audit, problems
from dicom_node.service.state.aliases import NAMED, is_alias
from dicom_node.service.state.history import PROGRESS, SURVEYS
from dicom_node.service.upkeep import removal
from index.errors import InputError
from index.store.cases import CASES
from index.store.database import Transaction


@dataclass(frozen=True)
class Forgotten:
    studies: int
    cases: int
    objects: int


def forget(
    site: Site, *, patient: str = "", issuer: str | None = None, study: str = ""
) -> Forgotten:
    """`patient` is a PatientID, `study` a Study Instance UID or accession, or either an alias."""
    if bool(patient) == bool(study):
        raise InputError("name either a patient or a study")
    take_arrivals(site)
    with site.database.write() as txn:
        before = _counts(txn)
        if patient:
            _forget_patient(site, txn, _unaliased(txn, patient), issuer)
        else:
            _forget_study(site, txn, _unaliased(txn, study))
        gone = [was - now for was, now in zip(before, _counts(txn), strict=True)]
        if not any(gone) and not PROGRESS.get(txn, "erasing"):
            raise InputError(f"the node holds nothing of that {'patient' if patient else 'study'}")
        PROGRESS.put(txn, "erasing", "unfinished")  # so that a second try finishes the job
    removal.empty_trash(site, wait=True)
    site.database.erase_deleted()
    with site.database.write() as txn:
        PROGRESS.delete(txn, "erasing")
    return Forgotten(*gone[:3])


def _counts(txn: Transaction) -> list[int]:
    cases = sum(cases.count(txn) for cases in CASES.values())
    return [STUDIES.count(txn), cases, INSTANCES.count(txn), NAMED.count(txn)]


def _unaliased(txn: Transaction, name: str) -> str:
    name = name.strip()
    return (is_alias(name) and NAMED.get(txn, name)) or name


def _forget_study(site: Site, txn: Transaction, name: str) -> None:
    named = [study.uid for study in catalogue.studies_with(txn, "AccessionNumber", name)]
    if len(named) > 1:
        raise InputError(f"{len(named)} studies have that accession: give the Study Instance UID")
    uid = named[0] if named else name
    site.audit.record(audit.operator(), "forget", study=site.aliases.study(uid))
    removal.remove_study(site, txn, uid)
    _forget_unreadable(site, txn, [uid])


def _forget_patient(site: Site, txn: Transaction, patient_id: str, issuer: str | None) -> None:
    namesakes = catalogue.studies_with(txn, "PatientID", patient_id)
    issuers = {study.uid: study.attributes.get("IssuerOfPatientID", "") for study in namesakes}
    if issuer is None and len(set(issuers.values()) - {""}) > 1:
        raise InputError("patients of several issuers have that id: choose one with --issuer")
    others = {uid for uid, own in issuers.items() if issuer is not None and own != issuer}
    site.audit.record(audit.operator(), "forget", patient=site.aliases.patient(patient_id))
    for uid in issuers.keys() - others:
        removal.remove_study(site, txn, uid)
    # Cases from tables, and what is left in studies that a correction gave to another patient.
    for cases in CASES.values():
        for case in [cases.case(txn, row) for row in cases.rows_of_patient(txn, patient_id)]:
            if case.study_uid not in others:
                removal.remove_case(site, txn, case)
    for instance in [one for one in INSTANCES.scan(txn) if one.patient_id == patient_id]:
        if instance.study_uid not in others:
            catalogue.remove_instance(txn, instance)
            if instance.role == "ct":
                SURVEYS.delete(txn, instance.study_uid)
    removal.drop_patient_if_unknown(site, txn, patient_id)
    _forget_unreadable(site, txn, [patient_id, *(issuers.keys() - others)])


def _forget_unreadable(site: Site, txn: Transaction, identifiers: Collection[str]) -> None:
    """Nothing says whose an unreadable object is, so its bytes are searched."""
    for instance in catalogue.instances_of(txn, ""):
        if _mentions(site, instance, identifiers):
            catalogue.remove_instance(txn, instance)
            problems.clear(txn, "", "read", instance.uid)


def _mentions(site: Site, instance: Instance, identifiers: Collection[str]) -> bool:
    with (
        (site.objects / instance.file).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return any(content.find(identifier.encode()) >= 0 for identifier in identifiers)
