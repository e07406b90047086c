import errno
import os
import re
import stat
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from pydicom import dcmread, uid
from pynetdicom import AllStoragePresentationContexts, build_context

from dicom_node.archive.spool import checksum
from dicom_node.network import storage
from dicom_node.network.link import LinkError
from tests import needs, wire


@pytest.fixture
def node(tmp_path):
    with wire.node(tmp_path / "data") as node:
        yield node


def test_dcmtk_stores_a_series_as_sent(node, tmp_path):
    images = [wire.image(number, side=400) for number in range(1, 6)]
    paths = [wire.saved(image, tmp_path) for image in images]
    assert wire.dcmtk("echoscu", node.port).returncode == 0
    assert wire.dcmtk("storescu", node.port, *paths).returncode == 0
    arrivals = node.spool.arrivals()
    assert [dcmread(arrival.path) for arrival in arrivals] == images
    assert len(node.arrivals) == 5
    for arrival, image in zip(arrivals, images, strict=True):
        assert (arrival.sender, arrival.instance_uid) == ("PACS", image.SOPInstanceUID)
        assert (arrival.size, arrival.crc32) == (
            arrival.path.stat().st_size,
            checksum(arrival.path),
        )
        assert stat.S_IMODE(arrival.path.stat().st_mode) == 0o600
    assert not re.search(r"^[EW]:", wire.run("dcmdump", arrivals[0].path).stdout, re.M)


@pytest.mark.parametrize(
    ("convert", "propose"),
    [
        (["dcmconv", "+ti"], "-xi"),
        (["dcmconv", "+tb"], "-xb"),
        (["dcmconv", "+td"], "-xd"),
        (["dcmcrle"], "-xr"),
        (["dcmcjpeg", "+eb"], "-xy"),
        (["dcmcjpeg", "+ee"], "-xx"),
        (["dcmcjpeg", "+e1"], "-xs"),
        (["dcmcjpls"], "-xt"),
    ],
)
def test_an_object_keeps_its_transfer_syntax(node, tmp_path, convert, propose):
    path = tmp_path / "converted.dcm"
    assert wire.run(*convert, wire.saved(wire.image(), tmp_path), path).returncode == 0
    assert wire.dcmtk("storescu", node.port, propose, path).returncode == 0
    stored, sent = dcmread(node.spool.arrivals()[0].path), dcmread(path)
    assert stored.file_meta.TransferSyntaxUID == sent.file_meta.TransferSyntaxUID
    assert stored.PixelData == sent.PixelData


def test_every_storage_class_is_accepted_and_private_ones_too(node):
    class_uids = [context.abstract_syntax for context in AllStoragePresentationContexts]
    class_uids += ["1.3.12.2.1107.5.9.1", "1.2.840.10008.5.1.4.1.1.9999"]
    for some in (class_uids[:128], class_uids[128:]):
        with wire.stock_scu(node.port, [build_context(each) for each in some]) as association:
            assert len(association.accepted_contexts) == len(some)
            syntaxes = {context.transfer_syntax[0] for context in association.accepted_contexts}
            assert syntaxes == {uid.ExplicitVRLittleEndian}
            assert association.send_c_store(wire.image(class_uid=some[-1])).Status == 0
    assert len(node.spool.arrivals()) == 2


def test_a_resend_has_the_same_checksum_and_a_correction_another(node, tmp_path):
    image = wire.image()
    for calling in ("PACS", "OTHER"):
        wire.dcmtk("storescu", node.port, wire.saved(image, tmp_path), calling=calling)
    image.PatientID = "P2"
    wire.dcmtk("storescu", node.port, wire.saved(image, tmp_path))
    first, resend, correction = node.spool.arrivals()
    assert first.crc32 == resend.crc32 != correction.crc32


def store(link, data=b"\x08\x00\x60\x00CS\x02\x00CT", instance_uid="2.25.31"):
    link.send(1, wire.store_request(instance_uid), data)
    return link.receive()


def test_a_uid_never_becomes_a_path(node, tmp_path):
    with wire.raw(node.port, uid.CTImageStorage) as link:
        assert store(link, instance_uid="../../escaped").status == 0
        for bad in ("", "1.2\n3", "1" * 65):
            assert store(link, instance_uid=bad).status == 0x0117
        assert store(link, data=b"").status == 0xC000
    [arrival] = node.spool.arrivals()
    assert arrival.path.parent == node.spool.folder
    assert not list(tmp_path.rglob("*escaped*"))


def test_a_dropped_transfer_leaves_nothing(node):
    with wire.raw(node.port, uid.CTImageStorage) as link:
        link.write(link.pack_command(1, wire.store_request()) + wire.p_data(bytes(100_000)))
        needs.wait_for(lambda: node.spooled_bytes() > 100_000)
        assert node.spool.arrivals() == []
    needs.wait_for(lambda: node.listener.open_associations == 0)
    assert node.spooled_bytes() == 0


def test_a_large_object_is_not_held_in_memory(node):
    block = wire.p_data(bytes(250_000))
    with wire.raw(node.port, uid.CTImageStorage) as link:
        tracemalloc.start()
        link.write(link.pack_command(1, wire.store_request()))
        for _ in range(2000):
            link.write(block)
        link.write(wire.p_data(b"\0\0", control=2))
        response, peak = link.receive(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    [arrival] = node.spool.arrivals()
    node.spool.done(arrival)
    assert response.status == 0
    assert arrival.size > 500e6
    assert peak < 4e6


def test_an_oversized_object_is_refused_and_the_next_is_stored(tmp_path, monkeypatch):
    with (
        wire.node(tmp_path, max_object_bytes=1 << 20) as node,
        wire.raw(node.port, uid.CTImageStorage) as link,
    ):
        response = store(link, bytes(3 << 20))
        assert (response.status, node.spooled_bytes()) == (0xA700, 0)
        assert "limit of 1 MB" in response.comment
        assert store(link).status == 0
        monkeypatch.setattr(storage, "MAX_DISCARDED_BYTES", 1 << 20)
        with pytest.raises(LinkError):
            store(link, bytes(3 << 20))


def test_a_full_disk_answers_out_of_resources_and_recovers(node):
    with wire.raw(node.port, uid.CTImageStorage) as link:
        node.spool.min_free_bytes = 1 << 60
        response = store(link)
        assert (response.status, response.comment[:16]) == (0xA700, "the disk is full")
        node.spool.min_free_bytes = 0
        assert store(link).status == 0
    assert len(node.spool.arrivals()) == len(node.arrivals) == 1


@pytest.mark.parametrize("call", ["os.pwrite", "os.fsync", "dicom_node.archive.spool._sync_data"])
def test_a_failed_write_is_never_a_success(node, monkeypatch, call):
    def fail(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with wire.raw(node.port, uid.CTImageStorage) as link:
        with monkeypatch.context() as patch:
            patch.setattr(call, fail)
            assert store(link, bytes(600_000)).status == 0xA700
        assert node.spooled_bytes() == 0
        assert store(link).status == 0


SERVE = """
import pathlib, sys
from tests import wire
with wire.node(pathlib.Path(sys.argv[1])) as node:
    print(node.port, flush=True)
    sys.stdin.read()
"""


def test_the_name_and_the_data_are_synced_before_each_success(tmp_path):
    paths = [wire.saved(wire.image(number, 300), tmp_path) for number in range(20)]
    trace = tmp_path / "trace"
    calls = "trace=openat,pwrite64,fsync,fdatasync,sendto"
    strace = [needs.program("strace"), "-f", "--seccomp-bpf", "-ff", "-y", "-e", calls, "-o", trace]
    with subprocess.Popen(
        [*strace, sys.executable, "-c", SERVE, tmp_path / "data"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(wire.__file__).parents[1],
    ) as server:
        assert wire.dcmtk("storescu", int(server.stdout.readline()), *paths).returncode == 0
    [thread] = [t for t in map(Path.read_text, tmp_path.glob("trace.*")) if "fdatasync(" in t]
    created, named, dirty, durable, syncs, successes = set(), set(), set(), [], 0, 0
    for line in thread.splitlines():
        call, part = line.partition("(")[0], re.search(r"\w+\.part", line)
        syncs += call.endswith("sync")
        if call == "openat" and part and "O_CREAT" in line:
            created.add(part[0])
        elif call == "fsync" and line.split(">")[0].endswith("/spool"):
            named |= created
        elif call == "pwrite64":
            dirty.add(part[0])
        elif call == "fdatasync" and line.endswith("= 0"):
            dirty.remove(part[0])
            durable.append(part[0])
        elif call == "sendto" and ', "\\4\\0' in line:  # P-DATA, so a C-STORE response
            successes += 1
            assert (len(durable), dirty) == (successes, set())
            assert durable[-1] in named
    assert successes == 20
    assert syncs <= 20 + 7  # two new folders, and batches of 1, 2, 4, 8 and 16 names
