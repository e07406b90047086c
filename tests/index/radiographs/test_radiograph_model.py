from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from index.cases import Label
from index.errors import InputError
from index.kinds import Examples
from index.radiographs.gabor_radon import barcodes
from index.radiographs.kind import RadiographKind
from index.radiographs.methods import LEARNED, METHODS, NO_DOWNLOAD, PAPER
from index.search.memory import MemoryLibrary
from tests import films


def query(at):
    return {name: values[at] for name, values in films.examples().descriptors.items()}


def label(at):
    return films.examples().cases[at].label.name


def others(at, examples=None):
    examples = examples or films.examples()
    return MemoryLibrary(examples).only(np.arange(len(examples.cases)) != at)


def relabelled(name_of):
    cases = [
        structs.replace(case, label=Label(name, "header") if (name := name_of(at)) else None)
        for at, case in enumerate(films.examples().cases)
    ]
    return replace(films.examples(), cases=cases)


def without_network(descriptors):
    return {k: v for k, v in descriptors.items() if k != films.kind().descriptor_of[LEARNED]}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", [1, 10, 1000])
def test_distances_start_at_zero_and_never_fall(method, k):
    library = MemoryLibrary(relabelled(lambda at: ["", "new", label(at)][at % 3]))
    for model in (films.kind().load(None), films.model()):
        hits = model.rank(query(5), library, k, method).hits
        assert len({hit.row for hit in hits}) == min(k, len(films.sample()))
        assert hits[0][:2] == (5, 0)
        assert (np.diff([hit.distance for hit in hits]) >= 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_copy_of_the_query_comes_first_even_under_a_wrong_label(method):
    wrong = next(name for name in ("hip_frontal", "leg_frontal") if name != label(5))
    library = MemoryLibrary(relabelled(lambda at: wrong if at == 5 else label(at)))
    assert films.model().rank(query(5), library, 3, method).hits[0][:2] == (5, 0)


def test_the_paper_searches_by_hamming_distance_within_the_class_and_then_fills_up():
    at = next(at for at in range(len(films.sample())) if label(at) == "hip_frontal")
    codes = barcodes(films.examples().descriptors[films.kind().descriptor_of[PAPER]])
    bits = np.bitwise_count(codes ^ codes[at]).sum(axis=1)
    hips = [row for row in np.argsort(bits, kind="stable")[1:] if label(row) == "hip_frontal"]

    hits = films.model().rank(query(at), others(at), len(hips) + 3, PAPER).hits
    assert [hit[:2] for hit in hits[:-3]] == [(row, bits[row] / 1280) for row in hips]
    assert len({label(hit.row) for hit in hits[-3:]}) == 1
    assert [hit.distance for hit in hits[-3:]] == [1 + bits[hit.row] / 1280 for hit in hits[-3:]]


@pytest.mark.parametrize("method", METHODS)
def test_unlabelled_cases_are_classified(method):
    unlabelled = relabelled(lambda _: "")

    def precision(model):
        rankings = {
            at: model.rank(query(at), others(at, unlabelled), 5, method) for at in range(60)
        }
        return np.mean([label(h.row) == label(at) for at in rankings for h in rankings[at].hits])

    assert precision(films.model()) > precision(films.kind().load(None)) + 0.08


@pytest.mark.parametrize("method", METHODS)
def test_a_class_that_arrived_after_training_is_found(method):
    before = relabelled(lambda at: label(at).replace("hip_frontal", ""))
    model = films.kind().train(before, films.kind().load(None)).model
    hips = [at for at in range(len(films.sample())) if label(at) == "hip_frontal"]
    firsts = [label(model.rank(query(at), others(at), 1, method).hits[0].row) for at in hips]
    assert firsts.count("hip_frontal") >= 0.85 * len(hips)


def test_the_default_is_the_best_method_that_query_and_library_have():
    old = replace(films.examples(), descriptors=without_network(films.examples().descriptors))
    rank = films.model().rank
    assert rank(query(0), others(0), 3).method == LEARNED
    assert rank(query(0), others(0, old), 3).method == NO_DOWNLOAD
    assert rank(without_network(query(0)), others(0), 3).method == NO_DOWNLOAD


def test_a_model_from_before_the_network_ranks_with_it_and_says_how():
    old = replace(films.examples(), descriptors=without_network(films.examples().descriptors))
    model = films.kind().train(old, films.kind().load(None)).model
    ranking = model.rank(query(0), others(0), 3)
    assert (ranking.method, len(ranking.hits)) == (LEARNED, 3)
    assert "alone" in ranking.notes[0]
    assert not model.rank(query(0), others(0), 3, PAPER).notes
    assert "barcode alone" in films.kind().load(None).rank(query(0), others(0), 3, PAPER).notes[0]


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_library_has_no_hits(method):
    assert not films.model().rank(query(0), MemoryLibrary(Examples([], {})), 3, method).hits


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "sdr"}, "no radiograph method sdr"),
        ({"distance": "canberra"}, "nodules only"),
        ({"method": LEARNED}, "fetch-model"),
    ],
)
def test_an_impossible_request_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        films.model().rank(without_network(query(0)), others(0), 3, **options)


def test_a_stored_model_answers_alike_but_not_for_another_filter_bank(tmp_path):
    stored = films.model().to_bytes()
    loaded = films.kind().load(stored)
    assert loaded.version == films.model().version != films.kind().load(None).version
    for method in METHODS:
        expected = films.model().rank(query(0), others(0), 10, method)
        assert loaded.rank(query(0), others(0), 10, method) == expected
    kept = RadiographKind(tmp_path, scales=3).load(stored).stages
    assert set(kept) == set(loaded.stages) - {films.kind().descriptor_of[PAPER]}
