import numpy as np

from index.learning.network import Network


def test_the_network_has_2n_plus_1_hidden_units_and_learns_what_no_line_separates():
    points = np.random.default_rng(0).normal(size=(1200, 2)).astype(np.float32)
    classes = (points.prod(axis=1) > 0).astype(int)
    network = Network.fit(points[:900], classes[:900])
    assert network.hidden_weights.shape == (2, 5)
    assert np.mean((network.membership(points[900:]) > 0.5) == classes[900:]) > 0.9
