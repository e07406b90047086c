"""Numbers, dates and labels as people and spreadsheets spell them.

`1,234` and `01/02/2024` can each be read in two ways. The rest of the table settles which; where
it does not, the value is refused rather than guessed.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from typing import Literal

from index.cases import Basis
from index.errors import InputError

DayOrder = Literal["day first", "month first"]

_PLAIN = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?", re.ASCII)
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_TIME = re.compile(
    r"(?:T|,? )\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|[+-]\d\d:?\d\d))?$", re.I
)
_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d\d?)[./-](\d\d?)|(\d{4})(\d\d)(\d\d)", re.ASCII)
_WITH_MONTH_NAME = [
    order.format(month=month, year=year)
    for order in ("%d {month} {year}", "{month} %d {year}", "%A {month} %d {year}")
    for month in ("%b", "%B")
    for year in ("%Y", "%y")
]
_BASIS_WORDS: dict[Basis, str] = {
    "pathology": "pathology pathologic pathological histology histopathology cytology biopsy "
    "biopsyproven resection surgery",
    "follow-up": "followup imagingfollowup clinicalfollowup",
    "opinion": "opinion readeropinion readersopinion reader readers radiologist radiologists "
    "radiologistopinion expertopinion consensus",
    "header": "header dicomheader",
    "unstated": "unstated notstated unknown",
}
_BASES = {word: basis for basis, words in _BASIS_WORDS.items() for word in words.split()}


def _as_typed(text: str) -> str:
    """With plain keys in place of full-width digits, minus signs, thin spaces and the like."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)


def squeeze(text: str) -> str:
    """Letters and digits only, in lower case: `Follow-up` and `follow up` are one word."""
    return re.sub(r"[\W_]+", "", _as_typed(text).casefold())


def quoted(value: str) -> str:
    return repr(value if len(value) <= 40 else value[:40] + "...")


def is_number(text: str) -> bool:
    text = _as_typed(text)
    return bool(_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text))


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks of those numbers that can be read in one way only."""
    marks = set()
    for text in texts:
        text = _as_typed(text)
        if grouped := _GROUPED.fullmatch(text):
            marks.add(grouped[2])
        elif _PLAIN.fullmatch(text):
            marks.update(text)
    return marks & {".", ","}


def to_number(text: str, decimal_mark: str | None) -> float:
    plain = _as_typed(text)
    grouped = _GROUPED.fullmatch(plain)
    if grouped and _PLAIN.fullmatch(plain):
        if grouped[1] != decimal_mark:
            whole, fraction = plain.split(grouped[1])
            raise InputError(
                f"{quoted(text)} is ambiguous: write {whole}{fraction} or {plain}0, "
                "whichever is meant"
            )
    elif grouped:
        plain = plain.replace(grouped[1], "")
    elif not _PLAIN.fullmatch(plain):
        raise InputError(f"{quoted(text)} is not a number: write it like -12.5")
    if not math.isfinite(number := float(plain.replace(",", "."))):
        raise InputError(f"{quoted(text)} is too large")
    return number


def day_order(texts: Iterable[str]) -> DayOrder | None:
    """The order that a column's unmistakable dates, such as 25/12/2024, agree on."""
    orders: set[DayOrder] = set()
    for text in texts:
        if parts := _YEAR_LAST.fullmatch(_TIME.sub("", text)):
            if int(parts[1]) > 12 >= int(parts[3]):
                orders.add("day first")
            elif int(parts[3]) > 12 >= int(parts[1]):
                orders.add("month first")
    return orders.pop() if len(orders) == 1 else None


def to_date(text: str, order: DayOrder | None) -> str:
    """ISO 8601, without the time of day."""
    day_text = _TIME.sub("", text)
    with suppress(ValueError):
        if parts := _YEAR_FIRST.fullmatch(day_text):
            return date(*(int(part) for part in parts.groups() if part)).isoformat()
        if parts := _YEAR_LAST.fullmatch(day_text):
            first, second = int(parts[1]), int(parts[3])
            year = datetime.strptime(parts[4], "%Y" if len(parts[4]) == 4 else "%y").year
            # Nobody writes the month first between full stops.
            order = day_order([day_text]) or ("day first" if parts[2] == "." else order)
            if order is None and first != second:
                raise InputError(
                    f"{quoted(text)} is ambiguous: write {date(year, second, first)} or "
                    f"{date(year, first, second)}, whichever is meant"
                )
            month, day = (first, second) if order == "month first" else (second, first)
            return date(year, month, day).isoformat()
    words = " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-,./]", " ", day_text).split())
    for spelling in _WITH_MONTH_NAME:
        with suppress(ValueError):
            return datetime.strptime(words, spelling).date().isoformat()
    raise InputError(f"{quoted(text)} is not a date: write it like 2024-03-31")


def to_basis(text: str) -> Basis | None:
    return _BASES.get(squeeze(text) or "unstated")


def to_label_name(text: str) -> str:
    return " ".join(_as_typed(text).lower().split()).rstrip(".")
