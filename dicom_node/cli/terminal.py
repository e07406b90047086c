"""Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.service.progress import Progress, silent

if TYPE_CHECKING:
    from dicom_node.api import Node

Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Analyse on this Dask scheduler's workers.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def printable(text: str) -> str:
    """Text from a file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def say(text: str = "") -> None:
    print(printable(text))


def remark(text: str) -> None:
    print(printable(text), file=sys.stderr)


def complain(text: str) -> None:
    remark(f"error: {' '.join(text.splitlines())}")


def list_failures(failures: Sequence[str]) -> None:
    for failure in failures:
        complain(failure)
    if failures:
        raise typer.Exit(1)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def table(rows: Iterable[Sequence[object]], indent: str = "  ") -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.SpinnerColumn(),
        "{task.description}",
        progress.BarColumn(),
        "{task.fields[count]}",
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def show(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total, count="")
            for name, task in tasks.items():
                bars.update(task, visible=name == stage)
            speed = bars.tasks[tasks[stage]].speed
            count = f"{done:,}/{total:,}" if total else f"{done:,}" if done else ""
            count += f"  {speed:,.1f}/s" if speed else ""
            bars.update(tasks[stage], completed=done, total=total, count=count)

        yield show


@contextmanager
def working(context: typer.Context, scheduler: str | None = None) -> "Iterator[Node]":
    from dicom_node.api import Node

    with progress_bar() as progress:
        yield Node(context.obj, scheduler=scheduler, progress=progress)
