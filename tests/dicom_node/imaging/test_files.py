import contextlib
import io
import struct
import subprocess
import sys
import tracemalloc
import zlib

import highdicom
import pydicom
import pytest

from dicom_node.imaging import structure
from dicom_node.imaging.files import is_dicom, numbers, read_header, text
from dicom_node.imaging.roles import referenced_instances, role_of
from dicom_node.imaging.slices import slices_of
from dicom_node.imaging.slim import slim_header
from index.errors import InputError
from tests import ct_files, needs

UNDEFINED = 0xFFFFFFFF
SOP_CLASS = struct.pack("<HH2sH", 8, 0x16, b"UI", 4) + b"1.23"


def long_element(tag, vr, length):
    return struct.pack("<HH2sHL", tag >> 16, tag & 0xFFFF, vr, 0, length)


def item(length):
    return struct.pack("<HHL", 0xFFFE, 0xE000, length)


def part_10(body, syntax=structure.EXPLICIT_LITTLE):
    uid = syntax.encode() + b"\0" * (len(syntax) % 2)
    return bytes(128) + b"DICM" + struct.pack("<HH2sH", 2, 0x10, b"UI", len(uid)) + uid + body


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return write


def test_real_headers_equal_pydicoms():
    paths = [*needs.data("radiograph-dicom").iterdir(), *needs.data("marks").rglob("*.dcm")]
    assert len(paths) > 20
    for path in paths:
        expected = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        assert is_dicom(path)
        assert list(read_header(path)) == list(expected), path.name


@pytest.mark.parametrize(
    "options", ["+ti", "+te", "+tb", "+td", "-F +ti", "-F +te", "-F +tb", "+ti -e"]
)
def test_every_encoding_gives_the_same_header(tmp_path, options):
    (image,) = ct_files.enhanced(ct_files.small_series(3))
    image.PatientName = "Müller^山田"
    (source,) = ct_files.write([image], tmp_path)
    path = ct_files.dcmtk(f"dcmconv {options}", source, tmp_path / "converted")
    header = read_header(path)
    assert text(header, "PatientName") == "Müller^山田"
    assert "PixelData" not in header
    assert slices_of(header) == slices_of(image)
    slim = pydicom.dcmread(io.BytesIO(slim_header(path)))
    assert slim.PatientName == "Müller^山田"
    assert slices_of(slim)[2].plane == slices_of(image)[2].plane


@pytest.mark.parametrize(
    "content", [b"", b"id,image\n1,a.png\n", b"\x89PNG\r\n\x1a\n" + bytes(200)]
)
def test_other_files_are_not_dicom(file, content):
    assert not is_dicom(file(content))
    with pytest.raises(InputError, match="not DICOM"):
        read_header(file(content))


def test_a_missing_file_is_named_as_such(tmp_path):
    assert not is_dicom(tmp_path) and not is_dicom(tmp_path / "absent")
    with pytest.raises(InputError, match="No such file"):
        read_header(tmp_path / "absent")


def test_text_joins_values_and_survives_bad_ones(file):
    header = read_header(
        file(
            part_10(
                struct.pack("<HH2sH", 8, 8, b"CS", 4) + b"A\\B "
                + struct.pack("<HH2sH", 0x28, 0x10, b"US", 3) + b"abc"
                + struct.pack("<HH2sH", 0x28, 0x30, b"DS", 6) + b"1\\nan "
            )
        )
    )  # fmt: skip
    assert text(header, "ImageType") == "A\\B"
    assert text(header, "Rows") == text(header, "PatientID") == ""
    assert numbers(header, "PixelSpacing") == ()


def nested(depth, is_defined):
    body = b""
    for _ in range(depth):
        if is_defined:
            body = long_element(0x0040A730, b"SQ", len(body) + 8) + item(len(body)) + body
        else:
            ends = struct.pack("<HHLHHL", 0xFFFE, 0xE00D, 0, 0xFFFE, 0xE0DD, 0)
            body = long_element(0x0040A730, b"SQ", UNDEFINED) + item(UNDEFINED) + body + ends
    return part_10(SOP_CLASS + body)


@pytest.mark.parametrize("is_defined", [False, True])
def test_nesting_has_a_limit(file, is_defined):
    assert len(list(read_header(file(nested(32, is_defined))).iterall())) == 33
    with pytest.raises(InputError, match="nested over 32"):
        read_header(file(nested(2000, is_defined)))


def test_a_flood_of_items_is_refused(file):
    body = long_element(0x0040A730, b"SQ", UNDEFINED) + item(0) * (structure.MAX_ITEMS + 1)
    with pytest.raises(InputError, match="sequence items"):
        read_header(file(part_10(SOP_CLASS + body)))


@pytest.mark.parametrize("tag", [0x00420011, 0x7FE00010])
def test_a_deflate_bomb_is_not_inflated(file, tag):
    deflater = zlib.compressobj(wbits=-15)
    start = deflater.compress(SOP_CLASS + long_element(tag, b"OB", 2**30))
    start += deflater.flush(zlib.Z_FULL_FLUSH)
    megabyte = deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    path = file(part_10(start + megabyte * 1024 + deflater.flush(), structure.DEFLATED))
    is_pixels = tag == 0x7FE00010
    tracemalloc.start()
    with contextlib.nullcontext() if is_pixels else pytest.raises(InputError, match="over 128 MiB"):
        read_header(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_a_cut_header_is_named_as_such(file):
    content = ct_files.encoded(ct_files.small_series(1)[0])
    with pytest.raises(InputError, match="truncated"):
        read_header(file(content[: content.index(b"Synthetic^") + 3]))


def test_pydicom_quotes_no_value_in_a_log_or_a_terminal(file):
    path = file(
        part_10(
            struct.pack("<HH2sH", 8, 5, b"CS", 6) + b"SECRET"
            + struct.pack("<HH2sH", 8, 0x18, b"UI", 6) + b"SECRET"
            + struct.pack("<HH2sH", 0x20, 0x13, b"IS", 6) + b"SECRET"
        )
    )  # fmt: skip
    script = (
        "import logging, sys; logging.basicConfig(level=logging.DEBUG)\n"
        "from dicom_node.imaging.files import read_header\n"
        "print(len(list(read_header(sys.argv[1]))))"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.stdout == "3\n" and "SECRET" not in done.stderr


@pytest.mark.parametrize("form", [list, ct_files.enhanced])
def test_a_slim_header_is_enough_for_an_image_library(tmp_path, form):
    classic = ct_files.small_series(3)
    image = form(classic)[0]
    plane = slices_of(classic[0])[0].plane
    image.private_block(0x0029, "VENDOR", create=True).add_new(1, "LO", "hidden")
    image.ICCProfile = bytes(5000)
    image.ProcedureCodeSequence = [ct_files.dataset(CodeValue="CT1")]
    image.ProcedureCodeSequence[0].private_block(0x0029, "VENDOR", create=True)
    content = slim_header(ct_files.write([image], tmp_path)[0], plane)
    slim = pydicom.dcmread(io.BytesIO(content))
    assert len(content) < 2500 and b"VENDOR" not in content and "PixelData" not in slim
    assert slim.ProcedureCodeSequence[0].CodeValue == "CT1"
    describe = highdicom.sr.ImageLibraryEntryDescriptors
    assert [item.value for item in describe(slim)] == [item.value for item in describe(classic[0])]


@pytest.mark.filterwarnings("ignore:::pydicom")
@pytest.mark.parametrize("options", ["+te", "+ti -e", "+tb", "+td"])
def test_mutated_headers_raise_only_input_errors(tmp_path, file, options):
    (source,) = ct_files.write(ct_files.enhanced(ct_files.small_series(2)), tmp_path)
    content = ct_files.dcmtk(f"dcmconv {options}", source, tmp_path / "converted").read_bytes()
    read = 0
    for mutated in ct_files.mutations(content, 300, seed=1, within=1600):
        try:
            header = read_header(file(mutated))
            role_of(header), referenced_instances(header), text(header, "PatientName")
            slim_header(file(mutated)), slices_of(header)
            read += 1
        except InputError as error:
            assert "SMALL" not in str(error)
    assert 0 < read < 300
