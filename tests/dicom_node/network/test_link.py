"""The inline reader and the command encoder against the parts of pynetdicom that they replace."""

import struct
from itertools import pairwise

import numpy as np
import pytest
from pydicom import uid
from pynetdicom import build_context, evt

from dicom_node.archive.spool_file import skip_header
from dicom_node.network.commands import C_ECHO, C_FIND, WITH_DATA, Command
from dicom_node.network.link import RELEASE_RP
from dicom_node.network.negotiation import STUDY_ROOT, VERIFICATION
from tests import wire

FIND = STUDY_ROOT[C_FIND]
CLASSES = (VERIFICATION, uid.CTImageStorage, FIND)
ROW = {"StudyInstanceUID": "2.25.1", "PatientName": "Zebedee^Quill", "StudyDate": "20200131"}


def cut_up(context_id, command, data, rng):
    """One message in fragments of random sizes, with one or several of them in each PDU."""
    items = []
    for content, control in [(command.encode(), 1), (data, 0)][: 1 + command.has_data]:
        cuts = sorted({0, len(content), *(2 * rng.integers(len(content) // 2, size=8))})
        for start, end in pairwise(cuts):
            last = 2 * (end == len(content))
            items.append(wire.p_data(content[start:end], control | last, context_id)[6:])
    pdus = b""
    while items:
        count = rng.integers(1, 4)
        body, items = b"".join(items[:count]), items[count:]
        pdus += struct.pack(">BxI", 4, len(body)) + body
    return pdus


def converse(port, seed):
    """The bytes of all the responses to one echo, three stores and a query."""
    rng, answers = np.random.default_rng(seed), []
    query = wire.encoded(wire.identifier(PatientName="", StudyDate=""))
    messages = [
        (1, Command(C_ECHO, VERIFICATION, 1), b""),
        *(
            (3, wire.store_request(f"2.25.3{n}"), wire.encoded(wire.image(n, 250)))
            for n in range(3)
        ),
        (5, Command(C_FIND, FIND, 2, priority=0, data_set_type=WITH_DATA), query),
    ]
    with wire.raw(port, *CLASSES) as link:
        for message in messages:
            pdus = cut_up(*message, rng)
            for part in np.split(
                np.frombuffer(pdus, np.uint8), sorted(rng.integers(len(pdus), size=9))
            ):
                link.write(part.tobytes())
            answers += [bytes(link.read_pdu()[1]) for _ in range(1 if message[0] != 5 else 5)]
        link.write(struct.pack(">BxII", 5, 4, 0))
        assert link.read_pdu()[0] == RELEASE_RP
    return answers


@pytest.mark.parametrize("seed", range(3))
def test_the_same_traffic_gets_the_same_bytes_as_from_stock_pynetdicom(tmp_path, seed):
    answer = wire.identifier(SpecificCharacterSet="ISO_IR 100", RetrieveAETitle="DICOM_NODE", **ROW)
    stock_stored, stored = [], []
    with wire.stock_scp(
        [build_context(each) for each in CLASSES],
        (evt.EVT_C_STORE, lambda event: stock_stored.append(event.request.DataSet.getvalue()) or 0),
        (evt.EVT_C_FIND, lambda _: iter([(0xFF00, answer)] * 2)),
        max_pdu_bytes=0,
    ) as port:
        expected = converse(port, seed)
    with wire.node(tmp_path) as node:
        node.rows = [ROW] * 2
        assert converse(node.port, seed) == expected
    for arrival in node.spool.arrivals():
        with arrival.path.open("rb") as file:
            skip_header(file)
            stored.append(file.read())
    assert len(stored) == 3
    assert stored == stock_stored
