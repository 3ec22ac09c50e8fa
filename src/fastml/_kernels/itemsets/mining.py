"""The search for frequent itemsets: depth first within each prefix, so that memory follows the data and the answer.

It writes records of (depth, item, count). For all itemsets, one stands for the items on its path with any subset of
the perfect ones, whose records come before it with a count of PERFECT. A count of 0 only extends the path.
"""

from collections.abc import Iterator

import numpy as np

from fastml._kernels.itemsets import candidates as c
from fastml._kernels.itemsets.baskets import Database
from fastml._kernels.itemsets.candidates import (
    ALL,
    COUNT,
    DONE,
    FIRST,
    IS_HELD,
    ITEM,
    LAST,
    LIST_TOP,
    MAXIMAL,
    NEXT,
    NO_ROOM,
    PATH,
    PLACE,
    SIZE,
    STEP,
    STOP,
    WIDTH,
    WORD_TOP,
    Query,
    Walker,
    hold,
    intersect,
    join_siblings,
    tally_baskets,
)  # fmt: skip
from fastml._kernels.itemsets.streams import HALT, Gatherer, Streams, mark_task, new_streams, put, room_left, take_task
from fastml._kernels.itemsets.trie import PERFECT, Trie, expand_records
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.progress import counted
from fastml._runtime.threads import thread_count

# The columns of `states`. N_WRITTEN: how much of the path has records, for closed and maximal itemsets.
DEPTH, TASK, N_WRITTEN, N_FOUND, LONGEST = range(5)
LAUNCH_WORK = 2e8  # in words joined
ROOM = 2**16  # for records
MEND = "Raise min_support, lower max_len, or ask for kind='closed' or 'maximal'"


@inlined
def _release(walker: Walker, frame: np.ndarray, size: int) -> None:
    for item in walker.by_item[PATH][size : frame[SIZE]]:
        walker.by_item[IS_HELD, np.uint32(item)] = 0


@inlined
def _count_with_all(query: Query, walker: Walker, frame: np.ndarray, count: int) -> int:
    """Of the itemset with all its later extensions: -1 if that is not frequent or not known, 0 if it is not maximal."""
    kids, words, width = walker.kids, walker.words, frame[WIDTH]
    if frame[NEXT] == frame[STOP]:
        return count if frame[FIRST] == frame[STOP] else 0
    if not width or frame[WORD_TOP] + 2 * width > len(words):
        return -1
    every, spare = words[frame[WORD_TOP] :], words[frame[WORD_TOP] + width :]
    for kid in range(frame[NEXT], frame[STOP]):
        bitset = words[kids[kid, PLACE] :]
        count = intersect(bitset, every if kid > frame[NEXT] else bitset, width, every)
        if count < query.min_count:
            return -1
    for kid in range(frame[FIRST], frame[NEXT]):
        if intersect(words[kids[kid, PLACE] :], every, width, spare) >= query.min_count:
            return 0
    return count


@inlined
def _report_all(
    query: Query, walker: Walker, depth: int, count: int, state: np.ndarray, streams: Streams, w: int
) -> None:
    path, size = walker.by_item[PATH], walker.frames[depth, SIZE]
    first, n_perfect, n_subsets, total = walker.frames[depth - 1, SIZE], size - depth, 1.0, 1.0
    for item in path[first + 1 : size]:
        put(streams, w, depth, item, PERFECT)
    put(streams, w, depth, path[first], count)
    for n in range(min(n_perfect, query.max_len - depth)):
        n_subsets = n_subsets * (n_perfect - n) / (n + 1)
        total += n_subsets
    state[N_FOUND] += np.int64(min(total + 0.5, 2.0**40)) if count else 0
    state[LONGEST] = max(state[LONGEST], min(size, query.max_len))


@inlined
def _report_one(
    query: Query, walker: Walker, frame: np.ndarray, count: int, state: np.ndarray, streams: Streams, w: int
) -> None:
    if count > 0 and frame[SIZE] <= query.max_len:
        for at in range(state[N_WRITTEN], frame[SIZE]):
            put(streams, w, at + 1, walker.by_item[PATH, at], count if at + 1 == frame[SIZE] else 0)
        state[N_WRITTEN], state[N_FOUND], state[LONGEST] = (
            frame[SIZE],
            state[N_FOUND] + 1,
            max(state[LONGEST], frame[SIZE]),
        )


@inlined
def _visit(query: Query, database: Database, walker: Walker, state: np.ndarray, streams: Streams, w: int) -> int:
    """Go down to the next extension. Return the work done, or -1, with nothing changed, for lack of room."""
    depth, status = state[DEPTH], DONE
    parent, frame = walker.frames[depth], walker.frames[depth + 1]
    count, n_siblings, part = (
        walker.kids[parent[NEXT], COUNT],
        parent[STOP] - parent[FIRST],
        state[TASK] % query.n_parts if depth == 0 else 0,
    )
    frame[FIRST] = frame[STOP] = frame[NEXT] = parent[STOP]
    frame[LIST_TOP], frame[WORD_TOP], frame[SIZE] = parent[LIST_TOP], parent[WORD_TOP], parent[SIZE]
    if min(room_left(streams, w), len(walker.kids) - parent[STOP]) <= len(database.counts):
        return -1
    hold(walker, frame, walker.kids[parent[NEXT], ITEM])
    if depth + 1 < query.max_len or query.kind != ALL:
        if parent[WIDTH]:
            status = join_siblings(query, walker, walker.words if depth else database.words, parent, frame)
        else:
            status = tally_baskets(query, database, walker, depth)
    if status == NO_ROOM:
        _release(walker, frame, parent[SIZE])
        return -1
    state[N_WRITTEN], state[DEPTH] = min(state[N_WRITTEN], parent[SIZE]), depth + 1
    parent[NEXT] += parent[STEP]
    goes_on, found = (
        status == DONE and (query.kind == ALL or frame[SIZE] < query.max_len),
        count if status == DONE else 0,
    )
    if query.kind == MAXIMAL and status == DONE:
        found = _count_with_all(query, walker, frame, count)
        goes_on &= found < 0
        for kid in range(frame[NEXT], frame[STOP] if found > 0 else 0):
            hold(walker, frame, walker.kids[kid, ITEM])
    if query.kind == ALL:
        _report_all(query, walker, depth + 1, 0 if part else count, state, streams, w)
    elif not part:
        _report_one(query, walker, frame, found, state, streams, w)
    frame[NEXT], frame[LAST], frame[STEP] = (
        frame[NEXT] + part,
        frame[STOP] if goes_on else 0,
        1 if depth else query.n_parts,
    )
    mean_length = len(database.baskets) // database.counts[-1]  # or more
    return 100 + (n_siblings * parent[WIDTH] // 4 if parent[WIDTH] else count * (100 + 8 * mean_length))


@parallel
def _walk(
    team: np.ndarray, query: Query, database: Database, walkers: Walker, states: np.ndarray, streams: Streams
) -> None:
    """Until the tasks are done, or a walker halts all: it lacks room, has found too much, or has worked long."""
    join(team)
    for w in claim(team):
        walker = Walker(walkers.frames[w], walkers.kids[w], walkers.words[w], walkers.lists[w], walkers.by_item[w])
        state, work = states[w], 0
        if state[TASK] >= 0:
            mark_task(streams, w, state[TASK])
        while not streams.queue[HALT]:
            frame = walker.frames[state[DEPTH]]
            if frame[NEXT] < frame[LAST]:
                cost = _visit(query, database, walker, state, streams, w)
                work += cost
                if cost < 0 or work > LAUNCH_WORK or state[N_FOUND] > query.most_found:
                    streams.queue[HALT] = 1
            elif state[DEPTH]:
                state[DEPTH] -= 1
                _release(walker, frame, walker.frames[state[DEPTH], SIZE])
            else:
                state[TASK], state[N_WRITTEN] = take_task(streams, w), 0
                if state[TASK] < 0:
                    break
                frame[NEXT], frame[LAST] = state[TASK] // query.n_parts, state[TASK] // query.n_parts + 1


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    if length <= array.shape[1]:
        return array
    shape = len(array), 2 * length // 8 * 8 + 8, *array.shape[2:]
    require_memory(int(np.prod(shape)) * array.itemsize, "The search", f"{MEND}, or lower n_jobs.")
    larger = aligned_empty(shape, array.dtype)
    larger[:, : array.shape[1]] = array
    return larger


def _search(query: Query, database: Database, gatherer: Gatherer, states: np.ndarray) -> Iterator[int]:
    """Yield how many tasks have been taken, every so often."""
    counts, n_walkers = database.counts, len(states)
    n, n_tasks = len(counts), len(counts) * query.n_parts
    frames, kids = np.zeros((n_walkers, n + 3, c.N_FIELDS), np.int64), np.empty((n_walkers, 3 * n + 2048, 3), np.int64)
    frames[:, 0, STOP], frames[:, 0, STEP], frames[:, 0, WIDTH] = n, 1, database.width
    kids[:, :n] = np.stack(
        [np.arange(n), counts, np.arange(n) * database.width if database.width else counts.cumsum() - counts], 1
    )
    words, lists = aligned_empty((n_walkers, 2**16), np.int64), np.empty((n_walkers, 2**16), np.int32)
    walkers = Walker(frames, kids, words, lists, np.zeros((n_walkers, c.N_ITEM_LINES, n + 32), np.int32))
    streams = new_streams(n_walkers, n_tasks, ROOM + n)
    while True:
        _walk(n_walkers, 1e6, query, database, walkers, states, streams)
        is_halted, n_taken, n_found = streams.queue[HALT], min(int(streams.queue[0]), n_tasks), states[:, N_FOUND].sum()
        if n_found > query.most_found:
            raise MemoryError(
                f"There are more than max_itemsets={query.most_found:,.0f} itemsets: the search had found at least "
                f"{min(n_found, 10**12):,}, of up to {states[:, LONGEST].max()} items, on reaching item "
                f"{(n_taken - 1) // query.n_parts + 1:,} of {n:,}. {MEND}; or raise max_itemsets."
            )
        gatherer.drain(streams)
        require_memory(
            12 * max(gatherer.n_records, int(n_found)), f"Storing the first {n_found:,} itemsets", f"{MEND}."
        )
        if not is_halted:
            return
        wanted = (
            frames[np.arange(n_walkers), states[:, DEPTH] + 1].max(axis=0).tolist()
        )  # by the frames that lacked room
        kids, lists = _grown(walkers.kids, wanted[STOP] + n + 1), _grown(walkers.lists, wanted[LIST_TOP])
        walkers = walkers._replace(
            kids=kids, lists=lists, words=_grown(walkers.words, wanted[WORD_TOP] + wanted[WIDTH])
        )
        yield n_taken


def mine(database: Database, kind: int, min_count: int, max_len: int, most_found: int, label: str | None) -> Trie:
    """The frequent itemsets of this kind, in an order that depends on the database alone."""
    n = len(database.counts)
    n_parts = max(1, min(128 // max(n, 1), 8)) if database.width else 1  # one item can have half of all the work
    query, gatherer = Query(kind, min_count, min(max_len, n + 1), n_parts, float(most_found)), Gatherer()
    states = np.zeros((max(1, min(thread_count(), n * n_parts)), 16), np.int64)
    states[:, TASK] = -1
    counted(_search(query, database, gatherer, states), n * n_parts, label)
    return expand_records(*gatherer.in_order(), n, max(1, int(states[:, LONGEST].max())))
