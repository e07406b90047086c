import numpy as np
import pytest

from index.radiographs.gabor_radon import barcodes, features
from index.radiographs.picture import from_piece, read_picture, resized
from tests import films, plain_barcode


@pytest.mark.parametrize("bank", [(4, 5, 32), (3, 4, 8), (6, 8, 16), (2, 3, 45), (1, 1, 2)])
def test_features_and_bits_match_scikit_image(bank):
    differing = []
    for row in films.rows()[::300]:
        square = resized(from_piece(read_picture(row.image)), 128).copy()
        ours, plain = features(square, *bank), plain_barcode.features(square, *bank).ravel()
        assert np.linalg.norm(ours - plain) < 0.005 * np.linalg.norm(plain)
        differing.append(np.unpackbits(barcodes(ours[None])) != plain_barcode.bits(square, *bank))
    assert np.shape(differing)[1] == 64 * bank[0] * bank[1]
    assert np.mean(differing) < 0.002


def test_each_filter_sets_half_of_its_bits_in_each_row():
    rows = np.random.default_rng(0).random((7, 1280))
    assert (np.unpackbits(barcodes(rows)).reshape(7, 20, 64).sum(axis=2) == 32).all()
