import contextlib
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

from dicom_node.imaging.files import read_header
from dicom_node.imaging.pixels import is_complete, read_frames, read_thinned, to_uncompressed
from index.errors import InputError
from tests import ct_files, needs
from tests.ct_files import with_pixels, with_stream

LOSSLESS = [
    "dcmconv +ti",
    "dcmconv +te",
    "dcmconv +tb",
    "dcmconv +td",
    "dcmcrle",
    "dcmcjpeg +e1",
    "dcmcjpeg +el +sv 5",
    "dcmcjpeg +e1 +fs 1 -ot",
    "dcmcjpls",
]


def frames_of(path, indices=None):
    return read_frames(path, read_header(path), indices)


def image_of(pixels, bits=16):
    return with_pixels(ct_files.small_series(1)[0], pixels, bits)


def saved(image, folder):
    return ct_files.write([image], folder)[0]


def noise(low, high, dtype, shape=(3, 37, 41)):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize("command", LOSSLESS)
@pytest.mark.parametrize(
    ("pixels", "bits"),
    [(noise(0, 4096, "u2"), 12), (noise(-4096, 4096, "i2"), 13), (noise(0, 256, "u1"), 8)],
    ids=["unsigned", "signed", "bytes"],
)
def test_lossless_syntaxes_give_the_stored_values(tmp_path, command, pixels, bits):
    image = image_of(pixels, bits)
    path = ct_files.dcmtk(command, saved(image, tmp_path), tmp_path / "converted")
    assert is_complete(path, read_header(path))
    np.testing.assert_array_equal(frames_of(path), pixels, strict=True)
    np.testing.assert_array_equal(frames_of(path, [2, 0]), pixels[[2, 0]])

    plain = ct_files.reread(to_uncompressed(path))
    assert plain.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    assert (plain.SOPInstanceUID, plain.PatientName) == (image.SOPInstanceUID, image.PatientName)
    np.testing.assert_array_equal(plain.pixel_array, pixels)


@pytest.mark.parametrize(("command", "bits"), [("dcmcjpeg +eb", 8), ("dcmcjpeg +ee", 12)])
def test_lossy_jpeg_equals_dcmtks_decoding(tmp_path, command, bits):
    image = image_of(noise(0, 2**bits, "u1" if bits == 8 else "u2"), bits)
    path = ct_files.dcmtk(command, saved(image, tmp_path), tmp_path / "lossy")
    expected = pydicom.dcmread(ct_files.dcmtk("dcmdjpeg", path, tmp_path / "plain")).pixel_array
    assert np.abs(frames_of(path).astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    "command", ["dcmconv", "dcmcrle", "dcmcjpeg +e1", "dcmcjpls +in", "dcmcjpeg +eb +q 100"]
)
def test_colour_survives_decompression(tmp_path, command):
    pixels = np.broadcast_to(np.array([200, 90, 20], np.uint8), (2, 16, 24, 3)).copy()
    pixels[:, 8:] //= 2
    image = ct_files.small_series(1)[0]
    image.SOPClassUID = uid.MultiFrameTrueColorSecondaryCaptureImageStorage
    image.set_pixel_data(pixels, "RGB", 8)
    path = ct_files.dcmtk(command, saved(image, tmp_path), tmp_path / "converted")
    assert (
        np.abs(ct_files.reread(to_uncompressed(path)).pixel_array - pixels.astype(int)).max() <= 2
    )


def test_big_endian_words_inside_sequences_are_swapped(tmp_path):
    image = image_of(noise(0, 9, "u2"))
    image.VOILUTSequence = [ct_files.dataset(LUTDescriptor=[2, 0, 16])]
    image.VOILUTSequence[0].add_new("LUTData", "OW", b"\1\2\3\4")
    path = ct_files.dcmtk("dcmconv +tb", saved(image, tmp_path), tmp_path / "big")
    assert ct_files.reread(to_uncompressed(path)).VOILUTSequence[0].LUTData == b"\1\2\3\4"


@pytest.mark.parametrize("command", ["dcmconv +ti", "dcmconv +tb", "dcmcjpls"])
def test_decompressing_changes_no_other_value(tmp_path, command):
    (image,) = ct_files.enhanced(ct_files.small_series(2))
    image.PatientName, image.FrameIncrementPointer, image.CTDIvol = "山田", 0x00181063, 1.5
    image.ProcedureCodeSequence = [ct_files.dataset(CodeMeaning="Thorax üblich")]
    path = ct_files.dcmtk(command, saved(image, tmp_path), tmp_path / "converted")
    plain = ct_files.reread(to_uncompressed(path))
    assert [plain[element.tag] for element in image] == list(image)


def jpeg_2000(pixels, bits):
    return imagecodecs.jpeg2k_encode(pixels, codecformat="J2K", bitspersample=bits, reversible=True)


@pytest.mark.parametrize("bits", [12, 13, 16])
@pytest.mark.parametrize("header_is_signed", [False, True])
@pytest.mark.parametrize("stream_is_signed", [False, True])
def test_jpeg_2000_takes_its_sign_from_the_header(
    tmp_path, bits, header_is_signed, stream_is_signed
):
    signed = noise(-(2 ** (bits - 1)), 2 ** (bits - 1), "i2", (40, 40))
    same_bits = {True: signed, False: signed.view("u2") & (2**bits - 1)}
    image = image_of(same_bits[header_is_signed], bits)
    with_stream(image, uid.JPEG2000Lossless, jpeg_2000(same_bits[stream_is_signed], bits))
    np.testing.assert_array_equal(frames_of(saved(image, tmp_path))[0], same_bits[header_is_signed])


def test_high_throughput_jpeg_2000_in_several_fragments(tmp_path):
    pixels = noise(-1024, 3000, "i2")
    streams = [imagecodecs.htj2k_encode(frame, reversible=True) for frame in pixels]
    image = with_stream(image_of(pixels), uid.HTJ2KLossless, *streams, fragments=2)
    np.testing.assert_array_equal(frames_of(saved(image, tmp_path)), pixels)


def test_a_lossy_overshoot_does_not_wrap_round(tmp_path):
    pixels = noise(4090, 4096, "u2", (40, 40))
    stream = imagecodecs.jpegls_encode(pixels, level=8)
    assert imagecodecs.jpegls_decode(stream).max() > 4095
    image = with_stream(image_of(pixels, 12), uid.JPEGLSNearLossless, stream)
    assert frames_of(saved(image, tmp_path)).min() > 4080


def test_bits_above_the_value_are_dropped(tmp_path):
    pixels = noise(0, 4096, "u2")
    image = image_of(pixels | 0x8000)
    image.BitsStored, image.HighBit = 12, 11
    np.testing.assert_array_equal(frames_of(saved(image, tmp_path)), pixels)


def test_single_bits_run_on_across_frames(tmp_path):
    pixels = noise(0, 2, "u1", (3, 5, 7))
    image = image_of(pixels, 8)
    image.BitsAllocated, image.BitsStored, image.HighBit = 1, 1, 0
    image.PixelData = np.packbits(pixels, bitorder="little").tobytes()
    np.testing.assert_array_equal(frames_of(saved(image, tmp_path)), pixels)


@pytest.mark.parametrize("command", LOSSLESS)
def test_a_cut_file_is_truncated(tmp_path, command):
    path = ct_files.dcmtk(
        command, saved(image_of(noise(0, 4096, "u2")), tmp_path), tmp_path / "cut"
    )
    path.write_bytes(path.read_bytes()[:-900])
    assert not is_complete(path, read_header(path))
    for read in (frames_of, to_uncompressed):
        with pytest.raises(InputError, match="truncated"):
            read(path)


ENCODERS = {
    uid.JPEGBaseline8Bit: imagecodecs.jpeg8_encode,
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: jpeg_2000(pixels, 8),
}


@pytest.mark.parametrize("syntax", ENCODERS)
def test_a_cut_stream_in_a_whole_file_is_truncated(tmp_path, syntax):
    pixels = noise(0, 256, "u1", (64, 64))
    image = with_stream(image_of(pixels, 8), syntax, ENCODERS[syntax](pixels)[:-500])
    with pytest.raises(InputError, match="truncated"):
        frames_of(saved(image, tmp_path))


@pytest.mark.parametrize("syntax", [*ENCODERS, None])
def test_a_size_that_disagrees_with_the_header_is_refused(tmp_path, syntax):
    pixels = noise(0, 256, "u1", (64, 64))
    image = image_of(pixels, 8)
    if syntax:
        with_stream(image, syntax, ENCODERS[syntax](pixels))
    image.Rows = 32
    with pytest.raises(InputError, match="size disagrees"):
        frames_of(saved(image, tmp_path))


def test_a_stream_that_claims_to_be_huge_reaches_no_decoder(tmp_path):
    pixels = noise(0, 256, "u1", (64, 64))
    stream = bytearray(jpeg_2000(pixels, 8))
    stream[8:16] = struct.pack(">LL", 10**6, 10**6)
    image = with_stream(image_of(pixels, 8), uid.JPEG2000Lossless, stream)
    with pytest.raises(InputError, match="size disagrees"):
        frames_of(saved(image, tmp_path))


@pytest.mark.parametrize("size", [{"Rows": 60000, "Columns": 60000}, {"NumberOfFrames": 10**6}])
def test_an_oversized_image_is_refused(tmp_path, size):
    (image,) = ct_files.changed(ct_files.small_series(1), **size)
    with pytest.raises(InputError, match="too large"):
        frames_of(saved(image, tmp_path))


def test_one_real_picture_in_six_codecs():
    pictures = {
        path.stem[-4:]: frames_of(path) for path in needs.data("radiograph-dicom").glob("wg04*")
    }
    exact = pictures["JLSL"]
    assert np.array_equal(exact, pictures["J2KR"]) and np.array_equal(exact, pictures["JPLL"])
    for lossy in ("JLSN", "J2KI", "JPLY"):
        assert np.abs(pictures[lossy].astype(int) - exact).mean() < 8


@pytest.mark.parametrize("command", ["dcmconv", "dcmconv +tb", "dcmcjpls"])
def test_thinning_keeps_every_nth_row(tmp_path, command):
    pixels = noise(0, 4096, "u2", (100, 70))
    path = ct_files.dcmtk(command, saved(image_of(pixels, 12), tmp_path), tmp_path / "converted")
    np.testing.assert_array_equal(read_thinned(path, read_header(path), 30), pixels[1::3])


@pytest.mark.parametrize(("rows", "reduced"), [(512, 128), (513, 257)])
def test_jpeg_2000_is_thinned_by_its_own_resolutions(tmp_path, rows, reduced):
    ramp = np.add.outer(np.arange(rows), np.arange(512)).astype("u2")
    path = saved(
        with_stream(image_of(ramp, 12), uid.JPEG2000Lossless, jpeg_2000(ramp, 12)), tmp_path
    )
    small, step = read_thinned(path, read_header(path), 256), round(rows / reduced)
    assert len(small) == reduced
    assert np.abs(small - ramp[::step, ::step].astype(int)).max() <= 2 * step


@pytest.mark.filterwarnings("ignore:::pydicom")
@pytest.mark.parametrize("command", [*LOSSLESS, "dcmcjpeg +ee", "JPEG 2000"])
def test_mutated_images_raise_only_input_errors(tmp_path, command):
    pixels = noise(0, 4096, "u2", (2, 16, 16))
    path = saved(image_of(pixels, 12), tmp_path)
    if command == "JPEG 2000":
        streams = [jpeg_2000(frame, 12) for frame in pixels]
        saved(with_stream(image_of(pixels, 12), uid.JPEG2000Lossless, *streams), tmp_path)
    else:
        path = ct_files.dcmtk(command, path, tmp_path / "converted")
    read = 0
    for mutated in ct_files.mutations(path.read_bytes(), 100, seed=2):
        path.write_bytes(mutated)
        with contextlib.suppress(InputError):
            is_complete(path, read_header(path))
            frames_of(path), read_thinned(path, read_header(path), 4), to_uncompressed(path)
            read += 1
    assert read < 100
