"""Listing every study of a PACS, although it may cut each answer short without saying so."""

import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta

from dicom_node.archive.matching import matcher
from dicom_node.network.client import Answer
from index.errors import InputError

Row = dict[str, str]

_FIRST_YEAR = 1980  # everything earlier is one window
_LAST_SECOND = 86399
_ID_CHARACTERS = string.digits + string.ascii_letters + "-_./ :+#^"
_SMALL_ARCHIVE = 10_000
_LONGEST_ID = 64
_RETURN_KEYS = dict.fromkeys(
    (
        "StudyInstanceUID",
        "StudyDate",
        "StudyTime",
        "PatientID",
        "StudyDescription",
        "ModalitiesInStudy",
        "NumberOfStudyRelatedInstances",
    ),
    "",
)


@dataclass(frozen=True)
class _Window:
    days: tuple[date, date] | None
    seconds: tuple[int, int] = (0, _LAST_SECOND)
    patient_id: str = "*"

    def keys(self) -> Row:
        keys = {"PatientID": "" if self.patient_id == "*" else self.patient_id}
        if self.days:
            keys["StudyDate"] = "-".join(day.isoformat().replace("-", "") for day in self.days)
        if not self.is_whole_days:
            first, last = (f"{s // 3600:02}{s // 60 % 60:02}{s % 60:02}" for s in self.seconds)
            keys["StudyTime"] = f"{first}-{last}.999999"
        return _RETURN_KEYS | keys

    @property
    def is_whole_days(self) -> bool:
        return self.seconds == (0, _LAST_SECOND)

    def by_date(self) -> list["_Window"]:
        if not self.days or self.days[0] == self.days[1]:
            return []
        first, last = self.days
        middle = first + (last - first) // 2
        return [
            replace(self, days=(middle + timedelta(1), last)),
            replace(self, days=(first, middle)),
        ]

    def by_time(self, sample: list[Row]) -> list["_Window"]:
        start, end = self.seconds
        if (
            not self.days
            or start == end
            or any(len(row.get("StudyTime", "")) < 6 for row in sample)
        ):
            return []
        half = (start + end) // 2
        return [replace(self, seconds=(half + 1, end)), replace(self, seconds=(start, half))]

    def by_patient_id(self, sample: list[Row]) -> list["_Window"]:
        if not self.patient_id.endswith("*") or len(self.patient_id) >= _LONGEST_ID:
            return []
        prefix = self.patient_id[:-1]
        seen = {row.get("PatientID", "")[len(prefix) :][:1] for row in sample}
        letters = sorted({*_ID_CHARACTERS, *seen} - {"", "*", "?", "\\"})
        ids = [f"{prefix}{letter}*" for letter in letters]
        return [replace(self, patient_id=one) for one in (*ids, prefix) if one and one[0] != " "]


class StudyWalk:
    """No cap is below the longest answer so far, so only an answer that long can be cut short.

    Such a window is narrowed by date, then by time of day, then by the start of the patient id.
    """

    def __init__(self, find: Callable[[Row], Answer]) -> None:
        self._find = find
        self._longest = 2
        self._cap: int | None = None  # once a narrower query has found what an answer left out
        self._matches_time = True
        self._narrowest: list[tuple[_Window, int, bool]] = []
        self.studies: dict[str, Row] = {}

    @property
    def incomplete(self) -> list[str]:
        days = {
            str(window.days[0]) if window.days else "an unknown day"
            for window, length, truncated in self._narrowest
            if truncated or length == self._cap
        }
        return [f"{day}: more studies than the PACS lists in one answer" for day in sorted(days)]

    def run(self, since: date | None, until: date | None) -> None:
        """Newest first."""
        for window in _years(since or date(1800, 1, 1), until or date(2200, 1, 1)):
            self._walk(window)
        if not since and not until and len(self.studies) < _SMALL_ARCHIVE:
            # No date matches a study without one, and only a small archive can be asked for all.
            self._walk(_Window(None))

    def _ask(self, window: _Window) -> Answer:
        answer = self._find(window.keys())
        for row in answer.rows:
            if uid := row.get("StudyInstanceUID"):
                self.studies.setdefault(uid, row)
        return answer

    def _walk(self, window: _Window) -> None:
        rows, truncated = self._ask(window)
        self._longest = max(self._longest, len(rows))
        if len(rows) < self._longest and not truncated:
            return
        # A PACS may ignore a key, and narrowing further by that key would never end.
        keys = window.keys()
        if not all(map(matcher({"StudyTime": keys["StudyTime"]}), rows)):
            self._matches_time = False
            return
        if rows and not any(map(matcher(keys), rows)):
            return
        if not rows and (keys["PatientID"] or not window.days):
            return  # Orthanc counts towards its cap what `_` matches in SQL, and lists none of it
        if not rows and window.seconds[0] == window.seconds[1]:
            raise InputError("the PACS refuses even a query for one second as too large")
        known = len(self.studies)
        if not self._narrow(window, rows):
            self._narrowest.append((window, len(rows), truncated))
        if len(self.studies) > known:
            self._cap = len(rows)

    def _narrow(self, window: _Window, sample: list[Row]) -> bool:
        if parts := window.by_date():
            return self._walk_all(parts)
        if self._matches_time and (parts := window.by_time(sample)):
            self._walk_all(parts)
            if self._matches_time or not window.is_whole_days:
                return True
        return self._walk_all(window.by_patient_id(sample))

    def _walk_all(self, windows: list[_Window]) -> bool:
        for window in windows:
            self._walk(window)
        return bool(windows)


def _years(since: date, until: date) -> Iterator[_Window]:
    while until >= since:
        year = min(until.year, date.today().year)
        first = since if year < _FIRST_YEAR else max(since, date(year, 1, 1))
        yield _Window((first, until))
        until = first - timedelta(1)
