"""A table as the tree engine sees it: ranked once, for any number of trees on any of its rows and columns."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import NEW_RUN, ROW, empty_lines, fill_lines, last_run, mark_variation, row_at
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import require_memory, scratch

LANES = 16
_NO_SINGLES, _NO_DOUBLES = np.empty(0, np.float32), np.empty(0)


class Cells(NamedTuple):
    """The values, flat, in the one of two arrays that has their dtype: so a kernel is compiled once for both."""

    singles: np.ndarray
    doubles: np.ndarray
    row_step: int
    offsets: np.ndarray  # where each column starts


class Table(NamedTuple):
    """`lines` has a line for each column, then the rows in order, then any that the criterion needs."""

    cells: Cells
    lines: np.ndarray
    has_missing: np.ndarray
    is_category: np.ndarray


def flat_with_steps(X: np.ndarray) -> tuple[np.ndarray, int, int]:
    """A contiguous matrix as a flat array, with the steps to the next row and to the next column."""
    return (X.ravel(), X.shape[1], 1) if X.flags.c_contiguous else (X.T.ravel(), 1, len(X))


def rank_table(X: np.ndarray, is_category: np.ndarray, more: np.ndarray | None = None) -> Table:
    """X is contiguous in either order. `more` has further columns to rank, which are not split on."""
    (n, n_columns), (flat, row_step, column_step) = X.shape, flat_with_steps(X)
    require_memory((4 + 8 * (X.itemsize == 8)) * X.size, "Ranking the columns", "Use fewer rows or columns.")
    lines = empty_lines(n_columns + 1 + (0 if more is None else more.shape[1]), n)
    has_missing = fill_lines(X, lines) > 0
    lines[n_columns, :n] = np.arange(n, dtype=np.int32)
    if more is not None:
        fill_lines(more, lines[n_columns + 1 :])
    singles, doubles = (flat, _NO_DOUBLES) if X.itemsize == 4 else (_NO_SINGLES, flat)
    return Table(Cells(singles, doubles, row_step, np.arange(n_columns) * column_step), lines, has_missing, is_category)


@inlined
def cell(cells: Cells, row: int, column: int) -> float:
    at = unsigned(signed(row) * cells.row_step + cells.offsets[unsigned(column)])
    return np.float64(cells.singles[at]) if len(cells.singles) else cells.doubles[at]


@inlined
def between(low: float, high: float) -> float:
    """A threshold that `low` is at most and `high` is above."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@inlined
def known_end(line: np.ndarray, cells: Cells, rows: np.ndarray | None, column: int, start: int, stop: int) -> int:
    """Where the missing values start in this range of the column's line. `rows`, if given, maps entries to rows."""
    entry = row_at(line, stop - 1)
    missing = np.isnan(cell(cells, entry if rows is None else rows[entry], column))
    return last_run(line, start, stop) if missing else stop


@inlined
def partition(line: np.ndarray, start: int, stop: int, goes_right: np.ndarray, spare: np.ndarray) -> int:
    """Move the range's left entries to its front and the right ones after, each in order. Return where they meet."""
    n_left = n_right = unsigned(0)
    entries, left_bit, right_bit = line[start:stop], 0, 0
    for entry in entries:
        row = entry & ROW
        right = signed(goes_right[unsigned(row)])
        # The bit of a run's start waits for the run's first entry on each side.
        left_bit, right_bit = left_bit | entry & NEW_RUN, right_bit | entry & NEW_RUN
        entries[n_left], spare[n_right] = row | left_bit, row | right_bit
        left_bit, right_bit = left_bit & -right, right_bit & (right - 1)
        n_left, n_right = n_left + unsigned(1 - right), n_right + unsigned(right)
    middle = start + signed(n_left)
    for at in range(0, stop - middle, LANES):
        if middle + at + LANES <= stop:
            simd.store(line, middle + at, simd.load(spare, at, LANES))
        else:
            simd.store_rest(line[:stop], middle + at, simd.load(spare, at, LANES))
    return middle


@parallel
def _drop_rows(team: np.ndarray, lines: np.ndarray, dropped: np.ndarray, spare: np.ndarray) -> None:
    thread = join(team)
    for number in claim(team):
        mark_variation(lines[number], 0, partition(lines[number], 0, len(dropped), dropped, spare[thread]))


def subtable(table: Table, columns: np.ndarray | None = None, dropped: np.ndarray | None = None) -> Table:
    """These columns, in lines of its own that a tree may reorder, each starting with the rows not `dropped`."""
    n_columns = len(table.is_category)
    columns = np.arange(n_columns) if columns is None else columns
    lines = table.lines[np.concatenate([columns, np.arange(n_columns, len(table.lines))])]
    if dropped is not None:
        spare = scratch((len(dropped) + LANES,), np.int32)
        _drop_rows(len(lines), lines.size, lines, dropped.view(np.uint8), spare)
    cells = table.cells._replace(offsets=table.cells.offsets[columns])
    return Table(cells, lines, table.has_missing[columns], table.is_category[columns])
