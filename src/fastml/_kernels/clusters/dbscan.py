"""DBSCAN with scikit-learn's labels: clusters in the order of their first core rows, a border point in the first."""

import numpy as np

from fastml._kernels.clusters.dbscan_pairs import clusters_by_pairs
from fastml._kernels.clusters.dbscan_tree import clusters_by_tree
from fastml._kernels.pairwise.matrices import AnyMetric, Rows
from fastml._kernels.primitives.csr import true_cells
from fastml._kernels.primitives.metrics import IN_ORDER_FEATURES
from fastml._runtime.compile import kernel
from fastml._runtime.memory import require_memory


@kernel
def _spread(
    neighbours: np.ndarray, starts: np.ndarray, is_core: np.ndarray, stack: np.ndarray, names: np.ndarray
) -> None:
    for seed in range(len(names)):
        if is_core[seed] and names[seed] < 0:
            names[seed], stack[0], n = seed, seed, 1
            while n:
                point, n = stack[n - 1], n - 1
                for other in neighbours[starts[point] : starts[point + 1]]:
                    if names[other] < 0:
                        names[other], stack[n], n = seed, other, n + is_core[other]


def _clusters_by_graph(
    distances: Rows, eps: float, least: float, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Neighbourhoods need not be mutual here. In a sparse matrix, only stored entries are neighbours.

    As in scikit-learn, given distances are compared in their own dtype.
    """
    n = distances.shape[0]
    if type(distances) is np.ndarray:
        neighbours, starts = true_cells(distances <= eps)
    else:
        is_near = distances.data <= eps
        neighbours, starts = (
            distances.indices[is_near].astype(np.int32),
            np.append(0, is_near.cumsum())[distances.indptr],
        )
    require_memory(24 * len(neighbours), "The graph of neighbours", "Pass the rows, not their distances.")
    own, rows = np.ones(n) if weights is None else weights, np.repeat(np.arange(n, dtype=np.int32), np.diff(starts))
    is_core = (own + np.bincount(rows, own[neighbours] * (rows != neighbours), n) >= least) & (own > 0)
    _spread(neighbours, starts, is_core, np.empty(n + 1, np.int32), names := np.full(n, -1, np.int32))
    return names, is_core


@kernel
def _number(names: np.ndarray, labels: np.ndarray) -> None:
    n = 0
    for row in range(len(names)):
        labels[row], n = n, n + (names[row] == row)
    for row in range(len(names)):
        labels[row] = labels[np.uint32(names[row])] if names[row] >= 0 else -1


def dbscan(
    metric: AnyMetric | None, X: Rows, eps: float, least: float, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and whether each row is a core point. With no metric, X holds the distances."""
    if metric is None:
        names, is_core = _clusters_by_graph(X, eps, least, weights)
    elif (
        not callable(metric)
        and type(X) is np.ndarray
        and X.shape[1] <= IN_ORDER_FEATURES
        and (X.shape[1] <= 4 or len(X) > 2 ** (X.shape[1] + 9))
    ):
        names, is_core = clusters_by_tree(metric, X.astype(np.float64, copy=False), eps, least, weights)
    else:
        names, is_core = clusters_by_pairs(
            metric,
            X if type(X) is np.ndarray or callable(metric) else X.astype(np.float64, copy=False),
            eps,
            least,
            weights,
        )
    _number(names.astype(np.int32, copy=False), labels := np.empty(len(names), np.int64))
    return labels, is_core
