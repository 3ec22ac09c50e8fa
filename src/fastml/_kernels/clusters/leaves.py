"""Walking the kd-tree's leaves outwards from a box, past the nodes whose points all have one given label."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.neighbors.tree_search import LARGEST, box_totals
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.kdtree import FAN, KdTree
from fastml._kernels.primitives.metrics import Metric
from fastml._kernels.primitives.simd import Vec, signed, unsigned
from fastml._kernels.primitives.tile import accumulate
from fastml._runtime.compile import inlined, kernel

LEAF = 32
MIXED, UNLABELLED, NO_LABEL = -2, -1, -3  # a node's label; a point's or a node's; one that nothing has


class Walk(NamedTuple):
    path: np.ndarray  # MOST_DEPTH nodes
    unvisited: np.ndarray  # (MOST_DEPTH, FAN): the least totals to their children
    low: np.ndarray
    high: np.ndarray


@inlined
def _enter(metric: Metric, tree: KdTree, node_labels: np.ndarray, own: int, walk: Walk, depth: int, node: int) -> None:
    labels, totals = simd.load(node_labels, (node, 0), FAN), box_totals(metric, tree, node, walk.low, walk.high)
    walk.path[unsigned(depth)] = node
    simd.store(walk.unvisited, (depth, 0), simd.select((labels == own) | (labels == UNLABELLED), np.inf, totals))


@inlined
def next_leaf(
    metric: Metric, tree: KdTree, node_labels: np.ndarray, own: int, reach: float, walk: Walk, depth: int
) -> tuple[int, int, int]:
    """The depth to go on from, which is -1 at the end, and the node and lane of the next leaf within reach."""
    while depth >= 0:
        totals = simd.load(walk.unvisited, (depth, 0), FAN)
        nearest = simd.lane_min(totals)
        if nearest > min(reach, LARGEST):
            depth -= 1
            continue
        node, lane = walk.path[unsigned(depth)], simd.lowest_bit(simd.bits(totals == nearest))
        simd.store(walk.unvisited, (depth, 0), simd.select(simd.only_lane(lane, FAN), np.inf, totals))
        if tree.links[unsigned(node), 1, unsigned(lane)]:
            return depth, node, lane
        depth += 1
        _enter(metric, tree, node_labels, own, walk, depth, signed(tree.links[unsigned(node), 0, unsigned(lane)]))
    return -1, 0, 0


@inlined
def leaf_span(tree: KdTree, node: int, lane: int) -> tuple[int, int]:
    """Where the leaf starts, and the mask of its points."""
    start = signed(tree.links[unsigned(node), 0, unsigned(lane)])
    return start, (1 << tree.links[unsigned(node), 1, unsigned(lane)] - start) - 1


@inlined
def leaf_totals(metric: Metric, tree: KdTree, place: int, start: int) -> Vec:
    totals = simd.splat(0, np.float64, LEAF)
    for f in range(len(tree.points)):
        x = simd.splat(tree.points[f, unsigned(place)], np.float64, LEAF)
        totals = accumulate(metric, totals, x, simd.load(tree.points, (f, start), LEAF))
    return totals


@inlined
def start_walk(
    metric: Metric, tree: KdTree, node_labels: np.ndarray, own: int, walk: Walk, node: int, lane: int
) -> None:
    """From this leaf's box, at depth 0."""
    for f in range(len(tree.points)):
        walk.low[f], walk.high[f] = tree.boxes[node, 2 * f, lane], tree.boxes[node, 2 * f + 1, lane]
    _enter(metric, tree, node_labels, own, walk, 0, 0)


@inlined
def totals_to_box(metric: Metric, tree: KdTree, start: int, node: int, lane: int) -> Vec:
    """The least totals from the points of the leaf that starts here to another leaf's box."""
    totals = simd.splat(0, np.float64, LEAF)
    for f in range(len(tree.points)):
        x = simd.load(tree.points, (f, start), LEAF)
        low, high = (
            tree.boxes[unsigned(node), 2 * f, unsigned(lane)],
            tree.boxes[unsigned(node), 2 * f + 1, unsigned(lane)],
        )
        totals = accumulate(metric, totals, x, simd.minimum(simd.maximum(x, low), high))
    return totals


@kernel
def _label_nodes(tree: KdTree, labels: np.ndarray, out: np.ndarray) -> None:
    for node in range(len(out) - 1, -1, -1):
        for lane in range(FAN):
            start, stop = tree.links[node, 0, lane], tree.links[node, 1, lane]
            out[node, lane] = UNLABELLED
            if start < 0:
                continue
            below = out[start] if stop == 0 else labels[start:stop]
            found = simd.select(simd.first_lanes(len(below), LEAF), simd.load_rest(below, 0, LEAF), UNLABELLED)
            largest = simd.lane_max(found)
            is_mixed = simd.bits((found == MIXED) | ((found != largest) & (found != UNLABELLED)))
            out[node, lane] = MIXED if is_mixed else largest


def label_nodes(tree: KdTree, labels: np.ndarray) -> np.ndarray:
    """For each lane of each node, the one label among its points, which are in the tree's order."""
    _label_nodes(tree, labels, out := np.empty((len(tree.links), FAN), np.int32))
    return out


def list_leaves(tree: KdTree) -> np.ndarray:
    """Each one's node and lane, in the order of the points."""
    leaves = np.argwhere(tree.links[:, 1] > 0)
    return leaves[tree.links[leaves[:, 0], 0, leaves[:, 1]].argsort()]
