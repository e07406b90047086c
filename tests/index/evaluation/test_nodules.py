import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from index.cases import Label
from index.errors import InputError
from index.evaluation.folds import FOLDS, fold_of
from index.evaluation.nodule_rows import Measured
from index.evaluation.nodules import evaluate_nodules
from index.evaluation.report import Figure
from index.reference.library import read_library
from index.tables.cases import CaseRow, read_case_table
from tests import needs


def as_if_elsewhere(function, rows):
    """What a process pool does to a function and its results."""
    function = pickle.loads(pickle.dumps(function))
    return [pickle.loads(pickle.dumps(function(row))) for row in rows]


def from_library(change=lambda row: row, step=3):
    """Evaluate the shipped vectors, which spares reading and segmenting the images."""
    library, rows, measured = read_library(), [], []
    for at in range(0, len(library.cases), step):
        case = library.cases[at]
        row = CaseRow(at, case.id, "nodule", Path(), case.patient_id, None, None, case.label)
        rows.append(change(replace(row, ratings=case.ratings)))
        measured.append(
            Measured(
                fold_of(case.patient_id),
                from_mask=library.from_mask[at],
                from_seed=np.tile(library.from_seed[at], (FOLDS, 1)),
                picture=np.zeros((4, 4), np.uint8),
            )
        )
    return evaluate_nodules(rows, map_rows=lambda *_: measured).scores["retrieval"]


def test_the_default_beats_the_baselines_on_unseen_patients():
    methods = from_library(step=1)["methods"]
    default = methods.pop("lookalike")
    assert default["precision_at_7"] > 0.89
    assert default["no_hit_at_7"] < 0.045
    assert default["rating_gap"] < 0.40 < min(each["rating_gap"] for each in methods.values())
    assert methods["volume alone"]["precision_at_7"] < methods["cmr, canberra"]["precision_at_7"]
    assert len(set(methods["ccbr, canberra"]["no_hit"])) == 1  # all of a list is right, or none


def test_random_labels_score_at_chance_so_no_label_leaks():
    random = np.random.default_rng(0)

    def relabel(row):
        return replace(
            row, label=Label(str(random.choice(["ill", "$well$"])), "opinion"), ratings={}
        )

    scores = from_library(relabel)
    assert scores["classes"] == ["$well$", "ill"]
    for each in scores["methods"].values():
        assert each["precision_at_7"] == pytest.approx(0.5, abs=0.1)
        assert each["rating_gap"] is None


def test_a_real_table_gives_every_section_and_lists_the_rows_that_fail():
    table = read_case_table(needs.data("nodules/cases.csv")).rows
    rows = [row for row in table if row.label.name != "indeterminate"][::11]
    rows[0] = replace(rows[0], image=Path("missing.nii"))
    rows[1] = replace(rows[1], seed_mm=(9e3, 0, 0))
    rows[2] = replace(rows[2], seed_mm=None)
    rows[3] = replace(rows[3], mask=None)
    report = evaluate_nodules(rows, map_rows=as_if_elsewhere)
    scores = json.loads(json.dumps(report.scores, allow_nan=False))
    assert [failure["id"] for failure in scores["failures"]] == [rows[0].id, rows[1].id]
    assert scores["retrieval"]["queries"] == len(rows) - 2
    assert scores["retrieval"]["kept_of_7_after_moving_the_click"] > 5
    assert scores["dice"]["all"]["nodules"] == len(rows) - 3
    assert 0.7 < scores["dice"]["all"]["mean"] < scores["dice"]["all"]["median"]
    figures = [section for section in report.sections if isinstance(section, Figure)]
    assert len(figures) == 5
    assert all(figure.png.startswith(b"\x89PNG") for figure in figures)


def test_a_small_table_still_gives_dice():
    rows = read_case_table(needs.data("cubes-native/cases.csv")).rows[:4]
    scores = evaluate_nodules(rows, segmenter="paper").scores
    assert scores["retrieval"] is None
    assert scores["dice"]["all"]["nodules"] == 4


def test_a_table_with_no_usable_row_is_an_error():
    with pytest.raises(InputError, match="no nodules"):
        evaluate_nodules([])
    with pytest.raises(InputError, match="line 2: the NIfTI file does not exist"):
        evaluate_nodules([CaseRow(2, "a", "nodule", Path("missing.nii"))])
