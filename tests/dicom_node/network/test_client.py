import socket

import pytest
from pydicom import Dataset, dcmread, uid
from pynetdicom import build_context, evt

from dicom_node.archive.spool import Spool, SpoolError
from dicom_node.config import Config, Listen
from dicom_node.network import client as client_module
from dicom_node.network.client import Client, PeerError, Verdict
from dicom_node.network.commands import C_FIND, C_MOVE
from dicom_node.network.negotiation import STUDY_ROOT, UNCOMPRESSED, VERIFICATION
from tests import needs, wire

STUDY = {"StudyInstanceUID": "2.25.1"}


def client(port, called="DICOM_NODE", timeout_seconds=60, **peer):
    config = Config(listen=Listen(timeout_seconds=timeout_seconds))
    return Client(config, wire.peer(called, port, **peer))


@pytest.fixture
def objects(tmp_path):
    return [wire.outgoing(wire.saved(wire.image(n, 200), tmp_path)) for n in range(3)]


def test_a_peer_that_cannot_be_reached_is_named_with_the_cause():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        port = silent.getsockname()[1]
        with pytest.raises(PeerError, match="PACS: connection refused"):
            client(port, "PACS").echo()
        silent.listen()
        with pytest.raises(PeerError, match="PACS: timed out"):
            client(port, "PACS", timeout_seconds=0.2).echo()
    for peer in (client(None), client(port, host="127.0.0.0/8")):
        with pytest.raises(PeerError, match="needs one host and a port"):
            peer.echo()


def test_a_rejection_is_explained(tmp_path, objects):
    with wire.node(tmp_path) as node:
        client(node.port).echo()
        with pytest.raises(PeerError, match="rejected: called AE title not recognised"):
            client(node.port, "OTHER").send(objects)


def test_each_object_has_its_own_outcome(tmp_path):
    statuses = {"2.25.31": 0, "2.25.32": 0xB000, "2.25.33": 0xA700, "2.25.34": 0x0122}
    images = [wire.image(number, 200) for number in range(1, 6)]
    images += [wire.image(6, class_uid=uid.ComprehensiveSRStorage), wire.image(7), wire.image(8)]
    objects = [wire.outgoing(wire.saved(image, tmp_path)) for image in images]
    objects[4].content.unlink()
    received = []

    def store(event):
        received.append(event.dataset)
        if event.request.AffectedSOPInstanceUID not in statuses:
            event.assoc.abort()
        return statuses.get(event.request.AffectedSOPInstanceUID, 0)

    contexts = [build_context(uid.CTImageStorage)]
    with wire.stock_scp(contexts, (evt.EVT_C_STORE, store), max_pdu_bytes=4097) as port:
        outcomes = client(port).send(objects)
    assert received[:4] == images[:4]
    expected = [
        (Verdict.STORED, ""),
        (Verdict.STORED, "0xB000"),
        (Verdict.FAILED, "0xA700"),
        (Verdict.CLASS_REFUSED, "0x0122"),
        (Verdict.FAILED, "cannot read"),
        (Verdict.CLASS_REFUSED, "SOP class"),
        (Verdict.FAILED, "aborted"),
        (Verdict.FAILED, "aborted"),
    ]
    for outcome, (verdict, reason) in zip(outcomes, expected, strict=True):
        assert outcome.verdict is verdict
        assert reason in outcome.reason


def test_a_peer_that_takes_none_of_the_classes_refuses_them(objects):
    with wire.stock_scp([build_context(VERIFICATION)]) as port:
        assert {each.verdict for each in client(port).send(objects)} == {Verdict.CLASS_REFUSED}


def test_more_classes_than_one_association_holds(tmp_path):
    images = [wire.image(n, class_uid=f"2.25.9{n}") for n in range(70)]
    objects = [wire.outgoing(wire.saved(image, tmp_path), in_memory=True) for image in images]
    with wire.node(tmp_path / "data") as node:
        assert {each.verdict for each in client(node.port).send(objects)} == {Verdict.STORED}
        assert [dcmread(arrival.path) for arrival in node.spool.arrivals()] == images


@pytest.mark.parametrize(
    ("count", "status", "truncated"),
    [(2, 0, False), (0, 0, False), (2, 0xFE00, True), (2, 0xC000, True), (0, 0xA700, True)],
)
def test_find_says_whether_the_answer_was_cut_short(count, status, truncated):
    def find(event):
        assert event.identifier.PatientName == "Ж*"
        answer = wire.identifier(SpecificCharacterSet="ISO_IR 144", PatientName="Жук")
        yield from [(0xFF00, answer)] * count
        yield status, None

    with wire.stock_scp([build_context(STUDY_ROOT[C_FIND])], (evt.EVT_C_FIND, find)) as port:
        answer = client(port).find("STUDY", {"PatientName": "Ж*"})
    assert answer == ([{"QueryRetrieveLevel": "STUDY", "PatientName": "Жук"}] * count, truncated)


def test_a_refused_find_is_an_error_that_does_not_quote_the_peer():
    status = Dataset()
    status.Status, status.ErrorComment = 0xA900, "Zebedee"
    handler = (evt.EVT_C_FIND, lambda _: iter([(status, None)]))
    with wire.stock_scp([build_context(STUDY_ROOT[C_FIND])], handler) as port:
        with pytest.raises(PeerError, match=r"refused C-FIND with 0xA900$"):
            client(port).find("STUDY", STUDY)
        with pytest.raises(PeerError, match="does not offer C-ECHO"):
            client(port).echo()


def test_an_answer_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "MAX_ROWS", 5)
    with wire.node(tmp_path) as node:
        node.rows = [STUDY] * 6
        rows, truncated = client(node.port).find("STUDY", {})
    assert (len(rows), truncated) == (5, True)


def test_pull_by_get_counts_what_came_and_what_did_not(tmp_path, objects):
    spool = Spool(tmp_path / "pulled", 1 << 30, 0)
    with wire.node(tmp_path / "data") as node:
        node.objects = objects
        objects[1].content.unlink()
        assert client(node.port).pull("STUDY", STUDY, spool, "backfill") == (2, 1)
        assert [(each.sender, each.instance_uid) for each in spool.arrivals()] == [
            ("backfill", "2.25.30"),
            ("backfill", "2.25.32"),
        ]
        spool.min_free_bytes = 1 << 60
        with pytest.raises(SpoolError, match="disk is full"):
            client(node.port).pull("STUDY", STUDY, spool, "backfill")
        node.objects = objects[1:2]
        with pytest.raises(PeerError, match="could send no object"):
            client(node.port).pull("STUDY", STUDY, spool, "backfill")


def test_pull_falls_back_to_move(tmp_path, objects):
    def start():
        node.listener.start()

    def move(event):
        yield ("127.0.0.1", node.port, {"contexts": [build_context(uid.CTImageStorage)]})
        yield len(objects)
        yield from ((0xFF00, dcmread(each.content)) for each in objects)

    with (
        wire.node(tmp_path / "data") as node,
        wire.stock_scp([build_context(STUDY_ROOT[C_MOVE])], (evt.EVT_C_MOVE, move)) as port,
    ):
        node.listener.stop(0)
        counts = client(port, "STOCK").pull("STUDY", STUDY, node.spool, "backfill", start)
        assert counts == (3, 0)
        assert [each.sender for each in node.spool.arrivals()] == ["STOCK"] * 3


@pytest.mark.parametrize("syntax", UNCOMPRESSED)
def test_a_real_compressed_slice_reaches_a_peer_that_takes_no_compression(tmp_path, syntax):
    path, received = min(needs.data("ct/LIDC-IDRI-0001/ct").iterdir()), []
    assert wire.run("dcmdjpls", path, tmp_path / "plain.dcm").returncode == 0
    handler = (evt.EVT_C_STORE, lambda event: received.append(event.dataset) or 0)
    with wire.stock_scp([build_context(uid.CTImageStorage, syntax)], handler) as port:
        assert client(port).send([wire.outgoing(path)])[0].verdict is Verdict.STORED
    plain = dcmread(tmp_path / "plain.dcm")
    for keyword in ("PixelData", "SOPInstanceUID", "ImagePositionPatient"):
        assert received[0].get(keyword) == plain.get(keyword)
