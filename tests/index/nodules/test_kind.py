import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

from index.kinds import Examples
from index.nodules.features.names import DESCRIPTOR, NAMES
from index.nodules.kind import NoduleKind
from index.nodules.ranking.lessons import Lessons
from index.nodules.ranking.model import NoduleModel
from index.reference.library import load_reference
from index.search.memory import MemoryLibrary
from tests import shapes

KIND = NoduleKind()
REFERENCE = load_reference()
FEATURES = REFERENCE.descriptors[DESCRIPTOR]
IS_SITE = np.array([int(case.patient_id[-4:]) % 3 == 0 for case in REFERENCE.cases])


def examples(cases, keep):
    rows = np.flatnonzero(keep) if keep.dtype == bool else keep
    return Examples([cases[row] for row in rows], {DESCRIPTOR: FEATURES[rows]})


def with_site(shuffled=False, is_site=IS_SITE, prefix="site-"):
    """The reference cases, some of them turned into a site's own: labelled, but not rated."""
    cases, rows = list(REFERENCE.cases), np.flatnonzero(is_site)
    sources = np.random.default_rng(0).permutation(rows) if shuffled else rows
    for row, source in zip(rows, sources, strict=True):
        case, label = REFERENCE.cases[row], REFERENCE.cases[source].label
        cases[row] = replace(case, id=prefix + case.id, label=label, ratings={}, is_reference=False)
    return cases


@pytest.fixture(scope="module")
def before_the_site():
    return NoduleModel.fit(Lessons.of(examples(REFERENCE.cases, ~IS_SITE)))


def test_a_piece_is_described_by_one_vector():
    piece = shapes.solid(shapes.ball_mask(5)).to_bytes()
    (vector,) = KIND.describe(piece).values()
    assert list(KIND.describe(piece)) == list(KIND.descriptor_names)
    assert (vector.dtype, vector.shape) == (np.float32, (len(NAMES),))
    assert KIND.describe(piece, []) == {}


def test_a_stored_model_comes_back_and_an_outdated_one_gives_way(before_the_site):
    stored = before_the_site.to_bytes()
    loaded, library, query = KIND.load(stored), MemoryLibrary(REFERENCE), {DESCRIPTOR: FEATURES[0]}
    assert loaded.version == before_the_site.version != KIND.load(None).version
    assert loaded.rank(query, library, 7) == before_the_site.rank(query, library, 7)
    outdated = stored.replace(DESCRIPTOR.encode(), b"nodule-features-0")
    assert KIND.load(outdated).version == KIND.load(None).version


def test_good_site_labels_give_one_model_in_any_order(before_the_site):
    rows = np.arange(len(FEATURES))
    first, second = (
        KIND.train(examples(with_site(), r), before_the_site) for r in (rows, rows[::-1])
    )
    assert first.model, first.summary
    assert first.model.version == second.model.version != before_the_site.version


def test_shuffled_site_labels_give_no_model(before_the_site):
    training = KIND.train(examples(with_site(shuffled=True), IS_SITE | True), before_the_site)
    assert training.model is None
    assert "worse" in training.summary or "chance" in training.summary


@pytest.mark.parametrize("shuffled", [False, True])
def test_importing_the_reference_again_passes_only_with_sound_labels(shuffled):
    everything = IS_SITE | True
    cases = with_site(shuffled, everything, prefix="")
    training = KIND.train(examples(cases, everything), KIND.load(None))
    assert (training.model is None) == shuffled, training.summary


@pytest.mark.parametrize("count", [0, 6])
def test_too_few_labels_give_no_model(count):
    training = KIND.train(examples(REFERENCE.cases, np.arange(count)), KIND.load(None))
    assert training.model is None
    assert "too few labels" in training.summary


def test_ranking_loads_nothing_heavy():
    code = (
        "import sys; from index.nodules.kind import NoduleKind; NoduleKind().load(None);"
        "print(*{'sklearn', 'scipy', 'skimage', 'matplotlib', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
