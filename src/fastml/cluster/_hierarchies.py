"""Agglomerative and divisive clustering."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import squareform

from fastml._inputs.arrays import FLOAT64, as_dense, as_matrix, as_numbers, kernel_ready
from fastml._inputs.frames import is_frame
from fastml._inputs.parameters import check_choice, check_count, check_size
from fastml._inputs.spaces import Space, read_space
from fastml._kernels.clusters import hierarchy
from fastml._kernels.clusters.diana import diana
from fastml._kernels.clusters.linkers import METHODS, WARD
from fastml._kernels.primitives.metrics import Euclidean
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_limit
from fastml.cluster._base import MetricClusterer


def _read(X: Any, metric: Any, options: dict[str, Any]) -> Space:
    space = read_space(X, metric, options).in_doubles()
    space.require_symmetry()
    if space.rows.shape[0] < 2:
        raise ValueError("A hierarchy needs at least 2 rows, but X has 1 sample.")
    return space


def _link(space: Space, method: str, metric: Any, may_spoil: bool = False) -> np.ndarray:
    number, rows = METHODS.index(method), space.rows
    if number >= WARD and space.metric is not None:
        if not isinstance(space.metric, Euclidean) or space.metric.squared:
            raise ValueError(f"The {method!r} linkage can only work with euclidean distances, not metric={metric!r}.")
        rows = as_dense(rows)
    return hierarchy.linkage(space.metric, rows, number, may_spoil)


def linkage(
    y: Any,
    method: str = "single",
    metric: str | Callable[..., float] = "euclidean",
    optimal_ordering: bool = False,
    *,
    n_jobs: int | None = None,
    **kwds: Any,
) -> np.ndarray:
    """SciPy's linkage matrix: for each merge, its two nodes, its height and its size.

    Parameters
    ----------
    y : rows, or distances in SciPy's condensed form
    method : {"single", "complete", "average", "weighted", "ward", "centroid", "median"}, default="single"
        The last three are for Euclidean distances. They, and "single", need no matrix of distances.
    metric : str or callable, default="euclidean"
        As for `pairwise_distances`, with its keywords. "precomputed" takes a square matrix.
    optimal_ordering : False
        Not implemented.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Examples
    --------
    >>> linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    check_choice("method", method, METHODS)
    if optimal_ordering:
        raise ValueError("optimal_ordering is not implemented. Pass the result to SciPy's optimal_leaf_ordering.")
    with thread_limit(n_jobs):
        if is_frame(y) or np.ndim(y) != 1 or (callable(metric) and np.asarray(y).dtype.kind not in "iuf"):
            return _link(_read(y, metric, kwds), method, metric)
        values = kernel_ready(as_numbers(y, "y"), FLOAT64)
        if (n := math.isqrt(2 * len(values)) + 1) * (n - 1) != 2 * len(values):
            raise ValueError(
                f"A flat y holds condensed distances, but no number of rows has {len(values)} pairs. "
                "For one column, pass y.reshape(-1, 1)."
            )
        require_memory(8 * n * n, "The matrix of all pairs", hierarchy.WITHOUT_MATRIX)
        return _link(_read(squareform(values), "precomputed", kwds), method, metric, may_spoil=True)


def _check_cut(n_clusters: Any, height: Any, name: str, n_rows: int) -> tuple[int | None, float]:
    if (n_clusters is None) == (height is None):
        raise ValueError(f"Exactly one of n_clusters and {name} has to be set, and the other must be None.")
    if n_clusters is None:
        return None, check_size(name, height)
    if check_count("n_clusters", n_clusters) > n_rows:
        raise ValueError(f"Cannot extract more clusters than samples: n_clusters={n_clusters}, but n_samples={n_rows}.")
    return int(n_clusters), 0.0


def cut_tree(Z: Any, n_clusters: int | None = None, height: float | None = None) -> np.ndarray:
    """The labels that a linkage matrix gives for so many clusters, or once the merges from this height up are undone.

    Examples
    --------
    >>> cut_tree(linkage([[0], [1], [5]]), 2)
    array([0, 0, 1])
    """
    matrix = as_dense(as_matrix(Z, "Z"))
    n, children = len(matrix) + 1, matrix[:, :2].astype(np.int64)
    is_tree = (
        np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
        and (children.max(axis=1) < np.arange(n, 2 * n - 1)).all()
    )
    if matrix.shape[1] != 4 or not is_tree:
        raise ValueError("Z is not a linkage matrix: each row must join two earlier nodes that no other row joins.")
    return hierarchy.cut(children, matrix[:, 2].astype(FLOAT64), *_check_cut(n_clusters, height, "height", n))


class _Hierarchy(MetricClusterer):
    n_clusters: int | None
    distance_threshold: float | None

    def _build(self, space: Space) -> tuple[np.ndarray, dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the whole tree, and cut it."""
        with thread_limit(self.n_jobs):
            space = _read(X, self.metric, {})
            where = _check_cut(self.n_clusters, self.distance_threshold, "distance_threshold", n := space.rows.shape[0])
            matrix, attributes = self._build(space)
        children, heights = matrix[:, :2].astype(np.int64), matrix[:, 2].copy()
        labels = hierarchy.cut(children, heights, *where)
        self._finish(
            X, space, labels_=labels, n_clusters_=int(labels.max()) + 1, linkage_matrix_=matrix, children_=children,
            distances_=heights, n_leaves_=n, n_connected_components_=1, **attributes,
        )  # fmt: skip
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """`labels_`, after `fit`."""
        return self.fit(X).labels_


class AgglomerativeClustering(_Hierarchy):
    """Merge the two nearest clusters, again and again (AGNES).

    Parameters
    ----------
    n_clusters : int or None, default=2
        The cut undoes the last merges, so it gives this many even with ties or inversions.
    metric : str or callable, default="euclidean"
        As for `pairwise_distances`.
    linkage : {"ward", "complete", "average", "single", "weighted", "centroid", "median"}, default="ward"
    distance_threshold : float, default=None
        With `n_clusters=None`, the height from which merges are undone.
    connectivity : None
        Not implemented.
    memory, compute_full_tree, compute_distances
        Hints that are not needed: the whole tree and its heights are always kept.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Attributes
    ----------
    linkage_matrix_ : ndarray
        For `cut_tree`, or SciPy's `dendrogram`.
    labels_, n_clusters_, children_, distances_, n_leaves_, n_connected_components_
        As in scikit-learn.

    Examples
    --------
    >>> AgglomerativeClustering(2).fit_predict([[0], [1], [5]])
    array([0, 0, 1])
    """

    linkage: str
    connectivity: Any

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str | Callable[..., float] = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _build(self, space: Space) -> tuple[np.ndarray, dict[str, Any]]:
        if self.connectivity is not None:
            raise ValueError("connectivity is not implemented. Leave it None, or use scikit-learn's class.")
        return _link(space, check_choice("linkage", self.linkage, METHODS), self.metric), {}


class DivisiveClustering(_Hierarchy):
    """Split the widest cluster by a splinter group, again and again (DIANA). It needs the matrix of distances.

    The parameters and attributes are those of `AgglomerativeClustering`, and a height is a cluster's diameter.
    `divisive_coefficient_` is near 1 for clear clusters: it is 1 less the mean, over the rows, of the diameter of the
    last cluster that a row shared with others, as a share of the whole diameter.

    Examples
    --------
    >>> DivisiveClustering(2).fit([[0], [1], [5]]).divisive_coefficient_  # doctest: +ELLIPSIS
    0.533...
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str | Callable[..., float] = "euclidean",
        distance_threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _build(self, space: Space) -> tuple[np.ndarray, dict[str, Any]]:
        space.require_summable()
        matrix, coefficient = diana(hierarchy.own_matrix(space.metric, space.rows, hierarchy.WITHOUT_MATRIX, False))
        return matrix, {"divisive_coefficient_": coefficient}
