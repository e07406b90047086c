import json

import pytest
from pydicom import dcmread, uid

from dicom_node import synthetic
from tests import hospital, needs, validators, wire

SECOND_MM = (70.0, -10.0, -5.0)


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """A serving node with two marked CTs, an unmarked one and five radiographs."""
    nodules = [synthetic.SyntheticNodule(), synthetic.SyntheticNodule(SECOND_MM, 8)]
    query = hospital.small_ct("QUERY", nodules, AccessionNumber="A1", StudyDate="20240102")
    query += [synthetic.mark(query, nodule.centre_mm) for nodule in nodules]
    other = hospital.marked_ct("NEIGHBOUR", PatientName="Zebedee^Quill", AccessionNumber="A2")
    pictures = [
        hospital.radiograph("TWICE", "chest", 1, BurnedInAnnotation="NO"),
        hospital.radiograph("TWICE", "chest", 2, BurnedInAnnotation="NO"),
        *(hospital.radiograph(f"X{seed}", "hand", seed) for seed in range(3)),
    ]
    with hospital.receiver() as (port, stored):
        peers = [
            hospital.peer(port=port),
            hospital.peer("TEACHING", may=["similar", "retrieve"]),
        ]
        node = hospital.Installation(tmp_path_factory.mktemp("ward"), peers)
        node.stored, node.query_study, node.other, node.pictures = stored, query, other, pictures
        with node.serving():
            node.push(*query, *other, *hospital.small_ct("UNMARKED"), *pictures)
            node.settled()
            yield node


def descriptions(rows):
    return [row.StudyDescription for row in rows]


def test_any_selector_names_the_same_case_and_the_rows_are_ranked(ward):
    first = ward.query_study[0]
    rows = descriptions(ward.find(StudyInstanceUID=first.StudyInstanceUID))
    assert [row[:6] for row in rows] == [f"#{rank:02} d=" for rank in range(1, 11)]
    assert all("(opinion)" in row for row in rows)
    assert descriptions(ward.find(AccessionNumber="*A1*", StudyDescription="*")) == rows
    assert descriptions(ward.find(level="PATIENT", PatientID="QUERY*")) == rows
    assert (
        descriptions(ward.find(level="SERIES", SeriesInstanceUID=first.SeriesInstanceUID)) == rows
    )


def test_an_image_means_the_nodule_nearest_to_it(ward):
    image = min(ward.query_study[:-2], key=lambda i: abs(i.ImagePositionPatient[2] - SECOND_MM[2]))
    second = descriptions(ward.find(PatientID="QUERY", StudyDescription="f=2"))
    assert descriptions(ward.find(level="IMAGE", SOPInstanceUID=image.SOPInstanceUID)) == second
    assert second != descriptions(ward.find(PatientID="QUERY"))


@pytest.mark.parametrize("method", ["sdr", "cc", "CMR", "look"])
@pytest.mark.parametrize("distance", ["canberra", "ci", "e"])
def test_options_may_be_cut_short(ward, method, distance):
    rows = ward.find(PatientID="QUERY", StudyDescription=f"*k=3 m={method} d={distance} l=ben*")
    assert [row.split()[2] for row in descriptions(rows)] == ["benign"] * 3


def test_unlabelled_cases_need_scope_all_and_the_own_patient_never_answers(ward):
    def patients(options):
        return [row.PatientID for row in ward.find(PatientID="QUERY", StudyDescription=options)]

    assert "NEIGHBOUR" not in patients("k=1000")
    everyone = patients("scope=all k=1000")
    assert everyone[0] == "NEIGHBOUR"
    assert "QUERY" not in everyone
    rows = ward.find(StudyInstanceUID=ward.pictures[0].StudyInstanceUID, PatientID="")
    assert sorted(row.PatientID for row in rows) == ["X0", "X1", "X2"]


def test_a_seed_needs_no_mark_and_indexes_nothing(ward):
    before = ward.api.status()
    [row] = ward.find(PatientID="UNMARKED", StudyDescription="seed=-75,20,5 k=1")
    assert row.InstanceAvailability == "UNAVAILABLE"
    assert ward.api.status() == before


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"PatientID": ""}, "give a StudyInstanceUID"),
        ({"PatientID": "*"}, "give a StudyInstanceUID"),
        ({"PatientID": "Q*Y"}, "no wildcard"),
        ({"PatientID": "TWICE"}, "ambiguous: 2 studies"),
        ({"PatientID": "NOBODY"}, "unknown case"),
        ({"PatientID": "NEIGHBOUR", "AccessionNumber": "A1"}, "unknown case"),
        ({"PatientID": "UNMARKED"}, "no finding"),
        ({"PatientID": "QUERY", "StudyDescription": "finding=3"}, "from 1 to 2"),
        ({"PatientID": "QUERY", "StudyDescription": "s=all"}, "ambiguous name"),
        ({"PatientID": "QUERY", "StudyDescription": "m=gabor"}, "unknown nodule method"),
        ({"PatientID": "QUERY", "StudyDescription": "seed=0,0,900"}, "outside"),
        ({"PatientID": "QUERY", "StudyDescription": "seed=-145,-145,0"}, "empty air"),
        ({"PatientID": "X0", "StudyDescription": "seed=0,0,0"}, "no CT images"),
    ],
)
def test_a_question_without_an_answer_fails_with_its_cause(ward, keys, cause):
    assert cause in ward.find(**keys)


def test_a_peer_without_the_query_right_gets_aliases_and_can_retrieve_by_them(ward):
    keys = dict.fromkeys(["PatientName", "AccessionNumber", "StudyDate", "StudyInstanceUID"], "")
    keys |= {"PatientID": "QUERY", "StudyDescription": "scope=all k=1"}
    [real], [aliased] = ward.find(**keys), ward.find(calling="TEACHING", **keys)
    assert (real.PatientName, real.AccessionNumber) == ("Zebedee^Quill", "A2")
    for identifier in ("NEIGHBOUR", "Zebedee", "'A2'", real.StudyInstanceUID):
        assert identifier not in str(aliased)
    [entry] = map(json.loads, ward.run("resolve", "--json", aliased.PatientID).stdout.splitlines())
    assert entry["PatientID"] == "NEIGHBOUR"

    ward.stored.clear()
    assert ward.move("SIMILAR", "TEACHING", StudyInstanceUID=aliased.StudyInstanceUID).Status == 0
    assert {one.SOPInstanceUID for one in ward.stored} == {i.SOPInstanceUID for i in ward.other}


def test_a_reference_case_cannot_be_retrieved(ward):
    [row] = ward.find(PatientID="QUERY", StudyDescription="k=1")
    assert "unavailable" in ward.move("SIMILAR", StudyInstanceUID=row.StudyInstanceUID).ErrorComment


def test_the_report_follows_the_callers_find_and_a_repeat_is_the_same_report(ward, tmp_path):
    study_uid = ward.query_study[0].StudyInstanceUID

    def retrieved(options):
        [row] = ward.find("SIMILAR_SR", AccessionNumber="A1", StudyDescription=options)
        ward.stored.clear()
        assert ward.move("SIMILAR_SR", StudyInstanceUID=row.StudyInstanceUID).Status == 0
        return list(ward.stored)

    [usual], [again] = retrieved(""), retrieved("")
    assert again == usual
    assert hospital.count_of(usual, "Measurement Group") == 2
    seeded, sheet = retrieved("seed=-75,20,5 k=2 scope=all sheet=y")
    assert (seeded.StudyInstanceUID, seeded.PatientID) == (study_uid, "QUERY")
    assert hospital.count_of(seeded, "Measurement Group") == 1
    assert sheet.SOPClassUID == uid.SecondaryCaptureImageStorage
    for one in (usual, seeded, sheet):
        path = wire.saved(one, tmp_path)
        assert validators.dciodvfy_errors(path) == []
        for identifier in ("NEIGHBOUR", "Zebedee", ward.other[0].StudyInstanceUID):
            assert identifier.encode() not in path.read_bytes()
    held = ward.find("DICOM_NODE", level="IMAGE", StudyInstanceUID=study_uid, SOPInstanceUID="")
    assert usual.SOPInstanceUID in [row.SOPInstanceUID for row in held]


def test_the_archive_answers_at_every_level(ward):
    def found(level, wanted, **keys):
        rows = ward.find("DICOM_NODE", level=level, **{wanted: "", **keys})
        return sorted(str(row[wanted].value) for row in rows)

    assert found("STUDY", "PatientID", PatientName="zebedee*") == ["NEIGHBOUR"]
    assert found("STUDY", "PatientID", PatientID="X?") == ["X0", "X1", "X2"]
    assert found("STUDY", "PatientID", StudyDate="20240102-20240102") == ["QUERY"]
    assert found("STUDY", "PatientID", ModalitiesInStudy="CT") == ["NEIGHBOUR", "QUERY", "UNMARKED"]
    assert found("PATIENT", "NumberOfPatientRelatedStudies", PatientID="TWICE") == ["2"]
    keys = {"StudyInstanceUID": ward.other[0].StudyInstanceUID}
    assert found("SERIES", "NumberOfSeriesRelatedInstances", **keys) == ["1", "28"]
    keys["SeriesInstanceUID"] = ward.other[0].SeriesInstanceUID
    uids = [image.SOPInstanceUID for image in ward.other[:2]]
    assert found("IMAGE", "SOPInstanceUID", SOPInstanceUID=uids, **keys) == sorted(uids)
    ward.stored.clear()
    moved = ward.move("DICOM_NODE", level="SERIES", **keys)
    assert (moved.NumberOfCompletedSuboperations, len(ward.stored)) == (28, 28)


def test_the_audit_trail_says_who_did_what_and_names_nobody(ward):
    ward.find(PatientID="NEIGHBOUR", calling="TEACHING")
    trail = "".join(file.read_text() for file in (ward.data_dir / "audit").iterdir())
    entries = [json.loads(line) for line in trail.splitlines()]
    patient = ward.api.site.aliases.patient("NEIGHBOUR")
    done = {(e["who"], e["action"]) for e in entries if e.get("patient") == patient}
    assert done >= {("PACS", "store"), ("TEACHING@127.0.0.1", "search")}
    for identifier in ("NEIGHBOUR", "Zebedee", ward.other[0].StudyInstanceUID):
        assert identifier not in trail + ward.log.read_text()


def test_nothing_in_the_data_folder_is_open_to_others(ward):
    modes = {path.stat().st_mode & 0o077 for path in ward.data_dir.rglob("*") if path.exists()}
    assert modes == {0}


def test_a_compressed_image_is_unpacked_for_a_peer_that_refuses_its_syntax(ward):
    picture = needs.data("radiograph-dicom/wg04_RG3_JLSL.dcm")
    original = dcmread(picture)
    assert wire.dcmtk("storescu", ward.port, "-xt", picture).returncode == 0
    ward.stored.clear()
    assert ward.move("DICOM_NODE", StudyInstanceUID=original.StudyInstanceUID).Status == 0
    [received] = ward.stored
    assert not received.file_meta.TransferSyntaxUID.is_compressed
    assert (received.pixel_array == original.pixel_array).all()
