"""Divisive clustering (DIANA): split the widest cluster until every row is alone."""

import heapq

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml.reference.pairwise import Floats, _floats, _square_distances


def diana(X: ArrayLike, metric: str = "euclidean", *, p: float = 2) -> Floats:
    """Build Kaufman and Rousseeuw's hierarchy. Of equally wide clusters, that with the lowest row is split first.

    Parameters
    ----------
    X : array-like of shape (n, d), or (n, n) if the metric is "precomputed"
    metric, p
        As in `pairwise_distances`, or "precomputed".

    Returns
    -------
    ndarray of shape (n - 1, 4)
        SciPy's linkage matrix: the splits from last to first, each at the diameter of the cluster that it splits.

    Examples
    --------
    >>> diana([[0], [1], [5]])
    array([[0., 1., 1., 2.],
           [2., 3., 5., 3.]])
    """
    distances = _square_distances(X, metric, p)
    n = len(distances)
    merges = np.empty((n - 1, 4))
    # Each entry ends with the cell of the linkage matrix that will hold the cluster's number.
    waiting: list[tuple[float, int, NDArray[np.intp], Floats]] = [(-distances.max(), 0, np.arange(n), np.empty(1))]
    for step in reversed(range(n - 1)):
        width, _, rows, cell = heapq.heappop(waiting)
        cell[0] = n + step
        merges[step, 2:] = -width, len(rows)
        splinter = _splinter(distances[np.ix_(rows, rows)])
        for side, part in enumerate((rows[splinter], rows[~splinter])):
            if len(part) == 1:
                merges[step, side] = part[0]
            else:
                heapq.heappush(waiting, (-distances[np.ix_(part, part)].max(), part[0], part, merges[step, side:]))
    merges[:, :2].sort(axis=1)
    return merges


def divisive_coefficient(Z: ArrayLike) -> float:
    """Average, over the rows, 1 minus the diameter of the row's last cluster over that of all; 0 if that is 0.

    Examples
    --------
    >>> round(divisive_coefficient(diana([[0], [1], [5]])), 4)
    0.5333
    """
    Z = _floats(Z)
    if not Z[:, 2].any():
        return 0.0
    last_diameters = np.repeat(Z[:, 2], (Z[:, :2] <= len(Z)).sum(axis=1))
    return float(np.mean(1 - last_diameters / Z[-1, 2]))


def _splinter(distances: Floats) -> NDArray[np.bool_]:
    """Start a group with the most remote row. Then move over whichever row most prefers it, while any does."""
    n = len(distances)
    moved, to_rest, to_splinter = np.zeros(n, bool), distances.sum(axis=1), np.zeros(n)
    row = to_rest.argmax()
    for size in range(1, n):
        moved[row] = True
        to_rest -= distances[row]
        to_splinter += distances[row]
        # The difference of the two mean distances, times both counts, so that ties between integers stay ties.
        gains = np.where(moved, -np.inf, size * to_rest - (n - size - 1) * to_splinter)
        row = gains.argmax()
        if gains[row] <= 0:
            break
    return moved
