"""Commands that run the node and look after its data."""

import json
import logging
from datetime import date, time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from dicom_node.api import Node
from dicom_node.cli import terminal
from dicom_node.cli.terminal import AsJson, Scheduler, counted, say, working

app = typer.Typer()


@app.command()
def serve(context: Context) -> None:
    """Receive studies and answer queries, until stopped."""
    from dicom_node.service.systemd import serve_until_stopped

    # Only the node's own lines: a library's may quote a header.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(logging.Filter("dicom_node"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("dicom_node").setLevel(logging.INFO)
    logging.captureWarnings(True)
    serve_until_stopped(Node(context.obj).site)


@app.command()
def status(context: Context, as_json: AsJson = False) -> None:
    """Show what the node holds, has yet to do and has failed at."""
    now = Node(context.obj).status()
    if as_json:
        print(json.dumps(now))
        return
    rows = [
        ("Serving", "yes" if now["serving"] else "no"),
        ("Objects", f"{now['instances']:,} received, {counted(now['results'], 'result')}"),
        ("Nodules", f"{now['cases']['nodule']:,}, model {now['models']['nodule']}"),
        (
            "Radiographs",
            f"{now['cases']['radiograph']:,}, model {now['models']['radiograph']}, "
            f"method {now['radiograph_method']}",
        ),
        ("Pending", f"{now['pending']:,}, of which {now['outbox']:,} in the outbox"),
        ("Failed", f"{now['failed']:,}"),
        ("Skipped", f"{now['skipped']:,}"),
    ]
    terminal.table(rows, indent="")
    for name in ("failed", "skipped"):
        if problems := now[f"latest_{name}"]:
            say()
            say(f"Latest {name}")
            terminal.table(list(problem.values()) for problem in problems)


@app.command()
def check(context: Context) -> None:
    """Check the configuration, disk, decoders and each peer."""
    from dicom_node.service.tasks import checking

    results = list(checking.check(Node(context.obj).site))
    terminal.table((("ok" if ok else "FAILED", name, found) for name, ok, found in results), "")
    raise typer.Exit(int(not all(ok for _, ok, _ in results)))


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("write the date as 2024-12-31") from None


def _hours(text: str) -> tuple[time, time]:
    try:
        start, end = (part.strip() for part in text.split("-"))
        first, last = (time.fromisoformat(t.zfill(5 if ":" in t else 2)) for t in (start, end))
    except ValueError:
        raise typer.BadParameter("write the hours as 20:00-06:00", param_hint="--hours") from None
    return first, last


@app.command()
def backfill(
    context: Context,
    peer: Annotated[str, Argument(metavar="PEER_AE_TITLE")],
    since: Annotated[date | None, Option(parser=_day, metavar="DATE", help="First day.")] = None,
    until: Annotated[date | None, Option(parser=_day, metavar="DATE", help="Last day.")] = None,
    rate: Annotated[float | None, Option(metavar="N", help="At most N studies an hour.")] = None,
    hours: Annotated[
        str | None, Option(metavar="FROM-TO", help="Only at these hours, as in 20:00-06:00.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and pull nothing.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Index the radiographs and chest CT that a PACS already holds."""
    from dicom_node.service.tasks.backfill import Backfill, Plan

    plan = Plan(since, until, rate, _hours(hours) if hours else None, dry_run)
    with working(context, scheduler) as node, node.pool() as pool:
        done = Backfill(node.site, peer, plan, node.progress).run(pool)
    say(
        f"{peer} holds {counted(done.studies, 'study', 'studies')}. "
        f"{'Would pull' if dry_run else 'Pulled'} {done.series:,} series "
        f"of {counted(done.pulled, 'study', 'studies')}."
    )
    terminal.list_failures(done.failures)


@app.command()
def retry(
    context: Context,
    dismiss: Annotated[bool, Option("--dismiss", help="Strike the failures off instead.")] = False,
) -> None:
    """Queue failed jobs and unsent results again."""
    from dicom_node.service.tasks import retrying

    site = Node(context.obj).site
    jobs = counted(retrying.retry(site, dismiss=dismiss), "job")
    when = "" if site.is_serving() else " The node will take the queue up when it serves."
    say(f"Dismissed {jobs}." if dismiss else f"Queued {jobs} again.{when}")


@app.command()
def resolve(context: Context, alias: str, as_json: AsJson = False) -> None:
    """Show the real case, study or patient behind an alias."""
    from dicom_node.service.tasks import resolving

    for entry in resolving.resolve(Node(context.obj).site, alias):
        if as_json:
            print(json.dumps(entry))
        else:
            terminal.table(entry.items(), indent="")
            say()


@app.command()
def forget(
    context: Context,
    patient: Annotated[str, Option(metavar="ID", help="A PatientID, or its alias.")] = "",
    issuer: Annotated[str | None, Option(help="Only this issuer's patient.")] = None,
    study: Annotated[str, Option(metavar="UID", help="A study's UID, accession or alias.")] = "",
) -> None:
    """Erase a patient or a study from every file."""
    from dicom_node.service.upkeep import forget as erasure

    gone = erasure.forget(Node(context.obj).site, patient=patient, issuer=issuer, study=study)
    say(
        f"Erased {counted(gone.studies, 'study', 'studies')}, {counted(gone.cases, 'case')} "
        f"and {counted(gone.objects, 'object')}. Earlier backups still hold them."
    )


@app.command()
def backup(context: Context, folder: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Copy all data, while the node serves."""
    from dicom_node.service.upkeep import backup as copies

    with working(context) as node:
        copies.backup(node.site, folder, node.progress)
    say(f"Backed up to {folder}.")


@app.command()
def restore(context: Context, folder: Annotated[Path, Argument(help="A backup.")]) -> None:
    """Put a backup into an empty data folder."""
    from dicom_node.service.upkeep import backup as copies

    site = Node(context.obj).site
    copies.restore(site, folder)
    say(f"Restored {site.folder}.")


@app.command()
def verify(context: Context) -> None:
    """Check every stored file and record."""
    from dicom_node.service.upkeep import verify as checks

    with working(context) as node:
        faults = checks.verify(node.site, node.progress)
    terminal.list_failures(faults)
    say("All files and records agree.")
