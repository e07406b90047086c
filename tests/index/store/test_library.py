import numpy as np
import pytest

from index.cases import Case, Label
from index.kinds import Examples
from index.search.library import Space
from index.search.memory import MemoryLibrary
from index.store.cases import CASES, TABLES, put_case
from index.store.database import Database
from index.store.library import Reference, Scope, StoredLibrary
from index.store.views import remove_views

NODULES = CASES["nodule"]
SPACE = Space("plain", "v1", lambda rows, labels: (rows, np.zeros(len(rows), np.uint16)))


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "store", TABLES)


def case(name, label=None, **more):
    return Case(name, "nodule", "seed", label=label and Label(label, "opinion"), **more)


def search(database, query, k=99, metric="cityblock", reference=None, **scope):
    with database.read() as txn:
        library = StoredLibrary(txn, NODULES, Scope(**scope), reference)
        return [library.case(hit.row).id for hit in library.nearest(SPACE, metric, query, k)]


def add(database, new, value, descriptor="v1"):
    with database.write() as txn:
        put_case(txn, new, b"piece", {descriptor: np.float32([value])})


@pytest.mark.parametrize("metric", ["cityblock", "hamming"])
def test_searches_follow_any_run_of_additions_replacements_and_removals(database, metric):
    rng, truth = np.random.default_rng(1), {}

    def vector():
        if metric == "hamming":
            return rng.integers(0, 256, 21, np.uint8)
        return rng.normal(size=5).astype(np.float32)

    def distance(a, b):
        return np.unpackbits(a ^ b).sum() if metric == "hamming" else np.abs(a - b).sum()

    for round_ in range(30):
        with database.write() as txn:
            for name in rng.integers(0, 900, rng.choice([1, 5, 300])).astype(str).tolist():
                if name in truth and rng.random() < 0.4:
                    NODULES.remove(txn, NODULES.row_of(txn, name))
                    del truth[name]
                else:
                    truth[name] = vector()
                    put_case(txn, case(name), b"", {"v1": truth[name]})
            if round_ == 10:
                remove_views(txn, NODULES, built_before=np.inf)
        if round_ == 20:
            database.erase_deleted()
        query = vector()
        found = [distance(truth[name], query) for name in search(database, query, 10, metric)]
        assert found == sorted(distance(known, query) for known in truth.values())[:10]


def test_scope_leaves_out_the_own_patient_and_study_and_other_labels(database):
    add(database, case("a", "benign", patient_id="p"), 1)
    add(database, case("b", "malignant", study_uid="1.2"), 2)
    add(database, case("c"), 3)
    zero = np.float32([0])
    assert search(database, zero) == ["a", "b", "c"]
    assert search(database, zero, not_patient="p") == ["b", "c"]
    assert search(database, zero, not_study="1.2") == ["a", "c"]
    assert search(database, zero, unlabelled=False) == ["a", "b"]
    assert search(database, zero, labels={"malignant", "unheard of"}) == ["b"]


def test_descriptors_of_different_versions_are_never_compared(database):
    add(database, case("old"), 0, "v0")
    assert search(database, np.float32([0])) == []
    add(database, case("new"), 5)
    assert search(database, np.float32([0])) == ["new"]
    with database.read() as txn:
        assert not StoredLibrary(txn, NODULES, Scope()).covers("v1")


def test_reference_cases_are_searched_beside_stored_ones_until_one_replaces_them(database):
    shipped = [case("r1", "benign", patient_id="p"), case("r2", "malignant")]
    reference = Reference(MemoryLibrary(Examples(shipped, {"v1": np.float32([[1], [3]])})))
    zero = np.float32([0])
    add(database, case("site"), 2)
    assert search(database, zero, reference=reference) == ["r1", "site", "r2"]
    assert search(database, zero, reference=reference, not_patient="p") == ["site", "r2"]
    add(database, case("r1"), 4)
    assert search(database, zero, reference=reference) == ["site", "r2", "r1"]
