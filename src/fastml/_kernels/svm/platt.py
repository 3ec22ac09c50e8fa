"""Probabilities from decision values: Platt's sigmoid for each pair of classes, coupled as by Wu, Lin and Weng."""

import numpy as np
from scipy.special import expit

from fastml._kernels.svm.machines import Trainer, pair_table

N_FOLDS = 5
LEAST_PROBABILITY = 1e-7


def _held_out_decisions(
    trainer: Trainer, order: np.ndarray, labels: np.ndarray, n_classes: int, folds: np.ndarray
) -> np.ndarray:
    """(n_rows, n_classes): each row's decision value between its own class and each other."""
    found, pairs = np.empty((len(labels), n_classes)), pair_table(n_classes)
    for fold in range(N_FOLDS):
        fitted, held = trainer.classify(order[folds[order] != fold], labels, n_classes), np.flatnonzero(folds == fold)
        for start in range(0, len(held), size := fitted.machine.chunk_rows()):
            rows = held[start : start + size]
            decisions = fitted.machine.decisions(trainer.X[rows], fitted.intercepts)
            found[rows] = np.take_along_axis(decisions, pairs[labels[rows]], axis=1)
    return found


def _fit_sigmoid(values: np.ndarray, is_first: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A and B of `1 / (1 + exp(A * value + B))`, by Newton's method, on targets drawn in as by one more row of each."""
    n_first, n_second = (
        max(weights[side].sum(), side.sum()) for side in (is_first, ~is_first)
    )  # weights may be shares
    targets, scale = np.where(is_first, (n_first + 1) / (n_first + 2), 1 / (n_second + 2)), np.abs(values).max() or 1.0
    design, point = (
        np.stack([values / scale, np.ones(len(values))]),
        np.array([0, np.log((n_second + 1) / (n_first + 1))]),
    )

    def loss(at: np.ndarray) -> float:
        powers = at[0] * design[0] + at[1]
        return (weights * (targets * powers + np.logaddexp(0, -powers))).sum()

    least = loss(point)
    for _ in range(100):
        shares = expit(-point[0] * design[0] - point[1])
        slope = np.einsum("in,n->i", design, weights * (targets - shares))
        bend = np.einsum("in,jn->ij", design, design * (weights * shares * (1 - shares)))
        step = -np.linalg.solve(bend + 1e-12 * weights.sum() * np.eye(2), slope)
        while (promised := -slope @ step) > 1e-12 * least and (value := loss(point + step)) > least - 1e-4 * promised:
            step /= 2
        if not promised > 1e-12 * least:
            break
        point, least = point + step, value
    return point / [scale, 1]


def fit_sigmoids(
    trainer: Trainer, order: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None,
    random: np.random.RandomState,
) -> np.ndarray:  # fmt: skip
    """(2, n_pairs): A and B, from cross-validation. Every class is spread evenly over the folds."""
    shuffled, folds = random.permutation(len(labels)), np.empty(len(labels), np.int8)
    folds[shuffled[labels[shuffled].argsort(kind="stable")]] = np.arange(len(labels)) % N_FOLDS
    found = _held_out_decisions(trainer, order, labels, n_classes, folds)
    members, sigmoids = np.split(order, labels[order].searchsorted(np.arange(1, n_classes))), []
    for first, second in zip(*np.triu_indices(n_classes, 1), strict=True):
        rows = np.concatenate((members[first], members[second]))
        if len(members[first]) and len(members[second]):
            is_first = labels[rows] == first
            values = found[rows, np.where(is_first, second, first)]
            sigmoids.append(_fit_sigmoid(values, is_first, np.ones(len(rows)) if weights is None else weights[rows]))
        else:  # the decision value is 1 or -1, for the class that has rows
            sigmoids.append(np.array([np.log(LEAST_PROBABILITY), 0.0]))
    return np.array(sigmoids).T.copy()


def probabilities(decisions: np.ndarray, slopes: np.ndarray, offsets: np.ndarray, n_classes: int) -> np.ndarray:
    """Those that add up to 1 and best fit `wins[j, i] * p[i] = wins[i, j] * p[j]` for all pairs."""
    shares = expit(-decisions * slopes - offsets).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if n_classes == 2:
        return np.concatenate((shares, 1 - shares), axis=1)
    wins, (first, second) = np.zeros((len(shares), n_classes, n_classes)), np.triu_indices(n_classes, 1)
    wins[:, first, second], wins[:, second, first] = shares, 1 - shares
    system, each = 1 - wins * wins.transpose(0, 2, 1), np.arange(n_classes)  # the 1 changes only the solution's scale
    system[:, each, each] += np.einsum("nji,nji->ni", wins, wins)
    found = np.linalg.solve(system, np.ones((n_classes, 1)))[:, :, 0].clip(LEAST_PROBABILITY**2)
    return found / found.sum(axis=1, keepdims=True)
