"""The neural network among the downstream learners."""

from typing import Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

_HIDDEN, _PENALTY = 100, 1e-4
_BATCH_ROWS, _RATE, _BETAS, _EPSILON = 200, 1e-3, (0.9, 0.999), 1e-8
_MANY_ROWS, _MOST_SCALE = 10_000, 3  # with more rows, batches grow
_MAX_EPOCHS, _PATIENCE, _LEAST_GAIN = 200, 5, 3e-4

Inputs: TypeAlias = np.ndarray | csr_array


class Mlp(ClassifierMixin, BaseEstimator):
    """A neural network that stops when its loss on a tenth of the rows no longer falls.

    scikit-learn's own stops by accuracy, which is flat where the outcome is rare. It then keeps
    its first, random weights, whose gaps say nothing about the table.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, inputs: Inputs, labels: np.ndarray) -> Self:
        self.classes_, labels = np.unique(np.asarray(labels), return_inverse=True)
        order = np.random.default_rng(self.seed).permutation(len(labels))
        watched, trained = np.split(order, [len(order) // 10 + 1])
        losses = [np.inf]
        # A large table takes larger steps, which learn as well in less time.
        scale = float(np.clip(len(labels) / _MANY_ROWS, 1, _MOST_SCALE))
        network = Network(inputs.shape[1], np.random.RandomState(self.seed), _RATE * scale**0.5)
        while len(losses) <= _MAX_EPOCHS:
            network.train(inputs, labels, trained, round(_BATCH_ROWS * scale))
            right = abs(1 - labels[watched] - network.probabilities(inputs[watched]))
            losses.append(-np.log(right + 1e-7).mean())
            if losses[-1] == min(losses):
                best = network.weights.copy()
            if min(losses[:-_PATIENCE], default=np.inf) - min(losses) < _LEAST_GAIN:
                break
        network.weights[:], self._network = best, network
        return self

    def predict_proba(self, inputs: Inputs) -> np.ndarray:
        scores = self._network.probabilities(inputs)
        return np.column_stack([1 - scores, scores])


class Network:
    """scikit-learn's default `MLPClassifier`, step for step, without the costs of its generality.

    Attributes:
        weights: All of them in one array, so that Adam needs few calls.
    """

    def __init__(self, n_features: int, random: np.random.RandomState, rate: float) -> None:
        self._random, self._rate, self._n_steps = random, rate, 0
        shapes = (n_features, _HIDDEN), (_HIDDEN, 1)
        layers = [
            random.uniform(-1, 1, (n_in + 1) * n_out) * np.sqrt(6 / (n_in + n_out))
            for n_in, n_out in shapes
        ]
        self.weights = np.concatenate(layers, dtype=np.float32)
        self._gradient, self._mean, self._square = np.zeros((3, len(self.weights)), np.float32)

    def train(self, inputs: Inputs, labels: np.ndarray, rows: np.ndarray, batch_rows: int) -> None:
        """Take one pass over these rows, in a new order."""
        rows = self._random.permutation(rows)
        for start in range(0, len(rows), batch_rows):
            batch = rows[start : start + batch_rows]
            self._differentiate(inputs[batch], labels[batch].astype(np.float32))
            self._descend()

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """Return each row's probability of the second class."""
        return self._forward(inputs)[1]

    def _forward(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        first, biases, second, bias = _layers(self.weights)
        hidden = inputs @ first
        hidden += biases
        np.maximum(hidden, np.zeros_like(biases), out=hidden)
        return hidden, expit(hidden @ second + bias)

    def _differentiate(self, inputs: Inputs, labels: np.ndarray) -> None:
        first, _, second, _ = _layers(self.weights)
        of_first, of_biases, of_second, of_bias = _layers(self._gradient)
        hidden, scores = self._forward(inputs)
        errors, penalty = (scores - labels) / len(labels), _PENALTY / len(labels)
        is_active = (hidden > 0).astype(np.float32)
        of_biases[:] = errors @ is_active * second
        of_first[:] = inputs.T @ (is_active * errors[:, None]) * second + penalty * first
        of_second[:] = errors @ hidden + penalty * second
        of_bias[:] = errors.sum()

    def _descend(self) -> None:
        self._n_steps += 1
        self._mean += (1 - _BETAS[0]) * (self._gradient - self._mean)
        self._square += (1 - _BETAS[1]) * (self._gradient**2 - self._square)
        of_mean, of_square = (1 - beta**self._n_steps for beta in _BETAS)
        rate = self._rate * of_square**0.5 / of_mean
        self.weights -= rate * self._mean / (np.sqrt(self._square) + _EPSILON)


def _layers(weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return views of the hidden layer's weights and biases, and of the output's."""
    hidden = weights[: -_HIDDEN - 1].reshape(-1, _HIDDEN)
    return hidden[:-1], hidden[-1], weights[-_HIDDEN - 1 : -1], weights[-1:]
