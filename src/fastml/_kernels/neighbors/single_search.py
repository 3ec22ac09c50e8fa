"""Search for one query: the threads share the points, not the queries."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.collectors import AnyCollector
from fastml._kernels.primitives.metrics import Metric
from fastml._kernels.primitives.tile import WIDTH, single_row_tile
from fastml._runtime.compile import kernel
from fastml._runtime.launch import claim, join, parallel


@lru_cache
def scattering_stride(n: int) -> int:
    """A step that visits all of `range(n)`, modulo n, with the visits so far evenly spread at any time."""
    stride = int(n * 0.618)
    while math.gcd(stride, n) != 1:
        stride += 1
    return stride


@parallel
def _score_points(team: np.ndarray, metric: Metric, sieve: Any, scores: np.ndarray) -> None:
    join(team)
    for p in claim(team):
        single_row_tile(metric, sieve.rows, None, 0, sieve.panels[p], scores[p:], sieve.start_scores(p * WIDTH))


@kernel
def _measure_passing(
    metric: Metric,
    sieve: Any,
    X: np.ndarray,
    x: np.ndarray,
    scores: np.ndarray,
    stride: int,
    patience: int,
    collector: AnyCollector,
) -> bool:
    """Fill the collector, unless there are more false alarms than `patience`; return whether it is filled."""
    collector.open(0, 0)
    threshold, p = sieve.threshold(0, metric.reach(collector.limit(0))), 0
    for _ in range(len(scores)):
        some = simd.load(scores, (p, 0), WIDTH)
        passed = simd.bits((some <= threshold) & simd.first_lanes(len(X) - p * WIDTH, WIDTH))
        while passed:
            point = p * WIDTH + simd.lowest_bit(passed)
            passed &= passed - 1
            distance = metric.distance(x, X[point])
            if collector.wants(0, distance, point):
                collector.take(0, 0, distance, point)
                collector.tighten(0, False)
                threshold = sieve.threshold(0, metric.reach(collector.limit(0)))
                passed &= simd.bits(some <= threshold)
            else:
                patience -= 1
        if patience < 0:
            return False
        p = p + stride - (len(scores) if p + stride >= len(scores) else 0)
    collector.tighten(0, True)
    collector.close(0, 0)
    return True


def search_one(
    metric: Metric, sieve: Any, X: np.ndarray, x: np.ndarray, patience: int, collector: AnyCollector
) -> bool:
    """Search for the sieve's only row, x. Return whether the sieve was good enough to fill the collector."""
    panels = sieve.panels
    scores = np.empty((len(panels), WIDTH), panels.dtype)
    _score_points(len(panels), 0.03 * panels.nbytes, metric, sieve, scores)
    return _measure_passing(
        metric, sieve, X, x, scores, scattering_stride(len(panels)), patience, collector.with_slots(1)
    )
