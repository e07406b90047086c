"""The kinds of case as this site has configured them, and the model in use for each."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dicom_node.config import Config
from index.cases import KindName
from index.kinds import Kind, Model
from index.store.cases import CASES, StoredModel
from index.store.database import Transaction

if TYPE_CHECKING:
    from index.radiographs.kind import RadiographKind
    from index.store.library import Reference


class Models:
    """Imports each kind when it is first needed, since a command often needs only one."""

    def __init__(self, config: Config, model_dir: Path) -> None:
        self._config, self._model_dir = config, model_dir
        self._loaded: dict[KindName, tuple[StoredModel | None, Sequence[str], Model]] = {}

    def kind(self, name: KindName) -> Kind:
        return self._nodules if name == "nodule" else self.radiographs

    def active(self, txn: Transaction, name: KindName) -> Model:
        """Looks at the store each time, so a running node takes up a new model at once."""
        kind, stored = self.kind(name), CASES[name].model(txn)
        loaded = self._loaded.get(name)
        if loaded is None or loaded[:2] != (stored, kind.descriptor_names):
            model = kind.load(CASES[name].model_state(txn))
            loaded = self._loaded[name] = stored, kind.descriptor_names, model
        return loaded[2]

    def reference(self, name: KindName) -> "Reference | None":
        wanted = name == "nodule" and self._config.search.reference_library
        return self._reference if wanted else None

    @cached_property
    def radiographs(self) -> "RadiographKind":
        from index.radiographs.kind import RadiographKind

        bank = self._config.radiographs
        return RadiographKind(self._model_dir, bank.scales, bank.orientations, bank.angles)

    @cached_property
    def _nodules(self) -> Kind:
        from index.nodules.kind import NoduleKind

        return NoduleKind()

    @cached_property
    def _reference(self) -> "Reference":
        from index.reference.library import load_reference
        from index.search.memory import MemoryLibrary
        from index.store.library import Reference

        return Reference(MemoryLibrary(load_reference()))
