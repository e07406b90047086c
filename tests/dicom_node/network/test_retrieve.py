import threading
from contextlib import contextmanager

import pytest
from pydicom import dcmread, uid
from pynetdicom import build_context, build_role, evt

from dicom_node.network.backend import Outgoing, Refusal, Title
from dicom_node.network.commands import C_CANCEL, C_GET, C_MOVE, WITH_DATA, Command
from dicom_node.network.negotiation import STUDY_ROOT
from tests import needs, orthanc, wire

GET, MOVE = STUDY_ROOT[C_GET], STUDY_ROOT[C_MOVE]
STUDY = ("-k", "QueryRetrieveLevel=STUDY", "-k", "StudyInstanceUID=2.25.1")
QUERY = wire.identifier(StudyInstanceUID="2.25.1")


@pytest.fixture
def images():
    return [wire.image(number, 400) for number in range(3)]


@contextmanager
def holding(tmp_path, images, port=None):
    with wire.node(tmp_path / "data", wire.peer("PACS", port), wire.peer("PORTLESS")) as node:
        node.objects = [wire.outgoing(wire.saved(image, tmp_path / "held")) for image in images]
        yield node


def fetched(folder):
    found = [dcmread(path) for path in folder.glob("CT*")]
    return sorted(found, key=lambda each: each.SOPInstanceUID)


def move(node, destination="PACS", query=QUERY):
    with wire.stock_scu(node.port, [build_context(MOVE)]) as association:
        return list(association.send_c_move(query, destination, MOVE, msg_id=9))


def counts(status):
    names = ("Remaining", "Completed", "Failed", "Warning")
    return status.Status, *(status.get(f"NumberOf{name}Suboperations") for name in names)


def destination(store, syntaxes=None):
    return wire.stock_scp([build_context(uid.CTImageStorage, syntaxes)], (evt.EVT_C_STORE, store))


@pytest.mark.parametrize(
    ("called", "title", "model"),
    [
        ("DICOM_NODE", Title.ARCHIVE, "-P"),
        ("SIMILAR", Title.SIMILAR, "-S"),
        ("SIMILAR_SR", Title.REPORT, "-S"),
    ],
)
def test_getscu_on_each_title(tmp_path, images, called, title, model):
    with holding(tmp_path, images) as node:
        done = wire.dcmtk("getscu", node.port, "-v", model, *STUDY, "-od", tmp_path, called=called)
    assert "Completed Suboperations : 3" in done.stdout
    assert fetched(tmp_path) == images
    assert (node.queries[0].title, node.destinations) == (title, ["PACS"])


@orthanc.isolated  # movescu listens on every address
def test_movescu_gets_the_stored_syntax_or_else_an_uncompressed_one(tmp_path, images):
    pixels = images[1].PixelData
    images[1].compress(uid.RLELossless, generate_instance_uid=False)
    with holding(tmp_path, images, 11113) as node:
        for accept, syntax in {
            "+xa": uid.RLELossless,
            "+xe": uid.ExplicitVRLittleEndian,
            "+xi": uid.ImplicitVRLittleEndian,
        }.items():
            (out := tmp_path / accept).mkdir()
            options = ("-v", "-S", "-aem", "PACS", "+P", 11113, accept, "-od", out)
            done = wire.dcmtk("movescu", node.port, *options, *STUDY)
            assert "Final Move Response (Success)" in done.stdout
            first, second, _ = fetched(out)
            assert (first, second.file_meta.TransferSyntaxUID) == (images[0], syntax)
            assert second.pixel_array.tobytes() == pixels


def test_a_stored_file_is_sent_byte_for_byte_with_the_originator(tmp_path, images):
    requests = []
    with (
        destination(
            lambda event: requests.append(event.request) or 0, uid.ExplicitVRLittleEndian
        ) as port,
        holding(tmp_path, images, port) as node,
    ):
        responses = move(node)
    assert [counts(status) for status, _ in responses] == [
        (0xFF00, 2, 1, 0, 0),
        (0xFF00, 1, 2, 0, 0),
        (0x0000, None, 3, 0, 0),
    ]
    for request, image in zip(requests, images, strict=True):
        assert request.DataSet.getvalue() == wire.encoded(image)
        assert request.MoveOriginatorApplicationEntityTitle == "PACS"
        assert request.MoveOriginatorMessageID == 9


def test_a_report_in_memory_reaches_a_peer_that_knows_only_implicit_vr(tmp_path, images):
    received = []
    with (
        destination(
            lambda event: received.append(event.dataset) or 0, uid.ImplicitVRLittleEndian
        ) as port,
        holding(tmp_path, [], port) as node,
    ):
        node.objects = [wire.outgoing(wire.saved(images[0], tmp_path), in_memory=True)]
        assert move(node)[-1][0].Status == 0
    assert received == images[:1]


@pytest.mark.parametrize(
    ("statuses", "final", "failed"),
    [
        ([0, 0xA700, 0xB000], (0xB000, None, 1, 1, 1), "2.25.31"),
        ([0, 0, 0xB007], (0xB000, None, 2, 0, 1), None),
        ([0xC000] * 3, (0xA702, None, 0, 3, 0), ["2.25.30", "2.25.31", "2.25.32"]),
    ],
)
def test_failures_are_counted_and_listed(tmp_path, images, statuses, final, failed):
    answers = iter(statuses)
    with destination(lambda _: next(answers)) as port, holding(tmp_path, images, port) as node:
        status, listed = move(node)[-1]
    assert counts(status) == final
    assert listed.get("FailedSOPInstanceUIDList") == failed


def test_an_unreachable_destination_fails_every_object(tmp_path):
    with holding(tmp_path, [], needs.free_port()) as node:
        node.objects = [
            Outgoing(uid.CTImageStorage, f"2.25.{10**30 + n}", uid.ExplicitVRLittleEndian, b"")
            for n in range(2000)
        ]
        [(status, listed)] = move(node)
    assert counts(status) == (0xA702, None, 0, 2000, 0)
    assert "connection refused" in status.ErrorComment
    assert listed.FailedSOPInstanceUIDList.count(b"\\") == 1999  # over 64 kB, so its VR is UN


@pytest.mark.parametrize("title", ["STRANGER", "PORTLESS"])
def test_an_unknown_destination(tmp_path, images, title):
    with holding(tmp_path, images) as node:
        [(status, _)] = move(node, title)
    assert (status.Status, node.queries) == (0xA801, [])


@pytest.mark.parametrize("study_uid", [None, "", b"*", b"2.25.?", b"2.25.1\\"])
def test_a_retrieve_must_name_what_it_wants(tmp_path, study_uid):
    query = wire.encoded(wire.identifier())
    if study_uid is not None:
        query += b"\x20\x00\x0d\x00UI\x08\x00" + (study_uid or b"").ljust(8)
    with holding(tmp_path, []) as node, wire.raw(node.port, GET) as link:
        link.send(1, Command(C_GET, GET, 1, data_set_type=WITH_DATA), query)
        assert (link.receive().status, node.queries) == (0xA900, [])


def test_no_match_is_a_success_and_a_refusal_keeps_its_comment(tmp_path):
    with holding(tmp_path, [], needs.free_port()) as node:
        assert [counts(status) for status, _ in move(node)] == [(0, None, 0, 0, 0)]
        node.error = Refusal("no finding")
        [(status, _)] = move(node)
    assert (status.Status, status.ErrorComment) == (0xC000, "no finding")


def test_a_move_can_be_cancelled(tmp_path, images):
    started, cancelled = threading.Event(), threading.Event()

    def store(_):
        started.set()
        assert cancelled.wait(60)
        return 0

    with (
        destination(store) as port,
        holding(tmp_path, images, port) as node,
        wire.raw(node.port, MOVE) as link,
    ):
        request = Command(C_MOVE, MOVE, 5, destination="PACS", data_set_type=WITH_DATA)
        link.send(1, request, wire.encoded(QUERY))
        assert started.wait(60)
        link.send(1, Command(C_CANCEL, responding_to=5))
        cancelled.set()
        final = link.receive()
    assert (final.status, final.remaining, final.completed, final.failed) == (0xFE00, 2, 1, 0)


def test_a_get_can_be_cancelled_and_fails_the_classes_not_asked_for(tmp_path, images):
    def store(event):
        event.assoc.send_c_cancel(5, query_model=GET)
        return 0

    images.insert(0, wire.image(7, class_uid=uid.MRImageStorage))
    contexts = [build_context(each) for each in (GET, uid.CTImageStorage, uid.MRImageStorage)]
    role = build_role(uid.CTImageStorage, scp_role=True)
    options = {"ext_neg": [role], "evt_handlers": [(evt.EVT_C_STORE, store)]}
    with holding(tmp_path, images) as node, wire.stock_scu(node.port, contexts, **options) as scu:
        *_, (status, listed) = scu.send_c_get(QUERY, GET, msg_id=5)
    assert counts(status) == (0xFE00, 2, 1, 1, 0)
    assert listed.FailedSOPInstanceUIDList == "2.25.37"
