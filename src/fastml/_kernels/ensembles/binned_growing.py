"""Growing one binned tree, best first, within a launch.

The rows are cut into shards, and a node has a range of each. A split takes two stages: each shard is partitioned, and
then each chunk of columns is searched. The smaller child's histograms are added up in the first, by shard, if it is
large and the table narrow, and otherwise in the second. None of this can change the tree.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.ensembles.binned_splits import Bounds, Terms, bin_sum, search_bins, value_of
from fastml._kernels.ensembles.histograms import COUNT, CURVATURE, SLOPE, Inputs, accumulate, add_rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.heaps import EMPTY, pop, push
from fastml._kernels.primitives.random import substream, uniform
from fastml._kernels.primitives.scattering import LANES, compress
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.nodes import LEAF
from fastml._runtime.compile import inlined
from fastml._runtime.launch import join
from fastml._runtime.stages import ends_stage, nearest_block, open_stage, staged

TWIG = np.dtype(
    [
        *[(name, "f8") for name in ("slope", "curvature", "count", "low", "high", "value")],
        *[(name, "i4") for name in ("depth", "left", "slot")],
    ],
    align=True,
)
DIVIDE, SEARCH, LABEL = range(3)
NO_SLOT = -1
CALL_CELLS = 2**28  # about the most that one call adds up; Python sees Ctrl-C only between calls
BY_SHARD_FROM_ROWS = 1500  # in each
# The slots of `Tree.state`. PARENT is the node being split, or -1 at first; SMALL is the child whose rows are added.
STAGE, N_NODES, PARENT, SMALL, SEARCHES, BY_SHARD, SUBTRACTS, N_FREE, HEAP, WORK, N_WAITING = range(11)


class Limits(NamedTuple):
    max_depth: int
    max_leaves: int
    is_best_first: bool  # without a limit on leaves the order is free, and depth first keeps few histograms
    directions: np.ndarray


class Choices(NamedTuple):
    """Which columns a node may use."""

    share: float  # of those allowed, that it draws
    group_starts: np.ndarray  # as in CSR: the groups of columns that may meet on a path
    group_columns: np.ndarray
    parents: np.ndarray
    allowed: np.ndarray  # (2, n_columns), for the two children in hand


class Shards(NamedTuple):
    by_column: np.ndarray
    starts: np.ndarray
    n_trained: int  # the others hold validation rows, which are only partitioned
    orders: np.ndarray  # (2, n_rows): a node's rows are in that of its depth's parity
    ranges: np.ndarray  # (n_nodes, n_shards, 2)


class Tree(NamedTuple):
    twigs: np.ndarray
    splits: np.ndarray
    state: np.ndarray
    free_slots: np.ndarray
    heap: tuple[np.ndarray, np.ndarray, np.ndarray]
    goes_right: np.ndarray  # for each bin of the split in hand


class Space(NamedTuple):
    planes: np.ndarray  # (n_slots, n_columns, 3, PLANE)
    parts: np.ndarray  # the same for each shard
    sums: np.ndarray  # for each thread
    candidates: np.ndarray  # (n_chunks, 3): each child's best split, and a spare
    live: np.ndarray  # (n_chunks, n_nodes): a bit for each column that has enough unusual rows to be split
    taken: np.ndarray


@inlined
def _partition(rows: np.ndarray, bins: np.ndarray, goes_right: np.ndarray, out: np.ndarray) -> int:
    """Write the left rows from the front of `out` and the right ones from its back; return where they meet."""
    low, high = 0, len(rows)
    for row in rows[: len(rows) % LANES]:
        right = signed(goes_right[bins[np.uint32(row)]])
        out[unsigned(low)] = out[unsigned(high - 1)] = row
        low, high = low + 1 - right, high - right
    for at in range(len(rows) % LANES, len(rows), LANES):
        rights = 0
        for lane in range(LANES):
            rights = 2 * rights + goes_right[bins[np.uint32(rows[unsigned(at + LANES - 1 - lane)])]]
        both = compress(simd.load(rows, at, LANES), rights ^ (2**LANES - 1))
        simd.store(out, low, both)
        simd.store(out, high - LANES, both)
        low, high = low + LANES - simd.count_bits(rights), high - simd.count_bits(rights)
    return low


@inlined
def _divide(inputs: Inputs, shards: Shards, tree: Tree, space: Space, shard: int, thread: int) -> None:
    state, ranges = tree.state, shards.ranges
    parent, small = state[PARENT], state[SMALL]
    if parent < 0:
        start, stop = shards.starts[shard], shards.starts[shard + 1]
        ranges[0, shard, 0], ranges[0, shard, 1] = start, stop
        rows = shards.orders[0][start:stop]
        for at in range(len(rows)):
            rows[at] = start + at
    else:
        start, stop, parity = ranges[parent, shard, 0], ranges[parent, shard, 1], tree.twigs[parent]["depth"] & 1
        bins, left = shards.by_column[tree.splits[parent]["column"]], tree.twigs[parent]["left"]
        middle = start + _partition(
            shards.orders[parity][start:stop], bins, tree.goes_right, shards.orders[1 - parity][start:]
        )
        ranges[left, shard, 0], ranges[left, shard, 1] = start, middle
        ranges[left + 1, shard, 0], ranges[left + 1, shard, 1] = middle, stop
    if state[BY_SHARD] and shard < shards.n_trained:
        order, own = shards.orders[tree.twigs[small]["depth"] & 1], ranges[small][shard : shard + 1]
        add_rows(inputs, order, own, 0, len(inputs.counts), -1, space.sums[thread], space.parts[shard])


@inlined
def _may_split(twig: np.void, terms: Terms, limits: Limits) -> bool:
    return twig["count"] >= 2 * terms.least_rows and twig["depth"] < limits.max_depth


@inlined
def _search(
    inputs: Inputs,
    categories: np.ndarray | None,
    choices: Choices | None,
    terms: Terms,
    limits: Limits,
    shards: Shards,
    tree: Tree,
    space: Space,
    chunk: int,
    thread: int,
) -> None:
    state, n_columns, best = tree.state, len(inputs.counts), space.candidates[chunk]
    first, stop = chunk * n_columns // len(space.candidates), (chunk + 1) * n_columns // len(space.candidates)
    n_children = 1 if state[PARENT] < 0 else 2
    left = state[N_NODES] - n_children
    sibling = tree.twigs[2 * left + n_children - 1 - state[SMALL]]
    live = space.live[chunk, state[PARENT]] if state[PARENT] >= 0 else -1
    for node in range(left, left + n_children):
        twig, best[node - left]["gain"], space.live[chunk, node] = tree.twigs[node], -np.inf, live
        if not state[BY_SHARD] and (node == state[SMALL] or not state[SUBTRACTS]):
            order, ranges = shards.orders[twig["depth"] & 1], shards.ranges[node][: shards.n_trained]
            add_rows(inputs, order, ranges, first, stop, live, space.sums[thread], space.planes[twig["slot"]])
    for column in range(first, stop):
        missing = inputs.counts[column]
        if not live >> column - first & 1:
            continue
        for node in range(left, left + n_children):
            if node == state[SMALL] or not state[SUBTRACTS]:
                slot = tree.twigs[node]["slot"]
                parts, parent = (
                    space.parts if state[BY_SHARD] else space.planes[slot : slot + 1],
                    space.planes[sibling["slot"], column],
                )
                accumulate(parts, column, missing + 1, space.planes[slot, column], parent, state[SUBTRACTS] != 0)
        for node in range(left, left + n_children):
            twig = tree.twigs[node]
            sums = space.planes[twig["slot"], column]
            if (
                len(inputs.usual)
                and twig["count"] - bin_sum(sums, COUNT, signed(inputs.usual[column])) < terms.least_rows
            ):
                space.live[chunk, node] &= ~(1 << column - first)
            elif _may_split(twig, terms, limits) and _is_allowed(choices, node - left, column):
                bounds = Bounds(limits.directions[column], twig["low"], twig["high"])
                search_bins(categories, sums, column, missing, terms, bounds, twig["value"], best[2])
                if best[2]["gain"] > best[node - left]["gain"]:
                    best[node - left] = best[2]


@inlined
def _is_allowed(choices: Choices | None, side: int, column: int) -> bool:
    if choices is None:
        return True
    return choices.allowed[side, column]


@inlined
def _choose_columns(choices: Choices | None, tree: Tree, seed: int, node: int, side: int) -> None:
    """Allow the groups that have every column on the node's path, and draw from their columns."""
    if choices is None:
        return
    allowed, n_allowed, choices.parents[node] = choices.allowed[side], 0, tree.state[PARENT]
    for column in range(len(allowed)):
        allowed[column] = False
    for group in range(len(choices.group_starts) - 1):
        columns, above, fits = (
            choices.group_columns[choices.group_starts[group] : choices.group_starts[group + 1]],
            tree.state[PARENT],
            True,
        )
        while above >= 0 and fits:
            fits = False
            for column in columns:
                fits |= column == tree.splits[above]["column"]
            above = choices.parents[above]
        for column in columns[: len(columns) * fits]:
            n_allowed, allowed[column] = n_allowed + (not allowed[column]), True
    wanted, stream = max(1, int(np.ceil(choices.share * n_allowed))), substream(seed, node)
    for column in range(len(allowed)):
        if allowed[column]:
            allowed[column] = uniform(stream, column) * n_allowed < wanted
            wanted, n_allowed = wanted - allowed[column], n_allowed - 1


@inlined
def _take_slot(tree: Tree) -> int:
    tree.state[N_FREE] -= 1
    return tree.free_slots[tree.state[N_FREE]]


@inlined
def _free_slot(tree: Tree, twig: np.void) -> None:
    if twig["slot"] != NO_SLOT:
        tree.free_slots[tree.state[N_FREE]], twig["slot"] = twig["slot"], NO_SLOT
        tree.state[N_FREE] += 1


@inlined
def _queue_children(inputs: Inputs, limits: Limits, tree: Tree, space: Space) -> None:
    """Give the nodes just searched their best splits. One keeps its histograms if that leaves room for two more."""
    state, (keys, tags, links) = tree.state, tree.heap
    if state[PARENT] < 0:
        root, sums, last = tree.twigs[0], space.planes[tree.twigs[0]["slot"], 0], inputs.counts[0]
        root["slope"], root["curvature"] = sums[SLOPE, last], sums[CURVATURE, last]
    left = max(state[N_NODES] - 2, 0)
    for node in range(left, state[N_NODES]):
        tree.splits[node]["gain"] = -np.inf
        for chunk in range(len(space.candidates)):
            if space.candidates[chunk, node - left]["gain"] > tree.splits[node]["gain"]:
                tree.splits[node] = space.candidates[chunk, node - left]
        if tree.splits[node]["gain"] > 0:
            keys[node], tags[node] = tree.splits[node]["gain"] if limits.is_best_first else node, -node
            state[HEAP] = push(keys, tags, links, state[HEAP], node)
        if not tree.splits[node]["gain"] > 0 or state[N_FREE] < 2:
            _free_slot(tree, tree.twigs[node])


@inlined
def _make_children(inputs: Inputs, categories: np.ndarray | None, terms: Terms, limits: Limits, tree: Tree) -> None:
    """Split the best node in the queue, all but its rows."""
    state, (keys, tags, links) = tree.state, tree.heap
    number, first = state[HEAP], state[N_NODES]
    parent, split, left, right = tree.twigs[number], tree.splits[number], tree.twigs[first], tree.twigs[first + 1]
    state[HEAP], state[PARENT], state[N_NODES], parent["left"] = (
        pop(keys, tags, links, number),
        number,
        first + 2,
        first,
    )
    left["slope"], left["curvature"], left["count"] = split["slope"], split["curvature"], split["count"]
    right["slope"], right["curvature"] = parent["slope"] - left["slope"], parent["curvature"] - left["curvature"]
    right["count"], direction = parent["count"] - left["count"], limits.directions[split["column"]]
    for child in (left, right):
        child["low"], child["high"], child["depth"] = parent["low"], parent["high"], parent["depth"] + 1
        child["value"] = value_of(child["slope"], child["curvature"], terms, Bounds(0, parent["low"], parent["high"]))
        child["left"], child["slot"] = LEAF, NO_SLOT
    if direction:
        lower, higher = tree.twigs[first + (direction < 0)], tree.twigs[first + (direction > 0)]
        lower["high"] = higher["low"] = (left["value"] + right["value"]) / 2
    missing = inputs.counts[split["column"]]
    for at in range(missing):
        tree.goes_right[at] = at > split["bin"]
    if categories is not None and categories[split["column"]]:
        for at in range(missing):
            tree.goes_right[at] = ~split["lefts"][at >> 6] >> (at & 63) & 1
    tree.goes_right[missing], state[SMALL] = not split["missing_left"], first + (right["count"] < left["count"])
    state[SEARCHES] = first + 3 < 2 * limits.max_leaves and (
        _may_split(left, terms, limits) or _may_split(right, terms, limits)
    )
    state[SUBTRACTS] = parent["slot"] != NO_SLOT
    if state[SEARCHES]:
        large = tree.twigs[2 * first + 1 - state[SMALL]]
        large["slot"], parent["slot"] = parent["slot"] if state[SUBTRACTS] else _take_slot(tree), NO_SLOT
        tree.twigs[state[SMALL]]["slot"] = _take_slot(tree)
    _free_slot(tree, parent)


@inlined
def _plant_root(shards: Shards, tree: Tree) -> None:
    state, root = tree.state, tree.twigs[0]
    for slot in range(len(tree.free_slots)):
        tree.free_slots[slot] = len(tree.free_slots) - 1 - slot
    state[N_FREE], state[N_NODES], state[PARENT], state[SMALL], state[HEAP] = len(tree.free_slots), 1, -1, 0, EMPTY
    state[SEARCHES], state[SUBTRACTS] = True, False
    root["count"], root["low"], root["high"] = shards.starts[shards.n_trained], -np.inf, np.inf
    root["value"], root["depth"], root["left"], root["slot"] = 0.0, 0, LEAF, _take_slot(tree)


@inlined
def _plan_stage(
    inputs: Inputs,
    categories: np.ndarray | None,
    choices: Choices | None,
    terms: Terms,
    limits: Limits,
    shards: Shards,
    tree: Tree,
    space: Space,
    seed: int,
) -> int:
    """Conclude the stage just done, and return the next."""
    state = tree.state
    if state[STAGE] == DIVIDE and state[SEARCHES]:
        return SEARCH
    if state[STAGE] == SEARCH:
        _queue_children(inputs, limits, tree, space)
    if not state[N_NODES]:
        _plant_root(shards, tree)
    elif state[HEAP] == EMPTY or state[N_NODES] + 1 >= 2 * limits.max_leaves:
        return LABEL
    else:
        _make_children(inputs, categories, terms, limits, tree)
    left = max(state[N_NODES] - 2, 0)
    for node in range(left, state[N_NODES] if state[SEARCHES] else 0):
        _choose_columns(choices, tree, seed, node, node - left)
    many = tree.twigs[state[SMALL]]["count"] >= BY_SHARD_FROM_ROWS * shards.n_trained
    state[BY_SHARD] = state[SEARCHES] and len(space.parts) > 0 and many and (state[SUBTRACTS] or state[PARENT] < 0)
    state[WORK] += (int(tree.twigs[state[SMALL]]["count"]) + 2048) * len(inputs.counts)
    return DIVIDE


@staged
def grow_tree(
    team: np.ndarray,
    stages: np.ndarray,
    inputs: Inputs,
    categories: np.ndarray | None,
    choices: Choices | None,
    terms: Terms,
    limits: Limits,
    shards: Shards,
    tree: Tree,
    space: Space,
    seed: int,
    first_node: int,
    leaves: np.ndarray,
) -> None:
    """Fill the tree's twigs and splits, and `leaves` with each row's node plus `first_node`.

    The state starts as zeros, with a stage of one block. While it has N_WAITING blocks, call again with those.
    """
    thread, state = join(team), tree.state
    while True:
        block = nearest_block(stages, space.taken, thread, len(space.sums))
        if block < 0:
            return
        if state[STAGE] == SEARCH:
            _search(inputs, categories, choices, terms, limits, shards, tree, space, block, thread)
        elif state[STAGE] == LABEL:
            for node in range(state[N_NODES]):
                twig, (start, stop) = tree.twigs[node], shards.ranges[node, block]
                for row in shards.orders[twig["depth"] & 1][start : stop if twig["left"] == LEAF else start]:
                    leaves[np.uint32(row)] = first_node + node
        elif state[N_NODES]:
            _divide(inputs, shards, tree, space, block, thread)
        if ends_stage(stages):
            n_blocks = 0
            if state[STAGE] != LABEL:
                state[STAGE] = _plan_stage(inputs, categories, choices, terms, limits, shards, tree, space, seed)
                n_blocks = len(space.candidates) if state[STAGE] == SEARCH else len(shards.starts) - 1
            for taken in space.taken:
                taken[0] = 0
            state[N_WAITING] = n_blocks if state[WORK] > CALL_CELLS else 0
            state[WORK] *= not state[N_WAITING]
            open_stage(stages, n_blocks - state[N_WAITING])
