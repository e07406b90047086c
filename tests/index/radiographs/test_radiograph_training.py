from collections import Counter
from pathlib import Path

import numpy as np

from index.cases import Case, Label
from index.kinds import Examples
from index.radiographs.kind import RadiographKind
from index.radiographs.methods import NO_DOWNLOAD
from index.radiographs.training import MAX_EXAMPLES, choose_examples

KIND = RadiographKind(Path("no-network-here"))
UNTRAINED = KIND.load(None)
CENTRES = np.random.default_rng(0).normal(size=(60, 32))


def cases(labels, first=0):
    return [
        Case(f"case{number}", "radiograph", "image", label=Label(f"class{label}", "header"))
        for number, label in enumerate(labels, first)
    ]


def clusters(truth, labels=None, noise=1.8):
    """Points around a centre for each class. A longer list starts with the same points."""
    points = CENTRES[truth] + noise * np.random.default_rng(1).normal(size=(len(truth), 32))
    descriptors = {KIND.descriptor_of[NO_DOWNLOAD]: points.astype(np.float16)}
    return Examples(cases(truth if labels is None else labels), descriptors)


def test_one_class_or_tiny_ones_are_too_few():
    for truth in ([0] * 50, [0] * 50 + [1, 1, 2], list(range(50)), []):
        training = KIND.train(clusters(np.array(truth, int)), UNTRAINED)
        assert training.model is None
        assert "too few labels" in training.summary


def test_dozens_of_classes_train_without_the_tiny_ones():
    training = KIND.train(clusters(np.repeat(range(60), [30, 8, 1] * 20), noise=1), UNTRAINED)
    assert "760 radiographs in 40 classes" in training.summary
    assert training.model is not None


def test_a_large_archive_is_sampled_evenly():
    labels = np.repeat([0, 1, 2], [20_000, 9000, 50])
    taken = Counter(labels[choose_examples(cases(labels))].tolist())
    assert taken == {0: (MAX_EXAMPLES - 50) // 2, 1: (MAX_EXAMPLES - 50) // 2, 2: 50}


def test_the_current_model_gets_no_credit_for_having_seen_the_cases():
    truth = np.arange(600) % 6
    first = KIND.train(clusters(truth[:300]), UNTRAINED).model
    assert KIND.train(clusters(truth[:300]), first).model.version == first.version
    assert KIND.train(clusters(truth), first).model.version != first.version


def test_a_flood_of_wrong_labels_does_not_replace_a_good_model():
    truth = np.arange(900) % 6
    good = KIND.train(clusters(truth[:300]), UNTRAINED).model
    labels = np.append(truth[:300], np.random.default_rng(2).integers(6, size=600))
    training = KIND.train(clusters(truth, labels), good)
    assert training.model is None
    assert "worse" in training.summary


def test_renamed_classes_replace_the_model():
    truth = np.arange(300) % 6
    first = KIND.train(clusters(truth), UNTRAINED).model
    assert KIND.train(clusters(truth, truth + 10), first).model is not None


def test_the_pictures_of_one_patient_can_be_trained_on():
    examples = clusters(np.arange(40) % 2)
    alike = [Case(c.id, c.kind, c.origin, "anonymous", label=c.label) for c in examples.cases]
    training = KIND.train(Examples(alike, examples.descriptors), UNTRAINED)
    assert training.model is not None
    assert "edges 50.0%" not in training.summary
