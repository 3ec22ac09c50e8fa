"""The minimum spanning tree in few columns, by Borůvka's rounds on the kd-tree.

Each point keeps its nearest point in another component. Once that has joined it, the old total is a lower bound,
and the point searches again only if that could beat its component's best.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.clusters.leaves import LEAF, Walk, enter, label_nodes, leaf_span, leaf_totals, next_leaf
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.disjoint import flatten, unite
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.kdtree import FAN, MOST_DEPTH, KdTree, build_tree
from fastml._kernels.primitives.metrics import IN_ORDER_FEATURES, Metric
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel

BLOCK = 1024
NOBODY = -1


class Forest(NamedTuple):
    """By place in the tree."""

    labels: np.ndarray  # the roots, with LEAF to spare
    nearest: np.ndarray
    totals: np.ndarray
    best: np.ndarray  # for a root: its component's place of least total, or NOBODY
    bounds: np.ndarray  # and that total


@parallel
def _search(team: np.ndarray, metric: Metric, tree: KdTree, node_labels: np.ndarray, forest: Forest) -> None:
    """A block uses only its own finds to tighten the bounds, so that ties fall alike on any number of threads."""
    join(team)
    point = simd.stack_array(np.float64, None, IN_ORDER_FEATURES)
    walk = Walk(
        simd.stack_array(np.int64, None, MOST_DEPTH), simd.stack_array(np.float64, MOST_DEPTH, FAN), point, point
    )
    for block in claim(team):
        last, bound = NOBODY, 0.0
        for place in range(block * BLOCK, min((block + 1) * BLOCK, len(forest.nearest))):
            at = unsigned(place)
            if forest.nearest[at] != NOBODY:
                continue
            own = forest.labels[at]
            last, bound = own, bound if own == last else forest.bounds[np.uint32(own)]
            if forest.totals[at] >= bound:
                continue
            for f in range(len(tree.points)):
                point[f] = tree.points[f, at]
            enter(metric, tree, node_labels, own, walk, 0, 0)
            depth = 0
            while bound > 0:
                depth, node, lane = next_leaf(metric, tree, node_labels, own, bound * (1 - 2e-16), walk, depth)
                if depth < 0:
                    break
                start, every = leaf_span(tree, node, lane)
                is_other = simd.lanes_of(every, LEAF) & (simd.load(forest.labels, start, LEAF) != own)
                totals = simd.select(is_other, leaf_totals(metric, tree, place, start), np.inf)
                least = simd.lane_min(totals)
                if least < bound:
                    bound, forest.nearest[at] = least, start + simd.lowest_bit(simd.bits(totals == least))
            forest.totals[at] = bound


@kernel
def _find_best(forest: Forest) -> None:
    """Forget the nearest points that have joined, and set each component's best from the others."""
    for place in range(len(forest.nearest)):
        root, other = np.uint32(forest.labels[place]), forest.nearest[place]
        if root == place:
            forest.best[root], forest.bounds[root] = NOBODY, np.inf
        if other != NOBODY:
            if forest.labels[np.uint32(other)] == root:
                forest.nearest[place] = NOBODY
            elif forest.totals[place] < forest.bounds[root]:
                forest.best[root], forest.bounds[root] = place, forest.totals[place]


@kernel
def _link(forest: Forest, roots: np.ndarray, ids: np.ndarray, pairs: np.ndarray, totals: np.ndarray, n: int) -> int:
    for root in roots:
        place = np.uint32(forest.best[root])
        other = np.uint32(forest.nearest[place])
        if unite(forest.labels, root, other):
            pairs[n, 0], pairs[n, 1], totals[n], n = ids[place], ids[other], forest.totals[place], n + 1
    return n


def spanning_tree(metric: Metric, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its pairs of rows and their totals, for a direct metric and float64 rows whose totals are in range."""
    tree, n, n_edges = build_tree(embed(metric, X), LEAF), len(X), 0
    forest = Forest(
        np.arange(n + LEAF, dtype=np.int32),
        np.full(n, NOBODY, np.int32),
        np.zeros(n),
        np.empty(n, np.int32),
        np.empty(n),
    )
    pairs, totals, roots = np.empty((n - 1, 2), np.int32), np.empty(n - 1), np.arange(n, dtype=np.int32)
    while n_edges < n - 1:
        _find_best(forest)
        _search(
            count_blocks(n, BLOCK),
            n * 20 * 2.0 ** len(tree.points),
            metric,
            tree,
            label_nodes(tree, forest.labels),
            forest,
        )
        _find_best(forest)
        n_edges = _link(forest, roots, tree.ids, pairs, totals, n_edges)
        flatten(forest.labels)
        roots = roots[forest.labels[roots] == roots]
    return pairs, totals
