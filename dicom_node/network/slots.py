"""Bounds on open connections, under which silent peers give way to those that have work."""

import threading
import time

from dicom_node.network.link import Link

MAX_UNASSOCIATED = 256
QUERY_HEADROOM = 8  # further slots for callers that store nothing, so that a push blocks no query
IDLE_SECONDS = 2.0  # of silence, after which an association may be cut to make room


class Slots:
    def __init__(self, max_associations: int) -> None:
        self._limit = max_associations
        self._changed = threading.Condition()
        self._unassociated: dict[Link, None] = {}  # oldest first
        self._associated: set[Link] = set()
        self._cut: set[Link] = set()  # until their threads have noticed
        self._closing = False

    @property
    def associations(self) -> int:
        return len(self._associated)

    def connect(self, link: Link) -> None:
        with self._changed:
            if len(self._unassociated) >= MAX_UNASSOCIATED:
                self._evict(next(iter(self._unassociated)))
            self._unassociated[link] = None

    def associate(self, link: Link, stores: bool) -> bool:
        """Take a slot, waiting just long enough for a silent peer to count as idle."""
        limit = self._limit + (0 if stores else QUERY_HEADROOM)
        deadline = time.monotonic() + IDLE_SECONDS + 0.2
        with self._changed:
            while link in self._unassociated and not self._closing:
                if len(self._associated) < limit:
                    del self._unassociated[link]
                    self._associated.add(link)
                    return True
                if idle := self._idle():
                    self._evict(idle[0])
                elif time.monotonic() < deadline:
                    self._changed.wait(0.1)
                else:
                    break
            return False

    def disconnect(self, link: Link) -> None:
        """To be called before the socket closes, lest a cut reach whoever gets its number next."""
        with self._changed:
            self._unassociated.pop(link, None)
            self._associated.discard(link)
            self._cut.discard(link)
            self._changed.notify_all()

    def drain(self, seconds: float) -> None:
        """Let working associations finish for this long, and end all others."""
        deadline = time.monotonic() + seconds
        with self._changed:
            self._closing = True
            while self._associated or self._unassociated:
                ending = self._idle() if time.monotonic() < deadline else self._associated
                for link in (*self._unassociated, *ending):
                    self._evict(link)
                if self._associated:
                    self._changed.wait(0.1)
            self._changed.wait_for(lambda: not self._cut, IDLE_SECONDS)

    def reopen(self) -> None:
        self._closing = False

    def _idle(self) -> list[Link]:
        """Longest silence first."""
        now = time.monotonic()
        since = {link: link.waiting_since or now for link in self._associated}
        idle = (link for link in since if now - since[link] >= IDLE_SECONDS)
        return sorted(idle, key=since.__getitem__)

    def _evict(self, link: Link) -> None:
        self._unassociated.pop(link, None)
        self._associated.discard(link)
        self._cut.add(link)
        link.cut()
