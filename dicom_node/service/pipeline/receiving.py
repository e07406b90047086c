"""When a serving node moves arrivals into the catalogue."""

import logging
import time
from itertools import count
from threading import Event

import lmdb

from dicom_node.service.faults import reason_of
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.site import Site

log = logging.getLogger(__name__)

_LULL_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 5
_LOOK_ANYWAY_SECONDS = 2  # other processes add to the spool without telling this one


class Receiving:
    """Parsing headers would slow the sender, so it waits for a lull, or for a query."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._numbers = count(2)
        self._arrived, self._taken = 1, 0  # an earlier run may have left some
        self._latest = 0.0
        self._wake = Event()

    def arrived(self) -> None:
        self._arrived = next(self._numbers)
        self._latest = time.monotonic()
        self._wake.set()

    @property
    def is_under_push(self) -> bool:
        return time.monotonic() - self._latest < _LULL_SECONDS

    def step(self) -> int:
        if self._taken:
            self._wake.wait(_LOOK_ANYWAY_SECONDS)
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while self._wake.is_set() and time.monotonic() < deadline:
            self._wake.clear()
            time.sleep(_LULL_SECONDS)
        return self._take()

    def catch_up(self) -> None:
        """A query must see whatever was acknowledged before it, unless the disk forbids."""
        if self._arrived != self._taken:
            try:
                self._take()
            except (OSError, lmdb.Error) as error:
                log.warning("answering without the latest arrivals: %s", reason_of(error))

    def _take(self) -> int:
        arrived = self._arrived
        taken = take_arrivals(self._site)
        self._taken = arrived
        return taken
