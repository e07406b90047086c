"""A real Dask scheduler and its workers on loopback, for benchmarks and tests."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

from dicom_node.config import Tls
from dicom_node.service.pipeline.cluster import security

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@contextmanager
def cluster(
    folder: Path,
    port: int,
    workers: int,
    environment: Mapping[str, str] = {},
    tls: Tls | None = None,
) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    """The scheduler's address, and the worker processes."""
    address = f"{'tls' if tls else 'tcp'}://127.0.0.1:{port}"
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    if tls:
        options += [f"--tls-ca-file={tls.ca}", f"--tls-cert={tls.certificate}"]
        options += [f"--tls-key={tls.key}", "--protocol=tls"]
    with ExitStack() as stack:

        def start(*arguments: str) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dask", *arguments, *options],
                stderr=subprocess.DEVNULL,
                cwd=folder,
                env={**os.environ, **_ONE_THREAD, "TMPDIR": str(folder), **environment},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        started = [
            start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(workers)
        ]
        with Client(address, security=security(tls), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address, started
