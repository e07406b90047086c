"""Running as a service: signals, and systemd's notification protocol (sd_notify(3))."""

import logging
import os
import signal
import socket
import threading

from dicom_node.service.server import Server
from dicom_node.service.site import Site

log = logging.getLogger(__name__)


def serve_until_stopped(site: Site) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    interval = int(os.environ.get("WATCHDOG_USEC", "60000000")) / 3e6
    with Server(site) as server:
        _notify("READY=1")
        while not stop.wait(interval):
            if stuck := server.stuck():
                log.error("stuck: %s", ", ".join(stuck))
            else:
                _notify("WATCHDOG=1")
        _notify("STOPPING=1")


def _notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
