"""Logistic and softmax regression by Newton's method."""

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.kmeans import _weights
from fastml.reference.least_squares import _centre
from fastml.reference.pairwise import Floats, _floats


def logistic_regression(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float = 1.0,
    l1_ratio: float = 0.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    max_iter: int = 200,
) -> tuple[Floats, Floats]:
    """Minimise `logistic_objective`: step to the minimum of its quadratic model, or part of the way, and repeat.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,)
        The classes, numbered from 0.
    C : float
        Infinity means no penalty.
    l1_ratio : float
    sample_weight : array-like of shape (n,), optional
    fit_intercept : bool
    max_iter : int

    Returns
    -------
    coef : ndarray of shape (k, d)
        k is 1 for two classes. For more, whatever the objective leaves free sums to zero over the classes.
    intercept : ndarray of shape (k,)

    Examples
    --------
    >>> coef, intercept = logistic_regression([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> coef.round(6), intercept.round(6)
    (array([[0.958286]]), array([-1.437429]))
    """
    X, y = _floats(X), np.asarray(y, dtype=np.intp)
    weights = _weights(sample_weight, len(X))
    X, mean = _centre(X, weights, fit_intercept)
    A = np.column_stack([X, np.full(len(X), float(fit_intercept))])
    k = 1 if y.max() == 1 else y.max() + 1
    truth = np.eye(y.max() + 1)[y, -k:]
    penalised = np.tile(np.append(np.ones(X.shape[1]), 0), k) / C
    l1, l2 = l1_ratio * penalised, (1 - l1_ratio) * penalised

    def objective(W: Floats) -> float:
        return logistic_objective(X, y, W[:, :-1], W[:, -1], C=C, l1_ratio=l1_ratio, sample_weight=weights)

    W = np.zeros((k, A.shape[1]))
    for _ in range(max_iter):
        P = logistic_probabilities(X, W[:, :-1], W[:, -1])[:, -k:]
        gradient = ((P - truth).T * weights @ A).ravel() + l2 * W.ravel()
        blocks = [[A.T * (weights * P[:, i] * ((i == j) - P[:, j])) @ A for j in range(k)] for i in range(k)]
        hessian = np.block(blocks) + np.diag(l2)
        step = _descend(hessian, gradient, W.ravel(), l1) if l1.any() else _solve(hessian, -gradient)
        allowed, share = objective(W) * (1 + 1e-13), 1.0  # the last steps gain less than the sum's rounding
        while share > 1e-12 and objective(W + share * step.reshape(W.shape)) > allowed:
            share /= 2
        W += share * step.reshape(W.shape)
        if step @ hessian @ step <= 1e-22 * weights.sum():
            break
    coef, intercept = W[:, :-1], W[:, -1] - W[:, :-1] @ mean if fit_intercept else np.zeros(k)
    if k == 1:
        return coef, intercept
    if not l1.any():
        coef = coef - coef.mean(axis=0)
    return coef, intercept - intercept.mean()


def logistic_objective(
    X: ArrayLike,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike,
    *,
    C: float = 1.0,
    l1_ratio: float = 0.0,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute C * sum(weight * loss) + (1 - l1_ratio) / 2 * |coef|² + l1_ratio * |coef|₁, or if C is infinite, the sum.

    Examples
    --------
    >>> round(logistic_objective([[0], [0]], [0, 1], [[2]], [0], C=10), 4)  # 20 ln 2 + 2
    15.8629
    """
    logs, coef = _log_probabilities(X, coef, intercept), _floats(coef)
    loss = -_weights(sample_weight, len(logs)) @ logs[np.arange(len(logs)), np.asarray(y, dtype=np.intp)]
    penalty = (1 - l1_ratio) / 2 * np.sum(coef**2) + l1_ratio * np.abs(coef).sum()
    return float(loss if np.isinf(C) else C * loss + penalty)


def logistic_probabilities(X: ArrayLike, coef: ArrayLike, intercept: ArrayLike) -> Floats:
    """Compute each class's probability for each row. A single row of coef scores class 1 against class 0.

    Examples
    --------
    >>> logistic_probabilities([[1]], [[np.log(3)]], [0])
    array([[0.25, 0.75]])
    """
    return np.exp(_log_probabilities(X, coef, intercept))


def _log_probabilities(X: ArrayLike, coef: ArrayLike, intercept: ArrayLike) -> Floats:
    scores = _floats(X) @ _floats(coef).T + _floats(intercept)
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    scores -= scores.max(axis=1, keepdims=True)
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)


def _solve(hessian: Floats, right: Floats) -> Floats:
    """Solve a system that may be singular, scaled to a unit diagonal so that the columns' units do not matter."""
    scales = np.sqrt(np.where(np.diag(hessian) > 0, np.diag(hessian), 1))
    return np.linalg.lstsq(hessian / np.outer(scales, scales), right / scales, rcond=1e-13)[0] / scales


def _descend(hessian: Floats, gradient: Floats, w: Floats, l1: Floats, sweeps: int = 20) -> Floats:
    """Find the step that lowers the quadratic model plus the L1 penalty, one coordinate at a time."""
    step = np.zeros(len(w))
    for j in np.tile(np.flatnonzero(np.diag(hessian)), sweeps):
        free = w[j] + step[j] - (gradient[j] + hessian[j] @ step) / hessian[j, j]
        step[j] = np.sign(free) * max(abs(free) - l1[j] / hessian[j, j], 0) - w[j]
    return step
