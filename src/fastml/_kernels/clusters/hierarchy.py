"""Linkage matrices, as SciPy has them, by the route that suits the method; and their cuts."""

import heapq
from typing import Any

import numpy as np

from fastml._kernels.clusters.boruvka import spanning_tree
from fastml._kernels.clusters.linkers import CENTROID, SINGLE, WARD
from fastml._kernels.clusters.merging import merge_centres, merge_matrix
from fastml._kernels.clusters.ordering import order_points
from fastml._kernels.pairwise.matrices import Rows, checked_matrix, has_tile
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.disjoint import find, unite
from fastml._kernels.primitives.extent import largest_size
from fastml._kernels.primitives.metrics import Euclidean
from fastml._runtime.compile import kernel
from fastml._runtime.memory import require_memory

AHEAD = 16
WITHOUT_MATRIX = "The 'ward' and 'single' linkages of rows need none."


@kernel
def _fill_linkage(
    pairs: np.ndarray, heights: np.ndarray, parents: np.ndarray, tops: np.ndarray, out: np.ndarray
) -> None:
    """`tops` has each root's node and size."""
    for merge in range(len(out)):
        for side in range(2):
            later = pairs[min(merge + AHEAD, len(out) - 1), side]
            simd.prefetch(parents, later)
            simd.prefetch(tops, (later, 0))
        one, other = find(parents, pairs[merge, 0]), find(parents, pairs[merge, 1])
        unite(parents, one, other)
        out[merge, 0], out[merge, 1] = min(tops[one, 0], tops[other, 0]), max(tops[one, 0], tops[other, 0])
        out[merge, 2], out[merge, 3] = heights[merge], tops[one, 1] + tops[other, 1]
        tops[min(one, other), 0], tops[min(one, other), 1] = len(parents) + merge, tops[one, 1] + tops[other, 1]


def as_linkage(pairs: np.ndarray, heights: np.ndarray, order: np.ndarray | None) -> np.ndarray:
    """From merges that each name a row of both clusters, taken in this order."""
    n, tops = len(pairs) + 1, np.ones((len(pairs) + 1, 2), np.uint32)
    if order is not None:
        pairs, heights = pairs.take(order, axis=0), heights[order]
    tops[:, 0] = parents = np.arange(n, dtype=np.int32)
    _fill_linkage(pairs.astype(np.int32, copy=False), heights, parents, tops, out := np.empty((n - 1, 4)))
    return out


def _stable_order(values: np.ndarray) -> np.ndarray:
    order = values.argsort()  # several times as fast as the stable sort
    ordered = values[order]
    is_new = ordered[1:] != ordered[:-1]
    return order if is_new.all() else np.sort(np.append(0, is_new.cumsum()) << 32 | order) & 0xFFFFFFFF


def own_matrix(metric: Any, X: Rows, alternative: str, copy: bool) -> np.ndarray:
    """The float64 distances among the rows. With no metric, X holds them, and is copied if asked."""
    if copy or metric is not None or X.dtype != np.float64:
        require_memory(8 * X.shape[0] ** 2, "The matrix of all pairs", alternative)
    return (
        X.astype(np.float64, copy=copy)
        if metric is None
        else checked_matrix(metric, X, X).astype(np.float64, copy=False)
    )


def _single(metric: Any, X: Rows, is_in_range: bool) -> tuple[np.ndarray, np.ndarray]:
    n = X.shape[0]
    if is_in_range and has_tile(metric, X) and metric.is_direct() and X.shape[1] <= 12 and n > 2 ** (X.shape[1] + 8):
        pairs, totals = spanning_tree(metric, X)
        return pairs, (totals if metric.squared else np.sqrt(totals)) if isinstance(
            metric, Euclidean
        ) else metric.finish(totals)
    order, reaches, sources, *_ = order_points(metric, X, np.zeros(n), np.inf)
    return np.stack([sources[order[1:]].clip(0), order[1:]], axis=1), reaches[order[1:]]


def linkage(metric: Any, X: Rows, method: int, may_spoil: bool = False) -> np.ndarray:
    """Rows are float64. With no metric, X holds the distances."""
    largest = largest_size(X.reshape(-1)) if type(X) is np.ndarray and not callable(metric) else 1.0
    is_in_range, scale = not largest or 1e-100 < largest < 1e100, 1.0
    if method >= WARD and not is_in_range:  # for their squares
        scale = 2.0 ** min(np.frexp(largest)[1], 1023)
        X = X / scale
    if method == SINGLE:
        pairs, heights = _single(metric, X, is_in_range)
    elif method >= WARD and metric is not None:
        pairs, heights = merge_centres(X, method)
    else:
        pairs, heights = merge_matrix(own_matrix(metric, X, WITHOUT_MATRIX, not may_spoil), method)
    return as_linkage(pairs, heights * scale, None if method >= CENTROID else _stable_order(heights))


@kernel
def _hand_down(children: np.ndarray, labels: np.ndarray) -> None:
    for merge in range(len(children) - 1, -1, -1):
        if labels[len(children) + 1 + merge] >= 0:
            labels[children[merge, 0]] = labels[children[merge, 1]] = labels[len(children) + 1 + merge]


@kernel
def _raise_inversions(children: np.ndarray, peaks: np.ndarray) -> None:
    for merge in range(len(children)):
        for child in children[merge]:
            peaks[merge] = max(peaks[merge], peaks[child - len(children) - 1] if child > len(children) else 0.0)


def cut(children: np.ndarray, heights: np.ndarray, n_clusters: int | None, height: float) -> np.ndarray:
    """Undo the last merges or, without `n_clusters`, those that reach the height or contain one that does.

    The clusters are numbered as scikit-learn's are, by their places in a heap of the nodes still whole.
    """
    n = len(children) + 1
    if n_clusters is None:
        _raise_inversions(children, peaks := heights.copy())
        undone = np.flatnonzero(peaks >= height)
    else:
        undone = np.arange(n - n_clusters, n - 1)
    heap, whole, splits = [2 - 2 * n], [], dict(zip((undone + n).tolist(), children[undone].tolist(), strict=True))
    while splits:
        if (parts := splits.pop(-heap[0], None)) is None:
            whole.append(heapq.heappop(heap))
        else:
            heapq.heappush(heap, -parts[0])
            heapq.heappushpop(heap, -parts[1])
    labels = np.full(2 * n - 1, -1)
    labels[-np.array(heap + whole)] = np.arange(len(undone) + 1)
    _hand_down(children, labels)
    return labels[:n].copy()
