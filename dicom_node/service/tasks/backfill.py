"""Indexing the archive that a PACS already has."""

import re
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date, datetime
from datetime import time as clock

from dicom_node.archive.catalogue import SERIES
from dicom_node.network.client import Answer, Client, PeerError
from dicom_node.service.answers.storing import store_only_listener
from dicom_node.service.pipeline.fetching import pull_series
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.pipeline.runner import taking_lane
from dicom_node.service.pipeline.workers import Pool
from dicom_node.service.progress import Progress
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.history import PROGRESS, PULLS
from dicom_node.service.tasks.failures import failures_since
from dicom_node.service.tasks.studies_of_peer import StudyWalk
from dicom_node.service.upkeep.retention import apply_retention
from index.errors import InputError

_RADIOGRAPHS = {"CR", "DX", "DR", "MG", "RG", "PX", "IO"}
_SERIES_KEYS = dict.fromkeys(
    (
        "SeriesInstanceUID",
        "Modality",
        "BodyPartExamined",
        "SeriesDescription",
        "NumberOfSeriesRelatedInstances",
    ),
    "",
)
# Header text only spares the network. What is pulled is judged by its images.
_NOT_A_SCAN = re.compile(r"scout|topogram|locali[sz]er|surview|scanogram|dose (report|info)", re.I)
_CHEST = re.compile(r"chest|thora|t[oó]ra[xc]|lung|pulm|poumon|body|trauma|\b(cap|tap)\b", re.I)
_ELSEWHERE = re.compile(
    r"head|brain|skull|sinus|orbit|neck|spine|abdom|pelvi|liver|kidney|extrem|knee|ankle|foot"
    r"|hand|wrist|elbow|\b(hip|leg|arm)\b",
    re.I,
)
_PATIENCE_SECONDS = (1, 5, 15)  # the waits for a PACS that has stopped answering


@dataclass(frozen=True)
class Plan:
    since: date | None = None
    until: date | None = None
    studies_per_hour: float | None = None
    hours: tuple[clock, clock] | None = None  # local time; may span midnight
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise InputError("--since is after --until")
        if self.studies_per_hour is not None and not self.studies_per_hour > 0:
            raise InputError("--rate must be above 0")
        if self.hours and self.hours[0] == self.hours[1]:
            raise InputError("--hours must start and end at different times")

    def allows(self, now: clock) -> bool:
        if self.hours is None:
            return True
        start, end = self.hours
        return start <= now < end if start < end else not end <= now < start


@dataclass
class Backfilled:
    studies: int = 0  # in the PACS, within the dates
    pulled: int = 0  # or, in a dry run, to be pulled
    series: int = 0
    failures: list[str] = field(default_factory=list)


def is_wanted(study: Mapping[str, str], series: Mapping[str, str]) -> bool:
    modality, name = series.get("Modality", "").upper(), series.get("SeriesDescription", "")
    if modality != "CT":
        return modality in _RADIOGRAPHS
    words = f"{series.get('BodyPartExamined', '')} {name} {study.get('StudyDescription', '')}"
    return not _NOT_A_SCAN.search(name) and bool(
        _CHEST.search(words) or not _ELSEWHERE.search(words)
    )


class Backfill:
    """Resumes from what the catalogue holds, so it may be interrupted at any moment."""

    def __init__(self, site: Site, title: str, plan: Plan, progress: Progress) -> None:
        peer = site.config.peer(title)
        if peer is None:
            raise InputError(f"{title} is not a peer in the configuration")
        self._site, self._peer, self._plan, self._progress = site, peer, plan, progress
        self._client, self._outcome = Client(site.config, peer), Backfilled()
        self._stack, self._is_listening = ExitStack(), False
        self._next_pull = 0.0

    def run(self, pool: Pool) -> Backfilled:
        began, studies = time.time(), self._list_studies()
        if self._plan.dry_run:
            for study in self._counting(studies):
                self._visit(study)
            return self._outcome
        take_arrivals(self._site)
        with (
            self._stack,
            taking_lane(self._site, pool, jobs.BACKFILL) as runner,
            ThreadPoolExecutor(1) as puller,  # so that analysis goes on during a retrieve
        ):
            runner.hurry = True
            for study in self._counting(studies):
                if self._is_done(study):
                    continue
                while reason := self._reason_to_wait(runner.remaining() > 8 * pool.size):
                    self._progress(f"Waiting for {reason}", 0, None)
                    runner.step()
                    runner.wake.wait(0.2)
                pulling = puller.submit(self._visit, study)
                while not pulling.done():
                    runner.step(not_studies={study["StudyInstanceUID"]})
                    wait([pulling], 0.05)
                pulling.result()
            runner.drain("Analysing", self._progress)
        self._outcome.failures += failures_since(self._site, jobs.BACKFILL, began)
        return self._outcome

    def _list_studies(self) -> list[dict[str, str]]:
        def find(keys: dict[str, str]) -> Answer:
            while not (self._plan.dry_run or self._plan.allows(datetime.now().time())):
                self._progress("Waiting for the allowed hours", 0, None)
                time.sleep(1)
            self._progress("Listing studies", len(walk.studies), None)
            return self._client.find("STUDY", keys)

        walk = StudyWalk(find)
        walk.run(self._plan.since, self._plan.until)
        self._outcome.studies = len(walk.studies)
        self._outcome.failures += walk.incomplete
        return list(walk.studies.values())

    def _counting(self, studies: list[dict[str, str]]) -> Iterator[dict[str, str]]:
        for done, study in enumerate(studies, 1):
            modalities = set(study.get("ModalitiesInStudy", "").split("\\")) - {""}
            if not modalities or modalities & {"CT", *_RADIOGRAPHS}:
                yield study
            self._progress("Studies", done, len(studies))

    def _ledger_entry(self, study: Mapping[str, str]) -> tuple[tuple[str, ...], str]:
        """Keyed by alias, so that it outlasts `forget` and a forgotten study stays away."""
        key = "backfilled", self._peer.ae_title, self._site.aliases.study(study["StudyInstanceUID"])
        return key, study.get("NumberOfStudyRelatedInstances", "")

    def _is_done(self, study: Mapping[str, str]) -> bool:
        key, size = self._ledger_entry(study)
        with self._site.database.read() as txn:
            return PROGRESS.get(txn, key) == size

    def _reason_to_wait(self, is_queue_full: bool) -> str | None:
        site = self._site
        if not self._plan.allows(datetime.now().time()):
            return "the allowed hours"
        if site.free_bytes() < 2 * site.spool.min_free_bytes:
            apply_retention(site)  # the other half of the reserve is for live work
            return "disk space"
        with site.database.read() as txn:
            live = next(jobs.queued(txn, jobs.LIVE), None)
        if live and live.due <= time.time() and site.is_serving():
            return "live work"
        if is_queue_full:
            return "analysis"
        return "the rate limit" if time.monotonic() < self._next_pull else None

    def _visit(self, study: Mapping[str, str]) -> None:
        uid = study["StudyInstanceUID"]
        for patience in (*_PATIENCE_SECONDS, None):
            try:
                self._pull(study)
                return
            except InputError as error:
                if self._peer_answers():
                    self._outcome.failures.append(f"study {uid}: {error}")
                    return
                if patience is None:
                    raise InputError(f"{error}; run backfill again to resume") from None
                time.sleep(patience)

    def _pull(self, study: Mapping[str, str]) -> None:
        site, uid = self._site, study["StudyInstanceUID"]
        if self._is_done(study):
            return
        listed = self._client.find("SERIES", _SERIES_KEYS | {"StudyInstanceUID": uid}).rows
        missing = [
            series["SeriesInstanceUID"]
            for series in listed
            if series.get("SeriesInstanceUID")
            and is_wanted(study, series)
            and not self._holds(uid, series)
        ]
        if missing and not self._plan.dry_run:
            if rate := self._plan.studies_per_hour:
                self._next_pull = time.monotonic() + 3600 / rate
            if not pull_series(
                site, self._client, self._peer, uid, missing, jobs.BACKFILL, self._listen
            ):
                raise InputError(f"{self._peer.ae_title} sent none of its objects")
        self._outcome.pulled += bool(missing)
        self._outcome.series += len(missing)
        if not self._plan.dry_run:
            with site.database.write() as txn:
                PULLS.delete(txn, uid)
                PROGRESS.put(txn, *self._ledger_entry(study))

    def _holds(self, study_uid: str, listed: Mapping[str, str]) -> bool:
        with self._site.database.read() as txn:
            series = SERIES.get(txn, (study_uid, listed["SeriesInstanceUID"]))
            was_interrupted = PULLS.get(txn, study_uid) is not None
        size = listed.get("NumberOfSeriesRelatedInstances", "").strip()
        if series is None or not size.isdecimal():
            return series is not None and not was_interrupted
        return max(series.instances, series.purged) >= int(size)

    def _peer_answers(self) -> bool:
        try:
            self._client.echo()
        except PeerError:
            return False
        return True

    def _listen(self) -> None:
        if "store" not in self._peer.may:
            raise InputError(
                f'{self._peer.ae_title} has no C-GET, and C-MOVE needs its right "store"'
            )
        if not (self._is_listening or self._site.is_serving()):
            self._stack.enter_context(store_only_listener(self._site))
            self._is_listening = True
