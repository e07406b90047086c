"""Commands that add, search, label and score cases."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Context, Option

from dicom_node.cli import terminal
from dicom_node.cli.terminal import AsJson, Scheduler, counted, remark, say, working

if TYPE_CHECKING:
    from dicom_node.service.tasks.querying import Searched

app = typer.Typer()

_PATH = "A DICOM file or folder, a NIfTI, PNG or JPEG image, or a CSV case table."
_ORIGINS = {
    "seed": "from the seed",
    "mask": "from the mask",
    "mark": "marked by a person",
    "detected": "machine-detected, and confirmed by no person",
}


@app.command()
def demo(
    input_: Annotated[
        Path | None, Option("--input", metavar="DIR", help="Push these studies instead.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the reports go.")] = None,
) -> None:
    """Push studies to a node on loopback, and show the answers."""
    from dicom_node.service.demo import run_demo
    from index.files import make_folder

    remark(f"Pushing {'the studies in ' + str(input_) if input_ else 'synthetic studies'} ...")
    with terminal.progress_bar() as progress:
        folder = make_folder(out) if out else Path(tempfile.mkdtemp(prefix="dicom-node-demo-"))
        studies = run_demo(input_, folder, progress)
    for study in studies:
        say(study.title)
        terminal.table([line] for line in (*study.matches, *study.remarks))
        say(f"  Report: {study.report or 'none'}")
        say()
    say("Read a report with DCMTK's dsrdump, or in any viewer that shows DICOM SR.")


@app.command("import")
def import_(
    context: Context,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help=_PATH)],
    scheduler: Scheduler = None,
) -> None:
    """Add cases to the index."""
    with working(context, scheduler) as node:
        imported, cases = node.add(*paths), node.status()["cases"]
    for reason in imported.skipped:
        remark(f"skipped: {reason}")
    parts = [counted(imported.rows, "case")] if imported.rows or not imported.objects else []
    parts += [counted(imported.objects, "DICOM object")] if imported.objects else []
    held = " and ".join(counted(count, kind) for kind, count in cases.items())
    say(f"Imported {' and '.join(parts)}. The index holds {held}.")
    terminal.list_failures(imported.failures)


@app.command()
def query(
    context: Context,
    path: Annotated[Path, Argument(help=_PATH)],
    seed: Annotated[
        str | None, Option(metavar="X,Y,Z", help="A point in the nodule: LPS, in mm.")
    ] = None,
    k: Annotated[int | None, Option("-k", metavar="N", help="How many matches.")] = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Nodules: lookalike, sdr, ccbr, cmr. Radiographs: learned, edges, gabor-radon.",
        ),
    ] = None,
    distance: Annotated[
        str | None, Option(metavar="NAME", help="Nodules: canberra, cityblock or euclidean.")
    ] = None,
    labels: Annotated[str, Option(metavar="A,B", help="Only cases with these labels.")] = "",
    scope: Annotated[
        Literal["labelled", "all"], Option(help="Whether unlabelled nodules are searched too.")
    ] = "labelled",
    as_json: AsJson = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the masks, or the SR and SEG, here.")
    ] = None,
    sheet: Annotated[bool, Option("--sheet", help="With --out: a contact sheet too.")] = False,
) -> None:
    """Show the cases most like each finding in PATH."""
    from dicom_node.service.answers.options import parse_labels, parse_seed
    from dicom_node.service.tasks.describing import Remark

    has_failed = False
    with working(context) as node:
        for item in node.searching(
            path,
            seed=None if seed is None else parse_seed(seed),
            k=k,
            method=method,
            distance=distance,
            labels=parse_labels(labels),
            scope=scope,
            out=out,
            sheet=sheet,
        ):
            if isinstance(item, Remark):
                (terminal.complain if item.is_failure else remark)(item.text)
                has_failed |= item.is_failure
            elif as_json:
                print(json.dumps(item.as_json()))
            else:
                _show(item)
    raise typer.Exit(int(has_failed))


def _show(searched: "Searched") -> None:
    case, result = searched.finding.case, searched.result
    say(searched.query)
    if case.centre_mm:
        centre = ",".join(f"{mm:.1f}" for mm in case.centre_mm)
        say(f"  Nodule of {case.diameter_mm:.1f} mm at {centre}, {_ORIGINS[case.origin]}")
    rows = [["Rank", "Distance", "Label", "Basis", "Size" if case.centre_mm else "", "Case"]]
    for rank, distance, match in result.neighbours:
        label = [match.label.name, match.label.basis] if match.label else ["-", "-"]
        size = f"{match.diameter_mm:.0f} mm" if match.diameter_mm else ""
        name = match.id + (" (machine-detected)" if match.origin == "detected" else "")
        rows.append([str(rank), f"{distance:.3f}", *label, size, name])
    terminal.table(rows if result.neighbours else [["No case of another patient to compare with."]])
    for line in (f"Method: {result.method}", *result.notes):
        say(f"  {line}")
    for name, path in searched.files.items():
        say(f"  {name.title()}: {path}")
    say()


@app.command()
def label(
    context: Context,
    file: Annotated[Path, Argument(help="A CSV of diagnoses by accession or study.")],
) -> None:
    """Put diagnoses on indexed cases."""
    with working(context) as node:
        labelled = node.label(file)
    say(f"Labelled {counted(labelled.cases, 'case')}.")
    terminal.list_failures(labelled.unplaced)


@app.command()
def train(context: Context) -> None:
    """Refit each kind's model on the labelled cases."""
    with working(context) as node:
        summaries = node.train()
    for kind, summary in summaries.items():
        say(f"{kind.title()}s: {summary}")


@app.command()
def evaluate(
    context: Context,
    path: Annotated[
        Path, Argument(help="A case table, an IRMA folder, or scans with a findings.csv.")
    ],
    cubes: Annotated[
        list[Path] | None,
        Option(metavar="TABLE", help="With scans: also try to detect this table's nodules."),
    ] = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write one HTML page.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Score retrieval, segmentation or detection on labelled data."""
    from index.evaluation.page import to_html
    from index.evaluation.text import to_json, to_text

    if html and not html.parent.is_dir():
        raise typer.BadParameter(f"the folder {html.parent} does not exist", param_hint="--html")
    with working(context, scheduler) as node:
        report = node.evaluate(path, cubes or ())
    print(to_json(report) if as_json else to_text(report))
    if html:
        html.write_text(to_html(report), encoding="utf-8")


@app.command()
def export(
    context: Context,
    file: Annotated[Path, Argument(help="The CSV to write.")],
    kind: Annotated[Literal["nodule", "radiograph"], Option(help="Which cases.")] = "nodule",
) -> None:
    """Write the site's features and labels as CSV."""
    with working(context) as node:
        count = node.export(file, kind)
    say(f"Wrote {counted(count, kind)} to {file}.")


@app.command("fetch-model")
def fetch_model(
    context: Context,
    source: Annotated[
        Path | None, Option("--from", metavar="DIR", help="A copy of facebook/dinov2-small.")
    ] = None,
) -> None:
    """Get and prepare the network for the learned barcode."""
    from dicom_node.service.tasks import learning

    with working(context) as node, node.pool() as pool:
        learning.fetch_model(node.site, pool, source, node.progress)
        is_behind = node.status()["radiograph_method"] != "learned"
    later = " once the node has described its radiographs again" if is_behind else ""
    say(f"The model is ready. The learned barcode is the default{later}.")


@app.command()
def reindex(context: Context, scheduler: Scheduler = None) -> None:
    """Describe every case again from its stored piece of image."""
    from dicom_node.service.tasks import learning

    with working(context, scheduler) as node, node.pool() as pool:
        learning.reindex(node.site, pool, node.progress)
        count = sum(node.status()["cases"].values())
    say(f"Described {counted(count, 'case')} again.")
