"""Probabilities from decision values: a sigmoid for each pair of classes, then one distribution that suits them all."""

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, _floats


def platt_sigmoid(
    decisions: ArrayLike, positive: ArrayLike, sample_weight: ArrayLike | None = None
) -> tuple[float, float]:
    """Fit `P(positive) = 1 / (1 + exp(A * decision + B))` by Newton's method.

    The targets are Platt's (1999): 1 and 0, each moved inward as if its class had one more row of either kind. So the
    optimum is finite even where the decisions separate the classes.

    Parameters
    ----------
    decisions : array-like of shape (n,)
    positive : array-like of bool, of shape (n,)
    sample_weight : array-like of shape (n,), optional
        Counts as copies.

    Returns
    -------
    A, B : float

    Examples
    --------
    >>> A, B = platt_sigmoid([-1, -1, 1, 1], [False, False, True, True])
    >>> platt_probability([-1, 0, 1], A, B).round(6)
    array([0.25, 0.5 , 0.75])
    """
    decisions, positive = np.asarray(decisions, dtype=np.float64), np.asarray(positive, dtype=bool)
    weights = _weights(sample_weight, len(decisions))
    targets = np.where(positive, 1 - 1 / (weights[positive].sum() + 2), 1 / (weights[~positive].sum() + 2))
    design = np.column_stack([decisions, np.ones(len(decisions))])

    def loss(line: Floats) -> float:
        exponents = design @ line
        return float(weights @ (targets * np.logaddexp(0, exponents) + (1 - targets) * np.logaddexp(0, -exponents)))

    line = np.zeros(2)
    for _ in range(100):
        fitted = platt_probability(decisions, *line)
        hessian = design.T * (weights * fitted * (1 - fitted)) @ design
        step = np.linalg.lstsq(hessian, design.T @ (weights * (fitted - targets)))[0]  # singular if all are equal
        while loss(line + step) > loss(line) * (1 + 1e-12):
            step /= 2
        line += step
        if np.abs(design @ step).max() < 1e-12:
            break
    return float(line[0]), float(line[1])


def platt_probability(decisions: ArrayLike, A: ArrayLike, B: ArrayLike) -> Floats:
    """Compute `1 / (1 + exp(A * decisions + B))` without overflow."""
    return np.exp(-np.logaddexp(0, np.multiply(A, decisions, dtype=np.float64) + np.asarray(B)))


def couple_pairs(pairwise: ArrayLike, n_classes: int) -> Floats:
    """Find the distribution p that minimises the sum over pairs of `(r[j, i] * p[i] - r[i, j] * p[j]) ** 2`.

    This is the second method of Wu, Lin and Weng (2004). `r[i, j]` is the probability of class i, given i or j.

    Parameters
    ----------
    pairwise : array-like of shape (n, n_classes * (n_classes - 1) / 2)
        r for the pairs (0, 1), (0, 2), ..., (1, 2), ...
    n_classes : int

    Returns
    -------
    ndarray of shape (n, n_classes)

    Examples
    --------
    >>> couple_pairs([[5 / 8, 5 / 7, 3 / 5]], 3)
    array([[0.5, 0.3, 0.2]])
    """
    pairwise, k = _floats(pairwise), n_classes
    first, second = np.triu_indices(k, 1)
    r = np.zeros((len(pairwise), k, k))
    r[:, first, second], r[:, second, first] = pairwise, 1 - pairwise
    system = np.ones((len(r), k + 1, k + 1))  # the border makes p sum to one
    system[:, :k, :k] = np.eye(k) * np.square(r).sum(axis=1, keepdims=True) - r * r.transpose(0, 2, 1)
    system[:, k, k] = 0
    return np.linalg.solve(system, np.eye(k + 1)[k])[:, :k].astype(np.float64)
