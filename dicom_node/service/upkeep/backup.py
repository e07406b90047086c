"""Copying a data folder while the node serves, and putting such a copy back."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from dicom_node.archive.catalogue import INSTANCES, STUDIES
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.progress import Progress
from dicom_node.service.site import AUDIT, MODELS, OBJECTS, STORE, Site
from dicom_node.service.state import audit
from dicom_node.service.status import status
from index.errors import InputError
from index.files import locked, make_folder, write_whole
from index.store.database import Transaction, check_format, copy_database

_COMPLETE = "BACKUP-COMPLETE"


def held_files(txn: Transaction) -> Iterator[str]:
    yield from (instance.file for instance in INSTANCES.scan(txn) if instance.file)
    yield from (file for study in STUDIES.scan(txn) for file in study.lidc_files)


def backup(site: Site, folder: Path, progress: Progress) -> None:
    """The copy holds all that was acknowledged before it began."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder")
    if folder.resolve().is_relative_to(site.folder.resolve()):
        raise InputError("a backup must lie outside data_dir")
    site.audit.record(audit.operator(), "backup")
    with locked(site.lock_file("trash")):  # no file is deleted meanwhile
        take_arrivals(site)
        with site.database.read() as txn:
            copy_database(txn, make_folder(folder) / STORE)
            files, total = held_files(txn), INSTANCES.count(txn)
            for done, file in enumerate(files, 1):
                target = folder / OBJECTS / file
                shutil.copy(site.objects / file, make_folder(target.parent))
                progress("Copying", min(done, total), total)
    _copy_parts(site.folder, folder, AUDIT, MODELS)
    os.sync()
    write_whole(folder / _COMPLETE, b"")


def restore(site: Site, folder: Path) -> None:
    """Only into a data folder that holds nothing, so that no mistake can cost data."""
    if not (folder / _COMPLETE).is_file():
        raise InputError(f"{folder} is not a complete backup")
    check_format(folder / STORE)
    now = status(site)
    if now["serving"]:
        raise InputError("stop the node before restoring")
    if now["instances"] or any(now["cases"].values()):
        raise InputError(f"{site.folder} holds data: move it away, then restore")
    _copy_parts(folder, site.folder, OBJECTS, AUDIT, MODELS)
    os.sync()
    site.database.replace_with(folder / STORE)
    site.audit.record(audit.operator(), "restore")


def _copy_parts(source: Path, target: Path, *parts: str) -> None:
    for part in parts:
        if (source / part).is_dir():
            shutil.copytree(source / part, target / part, dirs_exist_ok=True)
