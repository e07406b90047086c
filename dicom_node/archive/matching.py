"""C-FIND attribute matching (PS3.4 C.2.2.2), on values held as text."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

from pydicom.datadict import dictionary_VR

Test = Callable[[str], bool]


def is_universal(value: str) -> bool:
    return not value.strip("*")


def has_wildcard(value: str) -> bool:
    return "*" in value or "?" in value


def matcher(keys: Mapping[str, str]) -> Callable[[Mapping[str, str]], bool]:
    """A test for rows. A key that a row lacks is an optional key that the node does not support."""
    tests = {
        keyword: [_test(dictionary_VR(keyword), wanted.strip()) for wanted in value.split("\\")]
        for keyword, value in keys.items()
        if not is_universal(value)
    }
    return lambda row: all(
        any(test(held) for test in alternatives for held in row[keyword].split("\\"))
        for keyword, alternatives in tests.items()
        if keyword in row
    )


def _test(vr: str, wanted: str) -> Test:
    if vr in ("DA", "TM"):
        return _range_test(wanted)
    if vr == "UI":
        return wanted.__eq__
    if vr == "IS":
        return lambda held: held.lstrip("+0") == wanted.lstrip("+0") and bool(held)
    pattern = wanted.replace("[", "[[]")
    if vr == "PN":
        pattern = _plain_name(pattern)
        return lambda held: any(
            fnmatchcase(_plain_name(name), pattern) for name in (held, *held.split("="))
        )
    return lambda held: fnmatchcase(held, pattern)


def _plain_name(name: str) -> str:
    return name.rstrip("^= ").casefold()


def _range_test(wanted: str) -> Test:
    """A time given only to the minute, say, covers that whole minute."""
    low, dash, high = _digits(wanted).partition("-")
    high = high if dash else low

    def test(held: str) -> bool:
        padded = _digits(held).ljust(12, "0")
        return bool(held) and low <= padded and padded[: len(high)] <= high

    return test


def _digits(value: str) -> str:
    return value.replace(":", "").replace(".", "")
