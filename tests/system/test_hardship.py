"""What hospitals do to servers. `make endurance` sets ENDURANCE, and runs these at full size."""

import copy
import json
import os
import signal
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pydicom import uid

from dicom_node.config import Config, Listen
from dicom_node.network.client import Client, PeerError, Verdict
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.pipeline.runner import Runner
from dicom_node.service.progress import silent
from dicom_node.service.upkeep.verify import verify
from index.errors import InputError
from tests import hospital, needs, orthanc, wire

FULL = bool(os.environ.get("ENDURANCE"))


def sender(node):
    return Client(Config(listen=Listen(ae_title="PACS")), wire.peer("DICOM_NODE", node.port))


def children(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, task.read_text().split())
    return found


def test_kills_at_any_moment_lose_nothing_acknowledged_and_duplicate_nothing(tmp_path):
    kills, rng = 200 if FULL else 8, np.random.default_rng(0)
    parts = hospital.synthetic.BODY_PARTS
    studies = [
        hospital.marked_ct(f"P{n}")
        if n % 40 == 5
        else [hospital.radiograph(f"P{n}", parts[n % len(parts)], n)]
        for n in range(5 * kills + 30)
    ]
    waiting = [
        wire.outgoing(wire.saved(one, tmp_path / "in")) for study in studies for one in study
    ]
    total, acknowledged, share = len(waiting), set(), len(waiting) // kills

    def push(objects):
        with suppress(PeerError):
            for one, outcome in zip(objects, sender(node).sending(objects), strict=True):
                if outcome.verdict is Verdict.STORED:
                    acknowledged.add(one.instance_uid)
                time.sleep(0.02)

    with hospital.receiver() as (port, stored):
        peers = [hospital.peer(port=port, send_reports="all")]
        node = hospital.Installation(tmp_path, peers, outbox={"first_retry_seconds": 0.1})
        for round_ in range(1, kills + 1):
            process = node.start_serving()
            due = [one for one in waiting[: round_ * share] if one.instance_uid not in acknowledged]
            pushing = threading.Thread(target=push, args=[due])
            pushing.start()
            time.sleep(rng.uniform(0, rng.choice([0.3, 3, 6])))
            if workers := children(process.pid) if round_ % 3 == 0 else []:
                with suppress(ProcessLookupError):
                    os.kill(rng.choice(workers), signal.SIGKILL)
                time.sleep(rng.uniform(0, 1))
            process.kill()
            process.wait()
            pushing.join()
            assert node.api.status()["instances"] >= len(acknowledged)
        with node.serving():
            push([one for one in waiting if one.instance_uid not in acknowledged])
            needs.wait_for(lambda: "training for radiographs" in node.log.read_text(), 900)
            now = node.settled(900)
    assert len(acknowledged) == now["instances"] == total
    assert (now["failed"], sum(now["cases"].values())) == (0, len(studies))
    # A kill between a peer's answer and our commit sends one instance twice, which is harmless.
    reports = {(report.PatientID, report.SOPInstanceUID) for report in stored}
    assert sorted(patient for patient, _ in reports) == sorted(
        study[0].PatientID for study in studies
    )
    node.run("verify")


def usage(pid):
    lines = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    handles = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return int(lines["RssAnon"].split()[0]) / 1024, int(lines["Threads"]), handles


def test_memory_threads_and_handles_stay_flat(tmp_path):
    count = 20_000 if FULL else 1000
    node, template = hospital.Installation(tmp_path), hospital.radiograph("P")

    def push(numbers):
        for first in numbers[::50]:
            batch = []
            for number in range(first, first + 50):
                image = copy.deepcopy(template) if number % 5 == 0 else wire.image(number, 64)
                image.StudyInstanceUID, image.PatientID = f"2.25.1{number}", f"P{number}"
                image.SOPInstanceUID = f"2.25.3{number}"
                batch.append(wire.outgoing(path := wire.saved(image, tmp_path / "in"), True))
                path.unlink()
            assert {outcome.verdict for outcome in sender(node).send(batch)} == {Verdict.STORED}
            node.find(PatientID=f"P{max(first - 50, 0)}")
        node.settled(900)
        return usage(node.process.pid)

    with node.serving():
        needs.wait_for(lambda: "warmed up" in node.log.read_text())
        early, late = push(range(count // 2)), push(range(count // 2, count))
        assert node.api.status()["instances"] == count
    print(f"MB, threads and handles after {count // 2} objects: {early}; after {count}: {late}")
    assert late[0] < early[0] + 10
    assert late[1] <= early[1] + 2
    assert late[2] <= early[2] + 6


def test_fifty_senders_succeed_or_are_told_to_retry_while_queries_are_answered(tmp_path):
    node = hospital.Installation(tmp_path, listen={"max_associations": 24})

    def push(number):
        images = [wire.image(100 * number + n, class_uid=uid.MRImageStorage) for n in range(10)]
        objects = [wire.outgoing(wire.saved(image, tmp_path / str(number))) for image in images]
        for _ in range(600):
            try:
                return {outcome.verdict for outcome in sender(node).send(objects)}
            except PeerError as error:
                assert "association rejected" in str(error)
                time.sleep(0.1)
        return None

    with node.serving(), ThreadPoolExecutor(50) as senders:
        node.push(*(hospital.radiograph(name, seed=ord(name)) for name in "AB"))
        node.settled()
        pushes = [senders.submit(push, number) for number in range(50)]
        while not all(push.done() for push in pushes):
            assert [row.PatientID for row in node.find(PatientID="A")] == ["B"]
        assert [push.result() for push in pushes] == [{Verdict.STORED}] * 50
        assert node.settled()["instances"] == 502


def test_mutated_objects_cause_no_crash_no_hang_and_no_write_elsewhere(tmp_path, pool):
    rng, node = np.random.default_rng(0), hospital.Installation(tmp_path / "node")
    study, picture = hospital.marked_ct("P"), hospital.radiograph("Q")
    picture.PatientID = picture.AccessionNumber = "../../../outside"
    originals = [study[14], study[-1], picture, hospital.key_objects([picture])]
    contents = [wire.saved(one, tmp_path / "in").read_bytes() for one in originals]
    site, runs = node.api.site, 10_000 if FULL else 400
    for file in hospital.saved(tmp_path / "in", *study).iterdir():
        site.spool.add_file(file, "PACS")
    before = set(tmp_path.iterdir())
    for number in range(1, runs + 1):
        content = bytearray(contents[number % len(contents)])
        for place in rng.integers(132, min(len(content), 2500), rng.integers(1, 6)):
            content[place] = rng.choice([0, 255, ord("/"), ord("\\"), rng.integers(256)])
        (tmp_path / "in/mutant").write_bytes(content)
        with suppress(InputError):
            site.spool.add_file(tmp_path / "in/mutant", "PACS")
        if number % 8 == 0:
            take_arrivals(site)
            Runner(site, pool, "live").drain("", silent)
            now = node.api.status()
            assert "internal error" not in str(now) and "crashed" not in str(now), number
    assert now["pending"] == 0 < now["failed"]
    assert verify(site, silent) == []
    assert set(tmp_path.iterdir()) == before


@orthanc.isolated
def test_a_full_disk_answers_out_of_resources_and_recovers_alone(tmp_path):
    health = {"enabled": True, "port": 11180}
    node = hospital.Installation(tmp_path, retention={"min_free_gb": 0}, health=health)
    node.data_dir.mkdir(0o700)
    # A private mount namespace, so that the small disk is the node's alone and ends with it.
    mount = f'mount -t tmpfs -o size=24m tmpfs "{node.data_dir}" && exec "$@"'
    wrapper = [needs.program("unshare"), "--mount", "sh", "-c", mount, "sh"]

    def metrics():
        text = urllib.request.urlopen("http://127.0.0.1:11180/metrics").read().decode()
        return dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")

    def status_of(image):
        with node.associate([image.SOPClassUID]) as association:
            return association.send_c_store(image).Status

    with node.serving(wrapper=wrapper):
        node.push(hospital.radiograph("A"))
        ballast = Path(f"/proc/{node.process.pid}/root{node.data_dir}/ballast")
        with pytest.raises(OSError, match="No space"):
            ballast.write_bytes(bytes(30 << 20))
        assert status_of(hospital.radiograph("B", seed=1)) == 0xA700
        ballast.unlink()
        assert status_of(hospital.radiograph("B", seed=1)) == 0
        needs.wait_for(lambda: metrics()["dicom_node_pending"] == "0.0")
        assert metrics()['dicom_node_cases{kind="radiograph"}'] == "2.0"
        assert json.load(urllib.request.urlopen("http://127.0.0.1:11180/health"))["healthy"]
