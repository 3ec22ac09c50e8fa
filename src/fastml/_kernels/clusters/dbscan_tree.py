"""DBSCAN in few columns, leaf against leaf of the kd-tree.

The leaves serve as a grid that follows the density. Counting stops once a leaf's points are all core points,
and linking passes over whatever is known to be in the same cluster, so a large eps costs no more than a small one.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.clusters.leaves import (
    LEAF,
    MIXED,
    NO_LABEL,
    UNLABELLED,
    Walk,
    label_nodes,
    leaf_span,
    leaf_totals,
    list_leaves,
    next_leaf,
    start_walk,
    totals_to_box,
)  # fmt: skip
from fastml._kernels.clusters.radius import Radius, lanes_within, make_radius
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.disjoint import find, flatten, unite
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.kdtree import FAN, MOST_DEPTH, KdTree, build_tree
from fastml._kernels.primitives.metrics import IN_ORDER_FEATURES, Metric
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._runtime.compile import inlined, kernel, outlined
from fastml._runtime.launch import claim, count_blocks, join, parallel

COUNT, LINK_NEAR, LINK_REST, BORDER = range(4)
NEAR_LEAVES = 24
LEAVES_PER_BLOCK = 16


class Places(NamedTuple):
    """What is known of the points, in the tree's order. Masks count from the start of a point's leaf."""

    weights: np.ndarray  # empty if all are 1
    least: float  # weight around a core point
    mates: np.ndarray  # uint32: the core points that the leaf's own links join to this one; 0 if it is not one
    parents: np.ndarray
    labels: np.ndarray
    cores: np.ndarray  # (n_nodes, FAN): the mask of each leaf's core points
    pending: np.ndarray  # the same for its points that have a neighbour but are not core


@inlined
def _neighbours(metric: Metric, tree: KdTree, X: np.ndarray, radius: Radius, place: int, start: int, among: int) -> int:
    totals = leaf_totals(metric, tree, place, start)
    return lanes_within(metric, radius, totals, among, X, tree.ids[unsigned(place)], tree.ids[unsigned(start) :])


@inlined
def _weight(places: Places, start: int, mask: int) -> float:
    if not len(places.weights):
        return float(simd.count_bits(mask))
    return simd.lane_sum(simd.select(simd.lanes_of(mask, LEAF), simd.load_rest(places.weights, start, LEAF), 0))


@outlined
def _join_mates(places: Places, start: int, cores: int, adjacent: np.ndarray) -> None:
    while cores:
        first = simd.lowest_bit(cores)
        group = unseen = 1 << first
        while unseen and group != cores:
            more = adjacent[unsigned(simd.lowest_bit(unseen))] & cores & ~group
            group, unseen = group | more, unseen & (unseen - 1) | more
        mask, cores = simd.lanes_of(group, LEAF), cores & ~group
        simd.store_where(places.parents, start, simd.splat(start + first, np.int32, LEAF), mask)
        simd.store_where(places.mates, start, simd.splat(group, np.uint32, LEAF), mask)


@parallel
def _visit_leaves(
    team: np.ndarray, metric: Metric, tree: KdTree, X: np.ndarray, radius: Radius, places: Places, leaves: np.ndarray,
    node_labels: np.ndarray, job: int, unfinished: np.ndarray,
) -> None:  # fmt: skip
    """Do the job for each of these leaves. LINK_NEAR notes those that have more neighbours than it visits."""
    join(team)
    box = simd.stack_array(np.float64, 2, IN_ORDER_FEATURES)
    walk = Walk(
        simd.stack_array(np.int64, None, MOST_DEPTH), simd.stack_array(np.float64, MOST_DEPTH, FAN), box[0], box[1]
    )
    sums, adjacent = simd.stack_array(np.float64, None, LEAF), simd.stack_array(np.int64, None, LEAF)
    for block in claim(team):
        for leaf in range(block * LEAVES_PER_BLOCK, min((block + 1) * LEAVES_PER_BLOCK, len(leaves))):
            node, lane = leaves[leaf, 0], leaves[leaf, 1]
            start, every = leaf_span(tree, node, lane)
            waiting, cores, accompanied = (places.pending if job == BORDER else places.cores)[node, lane], 0, 0
            if job == COUNT:
                for at in range(simd.count_bits(every)):
                    adjacent[at] = found = _neighbours(metric, tree, X, radius, start + at, start, every) | 1 << at
                    sums[at] = _weight(places, start, found) if _weight(places, start, 1 << at) else -np.inf
                    accompanied |= signed(found != 1 << at) << at
                waiting = every & ~simd.bits(simd.load(sums, 0, LEAF) >= places.least)
            own = node_labels[node, lane] if job == LINK_REST and node_labels[node, lane] != MIXED else NO_LABEL
            depth, n_visits = 0 if waiting else -1, 0
            if waiting:
                start_walk(metric, tree, node_labels, own, walk, node, lane)
            while waiting:
                depth, other_node, other_lane = next_leaf(metric, tree, node_labels, own, radius.beyond, walk, depth)
                if depth < 0:
                    break
                other, among = leaf_span(tree, other_node, other_lane)
                is_linking, is_one_group = LINK_NEAR <= job <= LINK_REST, False
                n_visits += 1
                if job == LINK_NEAR and n_visits > NEAR_LEAVES:
                    unfinished[leaf] = True
                    break
                # The earlier of two leaves links them; but among many equal leaves, the first few are all earlier.
                if (job != BORDER and other == start) or (is_linking and other < start and n_visits > 2):
                    continue
                among = among if job == COUNT else places.cores[unsigned(other_node), unsigned(other_lane)]
                near = waiting & simd.bits(totals_to_box(metric, tree, start, other_node, other_lane) <= radius.beyond)
                if is_linking and among:
                    is_one_group = places.mates[unsigned(other + simd.lowest_bit(among))] == among
                while near:
                    at, near = simd.lowest_bit(near), near & (near - 1)
                    place = unsigned(start + at)
                    if is_one_group and find(places.parents, start + at) == find(
                        places.parents, other + simd.lowest_bit(among)
                    ):
                        near &= ~signed(places.mates[place])
                        continue
                    found = _neighbours(metric, tree, X, radius, start + at, other, among)
                    if job == COUNT:
                        sums[at] += _weight(places, other, found)
                        accompanied, waiting = (
                            accompanied | signed(found != 0) << at,
                            waiting & ~(signed(sums[at] >= places.least) << at),
                        )
                    while found and job != COUNT:
                        mate = unsigned(other + simd.lowest_bit(found))
                        found &= ~signed(places.mates[mate])
                        if is_linking:
                            unite(places.parents, start + at, signed(mate))
                        else:
                            places.labels[place] = min(np.uint32(places.labels[place]), np.uint32(places.labels[mate]))
            if job == COUNT:
                cores = every & ~waiting
                places.cores[node, lane], places.pending[node, lane] = cores, accompanied & waiting
                _join_mates(places, start, cores, adjacent)


@kernel
def _name_clusters(ids: np.ndarray, places: Places) -> None:
    """Label each core point with the lowest row in its cluster."""
    for place in range(len(ids)):
        if places.mates[place]:
            root = np.uint32(places.parents[place])
            places.labels[root] = ids[place] if root == place else min(places.labels[root], ids[place])
    for place in range(len(ids)):
        places.labels[place] = places.labels[np.uint32(places.parents[place])]


@kernel
def _by_row(ids: np.ndarray, places: Places, names: np.ndarray, is_core: np.ndarray) -> None:
    for place in range(len(ids)):
        names[np.uint32(ids[place])], is_core[np.uint32(ids[place])] = places.labels[place], places.mates[place] != 0


def clusters_by_tree(
    metric: Metric, X: np.ndarray, eps: float, least: float, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the lowest core row of its cluster or -1, and whether it is a core point. X is float64."""
    embedded, n = embed(metric, X), len(X)
    tree, radius = build_tree(embedded, LEAF), make_radius(metric, eps, embedded, 1e-14)
    masks, leaves = np.zeros((2, len(tree.links), FAN), np.int64), list_leaves(tree)
    own_weights, mates = np.empty(0) if weights is None else weights[tree.ids], np.zeros(n, np.uint32)
    places = Places(own_weights, least, mates, np.arange(n, dtype=np.int32), np.full(n, UNLABELLED, np.int32), *masks)

    def visit(job: int, some: np.ndarray, node_labels: np.ndarray) -> np.ndarray:
        unfinished, nanoseconds = np.zeros(len(some), bool), len(some) * 300 * 2.0 ** embedded.shape[1]
        _visit_leaves(
            count_blocks(len(some), LEAVES_PER_BLOCK),
            nanoseconds,
            metric,
            tree,
            X,
            radius,
            places,
            some,
            node_labels,
            job,
            unfinished,
        )
        return some[unfinished]

    node_labels = np.full(places.cores.shape, MIXED, np.int32)
    visit(COUNT, leaves, node_labels)
    node_labels[(tree.links[:, 1] > 0) & (places.cores == 0)] = UNLABELLED
    if len(rest := visit(LINK_NEAR, leaves, node_labels)):
        flatten(places.parents)
        visit(LINK_REST, rest, label_nodes(tree, np.where(mates, places.parents, np.int32(UNLABELLED))))
    flatten(places.parents)
    _name_clusters(tree.ids, places)
    visit(BORDER, leaves, node_labels)
    names, is_core = np.empty(n, np.int32), np.empty(n, bool)
    _by_row(tree.ids, places, names, is_core)
    return names, is_core
