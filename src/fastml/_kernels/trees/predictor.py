"""The predictor of every tree ensemble.

The columns in use are first copied to slots, in which a missing value is the infinity on its side, so that no branch
depends on the data. Rows go past every split of a small tree, LANES at a time, as a vector; down a large one, a block
of them goes step by step together. A single row goes down many trees together.
Each row's sum is in the order of the trees.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Csr, Sparse, as_csr
from fastml._kernels.primitives.scattering import WIDE, put_chosen
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.primitives.vector_ir import VECTOR_BYTES
from fastml._kernels.trees.cells import by_dtype, flat_with_steps, value_at
from fastml._kernels.trees.forest import Forest
from fastml._kernels.trees.nodes import LEAF
from fastml._kernels.trees.routing import leads_to
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size
from fastml._runtime.memory import require_memory, scratch

# Siblings are adjacent. A leaf stays where it is, since slot 0 holds -inf. In place of a threshold it has its scaled
# value if it has just one, or else its node.
# A split of categories has a NaN with a bit for each code that goes right, the last bit standing for all others and the
# missing; or a negative NaN if its codes are too high for that.
STEP = np.dtype([("threshold", "f8"), ("left", "u4"), ("slot", "u4")], align=True)
LAST_CODE, _QUIET_NAN, _NEGATIVE_NAN = 50, 0x7FF8 << 48, np.uint64(0xFFF8 << 48)
LANES = 32
FEW_ROWS = 8
MOST_SWEPT_SPLITS = {64: 100, 32: 32, 16: 12}[VECTOR_BYTES]
BLOCK_ROWS, BLOCK_SLOTS, BLOCK_STEPS = 2048, 2**16, 2**24
ROOM = BLOCK_ROWS + WIDE
NUMBER, OFFSET, PLACE, SLOT = range(4)  # of a walk down a tree
_LARGEST = np.finfo(np.float64).max
_NO_SUMS, _NO_LEAVES, _NO_MASK = np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 0), np.int8)
_NO_PLACES = np.empty(0, np.int32), np.empty(0, np.int64), np.empty((0, 2), np.uint32)


class Layout(NamedTuple):
    steps: np.ndarray
    starts: np.ndarray
    nodes: np.ndarray  # of each step
    parents: np.ndarray  # of each pair of siblings, at half the place of the first
    columns: np.ndarray  # of each slot
    fillers: np.ndarray  # what a missing value becomes there


class Votes(NamedTuple):
    """A tree adds its scale times its leaf's values to a row's sums, from its outlet on."""

    values: np.ndarray
    scales: np.ndarray
    outlets: np.ndarray


class Source(NamedTuple):
    """Dense rows, or CSR ones if there are `starts`."""

    singles: np.ndarray
    doubles: np.ndarray
    n_rows: int
    row_step: int
    column_step: int
    columns: np.ndarray
    starts: np.ndarray
    slots: np.ndarray  # each column's two, or 0


@kernel
def _lay_out(routes: np.ndarray, votes: Votes, places: np.ndarray, slots: np.ndarray, layout: Layout) -> None:
    """Fill the steps, their nodes and parents, and each column's slots for missing values to the left and right."""
    n_slots = 1
    for tree in range(len(layout.starts) - 1):
        start = layout.starts[tree]
        stop = layout.starts[tree + 1]
        for node in range(stop - start):
            places[node] = -1
        places[0], free = start, start + 1
        for node in range(start, stop):
            route, place = routes[node], places[node - start]
            if place < 0:  # below a leaf that was made by hand
                continue
            step, layout.nodes[place] = layout.steps[place], node
            if route["left"] == LEAF:
                step["threshold"] = votes.scales[tree] * votes.values[node, 0] if votes.values.shape[1] == 1 else node
                step["left"], step["slot"] = place, 0
                continue
            column, side = route["feature"], 1 - route["missing_left"]
            if not slots[column, side]:
                slots[column, side], n_slots = n_slots, n_slots + 1
            step["threshold"] = simd.minimum(_LARGEST, route["threshold"])
            step["left"], step["slot"], layout.parents[free >> 1] = free, slots[column, side] * LANES, place
            places[route["left"]], places[route["right"]], free = free, free + 1, free + 2
        for place in range(free, stop, 2):
            layout.parents[place >> 1], layout.steps[place]["slot"], layout.steps[place]["threshold"] = place, 0, 0


@inlined
def _fill_slots(layout: Layout, source: Source, top: int, n: int, out: np.ndarray) -> None:
    """Copy n rows to the first lanes of each slot. The other lanes repeat the last."""
    for slot in range(len(layout.columns)):
        simd.store(out, slot * LANES, simd.splat(0 if slot else -np.inf, np.float64, LANES))
    for lane in range(n if len(source.starts) else 0):
        for at in range(source.starts[top + lane], source.starts[top + lane + 1]):
            value = value_at(source.singles, source.doubles, at)
            for slot in source.slots[np.uint32(source.columns[at])]:
                out[slot * LANES + lane] = value if (value == value) & (slot > 0) else layout.fillers[slot]
    for slot in range(1, 0 if len(source.starts) else len(layout.columns)):
        first, filler = top * source.row_step + layout.columns[slot] * source.column_step, layout.fillers[slot]
        for lane in range(n):
            value = value_at(source.singles, source.doubles, first + lane * source.row_step)
            out[unsigned(slot * LANES + lane)] = value if value == value else filler


@kernel
def _pack_categories(categories: tuple[np.ndarray, np.ndarray], layout: Layout) -> None:
    starts, codes = categories
    for step in layout.steps:
        if step["slot"] and step["threshold"] != step["threshold"]:
            others_right = layout.fillers[step["slot"] // LANES] > 0
            node, listed = layout.nodes[step["left"] + 1 - others_right], 0
            for code in codes[starts[node] : starts[node + 1]]:
                listed |= 1 << code if code < LAST_CODE else -(2**63)
            step["threshold"] = np.int64(listed ^ others_right * (2 ** (LAST_CODE + 1) - 1) | _QUIET_NAN).view(
                np.float64
            )


@inlined
def _goes_right(layout: Layout, categories: tuple[np.ndarray, np.ndarray] | None, step: np.void, value: float) -> bool:
    if categories is None:
        return value > step["threshold"]
    word = np.float64(step["threshold"]).view(np.int64)
    if np.uint64(word) >= _NEGATIVE_NAN:
        right = layout.fillers[step["slot"] // LANES] > 0
        return right ^ leads_to(categories, signed(layout.nodes[step["left"] + 1 - right]), value)
    code = signed(simd.minimum(simd.absolute(value), LAST_CODE))
    return (value > step["threshold"]) | ((word >= _QUIET_NAN) & (word >> code & 1 != 0))


@inlined
def _descend(
    layout: Layout,
    categories: tuple[np.ndarray, np.ndarray] | None,
    slots: np.ndarray,
    walks: np.ndarray,
    n: int,
    reached: np.ndarray,
) -> None:
    """Take n walks to their leaves, and note those under their numbers. A walk reads the slots from its offset on."""
    while n:
        for _ in range(3):
            for at in range(n):
                step = layout.steps[np.uint32(walks[PLACE, at])]
                right = _goes_right(layout, categories, step, slots[np.uint32(step["slot"] + walks[OFFSET, at])])
                walks[PLACE, at] = step["left"] + right
        for at in range(n):
            place = np.uint32(walks[PLACE, at])
            walks[SLOT, at], reached[np.uint32(walks[NUMBER, at])] = layout.steps[place]["slot"], place
        n_left = 0
        for at in range(0, n, WIDE):
            moving = simd.bits(simd.load(walks, (SLOT, at), WIDE) != 0) & (1 << min(n - at, WIDE)) - 1
            for field in (NUMBER, OFFSET, PLACE):
                put_chosen(walks[field], n_left, simd.load(walks, (field, at), WIDE), moving, False)
            n_left += simd.count_bits(moving)
        n = n_left


@inlined
def _sweep(
    layout: Layout, categories: tuple[np.ndarray, np.ndarray] | None, slots: np.ndarray, tree: int, places: np.ndarray
) -> None:
    """The same for all the lanes from the root of a small tree, whose parents come before their children."""
    start, reached = layout.starts[tree], simd.splat(0, np.int16, LANES)
    for left in range(start + 1, layout.starts[tree + 1], 2):
        parent = layout.parents[unsigned(left >> 1)]
        step, here = layout.steps[parent], reached == parent - start
        rights = simd.load(slots, step["slot"], LANES) > step["threshold"]
        if categories is not None and step["threshold"] != step["threshold"]:
            word, sizes = (
                np.float64(step["threshold"]).view(np.int64),
                simd.absolute(simd.load(slots, step["slot"], LANES)),
            )
            codes = simd.convert(simd.convert(simd.minimum(sizes, LAST_CODE), np.int32), np.int64)
            waiting, found = (simd.bits(here), 0) if word < 0 else (0, simd.bits((word >> codes & 1) != 0))
            while waiting:
                lane, waiting = simd.lowest_bit(waiting), waiting & waiting - 1
                found |= signed(_goes_right(layout, categories, step, slots[step["slot"] + lane])) << lane
            rights = simd.lanes_of(found, LANES)
        children = simd.splat(left - start, np.int16, LANES)
        reached = simd.select(here, simd.select(rights, children + 1, children), reached)
    simd.store(places, 0, simd.reinterpret(simd.convert(reached, np.int32) + start, np.uint32))


@inlined
def _deliver(
    layout: Layout, votes: Votes, place: int, row: int, tree: int, sums: np.ndarray, leaves: np.ndarray
) -> None:
    width = votes.values.shape[1]
    if len(leaves):
        leaves[unsigned(row), unsigned(tree)] = layout.nodes[place] - layout.starts[tree]
    elif width == 1:
        sums[unsigned(row), unsigned(votes.outlets[tree])] += layout.steps[place]["threshold"]
    else:
        values, out = votes.values[unsigned(signed(layout.steps[place]["threshold"]))], sums[unsigned(row)]
        for at in range(0, width - 1, 2):
            simd.store(out, at, simd.load(out, at, 2) + simd.load(values, at, 2) * votes.scales[tree])
        if width & 1:
            out[unsigned(width - 1)] += values[unsigned(width - 1)] * votes.scales[tree]


@parallel
def _predict(
    team: np.ndarray,
    layout: Layout,
    categories: tuple[np.ndarray, np.ndarray] | None,
    votes: Votes,
    source: Source,
    trees: tuple[int, int],
    counted: np.ndarray,
    all_slots: np.ndarray,
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Fill `leaves` if it has rows, or else add to `sums`: only where the mask `counted` says, if that has rows."""
    slots, (first, stop), stride = all_slots[join(team)], trees, len(layout.columns) * LANES
    walks, reached = simd.stack_array(np.int32, 4, ROOM), simd.stack_array(np.uint32, None, ROOM)
    values, totals, n_rows = layout.steps.view(np.float64), sums.reshape(sums.size), len(slots) // stride * LANES
    for block in claim(team):
        top, size = block * n_rows, min(n_rows, source.n_rows - block * n_rows)
        for row in range(0, size, LANES):
            _fill_slots(layout, source, top + row, min(LANES, size - row), slots[row // LANES * stride :])
        if size < FEW_ROWS and not len(counted):
            for row in range(size):
                for start in range(first, stop, BLOCK_ROWS):
                    n = min(BLOCK_ROWS, stop - start)
                    for at in range(n):
                        walks[NUMBER, at], walks[OFFSET, at], walks[PLACE, at] = at, row, layout.starts[start + at]
                    _descend(layout, categories, slots, walks, n, reached)
                    for at in range(n):
                        _deliver(layout, votes, reached[at], top + row, start + at, sums, leaves)
            continue
        for tree in range(first, stop):
            if layout.starts[tree + 1] - layout.starts[tree] <= 2 * MOST_SWEPT_SPLITS:
                for row in range(0, size, LANES):
                    _sweep(layout, categories, slots[row // LANES * stride :], tree, reached[row:])
            else:
                n, start, end = 0, layout.starts[tree], layout.starts[tree + 1]
                for place in range(
                    start, end if end - start < 32 * size else start, 4
                ):  # faster in order than on demand
                    simd.prefetch(values, 2 * place)
                for row in range(0, size, WIDE):
                    numbers, wanted = simd.lane_numbers(WIDE), (1 << min(size - row, WIDE)) - 1
                    if len(counted):
                        wanted = simd.bits(simd.load_rest(counted[tree - first][top : top + size], row, WIDE) != 0)
                    put_chosen(walks[NUMBER], n, numbers + row, wanted, False)
                    put_chosen(walks[OFFSET], n, numbers + (row // LANES * stride + row % LANES), wanted, False)
                    simd.store(walks, (PLACE, n), simd.splat(start, np.int32, WIDE))
                    n += simd.count_bits(wanted)
                _descend(layout, categories, slots, walks, n, reached)
                for row in range(size if votes.values.shape[1] > 1 and not len(counted) else 0):
                    simd.prefetch(votes.values, (signed(values[2 * reached[row]]), 0))
            whole = size & -WIDE if sums.shape[1] == 1 and not len(counted) else 0
            for row in range(0, whole, WIDE):
                found = simd.gather(values, simd.load(reached, row, WIDE) * 2)
                simd.store(totals, top + row, simd.load(totals, top + row, WIDE) + found)
            for row in range(whole, size):
                if not len(counted) or counted[tree - first, top + row]:
                    _deliver(layout, votes, reached[unsigned(row)], top + row, tree, sums, leaves)


class Predictor:
    """By default each tree adds its leaf's values, flattened, as they are."""

    def __init__(
        self,
        forest: Forest,
        n_columns: int,
        values: np.ndarray | None = None,
        scales: np.ndarray | None = None,
        outlets: np.ndarray | None = None,
    ) -> None:
        nodes, n = forest.nodes, len(forest.nodes.routes)
        self.n_trees, self._slots = forest.n_trees, np.zeros((n_columns, 2), np.uint32)
        self._votes = Votes(
            nodes.values.reshape(n, -1) if values is None else values,
            np.ones(self.n_trees) if scales is None else scales,
            np.zeros(self.n_trees, np.int64) if outlets is None else outlets,
        )
        arrays = np.empty(n, STEP), forest.starts, np.empty(n, np.int32), np.empty(n // 2 + 1, np.uint32)
        _lay_out(
            nodes.routes,
            self._votes,
            np.empty(n, np.int32),
            self._slots,
            Layout(*arrays, forest.starts, self._votes.scales),
        )
        used = np.flatnonzero(self._slots)
        used = np.append(0, used[self._slots.ravel()[used].argsort()])
        self._layout = Layout(*arrays, used >> 1, np.where(used & 1, np.inf, -np.inf))
        self._categories = nodes[6:] if len(nodes.codes) else None
        if self._categories:
            _pack_categories(self._categories, self._layout)
        self._n_steps = 2 + 1.5 * (n // self.n_trees).bit_length()

    def _run(
        self, X: np.ndarray | Sparse, trees: tuple[int, int], counted: np.ndarray, sums: np.ndarray, leaves: np.ndarray
    ) -> None:
        n, n_slots, n_steps = X.shape[0], len(self._layout.columns), (trees[1] - trees[0]) * self._n_steps
        if type(X) is np.ndarray:
            flat, row_step, column_step = flat_with_steps(X)
            source = Source(*by_dtype(flat), n, row_step, column_step, *_NO_PLACES)
        else:
            rows: Csr = as_csr(X)
            source = Source(*by_dtype(rows.values), n, 0, 0, rows.columns, rows.starts, self._slots)
        if n <= LANES:
            size, slots = LANES, np.empty((1, n_slots * LANES))
        else:
            size = shared_block_size(n, min(BLOCK_ROWS, BLOCK_SLOTS // n_slots, int(BLOCK_STEPS / n_steps)), LANES)
            slots = scratch((size * n_slots,), np.float64)
        arguments = self._layout, self._categories, self._votes, source, trees, counted, slots, sums, leaves
        _predict(count_blocks(n, size), n * (0.6 * n_steps + n_slots), *arguments)

    def add(
        self,
        X: np.ndarray | Sparse,
        sums: np.ndarray,
        trees: tuple[int, int] | None = None,
        counted: np.ndarray = _NO_MASK,
    ) -> np.ndarray:
        """Add the votes of this range of trees, or of all, to `sums`, and return it. `counted`: int8 (trees, rows)."""
        self._run(X, trees or (0, self.n_trees), counted, sums, _NO_LEAVES)
        return sums

    def leaves(self, X: np.ndarray | Sparse) -> np.ndarray:
        """(n_rows, n_trees): each leaf's number in its tree."""
        require_memory(8 * X.shape[0] * self.n_trees, "The leaves", "Pass X in parts.")
        leaves = np.empty((X.shape[0], self.n_trees), np.int64)
        self._run(X, (0, self.n_trees), _NO_MASK, _NO_SUMS, leaves)
        return leaves
