"""The paper's classifier: one hidden layer of 2n + 1 units, trained on cross-entropy."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from index.learning.scaling import Matrix

_WEIGHT_DECAY = 3.0
_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Network:
    """With two classes, two normalised outputs are one logistic output and its complement."""

    hidden_weights: Matrix
    hidden_bias: Matrix
    output_weights: Matrix
    output_bias: float

    @classmethod
    def fit(cls, standard: Matrix, classes: NDArray[np.intp]) -> "Network":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        network = MLPClassifier(
            (2 * standard.shape[1] + 1,),
            activation="tanh",
            solver="lbfgs",
            alpha=_WEIGHT_DECAY,
            max_iter=_ITERATIONS,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(standard.astype(np.float32), classes)
        (hidden, output), (hidden_bias, output_bias) = network.coefs_, network.intercepts_
        return cls(
            hidden.astype(np.float32),
            hidden_bias.astype(np.float32),
            output[:, 0].astype(np.float32),
            float(output_bias[0]),
        )

    def membership(self, standard: Matrix) -> Matrix:
        """Each row's membership of class 1."""
        hidden = np.tanh(standard @ self.hidden_weights + self.hidden_bias)
        return (1 + np.tanh((hidden @ self.output_weights + self.output_bias) / 2)) / 2
