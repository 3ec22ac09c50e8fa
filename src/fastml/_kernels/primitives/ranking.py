"""Columns as lines: all that is left of a column once only the order of its values matters.

A line lists rows by rising value, equal values by rising row, and missing values last. An entry is an int32: the row,
with the sign bit set where a run of equal values starts. In a line's first entry that bit says instead that there are
several runs. PADDING entries follow each line, for vector loads.
"""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.scattering import put_chosen, scatter, scatter_add
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.primitives.transpose import transpose
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import aligned_empty, scratch

ROW, NEW_RUN = 2**31 - 1, -(2**31)
PADDING = 80
LANES, DEALT = 16, 8
FEW = 16  # buckets up to this size are left to an insertion sort
MOST_BUCKETS, FAR_BUCKETS = 16384, 2048  # fewer where the range does not fit in the cache
BATCH, OVERLAP = 1024, 32
WINDOW = BATCH + OVERLAP + LANES + 1
TRANSPOSED_FROM = 2**14


@inlined
def row_at(line: np.ndarray, at: int) -> int:
    return unsigned(line[unsigned(at)] & ROW)


@inlined
def run_starts(line: np.ndarray, at: int, stop: int) -> int:
    """A bit for each of the LANES entries from `at` that starts a run, short of `stop`."""
    return simd.bits(simd.load(line, at, LANES) < 0) & ((1 << min(stop - at, LANES)) - 1)


@inlined
def run_end(line: np.ndarray, start: int, stop: int) -> int:
    """Where the run that holds `line[start]` ends."""
    for at in range(start + 1, stop, LANES):
        starts = run_starts(line, at, stop)
        if starts:
            return at + simd.lowest_bit(starts)
    return stop


@inlined
def last_run(line: np.ndarray, start: int, stop: int) -> int:
    """Where the last run of this range starts."""
    while stop > start + 1:
        at = max(stop - LANES, start + 1)
        starts = run_starts(line, at, stop)
        if starts:
            return at + simd.highest_bit(starts)
        stop = at
    return start


@inlined
def mark_variation(line: np.ndarray, start: int, stop: int) -> None:
    """Make this range a line of its own: set its first entry's bit if it has several runs."""
    line[unsigned(start)] = line[unsigned(start)] & ROW | (NEW_RUN if run_end(line, start, stop) < stop else 0)


@inlined
def carry_runs(starts: int, kept: int, waiting: int) -> tuple[int, int]:
    """Of LANES entries, the kept ones that start a run once the others are gone; and whether a start still waits."""
    others = kept ^ (2**LANES - 1)
    carried = others + (starts & others) + waiting  # adding carries a bit past the other lanes
    return (starts | carried) & kept, carried >> LANES


@inlined
def _survey(values: np.ndarray) -> tuple[float, float, int, bool]:
    """The least and the greatest value, the number missing, and whether all are whole numbers."""
    low, high = simd.splat(np.inf, values.dtype, LANES), simd.splat(-np.inf, values.dtype, LANES)
    n_missing = fractions = 0
    for at in range(0, len(values), LANES):
        if at + LANES <= len(values):
            some = simd.load(values, at, LANES)
            n_missing += LANES - simd.count_bits(simd.bits(some == some))
        else:
            some = simd.load_rest(values, at, LANES)
            n_missing += LANES - simd.count_bits(simd.bits(some == some))
            some = simd.select(simd.first_lanes(len(values) - at, LANES), some, np.nan)
        low, high = simd.minimum(some, low), simd.maximum(some, high)
        fractions |= simd.bits(simd.round_even(some) != some)
    return np.float64(simd.lane_min(low)), np.float64(simd.lane_max(high)), n_missing, fractions == 0


@outlined
def deal(digits: np.ndarray, rows: np.ndarray, n: int, ends: np.ndarray, n_buckets: int, out: np.ndarray) -> int:
    """Write n rows, or 0, 1, 2, ... if there are none, to `out` in stable order of their digits.

    Leave where each bucket ends in `ends`, which has room for whole vectors, and return the size of the largest.
    """
    whole, largest, start = n - n % DEALT, simd.splat(0, np.int32, LANES), np.int32(0)
    for bucket in range(0, n_buckets, LANES):
        simd.store(ends, bucket, largest)
    for at in range(0, whole, DEALT):
        scatter_add(ends, simd.load(digits, at, DEALT), 1)
    for digit in digits[whole:n]:
        ends[unsigned(digit)] += 1
    for bucket in range(0, n_buckets, LANES):
        sizes = simd.load(ends, bucket, LANES)
        running = simd.running_sum(sizes)
        simd.store(ends, bucket, running - sizes + start)
        largest, start = simd.maximum(largest, sizes), start + simd.last_lane(running)
    for at in range(0, whole, DEALT):
        some = simd.load(rows, at, DEALT) if len(rows) else simd.lane_numbers(DEALT) + at
        scatter(out, scatter_add(ends, simd.load(digits, at, DEALT), 1), some)
    for at in range(whole, n):
        out[ends[digits[at]]] = rows[at] if len(rows) else at
        ends[digits[at]] += 1
    return simd.lane_max(largest)


@inlined
def _whole_digits(
    values: np.ndarray, low: float, n_buckets: int, digits: np.ndarray, rows: np.ndarray, line: np.ndarray
) -> int:
    """Give each whole number its own bucket, and the missing the last. Return how many rows and digits are listed.

    Those of the lowest value, often most, go straight to the line instead.
    """
    n, chosen = 0, simd.stack_array(np.int32, None, PADDING)
    for at in range(0, len(values), LANES):
        some = simd.load(values, at, LANES) if at + LANES <= len(values) else simd.load_rest(values, at, LANES)
        offsets = simd.convert(simd.maximum(simd.minimum(some - low, n_buckets - 1), 0), np.int32)
        others, numbers = (
            simd.bits(offsets > 0) & (1 << min(len(values) - at, LANES)) - 1,
            simd.lane_numbers(LANES) + at,
        )
        put_chosen(line, at - n, numbers, others ^ (2**LANES - 1), False)
        put_chosen(rows, n, numbers, others, False)
        put_chosen(chosen, 0, offsets, others, False)
        simd.store(digits, n, simd.convert(simd.load(chosen, 0, LANES), np.int16))
        n += simd.count_bits(others)
    return n


@inlined
def _ordered_bits(value: float) -> int:
    bits = signed(np.float64(value + 0.0).view(np.int64))
    return bits ^ (bits >> 63 & (2**63 - 1))


@inlined
def _even_digits(
    values: np.ndarray, rows: np.ndarray, by_bits: bool, n_buckets: int, digits: np.ndarray, spare: np.ndarray
) -> bool:
    """Give the rows buckets of equal width, in value or in bits, and copy them to `spare`. False if all are equal."""
    low = high = np.float64(values[np.uint32(rows[0])])
    for at in range(0, len(rows), LANES):
        some = simd.gather(
            values, simd.select(simd.first_lanes(len(rows) - at, LANES), simd.load_rest(rows, at, LANES), rows[0])
        )
        low, high = simd.minimum(low, simd.lane_min(some)), simd.maximum(high, simd.lane_max(some))
    if low == high:
        return False
    scale, origin = (n_buckets - 0.5) / (high - low), _ordered_bits(low)
    if by_bits or not 0 < scale < np.inf:
        by_bits, scale = True, (n_buckets - 0.5) / np.float64(np.uint64(_ordered_bits(high) - origin))
    for at in range(len(rows)):
        spare[at], value = rows[at], np.float64(values[np.uint32(rows[at])])
        offset = np.float64(np.uint64(_ordered_bits(value) - origin)) if by_bits else value - low
        digits[at] = np.int32(offset * scale)
    return True


@inlined
def _finish_sort(values: np.ndarray, line: np.ndarray, n: int) -> None:
    """Sort the first n entries, none more than FEW from its place, and mark their runs."""
    keys = simd.stack_array(values.dtype, None, WINDOW)
    for batch in range(0, n, BATCH):
        start, stop = max(0, batch - OVERLAP), min(batch + BATCH, n)
        rows = line[start:]
        keys[0] = values[row_at(line, start - 1)] if start else -np.inf  # `keys` is one ahead of `rows`
        for at in range(stop - start):
            keys[at + 1] = values[np.uint32(rows[at])]
        for at in range(stop - start):
            if keys[at + 1] < keys[at]:
                key, row, place = keys[at + 1], rows[at], unsigned(at)
                while key < keys[place]:
                    keys[place + unsigned(1)], rows[place] = keys[place], rows[place - unsigned(1)]
                    place -= unsigned(1)
                keys[place + unsigned(1)], rows[place] = key, row
        n_final = stop - start - (OVERLAP if stop < n else 0)
        for at in range(0, n_final, LANES):
            new = (simd.load(keys, at, LANES) != simd.load(keys, at + 1, LANES)) & simd.first_lanes(n_final - at, LANES)
            entries = simd.load(rows, at, LANES)
            simd.store(rows, at, simd.select(new, entries | NEW_RUN, entries))


@inlined
def _make_line(
    values: np.ndarray, counts: np.ndarray, digits: np.ndarray, spare: np.ndarray, pending: np.ndarray, line: np.ndarray
) -> int:
    """Return the number of missing values."""
    n = len(values)
    low, high, n_missing, whole = _survey(values)
    if whole and 0 <= high - low < min(4 * n, MOST_BUCKETS - 2):
        ends = counts[: int(high - low) + 2]
        n_listed = _whole_digits(values, low, len(ends), digits, spare, line)
        deal(digits, spare, n_listed, counts, len(ends), line[n - n_listed :])
        for end in ends:
            line[unsigned(n - n_listed + end)] |= NEW_RUN
    else:
        n_known, n_placed = n - n_missing, 0
        for row in range(n):
            known = not n_missing or values[row] == values[row]
            line[unsigned(n_placed if known else n_known + row - n_placed)] = row
            n_placed += known
        pending[0, 0], pending[0, 1], pending[0, 2], n_pending = 0, n_known, False, int(n_known > FEW)
        while n_pending:
            n_pending -= 1
            start, stop, by_bits = pending[n_pending, 0], pending[n_pending, 1], pending[n_pending, 2] != 0
            size = stop - start
            ends = counts[: min(2 * size, MOST_BUCKETS) if size <= 2 * MOST_BUCKETS else FAR_BUCKETS]
            rows = line[start:stop]
            if (
                _even_digits(values, rows, by_bits, len(ends), digits, spare)
                and deal(digits, spare, size, counts, len(ends), rows) > FEW
            ):
                before = 0
                for end in ends:
                    if end - before > FEW:  # one scale copes with what the other crowds together
                        pending[n_pending, 0], pending[n_pending, 1] = start + before, start + end
                        pending[n_pending, 2] = not by_bits and end - before > size // 4
                        n_pending += 1
                    before = end
        _finish_sort(values, line, n_known)
        line[n_known] |= NEW_RUN
    mark_variation(line, 0, n)
    return n_missing


@parallel
def _make_lines(
    team: np.ndarray,
    columns: np.ndarray,
    copies: np.ndarray,
    digits: np.ndarray,
    spare: np.ndarray,
    pending: np.ndarray,
    lines: np.ndarray,
    n_missing: np.ndarray,
) -> None:
    """With room in `copies`, each column is copied there first, so its line may take its place."""
    thread, n = join(team), spare.shape[1] - LANES
    counts = simd.stack_array(np.int32, None, MOST_BUCKETS)
    for column in claim(team):
        values = columns[column][:n]
        if copies.shape[1]:
            for at in range(0, n, LANES):
                simd.store(copies, (thread, at), simd.load(columns, (column, at), LANES))
            values = copies[thread][:n]
        n_missing[column] = _make_line(values, counts, digits[thread], spare[thread], pending[thread], lines[column])


def line_length(n: int) -> int:
    return (n + PADDING + 31) // 32 * 32 + 16  # an odd number of cache lines spreads over the cache


def empty_lines(n_lines: int, n: int) -> np.ndarray:
    return aligned_empty((n_lines, line_length(n)), np.int32)


def fill_lines(X: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Overwrite the first `lines` with those of the columns of X. Return each column's number of missing values.

    X is float32 or float64, and contiguous in either order.
    """
    n, n_columns = X.shape
    in_place = False
    if X.flags.f_contiguous or X.size < TRANSPOSED_FROM:
        columns = np.ascontiguousarray(X.T)
    else:
        in_place = X.itemsize == 4
        shape = n_columns, lines.shape[1]
        columns = transpose(X, lines.view(X.dtype) if in_place else aligned_empty(shape, X.dtype))
    copies, digits = scratch(((n + LANES) * in_place,), X.dtype), scratch((n + LANES,), np.int16)
    spare, pending = scratch((n + LANES,), np.int32), scratch((n // FEW + 1, 3), np.int32)
    n_missing = np.empty(n_columns, np.int64)
    _make_lines(n_columns, 10 * X.size, columns, copies, digits, spare, pending, lines, n_missing)
    return n_missing
