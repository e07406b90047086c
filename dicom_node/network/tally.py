"""The counts and statuses of a C-MOVE or C-GET (PS3.4 sections C.4.2.3 and C.4.3.3)."""

from collections.abc import Sequence
from typing import Any

from dicom_node.network import commands, identifiers
from dicom_node.network.backend import Outgoing
from dicom_node.network.commands import Command
from dicom_node.network.storage import Outcome, Verdict


class Tally:
    def __init__(self, objects: Sequence[Outgoing]) -> None:
        self._objects = objects
        self._completed = self._warned = 0
        self.remaining = len(objects)
        self.failures: list[str] = []  # instance UIDs
        self.reason = ""  # of the first failure

    def add(self, outcome: Outcome) -> None:
        if outcome.verdict is not Verdict.STORED:
            self.failures.append(self._objects[-self.remaining].instance_uid)
            self.reason = self.reason or outcome.reason
        elif outcome.reason:
            self._warned += 1
        else:
            self._completed += 1
        self.remaining -= 1

    def pending(self, request: Command) -> Command:
        return request.response(commands.PENDING, remaining=self.remaining, **self._counts())

    def final(self, request: Command, explicit: bool) -> tuple[Command, bytes]:
        """The last response and its identifier. Objects that remain mean a cancellation."""
        if self.remaining:
            status = commands.CANCELLED
        elif not (self.failures or self._warned):
            status = commands.SUCCESS
        elif self._completed or self._warned:
            status = commands.SOME_SUB_OPERATIONS_FAILED
        else:
            status = commands.ALL_SUB_OPERATIONS_FAILED
        response = request.response(
            status,
            self.reason,
            remaining=self.remaining or None,
            data_set_type=commands.WITH_DATA if self.failures else commands.NO_DATA,
            **self._counts(),
        )
        return response, identifiers.failed_instances(self.failures, explicit)

    def _counts(self) -> dict[str, Any]:
        return {"completed": self._completed, "failed": len(self.failures), "warned": self._warned}
