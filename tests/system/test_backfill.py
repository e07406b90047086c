"""Backfill from a real Orthanc that cuts its answers short."""

import copy
import datetime
import io
import time

from benchmarks.dask_cluster import cluster
from tests import hospital, needs, orthanc, wire

PACS = hospital.peer("ORTHANC", port=orthanc.PORT, send_reports="all")


def upload(image):
    image.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return orthanc.rest("/instances", buffer.getvalue())


def pictures(count):
    """Spread over years, but for one day and one second that each hold more than the cap."""
    template = hospital.radiograph("P")
    for number in range(count):
        image = copy.deepcopy(template)
        day = datetime.date(2015, 1, 1) + datetime.timedelta(7 * max(number, 250))
        image.StudyDate, image.PatientID = day.strftime("%Y%m%d"), f"P{number}"
        image.StudyTime = f"08{max(number, 120) % 60:02}00"
        for part, keyword in enumerate(["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"]):
            setattr(image, keyword, f"2.25.{part + 1}{number}")
        yield image


@orthanc.isolated
def test_a_backfill_killed_three_times_indexes_every_study_once(tmp_path):
    node = hospital.Installation(tmp_path, [PACS])
    with orthanc.running(
        tmp_path / "pacs", node.port, LimitFindResults=100, MaximumStorageCacheSize=1
    ):
        uploaded = [upload(image) for image in pictures(498)]
        for image in hospital.small_ct("CHEST", StudyDate=""):
            upload(image)
        head = wire.image()
        head.BodyPartExamined, head.StudyInstanceUID = "HEAD", "2.25.9"
        upload(head)
        lost = orthanc.rest(f"/instances/{uploaded[7]['ID']}")["FileUuid"]
        next((tmp_path / "pacs").rglob(lost)).unlink()

        counted = node.run("backfill", "ORTHANC", "--dry-run").stdout
        assert "500 studies. Would pull 499 series" in counted
        assert node.api.status()["instances"] == 0
        for reached in (30, 150, 300):
            process = node.start("backfill", "ORTHANC")
            needs.wait_for(lambda at=reached: node.api.status()["instances"] > at, 600)
            process.kill()
            process.wait()
        done = node.run("backfill", "ORTHANC", succeeds=False)
        assert [line.split()[2] for line in done.stderr.splitlines()] == ["2.25.17:"]
        now = node.api.status()
        assert (now["instances"], now["cases"]["radiograph"], now["pending"]) == (497 + 28, 497, 0)
        assert "Pulled 0 series" in node.run("backfill", "ORTHANC", succeeds=False).stdout
        with node.serving():
            assert node.settled()["results"] == 0
    node.run("verify")


@orthanc.isolated
def test_a_pacs_without_c_get_moves_studies_at_the_given_rate_and_dates(tmp_path):
    node = hospital.Installation(tmp_path, [PACS])
    only_moves = {"AET": "DICOM_NODE", "Host": "127.0.0.1", "Port": node.port, "AllowGet": False}
    with orthanc.running(tmp_path / "pacs", node.port, DicomModalities={"node": only_moves}):
        images = list(pictures(257))[251:]
        for image in images:
            upload(image)
        with cluster(tmp_path, needs.free_port(), 1) as (address, _):
            node.run("backfill", "ORTHANC", "--until", images[2].StudyDate, "--scheduler", address)
        assert node.api.status()["cases"]["radiograph"] == 3
        with node.serving():
            began = time.monotonic()
            node.run("backfill", "ORTHANC", "--since", "2015-01-01", "--rate", 1200)
            assert time.monotonic() - began > 6  # three studies, three seconds apart
            now = node.settled()
    assert (now["cases"]["radiograph"], now["results"]) == (6, 0)
