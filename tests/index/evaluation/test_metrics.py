import numpy as np
from pytest import approx
from scipy.stats import ttest_rel
from sklearn.metrics import roc_auc_score

from index.evaluation import metrics

HITS = np.array([[1, 1, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0]], bool)


def test_precision_no_hit_and_ccpd():
    assert metrics.precision_at(HITS, 2).tolist() == [1, 0.5, 0, 0]
    assert [metrics.no_hit_share(HITS, k) for k in (1, 2, 3)] == [0.75, 0.5, 0.25]
    assert metrics.ccpd(HITS, 3).tolist() == [1, 0.75, 0.25, 0.25]


def test_the_paired_test_agrees_with_scipy():
    first, second = np.random.default_rng(0).random((2, 30))
    assert metrics.paired_p_value(first, second) == approx(ttest_rel(first, second).pvalue)
    assert metrics.paired_p_value(first, first) == 1


def test_auc_agrees_with_scikit_learn_on_ties():
    random = np.random.default_rng(0)
    truth = random.random(200) < 0.3
    scores = (random.normal(size=200) + truth).round()
    assert metrics.auc(scores, truth) == approx(roc_auc_score(truth, scores))
