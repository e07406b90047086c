"""The jobs that turn a study's CT, or one radiograph, into cases."""

import logging
import math
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from dicom_node.analysis.types import Note, StudyAnalysis
from dicom_node.archive.catalogue import INSTANCES, STUDIES
from dicom_node.findings import Finding
from dicom_node.service.pipeline import calls
from dicom_node.service.pipeline.work import Work
from dicom_node.service.site import Site
from dicom_node.service.state import problems
from dicom_node.service.state.history import PROVENANCE, SURVEYS, Provenance, Survey
from dicom_node.service.state.jobs import Job
from dicom_node.service.state.problems import FAILED, SKIPPED
from dicom_node.service.studies import ct_study, indexed_cases
from dicom_node.service.upkeep.removal import remove_case
from index.cases import Case
from index.store.cases import CASES, put_case
from index.store.database import Transaction

log = logging.getLogger(__name__)

_LEAST_RADIUS_MM = 3


def radiograph_work(site: Site, txn: Transaction, job: Job) -> Work | None:
    instance = INSTANCES.get(txn, job.subject)
    if instance is None or instance.study_uid != job.study_uid:
        return None
    arguments = site.objects / instance.file, site.models.radiographs
    return Work(calls.analyse_radiograph, arguments, partial(_commit_radiograph, site, job))


def ct_work(site: Site, txn: Transaction, job: Job) -> Work | None:
    if (study := STUDIES.get(txn, job.study_uid)) is None:
        return None
    held, notes = ct_study(site, txn, study)
    given = {one.series_uid for one in held.slices}
    commit = partial(_commit_ct, site, job, given, notes)
    return Work(calls.analyse_ct_study, (held, site.config.analysis), commit)


def nodule_at(
    cases: Sequence[Case], centre_mm: Sequence[float], diameter_mm: float = 0
) -> Case | None:
    """The nearest nodule that holds the point, or whose centre a nodule there would hold."""

    def distance(case: Case) -> float:
        return math.dist(case.centre_mm, centre_mm) if case.centre_mm else math.inf

    def reach(case: Case) -> float:
        return max(diameter_mm / 2, (case.diameter_mm or 0) / 2, _LEAST_RADIUS_MM)

    return min(
        (case for case in cases if distance(case) <= reach(case)), key=distance, default=None
    )


def _commit_radiograph(site: Site, job: Job, txn: Transaction, result: Finding | Note) -> None:
    if INSTANCES.get(txn, job.subject) is None:  # rejected meanwhile
        return
    case_id = site.aliases.new_case(job.subject)
    row = CASES["radiograph"].row_of(txn, case_id)
    old = None if row is None else CASES["radiograph"].case(txn, row)
    _record_notes(site, txn, job, [result] if isinstance(result, Note) else [])
    if isinstance(result, Finding):
        given = old.label if old and old.label and old.label.basis != "header" else None
        _put(txn, replace(result.case, id=case_id, label=given or result.case.label), result)
    elif old:
        remove_case(site, txn, old)


def _commit_ct(
    site: Site,
    job: Job,
    given_series: set[str],
    notes: Sequence[Note],
    txn: Transaction,
    analysis: StudyAnalysis,
) -> None:
    """A nodule found again keeps its case and label. One that is not goes, unless vouched for."""
    earlier = [case for case in indexed_cases(txn, job.study_uid) if case.kind == "nodule"]
    for finding in analysis.findings:
        case = finding.case
        assert case.centre_mm and case.source
        series_uid = case.source.series_uid
        analysed_apart = set(analysis.analysed_series) - {series_uid}
        same_scan = [c for c in earlier if c.source and c.source.series_uid not in analysed_apart]
        if old := nodule_at(same_scan, case.centre_mm, case.diameter_mm or 0):
            earlier.remove(old)
            _renew(txn, old, finding)
        else:
            place = f"{series_uid} {[round(mm) for mm in case.centre_mm]}"
            _put(txn, replace(case, id=site.aliases.new_case(place)), finding)
    for old in earlier:
        was_analysed = old.source and old.source.series_uid in given_series
        if was_analysed and not old.label and not PROVENANCE.need(txn, old.id).is_settled:
            remove_case(site, txn, old)
    notes = [*notes, *analysis.notes]
    _record_notes(site, txn, job, notes)
    if given_series:
        survey = Survey(
            analysis.header,
            analysis.searched,
            tuple(note.text for note in notes if note.level == "failed"),
            analysis.slice_thickness_mm,
            msgspec.msgpack.encode(analysis.detections),
        )
        SURVEYS.put(txn, job.study_uid, survey)
    name = site.aliases.study(job.study_uid)
    log.info("CT of %s analysed: %d findings", name, len(analysis.findings))


def _renew(txn: Transaction, old: Case, finding: Finding) -> None:
    case = replace(finding.case, id=old.id)
    if old.label and (not case.label or old.label.basis != "opinion"):
        case = replace(case, label=old.label, origin="mark")
    if finding.marked_by or not PROVENANCE.need(txn, old.id).is_settled:
        _put(txn, case, finding)
    else:  # the outline of a mark that retention has removed is better than a detection's
        CASES[old.kind].put(txn, replace(old, patient_id=case.patient_id))


def _put(txn: Transaction, case: Case, finding: Finding) -> None:
    put_case(txn, case, finding.piece, finding.descriptors)
    PROVENANCE.put(txn, case.id, Provenance(finding.header, tuple(finding.marked_by)))


def _record_notes(site: Site, txn: Transaction, job: Job, notes: Sequence[Note]) -> None:
    problems.clear(txn, *job.key)
    for note in {(note.level, note.text): note for note in notes}.values():
        (FAILED if note.level == "failed" else SKIPPED).add(txn, job, note.text)
        level = logging.WARNING if note.level == "failed" else logging.INFO
        log.log(level, "%s %s: %s", site.aliases.study(job.study_uid), note.level, note.text)
