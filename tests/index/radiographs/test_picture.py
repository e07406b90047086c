import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from index.errors import InputError
from index.radiographs.picture import from_piece, read_picture, to_piece

Y, X = np.indices((600, 400))
GREY = np.rint(127.5 + 127.5 * np.sin(Y / 70) * np.cos(X / 45)).astype(np.uint8)


def assert_shows_grey(piece, tolerance=2):
    assert np.abs(from_piece(piece) - from_piece(to_piece(GREY)).astype(int)).max() <= tolerance


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_every_png_mode_gives_one_piece(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "a.png")
    assert_shows_grey(read_picture(tmp_path / "a.png"))


@pytest.mark.parametrize("gain", [4, 16, 257])
def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path, gain):
    Image.fromarray(GREY.astype(np.uint16) * gain).save(tmp_path / "a.png")
    assert_shows_grey(read_picture(tmp_path / "a.png"))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_is_turned_as_its_exif_says(tmp_path, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).convert(mode).save(tmp_path / "a.jpg", quality=95, exif=exif)
    assert_shows_grey(read_picture(tmp_path / "a.jpg"), tolerance=4)


def test_a_piece_keeps_the_aspect_and_is_never_enlarged():
    assert from_piece(to_piece(GREY)).shape == (256, 171)
    assert from_piece(to_piece(GREY[:100, :60])).shape == (100, 60)
    assert from_piece(to_piece(np.tile(GREY[:9], 20))).shape == (8, 256)


@pytest.mark.parametrize(
    ("grey", "cause"),
    [(np.ones((50, 50)), "blank"), (np.full((50, 50), np.nan), "blank"), (GREY[:3], "too small")],
)
def test_a_picture_of_nothing_is_refused(grey, cause):
    with pytest.raises(InputError, match=cause):
        to_piece(grey)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">2L", side, side)
    data[29:33] = struct.pack(">L", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="has over"):
        read_picture(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_cut_or_missing_file_is_an_input_error(tmp_path, name):
    path = tmp_path / name
    with pytest.raises(InputError, match="No such file"):
        read_picture(path)
    Image.fromarray(GREY).save(path)
    whole = path.read_bytes()
    for length in (0, 5, 30, 200, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            read_picture(path)
