import numpy as np
import pytest

from index.radiographs.edges import edges
from index.radiographs.methods import METHODS
from index.radiographs.picture import from_piece, read_picture, to_piece
from index.radiographs.subject import subject
from index.search.memory import MemoryLibrary
from tests import disturbances, films


@pytest.mark.parametrize("disturb", disturbances.ALL)
def test_a_disturbed_radiograph_finds_its_original(disturb):
    rng, library = np.random.default_rng(1), MemoryLibrary(films.examples())
    found = []
    for at, row in list(enumerate(films.sample()))[::9]:
        query = films.kind().describe(to_piece(disturb(from_piece(read_picture(row.image)), rng)))
        found.append([films.model().rank(query, library, 1, m).hits[0].row == at for m in METHODS])
    assert np.mean(found, axis=0).min() >= 0.85


def test_the_subject_is_the_anatomy_wherever_it_lies():
    y, x = np.indices((90, 70))
    anatomy = (130 + 60 * np.sin(y / 3) * np.cos(x / 3)).astype(np.uint8)
    for top, left in [(10, 20), (150, 120)]:
        film = np.full((256, 210), 20, np.uint8)
        film[top : top + 90, left : left + 70] = anatomy
        film[-8:] = 255
        assert subject(film).shape == pytest.approx(anatomy.shape, abs=6)


def test_a_left_and_a_right_limb_have_the_same_edges():
    limb = subject(from_piece(read_picture(films.rows()[0].image)))
    assert edges(limb[:, ::-1]) == pytest.approx(edges(limb), abs=1e-4)
    assert edges(limb[::-1]) != pytest.approx(edges(limb), abs=0.05)


def test_any_picture_has_finite_descriptors():
    rng = np.random.default_rng(2)
    for trial in range(48):
        shape = rng.choice([8, 9, 31, 33, 64, 255, 700], 2)
        y, x = np.indices(shape)
        noise, dot = rng.random(shape), (y == 3) & (x == 3)
        picture = [noise, dot, ~dot, y, x > 4, (x + y) // 4 % 2][trial % 6]
        for values in films.kind().describe(to_piece(picture)).values():
            assert values.dtype == np.float16
            assert np.isfinite(values).all()
