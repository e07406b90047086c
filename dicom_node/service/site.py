"""One data folder, opened. Any number of processes may have the same one open."""

import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dicom_node.archive import catalogue
from dicom_node.archive.spool import Spool
from dicom_node.config import Config
from dicom_node.service.state import aliases, history, jobs, problems
from dicom_node.service.state.audit import Audit
from index.errors import InputError
from index.files import is_locked, make_folder
from index.store import cases
from index.store.database import Database

if TYPE_CHECKING:
    from dicom_node.service.models import Models

TABLES = [
    name for part in (cases, catalogue, aliases, history, jobs, problems) for name in part.TABLES
]
STORE, OBJECTS, SPOOL, AUDIT, MODELS = "store", "objects", "spool", "audit", "models"


class Site:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = config.data_dir.absolute()
        try:
            self.database = Database(self.folder / STORE, TABLES)
            self.objects = make_folder(self.folder / OBJECTS)
            self.audit = Audit(self.folder / AUDIT)
            make_folder(self.folder / "locks")
        except OSError as error:
            raise InputError(f"cannot use data_dir {self.folder}: {error.strerror}") from None
        self.aliases = aliases.Aliases(self.database)
        self.model_dir = self.folder / MODELS
        self.spool = Spool(
            self.folder / SPOOL,
            max_object_bytes=config.intake.max_object_mb << 20,
            min_free_bytes=int(config.retention.min_free_gb * 1e9),
        )

    def lock_file(self, name: str) -> Path:
        return self.folder / "locks" / name

    def is_serving(self) -> bool:
        return is_locked(self.lock_file("serve"))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def is_disk_full(self) -> bool:
        return self.free_bytes() < self.spool.min_free_bytes

    @cached_property
    def models(self) -> "Models":
        from dicom_node.service.models import Models  # slow to import, and `status` does without

        return Models(self.config, self.model_dir)
