"""Refitting on a site's labels, and the trial that the new model must pass."""

from math import sqrt

import numpy as np
from msgspec.structs import replace

from index.evaluation.metrics import auc
from index.kinds import Examples, Training
from index.nodules.features.names import DESCRIPTOR
from index.nodules.ranking.lessons import MALIGNANT, MIN_PER_CLASS, Lessons
from index.nodules.ranking.lookalike import LookalikeRanker
from index.nodules.ranking.lookalike_fitting import fit_lookalike
from index.nodules.ranking.model import NoduleModel
from index.nodules.ranking.paper_fitting import fit_paper
from index.reference.library import load_reference, read_library

_TIE_AUC = 0.005  # sound labels move the score by this much either way
_MIN_TO_JUDGE = 10  # site labels of each class
_BEYOND_CHANCE = 2.0  # standard errors


def refit(examples: Examples, current: NoduleModel) -> Training:
    """Both models score each case with the copy of themselves that left out its patient's fold.

    They are judged on the site's cases and on the reference library as shipped, so that wrong
    labels cannot pass by replacing the cases that would have shown them up.
    """
    if not examples.cases or not (lessons := _lessons(examples)).are_enough:
        return Training(
            None, f"too few labels: it takes {MIN_PER_CLASS} benign and {MIN_PER_CLASS} malignant"
        )
    site = lessons[np.array([not case.is_reference for case in examples.cases])].decided
    lessons = lessons[np.argsort([case.id for case in examples.cases])]  # in any order, one model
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


def _lessons(examples: Examples) -> Lessons:
    """A reference nodule, imported again or not, keeps its ratings and has a second outline."""
    library = read_library()
    row_of = {(case.id, case.patient_id): row for row, case in enumerate(library.cases)}
    cases, features = list(examples.cases), examples.descriptors[DESCRIPTOR]
    twins = np.full(features.shape, np.nan, np.float32)
    for at, case in enumerate(examples.cases):
        if (row := row_of.get((case.id, case.patient_id))) is not None:
            cases[at] = replace(case, ratings=library.cases[row].ratings | case.ratings)
            shipped = np.array([library.from_mask[row], library.from_seed[row]])
            gaps = np.abs(shipped - features[at]) / (np.abs(shipped) + np.abs(features[at]) + 1e-6)
            twins[at] = shipped[gaps.sum(axis=1).argmax()]  # the one less like its own
    return Lessons.of(Examples(cases, examples.descriptors), twins)


def _auc(ranker: LookalikeRanker, parts: list[Lessons]) -> float:
    suspicion = [ranker.held_out_suspicion(part.features, part.folds) for part in parts]
    classes = np.concatenate([part.classes for part in parts])
    return auc(np.concatenate(suspicion), classes == MALIGNANT)
