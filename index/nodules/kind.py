"""Nodules as a kind of case."""

from collections.abc import Sequence

from index.cases import KindName
from index.kinds import Descriptors, Examples, Model, Training
from index.nodules.features.names import DESCRIPTOR
from index.nodules.nodule import Nodule
from index.nodules.ranking.model import HEADER, NoduleModel
from index.nodules.ranking.refit import refit
from index.reference.library import MODEL_FILE


class NoduleKind:
    """A piece is `Nodule.to_bytes()`, and its one descriptor is the vector of features."""

    name: KindName = "nodule"
    descriptor_names = (DESCRIPTOR,)
    max_examples = 8000

    def describe(self, piece: bytes, names: Sequence[str] | None = None) -> Descriptors:
        if names is not None and DESCRIPTOR not in names:
            return {}
        # Imported here, so that ranking an indexed case loads neither scipy nor scikit-image.
        from index.nodules.features.vector import feature_vector

        return {DESCRIPTOR: feature_vector(Nodule.from_bytes(piece))}

    def load(self, stored: bytes | None) -> NoduleModel:
        if stored is None or not stored.startswith(HEADER):
            stored = MODEL_FILE.read_bytes()
        return NoduleModel.from_bytes(stored)

    def train(self, examples: Examples, current: Model) -> Training:
        return refit(examples, self.load(current.to_bytes()))
