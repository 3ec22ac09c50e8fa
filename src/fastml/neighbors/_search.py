"""What the neighbour estimators share: fitting the index, and the k nearest points."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, isspmatrix
from sklearn import get_config
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from fastml._estimator import Estimator, feature_names
from fastml._inputs.arrays import as_dense, as_items, as_matrix, as_sparse, at_least
from fastml._inputs.metrics import NAMED_ORDERS, as_metric, check_distances, check_order
from fastml._inputs.parameters import check_choice, check_count
from fastml._kernels.neighbors.searcher import Searcher
from fastml._kernels.pairwise.matrices import Rows
from fastml._runtime.threads import thread_limit


class NeighborSearch(MultiOutputMixin, Estimator):
    n_neighbors: int
    algorithm: str
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    _searcher: Searcher

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        if not isinstance(self.metric_params, dict | None):
            raise TypeError(f"metric_params must be a dict or None, got {self.metric_params!r}.")
        metric, options = self.metric, dict(self.metric_params or {})
        if self.p is not None:
            check_order(self.p)
        if isinstance(metric, str) and metric in ("minkowski", "p"):
            p = check_order(options.pop("p", self.p))
            return (
                (NAMED_ORDERS[p], options)
                if p in NAMED_ORDERS
                else (metric, {**options, "p": p, "w": options.get("w")})
            )
        return metric, options

    def _rows(self, X: Any, metric: Any) -> Rows:
        """X as points or queries. A metric function gets rows in the dtype that they came in."""
        rows = as_matrix(X)
        return as_items(X) if callable(metric) else rows

    def _fit(self, source: Any, X: Rows, **attributes: Any) -> None:
        """Index X, which was made from `source`, and set the fitted attributes."""
        check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
        check_count("leaf_size", self.leaf_size)
        k = 1 if self.n_neighbors is None else check_count("n_neighbors", self.n_neighbors)
        metric, options = self._effective_metric()
        X = X if type(X) is np.ndarray else X.copy()
        searcher = Searcher(as_metric(metric, options, X), X, self.algorithm, k)
        if searcher.metric is None:
            check_distances(X, X.shape[0])
        searcher.index(X.dtype)
        self._set_fitted(
            X,
            feature_names(source),
            effective_metric_=metric,
            effective_metric_params_=options,
            n_samples_fit_=X.shape[0],
            _searcher=searcher,
            **attributes,
        )

    def _queries(self, X: Any) -> Rows | None:
        if X is None:
            self._require_fitted()
            return None
        queries = self._new_rows(X, lambda X: self._rows(X, self._searcher.metric))
        points = self._searcher.X
        if callable(self._searcher.metric):
            return queries
        if self._searcher.metric is None:
            check_distances(queries, points.shape[0])
            return queries
        if type(queries) is not type(points):
            queries = as_dense(queries) if type(points) is np.ndarray else as_sparse(queries)
        return at_least(queries, points.dtype)

    def _nearest(self, X: Any, n_neighbors: int | None, with_distances: bool) -> tuple[np.ndarray, np.ndarray]:
        with thread_limit(self.n_jobs):
            queries = self._queries(X)
            k = check_count("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
            if k > (n := self._searcher.X.shape[0]) - (X is None):
                raise ValueError(
                    f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k} and "
                    f"n_samples_fit = {n} (n_samples = {n} in fit)."
                )
            return self._searcher.nearest(queries, k, with_distances)

    def _graph(self, distances: np.ndarray | None, ids: np.ndarray, starts: np.ndarray) -> Any:
        container = csr_matrix if get_config()["sparse_interface"] == "spmatrix" else csr_array
        values = np.ones(ids.size) if distances is None else distances.ravel()
        return container((values, ids.ravel(), starts), shape=(len(starts) - 1, self.n_samples_fit_))

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The nearest fitted points to each row of X, nearest first; in a tie, the lowest index first.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_queries, n_features), default=None
            None asks for each fitted point's neighbours, itself left out.
        n_neighbors : int, default=None
            None means the estimator's own.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors), if `return_distance`
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        distances, ids = self._nearest(X, n_neighbors, bool(return_distance))
        return (distances, ids) if return_distance else ids

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """`kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit_): ones, or distances by `mode`."""
        weighted = check_choice("mode", mode, ("connectivity", "distance")) == "distance"
        distances, ids = self._nearest(X, n_neighbors, weighted)
        return self._graph(distances if weighted else None, ids, np.arange(len(ids) + 1) * ids.shape[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The points are stored, not the index, whose layout depends on the CPU."""
        state = super().__getstate__()
        if searcher := state.pop("_searcher", None):
            X = searcher.X
            state["_points"] = X if type(X) is np.ndarray else [X.data, X.indices, X.indptr, isspmatrix(X)]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (X := self.__dict__.pop("_points", None)) is not None:
            if isinstance(X, list):
                X = (csr_matrix if X[3] else csr_array)(tuple(X[:3]), shape=(self.n_samples_fit_, self.n_features_in_))
            X = (as_items if callable(self.effective_metric_) else as_matrix)(X, finite=False)
            metric = as_metric(self.effective_metric_, self.effective_metric_params_, X)
            self._searcher = Searcher(metric, X, self.algorithm, self.n_neighbors or 1)
