"""Pulling images from a PACS into the same pipeline that pushes take."""

import time
from collections.abc import Callable, Iterable

from dicom_node.archive.catalogue import IMAGE_ROLES, SERIES, Study
from dicom_node.config import Peer
from dicom_node.network.client import Client
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.history import PULLS, Pull
from index.errors import InputError

_LONGEST_PULL_SECONDS = 3600  # should the puller die, pushes of the study count as pushes again


def pull_series(
    site: Site,
    client: Client,
    peer: Peer,
    study_uid: str,
    series_uids: Iterable[str],
    lane: str,
    before_move: Callable[[], None] = lambda: None,
) -> int:
    """Returns how many objects came. They are in the catalogue by then."""
    pulled = 0
    try:
        for series_uid in series_uids:
            with site.database.write() as txn:
                PULLS.put(txn, study_uid, Pull(lane, time.time() + _LONGEST_PULL_SECONDS))
            keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
            counts = client.pull("SERIES", keys, site.spool, peer.ae_title, before_move=before_move)
            pulled += counts.completed
            if counts.failed:
                raise InputError(f"{peer.ae_title} could not send {counts.failed} of the objects")
    except InputError:
        take_arrivals(site)
        with site.database.write() as txn:
            PULLS.put(txn, study_uid, Pull(lane, 0))  # over, but on record as unfinished
        raise
    take_arrivals(site)
    with site.database.write() as txn:
        PULLS.delete(txn, study_uid)
    return pulled


def fetch_purged(site: Site, study: Study) -> None:
    """Bring back the images that retention removed, from the PACS that they came from."""
    with site.database.read() as txn:
        purged = [
            series.uid
            for series in SERIES.scan(txn, study.uid)
            if series.role in IMAGE_ROLES and series.instances < series.purged
        ]
    if not purged:
        return
    source = site.config.peer(study.source)
    if not (source and source.port):
        raise InputError("unavailable: purged here, and its source is not a peer")
    try:
        if not pull_series(
            site, Client(site.config, source), source, study.uid, purged, jobs.UPKEEP
        ):
            raise InputError("its source no longer has it")
    except InputError as error:
        raise InputError(f"unavailable: purged; {error}") from None
