"""Nearest neighbours by measuring every distance and sorting."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.pairwise import Floats, Indices, _distance_rows, _floats


def kneighbors(
    X: ArrayLike, queries: ArrayLike | None = None, n_neighbors: int = 5, metric: str = "euclidean", *, p: float = 2
) -> tuple[Floats, Indices]:
    """Find the rows of X nearest to each query. Ties go to the lowest index.

    Parameters
    ----------
    X : array-like of shape (n, d)
    queries : array-like of shape (m, d), optional
        By default each row of X, which is then not its own neighbour.
    n_neighbors : int
    metric, p
        As in `pairwise_distances`.

    Returns
    -------
    distances, indices : ndarray of shape (m, n_neighbors)
        Nearest first.

    Examples
    --------
    >>> kneighbors([[0], [2], [4], [9]], [[3]], n_neighbors=3)
    (array([[1., 1., 3.]]), array([[1, 2, 0]]))
    """
    X = _floats(X)
    distances, indices = [], []
    for row, others in _measure(X, queries, metric, p):
        farthest = np.partition(row[others], n_neighbors - 1)[n_neighbors - 1]
        inside = others[row[others] <= farthest]
        nearest = inside[np.argsort(row[inside], kind="stable")][:n_neighbors]
        distances.append(row[nearest])
        indices.append(nearest)
    return np.array(distances), np.array(indices)


def radius_neighbors(
    X: ArrayLike,
    queries: ArrayLike | None = None,
    radius: float = 1.0,
    metric: str = "euclidean",
    *,
    p: float = 2,
    sort_results: bool = False,
) -> tuple[list[Floats], list[Indices]]:
    """Find the rows of X at a distance of at most `radius` from each query.

    Parameters
    ----------
    X : array-like of shape (n, d)
    queries : array-like of shape (m, d), optional
        By default each row of X, which is then not its own neighbour.
    radius : float
    metric, p
        As in `pairwise_distances`.
    sort_results : bool
        Order each result by (distance, index) instead of by index.

    Returns
    -------
    distances, indices : list of m ndarrays

    Examples
    --------
    >>> radius_neighbors([[0], [2], [9]], [[3]], radius=3)
    ([array([3., 1.])], [array([0, 1])])
    """
    distances, indices = [], []
    for row, others in _measure(_floats(X), queries, metric, p):
        inside = others[row[others] <= radius]
        if sort_results:
            inside = inside[np.argsort(row[inside], kind="stable")]
        distances.append(row[inside])
        indices.append(inside)
    return distances, indices


def knn_probabilities(
    X: ArrayLike,
    y: ArrayLike,
    queries: ArrayLike | None = None,
    n_neighbors: int = 5,
    metric: str = "euclidean",
    *,
    p: float = 2,
    weights: str = "uniform",
) -> Floats:
    """Compute each class's share of the votes of the nearest neighbours.

    Parameters
    ----------
    X, queries, n_neighbors, metric, p
        As in `kneighbors`.
    y : array-like of shape (n,)
        The class of each row of X.
    weights : {"uniform", "distance"}
        Equal votes, or votes of 1 / distance. In the second case neighbours at distance 0 share the whole vote.

    Returns
    -------
    ndarray of shape (m, n_classes)
        The classes are in sorted order. The prediction is the first of the largest.

    Examples
    --------
    >>> knn_probabilities([[0], [4], [9]], ["a", "b", "b"], [[1]], n_neighbors=2, weights="distance")
    array([[0.75, 0.25]])
    """
    classes, codes = np.unique(np.asarray(y), return_inverse=True)
    return knn_regression(X, np.eye(len(classes))[codes], queries, n_neighbors, metric, p=p, weights=weights)


def knn_regression(
    X: ArrayLike,
    y: ArrayLike,
    queries: ArrayLike | None = None,
    n_neighbors: int = 5,
    metric: str = "euclidean",
    *,
    p: float = 2,
    weights: str = "uniform",
) -> Floats:
    """Average the targets of the nearest neighbours.

    Parameters
    ----------
    X, queries, n_neighbors, metric, p
        As in `kneighbors`.
    y : array-like of shape (n,) or (n, n_outputs)
    weights : {"uniform", "distance"}
        As in `knn_probabilities`.

    Returns
    -------
    ndarray of shape (m,) or (m, n_outputs)

    Examples
    --------
    >>> knn_regression([[0], [4], [9]], [10, 20, 90], [[1]], n_neighbors=2)
    array([15.])
    """
    y = _floats(y)
    distances, indices = kneighbors(X, queries, n_neighbors, metric, p=p)
    return np.array(
        [np.average(y[i], axis=0, weights=_votes(d, weights)) for d, i in zip(distances, indices, strict=True)]
    )


def _measure(X: Floats, queries: ArrayLike | None, metric: str, p: float) -> Iterator[tuple[Floats, Indices]]:
    """Yield each query's distances to all of X, and the rows that may be its neighbours."""
    points = X if queries is None else _floats(queries)
    rows = np.arange(len(X))
    for i, distances in enumerate(_distance_rows(points, X, metric, p)):
        yield distances, np.delete(rows, i) if queries is None else rows


def _votes(distances: Floats, weights: str) -> Floats:
    if weights == "uniform":
        return np.ones_like(distances)
    if weights != "distance":
        raise ValueError(f"Unknown weights {weights!r}.")
    nearest = distances.min()
    return nearest / distances if nearest > 0 else _floats(distances == 0)
