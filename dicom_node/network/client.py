"""The node as a user of a peer's services."""

import socket
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from pynetdicom.status import STATUS_FAILURE, STATUS_PENDING, STATUS_UNKNOWN, code_to_category

from dicom_node.archive.spool import Spool, SpoolError
from dicom_node.config import Config, Peer
from dicom_node.network import commands, identifiers, negotiation, pulled, storage, tls
from dicom_node.network.backend import OUT_OF_RESOURCES, Level, Outgoing, Row
from dicom_node.network.commands import C_ECHO, C_FIND, C_GET, C_MOVE, C_STORE, SUCCESS, Command
from dicom_node.network.link import ASSOCIATE_AC, ASSOCIATE_RJ, Link, LinkError, explain
from dicom_node.network.negotiation import VERIFICATION, Agreement, Context, Proposal
from dicom_node.network.storage import Outcome, Verdict
from index.errors import InputError

__all__ = ["Answer", "Client", "Counts", "Outcome", "PeerError", "Unreachable", "Verdict"]

CONNECT_SECONDS = 10
MOVE_PATIENCE = 10  # timeouts, since a peer need not report progress on a C-MOVE
MAX_ROWS = 100_000


class PeerError(InputError):
    """The peer cannot be reached, or refuses."""


class Unreachable(PeerError):
    """No association came about, so the fault is not with what was asked for."""


class Answer(NamedTuple):
    rows: list[dict[str, str]]
    truncated: bool  # as signalled by the peer; some cut their answers short in silence


class Counts(NamedTuple):
    completed: int
    failed: int


class Client:
    """Each call opens an association of its own."""

    def __init__(self, config: Config, peer: Peer) -> None:
        self._config = config
        self._peer = peer
        self._timeout_s = config.listen.timeout_seconds
        self._retrieve_order = [C_GET, C_MOVE]  # what worked last comes first

    def echo(self) -> None:
        with self._associate([]) as (link, contexts):
            link.send(_needed(contexts, C_ECHO).id, Command(C_ECHO, VERIFICATION, 1))
            response = _response(link, link.receive(), C_ECHO)
        if response.status != SUCCESS:
            raise self._refusal(C_ECHO, response)

    def send(self, objects: Sequence[Outgoing]) -> list[Outcome]:
        """One outcome per object. Raises only if the peer could not be offered any."""
        outcomes: list[Outcome] = []
        try:
            for outcome in self.sending(objects):
                outcomes.append(outcome)
        except PeerError as error:
            if not outcomes:
                raise
            outcomes += [Outcome(Verdict.FAILED, str(error))] * (len(objects) - len(outcomes))
        return outcomes

    def sending(
        self, objects: Sequence[Outgoing], originator: tuple[str, int] | None = None
    ) -> Generator[Outcome, None, None]:
        """Send each object as its outcome is asked for. Closing the generator releases the peer."""
        waiting = deque(objects)
        while waiting:
            proposed: dict[Proposal, None] = {}
            batch = []
            while waiting and len(proposed) + 2 < negotiation.MAX_CONTEXTS:
                batch.append(waiting.popleft())
                proposed |= dict.fromkeys(storage.proposals(batch[-1]))
            with self._associate(list(proposed)) as (link, contexts):
                for number, outgoing in enumerate(batch, 1):
                    yield storage.send(
                        link, contexts.values(), outgoing, number, originator=originator
                    )

    def find(self, level: Level, keys: Row) -> Answer:
        rows: list[dict[str, str]] = []
        with self._associate([Proposal(_model(level)[C_FIND])]) as (link, contexts):
            context = _needed(contexts, C_FIND)
            _ask(link, context, Command(C_FIND, message_id=1), level, keys)
            while _pending(response := _response(link, link.receive(), C_FIND)):
                if len(rows) == MAX_ROWS:
                    link.abort()
                    return Answer(rows, True)
                try:
                    rows.append(identifiers.decode(link.identifier(), context.explicit))
                except InputError as error:
                    raise LinkError(f"a malformed answer: {error}") from None
        status = response.status or SUCCESS
        if _failed(response) and not rows and status & 0xFF00 != OUT_OF_RESOURCES:
            raise self._refusal(C_FIND, response)
        return Answer(rows, status != SUCCESS)

    def pull(
        self,
        level: Level,
        keys: Row,
        spool: Spool,
        sender: str,
        before_move: Callable[[], object] = lambda: None,
    ) -> Counts:
        """Fetch into the spool by C-GET, or from a peer that has none by C-MOVE.

        Moved objects come in through a listener, which `before_move` may start, and their sender
        is the peer's title.
        """
        causes = []
        for service in self._retrieve_order:
            if service == C_MOVE:
                before_move()
            try:
                counts = self._retrieve(service, level, keys, spool, sender)
            except Unreachable:
                raise
            except PeerError as error:  # some accept the context of a C-GET, and then abort
                causes.append(str(error))
            else:
                self._retrieve_order = [service, C_MOVE if service == C_GET else C_GET]
                return counts
        raise PeerError("; ".join(dict.fromkeys(causes)))

    def _retrieve(self, service: int, level: Level, keys: Row, spool: Spool, sender: str) -> Counts:
        by_get = service == C_GET
        proposed = [Proposal(_model(level)[service]), *(pulled.PROPOSALS if by_get else ())]
        destination = None if by_get else self._config.listen.ae_title
        with self._associate(proposed) as (link, contexts):
            link.set_timeout(self._timeout_s * (1 if by_get else MOVE_PATIENCE))
            request = Command(service, message_id=1, destination=destination)
            _ask(link, _needed(contexts, service), request, level, keys)
            response = _follow(link, contexts, service, spool, sender)
        completed = (response.completed or 0) + (response.warned or 0)
        if not completed and _failed(response):
            raise self._refusal(service, response)
        missing = (response.failed or 0) + (response.remaining or 0)
        return Counts(completed, max(missing, int(_failed(response))))

    @contextmanager
    def _associate(self, proposed: list[Proposal]) -> Iterator[tuple[Link, Mapping[int, Context]]]:
        # Some peers reject an association in which they accept nothing, and do not say why.
        peer, proposals = self._peer, (Proposal(VERIFICATION), *proposed)
        with self._connect() as connection:
            link = Link(connection, self._timeout_s)
            try:
                agreement = _negotiate(link, self._config.listen.ae_title, peer.ae_title, proposals)
            except LinkError as error:
                raise Unreachable(f"{peer.ae_title}: {error}") from None
            end = link.abort
            try:
                yield link, agreement.contexts
                end = link.release
            except GeneratorExit:  # the caller of `sending` wants no more
                end = link.release
                raise
            except LinkError as error:
                raise PeerError(f"{peer.ae_title}: {error}") from None
            finally:
                end()

    def _connect(self) -> socket.socket:
        peer = self._peer
        if not peer.port or "/" in peer.host:
            raise Unreachable(f"{peer.ae_title} cannot be called: it needs one host and a port")
        secure = tls.client_context(self._config.tls) if peer.tls else None
        try:
            seconds = min(CONNECT_SECONDS, self._timeout_s)
            connection = socket.create_connection((peer.host, peer.port), seconds)
            return (
                secure.wrap_socket(connection, server_hostname=peer.host) if secure else connection
            )
        except (OSError, UnicodeError) as error:
            cause = explain(error) if isinstance(error, OSError) else "not a host name"
            raise Unreachable(f"{peer.ae_title}: {cause} ({peer.host}:{peer.port})") from None

    def _refusal(self, service: int, response: Command) -> PeerError:
        what, cause = commands.NAMES[service], _CAUSES.get(response.status or 0, "")
        return PeerError(
            f"{self._peer.ae_title} refused {what} with 0x{response.status:04X}{cause}"
        )


_CAUSES = {
    commands.NOT_AUTHORIZED: ": not authorised",
    commands.ALL_SUB_OPERATIONS_FAILED: ": it could send no object",
    commands.UNKNOWN_DESTINATION: ": it does not know this node as a destination",
}


def _negotiate(link: Link, calling: str, called: str, proposals: tuple[Proposal, ...]) -> Agreement:
    link.write(negotiation.request(calling, called, proposals))
    kind, pdu = link.read_pdu()
    if kind == ASSOCIATE_RJ:
        raise LinkError(f"association rejected: {negotiation.why_rejected(bytes(pdu))}")
    if kind != ASSOCIATE_AC:
        raise LinkError("no association response")
    agreement = negotiation.agreement(bytes(pdu), proposals)
    link.peer_max_pdu_bytes = agreement.peer_max_pdu_bytes
    return agreement


def _model(level: Level) -> dict[int, str]:
    return negotiation.PATIENT_ROOT if level == "PATIENT" else negotiation.STUDY_ROOT


def _needed(contexts: Mapping[int, Context], service: int) -> Context:
    for context in contexts.values():
        if context.service == service:
            return context
    raise LinkError(f"the peer does not offer {commands.NAMES[service]}")


def _ask(link: Link, context: Context, request: Command, level: Level, keys: Row) -> None:
    row = {**keys, "QueryRetrieveLevel": level}
    request = replace(
        request, class_uid=context.class_uid, priority=0, data_set_type=commands.WITH_DATA
    )
    link.send(context.id, request, identifiers.Encoder(row, context.explicit).encode(row))


def _response(link: Link, command: Command, service: int) -> Command:
    """Check that `command` answers the request. Only a pending C-FIND's data set is kept."""
    if command.field != service | commands.RESPONSE or command.status is None:
        raise LinkError("the peer did not answer the request")
    if not (service == C_FIND and _pending(command)):
        storage.discard(link)
    return command


def _pending(response: Command) -> bool:
    return code_to_category(response.status or SUCCESS) == STATUS_PENDING


def _failed(response: Command) -> bool:
    return code_to_category(response.status or SUCCESS) in (STATUS_FAILURE, STATUS_UNKNOWN)


def _follow(
    link: Link, contexts: Mapping[int, Context], service: int, spool: Spool, sender: str
) -> Command:
    """Take the objects of a retrieve, and give its final response."""
    stored = 0
    while True:
        command = link.receive()
        context = contexts.get(link.context_id)
        if command.field == C_STORE and context and context.we_answer:
            response = storage.receive(link, context, command, spool, sender)
            link.send(context.id, response)
            if response.status == OUT_OF_RESOURCES:  # our fault, so no use fetching the rest
                raise SpoolError(response.comment)
            stored += response.status == SUCCESS
        elif not _pending(_response(link, command, service)):
            return replace(command, completed=stored, warned=0) if service == C_GET else command
