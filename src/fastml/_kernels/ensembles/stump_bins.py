"""The bins of the stump scan, cut once from the lines, and the weight of each class in each."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import row_at, run_end
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel

LANES, WIDE = 8, 32
MOST_BINS = 248
SPREAD, SLOTS_IN_ALL = 16, 64  # the most bins of one run, and those of a column of long runs
MIXED, SPILL = 1, 2  # a bin has several runs; a bin goes on with the run of the one before
LEAST_LEFT = 2.0**-9


class Bins(NamedTuple):
    slots: np.ndarray  # (n_columns, n_rows): the row's class times the width of a tally, plus its bin
    starts: np.ndarray  # (n_columns, MOST_BINS + 1): in the line; a spill has the end of its run
    kinds: np.ndarray
    counts: np.ndarray  # of each column's bins
    labels: np.ndarray
    usual: np.ndarray  # of each column: a bin with most of the rows, or -1
    others: np.ndarray  # (n_columns, n_rows // 2 + 1): for the rows outside it, `row << 16 | slot`
    # (n_columns, n_parts + 1, 2): where each part starts in `others`, and a bit for each class in its usual bin
    parts: np.ndarray


@inlined
def _find_bins(line: np.ndarray, n: int, n_aimed: int, starts: np.ndarray, kinds: np.ndarray) -> tuple[int, int]:
    """Return their number and the usual one.

    They are narrow near the ends, where bounds are weak. A long run takes several, or its sums would queue.
    """
    start, number, usual = 0, 0, -1
    while start < n:
        size, stop = max(LANES, int(np.pi / n_aimed * np.sqrt(start * (n - start)))), run_end(line, start, n)
        mixed = stop - start < size
        if number >= MOST_BINS - SPREAD:
            mixed, stop = stop < n, n
        elif mixed:
            first, stop = stop, min(start + size, n)
            while stop < n and line[stop] >= 0:  # back to the start of a run
                stop -= 1
            mixed = stop > first
        usual = number if not mixed and 2 * (stop - start) > n else usual
        share = 0 if mixed or usual == number else min(SPREAD, SLOTS_IN_ALL * (stop - start) // n)
        for spill in range(1 << simd.highest_bit(share | 1)):
            starts[number], kinds[number] = stop if spill else start, SPILL if spill else mixed
            number += 1
        start = stop
    starts[number] = n
    return number, usual


@inlined
def _list_others(bins: Bins, column: int, width: int) -> None:
    n, n_parts, parts, slots, n_others = (
        len(bins.labels),
        bins.parts.shape[1] - 1,
        bins.parts[column],
        bins.slots[column],
        0,
    )
    for part in range(n_parts):
        parts[part, 0], stop, present = n_others, (part + 1) * n // n_parts, simd.splat(0, np.int64, WIDE)
        for at in range(part * n // n_parts, stop, WIDE):
            labels, real = simd.load_rest(bins.labels, at, WIDE), simd.first_lanes(stop - at, WIDE)
            found = simd.reinterpret(simd.load_rest(slots, at, WIDE), np.int16)
            inside = found == simd.convert(labels, np.int16) * width + bins.usual[column]
            present |= simd.select(inside & real, 1 << simd.convert(labels, np.int64), 0)
            waiting = simd.bits(~inside & real)
            while waiting:
                row, waiting = at + simd.lowest_bit(waiting), waiting & waiting - 1
                bins.others[column, unsigned(n_others)], n_others = row << 16 | slots[unsigned(row)], n_others + 1
        parts[part, 1], parts[part + 1, 0] = simd.lane_or(present), n_others


@parallel
def cut_bins(team: np.ndarray, lines: np.ndarray, n_aimed: int, width: int, bins: Bins) -> None:
    join(team)
    for column in claim(team):
        line, slots, starts, kinds = lines[column], bins.slots[column], bins.starts[column], bins.kinds[column]
        n_bins, usual = _find_bins(line, len(slots), n_aimed, starts, kinds)
        bins.counts[column], bins.usual[column] = n_bins, usual
        for row in range(len(slots) if usual >= 0 else 0):
            slots[row] = np.uint16(bins.labels[row]) * np.uint16(width) + np.uint16(usual)
        for number in range(n_bins):
            n_spills = 0
            while kinds[number + n_spills + 1] == SPILL:
                n_spills += 1
            for at in range(starts[number], starts[number + 1] if number != usual else 0):
                slots[row_at(line, at)] = bins.labels[row_at(line, at)] * width + number + (at & n_spills)
        if usual >= 0:
            _list_others(bins, column, width)


@inlined
def weigh_classes(labels: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    for label in range(len(totals)):
        total = simd.splat(0, np.float64, WIDE)
        for at in range(0, len(weights) - WIDE + 1, WIDE):
            total += simd.select(simd.load(labels, at, WIDE) == label, simd.load(weights, at, WIDE), 0)
        totals[label] = simd.lane_sum(total)
        for at in range(len(weights) & -WIDE, len(weights)):
            totals[label] += weights[at] * (labels[at] == label)


@inlined
def clear_tally(tally: np.ndarray, n: int) -> None:
    for label in range(len(tally)):
        for at in range(0, n + 1, LANES):
            simd.store(tally, (label, at), simd.splat(0, np.float64, LANES))


@inlined
def add_all(slots: np.ndarray, weights: np.ndarray, cells: np.ndarray) -> None:
    for at in range(0, len(slots) - 3, 4):
        word = simd.as_word(simd.load(slots, at, 4))
        for lane in range(4):
            cells[unsigned(word >> 16 * lane & 0xFFFF)] += weights[unsigned(at + lane)]
    for at in range(len(slots) & -4, len(slots)):
        cells[slots[at]] += weights[at]


@inlined
def add_others(bins: Bins, weights: np.ndarray, totals: np.ndarray, column: int, part: int, tally: np.ndarray) -> bool:
    """The usual bin gets what the others leave of each class's total. False if that is too little to be precise."""
    cells, parts, usual, is_precise = tally.reshape(tally.size), bins.parts[column], bins.usual[column], True
    clear_tally(tally, bins.counts[column])
    for both in bins.others[column][parts[part, 0] : parts[part + 1, 0]]:
        cells[np.uint16(both)] += weights[unsigned(both >> 16)]
    for label in range(len(tally)):
        if parts[part, 1] >> label & 1:
            others = simd.splat(0, np.float64, LANES)
            for at in range(0, bins.counts[column], LANES):
                others += simd.load(tally, (label, at), LANES)
            tally[label, usual] = totals[label] - simd.lane_sum(others)
            is_precise &= tally[label, usual] >= totals[label] * LEAST_LEFT
    return is_precise
