"""k-medoids on a matrix of distances: the cost, and the swap phase of PAM."""

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, Indices, _floats


def medoid_cost(distances: ArrayLike, medoids: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Sum the weighted distances from each row to its nearest medoid.

    Parameters
    ----------
    distances : array-like of shape (n, n)
    medoids : array-like of shape (n_clusters,)
        Row numbers.
    sample_weight : array-like of shape (n,), optional

    Examples
    --------
    >>> medoid_cost([[0, 1, 5], [1, 0, 4], [5, 4, 0]], [0])
    6.0
    """
    distances = _floats(distances)
    return float(_weights(sample_weight, len(distances)) @ distances[:, np.asarray(medoids)].min(axis=1))


def swap_costs(distances: ArrayLike, medoids: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Floats:
    """Compute the cost after each possible swap.

    Returns
    -------
    ndarray of shape (n_clusters, n)
        The cost with medoid i replaced by row j. Infinite if that row has no weight, as it counts as absent.

    Examples
    --------
    >>> swap_costs([[0, 1, 5], [1, 0, 4], [5, 4, 0]], [0])
    array([[6., 5., 9.]])
    """
    distances, chosen = _floats(distances), np.asarray(medoids)
    weights = _weights(sample_weight, len(distances))
    costs = np.empty((len(chosen), len(distances)))
    for i in range(len(chosen)):
        to_others = distances[:, np.delete(chosen, i)].min(axis=1, initial=np.inf)
        costs[i] = weights @ np.minimum(distances, to_others[:, None])
    return np.where(weights > 0, costs, np.inf)


def pam_swap(distances: ArrayLike, medoids: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Indices:
    """Make the best swap of a medoid for another row, for as long as one lowers the cost.

    Returns
    -------
    ndarray of shape (n_clusters,)
        The final medoids.

    Examples
    --------
    >>> pam_swap([[0, 1, 5], [1, 0, 4], [5, 4, 0]], [0])
    array([1])
    """
    chosen = np.array(medoids, dtype=np.intp)
    cost = medoid_cost(distances, chosen, sample_weight=sample_weight)
    while True:
        costs = swap_costs(distances, chosen, sample_weight=sample_weight)
        if costs.min() >= cost:
            return chosen
        leaving, entering = np.unravel_index(costs.argmin(), costs.shape)
        chosen[leaving], cost = entering, costs.min()
