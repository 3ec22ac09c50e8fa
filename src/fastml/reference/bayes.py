"""Naive Bayes. Each model gives log P(class) + log P(query | class), with a column for each class in sorted order."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, xlogy

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats


def log_posterior(joint: ArrayLike) -> Floats:
    """Bayes' rule: scale each row of joint probabilities to a sum of 1, in logarithms.

    Examples
    --------
    >>> np.exp(log_posterior(np.log([[0.03, 0.01]])))
    array([[0.75, 0.25]])
    """
    joint = np.asarray(joint, dtype=np.float64)
    joint = joint - joint.max(axis=1, keepdims=True)
    return joint - logsumexp(joint, axis=1, keepdims=True)


def class_moments(
    X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None, var_smoothing: float = 1e-9
) -> tuple[Floats, Floats]:
    """The mean and the variance of each column in each class, both of shape (classes, d).

    NaN is skipped, and a class with no value in a column takes the moments of the whole column. Each variance includes
    `var_smoothing` times that of its whole column. A constant or empty column has variances of exactly 0.

    Examples
    --------
    >>> class_moments([[0], [2], [7], [np.nan]], [0, 0, 1, 1], var_smoothing=0)
    (array([[1.],
           [7.]]), array([[1.],
           [0.]]))
    """
    X, members = np.asarray(X, dtype=np.float64), _members(y, sample_weight)
    means, variances = np.zeros((2, members.shape[1], X.shape[1]))
    for j, column in enumerate(X.T):
        present = ~np.isnan(column) & members.any(axis=1)
        if present.any():
            values, shares = column[present], members[present]
            whole = _moments(values, shares.sum(axis=1))
            for c, weights in enumerate(shares.T):
                means[c, j], variances[c, j] = _moments(values, weights) if weights.any() else whole
            variances[:, j] += var_smoothing * whole[1]
    return means, variances


def gaussian_nb(
    X: ArrayLike,
    y: ArrayLike,
    queries: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    var_smoothing: float = 1e-9,
) -> Floats:
    """Each column is normal within each class. NaN is skipped, and so is a column that is constant in X.

    Examples
    --------
    >>> np.exp(gaussian_nb([[4], [4], [4], [4]], [0, 1, 1, 1], [[9]]))
    array([[0.25, 0.75]])
    """
    means, variances = class_moments(X, y, sample_weight=sample_weight, var_smoothing=var_smoothing)
    used = variances.any(axis=0)
    gaps = np.asarray(queries, dtype=np.float64)[:, None, used] - means[:, used]
    terms = -0.5 * (np.log(2 * np.pi * variances[:, used]) + gaps**2 / variances[:, used])
    return _log_prior(y, sample_weight) + np.nansum(terms, axis=2)


def multinomial_nb(
    X: ArrayLike, y: ArrayLike, queries: ArrayLike, *, sample_weight: ArrayLike | None = None, alpha: float = 1.0
) -> Floats:
    """Each row counts the words drawn from its class's vocabulary. The number of their orderings is left out.

    Examples
    --------
    >>> np.exp(multinomial_nb([[2, 0], [0, 2]], [0, 1], [[1, 0]]))
    array([[0.375, 0.125]])
    """
    counts = _members(y, sample_weight).T @ np.asarray(X, dtype=np.float64) + alpha
    terms = xlogy(np.asarray(queries, dtype=np.float64)[:, None], counts / counts.sum(axis=1, keepdims=True))
    return _log_prior(y, sample_weight) + terms.sum(axis=2)


def bernoulli_nb(
    X: ArrayLike, y: ArrayLike, queries: ArrayLike, *, sample_weight: ArrayLike | None = None, alpha: float = 1.0
) -> Floats:
    """Each column is a coin for each class, and a positive value is heads.

    Examples
    --------
    >>> np.exp(bernoulli_nb([[5], [1], [0], [0]], [0, 0, 1, 1], [[0]]))
    array([[0.125, 0.375]])
    """
    members, present = _members(y, sample_weight), np.asarray(X) > 0
    heads, tails = members.T @ present + alpha, members.T @ ~present + alpha
    chances = np.where(np.asarray(queries)[:, None] > 0, heads, tails) / (heads + tails)
    return _log_prior(y, sample_weight) + _log(chances).sum(axis=2)


def categorical_nb(
    X: ArrayLike, y: ArrayLike, queries: ArrayLike, *, sample_weight: ArrayLike | None = None, alpha: float = 1.0
) -> Floats:
    """Each column is a die for each class, with faces from 0 to the column's largest value. Other values are skipped.

    Examples
    --------
    >>> np.exp(log_posterior(categorical_nb([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1], [[0, 2]])))
    array([[0.75, 0.25]])
    """
    X, queries, members = np.asarray(X), np.asarray(queries), _members(y, sample_weight)
    joint = np.tile(_log_prior(y, sample_weight), (len(queries), 1))
    for column, asked in zip(X.T, queries.T, strict=True):
        joint += _die(column, asked, np.arange(column[members.any(axis=1)].max() + 1), members, alpha)
    return joint


def mixed_nb(
    X: ArrayLike,
    y: ArrayLike,
    queries: ArrayLike,
    is_categorical: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 1.0,
    var_smoothing: float = 1e-9,
) -> Floats:
    """Dice for the categorical columns, with a face for each distinct number in X, and Gaussians for the rest.

    NaN is a missing value. It is skipped, and so is a category that X lacks.

    Examples
    --------
    >>> np.exp(mixed_nb([[1, 7], [2, 7], [5, 9], [6, 9]], [0, 0, 1, 1], [[np.nan, 7]], [False, True]))
    array([[0.375, 0.125]])
    """
    X, queries = np.asarray(X, dtype=np.float64), np.asarray(queries, dtype=np.float64)
    dice, members = np.asarray(is_categorical, dtype=bool), _members(y, sample_weight)
    joint = gaussian_nb(X[:, ~dice], y, queries[:, ~dice], sample_weight=sample_weight, var_smoothing=var_smoothing)
    for column, asked in zip(X.T[dice], queries.T[dice], strict=True):
        joint += _die(column, asked, np.unique(column[members.any(axis=1) & ~np.isnan(column)]), members, alpha)
    return joint


def _members(y: ArrayLike, sample_weight: ArrayLike | None) -> Floats:
    """The weight that each row gives to each class."""
    y = np.asarray(y)
    return (y[:, None] == np.unique(y)) * _weights(sample_weight, len(y))[:, None]


def _log(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)


def _log_prior(y: ArrayLike, sample_weight: ArrayLike | None) -> Floats:
    totals = _members(y, sample_weight).sum(axis=0)
    return _log(totals / totals.sum())


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    origin = values[weights.argmax()]  # measured from one of the values, an offset costs no digits
    mean = np.average(values - origin, weights=weights)
    return origin + mean, np.average((values - origin - mean) ** 2, weights=weights)


def _die(column: Floats, asked: Floats, faces: Floats, members: Floats, alpha: float) -> Floats:
    """The log-likelihood of each asked value in each class, or 0 if it is not one of the faces."""
    counts = (faces[:, None] == column) @ members + alpha
    return xlogy((asked[:, None] == faces)[:, :, None], counts / counts.sum(axis=0)).sum(axis=1)
