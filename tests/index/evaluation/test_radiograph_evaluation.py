import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from index.cases import Label
from index.errors import InputError
from index.evaluation.radiographs import evaluate_radiographs
from index.evaluation.report import Figure
from index.radiographs.kind import RadiographKind
from tests import films


@pytest.fixture
def kind(tmp_path):
    return RadiographKind(tmp_path)


def test_the_methods_without_a_download_reach_their_targets(kind):
    scores = evaluate_radiographs(films.rows(), kind).scores
    assert (scores["queries"], scores["default"]) == (2489, "edges")
    assert scores["methods"]["gabor-radon"]["accuracy"] >= 0.86
    assert scores["methods"]["edges"]["accuracy"] >= 0.91
    by_fold = scores["accuracy_by_fold"]
    assert np.mean(by_fold["edges"]) == pytest.approx(scores["methods"]["edges"]["accuracy"], 1e-3)
    # No constant was chosen on the last two folds.
    assert np.mean(by_fold["gabor-radon"][2:]) >= 0.86
    assert np.mean(by_fold["edges"][2:]) >= 0.91
    fractured = scores["agreement"]["fractured"]
    assert fractured["edges"] > fractured["chance within the class"] > fractured["chance"]
    right = sum(answers[name] for name, answers in scores["confusion"].items())
    assert right / 2489 == pytest.approx(scores["methods"]["edges"]["accuracy"])


def test_a_failing_row_is_listed_and_stops_nothing(kind, tmp_path):
    rows = [*films.rows()[::60], replace(films.rows()[1], image=tmp_path / "gone.png")]

    def elsewhere(function, rows):
        return map(pickle.loads(pickle.dumps(function)), rows)

    report = evaluate_radiographs(rows, kind, map_rows=elsewhere)
    assert [failure["id"] for failure in report.scores["failures"]] == [rows[-1].id]
    assert report.scores["queries"] == len(rows) - 1
    assert any(isinstance(section, Figure) for section in report.sections)
    json.dumps(report.scores, allow_nan=False)


@pytest.mark.parametrize("has_folds", [True, False])
def test_a_patient_never_answers_their_own_query(kind, has_folds):
    rng = np.random.default_rng(0)
    labels = [(row, Label(str(rng.integers(4)), "opinion")) for row in films.rows()[::50]]
    copies = [
        replace(row, id=f"{row.id}-{copy}", patient_id=row.id, label=label, ratings=ratings)
        for row, label in labels
        for copy in range(2)
        for ratings in [{"fold": rng.integers(4)} if has_folds else {}]
    ]
    methods = evaluate_radiographs(copies, kind).scores["methods"]
    assert max(scores["accuracy"] for scores in methods.values()) < 0.55


def test_a_table_without_labels_is_refused(kind):
    with pytest.raises(InputError, match="too few labels"):
        evaluate_radiographs([replace(row, label=None) for row in films.rows()], kind)
