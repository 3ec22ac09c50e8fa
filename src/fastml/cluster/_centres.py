"""What the k-means estimators share: their starts, and all that follows from fitted centres."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._estimator import Estimator
from fastml._inputs.arrays import as_dense, as_matrix, at_least, kernel_ready, require_finite
from fastml._inputs.parameters import check_choice, check_count, check_size
from fastml._inputs.targets import as_weights
from fastml._kernels.kmeans.lloyd import (
    Points,
    as_points,
    exact_cost,
    nearest_centres,
    plus_plus,
    safe_exponent,
    scaled,
)
from fastml._kernels.kmeans.sparse import measure
from fastml._kernels.pairwise.matrices import Rows, distance_matrix
from fastml._kernels.primitives.metrics import Euclidean
from fastml._runtime.memory import require_memory

MOST_CLUSTERS = 2**24  # the assignment counts centres in float32 lanes


class Problem(NamedTuple):
    """The data to cluster. The points are X times `2**exponent`, which is 1 for all but extreme values."""

    X: Rows
    points: Points
    exponent: int

    def true_cost(self, cost: float, centres: np.ndarray) -> float:
        """The cost on X, given that on the points and the centres in X's own scale."""
        return exact_cost(self.X, self.points.weights, centres) if self.exponent else cost


def as_problem(source: Any, sample_weight: Any, n_clusters: Any) -> Problem:
    k, X = check_count("n_clusters", n_clusters), as_matrix(source, finite=False)
    exponent = safe_exponent(require_finite(X, "X", source), X.dtype.itemsize)
    n, n_features = X.shape
    if n < k:
        raise ValueError(f"n_samples={n} should be >= n_clusters={k}.")
    if k > MOST_CLUSTERS:
        raise ValueError(f"n_clusters may be at most {MOST_CLUSTERS:,}, got {k}.")
    require_memory(40 * (k + 16) * n_features, f"Holding {k} dense centres", "Use fewer clusters or columns.")
    return Problem(X, as_points(scaled(X, exponent), as_weights(sample_weight, n)), exponent)


class CentreModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    verbose: int
    cluster_centers_: np.ndarray

    def _init_is_given(self) -> bool:
        return not (isinstance(self.init, str) or callable(self.init))

    def _count_starts(self, random_starts: int) -> int:
        """Check the shared parameters, and return how many starts to try."""
        check_count("max_iter", self.max_iter)
        check_size("tol", self.tol)
        if not isinstance(self.verbose, bool | np.bool_):
            check_count("verbose", self.verbose, 0)
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-means++", "random"))
        if isinstance(self.n_init, str):
            check_choice("n_init", self.n_init, ("auto",))
            return 1 if self._init_is_given() or self.init == "k-means++" else random_starts
        if check_count("n_init", self.n_init) > 1 and self._init_is_given():
            message = f"Explicit initial center position passed: performing only one init, not n_init={self.n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
            return 1
        return self.n_init

    def _label(self, stage: str) -> str | None:
        return f"{type(self).__name__}: {stage}" if self.verbose else None

    def _start(self, points: Points, exponent: int, random: Any) -> np.ndarray:
        """Starting centres for points that have been scaled by `2**exponent`."""
        k, (n, n_features) = int(self.n_clusters), points.X.shape
        if isinstance(self.init, str) and self.init == "k-means++":
            return points.rows(plus_plus(points, k, random, label=self._label("seeding")))
        if isinstance(self.init, str):
            weights = np.ones(n) if points.weights is None else points.weights
            size = min(k, np.count_nonzero(weights))
            return points.rows(np.resize(random.choice(n, size, replace=False, p=weights / weights.sum()), k))
        given = (
            self.init(scaled(points.X, -exponent).copy(), k, random_state=random) if callable(self.init) else self.init
        )
        centres = as_dense(as_matrix(given, "init"))
        if centres.shape != (k, n_features):
            raise ValueError(
                f"The shape of the initial centers (init), {centres.shape}, does not match the number of clusters "
                f"and of features, {(k, n_features)}."
            )
        with np.errstate(over="ignore"):
            centres = scaled(centres, exponent).astype(points.X.dtype)
        if not np.isfinite(centres).all():
            raise ValueError("The initial centers (init) are too large beside the values of X.")
        return centres

    def _rows_and_centres(self, X: Any) -> tuple[Rows, np.ndarray]:
        rows, centres = self._new_rows(X), as_matrix(self.cluster_centers_, "cluster_centers_")
        if centres.shape[1] != rows.shape[1]:
            raise ValueError(f"cluster_centers_ has {centres.shape[1]} columns, but X has {rows.shape[1]}.")
        if rows.dtype is not centres.dtype:
            rows = at_least(rows, centres.dtype)
            centres = kernel_ready(centres, rows.dtype)
        return rows, centres

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the cluster of each row."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the distance from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre to each row; the lowest in a tie."""
        return nearest_centres(*self._rows_and_centres(X))

    def transform(self, X: Any) -> Any:
        """The Euclidean distance from each row to each centre."""
        rows, centres = self._rows_and_centres(X)
        if type(rows) is np.ndarray:
            return distance_matrix(Euclidean(squared=False), rows, centres)
        require_memory(12 * rows.shape[0] * len(centres), "The distances to the centres", "Pass X in parts.")
        return measure(rows, centres, to_all=True)[1].astype(rows.dtype, copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances from each row to its nearest centre."""
        rows, centres = self._rows_and_centres(X)
        return -exact_cost(rows, as_weights(sample_weight, rows.shape[0]), centres)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
