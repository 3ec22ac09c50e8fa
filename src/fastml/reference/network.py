"""Multilayer perceptrons: the forward pass, the loss, backpropagation, and descent by momentum or Adam."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_softmax, softmax, xlogy

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda z: z,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "exp": np.exp,
    "softmax": lambda z: softmax(z, axis=1),
}
# In terms of the function's value, not of its argument.
_SLOPES: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.ones_like,
    "logistic": lambda a: a * (1 - a),
    "tanh": lambda a: 1 - a**2,
    "relu": np.sign,
}
# Of the last layer's sums z. With each, the slope in z is the output minus the target.
_LOSSES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "identity": lambda z, y: (z - y) ** 2 / 2,
    "exp": lambda z, y: xlogy(y, y) - y * z - y + np.exp(z),
    "logistic": lambda z, y: np.logaddexp(0, z) - y * z,
    "softmax": lambda z, y: -y * log_softmax(z, axis=1),
}


class Network(NamedTuple):
    """Layer i maps a to `a @ coefs[i] + intercepts[i]`, then applies `activation` or, if it is the last, `output`.

    The output decides the loss: half the squared error for "identity", half the Poisson deviance for "exp", and the
    cross-entropy for "logistic" and "softmax".
    """

    coefs: Sequence[Floats]
    intercepts: Sequence[Floats]
    activation: str = "relu"
    output: str = "identity"


def network_output(network: Network, X: ArrayLike) -> Floats:
    """The values of the last layer, of shape (n, outputs).

    Examples
    --------
    >>> absolute = Network([np.array([[1.0, -1.0]]), np.ones((2, 1))], [np.zeros(2), np.zeros(1)])
    >>> network_output(absolute, [[-3], [2]]).ravel()
    array([3., 2.])
    """
    return _FUNCTIONS[network.output](_forward(network, X)[-1])


def network_loss(
    network: Network, X: ArrayLike, Y: ArrayLike, *, sample_weight: ArrayLike | None = None, alpha: float = 1e-4
) -> float:
    """The rows' weighted losses plus `alpha / 2` times the squared coefs, over the total weight.

    Y has shape (n, outputs), with classes as indicators. A row's loss is summed over the outputs, so that its gradient
    is what training follows. The loss that scikit-learn reports for squared error is a mean over them instead.
    """
    sums = _forward(network, X)[-1]
    weights = _weights(sample_weight, len(sums))
    losses = _LOSSES[network.output](sums, np.asarray(Y, dtype=np.float64)).sum(axis=1)
    penalty = sum(np.square(coef, dtype=np.float64).sum() for coef in network.coefs)
    return float((weights @ losses + alpha / 2 * penalty) / weights.sum())


def network_gradient(
    network: Network, X: ArrayLike, Y: ArrayLike, *, sample_weight: ArrayLike | None = None, alpha: float = 1e-4
) -> list[Floats]:
    """The slopes of `network_loss` by backpropagation: in each of the coefs, then in each of the intercepts."""
    *inputs, sums = _forward(network, X)
    weights = _weights(sample_weight, len(sums))
    errors = (_FUNCTIONS[network.output](sums) - np.asarray(Y)) * weights[:, None]
    coefs, intercepts = [], []
    for values, coef in zip(inputs[::-1], network.coefs[::-1], strict=True):
        coefs.append((values.T @ errors + alpha * coef.astype(np.float64)) / weights.sum())
        intercepts.append(errors.sum(axis=0) / weights.sum())
        errors = errors @ coef.T * _SLOPES[network.activation](values)
    return [*coefs[::-1], *intercepts[::-1]]


def train_network(
    network: Network,
    X: ArrayLike,
    Y: ArrayLike,
    batches: Iterable[ArrayLike],
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 1e-4,
    solver: str = "adam",
    learning_rate_init: float = 1e-3,
    momentum: float = 0.9,
    nesterovs_momentum: bool = True,
    beta_1: float = 0.9,
    beta_2: float = 0.999,
    epsilon: float = 1e-8,
) -> Network:
    """Take a step of "adam" or "sgd", at a constant rate, for each batch of row numbers.

    Examples
    --------
    >>> line = Network([np.zeros((1, 1))], [np.zeros(1)])
    >>> steps = [[0, 1]] * 200
    >>> line = train_network(line, [[0], [1]], [[1], [3]], steps, alpha=0, solver="sgd", learning_rate_init=0.1)
    >>> network_output(line, [[10]]).round(2)
    array([[21.]])
    """
    X, Y, depth = np.asarray(X), np.asarray(Y), len(network.coefs)
    weights = _weights(sample_weight, len(X))
    parameters = [np.array(values, dtype=np.float64) for values in (*network.coefs, *network.intercepts)]
    network = network._replace(coefs=parameters[:depth], intercepts=parameters[depth:])
    means, squares = ([np.zeros_like(values) for values in parameters] for _ in range(2))
    for t, rows in enumerate(map(np.asarray, batches), start=1):
        gradient = network_gradient(network, X[rows], Y[rows], sample_weight=weights[rows], alpha=alpha)
        for values, slope, mean, square in zip(parameters, gradient, means, squares, strict=True):
            if solver == "adam":
                mean += (1 - beta_1) * (slope - mean)
                square += (1 - beta_2) * (slope**2 - square)
                step = np.sqrt(1 - beta_2**t) / (1 - beta_1**t) * mean / (np.sqrt(square) + epsilon)
            else:
                mean[:] = momentum * mean + slope
                step = momentum * mean + slope if nesterovs_momentum else mean
            values -= learning_rate_init * step
    return network


def _forward(network: Network, X: ArrayLike) -> list[Floats]:
    """The input of each layer, then the last layer's sums."""
    layers = [np.asarray(X, dtype=np.float64)]
    for coef, intercept in zip(network.coefs[:-1], network.intercepts[:-1], strict=True):
        layers.append(_FUNCTIONS[network.activation](layers[-1] @ coef + intercept))
    return [*layers, layers[-1] @ network.coefs[-1] + network.intercepts[-1]]
