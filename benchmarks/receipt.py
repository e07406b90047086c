"""The serving node against a tuned, durable Orthanc: receipt, C-MOVE and C-FIND."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, product
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import generate_uid

from benchmarks.orthanc import orthanc, program, serving
from benchmarks.race import Result, race
from benchmarks.sites import private_mb
from dicom_node.config import Config, Listen, Peer
from dicom_node.network.client import Client

SERIES = Path(__file__).parents[2] / "shared/data/ct/LIDC-IDRI-0010/ct"
SCRATCH = "/var/tmp"  # /tmp may be in memory, where a sync costs nothing
NODE = Peer(ae_title="DICOM_NODE", host="127.0.0.1", port=11112)
ORTHANC = Peer(ae_title="ORTHANC", host="127.0.0.1", port=4242)
CALLER, CALLER_PORT = "PACS", 11113
CONFIGURATION = f"""
data_dir = "data"
[intake]
quiet_seconds = 86400
[health]
enabled = false
[[peers]]
ae_title = "{CALLER}"
host = "127.0.0.1"
port = {CALLER_PORT}
may = ["store", "query", "similar", "retrieve"]
"""


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
        study = Study(Path(scratch) / "study")
        for tuned, associations in product((True, False), (1, 4)):
            with (
                tempfile.TemporaryDirectory(dir=scratch) as folder,
                servers(Path(folder)) as node_pid,
            ):
                yield from _receipt(study, associations, tuned, node_pid)
                if tuned and associations == 1:
                    yield _move(study, node_pid)
                    yield _find(study, node_pid)


@contextmanager
def servers(folder: Path) -> Iterator[int]:
    """Both servers, with the node's data in `folder / "data"`. Gives the node's process id."""
    configuration = folder / "node.toml"
    configuration.write_text(CONFIGURATION)
    node = [str(Path(sys.executable).with_name("dicom-node")), "--config", str(configuration)]
    with (
        orthanc(folder / "orthanc", DicomModalities={"pacs": [CALLER, "127.0.0.1", CALLER_PORT]}),
        serving([*node, "serve"], NODE.port or 0, folder / "node.log") as process,
    ):
        yield process.pid


class Study:
    """A real CT series, uncompressed, under new UIDs each time, since a resend costs less."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.paths = [folder / path.name for path in sorted(SERIES.iterdir())]
        for path in self.paths:
            subprocess.run([program("dcmdjpls"), SERIES / path.name, path], check=True)
        self._slices = [dcmread(path) for path in self.paths]
        self._patients = count()
        self.uid = ""

    def renew(self, slices: int | None = None, patient_id: str = "") -> list[Path]:
        self.uid, series_uid = generate_uid(), generate_uid()
        patient_id = patient_id or f"P{next(self._patients)}"
        for path, image in zip(self.paths[:slices], self._slices, strict=False):
            image.StudyInstanceUID, image.SeriesInstanceUID = self.uid, series_uid
            image.PatientID, image.SOPInstanceUID = patient_id, generate_uid()
            image.save_as(path, enforce_file_format=True)
        return self.paths[:slices]


def client(server: Peer) -> Client:
    return Client(Config(listen=Listen(ae_title=CALLER)), server)


def _start(
    tool: str, server: Peer, *arguments: object, tuned: bool = True
) -> subprocess.Popen[bytes]:
    address = ("-aet", CALLER, "-aec", server.ae_title, server.host, server.port)
    environment = {**os.environ, "TCP_NODELAY": str(int(tuned))}
    command = [program(tool), *map(str, (*address, *arguments))]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def _finish(process: subprocess.Popen[bytes]) -> bytes:
    output = process.communicate()[0]
    if process.returncode:
        raise AssertionError(f"DCMTK failed: {output.decode()[-500:]}")
    return output


def store(server: Peer, paths: list[Path], associations: int = 1, tuned: bool = True) -> None:
    options = ("-R", "-xe") if tuned else ()
    shares = [paths[first::associations] for first in range(associations)]
    for sender in [_start("storescu", server, *options, *each, tuned=tuned) for each in shares]:
        _finish(sender)


def _receipt(study: Study, associations: int, tuned: bool, node_pid: int) -> Iterator[Result]:
    """The node reads headers after it has answered. That work is waited for, and reported too."""
    acknowledged: dict[Peer, list[float]] = {NODE: [], ORTHANC: []}
    listed: dict[Peer, list[float]] = {NODE: [], ORTHANC: []}
    for _ in range(1 + (5 if tuned else 3)):
        paths = study.renew()
        keys = {"StudyInstanceUID": study.uid, "NumberOfStudyRelatedInstances": ""}
        for server in (NODE, ORTHANC):
            os.sync()
            start = time.perf_counter()
            store(server, paths, associations, tuned)
            acknowledged[server].append(time.perf_counter() - start)
            _until(lambda: _held(server, keys) == len(paths))  # noqa: B023
            listed[server].append(time.perf_counter() - start)
    sender = "tuned" if tuned else "untuned"
    work = f"{len(study.paths)} CT slices, {associations} x {sender} storescu"
    results = [(f"Durable receipt of {work}", acknowledged, 2.0)]
    if tuned and associations == 1:
        results.append((f"Receipt of {work}, until C-FIND lists them", listed, 0.0))
    for name, seconds, target in results:
        ours_s, peer_s = (statistics.median(seconds[server][1:]) for server in (NODE, ORTHANC))
        yield Result(name, ours_s, "Orthanc", peer_s, target or None, private_mb(node_pid))


def _held(server: Peer, keys: dict[str, str]) -> int:
    rows = client(server).find("STUDY", keys).rows
    return sum(int(row["NumberOfStudyRelatedInstances"]) for row in rows)


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("a server does not hold what it acknowledged")
        time.sleep(0.01)


def _move(study: Study, node_pid: int) -> Result:
    def move(server: Peer) -> int:
        keys = ("-S", "-k", "QueryRetrieveLevel=STUDY", "-k", f"StudyInstanceUID={study.uid}")
        receiver = ("-aem", CALLER, "+P", CALLER_PORT, "-pdu", 131072, "--ignore", "-v")
        return _finish(_start("movescu", server, *keys, *receiver)).count(b"Received Store Request")

    work, slices = f"C-MOVE of {len(study.paths)} CT slices", len(study.paths)
    peers = {"Orthanc": lambda: move(ORTHANC)}
    result = race(work, lambda: move(NODE), peers, lambda a, b: a == b == slices, None, rounds=5)
    return replace(result, peak_mb=private_mb(node_pid))


def _find(study: Study, node_pid: int) -> Result:
    def find(server: Peer) -> list[str]:
        keys = {"PatientID": "TEN", "StudyInstanceUID": "", "StudyDescription": "", "StudyDate": ""}
        return sorted(row["StudyInstanceUID"] for row in client(server).find("STUDY", keys).rows)

    for _ in range(10):
        paths = study.renew(slices=1, patient_id="TEN")
        for server in (NODE, ORTHANC):
            store(server, paths)
    _until(lambda: len(find(NODE)) == 10)
    work, peers = "Association, C-FIND of 10 rows, release", {"Orthanc": lambda: find(ORTHANC)}
    result = race(work, lambda: find(NODE), peers, list.__eq__, 0.5, rounds=301)
    return replace(result, peak_mb=private_mb(node_pid))
