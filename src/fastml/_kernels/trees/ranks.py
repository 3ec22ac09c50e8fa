"""Lines made on demand, where a node reads so few cells that sorting those costs less than keeping all sorted."""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import NEW_RUN, PADDING, ROW, deal, row_at
from fastml._kernels.primitives.scattering import LANES, WIDE, put_chosen
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.cells import NO_ROWS, Cells, find_row
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import scratch

FEW_BITS, DIGIT_BITS = 6, 11
FEW, MOST_BUCKETS = 2**FEW_BITS, 2**DIGIT_BITS + WIDE
SEARCH_STEPS = 12  # a binary search costs about as much as looking at this many stored values
ROWS, RANKS, ENTRIES, ORDER, SPARE = range(5)  # the lists on a desk


class Ranks(NamedTuple):
    """Each stored value's place among the distinct ones, in the one of two flat arrays that is wide enough."""

    narrow: np.ndarray
    wide: np.ndarray
    starts: np.ndarray  # of each column
    usual: int  # the rank that is not sorted, as it is often most of a column: that of zero, or else the lowest


class Desks(NamedTuple):
    """Scratch space, one entry for each thread."""

    lists: np.ndarray
    digits: np.ndarray
    lines: np.ndarray
    places: np.ndarray  # of a sparse table's rows in ROWS; stale for those outside the node


@parallel
def _count_runs(team: np.ndarray, lines: np.ndarray, n: int, out: np.ndarray) -> None:
    join(team)
    for column in claim(team):
        line, ranks, rank = lines[column], out[column], 0
        ranks[row_at(line, 0)] = 0
        for at in range(1, n):
            rank += line[unsigned(at)] < 0
            ranks[row_at(line, at)] = rank


def dense_ranks(lines: np.ndarray, n: int) -> Ranks:
    ranks = np.empty((len(lines), n), np.uint16 if n <= 2**16 else np.int32)
    _count_runs(len(lines), ranks.size, lines, n, ranks)
    narrow, wide = (ranks.ravel(), NO_ROWS) if ranks.itemsize == 2 else (np.empty(0, np.uint16), ranks.ravel())
    return Ranks(narrow, wide, np.arange(len(lines)) * n, 0)


def sparse_ranks(cells: Cells) -> Ranks:
    values = cells.singles if len(cells.singles) else cells.doubles
    ranks = np.unique(np.append(values, 0), return_inverse=True)[1].astype(np.int32)
    return Ranks(np.empty(0, np.uint16), ranks, cells.offsets, int(ranks[-1]))


def make_desks(cells: Cells, most_rows: int, length: int) -> Desks:
    room, places = most_rows + PADDING, scratch((cells.stored.n_rows if cells.stored else 0,), np.uint32)
    places[:] = 0
    return Desks(scratch((5, room), np.int32), scratch((room,), np.int16), scratch((length,), np.int32), places)


@inlined
def open_node(desks: Desks | None, cells: Cells, entries: np.ndarray, thread: int) -> None:
    """Note the rows of the node whose lines this thread will make."""
    if desks is None:
        return
    rows, places = desks.lists[thread, ROWS], desks.places[thread]
    for at in range(len(entries)):
        rows[at] = cells.rows[row_at(entries, at)] if len(cells.rows) else signed(row_at(entries, at))
    simd.store(rows, len(entries), simd.splat(rows[0], np.int32, WIDE))
    for at in range(len(entries) if len(places) else 0):
        places[np.uint32(rows[at])] = at


@inlined
def ends_differ(ranks: Ranks, desks: Desks, column: int, m: int, thread: int) -> bool:
    """Of the open node's m rows, if the table is dense: a quick test that most columns pass if they vary."""
    first, last = (
        ranks.starts[column] + desks.lists[thread, ROWS, 0],
        ranks.starts[column] + desks.lists[thread, ROWS, m - 1],
    )
    if desks.places.shape[1]:
        return False
    return ranks.narrow[first] != ranks.narrow[last] if len(ranks.narrow) else ranks.wide[first] != ranks.wide[last]


@inlined
def _list_dense(ranks: Ranks, column: int, entries: np.ndarray, m: int, lists: np.ndarray, line: np.ndarray) -> int:
    """List the entries whose rank is not the lowest, and put the others at the start of the line."""
    start, n = ranks.starts[column], 0
    narrow, wide = ranks.narrow[start:], ranks.wide[start:]
    for at in range(0, m, LANES):
        rows = simd.load(lists, (ROWS, at), LANES)
        found = simd.convert(simd.gather(narrow, rows), np.int32) & 0xFFFF if len(narrow) else simd.gather(wide, rows)
        simd.store(lists, (RANKS, at), found)
    for at in range(0, m, WIDE):
        found, some = simd.load(lists, (RANKS, at), WIDE), simd.load(entries, at, WIDE) & ROW
        others = simd.bits(found > 0) & ((1 << min(m - at, WIDE)) - 1)
        put_chosen(line, at - n, some, others ^ (2**WIDE - 1), False)
        put_chosen(lists[RANKS], n, found, others, False)
        put_chosen(lists[ENTRIES], n, some, others, False)
        n += simd.count_bits(others)
    return n


@inlined
def _list_sparse(
    ranks: Ranks, stored: np.ndarray, start: int, stop: int, entries: np.ndarray, m: int, desks: Desks, thread: int
) -> int:
    """List the entries that have a stored value, from whichever side has less to look at."""
    lists, places, n = desks.lists[thread], desks.places[thread], 0
    by_rows = m * SEARCH_STEPS < stop - start
    for step in range(m if by_rows else stop - start):
        if by_rows:
            place, at = step, find_row(stored, start, stop, signed(lists[ROWS, step]))
            if at < 0:
                continue
        else:
            at = start + step
            place = signed(places[np.uint32(stored[unsigned(at)])])
            if (place >= m) | (lists[ROWS, unsigned(place)] != stored[unsigned(at)]):
                continue
        lists[RANKS, n], lists[ENTRIES, n] = ranks.wide[unsigned(at)], entries[unsigned(place)] & ROW
        n += 1
    return n


@inlined
def _sort(lists: np.ndarray, digits: np.ndarray, n: int) -> int:
    """Which list has the stable order of the n listed ranks, with valid places for a vector more."""
    ranks, order, spare, done = lists[RANKS], lists[ORDER], lists[SPARE], ORDER
    simd.store(ranks, n, simd.splat(ranks[0], np.int32, WIDE))
    lows = highs = simd.load(ranks, 0, WIDE)
    for at in range(WIDE, n, WIDE):
        lows, highs = simd.minimum(lows, simd.load(ranks, at, WIDE)), simd.maximum(highs, simd.load(ranks, at, WIDE))
    low = simd.lane_min(lows)
    n_bits = simd.highest_bit(signed(simd.lane_max(highs) - low) | 1) + 1
    if n <= FEW and n_bits < 32 - FEW_BITS:  # each counts those below it
        for at in range(0, n, WIDE):
            keys = (simd.load(ranks, at, WIDE) - low) << FEW_BITS | simd.lane_numbers(WIDE) + at
            simd.store(spare, at, keys)
        places = simd.stack_array(np.int32, None, FEW)
        for at in range(0, n, WIDE):
            keys, below = simd.load(spare, at, WIDE), simd.splat(0, np.int32, WIDE)
            for other in range(n):
                below = simd.select(keys > spare[other], below + 1, below)
            simd.store(places, at, below)
        for at in range(n):
            order[np.uint32(places[at])] = at
    else:
        most = min(DIGIT_BITS, simd.highest_bit(n) + 2)
        n_passes = (n_bits + most - 1) // most
        width, counts = (n_bits + n_passes - 1) // n_passes, simd.stack_array(np.int32, None, MOST_BUCKETS)
        for shift in range(0, n_bits, width):
            for at in range(0, n, WIDE):
                some = simd.gather(ranks, simd.load(order, at, WIDE)) if shift else simd.load(ranks, at, WIDE)
                simd.store(digits, at, simd.convert((some - low) >> shift & (1 << width) - 1, np.int16))
            deal(digits, order[: n if shift else 0], n, counts, 1 << width, spare)
            order, spare, done = spare, order, ORDER + SPARE - done
            simd.store(order, n, simd.splat(0, np.int32, WIDE))
    simd.store(order, n, simd.splat(0, np.int32, WIDE))
    return done


@inlined
def _write_sorted(lists: np.ndarray, order: np.ndarray, n: int, out: np.ndarray) -> None:
    before = np.int32(-1)
    for at in range(0, n, LANES):
        places = simd.load(order, at, LANES)
        found, entries = simd.gather(lists[RANKS], places), simd.gather(lists[ENTRIES], places)
        new, before = found != simd.shift_in(found, before), simd.last_lane(found)
        simd.store(out, at, simd.select(new, entries | NEW_RUN, entries))


@inlined
def _add_zeros(
    ranks: Ranks, entries: np.ndarray, lists: np.ndarray, order: np.ndarray, n: int, whole: bool, line: np.ndarray
) -> int:
    """The line ends with the n stored entries. Put the zeros in their place; return how many are left unwritten."""
    n_zeros, n_negative = len(entries) - n, 0
    while n_negative < n and lists[RANKS, order[n_negative]] < ranks.usual:
        line[n_negative] = line[n_zeros + n_negative]
        n_negative += 1
    first = n_negative if whole or n_negative else n_zeros - 1
    place, n_passed = first, 0
    for entry in entries:
        if place == n_negative + n_zeros:
            break
        if n_passed < n and lists[ENTRIES, n_passed] == entry & ROW:
            n_passed += 1
        else:
            line[place], place = entry & ROW | (NEW_RUN if place == n_negative else 0), place + 1
    return first - n_negative


@outlined
def make_line(
    ranks: Ranks,
    cells: Cells,
    desks: Desks,
    rows: np.ndarray,
    start: int,
    stop: int,
    column: int,
    whole: bool,
    thread: int,
) -> int:
    """Fill the open node's range of the desk's line. `rows` is the line of all rows, in their own order.

    Unless it must be `whole`, leading zeros of a sparse column are left unwritten but for the first entry's bit and
    the last of them. Return how many those are.
    """
    lists, line, entries, m = desks.lists[thread], desks.lines[thread][start:], rows[start:], stop - start
    stored: Any = cells.stored
    if len(stored.ends):
        n = _list_sparse(ranks, stored.rows, ranks.starts[column], stored.ends[column], entries, m, desks, thread)
    else:
        n = _list_dense(ranks, column, entries, m, lists, line)
    if n == 0:
        line[0] = 0
        return 0
    order, skipped = lists[_sort(lists, desks.digits[thread], n)], 0
    _write_sorted(lists, order, n, line[m - n :])
    if len(stored.ends) and n < m:
        skipped = _add_zeros(ranks, entries[:m], lists, order, n, whole, line)
    varies = n < m or lists[RANKS, order[0]] != lists[RANKS, order[n - 1]]
    line[0] = line[0] & ROW | (NEW_RUN if varies else 0)
    return skipped
