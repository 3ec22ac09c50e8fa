"""Entropy and information gain, on labels and tables of any type.

In X, every distinct value is a category, numbers too, and so is a missing value. A flat X is one column.
"""

import math
from importlib import import_module
from typing import Any

import numpy as np

from fastml._inputs.discrete import as_discrete
from fastml._inputs.frames import is_dask
from fastml._inputs.parameters import check_size
from fastml._inputs.targets import as_one_output, as_weights
from fastml._kernels.information.discrete import column_entropies

__all__ = ["conditional_entropy", "entropy", "gain_ratio", "gini", "information_gain"]


def _bits_per_unit(base: Any) -> float:
    if not 1 < check_size("base", base) < math.inf:
        raise ValueError(f"base must be a finite number above 1, got {base!r}.")
    return math.log2(base)


def _shares(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """The share of each class that has weight, and that of all the others, each to full precision."""
    if is_dask(y):
        totals = import_module("fastml._dask.information").class_weights(y, sample_weight)
    else:
        labels = as_one_output(y, None, any_values=True)[1]
        totals = np.bincount(labels, as_weights(sample_weight, len(labels)))
    totals = np.sort(totals[totals > 0])
    others = totals.sum() - totals
    others[-1] = totals[:-1].sum()
    return totals / totals.sum(), others / totals.sum()


def _entropies(X: Any, y: Any, sample_weight: Any, conditional: bool = False) -> tuple[np.ndarray, np.ndarray]:
    if is_dask(X):
        return import_module("fastml._dask.information").entropies(X, y, sample_weight, conditional)
    table = as_discrete(X)
    classes, labels = as_one_output(y, table.shape[0], any_values=True)
    return column_entropies(table, labels, len(classes), as_weights(sample_weight, len(labels)), conditional)


def entropy(y: Any, *, base: float = 2, sample_weight: Any = None) -> float:
    """The entropy of the labels, in bits unless `base` says otherwise.

    Examples
    --------
    >>> entropy(["a", "a", "b", "c"])
    1.5
    """
    unit, (shares, others) = _bits_per_unit(base), _shares(y, sample_weight)
    bits = -np.log2(shares)
    if shares[-1] > 0.75:
        bits[-1] = -math.log1p(-others[-1]) / math.log(2)
    return float((shares * bits).sum() / unit) + 0.0


def gini(y: Any, *, sample_weight: Any = None) -> float:
    """The chance that two labels drawn with replacement differ.

    Examples
    --------
    >>> gini(["a", "a", "b", "c"])
    0.625
    """
    shares, others = _shares(y, sample_weight)
    return float((shares * others).sum())


def conditional_entropy(X: Any, y: Any, *, base: float = 2, sample_weight: Any = None) -> np.ndarray:
    """For each column of X, the entropy of y that is left once the column is known.

    Parameters
    ----------
    X : array, list, frame or sparse matrix of shape (n_samples, n_columns)
    y : labels of shape (n_samples,)
    base : float, default=2
        Of the logarithm: 2 for bits, `math.e` for nats.
    sample_weight : array of shape (n_samples,), default=None

    Examples
    --------
    >>> conditional_entropy([["sun", 1], ["sun", 2], ["fog", 1], ["fog", 2]], ["out", "out", "in", "in"])
    array([0., 1.])
    """
    unit = _bits_per_unit(base)
    return _entropies(X, y, sample_weight, conditional=True)[0] / unit


def information_gain(X: Any, y: Any, *, base: float = 2, sample_weight: Any = None) -> np.ndarray:
    """For each column of X, `entropy(y)` less the `conditional_entropy`, whose parameters it has.

    Examples
    --------
    >>> information_gain([["sun", 1], ["sun", 2], ["fog", 1], ["fog", 2]], ["out", "out", "in", "in"])
    array([1., 0.])
    """
    unit = _bits_per_unit(base)
    return _entropies(X, y, sample_weight)[0] / unit


def gain_ratio(X: Any, y: Any, *, sample_weight: Any = None) -> np.ndarray:
    """For each column of X, its `information_gain` over its own entropy; 0 for a constant column.

    Examples
    --------
    >>> gain_ratio([["sun", 1], ["sun", 2], ["fog", 3], ["fog", 4]], ["out", "out", "in", "in"])
    array([1. , 0.5])
    """
    gains, own = _entropies(X, y, sample_weight)
    return np.minimum(gains / np.where(own > 0, own, np.inf), 1)
