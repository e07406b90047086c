"""From an alias back to the real case, study or patient."""

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import STUDIES, Study
from dicom_node.service.answers.subject import case_by_alias
from dicom_node.service.site import Site
from dicom_node.service.state import audit
from dicom_node.service.state.aliases import NAMED, is_alias
from index.errors import InputError

_IDENTITY = ("PatientID", "IssuerOfPatientID", "PatientName", "AccessionNumber", "StudyDate")


def resolve(site: Site, alias: str) -> list[dict[str, str]]:
    """Who is behind an alias: one entry for a case or a study, one per study for a patient."""
    alias = alias.strip().upper()
    if not is_alias(alias):
        raise InputError("an alias is C-, S- or P- and 12 letters or digits")
    site.audit.record(audit.operator(), "resolve", alias=alias)
    with site.database.read() as txn:
        name = NAMED.get(txn, alias)
        if alias[0] == "C" and (case := case_by_alias(txn, alias)):
            found = {"case": case.id, "kind": case.kind, "PatientID": case.patient_id}
            if case.study_uid and (study := STUDIES.get(txn, case.study_uid)):
                found |= _identity(study)
            if case.source:
                found["SeriesInstanceUID"] = case.source.series_uid
                found["SOPInstanceUID"] = case.source.instance_uid
            if case.centre_mm:
                found["centre_mm"] = ",".join(f"{mm:.1f}" for mm in case.centre_mm)
            if case.label:
                found["label"] = f"{case.label.name} ({case.label.basis})"
            return [found]
        if alias[0] == "S" and name and (study := STUDIES.get(txn, name)):
            return [_identity(study)]
        if alias[0] == "P" and name:
            studies = catalogue.studies_with(txn, "PatientID", name)
            return [_identity(study) for study in studies] or [{"PatientID": name}]
    raise InputError(f"nothing here has the alias {alias}")


def _identity(study: Study) -> dict[str, str]:
    known = {key: study.attributes[key] for key in _IDENTITY if key in study.attributes}
    return known | {"StudyInstanceUID": study.uid}
