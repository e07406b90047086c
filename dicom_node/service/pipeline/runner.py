"""Works one lane of jobs on a pool of workers."""

import logging
import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import islice, takewhile
from threading import Event
from typing import Any

import lmdb

from dicom_node.service.faults import reason_of
from dicom_node.service.pipeline import describing, indexing, reporting, training
from dicom_node.service.pipeline.work import Work
from dicom_node.service.pipeline.workers import Pool, WorkerLost
from dicom_node.service.progress import Progress
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.jobs import Job
from dicom_node.service.state.problems import FAILED
from index.files import locked
from index.store.database import Transaction

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
_GATHER: dict[str, Callable[[Site, Transaction, Job], Work | None]] = {
    "ct": indexing.ct_work,
    "radiograph": indexing.radiograph_work,
    "report": reporting.report_work,
    "describe": describing.describe_work,
    "train": training.train_work,
}


class Runner:
    """Nothing marks a job as running, so whatever a crash interrupts is simply done again.

    A command that knows its input to be complete sets `hurry`, and jobs run before they are due.
    """

    def __init__(self, site: Site, pool: Pool, lane: str) -> None:
        self._site, self._pool, self._lane = site, pool, lane
        self.hurry = False
        self._flying: dict[tuple[str, str, str], tuple[Job, Work, Future[Any]]] = {}
        self.wake = Event()

    @property
    def is_busy(self) -> bool:
        return bool(self._flying)

    def remaining(self) -> int:
        with self._site.database.read() as txn:
            return jobs.count(txn, self._lane)

    def step(self, *, start: bool = True, not_studies: Container[str] = ()) -> None:
        """Commit what has finished, and start what is due."""
        self.wake.clear()
        for key in [key for key, (_, _, future) in self._flying.items() if future.done()]:
            self._finish(*self._flying.pop(key))
        if not start:
            return
        with self._site.database.read() as txn:
            due = takewhile(
                lambda job: self.hurry or job.due <= time.time(), jobs.queued(txn, self._lane)
            )
            ready = (j for j in due if j.key not in self._flying and j.study_uid not in not_studies)
            chosen = list(islice(ready, 2 * self._pool.size - len(self._flying)))
        for job in chosen:
            self._start(job)

    def drain(self, stage: str, progress: Progress) -> None:
        """Run every job of the lane now, to its end."""
        self.hurry = True
        total = 0
        while remaining := self.remaining():
            total = max(total, remaining)
            progress(stage, total - remaining, total)
            self.wake.wait(0.5 if self._flying else 0)
            self.step()
        if total:
            progress(stage, total, total)

    def _start(self, job: Job) -> None:
        with self._blaming(job):
            with self._site.database.read() as txn:
                work = _GATHER[job.task](self._site, txn, job)
            if work is None:
                self._end(job, lambda txn: None)
                self.wake.set()
                return
            future = self._pool.submit(work.function, *work.arguments)
            self._flying[job.key] = job, work, future
            future.add_done_callback(lambda _: self.wake.set())

    def _finish(self, job: Job, work: Work, future: Future[Any]) -> None:
        with self._blaming(job):
            result = future.result()
            if work.prepare:
                work.prepare(result)
            self._end(job, lambda txn: work.commit(txn, result))

    def _end(self, job: Job, commit: Callable[[Transaction], None]) -> None:
        with self._site.database.write() as txn:
            if jobs.remove(txn, job):
                commit(txn)
                if job.task in jobs.ANALYSES and job.lane == jobs.LIVE:
                    reporting.schedule_report(self._site, txn, job)

    @contextmanager
    def _blaming(self, job: Job) -> Iterator[None]:
        try:
            yield
        except (OSError, lmdb.Error):
            raise  # the disk's fault, so the job stays as it is
        except Exception as error:  # noqa: BLE001 (one job must never stop its lane)
            reason, attempts = reason_of(error), job.attempts + 1
            name = self._site.aliases.study(job.study_uid) or job.subject
            log.warning("%s job for %s: %s", job.task, name, reason)
            if isinstance(error, WorkerLost) and attempts < MAX_ATTEMPTS:
                self._again(job, attempts)
            else:
                self._end(job, lambda txn: FAILED.add(txn, job, reason))

    def _again(self, job: Job, attempts: int) -> None:
        with self._site.database.write() as txn:
            if jobs.remove(txn, job):
                jobs.schedule(
                    txn,
                    job.task,
                    job.lane,
                    job.study_uid,
                    job.subject,
                    delay=attempts,
                    attempts=attempts,
                )


@contextmanager
def taking_lane(site: Site, pool: Pool, lane: str) -> Iterator[Runner]:
    """For a command. `serve` leaves the lane alone meanwhile, and a second command waits."""
    with locked(site.lock_file(lane)):
        yield Runner(site, pool, lane)
