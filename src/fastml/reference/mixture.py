"""Gaussian mixtures by expectation and maximisation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, _floats


class Mixture(NamedTuple):
    """k Gaussians. The covariances have shape (k, d, d) if "full", (d, d) "tied", (k, d) "diag", (k,) "spherical"."""

    weights: Floats
    means: Floats
    covariances: Floats
    covariance_type: str = "full"


def gaussian_mixture(
    X: ArrayLike,
    start: Mixture,
    *,
    sample_weight: ArrayLike | None = None,
    reg_covar: float = 1e-6,
    max_iter: int = 100,
    tol: float = 1e-3,
) -> tuple[Mixture, Floats]:
    """Share each row among the components, refit each component to its shares, and repeat.

    Parameters
    ----------
    X : array-like of shape (n, d)
    start : Mixture
    sample_weight : array-like of shape (n,), optional
    reg_covar : float
        Added to every variance.
    max_iter : int
    tol : float
        Stop after an iteration whose lower bound is less than this from that of the one before.

    Returns
    -------
    mixture : Mixture
    lower_bounds : ndarray of shape (n_iter,)
        The weighted mean log-likelihood at the start of each iteration.

    Examples
    --------
    >>> start = Mixture(np.array([0.5, 0.5]), np.array([[0.0], [9.0]]), np.ones(2), "spherical")
    >>> mixture, _ = gaussian_mixture([[0], [2], [20], [24]], start)
    >>> mixture.means.ravel().round(3), mixture.covariances.round(3)
    (array([ 1., 22.]), array([1., 4.]))
    """
    X = _floats(X)
    weights = _weights(sample_weight, len(X))
    origin = X[weights.argmax()]  # measured from one of the rows, an offset costs no digits
    X, mixture = X - origin, start._replace(means=start.means - origin)
    bounds = [-np.inf]
    for _ in range(max_iter):
        log_likelihoods, shares = mixture_expectation(X, mixture)
        mixture = _maximize(X, shares * weights[:, None], start.covariance_type, reg_covar)
        bounds.append(float(np.average(log_likelihoods, weights=weights)))
        if abs(bounds[-1] - bounds[-2]) < tol:
            break
    return mixture._replace(means=mixture.means + origin), np.array(bounds[1:])


def mixture_expectation(X: ArrayLike, mixture: Mixture) -> tuple[Floats, Floats]:
    """Compute each row's log-likelihood, of shape (n,), and each component's share of it, of shape (n, k).

    Examples
    --------
    >>> mixture = Mixture(np.array([0.25, 0.75]), np.array([[0.0], [2.0]]), np.ones(2), "spherical")
    >>> log_likelihoods, shares = mixture_expectation([[1]], mixture)
    >>> log_likelihoods.round(4), shares
    (array([-1.4189]), array([[0.25, 0.75]]))
    """
    X = _floats(X)
    joint = np.empty((len(X), len(mixture.means)))
    for j, covariance in enumerate(_full_covariances(mixture)):
        root = np.linalg.cholesky(covariance)
        squares = np.sum(np.linalg.solve(root, (X - mixture.means[j]).T) ** 2, axis=0)
        log_volume = np.log(np.diag(root)).sum() + X.shape[1] * np.log(2 * np.pi) / 2
        joint[:, j] = np.log(mixture.weights[j]) - log_volume - squares / 2
    log_likelihoods = np.logaddexp.reduce(joint, axis=1)
    return log_likelihoods, np.exp(joint - log_likelihoods[:, None])


def _full_covariances(mixture: Mixture) -> Floats:
    k, d = mixture.means.shape
    if mixture.covariance_type in ("full", "tied"):
        return np.broadcast_to(mixture.covariances, (k, d, d))
    return mixture.covariances.reshape(k, -1, 1) * np.eye(d)


def _maximize(X: Floats, shares: Floats, covariance_type: str, reg_covar: float) -> Mixture:
    masses = shares.sum(axis=0) + 10 * np.finfo(np.float64).eps  # a component with no share must not divide by 0
    means = shares.T @ X / masses[:, None]
    scatters = np.array([(share * (X - mean).T) @ (X - mean) for share, mean in zip(shares.T, means, strict=True)])
    full = scatters / masses[:, None, None] + reg_covar * np.eye(X.shape[1])
    variances = np.diagonal(full, axis1=1, axis2=2)
    covariances = {
        "full": full,
        "tied": np.average(full, axis=0, weights=masses),
        "diag": variances,
        "spherical": variances.mean(axis=1),
    }
    return Mixture(masses / masses.sum(), means, covariances[covariance_type], covariance_type)
