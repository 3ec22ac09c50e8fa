"""OPTICS: an ordering of the rows from which the DBSCAN clusters at any smaller radius can be read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.pairwise import Floats, Indices, _floats, _square_distances


class Ordering(NamedTuple):
    """The result of `optics`. All but `ordering` are indexed by row; what is undefined is infinite, or -1."""

    ordering: Indices
    core_distances: Floats
    reachability: Floats
    predecessor: Indices


def optics(
    X: ArrayLike, min_samples: int = 5, max_eps: float = np.inf, *, metric: str = "euclidean", p: float = 2
) -> Ordering:
    """Visit the rows, always taking next the one that is easiest to reach from those visited.

    A row's core distance is that to its `min_samples`-th nearest row, itself included. It reaches another row at the
    larger of that and their distance, if this is at most `max_eps`. Ties go to the lowest index, and to the
    predecessor that was visited first.

    Parameters
    ----------
    X : array-like of shape (n, d), or (n, n) if the metric is "precomputed"
    min_samples : int
    max_eps : float
    metric, p
        As in `pairwise_distances`, or "precomputed".

    Returns
    -------
    Ordering

    Examples
    --------
    >>> result = optics([[0], [9], [1], [3]], min_samples=2)
    >>> result.ordering, result.reachability
    (array([0, 2, 3, 1]), array([inf,  6.,  1.,  2.]))
    """
    distances = _square_distances(X, metric, p)
    distances = np.where(distances <= max_eps, distances, np.inf)
    n = len(distances)
    core_distances = np.partition(distances, min_samples - 1, axis=1)[:, min_samples - 1]
    reachability, predecessor = np.full(n, np.inf), np.full(n, -1)
    ordering, waiting = np.empty(n, np.intp), np.ones(n, bool)
    for step in range(n):
        rows = np.flatnonzero(waiting)
        ordering[step] = row = rows[reachability[rows].argmin()]
        waiting[row] = False
        offers = np.maximum(distances[row], core_distances[row])
        better = waiting & (offers < reachability)
        reachability[better], predecessor[better] = offers[better], row
    return Ordering(ordering, core_distances, reachability, predecessor)


def optics_dbscan(reachability: ArrayLike, core_distances: ArrayLike, ordering: ArrayLike, eps: float) -> Indices:
    """Read the clusters at radius `eps` from an ordering.

    A row that is reached within `eps` joins the current cluster. Any other starts a new one if it is a core point at
    that radius, and is noise (-1) if not.

    Examples
    --------
    >>> result = optics([[0], [9], [1], [3]], min_samples=2)
    >>> optics_dbscan(result.reachability, result.core_distances, result.ordering, eps=2)
    array([ 0, -1,  0,  0])
    """
    reachability, core_distances = _floats(reachability), _floats(core_distances)
    labels, current = np.full(len(reachability), -1), -1
    for row in np.asarray(ordering):
        if reachability[row] <= eps:
            labels[row] = current
        elif core_distances[row] <= eps:
            labels[row] = current = current + 1
    return labels
