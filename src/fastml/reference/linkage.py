"""Agglomerative clustering (AGNES): merge the two nearest clusters until one is left."""

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.pairwise import Floats, Indices, _floats, _square_distances


def linkage(X: ArrayLike, method: str = "single", metric: str = "euclidean", *, p: float = 2) -> Floats:
    """Build the hierarchy, searching the whole matrix for each merge. Ties go to the clusters with the lowest rows.

    Parameters
    ----------
    X : array-like of shape (n, d), or (n, n) if the metric is "precomputed"
    method : {"single", "complete", "average", "weighted", "ward", "centroid", "median"}
        The last three have their meaning only for Euclidean distances.
    metric, p
        As in `pairwise_distances`, or "precomputed".

    Returns
    -------
    ndarray of shape (n - 1, 4)
        SciPy's linkage matrix. Row i holds the two clusters that form cluster n + i, their distance and its size.

    Examples
    --------
    >>> linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    distances = _square_distances(X, metric, p).copy()
    n = len(distances)
    np.fill_diagonal(distances, np.inf)
    names, sizes, merges = np.arange(n), np.ones(n), np.empty((n - 1, 4))
    for step in range(n - 1):
        a, b = divmod(int(distances.argmin()), n)
        merges[step] = *sorted(names[[a, b]]), distances[a, b], sizes[a] + sizes[b]
        distances[a] = distances[:, a] = lance_williams(distances, sizes, a, b, method)
        distances[b] = distances[:, b] = distances[a, a] = np.inf
        names[a], sizes[a] = n + step, sizes[a] + sizes[b]
    return merges


def lance_williams(distances: Floats, sizes: Floats, a: int, b: int, method: str) -> Floats:
    """Compute the distance from the union of clusters a and b to each other cluster.

    Examples
    --------
    >>> distances = np.array([[0.0, 2, 6], [2, 0, 4], [6, 4, 0]])
    >>> float(lance_williams(distances, np.ones(3), 0, 1, "centroid")[2])
    5.0
    """
    to_a, to_b, gap, n_a, n_b = distances[a], distances[b], distances[a, b], sizes[a], sizes[b]
    if method in ("weighted", "median"):  # average and centroid, with both halves counted alike
        n_a = n_b = 1
    match method:
        case "single":
            return np.minimum(to_a, to_b)
        case "complete":
            return np.maximum(to_a, to_b)
        case "average" | "weighted":
            return (n_a * to_a + n_b * to_b) / (n_a + n_b)
        case "centroid" | "median":
            squares = (n_a * to_a**2 + n_b * to_b**2 - n_a * n_b * gap**2 / (n_a + n_b)) / (n_a + n_b)
        case "ward":
            squares = ((n_a + sizes) * to_a**2 + (n_b + sizes) * to_b**2 - sizes * gap**2) / (n_a + n_b + sizes)
        case _:
            raise ValueError(f"Unknown method {method!r}.")
    return np.sqrt(np.maximum(squares, 0))


def cut_tree(Z: ArrayLike, n_clusters: int | None = None, height: float | None = None) -> Indices:
    """Undo the last `n_clusters - 1` merges, or else those at or above `height` and all that contain one.

    Returns
    -------
    ndarray of shape (n,)
        Labels, numbered by their first row.

    Examples
    --------
    >>> Z = linkage([[9], [0], [1], [4]])
    >>> cut_tree(Z, 2), cut_tree(Z, height=3)
    (array([0, 1, 1, 1]), array([0, 1, 1, 2]))
    """
    Z = _floats(Z)
    n = len(Z) + 1
    clusters = {row: [row] for row in range(n)}
    for step, (a, b, distance, _) in enumerate(Z[: n - (n_clusters or 1)]):
        if (height is None or distance < height) and a in clusters and b in clusters:
            clusters[n + step] = clusters.pop(int(a)) + clusters.pop(int(b))
    labels = np.empty(n, np.intp)
    for label, rows in enumerate(sorted(clusters.values(), key=min)):
        labels[rows] = label
    return labels
