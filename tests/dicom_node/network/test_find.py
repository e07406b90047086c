import itertools
import logging

import pytest
from pydicom import Dataset, dcmread, uid
from pynetdicom import build_context

from dicom_node.network import negotiation
from dicom_node.network.backend import Refusal, Title
from dicom_node.network.commands import C_CANCEL, C_FIND, WITH_DATA, Command
from dicom_node.network.link import LinkError
from index.errors import InputError
from tests import wire

FIND = negotiation.STUDY_ROOT[C_FIND]
REQUEST = Command(C_FIND, FIND, 7, priority=0, data_set_type=WITH_DATA)
ROW = {
    "PatientName": "Zebedee^Quill",
    "PatientID": "P1",
    "StudyInstanceUID": "2.25.1",
    "SeriesInstanceUID": "2.25.2",
    "SOPInstanceUID": "2.25.3",
    "StudyDescription": "#01 d=0.42 malignant (opinion)",
    "InstanceAvailability": "ONLINE",
    "ModalitiesInStudy": "CT\\SR",
    "Rows": "512",
}
ALWAYS = {"SpecificCharacterSet", "QueryRetrieveLevel", "RetrieveAETitle"}


@pytest.fixture
def node(tmp_path):
    with wire.node(tmp_path / "data") as node:
        node.rows = [ROW]
        yield node


def findscu(node, folder, options, *keys, called="DICOM_NODE"):
    keys = itertools.chain.from_iterable(("-k", key) for key in keys)
    done = wire.dcmtk(
        "findscu", node.port, *options.split(), *keys, "-X", "-od", folder, called=called
    )
    assert (done.returncode, "W:" in done.stdout) == (0, False), done.stdout
    return [dcmread(path) for path in sorted(folder.glob("rsp*"))]


def find(node, query):
    with wire.stock_scu(node.port, [build_context(FIND)]) as association:
        return list(association.send_c_find(query, FIND))


@pytest.mark.parametrize(
    ("options", "level", "unique"),
    [
        ("-P", "PATIENT", "PatientID"),
        ("-P -xi", "STUDY", "PatientID StudyInstanceUID"),
        ("-S", "STUDY", "StudyInstanceUID"),
        ("-S -xb", "SERIES", "StudyInstanceUID SeriesInstanceUID"),
        ("-S -xi", "IMAGE", "StudyInstanceUID SeriesInstanceUID SOPInstanceUID"),
    ],
)
def test_an_answer_holds_what_was_asked_and_the_unique_keys(node, tmp_path, options, level, unique):
    asked = {"PatientName", "ModalitiesInStudy", "Rows", "StudyDate", "ReferencedStudySequence"}
    keys = [f"QueryRetrieveLevel={level}", *asked, "PatientName=Z*", "0009,0010=PRIVATE"]
    [answer] = findscu(node, tmp_path, options, *keys)
    assert {element.keyword for element in answer} == ALWAYS | asked | set(unique.split())
    assert (answer.PatientName, answer.ModalitiesInStudy) == ("Zebedee^Quill", ["CT", "SR"])
    assert (answer.Rows, answer.StudyDate, answer.ReferencedStudySequence) == (512, "", [])
    assert (answer.QueryRetrieveLevel, answer.RetrieveAETitle) == (level, "DICOM_NODE")
    [query] = node.queries
    assert (query.title, query.level, query.caller.ae_title) == (Title.ARCHIVE, level, "PACS")
    assert {key: text for key, text in query.keys.items() if text} == {"PatientName": "Z*"}


@pytest.mark.parametrize(
    ("called", "title"), [("SIMILAR", Title.SIMILAR), ("SIMILAR_SR", Title.REPORT)]
)
def test_a_similarity_answer_always_shows_its_rank(node, tmp_path, called, title):
    [answer] = findscu(
        node, tmp_path, "-S", "QueryRetrieveLevel=STUDY", "PatientID=P", called=called
    )
    assert answer.StudyDescription == ROW["StudyDescription"]
    assert (answer.InstanceAvailability, answer.RetrieveAETitle) == ("ONLINE", called)
    assert "PatientName" not in answer
    assert node.queries[0].title is title


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Jörg"),
        ("ISO_IR 144", "Иванов^Пётр"),
        ("ISO_IR 192", "Wang^XiaoDong=王^小東"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_any_character_set_comes_in_and_utf_8_goes_out(node, character_set, name):
    node.rows = [{"PatientName": name}]
    (_, answer), _ = find(
        node, wire.identifier(SpecificCharacterSet=character_set, PatientName=name)
    )
    assert node.queries[0].keys["PatientName"] == name
    assert (answer.SpecificCharacterSet, answer.PatientName) == ("ISO_IR 192", name)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_text_in_an_undeclared_character_set_is_understood(node, encoding):
    find(node, wire.identifier(PatientID="Jörg".encode(encoding)))
    assert node.queries[0].keys["PatientID"] == "Jörg"


def test_rows_keep_their_order(node):
    node.rows = [{"StudyInstanceUID": f"2.25.{n}"} for n in range(50)]
    *pending, (final, _) = find(node, wire.identifier())
    assert [row.StudyInstanceUID for _, row in pending] == [f"2.25.{n}" for n in range(50)]
    assert final.Status == 0


@pytest.mark.parametrize(
    ("error", "status", "comment"),
    [
        (Refusal("unknown case", 0xA900), 0xA900, "unknown case"),
        (InputError("é\\\n" + "x" * 100), 0xC000, "???" + "x" * 61),
        (KeyError(ROW["PatientName"]), 0xC000, "internal error: see the log"),
        (OSError(ROW["PatientName"]), 0xC000, "internal error: see the log"),
    ],
)
def test_a_failure_has_a_comment_and_the_log_no_name(node, caplog, error, status, comment):
    caplog.set_level(logging.DEBUG)
    node.error = error
    [(final, _)] = find(node, wire.identifier(PatientName=ROW["PatientName"]))
    assert (final.Status, final.ErrorComment) == (status, comment)
    ours = [record for record in caplog.records if record.name.startswith("dicom_node")]
    assert "Zebedee" not in "".join(map(caplog.handler.format, ours))
    assert bool(ours) == ("internal" in comment)


@pytest.mark.parametrize("level", ["", "PATIENT", "FRAME"])
def test_a_level_outside_the_model_is_refused(node, level):
    [(final, _)] = find(node, wire.identifier(level, PatientID=""))
    assert (final.Status, node.queries) == (0xA900, [])


def test_a_cancel_ends_the_answers_and_a_late_one_is_ignored(node):
    node.rows = itertools.repeat(ROW, 1_000_000)
    with wire.raw(node.port, FIND) as link:
        link.send(1, REQUEST, wire.encoded(wire.identifier()))
        link.send(1, Command(C_CANCEL, responding_to=7))
        while (response := link.receive()).has_data:
            link.identifier()
        assert response.status == 0xFE00
        assert next(node.rows, None)
        node.rows = []
        link.send(1, Command(C_CANCEL, responding_to=7))
        link.send(1, REQUEST, wire.encoded(wire.identifier()))
        assert link.receive().status == 0


def test_dcmtk_can_cancel(node):
    node.rows = itertools.repeat(ROW, 1_000_000)
    done = wire.dcmtk(
        "findscu", node.port, "-v", "-S", "-sr", "--cancel", 1, "-k", "0008,0052=STUDY"
    )
    assert "Final Find Response (Cancel" in done.stdout


@pytest.mark.parametrize("undefined_length", [False, True])
@pytest.mark.parametrize(("depth", "status"), [(16, 0), (17, 0xA900)])
def test_nesting_has_a_limit(node, depth, status, undefined_length):
    node.rows, query = [], Dataset()
    query.CodeValue = "1"
    for _ in range(depth):
        query.is_undefined_length_sequence_item = undefined_length
        query = wire.identifier(ContentSequence=[query])
        query["ContentSequence"].is_undefined_length = undefined_length
    assert find(node, query)[0][0].Status == status


def test_an_oversized_identifier_ends_the_association(node):
    with wire.raw(node.port, FIND) as link, pytest.raises(LinkError):
        link.send(1, REQUEST, bytes(2 << 20))
        link.receive()
    assert node.queries == []


def test_a_request_on_the_context_of_another_service_is_refused(node):
    with wire.raw(node.port, uid.CTImageStorage, FIND) as link:
        link.send(1, REQUEST, wire.encoded(wire.identifier()))
        link.send(3, wire.store_request(), wire.encoded(wire.image()))
        assert [link.receive().status, link.receive().status] == [0x0211, 0x0211]
    assert (node.queries, node.spool.arrivals()) == ([], [])
