"""Real data and real peers. An outsider who lacks them gets a skip; CI gets a failure."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def lacking(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def data(relative):
    if not (DATA / relative).exists():
        lacking(f"needs the real data in ../shared/data/{relative}")
    return DATA / relative


def program(name):
    """A system program. pynetdicom installs scripts under DCMTK's names, so PATH will not do."""
    return shutil.which(name, path="/usr/bin:/usr/sbin:/bin:/sbin:/opt/homebrew/bin") or lacking(
        f"needs the program {name}"
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return value
