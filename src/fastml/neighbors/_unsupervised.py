"""Neighbour search without labels."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastml._inputs.arrays import as_numbers
from fastml._inputs.parameters import check_choice, check_size
from fastml._runtime.threads import thread_limit
from fastml.neighbors._search import NeighborSearch


def _ragged(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.fromiter((values[start:stop] for start, stop in pairwise(starts.tolist())), object, len(starts) - 1)


def _radii(radius: Any, n_queries: int) -> np.ndarray:
    radii = as_numbers(radius, "radius").astype(np.float64)
    if radii.shape not in ((), (n_queries,)):
        raise ValueError(f"radius must be one number, or one for each of {n_queries} queries; got shape {radii.shape}.")
    check_size("radius", radii.min())
    return np.full(n_queries, radii)


class NearestNeighbors(NeighborSearch):
    """Exact search for the nearest points, or for all within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A speed hint; the result is the same. Both trees mean the kd-tree, which takes up to 16 columns.
    leaf_size : int, default=30
        A speed hint that is not used.
    metric : str or callable, default="minkowski"
        Any metric of `fastml.metrics.pairwise_distances`. With "precomputed", X holds distances, dense or sparse.
    p : float, default=2
        The order of the Minkowski metric.
    metric_params : dict, default=None
        Further keywords for the metric.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_, n_samples_fit_
        As in scikit-learn.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [7]]).kneighbors([[6]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X. A clean array is not copied, so do not change it afterwards."""
        if self.radius is not None:
            check_size("radius", self.radius)
        with thread_limit(self.n_jobs):
            self._fit(X, self._rows(X, self.metric))
        return self

    def _within(self, X: Any, radius: Any, sort_results: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with thread_limit(self.n_jobs):
            queries = self._queries(X)
            n = (self._searcher.X if queries is None else queries).shape[0]
            return self._searcher.within(
                queries, _radii(self.radius if radius is None else radius, n), bool(sort_results)
            )

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The fitted points within the radius of each row of X, the boundary included.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_queries, n_features), default=None
            None asks for each fitted point's neighbours, itself left out.
        radius : float or array of shape (n_queries,), default=None
            None means the estimator's own.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Whether to order each list by distance, not by index.

        Returns
        -------
        distances : object ndarray of n_queries arrays, if `return_distance`
        indices : object ndarray of n_queries arrays
        """
        distances, ids, starts = self._within(X, radius, sort_results)
        return (_ragged(distances, starts), _ragged(ids, starts)) if return_distance else _ragged(ids, starts)

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of shape (n_queries, n_samples_fit_): ones, or distances by `mode`."""
        weighted = check_choice("mode", mode, ("connectivity", "distance")) == "distance"
        distances, ids, starts = self._within(X, radius, sort_results)
        return self._graph(distances if weighted else None, ids, starts)
