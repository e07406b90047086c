"""One LMDB environment that any number of threads and processes may use at once.

    FORMAT        the format version, read before anything else is touched
    current       a link to the generation in use
    1/            a generation: LMDB's files and the search views derived from them

LMDB keeps deleted values in its file, so erasing for good means copying what is left into a new
generation. Every transaction follows the link, which is how running processes move over.
"""

import os
import shutil
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import lmdb

from index.errors import InputError
from index.files import locked, make_folder, sync, write_whole

FORMAT_VERSION = 1
_MAP_BYTES = 8 << 40  # only address space, and resizing would invalidate live readers
_MAX_TABLES = 64
_RECORDS_PER_COMMIT = 2000


@dataclass(frozen=True)
class Transaction:
    """One consistent state of every table. It belongs to the thread that began it."""

    raw: lmdb.Transaction
    tables: dict[str, Any]
    folder: Path  # of the generation


class _Generation:
    def __init__(self, folder: Path, *, sync: bool = True) -> None:
        self.folder = folder
        self.tables: dict[str, Any] = {}
        self.environment = lmdb.open(
            str(folder),
            lib_version=0,
            map_size=_MAP_BYTES,
            max_dbs=_MAX_TABLES,
            max_readers=1024,
            mode=0o600,
            readahead=False,
            sync=sync,
        )

    def open_tables(self, names: Iterable[str]) -> None:
        with self.environment.begin(write=True) as raw:
            tables = {name: self.environment.open_db(name.encode(), txn=raw) for name in names}
        self.tables.update(tables)


# LMDB allows a process to open an environment once only.
_generations: weakref.WeakValueDictionary[Path, _Generation] = weakref.WeakValueDictionary()
_opening = threading.Lock()


def check_format(folder: Path) -> None:
    path = folder / "FORMAT"
    if path.exists() and (found := path.read_text().strip()) != str(FORMAT_VERSION):
        raise InputError(
            f"the store has format {found[:20]}, and this release reads format {FORMAT_VERSION}: "
            "install a newer dicom-node. Nothing was changed"
        )


class Database:
    def __init__(self, folder: Path, tables: Iterable[str]) -> None:
        check_format(folder)
        self._folder = make_folder(folder.resolve())
        self._link = str(self._folder / "current")
        self._tables = tuple(tables)
        with self._write_lock():
            if not os.path.lexists(self._link):
                _start(self._folder)
            self._generation = self._open()
            self._remove_other_generations()

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        if self._is_outdated():
            with self._write_lock():
                self._generation = self._open()
        generation = self._generation
        with generation.environment.begin() as raw:
            yield Transaction(raw, generation.tables, generation.folder)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commits durably at the end, or changes nothing. Never nest two of these."""
        with self._write_lock():
            if self._is_outdated():
                self._generation = self._open()
            generation = self._generation
            with generation.environment.begin(write=True) as raw:
                yield Transaction(raw, generation.tables, generation.folder)

    def clear_dead_readers(self) -> None:
        """A killed reader would otherwise pin old pages, and the file would grow."""
        self._generation.environment.reader_check()

    def erase_deleted(self) -> None:
        """Leave no trace of deleted values in any file. Readers go on; writers wait."""

        def fill(folder: Path) -> None:
            old = self._generation
            with old.environment.begin() as raw:
                _copy(Transaction(raw, old.tables, old.folder), folder)

        self._next_generation(fill)

    def replace_with(self, copy: Path) -> None:
        """Take over what `copy_database` wrote."""

        def fill(folder: Path) -> None:
            sync(Path(shutil.copy(copy / "1" / "data.mdb", make_folder(folder))))

        self._next_generation(fill)

    def _next_generation(self, fill: Callable[[Path], None]) -> None:
        with self._write_lock():
            self._generation = self._open()
            self._remove_other_generations()
            name = str(int(self._generation.folder.name) + 1)
            try:
                fill(self._folder / name)
                _point_at(self._folder, name)
            finally:
                self._generation = self._open()
                self._remove_other_generations()

    def _write_lock(self) -> Any:
        return locked(self._folder / "write.lock")

    def _is_outdated(self) -> bool:
        return os.readlink(self._link) != self._generation.folder.name  # noqa: PTH115 (hot path)

    def _open(self) -> _Generation:
        folder = Path(self._link).resolve()
        with _opening:
            generation = _generations.get(folder) or _Generation(folder)
            _generations[folder] = generation
        if not generation.tables.keys() >= set(self._tables):
            with generation.environment.begin() as raw:
                stored = [key.decode() for key in raw.cursor().iternext(values=False)]
            generation.open_tables({*stored, *self._tables})
            sync(folder)
        return generation

    def _remove_other_generations(self) -> None:
        for path in self._folder.iterdir():
            if path.name.isdigit() and path != self._generation.folder:
                shutil.rmtree(path)


def copy_database(txn: Transaction, folder: Path) -> None:
    """Write what the transaction sees as a new database."""
    _copy(txn, make_folder(folder) / "1")
    _start(folder)


def _start(folder: Path) -> None:
    make_folder(folder / "1")
    write_whole(folder / "FORMAT", f"{FORMAT_VERSION}\n".encode())
    _point_at(folder, "1")


def _point_at(folder: Path, name: str) -> None:
    draft = folder / "next"
    draft.unlink(missing_ok=True)
    draft.symlink_to(name)
    draft.replace(folder / "current")
    sync(folder)


def _copy(source: Transaction, folder: Path) -> None:
    """Record by record: LMDB's own copy can carry deleted keys along in its branch pages."""
    target = _Generation(make_folder(folder), sync=False)
    with target.environment as environment:
        target.open_tables(source.tables)
        for name, table in source.tables.items():
            records = iter(source.raw.cursor(table))
            while batch := list(islice(records, _RECORDS_PER_COMMIT)):
                with environment.begin(write=True) as raw:
                    raw.cursor(target.tables[name]).putmulti(batch, append=True)
        environment.sync(True)
    sync(folder)
