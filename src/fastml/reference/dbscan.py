"""DBSCAN: clusters are the connected groups of core points, each with the points in its reach."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Indices, _floats, _square_distances, pairwise_distances


class DensityClusters(NamedTuple):
    """The result of `dbscan`: each row's cluster, or -1 for noise, and the rows that are core points."""

    labels: Indices
    core_indices: Indices


def dbscan(
    X: ArrayLike,
    eps: float = 0.5,
    min_samples: int = 5,
    *,
    metric: str = "euclidean",
    p: float = 2,
    sample_weight: ArrayLike | None = None,
) -> DensityClusters:
    """Cluster the rows by density.

    A row is a core point if it has weight, and the rows at most `eps` from it, itself included, weigh at least
    `min_samples`. Clusters are numbered by their first core point. A border point joins the first that reaches it.

    Parameters
    ----------
    X : array-like of shape (n, d), or (n, n) if the metric is "precomputed"
    eps : float
    min_samples : int
    metric, p
        As in `pairwise_distances`, or "precomputed".
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    DensityClusters

    Examples
    --------
    >>> dbscan([[0], [1], [2], [9]], eps=1, min_samples=3)
    DensityClusters(labels=array([ 0,  0,  0, -1]), core_indices=array([1]))
    """
    near = _square_distances(X, metric, p) <= eps
    weights = _weights(sample_weight, len(near))
    core = (near @ weights >= min_samples) & (weights != 0)
    return DensityClusters(_spread_labels(near, core), np.flatnonzero(core))


def dbscan_predict(
    cores: ArrayLike, core_labels: ArrayLike, queries: ArrayLike, eps: float, *, metric: str = "euclidean", p: float = 2
) -> Indices:
    """Give each query the label of the nearest core point, or -1 if none is within `eps`. Ties go to the first.

    Examples
    --------
    >>> dbscan_predict([[0], [4]], [0, 1], [[2], [3], [7]], eps=2)
    array([ 0,  1, -1])
    """
    labels, queries = np.asarray(core_labels, dtype=np.intp), _floats(queries)
    if len(labels) == 0:
        return np.full(len(queries), -1)
    distances = pairwise_distances(queries.copy(), cores, metric, p=p)
    return np.where(distances.min(axis=1) <= eps, labels[distances.argmin(axis=1)], -1)


def _spread_labels(near: NDArray[np.bool_], core: NDArray[np.bool_]) -> Indices:
    """Flood a graph from each unlabelled core row in turn. Other rows take a label but do not pass it on."""
    labels, n_clusters = np.full(len(near), -1), 0
    for seed in np.flatnonzero(core):
        if labels[seed] >= 0:
            continue
        frontier = np.array([seed])
        while len(frontier):
            labels[frontier] = n_clusters
            frontier = np.flatnonzero(near[frontier[core[frontier]]].any(axis=0) & (labels < 0))
        n_clusters += 1
    return labels
