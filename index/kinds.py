"""The protocol behind which nodules and radiographs look alike: describe, train, rank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from index.cases import Case, KindName
from index.search.library import Hit, Library

Descriptors = Mapping[str, NDArray[Any]]
"""Vectors by name. A name holds its version and settings, so unlike ones never meet."""


@dataclass(frozen=True)
class Examples:
    """Cases and their descriptors, each as a matrix with one row per case."""

    cases: Sequence[Case]
    descriptors: Descriptors


@dataclass(frozen=True)
class Ranking:
    hits: Sequence[Hit]  # best first, and distances never fall
    method: str
    notes: Sequence[str] = ()  # what a reader must know, such as "searched by barcode alone"


class Model(Protocol):
    @property
    def version(self) -> str:
        """Changes whenever the fitted state does."""

    def rank(
        self,
        query: Descriptors,
        library: Library,
        k: int,
        method: str | None = None,
        distance: str | None = None,
    ) -> Ranking:
        """With no method, use the best one whose descriptors the library covers."""

    def to_bytes(self) -> bytes: ...


@dataclass(frozen=True)
class Training:
    model: Model | None  # None when there were too few labels, or the new model was worse
    summary: str  # one line that gives the reason and the scores


class Kind(Protocol):
    @property
    def name(self) -> KindName: ...

    @property
    def descriptor_names(self) -> Sequence[str]:
        """What `describe` can compute now."""

    @property
    def max_examples(self) -> int:
        """The most cases that `train` wants; callers sample down to it, evenly by label."""

    def describe(self, piece: bytes, names: Sequence[str] | None = None) -> Descriptors:
        """Descriptors from the stored piece of image: all of them, or those named."""

    def load(self, stored: bytes | None) -> Model:
        """The stored model, or the built-in one if there is none for today's descriptors."""

    def train(self, examples: Examples, current: Model) -> Training: ...
