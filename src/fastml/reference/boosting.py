"""Gradient boosting: one loop, around exact trees or binned ones."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.binning import bin_categories, bin_numbers
from fastml.reference.cart import BinaryTree, cart, cart_apply, cart_predict
from fastml.reference.criteria import Mask
from fastml.reference.histograms import Limits, binned_tree
from fastml.reference.kmeans import _weights
from fastml.reference.losses import LOSSES, Binomial, Loss, Multinomial, Pinball
from fastml.reference.pairwise import Floats, _floats
from fastml.reference.quantiles import interpolated_quantile

_LONGEST_STEP = 10.0  # in log-odds
_MIN_HESSIAN = 1e-3


class Boosted(NamedTuple):
    """The starting scores; each round's trees, whose leaves are already shrunk; and the mean loss after each round."""

    start: Floats
    rounds: list[list[BinaryTree]]
    losses: Floats


def gradient_boosting(
    X: ArrayLike,
    y: ArrayLike,
    loss: str = "squared_error",
    n_estimators: int = 100,
    *,
    learning_rate: float = 0.1,
    alpha: float = 0.9,
    sample_weight: ArrayLike | None = None,
    max_depth: int | None = 3,
    **growth: Any,
) -> Boosted:
    """Fit a CART tree to the gradients, then give each leaf a Newton step or a quantile of its residuals.

    Parameters
    ----------
    X, y, sample_weight, max_depth, **growth
        As in `cart`.
    loss, n_estimators, learning_rate, alpha
        As in scikit-learn. "log_loss" and "exponential" take y as labels.

    Returns
    -------
    Boosted

    Examples
    --------
    >>> gradient_boosting([[0], [1]], [0, 8], n_estimators=3, learning_rate=0.5).losses
    array([4.  , 1.  , 0.25])
    """
    X, targets, weights, judge = _problem(X, y, sample_weight, loss, alpha)
    n_trees = targets.shape[1]
    damping = (n_trees - 1) / n_trees or 1  # the scores of several classes all move at once

    def grow(gradients: Floats, hessians: Floats, residuals: Floats) -> BinaryTree:
        tree = cart(X, -gradients, "squared_error", sample_weight=weights, max_depth=max_depth, **growth)
        for leaf, rows in _leaves(tree, X):
            if isinstance(judge, Pinball):
                tree.value[leaf] = judge.step(residuals[rows], weights[rows])
            else:
                curvature = weights[rows] @ hessians[rows]
                tree.value[leaf] = -damping * (weights[rows] @ gradients[rows]) / curvature if curvature else 0
        return tree

    return _boost(X, targets, weights, judge, grow, n_estimators, learning_rate)


def binned_boosting(
    X: ArrayLike,
    y: ArrayLike,
    loss: str = "squared_error",
    max_iter: int = 100,
    *,
    learning_rate: float = 0.1,
    quantile: float = 0.5,
    max_bins: int = 255,
    categorical: Sequence[int] = (),
    sample_weight: ArrayLike | None = None,
    **limits: Any,
) -> Boosted:
    """Bin the columns once, then grow each tree on the gradients and the hessians.

    Parameters
    ----------
    X, y, categorical, sample_weight
        As in `cart`.
    loss, max_iter, learning_rate, quantile, max_bins
        As in scikit-learn. "log_loss" takes y as labels.
    **limits
        Its `max_leaf_nodes`, `max_depth`, `min_samples_leaf`, `l2_regularization`, and `monotonic_cst` and
        `interaction_cst` as lists.

    Returns
    -------
    Boosted

    Examples
    --------
    >>> binned_boosting(np.arange(60)[:, None], np.arange(60), max_iter=1, max_bins=2).rounds[0][0].threshold
    array([29.5, -2. , -2. ])
    """
    X, targets, weights, judge = _problem(X, y, sample_weight, loss, quantile)
    columns = [(bin_categories if j in categorical else bin_numbers)(x, weights, max_bins) for j, x in enumerate(X.T)]
    rules = Limits(_MIN_HESSIAN * min(1.0, float(weights.mean())), **limits)

    def grow(gradients: Floats, hessians: Floats, residuals: Floats) -> BinaryTree:
        tree = binned_tree(columns, weights * gradients, weights * hessians, rules)
        if isinstance(judge, Pinball):
            for leaf, rows in _leaves(tree, X):
                tree.value[leaf] = interpolated_quantile(residuals[rows], weights[rows], judge.share)
        longest = _LONGEST_STEP / learning_rate if loss == "log_loss" else np.inf
        return tree._replace(value=tree.value.clip(-longest, longest))

    return _boost(X, targets, weights, judge, grow, max_iter, learning_rate)


def boosting_scores(model: Boosted, X: ArrayLike) -> Floats:
    """Add up the start and the trees: a classifier's decision function, or a prediction before any inverse link.

    Parameters
    ----------
    model : Boosted
    X : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m,), or (m, n_classes) for more than two classes

    Examples
    --------
    >>> boosting_scores(gradient_boosting([[0], [1]], [0, 8], n_estimators=2, learning_rate=0.5), [[0], [5]])
    array([1., 7.])
    """
    scores = model.start + sum(_steps(trees, X) for trees in model.rounds)
    return scores[:, 0] if len(model.start) == 1 else scores


def _problem(
    X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, name: str, share: float
) -> tuple[Floats, Floats, Floats, Loss]:
    """Return the rows that have weight, their targets with a column for each tree, their weights, and the loss."""
    targets, kind, weights = np.asarray(y)[:, None], LOSSES[name], _weights(sample_weight, len(_floats(X)))
    if issubclass(kind, Binomial):
        targets = targets == np.unique(targets)
        targets, kind = (targets[:, 1:], kind) if targets.shape[1] == 2 else (targets, Multinomial)
    return _floats(X)[weights > 0], _floats(targets)[weights > 0], weights[weights > 0], kind(share)


def _boost(
    X: Floats, y: Floats, weights: Floats, loss: Loss, grow: Callable[..., BinaryTree], n_rounds: int, rate: float
) -> Boosted:
    start, rounds, losses = loss.start(y, weights), [], []
    scores = np.tile(start, (len(y), 1))
    for _ in range(n_rounds):
        loss.adapt(y, scores, weights)
        gradients, hessians = loss.derivatives(y, scores)
        trees = map(grow, gradients.T, hessians.T, (y - scores).T)
        rounds.append([tree._replace(value=rate * tree.value) for tree in trees])
        scores = scores + _steps(rounds[-1], X)
        losses.append(np.average(loss.values(y, scores).ravel(), weights=weights))
    return Boosted(start, rounds, np.array(losses))


def _steps(trees: list[BinaryTree], X: ArrayLike) -> Floats:
    return np.column_stack([cart_predict(tree, X) for tree in trees])


def _leaves(tree: BinaryTree, X: Floats) -> Iterator[tuple[int, Mask]]:
    reached = cart_apply(tree, X)
    return ((leaf, reached == leaf) for leaf in np.unique(reached))
