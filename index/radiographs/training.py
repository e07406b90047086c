"""Fitting the class stages, and deciding whether they replace the current ones."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.cases import Case
from index.evaluation.folds import fold_of
from index.kinds import Examples, Training
from index.learning.svm import fit_duels, rbf_kernel, votes
from index.radiographs.methods import METHODS
from index.radiographs.model import RadiographModel
from index.radiographs.stage import GAMMA, Stage

MAX_EXAMPLES = 6000  # the kernel matrix, and so the memory, grows with the square of this
MAX_CLASSES = 200
MIN_PER_CLASS = 4
COST = 5.0
FOLDS = 5
TOLERANCE = 1.0  # standard errors by which a model may trail and still count as no worse


def train(examples: Examples, current: RadiographModel) -> Training:
    rows = choose_examples(examples.cases)
    cases = [examples.cases[row] for row in rows]
    labels = np.array([case.label.name for case in cases if case.label])
    names = {method: current.descriptors[method] for method in METHODS}
    methods = [method for method in METHODS if names[method] in examples.descriptors]
    if len(set(labels)) < 2 or not methods:
        return Training(None, f"too few labels: it takes 2 classes of {MIN_PER_CLASS} radiographs")

    keys = np.array([_key(case) for case in cases], np.uint64)
    folds = _folds(cases)
    stages = dict(current.stages)
    scores = []
    for method in methods:
        values = examples.descriptors[names[method]][rows]
        stage, neighbours = _fit_stage(values, labels, keys, folds)
        right = stage.classes[stage.held_out_answers] == labels
        if method == methods[0]:
            old = current.stages.get(names[method])
            was_right = (_fair_answers(old, values, keys) if old else labels[neighbours]) == labels
            if _is_worse(right, was_right):
                figures = f"{right.mean():.1%} against {was_right.mean():.1%}"
                return Training(None, f"the new model is worse: {figures} on held-out radiographs")
        stages[names[method]] = stage
        scores.append(f"{method} {right.mean():.1%}")
    size = f"{len(cases)} radiographs in {len(set(labels))} classes"
    summary = f"{size}; held-out accuracy: {', '.join(scores)}"
    return Training(RadiographModel(current.descriptors, stages), summary)


def choose_examples(cases: Sequence[Case]) -> list[int]:
    """The cases to learn from: of large enough classes, and evenly if there are too many."""
    counts = Counter(case.label.name for case in cases if case.label)
    classes = {name for name, count in counts.most_common(MAX_CLASSES) if count >= MIN_PER_CLASS}
    taken: Counter[str] = Counter()
    turns = []
    for row in np.random.default_rng(0).permutation(len(cases)).tolist():
        if (label := cases[row].label) and label.name in classes:
            taken[label.name] += 1
            turns.append((taken[label.name], row))
    return sorted(row for _, row in sorted(turns)[:MAX_EXAMPLES])


def _folds(cases: Sequence[Case]) -> NDArray[np.intp]:
    """By patient, unless one id covers most cases, as after a careless anonymisation."""
    folds = np.array([fold_of(case.patient_id or case.id, FOLDS) for case in cases])
    if np.bincount(folds).max() > 0.8 * len(cases):
        return np.array([fold_of(case.id, FOLDS) for case in cases])
    return folds


def _key(case: Case) -> int:
    return int.from_bytes(hashlib.sha256(case.id.encode()).digest()[:8])


def _fit_stage(
    values: NDArray[Any], labels: NDArray[np.str_], keys: NDArray[np.uint64], folds: NDArray[Any]
) -> tuple[Stage, NDArray[np.intp]]:
    """The stage, and each example's nearest neighbour in the other folds."""
    classes, numbers = np.unique(labels, return_inverse=True)
    scaled = values.astype(np.float32)
    centre, variance = scaled.mean(axis=0), scaled.var(axis=0)
    # The floor keeps a value that hardly varies here from swamping the rest in a query.
    spread = np.sqrt((variance + 0.1 * variance.mean() + 1e-12) * len(variance))
    scaled = (scaled - centre) / spread
    kernel = rbf_kernel(scaled, scaled, GAMMA)

    answers, neighbours = np.zeros((2, len(labels)), np.intp)
    for fold in np.unique(folds):
        held_out, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        if len(present := np.unique(numbers[rest])) > 1:
            supports, duels = fit_duels(kernel[np.ix_(rest, rest)], numbers[rest], COST)
            likeness = kernel[np.ix_(held_out, rest)]
            answers[held_out] = present[votes(duels.margins(likeness[:, supports])).argmax(axis=1)]
            neighbours[held_out] = rest[likeness.argmax(axis=1)]
    supports, duels = fit_duels(kernel, numbers, COST)
    return Stage(classes, centre, spread, values[supports], duels, keys, answers), neighbours


def _fair_answers(stage: Stage, values: NDArray[Any], keys: NDArray[np.uint64]) -> NDArray[np.str_]:
    """The stage's class for each case, as it was answered before the stage had seen that case."""
    answers = stage.svm.predict(stage.scaled(values))
    _, seen, record = np.intersect1d(keys, stage.example_keys, return_indices=True)
    answers[seen] = stage.held_out_answers[record]
    return stage.classes[answers]


def _is_worse(right: NDArray[np.bool_], was_right: NDArray[np.bool_]) -> bool:
    """McNemar's test, on the cases that only one of the two models gets right."""
    lost, gained = np.count_nonzero(was_right & ~right), np.count_nonzero(right & ~was_right)
    return bool(lost - gained > TOLERANCE * np.sqrt(lost + gained))
