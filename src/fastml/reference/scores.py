"""Scores of classifiers and regressors, each from its definition. In a ranking, a true `y_true` marks a positive."""

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats


def confusion_matrix(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Floats:
    """The weight of the rows that are of class i and called j, over the sorted labels of both arguments.

    Examples
    --------
    >>> confusion_matrix(["a", "a", "b"], ["a", "b", "b"])
    array([[1., 1.],
           [0., 1.]])
    """
    labels = np.union1d(y_true, y_pred)
    true, called = (np.asarray(y)[:, None] == labels for y in (y_true, y_pred))
    return true.T * _weights(sample_weight, len(true)) @ called


def precision_recall_fscore(
    y_true: ArrayLike, y_pred: ArrayLike, *, beta: float = 1.0, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """The three scores of each class, in sorted order. 0 / 0 is 0."""
    matrix = confusion_matrix(y_true, y_pred, sample_weight=sample_weight)
    hits, called, true = matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1)
    return _share(hits, called), _share(hits, true), _share((1 + beta**2) * hits, beta**2 * true + called)


def roc_curve(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """The false and true positive rates of "score >= threshold", and the thresholds: infinity, then falling scores."""
    false, true, thresholds = _accepted(y_true, y_score, sample_weight)
    return np.append(0, false / false[-1]), np.append(0, true / true[-1]), np.append(np.inf, thresholds)


def roc_auc_score(y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The chance that a positive scores more than a negative, with a tie counting half.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [1, 2, 2, 3])
    0.875
    """
    positive, scores = np.asarray(y_true, dtype=bool), np.asarray(y_score)
    weights = _weights(sample_weight, len(scores))
    ours, theirs = scores[positive, None], scores[~positive]
    wins = (ours > theirs) + 0.5 * (ours == theirs)
    return float(np.average(wins, weights=np.outer(weights[positive], weights[~positive])))


def precision_recall_curve(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """The precision and recall of "score >= threshold", ending in (1, 0), and the rising thresholds."""
    false, true, thresholds = (values[::-1] for values in _accepted(y_true, y_score, sample_weight))
    return np.append(true / (true + false), 1), np.append(true / true[0], 0), thresholds


def average_precision_score(y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The precision at each threshold, weighted by the recall that the threshold adds."""
    precision, recall, _ = precision_recall_curve(y_true, y_score, sample_weight=sample_weight)
    return float(-np.diff(recall) @ precision[:-1])


def log_loss(y_true: ArrayLike, y_proba: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean of -log P(true class), where `y_true` numbers the columns. P is kept an epsilon away from 0 and 1."""
    y_proba = np.asarray(y_proba)
    eps = float(np.finfo(y_proba.dtype).eps)
    chances = y_proba[np.arange(len(y_proba)), np.asarray(y_true)].astype(np.float64)
    return float(_mean(-np.log(chances.clip(eps, 1 - eps)), sample_weight))


def mean_squared_error(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Floats:
    """One value for each output."""
    return _mean(np.subtract(y_true, y_pred, dtype=np.float64) ** 2, sample_weight)


def mean_absolute_error(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Floats:
    """One value for each output."""
    return _mean(np.abs(np.subtract(y_true, y_pred, dtype=np.float64)), sample_weight)


def r2_score(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Floats:
    """The share of each output's variance that the predictions explain.

    Examples
    --------
    >>> float(r2_score([0, 4], [1, 3]))
    0.75
    """
    y_true = np.asarray(y_true, dtype=np.float64)
    moved = y_true - y_true[_weights(sample_weight, len(y_true)).argmax()]  # so that an offset costs no digits
    variance = _mean((moved - _mean(moved, sample_weight)) ** 2, sample_weight)
    return 1 - mean_squared_error(y_true, y_pred, sample_weight=sample_weight) / variance


def _share(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, 1)


def _mean(values: Floats, sample_weight: ArrayLike | None) -> Floats:
    weights = _weights(sample_weight, len(values))
    return weights @ values / weights.sum()


def _accepted(y_true: ArrayLike, y_score: ArrayLike, sample_weight: ArrayLike | None) -> tuple[Floats, Floats, Floats]:
    """The weight of the negatives and of the positives that reach each distinct score, and those scores, falling."""
    positive, scores = np.asarray(y_true, dtype=bool), np.asarray(y_score)
    weights = _weights(sample_weight, len(scores))
    thresholds = np.unique(scores[weights > 0])[::-1]
    reached = scores >= thresholds[:, None]
    return reached @ (weights * ~positive), reached @ (weights * positive), thresholds
