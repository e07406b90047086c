"""Sends one peer its results. An entry stays until the peer has stored it, or it has failed."""

import logging
import time
from itertools import islice, takewhile

from pydicom.uid import ComprehensiveSRStorage

from dicom_node.archive.catalogue import INSTANCES, STUDIES
from dicom_node.config import Peer
from dicom_node.network.backend import Outgoing
from dicom_node.network.client import Client, Outcome, Verdict
from dicom_node.reports.build import build_enhanced
from dicom_node.service.pipeline.results import keep_object
from dicom_node.service.pipeline.workers import Pool
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.jobs import Job
from dicom_node.service.state.problems import FAILED
from dicom_node.service.studies import outgoing
from index.errors import InputError
from index.store.database import Transaction

log = logging.getLogger(__name__)

_PER_ASSOCIATION = 20


def send_due(site: Site, pool: Pool, peer: Peer) -> bool:
    """Send what is due, and say whether there was anything."""
    with site.database.read() as txn:
        queue = jobs.queued(txn, jobs.outbox_lane(peer.ae_title))
        due = list(islice(takewhile(lambda job: job.due <= time.time(), queue), _PER_ASSOCIATION))
        instances = {job: INSTANCES.get(txn, job.subject.split()[0]) for job in due}
        objects = {job: outgoing(site, txn, one) for job, one in instances.items() if one}
    if not due:
        return False
    try:
        outcomes = Client(site.config, peer).send(list(objects.values()))
    except InputError as error:
        outcomes = [Outcome(Verdict.FAILED, str(error))] * len(objects)
    for (job, sent), outcome in zip(objects.items(), outcomes, strict=True):
        if outcome.verdict is Verdict.CLASS_REFUSED and sent.class_uid == ComprehensiveSRStorage:
            _fall_back(site, pool, peer, job, sent)
            continue
        with site.database.write() as txn:
            if jobs.remove(txn, job):
                _record(site, txn, peer, job, outcome)
    for job in instances.keys() - objects.keys():
        with site.database.write() as txn:
            if jobs.remove(txn, job):
                FAILED.add(txn, job, "the result was purged before it could be sent")
    return True


def fail_orphans(site: Site) -> None:
    """Entries for a peer that has left the configuration would be pending for ever."""
    lanes = {jobs.outbox_lane(peer.ae_title) for peer in site.config.peers}
    with site.database.write() as txn:
        for job in [j for j in jobs.JOBS.scan(txn) if j.task == "send" and j.lane not in lanes]:
            jobs.remove(txn, job)
            FAILED.add(txn, job, "the peer is no longer in the configuration")


def _record(site: Site, txn: Transaction, peer: Peer, job: Job, outcome: Outcome) -> None:
    limits, attempts = site.config.outbox, job.attempts + 1
    name = site.aliases.study(job.study_uid)
    if outcome.verdict is Verdict.STORED:
        FAILED.clear(txn, *job.key)
        patient = site.aliases.patient(STUDIES.need(txn, job.study_uid).patient_id)
        site.audit.record("node", "send", patient=patient, study=name, to=peer.ae_title)
        log.info("sent a result on %s to %s", name, peer.ae_title)
        return
    log.warning("result on %s not sent to %s: %s", name, peer.ae_title, outcome.reason)
    if outcome.verdict is Verdict.CLASS_REFUSED or attempts >= limits.attempts:
        FAILED.add(txn, job, f"not sent to {peer.ae_title}: {outcome.reason}")
    else:
        delay = min(
            limits.first_retry_seconds * 2 ** min(job.attempts, 40), limits.max_retry_seconds
        )
        jobs.schedule(
            txn, "send", job.lane, job.study_uid, job.subject, delay=delay, attempts=attempts
        )


def _fall_back(site: Site, pool: Pool, peer: Peer, job: Job, refused: Outgoing) -> None:
    enhanced = pool.submit(build_enhanced, refused.content).result()
    with site.database.write() as txn:
        if jobs.remove(txn, job):
            keep_object(txn, job.study_uid, enhanced)
            subject = f"{enhanced.instance_uid} {peer.ae_title}"
            jobs.schedule(txn, "send", job.lane, job.study_uid, subject)
