"""k-medoids."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastml._inputs.arrays import as_dense, at_least
from fastml._inputs.frames import as_array
from fastml._inputs.parameters import as_random, check_choice, check_count
from fastml._inputs.spaces import Space, read_space
from fastml._inputs.targets import as_weights
from fastml._kernels.clusters.medoids import spread_medoids, swap_medoids
from fastml._kernels.pairwise.matrices import Rows, checked_matrix, row_chunks
from fastml._runtime import memory
from fastml._runtime.threads import thread_limit
from fastml.cluster._base import MetricClusterer, restored_space, stored_space, take_rows

CLARA_SAMPLES, CLARA_ROWS = 5, 4000


def _nearest(space: Space, rows: Rows, medoids: np.ndarray, centres: Rows) -> tuple[np.ndarray, np.ndarray]:
    labels, distances = [], []
    for _, some in row_chunks(rows, medoids):
        matrix = as_dense(some)[:, medoids] if space.metric is None else checked_matrix(space.metric, some, centres)
        labels.append(matrix.argmin(axis=1))
        distances.append(matrix[np.arange(len(matrix)), labels[-1]])
    return np.concatenate(labels), np.concatenate(distances, dtype=np.float64)


class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetricClusterer):
    """The rows that, as centres, give the least sum of distances, as far as single swaps can find (FasterPAM).

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str or callable, default="euclidean"
        As for `pairwise_distances`; it must be symmetric.
    metric_params : dict, default=None
    method : {"auto", "pam", "clara"}, default="auto"
        "pam" needs the matrix of all distances. "clara" solves five samples, each with the best medoids so far, and
        keeps the best on all the rows. "auto" takes it where the matrix would fill over half of the free memory.
    init : {"k-medoids++", "random"} or array of row numbers, default="k-medoids++"
    n_init : int, default=1
    max_iter : int, default=100
        The most passes over the candidates.
    sample_size : int, default=None
        For "clara"; None means 4,000 if those fit, and at least four rows for each cluster.
    random_state : int or RandomState, default=None
    verbose : int, default=0
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Attributes
    ----------
    medoid_indices_, cluster_centers_ : ndarray
        The medoids' row numbers, and those rows; None for "precomputed".
    labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        `inertia_` is the weighted sum of the distances to the nearest medoid.

    Examples
    --------
    >>> sorted(KMedoids(2, random_state=0).fit([[0], [1], [3], [20], [21], [23]]).medoid_indices_.tolist())
    [1, 4]
    """

    n_clusters: int
    metric_params: dict[str, Any] | None
    method: str
    init: Any
    n_init: int
    max_iter: int
    sample_size: int | None
    random_state: Any
    verbose: int
    medoid_indices_: np.ndarray
    labels_: np.ndarray
    _space: dict[str, Any]

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        method: str = "auto",
        init: Any = "k-medoids++",
        n_init: int = 1,
        max_iter: int = 100,
        sample_size: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _given_medoids(self, k: int, n: int) -> np.ndarray:
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-medoids++", "random"))
            return np.empty(0, np.int64)
        given = as_array(self.init, "init")
        if (
            given.shape != (k,)
            or given.dtype.kind not in "iu"
            or len(set(given.tolist())) < k
            or not 0 <= given.min() <= given.max() < n
        ):
            raise ValueError(f"init must hold {k} different row numbers below {n}, got {self.init!r}.")
        return given.astype(np.int64)

    def _sample_size(self, k: int, n: int) -> int:
        """For CLARA on n rows; 0 if it is not wanted."""
        wanted = None if self.sample_size is None else check_count("sample_size", self.sample_size, k)
        if not n or (self.method == "auto" and n <= 2000):
            return 0
        fitting = math.isqrt(memory.available_bytes() // 16)
        return 0 if self.method == "auto" and n <= fitting else wanted or max(min(CLARA_ROWS, fitting), 4 * k)

    def _solve(
        self, space: Space, chosen: np.ndarray, weights: np.ndarray, first: np.ndarray, random: Any
    ) -> tuple[np.ndarray, int, bool]:
        """On the chosen rows, which are sorted, from the medoids `first` if there are any."""
        rows, k, weights, runs = space.rows, self.n_clusters, weights[chosen], []
        if len(chosen) < rows.shape[0]:
            rows = rows[np.ix_(chosen, chosen)] if space.metric is None else take_rows(rows, chosen)
        if space.metric is not None:
            memory.require_memory(
                len(chosen) ** 2 * (4 if rows.dtype == np.float32 else 8),
                "The matrix of all pairs",
                "method='clara' needs none.",
            )
            rows = checked_matrix(space.metric, rows, rows)
        for _ in range(1 if len(first) else self.n_init):
            if len(first):
                medoids = chosen.searchsorted(first)
            else:
                medoids = (
                    random.choice(len(rows), k, replace=False)
                    if self.init == "random"
                    else spread_medoids(rows, weights, k, random)
                )
            runs.append(
                (*swap_medoids(rows, weights, medoids, self.max_iter, "KMedoids" if self.verbose else None), medoids)
            )
        _, n_passes, converged, medoids = min(runs, key=lambda run: run[0])
        return chosen[medoids], n_passes, converged

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Swap medoids with other rows until no swap lowers the cost."""
        k, method = (
            check_count("n_clusters", self.n_clusters),
            check_choice("method", self.method, ("auto", "pam", "clara")),
        )
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter, 0)
        with thread_limit(self.n_jobs):
            space, random, runs = read_space(X, self.metric, self.metric_params), as_random(self.random_state), []
            space.require_symmetry()
            space.require_summable()
            given = as_weights(sample_weight, n := space.rows.shape[0])
            weights, best = np.ones(n) if given is None else given, self._given_medoids(k, n)
            if len(candidates := weights.nonzero()[0]) < k:
                raise ValueError(f"n_samples={len(candidates)} with weight should be >= n_clusters={k}.")
            size = self._sample_size(
                k, len(candidates) if method == "clara" or (method == "auto" and space.metric is not None) else 0
            )
            is_sampled = 0 < size < len(candidates)
            for _ in range(CLARA_SAMPLES if is_sampled else 1):
                chosen = np.union1d(random.choice(candidates, size, replace=False) if is_sampled else candidates, best)
                medoids, n_passes, converged = self._solve(space, chosen, weights, best, random)
                labels, distances = _nearest(space, space.rows, medoids, take_rows(space.rows, medoids))
                runs.append((float((distances * weights).sum()), medoids, labels, n_passes, converged))
                runs = [min(runs, key=lambda run: run[0])]
                best = runs[0][1]
        cost, medoids, labels, n_passes, converged = runs[0]
        if (n_used := np.count_nonzero(np.bincount(labels))) < k:
            message = f"Only {n_used} distinct clusters were found, fewer than n_clusters={k}: X has duplicate rows."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif not converged and self.max_iter:
            warnings.warn(
                f"Swaps were still left after max_iter={self.max_iter} passes.", ConvergenceWarning, stacklevel=3
            )
        stored = stored_space(self.metric, self.metric_params, space, medoids)
        centres = (
            None
            if space.metric is None
            else stored["rows"].copy()
            if space.scale is None
            else np.asarray(X, object)[medoids]
        )
        self._finish(
            X, space, medoid_indices_=medoids, cluster_centers_=centres, labels_=labels, inertia_=cost,
            n_iter_=n_passes, _space=stored, _derived={},
        )  # fmt: skip
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """`labels_`, after `fit`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _queries(self, X: Any) -> tuple[Space, Rows, np.ndarray, Rows]:
        self._check_names(X)
        if "space" not in self._derived:
            self._derived["space"] = restored_space(self._space)
        space = self._derived["space"]
        rows = space.queries(X, type(self).__name__)
        return (
            space,
            rows,
            self.medoid_indices_,
            space.rows if callable(space.metric) else at_least(space.rows, rows.dtype),
        )

    def predict(self, X: Any) -> np.ndarray:
        """The nearest medoid; the first in a tie."""
        with thread_limit(self.n_jobs):
            return _nearest(*self._queries(X))[0]

    def transform(self, X: Any) -> np.ndarray:
        """The distance to each medoid."""
        with thread_limit(self.n_jobs):
            space, rows, medoids, centres = self._queries(X)
            return as_dense(rows)[:, medoids] if space.metric is None else checked_matrix(space.metric, rows, centres)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of the distances to the nearest medoids."""
        with thread_limit(self.n_jobs):
            distances = _nearest(*self._queries(X))[1]
        weights = as_weights(sample_weight, len(distances))
        return -float((distances if weights is None else distances * weights).sum())

    @property
    def _n_features_out(self) -> int:
        return len(self.medoid_indices_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
