"""The best place to cut rows that are in order: the one scan behind every tree."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.trees.criterion import (
    CHUNK,
    GAIN,
    LANES,
    LEFT_LEVEL,
    LEFT_WEIGHT,
    RIGHT_LEVEL,
    SHEET_ROWS,
    SOME_LANE,
    Chunk,
    Criterion,
    Part,
    Trend,
)
from fastml._runtime.compile import inlined

_LEVEL_SLACK = 2.0**-46


class Allowed(NamedTuple):
    """Which cuts count."""

    first: int  # the least and the most rows on the left
    last: int
    least_weight: float  # of each side


@inlined
def _follows(trend: Trend, sheet: np.ndarray, at: int) -> simd.Vec:
    left, right = simd.load(sheet, (LEFT_LEVEL, at), LANES), simd.load(sheet, (RIGHT_LEVEL, at), LANES)
    slack = (simd.absolute(left) + simd.absolute(right)) * _LEVEL_SLACK
    inside = (simd.minimum(left, right) + slack >= trend.low) & (simd.maximum(left, right) - slack <= trend.high)
    return inside & ((right - left) * trend.direction + slack >= 0)


@inlined
def best_cut(
    criterion: Criterion,
    part: Part,
    lines: np.ndarray,
    line: np.ndarray,
    start: int,
    allowed: Allowed,
    trend: Trend | None,
    skipped: int | None,
) -> tuple[float, int, int]:
    """Scan the part's rows in the order that they have from `line[start]`, and cut only where a run starts.

    The first `skipped` entries, which have no cut after them, are not read.

    Return the best gain (-inf if no cut is allowed), the rows left of the first cut that has it, and the cuts allowed.
    """
    sheet = simd.stack_array(np.float64, SHEET_ROWS, CHUNK)
    best, position, n_cuts = -np.inf, 0, 0
    criterion.rewind(part, lines, line, start)
    begin = 0
    if skipped is not None and skipped:
        begin = skipped
        criterion.skip(part, line, start + skipped, start + part.stop - part.start)
    for done in range(begin, allowed.last, CHUNK):
        size = min(CHUNK, allowed.last - done)
        cuts = simd.bits(simd.load(line, start + done + 1, CHUNK) < 0) & ~(-2 << (size - 1))
        if done + 1 < allowed.first:
            cuts = cuts & (-1 << (allowed.first - done - 1)) if allowed.first <= done + size else 0
        criterion.fill_gains(part, line, Chunk(start + done, done, size, cuts), sheet, trend)
        if not cuts:
            continue
        tops = simd.splat(-np.inf, np.float64, LANES)
        first, end = simd.lowest_bit(cuts) & -LANES, simd.highest_bit(cuts) + 1
        for at in range(first, end, LANES):
            wanted = cuts >> at & SOME_LANE
            if allowed.least_weight > 0:
                left = simd.load(sheet, (LEFT_WEIGHT, at), LANES)
                wanted &= simd.bits(simd.minimum(left, part.weight - left) >= allowed.least_weight)
            if trend is not None and trend.direction:
                wanted &= simd.bits(_follows(trend, sheet, at))
            gains = simd.load(sheet, (GAIN, at), LANES)
            if wanted != SOME_LANE:
                gains = simd.select(simd.lanes_of(wanted, LANES), gains, -np.inf)
                simd.store(sheet, (GAIN, at), gains)
            tops, n_cuts = simd.maximum(gains, tops), n_cuts + simd.count_bits(wanted)
        if simd.bits(tops > best + part.slack):
            best, near = simd.lane_max(tops), 0
            for at in range(first, end, LANES):
                near |= simd.bits(simd.load(sheet, (GAIN, at), LANES) >= best - part.slack) << at
            position = done + 1 + simd.lowest_bit(near)
    return best, position, n_cuts
