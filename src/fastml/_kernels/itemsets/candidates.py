"""Counting the candidates that extend one itemset: by joining its bitset with its siblings', or by reading its baskets.

An extension is a row of `kids`. Frequent ones are kept, and one that is in all the itemset's baskets is *perfect*:
it changes no count, so it is set aside instead of doubling the search. For closed and maximal itemsets,
extensions that an earlier branch has had are counted too, as *excluded* ones, and come first.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.itemsets.baskets import END, READ_LANES, WORDS, Database, bitset_width, prefers_bitsets
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.primitives.sorting import comes_after
from fastml._runtime.compile import inlined, outlined

ALL, CLOSED, MAXIMAL = range(3)
ITEM, COUNT, PLACE = range(3)  # the columns of `kids`. PLACE: of its bitset or list
# The columns of `frames`. An itemset's extensions are FIRST to STOP, and those from NEXT to LAST are still to visit.
FIRST, STOP, NEXT, LAST, STEP, WIDTH, LIST_TOP, WORD_TOP, SIZE, N_FIELDS = range(10)
TALLY, TOUCHED, IS_HELD, PATH, N_ITEM_LINES = range(5)  # the rows of `by_item`
DONE, REDUNDANT, NO_ROOM = range(3)
AHEAD = 8
RUN = 1024  # entries that are read at a time


class Query(NamedTuple):
    kind: int
    min_count: int
    max_len: int
    n_parts: int  # tasks for each item
    most_found: float


class Walker(NamedTuple):
    """One depth-first search. In Python each array has one more axis, for the walkers."""

    frames: np.ndarray
    kids: np.ndarray
    words: np.ndarray
    lists: np.ndarray
    by_item: np.ndarray  # PATH: the items of the itemset, perfect ones too


@inlined
def hold(walker: Walker, frame: np.ndarray, item: int) -> None:
    walker.by_item[PATH, unsigned(frame[SIZE])], walker.by_item[IS_HELD, unsigned(item)] = item, 1
    frame[SIZE] += 1


@inlined
def _keep(walker: Walker, frame: np.ndarray, item: int, count: int, place: int) -> None:
    kid = walker.kids[unsigned(frame[STOP])]
    kid[ITEM], kid[COUNT], kid[PLACE] = item, count, place
    frame[STOP] += 1


@inlined
def intersect(first: np.ndarray, second: np.ndarray, width: int, out: np.ndarray) -> int:
    counts = simd.splat(0, np.int64, WORDS)
    for at in range(0, width, WORDS):
        both = simd.load(first, at, WORDS) & simd.load(second, at, WORDS)
        simd.store(out, at, both)
        counts += simd.count_lane_bits(both)
    return simd.lane_sum(counts)


@outlined
def _sort_by_count(kids: np.ndarray) -> None:
    """Rare items first make for short searches. Shell's sort."""
    gap = len(kids)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 12 else 1
        for start in range(gap, len(kids)):
            at, item, count, place = start, kids[start, ITEM], kids[start, COUNT], kids[start, PLACE]
            while at >= gap and comes_after(
                kids[unsigned(at - gap), COUNT], kids[unsigned(at - gap), ITEM], count, item
            ):
                kid, other = kids[unsigned(at)], kids[unsigned(at - gap)]
                kid[ITEM], kid[COUNT], kid[PLACE], at = other[ITEM], other[COUNT], other[PLACE], at - gap
            kid = kids[unsigned(at)]
            kid[ITEM], kid[COUNT], kid[PLACE] = item, count, place


@inlined
def join_siblings(query: Query, walker: Walker, words: np.ndarray, parent: np.ndarray, frame: np.ndarray) -> int:
    """Fill the frame of the parent's next extension, whose siblings' bitsets are in `words`."""
    own, width, kids, top = parent[NEXT], parent[WIDTH], walker.kids, parent[WORD_TOP]
    first, bitset, total = own + 1 if query.kind == ALL else parent[FIRST], words[kids[own, PLACE] :], kids[own, COUNT]
    frame[WIDTH], frame[WORD_TOP] = width, top + (parent[STOP] - first + 1) * width
    if frame[WORD_TOP] > len(walker.words):
        return NO_ROOM
    for other in range(first, parent[STOP]):
        if other == own:
            frame[NEXT] = frame[STOP]
            continue
        kid = kids[unsigned(other)]
        count = intersect(bitset, words[unsigned(kid[PLACE]) :], width, walker.words[unsigned(top) :])
        if count == total:
            if other < own:
                return REDUNDANT
            hold(walker, frame, kid[ITEM])
        elif count >= query.min_count:
            _keep(walker, frame, kid[ITEM], count, top)
            top += width
    frame[WORD_TOP] = top
    if frame[STOP] - frame[NEXT] > 2:
        _sort_by_count(kids[frame[NEXT] : frame[STOP]])
    return DONE


@inlined
def _read_run(baskets: np.ndarray, places: np.ndarray, turn: int, at: int, run: np.ndarray) -> tuple[int, int, int]:
    """From entry `at` of this turn's basket on, copy items to `run[0]`, their turns to `run[1]` and the places after
    them to `run[2]`, so that no loop over them has to guess where a basket ends. Return how many, and where to go on.
    """
    n, last = 0, len(places) - 1
    while n <= RUN - READ_LANES and turn <= last:
        simd.prefetch(baskets, places[unsigned(min(turn + AHEAD, last))])
        items = simd.load(baskets, at, READ_LANES)
        simd.store(run, (0, n), items)
        simd.store(run, (1, n), simd.splat(turn, np.int32, READ_LANES))
        simd.store(run, (2, n), simd.lane_numbers(READ_LANES) + (at + 1))
        ends = simd.bits(items == END)
        if ends:
            n, turn = n + simd.lowest_bit(ends), turn + 1
            at = signed(places[unsigned(min(turn, last))])
        else:
            n, at = n + READ_LANES, at + READ_LANES
    return n, turn, at


@inlined
def _count_pairs(baskets: np.ndarray, places: np.ndarray, tally: np.ndarray, touched: np.ndarray) -> int:
    """Add up the items that are read from these places, and list them once each. Return how many."""
    run, n_touched, turn, at = simd.stack_array(np.int32, 3, RUN), 0, 0, signed(places[0])
    while turn < len(places):
        n, turn, at = _read_run(baskets, places, turn, at, run)
        for entry in range(n):
            item = np.uint32(run[0, entry])
            count = tally[item]
            touched[unsigned(n_touched)], n_touched, tally[item] = item, n_touched + (count == 0), count + 1
    return n_touched


@inlined
def _deal(
    query: Query, walker: Walker, baskets: np.ndarray, places: np.ndarray, parent: np.ndarray, frame: np.ndarray
) -> None:
    """Make the extensions' bitsets over these baskets, or their lists. Other items go to a spare one in front."""
    tally, width, words, lists = (
        walker.by_item[TALLY],
        frame[WIDTH],
        walker.words[parent[WORD_TOP] :],
        walker.lists[parent[LIST_TOP] :],
    )
    top = max(width, 1)
    for kid in walker.kids[frame[FIRST] if width else frame[NEXT] : frame[STOP]]:
        kid[PLACE], tally[kid[ITEM]] = top + parent[WORD_TOP if width else LIST_TOP], top // WORDS if width else top
        top += width if width else kid[COUNT]
    for at in range(0, top if width else 0, WORDS):
        simd.store(words, at, simd.splat(0, np.int64, WORDS))
    run, turn, at = simd.stack_array(np.int32, 3, RUN), 0, signed(places[0])
    while turn < len(places):
        n, turn, at = _read_run(baskets, places, turn, at, run)
        if width:
            for entry in range(n):
                row = signed(run[1, entry])
                words[unsigned(tally[np.uint32(run[0, entry])] * WORDS + (row >> 6))] |= 1 << (row & 63)
        else:
            for entry in range(n):
                item = np.uint32(run[0, entry])
                end = tally[item]
                lists[np.uint32(end)] = run[2, entry] if query.kind == ALL else places[np.uint32(run[1, entry])]
                tally[item] = end + (end > 0)
    for kid in walker.kids[frame[FIRST] : frame[STOP]]:
        tally[kid[ITEM]] = 0


@outlined
def tally_baskets(query: Query, database: Database, walker: Walker, depth: int) -> int:
    """Fill the frame of the next extension at this depth, which has a list. This counts one row of a pair table."""
    parent, frame, tally, touched = (
        walker.frames[depth],
        walker.frames[depth + 1],
        walker.by_item[TALLY],
        walker.by_item[TOUCHED],
    )
    own, total, first = (
        walker.kids[parent[NEXT], ITEM],
        walker.kids[parent[NEXT], COUNT],
        walker.kids[parent[NEXT], PLACE],
    )
    places, status, n_entries = (walker.lists if depth else database.lists)[first : first + total], DONE, 0
    n_touched = _count_pairs(database.baskets, places, tally, touched)
    for is_later in range(query.kind == ALL, 2):
        frame[NEXT] = frame[STOP]
        for item in touched[:n_touched]:
            count = tally[np.uint32(item)]
            if count >= query.min_count and (item > own) == is_later and not walker.by_item[IS_HELD, item]:
                if count < total:
                    _keep(walker, frame, item, count, 0)
                    n_entries += count
                elif is_later:
                    hold(walker, frame, item)
                else:
                    status = REDUNDANT
    for item in touched[:n_touched]:
        tally[np.uint32(item)] = 0
    n_kids, size = frame[STOP] - frame[FIRST], depth + 1 if query.kind == ALL else frame[SIZE]
    frame[WIDTH] = 0
    _sort_by_count(walker.kids[frame[NEXT] : frame[STOP]])
    are_leaves = frame[NEXT] == frame[STOP] or size + (query.kind == ALL) >= query.max_len
    if status == REDUNDANT or are_leaves:
        return status
    if prefers_bitsets(total, n_kids, n_entries):
        frame[WIDTH] = bitset_width(total)
        frame[WORD_TOP] += (n_kids + 2) * frame[WIDTH]
    else:
        frame[LIST_TOP] += n_entries + 1
    if frame[WORD_TOP] + frame[WIDTH] > len(walker.words) or frame[LIST_TOP] > len(walker.lists):
        return NO_ROOM
    _deal(query, walker, database.baskets, places, parent, frame)
    return DONE
