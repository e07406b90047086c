"""The commands as a user types them."""

import csv
import json
import math

import numpy as np
import pytest
from pydicom import dcmread

from index import nifti
from tests import hospital, needs, validators

NODULE = "nodules/volumes/LIDC-IDRI-0001_1"
SEED = "56.19,86.35,-115"


@pytest.fixture
def node(tmp_path):
    return hospital.Installation(tmp_path, analysis={"detect": True})


def test_a_seed_gives_the_documented_line_and_a_mask_on_the_inputs_grid(node, tmp_path):
    image = needs.data(f"{NODULE}.nii.gz")
    [line] = node.query(image, "--seed", SEED, "-k", 7, "--out", tmp_path / "out")
    assert (line["kind"], line["origin"]) == ("nodule", "seed")
    assert math.dist(line["seed_mm"], [56.19, 86.35, -115]) < 2
    assert line["diameter_mm"] == pytest.approx(23.4, abs=2.5)
    assert [match["rank"] for match in line["matches"]] == list(range(1, 8))
    distances = [match["distance"] for match in line["matches"]]
    assert distances == sorted(distances)
    ours, readers = (
        nifti.read_mask(p) for p in (line["mask"], needs.data(f"{NODULE}_mask.nii.gz"))
    )
    assert np.allclose(ours.affine, readers.affine, atol=1e-3)
    assert (ours.voxels_zyx & readers.voxels_zyx).sum() > 0.75 * readers.voxels_zyx.sum()
    assert node.api.status()["cases"] == {"nodule": 0, "radiograph": 0}


def test_a_table_replaces_cases_by_id_and_lists_the_rows_that_fail(node, tmp_path):
    image, mask = needs.data(f"{NODULE}.nii.gz"), needs.data(f"{NODULE}_mask.nii.gz")
    table = tmp_path / "cases.csv"
    table.write_text(
        "id,image,mask,seed_x,seed_y,seed_z,label,patient_id\n"
        f"LIDC-IDRI-0001_1,{image},{mask},,,,benign,\n"
        "gone,missing.nii.gz,,1,2,3,,\n"
        f"far,{image},,900,0,0,,\n"
        f"=evil,{image},,{SEED},malignant,P\n"
    )
    for _ in range(2):
        errors = node.run("import", table, succeeds=False).stderr.splitlines()
        assert [error.split()[2] for error in errors] == ["3", "4"]
        assert "does not exist" in errors[0] and "outside" in errors[1]
        assert node.api.status()["cases"]["nodule"] == 2
    done = node.run("query", table, "--json", "-k", 1000, succeeds=False)
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["query"], first["origin"], second["origin"]) == (
        "LIDC-IDRI-0001_1",
        "mask",
        "seed",
    )
    [replaced] = [match for match in first["matches"] if match["case"] == "LIDC-IDRI-0001_1"]
    assert (replaced["label"], replaced["reference"]) == ("benign", False)
    assert "=evil" in [match["case"] for match in first["matches"]]
    assert "=evil" not in [match["case"] for match in second["matches"]]

    node.run("export", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["id"], row["label"]) for row in rows] == [
        ("LIDC-IDRI-0001_1", "benign"),
        ("'=evil", "malignant"),
    ]
    assert sum(name.startswith("feature_") for name in rows[0]) >= 60


def test_a_ct_folder_gives_its_detections_and_valid_objects(node, tmp_path):
    lines = node.query(needs.data("ct/LIDC-IDRI-0001/ct"), "--out", tmp_path / "out")
    assert {line["origin"] for line in lines} == {"detected"}
    assert math.dist(lines[0]["seed_mm"], [56.2, 86.2, -115.9]) < 5
    assert not any("LIDC-IDRI-0001" in match["case"] for line in lines for match in line["matches"])
    for name, modality in (("report", "SR"), ("mask", "SEG")):
        assert dcmread(lines[0][name]).Modality == modality
        assert validators.dciodvfy_errors(lines[0][name]) == []


def test_a_scan_without_a_finding_says_so_on_standard_error(node):
    done = node.run("query", needs.data("marks/dcmqi_liver/ct-3slice"), "--json")
    assert (done.stdout, "no finding" in done.stderr) == ("", True)


def test_an_lidc_download_is_imported_with_its_readers_labels(node, tmp_path):
    scan = needs.data("ct/LIDC-IDRI-0005")
    node.configure(analysis={"detect": False})
    node.run("import", scan / "ct", scan / "annotations.xml")
    node.run("export", tmp_path / "out.csv")
    ours = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    theirs = csv.DictReader(needs.data("cubes-native/cases.csv").read_text().splitlines())
    expected = [row["label"] for row in theirs if row["patient_id"] == "LIDC-IDRI-0005"]
    assert sorted((row["label"], row["label_source"]) for row in ours) == sorted(
        (label, "opinion") for label in expected
    )


def test_a_running_node_takes_up_a_trained_model_and_the_fetched_network(node, tmp_path):
    node.run("import", hospital.some_rows(tmp_path, "radiographs", 60))
    picture = needs.data("radiographs/images/IMG0000009.jpg")
    [before] = node.query(picture, "--method", "gabor-radon")
    assert "alone" in before["notes"][0]
    pushed = hospital.radiograph("P")

    def ranking():
        [line] = node.query(hospital.saved(tmp_path / "in", pushed))
        return [match["distance"] for match in line["matches"]], line["notes"]

    untrained, _ = ranking()
    with node.serving():
        node.push(pushed)
        needs.wait_for(lambda: node.api.status()["models"]["radiograph"] != "built-in")
        assert "Radiographs:" in node.run("train").stdout
        node.settled()
        trained, notes = ranking()
        served = [float(row.StudyDescription.split()[1][2:]) for row in node.find(PatientID="P")]
        assert served == pytest.approx(trained, abs=0.006)
        assert trained != untrained and notes == []
        assert node.api.status()["radiograph_method"] == "edges"
        node.run("fetch-model")
        needs.wait_for(
            lambda: (
                len(node.find(PatientID="P")) == 10
                and node.api.status()["radiograph_method"] == "learned"
            ),
            600,
        )
        assert node.settled()["failed"] == 0
    assert node.query(picture)[0]["method"] == "learned"


def test_evaluate_prints_json_and_writes_one_page(node, tmp_path):
    table = hospital.some_rows(tmp_path, "radiographs", 20)
    done = node.run("evaluate", table, "--json", "--html", tmp_path / "page.html")
    assert "gabor-radon" in json.dumps(json.loads(done.stdout))
    assert "data:image/png" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["query", "nothing.dcm"], "does not exist"),
        (["query", "{config}"], "PNG"),
        (["query", "{picture}", "--seed", "1,2"], "three numbers"),
        (["query", "{picture}", "--seed", "1,2,3"], "needs a CT"),
        (["query", "{picture}", "--method", "cmr"], "unknown radiograph method"),
        (["query", "{picture}", "-k", "0"], "from 1 to 1000"),
        (["query", "{picture}", "--colour"], "--colour"),
        (["import", "{config}"], "is not DICOM"),
        (["backfill", "NOBODY"], "not a peer"),
        (["backfill", "NOBODY", "--since", "1/2/24"], "2024-12-31"),
        (["resolve", "C-AAAAAAAAAAAA"], "nothing here"),
        (["forget"], "either a patient or a study"),
        (["fetch-model", "--from", "nowhere"], "nowhere"),
    ],
)
def test_a_mistake_gets_one_line_that_names_its_cause(node, arguments, cause):
    paths = {"config": node.config, "picture": needs.data("radiographs/images/IMG0000009.jpg")}
    done = node.run(*(argument.format(**paths) for argument in arguments), succeeds=False)
    [line] = done.stderr.splitlines()
    assert cause in line
    assert done.stdout == ""


def test_check_tells_a_peer_that_answers_from_one_that_does_not(node):
    with hospital.receiver() as (port, _):
        node.configure([hospital.peer(port=port)])
        assert "answers C-ECHO" in node.run("check").stdout
    assert "FAILED  peer PACS" in node.run("check", succeeds=False).stdout


def test_the_demo_takes_a_users_own_studies(node, tmp_path):
    folder = hospital.saved(
        tmp_path / "in", *(hospital.radiograph(name, seed=ord(name)) for name in "AB")
    )
    shown = node.run("demo", "--input", folder, "--out", tmp_path / "out").stdout
    assert shown.count("#01 d=") == 2
    assert sorted(dcmread(path).PatientID for path in (tmp_path / "out").iterdir()) == ["A", "B"]


def test_a_letter_that_the_terminal_lacks_is_escaped(node, tmp_path, monkeypatch):
    image = needs.data(f"{NODULE}.nii.gz")
    table = tmp_path / "cases.csv"
    table.write_text(f"id,image,seed_x,seed_y,seed_z,label\nn,{image},{SEED},узел\n", "utf-8")
    node.run("import", table)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"\u0443\u0437\u0435\u043b" in node.run("query", image, "--seed", SEED).stdout
