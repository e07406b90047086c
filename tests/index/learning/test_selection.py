import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from index.learning.selection import count_by_lda, mrmr


def test_mrmr_prefers_a_weaker_new_feature_to_a_copy_of_the_best():
    random = np.random.default_rng(0)
    classes = np.arange(2000) % 2
    noise, strong, weak = random.normal(size=(3, 2000)) + np.outer([0, 2, 1], classes - 0.5)
    order = mrmr(np.column_stack([noise, strong, strong, weak]), classes)
    assert order.tolist() == [1, 3, 0, 2]


def test_the_count_is_where_scikit_learns_lda_errs_least():
    for seed in range(4):
        random = np.random.default_rng(seed)
        classes, folds = (random.random(150) < 0.4).astype(int), np.arange(150) % 5
        features = random.normal(size=(150, 12)) + np.outer(classes, 1 / np.arange(1, 13))
        lda, split = LinearDiscriminantAnalysis(solver="lsqr"), PredefinedSplit(folds)
        errors = [
            np.sum(cross_val_predict(lda, features[:, :count], classes, cv=split) != classes)
            for count in range(1, 13)
        ]
        assert count_by_lda(features, classes, folds) == np.argmin(errors) + 1
