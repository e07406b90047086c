"""Removing received objects by age or for space. Their cases stay."""

import logging
import time
from contextlib import suppress
from itertools import islice, takewhile

from msgspec.structs import replace

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import IMAGE_ROLES, SERIES, Study
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.history import PROVENANCE, PULLS
from dicom_node.service.state.problems import FAILED
from dicom_node.service.upkeep.removal import cases_of_study, empty_trash, remove_study
from index.files import is_locked, locked
from index.store.database import Transaction

log = logging.getLogger(__name__)

_STUDIES_AT_ONCE = 50
_LEAST_AGE_SECONDS = 600  # time for a workstation to open what was just fetched for it


def apply_retention(site: Site) -> None:
    """Whole studies go, the one added to longest ago first."""
    retention = site.config.retention
    empty_trash(site)
    purged = 0
    while retention.days and (count := _purge(site, retention.days * 86400, _STUDIES_AT_ONCE)):
        purged += count
    least_age = min(_LEAST_AGE_SECONDS, 10 * site.config.intake.quiet_seconds)
    while (
        site.free_bytes() < retention.purge_below_free_gb * 1e9
        and not is_locked(site.lock_file("trash"))  # during a backup, purging frees nothing
        and _purge(site, least_age, 1)
    ):
        purged += 1
    if purged:
        log.info("retention removed the objects of %d studies", purged)
        with locked(site.lock_file("intake")):
            for folder in site.objects.iterdir():
                with suppress(OSError):
                    folder.rmdir()


def _purge(site: Site, age_seconds: float, most: int) -> int:
    if site.spool.arrivals(limit=1):
        take_arrivals(site)  # a mark that has just come makes its study unfinished work
    before = time.time() - age_seconds
    with site.database.write() as txn:
        old = takewhile(lambda study: study.received_at < before, catalogue.held_studies(txn))
        studies = list(islice((study for study in old if _is_finished(txn, study)), most))
        for study in studies:
            _purge_study(site, txn, study)
            site.audit.record("node", "purge", study=site.aliases.study(study.uid))
    empty_trash(site)
    return len(studies)


def _is_finished(txn: Transaction, study: Study) -> bool:
    """A failed job counts as unfinished where `retry` could still complete it."""
    if not study.uid:
        return True
    pull = PULLS.get(txn, study.uid)
    is_unsent = any(p.job.task in ("report", "send") for p in FAILED.about(txn, study.uid))
    return not (jobs.JOBS.first(txn, study.uid) or is_unsent or (pull and pull.until > time.time()))


def _purge_study(site: Site, txn: Transaction, study: Study) -> None:
    cases = cases_of_study(txn, study.uid) if study.uid else []
    for case in cases:
        if (known := PROVENANCE.get(txn, case.id)) and known.marked_by:
            PROVENANCE.put(txn, case.id, replace(known, is_settled=True))
    for series in list(SERIES.scan(txn, study.uid)):
        if series.role in IMAGE_ROLES:
            purged = max(series.instances, series.purged)
            SERIES.put(txn, (study.uid, series.uid), replace(series, purged=purged))
    for instance in catalogue.instances_of(txn, study.uid):
        catalogue.remove_instance(txn, instance)
    if not study.uid:
        FAILED.clear(txn, "", "read")
    elif not cases:
        remove_study(site, txn, study.uid)
