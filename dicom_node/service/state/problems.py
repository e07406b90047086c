"""What failed, and what was passed over on purpose, each with its reason."""

import time
from collections.abc import Iterator

from msgspec import Struct

from dicom_node.service.state.jobs import Job
from index.store.database import Transaction
from index.store.table import Table


class Problem(Struct, frozen=True):
    number: int
    job: Job
    reason: str  # holds no patient identity
    at: float


class ProblemList:
    def __init__(self, name: str) -> None:
        self._problems: Table[Problem] = Table(name, Problem)
        self._by_job: Table[Problem] = Table(f"{name}-by-job", Problem)
        self.tables = [self._problems.name, self._by_job.name]

    def add(self, txn: Transaction, job: Job, reason: str) -> None:
        latest = next(self.latest(txn), None)
        problem = Problem(latest.number + 1 if latest else 0, job, reason, time.time())
        self._problems.put(txn, problem.number, problem)
        self._by_job.put(txn, (*job.key, problem.number), problem)

    def about(self, txn: Transaction, *job_key: str) -> list[Problem]:
        """Those of a study, of one task in it, or of one job."""
        return list(self._by_job.scan(txn, job_key))

    def clear(self, txn: Transaction, *job_key: str) -> None:
        for problem in self.about(txn, *job_key):
            self._problems.delete(txn, problem.number)
            self._by_job.delete(txn, (*problem.job.key, problem.number))

    def latest(self, txn: Transaction) -> Iterator[Problem]:
        return self._problems.backwards(txn)

    def count(self, txn: Transaction) -> int:
        return self._problems.count(txn)


FAILED, SKIPPED = ProblemList("failed"), ProblemList("skipped")
TABLES = FAILED.tables + SKIPPED.tables


def clear(txn: Transaction, *job_key: str) -> None:
    FAILED.clear(txn, *job_key)
    SKIPPED.clear(txn, *job_key)
