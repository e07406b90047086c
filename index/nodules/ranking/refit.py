"""Refitting on a site's labels, and the trial that the new model must pass."""

from math import sqrt

import numpy as np

from index.evaluation.metrics import auc
from index.kinds import Examples, Training
from index.nodules.ranking.lessons import MALIGNANT, MIN_PER_CLASS, Lessons
from index.nodules.ranking.lookalike import LookalikeRanker
from index.nodules.ranking.lookalike_fitting import fit_lookalike
from index.nodules.ranking.model import NoduleModel
from index.nodules.ranking.paper_fitting import fit_paper
from index.reference.library import load_reference

_TIE_AUC = 0.005  # sound labels move the score by this much either way
_MIN_TO_JUDGE = 10  # site labels of each class
_BEYOND_CHANCE = 2.0  # standard errors


def refit(examples: Examples, current: NoduleModel) -> Training:
    """Both models score each case with the copy of themselves that left out its patient's fold.

    They are judged on the site's cases and on the reference library as shipped, so that wrong
    labels cannot pass by replacing the cases that would have shown them up.
    """
    by_id = sorted(range(len(examples.cases)), key=lambda row: examples.cases[row].id)
    cases = [examples.cases[row] for row in by_id]
    if not cases or not (lessons := Lessons.of(_reordered(examples, by_id))).are_enough:
        return Training(
            None, f"too few labels: it takes {MIN_PER_CLASS} benign and {MIN_PER_CLASS} malignant"
        )
    site = lessons[np.array([not case.is_reference for case in cases])].decided
    trial = [site, Lessons.of(load_reference()).decided]
    candidate = fit_lookalike(lessons)
    new, old = _auc(candidate, trial), _auc(current.lookalike, trial)
    scores = (
        f"cross-validated AUC {new:.3f} against {old:.3f} for the current model, on "
        f"{len(site.classes)} site and {len(trial[1].classes)} reference nodules"
    )
    if new < old - _TIE_AUC:
        return Training(None, f"the refit is worse: {scores}")
    counts = np.bincount(site.classes, minlength=2)
    if counts.min() >= _MIN_TO_JUDGE:
        on_site = _auc(candidate, [site])
        if on_site < 0.5 + _BEYOND_CHANCE * sqrt((counts.sum() + 1) / (12 * counts.prod())):
            return Training(
                None, f"the refit is no better than chance on the site's labels (AUC {on_site:.3f})"
            )
    return Training(NoduleModel(candidate, fit_paper(lessons)), scores)


def _reordered(examples: Examples, rows: list[int]) -> Examples:
    return Examples(
        [examples.cases[row] for row in rows],
        {name: matrix[rows] for name, matrix in examples.descriptors.items()},
    )


def _auc(ranker: LookalikeRanker, parts: list[Lessons]) -> float:
    suspicion = [ranker.held_out_suspicion(part.features, part.folds) for part in parts]
    classes = np.concatenate([part.classes for part in parts])
    return auc(np.concatenate(suspicion), classes == MALIGNANT)
