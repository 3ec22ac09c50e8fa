"""A kd-tree with flat nodes: built by binary splits, then regrouped into nodes of FAN children for vector search.

Points are held transposed and in leaf order, so a leaf is a few vector loads for each feature.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.transpose import transpose
from fastml._runtime.compile import inlined, kernel, outlined
from fastml._runtime.launch import claim, join, parallel, take_number
from fastml._runtime.memory import aligned_empty

FAN = 8
MOST_DEPTH = 192  # each side of a split keeps an eighth of the points
RUN = 32  # the keys that one comparison takes; as many spare columns follow the points
SUBTREE_ROWS = 4096
SUBTREES = 64
START, STOP, CHILD = range(3)


class Splits(NamedTuple):
    """The binary tree. Node 0 is the root, and the children of a node are CHILD and CHILD + 1, or 0 for a leaf."""

    points: np.ndarray  # (n_features, n + spare)
    ids: np.ndarray  # the row that each column of `points` came from
    nodes: np.ndarray  # (capacity, 3): START, STOP, CHILD
    boxes: np.ndarray  # (capacity, 2, n_features): lows, highs
    n_pairs: np.ndarray  # how many pairs of children exist
    leaf_size: int


class KdTree(NamedTuple):
    points: np.ndarray
    ids: np.ndarray
    boxes: np.ndarray  # (n_nodes, 2 * n_features, FAN): each feature's lows, then its highs
    links: np.ndarray  # (n_nodes, 3, FAN): a leaf's start and stop, or a node and 0; then the lowest id below


@inlined
def _below(keys: np.ndarray, start: int, stop: int, pivot: float) -> int:
    return simd.bits(simd.load(keys, start, RUN) < pivot) & ((1 << min(RUN, stop - start)) - 1)


@inlined
def _partition(splits: Splits, feature: int, start: int, stop: int, pivot: float) -> int:
    """Move the points whose feature is below the pivot to the front of the range; return where they end."""
    points, ids, keys = splits.points, splits.ids, splits.points[feature]
    cut = start
    for at in range(start, stop, RUN):
        cut += simd.count_bits(_below(keys, at, stop, pivot))
    right, belong_left = cut - RUN, 0
    for left in range(start, cut, RUN):
        belong_right = _below(keys, left, cut, pivot) ^ ((1 << min(RUN, cut - left)) - 1)
        while belong_right:
            while not belong_left:
                right += RUN
                belong_left = _below(keys, right, stop, pivot)
            i, j = np.uintp(left + simd.lowest_bit(belong_right)), np.uintp(right + simd.lowest_bit(belong_left))
            belong_right &= belong_right - 1
            belong_left &= belong_left - 1
            ids[i], ids[j] = ids[j], ids[i]
            for f in range(len(points)):
                points[f, i], points[f, j] = points[f, j], points[f, i]
    return cut


@inlined
def _cut(splits: Splits, feature: int, start: int, stop: int, middle: float) -> int:
    """Partition the range at the middle of its box, which keeps cells fat, or else by quickselect."""
    margin = max(splits.leaf_size // 4, (stop - start) // 8)
    least, most = start + margin, stop - margin
    pivot, seed, ties_from = middle, start, -1
    while True:
        cut = _partition(splits, feature, start, stop, pivot)
        if ties_from >= 0 and cut >= least:  # equal keys may be cut anywhere
            return min(max((least + most) // 2, ties_from), cut)
        if least <= cut <= most:
            return cut
        if cut == start and ties_from < 0:
            above = np.nextafter(pivot, splits.points.dtype.type(np.inf))
            # Some libraries set the processor to take denormal numbers as zero.
            pivot, ties_from = above if above > pivot else np.finfo(splits.points.dtype).tiny, start
            continue
        start, stop = (cut, stop) if cut < least else (start, cut)
        seed, ties_from = (seed * 1103515245 + 12345) & (2**31 - 1), -1
        pivot = splits.points[feature, start + (seed * (stop - start) >> 31)]


@inlined
def _bound(splits: Splits, node: int) -> int:
    """Set the node's box; return its widest feature."""
    start, stop, box = splits.nodes[node, START], splits.nodes[node, STOP], splits.boxes[node]
    widest, width = 0, -1.0
    for f in range(len(splits.points)):
        line = splits.points[f]
        low = high = simd.select(simd.first_lanes(stop - start, 16), simd.load(line, start, 16), line[start])
        for at in range(start + 16, stop, 16):
            values = simd.load(line, min(at, stop - 16), 16)
            low, high = simd.minimum(low, values), simd.maximum(high, values)
        box[0, f], box[1, f] = simd.lane_min(low), simd.lane_max(high)
        wider = box[1, f] - box[0, f] > width
        widest, width = (f if wider else widest), (box[1, f] - box[0, f] if wider else width)
    return widest


@parallel
def _grow(team: np.ndarray, splits: Splits, roots: np.ndarray, to_leaves: bool) -> None:
    """Bound and split each of `roots`, and with `to_leaves` all below them."""
    join(team)
    pending = simd.stack_array(np.int64, None, MOST_DEPTH)
    nodes = splits.nodes
    for block in claim(team):
        pending[0], n_pending = roots[block], 1
        while n_pending:
            n_pending -= 1
            node = pending[n_pending]
            start, stop, feature = np.int64(nodes[node, START]), np.int64(nodes[node, STOP]), _bound(splits, node)
            nodes[node, CHILD] = 0
            if stop - start > splits.leaf_size:
                low, high = splits.boxes[node, 0, feature], splits.boxes[node, 1, feature]
                cut = _cut(splits, feature, start, stop, splits.points.dtype.type(low * 0.5 + high * 0.5))
                child = nodes[node, CHILD] = 1 + 2 * take_number(splits.n_pairs)
                nodes[child, START], nodes[child, STOP] = start, cut
                nodes[child + 1, START], nodes[child + 1, STOP] = cut, stop
                if to_leaves:
                    pending[n_pending], pending[n_pending + 1] = child + 1, child
                    n_pending += 2


def split_points(X: np.ndarray, leaf_size: int) -> Splits:
    """Split the rows of X until no leaf has more than `leaf_size`. The order depends on the data alone."""
    n, n_features = X.shape
    points = np.empty((n_features, (n + RUN + 15) // 32 * 32 + 16), X.dtype)  # an odd stride spreads over the cache
    points[:, n:] = 0
    transpose(X, points)
    capacity = 2 * (n // (leaf_size // 4)) + 1  # untouched pages cost nothing
    nodes, boxes = np.empty((capacity, 3), np.int32), np.empty((capacity, 2, n_features), X.dtype)
    splits = Splits(points, np.arange(n, dtype=np.int32), nodes, boxes, np.zeros(1, np.int64), leaf_size)
    nodes[0, START], nodes[0, STOP] = 0, n
    roots, level_nanoseconds = np.zeros(1, np.int64), n * (1 + 0.5 * n_features)
    while len(roots) < SUBTREES and n > len(roots) * SUBTREE_ROWS:
        made = int(splits.n_pairs[0])
        _grow(len(roots), level_nanoseconds, splits, roots, False)
        roots = np.arange(1 + 2 * made, 1 + 2 * splits.n_pairs[0])
    if len(roots) > 1:
        roots = roots[np.argsort(nodes[roots, START] - nodes[roots, STOP])]  # largest first
    _grow(len(roots), 12 * level_nanoseconds, splits, roots, True)
    return splits


@outlined
def _group(nodes: np.ndarray, root: int, parts: np.ndarray) -> int:
    """Fill `parts` with up to FAN nodes that cover the root, by opening the largest again and again."""
    parts[0], n_parts = root, 1
    while n_parts < FAN:
        largest, size = -1, 0
        for lane in range(n_parts):
            part = nodes[parts[lane]]
            if part[CHILD] and part[STOP] - part[START] > size:
                largest, size = lane, part[STOP] - part[START]
        if largest < 0:
            break
        parts[largest] = nodes[parts[largest], CHILD]
        parts[n_parts] = parts[largest] + 1
        n_parts += 1
    return n_parts


@kernel
def _regroup(splits: Splits, sources: np.ndarray, boxes: np.ndarray, links: np.ndarray) -> int:
    """Fill the wide nodes and return their number. An unused lane has a start and stop of -1."""
    parts = simd.stack_array(np.int64, None, FAN)
    sources[0], node, n_nodes = 0, 0, 1
    while node < n_nodes:
        n_parts = _group(splits.nodes, sources[node], parts)
        for lane in range(FAN):
            part = parts[min(lane, n_parts - 1)]
            for f in range(len(splits.points)):
                boxes[node, 2 * f, lane], boxes[node, 2 * f + 1, lane] = (
                    splits.boxes[part, 0, f],
                    splits.boxes[part, 1, f],
                )
            first, second = splits.nodes[part, START], splits.nodes[part, STOP]
            if lane >= n_parts:
                first = second = -1
            elif splits.nodes[part, CHILD]:
                sources[n_nodes], first, second = part, n_nodes, 0
                n_nodes += 1
            links[node, 0, lane], links[node, 1, lane] = first, second
        node += 1
    for node in range(n_nodes - 1, -1, -1):
        for lane in range(FAN):
            first, second = links[node, 0, lane], links[node, 1, lane]
            lowest = np.int32(2**31 - 1)
            for point in links[first, 2] if second == 0 else splits.ids[first:second]:
                lowest = min(lowest, point)
            links[node, 2, lane] = lowest
    return n_nodes


def build_tree(X: np.ndarray, leaf_size: int) -> KdTree:
    splits = split_points(X, leaf_size)
    capacity = int(splits.n_pairs[0]) + 1
    boxes, links = aligned_empty((capacity, 2 * X.shape[1], FAN), X.dtype), np.empty((capacity, 3, FAN), np.int32)
    n_nodes = _regroup(splits, np.empty(capacity, np.int64), boxes, links)
    return KdTree(splits.points, splits.ids, boxes[:n_nodes], links[:n_nodes])
