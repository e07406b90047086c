"""C-STORE in both directions, on an association that someone else has set up."""

import io
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from pydicom import dcmread
from pynetdicom import dsutils
from pynetdicom.status import STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category

from dicom_node.archive import spool_file
from dicom_node.archive.spool import Spool, SpoolError
from dicom_node.network import commands
from dicom_node.network.backend import OUT_OF_RESOURCES, UNABLE_TO_PROCESS, Outgoing
from dicom_node.network.commands import Command
from dicom_node.network.link import Link, LinkError
from dicom_node.network.negotiation import UNCOMPRESSED, Context, Proposal
from index.errors import InputError

log = logging.getLogger(__name__)

MAX_DISCARDED_BYTES = 4 << 30


class Verdict(Enum):
    STORED = "stored"
    CLASS_REFUSED = "class refused"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reason: str = ""  # of a stored object, the peer's warning


def receive(link: Link, context: Context, request: Command, spool: Spool, sender: str) -> Command:
    """Spool the object that follows `request`. The response is success only once it is durable."""
    class_uid, instance_uid = request.class_uid or "", request.instance_uid or ""
    if not (spool_file.is_uid(class_uid) and spool_file.is_uid(instance_uid)):
        status, comment = commands.INVALID_INSTANCE, "the SOP Class or Instance UID is not valid"
    elif (first := next(filter(None, link.data()), None)) is None:
        status, comment = UNABLE_TO_PROCESS, "the object is empty"
    else:
        header = spool_file.file_header(class_uid, instance_uid, context.syntax_uid)
        try:
            spool.add(sender, instance_uid, header, chain([first], link.data()))
            return request.response(commands.SUCCESS)
        except SpoolError as error:
            status, comment = OUT_OF_RESOURCES, str(error)
    log.warning("Refused an object from %s: %s", sender, comment)
    discard(link)
    return request.response(status, comment)


def discard(link: Link) -> None:
    """Read past a refused data set, so that the association survives it."""
    size = 0
    for fragment in link.data():
        if (size := size + len(fragment)) > MAX_DISCARDED_BYTES:
            raise LinkError("a refused object does not end")


def proposals(outgoing: Outgoing) -> list[Proposal]:
    """The stored syntax and the fallback, apart, so that a peer can accept both."""
    if not spool_file.is_uid(outgoing.class_uid):
        return []
    stored = Proposal(outgoing.class_uid, (outgoing.transfer_syntax_uid,))
    usable = spool_file.is_uid(outgoing.transfer_syntax_uid)
    return [stored] * usable + [Proposal(outgoing.class_uid)]


def send(
    link: Link,
    contexts: Iterable[Context],
    outgoing: Outgoing,
    message_id: int,
    *,
    originator: tuple[str, int] | None = None,
    receive_response: Callable[[], Command] | None = None,
) -> Outcome:
    offered = {c.syntax_uid: c for c in contexts if c.class_uid == outgoing.class_uid and c.we_ask}
    if not offered:
        return Outcome(Verdict.CLASS_REFUSED, "the peer does not accept this SOP class")
    syntaxes = (outgoing.transfer_syntax_uid, *UNCOMPRESSED)
    if not (context := next((offered[uid] for uid in syntaxes if uid in offered), None)):
        return Outcome(Verdict.FAILED, "the peer accepts no usable transfer syntax")
    if not spool_file.is_uid(outgoing.instance_uid):
        return Outcome(Verdict.FAILED, "the SOP Instance UID is not valid")
    request = Command(
        commands.C_STORE,
        outgoing.class_uid,
        message_id % 0x10000,
        priority=0,
        data_set_type=commands.WITH_DATA,
        instance_uid=outgoing.instance_uid,
        originator=originator and originator[0],
        originator_message_id=originator and originator[1],
    )
    try:
        with _open(outgoing) as file:
            if context.syntax_uid == outgoing.transfer_syntax_uid:
                spool_file.skip_header(file)
                link.stream(context.id, request, file)
            else:
                link.stream(context.id, request, _converted(outgoing, file, context))
    except OSError as error:
        return Outcome(Verdict.FAILED, f"cannot read the object: {error.strerror}")
    except InputError as error:
        return Outcome(Verdict.FAILED, str(error))
    response = (receive_response or link.receive)()
    if response.field != commands.C_STORE | commands.RESPONSE or response.status is None:
        raise LinkError("the peer did not answer a C-STORE")
    discard(link)
    return _outcome(response.status)


def _open(outgoing: Outgoing) -> BinaryIO:
    content = outgoing.content
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def _converted(outgoing: Outgoing, file: BinaryIO, context: Context) -> BinaryIO:
    if isinstance(outgoing.content, Path):
        from dicom_node.imaging.pixels import to_uncompressed  # loads the codecs

        dataset = (outgoing.unpack or to_uncompressed)(outgoing.content)
    elif outgoing.transfer_syntax_uid in UNCOMPRESSED:
        dataset = dcmread(file)
    else:
        raise InputError("the peer does not accept the object's transfer syntax")
    if (encoded := dsutils.encode(dataset, not context.explicit, True)) is None:
        raise InputError("the object cannot be converted to the peer's transfer syntax")
    return io.BytesIO(encoded)


def _outcome(status: int) -> Outcome:
    if status == commands.SUCCESS:
        return Outcome(Verdict.STORED)
    # The peer's Error Comment is left out, because it may name the patient.
    meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", ""))[1]
    reason = f"the peer answered 0x{status:04X} {meaning}".strip()
    if code_to_category(status) == STATUS_WARNING:
        return Outcome(Verdict.STORED, reason)
    refused = status == commands.CLASS_NOT_SUPPORTED
    return Outcome(Verdict.CLASS_REFUSED if refused else Verdict.FAILED, reason)
