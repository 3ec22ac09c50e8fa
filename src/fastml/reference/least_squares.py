"""Least squares and ridge regression by the singular value decomposition, and their classical statistics."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc, stdtr, stdtrit

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, _floats


class RegressionSummary(NamedTuple):
    """The arrays have an entry for each coefficient, after one for the intercept if that is fitted."""

    coef: Floats
    std_error: Floats
    t: Floats
    p: Floats
    lower: Floats
    upper: Floats
    r: float
    r2: float
    adjusted_r2: float
    f: float
    f_p: float
    residual_std: float
    df_model: float
    df_residual: float


def least_squares(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float = 0.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
) -> tuple[Floats, float]:
    """Minimise sum(weight * (y - X @ coef - intercept)²) + alpha * |coef|². Of several minima, take the shortest coef.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,)
    alpha : float
    sample_weight : array-like of shape (n,), optional
    fit_intercept : bool

    Returns
    -------
    coef : ndarray of shape (d,)
    intercept : float

    Examples
    --------
    >>> coef, intercept = least_squares([[0, 0], [1, 2], [2, 4]], [3, 8, 13])
    >>> coef.round(9), round(intercept, 9)
    (array([1., 2.]), 3.0)
    """
    X, y = _floats(X), _floats(y)
    weights = _weights(sample_weight, len(X))
    (A, x_mean), (b, y_mean) = _centre(X, weights, fit_intercept), _centre(y, weights, fit_intercept)
    A, b = A * np.sqrt(weights)[:, None], b * np.sqrt(weights)
    inverse = _pseudo_inverse(A, alpha)
    coef = inverse @ b
    if not alpha:  # fitting the residual too wins back the digits that the product lost
        coef += inverse @ (b - A @ coef)
    return coef, float(y_mean - x_mean @ coef)


def regression_summary(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float = 0.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    confidence: float = 0.95,
) -> RegressionSummary:
    """Test the fit of `least_squares` under independent normal errors. Weights count as copies of rows.

    The columns must be independent unless alpha is positive. Without an intercept, R² and F measure y from zero.

    Examples
    --------
    >>> summary = regression_summary([[0], [1], [2], [3]], [0, 2, 1, 3])
    >>> summary.coef.round(4), summary.std_error.round(4), round(summary.r, 4)
    (array([0.3, 0.8]), array([0.7937, 0.4243]), 0.8)
    """
    X, y = _floats(X), _floats(y)
    weights = _weights(sample_weight, len(X))
    coef, intercept = least_squares(X, y, alpha=alpha, sample_weight=weights, fit_intercept=fit_intercept)
    (A, x_mean), (b, _) = _centre(X, weights, fit_intercept), _centre(y, weights, fit_intercept)
    unexplained, total = weights @ (b - A @ coef) ** 2, weights @ b**2
    A = A * np.sqrt(weights)[:, None]
    inverse = _pseudo_inverse(A, alpha)
    df_model = np.trace(inverse @ A) if alpha else X.shape[1]
    df_residual = weights.sum() - df_model - fit_intercept
    variance = unexplained / df_residual

    spreads = np.sum(inverse**2, axis=1)  # each coefficient is its row of the inverse times y
    if fit_intercept:
        coef = np.append(intercept, coef)
        spreads = np.append(1 / weights.sum() + np.sum((x_mean @ inverse) ** 2), spreads)
    std_error = np.sqrt(variance * spreads)
    margin = stdtrit(df_residual, (1 + confidence) / 2) * std_error
    with np.errstate(divide="ignore"):  # a perfect fit
        t, f = coef / std_error, (total - unexplained) / df_model / variance
    r2 = 1 - unexplained / total
    return RegressionSummary(
        coef=coef,
        std_error=std_error,
        t=t,
        p=2 * stdtr(df_residual, -np.abs(t)),
        lower=coef - margin,
        upper=coef + margin,
        r=float(np.sqrt(r2)),
        r2=float(r2),
        adjusted_r2=float(1 - variance / total * (weights.sum() - fit_intercept)),
        f=float(f),
        f_p=float(fdtrc(df_model, df_residual, f)),
        residual_std=float(np.sqrt(variance)),
        df_model=float(df_model),
        df_residual=float(df_residual),
    )


def _centre(values: Floats, weights: Floats, wanted: bool = True) -> tuple[Floats, Floats]:
    """Return the values less their mean, and the mean. Measured from one of the rows, an offset costs no digits."""
    if not wanted:
        return values, np.zeros(values.shape[1:])
    origin = values[weights.argmax()]
    mean = np.average(values - origin, axis=0, weights=weights)
    return values - origin - mean, origin + mean


def _pseudo_inverse(A: Floats, alpha: float) -> Floats:
    """Return the matrix that takes b to the shortest w that minimises |A w - b|² + alpha |w|²."""
    n, d = A.shape
    if alpha:
        return _pseudo_inverse(np.vstack([A, np.sqrt(alpha) * np.eye(d)]), 0)[:, :n]
    lengths = np.linalg.norm(A, axis=0)
    lengths[lengths == 0] = 1
    U, singular, Vt = np.linalg.svd(A / lengths, full_matrices=False)  # scaled, so that units do not decide the rank
    kept = singular > 4 * max(n, d) * np.finfo(np.float64).eps * singular[0]
    coordinates = U[:, kept].T / singular[kept, None]
    if kept.sum() == d:
        return (Vt / lengths).T @ coordinates
    Q, R = np.linalg.qr((Vt[kept] * lengths).T)  # the shortest solution lies in the span of A's rows
    return Q @ np.linalg.solve(R.T, coordinates)
