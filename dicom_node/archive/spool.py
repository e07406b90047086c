"""The durable inbox: one file per object, and one sync per object before it is acknowledged.

Empty `.part` files are made in batches, and one sync of the folder makes all their names durable.
A writer locks one, fills it, seals it, syncs it and renames it to `.dcm`. That rename needs no
sync: if a power cut undoes it, the seal proves the file whole and the next reader renames it again.
"""

import fcntl
import os
import secrets
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from zlib_ng import zlib_ng

from dicom_node.archive import spool_file
from dicom_node.archive.spool_file import PREAMBLE_BYTES, Seal, checksum, read_seal
from index.errors import InputError
from index.files import make_folder, sync, write_at

__all__ = ["Arrival", "Spool", "SpoolError", "checksum"]

_LARGEST_BATCH = 64
_SPACE_CHECK_BYTES = 16 << 20
_sync_data = getattr(os, "fdatasync", os.fsync)  # macOS has only the latter


class SpoolError(InputError):
    """The object was not stored: it is too large, the disk is full or a write failed."""


@dataclass(frozen=True)
class Arrival:
    path: Path
    sender: str
    instance_uid: str
    received_at: float  # seconds since the epoch
    size: int
    crc32: int


class Spool:
    """Safe to share between threads, and its folder between processes."""

    def __init__(self, folder: Path, max_object_bytes: int, min_free_bytes: int) -> None:
        self.folder = folder
        self.max_object_bytes = max_object_bytes
        self.min_free_bytes = min_free_bytes
        self._lock = threading.Lock()
        self._spares: list[Path] = []
        self._batch = 1
        self._latest_ns = 0
        weakref.finalize(self, _remove, self._spares)

    def add(
        self, sender: str, instance_uid: str, header: bytes, blocks: Iterable[bytes | memoryview]
    ) -> None:
        """Stream an object to disk. It is durable on return; on any error nothing is left."""
        if len(sender.encode()) > spool_file.MAX_SENDER_BYTES:
            raise ValueError(f"a sender's name holds {spool_file.MAX_SENDER_BYTES} bytes at most")
        try:
            with self._spare() as (path, fd):
                size, crc32 = self._fill(fd, header, blocks)
                seal = Seal(sender, instance_uid, self._now_ns(), size, crc32)
                write_at(fd, seal.encode(), 0)
                _sync_data(fd)
                _publish(path, seal)
        except OSError as error:
            raise SpoolError(f"cannot write to the spool: {error.strerror}") from None

    def add_file(self, path: Path, sender: str) -> None:
        """Copy a DICOM file. One without file meta information is given some."""
        try:
            with path.open("rb") as file:
                instance_uid, header = spool_file.identify(file)
                self.add(sender, instance_uid, header, iter(lambda: file.read(1 << 20), b""))
        except OSError as error:
            raise InputError(f"cannot read the file: {error.strerror}") from None

    def arrivals(self, limit: int | None = None) -> list[Arrival]:
        """Every whole object that has not been taken, oldest first, or the first `limit`."""
        for path in self._files(".part"):
            with suppress(FileNotFoundError):
                if path.stat().st_size:
                    _salvage(path)
        found: list[Arrival] = []
        for path in self._files(".dcm"):
            if len(found) == limit:
                break
            with suppress(FileNotFoundError):  # taken meanwhile
                if seal := read_seal(path):
                    when = seal.received_ns / 1e9
                    found.append(
                        Arrival(path, seal.sender, seal.instance_uid, when, seal.size, seal.crc32)
                    )
        return found

    def done(self, arrival: Arrival) -> None:
        arrival.path.unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove what dead processes left, but keep each object that they had finished."""
        for path in self._files(".part"):
            _salvage(path)

    def _files(self, suffix: str) -> Iterator[Path]:
        try:
            names = os.listdir(self.folder)  # noqa: PTH208 (a backlog is cheaper as plain names)
        except FileNotFoundError:
            names = []
        return map(self.folder.joinpath, sorted(name for name in names if name.endswith(suffix)))

    def _fill(
        self, fd: int, header: bytes, blocks: Iterable[bytes | memoryview]
    ) -> tuple[int, int]:
        self._check_space(fd)
        write_at(fd, header, PREAMBLE_BYTES)
        size = checked = PREAMBLE_BYTES + len(header)
        crc32 = zlib_ng.crc32(header)
        for block in blocks:
            if size + len(block) > self.max_object_bytes:
                limit_mb = self.max_object_bytes / 2**20
                raise SpoolError(f"the object is larger than the limit of {limit_mb:.0f} MB")
            if size - checked > _SPACE_CHECK_BYTES:
                self._check_space(fd)
                checked = size
            write_at(fd, block, size)
            size += len(block)
            crc32 = zlib_ng.crc32(block, crc32)
        return size, crc32

    def _check_space(self, fd: int) -> None:
        disk = os.fstatvfs(fd)
        if disk.f_bavail * disk.f_frsize < self.min_free_bytes:
            raise SpoolError("the disk is full: free space is below min_free_gb")

    def _now_ns(self) -> int:
        """Never runs backwards, so that a correction sorts after what it corrects."""
        with self._lock:
            self._latest_ns = max(self._latest_ns + 1, time.time_ns())
            return self._latest_ns

    @contextmanager
    def _spare(self) -> Iterator[tuple[Path, int]]:
        """An empty locked file with a durable name, removed unless it has been published."""
        fd = None
        while fd is None:  # a sweep takes the spares of the living too
            with self._lock:
                if not self._spares:
                    self._make_spares()
                path = self._spares.pop()
            fd = _claim(path)
        try:
            yield path, fd
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        finally:
            os.close(fd)

    def _make_spares(self) -> None:
        make_folder(self.folder)
        paths = [self.folder / f"{secrets.token_hex(8)}.part" for _ in range(self._batch)]
        try:
            for path in paths:
                path.touch(0o600, exist_ok=False)
            sync(self.folder)
        except OSError:
            _remove(paths)
            raise
        self._spares += paths
        self._batch = min(2 * self._batch, _LARGEST_BATCH)


def _claim(path: Path) -> int | None:
    """Open and lock a file, unless it is gone or someone else has it."""
    try:
        fd = os.open(path, os.O_WRONLY)
    except FileNotFoundError:
        return None
    with suppress(BlockingIOError):
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if path.exists():
            return fd
    os.close(fd)
    return None


def _salvage(path: Path) -> None:
    """Publish a `.part` file that nobody is writing if it is whole, or else remove it."""
    if (fd := _claim(path)) is None:
        return
    try:
        seal = read_seal(path)
        if seal and (seal.size, seal.crc32) == (os.fstat(fd).st_size, checksum(path)):
            _sync_data(fd)
            _publish(path, seal)
        else:
            path.unlink()
    finally:
        os.close(fd)


def _publish(path: Path, seal: Seal) -> None:
    path.rename(path.with_name(f"{seal.received_ns:020}-{path.stem}.dcm"))


def _remove(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
