"""The sums of the slopes, the curvatures and the rows in each bin.

Slopes and curvatures are rounded to whole numbers of a unit so small that their totals just fit in TOTAL_BITS. Sums are
then exact, so a sibling's are a subtraction, and no order of adding changes a bit. While adding, a bin is a pair of
int64, with the count in the low bits of the second; it then moves to three planes of floats.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import Vec, unsigned
from fastml._runtime.compile import inlined, outlined

LANES, PAIRED = 8, 16
TOTAL_BITS, COUNT_BITS = 48, 15
SLOPE, CURVATURE, COUNT = range(3)
PLANE = 256 + LANES
PAIRS = 2 * (256 + 4)  # so that the same bin of each column is in another set of the cache
BATCH_ROWS, MOST_COLUMNS, AHEAD = 2048, 64, 24
BATCH_WORDS = 2 * BATCH_ROWS
_MAGIC = 1.5 * 2.0**52  # a whole number added to it is in the low bits
_MAGIC_BITS = int(np.float64(_MAGIC).view(np.int64))


class Inputs(NamedTuple):
    by_row: np.ndarray
    counts: np.ndarray  # of each column's bins, without that of missing values
    slopes: np.ndarray  # and curvatures, in turn
    slope_scale: float
    curvature_scale: float


@inlined
def _gather_pairs(inputs: Inputs, rows: np.ndarray, first: int, pairs: np.ndarray) -> None:
    scales = simd.interleave(
        simd.splat(inputs.slope_scale, np.float64, 1), simd.splat(inputs.curvature_scale, np.float64, 1)
    )
    shifts = simd.interleave(simd.splat(0, np.int64, 1), simd.splat(COUNT_BITS, np.int64, 1))
    n_columns, last = len(inputs.counts), len(rows) - 1
    for at in range(min(len(rows), BATCH_ROWS)):
        row, later = np.uint32(rows[at]), np.uint32(rows[unsigned(min(at + AHEAD, last))])
        simd.prefetch(inputs.slopes, 2 * later)
        simd.prefetch(inputs.by_row, row * n_columns + first)
        whole = simd.reinterpret(simd.load(inputs.slopes, 2 * row, 2) * scales + _MAGIC, np.int64) - _MAGIC_BITS
        simd.store(pairs, 2 * at, whole << shifts | shifts & 1)


@inlined
def _add_pairs(bins: np.ndarray, step: int, rows: np.ndarray, pairs: np.ndarray, width: int, sums: np.ndarray) -> None:
    """Add to up to LANES columns."""
    for at in range(len(rows)):
        word, pair = simd.as_word(simd.load(bins, np.uint32(rows[at]) * step, LANES)), simd.load(pairs, 2 * at, 2)
        for column in range(LANES):
            if column == width:
                break
            place = column * PAIRS + 2 * (word >> 8 * column & 255)
            simd.store(sums, place, simd.load(sums, place, 2) + pair)


@inlined
def _as_floats(whole: Vec) -> Vec:
    return simd.reinterpret(whole + _MAGIC_BITS, np.float64) - _MAGIC


@inlined
def _flush(sums: np.ndarray, counts: np.ndarray, adds: bool, planes: np.ndarray) -> None:
    for column in range(len(counts)):
        for at in range(0, counts[column] + 1, LANES):
            slopes, packed = simd.separate(simd.load(sums, column * PAIRS + 2 * at, PAIRED))
            simd.store(sums, column * PAIRS + 2 * at, simd.splat(0, np.int64, PAIRED))
            found = _as_floats(slopes), _as_floats(packed >> COUNT_BITS), _as_floats(packed & 2**COUNT_BITS - 1)
            for plane in range(3):
                place = column, plane, at
                simd.store(planes, place, found[plane] + simd.load(planes, place, LANES) if adds else found[plane])


@outlined
def add_rows(
    inputs: Inputs, order: np.ndarray, ranges: np.ndarray, first: int, stop: int, sums: np.ndarray, planes: np.ndarray
) -> None:
    """Fill `planes[first:stop]`, at most MOST_COLUMNS, from the rows in these ranges of `order`.

    `sums` is scratch space, zero before and after.
    """
    pairs, n_added, adds = simd.stack_array(np.int64, None, BATCH_WORDS), 0, False
    n_groups = (stop - first + LANES - 1) // LANES
    for number in range(len(ranges) + 1):
        start, end = (ranges[number, 0], ranges[number, 1]) if number < len(ranges) else (0, 1)
        for at in range(start, end, BATCH_ROWS):
            if number == len(ranges) or n_added + BATCH_ROWS >= 2**COUNT_BITS:
                _flush(sums, inputs.counts[first:stop], adds, planes[first:])
                n_added, adds = 0, True
                if number == len(ranges):
                    return
            rows = order[at : min(at + BATCH_ROWS, end)]
            _gather_pairs(inputs, order[at:end], first, pairs)
            for group in range(n_groups):
                low, high = group * (stop - first) // n_groups, (group + 1) * (stop - first) // n_groups
                _add_pairs(
                    inputs.by_row[first + low :], len(inputs.counts), rows, pairs, high - low, sums[low * PAIRS :]
                )
            n_added += len(rows)


@inlined
def accumulate(
    parts: np.ndarray, column: int, n_bins: int, out: np.ndarray, parent: np.ndarray, subtracts: bool
) -> None:
    """Make `out` the running sums of the parts' planes, and take those from the parent's if it `subtracts`."""
    for plane in range(3):
        total = 0.0
        for at in range(0, n_bins, LANES):
            some = simd.load(parts, (0, column, plane, at), LANES)
            for part in range(1, len(parts)):
                some += simd.load(parts, (part, column, plane, at), LANES)
            running = simd.running_sum(some)
            running, total = running + total, total + simd.last_lane(running)
            simd.store(out, (plane, at), running)
            if subtracts:
                simd.store(parent, (plane, at), simd.load(parent, (plane, at), LANES) - running)
