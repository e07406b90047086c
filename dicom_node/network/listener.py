"""The DICOM port: pynetdicom's association server, with one thread per connection."""

import logging
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from typing import Any

from pynetdicom import AE
from pynetdicom.transport import AssociationServer

from dicom_node.archive.spool import Spool
from dicom_node.config import Config
from dicom_node.network import access, negotiation, tls
from dicom_node.network.backend import Backend, Caller, Title
from dicom_node.network.link import ASSOCIATE_RQ, Link, LinkError, Lost, Released, explain
from dicom_node.network.services import Services, log_fault
from dicom_node.network.slots import Slots
from index.errors import InputError

log = logging.getLogger(__name__)

GREETING_SECONDS = 10  # for the TLS handshake, and again for the association request


class _Server(AssociationServer):
    request_queue_size = 1024
    on_connection: Callable[[socket.socket, str], None]

    def get_request(self) -> tuple[socket.socket, Any]:
        """Leaves the TLS handshake to the connection's thread, where a silent client harms none."""
        connection, address = socketserver.TCPServer.get_request(self)
        if self.ssl_context:
            connection = self.ssl_context.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        return connection, address

    def process_request(self, request: Any, client_address: Any) -> None:
        self.on_connection(request, client_address[0])

    def service_actions(self) -> None:
        """Not the full garbage collection that would stall every sixtieth caller."""

    def shutdown(self) -> None:
        socketserver.TCPServer.shutdown(self)
        self.server_close()


class Listener:
    def __init__(self, config: Config, spool: Spool, backend: Backend) -> None:
        self._config = config
        self._spool = spool
        self._backend = backend
        self._titles = access.titles(config)
        self._slots = Slots(config.listen.max_associations)
        self._server: _Server | None = None
        self.port = config.listen.port

    @property
    def open_associations(self) -> int:
        return self._slots.associations

    def start(self) -> None:
        listen, secure = self._config.listen, self._config.tls
        context = tls.server_context(secure) if secure and secure.listen else None
        try:
            server = _Server(
                AE(listen.ae_title), (listen.host, listen.port), listen.ae_title, [], context
            )
        except (OSError, UnicodeError) as error:
            cause = explain(error) if isinstance(error, OSError) else "not a host name"
            raise InputError(f"cannot listen on {listen.host}:{listen.port}: {cause}") from None
        server.on_connection = self._connect
        self._slots.reopen()
        self._server, self.port = server, server.server_address[1]
        threading.Thread(
            target=server.serve_forever, args=[0.1], name="listener", daemon=True
        ).start()

    def stop(self, drain_seconds: float = 0) -> None:
        """Close the port, and give associations that are at work this long to finish."""
        server, self._server = self._server, None
        if server:
            server.shutdown()
            self._slots.drain(drain_seconds)

    def _connect(self, connection: socket.socket, host: str) -> None:
        link = Link(connection, min(GREETING_SECONDS, self._config.listen.timeout_seconds))
        self._slots.connect(link)
        arguments = (connection, link, host)
        threading.Thread(target=self._run, args=arguments, name="association", daemon=True).start()

    def _run(self, connection: socket.socket, link: Link, host: str) -> None:
        try:
            if request := _greeting(connection, link, host):
                self._serve(link, request, host)
        except Released:
            pass
        except LinkError as error:
            log.warning("Dropped the association with %s: %s", host, error)
            link.abort()
        except Exception as error:  # noqa: BLE001 (whatever went wrong, the caller gets nothing)
            log_fault(error)
            link.abort()
        finally:
            self._slots.disconnect(link)
            connection.close()

    def _serve(self, link: Link, request: bytes, host: str) -> None:
        called, calling = negotiation.called_and_calling(request)
        caller, title = access.identify(self._config, calling, host), self._titles.get(called)
        if caller is None:
            self._deny(Caller(calling, host, frozenset()), "not a listed peer at this address")
            link.write(negotiation.rejection(negotiation.UNKNOWN_CALLER))
        elif title is None:
            self._deny(caller, f"called the unknown title {called}")
            link.write(negotiation.rejection(negotiation.UNKNOWN_TITLE))
        elif title is not Title.ARCHIVE and "similar" not in caller.rights:
            self._deny(caller, f"{called} needs the right similar")
            link.write(negotiation.rejection(negotiation.NO_REASON))
        else:
            self._associate(link, request, caller, called)

    def _associate(self, link: Link, request: bytes, caller: Caller, called: str) -> None:
        title = self._titles[called]
        may_store = title is Title.ARCHIVE and "store" in caller.rights
        may_get = access.right_to_retrieve(title) in caller.rights
        accepted = negotiation.accept(request, may_store, may_get)
        if accepted.wants_to_store and not may_store:
            self._deny(caller, f"C-STORE on {called}")
        if not self._slots.associate(link, accepted.wants_to_store):
            log.warning("Told %s to try later: no free association", caller.ae_title)
            link.write(negotiation.rejection(negotiation.TRY_LATER))
            return
        link.peer_max_pdu_bytes = accepted.peer_max_pdu_bytes
        link.set_timeout(self._config.listen.timeout_seconds)
        link.write(accepted.pdu)
        contexts = accepted.contexts
        Services(self._config, self._spool, self._backend, link, contexts, caller, called).serve()

    def _deny(self, caller: Caller, what: str) -> None:
        log.warning("Denied %s at %s: %s", caller.ae_title, caller.host, what)
        self._backend.denied(caller, what)


def _greeting(connection: socket.socket, link: Link, host: str) -> bytes | None:
    """The association request. A caller that leaves without a word is a port probe: no warning."""
    try:
        if isinstance(connection, ssl.SSLSocket):
            connection.do_handshake()
    except OSError as error:
        if type(error) in (ssl.SSLError, ssl.SSLCertVerificationError):
            log.warning("No handshake with %s: %s", host, explain(error))
        return None
    try:
        kind, request = link.read_pdu()
    except Lost:
        return None
    if kind != ASSOCIATE_RQ:
        raise LinkError("no association request")
    return bytes(request)
