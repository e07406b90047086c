"""The `dicom-node` command: its options, and how an error reaches the user."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli import cases, operations
from dicom_node.cli.terminal import complain

app = typer.Typer(
    help="Find similar lung nodules and radiographs. A research aid, not a diagnostic device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(cases.app)
app.add_typer(operations.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("dicom-node"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar="DICOM_NODE_CONFIG", help="The TOML configuration."),
    ] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    context.obj = config


def main() -> None:
    os.umask(0o077)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(app(standalone_mode=False, prog_name="dicom-node"))
    except BrokenPipeError:  # as when the output goes to `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except Exception as error:
        if os.environ.get("DICOM_NODE_DEBUG"):
            raise
        complain(_one_line(error))
        sys.exit(getattr(error, "exit_code", 1))


def _one_line(error: Exception) -> str:
    from dicom_node.service.faults import reason_of

    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if hasattr(error, "format_message"):  # a mistake in the arguments
        return error.format_message()
    return reason_of(error)
