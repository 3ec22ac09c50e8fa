"""Bagged CART trees, on rows and columns that the caller has drawn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.cart import BinaryTree, cart, cart_apply
from fastml.reference.pairwise import Floats, Indices, _floats


class Forest(NamedTuple):
    """The trees; how often each drew each row; and the columns that each saw."""

    trees: list[BinaryTree]
    counts: Floats
    columns: list[Indices]


def bagged_trees(
    X: ArrayLike,
    y: ArrayLike,
    counts: ArrayLike,
    criterion: str = "gini",
    *,
    columns: Sequence[ArrayLike] | None = None,
    categorical: Sequence[int] = (),
    **growth: Any,
) -> Forest:
    """Grow a tree on each sample.

    Parameters
    ----------
    X, y, criterion, categorical, **growth
        As in `cart`.
    counts : array-like of shape (n_trees, n)
        The weight of each row in each tree.
    columns : sequence of arrays of int, optional
        The columns of each tree, in its order. By default all.

    Returns
    -------
    Forest

    Examples
    --------
    >>> [float(tree.threshold[0]) for tree in bagged_trees([[0], [1], [3]], [0, 0, 1], [[2, 0, 1], [0, 2, 1]]).trees]
    [1.5, 2.0]
    """
    X, counts = _floats(X), _floats(counts)
    subsets = [np.arange(X.shape[1])] * len(counts) if columns is None else [np.asarray(own) for own in columns]
    trees = []
    for weights, own in zip(counts, subsets, strict=True):
        by_category = np.flatnonzero(np.isin(own, categorical)).tolist()
        trees.append(cart(X[:, own], y, criterion, categorical=by_category, sample_weight=weights, **growth))
    return Forest(trees, counts, subsets)


def forest_average(forest: Forest, X: ArrayLike, *, out_of_bag: bool = False) -> Floats:
    """Average the values of the leaves that each row reaches.

    Parameters
    ----------
    forest : Forest
    X : array-like of shape (m, d)
    out_of_bag : bool
        X is the training rows, and each asks only the trees that did not draw it. With no such tree it gets NaN.

    Returns
    -------
    ndarray of shape (m, n_outputs, max_n_classes)
        The last axis has length 1 in a regression.

    Examples
    --------
    >>> forest = bagged_trees([[0], [1], [3]], [4, 6, 9], [[2, 0, 1], [0, 2, 1]], "squared_error")
    >>> forest_average(forest, [[0], [1], [3]], out_of_bag=True).ravel()
    array([ 6.,  4., nan])
    """
    X = _floats(X)
    values = [tree.value[cart_apply(tree, X[:, own])] for tree, own in zip(forest.trees, forest.columns, strict=True)]
    asked = (forest.counts == 0 if out_of_bag else np.ones((len(values), len(X))))[:, :, None, None]
    with np.errstate(invalid="ignore"):
        return np.sum(asked * np.array(values), axis=0) / asked.sum(axis=0)
