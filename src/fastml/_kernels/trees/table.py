"""A table as the tree engine sees it: ranked once, for any number of trees on any of its rows and columns."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import ROW, empty_lines, fill_lines, last_run, mark_variation, row_at
from fastml._kernels.primitives.scattering import LANES, compress
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import require_memory, scratch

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
    lines[n_columns, :n] = np.arange(n, dtype=np.int32)
    has_missing = fill_lines(X, lines) > 0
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
    entries, n, n_left, n_right = line[start:stop], stop - start, 0, 0
    left_bit = right_bit = 0  # the bit of a run's start waits for the run's first entry on each side
    for at in range(0, n - LANES + 1, LANES):
        some, rights = simd.load(entries, at, LANES), 0
        for lane in range(LANES):
            rights = 2 * rights + goes_right[row_at(entries, at + LANES - 1 - lane)]
        lefts, bits = rights ^ (2**LANES - 1), simd.bits(some < 0)
        # Adding carries a bit past the other side's lanes.
        to_left, to_right = rights + (bits & rights) + left_bit, lefts + (bits & lefts) + right_bit
        bits, left_bit, right_bit = bits | to_left & lefts | to_right & rights, to_left >> LANES, to_right >> LANES
        some |= simd.splat(bits, np.int32, LANES) >> simd.lane_numbers(LANES) << 31
        simd.store(entries, n_left, compress(some, lefts))
        simd.store(spare, n_right, compress(some, rights))
        n_right += simd.count_bits(rights)
        n_left = at + LANES - n_right
    for entry in entries[n_left + n_right :]:
        right = signed(goes_right[unsigned(entry & ROW)])
        entries[unsigned(n_left)], spare[unsigned(n_right)] = entry | left_bit << 31, entry | right_bit << 31
        left_bit, right_bit = (left_bit | (entry < 0)) & right, (right_bit | (entry < 0)) & (1 - right)
        n_left, n_right = n_left + 1 - right, n_right + right
    for at in range(0, n_right if n_right >= LANES else 0, LANES):
        last = min(at, n_right - LANES)
        simd.store(entries, n_left + last, simd.load(spare, last, LANES))
    for at in range(n_right if n_right < LANES else 0):
        entries[unsigned(n_left + at)] = spare[at]
    return start + n_left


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
