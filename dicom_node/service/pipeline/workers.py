"""Worker processes that can be lost one at a time.

The standard library's pool breaks as a whole when one process dies, and cannot stop one that
hangs. Here a crash or a hang costs the job in hand and nothing else.
"""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing import Pipe
from typing import Any, Protocol, Self, TypeVar

from index.errors import InputError

R = TypeVar("R")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE_SECONDS = 900


class WorkerLost(InputError):
    """The job did not finish, and it may not be to blame, so it is worth another try."""


class Pool(Protocol):
    """Local processes or a cluster. A future's exception is always an `InputError`."""

    size: int

    def submit(self, function: Callable[..., R], *arguments: Any) -> Future[R]: ...


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Worker:
    def __init__(self, niceness: int) -> None:
        self._channel, theirs = Pipe()
        program = ["-P", "-m", "dicom_node.service.pipeline.worker"]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, *program, str(theirs.fileno()), str(niceness)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,  # closes when this process dies, however it dies
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # decoders may print what they read
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )

    def call(self, call: tuple[Any, ...], timeout_seconds: float) -> Any:
        try:
            self._channel.send(call)
            if not self._channel.poll(timeout_seconds):
                raise WorkerLost(f"the analysis took more than {timeout_seconds:g} seconds")
            result, failure = self._channel.recv()
        except (EOFError, OSError):
            raise WorkerLost("the worker process crashed or was killed") from None
        if failure:
            reason, may_pass = failure
            raise (WorkerLost if may_pass else InputError)(reason)
        return result

    def stop(self) -> None:
        with self.process, self._channel:
            self.process.kill()


class Workers:
    """Processes start when there is work for them. All but `keep` end after a long idle spell."""

    def __init__(self, size: int, timeout_seconds: float, niceness: int, keep: int = 0) -> None:
        self.size = size or core_count()
        self._timeout_seconds, self._niceness = min(timeout_seconds, 2e6), niceness
        self._calls: queue.SimpleQueue[tuple[Future[Any], tuple[Any, ...]] | None]
        self._calls = queue.SimpleQueue()
        self._idle: list[_Worker] = []  # a stack, so that light work stays on one warm process
        self._busy: set[_Worker] = set()
        self._keep, self._closed, self._lock = keep, False, threading.Lock()
        self._threads = [
            threading.Thread(target=self._serve, name="worker", daemon=True)
            for _ in range(self.size)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, function: Callable[..., R], *arguments: Any) -> Future[R]:
        future: Future[R] = Future()
        with self._lock:
            if self._closed:
                future.set_exception(WorkerLost("the node is stopping"))
            else:
                self._calls.put((future, (function, arguments)))
        return future

    def close(self) -> None:
        """Stop at once. Whatever was in hand is lost, and its jobs stay in the store."""
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.process.kill()
        for _ in self._threads:
            self._calls.put(None)
        for thread in self._threads:
            thread.join()
        self._retire(keep=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        while True:
            try:
                if (entry := self._calls.get(timeout=_IDLE_SECONDS)) is None:
                    return
            except queue.Empty:
                self._retire(self._keep)
                continue
            future, call = entry
            try:
                future.set_result(self._run(call))
            except Exception as error:  # noqa: BLE001 (it belongs to whoever submitted the call)
                future.set_exception(error)
            del entry, future, call  # results are large, and this thread may now wait for long

    def _run(self, call: tuple[Any, ...]) -> Any:
        worker = self._take()
        try:
            return worker.call(call, self._timeout_seconds)
        except WorkerLost:
            worker.stop()
            raise
        finally:
            with self._lock:
                self._busy.remove(worker)
                if worker.process.returncode is None:
                    self._idle.append(worker)

    def _take(self) -> _Worker:
        with self._lock:
            if self._closed:
                raise WorkerLost("the node is stopping")
            while self._idle and self._idle[-1].process.poll() is not None:
                self._idle.pop().stop()
            try:
                worker = self._idle.pop() if self._idle else _Worker(self._niceness)
            except OSError as error:
                raise WorkerLost(f"cannot start a worker process: {error.strerror}") from None
            self._busy.add(worker)
            return worker

    def _retire(self, keep: int) -> None:
        with self._lock:
            while len(self._idle) > keep:
                self._idle.pop(0).stop()
