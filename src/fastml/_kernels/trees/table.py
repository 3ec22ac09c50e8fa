"""A table as the tree engine sees it: ranked once, for any number of trees on any of its rows and columns."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.primitives.ranking import ROW, empty_lines, fill_lines, last_run, mark_variation, row_at
from fastml._kernels.primitives.scattering import LANES, compress
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.cells import ALL_STORED, Cells, as_cells, cell
from fastml._kernels.trees.criterion import Part
from fastml._kernels.trees.ranks import Desks, Ranks, dense_ranks, make_line, sparse_ranks
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import require_memory, scratch


class Table(NamedTuple):
    """`lines` has one for each of `n_lined` columns, then the rows in order, then any that the criterion needs.

    With `ranks`, no column has a line, and each node makes those that it needs.
    """

    cells: Cells
    lines: np.ndarray
    has_missing: np.ndarray
    is_category: np.ndarray
    n_rows: int
    n_lined: int
    ranks: Ranks | None


def rank_table(
    X: np.ndarray | Sparse, is_category: np.ndarray, more: np.ndarray | None = None, on_demand: bool = False
) -> Table:
    """X is CSR, or contiguous in either order. `more` has further columns to rank, which are not split on."""
    (n, n_columns), cells, ranks = X.shape, as_cells(X), None
    n_lined = n_columns if isinstance(X, np.ndarray) else 0
    cell_bytes = 4 + max(8 * (X.dtype.itemsize == 8), 4 * on_demand)
    require_memory(cell_bytes * n * n_lined, "Ranking the columns", "Use fewer rows or columns.")
    lines = empty_lines(n_lined + 1 + (0 if more is None else more.shape[1]), n)
    lines[n_lined, :n] = np.arange(n, dtype=np.int32)
    if more is not None:
        fill_lines(more, lines[n_lined + 1 :])
    if not n_lined:
        has_missing = np.bincount(X.indices[np.isnan(X.data)], minlength=n_columns) > 0
        return Table(cells, lines, has_missing, is_category, n, 0, sparse_ranks(cells))
    has_missing = fill_lines(X, lines) > 0
    if on_demand:
        cells, ranks = cells._replace(stored=ALL_STORED), dense_ranks(lines[:n_lined], n)
        lines, n_lined = lines[n_lined:].copy(), 0
    return Table(cells, lines, has_missing, is_category, n, n_lined, ranks)


@inlined
def node_line(table: Table, desks: Desks | None, part: Part, column: int, whole: bool) -> tuple[np.ndarray, int]:
    """The column's line, valid in the part's range; and how many leading entries, of one run, are left unwritten."""
    if desks is None:
        return table.lines[column], 0
    whole |= table.has_missing[column]
    skipped = make_line(
        table.ranks, table.cells, desks, table.lines[0], part.start, part.stop, column, whole, part.thread
    )
    return desks.lines[part.thread], skipped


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


def drop_rows(table: Table, dropped: np.ndarray) -> None:
    """Move the rows in this mask to the end of every line."""
    spare = scratch((len(dropped) + LANES,), np.int32)
    _drop_rows(len(table.lines), table.lines.size, table.lines, dropped.view(np.uint8), spare)
