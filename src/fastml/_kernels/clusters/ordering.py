"""The order in which OPTICS visits points: always the one reached most closely, and the lowest in a tie.

A point reaches another at their distance or its own core distance, whichever is larger. With core distances of 0,
this is Prim's minimum spanning tree.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.pairwise.matrices import Rows, checked_matrix, has_tile
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Csr, as_csr
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.metrics import LEAST_SAFE_SQUARE, Metric
from fastml._kernels.primitives.panels import pack_panels
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.primitives.sorting import comes_after
from fastml._kernels.primitives.tile import WIDTH, single_row_tile
from fastml._runtime.compile import inlined, kernel, outlined
from fastml._runtime.launch import count_blocks, join
from fastml._runtime.stages import CALL_NANOSECONDS, ends_stage, nearest_block, open_stage, staged
from fastml._runtime.threads import thread_count

GONE = 2**31 - 1
MATRIX_ROWS = 4096  # up to here, a metric without a tile gets its whole matrix at once
N_LEFT, BEST_PLACE = range(2)  # the columns of `blocks`


class Ordering(NamedTuple):
    order: np.ndarray
    reaches: np.ndarray
    sources: np.ndarray  # the point that reached each, or -1
    cores: np.ndarray
    max_eps: float
    progress: np.ndarray  # how many points have had their turn, and the place of the next


class Field(NamedTuple):
    """The points that are left, packed at the front of each block of panels."""

    panels: np.ndarray
    ids: np.ndarray  # GONE for an empty place
    reaches: np.ndarray
    limits: np.ndarray  # the totals that could lower them
    best: np.ndarray  # each panel's place of least (reach, id)
    blocks: np.ndarray  # a cache line for each
    block_panels: int


@inlined
def _limit(metric: Metric, distance: float) -> float:
    return metric.reach(distance) * (1 + 1e-12) + LEAST_SAFE_SQUARE


@outlined
def _mend_panel(field: Field, p: int) -> None:
    reaches, ids = simd.load(field.reaches, p * WIDTH, WIDTH), simd.load(field.ids, p * WIDTH, WIDTH)
    ids = simd.select(reaches == simd.lane_min(reaches), ids, GONE)
    field.best[p] = p * WIDTH + simd.lowest_bit(simd.bits(ids == simd.lane_min(ids)))


@inlined
def _better(field: Field, place: int, other: int) -> int:
    one, two = unsigned(place), unsigned(other)
    return other if comes_after(field.reaches[one], field.ids[one], field.reaches[two], field.ids[two]) else place


@inlined
def _sweep_block(metric: Metric, X: np.ndarray, rows: np.ndarray, field: Field, result: Ordering, block: int) -> None:
    place, point, first = result.progress[1], result.order[result.progress[0]], block * field.block_panels
    if first <= place // WIDTH < first + field.block_panels:
        field.blocks[block, N_LEFT] -= 1
        last = first * WIDTH + field.blocks[block, N_LEFT]
        for f in range(rows.shape[1]):
            field.panels[place // WIDTH, f, place % WIDTH] = field.panels[last // WIDTH, f, last % WIDTH]
        field.ids[place], field.reaches[place], field.limits[place] = (
            field.ids[last],
            field.reaches[last],
            field.limits[last],
        )
        field.ids[last], field.reaches[last], field.limits[last] = GONE, np.inf, -1.0
        _mend_panel(field, place // WIDTH)
        _mend_panel(field, last // WIDTH)
    totals, core, best = simd.stack_array(np.float64, 1, WIDTH), result.cores[point], first * WIDTH
    for p in range(first, first + (field.blocks[block, N_LEFT] + WIDTH - 1) // WIDTH):
        near, own = 0, field.best[unsigned(p)]
        if core < np.inf:
            single_row_tile(metric, rows, None, point, field.panels[unsigned(p)], totals)
            near = simd.bits(simd.load(totals, (0, 0), WIDTH) <= simd.load(field.limits, p * WIDTH, WIDTH))
        while near:
            at, near = unsigned(p * WIDTH + simd.lowest_bit(near)), near & (near - 1)
            if core < field.reaches[at]:
                distance = metric.distance(X[unsigned(point)], X[np.uint32(field.ids[at])])
                if distance < field.reaches[at] and distance <= result.max_eps:
                    field.reaches[at], result.sources[np.uint32(field.ids[at])] = max(distance, core), point
                    field.limits[at] = _limit(metric, field.reaches[at])
                    own = field.best[unsigned(p)] = _better(field, own, signed(at))
        best = _better(field, best, own)
    field.blocks[block, BEST_PLACE] = best


@staged
def _sweep(
    team: np.ndarray, stages: np.ndarray, metric: Metric, X: np.ndarray, rows: np.ndarray, field: Field,
    result: Ordering, taken: np.ndarray, n_threads: int, stop: int,
) -> None:  # fmt: skip
    thread = join(team)
    while True:
        block = nearest_block(stages, taken, thread, n_threads)
        if block < 0:
            return
        _sweep_block(metric, X, rows, field, result, block)
        if ends_stage(stages):
            best = field.blocks[0, BEST_PLACE]
            for other in range(len(taken)):
                best, taken[other, 0] = _better(field, best, field.blocks[other, BEST_PLACE]), 0
            result.progress[0], result.progress[1] = result.progress[0] + 1, best
            result.order[result.progress[0]], result.reaches[field.ids[best]] = field.ids[best], field.reaches[best]
            open_stage(stages, len(taken) if result.progress[0] < stop else 0)


def _order_by_tile(metric: Metric, X: np.ndarray, result: Ordering) -> None:
    rows, n = embed(metric, X), len(X)
    panels, each = pack_panels(rows), n * (0.05 + 0.04 * rows.shape[1])
    size = count_blocks(len(panels), max(1, min(thread_count(), int(each / 2000))))
    n_blocks, ids = count_blocks(len(panels), size), np.arange(len(panels) * WIDTH, dtype=np.int32)
    limits, blocks = (
        np.full(len(ids), metric.reach(min(result.max_eps, 1e150)) * (1 + 1e-12) + LEAST_SAFE_SQUARE),
        np.zeros((n_blocks, 16), np.int64),
    )
    limits[:n] = np.inf if result.max_eps >= 1e150 else limits[:n]
    ids[n:], limits[n:], blocks[:, N_LEFT] = GONE, -1, (n - np.arange(n_blocks) * size * WIDTH).clip(max=size * WIDTH)
    field = Field(panels, ids, np.full(len(ids), np.inf), limits, np.arange(len(panels)) * WIDTH, blocks, size)
    taken = np.zeros((n_blocks, 16), np.int64)
    while (done := result.progress[0]) < n - 1:
        stop = min(n - 1, done + 1 + int(CALL_NANOSECONDS / each))
        _sweep(n_blocks, 4000 * n_blocks, metric, X, rows, field, result, taken, n_blocks, stop)


@inlined
def _play(winners: np.ndarray, reaches: np.ndarray, point: int) -> None:
    """Replay a tournament, whose second half is the points, from this one up."""
    node = unsigned(len(winners) // 2 + point) >> unsigned(1)
    while node:
        left, right = winners[node + node], winners[node + node + unsigned(1)]
        winner = (
            right
            if left == GONE or (right != GONE and comes_after(reaches[left], left, reaches[right], right))
            else left
        )
        if winner == winners[node] and winner != point:
            return
        winners[node], node = winner, node >> unsigned(1)


@kernel
def _follow(graph: Csr, first: int, winners: np.ndarray, result: Ordering) -> None:
    """Go on while `graph`, the rows from `first`, has the next point's. Full rows have no `columns`."""
    n, work = len(result.order), 0
    while result.progress[0] < n and 0 <= winners[1] - first < len(graph.starts) - 1 and work < 2**24:
        point = winners[1]
        result.order[result.progress[0]], winners[len(winners) // 2 + point] = point, GONE
        result.progress[0] += 1
        _play(winners, result.reaches, point)
        start, stop, core = graph.starts[point - first], graph.starts[point - first + 1], result.cores[point]
        distances, work = graph.values[start : stop if core < np.inf else start], work + stop - start + 20
        for at in range(len(distances)):
            other, reach = unsigned(graph.columns[start + at] if len(graph.columns) else at), max(distances[at], core)
            if (
                reach < result.reaches[other]
                and reach <= result.max_eps
                and winners[len(winners) // 2 + signed(other)] != GONE
            ):
                result.reaches[other], result.sources[other] = reach, point
                _play(winners, result.reaches, signed(other))


def _as_graph(distances: Rows) -> Csr:
    if type(distances) is not np.ndarray:
        return as_csr(distances.astype(np.float64, copy=False))
    values = distances.astype(np.float64, copy=False).reshape(-1)
    return Csr(values, np.empty(0, np.int32), np.arange(len(distances) + 1) * distances.shape[1])


def _order_by_rows(metric: Any, X: Rows, result: Ordering) -> None:
    n = X.shape[0]
    winners = np.full(2 << (n - 1).bit_length(), GONE, np.int32)
    level = len(winners) // 2
    winners[level : level + n] = np.arange(n)
    while level := level // 2:
        winners[level : 2 * level] = winners[2 * level : 4 * level : 2]
    graph = _as_graph(X) if metric is None else _as_graph(checked_matrix(metric, X, X)) if n <= MATRIX_ROWS else None
    while result.progress[0] < n:
        point = 0 if graph else int(winners[1])
        _follow(graph or _as_graph(checked_matrix(metric, X[point : point + 1], X)), point, winners, result)


def order_points(metric: Any, X: Rows, cores: np.ndarray, max_eps: float) -> Ordering:
    """With no metric, X holds the distances; only the stored ones count in a sparse X. Other rows are float64."""
    n = X.shape[0]
    result = Ordering(np.zeros(n, np.int64), np.full(n, np.inf), np.full(n, -1), cores, max_eps, np.zeros(2, np.int64))
    if has_tile(metric, X):
        _order_by_tile(metric, X, result)
    else:
        _order_by_rows(metric, X, result)
    return result
