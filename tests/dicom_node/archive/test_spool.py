import shutil
import stat
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from pydicom import dcmread, uid

from dicom_node.archive.spool import Spool, SpoolError, checksum
from index.errors import InputError
from tests import needs, wire


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "data" / "spool", 1 << 20, 0)


def another(spool):
    return Spool(spool.folder, spool.max_object_bytes, 0)


def test_it_imports_nothing_heavy():
    script = "import sys, dicom_node.archive.spool; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydicom", "pynetdicom", "numpy"} & set(modules)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
    ],
)
def test_a_file_is_copied_as_it_is(spool, tmp_path, syntax):
    path, before = wire.saved(wire.image(syntax=syntax), tmp_path), time.time()
    spool.add_file(path, "import")
    [arrival] = another(spool).arrivals()
    assert arrival.path.read_bytes()[128:] == path.read_bytes()[128:]
    assert (arrival.sender, arrival.instance_uid) == ("import", "2.25.31")
    assert (arrival.size, arrival.crc32) == (path.stat().st_size, checksum(path))
    assert before <= arrival.received_at <= time.time()
    assert stat.S_IMODE(spool.folder.stat().st_mode) == 0o700


@pytest.mark.parametrize("implicit", [True, False])
@pytest.mark.parametrize("lacks", ["all", "preamble", "meta"])
def test_a_file_without_its_header_is_given_one(spool, tmp_path, implicit, lacks):
    image = wire.image(
        syntax=uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    )
    whole = wire.saved(image, tmp_path).read_bytes()
    data_set = whole[144 + int.from_bytes(whole[140:144], "little") :]
    content = {"all": data_set, "preamble": whole[132:], "meta": whole[:132] + data_set}[lacks]
    (tmp_path / "bare").write_bytes(content)
    spool.add_file(tmp_path / "bare", "import")
    stored = dcmread(spool.arrivals()[0].path)
    assert stored == image
    assert stored.file_meta.TransferSyntaxUID == image.file_meta.TransferSyntaxUID


def test_real_files_read_the_same_from_the_spool(tmp_path):
    spool = Spool(tmp_path, 1 << 30, 0)
    paths = [*needs.data("radiograph-dicom").rglob("*.dcm"), *needs.data("marks").rglob("*.dcm")]
    for path in paths:
        spool.add_file(path, "import")
    assert len(paths) > 13
    for path, arrival in zip(paths, spool.arrivals(), strict=True):
        original, stored = dcmread(path, force=True), dcmread(arrival.path)
        assert stored.SOPInstanceUID == arrival.instance_uid == original.SOPInstanceUID
        assert stored.get("PixelData") == original.get("PixelData")


def test_what_cannot_be_taken_is_named_and_leaves_nothing(spool, tmp_path):
    (tmp_path / "text").write_text("Not DICOM at all. " * 20)
    (tmp_path / "empty").touch()
    for name, cause in [
        ("text", "not a DICOM"),
        ("empty", "not a DICOM"),
        ("absent", "cannot read"),
    ]:
        with pytest.raises(InputError, match=cause):
            spool.add_file(tmp_path / name, "import")
    with pytest.raises(SpoolError, match="larger than the limit of 1 MB"):
        spool.add_file(wire.saved(wire.image(side=800), tmp_path), "import")
    assert list(spool.folder.iterdir()) == []


def test_arrivals_are_oldest_first_and_nothing_lingers_once_they_are_done(spool):
    assert spool.arrivals() == []
    for number in range(100):
        spool.add("PACS", f"2.25.{number}", b"", [b"Zebedee"])
    assert [each.instance_uid for each in spool.arrivals()] == [f"2.25.{n}" for n in range(100)]
    assert spool.arrivals(limit=3) == spool.arrivals()[:3]
    for arrival in spool.arrivals():
        spool.done(arrival)
    assert not any(path.read_bytes() for path in spool.folder.iterdir())


def test_after_a_power_cut_a_whole_object_is_kept_and_a_torn_one_is_not(spool):
    for name in ("whole", "hole", "short", "unsealed"):
        spool.add("PACS", name, b"", [b"data" * 1000])
    for arrival in spool.arrivals():  # none of the renames reached the disk
        content = arrival.path.read_bytes()
        spool.done(arrival)
        (spool.folder / f"{arrival.instance_uid}.part").write_bytes(
            {
                "whole": content,
                "hole": content[:1000] + bytes(8) + content[1008:],
                "short": content[:-4],
                "unsealed": bytes(128) + content[128:],
            }[arrival.instance_uid]
        )
    [arrival] = another(spool).arrivals()
    spool.sweep()
    assert arrival.instance_uid == "whole"
    assert list(spool.folder.iterdir()) == [arrival.path]


def test_a_sweep_spares_a_write_under_way(spool):
    def blocks(number):
        yield b"half"
        another(spool).sweep()
        assert len(another(spool).arrivals()) == number
        yield b"half"

    for number in range(5):
        spool.add("PACS", "2.25.1", b"", blocks(number))
    assert [each.path.read_bytes()[128:] for each in spool.arrivals()] == [b"halfhalf"] * 5


def test_it_recovers_when_its_folder_is_removed(spool):
    for _ in range(2):
        spool.add("PACS", "2.25.1", b"", [b"data"])
    shutil.rmtree(spool.folder)
    spool.add("PACS", "2.25.2", b"", [b"data"])
    assert [each.instance_uid for each in spool.arrivals()] == ["2.25.2"]


WRITE = """
import pathlib, sys
from dicom_node.archive.spool import Spool
spool = Spool(pathlib.Path(sys.argv[1]), 1 << 30, 0)
for number in range(2000):
    spool.add("PACS", f"{sys.argv[2]}.{number}", b"", [bytes([number % 256]) * 4000] * 8)
    print(f"{sys.argv[2]}.{number}", flush=True)
"""


def test_killed_writers_lose_nothing_that_was_acknowledged(spool):
    rng, acknowledged, finished = np.random.default_rng(0), set(), threading.Event()

    def sweep():
        while not finished.wait(0.002):
            spool.sweep()

    sweeper = threading.Thread(target=sweep)
    sweeper.start()
    try:
        for turn in range(15):
            command = [sys.executable, "-c", WRITE, spool.folder, str(turn)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
                lines = [writer.stdout.readline() for _ in range(rng.integers(1, 30))]
                writer.kill()
                acknowledged |= set("".join([*lines, writer.stdout.read()]).split())
            assert all(lines)
    finally:
        finished.set()
        sweeper.join()
    spool.sweep()
    arrivals = spool.arrivals()
    assert acknowledged <= {each.instance_uid for each in arrivals}
    assert all((each.size, each.crc32) == (32128, checksum(each.path)) for each in arrivals)
    assert sorted(spool.folder.iterdir()) == [each.path for each in arrivals]
