"""Contingency tables of many columns against one set of classes, in one pass over whole numbers of a small range."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.scattering import scatter_add
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import require_memory

LANES = 8
SAMPLE = 128
BATCH = 2048  # values; their slots are listed first, since adding is fastest when it need not wait for addresses
ROOM = BATCH + LANES
GROUP_COLUMNS = 512
SMALL_CELLS, SMALL_CELLS_FOR_EACH_ROW, MOST_CELLS, MOST_CELLS_IN_ALL = 4096, 8, 2**22, 2**26
_LARGEST = {("i", 4): 2.0**30, ("i", 8): 2.0**52, ("f", 4): 2.0**23, ("f", 8): 2.0**52}  # with room for the margins
MOST_PARTS, PART_ROWS, PART_ROWS_FOR_EACH_CELL, MOST_PART_VALUES = 64, 1024, 8, 2**27


class Layout(NamedTuple):
    """For each column, padded to whole vectors. Its slots are for `low` to `high`, then missing, then all else."""

    lows: np.ndarray  # in the dtype in which values are compared
    highs: np.ndarray
    starts: np.ndarray  # int32: its first slot, and after the last column the number of slots
    missing: np.ndarray  # int32: its slot for missing values


@kernel
def _plan(X: np.ndarray, transposed: bool, step: int, most_values: int, largest: float, layout: Layout) -> int:
    """Fill the layout from every `step`-th row, with a margin if that is not all. Return how many columns may fit."""
    n, n_columns = (X.shape[1], len(X)) if transposed else X.shape
    lows, highs, widest, n_fitting = layout.lows, layout.highs, 0, 0
    for column in range(n_columns):
        low, high = largest, -largest
        for row in range(0, n, step):
            value = np.float64(X[column, row] if transposed else X[row, column])
            low, high = simd.minimum(value, low), simd.maximum(value, high)
            if X.dtype.type(0.5) and simd.absolute(value - simd.round_even(value)) > 0:
                low = -largest
        low, margin = simd.minimum(low, high), np.floor((high - low + 20) / 16) if step > 1 else 0.0
        fits = -largest < low and high < largest and high - low + 2 * margin < most_values
        lows[column], highs[column] = (low - margin, high + margin) if fits else (0.0, 0.0)
        widest, n_fitting = max(widest, int(highs[column] - lows[column])), n_fitting + fits
    for column in range(n_columns):
        if X.itemsize == 1 and widest > 64 and most_values >= 256:  # as in images, rare values may be anywhere
            lows[column], highs[column] = -128, 127
        layout.missing[column] = layout.starts[column] + int(highs[column] - lows[column]) + 1
        layout.starts[column + 1] = layout.missing[column] + 2
    return n_fitting


@inlined
def _slots(
    values: simd.Vec, lows: simd.Vec, highs: simd.Vec, starts: simd.Vec, missing: simd.Vec, dtype: np.dtype
) -> simd.Vec:
    inside = (values >= lows) & (values <= highs)
    offsets = simd.convert(simd.select(inside, values - lows, 0), np.int32)
    if dtype.type(0.5):  # floats
        inside &= simd.convert(offsets, dtype) + lows == values
    return simd.select(inside, starts + offsets, simd.select(values == values, missing + 1, missing))


@inlined
def _list_rows(
    flat: np.ndarray, step: int, lines: np.ndarray, layout: Layout, left: int, right: int, slots: np.ndarray
) -> None:
    """List the slots of some rows, `step` apart in `flat`, whose classes start at `lines`."""
    dtype, width = layout.lows.dtype, right - left
    for column in range(right - 1 - (width - 1) % LANES, left - 1, -LANES):  # spare lanes are overwritten in turn
        lows, highs = simd.load(layout.lows, column, LANES), simd.load(layout.highs, column, LANES)
        starts, missing = simd.load(layout.starts, column, LANES), simd.load(layout.missing, column, LANES)
        for row in range(len(lines)):
            values = simd.convert(simd.load(flat, row * step + column, LANES), dtype)
            simd.store(
                slots, row * width + column - left, _slots(values, lows, highs, starts, missing, dtype) + lines[row]
            )


@inlined
def _list_column(values: np.ndarray, lines: np.ndarray, n: int, layout: Layout, column: int, slots: np.ndarray) -> None:
    dtype = layout.lows.dtype
    lows, highs = simd.splat(layout.lows[column], dtype, LANES), simd.splat(layout.highs[column], dtype, LANES)
    starts = simd.splat(layout.starts[column], np.int32, LANES)
    missing = simd.splat(layout.missing[column], np.int32, LANES)
    for row in range(0, n, LANES):
        found = _slots(simd.convert(simd.load(values, row, LANES), dtype), lows, highs, starts, missing, dtype)
        simd.store(slots, row, found + simd.load(lines, row, LANES))


@inlined
def _add_slots(slots: np.ndarray, weights: np.ndarray, width: int, ahead: np.ndarray, cells: np.ndarray) -> None:
    """Add each row's weight to its `width` slots. Meanwhile, fetch as many values of `ahead`."""
    for row in range(len(weights)):
        for slot in slots[row * width : (row + 1) * width]:
            cells[np.uint32(slot)] += weights[row]
    if len(weights):
        return
    n_fetched = min(len(slots), len(ahead)) & -LANES
    for at in range(0, n_fetched, LANES):
        simd.prefetch(ahead, at)
        scatter_add(cells, simd.load(slots, at, LANES), 1)
    for slot in slots[n_fetched:]:
        cells[np.uint32(slot)] += cells.dtype.type(1)


@parallel
def _count(
    team: np.ndarray,
    X: np.ndarray,
    transposed: bool,
    labels: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    n_groups: int,
    tables: np.ndarray,
) -> None:
    """Add to `tables`, (n_parts, n_classes, n_slots). A block is one part of the rows and one group of the columns."""
    join(team)
    flat, step, n_columns = X.reshape(X.size), X.shape[1], len(X) if transposed else X.shape[1]
    slots, lines = simd.stack_array(np.int32, None, ROOM), simd.stack_array(np.int32, None, ROOM)
    copied, n_safe = simd.stack_array(X.dtype, None, LANES), max(len(labels) - LANES, 0)
    for block in claim(team):
        group, part = divmod(block, len(tables))
        first, bottom = (
            part * n_safe // len(tables),
            len(labels) if part + 1 == len(tables) else (part + 1) * n_safe // len(tables),
        )
        left, right, cells = (
            group * n_columns // n_groups,
            (group + 1) * n_columns // n_groups,
            tables[part].reshape(tables[part].size),
        )
        if not transposed:  # whole vectors
            left, right = left & -LANES, right if right == n_columns else right & -LANES
        while first < bottom:
            by_rows = not transposed and first < n_safe
            stop = min(
                first + (BATCH // (right - left) if by_rows else BATCH), bottom, n_safe if first < n_safe else bottom
            )
            n, width = stop - first, right - left if by_rows else 1
            for row in range(n):
                lines[row] = np.int32(labels[unsigned(first + row)]) * np.int32(tables.shape[2])
            for column in range(left, right, width):
                if by_rows:
                    _list_rows(flat[first * step :], step, lines[:n], layout, left, right, slots)
                    ahead = flat[stop * step :]
                    for row in range(min(n, bottom - stop) if width < step else 0):
                        simd.prefetch(ahead, row * step + left)
                        simd.prefetch(ahead, row * step + right - 1)
                    ahead = ahead if width == step else flat
                else:
                    values = ahead = flat[column * step + first :] if first < n_safe else copied
                    for row in range(0 if first < n_safe else n):  # vector loads of the last rows could leave X
                        copied[row] = X[column, first + row] if transposed else X[first + row, column]
                    _list_column(values, lines, n, layout, column, slots)
                    ahead = values[step:] if column + 1 < right else values[n:]
                _add_slots(slots[: n * width], weights[first:stop], width, ahead, cells)
            first = stop


def count_tables(
    X: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None, guess: bool
) -> tuple[np.ndarray, Layout] | None:
    """The weight of each class in each slot, in parts that depend on the data alone: (n_parts, n_classes, n_slots).

    X has signed integers or floats and is contiguous in either order. With `guess`, the ranges come from a sample.
    None if no column has whole numbers of a range that a table can hold.
    """
    (n, n_columns), transposed = X.shape, not X.flags.c_contiguous
    dtype, stored = np.dtype(np.int32) if X.itemsize < 4 else X.dtype, X.T if transposed else X
    bounds, slots = np.zeros((2, n_columns + LANES), dtype), np.zeros((2, n_columns + LANES), np.int32)
    layout = Layout(bounds[0], bounds[1], slots[0], slots[1])
    most_cells = min(
        max(2 * n, min(SMALL_CELLS, SMALL_CELLS_FOR_EACH_ROW * n)), MOST_CELLS, MOST_CELLS_IN_ALL // n_columns
    )
    most_values, step = most_cells // n_classes, n // SAMPLE + 1 if guess else 1
    # With room for less than a vector of values, a table would be mostly the padding of each class.
    if most_values < LANES or not _plan(
        stored, transposed, step, most_values, _LARGEST[dtype.kind, dtype.itemsize], layout
    ):
        return None
    return _tables(X, labels, n_classes, weights, layout), layout


def count_codes(
    X: np.ndarray, sizes: list[int], labels: np.ndarray, n_classes: int, weights: np.ndarray | None
) -> list[np.ndarray]:
    """For each column of codes from 0 to below its size: the weight of each class in each code.

    Two more entries have that of the missing values, and that of all other values.
    """
    starts, padding = [0, *accumulate(size + 2 for size in sizes)], [0] * LANES
    require_memory(
        16 * n_classes * starts[-1], "A table of all classes and categories", "Number the categories from 0."
    )
    if n_classes * (starts[-1] + LANES) >= 2**31:
        raise ValueError(f"{n_classes:,} classes and {sum(sizes):,} categories are too many for one table.")
    dtype = np.int32 if X.itemsize < 4 else X.dtype
    bounds = np.array([[0] * len(sizes) + padding, [size - 1 for size in sizes] + padding], dtype)
    slots = np.array([starts + padding[1:], [start - 2 for start in starts[1:]] + padding], np.int32)
    tables = _tables(X, labels, n_classes, weights, Layout(bounds[0], bounds[1], slots[0], slots[1]))
    table = tables.sum(axis=0)
    return [table[:, start:stop] for start, stop in pairwise(starts)]


def class_totals(labels: np.ndarray, n_classes: int, weights: np.ndarray | None) -> np.ndarray:
    """`np.bincount` of int64 labels."""
    if len(labels) < 100_000 or n_classes > 1000:
        return np.bincount(labels, weights, n_classes)
    return count_codes(labels[:, None], [n_classes], labels, n_classes, weights)[0].diagonal().copy()


def _tables(
    X: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None, layout: Layout
) -> np.ndarray:
    (n, n_columns), transposed = X.shape, X.flags.f_contiguous and len(X) > 1
    n_slots = int(layout.starts[n_columns]) + LANES
    counted = np.empty(0, np.int32) if weights is None else weights
    group_bytes = (
        2**17 if transposed or X.itemsize < 4 else 2**19
    )  # of the table; wide values are slow to read in strips
    n_groups = count_blocks(n_columns, LANES if transposed else GROUP_COLUMNS)
    n_groups = max(
        n_groups, min(n_classes * n_slots * counted.itemsize // group_bytes, n_columns // (1 if transposed else LANES))
    )
    n_parts = min(
        count_blocks(MOST_PARTS, n_groups), n // PART_ROWS, X.size // (PART_ROWS_FOR_EACH_CELL * n_classes * n_slots)
    )
    n_parts = max(n_parts, 1 + (n_groups == 1 and n >= 2 * PART_ROWS), X.size // n_groups // MOST_PART_VALUES)
    tables = np.zeros((n_parts, n_classes, n_slots), counted.dtype)
    _count(
        n_parts * n_groups,
        0.5 * X.size,
        X.T if transposed else X,
        transposed,
        labels,
        counted,
        layout,
        n_groups,
        tables,
    )
    return tables
