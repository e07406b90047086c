"""`/health` and `/metrics` over HTTP. Both hold counts only."""

import json
import logging
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import prometheus_client
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector, CollectorRegistry

from dicom_node.network.listener import Listener
from dicom_node.service.site import Site
from dicom_node.service.status import status

log = logging.getLogger(__name__)

_COUNTS = {
    "instances": "Received objects held",
    "results": "Reports and other results held",
    "pending": "Unfinished jobs",
    "outbox": "Results waiting to be sent",
    "failed": "Failures that wait for an operator",
}


class _Metrics(Collector):
    def __init__(self, site: Site, listener: Listener) -> None:
        self._site, self._listener = site, listener

    def collect(self) -> Iterator[Metric]:
        now, free = status(self._site), self._site.free_bytes()
        for name, meaning in _COUNTS.items():
            yield GaugeMetricFamily(f"dicom_node_{name}", meaning, now[name])
        cases = GaugeMetricFamily("dicom_node_cases", "Indexed cases", labels=["kind"])
        for kind, count in now["cases"].items():
            cases.add_metric([kind], count)
        yield cases
        associations = self._listener.open_associations
        yield GaugeMetricFamily("dicom_node_associations", "Open associations", associations)
        yield GaugeMetricFamily("dicom_node_disk_free_bytes", "Free space under data_dir", free)


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def handle_error(self, *_: object) -> None:
        log.debug("a health request failed")


@contextmanager
def serving_health(
    site: Site, listener: Listener, stuck: Callable[[], list[str]]
) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Metrics(site, listener))
    prometheus_client.ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path == "/metrics":
                body = prometheus_client.generate_latest(registry)
                self._answer(200, prometheus_client.CONTENT_TYPE_LATEST, body)
            elif self.path == "/health":
                faults = [f"the {name} thread is stuck" for name in stuck()]
                if site.is_disk_full():
                    faults.append("the disk is full")
                body = json.dumps({"healthy": not faults, "faults": faults}).encode()
                self._answer(503 if faults else 200, "application/json", body)
            else:
                self._answer(404, "text/plain", b"Try /health or /metrics\n")

        def _answer(self, code: int, content_type: str, body: bytes) -> None:
            self.send_response(code)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    health, server = site.config.health, None
    try:
        server = _Server((health.host, health.port), Handler) if health.enabled else None
    except OSError as error:  # monitoring will notice, and images matter more
        log.error("no health endpoint on %s:%d: %s", health.host, health.port, error.strerror)
    if server is None:
        yield
        return
    with server:
        threading.Thread(
            target=server.serve_forever, args=[0.2], name="health", daemon=True
        ).start()
        try:
            yield
        finally:
            server.shutdown()
