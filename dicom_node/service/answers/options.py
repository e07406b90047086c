"""What a user may choose about one search, and how those choices ride in StudyDescription."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from index.errors import InputError

MAX_K = 1000
_NAMES = ("seed", "k", "method", "distance", "labels", "scope", "finding", "sheet")


@dataclass(frozen=True)
class Options:
    """Methods, distances and labels may be cut to a unique prefix; the search completes them."""

    seed: tuple[float, float, float] | None = None
    k: int | None = None
    method: str | None = None
    distance: str | None = None
    labels: tuple[str, ...] = ()
    scope: str = "labelled"
    finding: int | None = None  # from 1
    sheet: bool = False

    def __post_init__(self) -> None:
        if self.k is not None and not 1 <= self.k <= MAX_K:
            raise InputError(f"k must be from 1 to {MAX_K}")
        if self.scope not in ("labelled", "all"):
            raise InputError("scope must be labelled or all")
        if self.seed and not all(map(math.isfinite, self.seed)):
            raise InputError("seed must be three numbers, X,Y,Z in mm")


def parse_options(description: str) -> Options:
    """Read `seed=56.2,86.3,-115 k=5`. Viewers add `*` around what is typed."""
    before, *pairs = re.split(r"(?:^|[\s;]+)([A-Za-z]+)\s*=", description.strip("* "))
    if before.strip():
        raise InputError("StudyDescription takes options as name=value, such as k=5")
    chosen: dict[str, Any] = {}
    for written, value in zip(pairs[::2], pairs[1::2], strict=True):
        name = complete("name", written, _NAMES)
        if name in chosen:
            raise InputError(f"the option {name} is given twice")
        if not value.strip():
            raise InputError(f"the option {name} has no value")
        chosen[name] = _value(name, value.strip())
    return Options(**chosen)


def parse_seed(text: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, text.strip("() ").split(","))
    except ValueError:
        raise InputError("seed must be three numbers, X,Y,Z in mm") from None
    return x, y, z


def parse_labels(text: str) -> tuple[str, ...]:
    return tuple(label.strip() for label in text.split(",") if label.strip())


def complete(what: str, prefix: str, choices: Collection[str]) -> str:
    """The one choice that the prefix stands for. What was typed is not quoted: it may be a name."""
    prefix = prefix.lower()
    fits = [prefix] if prefix in choices else sorted(c for c in choices if c.startswith(prefix))
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise InputError(f"ambiguous {what}: {' or '.join(fits[:8])}")
    raise InputError(f"unknown {what}: {'|'.join(list(choices)[:30]) or 'there is none'}")


def _value(name: str, text: str) -> Any:
    if name in ("k", "finding"):
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise InputError(f"{name} must be a whole number")
        return int(text)
    if name == "seed":
        return parse_seed(text)
    if name == "labels":
        return parse_labels(text)
    if name == "scope":
        return complete("scope", text, ("labelled", "all"))
    if name == "sheet":
        return complete("sheet value", text, ("yes", "no")) == "yes"
    return text
