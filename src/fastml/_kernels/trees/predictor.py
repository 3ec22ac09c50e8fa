"""The predictor of every tree ensemble.

A step down a tree is a load, a comparison and an addition, with no branch. The columns in use are first copied to
slots, in which a missing value is the infinity on its side. LANES rows go down one tree together, or one row down
LANES trees; either way each row's sum is in the order of the trees.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Csr, Sparse, as_csr
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.cells import by_dtype, flat_with_steps, value_at
from fastml._kernels.trees.forest import Forest
from fastml._kernels.trees.nodes import LEAF
from fastml._kernels.trees.routing import leads_to
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size
from fastml._runtime.memory import require_memory, scratch

# Siblings are adjacent. A leaf has its node's number for a threshold, and stays where it is, since slot 0 holds -inf.
STEP = np.dtype([("threshold", "f8"), ("left", "u4"), ("slot", "u4")], align=True)
LANES = 32
FEW_ROWS = 8
BLOCK_SLOTS, BLOCK_STEPS = 2**15, 2**24
_LARGEST = np.finfo(np.float64).max
_NO_SUMS, _NO_LEAVES, _NO_MASK = np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 0), np.bool_)
_NO_PLACES = np.empty(0, np.int32), np.empty(0, np.int64), np.empty((0, 2), np.uint32)


class Layout(NamedTuple):
    steps: np.ndarray
    starts: np.ndarray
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
def _lay_out(routes: np.ndarray, starts: np.ndarray, places: np.ndarray, slots: np.ndarray, steps: np.ndarray) -> None:
    """Fill `steps`, each node's place there, and each column's slots for missing values to the left and right."""
    n_slots = 1
    for tree in range(len(starts) - 1):
        start = starts[tree]
        places[start], free = start, start + 1
        for node in range(start, starts[tree + 1]):
            route, step = routes[node], steps[places[node]]
            if route["left"] == LEAF:
                step["threshold"], step["left"], step["slot"] = node, places[node], 0
                continue
            column, side = route["feature"], 1 - route["missing_left"]
            if not slots[column, side]:
                slots[column, side], n_slots = n_slots, n_slots + 1
            step["threshold"] = simd.minimum(_LARGEST, route["threshold"])
            step["left"], step["slot"] = free, slots[column, side] * LANES
            places[start + route["left"]], places[start + route["right"]], free = free, free + 1, free + 2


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


@inlined
def _descend(
    layout: Layout, categories: tuple[np.ndarray, ...] | None, slots: np.ndarray, stride: int, n: int, nodes: np.ndarray
) -> None:
    """Move the first n nodes to their leaves. Each reads the lane of its number times the stride."""
    steps, moving = layout.steps, np.uint32(1)
    while moving:
        moving = np.uint32(0)
        for lane in range(n):
            step = steps[nodes[lane]]
            value = slots[unsigned(step["slot"] + lane * stride)]
            right = value > step["threshold"]
            if categories is not None and step["threshold"] != step["threshold"]:
                right = layout.fillers[step["slot"] // LANES] > 0
                right ^= leads_to(categories[:2], signed(categories[2][step["left"] + 1 - right]), value)
            nodes[lane] = step["left"] + np.uint32(right)
        for lane in range(n):
            moving |= steps[nodes[lane]]["slot"]


@inlined
def _deliver(
    layout: Layout, votes: Votes, step: int, row: int, tree: int, sums: np.ndarray, leaves: np.ndarray
) -> None:
    node = unsigned(signed(layout.steps[step]["threshold"]))
    if len(leaves):
        leaves[unsigned(row), unsigned(tree)] = signed(node) - layout.starts[tree]
    elif votes.values.shape[1] == 1:
        sums[unsigned(row), unsigned(votes.outlets[tree])] += votes.scales[tree] * votes.values[node, 0]
    else:
        for at in range(0, votes.values.shape[1], 4):
            added = simd.load_rest(votes.values[node], at, 4) * votes.scales[tree]
            simd.store_rest(sums[unsigned(row)], at, simd.load_rest(sums[unsigned(row)], at, 4) + added)


@parallel
def _predict(
    team: np.ndarray,
    layout: Layout,
    categories: tuple[np.ndarray, ...] | None,
    votes: Votes,
    source: Source,
    trees: tuple[int, int],
    counted: np.ndarray,
    all_slots: np.ndarray,
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Fill `leaves` if it has rows, or else add to `sums`: only where the mask `counted` says, if that has rows."""
    slots, nodes, (first, stop) = all_slots[join(team)], simd.stack_array(np.uint32, None, LANES), trees
    for block in claim(team):
        top = block * len(slots) * LANES
        size = min(len(slots) * LANES, source.n_rows - top)
        for start in range(0, size, LANES):
            _fill_slots(layout, source, top + start, min(LANES, size - start), slots[start // LANES])
        if size >= FEW_ROWS or len(counted):
            for tree in range(first, stop):
                for start in range(0, size, LANES):
                    simd.store(nodes, 0, simd.splat(layout.starts[tree], np.uint32, LANES))
                    _descend(layout, categories, slots[start // LANES], 1, LANES, nodes)
                    for lane in range(min(LANES, size - start)):
                        if not len(counted) or counted[tree - first, top + start + lane]:
                            _deliver(layout, votes, nodes[lane], top + start + lane, tree, sums, leaves)
            continue
        for row in range(size):
            for start in range(first, stop, LANES):
                n = min(LANES, stop - start)
                for lane in range(n):
                    nodes[lane] = layout.starts[start + lane]
                _descend(layout, categories, slots[0][row:], 0, n, nodes)
                for lane in range(n):
                    _deliver(layout, votes, nodes[lane], top + row, start + lane, sums, leaves)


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
        steps, places, self._slots = np.empty(n, STEP), np.empty(n, np.int32), np.zeros((n_columns, 2), np.uint32)
        _lay_out(nodes.routes, forest.starts, places, self._slots, steps)
        used = np.flatnonzero(self._slots)
        used = np.append(0, used[self._slots.ravel()[used].argsort()])
        self._layout = Layout(steps, forest.starts, used >> 1, np.where(used & 1, np.inf, -np.inf))
        self._categories = None
        if len(nodes.codes):
            origins = np.empty(n, np.int32)
            origins[places] = np.arange(n, dtype=np.int32)
            self._categories = nodes.code_starts, nodes.codes, origins
        self.n_trees = forest.n_trees
        self._votes = Votes(
            nodes.values.reshape(n, -1) if values is None else values,
            np.ones(self.n_trees) if scales is None else scales,
            np.zeros(self.n_trees, np.int64) if outlets is None else outlets,
        )
        self._n_steps = 2 + 1.5 * (n // self.n_trees).bit_length()

    def _run(
        self, X: np.ndarray | Sparse, trees: tuple[int, int], counted: np.ndarray, sums: np.ndarray, leaves: np.ndarray
    ) -> None:
        n, n_slots, n_steps = X.shape[0], len(self._layout.columns), (trees[1] - trees[0]) * self._n_steps
        if type(X) is np.ndarray:
            flat, *steps = flat_with_steps(X)
            source = Source(*by_dtype(flat), n, *steps, *_NO_PLACES)  # type: ignore[call-arg]
        else:
            rows: Csr = as_csr(X)
            source = Source(*by_dtype(rows.values), n, 0, 0, rows.columns, rows.starts, self._slots)
        if n <= LANES:
            size, slots = LANES, np.empty((1, 1, n_slots * LANES))
        else:
            size = shared_block_size(n, min(BLOCK_SLOTS // n_slots, int(BLOCK_STEPS / n_steps)), LANES)
            slots = scratch((size // LANES, n_slots * LANES), np.float64)
        arguments = self._layout, self._categories, self._votes, source, trees, counted, slots, sums, leaves
        _predict(count_blocks(n, size), n * (0.6 * n_steps + n_slots), *arguments)

    def add(
        self,
        X: np.ndarray | Sparse,
        sums: np.ndarray,
        trees: tuple[int, int] | None = None,
        counted: np.ndarray = _NO_MASK,
    ) -> np.ndarray:
        """Add the votes of this range of trees, or of all, to `sums`, and return it. `counted` is (trees, rows)."""
        self._run(X, trees or (0, self.n_trees), counted, sums, _NO_LEAVES)
        return sums

    def leaves(self, X: np.ndarray | Sparse) -> np.ndarray:
        """(n_rows, n_trees): each leaf's number in its tree."""
        require_memory(8 * X.shape[0] * self.n_trees, "The leaves", "Pass X in parts.")
        leaves = np.empty((X.shape[0], self.n_trees), np.int64)
        self._run(X, (0, self.n_trees), _NO_MASK, _NO_SUMS, leaves)
        return leaves
