"""What a report is made from, and the UIDs that follow from it. This module imports little."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydicom import Dataset

from dicom_node.findings import Answer, Finding
from dicom_node.reports import wording
from dicom_node.reports.identity import derived_uid, identity_of, read_header
from index.errors import InputError

What = Literal["sr", "seg", "sheet"]


@dataclass(frozen=True)
class Contents:
    header: bytes  # of any image of the query study, in the file format, without pixels
    answers: Sequence[Answer]
    notes: Sequence[str] = ()

    @cached_property
    def image(self) -> Dataset:
        if not self.header:
            raise InputError("no readable image of the study is held, so there is no report")
        return read_header(self.header)

    @cached_property
    def identity(self) -> Dataset:
        identity = identity_of(self.image)
        studies = {answer.finding.case.study_uid for answer in self.answers}
        if studies - {"", identity.StudyInstanceUID}:
            raise ValueError("a finding belongs to another study than the header")
        return identity

    @cached_property
    def titles(self) -> list[str]:
        """`Nodule 1`, `Nodule 2`, `Radiograph 1`: each answer's name in all three objects."""
        kinds = [answer.finding.case.kind for answer in self.answers]
        return [f"{kind.title()} {kinds[: n + 1].count(kind)}" for n, kind in enumerate(kinds)]

    @cached_property
    def remarks(self) -> list[str]:
        """What the reader must know about the result as a whole."""
        return wording.remarks(self.image, self.answers, self.notes)

    @property
    def nodule_series(self) -> list[str]:
        """The series that hold nodules. Each has a SEG of its own."""
        sources = [a.finding.case.source for a in self.answers if a.finding.case.kind == "nodule"]
        return list(dict.fromkeys(source.series_uid for source in sources if source))

    def nodules_on(self, series_uid: str) -> dict[str, Finding]:
        findings = zip(self.titles, (answer.finding for answer in self.answers), strict=True)
        return {
            title: finding
            for title, finding in findings
            if finding.case.kind == "nodule"
            and finding.case.source
            and finding.case.source.series_uid == series_uid
        }

    def instance_uid(self, what: What = "sr", series_uid: str | None = None) -> str:
        """The same for the same result. `series_uid` picks a SEG, by default the first."""
        if what == "seg":
            nodules = self.nodules_on(series_uid or next(iter(self.nodule_series), ""))
            content: object = [(title, _finding_key(each)) for title, each in nodules.items()]
        else:
            content = [_answer_key(answer, what) for answer in self.answers], self.remarks
        identity = [(e.tag, str(e.value)) for e in self.identity.iterall() if e.VR != "SQ"]
        return derived_uid(what, identity, content)

    def series_uid(self, what: What = "sr", series_uid: str | None = None) -> str:
        return series_uid_of(self.instance_uid(what, series_uid))


def series_uid_of(instance_uid: str) -> str:
    """Each object is alone in its series, since viewers list series and not instances."""
    return derived_uid("series", instance_uid)


def tracking_uid(finding: Finding) -> str:
    """Names one finding in the SR and the SEG, and in every later version of them."""
    case = finding.case
    place = [_rounded(value, 1) for value in case.centre_mm or ()]
    return derived_uid("finding", case.source.instance_uid if case.source else case.id, place)


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(float(value), digits) + 0.0


def _finding_key(finding: Finding) -> object:
    case = finding.case
    size = _rounded(case.diameter_mm, 3), _rounded(case.detection_score, 2)
    return tracking_uid(finding), case.kind, case.origin, size


def _answer_key(answer: Answer, what: What) -> object:
    matches = [
        (
            int(match.rank),
            _rounded(match.distance, wording.DISTANCE_DIGITS),
            _rounded(match.diameter_mm, 0),
            (match.alias, match.label, match.basis, match.is_detected, match.is_reference),
            what == "sheet" and match.piece is not None,
        )
        for match in answer.matches
    ]
    made_by = answer.method, answer.model_version, list(answer.notes)
    return _finding_key(answer.finding), made_by, matches
