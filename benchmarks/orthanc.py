"""Orthanc as a peer. It binds to every address, so it runs only where there is just loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SYSTEM_PATH = "/usr/bin:/usr/sbin:/bin:/sbin"  # PATH has pynetdicom's scripts under DCMTK's names
TUNED = {
    "MaximumPduLength": 131072,
    "StoreMD5ForAttachments": False,
    "SaveJobs": False,
    "SyncStorageArea": True,
    "HttpServerEnabled": False,
}
_MARK = "DICOM_NODE_LOOPBACK_ONLY"


def program(name: str) -> str:
    if not (found := shutil.which(name, path=SYSTEM_PATH)):
        raise FileNotFoundError(f"needs the program {name}")
    return found


def isolate(command: Sequence[str]) -> list[str]:
    """The command, in a network namespace of its own, where every port is free."""
    script = f'{program("ip")} link set lo up && {_MARK}=1 exec "$@"'
    return [program("unshare"), "--map-root-user", "--net", "sh", "-c", script, "sh", *command]


def is_isolated() -> bool:
    return _MARK in os.environ


@contextmanager
def serving(command: Sequence[str], port: int, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """A server's process, from the moment that its port is open."""
    if not is_isolated():
        raise RuntimeError("this server may only run under isolate()")
    environment = {**os.environ, "TCP_NODELAY": "1"}  # DCMTK's switch for Nagle's algorithm
    with (
        log.open("ab") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_open(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()


@contextmanager
def orthanc(folder: Path, port: int = 4242, **settings: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A tuned, durable Orthanc called ORTHANC. `settings` are keys of its configuration."""
    folder.mkdir(parents=True, exist_ok=True)
    ours = {"DicomAet": "ORTHANC", "DicomPort": port, "StorageDirectory": str(folder / "storage")}
    ours["IndexDirectory"] = ours["StorageDirectory"]
    configuration = folder / "orthanc.json"
    configuration.write_text(json.dumps(TUNED | ours | settings))
    with serving([program("Orthanc"), str(configuration)], port, folder / "orthanc.log") as process:
        if settings.get("HttpServerEnabled"):
            while not _is_open(settings.get("HttpPort", 8042)) and process.poll() is None:
                time.sleep(0.05)
        yield process


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
