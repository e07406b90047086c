"""A listener that only stores, for a command that needs C-MOVE while no node is serving."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from dicom_node.network.backend import Caller, Query, Refusal
from dicom_node.network.listener import Listener
from dicom_node.service.site import Site


class _StoreOnly:
    def __init__(self, site: Site) -> None:
        self._site = site

    def arrived(self) -> None:
        """The command takes the spool in when its retrieve has ended."""

    def denied(self, caller: Caller, what: str) -> None:
        self._site.audit.record(f"{caller.ae_title}@{caller.host}", "denied", reason=what)

    def find(self, query: Query) -> NoReturn:
        raise Refusal("the node is not serving queries now")

    def retrieve(self, query: Query, destination: str) -> NoReturn:
        self.find(query)


@contextmanager
def store_only_listener(site: Site) -> Iterator[None]:
    listener = Listener(site.config, site.spool, _StoreOnly(site))
    listener.start()
    try:
        yield
    finally:
        listener.stop(5)
