"""Labelled cases as the arrays that fitting needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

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


def patient_of(patient_id: str, case_id: str) -> str:
    """An empty patient id matches nobody, so such a case is a patient of its own."""
    return patient_id or f"case {case_id}"


@dataclass(frozen=True, eq=False)
class Lessons:
    """A row per case. Ratings and folds are targets and bookkeeping, never a model's inputs."""

    features: Matrix
    twins: Matrix  # the features of a second outline of the same nodule, or NaN
    classes: NDArray[np.intp]
    ratings: Matrix  # NaN unless a case has all eight, on the LIDC scales
    folds: NDArray[np.intp]

    @classmethod
    def of(cls, examples: Examples, twins: Matrix | None = None) -> "Lessons":
        cases, features = examples.cases, np.asarray(examples.descriptors[DESCRIPTOR], np.float32)
        ratings = np.array(
            [[case.ratings.get(name, 0) for name in RATINGS] for case in cases], np.float32
        ).reshape(-1, len(RATINGS))
        ratings[((ratings < _LIDC_SCALE[0]) | (ratings > _LIDC_SCALE[1])).any(axis=1)] = np.nan
        patients = [patient_of(case.patient_id, case.id) for case in cases]
        return cls(
            features,
            np.full_like(features, np.nan) if twins is None else twins,
            classes_of([case.label.name if case.label else "" for case in cases]).astype(np.intp),
            ratings,
            np.array([fold_of(patient, INNER_FOLDS) for patient in patients], np.intp),
        )

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Lessons":
        return Lessons(*(column[rows] for column in vars(self).values()))

    def with_twins_as_cases(self) -> "Lessons":
        paired = np.flatnonzero(~np.isnan(self.twins[:, 0]))
        rows = np.concatenate([np.arange(len(self.features)), paired])
        return replace(self[rows], features=np.concatenate([self.features, self.twins[paired]]))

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
