"""k-means: greedy k-means++ seeding, Lloyd's iteration and the mini-batch update."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml.reference.pairwise import Floats, Indices, _floats, pairwise_distances, pairwise_distances_argmin_min


class Clustering(NamedTuple):
    """The result of `kmeans`. The inertia is the weighted sum of squared distances to the nearest centre."""

    centers: NDArray[np.floating]
    labels: Indices
    inertia: float
    n_iter: int


def kmeans_plusplus(
    X: ArrayLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    random_state: int | np.random.RandomState | None = None,
    n_local_trials: int | None = None,
) -> tuple[Floats, Indices]:
    """Pick starting centres that are spread over the data.

    The first is drawn in proportion to weight. For each later one, a few candidates are drawn in proportion to weight
    times squared distance to the nearest centre so far, and the one that leaves the least inertia is kept.

    Parameters
    ----------
    X : array-like of shape (n, d)
    n_clusters : int
    sample_weight : array-like of shape (n,), optional
    random_state : int or RandomState, optional
        Consumed in the same order as by scikit-learn, so a seed picks the same rows.
    n_local_trials : int, optional
        Candidates for each centre, 2 + floor(ln(n_clusters)) by default.

    Returns
    -------
    centers : ndarray of shape (n_clusters, d)
    indices : ndarray of shape (n_clusters,)

    Examples
    --------
    >>> kmeans_plusplus([[0], [0], [9], [9]], 2, random_state=0)[0].ravel()
    array([9., 0.])
    """
    X = _floats(X)
    weights = _weights(sample_weight, len(X))
    rng = random_state if isinstance(random_state, np.random.RandomState) else np.random.RandomState(random_state)
    n_trials = n_local_trials or 2 + int(np.log(n_clusters))
    points = X / _unit(X)

    chosen = [int(rng.choice(len(X), p=weights / weights.sum()))]
    costs = pairwise_distances(points[chosen], points, "sqeuclidean")[0]
    while len(chosen) < n_clusters:
        cumulative = np.cumsum(weights * costs)
        candidates = np.searchsorted(cumulative, rng.uniform(size=n_trials) * cumulative[-1])
        outcomes = np.minimum(costs, pairwise_distances(points[candidates], points, "sqeuclidean"))
        best = np.argmin((outcomes * weights).sum(axis=1))
        chosen.append(int(candidates[best]))
        costs = outcomes[best]
    return X[chosen], np.array(chosen)


def kmeans(
    X: ArrayLike, init: ArrayLike, *, sample_weight: ArrayLike | None = None, max_iter: int = 300, tol: float = 1e-4
) -> Clustering:
    """Run Lloyd's iteration: give each row to its nearest centre, then move each centre to the mean of its rows.

    Ties go to the lowest index. A cluster with no weight takes the row farthest from its own centre, with its copies,
    unless it has no weight, lies on its centre or is all that its cluster has. If none is left, the centre stays.

    Parameters
    ----------
    X : array-like of shape (n, d)
        If float32, the centres are rounded to float32 after each update.
    init : array-like of shape (n_clusters, d)
    sample_weight : array-like of shape (n,), optional
    max_iter : int
    tol : float
        Stop when no label changes, or the summed squared shift of the centres is at most `tol` times the mean weighted
        variance of the columns.

    Returns
    -------
    Clustering
        `centers`, `labels` (those of the final centres), `inertia` and `n_iter`.

    Examples
    --------
    >>> result = kmeans([[0], [2], [10], [12]], init=[[0], [2]])
    >>> result.centers.ravel(), result.labels, result.inertia
    (array([ 1., 11.]), array([0, 0, 1, 1]), 4.0)
    """
    dtype = np.float32 if np.asarray(X).dtype == np.float32 else np.float64
    X, centers = _floats(X), _floats(np.asarray(init, dtype=dtype))
    weights = _weights(sample_weight, len(X))
    present = weights > 0
    unit = _unit(X[present])
    points = X[present] / unit
    variances = np.average((points - _mean(points, weights[present])) ** 2, axis=0, weights=weights[present])

    labels, distances = pairwise_distances_argmin_min(X, centers)
    n_iter, settled = 0, False
    while n_iter < max_iter:
        n_iter += 1
        members = _fill_empty_clusters(X, labels, distances, present, len(centers))
        moved = centers.copy()
        for cluster in np.unique(members[present]):
            rows = present & (members == cluster)
            moved[cluster] = _mean(X[rows], weights[rows]).astype(dtype)
        shift = np.sum(((moved - centers) / unit) ** 2)
        centers, previous = moved, labels
        labels, distances = pairwise_distances_argmin_min(X, centers)
        if settled or shift <= tol * variances.mean():
            break
        settled = np.array_equal(labels[present], previous[present])

    with np.errstate(over="ignore"):
        inertia = float(np.sum(weights[present] * distances[present] ** 2))
    return Clustering(centers.astype(dtype), labels, inertia, n_iter)


def minibatch_step(
    X: ArrayLike, centers: ArrayLike, counts: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats]:
    """Update the centres from one batch, so that each is the mean of all the rows it has ever been given.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The batch.
    centers : array-like of shape (n_clusters, d)
    counts : array-like of shape (n_clusters,)
        The weight that each centre has been given so far.
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    centers, counts : ndarray
        Their new values.

    Examples
    --------
    >>> centers, counts = minibatch_step([[4], [20]], centers=[[0], [10]], counts=[3, 0])
    >>> centers.ravel(), counts
    (array([ 1., 20.]), array([4., 1.]))
    """
    X, centers, counts = _floats(X), _floats(centers).copy(), _floats(counts).copy()
    weights = _weights(sample_weight, len(X))
    labels, _ = pairwise_distances_argmin_min(X, centers)
    for cluster in np.unique(labels[weights > 0]):
        rows = labels == cluster
        masses = np.append(weights[rows], counts[cluster])
        centers[cluster] = _mean(np.vstack([X[rows], centers[cluster]]), masses)
        counts[cluster] = masses.sum()
    return centers, counts


def _weights(sample_weight: ArrayLike | None, n: int) -> Floats:
    return np.ones(n) if sample_weight is None else _floats(sample_weight)


def _unit(X: Floats) -> float:
    """Return a power of two near the largest value: dividing by it is exact, and keeps squares in range."""
    return float(np.ldexp(0.5, np.frexp(np.abs(X).max())[1]))


def _mean(X: Floats, weights: Floats) -> Floats:
    origin = X[weights.argmax()]  # measured from one of the rows, an offset costs no digits
    return origin + np.average(X - origin, axis=0, weights=weights)


def _fill_empty_clusters(X: Floats, labels: Indices, distances: Floats, present: NDArray[np.bool_], k: int) -> Indices:
    members = labels.copy()
    empty = list(np.setdiff1d(np.arange(k), labels[present]))
    for row in np.argsort(-distances, kind="stable"):
        if not empty or distances[row] == 0:
            break
        copies = (X[row] == X).all(axis=1)
        if present[row] and members[row] == labels[row] and (present & ~copies & (members == labels[row])).any():
            members[copies] = empty.pop(0)
    return members
