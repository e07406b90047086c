"""The job that decides who is owed a report on a study, and puts it in the outbox."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec

from dicom_node.archive.catalogue import STUDIES, Study
from dicom_node.config import Peer
from dicom_node.reports.build import Built, build_all
from dicom_node.service.answers.options import Options
from dicom_node.service.pipeline import results
from dicom_node.service.pipeline.intake import burst_seconds
from dicom_node.service.pipeline.work import Work
from dicom_node.service.site import Site
from dicom_node.service.state import jobs, problems
from dicom_node.service.state.history import REPORTED, SURVEYS
from dicom_node.service.state.jobs import Job
from dicom_node.service.studies import own_cases, report_requests
from index.store.database import Transaction


def schedule_report(site: Site, txn: Transaction, analysis: Job) -> None:
    study = STUDIES.get(txn, analysis.study_uid)
    if study and _recipients(site, study):
        delay = burst_seconds(site) if analysis.task == "radiograph" else 0
        jobs.schedule(txn, "report", jobs.LIVE, study.uid, delay=delay)


def report_work(site: Site, txn: Transaction, job: Job) -> Work | None:
    study = STUDIES.get(txn, job.study_uid)
    if study is None or jobs.is_being_indexed(txn, study.uid):
        return None  # the last analysis to end schedules the report again
    orders = [
        order for peer in _recipients(site, study) if (order := _owed(site, txn, study, peer))
    ]
    wanted = {one.instance_uid: one for order in orders for one in order.wanted}
    commit = partial(_commit, job, orders)
    return Work(build_all, (list(wanted.values()),), commit) if orders else None


def _recipients(site: Site, study: Study) -> list[Peer]:
    return [
        peer
        for peer in site.config.peers
        if peer.send_reports != "never" and study.senders & {peer.ae_title, *peer.reports_for}
    ]


def _owed(site: Site, txn: Transaction, study: Study, peer: Peer) -> results.Order | None:
    cases, requests = own_cases(txn, study), report_requests(txn, study)
    survey = SURVEYS.get(txn, study.uid)
    last = REPORTED.get(txn, (study.uid, peer.ae_title, ""))
    was_pushed = bool(last and last.findings_digest)  # then a change must be told, marked or not
    is_marked = bool(requests) or any(case.origin == "mark" for case in cases)
    if not (is_marked or was_pushed or peer.send_reports == "all"):
        return None
    if not (cases or (survey and survey.header and (survey.searched or requests or was_pushed))):
        return None
    findings, notes = results.usual_findings(txn, cases, peer)

    # Only a change in this study is news. A growing index or a new model is not.
    shown = [(f.case.id, f.case.origin, f.case.centre_mm, f.case.diameter_mm) for f in findings]
    news = shown, notes, requests, survey and survey.notes, study.attributes
    digest = hashlib.sha256(msgspec.msgpack.encode(news)).digest()
    if last and last.findings_digest == digest:
        return None
    order = results.order(site, txn, study, findings, notes, peer, Options())
    return replace(order, reported=msgspec.structs.replace(order.reported, findings_digest=digest))


def _commit(
    job: Job, orders: Sequence[results.Order], txn: Transaction, built: Sequence[Built]
) -> None:
    problems.clear(txn, *job.key)
    if jobs.is_being_indexed(txn, job.study_uid):
        return
    for order in orders:
        title = order.reported.peer
        for instance in results.keep(txn, order, built):
            subject = f"{instance.uid} {title}"
            jobs.schedule(txn, "send", jobs.outbox_lane(title), job.study_uid, subject)
