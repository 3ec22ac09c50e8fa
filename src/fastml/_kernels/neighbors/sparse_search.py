"""Search among sparse rows: estimates through the inverted index, and exact distances for those within reach."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.collectors import AnyCollector
from fastml._kernels.primitives.csr import (
    Csr,
    Expanded,
    Sparse,
    estimate_nanoseconds,
    estimate_totals,
    expand,
    invert,
    pair_scratch,
    sparse_distance,
)
from fastml._kernels.primitives.metrics import LEAST_SAFE_SQUARE, Metric
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch

QUERIES_PER_BLOCK = 8
LANES = 16


@parallel
def _search(
    team: np.ndarray,
    metric: Metric,
    queries: Expanded,
    points: Expanded,
    inverted: Csr,
    all_totals: np.ndarray,
    pairs: np.ndarray,
    collector: AnyCollector,
) -> None:
    slot = join(team)
    totals, n_points = all_totals[slot], len(points.terms)
    cancellation = (queries.longest + points.longest + 8) * 2.0**-50
    for block in claim(team):
        for query in range(block * QUERIES_PER_BLOCK, min((block + 1) * QUERIES_PER_BLOCK, len(queries.terms))):
            estimate_totals(queries, query, points, inverted, totals)
            collector.open(slot, query)
            reach = metric.reach(collector.limit(slot)) + LEAST_SAFE_SQUARE
            for left in range(0, n_points, LANES):
                terms = simd.load_rest(points.terms, left, LANES) + queries.terms[query]
                lowest = simd.load_rest(totals, left, LANES) - terms * cancellation
                passed = simd.bits(~(lowest > reach) & simd.first_lanes(n_points - left, LANES))  # NaN passes
                while passed:
                    point = left + simd.lowest_bit(passed)
                    passed &= passed - 1
                    distance = sparse_distance(metric, queries.original, query, points.original, point, pairs[slot])
                    if collector.wants(slot, distance, point):
                        collector.take(slot, query, distance, point)
                        collector.tighten(slot, False)
                        reach = metric.reach(collector.limit(slot)) + LEAST_SAFE_SQUARE
                        passed &= simd.bits(~(lowest > reach))
            collector.tighten(slot, True)
            collector.close(slot, query)


class SparseIndex:
    """For CSR rows under the Euclidean, Manhattan or cosine distance."""

    def __init__(self, metric: Metric, X: Sparse) -> None:
        self.metric = metric
        self.points = expand(metric, X)
        self.inverted = invert(self.points, X.shape[1])

    def search(self, queries: Sparse, collector: AnyCollector) -> None:
        rows, points, inverted = expand(self.metric, queries), self.points, self.inverted
        totals, pairs = scratch(points.terms.shape, np.float64), pair_scratch(rows, points)
        n_blocks, nanoseconds = (
            count_blocks(len(rows.terms), QUERIES_PER_BLOCK),
            estimate_nanoseconds(rows, points, inverted),
        )
        _search(n_blocks, nanoseconds, self.metric, rows, points, inverted, totals, pairs, collector.with_slots(1))
