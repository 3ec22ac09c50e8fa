"""DBSCAN."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastml._inputs.parameters import check_choice, check_count, check_size
from fastml._inputs.spaces import read_space, with_order
from fastml._inputs.targets import as_weights
from fastml._kernels.clusters.dbscan import dbscan
from fastml._kernels.neighbors.searcher import Searcher
from fastml._runtime.threads import thread_limit
from fastml.cluster._base import MetricClusterer, restored_space, stored_space

ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")


class DBSCAN(MetricClusterer):
    """Clusters of core points, which have `min_samples` points within `eps`, with the points next to them.

    Parameters
    ----------
    eps : float, default=0.5
    min_samples : int, default=5
        The least weight within `eps` of a core point, its own included.
    metric : str or callable, default="euclidean"
        As for `pairwise_distances`. In a sparse "precomputed" matrix, only stored entries can be neighbours.
    metric_params : dict, default=None
    algorithm, leaf_size
        Hints that are not needed.
    p : float, default=None
        The order of "minkowski"; None means 2.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Attributes
    ----------
    labels_ : ndarray
        -1 for noise. They are scikit-learn's, also for a border point next to two clusters.
    core_sample_indices_, components_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = DBSCAN(1, min_samples=2).fit([[0], [1], [5], [9], [10]])
    >>> model.labels_, model.predict([[8.5], [5]])
    (array([ 0,  0, -1,  1,  1]), array([ 1, -1]))
    """

    eps: float
    min_samples: int
    metric_params: dict[str, Any] | None
    algorithm: str
    leaf_size: int
    p: float | None
    labels_: np.ndarray
    core_sample_indices_: np.ndarray
    _space: dict[str, Any]
    _eps: float

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Label the rows. One of weight 0 is never a core point."""
        if not (eps := check_size("eps", self.eps)):
            raise ValueError("eps must be above 0, got 0.")
        least, options = (
            check_count("min_samples", self.min_samples),
            with_order(self.metric, self.metric_params, self.p),
        )
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_count("leaf_size", self.leaf_size)
        with thread_limit(self.n_jobs):
            space = read_space(X, self.metric, options, takes_gower=False)
            labels, is_core = dbscan(
                space.metric, space.rows, eps, float(least), as_weights(sample_weight, space.rows.shape[0])
            )
        stored = stored_space(self.metric, options, space, cores := is_core.nonzero()[0])
        components = space.rows[cores] if space.metric is None else stored["rows"]
        self._finish(
            X,
            space,
            labels_=labels,
            core_sample_indices_=cores,
            components_=components,
            _space=stored,
            _eps=eps,
            _derived={},
        )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """`labels_`, after `fit`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> np.ndarray:
        """The label of the nearest core point if that is within `eps`, and otherwise -1."""
        self._check_names(X)
        if "searcher" not in self._derived:
            space = restored_space(self._space).in_doubles()
            self._derived.update(space=space, searcher=Searcher(space.metric, space.rows))
        with thread_limit(self.n_jobs):
            rows, cores = self._derived["space"].queries(X, type(self).__name__), self.core_sample_indices_
            if not len(cores):
                return np.full(rows.shape[0], -1)
            if self._derived["space"].metric is not None:
                distances, ids = (each[:, 0] for each in self._derived["searcher"].nearest(rows, 1))
            elif type(rows) is np.ndarray:
                distances, ids = rows[:, cores].min(axis=1), rows[:, cores].argmin(axis=1)
            else:
                graph = rows[:, cores].tocoo()
                order, distances, ids = (
                    np.lexsort((graph.col, graph.data))[::-1],
                    np.full(rows.shape[0], np.nan, rows.dtype),
                    np.zeros(rows.shape[0], int),
                )
                distances[graph.row[order]], ids[graph.row[order]] = graph.data[order], graph.col[order]
        return np.where(distances <= self._eps, self.labels_[cores[ids]], -1)
