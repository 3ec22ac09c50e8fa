"""k-means by Lloyd's iteration, and its k-means++ start."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._estimator import feature_names
from fastml._inputs.parameters import as_random, check_choice, check_count, check_flag
from fastml._kernels.kmeans.lloyd import Clustering, as_points, lloyd, plus_plus, scaled
from fastml.cluster._centres import CentreModel, as_problem

_CLEARLY_BETTER = 1 - 1e-9  # two starts that end in one clustering differ by rounding alone


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Pick starting centres among the rows of X by greedy k-means++.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array of shape (n_samples,), default=None
    x_squared_norms : array, default=None
        A speed hint that is not needed.
    random_state : int or RandomState, default=None
        Numbers are drawn as scikit-learn draws them, so a seed picks the same rows wherever its arithmetic is right.
    n_local_trials : int, default=None
        How many candidates compete for each centre; None means `2 + log(n_clusters)`.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)

    Examples
    --------
    >>> kmeans_plusplus([[0], [1], [50], [51]], 2, random_state=0)[1]
    array([2, 1])
    """
    n_trials = None if n_local_trials is None else check_count("n_local_trials", n_local_trials)
    problem = as_problem(X, sample_weight, n_clusters)
    ids = plus_plus(problem.points, int(n_clusters), as_random(random_state), n_trials)
    return as_points(problem.X).rows(ids), ids


class KMeans(CentreModel):
    """k-means clustering, with exactly the steps of Lloyd's iteration.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        A callable is called as `init(X, n_clusters, random_state=...)`.
    n_init : int or "auto", default="auto"
        How many starts to try. "auto" means 10 for "random" or a callable, else 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' squared moves add up to at most this share of the mean column variance.
    verbose : int, default=0
        Whether to show progress bars.
    random_state : int or RandomState, default=None
    copy_x : bool, default=True
        Not used: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        A speed hint; the result is the same.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances from each row to its centre.
    n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> KMeans(2, random_state=0).fit([[0], [2], [50], [52]]).cluster_centers_
    array([[51.],
           [ 1.]])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, dense or sparse. A weight of k counts as k copies of the row."""
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        n_starts, names = self._count_starts(random_starts=10), feature_names(X)
        problem = as_problem(X, sample_weight, self.n_clusters)
        random = None if self._init_is_given() else as_random(self.random_state)
        starts = (self._start(problem.points, problem.exponent, random) for _ in range(n_starts))
        best = self._best_run(problem.points, starts)
        centres = scaled(best.centres, -problem.exponent)
        self._set_fitted(
            problem.X,
            names,
            cluster_centers_=centres,
            labels_=best.labels,
            inertia_=problem.true_cost(best.inertia, centres),
            n_iter_=best.n_iter,
        )
        return self

    def _best_run(self, points: Any, starts: Iterable[np.ndarray]) -> Clustering:
        best = None
        for start in starts:
            result = lloyd(points, start, int(self.max_iter), float(self.tol), self._label("iterating"))
            if best is None or result.inertia < best.inertia * _CLEARLY_BETTER:
                best = result
        assert best is not None
        if best.n_occupied < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({best.n_occupied}) found smaller than n_clusters ({self.n_clusters}). "
                "X may have too few distinct rows.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return best
