"""Evaluating a table of labelled radiographs, in folds that never split a patient."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from index.errors import InputError
from index.evaluation.folds import fold_of
from index.evaluation.radiograph_scores import report_trials
from index.evaluation.radiograph_trials import MapRows, ReadPiece, describe_rows, run_trials
from index.evaluation.report import Report
from index.radiographs.kind import RadiographKind
from index.radiographs.picture import read_picture
from index.tables.cases import CaseRow

MAX_FOLDS = 20


def evaluate_radiographs(
    rows: Sequence[CaseRow],
    kind: RadiographKind,
    *,
    map_rows: MapRows = map,
    read_piece: ReadPiece = read_picture,
) -> Report:
    """Rows without a label are left out, since a match with one is neither right nor wrong.

    `map_rows` is an ordered map. For it to use other processes, `read_piece` must pickle.
    """
    labelled = [row for row in rows if row.label]
    _held_out(labelled)  # refuses before the slow part
    described = describe_rows(labelled, kind, read_piece, map_rows)
    trials = run_trials(described, kind, _held_out(described.rows))
    return report_trials(described, trials, read_piece)


def _held_out(rows: Sequence[CaseRow]) -> list[NDArray[np.bool_]]:
    """By the `fold` column if every row has one. A patient stays in the fold of their first row."""
    is_given = all("fold" in row.ratings for row in rows)
    first: dict[str, float] = {}
    folds = []
    for row in rows:
        fold = row.ratings["fold"] if is_given else fold_of(row.patient_id or row.id)
        folds.append(first.setdefault(row.patient_id, fold) if row.patient_id else fold)
    names = sorted(set(folds))
    if len(names) < 2:
        raise InputError("too few labels: evaluating takes labelled radiographs in two folds")
    if len(names) > MAX_FOLDS:
        raise InputError(f"the fold column has {len(names)} values, and {MAX_FOLDS} is the most")
    return [np.array(folds) == name for name in names]
