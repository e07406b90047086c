"""Evaluating a table of nodules: retrieval in four folds by patient, and segmentation."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from index.cases import Case
from index.errors import InputError
from index.evaluation.figures import Tile, sheet
from index.evaluation.nodule_rows import Measured, Outlines, Segmenter, measure_row
from index.evaluation.nodule_scores import retrieval_sections, score_trials
from index.evaluation.nodule_trials import DEFAULT, LONGEST, Trials, run_trials
from index.evaluation.report import Figure, Report, Table
from index.nifti import read_ct
from index.nodules.ranking.lessons import MALIGNANT, MIN_PER_CLASS, TOP
from index.tables.cases import CaseRow
from index.volume import Volume

MapRows = Callable[[Callable[[CaseRow], Measured], Sequence[CaseRow]], Iterable[Measured]]
Pair = tuple[CaseRow, Measured]

_SAMPLES = 8
_WORST, _WORST_ACROSS = 20, 5
_CAPTION_CHARACTERS = 20


def evaluate_nodules(
    rows: Sequence[CaseRow],
    *,
    segmenter: Segmenter = "learned",
    map_rows: MapRows = map,
    read_scan: Callable[[Path], Volume] = read_ct,
) -> Report:
    """`map_rows` is an ordered map. For it to use other processes, `read_scan` must pickle."""
    if not rows:
        raise InputError("the table has no nodules to evaluate")
    measure = partial(measure_row, segmenter=segmenter, read_scan=read_scan)
    pairs = list(zip(rows, map_rows(measure, rows), strict=True))
    failed = [(row, each) for row, each in pairs if each.problem]
    if not any(each.picture is not None for _, each in pairs):
        raise InputError(f"every row failed; line {failed[0][0].line}: {failed[0][1].problem}")

    usable = [(row, each) for row, each in pairs if not each.problem]
    retrieval, retrieval_scores = _retrieval(usable)
    segmentation, dice_scores = _segmentation(pairs, segmenter)
    sections = [*retrieval, *segmentation]
    if failed:
        listed = [[str(row.line), row.id, each.problem] for row, each in failed]
        note = "These rows are left out of retrieval. A refused seed scores a Dice of 0."
        sections.append(Table("Rows that failed", ["Line", "Id", "Problem"], listed, note))
    scores = {
        "kind": "nodule",
        "cases": len(usable),
        "segmenter": segmenter,
        "retrieval": retrieval_scores,
        "dice": dice_scores,
        "failures": [{"line": row.line, "id": row.id, "problem": m.problem} for row, m in failed],
    }
    return Report(f"Evaluation of {len(usable)} nodules", sections, scores)


def _retrieval(pairs: Sequence[Pair]) -> tuple[list[Table | Figure], dict[str, Any] | None]:
    cases = [
        Case(row.id, "nodule", "seed", row.patient_id, label=row.label, ratings=row.ratings)
        for row, _ in pairs
    ]
    if (trials := run_trials(cases, [each for _, each in pairs])) is None:
        reason = (
            f"too few labels: outside each fold it takes {LONGEST} cases of two classes, "
            f"with {MIN_PER_CLASS} of each from several patients"
        )
        return [Table("Retrieval", ["Not scored"], [[reason]])], None
    scores = score_trials(trials)
    return [*retrieval_sections(scores), _samples(pairs, trials)], scores


def _samples(pairs: Sequence[Pair], trials: Trials) -> Figure:
    classes = trials.lessons.classes
    decided = np.flatnonzero(classes <= MALIGNANT)

    def tile(at: int, is_hit: bool | None) -> Tile:
        row, measured = pairs[at]
        return _tile(row, measured, row.label.name if row.label else "", is_hit)

    lines = []
    for query in decided[np.linspace(0, len(decided) - 1, _SAMPLES).astype(int)]:
        matches = trials.among_decided[DEFAULT][query, :TOP]
        hits = [tile(match, bool(classes[match] == classes[query])) for match in matches]
        lines.append([tile(query, None), *hits])
    note = (
        f"Queries, evenly spaced through the table, each followed by its matches under {DEFAULT}. "
        "A match of the other class has an orange caption."
    )
    return Figure("Sample retrievals", sheet(lines), note)


def _segmentation(
    pairs: Sequence[Pair], segmenter: Segmenter
) -> tuple[list[Table | Figure], dict[str, Any] | None]:
    compared = [(row, each, each.outlines) for row, each in pairs if each.outlines]
    if not compared:
        return [], None
    groups: dict[str, Callable[[Outlines], bool]] = {
        "all": lambda _: True,
        "subsolid": lambda outlines: outlines.is_subsolid,
        "attached": lambda outlines: outlines.is_attached,
    }
    scores = {
        name: {"nodules": len(dice), "mean": float(np.mean(dice)), "median": float(np.median(dice))}
        for name, belongs in groups.items()
        if (dice := [outlines.dice for _, _, outlines in compared if belongs(outlines)])
    }
    table = Table(
        f"Dice of the {segmenter} segmenter, from the seed",
        ["Nodules", "Count", "Mean", "Median"],
        [
            [name, str(each["nodules"]), f"{each['mean']:.3f}", f"{each['median']:.3f}"]
            for name, each in scores.items()
        ],
        "Subsolid: a texture rating under 4 or, without one, a median under -450 HU. "
        "Attached: solid tissue fills a tenth of the layer 1 to 3 mm around the mask.",
    )
    worst = [
        _tile(row, each, f"Dice {outlines.dice:.2f}", None, outlines.in_picture)
        for row, each, outlines in sorted(compared, key=lambda entry: entry[2].dice)[:_WORST]
    ]
    lines = [worst[at : at + _WORST_ACROSS] for at in range(0, len(worst), _WORST_ACROSS)]
    note = "The table's mask is yellow, and the segmenter's is blue."
    return [table, Figure("The worst outlines", sheet(lines), note)], scores


def _tile(
    row: CaseRow, measured: Measured, remark: str, is_hit: bool | None, masks: Sequence[Any] = ()
) -> Tile:
    assert measured.picture is not None
    caption = f"{row.id[-_CAPTION_CHARACTERS:]}\n{remark[:_CAPTION_CHARACTERS]}"
    return Tile(measured.picture, caption, is_hit, masks)
