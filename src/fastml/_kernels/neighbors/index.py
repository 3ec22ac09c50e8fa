"""The choice of index, and the two questions that every index answers."""

from typing import Any, Protocol

import numpy as np

from fastml._kernels.neighbors.sparse_search import SparseIndex
from fastml._kernels.neighbors.tile_search import TileIndex
from fastml._kernels.neighbors.tree_search import LEAF_SIZE, TreeIndex
from fastml._kernels.primitives.collectors import NO_SELF, AnyCollector, Nearest, Within
from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.primitives.metrics import IN_ORDER_FEATURES, Metric
from fastml._kernels.primitives.sorting import sort_pairs
from fastml._kernels.primitives.tile import WIDTH
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import require_memory, scratch

TREE_FROM_ROWS = 512
TREE_ALWAYS_UP_TO_FEATURES = 5
TRIAL_QUERIES, TRIAL_ROWS = 24, 4096
# How many points the tile passes in the time that the tree takes for a leaf, and that the tile takes for a neighbour.
TILE_POINTS_PER_LEAF, TILE_POINTS_PER_NEIGHBOUR = 175 * WIDTH**0.5, 400
QUERIES_PER_BLOCK = 16


class Index(Protocol):
    def search(self, queries: Any, collector: AnyCollector) -> Any: ...


def _leaves_per_query(tree: TreeIndex, k: int) -> float:
    queries = tree.X[:: len(tree.X) // TRIAL_QUERIES].copy()
    ids = np.empty((len(queries), min(k + 1, len(tree.X))), np.int64)
    return tree.search(queries, Nearest(np.empty((0, 0), queries.dtype), ids, NO_SELF)).sum() / len(queries)


def build_index(metric: Metric, X: np.ndarray | Sparse, algorithm: str, n_neighbors: int) -> Index:
    """The index that should be fastest; `algorithm` is scikit-learn's hint."""
    if not isinstance(X, np.ndarray):
        return SparseIndex(metric, X)
    n, n_features = X.shape
    if algorithm == "brute" or n_features > IN_ORDER_FEATURES:
        return TileIndex(metric, X)
    if algorithm != "auto" or (n >= TREE_FROM_ROWS and n_features <= TREE_ALWAYS_UP_TO_FEATURES):
        return TreeIndex(metric, X)
    if n < TRIAL_ROWS:
        return TileIndex(metric, X)
    # Only a trial tells whether the data lies in few enough dimensions. One on a sample may spare the whole tree.
    if n >= 8 * TRIAL_ROWS:
        sample = X[:: n // TRIAL_ROWS].copy()
        leaves = _leaves_per_query(TreeIndex(metric, sample), min(n_neighbors, 10))
        if leaves * LEAF_SIZE > len(sample) and leaves * (n / len(sample)) ** 0.55 * TILE_POINTS_PER_LEAF > n:
            return TileIndex(metric, X)
    tree = TreeIndex(metric, X)
    spared = n + TILE_POINTS_PER_NEIGHBOUR * n_neighbors
    return tree if _leaves_per_query(tree, n_neighbors) * TILE_POINTS_PER_LEAF < spared else TileIndex(metric, X)


def k_nearest(
    index: Index, queries: np.ndarray | Sparse, k: int, self_offset: int = NO_SELF, with_distances: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The distances (with no rows if not wanted) and ids of each query's k nearest points, nearest first."""
    n = queries.shape[0]
    n_bytes = n * k * (8 + with_distances * queries.dtype.itemsize)
    require_memory(n_bytes, "The list of neighbours", "Pass the queries in parts, or lower n_neighbors.")
    nearest = Nearest(np.empty((n * with_distances, k), queries.dtype), np.empty((n, k), np.int64), self_offset)
    index.search(queries, nearest)
    return nearest.distances, nearest.ids


@parallel
def _sort_lists(
    team: np.ndarray, keys: np.ndarray, tags: np.ndarray, starts: np.ndarray, all_keys: np.ndarray, all_tags: np.ndarray
) -> None:
    thread = join(team)
    for block in claim(team):
        for query in range(block * QUERIES_PER_BLOCK, min((block + 1) * QUERIES_PER_BLOCK, len(starts) - 1)):
            some_keys, some_tags = keys[starts[query] : starts[query + 1]], tags[starts[query] : starts[query + 1]]
            rising = True
            for at in range(len(some_keys) - 1):
                rising &= some_keys[at] < some_keys[at + 1]
            if rising:
                continue
            sort_pairs(some_keys, some_tags, all_keys[thread], all_tags[thread])
            for at in range(len(some_keys)):
                some_keys[at], some_tags[at] = all_keys[thread, at], all_tags[thread, at]


def within_radius(
    index: Index, queries: np.ndarray | Sparse, radii: np.ndarray, by_distance: bool, self_offset: int = NO_SELF
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distances and ids of the points within the radius, by id or by distance; and each query's count."""
    n = queries.shape[0]
    counter = Within(radii, self_offset, np.empty(n, np.int64))
    index.search(queries, counter)
    starts = np.concatenate([[0], np.cumsum(counter.counts)])
    total = int(starts[-1])
    require_memory(20 * total, f"The list of {total:,} neighbours", "Pass the queries in parts, or lower the radius.")
    distances, ids = np.empty(total), np.zeros(total, np.int64)
    index.search(queries, counter._replace(starts=starts, distances=distances, ids=ids))
    keys = (distances, ids) if by_distance else (ids, distances)
    spare = [scratch((int(counter.counts.max()) + 8,), part.dtype) for part in keys]
    _sort_lists(count_blocks(n, QUERIES_PER_BLOCK), 8 * total, *keys, starts, *spare)
    return distances.astype(queries.dtype, copy=False), ids, counter.counts
