"""Labelled cases as the arrays that fitting needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from index.cases import Case
from index.evaluation.folds import fold_of
from index.kinds import Examples
from index.learning.scaling import Matrix
from index.nodules.features.names import DESCRIPTOR

BENIGN, MALIGNANT, INDETERMINATE, OTHER = range(4)
CLASSES = ("benign", "malignant", "indeterminate")
RATINGS = (
    *("subtlety", "calcification", "sphericity", "margin"),
    *("lobulation", "spiculation", "texture", "malignancy"),
)
TOP = 7  # the list's length that choices are made for, as in the paper
INNER_FOLDS = 5  # shares no factor with the four folds of an evaluation
MIN_PER_CLASS = 5

_CLASS_OF = {name: number for number, name in enumerate(CLASSES)}
_LIDC_SCALE = (1, 6)


def classes_of(labels: Sequence[str]) -> NDArray[np.uint16]:
    return np.fromiter((_CLASS_OF.get(label, OTHER) for label in labels), np.uint16, len(labels))


def patient_of(case: Case) -> str:
    """An empty patient id matches nobody, so such a case is a patient of its own."""
    return case.patient_id or f"case {case.id}"


@dataclass(frozen=True, eq=False)
class Lessons:
    """A row per case. Ratings and folds are targets and bookkeeping, never a model's inputs."""

    features: Matrix
    classes: NDArray[np.intp]
    ratings: Matrix  # NaN unless a case has all eight, on the LIDC scales
    folds: NDArray[np.intp]

    @classmethod
    def of(cls, examples: Examples) -> "Lessons":
        cases = examples.cases
        ratings = np.array(
            [[case.ratings.get(name, 0) for name in RATINGS] for case in cases], np.float32
        ).reshape(-1, len(RATINGS))
        ratings[((ratings < _LIDC_SCALE[0]) | (ratings > _LIDC_SCALE[1])).any(axis=1)] = np.nan
        return cls(
            np.asarray(examples.descriptors[DESCRIPTOR], np.float32),
            classes_of([case.label.name if case.label else "" for case in cases]).astype(np.intp),
            ratings,
            np.array([fold_of(patient_of(case), INNER_FOLDS) for case in cases], np.intp),
        )

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Lessons":
        return Lessons(
            self.features[rows], self.classes[rows], self.ratings[rows], self.folds[rows]
        )

    @property
    def decided(self) -> "Lessons":
        """The benign and the malignant."""
        return self[self.classes <= MALIGNANT]

    @property
    def are_enough(self) -> bool:
        """Whether both classes have enough cases, and still have some when any fold is left out."""
        return all(
            len(folds) >= MIN_PER_CLASS and len(set(folds)) > 1
            for folds in (self.folds[self.classes == each] for each in (BENIGN, MALIGNANT))
        )
