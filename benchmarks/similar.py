"""A similarity C-FIND among 100,000 cases, against Orthanc's plain C-FIND of ten rows."""

import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from benchmarks import receipt, sites
from benchmarks.race import Result, race
from dicom_node import Node
from dicom_node.config import Peer
from index.cases import KINDS, KindName

CASES = 100_000
SIMILAR = Peer(ae_title="SIMILAR", host="127.0.0.1", port=receipt.NODE.port)
_KEYS = dict.fromkeys(("PatientID", "StudyInstanceUID", "StudyDescription", "StudyDate"), "")


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory(dir=receipt.SCRATCH) as scratch:
        folder = Path(scratch)
        node = Node(data_dir=folder / "data")
        for kind in KINDS:
            sites.fill(node.site, kind, range(CASES))
        node.train()
        with receipt.servers(folder) as pid:
            study = receipt.Study(folder / "study")
            for _ in range(10):
                receipt.store(receipt.ORTHANC, study.renew(slices=1, patient_id="TEN"))
            while "warmed up" not in (folder / "node.log").read_text():
                time.sleep(0.2)
            for kind in KINDS:
                work = f"Association, similarity C-FIND among 100,000 {kind}s, release"
                result = race(work, _asker(kind), {"Orthanc": _plain}, _both_ten, 0.5, rounds=301)
                yield replace(result, peak_mb=sites.private_mb(pid))
            yield from _during_a_push(study)


def _asker(kind: KindName) -> Callable[[], int]:
    numbers = count(0, 97)  # another case each time

    def ask() -> int:
        keys = _KEYS | {"StudyInstanceUID": sites.study_uid(kind, next(numbers) % CASES)}
        return len(receipt.client(SIMILAR).find("STUDY", keys).rows)

    return ask


def _plain() -> int:
    return len(receipt.client(receipt.ORTHANC).find("STUDY", _KEYS | {"PatientID": "TEN"}).rows)


def _both_ten(ours: int, theirs: int) -> bool:
    return ours == theirs == 10


def _during_a_push(study: receipt.Study) -> Iterator[Result]:
    ask, seconds = _asker("nodule"), []
    for _ in range(5):
        pushing = threading.Thread(target=receipt.store, args=(receipt.NODE, study.renew(), 4))
        pushing.start()
        while pushing.is_alive():
            start = time.perf_counter()
            ask()
            seconds.append(time.perf_counter() - start)
            time.sleep(0.02)
    yield Result("The same during a push on 4 associations, median", statistics.median(seconds))
    yield Result("The same, slowest", max(seconds))
