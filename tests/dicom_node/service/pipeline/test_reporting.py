"""Who gets which report, and what the outbox does when a peer is away."""

import pytest
from pydicom import uid

from dicom_node import synthetic
from tests import hospital, needs, validators, wire

SECOND = synthetic.SyntheticNodule((70, -10, -5), 8)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with hospital.receiver() as (marked_port, marked), hospital.receiver() as (all_port, every):
        peers = [
            hospital.peer(port=marked_port, send_reports="marked", reports_for=["VIEWER"]),
            hospital.peer("VIEWER"),
            hospital.peer("STRANGER"),
            hospital.peer(
                "ALL", port=all_port, send_reports="all", send_seg=True, send_contact_sheet=True
            ),
        ]
        node = hospital.Installation(
            tmp_path_factory.mktemp("node"),
            peers,
            intake={"quiet_seconds": 2},
            analysis={"detect": True},
        )
        node.marked, node.every = marked, every
        with node.serving():
            yield node


@pytest.fixture
def node(running):
    running.marked.clear()
    running.every.clear()
    return running


def predecessor(report):
    [study] = report.PredecessorDocumentsSequence
    return study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID


def test_a_mark_earns_a_report_and_each_change_one_that_names_its_predecessor(node):
    images = hospital.small_ct("A", [*synthetic.DEFAULT_NODULES, SECOND])
    node.push(*images)
    assert "still being indexed" in node.find(PatientID="A")
    node.settled()
    assert node.marked == []
    second = synthetic.mark(images, SECOND.centre_mm)
    rejection = hospital.key_objects([second], ("113001", "Rejected for Quality Reasons"))
    for change in (synthetic.mark(images, hospital.NODULE_MM), second, rejection):
        node.push(change, calling="VIEWER")
        node.settled()
    assert [hospital.count_of(report, "Measurement Group") for report in node.marked] == [1, 2, 1]
    uids = [report.SOPInstanceUID for report in node.marked]
    assert len(set(uids)) == 3
    assert [predecessor(report) for report in node.marked[1:]] == uids[:2]
    assert node.every == []


def test_a_peer_hears_only_of_its_own_studies_and_not_of_a_growing_index(node):
    picture = hospital.radiograph("B", "hand")
    node.push(picture, calling="ALL")
    node.settled()
    assert [one.Modality for one in node.every] == ["SR", "OT"]
    node.push(hospital.radiograph("C", "hand", 1), *hospital.marked_ct("C"), calling="STRANGER")
    picture.ImageComments = "changed, but not in anything that the report says"
    node.push(picture, calling="ALL")
    node.settled()
    assert (len(node.every), node.marked) == (2, [])


def test_a_key_object_selection_asks_for_a_report(node):
    picture = hospital.radiograph("D")
    node.push(picture, hospital.key_objects([picture]))
    node.settled()
    assert [report.PatientID for report in node.marked] == ["D"]


def test_a_detection_is_reported_as_unconfirmed_with_its_outline(node, tmp_path):
    node.push(*hospital.small_ct("E"), calling="ALL")
    node.settled()
    assert [one.Modality for one in node.every] == ["SR", "SEG", "OT"]
    assert "no person" in " ".join(hospital.texts(node.every[0])).lower()
    for one in node.every:
        assert validators.dciodvfy_errors(wire.saved(one, tmp_path)) == []


def test_a_scan_without_findings_is_reported_as_not_normal(node):
    node.push(*hospital.small_ct("F", []), calling="ALL")
    node.settled()
    assert "does not rule out" in " ".join(hospital.texts(node.every[0]))


def test_the_outbox_gives_up_visibly_and_retry_falls_back_to_enhanced_sr(tmp_path):
    port = needs.free_port()
    outbox = {"attempts": 3, "first_retry_seconds": 0.1}
    node = hospital.Installation(
        tmp_path,
        [hospital.peer(port=port, send_reports="all")],
        outbox=outbox,
        retention={"days": 1e-9},
    )
    with node.serving():
        node.push(hospital.radiograph("P"))
        now = node.settled()
    assert node.log.read_text().count("not sent to PACS") == 3
    assert (now["failed"], now["latest_failed"][0]["job"]) == (1, "send")
    assert "Queued 1 job" in node.run("retry").stdout
    with (
        hospital.receiver(port, refuses=[uid.ComprehensiveSRStorage]) as (_, stored),
        node.serving(),
    ):
        assert node.settled()["failed"] == 0
    assert [report.SOPClassUID for report in stored] == [uid.EnhancedSRStorage]
