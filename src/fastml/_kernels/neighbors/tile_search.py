"""Search by the tile: every pair goes through a sieve, and the few that pass get their exact distance.

A first pass guesses, from the scores so far, how far the k-th neighbour will be, and measures only what is left at
the end. The exact distances then prove the guess, or the query is searched again without guessing.
Wide rows are sifted as int16 codes. A query for which those let too much through (the points near it lie closer
together than codes can tell) goes on to the floats.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.neighbors.sieves import CodedPoints, FloatSieve, code_points
from fastml._kernels.neighbors.single_search import scattering_stride, search_one
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.collectors import AnyCollector
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.metrics import UNDERFLOW, Metric, Minkowski
from fastml._kernels.primitives.panels import pack_panels, prefetch_rows
from fastml._kernels.primitives.tile import ROWS, WIDTH, relative_error, tile
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size
from fastml._runtime.memory import scratch

MOST_QUERIES = 40 * ROWS
RUN_BYTES = 16 * 1024  # the panels that stay in the first-level cache while a block's queries pass
QUERY_BYTES = 192 * 1024  # a block's queries and their candidates, which stay in the second
BLOCK_STEPS = 8e9
LANES = 16
LEAST_ROOM = 48
CODES_FOR_ONE_FROM_BYTES = 2**19  # below this, encoding a single query takes longer than it saves
UNPROVEN = -1  # in `patience`; lower values mean that it ran out


class Plan(NamedTuple):
    todo: np.ndarray  # the query that each row of the sieve is
    patience: np.ndarray  # for each row: how many more false alarms it may have
    n_guessed: int  # how many points a query needs, or 0 not to guess
    block_size: int
    run: int  # how many panels are visited together
    stride: int  # from one run to the next; far, so that the points seen so far are a fair sample
    marks: np.ndarray  # (n_threads, block_size, room): the scores of the candidates not yet measured
    points: np.ndarray


@inlined
def _rows_with_a_pass(totals: np.ndarray, thresholds: np.ndarray) -> int:
    """A bit for each row of the tile that has a total within its threshold. Nearly always there is none."""
    passing = simd.register_min(simd.load(totals, (0, 0), WIDTH)) <= thresholds[0]
    for r in range(1, ROWS):
        passing |= simd.register_min(simd.load(totals, (r, 0), WIDTH)) <= thresholds[r]
    hits = 0
    if simd.bits(passing):
        for r in range(ROWS):
            hits |= (simd.bits(simd.register_min(simd.load(totals, (r, 0), WIDTH)) <= thresholds[r]) != 0) << r
    return hits


@inlined
def _note_candidates(
    totals: np.ndarray, threshold: float, left: int, n_points: int, scores: np.ndarray, points: np.ndarray, n: int
) -> int:
    """Append the points of one row of the tile that pass; return the new number of candidates."""
    passed = simd.bits((simd.load(totals, 0, WIDTH) <= threshold) & simd.first_lanes(n_points - left, WIDTH))
    while passed:
        lane = simd.lowest_bit(passed)
        scores[np.uintp(n)], points[np.uintp(n)] = totals[np.uintp(lane)], left + lane
        passed, n = passed & (passed - 1), n + 1
    return n


@inlined
def _count_up_to(scores: np.ndarray, n: int, bound: float) -> int:
    count = 0
    for at in range(0, n, LANES):
        count += simd.count_bits(simd.bits((simd.load(scores, at, LANES) <= bound) & simd.first_lanes(n - at, LANES)))
    return count


@inlined
def _covering_score(scores: np.ndarray, n: int, rank: int) -> float:
    """A score that covers at least `rank` of the first n, and not many more."""
    lows = highs = simd.splat(scores[0], scores.dtype, LANES)
    for at in range(0, n, LANES):
        some = simd.select(simd.first_lanes(n - at, LANES), simd.load(scores, at, LANES), scores[0])
        lows, highs = simd.minimum(lows, some), simd.maximum(highs, some)
    low, high = np.float64(simd.lane_min(lows)), np.float64(simd.lane_max(highs))
    if rank == 1:
        return low
    for _ in range(12):
        middle = 0.5 * low + 0.5 * high
        count = _count_up_to(scores, n, middle)
        low, high = (middle, high) if count < rank else (low, middle)
        if rank <= count <= rank + rank // 8:
            break
    return high


@outlined
def _thin_out(sieve: Any, row: int, scores: np.ndarray, points: np.ndarray, n: int, rank: int, threshold: Any) -> Any:
    """Drop the candidates that are surely farther than the one at this rank. Return their number and threshold."""
    threshold = min(threshold, scores.dtype.type(sieve.widened(row, _covering_score(scores, n, rank))))
    kept = 0
    for at in range(n):
        scores[np.uintp(kept)], points[np.uintp(kept)] = scores[at], points[at]
        kept += scores[at] <= threshold
    return kept, threshold


@outlined
def _measure(
    metric: Metric,
    X: np.ndarray,
    queries: np.ndarray,
    query: int,
    points: np.ndarray,
    collector: AnyCollector,
    slot: int,
) -> int:
    """Offer these points to the collector, and return how many it did not want."""
    unwanted = 0
    for at in range(len(points)):
        prefetch_rows(X, points[at + 2 : at + 3])
        distance = metric.distance(queries[query], X[points[at]])
        if collector.wants(slot, distance, points[at]):
            collector.take(slot, query, distance, points[at])
        else:
            unwanted += 1
    collector.tighten(slot, False)
    return unwanted


@parallel
def _search(
    team: np.ndarray,
    metric: Metric,
    sieve: Any,
    X: np.ndarray,
    queries: np.ndarray,
    plan: Plan,
    collector: AnyCollector,
) -> None:
    """Search for each query of the plan. Where the result is not to be used, its patience ends below zero."""
    thread = join(team)
    first_slot, scores, points = thread * plan.block_size, plan.marks[thread], plan.points[thread]
    totals = simd.stack_array(scores.dtype, ROWS, WIDTH)
    thresholds = simd.stack_array(scores.dtype, None, MOST_QUERIES)
    counts = simd.stack_array(np.int64, None, MOST_QUERIES)
    n_runs, room = -(-len(sieve.panels) // plan.run), scores.shape[1] - WIDTH - LANES
    for block in claim(team):
        top = block * plan.block_size
        todo, patience = plan.todo[top : top + plan.block_size], plan.patience[top:]
        n_open = len(todo)
        for at in range(plan.block_size):
            thresholds[at], counts[at] = sieve.shut, 0
            if at < len(todo):
                collector.open(first_slot + at, todo[at])
                thresholds[at] = sieve.threshold(top + at, metric.reach(collector.limit(first_slot + at)))
        for visit in range(n_runs):
            # Of the k nearest, hardly ever will more than `rank` be among the points seen so far.
            expected = plan.n_guessed * (visit + 1) / n_runs
            rank = min(plan.n_guessed, int(expected + 3.5 * math.sqrt(expected) + 2.5))
            full = min(2 * rank + 8, room) if rank else LANES
            first_panel = visit * plan.stride % n_runs * plan.run
            for first in range(0, len(todo), ROWS):
                row_thresholds = thresholds[first:]
                for p in range(first_panel, min(first_panel + plan.run, len(sieve.panels))):
                    panel, left = sieve.panels[np.uintp(p)], p * WIDTH
                    tile(metric, sieve.rows, None, top + first, panel, totals, sieve.start_scores(left))
                    hits = _rows_with_a_pass(totals, row_thresholds)
                    while hits:
                        r, hits = simd.lowest_bit(hits), hits & (hits - 1)
                        at, row, slot = first + r, top + first + r, first_slot + first + r
                        marks, ids, threshold = scores[at], points[at], thresholds[at]
                        n = _note_candidates(totals[r], threshold, left, len(X), marks, ids, counts[at])
                        if rank and n >= full:
                            n, thresholds[at] = _thin_out(sieve, row, marks, ids, n, rank, threshold)
                        if n >= (room if rank else full):
                            patience[at] -= _measure(metric, X, queries, todo[at], ids[:n], collector, slot)
                            n, proven = 0, sieve.threshold(row, metric.reach(collector.limit(slot)))
                            thresholds[at] = min(thresholds[at], proven) if patience[at] >= 0 else sieve.shut
                            n_open -= patience[at] < 0
                        counts[at] = n
            if n_open == 0:
                break
        for at in range(len(todo)):
            row, slot, query, n = top + at, first_slot + at, todo[at], counts[at]
            if patience[at] < 0:
                patience[at] = UNPROVEN - 1
                continue
            if n > plan.n_guessed > 0:
                n, thresholds[at] = _thin_out(sieve, row, scores[at], points[at], n, plan.n_guessed, thresholds[at])
            _measure(metric, X, queries, query, points[at][:n], collector, slot)
            collector.tighten(slot, True)
            collector.close(slot, query)
            if thresholds[at] < scores.dtype.type(sieve.threshold(row, metric.reach(collector.limit(slot)))):
                patience[at] = UNPROVEN


class TileIndex:
    """For dense rows of any width. Its panels are packed when a search first needs them."""

    def __init__(self, metric: Metric, X: np.ndarray) -> None:
        self.metric, self.X = metric, X

    @cached_property
    def _coded(self) -> CodedPoints | None:
        return code_points(self.metric, self.X)

    @cached_property
    def _panels(self) -> np.ndarray:
        return pack_panels(embed(self.metric, self.X))

    def _sieves(self, n_queries: int) -> Iterator[tuple[Any, int]]:
        """What makes each sieve from embedded queries, and how many false alarms it may raise for one."""
        if (n_queries > 1 or self.X.nbytes > CODES_FOR_ONE_FROM_BYTES) and self._coded is not None:
            yield self._coded.sieve, 64 + len(self.X) // 32
        yield lambda rows: FloatSieve(rows, self._panels, -1.0, relative_error(rows), UNDERFLOW[rows.itemsize]), 2**62

    def search(self, queries: np.ndarray, collector: AnyCollector) -> None:
        rows = embed(self.metric, queries)
        if len(rows) == 1:
            for make_sieve, patience in self._sieves(len(rows)):
                if search_one(self.metric, make_sieve(rows), self.X, queries[0], patience, collector):
                    return
        todo = np.arange(len(queries))
        n_guessed = 0 if isinstance(self.metric, Minkowski) else collector.n_needed  # its scores say too little
        for make_sieve, patience in self._sieves(len(rows)):
            sieve = make_sieve(rows if len(todo) == len(rows) else rows[todo])
            left = self._sift(sieve, queries, todo, collector, n_guessed, patience)
            if min(left.tolist()) >= 0:
                return
            if len(again := np.flatnonzero(left == UNPROVEN)):
                left[again] = self._sift(make_sieve(rows[todo[again]]), queries, todo[again], collector, 0, patience)
            if not len(todo := todo[left < 0]):
                return

    def _sift(
        self, sieve: Any, queries: np.ndarray, todo: np.ndarray, collector: AnyCollector, n_guessed: int, patience: int
    ) -> np.ndarray:
        n, panels = len(todo), sieve.panels
        room = max(LEAST_ROOM, 3 * n_guessed + 8) + WIDTH + LANES
        most = min(MOST_QUERIES, QUERY_BYTES // (sieve.rows.strides[0] + 4 * room), int(BLOCK_STEPS / panels.size))
        block_size = shared_block_size(n, most, ROWS)
        run = max(1, min(RUN_BYTES // panels.strides[0], len(panels) // 32))
        n_runs = count_blocks(len(panels), run)
        stride = scattering_stride(n_runs) if collector.n_needed else 1  # a radius search then lists points in order
        scores = scratch((block_size, room), panels.dtype)
        plan = Plan(
            todo, np.full(n, patience), n_guessed, block_size, run, stride, scores, np.empty(scores.shape, np.int32)
        )
        nanoseconds = max(n, ROWS) * (0.006 * panels.nbytes + 0.1 * len(self.X) + 300)
        arguments = self.metric, sieve, self.X, queries, plan, collector.with_slots(block_size)
        _search(count_blocks(n, block_size), nanoseconds, *arguments)
        return plan.patience
