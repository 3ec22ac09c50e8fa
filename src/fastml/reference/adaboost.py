"""AdaBoost on CART trees: SAMME for classes and R2 for numbers. Row weights are kept as logarithms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp, softmax

from fastml.reference.cart import BinaryTree, cart, cart_predict
from fastml.reference.criteria import ROUNDING
from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, _floats

_R2_LOSSES: dict[str, Callable[[Floats], Floats]] = {
    "linear": np.positive,
    "square": np.square,
    "exponential": lambda share: -np.expm1(-share),
}


class Committee(NamedTuple):
    """The trees that were kept, with the weighted error and the vote of each."""

    trees: list[BinaryTree]
    errors: Floats
    votes: Floats


def adaboost_samme(
    X: ArrayLike,
    y: ArrayLike,
    n_estimators: int = 50,
    *,
    learning_rate: float = 1.0,
    sample_weight: ArrayLike | None = None,
    max_depth: int = 1,
    **growth: Any,
) -> Committee:
    """Fit each tree to weights that stress the rows on which the earlier trees failed.

    A perfect tree ends the run with a vote of 1. So does a first tree that is no better than chance; a later one is
    dropped. `cart` takes gains within 1e-12 of the total weight as tied, so lighter rows cannot decide a split.

    Parameters
    ----------
    X, y, sample_weight, max_depth, **growth
        As in `cart`.
    n_estimators, learning_rate
        As in scikit-learn.

    Returns
    -------
    Committee

    Examples
    --------
    >>> 1 / adaboost_samme(np.arange(6)[:, None], [0, 0, 1, 0, 1, 1], 2).errors
    array([ 6., 10.])
    """
    y, log_weights = np.asarray(y), _logarithms(sample_weight, len(_floats(X)))
    rivals, rounds = len(np.unique(y)) - 1, list[tuple[BinaryTree, float, float]]()
    for _ in range(n_estimators):
        weights = softmax(log_weights)
        tree = cart(X, y, sample_weight=weights, max_depth=max_depth, **growth)
        wrong = (cart_predict(tree, X) != y) & np.isfinite(log_weights)
        error = weights[wrong].sum()
        if not wrong.any() or error >= rivals / (rivals + 1) - ROUNDING:
            rounds += [] if rounds and wrong.any() else [(tree, error, 1.0)]
            break
        vote = learning_rate * (logsumexp(log_weights[~wrong]) - logsumexp(log_weights[wrong]) + np.log(rivals))
        rounds.append((tree, error, vote))
        log_weights = log_weights + vote * wrong
    return _committee(rounds)


def adaboost_r2(
    X: ArrayLike,
    y: ArrayLike,
    n_estimators: int = 50,
    *,
    learning_rate: float = 1.0,
    loss: str = "linear",
    sample_weight: ArrayLike | None = None,
    random_state: int = 0,
    max_depth: int = 3,
    **growth: Any,
) -> Committee:
    """Fit each tree to rows drawn by weight, then lighten the rows that it predicts well. It ends as SAMME does.

    Parameters
    ----------
    X, y, sample_weight, max_depth, **growth
        As in `cart`.
    n_estimators, learning_rate, loss, random_state
        As in scikit-learn, whose draws these are.

    Returns
    -------
    Committee

    Examples
    --------
    >>> adaboost_r2(np.arange(40)[:, None] // 20, np.arange(40) // 20).votes
    array([1.])
    """
    log_weights = _logarithms(sample_weight, len(_floats(X)))
    X, y, log_weights = (array[np.isfinite(log_weights)] for array in (_floats(X), _floats(y), log_weights))
    random, rounds = np.random.RandomState(random_state), list[tuple[BinaryTree, float, float]]()
    for _ in range(n_estimators):
        weights = softmax(log_weights)
        random.randint(2**31 - 1)  # scikit-learn spends one draw on the tree's seed
        rows = random.choice(len(y), len(y), p=weights)
        tree = cart(X[rows], y[rows], "squared_error", max_depth=max_depth, **growth)
        misses = np.abs(cart_predict(tree, X) - y)
        losses = _R2_LOSSES[loss](misses / (misses.max() or 1))
        error = weights @ losses
        if not 0 < error < 0.5:
            rounds += [] if rounds and error else [(tree, error, 1.0)]
            break
        vote = learning_rate * np.log((1 - error) / error)
        rounds.append((tree, error, vote))
        log_weights = log_weights - vote * (1 - losses)
    return _committee(rounds)


def adaboost_predict(committee: Committee, X: ArrayLike) -> NDArray:
    """Give each row the first of the classes with most votes, or the lower weighted median of the trees' numbers.

    Parameters
    ----------
    committee : Committee
    X : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m,)

    Examples
    --------
    >>> adaboost_predict(adaboost_samme(np.arange(6)[:, None], [0, 0, 1, 0, 1, 1], 3), [[2], [3]])
    array([1, 0])
    """
    answers = np.column_stack([cart_predict(tree, X) for tree in committee.trees])
    if committee.trees[0].classes:
        classes = committee.trees[0].classes[0]
        return classes[np.argmax([(answers == label) @ committee.votes for label in classes], axis=0)]
    votes = np.cumsum(committee.votes[answers.argsort(axis=1)], axis=1)
    return np.sort(answers, axis=1)[np.arange(len(answers)), np.argmax(votes >= votes[:, -1:] / 2, axis=1)]


def _logarithms(sample_weight: ArrayLike | None, n: int) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(_weights(sample_weight, n))


def _committee(rounds: list[tuple[BinaryTree, float, float]]) -> Committee:
    trees, errors, votes = zip(*rounds, strict=True)
    return Committee(list(trees), np.array(errors), np.array(votes))
