"""What a user waits for at the command line, from the start of the process to its end."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.race import Result
from benchmarks.sites import DATA, configured, timed
from index.radiographs.fetch import download_weights

NODULE = DATA / "cubes-native/volumes/LIDC-IDRI-0001_n1.nii.gz"
SEED = ("--seed", "56.19,86.35,-115")


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        config = configured(Path(scratch))

        def measure(work: str, *arguments: Any, rounds: int = 1, **options: Any) -> Result:
            seconds, peaks = zip(
                *(timed(config, *arguments, **options) for _ in range(rounds)), strict=True
            )
            return Result(work, statistics.median(seconds), peak_mb=max(peaks))

        yield measure("`--help`", "--help", rounds=5)
        yield measure("`status`", "status", rounds=5)
        uncompiled = ["env", f"NUMBA_CACHE_DIR={scratch}/numba"]
        yield measure(
            "`query`, the first ever: a seed in a NIfTI", "query", NODULE, *SEED, before=uncompiled
        )
        yield measure("`query`: a seed in a NIfTI", "query", NODULE, *SEED, rounds=3)
        scan = DATA / "ct/LIDC-IDRI-0001/ct"
        yield measure("`query`: a seed in 133 JPEG-LS slices", "query", scan, *SEED, rounds=3)
        yield measure("`query`: detection in 133 JPEG-LS slices", "query", scan)
        yield measure("`import`: 738 outlined nodules", "import", DATA / "nodules/cases.csv")
        yield measure("`import`: 2,489 radiographs", "import", DATA / "radiographs/cases.csv")
        yield measure("`train` on both", "train")
        yield measure("`reindex` of both", "reindex")
        for name, codec in (
            ("canon_chest_inverse", "uncompressed"),
            ("wg04_RG3_J2KR", "JPEG 2000"),
        ):
            picture = DATA / f"radiograph-dicom/{name}.dcm"
            yield measure(f"`query`: a radiograph, {codec}", "query", picture, rounds=3)
        yield measure(
            "`import`: the nine CT studies of `ct/`, with their marks", "import", DATA / "ct"
        )
        yield measure("`demo`", "demo", "--out", Path(scratch, "reports"))
        config = configured(Path(scratch, "learned"))
        yield measure("`fetch-model` from a folder", "fetch-model", "--from", download_weights())
        radiographs = DATA / "radiographs/cases.csv"
        yield measure("`import`: 2,489 radiographs, with the model", "import", radiographs)
