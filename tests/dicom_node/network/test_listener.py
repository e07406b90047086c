import os
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from pydicom import Dataset, uid

from dicom_node.network import listener, slots
from dicom_node.network.client import Client, PeerError, Verdict
from dicom_node.network.commands import C_ECHO, C_FIND, C_GET, WITH_DATA, Command
from dicom_node.network.link import ABORT, ASSOCIATE_AC, MAX_PDU_BYTES
from dicom_node.network.negotiation import STUDY_ROOT, VERIFICATION
from index.errors import InputError
from tests import needs, wire

ECHO = Command(C_ECHO, VERIFICATION, 1)
HALF_A_PDU = wire.p_data(bytes(1000), control=1)[:500]


def client(node):
    return Client(node.config, wire.peer("DICOM_NODE", node.port))


def connections():
    return sum(thread.name == "association" for thread in threading.enumerate())


def test_a_port_in_use_is_named(tmp_path):
    with (
        wire.node(tmp_path) as node,
        pytest.raises(InputError, match=f"127.0.0.1:{node.port}: address already in use"),
        wire.node(tmp_path, port=node.port),
    ):
        pass


@pytest.mark.parametrize("sent", [b"", HALF_A_PDU[:3], HALF_A_PDU])
def test_a_peer_that_falls_silent_loses_its_slot(tmp_path, sent):
    with wire.node(tmp_path, timeout_seconds=0.5) as node, wire.connect(node.port) as connection:
        connection.sendall(wire.request(VERIFICATION) + sent)
        assert wire.read_to_end(connection)[-10] == ABORT
        needs.wait_for(lambda: node.listener.open_associations == 0)


def test_a_trickle_does_not_keep_a_connection_open(tmp_path):
    def trickle():
        try:
            connection.sendall(b"\0")
        except ConnectionError:
            return True

    with wire.node(tmp_path, timeout_seconds=0.3) as node, wire.connect(node.port) as connection:
        connection.sendall(struct.pack(">BxI", 1, 100_000))
        needs.wait_for(trickle)


def test_probes_hold_no_slot_and_their_number_is_bounded(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(slots, "MAX_UNASSOCIATED", 50)
    monkeypatch.setattr(listener, "GREETING_SECONDS", 600)
    with wire.node(tmp_path, max_associations=1, timeout_seconds=600) as node, ExitStack() as stack:
        for number in range(100):
            stack.enter_context(wire.connect(node.port)).sendall(
                wire.request(VERIFICATION)[:number]
            )
        assert node.listener.open_associations == 0
        client(node).echo()
        needs.wait_for(lambda: connections() == 49)
    assert caplog.messages == []


def test_a_hundred_idle_or_stalled_associations_block_nobody(tmp_path):
    with wire.node(tmp_path / "data") as node, ExitStack() as stack:
        for number in range(100):
            link = stack.enter_context(wire.raw(node.port, uid.CTImageStorage))
            link.write(HALF_A_PDU * (number % 2))
        assert node.listener.open_associations == node.config.listen.max_associations
        assert wire.dcmtk("storescu", node.port, wire.saved(wire.image(), tmp_path)).returncode == 0
        client(node).find("STUDY", {})


def test_senders_beyond_the_limit_are_told_to_retry_and_queries_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(slots, "IDLE_SECONDS", 0.1)
    stored, busy = wire.outgoing(wire.saved(wire.image(), tmp_path)), threading.Event()
    with wire.node(tmp_path / "data", max_associations=1) as node:
        node.arrived = busy.wait
        with ThreadPoolExecutor() as pool:
            first = pool.submit(client(node).send, [stored])
            try:
                needs.wait_for(node.spool.arrivals)
                done = wire.dcmtk("storescu", node.port, stored.content)
                client(node).find("STUDY", {})
            finally:
                busy.set()
        assert first.result()[0].verdict is Verdict.STORED
    assert "Rejected Transient" in done.stdout
    assert "Local Limit Exceeded" in done.stdout


def test_fifty_senders_at_once(tmp_path):
    objects = [wire.outgoing(wire.saved(wire.image(n, 100), tmp_path)) for n in range(5)]
    together = threading.Barrier(51, timeout=120)

    def send(_):
        outcomes = client(node).sending(objects)
        first = next(outcomes)
        together.wait()
        return [first, *outcomes]

    with wire.node(tmp_path / "data") as node, ThreadPoolExecutor(50) as pool:
        node.rows = [{"StudyInstanceUID": "2.25.1"}]
        sent = pool.map(send, range(50))
        needs.wait_for(lambda: together.n_waiting == 50)
        assert node.listener.open_associations == 50
        together.wait()
        assert client(node).find("STUDY", {}).rows
        assert {outcome.verdict for outcomes in sent for outcome in outcomes} == {Verdict.STORED}
    assert len(node.spool.arrivals()) == 250


@pytest.mark.parametrize(
    "traffic",
    [
        struct.pack(">BxI", 1, 0xFFFFFFFF),
        wire.request(VERIFICATION) + struct.pack(">BxI", 4, MAX_PDU_BYTES + 1),
        wire.request(VERIFICATION) + wire.p_data(bytes(17_000), control=1),
        wire.request(VERIFICATION) + wire.p_data(ECHO.encode(), control=3, context_id=5),
        wire.request(VERIFICATION) + wire.p_data(ECHO.encode(), control=2),
        wire.request(VERIFICATION) * 2,
        b"GET / HTTP/1.1\r\n\r\n",
    ],
    ids=["request", "pdu", "command", "context", "order", "twice", "http"],
)
def test_what_breaks_the_protocol_is_aborted_without_waiting_for_more(tmp_path, traffic):
    with wire.node(tmp_path, timeout_seconds=600) as node, wire.connect(node.port) as connection:
        connection.sendall(traffic)
        assert wire.read_to_end(connection)[-10] == ABORT
        client(node).echo()


def test_items_that_the_node_ignores_cannot_spoil_an_association(tmp_path):
    def item(kind, value):
        return struct.pack(">BxH", kind, len(value)) + value

    request = wire.request(VERIFICATION)
    at = request.rindex(b"\x51\0\0\4") - 4
    quirks = item(0x55, b"A VERSION NAME THAT IS TOO LONG\xe9\0") + item(0x5F, b"new")
    body = request[6:at] + item(0x60, b"") + item(0x50, request[at + 4 :] + quirks)
    with wire.node(tmp_path) as node, wire.connect(node.port) as connection:
        connection.sendall(struct.pack(">BxI", 1, len(body)) + body)
        assert connection.recv(1)[0] == ASSOCIATE_AC


def test_stop_lets_a_transfer_finish_and_ends_the_rest(tmp_path):
    with (
        wire.node(tmp_path) as node,
        wire.connect(node.port) as probe,
        wire.raw(node.port, uid.CTImageStorage) as stalled,
        wire.raw(node.port, uid.CTImageStorage) as working,
    ):
        for link in (stalled, working):
            link.write(link.pack_command(1, wire.store_request()) + wire.p_data(bytes(1000)))
        stopping = threading.Thread(target=node.listener.stop, args=[600])
        stopping.start()
        assert wire.read_to_end(probe) == b""
        working.write(wire.p_data(bytes(2), control=2))
        assert working.receive().status == 0
        working.release()
        stopping.join(60)
        assert not stopping.is_alive()
        with pytest.raises(PeerError, match="refused"):
            client(node).echo()
    [arrival] = node.spool.arrivals()
    assert node.spooled_bytes() == arrival.size


def test_threads_and_handles_stay_flat(tmp_path):
    def handles():
        needs.wait_for(lambda: connections() == 0)
        return len(os.listdir("/dev/fd"))  # noqa: PTH208

    stored = wire.outgoing(wire.saved(wire.image(), tmp_path))
    with wire.node(tmp_path / "data") as node:
        before = handles()
        for _ in range(200):
            client(node).send([stored])
            wire.connect(node.port).close()
            with wire.raw(node.port, uid.CTImageStorage) as link:
                link.write(link.pack_command(1, wire.store_request()) + wire.p_data(bytes(10)))
        assert handles() <= before
    assert len(node.spool.arrivals()) == 200


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, size = rng.integers(len(data) or 1), rng.integers(1, 9)
        same_length = [rng.bytes(1), rng.bytes(size), bytes(size), b"\xff" * size]
        if (kind := rng.integers(6)) < 4:
            data[at : at + len(same_length[kind])] = same_length[kind]
        else:
            data[at : at + size] = b"" if kind == 4 else data[at : at + size] * 2
    return bytes(data)


ROUNDS = 10_000 if os.environ.get("ENDURANCE") else 1000


def query():
    item = Dataset()
    item.CodeValue = "1"
    return wire.encoded(
        wire.identifier(
            SpecificCharacterSet=["", "ISO 2022 IR 87"],
            PatientName="Yamada=山田^太郎",
            StudyInstanceUID="2.25.1",
            ProcedureCodeSequence=[item],
            Rows=5,
        )
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mutated_conversations_cause_no_fault(tmp_path, caplog):
    rng, find, get = np.random.default_rng(1), STUDY_ROOT[C_FIND], STUDY_ROOT[C_GET]
    pdus = [
        wire.request(uid.CTImageStorage, find, get),
        wire.p_data(wire.store_request().encode(), 3)
        + wire.p_data(wire.encoded(wire.image(side=2)), 2),
        *(
            wire.p_data(Command(field, model, 1, data_set_type=WITH_DATA).encode(), 3, context_id)
            + wire.p_data(query(), 2, context_id)
            for field, model, context_id in [(C_FIND, find, 3), (C_GET, get, 5)]
        ),
        struct.pack(">BxII", 5, 4, 0),
    ]
    with wire.node(tmp_path / "data") as node:
        node.rows = [{"PatientName": "Жук", "Rows": "5"}]
        for _ in range(ROUNDS):
            traffic, which = list(pdus), rng.integers(len(pdus))
            traffic[which] = mutated(traffic[which], rng)
            with wire.connect(node.port) as connection:
                connection.sendall(b"".join(traffic))
                with suppress(OSError):  # it has been reset already
                    connection.shutdown(socket.SHUT_WR)
                wire.read_to_end(connection)
        client(node).echo()
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
    assert all(each.message.isprintable() for each in caplog.records)
    assert ROUNDS / 4 < len(node.spool.arrivals()) < ROUNDS
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mutated_identifiers_are_answered_or_refused(tmp_path):
    rng, find, valid = np.random.default_rng(2), STUDY_ROOT[C_FIND], query()
    statuses = set()
    with wire.node(tmp_path) as node, wire.raw(node.port, find) as link:
        node.rows = [{"PatientName": "Жук"}]
        for _ in range(3 * ROUNDS):
            link.send(1, Command(C_FIND, find, 1, data_set_type=WITH_DATA), mutated(valid, rng))
            while (response := link.receive()).has_data:
                assert wire.decoded(link.identifier()).QueryRetrieveLevel == "STUDY"
            statuses.add(response.status)
    assert statuses == {0, 0xA900}
