import json

from tests import hospital, needs

NAMED = {"PatientName": "Zebedee^Quill", "AccessionNumber": "ACC-778899", "IssuerOfPatientID": "H1"}


def test_forget_leaves_no_byte_of_a_patient_while_the_node_goes_on_serving(tmp_path):
    study = hospital.marked_ct("PATIENT-4711", **NAMED)
    picture = hospital.radiograph("PATIENT-4711", **NAMED)
    broken = hospital.radiograph("PATIENT-4711", seed=5, **NAMED)
    del broken.SeriesInstanceUID
    image = needs.data("radiographs/images/IMG0000007.jpg")
    (tmp_path / "t.csv").write_text(f"id,image,patient_id\nROW-4711,{image},PATIENT-4711")
    identifiers = ["PATIENT-4711", "Zebedee", "ACC-778899", "ROW-4711"]
    for one in (study[0], study[-1], picture):
        identifiers += [one.StudyInstanceUID, one.SeriesInstanceUID, one.SOPInstanceUID]
    with hospital.receiver() as (port, stored):
        node = hospital.Installation(tmp_path, [hospital.peer(port=port, send_reports="all")])
        node.run("import", tmp_path / "t.csv")
        with node.serving():
            node.push(
                *study, picture, broken, *(hospital.radiograph(f"K{n}", seed=n) for n in (1, 2))
            )
            node.settled()
            assert len(stored) == 4
            assert all(node.files_holding(text) for text in identifiers)
            assert len(node.find(PatientID="K1")) == 3

            node.run("forget", "--patient", "PATIENT-4711")

            assert [text for text in identifiers if node.files_holding(text)] == []
            assert [row.PatientID for row in node.find(PatientID="K1")] == ["K2"]
            node.push(hospital.radiograph("K3", seed=3))
            now = node.settled()
    assert (now["instances"], now["failed"], now["cases"]) == (3, 0, {"nodule": 0, "radiograph": 3})
    node.run("verify")
    assert "holds nothing" in node.run("forget", "--patient", "PATIENT-4711", succeeds=False).stderr


def test_forget_tells_issuers_apart_and_takes_one_study_by_accession(tmp_path):
    node = hospital.Installation(tmp_path)
    pictures = [
        hospital.radiograph("SAME", seed=n, IssuerOfPatientID=issuer, AccessionNumber=f"A{n}")
        for n, issuer in enumerate(["H1", "H2", "H2"])
    ]
    node.run("import", hospital.saved(tmp_path / "in", *pictures))
    assert "--issuer" in node.run("forget", "--patient", "SAME", succeeds=False).stderr
    node.run("forget", "--patient", "SAME", "--issuer", "H1")
    node.run("forget", "--study", "A1")
    assert [bool(node.files_holding(one.StudyInstanceUID)) for one in pictures] == [
        False,
        False,
        True,
    ]


def test_a_backup_taken_while_serving_restores_whole(tmp_path):
    node, other = hospital.Installation(tmp_path / "a"), hospital.Installation(tmp_path / "b")
    with node.serving():
        node.push(*(hospital.radiograph(f"P{seed}", seed=seed) for seed in range(3)))
        node.settled()
        before = node.find(PatientID="P0")
        node.push(*hospital.marked_ct("UNFINISHED"))
        node.run("backup", tmp_path / "copy")
        assert "stop the node" in node.run("restore", tmp_path / "copy", succeeds=False).stderr
    assert "holds data" in node.run("restore", tmp_path / "copy", succeeds=False).stderr
    assert "not a complete backup" in other.run("restore", tmp_path, succeeds=False).stderr

    other.run("restore", tmp_path / "copy")
    other.run("verify")
    other.run("reindex")
    with other.serving():
        now = other.settled()
        assert other.find(PatientID="P0") == before
    assert (now["instances"], now["cases"]) == (32, {"nodule": 1, "radiograph": 3})


def test_verify_finds_a_changed_a_missing_and_a_stray_file(tmp_path):
    node = hospital.Installation(tmp_path)
    node.run("import", hospital.saved(tmp_path / "in", *(hospital.radiograph(p) for p in "AB")))
    first, second = (node.data_dir / "objects").glob("*/*")
    first.write_bytes(first.read_bytes()[:-1] + b"\xff")
    second.rename(second.with_name("stray"))
    faults = node.run("verify", succeeds=False).stderr
    assert all(fault in faults for fault in ("has changed", "No such file", "belongs to no record"))


def test_every_command_refuses_a_newer_store(tmp_path):
    node = hospital.Installation(tmp_path)
    assert json.loads(node.run("status", "--json").stdout)["instances"] == 0
    (node.data_dir / "store/FORMAT").write_text("99")
    for command in ("serve", "status", "train"):
        assert "format 99" in node.run(command, succeeds=False).stderr
