"""Search in the kd-tree: nearest box first, FAN boxes or points at a time, in float64."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.collectors import AnyCollector
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.kdtree import FAN, MOST_DEPTH, KdTree, build_tree, split_points
from fastml._kernels.primitives.metrics import IN_ORDER_FEATURES, LEAST_SAFE_SQUARE, Metric
from fastml._kernels.primitives.tile import accumulate
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size

LEAF_SIZE = 64
LEAF_LANES = 16
QUERY_GROUP = 32
ORDERED_FROM = 512  # so many queries pay for being put in an order that keeps the tree in cache
LARGEST = np.finfo(np.float64).max


@inlined
def _reach(metric: Metric, limit: float) -> float:
    return metric.reach(limit) * (1 + 1e-14) + LEAST_SAFE_SQUARE


@outlined
def _distance(metric: Metric, x: np.ndarray, y: np.ndarray) -> float:
    return metric.distance(x, y)


@inlined
def box_totals(metric: Metric, tree: KdTree, node: int, lows: np.ndarray, highs: np.ndarray) -> simd.Vec:
    """The least total from a box, which may be a point, to each child's: finite, but infinite for an unused lane."""
    totals = simd.splat(0, np.float64, FAN)
    for f in range(len(tree.points)):
        low = simd.convert(simd.load(tree.boxes, (node, 2 * f, 0), FAN), np.float64)
        high = simd.convert(simd.load(tree.boxes, (node, 2 * f + 1, 0), FAN), np.float64)
        x = simd.minimum(simd.maximum(low, lows[f]), highs[f])
        totals = accumulate(metric, totals, x, simd.minimum(simd.maximum(x, low), high))
    return simd.select(simd.load(tree.links, (node, 1, 0), FAN) < 0, np.inf, simd.minimum(totals, LARGEST))


@inlined
def _point_totals(metric: Metric, tree: KdTree, start: int, point: np.ndarray) -> simd.Vec:
    totals = simd.splat(0, np.float64, LEAF_LANES)
    for f in range(len(tree.points)):
        values = simd.convert(simd.load(tree.points, (f, start), LEAF_LANES), np.float64)
        totals = accumulate(metric, totals, simd.splat(point[f], np.float64, LEAF_LANES), values)
    return totals


@inlined
def _descend(
    metric: Metric,
    tree: KdTree,
    X: np.ndarray,
    x: np.ndarray,
    query: int,
    point: np.ndarray,
    guess: float,
    collector: AnyCollector,
    slot: int,
) -> int:
    """Offer the collector what it may want of the points within `guess` of x, which is embedded as `point`.

    Return the number of leaves visited.
    """
    path, unvisited = simd.stack_array(np.int64, None, MOST_DEPTH), simd.stack_array(np.float64, MOST_DEPTH, FAN)
    leaf, least = simd.stack_array(np.float64, None, 64), metric.least_total(LEAST_SAFE_SQUARE)
    collector.open(slot, query)
    reach = _reach(metric, min(guess, collector.limit(slot)))
    n_leaves = depth = path[0] = 0
    simd.store(unvisited, (0, 0), box_totals(metric, tree, 0, point, point))
    while depth >= 0:
        totals = simd.load(unvisited, (depth, 0), FAN)
        nearest = simd.lane_min(totals)
        if nearest > min(reach, LARGEST):
            depth -= 1
            continue
        node, lane = np.uintp(path[np.uintp(depth)]), np.uintp(simd.lowest_bit(simd.bits(totals == nearest)))
        simd.store(unvisited, (depth, 0), simd.select(simd.only_lane(lane, FAN), np.inf, totals))
        start, stop = tree.links[node, 0, lane], tree.links[node, 1, lane]
        # Among ties, only a lower id can win. Without this, duplicates would make the search quadratic.
        if nearest * (1 + 1e-13) + 2 * LEAST_SAFE_SQUARE >= reach or collector.limit(slot) == 0:
            exact = metric.is_direct() and least < nearest < LARGEST
            if not collector.wants(slot, metric.finish(nearest) if exact else 0.0, tree.links[node, 2, lane]):
                continue
        if stop == 0:
            depth += 1
            path[np.uintp(depth)] = start
            simd.store(unvisited, (depth, 0), box_totals(metric, tree, start, point, point))
            continue
        n_leaves += 1
        close = 0
        for offset in range(0, stop - start, LEAF_LANES):
            totals = _point_totals(metric, tree, start + offset, point)
            simd.store(leaf, offset, totals)
            close |= simd.bits(totals <= reach) << offset
        close &= (2 << (stop - start - 1)) - 1
        if close:
            while close:
                offset = simd.lowest_bit(close)
                close &= close - 1
                total, found = leaf[np.uintp(offset)], tree.ids[np.uintp(start + offset)]
                direct = metric.is_direct() and least < total < np.inf
                distance = metric.finish(total) if direct else _distance(metric, x, X[found])
                if collector.wants(slot, distance, found):
                    collector.take(slot, query, distance, found)
            collector.tighten(slot, False)
            reach = min(reach, _reach(metric, collector.limit(slot)))
    collector.tighten(slot, True)
    return n_leaves


@parallel
def _search(
    team: np.ndarray,
    metric: Metric,
    tree: KdTree,
    X: np.ndarray,
    queries: np.ndarray,
    ordered: np.ndarray,
    order: np.ndarray,
    margin: float,
    block_size: int,
    collector: AnyCollector,
    visits: np.ndarray,
) -> None:
    """Search for query `order[i]`, embedded as `ordered[:, i]`. `visits` gets each block's count of leaves.

    A query first looks only `margin` times as far as those before it had to, and again if that was too near.
    """
    slot = join(team)
    point = simd.stack_array(np.float64, None, IN_ORDER_FEATURES)
    for block in claim(team):
        n_leaves, usual = 0, np.inf
        for at in range(block * block_size, min((block + 1) * block_size, len(order))):
            query = order[at]
            for f in range(len(ordered)):
                point[f] = ordered[f, at]
            guess = usual * margin if margin else np.inf
            while True:
                n_leaves += _descend(metric, tree, X, queries[query], query, point, guess, collector, slot)
                if collector.limit(slot) <= guess:
                    break
                guess = collector.limit(slot)
            usual = 0.5 * collector.limit(slot) + 0.5 * min(usual, 1.5 * collector.limit(slot))
            collector.close(slot, query)
        visits[block] = n_leaves


class TreeIndex:
    """For rows of up to 16 columns."""

    def __init__(self, metric: Metric, X: np.ndarray) -> None:
        self.metric, self.X = metric, X
        self.tree = build_tree(embed(metric, X), LEAF_SIZE)

    def search(self, queries: np.ndarray, collector: AnyCollector) -> np.ndarray:
        """Fill the collector, and return the counts of leaves visited, in parts."""
        n = len(queries)
        if queries is self.X:
            ordered, order = self.tree[:2]
        elif n >= ORDERED_FROM:
            ordered, order = split_points(embed(self.metric, queries), QUERY_GROUP)[:2]
        else:
            ordered, order = np.ascontiguousarray(embed(self.metric, queries).T), np.arange(n, dtype=np.int32)
        each = 100 * 2 ** (0.7 * len(ordered))
        block_size = shared_block_size(n, min(512, 2**31 // self.X.size))
        visits = np.empty(count_blocks(n, block_size), np.int64)
        in_order = queries is self.X or n >= ORDERED_FROM
        margin = (1 + 3.5 / collector.n_needed**0.6) ** (1 / len(ordered)) if collector.n_needed and in_order else 0.0
        search = self.metric, self.tree, self.X, queries, ordered, order, margin, block_size, collector.with_slots(1)
        _search(len(visits), n * min(each, self.X.size), *search, visits)
        return visits
