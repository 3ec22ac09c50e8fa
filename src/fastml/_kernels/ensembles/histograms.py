"""The sums of the slopes, the curvatures and the rows in each bin.

Slopes and curvatures are rounded to whole numbers of a unit so small that their totals just fit in TOTAL_BITS. Sums are
then exact, so a sibling's are a subtraction, and no order of adding changes a bit. While adding, a bin is a pair of
int64, with the count in the low bits of the second; it then moves to three planes of floats.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import Vec, signed, unsigned
from fastml._runtime.compile import inlined, outlined

LANES, PAIRED = 8, 16
TOTAL_BITS, COUNT_BITS = 48, 15
SLOPE, CURVATURE, COUNT = range(3)
PLANE = 256 + LANES
PAIRS = 2 * (256 + 4)  # so that the same bin of each column is in another set of the cache
BATCH_ROWS, MOST_COLUMNS, AHEAD = 1024, 64, 16
MOST_GROUPS, GROUP_WORDS, PAIR_WORDS = MOST_COLUMNS // LANES, BATCH_ROWS + LANES, 2 * BATCH_ROWS
_MAGIC = 1.5 * 2.0**52  # a whole number added to it is in the low bits
_MAGIC_BITS = int(np.float64(_MAGIC).view(np.int64))


class Inputs(NamedTuple):
    by_row: np.ndarray
    counts: np.ndarray  # of each column's bins, without that of missing values
    usual: np.ndarray  # each column's most frequent bin, if skipping those is faster; else empty
    slopes: np.ndarray  # and curvatures, in turn
    slope_scale: float
    curvature_scale: float


@inlined
def _gather(
    inputs: Inputs, rows: np.ndarray, first: int, width: int, starts: np.ndarray, pairs: np.ndarray, words: np.ndarray
) -> None:
    """For a batch of the rows: their pairs, and from each of the `starts` a word of their bins."""
    scales = simd.interleave(
        simd.splat(inputs.slope_scale, np.float64, 1), simd.splat(inputs.curvature_scale, np.float64, 1)
    )
    shifts = simd.interleave(simd.splat(0, np.int64, 1), simd.splat(COUNT_BITS, np.int64, 1))
    n_columns, last, bins = len(inputs.counts), len(rows) - 1, inputs.by_row[first:]
    for at in range(min(len(rows), BATCH_ROWS)):
        row, later = np.uint32(rows[at]), np.uint32(rows[unsigned(min(at + AHEAD, last))])
        simd.prefetch(inputs.slopes, 2 * later)
        simd.prefetch(bins, later * n_columns)
        simd.prefetch(bins, later * n_columns + width - 1)
        whole = simd.reinterpret(simd.load(inputs.slopes, 2 * row, 2) * scales + _MAGIC, np.int64) - _MAGIC_BITS
        simd.store(pairs, 2 * at, whole << shifts | shifts & 1)
        for group in range(len(starts)):
            words[group, at] = simd.as_word(simd.load(bins, row * n_columns + starts[group], LANES))


@inlined
def _add_columns(words: np.ndarray, pairs: np.ndarray, width: int, sums: np.ndarray) -> None:
    for at in range(len(words)):
        word, pair = words[at], simd.load(pairs, 2 * at, 2)
        for column in range(width):
            place = column * PAIRS + 2 * (word >> 8 * column & 255)
            simd.store(sums, place, simd.load(sums, place, 2) + pair)


@inlined
def _add_group(words: np.ndarray, pairs: np.ndarray, width: int, sums: np.ndarray) -> None:
    """With the usual widths as constants, so that the loop over them is unrolled."""
    if width == 8:
        _add_columns(words, pairs, 8, sums)
    elif width == 7:
        _add_columns(words, pairs, 7, sums)
    elif width == 6:
        _add_columns(words, pairs, 6, sums)
    elif width == 5:
        _add_columns(words, pairs, 5, sums)
    elif width == 4:
        _add_columns(words, pairs, 4, sums)
    else:
        _add_columns(words, pairs, width & 3, sums)


@inlined
def _add_unusual(inputs: Inputs, rows: np.ndarray, first: int, live: int, pairs: np.ndarray, sums: np.ndarray) -> Vec:
    """Add to the live columns' bins but the usual ones, and return the total of the pairs."""
    usual, total = simd.load(inputs.usual, first, MOST_COLUMNS), simd.splat(0, np.int64, 2)
    unusual, table, step = simd.stack_array(np.int64, None, BATCH_ROWS), inputs.by_row[first:], len(inputs.counts)
    for at in range(len(rows)):  # first, so that no misprediction waits for a row
        unusual[at] = simd.bits(simd.load(table, np.uint32(rows[at]) * step, MOST_COLUMNS) != usual) & live
    for at in range(len(rows)):
        bins, pair = table[unsigned(np.uint32(rows[at]) * step) :], simd.load(pairs, 2 * at, 2)
        waiting, total = unusual[at], total + pair
        while waiting:
            column, waiting = simd.lowest_bit(waiting), waiting & waiting - 1
            place = column * PAIRS + 2 * bins[unsigned(column)]
            simd.store(sums, place, simd.load(sums, place, 2) + pair)
    return total


@inlined
def _fill_usual(usual: int, n_bins: int, total: Vec, sums: np.ndarray) -> None:
    """A column's usual bin gets what the others leave of the total."""
    others = simd.splat(0, np.int64, PAIRED)
    for at in range(0, n_bins, LANES):
        others += simd.load(sums, 2 * at, PAIRED)
    slopes, packed = simd.separate(others)
    simd.store(sums, 2 * usual, total)
    sums[2 * usual], sums[2 * usual + 1] = (
        sums[2 * usual] - simd.lane_sum(slopes),
        sums[2 * usual + 1] - simd.lane_sum(packed),
    )


@inlined
def _as_floats(whole: Vec) -> Vec:
    return simd.reinterpret(whole + _MAGIC_BITS, np.float64) - _MAGIC


@inlined
def _flush(sums: np.ndarray, n_bins: int, adds: bool, planes: np.ndarray) -> None:
    """Move one column's sums."""
    for at in range(0, n_bins, LANES):
        slopes, packed = simd.separate(simd.load(sums, 2 * at, PAIRED))
        simd.store(sums, 2 * at, simd.splat(0, np.int64, PAIRED))
        found = _as_floats(slopes), _as_floats(packed >> COUNT_BITS), _as_floats(packed & 2**COUNT_BITS - 1)
        for plane in range(3):
            simd.store(
                planes, (plane, at), found[plane] + simd.load(planes, (plane, at), LANES) if adds else found[plane]
            )


@outlined
def add_rows(
    inputs: Inputs,
    order: np.ndarray,
    ranges: np.ndarray,
    first: int,
    stop: int,
    live: int,
    sums: np.ndarray,
    planes: np.ndarray,
) -> None:
    """Fill `planes[first:stop]`, at most MOST_COLUMNS, from the rows in these ranges of `order`.

    With usual bins, only the columns that have a bit in `live` are filled. `sums` is zero before and after.
    """
    live &= ~(-2 << stop - first - 1)
    pairs, words = simd.stack_array(np.int64, None, PAIR_WORDS), simd.stack_array(np.int64, MOST_GROUPS, GROUP_WORDS)
    starts, width, counts = simd.stack_array(np.int64, None, PAIRED), stop - first, inputs.counts[first:stop]
    n_groups, n_added, adds = 0 if len(inputs.usual) else (width + LANES - 1) // LANES, 0, False
    for group in range(n_groups + 1):
        starts[group] = group * width // max(n_groups, 1)
    total = zeros = simd.splat(0, np.int64, 2)
    for number in range(len(ranges) + 1):
        start, end = (ranges[number, 0], ranges[number, 1]) if number < len(ranges) else (0, 1)
        for at in range(start, end, BATCH_ROWS):
            if number == len(ranges) or n_added + BATCH_ROWS >= 2**COUNT_BITS:
                for column in range(width):
                    if live >> column & 1:
                        own = sums[column * PAIRS :]
                        if not n_groups:
                            _fill_usual(signed(inputs.usual[first + column]), counts[column] + 1, total, own)
                        _flush(own, counts[column] + 1, adds, planes[first + column])
                n_added, adds, total = 0, True, zeros
                if number == len(ranges):
                    return
            n = min(BATCH_ROWS, end - at)
            _gather(inputs, order[at:end], first, width, starts[:n_groups], pairs, words)
            for group in range(n_groups):
                _add_group(words[group][:n], pairs, starts[group + 1] - starts[group], sums[starts[group] * PAIRS :])
            if not n_groups:
                total += _add_unusual(inputs, order[at : at + n], first, live, pairs, sums)
            n_added += n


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
