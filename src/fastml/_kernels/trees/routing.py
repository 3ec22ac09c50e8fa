"""Sending rows down a binary tree. A block of rows goes a level at a time, so that no branch depends on the data."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.scattering import LANES as STEP
from fastml._kernels.primitives.scattering import compress
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.binary import BinaryTree
from fastml._kernels.trees.cells import flat_with_steps
from fastml._kernels.trees.nodes import LEAF
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import require_memory

BLOCK_ROWS = 128
LANES = 16
ROOM = BLOCK_ROWS + STEP
LEAVES, WINNERS, VALUES = range(3)
_NO_NUMBERS, _NO_VALUES = np.empty((0, 0), np.int64), np.empty((0, 0, 0))


@inlined
def leads_to(categories: tuple[np.ndarray, np.ndarray], node: int, value: float) -> bool:
    starts, codes = categories
    start, stop, code = (
        signed(starts[node]),
        signed(starts[node + 1]),
        np.int32(value) if 0 <= value < 2**31 else np.int32(-1),
    )
    while stop - start > LANES:
        middle = (start + stop) >> 1
        start, stop = (middle, stop) if codes[middle] <= code else (start, middle)
    return simd.bits(simd.load_rest(codes, start, LANES) == code) & ((1 << (stop - start)) - 1) != 0


@inlined
def _next_node(route: np.void, categories: tuple[np.ndarray, np.ndarray] | None, value: float) -> int:
    left = (value <= route["threshold"]) | ((value != value) & (route["missing_left"] != 0))
    if categories is not None and route["threshold"] != route["threshold"]:
        left = route["missing_left"] != 0
        left ^= leads_to(categories, signed(route["right"] if left else route["left"]), value)
    return route["right"] + (route["left"] - route["right"] & -np.int32(left))


@parallel
def _route(
    team: np.ndarray,
    routes: np.ndarray,
    categories: tuple[np.ndarray, np.ndarray] | None,
    values: np.ndarray,
    cells: np.ndarray,
    n_rows: int,
    row_step: int,
    column_step: int,
    wanted: int,
    numbers: np.ndarray,
    answers: np.ndarray,
) -> None:
    """Fill `numbers` with each row's leaf or its outputs' heaviest classes (the lowest in a tie), or `answers`."""
    join(team)
    # Each has a row's place in the block, and then its node, complemented at a leaf.
    moving, done = simd.stack_array(np.int32, 2, ROOM), simd.stack_array(np.int32, 2, ROOM)
    nodes = simd.stack_array(np.uint32, None, BLOCK_ROWS)
    for block in claim(team):
        top = block * BLOCK_ROWS
        size, some = min(BLOCK_ROWS, n_rows - top), cells[top * row_step :]
        for at in range(size):
            moving[0, at], moving[1, at], nodes[at] = at, 0, 0
        n_moving, n_done = size if routes[0]["left"] != LEAF else 0, 0
        while n_moving:
            for at in range(n_moving):
                route = routes[np.uint32(moving[1, at])]
                value = np.float64(some[unsigned(moving[0, at] * row_step + route["feature"] * column_step)])
                node = _next_node(route, categories, value)
                moving[1, at] = node ^ routes[np.uint32(node)]["left"] >> 31
            n_left = 0
            for at in range(0, n_moving, STEP):
                rows, reached = simd.load(moving, (0, at), STEP), simd.load(moving, (1, at), STEP)
                real = (1 << min(n_moving - at, STEP)) - 1
                stopped = simd.bits(reached < 0) & real
                for line, lanes in ((0, rows), (1, reached)):
                    simd.store(moving, (line, n_left), compress(lanes, real ^ stopped))
                    simd.store(done, (line, n_done), compress(lanes, stopped))
                n_left, n_done = n_left + simd.count_bits(real ^ stopped), n_done + simd.count_bits(stopped)
            n_moving = n_left
        for at in range(n_done):
            nodes[np.uint32(done[0, at])] = ~done[1, at]
        for at in range(size if wanted == LEAVES else 0):
            numbers[top + at, 0] = nodes[at]
        for output in range(values.shape[1] if wanted != LEAVES else 0):
            for at in range(size):
                shares, best = values[nodes[at], output], 0
                if wanted == VALUES:
                    for label in range(len(shares)):
                        answers[unsigned(top + at), output, label] = shares[label]
                    continue
                most = shares[0]
                for label in range(len(shares)):
                    best, most = best + (label - best) * (shares[label] > most), simd.maximum(most, shares[label])
                numbers[unsigned(top + at), output] = best


def route(tree: BinaryTree, X: np.ndarray, wanted: int) -> np.ndarray:
    """LEAVES as (n_rows, 1), WINNERS as (n_rows, n_outputs), or the leaves' VALUES."""
    n, values, numbers, answers = len(X), tree.values, _NO_NUMBERS, _NO_VALUES
    out: np.ndarray
    if wanted == VALUES:
        require_memory(n * values.strides[0], "The predictions", "Pass X in parts.")
        out = answers = np.empty((n, *values.shape[1:]))
    else:
        out = numbers = np.empty((n, values.shape[1] if wanted == WINNERS else 1), np.int64)
    categories, (cells, *steps) = tree[6:] if len(tree.codes) else None, flat_with_steps(X)
    nanoseconds = n * (5 + 3 * len(values).bit_length())
    _route(
        count_blocks(n, BLOCK_ROWS),
        nanoseconds,
        tree.routes,
        categories,
        values,
        cells,
        n,
        *steps,
        wanted,
        numbers,
        answers,
    )
    return out


@kernel
def _climb(parents: np.ndarray, leaves: np.ndarray, starts: np.ndarray, nodes: np.ndarray) -> None:
    for row in range(len(leaves)):
        node = np.uint32(leaves[row])
        for at in range(starts[row + 1] - 1, starts[row] - 1, -1):
            nodes[unsigned(at)], node = node, np.uint32(parents[node])


def paths(tree: BinaryTree, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes from the root to each leaf, and where each path starts, as in CSR."""
    parents, inner = np.zeros(len(tree.routes), np.int32), np.flatnonzero(tree.routes["left"] != LEAF)
    parents[tree.routes["left"][inner]] = parents[tree.routes["right"][inner]] = inner
    starts = np.append(0, np.cumsum(tree.depths[leaves] + 1))
    require_memory(20 * int(starts[-1]), "The decision paths", "Pass X in parts.")
    nodes = np.empty(starts[-1], np.int32)
    _climb(parents, leaves, starts, nodes)
    return nodes, starts
