"""A table as the tree engine sees it: ranked once, for any number of trees on any of its rows and columns."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.primitives.ranking import NEW_RUN, ROW, carry_runs, empty_lines, fill_lines, last_run, row_at
from fastml._kernels.primitives.scattering import HAS_MASKS, WIDE, put_chosen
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


def rank_table(X: Sparse, is_category: np.ndarray, more: np.ndarray | None = None, on_demand: bool = False) -> Table:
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
def known_end(line: np.ndarray, cells: Cells, column: int, start: int, stop: int) -> int:
    """Where the missing values start in this range of the column's line."""
    return last_run(line, start, stop) if np.isnan(cell(cells, row_at(line, stop - 1), column)) else stop


@inlined
def _sides(entries: np.ndarray, at: int, goes_right: np.ndarray) -> int:
    """A bit for each of WIDE entries that goes right."""
    first = second = 0
    for pair in range(WIDE // 2 - 2, -1, -2):
        for half in (WIDE // 2, 0):
            rows = simd.as_word(simd.load(entries, at + half + pair, 2)) & (ROW << 32 | ROW)
            two = 2 * signed(goes_right[unsigned(rows >> 32)]) + goes_right[np.uint32(rows)]
            first, second = (first, 4 * second + two) if half else (4 * first + two, second)
    return second << WIDE // 2 | first


@inlined
def _move(
    entries: np.ndarray,
    spare: np.ndarray,
    some: simd.Vec,
    lefts: int,
    rights: int,
    state: tuple[int, ...],
    is_last: bool,
) -> tuple[int, ...]:
    """`state` has for each side: its entries so far, its runs, and whether the start of a run waits for an entry."""
    n_left, n_right, left_runs, right_runs, left_waits, right_waits = state
    starts = simd.bits(some < 0)
    left_starts, left_waits = carry_runs(starts, lefts, left_waits)
    right_starts, right_waits = carry_runs(starts, rights, right_waits)
    some = simd.select(simd.lanes_of(left_starts | right_starts, WIDE), some | NEW_RUN, some)
    put_chosen(entries, n_left, some, lefts, is_last)
    put_chosen(spare, n_right, some, rights, False)
    n_left, n_right = n_left + simd.count_bits(lefts), n_right + simd.count_bits(rights)
    left_runs, right_runs = left_runs + simd.count_bits(left_starts), right_runs + simd.count_bits(right_starts)
    return n_left, n_right, left_runs, right_runs, left_waits, right_waits


@inlined
def partition(line: np.ndarray, start: int, stop: int, goes_right: np.ndarray, spare: np.ndarray) -> None:
    """Move the range's left entries to its front and the right ones after, each in order and as a line of its own."""
    entries, whole, state = line[start:stop], (stop - start) & -WIDE, (0, 0, 0, 0, 0, 0)
    for at in range(0, whole, WIDE):
        rights = _sides(entries, at, goes_right)
        state = _move(entries, spare, simd.load(entries, at, WIDE), rights ^ (2**WIDE - 1), rights, state, False)
    if HAS_MASKS and whole < len(entries):
        some, real = simd.load_rest(entries, whole, WIDE), (1 << len(entries) - whole) - 1
        rights = simd.bits(simd.gather(goes_right, some & ROW) != 0) & real
        state = _move(entries, spare, some, real ^ rights, rights, state, True)
    n_left, n_right, left_runs, right_runs, left_waits, right_waits = state
    for entry in entries[len(entries) if HAS_MASKS else whole :]:
        right = signed(goes_right[unsigned(entry & ROW)])
        left_waits, right_waits = left_waits | (entry < 0), right_waits | (entry < 0)
        entries[unsigned(n_left)], spare[unsigned(n_right)] = entry | left_waits << 31, entry | right_waits << 31
        left_runs, right_runs = left_runs + (left_waits & 1 - right), right_runs + (right_waits & right)
        n_left, n_right, left_waits, right_waits = (
            n_left + 1 - right,
            n_right + right,
            left_waits & right,
            right_waits & 1 - right,
        )
    for at in range(0, n_right - WIDE + 1, WIDE):
        simd.store(entries, n_left + at, simd.load(spare, at, WIDE))
    if HAS_MASKS and n_right % WIDE:
        simd.store_rest(entries, n_left + (n_right & -WIDE), simd.load(spare, n_right & -WIDE, WIDE))
    for at in range(n_right if HAS_MASKS else n_right & -WIDE, n_right):
        entries[unsigned(n_left + at)] = spare[at]
    if left_runs == 1:
        entries[0] &= ROW
    if right_runs == 1:
        entries[unsigned(n_left)] &= ROW


@parallel
def _drop_rows(team: np.ndarray, lines: np.ndarray, dropped: np.ndarray, spare: np.ndarray) -> None:
    thread = join(team)
    for number in claim(team):
        partition(lines[number], 0, len(dropped), dropped, spare[thread])


def drop_rows(table: Table, dropped: np.ndarray) -> None:
    """Move the rows in this mask to the end of every line."""
    spare = scratch((len(dropped) + WIDE,), np.int32)
    _drop_rows(len(table.lines), table.lines.size, table.lines, dropped.view(np.uint8), spare)
