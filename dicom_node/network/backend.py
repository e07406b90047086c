"""What the listener asks of the node behind it, in terms free of the wire."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Literal, Protocol

from pydicom import Dataset

from dicom_node.config import Right

Level = Literal["PATIENT", "STUDY", "SERIES", "IMAGE"]
Row = Mapping[str, str]
"""Attributes as text by DICOM keyword. A backslash separates several values."""

OUT_OF_RESOURCES = 0xA700
BAD_IDENTIFIER = 0xA900
UNABLE_TO_PROCESS = 0xC000


class Title(Enum):
    """Which of the node's three AE titles was called."""

    ARCHIVE = "archive"
    SIMILAR = "similar"
    REPORT = "report"


@dataclass(frozen=True)
class Caller:
    ae_title: str
    host: str
    rights: frozenset[Right]


@dataclass(frozen=True)
class Query:
    """A C-FIND, C-MOVE or C-GET identifier whose level and caller's rights have been checked."""

    caller: Caller
    title: Title
    level: Level
    keys: Row  # an empty value asks for the attribute without matching on it


@dataclass(frozen=True)
class Outgoing:
    """One object to send, as a file or in memory."""

    class_uid: str
    instance_uid: str
    transfer_syntax_uid: str
    content: Path | bytes  # in the DICOM file format
    unpack: Callable[[Path], Dataset] | None = None  # decodes it elsewhere than in this process


class Refusal(Exception):
    """Answered as a failure status, with the message as its 64-character ErrorComment."""

    def __init__(self, comment: str, status: int = UNABLE_TO_PROCESS) -> None:
        super().__init__(comment)
        self.status = status


class Backend(Protocol):
    """Called from many threads at once. An `InputError` counts as a `Refusal`."""

    def arrived(self) -> None:
        """An object is in the spool. Returns at once."""

    def denied(self, caller: Caller, what: str) -> None:
        """An association or a request was turned away for want of a right."""

    def find(self, query: Query) -> Iterable[Row]:
        """Rows may hold more than was asked for."""

    def retrieve(self, query: Query, destination: str) -> Sequence[Outgoing]:
        """The objects to send to the named AE title, which for a C-GET is the caller's."""
