"""Unfinished work. A job leaves the table in the same transaction that stores its result."""

import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from index.store.database import Transaction
from index.store.table import Counters, Table

Task = Literal["read", "ct", "radiograph", "report", "send", "describe", "train"]
ANALYSES: tuple[Task, ...] = ("ct", "radiograph")

# One process at a time works a lane: the command of its name while that runs, or else `serve`.
LIVE, IMPORT, BACKFILL, UPKEEP = "live", "import", "backfill", "upkeep"
BACKGROUND_LANES = (IMPORT, BACKFILL, UPKEEP)


def outbox_lane(peer: str) -> str:
    return f"to {peer}"


class Job(Struct, frozen=True):
    task: Task
    lane: str
    study_uid: str = ""
    subject: str = ""  # what within the study or the store it is about
    due: float = 0
    attempts: int = 0
    serial: int = 0  # new with each scheduling, which makes a result from before it stale

    @property
    def key(self) -> tuple[str, str, str]:
        return self.study_uid, self.task, self.subject


JOBS: Table[Job] = Table("jobs", Job)
_QUEUE: Table[Job] = Table("job-queue", Job)
_COUNTERS = Counters("job-counters")
TABLES = [JOBS.name, _QUEUE.name, _COUNTERS.name]


def schedule(
    txn: Transaction,
    task: Task,
    lane: str,
    study_uid: str = "",
    subject: str = "",
    *,
    delay: float = 0,
    attempts: int = 0,
) -> None:
    """Add a job, or start the same one afresh. That never brings it forward."""
    due = time.time() + delay
    if old := JOBS.get(txn, (study_uid, task, subject)):
        due = max(due, old.due)
        remove(txn, old)
    job = Job(task, lane, study_uid, subject, due, attempts, _COUNTERS.add(txn, "serial"))
    JOBS.put(txn, job.key, job)
    _QUEUE.put(txn, _place(job), job)
    _COUNTERS.add(txn, ("lane", lane))


def remove(txn: Transaction, job: Job) -> bool:
    """False if the job has been done, withdrawn or scheduled afresh meanwhile."""
    if not _QUEUE.delete(txn, _place(job)):
        return False
    JOBS.delete(txn, job.key)
    _COUNTERS.add(txn, ("lane", job.lane), -1)
    return True


def queued(txn: Transaction, lane: str) -> Iterator[Job]:
    """The soonest due first."""
    return _QUEUE.scan(txn, lane)


def count(txn: Transaction, lane: str) -> int:
    return _COUNTERS.value(txn, ("lane", lane))


def is_being_indexed(txn: Transaction, study_uid: str) -> bool:
    return any(job.task in ANALYSES for job in JOBS.scan(txn, study_uid))


def _place(job: Job) -> tuple[str, int, int]:
    return job.lane, int(job.due * 1000), job.serial
