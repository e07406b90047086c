"""Scoring the product on labelled data. It reads the data given, and not the site's index."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dicom_node.service.pipeline.mapping import in_order
from dicom_node.service.pipeline.workers import Pool
from dicom_node.service.progress import Progress
from dicom_node.service.site import Site
from dicom_node.service.tasks import inputs
from index.errors import InputError
from index.evaluation.report import Report, Table

if TYPE_CHECKING:
    from index.nodules.detect import Detection

FINDINGS = "findings.csv"
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def evaluate(
    site: Site, pool: Pool, path: Path, cubes: Sequence[Path], progress: Progress
) -> Report:
    """`path` is a case table, an IRMA folder, or a folder of scans with a `findings.csv`."""

    def map_rows(function: Callable[[Any], Any], rows: Iterable[Any]) -> Iterator[Any]:
        rows = list(rows)
        for done, (_, result) in enumerate(in_order(pool, function, rows), 1):
            if isinstance(result, InputError):
                raise result
            yield result
            progress("Evaluating", done, len(rows))

    inputs.require(path)
    if path.name == FINDINGS or (path / FINDINGS).is_file():
        return _evaluate_detection(path if path.is_dir() else path.parent, cubes, map_rows)
    if cubes:
        raise InputError(f"--cubes goes with a folder of scans that has a {FINDINGS}")
    if not path.is_dir():
        return _evaluate_table(site, path, map_rows)
    from index.evaluation import irma

    if not irma.is_irma_folder(path):
        raise InputError(f"{path} has no {FINDINGS} and is no IRMA folder: give a case table")
    return irma.evaluate_irma(path, site.models.radiographs, map_rows=map_rows)


def _evaluate_table(site: Site, path: Path, map_rows: Mapper) -> Report:
    table = inputs.read_table(path)
    kinds = {row.kind for row in table.rows}
    if not kinds:
        raise InputError("line {}: {}".format(*table.failures[0]))
    if len(kinds) > 1:
        raise InputError(f"{path} mixes nodules and radiographs: evaluate each on its own")
    if kinds == {"nodule"}:
        from index.evaluation.nodules import evaluate_nodules

        segmenter = site.config.analysis.segmenter
        report = evaluate_nodules(table.rows, segmenter=segmenter, map_rows=map_rows)
    else:
        from dicom_node.analysis.radiographs import piece_of
        from index.evaluation.radiographs import evaluate_radiographs

        kind = site.models.radiographs
        report = evaluate_radiographs(table.rows, kind, map_rows=map_rows, read_piece=piece_of)
    if not table.failures:
        return report
    unread = [[str(line), message] for line, message in table.failures]
    return replace(
        report,
        sections=[
            *report.sections,
            Table("Rows that could not be read", ["Line", "Cause"], unread),
        ],
        scores={**report.scores, "unread_rows": unread},
    )


def _evaluate_detection(folder: Path, cubes: Sequence[Path], map_rows: Mapper) -> Report:
    from index.evaluation import detection

    truth = detection.read_truth(folder / FINDINGS)
    patients = sorted({row.patient_id for row in truth})
    if missing := [patient for patient in patients if not (folder / patient).is_dir()]:
        raise InputError(f"{FINDINGS} names {missing[0]}, but {folder} has no folder of that name")
    found = map_rows(_detect_in_folder, [folder / patient for patient in patients])
    by_patient = dict(zip(patients, found, strict=True))
    rows = [row for table in cubes for row in inputs.read_table(table).rows]
    return detection.score_detections(
        by_patient, truth, list(map_rows(detection.detect_in_cube, rows))
    )


def _detect_in_folder(folder: Path) -> "list[Detection]":
    from dicom_node.imaging.ct import read_folder
    from index.evaluation.detection import detect_unseen

    return detect_unseen(folder.name, read_folder(folder))
