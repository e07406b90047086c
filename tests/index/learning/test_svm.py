import numpy as np
import pytest
from sklearn.svm import SVC

from index.learning.svm import Svm, fit_duels, rbf_kernel


@pytest.mark.parametrize("classes", [2, 3, 12])
def test_decisions_are_those_of_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    labels = np.append(np.arange(classes), rng.integers(classes - 1, size=300))  # one class of 1
    points = (rng.normal(size=(classes, 8))[labels] + rng.normal(size=(len(labels), 8))).astype(
        "f4"
    )
    queries = rng.normal(size=(200, 8)).astype("f4")
    supports, duels = fit_duels(rbf_kernel(points, points, 0.1), labels, 5)
    ours = Svm(points[supports], 0.1, duels)
    theirs = SVC(C=5, gamma=0.1, decision_function_shape="ovo").fit(points, labels)

    expected = theirs.decision_function(queries).reshape(200, -1) * (-1 if classes == 2 else 1)
    first, second = np.triu_indices(classes, 1)
    assert ours.margins(queries)[:, first, second] == pytest.approx(expected, abs=0.01)
    assert np.mean(ours.predict(queries) == theirs.predict(queries)) >= 0.99
