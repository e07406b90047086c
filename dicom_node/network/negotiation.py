"""Association negotiation, by pynetdicom, as acceptor and as requestor."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from pydicom import uid
from pynetdicom import ALL_TRANSFER_SYNTAXES, build_context, build_role, sop_class
from pynetdicom.pdu import A_ASSOCIATE_AC, A_ASSOCIATE_RJ, A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE, SCP_SCU_RoleSelectionNegotiation
from pynetdicom.presentation import PresentationContext, negotiate_as_acceptor

from dicom_node.archive.spool_file import EXPLICIT, IMPLEMENTATION_UID, IMPLICIT
from dicom_node.network.commands import C_ECHO, C_FIND, C_GET, C_MOVE, C_STORE, printable
from dicom_node.network.link import MAX_PDU_BYTES, LinkError

# Its decoders log what they cannot parse, as the peer sent it.
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)

MAX_CONTEXTS = 128
UNCOMPRESSED = (EXPLICIT, IMPLICIT)
STORAGE_SYNTAXES = tuple(
    syntax
    for syntax in ALL_TRANSFER_SYNTAXES
    if not uid.UID(syntax).name.startswith(("JPIP", "SMPTE"))  # these only point at pixels
)
PATIENT_ROOT: dict[int, str] = {
    C_FIND: sop_class.PatientRootQueryRetrieveInformationModelFind,  # type: ignore[attr-defined]
    C_MOVE: sop_class.PatientRootQueryRetrieveInformationModelMove,  # type: ignore[attr-defined]
    C_GET: sop_class.PatientRootQueryRetrieveInformationModelGet,  # type: ignore[attr-defined]
}
STUDY_ROOT: dict[int, str] = {
    C_FIND: sop_class.StudyRootQueryRetrieveInformationModelFind,  # type: ignore[attr-defined]
    C_MOVE: sop_class.StudyRootQueryRetrieveInformationModelMove,  # type: ignore[attr-defined]
    C_GET: sop_class.StudyRootQueryRetrieveInformationModelGet,  # type: ignore[attr-defined]
}
VERIFICATION: str = sop_class.Verification  # type: ignore[attr-defined]

# Result, source and reason of an A-ASSOCIATE-RJ (PS3.8 table 9-21)
UNKNOWN_CALLER, UNKNOWN_TITLE, NO_REASON, TRY_LATER = (1, 1, 3), (1, 1, 7), (1, 1, 1), (2, 3, 2)

_APPLICATION_CONTEXT = uid.UID("1.2.840.10008.3.1.1.1")
_SERVICES = {VERIFICATION: C_ECHO} | {
    class_uid: field for model in (PATIENT_ROOT, STUDY_ROOT) for field, class_uid in model.items()
}
_USER_REJECTION = 1
_USER_INFORMATION = 0x50
_NEEDED_ITEMS = (0x10, 0x20, 0x21, 0x51, 0x54)  # the contexts, the PDU limit and the roles


@dataclass(frozen=True)
class Context:
    """An accepted presentation context."""

    id: int
    class_uid: str
    syntax_uid: str
    service: int  # the Command Field of its requests
    we_ask: bool
    we_answer: bool

    @property
    def explicit(self) -> bool:
        return self.syntax_uid != IMPLICIT


@dataclass(frozen=True)
class Agreement:
    contexts: Mapping[int, Context]
    peer_max_pdu_bytes: int


@dataclass(frozen=True)
class Acceptance(Agreement):
    pdu: bytes
    wants_to_store: bool


@dataclass(frozen=True)
class Proposal:
    class_uid: str
    syntax_uids: tuple[str, ...] = UNCOMPRESSED
    we_answer: bool = False  # the storage of a C-GET


def called_and_calling(request: bytes) -> tuple[str, str]:
    """Read at their fixed places, so that nothing else of a stranger's request is decoded."""
    called, calling = (request[i : i + 16].decode("latin-1").strip("\0 ") for i in (10, 26))
    return printable(called), printable(calling)


def rejection(why: tuple[int, int, int]) -> bytes:
    pdu = A_ASSOCIATE_RJ()
    pdu.result, pdu.source, pdu.reason_diagnostic = why
    return pdu.encode()


@lru_cache(maxsize=64)
def accept(request: bytes, may_store: bool, may_get: bool) -> Acceptance:
    """A peer proposes the same contexts every time, so each distinct request is worked out once."""
    with _decoding("association request"):
        pdu = A_ASSOCIATE_RQ()
        pdu.decode(_pruned(request))
        if not pdu.protocol_version & 1 or pdu.application_context_name != _APPLICATION_CONTEXT:
            raise ValueError("another protocol")
        if len(pdu.presentation_context) > MAX_CONTEXTS:
            raise ValueError("too many contexts")
        asked = pdu.to_primitive()
        roles = {
            item.sop_class_uid: (item.scu_role, item.scp_role)
            for item in asked.user_information
            if isinstance(item, SCP_SCU_RoleSelectionNegotiation) and item.sop_class_uid
        }
        granted_roles: dict[uid.UID | None, SCP_SCU_RoleSelectionNegotiation] = {}
        results, wants_to_store = [], False
        for proposed in asked.presentation_context_definition_list:
            class_uid = uid.UID(proposed.abstract_syntax or "")
            sends, receives = map(bool, roles.get(class_uid, (True, False)))
            offer = _offer(proposed, may_store, may_get, receives)
            [result], granted = negotiate_as_acceptor([proposed], offer, roles)
            if _service(class_uid) == C_STORE:
                wants_to_store |= sends
                if not ((sends and may_store) or (receives and may_get)):
                    result.result, granted = _USER_REJECTION, []
            results.append(result)
            granted_roles |= {role.sop_class_uid: role for role in granted}
        answer = _primitive(asked.calling_ae_title, asked.called_ae_title)
        answer.presentation_context_definition_results_list = results
        answer.user_information.extend(granted_roles.values())
        contexts = [
            _context(result, str(result.abstract_syntax), bool(result.as_scu), bool(result.as_scp))
            for result in results
            if result.result == 0
        ]
        return Acceptance(
            {context.id: context for context in contexts},
            asked.maximum_length_received or 0,
            A_ASSOCIATE_AC(answer).encode(),
            wants_to_store,
        )


@lru_cache(maxsize=64)
def request(calling: str, called: str, proposals: tuple[Proposal, ...]) -> bytes:
    asked = _primitive(calling, called)
    for index, proposal in enumerate(proposals):
        context = build_context(proposal.class_uid, list(proposal.syntax_uids))
        context.context_id = 2 * index + 1
        asked.presentation_context_definition_list.append(context)
    received = dict.fromkeys(proposal.class_uid for proposal in proposals if proposal.we_answer)
    asked.user_information.extend(build_role(class_uid, scp_role=True) for class_uid in received)
    return A_ASSOCIATE_RQ(asked).encode()


@lru_cache(maxsize=64)
def agreement(acceptance: bytes, proposals: tuple[Proposal, ...]) -> Agreement:
    by_id = {2 * index + 1: proposal for index, proposal in enumerate(proposals)}
    with _decoding("association response"):
        pdu = A_ASSOCIATE_AC()
        pdu.decode(_pruned(acceptance))
        answer = pdu.to_primitive()
        contexts = {}
        for result in answer.presentation_context_definition_results_list:
            proposal = by_id[result.context_id or 0]
            if result.result == 0 and result.transfer_syntax[0] in proposal.syntax_uids:
                answers = proposal.we_answer
                context = _context(result, proposal.class_uid, not answers, answers)
                contexts[context.id] = context
        return Agreement(contexts, answer.maximum_length_received or 0)


def why_rejected(rejected: bytes) -> str:
    with _decoding("association response"):
        pdu = A_ASSOCIATE_RJ()
        pdu.decode(rejected)
        return pdu.reason_str[0].lower() + pdu.reason_str[1:]


def _pruned(pdu: bytes) -> bytes:
    """Without what we ignore, where pynetdicom would refuse an overlong name or an unknown item."""
    parts = [pdu[:10], pdu[10:42].replace(b"\0", b" "), pdu[42:74]]
    for item in _items(pdu[74:]):
        if item[0] == _USER_INFORMATION:
            kept = b"".join(each for each in _items(item[4:]) if each[0] in _NEEDED_ITEMS)
            parts += item[:2], len(kept).to_bytes(2), kept
        elif item[0] in _NEEDED_ITEMS:
            parts.append(item)
    return b"".join(parts)


def _items(data: bytes) -> Iterator[bytes]:
    end = 0
    while (start := end) < len(data):
        end = start + 4 + int.from_bytes(data[start + 2 : start + 4])
        yield data[start:end]


def _service(class_uid: uid.UID) -> int | None:
    """A class that the standard does not list is taken for one of storage."""
    name = class_uid.name
    stores = not class_uid.type or ("Storage" in name and "Commitment" not in name)
    return _SERVICES.get(class_uid, C_STORE if stores else None)


def _offer(
    proposed: PresentationContext, may_store: bool, may_get: bool, peer_receives: bool
) -> list[PresentationContext]:
    """What we support of one proposed context, with our choice of transfer syntax first."""
    class_uid = uid.UID(proposed.abstract_syntax or "")
    if (service := _service(class_uid)) is None:
        return []
    if service != C_STORE:
        return [build_context(class_uid, list(UNCOMPRESSED))]
    theirs: Sequence[str] = [each for each in proposed.transfer_syntax if each in STORAGE_SYNTAXES]
    # A sender lists first what it holds, and may be unable to convert it. A receiver's context
    # has to suit whatever we hold, and we can only decompress.
    keep_first = not peer_receives and theirs and uid.UID(theirs[0]).is_compressed
    offer = build_context(class_uid, [*theirs] if keep_first else [*UNCOMPRESSED, *theirs])
    offer.scu_role, offer.scp_role = may_store, may_get
    return [offer]


def _context(result: PresentationContext, class_uid: str, we_ask: bool, we_answer: bool) -> Context:
    service = _SERVICES.get(class_uid, C_STORE)
    syntax_uid = str(result.transfer_syntax[0])
    return Context(result.context_id or 0, class_uid, syntax_uid, service, we_ask, we_answer)


def _primitive(calling: str, called: str) -> A_ASSOCIATE:
    primitive = A_ASSOCIATE()
    primitive.application_context_name = _APPLICATION_CONTEXT
    primitive.calling_ae_title, primitive.called_ae_title = calling, called
    primitive.maximum_length_received = MAX_PDU_BYTES
    primitive.implementation_class_uid = uid.UID(IMPLEMENTATION_UID)
    return primitive


@contextmanager
def _decoding(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # pynetdicom raises a dozen types, AssertionError among them
        raise LinkError(f"the {what} is malformed") from error
