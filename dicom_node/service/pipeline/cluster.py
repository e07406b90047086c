"""The same calls as the local workers run, on Dask distributed.

Workers share no disk with the node: each call carries the files that it names, and only this
process writes to the store. Nothing imports this module unless a scheduler is given.
"""

import hashlib
import io
import ipaddress
import logging
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import dicom_node
import index
from dicom_node.config import Tls
from dicom_node.service.faults import reason_of
from dicom_node.service.pipeline.workers import WorkerLost
from index.errors import InputError

R = TypeVar("R")
Files = dict[str, bytes]

_CONNECT_SECONDS = 15
_OTHER_VERSION = "has other models or feature code than this node: install the same release there"


@cache
def fingerprint() -> str:
    """Of all code and shipped models, since any of them can change a descriptor."""
    digest = hashlib.sha256()
    for package in (dicom_node, index):
        root = Path(package.__path__[0])
        for path in sorted(root.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(str(path.relative_to(root)).encode() + path.read_bytes())
    return digest.hexdigest()


class Cluster:
    def __init__(self, client: Any, model_dir: Path) -> None:
        self._client, self._model_dir = client, model_dir
        self.size = sum(client.nthreads().values())
        files = _files_at(model_dir)
        name = hashlib.sha256(b"".join(files.values())).hexdigest()
        self._models = client.submit(pickle.loads, pickle.dumps((name, files)), pure=False)

    def submit(self, function: Callable[..., R], *arguments: Any) -> Future[R]:
        buffer = io.BytesIO()
        _Packer(buffer, self._model_dir).dump((function, arguments))
        remote = self._client.submit(
            _run, buffer.getvalue(), self._models, fingerprint(), pure=False
        )
        future: Future[R] = Future()

        def settle(_: Any) -> None:
            if remote.status != "finished":
                future.set_exception(WorkerLost("the cluster lost the job"))
                return
            try:
                result, reason = pickle.loads(remote.result())
            except Exception:  # noqa: BLE001 (Dask has no one family for a lost result)
                future.set_exception(WorkerLost("the cluster lost the result"))
                return
            finally:
                remote.release()
            future.set_exception(InputError(reason)) if reason else future.set_result(result)

        remote.add_done_callback(settle)
        return future


@contextmanager
def connect(address: str, tls: Tls | None, model_dir: Path) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs the extra "cluster": pip install ".[cluster]"'
        ) from None
    if not address.startswith("tls://"):
        tls = None
    elif not (tls and tls.ca):
        raise InputError("a tls:// scheduler needs certificate, key and ca under [tls]")
    _require_privacy("the scheduler", address)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")
    try:
        client = Client(
            address, security=security(tls), timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {address}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"the scheduler at {address} has no workers") from None
        for worker, theirs in client.run(_fingerprint_there(), on_error="return").items():
            _require_privacy("a worker", worker)
            if theirs != fingerprint():
                raise InputError(f"the worker {worker} {_OTHER_VERSION}")
        yield Cluster(client, model_dir)


def security(tls: Tls | None) -> Any:
    """The node's certificate, as Dask takes it."""
    from distributed import Security

    return tls and Security(
        require_encryption=True,
        tls_ca_file=str(tls.ca),
        tls_client_cert=str(tls.certificate),
        tls_client_key=str(tls.key),
    )


def _fingerprint_there() -> Callable[[], str]:
    """A local function travels by value, so a worker without this package can still answer."""

    def ask() -> str:
        from dicom_node.service.pipeline import cluster

        return cluster.fingerprint()

    return ask


def is_private(address: str) -> bool:
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        if parts.scheme == "tls" or parts.hostname == "localhost":
            return True
        return ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def _require_privacy(who: str, address: str) -> None:
    if not is_private(address):
        raise InputError(f"{who} at {address} is off loopback, so it needs TLS: use tls://")


def _files_at(path: Path) -> Files:
    try:
        if path.is_file():
            return {"": path.read_bytes()}
        inside = sorted(file for file in path.rglob("*") if file.is_file())
        return {str(file.relative_to(path)): file.read_bytes() for file in inside}
    except OSError as error:
        raise InputError(f"cannot read a file: {error.strerror}") from None


def _write(files: Files, path: Path) -> Path:
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


class _Packer(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO, model_dir: Path) -> None:
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self._model_dir = model_dir

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, Path):
            return None
        return "models" if value == self._model_dir else (value.name, _files_at(value))


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, scratch: Path, model_dir: Path) -> None:
        super().__init__(io.BytesIO(packed))
        self._scratch, self._model_dir = scratch, model_dir

    def persistent_load(self, packed: Any) -> Path:
        if packed == "models":
            return self._model_dir
        name, files = packed
        return _write(files, Path(tempfile.mkdtemp(dir=self._scratch)) / name)


_model_dirs: dict[str, tempfile.TemporaryDirectory[str]] = {}


def _run(packed: bytes, models: tuple[str, Files], expected: str) -> bytes:
    """Never raises: Dask would log the arguments, which are a patient's images."""
    try:
        if fingerprint() != expected:  # it joined after the start
            raise InputError(f"a worker {_OTHER_VERSION}")
        name, files = models
        if name not in _model_dirs:
            folder = tempfile.TemporaryDirectory()
            _write(files, Path(folder.name))
            _model_dirs.setdefault(name, folder)
        with tempfile.TemporaryDirectory() as scratch:
            unpacker = _Unpacker(packed, Path(scratch), Path(_model_dirs[name].name))
            function, arguments = unpacker.load()
            return pickle.dumps((function(*arguments), None))
    except Exception as error:  # noqa: BLE001 (the process boundary)
        return pickle.dumps((None, reason_of(error)))
