"""The tables of docs/conformance.md against what the node does."""

import re
from pathlib import Path

import pytest
from pydicom import uid
from pydicom._uid_dict import UID_dictionary
from pynetdicom import ALL_TRANSFER_SYNTAXES, build_context, build_role, evt

from dicom_node.archive import catalogue, elements
from dicom_node.archive.spool_file import IMPLEMENTATION_UID
from dicom_node.config import Config
from dicom_node.network import link, slots
from dicom_node.network.client import Client, PeerError
from dicom_node.network.negotiation import UNCOMPRESSED, VERIFICATION
from tests import wire

PAGE = (Path(__file__).parents[3] / "docs/conformance.md").read_text()


def table(heading):
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")][2:]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]


def known(kind):
    return [key for key, entry in UID_dictionary.items() if entry[1] == kind]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with wire.node(tmp_path_factory.mktemp("data")) as node:
        yield node


def accepted(node, contexts, called="DICOM_NODE", **options):
    """The class and syntax of each accepted context."""
    found = []
    for start in range(0, len(contexts), 127):
        some = [build_context(VERIFICATION), *contexts[start : start + 127]]
        with wire.stock_scu(node.port, some, called, **options) as association:
            assert association.acceptor.implementation_class_uid == IMPLEMENTATION_UID
            assert association.acceptor.maximum_length == link.MAX_PDU_BYTES
            found += association.accepted_contexts[1:]
    return [(context.abstract_syntax, context.transfer_syntax[0]) for context in found]


@pytest.mark.parametrize("called", ["DICOM_NODE", "SIMILAR", "SIMILAR_SR"])
def test_service_classes(node, called):
    standard = known("SOP Class")
    stored = {each for each in standard if re.search("Storage(?! Commitment)", uid.UID(each).name)}
    listed = {class_uid for _, class_uid in table("Service classes")}
    found = dict(accepted(node, [build_context(each) for each in standard], called))
    assert found.keys() == listed | (stored if called == "DICOM_NODE" else set())
    assert set(found.values()) == {uid.ExplicitVRLittleEndian}


def test_transfer_syntaxes(node):
    syntaxes = {*known("Transfer Syntax"), *ALL_TRANSFER_SYNTAXES}
    found = accepted(node, [build_context(uid.CTImageStorage, each) for each in syntaxes])
    assert {syntax for _, syntax in found} == {row[1] for row in table("Transfer syntaxes")}


@pytest.mark.parametrize(
    ("proposed", "for_get", "chosen"),
    [
        ([uid.JPEG2000Lossless, uid.RLELossless, *UNCOMPRESSED], False, uid.JPEG2000Lossless),
        ([uid.JPEG2000Lossless, *UNCOMPRESSED], True, uid.ExplicitVRLittleEndian),
        ([uid.JPEG2000Lossless], True, uid.JPEG2000Lossless),
        ([uid.ImplicitVRLittleEndian, uid.JPEGBaseline8Bit], False, uid.ImplicitVRLittleEndian),
        ([uid.ExplicitVRBigEndian, *UNCOMPRESSED[::-1]], False, uid.ExplicitVRLittleEndian),
    ],
)
def test_the_choice_among_transfer_syntaxes(node, proposed, for_get, chosen):
    roles = [build_role(uid.CTImageStorage, scp_role=True)] * for_get
    contexts = [build_context(uid.CTImageStorage, proposed)]
    assert accepted(node, contexts, ext_neg=roles) == [(uid.CTImageStorage, chosen)]


def test_pulled_classes(node):
    requests = []
    handler = (evt.EVT_REQUESTED, lambda event: requests.append(event.assoc.requestor))
    with wire.stock_scp([build_context(VERIFICATION)], handler) as port, pytest.raises(PeerError):
        Client(Config(), wire.peer(port=port)).pull("STUDY", {}, node.spool, "test")
    proposed = {
        (context.abstract_syntax, syntax)
        for context in requests[0].requested_contexts
        for syntax in context.transfer_syntax
        if context.abstract_syntax in requests[0].role_selection
    }
    every = [syntax for _, syntax, pulled in table("Transfer syntaxes") if pulled == "yes"]
    assert proposed == {
        (class_uid, syntax)
        for _, class_uid, compressed in table("Pulled classes")
        for syntax in (every if compressed == "yes" else UNCOMPRESSED)
    }


def test_names_go_with_their_uids():
    for heading in ("Service classes", "Transfer syntaxes", "Pulled classes", "Created objects"):
        assert all(uid.UID(row[1]).name == row[0] for row in table(heading))
    assert IMPLEMENTATION_UID in PAGE


def test_limits():
    assert [int(row[1].split()[0]) for row in table("Limits")] == [
        link.MAX_PDU_BYTES,
        link.MAX_COMMAND_BYTES,
        link.MAX_IDENTIFIER_BYTES,
        elements.MAX_NESTING,
        slots.MAX_UNASSOCIATED,
        Config().intake.max_object_mb,
    ]


def test_every_attribute_in_the_catalogue_is_listed_as_a_key():
    keys = {level: set(listed.split("`, `")) for level, listed in table("Keys")}
    assert set(catalogue.PATIENT_KEYWORDS) <= keys["PATIENT"]
    assert set(catalogue.STUDY_KEYWORDS) <= keys["PATIENT"] | keys["STUDY"]
    assert set(catalogue.SERIES_KEYWORDS) <= keys["SERIES"]
