"""All the ways to rank nodules, fitted together and stored as one."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from index.errors import InputError
from index.kinds import Descriptors, Ranking
from index.learning.packing import pack, unpack
from index.nodules.features.names import DESCRIPTOR
from index.nodules.methods import DISTANCES, METHODS
from index.nodules.ranking.lessons import Lessons
from index.nodules.ranking.lookalike import LookalikeRanker
from index.nodules.ranking.lookalike_fitting import fit_lookalike
from index.nodules.ranking.paper import PaperRanker
from index.nodules.ranking.paper_fitting import fit_paper
from index.search.library import Library

HEADER = f"nodule-model-2 {DESCRIPTOR}\n".encode()
"""Starts a stored model. The number rises when the fields or their meaning change."""


@dataclass(frozen=True, eq=False)
class NoduleModel:
    lookalike: LookalikeRanker
    paper: PaperRanker

    @classmethod
    def fit(cls, lessons: Lessons) -> "NoduleModel":
        return cls(fit_lookalike(lessons), fit_paper(lessons))

    @classmethod
    def from_bytes(cls, stored: bytes) -> "NoduleModel":
        return unpack(stored.removeprefix(HEADER), cls)

    def to_bytes(self) -> bytes:
        return HEADER + pack(self)

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    def rank(
        self,
        query: Descriptors,
        library: Library,
        k: int,
        method: str | None = None,
        distance: str | None = None,
    ) -> Ranking:
        """The default distance is city block, and for the paper's methods its own, Canberra."""
        method = method or METHODS[0]
        if method not in METHODS:
            raise InputError(f"method for a nodule must be one of {', '.join(METHODS)}")
        distance = distance or ("cityblock" if method == METHODS[0] else "canberra")
        metric = next((each for each in DISTANCES if each == distance), None)
        if metric is None:
            raise InputError(f"distance must be one of {', '.join(DISTANCES)}")
        features = np.asarray(query[DESCRIPTOR], np.float32).reshape(1, -1)
        if method == METHODS[0]:
            hits, notes = self.lookalike.rank(self.version, features, library, k, metric)
            return Ranking(hits, method, notes)
        return Ranking(self.paper.rank(self.version, features, library, k, method, metric), method)
