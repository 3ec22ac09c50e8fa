"""Weighted sums of products among columns, in one pass over the rows: the statistics of one chunk."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.linear.design import Design, as_design, count_parts, padded_centre
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import LANES, doubles
from fastml._kernels.primitives.multiply import DEPTH, line_width, multiply, multiply_transposed
from fastml._kernels.primitives.simd import unsigned
from fastml._kernels.primitives.vector_ir import VECTOR_BYTES
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import require_memory, scratch

STRIP_VECTORS = 3 if VECTOR_BYTES == 64 else 2
SINGLE_COLUMNS, SINGLE_ROWS = 16, 1000  # from here on, products of float32 values pay
_NO_FACTORS, _NO_DIRECTIONS = np.empty((0, 0)), np.empty((0, 0))
_ONE_SET, _NO_FLOOR = np.array([[0, -1]]), np.zeros(1)


class Weighings(NamedTuple):
    """Several ways to weigh the rows: by the product of two rows of `factors`, or of one if the second is -1."""

    factors: np.ndarray  # empty if all weights are 1
    pairs: np.ndarray
    floors: np.ndarray  # a weight up to this counts as 0


def one_weighing(weights: np.ndarray | None) -> Weighings:
    return Weighings(_NO_FACTORS if weights is None else weights[None], _ONE_SET, _NO_FLOOR)


@inlined
def _choose(weighings: Weighings, way: int, at: int, stop: int, ids: np.ndarray, roots: np.ndarray) -> tuple[int, int]:
    """List the next rows that have weight, and the roots of their weights. Return how many, and the next row."""
    n = 0
    if not len(weighings.factors):
        n = min(len(ids), stop - at)
        for row in range(n):
            ids[row] = at + row
        return n, at + n
    first, second = weighings.pairs[way, 0], weighings.pairs[way, 1]
    one, other, floor = weighings.factors[first], weighings.factors[second], weighings.floors[way]
    while n < len(ids) and at < stop:
        weight = one[unsigned(at)] * (other[unsigned(at)] if second >= 0 else 1.0)
        ids[unsigned(n)], roots[unsigned(n)] = at, weight
        n, at = n + (weight > floor), at + 1
    for row in range(n):
        roots[row] = math.sqrt(roots[row])
    return n, at


@inlined
def _add_triangle(block: np.ndarray, size: int, first_row: int, totals: np.ndarray, ahead: np.ndarray) -> None:
    """Add the products of the block's first `size` columns to the lower triangle, from `first_row` down."""
    lanes = VECTOR_BYTES // block.itemsize
    for left in range(0, size, STRIP_VECTORS * lanes):
        top = max(left, first_row)
        while top < size:
            below = top >= left + (STRIP_VECTORS - 1) * lanes
            bottom = size if below else min((top + lanes) & -lanes, size)
            width = min((bottom - left + lanes - 1) & -lanes, STRIP_VECTORS * lanes)
            sums = totals[top - first_row : bottom - first_row, left : left + width]
            multiply_transposed(block[:, top:], block[:, left:], sums, sums, ahead)
            top = bottom


@parallel
def _add_products(
    team: np.ndarray, design: Design, n_features: int, centre: np.ndarray, Y: np.ndarray, y_centre: np.ndarray,
    weighings: Weighings, directions: np.ndarray, rooms: np.ndarray, totals: np.ndarray,
) -> None:  # fmt: skip
    """A block is one weighing of one part of the rows. The columns are X, Y, the constant 1, and the directions."""
    thread, n_parts, one = join(team), totals.shape[1], n_features + Y.shape[1]
    room, size = rooms[thread], one + 1 + directions.shape[1]
    ids, roots = simd.stack_array(np.int64, None, DEPTH), simd.stack_array(np.float64, None, DEPTH)
    ahead = simd.stack_array(np.int64, None, 3)
    ahead[0] = ahead[1] = ahead[2] = 0
    for row in range(len(room)):
        for column in range(n_features, room.shape[1]):
            room[row, unsigned(column)] = column == one
    for block in claim(team):
        way, part = divmod(block, n_parts)
        at, stop = part * len(Y) // n_parts, (part + 1) * len(Y) // n_parts
        while at < stop:
            n, at = _choose(weighings, way, at, stop, ids[: len(room)], roots)
            design.fill_rows(ids[:n], centre, room)
            design.aim_at(at, n, ahead)
            for row in range(n if one < len(centre) or len(weighings.factors) else 0):
                room[row, unsigned(one)] = 1
            for target in range(Y.shape[1]):
                middle = y_centre[target]
                for row in range(n):
                    room[row, unsigned(n_features + target)] = Y[unsigned(ids[row]), target] - middle
            for row in range(n if len(weighings.factors) else 0):
                for column in range(0, one + 1, LANES):
                    simd.store(room, (row, column), simd.load(room, (row, column), LANES) * roots[row])
            if n and len(directions):
                multiply(room, directions, None, room[:n, one + 1 : size], ahead)
            if n:
                _add_triangle(room[:n], size, size - totals.shape[2], totals[way, part], ahead)


@kernel
def _merge(totals: np.ndarray, out: np.ndarray) -> None:
    """Add up the parts in order, and fill in the upper triangle."""
    for way in range(len(out)):
        sums, first = out[way], out.shape[2] - out.shape[1]
        for row in range(len(sums)):
            line = totals[way, 0, row]
            for part in range(1, totals.shape[1]):
                for at in range(0, first + row + 1, LANES):
                    simd.store(line, at, doubles(line, at) + doubles(totals[way, part, row], at))
            for column in range(first + row + 1):
                sums[row, column] = line[column]
        for left in range(0, len(sums), LANES):
            for row in range(left, len(sums)):
                for column in range(left, min(left + LANES, row)):
                    sums[unsigned(column), unsigned(first + row)] = sums[unsigned(row), unsigned(first + column)]


def product_dtype(X: Rows) -> Any:
    """The narrowest dtype in which to multiply blocks of X."""
    return X.dtype if X.shape[1] >= SINGLE_COLUMNS and X.shape[0] >= SINGLE_ROWS else np.dtype(np.float64)


def gram_nanoseconds(n_rows: float, size: int, itemsize: int) -> float:
    return n_rows * (4 + 0.4 * size + size * (size + 16) * itemsize / 800)


def sum_products(
    X: Rows, Y: np.ndarray, centre: np.ndarray, weighings: Weighings, dtype: Any, directions: Any = None
) -> np.ndarray:
    """For each weighing, `Z.T @ W @ Z` in float64, where Z is `[X, Y] - centre` and then a column of ones.

    With `directions`, Z goes on with `Z @ directions`, and only the rows from the ones' on are returned.
    Blocks of rows are multiplied in `dtype`, which must hold X's part of the centre exactly.
    """
    (n, n_features), n_ways, itemsize = X.shape, len(weighings.pairs), np.dtype(dtype).itemsize
    n_directions = 0 if directions is None else directions.shape[1]
    size = len(centre) + 1 + n_directions
    height, width = size if directions is None else n_directions + 1, line_width(size, itemsize)
    nanoseconds = gram_nanoseconds(n, size, itemsize) * min(1, 4 * (height + 4) / size)
    n_parts = max(1, count_parts(nanoseconds, 3e4 + 30 * height * width) >> (n_ways.bit_length() - 1))
    n_parts = 2 if n_parts * n_ways == 1 and nanoseconds > 4e4 + 4 * height * width else n_parts
    require_memory(8 * n_ways * (n_parts + 1) * height * width, f"The products of {size:,} columns", "Use fewer.")
    totals, out = np.zeros((n_ways, n_parts, height, width)), np.empty((n_ways, height, size))
    _add_products(
        n_ways * n_parts,
        n_ways * nanoseconds,
        as_design(X),
        n_features,
        padded_centre(centre[:n_features], dtype),
        Y,
        centre[n_features:],
        weighings,
        np.ascontiguousarray(_NO_DIRECTIONS if directions is None else directions, dtype),
        scratch((min(n, DEPTH), width), dtype),
        totals,
    )
    _merge(totals, out)
    return out
