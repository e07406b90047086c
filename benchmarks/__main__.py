"""`python -m benchmarks [TOPIC...]` prints every comparison as a row of one Markdown table."""

import importlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.orthanc import is_isolated, isolate
from benchmarks.race import Result
from index.radiographs.fetch import download_weights

TOPICS = (
    "receipt",
    "similar",
    "seeded",
    "nodules",
    "detection",
    "radiographs",
    "search",
    "commands",
    "scaling",
)


def main(topics: list[str]) -> None:
    """Each topic runs in a fresh process, on one thread, in a network with only loopback."""
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"unknown topic {min(unknown)}: the topics are {', '.join(TOPICS)}")
    if is_isolated():
        for topic in topics:
            for result in importlib.import_module(f"benchmarks.{topic}").run():
                print(_row(result), flush=True)
        return
    if {"radiographs", "commands"} & set(topics or TOPICS):
        download_weights()  # while there is still a network
    # A forced BLAS kernel would slow numpy, which some peers lean on more than we do.
    environment = {name: text for name, text in os.environ.items() if "OPENBLAS" not in name}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} x {''.join(processor[:1])}, Python {platform.python_version()}\n")
    print(
        "| Work | Ours | Fastest peer | Ratio | Target | Peak MB |",
        "|---" * 6 + "|",
        sep="\n",
        flush=True,
    )
    for topic in topics or TOPICS:
        command = isolate([sys.executable, "-m", "benchmarks", topic])
        subprocess.run(command, env=environment, check=True)


def _row(result: Result) -> str:
    peer = ratio = target = ""
    if result.peer_s:
        times = result.peer_s / result.ours_s
        peer, ratio = f"{result.peer} {_duration(result.peer_s)}", f"{_rounded(times)}x"
        if result.target:
            target = f"{result.target:g}x" + ("" if times >= result.target else ", **missed**")
    peak = "" if result.peak_mb is None else f"{result.peak_mb:,.0f}"
    return f"| {' | '.join([result.work, _duration(result.ours_s), peer, ratio, target, peak])} |"


def _duration(seconds: float) -> str:
    return f"{_rounded(seconds)} s" if seconds >= 1 else f"{_rounded(seconds * 1000)} ms"


def _rounded(number: float) -> str:
    return f"{number:.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


main(sys.argv[1:])
