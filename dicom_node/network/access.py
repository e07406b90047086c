"""Who may call, and what each caller may ask. Whatever is in doubt is refused."""

import ipaddress
import socket
from typing import get_args

from dicom_node.config import Config, Right
from dicom_node.network.backend import Caller, Title

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def titles(config: Config) -> dict[str, Title]:
    listen = config.listen
    return {
        listen.ae_title: Title.ARCHIVE,
        listen.similar_ae_title: Title.SIMILAR,
        listen.report_ae_title: Title.REPORT,
    }


def identify(config: Config, ae_title: str, host: str) -> Caller | None:
    address = _address(host)
    if not config.peers:
        return Caller(ae_title, host, frozenset(get_args(Right))) if address.is_loopback else None
    peer = config.peer(ae_title)
    return Caller(ae_title, host, peer.may) if peer and _covers(peer.host, address) else None


def right_to_find(title: Title) -> Right:
    return "query" if title is Title.ARCHIVE else "similar"


def right_to_retrieve(title: Title) -> Right:
    """A report is about the caller's own study; the other two titles send stored images."""
    return "similar" if title is Title.REPORT else "retrieve"


def _address(host: str) -> _Address:
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def _covers(listed: str, address: _Address) -> bool:
    try:
        return address in ipaddress.ip_network(listed, strict=False)
    except ValueError:
        pass  # so it is a name
    try:
        found = socket.getaddrinfo(listed, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return False
    return any(_address(str(entry[4][0])) == address for entry in found)
