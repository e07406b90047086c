"""How costs grow with cores, files and cases. The peer is the node itself, at a smaller size."""

import os
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks import receipt, sites
from benchmarks.dask_cluster import cluster
from benchmarks.orthanc import serving
from benchmarks.race import Result
from benchmarks.similar import SIMILAR
from benchmarks.sites import COMMAND, configured, table_of, timed
from dicom_node import Node
from index.search.library import Hit, Space
from index.store.cases import CASES, put_case
from index.store.library import Scope, StoredLibrary
from index.store.views import current_view

_fresh = count()


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory(dir=receipt.SCRATCH) as scratch:
        folder = Path(scratch)
        yield from _cores_and_cluster(folder)
        yield from _files(folder)
        yield from _cases(folder)


def _import(
    folder: Path, path: Path, *options: str, before: tuple[str, ...] = ()
) -> tuple[float, float]:
    return timed(
        configured(folder / f"site-{next(_fresh)}"), "import", path, *options, before=before
    )


def _cores_and_cluster(folder: Path) -> Iterator[Result]:
    table, work = (
        table_of("nodules", 738, folder, with_masks=False),
        "`import` of 738 seeded nodules",
    )
    one_s, _ = _import(folder, table, before=("taskset", "--cpu-list", "0"))
    two_s, peak_mb = _import(folder, table, before=("taskset", "--cpu-list", "0,1"))
    yield Result(f"{work}, two cores", two_s, "one core", one_s, 1.7, peak_mb)
    with cluster(folder, 8786, 2) as (address, workers):
        seconds, peak_mb = _import(folder, table, "--scheduler", address)
        yield Result(f"{work}, two Dask workers", seconds, "two cores", two_s, 0.85, peak_mb)
        threading.Timer(two_s / 2, workers[0].kill).start()
        seconds, peak_mb = _import(folder, table, "--scheduler", address)
        # What two cores until halfway and one core after it would take.
        local_s = two_s / 2 + one_s / 2
        yield Result(
            "The same, one killed midway", seconds, "as many cores", local_s, 0.85, peak_mb
        )


def _files(folder: Path) -> Iterator[Result]:
    usual_s, usual_mb = _import(folder, table_of("radiographs", 2489, folder))
    yield Result("`import` of 2,489 radiographs", usual_s, peak_mb=usual_mb)
    seconds, peak_mb = _import(folder, table_of("radiographs", 24890, folder))
    yield Result(
        "`import` of ten times as many", seconds, "ten times that", 10 * usual_s, 0.9, peak_mb
    )


def _cases(folder: Path) -> Iterator[Result]:
    only_own = "[search]\nreference_library = false\n"
    config = configured(folder / "large", only_own)
    nodes = Node(configured(folder / "smaller", only_own)), Node(config)
    for node, cases in zip(nodes, (10**5, 10**6), strict=True):
        sites.fill(node.site, "nodule", range(cases))
    os.sync()
    rounds = [[_seconds_to_add(node, row) for node in nodes] for row in range(301)]
    fewer_s, more_s = map(statistics.median, zip(*rounds, strict=True))
    yield Result("Adding a case to 10^6, until its view has it", more_s, "to 10^5", fewer_s, 0.8)
    yield Result("`status` with 10^6 nodules", timed(config, "status")[0])

    start, keys = time.perf_counter(), {"StudyInstanceUID": sites.study_uid("nodule", 7)}
    with serving([COMMAND, "--config", str(config), "serve"], 11112, folder / "log") as process:
        yield Result(
            "Start-up with 10^6 nodules, until the port is open", time.perf_counter() - start
        )
        receipt.client(SIMILAR).find("STUDY", keys)
        seconds = time.perf_counter() - start
        yield Result(
            "The same, until the first answer", seconds, peak_mb=sites.private_mb(process.pid)
        )


def _seconds_to_add(node: Node, row: int) -> float:
    site, cases, start = node.site, CASES["nodule"], time.perf_counter()
    with site.database.write() as txn:
        case, descriptors = cases.case(txn, row), cases.descriptors(txn, row)
        put_case(txn, replace(case, id=f"new {row}"), b"", descriptors)
    with site.database.read() as txn:
        site.models.active(txn, "nodule").rank(descriptors, _Viewing(txn, cases, Scope()), 1)
    return time.perf_counter() - start


class _Viewing(StoredLibrary):
    """Brings the view up to date, and leaves out the scan, which does grow with the library."""

    def nearest(self, space: Space, *_: Any, **__: Any) -> list[Hit]:
        with current_view(self._txn, self._cases, space):
            return []
