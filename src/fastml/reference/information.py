"""Entropy and the measures built on it, from a table of counts."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import xlogy

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, Indices


def entropy(y: ArrayLike, *, base: float = 2, sample_weight: ArrayLike | None = None) -> float:
    """Compute -sum(p log p) over the shares p of the labels.

    Parameters
    ----------
    y : array-like of shape (n,)
    base : float
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> entropy(["a", "a", "b", "c"])
    1.5
    """
    return float(_bits(_totals(y, sample_weight)) / np.log2(base))


def gini(y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Compute the chance that two rows, drawn with replacement, differ in label.

    Parameters
    ----------
    y : array-like of shape (n,)
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> gini(["a", "a", "b", "c"])
    0.625
    """
    return float(_gini(_totals(y, sample_weight)))


def conditional_entropy(
    X: ArrayLike, y: ArrayLike, *, base: float = 2, sample_weight: ArrayLike | None = None
) -> Floats:
    """Compute the entropy that is left in y once a column is known.

    Parameters
    ----------
    X : array-like of shape (n, d) or (n,)
        Each distinct value of a column is a category. None and NaN together are one more.
    y : array-like of shape (n,)
    base : float
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    ndarray of shape (d,)

    Examples
    --------
    >>> conditional_entropy([["u", 0], ["u", 1], ["v", 0], ["v", 1]], [0, 0, 1, 1])
    array([0., 1.])
    """
    bits = [
        np.average(np.log2(of_value / joint), weights=joint) for joint, of_value, _, _ in _cells(X, y, sample_weight)
    ]
    return np.array(bits) / np.log2(base)


def information_gain(X: ArrayLike, y: ArrayLike, *, base: float = 2, sample_weight: ArrayLike | None = None) -> Floats:
    """Compute the mutual information of each column and y: the entropy of y less its conditional entropy.

    Parameters
    ----------
    X, y, base, sample_weight
        As in `conditional_entropy`.

    Returns
    -------
    ndarray of shape (d,)

    Examples
    --------
    >>> information_gain([["u", 0], ["u", 1], ["v", 0], ["v", 1]], [0, 0, 1, 1])
    array([1., 0.])
    """
    bits = [  # in this form, whole counts that are independent give the logarithm of exactly 1
        np.average(np.log2((joint / of_value) / (of_label / total)), weights=joint)
        for joint, of_value, of_label, total in _cells(X, y, sample_weight)
    ]
    return np.maximum(bits, 0) / np.log2(base)


def gain_ratio(X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Floats:
    """Divide each column's information gain by its own entropy. A constant column gets 0.

    Parameters
    ----------
    X, y, sample_weight
        As in `conditional_entropy`.

    Returns
    -------
    ndarray of shape (d,)

    Examples
    --------
    >>> gain_ratio([[0, 1, 7], [0, 2, 7], [1, 3, 7], [1, 4, 7]], [0, 0, 1, 1])
    array([1. , 0.5, 0. ])
    """
    gains = information_gain(X, y, sample_weight=sample_weight)
    own = np.array([entropy(column, sample_weight=sample_weight) for column in _columns(X)])
    return np.divide(gains, own, out=np.zeros_like(gains), where=own > 0)


def _shares(counts: Floats) -> Floats:
    totals = counts.sum(axis=-1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1)


def _bits(counts: Floats) -> Floats:
    """Return the entropy of the counts along the last axis, 0 where there are none."""
    shares = _shares(counts)
    return np.abs(xlogy(shares, shares).sum(axis=-1)) / np.log(2)


def _gini(counts: Floats) -> Floats:
    shares = _shares(counts)
    return np.sum(shares * (1 - shares), axis=-1)


def _array(values: ArrayLike) -> NDArray:
    """Keep a list's values as they are: NumPy would turn the numbers among strings into strings."""
    return np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)


def _columns(X: ArrayLike) -> NDArray:
    X = _array(X)
    return X.reshape(len(X), -1).T


def _codes(values: ArrayLike) -> Indices:
    values = _array(values)
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    seen: dict[object, int] = {}
    return np.array([seen.setdefault(value if value == value else None, len(seen)) for value in values])


def _sums(codes: Indices, weights: Floats, size: int = 0) -> Floats:
    return np.asarray(np.bincount(codes, weights, size), dtype=np.float64)


def _totals(y: ArrayLike, sample_weight: ArrayLike | None) -> Floats:
    labels = _codes(y)
    return _sums(labels, _weights(sample_weight, len(labels)))


def _cells(X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Iterator[tuple[Floats, ...]]:
    """For each column, yield the weight of each (value, label) that occurs, of its value, of its label, and of all."""
    labels = _codes(y)
    weights = _weights(sample_weight, len(labels))
    present, n_labels = weights > 0, labels.max() + 1
    for column in _columns(X):
        cells, cell_of_row = np.unique((_codes(column) * n_labels + labels)[present], return_inverse=True)
        joint = _sums(cell_of_row, weights[present])
        value, label = np.divmod(cells, n_labels)
        yield joint, _sums(value, joint)[value], _sums(label, joint)[label], joint.sum()
