"""The running node: a listener, and one thread for each thing that must keep happening."""

import ctypes
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from threadpoolctl import threadpool_limits

from dicom_node.config import Peer
from dicom_node.network.listener import Listener
from dicom_node.service.answers.backend import NodeBackend
from dicom_node.service.faults import reason_of
from dicom_node.service.health import serving_health
from dicom_node.service.pipeline import calls, outbox, training
from dicom_node.service.pipeline.describing import schedule_describing
from dicom_node.service.pipeline.receiving import Receiving
from dicom_node.service.pipeline.runner import Runner
from dicom_node.service.pipeline.workers import Workers
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.upkeep.retention import apply_retention
from index.cases import KINDS
from index.errors import InputError
from index.files import is_locked, locked

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
_POLL_SECONDS = 0.2
_UPKEEP_SECONDS = 5
_STUCK_SECONDS = 3600
_QUESTION_SECONDS = 300
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


class Server:
    """Use as a context manager. Stopping loses nothing: unfinished jobs stay in the store."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._last_turn: dict[str, float] = {}
        self._stack = ExitStack()

    def __enter__(self) -> "Server":
        site, analysis = self._site, self._site.config.analysis
        with ExitStack() as stack:
            stack.enter_context(_only_server(site))
            stack.enter_context(threadpool_limits(1))  # a search gains nothing from BLAS threads
            _return_freed_memory()
            site.spool.sweep()
            outbox.fail_orphans(site)
            # Niceness ranks the work: a waiting user, then pushed studies, then bulk.
            self._asked = stack.enter_context(Workers(2, _QUESTION_SECONDS, niceness=0, keep=1))
            live = stack.enter_context(Workers(analysis.workers, analysis.timeout_seconds, 10))
            bulk = stack.enter_context(Workers(analysis.workers, analysis.timeout_seconds, 19))
            self._receiving, self._live = Receiving(site), Runner(site, live, jobs.LIVE)
            backend = NodeBackend(site, self._receiving, self._asked)
            self.listener = Listener(site.config, site.spool, backend)
            self.listener.start()
            stack.callback(self._stop)
            stack.enter_context(serving_health(site, self.listener, self.stuck))
            self._repeat("intake", self._take_in)
            self._repeat(jobs.LIVE, partial(self._work, self._live, jobs.LIVE))
            for lane in jobs.BACKGROUND_LANES:
                self._repeat(lane, partial(self._work, Runner(site, bulk, lane), lane))
            for peer in site.config.peers:
                self._repeat(jobs.outbox_lane(peer.ae_title), partial(self._send, peer))
            self._repeat("housekeeping", self._keep_house)
            threading.Thread(target=self._warm_up, name="warm-up", daemon=True).start()
            self._stack = stack.pop_all()
        log.info("listening on %s:%d", site.config.listen.host, self.listener.port)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        log.info("stopped")

    def stuck(self) -> list[str]:
        """The threads that have not come round for a long time."""
        limit = time.monotonic() - _STUCK_SECONDS
        return [name for name, turn in list(self._last_turn.items()) if turn < limit]

    def _stop(self) -> None:
        self.listener.stop(DRAIN_SECONDS)
        self._stopping.set()
        self._receiving.arrived()
        deadline = time.monotonic() + DRAIN_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _repeat(self, name: str, turn: Callable[[], None]) -> None:
        def run() -> None:
            while not self._stopping.is_set():
                self._last_turn[name] = time.monotonic()
                try:
                    turn()
                except Exception as error:  # noqa: BLE001 (a full disk, say, passes)
                    log.error("%s: %s", name, reason_of(error))
                    self._stopping.wait(_UPKEEP_SECONDS)

        self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        self._threads[-1].start()

    def _take_in(self) -> None:
        if self._receiving.step():
            self._live.wake.set()

    def _work(self, runner: Runner, lane: str) -> None:
        runner.step(start=not is_locked(self._site.lock_file(lane)))
        runner.wake.wait(_POLL_SECONDS)

    def _send(self, peer: Peer) -> None:
        if not outbox.send_due(self._site, self._asked, peer):
            self._stopping.wait(_POLL_SECONDS)

    def _keep_house(self) -> None:
        site = self._site
        site.database.clear_dead_readers()
        apply_retention(site)
        with site.database.write() as txn:
            schedule_describing(site, txn)
            training.schedule_training(site, txn)
        self._stopping.wait(_UPKEEP_SECONDS)

    def _warm_up(self) -> None:
        """Load and compile now what the first query would otherwise wait for."""
        site = self._site
        try:
            for kind in KINDS:
                with site.database.read() as txn:
                    training.build_views(site, txn, kind, site.models.active(txn, kind))
            self._asked.submit(calls.warm_up, site.config.analysis).result()
        except Exception as error:  # noqa: BLE001 (a query will meet the same error, and name it)
            if not self._stopping.is_set():
                log.warning("warm-up: %s", reason_of(error))
        else:
            log.info("warmed up")


def _return_freed_memory() -> None:
    """By default glibc lets each thread keep as much as it has once freed, up to 64 MB."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            mallopt(threshold, 2 << 20)


@contextmanager
def _only_server(site: Site) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(20):  # `status` looks at the lock by taking it for an instant
            try:
                stack.enter_context(locked(site.lock_file("serve"), wait=False))
            except BlockingIOError:
                time.sleep(0.05)
            else:
                yield
                return
    raise InputError(f"another node is already serving {site.folder}")
