"""OPTICS, and the two ways to cut its ordering into clusters."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastml._inputs.parameters import check_choice, check_count, check_flag, check_share, check_size
from fastml._inputs.spaces import read_space, with_order
from fastml._kernels.clusters.optics import optics, xi_clusters
from fastml._runtime.threads import thread_limit
from fastml.cluster._base import MetricClusterer
from fastml.cluster._dbscan import ALGORITHMS


def _as_size(name: str, value: Any, n: int) -> int:
    """A number of rows, or a share of them."""
    size = (
        check_count(name, value, 2)
        if isinstance(value, Integral)
        else max(2, int(check_share(name, value, closed="both") * n))
    )
    if size > n:
        raise ValueError(f"{name} must be no greater than the number of samples (n_samples={n}), got {size}.")
    return size


def cluster_optics_dbscan(*, reachability: Any, core_distances: Any, ordering: Any, eps: float) -> np.ndarray:
    """DBSCAN's clusters at any `eps` up to `max_eps`, from a fitted `OPTICS`. Some border points count as noise.

    Examples
    --------
    >>> fit = OPTICS(min_samples=2).fit([[0], [1], [5], [9], [10]])
    >>> plot = {"reachability": fit.reachability_, "core_distances": fit.core_distances_, "ordering": fit.ordering_}
    >>> cluster_optics_dbscan(**plot, eps=2)
    array([ 0,  0, -1,  1,  1])
    """
    is_apart, is_core = np.asarray(reachability) > check_size("eps", eps), np.asarray(core_distances) <= eps
    is_apart |= np.isinf(reachability)
    labels = np.empty(len(is_core), np.int64)
    labels[ordering] = (is_apart & is_core)[ordering].cumsum() - 1
    return np.where(is_apart & ~is_core, -1, labels)


def cluster_optics_xi(
    *,
    reachability: Any,
    predecessor: Any,
    ordering: Any,
    min_samples: float,
    min_cluster_size: float | None = None,
    xi: float = 0.05,
    predecessor_correction: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the innermost clusters between steep slopes, and every cluster's span in `ordering`."""
    n, ordering = len(ordering), np.asarray(ordering)
    n_samples, turns = _as_size("min_samples", min_samples, n), np.full(n + 1, -1)
    least = n_samples if min_cluster_size is None else _as_size("min_cluster_size", min_cluster_size, n)
    turns[ordering] = np.arange(n)
    sources = (
        turns[np.asarray(predecessor)[ordering]]
        if check_flag("predecessor_correction", predecessor_correction)
        else None
    )
    clusters = xi_clusters(
        np.asarray(reachability)[ordering], sources, check_share("xi", xi, closed="both"), n_samples, least
    )
    in_order, n_labels = np.full(n, -1), 0
    for first, last in clusters:
        if in_order[first : last + 1].max() < 0:
            in_order[first : last + 1], n_labels = n_labels, n_labels + 1
    return in_order[turns[:n]], np.array(clusters, np.int64).reshape(-1, 2)


class OPTICS(MetricClusterer):
    """An ordering of the points in which clusters of any density are valleys of `reachability_`.

    Parameters
    ----------
    min_samples : int or float, default=5
        The points, or the share of them, around a core point, itself included.
    max_eps : float, default=inf
        The farthest that a point reaches. A small one makes the time near linear in few columns.
    cluster_method : {"xi", "dbscan"}, default="xi"
    eps : float, default=None
        For "dbscan"; None means `max_eps`.
    xi, predecessor_correction, min_cluster_size
        For "xi": the least relative step of a steep slope, whether a cluster must end at a point reached from inside
        it, and its least size, which is by default `min_samples`.
    metric, p, metric_params, algorithm, leaf_size, n_jobs
        As for `DBSCAN`.
    memory
        A hint that is not needed: `cluster_optics_dbscan` and `cluster_optics_xi` cut again without a fit.

    Attributes
    ----------
    labels_, ordering_, reachability_, core_distances_, predecessor_, cluster_hierarchy_
        As in scikit-learn.
    """

    min_samples: float
    max_eps: float
    p: float
    metric_params: dict[str, Any] | None
    cluster_method: str
    eps: float | None
    xi: float
    predecessor_correction: bool
    min_cluster_size: float | None
    algorithm: str

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = np.inf,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Order the rows, and label them."""
        max_eps, by_xi = (
            check_size("max_eps", self.max_eps),
            check_choice("cluster_method", self.cluster_method, ("xi", "dbscan")) == "xi",
        )
        eps = max_eps if self.eps is None else check_size("eps", self.eps)
        if eps > max_eps and not by_xi:
            raise ValueError(f"eps must be at most max_eps={max_eps}, got {eps}.")
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        with thread_limit(self.n_jobs):
            space = read_space(
                X, self.metric, with_order(self.metric, self.metric_params, self.p), takes_gower=False
            ).in_doubles()
            n_samples = _as_size("min_samples", self.min_samples, space.rows.shape[0])
            order, reaches, sources, cores, *_ = optics(space.metric, space.rows, n_samples, max_eps)
        if np.isinf(reaches).all():
            warnings.warn(
                "All reachability values are inf, so all rows are noise. Raise max_eps.", UserWarning, stacklevel=3
            )
        found = {"ordering_": order, "reachability_": reaches, "predecessor_": sources, "core_distances_": cores}
        if by_xi:
            found["labels_"], found["cluster_hierarchy_"] = cluster_optics_xi(
                reachability=reaches,
                predecessor=sources,
                ordering=order,
                min_samples=n_samples,
                min_cluster_size=self.min_cluster_size,
                xi=self.xi,
                predecessor_correction=self.predecessor_correction,
            )
        else:
            found["labels_"] = cluster_optics_dbscan(
                reachability=reaches, core_distances=cores, ordering=order, eps=eps
            )
            self.__dict__.pop("cluster_hierarchy_", None)
        self._finish(X, space, **found)
        return self
