"""Scores of each column against a target: mutual information by counting neighbours, and correlation."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import digamma

from fastml.reference.information import _codes, information_gain
from fastml.reference.pairwise import Floats, _centered, _directions, _floats

_NOISE = 1e-10  # breaks ties, which the neighbour estimates assume do not occur
_FAR = 1000  # a column this many standard deviations from zero is centred, or the noise would drown it


def mutual_info_classif(
    X: ArrayLike,
    y: ArrayLike,
    *,
    discrete_features: bool | ArrayLike = False,
    n_neighbors: int = 3,
    random_state: int | np.random.RandomState | None = None,
) -> Floats:
    """Estimate the mutual information, in nats, of each column and a class label.

    A discrete column is counted. A continuous one gets Ross's neighbour estimate, in which a label that occurs only
    once has no part.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Numbers.
    y : array-like of shape (n,)
    discrete_features : bool, or a mask or indices of columns
    n_neighbors : int
    random_state : int or RandomState, optional
        Of the noise that breaks ties. Consumed in the same order as by scikit-learn.

    Returns
    -------
    ndarray of shape (d,)
        Negative estimates are raised to 0.

    Examples
    --------
    >>> mutual_info_classif([[0, 0], [0, 1], [1, 0], [1, 1]], ["a", "a", "b", "b"], discrete_features=True).round(3)
    array([0.693, 0.   ])
    """
    columns, discrete = _prepare(X, discrete_features, _generator(random_state))
    scores = [
        information_gain(column, y, base=np.e)[0] if counted else _ross(column, y, n_neighbors)
        for column, counted in zip(columns, discrete, strict=True)
    ]
    return np.maximum(scores, 0)


def mutual_info_regression(
    X: ArrayLike,
    y: ArrayLike,
    *,
    discrete_features: bool | ArrayLike = False,
    n_neighbors: int = 3,
    random_state: int | np.random.RandomState | None = None,
) -> Floats:
    """Estimate the mutual information, in nats, of each column and a continuous target.

    A discrete column gets Ross's estimate, and a continuous one the first of Kraskov, Stögbauer and Grassberger's.

    Parameters
    ----------
    X, y, discrete_features, n_neighbors, random_state
        As in `mutual_info_classif`.

    Returns
    -------
    ndarray of shape (d,)
        Negative estimates are raised to 0.

    Examples
    --------
    >>> x = np.arange(100.0)
    >>> mutual_info_regression(np.c_[x, x % 2], x, discrete_features=[1], random_state=0) > 1
    array([ True, False])
    """
    rng = _generator(random_state)
    columns, discrete = _prepare(X, discrete_features, rng)
    target = _jittered(_floats(y)[:, None], rng)[:, 0]
    scores = [
        _ross(target, column, n_neighbors) if counted else _kraskov(column, target, n_neighbors)
        for column, counted in zip(columns, discrete, strict=True)
    ]
    return np.maximum(scores, 0)


def r_regression(X: ArrayLike, y: ArrayLike, *, center: bool = True, force_finite: bool = True) -> Floats:
    """Compute Pearson's correlation of each column with y.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,)
    center : bool
        If False, the means stay in, and the result is the cosine.
    force_finite : bool
        Give 0 instead of NaN where the column or y is constant (without `center`: zero).

    Returns
    -------
    ndarray of shape (d,)

    Examples
    --------
    >>> r_regression([[1, 9, 5], [2, 6, 5], [3, 3, 5]], [10, 20, 30]).round(12)
    array([ 1., -1.,  0.])
    """
    vectors = np.vstack([_floats(y), _floats(X).T])
    vectors = _directions(_centered(vectors) if center else vectors)
    defined = vectors[1:].any(axis=1) & vectors[0].any()
    return np.where(defined, np.clip(vectors[1:] @ vectors[0], -1, 1), 0 if force_finite else np.nan)


def _generator(random_state: int | np.random.RandomState | None) -> np.random.RandomState:
    return random_state if isinstance(random_state, np.random.RandomState) else np.random.RandomState(random_state)


def _prepare(X: ArrayLike, chosen: bool | ArrayLike, rng: np.random.RandomState) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the columns, with the continuous ones scaled and jittered, and the mask of the discrete ones."""
    X = _floats(X).copy()
    discrete = np.zeros(X.shape[1], dtype=bool)
    discrete[np.asarray(chosen)] = True
    X[:, ~discrete] = _jittered(X[:, ~discrete], rng)
    return X.T, discrete


def _jittered(X: Floats, rng: np.random.RandomState) -> Floats:
    X = X - np.where(np.abs(X).mean(axis=0) > _FAR * X.std(axis=0), X.mean(axis=0), 0)
    spread = X.std(axis=0)
    X = X / np.where(spread < 10 * np.finfo(np.float64).eps, 1, spread)
    return X + _NOISE * np.maximum(1, np.abs(X).mean(axis=0)) * rng.standard_normal(X.shape)


def _closer(distances: Floats, radius: float) -> int:
    """Count the rows strictly inside the radius. The row itself counts, even if the radius is 0."""
    return int(np.count_nonzero((distances < radius) | (distances == 0)))


def _kraskov(x: Floats, y: Floats, k: int) -> float:
    counts = []
    for i in range(len(x)):
        along_x, along_y = np.abs(x - x[i]), np.abs(y - y[i])
        radius = np.partition(np.maximum(along_x, along_y), k)[k]  # place 0 is the row itself
        counts.append((_closer(along_x, radius), _closer(along_y, radius)))
    return float(digamma(len(x)) + digamma(k) - digamma(counts).mean(axis=0).sum())


def _ross(x: Floats, labels: ArrayLike, n_neighbors: int) -> float:
    codes = _codes(labels)
    sizes = np.bincount(codes)[codes]
    x, codes, sizes = x[sizes > 1], codes[sizes > 1], sizes[sizes > 1]
    if not len(x):
        return 0.0
    ks = np.minimum(n_neighbors, sizes - 1)
    counts = []
    for i, k in enumerate(ks):
        distances = np.abs(x - x[i])
        counts.append(_closer(distances, np.partition(distances[codes == codes[i]], k)[k]))
    return float(digamma(len(x)) + np.mean(digamma(ks) - digamma(sizes) - digamma(counts)))
