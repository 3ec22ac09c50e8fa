"""Search by the tile: every pair goes through a sieve, and the few that pass get their exact distance.

The first sieve works on int16 codes. A query for which it lets too much through (the points near it lie closer
together than the codes can tell) starts again on the second, which works on the floats.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import Codes, Grid, encode, fit_grid
from fastml._kernels.primitives.collectors import AnyCollector
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.metrics import UNDERFLOW, Metric
from fastml._kernels.primitives.panels import pack_panels
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import ROWS, WIDTH, relative_error, tile
from fastml._runtime.compile import kernel_protocol
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size

CODES_FROM_ROWS, CODES_FROM_FEATURES = 1024, 8
MOST_QUERIES = 40 * ROWS
RUN_BYTES = 16 * 1024  # the panels that stay in the first-level cache while a block's queries pass
QUERY_BYTES = 160 * 1024  # a block's queries, which stay in the second
BLOCK_STEPS = 8e9
_INT32_MAX = 2**31 - 1


@kernel_protocol
class Sieve(Protocol):
    """It also has the tile's `rows` and `panels`, and `shut`, a threshold that nothing passes."""

    def threshold(self, row: int, reach: float) -> float:
        """The largest score of a point whose exact total of steps from this row is within reach."""

    def scores(self, totals: Vec, left: int) -> Vec:
        """The scores for the tile's totals on the panel whose first point is `left`."""


class FloatSieve(NamedTuple):
    rows: np.ndarray
    panels: np.ndarray
    shut: float
    slack: float
    underflow: float

    def threshold(self, row: int, reach: float) -> float:
        return reach * self.slack + self.underflow

    def scores(self, totals: Vec, left: int) -> Vec:
        return totals


class CodeSieve(NamedTuple):
    """The score is `|y|^2 / 2 - x . y`, rounded down, on the codes."""

    rows: np.ndarray
    panels: np.ndarray
    shut: float
    queries: Codes
    half_squares: np.ndarray
    scale: float
    error: float

    def threshold(self, row: int, reach: float) -> float:
        apart = math.sqrt(reach) * self.scale + self.queries.errors[row] + self.error
        return min(0.5 * (apart * apart - self.queries.squares[row]) + 1, _INT32_MAX)

    def scores(self, totals: Vec, left: int) -> Vec:
        return simd.load(self.half_squares, left, WIDTH) - totals


@parallel
def _search(
    team: np.ndarray,
    metric: Metric,
    sieve: Any,
    X: np.ndarray,
    queries: np.ndarray,
    todo: np.ndarray,
    block_size: int,
    run: int,
    stride: int,
    collector: AnyCollector,
    patience: np.ndarray,
) -> None:
    """Search for query `todo[row]`. Each false alarm costs one of `patience[row]`; below zero the query is dropped.

    Runs of panels are visited `stride` apart, so that sorted data cannot make every point the nearest so far.
    """
    first_slot = join(team) * block_size
    totals = simd.stack_array(sieve.panels.dtype, ROWS, WIDTH)
    thresholds = simd.stack_array(sieve.panels.dtype, None, MOST_QUERIES)
    n_runs = -(-len(sieve.panels) // run)
    for block in claim(team):
        top = block * block_size
        n_open = size = min(block_size, len(todo) - top)
        for at in range(block_size):
            thresholds[at] = sieve.shut
            if at < size:
                collector.open(first_slot + at, todo[top + at])
                thresholds[at] = sieve.threshold(top + at, metric.reach(collector.limit(first_slot + at)))
        for visit in range(n_runs):
            first_panel = visit * stride % n_runs * run
            for first in range(0, size, ROWS):
                for p in range(first_panel, min(first_panel + run, len(sieve.panels))):
                    tile(metric, sieve.rows, None, top + first, sieve.panels[np.uintp(p)], totals)
                    left, hits = p * WIDTH, 0
                    for r in range(ROWS):
                        scores = sieve.scores(simd.load(totals, (r, 0), WIDTH), left)
                        hits |= (simd.bits(scores <= thresholds[np.uintp(first + r)]) != 0) << r
                    while hits:
                        r = simd.lowest_bit(hits)
                        hits &= hits - 1
                        at = first + r
                        slot, query = first_slot + at, todo[top + at]
                        scores = sieve.scores(simd.load(totals, (r, 0), WIDTH), left)
                        passed = simd.bits((scores <= thresholds[at]) & simd.first_lanes(len(X) - left, WIDTH))
                        while passed:
                            point = left + simd.lowest_bit(passed)
                            passed &= passed - 1
                            distance = metric.distance(queries[query], X[point])
                            if collector.wants(slot, distance, point):
                                collector.take(slot, query, distance, point)
                                thresholds[at] = sieve.threshold(top + at, metric.reach(collector.limit(slot)))
                                passed &= simd.bits(scores <= thresholds[at])
                            else:
                                patience[top + at] -= 1
                        if patience[top + at] < 0:
                            thresholds[at] = sieve.shut
                            n_open -= 1
            if n_open == 0:
                break
        for at in range(size):
            collector.close(first_slot + at, todo[top + at])


class _CodedPoints(NamedTuple):
    grid: Grid
    panels: np.ndarray
    half_squares: np.ndarray
    error: float


class TileIndex:
    """For dense rows of any width. Its panels are packed when a search first needs them."""

    def __init__(self, metric: Metric, X: np.ndarray) -> None:
        self.metric, self.X = metric, X

    @cached_property
    def _coded(self) -> _CodedPoints | None:
        if self.metric.step != "square" or len(self.X) < CODES_FROM_ROWS or self.X.shape[1] < CODES_FROM_FEATURES:
            return None
        rows = embed(self.metric, self.X)
        if (grid := fit_grid(rows)) is None:
            return None
        codes = encode(rows, grid)
        return _CodedPoints(grid, pack_panels(codes.words), codes.squares >> 1, float(codes.errors.max()))

    @cached_property
    def _panels(self) -> np.ndarray:
        return pack_panels(embed(self.metric, self.X))

    def search(self, queries: np.ndarray, collector: AnyCollector) -> None:
        rows, todo = embed(self.metric, queries), np.arange(len(queries))
        if (coded := self._coded) is not None:
            codes = encode(rows, coded.grid)
            sieve = CodeSieve(
                codes.words, coded.panels, -_INT32_MAX, codes, coded.half_squares, coded.grid.scale, coded.error
            )
            todo = todo[self._sift(sieve, queries, todo, collector, 64 + len(self.X) // 64) < 0]
            if not len(todo):
                return
            rows = rows[todo]
        slack = 1 + relative_error(rows)
        self._sift(
            FloatSieve(rows, self._panels, -1.0, slack, UNDERFLOW[rows.itemsize]), queries, todo, collector, 2**62
        )

    def _sift(
        self, sieve: Any, queries: np.ndarray, todo: np.ndarray, collector: AnyCollector, patience: int
    ) -> np.ndarray:
        n, panels = len(todo), sieve.panels
        most = min(MOST_QUERIES, QUERY_BYTES // sieve.rows.strides[0], int(BLOCK_STEPS / panels.size))
        block_size = shared_block_size(n, most, ROWS)
        run = max(1, RUN_BYTES // panels.strides[0])
        n_runs = count_blocks(len(panels), run)
        stride = int(n_runs * 0.618)
        while math.gcd(stride, n_runs) != 1:
            stride += 1
        left = np.full(n, patience)
        nanoseconds = max(n, ROWS) * (0.006 * panels.nbytes + 0.1 * len(self.X) + 300)
        search = (self.metric, sieve, self.X, queries, todo, block_size, run, stride, collector.with_slots(block_size))
        _search(count_blocks(n, block_size), nanoseconds, *search, left)
        return left
