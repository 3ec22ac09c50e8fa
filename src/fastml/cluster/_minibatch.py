"""k-means on small random batches."""

import math
import warnings
from typing import Any, Self

import numpy as np

from fastml._estimator import feature_names
from fastml._inputs.parameters import as_random, check_count, check_flag, check_size
from fastml._inputs.targets import as_weights
from fastml._kernels.kmeans.lloyd import Points, as_points, scaled
from fastml._kernels.kmeans.minibatch import RunningCentres, fit_batches
from fastml.cluster._centres import CentreModel, Problem, as_problem


def _sample(points: Points, size: int, k: int, random: np.random.RandomState) -> Points:
    """So many rows, drawn with replacement; from those with weight alone, if otherwise fewer than k would have any."""
    ids = random.randint(0, points.X.shape[0], size)
    if points.weights is None:
        return as_points(points.X[ids])
    if np.count_nonzero(points.weights[ids]) < k:
        ids = random.choice(np.flatnonzero(points.weights), size)
    return as_points(points.X[ids], points.weights[ids])


class MiniBatchKMeans(CentreModel):
    """k-means on random batches, or on a stream with `partial_fit`: less work, for a somewhat higher inertia.

    Parameters
    ----------
    n_clusters, init, verbose, random_state
        As for `KMeans`.
    max_iter : int, default=100
        The most passes over the data.
    batch_size : int, default=1024
    compute_labels : bool, default=True
        Whether to set `labels_` and the exact `inertia_` at the end.
    tol : float, default=0.0
        If above 0, stop when a step moves the centres as little as `KMeans` means by it.
    max_no_improvement : int or None, default=10
        Stop after so many batches in a row that do not lower the smoothed inertia.
    init_size : int, default=None
        How many rows a start is chosen from; None means three batches.
    n_init : int or "auto", default="auto"
        How many starts to compare; only the best is run. "auto" means 3 for "random" or a callable, else 1.
    reassignment_ratio : float, default=0.01
        A centre that has drawn less than this share of the busiest one's weight moves to a random row.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_steps_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0], [50]]).partial_fit([[1], [51]]).partial_fit([[3], [55]])
    >>> model.cluster_centers_
    array([[ 2.],
           [53.]])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    def _sizes(self, n: int) -> tuple[int, int]:
        """Check the parameters of its own; return the rows in a batch, and those that a start is chosen from."""
        check_flag("compute_labels", self.compute_labels)
        check_size("reassignment_ratio", self.reassignment_ratio)
        if self.max_no_improvement is not None:
            check_count("max_no_improvement", self.max_no_improvement, 0)
        batch_size = min(check_count("batch_size", self.batch_size), n)
        init_size = 3 * batch_size if self.init_size is None else check_count("init_size", self.init_size)
        if init_size < self.n_clusters:
            if self.init_size is not None:
                message = (
                    f"init_size={init_size} should be larger than n_clusters={self.n_clusters}; using 3 * n_clusters."
                )
                warnings.warn(message, RuntimeWarning, stacklevel=4)
            init_size = 3 * int(self.n_clusters)
        return batch_size, min(init_size, n)

    def _sampled_start(self, problem: Problem, size: int, random: np.random.RandomState) -> np.ndarray:
        points = (
            problem.points if size == problem.X.shape[0] else _sample(problem.points, size, self.n_clusters, random)
        )
        return self._start(points, problem.exponent, random)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, dense or sparse. Rows are drawn in proportion to their weights."""
        n_starts, names = self._count_starts(random_starts=3), feature_names(X)
        problem = as_problem(X, sample_weight, self.n_clusters)
        points, n, random = problem.points, problem.X.shape[0], as_random(self.random_state)
        batch_size, init_size = self._sizes(n)
        judges = _sample(points, init_size, self.n_clusters, random)
        starts = [self._sampled_start(problem, init_size, random) for _ in range(n_starts)]
        start = min(starts, key=lambda centres: judges.summarise(centres)[2]) if n_starts > 1 else starts[0]
        running = RunningCentres(start, np.zeros(len(start)))
        stopping = int(self.max_iter) * n // batch_size, self.tol, self.max_no_improvement
        n_steps, mean_cost = fit_batches(
            points, running, batch_size, *stopping, self.reassignment_ratio, random, self._label("batches")
        )
        results: dict[str, Any] = {"n_steps_": n_steps, "n_iter_": math.ceil(n_steps * batch_size / n)}
        cost = mean_cost * (n if points.weights is None else float(points.weights.sum()))
        if self.compute_labels:
            results["labels_"], _, cost = points.summarise(running.centres)
        running.centres = scaled(running.centres, -problem.exponent)
        self._set_fitted(
            problem.X,
            names,
            **results,
            inertia_=problem.true_cost(cost, running.centres),
            **_state(running, batch_size, None),
        )
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step, with all of X as the batch. The first batch needs at least `n_clusters` rows."""
        if hasattr(self, "cluster_centers_"):
            rows, centres = self._rows_and_centres(X)
            if len(centres) != len(self._counts):
                raise ValueError(f"cluster_centers_ has been changed in length: it must have {len(self._counts)} rows.")
            self._sizes(self._batch_size)
            points, names = (
                as_points(rows, as_weights(sample_weight, rows.shape[0])),
                vars(self).get("feature_names_in_"),
            )
            random = self._random or as_random(self.random_state)
            running, batch_size = (
                RunningCentres(centres, np.array(self._counts), self._rows_since_reassignment),
                self._batch_size,
            )
        else:
            self._count_starts(random_starts=3)
            problem, names, random = (
                as_problem(X, sample_weight, self.n_clusters),
                feature_names(X),
                as_random(self.random_state),
            )
            points = as_points(problem.X, problem.points.weights)
            batch_size, init_size = self._sizes(problem.X.shape[0])
            start = scaled(self._sampled_start(problem, init_size, random), -problem.exponent)
            running = RunningCentres(start, np.zeros(len(start)))
        running.step(points, batch_size, self.reassignment_ratio, random)
        if getattr(getattr(self, "cluster_centers_", None), "dtype", None) == np.float32:
            running.centres = running.centres.astype(np.float32, copy=False)
        results: dict[str, Any] = {}
        if self.compute_labels:
            results["labels_"], _, results["inertia_"] = points.summarise(running.centres.astype(points.X.dtype))
        n_steps = getattr(self, "n_steps_", 0) + 1
        self._set_fitted(points.X, names, **results, n_steps_=n_steps, **_state(running, batch_size, random))
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if state.get("_random"):
            state["_random"] = state["_random"].get_state(legacy=False)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if stored := state.get("_random"):
            self._random = np.random.RandomState(getattr(np.random, stored["bit_generator"])())
            self._random.set_state(stored)


def _state(running: RunningCentres, batch_size: int, random: np.random.RandomState | None) -> dict[str, Any]:
    """The attributes that let `partial_fit` go on."""
    return {
        "cluster_centers_": running.centres,
        "_counts": running.counts,
        "_rows_since_reassignment": running.rows_since_reassignment,
        "_batch_size": batch_size,
        "_random": random,
    }
