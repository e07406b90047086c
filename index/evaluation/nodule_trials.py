"""Every nodule asks the other folds for its matches, under every method."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from index.cases import Case, Label
from index.evaluation.folds import FOLDS
from index.evaluation.nodule_rows import Measured
from index.kinds import Examples
from index.learning.scaling import Matrix
from index.nodules.features.names import DESCRIPTOR, NAMES
from index.nodules.methods import DISTANCES, METHODS
from index.nodules.ranking.lessons import (
    CLASSES,
    INDETERMINATE,
    MALIGNANT,
    TOP,
    Lessons,
    patient_of,
)
from index.nodules.ranking.model import NoduleModel
from index.search.library import Hit, Library, Space
from index.search.memory import MemoryLibrary

LONGEST = 15
DEFAULT, VOLUME = METHODS[0], "volume alone"

Search = Callable[[Matrix, Library, int], Sequence[Hit]]

_PAPER = {
    f"{method}, {distance}": (method, distance) for method in METHODS[1:] for distance in DISTANCES
}
_VOLUME_AT = NAMES.index("volume")


@dataclass(frozen=True, eq=False)
class Trials:
    """Matches are row numbers of the cases, with a row of matches for each query."""

    class_names: tuple[str, str]
    lessons: Lessons
    among_decided: dict[str, NDArray[np.intp]]  # by method; only queries of the two classes count
    among_all: dict[str, NDArray[np.intp]]
    among_unseen: dict[int, list[int]]  # by query: the default's matches in its own fold
    kept_after_move: NDArray[np.float64]  # of the default's 7; NaN for a row without a seed


def run_trials(cases: Sequence[Case], measured: Sequence[Measured]) -> Trials | None:
    """None when some fold would have too few labelled cases to learn from and to search."""
    if not (class_names := _two_classes(cases)):
        return None
    cases = [_renamed(case, class_names) for case in cases]
    folds = np.array([each.fold for each in measured])
    queries = np.array(
        [
            each.from_mask if each.from_seed is None else each.from_seed[each.fold]
            for each in measured
        ]
    )
    whole = Lessons.of(Examples(cases, {DESCRIPTOR: queries}))
    for rest in (whole[folds != fold].decided for fold in range(FOLDS)):
        if len(rest.classes) < LONGEST or not rest.are_enough:
            return None

    names, decided = [DEFAULT, VOLUME, *_PAPER], whole.classes <= MALIGNANT
    patients = np.array([patient_of(case.patient_id, case.id) for case in cases])
    trials = Trials(
        class_names,
        whole,
        {name: np.zeros((len(cases), LONGEST), np.intp) for name in names},
        {name: np.zeros((len(cases), TOP), np.intp) for name in names},
        {},
        np.full(len(cases), np.nan),
    )
    for fold in np.unique(folds):
        features, twins = np.array([_as_stored(each, fold) for each in measured]).swapaxes(0, 1)
        examples, known = Examples(cases, {DESCRIPTOR: features}), folds != fold
        searches = _searches(NoduleModel.fit(Lessons.of(examples, twins)[known]))
        everyone = MemoryLibrary(examples).only(known)
        two_classes = everyone.only(known & decided)
        for row in np.flatnonzero(~known).tolist():
            for name, search in searches.items():
                trials.among_all[name][row] = _rows(search(queries[row], everyone, TOP))
                if decided[row]:
                    hits = search(queries[row], two_classes, LONGEST)
                    trials.among_decided[name][row] = _rows(hits)
            unseen = everyone.only(~known & (patients != patients[row]))
            trials.among_unseen[row] = _rows(searches[DEFAULT](queries[row], unseen, TOP))
            if (moved := measured[row].from_moved_seed) is not None:
                after = [] if np.isnan(moved[0]) else _rows(searches[DEFAULT](moved, everyone, TOP))
                trials.kept_after_move[row] = np.isin(trials.among_all[DEFAULT][row], after).sum()
    return trials


def _two_classes(cases: Sequence[Case]) -> tuple[str, str] | None:
    """Benign and malignant, or in a table with other labels, its two commonest."""
    counts = Counter(case.label.name for case in cases if case.label)
    del counts[CLASSES[INDETERMINATE]]
    if CLASSES[0] in counts and CLASSES[1] in counts:
        return CLASSES[0], CLASSES[1]
    names = sorted(name for name, _ in counts.most_common(2))
    return (names[0], names[1]) if len(names) == 2 else None


def _renamed(case: Case, class_names: tuple[str, str]) -> Case:
    """The models know the two classes as benign and malignant."""
    if case.label is None or case.label.name == CLASSES[INDETERMINATE]:
        return case
    name = dict(zip(class_names, CLASSES, strict=False)).get(case.label.name, "other")
    return replace(case, label=Label(name, case.label.basis))


def _as_stored(measured: Measured, fold: int) -> tuple[Matrix, Matrix]:
    """A case as `import` keeps it, where a mask wins over a seed, and its second outline."""
    missing = np.full(len(NAMES), np.nan, np.float32)
    from_seed = missing if measured.from_seed is None else measured.from_seed[fold]
    if measured.from_mask is not None:
        return measured.from_mask, from_seed
    assert measured.from_seed is not None
    return measured.from_seed[measured.fold] if np.isnan(from_seed[0]) else from_seed, missing


def _searches(model: NoduleModel) -> dict[str, Search]:
    def ranked(
        choice: tuple[str | None, str | None], query: Matrix, library: Library, k: int
    ) -> Sequence[Hit]:
        return model.rank({DESCRIPTOR: query}, library, k, *choice).hits

    return {
        DEFAULT: partial(ranked, (None, None)),
        VOLUME: _by_volume,
        **{name: partial(ranked, choice) for name, choice in _PAPER.items()},
    }


def _by_volume(query: Matrix, library: Library, k: int) -> Sequence[Hit]:
    def project(features: Matrix, labels: Sequence[str]) -> tuple[Matrix, NDArray[np.uint16]]:
        return np.log(features[:, [_VOLUME_AT]]), np.zeros(len(features), np.uint16)

    space = Space("volume", DESCRIPTOR, project)
    return library.nearest(space, "cityblock", np.log(query[[_VOLUME_AT]]), k)


def _rows(hits: Sequence[Hit]) -> list[int]:
    return [hit.row for hit in hits]
