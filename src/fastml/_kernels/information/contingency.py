"""Contingency tables of many columns against one set of classes, in one pass over whole numbers of a small range."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel

LANES = 8
BUFFER = 2048
ROWS_TOGETHER = 256  # in a matrix stored by columns; BUFFER holds so many for LANES columns
GROUP_BYTES, GROUP_COLUMNS = 2**18, 512
MOST_PARTS, PART_ROWS, PART_ROWS_FOR_EACH_CELL, MOST_PART_VALUES = 64, 1024, 8, 2**27


class Layout(NamedTuple):
    """For each column, padded to whole vectors. Its slots are for `low` to `high`, then missing, then all else."""

    lows: np.ndarray  # in the dtype in which values are compared
    highs: np.ndarray
    starts: np.ndarray  # int32: its first slot, and after the last column the number of slots
    missing: np.ndarray  # int32: its slot for missing values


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
def _count_by_rows(
    X: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    top: int,
    bottom: int,
    left: int,
    right: int,
    table: np.ndarray,
) -> None:
    slots, dtype, width = simd.stack_array(np.int32, None, BUFFER), layout.lows.dtype, right - left
    flat, batch, n_slots = X.reshape(X.size), (BUFFER - LANES) // width, table.shape[1]
    cells = table.reshape(table.size)
    for first in range(top, bottom, batch):
        n_rows = min(batch, bottom - first)
        for r in range(n_rows):
            line, at = np.int32(labels[np.uintp(first + r)] * n_slots), (first + r) * X.shape[1]
            for column in range(left, right, LANES):  # lanes past the row's end are overwritten by the next row
                inside = at + column + LANES <= len(flat)
                values = simd.load(flat, at + column, LANES) if inside else simd.load_rest(flat, at + column, LANES)
                lows, highs = simd.load(layout.lows, column, LANES), simd.load(layout.highs, column, LANES)
                starts, missing = simd.load(layout.starts, column, LANES), simd.load(layout.missing, column, LANES)
                found = _slots(simd.convert(values, dtype), lows, highs, starts, missing, dtype)
                simd.store(slots, r * width + column - left, found + line)
        for r in range(n_rows if len(weights) else 0):
            for slot in slots[r * width : (r + 1) * width]:
                cells[np.uint32(slot)] += weights[first + r]
        for slot in slots[: 0 if len(weights) else n_rows * width]:
            cells[np.uint32(slot)] += table.dtype.type(1)


@inlined
def _count_by_columns(
    X: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    top: int,
    bottom: int,
    left: int,
    right: int,
    table: np.ndarray,
) -> None:
    """X has a row for each column. A group has LANES columns at most."""
    slots, dtype, cells = simd.stack_array(np.int32, LANES, ROWS_TOGETHER), layout.lows.dtype, table.reshape(table.size)
    lines = simd.stack_array(np.int32, None, ROWS_TOGETHER)
    for first in range(top, bottom, ROWS_TOGETHER):
        n_rows = min(ROWS_TOGETHER, bottom - first)
        for r in range(n_rows):
            lines[r] = labels[np.uintp(first + r)] * table.shape[1]
        for column in range(left, right):
            lows, highs = simd.splat(layout.lows[column], dtype, LANES), simd.splat(layout.highs[column], dtype, LANES)
            starts = simd.splat(layout.starts[column], np.int32, LANES)
            missing = simd.splat(layout.missing[column], np.int32, LANES)
            for r in range(0, n_rows, LANES):
                whole = r + LANES <= n_rows
                values = (
                    simd.load(X[column], first + r, LANES) if whole else simd.load_rest(X[column], first + r, LANES)
                )
                found = _slots(simd.convert(values, dtype), lows, highs, starts, missing, dtype)
                simd.store(slots, (column - left, r), found + simd.load(lines, r, LANES))
        for r in range(n_rows):  # across the columns, so that no addition waits for the one before
            weight = weights[np.uintp(first + r)] if len(weights) else table.dtype.type(1)
            for column in range(right - left):
                cells[np.uint32(slots[column, r])] += weight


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
    n_columns = len(X) if transposed else X.shape[1]
    for block in claim(team):
        group, part = divmod(block, len(tables))
        top, bottom = part * len(labels) // len(tables), (part + 1) * len(labels) // len(tables)
        left, right = group * n_columns // n_groups, (group + 1) * n_columns // n_groups
        if transposed:
            _count_by_columns(X, labels, weights, layout, top, bottom, left, right, tables[part])
        else:
            _count_by_rows(X, labels, weights, layout, top, bottom, left, right, tables[part])


def count_tables(
    X: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None, lows: np.ndarray, highs: np.ndarray
) -> tuple[np.ndarray, Layout]:
    """The weight of each class in each slot, in parts that depend on the data alone: (n_parts, n_classes, n_slots).

    X has signed integers or floats and is contiguous in either order. `lows` and `highs` are whole numbers.
    """
    (n, n_columns), spans = X.shape, (highs - lows).astype(np.int32) + 1
    dtype = np.dtype(np.int32) if X.itemsize < 4 else X.dtype
    layout = Layout(*np.zeros((2, n_columns + LANES), dtype), *np.zeros((2, n_columns + LANES), np.int32))
    layout.lows[:n_columns], layout.highs[:n_columns] = lows, highs
    np.cumsum(spans + 2, out=layout.starts[1 : n_columns + 1])
    layout.missing[:n_columns] = layout.starts[:n_columns] + spans
    n_slots, transposed = int(layout.starts[n_columns]) + LANES, not X.flags.c_contiguous
    counted = np.empty(0, np.int32) if weights is None else weights
    n_groups = count_blocks(n_columns, LANES if transposed else GROUP_COLUMNS)
    n_groups = max(n_groups, min(n_classes * n_slots * counted.itemsize // GROUP_BYTES, n_columns // LANES))
    n_parts = min(
        count_blocks(MOST_PARTS, n_groups), n // PART_ROWS, X.size // (PART_ROWS_FOR_EACH_CELL * n_classes * n_slots)
    )
    n_parts = max(n_parts, 1 + (n_groups == 1 and n >= 2 * PART_ROWS), X.size // n_groups // MOST_PART_VALUES)
    tables = np.zeros((n_parts, n_classes, n_slots), counted.dtype)
    _count(
        n_parts * n_groups,
        0.8 * X.size,
        X.T if transposed else X,
        transposed,
        labels,
        counted,
        layout,
        n_groups,
        tables,
    )
    return tables, layout
