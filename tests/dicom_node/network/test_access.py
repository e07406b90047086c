import logging

import pytest
from pydicom import uid
from pynetdicom import build_context, build_role

from dicom_node.config import Config
from dicom_node.network import access
from dicom_node.network.client import Client, PeerError, Verdict
from dicom_node.network.commands import C_GET, C_MOVE
from dicom_node.network.link import ASSOCIATE_AC, ASSOCIATE_RJ
from dicom_node.network.negotiation import STUDY_ROOT, VERIFICATION
from tests import needs, wire


@pytest.mark.parametrize(
    ("host", "served"),
    [("127.0.0.9", True), ("::1", True), ("::ffff:127.0.0.1", True), ("192.0.2.1", False)],
)
def test_with_no_peers_only_loopback_is_served(host, served):
    caller = access.identify(Config(), "ANY", host)
    assert (caller and caller.rights) == (wire.ALL_RIGHTS if served else None)


@pytest.mark.parametrize(
    ("listed", "title", "host", "served"),
    [
        ("192.0.2.7", "PACS", "192.0.2.7", True),
        ("192.0.2.7", "PACS", "::ffff:192.0.2.7", True),
        ("192.0.2.7", "PACS", "127.0.0.1", False),
        ("192.0.2.7", "pacs", "192.0.2.7", False),
        ("192.0.2.0/25", "PACS", "192.0.2.127", True),
        ("192.0.2.0/25", "PACS", "192.0.2.128", False),
        ("2001:db8::/32", "PACS", "2001:db8::5", True),
        ("2001:db8::/32", "PACS", "192.0.2.7", False),
        ("localhost", "PACS", "127.0.0.1", True),
        ("localhost", "PACS", "192.0.2.7", False),
        ("no..name", "PACS", "127.0.0.1", False),
    ],
)
def test_a_peer_is_known_by_title_and_address(listed, title, host, served):
    assert bool(access.identify(Config(peers=(wire.peer(host=listed),)), title, host)) == served


def test_a_stranger_is_rejected_and_the_log_holds_no_control_character(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    request = wire.request(VERIFICATION, calling="A-B-[2J").replace(b"A-B-", b"A\nB\x1b")
    with wire.node(tmp_path, wire.peer(), wire.peer("FAR", host="127.0.0.2")) as node:
        with wire.connect(node.port) as connection:
            connection.sendall(request)
            assert wire.read_to_end(connection)[0] == ASSOCIATE_RJ
        assert "Calling AE Title Not" in wire.dcmtk("echoscu", node.port, calling="FAR").stdout
        assert "Called AE Title Not" in wire.dcmtk("echoscu", node.port, called="OTHER").stdout
    assert [title for title, _ in node.denials] == ["A?B?[2J", "FAR", "PACS"]
    assert len(caplog.messages) == 3
    assert all(message.isprintable() for message in caplog.messages)


def test_a_fault_in_the_check_admits_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "identify", lambda *_: 1 / 0)
    with wire.node(tmp_path) as node:
        assert wire.dcmtk("echoscu", node.port).returncode != 0


def test_titles_padded_with_zero_bytes_are_understood(tmp_path):
    with wire.node(tmp_path, wire.peer()) as node, wire.connect(node.port) as connection:
        connection.sendall(wire.request(VERIFICATION).replace(b"PACS  ", b"PACS\0\0"))
        assert connection.recv(1)[0] == ASSOCIATE_AC


def allowed(node, called, stored):
    """The services that get as far as the backend or the spool."""
    client, found = Client(node.config, wire.peer(called, node.port)), set()
    keys = {"StudyInstanceUID": "2.25.1"}
    for name, attempt in {
        "store": lambda: client.send([stored])[0].verdict is Verdict.STORED,
        "find": lambda: client.find("STUDY", keys),
        "get": lambda: client.pull("STUDY", keys, node.spool, "test"),
    }.items():
        try:
            if attempt():
                found.add(name)
        except PeerError:
            pass
    return found


@pytest.mark.parametrize(
    ("rights", "archive", "similar", "report"),
    [
        ("", "", "", ""),
        ("store", "store", "", ""),
        ("query", "find", "", ""),
        ("retrieve", "get", "", ""),
        ("similar", "", "find", "find get"),
        ("similar retrieve", "get", "find get", "find get"),
        ("store query similar retrieve", "store find get", "find get", "find get"),
    ],
)
def test_rights(tmp_path, rights, archive, similar, report):
    stored = wire.outgoing(wire.saved(wire.image(), tmp_path))
    expected = {"DICOM_NODE": archive, "SIMILAR": similar, "SIMILAR_SR": report}
    with wire.node(
        tmp_path / "data", wire.peer("DICOM_NODE", needs.free_port(), may=frozenset(rights.split()))
    ) as node:
        for called, services in expected.items():
            assert allowed(node, called, stored) == set(services.split())
    granted = " ".join(expected.values()).split()
    assert len(node.queries) + len(node.spool.arrivals()) == len(granted)
    assert (("DICOM_NODE", "C-FIND on DICOM_NODE") in node.denials) == ("query" not in rights)


@pytest.mark.parametrize("service", [C_GET, C_MOVE])
def test_a_retrieve_without_the_right_says_so(tmp_path, service):
    model, query = STUDY_ROOT[service], wire.identifier(StudyInstanceUID="2.25.1")
    with (
        wire.node(tmp_path, wire.peer(may=frozenset({"similar", "query"}))) as node,
        wire.stock_scu(node.port, [build_context(model)], "SIMILAR") as scu,
    ):
        [(status, _)] = (
            scu.send_c_get(query, model)
            if service == C_GET
            else scu.send_c_move(query, "PACS", model)
        )
    assert (status.Status, status.ErrorComment) == (0x0124, "PACS lacks the right retrieve")


def test_the_storage_context_of_a_get_does_not_let_a_caller_store(tmp_path):
    role = build_role(uid.CTImageStorage, scu_role=True, scp_role=True)
    with (
        wire.node(tmp_path, wire.peer(may=frozenset({"retrieve"}))) as node,
        wire.stock_scu(node.port, [build_context(uid.CTImageStorage)], ext_neg=[role]) as scu,
    ):
        [context] = scu.accepted_contexts
        assert (context.as_scu, context.as_scp) == (False, True)
        context._as_scu = True
        assert scu.send_c_store(wire.image()).Status == 0x0211
    assert node.spool.arrivals() == []
