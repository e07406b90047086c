"""The requests of one accepted association."""

import logging
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from dicom_node.archive.spool import Spool
from dicom_node.config import Config, Right
from dicom_node.network import access, commands, identifiers, storage
from dicom_node.network.backend import (
    BAD_IDENTIFIER,
    UNABLE_TO_PROCESS,
    Backend,
    Caller,
    Level,
    Outgoing,
    Query,
    Refusal,
    Row,
    Title,
)
from dicom_node.network.client import Client, PeerError
from dicom_node.network.commands import C_CANCEL, PENDING, SUCCESS, WITH_DATA, Command
from dicom_node.network.identifiers import UNIQUE_KEYS
from dicom_node.network.link import Link, LinkError
from dicom_node.network.negotiation import PATIENT_ROOT, Context
from dicom_node.network.storage import Outcome, Verdict
from dicom_node.network.tally import Tally
from index.errors import InputError

log = logging.getLogger(__name__)

SIMILARITY_KEYS = ("StudyDescription", "StudyInstanceUID", "InstanceAvailability")
_ROWS_PER_WRITE = 16
_WRITE_DELAY_SECONDS = 0.02


def log_fault(error: Exception) -> None:
    """Where it happened, without the message, which may quote a patient's data."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("Internal error: %s\n%s", type(error).__name__, frames.rstrip())


class Services:
    def __init__(
        self,
        config: Config,
        spool: Spool,
        backend: Backend,
        link: Link,
        contexts: Mapping[int, Context],
        caller: Caller,
        called: str,
    ) -> None:
        self._config = config
        self._spool = spool
        self._backend = backend
        self._link = link
        self._contexts = contexts
        self._caller = caller
        self._called = called
        self._title = access.titles(config)[called]
        self._cancelled = False

    def serve(self) -> None:
        """Answer requests until the link raises, as it does at a release."""
        handlers = {
            commands.C_ECHO: self._echo,
            commands.C_STORE: self._store,
            commands.C_FIND: self._find,
            commands.C_MOVE: self._move,
            commands.C_GET: self._get,
        }
        while True:
            request = self._link.receive()
            context = self._contexts.get(self._link.context_id)
            if request.field == C_CANCEL:
                continue  # it crossed our final response
            if context is None or request.field & commands.RESPONSE:
                raise LinkError("a message is out of place")
            self._cancelled = False
            try:
                if request.field != context.service or not context.we_answer:
                    raise Refusal("not a service of this context", commands.UNRECOGNIZED_OPERATION)
                handlers[request.field](context, request)
            except LinkError:
                raise
            except Refusal as refusal:
                self._refuse(context, request, refusal.status, str(refusal))
            except InputError as error:
                self._refuse(context, request, UNABLE_TO_PROCESS, str(error))
            except Exception as error:  # noqa: BLE001 (one request must not end the association)
                log_fault(error)
                self._refuse(context, request, UNABLE_TO_PROCESS, "internal error: see the log")

    def _refuse(self, context: Context, request: Command, status: int, comment: str) -> None:
        storage.discard(self._link)
        self._link.send(context.id, request.response(status, comment))

    def _echo(self, context: Context, request: Command) -> None:
        self._link.send(context.id, request.response(SUCCESS))

    def _store(self, context: Context, request: Command) -> None:
        response = storage.receive(self._link, context, request, self._spool, self._caller.ae_title)
        if response.status == SUCCESS:
            self._backend.arrived()
        self._link.send(context.id, response)

    def _find(self, context: Context, request: Command) -> None:
        level, keys = self._read_query(context, access.right_to_find(self._title))
        always = _unique_keys(context, level)
        if self._title is not Title.ARCHIVE:
            always += SIMILARITY_KEYS
        keys = dict.fromkeys(always, "") | keys
        ours = {"QueryRetrieveLevel": level, "RetrieveAETitle": self._called}
        encoder = identifiers.Encoder([*keys, *ours], context.explicit)
        link = self._link
        pending = link.pack_command(context.id, request.response(PENDING, data_set_type=WITH_DATA))
        batch, due = [], time.monotonic() + _WRITE_DELAY_SECONDS
        for row in self._backend.find(Query(self._caller, self._title, level, keys)):
            batch.append(pending + link.pack_data(context.id, encoder.encode({**row, **ours})))
            if len(batch) == _ROWS_PER_WRITE or time.monotonic() > due:
                link.write(b"".join(batch))
                batch, due = [], time.monotonic() + _WRITE_DELAY_SECONDS
                if self._is_cancelled(request):
                    break
        cancelled = self._is_cancelled(request)
        final = request.response(commands.CANCELLED if cancelled else SUCCESS)
        link.write(b"".join([*([] if cancelled else batch), link.pack_command(context.id, final)]))

    def _move(self, context: Context, request: Command) -> None:
        query = self._read_retrieve(context)
        peer = self._config.peer(request.destination or "")
        if not (peer and peer.port):
            comment = "the destination is not a listed peer with a port"
            raise Refusal(comment, commands.UNKNOWN_DESTINATION)
        objects = self._backend.retrieve(query, peer.ae_title)
        originator = (self._caller.ae_title, request.message_id or 0)
        with closing(Client(self._config, peer).sending(objects, originator)) as outcomes:
            tally = self._count(context, request, objects, outcomes)
        self._link.send(context.id, *tally.final(request, context.explicit))

    def _get(self, context: Context, request: Command) -> None:
        def response() -> Command:
            while (command := self._link.receive()).field == C_CANCEL:
                self._cancelled |= command.responding_to == request.message_id
            return command

        def outcomes() -> Iterator[Outcome]:
            contexts = self._contexts.values()
            for number, outgoing in enumerate(objects, 1):
                yield storage.send(
                    self._link, contexts, outgoing, number, receive_response=response
                )

        objects = self._backend.retrieve(self._read_retrieve(context), self._caller.ae_title)
        tally = self._count(context, request, objects, outcomes())
        self._link.send(context.id, *tally.final(request, context.explicit))

    def _count(
        self,
        context: Context,
        request: Command,
        objects: Sequence[Outgoing],
        outcomes: Iterable[Outcome],
    ) -> Tally:
        """Run the sub-operations of a retrieve, reporting progress after each."""
        tally = Tally(objects)
        try:
            for outcome in outcomes:
                tally.add(outcome)
                if not tally.remaining or self._is_cancelled(request):
                    break
                self._link.send(context.id, tally.pending(request))
        except PeerError as error:
            while tally.remaining:
                tally.add(Outcome(Verdict.FAILED, str(error)))
        if tally.failures:
            who = self._caller.ae_title
            log.warning(
                "A retrieve by %s left %d unsent: %s", who, len(tally.failures), tally.reason
            )
        return tally

    def _is_cancelled(self, request: Command) -> bool:
        while not self._cancelled and self._link.has_input():
            command = self._link.receive()
            if command.field != C_CANCEL:
                raise LinkError("a request came before the last one was answered")
            self._cancelled = command.responding_to == request.message_id
        return self._cancelled

    def _read_query(self, context: Context, right: Right) -> tuple[Level, dict[str, str]]:
        if right not in self._caller.rights:
            self._backend.denied(
                self._caller, f"{commands.NAMES[context.service]} on {self._called}"
            )
            raise Refusal(
                f"{self._caller.ae_title} lacks the right {right}", commands.NOT_AUTHORIZED
            )
        try:
            keys = identifiers.decode(self._link.identifier(), context.explicit)
        except InputError as error:
            raise Refusal(f"bad identifier: {error}", BAD_IDENTIFIER) from None
        level, levels = keys.pop("QueryRetrieveLevel", "").upper(), _levels(context)
        keys.pop("RetrieveAETitle", None)
        if level not in levels:
            raise Refusal(f"QueryRetrieveLevel must be {', '.join(levels)}", BAD_IDENTIFIER)
        return level, keys

    def _read_retrieve(self, context: Context) -> Query:
        level, keys = self._read_query(context, access.right_to_retrieve(self._title))
        if self._title is Title.REPORT:  # its keys select a case, as they do in a C-FIND
            return Query(self._caller, self._title, level, keys)
        unique = (*UNIQUE_KEYS.values(), "IssuerOfPatientID")
        named: Row = {key: keys[key] for key in unique if keys.get(key)}
        key = UNIQUE_KEYS[level]
        if not all(named.get(key, "").split("\\")) or {"*", "?"} & set(named[key]):
            raise Refusal(f"a retrieve needs {key}, without wildcards", BAD_IDENTIFIER)
        return Query(self._caller, self._title, level, named)


def _levels(context: Context) -> list[Level]:
    return list(UNIQUE_KEYS)[0 if context.class_uid in PATIENT_ROOT.values() else 1 :]


def _unique_keys(context: Context, level: Level) -> list[str]:
    levels = _levels(context)
    return [UNIQUE_KEYS[each] for each in levels[: levels.index(level) + 1]]
