"""DENCLUE 2.0: every row climbs a Gaussian kernel density, and rows whose peaks are connected form a cluster."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.dbscan import _spread_labels, dbscan_predict
from fastml.reference.kmeans import _mean, _weights
from fastml.reference.pairwise import Floats, Indices, _distance_chunks, _floats, pairwise_distances


class Landscape(NamedTuple):
    """The result of `denclue`. `densities` are at the rows, and `attractors` are where each row's climb ended."""

    labels: Indices
    densities: Floats
    attractors: Floats
    centers: Floats
    bandwidth: float
    threshold: float
    n_iter: int


def denclue(
    X: ArrayLike,
    bandwidth: float | None = None,
    *,
    noise_threshold: float = 0.3,
    merge_radius: float = 1.0,
    tol: float = 1e-3,
    max_iter: int = 200,
    sample_weight: ArrayLike | None = None,
) -> Landscape:
    """Cluster the rows by the peaks of their density.

    A row whose climb ends below the threshold is noise (-1). Two other rows are joined if their end points are within
    the merge radius, or if the rows themselves are, and both lie at or above the threshold. Clusters are numbered by
    their centres. A row of weight 0 joins nothing, and is labelled as by `denclue_predict`.

    Parameters
    ----------
    X : array-like of shape (n, d)
    bandwidth : float, optional
        By default half of Scott's rule, on the mean variance of the columns, or half the mean distance to the nearest
        different row if that is more.
    noise_threshold : float
        The threshold, as a share of the mean density at the rows.
    merge_radius, tol : float
        In bandwidths. A climb ends after a step shorter than `tol`.
    max_iter : int
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    Landscape
        Its `centers` are each cluster's densest end point.

    Examples
    --------
    >>> result = denclue([[0], [1], [20], [10], [11]], bandwidth=1, noise_threshold=0.9)
    >>> result.labels, result.centers.ravel().round(1)
    (array([ 0,  0, -1,  1,  1]), array([ 0.5, 10.5]))
    """
    X = _floats(X)
    weights = _weights(sample_weight, len(X))
    h = _default_bandwidth(X, weights) if bandwidth is None else bandwidth
    radius = merge_radius * h
    densities = kernel_density(X, X, h, sample_weight=weights)
    threshold = noise_threshold * float(np.average(densities, weights=weights))
    ends, n_iter = _climb(X, weights, X, h, tol, max_iter)
    heights = kernel_density(X, ends, h, sample_weight=weights)

    members, dense = (heights >= threshold) & (weights > 0), densities >= threshold
    joined = (pairwise_distances(ends) <= radius) | ((pairwise_distances(X) <= radius) & dense & dense[:, None])
    labels = _spread_labels(joined & members, members)
    peaks = [np.where(labels == cluster, heights, -1).argmax() for cluster in range(labels.max() + 1)]
    order = np.lexsort(((ends[peaks] - X[weights > 0].min(axis=0)) / h).round(1).T[::-1])
    labels[members], peaks = order.argsort()[labels[members]], [peaks[cluster] for cluster in order]
    guests = (heights >= threshold) & ~members
    if guests.any():
        labels[guests] = dbscan_predict(ends[members], labels[members], ends[guests], radius)
    return Landscape(labels, densities, ends, ends[peaks], h, threshold, n_iter)


def denclue_predict(
    X: ArrayLike,
    fitted: Landscape,
    queries: ArrayLike,
    *,
    merge_radius: float = 1.0,
    tol: float = 1e-3,
    max_iter: int = 200,
    sample_weight: ArrayLike | None = None,
) -> Indices:
    """Climb from each query, and take the label of the nearest end point of a clustered row within the merge radius.

    The label is -1 if there is none, or if the climb ends below the threshold. The options are those of the fit.

    Examples
    --------
    >>> X = [[0], [1], [10], [11]]
    >>> denclue_predict(X, denclue(X, bandwidth=1), [[8], [-2], [500]])
    array([ 1,  0, -1])
    """
    X = _floats(X)
    weights, h = _weights(sample_weight, len(X)), fitted.bandwidth
    ends, _ = _climb(X, weights, _floats(queries), h, tol, max_iter)
    members = (fitted.labels >= 0) & (weights > 0)
    labels = dbscan_predict(fitted.attractors[members], fitted.labels[members], ends, merge_radius * h)
    return np.where(kernel_density(X, ends, h, sample_weight=weights) >= fitted.threshold, labels, -1)


def kernel_density(
    X: ArrayLike, points: ArrayLike, bandwidth: float, *, sample_weight: ArrayLike | None = None
) -> Floats:
    """Compute at each point the weighted mean, over the rows x of X, of `exp(-|point - x|^2 / (2 bandwidth^2))`.

    Examples
    --------
    >>> kernel_density([[0], [100]], [[0], [1]], bandwidth=1).round(4)
    array([0.5   , 0.3033])
    """
    X = _floats(X)
    weights = _weights(sample_weight, len(X))
    return np.concatenate([kernel @ weights for kernel in _kernels(_floats(points), X, bandwidth)]) / weights.sum()


def _default_bandwidth(X: Floats, weights: Floats) -> float:
    variances = np.average((X - _mean(X, weights)) ** 2, axis=0, weights=weights)
    X, weights = X[weights > 0], weights[weights > 0]
    gaps = [np.where(each > 0, each, np.inf).min(axis=1) for each in _distance_chunks(X, X, "euclidean", 2)]
    gap, scott = np.average(np.concatenate(gaps), weights=weights), weights.sum() ** (-1 / (X.shape[1] + 4))
    return float(max(np.sqrt(variances.mean()) * scott, gap) / 2) if gap < np.inf else 1.0


def _kernels(points: Floats, X: Floats, h: float) -> Iterator[Floats]:
    for squares in _distance_chunks(points, X, "sqeuclidean", 2):
        yield np.exp(squares / (-2 * h**2))


def _climb(X: Floats, weights: Floats, starts: Floats, h: float, tol: float, max_iter: int) -> tuple[Floats, int]:
    """Move each start to the kernel-weighted mean of the rows until it settles. Below a density of 1e-12 it stays."""
    origin = X[weights.argmax()]  # measured from one of the rows, an offset costs no digits
    X, points = X - origin, starts - origin
    moments = np.column_stack([X * weights[:, None], weights])
    moving, n_iter = np.arange(len(points)), 0
    while len(moving) and n_iter < max_iter:
        n_iter += 1
        before = points[moving]
        sums = np.vstack([kernel @ moments for kernel in _kernels(before, X, h)])
        points[moving] = np.divide(
            sums[:, :-1], sums[:, -1:], out=before.copy(), where=sums[:, -1:] > 1e-12 * weights.sum()
        )
        moving = moving[np.linalg.norm(points[moving] - before, axis=1) >= tol * h]
    return points + origin, n_iter
