"""What late, repeated, corrected, rejected and broken objects do to the index."""

import copy

import pytest
from pydicom import uid

from dicom_node import synthetic
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.pipeline.runner import Runner
from dicom_node.service.progress import silent
from dicom_node.service.state import jobs
from dicom_node.service.studies import indexed_cases
from dicom_node.service.upkeep.retention import apply_retention
from dicom_node.service.upkeep.verify import verify
from tests import hospital, wire

QUALITY = ("113001", "Rejected for Quality Reasons")


class Bench:
    """The pipeline without the network."""

    def __init__(self, folder, pool):
        self.node, self.pool = hospital.Installation(folder), pool
        self.site = self.node.api.site

    def spool(self, *datasets, cut_bytes=0):
        for dataset in datasets:
            path = wire.saved(dataset, self.node.folder / "in")
            if cut_bytes:
                path.write_bytes(path.read_bytes()[:-cut_bytes])
            self.site.spool.add_file(path, "PACS")

    def take(self, *datasets, cut_bytes=0):
        self.spool(*datasets, cut_bytes=cut_bytes)
        take_arrivals(self.site)
        Runner(self.site, self.pool, jobs.LIVE).drain("", silent)
        assert verify(self.site, silent) == []
        return self.node.api.status()

    def cases(self, image):
        with self.site.database.read() as txn:
            return indexed_cases(txn, image.StudyInstanceUID)

    def label(self, text):
        (self.node.folder / "labels.csv").write_text(text)
        return self.node.api.label(self.node.folder / "labels.csv")

    def purge(self):
        self.node.configure(retention={"days": 1e-9})
        apply_retention(self.node.api.site)
        assert verify(self.site, silent) == []
        return self.node.api.status()


@pytest.fixture
def bench(tmp_path, pool):
    return Bench(tmp_path, pool)


def test_an_object_counts_once_from_the_moment_it_is_in_the_spool(bench):
    image = hospital.radiograph("P")
    bench.spool(image, image)
    now = bench.node.api.status()
    assert (now["instances"], now["pending"]) == (1, 2)
    now = bench.take(image)
    assert (now["instances"], now["pending"], now["cases"]["radiograph"]) == (1, 0, 1)


def test_a_mark_waits_for_its_images_and_two_marks_are_one_finding(bench):
    *images, mark = hospital.marked_ct("P")
    now = bench.take(mark)
    assert (now["pending"], now["failed"], now["skipped"]) == (0, 0, 1)
    now = bench.take(*reversed(images), synthetic.mark(images, (-74, 21, 5)))
    assert (now["skipped"], now["cases"]["nodule"]) == (0, 1)


def test_a_gap_at_the_nodule_fails_until_the_late_slices_come(bench):
    study = hospital.marked_ct("P")
    late = [image for image in study[:-1] if 0 < image.ImagePositionPatient[2] < 4]
    now = bench.take(*(one for one in study if one not in late))
    assert now["cases"]["nodule"] == 0
    assert "missing" in now["latest_failed"][0]["reason"] or "gap" in str(now["latest_failed"])
    now = bench.take(*late)
    assert (now["failed"], now["cases"]["nodule"]) == (0, 1)


def test_late_slices_keep_the_case_and_its_label(bench):
    first, *rest = hospital.marked_ct("P", AccessionNumber="A1")
    bench.take(*rest)
    assert bench.label("accession,diagnosis,basis\nA1,benign,pathology").cases == 1
    [before] = bench.cases(first)
    bench.take(first)
    [after] = bench.cases(first)
    assert (after.id, after.label.name) == (before.id, "benign")


def test_a_truncated_object_fails_by_name_and_never_replaces_a_whole_one(bench):
    image = hospital.radiograph("P")
    now = bench.take(image, cut_bytes=1000)
    assert (now["instances"], now["cases"]["radiograph"]) == (1, 0)
    assert "truncated" in now["latest_failed"][0]["reason"]
    now = bench.take(image)
    assert (now["instances"], now["failed"], now["cases"]["radiograph"]) == (1, 0, 1)
    now = bench.take(image, cut_bytes=1000)
    assert (now["failed"], now["cases"]["radiograph"]) == (1, 1)
    assert bench.take(image)["failed"] == 0


def test_an_object_without_a_study_is_kept_and_shown_as_failed(bench):
    image = hospital.radiograph("P")
    del image.StudyInstanceUID
    now = bench.take(image)
    assert (now["instances"], now["pending"]) == (1, 0)
    assert "StudyInstanceUID" in now["latest_failed"][0]["reason"]


def test_a_correction_moves_the_case_to_the_right_patient_and_study(bench):
    wrong = hospital.radiograph("WRONG")
    bench.take(wrong)
    right = copy.deepcopy(wrong)
    right.PatientID, right.StudyInstanceUID = "RIGHT", uid.generate_uid()
    assert bench.take(right)["instances"] == 1
    assert bench.cases(wrong) == []
    assert [case.patient_id for case in bench.cases(right)] == ["RIGHT"]


def test_a_rejection_note_removes_the_case_and_keeps_the_object_out(bench):
    image = hospital.radiograph("P")
    bench.take(image)
    now = bench.take(hospital.key_objects([image], QUALITY))
    assert (now["instances"], now["cases"]["radiograph"]) == (1, 0)
    assert bench.take(image) == now


def test_rejecting_a_mark_removes_its_finding(bench):
    study = hospital.marked_ct("P")
    assert bench.take(*study)["cases"]["nodule"] == 1
    assert bench.take(hospital.key_objects(study[-1:], QUALITY))["cases"]["nodule"] == 0


def test_a_rejection_note_reaches_only_into_its_own_study(bench):
    image, note = (
        hospital.radiograph("P"),
        hospital.key_objects([hospital.radiograph("P")], QUALITY),
    )
    note.StudyInstanceUID = uid.generate_uid()
    assert bench.take(image, note)["cases"]["radiograph"] == 1


def test_cases_outlive_retention_and_a_resend_without_their_marks(bench):
    study = hospital.marked_ct("P")
    bench.take(*study, hospital.radiograph("Q"), wire.image(class_uid=uid.MRImageStorage))
    before = bench.cases(study[0])
    now = bench.purge()
    assert (now["instances"], now["cases"]) == (0, {"nodule": 1, "radiograph": 1})
    assert not any(bench.site.objects.iterdir())
    bench.take(*study[:5])
    bench.take(*study[5:-1])
    assert bench.cases(study[0]) == before


def test_retention_spares_unfinished_work(bench):
    bench.spool(*hospital.marked_ct("P"))
    take_arrivals(bench.site)
    assert bench.purge()["instances"] == 29


def test_the_watermark_purges_only_when_space_is_short(bench):
    bench.take(hospital.radiograph("P"))
    for below_gb, left in ((0.001, 1), (1e6, 0)):
        bench.node.configure(
            intake={"quiet_seconds": 0}, retention={"purge_below_free_gb": below_gb}
        )
        apply_retention(bench.node.api.site)
        assert bench.node.api.status()["instances"] == left


def test_labels_go_to_the_right_nodule_and_each_unplaced_row_is_listed(bench):
    nodules = [synthetic.SyntheticNodule(), synthetic.SyntheticNodule((70, -10, -5), 8)]
    images = hospital.small_ct("P", nodules, AccessionNumber="TWO")
    picture = hospital.radiograph("Q", AccessionNumber="XRAY")
    bench.take(*images, *(synthetic.mark(images, one.centre_mm) for one in nodules), picture)
    labelled = bench.label(
        "accession,diagnosis,basis,date,x,y,z\n"
        "TWO,malignant,pathology,2024-03-01,-75,22,5\n"
        "TWO,benign,follow-up,2024-03-01,70,-10,-5\n"
        "TWO,benign,reader opinion,2025-01-01,-75,22,5\n"
        "TWO,benign,pathology,,,,\n"
        "TWO,benign,pathology,,0,0,0\n"
        "NONE,benign,pathology,,,,\n"
        "XRAY,chest_pa,reader opinion,,,,\n"
    )
    causes = [
        "line 4: the case keeps",
        "line 5: the study has 2",
        "line 6: the study has no",
        "line 7",
    ]
    assert [
        row[: len(cause)] for row, cause in zip(labelled.unplaced, causes, strict=True)
    ] == causes
    labels = [
        (case.label.name, case.label.basis, case.label.date) for case in bench.cases(images[0])
    ]
    assert labels == [
        ("malignant", "pathology", "2024-03-01"),
        ("benign", "follow-up", "2024-03-01"),
    ]
    picture.InstanceNumber = 7
    bench.take(picture)
    assert bench.cases(picture)[0].label.name == "chest_pa"
