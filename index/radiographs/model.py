"""Ranking radiographs: an SVM weighs the classes, and barcodes find the nearest cases."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.errors import InputError
from index.kinds import Descriptors, Ranking
from index.learning.svm import votes
from index.radiographs import gabor_radon
from index.radiographs.methods import LEARNED, METHODS, PAPER
from index.radiographs.stage import FIRST_CLASS, UNLABELLED, Stage
from index.search.library import Hit, Library, Space

UNTRAINED = "untrained"
SHORTLIST = 128  # the fewest barcodes whose cases are compared exactly
DOUBT_WEIGHT = 1.0  # of the squared margin by which a class trails, so that near ties hardly count
TWIN_SHARE = 0.05  # barcodes that differ in fewer of their bits show one picture


@dataclass(frozen=True, eq=False)
class RadiographModel:
    descriptors: Mapping[str, str]  # the descriptor's name for each method
    stages: Mapping[str, Stage]  # by descriptor name

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256()
        for name, stage in sorted(self.stages.items()):
            digest.update(repr((name, stage.classes.tolist())).encode())
            digest.update(stage.centre.tobytes() + stage.duels.weights.tobytes())
        return digest.hexdigest()[:12] if self.stages else UNTRAINED

    def rank(
        self,
        query: Descriptors,
        library: Library,
        k: int,
        method: str | None = None,
        distance: str | None = None,
    ) -> Ranking:
        if distance:
            raise InputError("a distance can be chosen for nodules only, not radiographs")
        method = method or self._best_method(query, library)
        name = self._descriptor(method, query)
        stage = self.stages.get(name)
        space = Space(f"{name}-{self.version}", name, partial(_project, method, stage))
        search = _search_within_class if method == PAPER else _search_and_rerank
        hits = search(query[name][None], library, space, stage, k)
        notes = []
        if not stage:
            how = "barcode" if method == PAPER else "likeness"
            notes.append(f"Searched by {how} alone: no classifier is trained for this method.")
        if not library.covers(name):
            notes.append("Cases that are still being described for this method were left out.")
        return Ranking(sorted(hits, key=lambda hit: (hit.distance, hit.row))[:k], method, notes)

    def _best_method(self, query: Descriptors, library: Library) -> str:
        possible = [method for method in METHODS if self.descriptors[method] in query]
        covered = (method for method in possible if library.covers(self.descriptors[method]))
        return next(covered, possible[-1] if possible else PAPER)

    def _descriptor(self, method: str, query: Descriptors) -> str:
        if method not in METHODS:
            raise InputError(f"no radiograph method {method}: use {', '.join(METHODS)}")
        if self.descriptors[method] in query:
            return self.descriptors[method]
        if method == LEARNED:
            raise InputError("no learned barcode yet: run fetch-model, then let it reindex")
        raise InputError(f"the case is not yet described for {method}")

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {
            f"{name}/{part}": array
            for name, stage in self.stages.items()
            for part, array in stage.to_arrays().items()
        }
        stream = io.BytesIO()
        np.savez(stream, allow_pickle=False, **arrays)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes, descriptors: Mapping[str, str]) -> "RadiographModel":
        """Stages fitted to other descriptors than today's are dropped."""
        parts: dict[str, dict[str, NDArray[Any]]] = defaultdict(dict)
        with np.load(io.BytesIO(stored)) as arrays:
            for key in arrays:
                name, part = key.split("/")
                if name in descriptors.values():
                    parts[name][part] = arrays[key]
        return cls(descriptors, {name: Stage.from_arrays(parts[name]) for name in parts})


def _project(
    method: str, stage: Stage | None, descriptors: NDArray[Any], labels: Sequence[str]
) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    if method == PAPER:
        barcodes = gabor_radon.barcodes(descriptors)
    else:
        barcodes = np.packbits(descriptors > (stage.centre if stage else 0), axis=1)
    return barcodes, stage.groups(labels) if stage else np.zeros(len(barcodes), np.uint16)


def _search_within_class(
    query: NDArray[Any], library: Library, space: Space, stage: Stage | None, k: int
) -> list[Hit]:
    """The paper's search. A distance is the share of differing bits, plus 1 for each class that
    the SVM prefers to the case's own."""
    barcode = gabor_radon.barcodes(query)[0]
    bits = 8 * len(barcode)
    nearest = library.nearest(space, "hamming", barcode, k)
    plain = [hit._replace(distance=hit.distance / bits) for hit in nearest]
    if not stage:
        return plain
    wins = votes(stage.svm.margins(stage.scaled(query)))[0]
    places = np.pad(np.argsort(np.argsort(-wins, kind="stable")), (FIRST_CLASS, 0))
    shortlist = library.nearest(space, "hamming", barcode, _length(k), offset=places * float(bits))
    groups = _classified(shortlist, library, space, stage)
    hits = {
        hit.row: Hit(hit.row, hit.distance / bits + float(places[group] - places[hit.group]), group)
        for hit, group in zip(shortlist, groups, strict=True)
    }
    twins = {hit.row: hit for hit in plain if hit.distance < TWIN_SHARE}
    return list((hits | twins).values())


def _search_and_rerank(
    query: NDArray[Any], library: Library, space: Space, stage: Stage | None, k: int
) -> list[Hit]:
    """A distance is the Euclidean one, stretched by the SVM's doubt about the case's class. So a
    copy of the query comes first whatever its label."""
    barcode = space.project(query, [""])[0][0]
    stretch = np.ones(FIRST_CLASS)
    if stage:
        margins = stage.svm.margins(stage.scaled(query))[0]
        np.fill_diagonal(margins, np.inf)
        worst = margins.min(axis=1)
        stretch = np.append(stretch, 1 + DOUBT_WEIGHT * (worst.max() - worst) ** 2)
    shortlist = library.nearest(space, "hamming", barcode, _length(k), scale=stretch)
    if not (rows := [hit.row for hit in shortlist]):
        return []
    gaps = library.descriptors(space.descriptor, rows).astype(np.float32)
    gaps -= query.astype(np.float32)
    gaps /= stage.spread if stage else 1
    groups = _classified(shortlist, library, space, stage) if stage else [UNLABELLED] * len(rows)
    distances = np.sqrt(np.vecdot(gaps, gaps)) * stretch[groups]
    return list(map(Hit, rows, distances.tolist(), groups))


def _length(k: int) -> int:
    return max(SHORTLIST, 2 * k)


def _classified(hits: Sequence[Hit], library: Library, space: Space, stage: Stage) -> list[int]:
    """Each hit's group, with the SVM's class for those without a label.

    Classifying a shortlist for each query is far cheaper than an archive for each new model.
    """
    groups = np.array([hit.group for hit in hits], np.intp)
    if rows := [hit.row for hit in hits if hit.group == UNLABELLED]:
        scaled = stage.scaled(library.descriptors(space.descriptor, rows))
        groups[groups == UNLABELLED] = FIRST_CLASS + stage.svm.predict(scaled)
    return groups.tolist()
