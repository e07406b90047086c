import numpy as np
import pytest
from msgspec.structs import replace
from scipy.spatial.distance import cdist

from index.cases import Label
from index.errors import InputError
from index.kinds import Examples
from index.nodules.features.names import DESCRIPTOR, NAMES
from index.nodules.kind import NoduleKind
from index.nodules.methods import DISTANCES, METHODS
from index.nodules.ranking.paper import to_unit
from index.reference.library import load_reference, read_library
from index.search.memory import MemoryLibrary

MODEL = NoduleKind().load(None)
CASES = load_reference().cases
STORED, QUERIES = read_library().from_mask, read_library().from_seed
LABELS = np.array([case.label.name for case in CASES])
LIBRARY = MemoryLibrary(load_reference())
DECIDED = LIBRARY.only(LABELS != "indeterminate")


def rank(vector, library=LIBRARY, k=7, method=None, distance=None):
    return MODEL.rank({DESCRIPTOR: vector}, library, k, method, distance)


def rows(*arguments, **options):
    return [hit.row for hit in rank(*arguments, **options).hits]


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("method", METHODS)
def test_distances_are_not_negative_and_never_fall(method, distance):
    for query in [*QUERIES[::9], 0 * QUERIES[0], 1e6 * QUERIES[0]]:
        ranking = rank(query, DECIDED, 20, method, distance)
        distances = [0, *(hit.distance for hit in ranking.hits)]
        assert ranking.method == method
        assert len({hit.row for hit in ranking.hits}) == 20
        assert distances == sorted(distances)
        assert np.isfinite(distances).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_short_list_is_the_start_of_a_long_one(method):
    for query in QUERIES[::5]:
        long = rows(query, DECIDED, 30, method)
        assert all(rows(query, DECIDED, k, method) == long[:k] for k in (1, 3, 7))


def test_an_identical_case_comes_first_even_with_the_wrong_label():
    opposite = {"benign": "malignant", "malignant": "benign"}
    cases = [replace(c, label=Label(opposite.get(c.label.name, "cyst"), "opinion")) for c in CASES]
    library = MemoryLibrary(Examples(cases, {DESCRIPTOR: STORED}))
    for row, vector in enumerate(STORED):
        first = rank(vector, library).hits[0]
        assert first.row == row
        assert first.distance < 0.01


@pytest.mark.parametrize("label", [None, "indeterminate", "granuloma"])
@pytest.mark.parametrize("method", METHODS)
def test_cases_without_a_class_are_ranked_by_their_looks(method, label):
    cases = [replace(case, label=label and Label(label, "opinion")) for case in CASES]
    library = MemoryLibrary(Examples(cases, {DESCRIPTOR: STORED}))
    decided = np.flatnonzero(LABELS != "indeterminate")[::4]
    agree = [LABELS[rows(QUERIES[row], library, 8, method)[1:]] == LABELS[row] for row in decided]
    assert np.mean(agree) > 0.55  # chance is 0.28
    assert all(rows(STORED[row], library, 1, method) == [row] for row in decided)


@pytest.mark.parametrize("method", METHODS)
def test_a_library_of_one_class_or_none_still_answers(method):
    largest = STORED[STORED[:, NAMES.index("volume")].argmax()]
    assert set(LABELS[rows(largest, LIBRARY.only(LABELS == "benign"), 7, method)]) == {"benign"}
    for query in QUERIES[:60]:
        assert rows(query, LIBRARY.only(np.arange(len(CASES)) == 3), 7, method) == [3]
    assert rows(largest, LIBRARY.only(LABELS == ""), 7, method) == []


@pytest.mark.parametrize("distance", DISTANCES)
def test_the_papers_methods_follow_its_equations(distance):
    paper, decided = MODEL.paper, np.flatnonzero(LABELS != "indeterminate")
    stored, queries = (paper.scaler(each[:, paper.order]) for each in (STORED, QUERIES[::20]))
    inputs = len(paper.network.hidden_weights)
    is_malignant = LABELS[decided] == "malignant"
    for vector, query in zip(QUERIES[::20], queries, strict=True):

        def plain(count, query=query):
            return cdist(to_unit(query[None, :count]), to_unit(stored[decided, :count]), distance)[
                0
            ]

        def check(method, expected, vector=vector):
            found = [hit.distance for hit in rank(vector, DECIDED, 7, method, distance).hits]
            assert found == pytest.approx(np.sort(expected)[:7], rel=1e-3, abs=1e-5)

        malignant = paper.network.membership(query[:inputs])
        simple, cmr = plain(paper.simple[distance].count), paper.weighted[distance]
        xi = cmr.xi if max(malignant, 1 - malignant) >= cmr.confidence else 0
        check("sdr", simple)
        check("ccbr", simple[is_malignant == (malignant > 0.5)])
        check("cmr", plain(cmr.count) / (1 + xi * np.where(is_malignant, malignant, 1 - malignant)))


def test_only_a_doubtful_query_gets_a_contrast_and_is_told_so():
    rankings = [rank(query, DECIDED) for query in QUERIES]
    hedged = [ranking for ranking in rankings if ranking.notes]
    for ranking in hedged:
        _, place, _, _, _, label, *_ = ranking.notes[0].split()
        labels = LABELS[[hit.row for hit in ranking.hits]].tolist()
        assert labels.index(label) + 1 == int(place) > 1
    is_hedged = np.array([bool(ranking.notes) for ranking in rankings])
    is_clear = np.array([abs(case.ratings["malignancy"] - 3) > 1.4 for case in CASES])
    assert is_hedged[LABELS == "indeterminate"].mean() > 0.2
    assert is_hedged[is_clear].mean() < 0.02


@pytest.mark.parametrize(
    ("option", "choices"), [({"method": "best"}, METHODS), ({"distance": "hamming"}, DISTANCES)]
)
def test_an_unknown_choice_lists_the_known_within_an_error_comment(option, choices):
    with pytest.raises(InputError) as error:
        rank(QUERIES[0], **option)
    assert all(choice in str(error.value)[:64] for choice in choices)
