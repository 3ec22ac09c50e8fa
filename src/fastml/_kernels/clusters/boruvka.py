"""The minimum spanning tree in few columns, by Borůvka's rounds on the kd-tree.

Each point keeps its nearest point in another component. Once that has joined it, the old total is a lower bound,
and the point searches again only if that could beat its component's best.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.clusters.leaves import (
    LEAF,
    MIXED,
    NO_LABEL,
    Walk,
    label_nodes,
    leaf_span,
    leaf_totals,
    list_leaves,
    next_leaf,
    start_walk,
    totals_to_box,
)  # fmt: skip
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.disjoint import flatten, unite
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.kdtree import FAN, MOST_DEPTH, KdTree, build_tree
from fastml._kernels.primitives.metrics import IN_ORDER_FEATURES, Metric
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._runtime.compile import kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel

LEAVES_PER_BLOCK = 32
NOBODY = -1


class Forest(NamedTuple):
    """By place in the tree."""

    labels: np.ndarray  # the roots, with LEAF to spare
    nearest: np.ndarray
    totals: np.ndarray
    best: np.ndarray  # for a root: its component's place of least total, or NOBODY
    bounds: np.ndarray  # and that total


@parallel
def _search(
    team: np.ndarray, metric: Metric, tree: KdTree, leaves: np.ndarray, node_labels: np.ndarray, forest: Forest
) -> None:
    """A leaf's points search together. A block tightens bounds only by its own finds, so threads change no tie."""
    join(team)
    box, found = simd.stack_array(np.float64, 2, IN_ORDER_FEATURES), simd.stack_array(np.float64, 2, LEAF)
    path, unvisited = simd.stack_array(np.int64, None, MOST_DEPTH), simd.stack_array(np.float64, MOST_DEPTH, FAN)
    walk, bounds, totals = Walk(path, unvisited, box[0], box[1]), found[0], found[1]
    for block in claim(team):
        last, last_bound = NO_LABEL, 0.0
        for leaf in range(block * LEAVES_PER_BLOCK, min((block + 1) * LEAVES_PER_BLOCK, len(leaves))):
            node, lane = leaves[leaf, 0], leaves[leaf, 1]
            (start, every), own = leaf_span(tree, node, lane), signed(node_labels[node, lane])
            labels, lowers = simd.load(forest.labels, start, LEAF), simd.load_rest(forest.totals, start, LEAF)
            limits = simd.gather(forest.bounds, simd.select(simd.lanes_of(every, LEAF), labels, 0))
            limits = simd.select(labels == last, simd.minimum(limits, last_bound), limits)
            searches = (
                simd.lanes_of(every, LEAF) & (simd.load_rest(forest.nearest, start, LEAF) == NOBODY) & (lowers < limits)
            )
            if not simd.bits(searches):
                continue
            limits, own, depth = simd.select(searches, limits, 0), NO_LABEL if own == MIXED else own, 0
            simd.store(totals, 0, simd.splat(np.inf, np.float64, LEAF))
            start_walk(metric, tree, node_labels, own, walk, node, lane)
            while simd.lane_max(limits) > 0:
                reach = simd.lane_max(limits) * (1 - 2e-16)
                depth, other_node, other_lane = next_leaf(metric, tree, node_labels, own, reach, walk, depth)
                if depth < 0:
                    break
                (other, among), near = (
                    leaf_span(tree, other_node, other_lane),
                    simd.bits(totals_to_box(metric, tree, start, other_node, other_lane) < limits),
                )
                simd.store(bounds, 0, limits)
                while near:
                    at, near = simd.lowest_bit(near), near & (near - 1)
                    label = forest.labels[unsigned(start + at)]
                    is_other = simd.lanes_of(among, LEAF) & (simd.load(forest.labels, other, LEAF) != label)
                    some = simd.select(is_other, leaf_totals(metric, tree, start + at, other), np.inf)
                    if simd.bits(some < bounds[unsigned(at)]):
                        totals[unsigned(at)] = least = simd.lane_min(some)
                        forest.nearest[unsigned(start + at)] = other + simd.lowest_bit(simd.bits(some == least))
                        limits = simd.select(labels == label, simd.minimum(limits, least), limits)
            simd.store_where(forest.totals, start, simd.maximum(limits, lowers), searches)
            is_beaten = searches & (simd.load(totals, 0, LEAF) > limits)  # its search was cut short
            simd.store_where(forest.nearest, start, simd.splat(NOBODY, np.int32, LEAF), is_beaten)
            if own != NO_LABEL:
                last, last_bound = own, simd.lane_max(limits)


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
    leaves, nanoseconds = list_leaves(tree), n * 10 * 2.0 ** len(tree.points)
    while n_edges < n - 1:
        _find_best(forest)
        _search(
            count_blocks(len(leaves), LEAVES_PER_BLOCK),
            nanoseconds,
            metric,
            tree,
            leaves,
            label_nodes(tree, forest.labels),
            forest,
        )
        _find_best(forest)
        n_edges = _link(forest, roots, tree.ids, pairs, totals, n_edges)
        flatten(forest.labels)
        roots = roots[forest.labels[roots] == roots]
    return pairs, totals
