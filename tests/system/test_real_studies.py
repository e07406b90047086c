"""Real studies go in and reports come out, with DCMTK or Orthanc on the other side."""

import re
import subprocess
from contextlib import contextmanager

from pydicom import dcmread

from dicom_node.service.state.aliases import is_alias
from dicom_node.service.tasks.resolving import resolve
from tests import hospital, needs, orthanc, validators, wire


@contextmanager
def storescp(folder, port):
    folder.mkdir()
    with subprocess.Popen([needs.program("storescp"), "-od", folder, str(port)]) as process:
        try:
            yield folder
        finally:
            process.terminate()


def store(node, *arguments):
    done = wire.dcmtk("storescu", node.port, "-R", "+sd", *arguments)
    assert done.returncode == 0, done.stdout


def similar(node, study_uid, options=""):
    keys = ["QueryRetrieveLevel=STUDY", f"StudyInstanceUID={study_uid}", "PatientID"]
    keys = [part for key in (*keys, f"StudyDescription={options}") for part in ("-k", key)]
    output = wire.dcmtk("findscu", node.port, "-S", *keys, called="SIMILAR").stdout
    return re.findall(r"\[#(\d\d) d=([\d.]+) \S+ \(\w+\) ([^\] ]+)", output)


def assert_valid_and_ranked_like(node, path, rows):
    assert validators.dciodvfy_errors(path) == validators.dsrdump_errors(path) == []
    names = [name for _, _, name in rows]
    assert [int(rank) for rank, _, _ in rows] == list(range(1, 11))
    aliases = [text for text in hospital.texts(dcmread(path)) if is_alias(text)]
    assert [resolve(node.api.site, alias)[0]["case"] for alias in aliases] == names
    assert not any(name.encode() in path.read_bytes() for name in names)


@orthanc.isolated
def test_a_marked_ct_gets_one_report_and_findscu_the_same_ranking(tmp_path):
    scan = needs.data("ct/LIDC-IDRI-0001")
    peers = [hospital.peer(port=11113, send_reports="marked")]
    node = hospital.Installation(
        tmp_path, peers, intake={"quiet_seconds": 3}, analysis={"detect": True, "workers": 2}
    )
    node.run("import", needs.data("nodules/cases.csv"))
    study_uid = dcmread(scan / "ct/0000.dcm").StudyInstanceUID
    with storescp(tmp_path / "pacs", 11113) as received, node.serving():
        store(node, "-xt", scan / "ct", scan / "seg/0000.dcm")
        now = node.settled()
        [report] = received.iterdir()
        rows = similar(node, study_uid)
        assert_valid_and_ranked_like(node, report, rows)
        assert not any(name.startswith("LIDC-IDRI-0001") for _, _, name in rows)
        assert (dcmread(report).PatientID, now["failed"]) == ("LIDC-IDRI-0001", 0)
        assert hospital.count_of(dcmread(report), "Measurement Group") == 1
        assert now["instances"] == len(list(scan.glob("ct/*"))) + 1

        store(node, report)
        store(node, "-xt", scan / "ct")
        assert node.settled() == now
        assert len(similar(node, study_uid, "seed=56.2,86.3,-115 k=5")) == 5

        store(node, scan / "seg", scan / "sr")
        assert node.settled()["cases"] == now["cases"]
    assert "LIDC-IDRI-0001" not in node.log.read_text()


@orthanc.isolated
def test_a_real_radiograph_gets_one_report_and_findscu_the_same_ranking(tmp_path):
    node = hospital.Installation(tmp_path, [hospital.peer(port=11113, send_reports="all")])
    node.run("import", hospital.some_rows(tmp_path, "radiographs", 25))
    node.run("train")
    picture = needs.data("radiograph-dicom/wg04_RG3_JLSL.dcm")
    with storescp(tmp_path / "pacs", 11113) as received, node.serving():
        store(node, "-xt", picture)
        node.settled()
        [report] = received.iterdir()
        rows = similar(node, dcmread(picture).StudyInstanceUID)
    assert_valid_and_ranked_like(node, report, rows)
    assert dcmread(report).PatientID == dcmread(picture).PatientID


@orthanc.isolated
def test_orthanc_forwards_queries_retrieves_and_forwards_back_without_a_loop(tmp_path):
    pacs = hospital.peer("ORTHANC", port=orthanc.PORT, send_reports="marked", send_seg=True)
    node = hospital.Installation(tmp_path, [pacs], intake={"quiet_seconds": 4})
    forward_all = tmp_path / "forward.lua"
    forward_all.write_text("function OnStoredInstance(id) SendToModality(id, 'node') end")
    study, neighbour = hospital.marked_ct("QUERY"), hospital.marked_ct("NEIGHBOUR")

    def classes():
        ids = orthanc.rest("/instances")
        return [orthanc.rest(f"/instances/{one}/tags?simplify")["SOPClassUID"] for one in ids]

    with orthanc.running(tmp_path / "pacs", node.port, LuaScripts=[str(forward_all)]):
        with node.serving():
            for file in sorted(hospital.saved(tmp_path / "in", *study, *neighbour).iterdir()):
                orthanc.rest("/instances", file.read_bytes())
            needs.wait_for(lambda: node.api.status()["results"] == 4)
            node.settled()
            jobs = lambda: {job["State"] for job in orthanc.rest("/jobs?expand")}  # noqa: E731
            needs.wait_for(lambda: jobs() <= {"Success"})
            now = node.settled()
            assert (now["instances"], now["results"]) == (len(study + neighbour), 4)
            assert len(classes()) == len(study + neighbour) + 4

        # Retention takes the images, so opening the neighbour makes the node fetch them first.
        node.configure([pacs], retention={"days": 1e-9})
        with node.serving():
            needs.wait_for(lambda: node.api.status()["instances"] == 0)
        node.configure([pacs])
        with node.serving():
            keys = {"PatientID": "QUERY", "StudyDescription": "scope=all k=3"}
            asked = orthanc.rest("/modalities/similar/query", {"Level": "Study", "Query": keys})
            best = orthanc.rest(f"{asked['Path']}/answers/0/content?simplify")
            assert (best["PatientID"], best["InstanceAvailability"]) == ("NEIGHBOUR", "NEARLINE")
            orthanc.rest(f"{asked['Path']}/answers/0/retrieve", {"TargetAet": "ORTHANC"})
            now = node.settled()
            assert (now["instances"], now["cases"]["nodule"]) == (len(neighbour) - 1, 2)
            assert len(classes()) == len(study + neighbour) + 4
