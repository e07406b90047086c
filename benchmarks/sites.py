"""Large sites, made from real descriptors with noise, and a timer for commands."""

import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from dicom_node.archive.catalogue import SERIES, Series, Study, put_study
from dicom_node.service.site import Site
from index.cases import Case, KindName, Source
from index.kinds import Examples
from index.radiographs.kind import RadiographKind
from index.radiographs.picture import read_picture
from index.reference.library import load_reference
from index.store.cases import put_case
from index.tables.cases import read_case_table

DATA = Path(__file__).parents[2] / "shared/data"
COMMAND = str(Path(sys.executable).with_name("dicom-node"))
_BATCH = 20_000


def study_uid(kind: KindName, number: int) -> str:
    return f"2.25.{1 if kind == 'nodule' else 2}{number}"


def fill(site: Site, kind: KindName, numbers: range) -> None:
    """Labelled cases, each with a study of its own, and without pieces of image."""
    real, rng = _real_examples(kind, site.model_dir), np.random.default_rng(numbers.start)
    for first in numbers[::_BATCH]:
        batch = range(first, min(first + _BATCH, numbers.stop))
        picks = rng.integers(len(real.cases), size=len(batch))
        matrices = {name: _noisy(matrix, picks, rng) for name, matrix in real.descriptors.items()}
        with site.database.write() as txn:
            for place, number in enumerate(batch):
                uid, patient_id = study_uid(kind, number), f"{kind}-{number}"
                case = Case(
                    site.aliases.new_case(uid),
                    kind,
                    "mark" if kind == "nodule" else "image",
                    patient_id,
                    uid,
                    real.cases[picks[place]].label,
                    source=Source(f"{uid}.1", f"{uid}.1.1", "1.2.840.10008.5.1.4.1.1.2"),
                )
                put_case(txn, case, b"", {name: rows[place] for name, rows in matrices.items()})
                attributes = {"PatientID": patient_id, "StudyDate": "20240102"}
                put_study(txn, Study(uid, attributes, 0))
                SERIES.put(
                    txn, (uid, f"{uid}.1"), Series(f"{uid}.1", {"Modality": "CT"}, "ct", 0, 1)
                )


def _noisy(matrix: np.ndarray, picks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal((len(picks), matrix.shape[1]), np.float32)
    return (matrix[picks] + 0.3 * matrix.astype(np.float32).std(axis=0) * noise).astype(
        matrix.dtype
    )


@cache
def _real_examples(kind: KindName, model_dir: Path) -> Examples:
    if kind == "nodule":
        return load_reference()
    rows = read_case_table(DATA / "radiographs/cases.csv").rows[::5]
    described = [RadiographKind(model_dir).describe(read_picture(row.image)) for row in rows]
    cases = [Case(row.id, kind, "image", label=row.label) for row in rows]
    return Examples(cases, {n: np.array([one[n] for one in described]) for n in described[0]})


def table_of(name: str, rows: int, folder: Path, *, with_masks: bool = True) -> Path:
    """A case table of this many rows, going round the real one under new ids if need be."""
    source = DATA / name / "cases.csv"
    head, *lines = source.read_text().splitlines()
    if not with_masks:
        head = head.replace(",mask,", ",unused,")
    for part in ("volumes", "images"):
        lines = [line.replace(f",{part}/", f",{source.parent}/{part}/") for line in lines]
    again = (f"{turn}-{line}" for turn in range(rows) for line in lines)
    (path := folder / f"{name}-{rows}-{with_masks}.csv").write_text(
        "\n".join([head, *islice(again, rows)])
    )
    return path


def configured(folder: Path, text: str = "") -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "node.toml").write_text(f'data_dir = "data"\n[health]\nenabled = false\n{text}')
    return folder / "node.toml"


def timed(config: Path, *arguments: Any, before: Sequence[str] = ()) -> tuple[float, float]:
    """A command's seconds, and the most private memory, in megabytes, that one process had."""
    command = [*before, COMMAND, "--config", str(config), *map(str, arguments)]
    start, peak_mb = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], 0.05)[0]:
            peak_mb = max(peak_mb, private_mb(process.pid))
        seconds = time.perf_counter() - start
        os.close(ended)
        errors = process.communicate()[1].decode()
    if process.returncode:
        raise AssertionError(f"{arguments[0]} failed: {errors}")
    return seconds, peak_mb


def private_mb(pid: int) -> float:
    """Of the process or its largest child. Mapped files are left out: the kernel can drop them."""
    try:
        own = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for task in tasks for child in task.read_text().split()]
    except OSError:
        return 0
    return max([0, *(int(kb) / 1e3 for kb in own), *map(private_mb, children)])
