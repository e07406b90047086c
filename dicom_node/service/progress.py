"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with what is being done, how much of it is done, and the total if that is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """For callers that show no progress."""
