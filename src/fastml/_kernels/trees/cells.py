"""The values of a table, dense or sparse, as the kernels of trees read them."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._runtime.compile import inlined, outlined

NO_ROWS, _NO_SINGLES, _NO_DOUBLES = np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0)


class Stored(NamedTuple):
    """Where a sparse table has values; all empty for a dense one."""

    rows: np.ndarray  # rising within each column
    ends: np.ndarray  # of each column
    n_rows: int


class Cells(NamedTuple):
    """The values, flat, in the one of two arrays that has their dtype: so a kernel is compiled once for both."""

    singles: np.ndarray
    doubles: np.ndarray
    row_step: int
    offsets: np.ndarray  # where each column starts
    rows: np.ndarray = NO_ROWS  # the row that each entry of a line stands for; empty if they are the same
    stored: Stored | None = None


ALL_STORED = Stored(NO_ROWS, np.empty(0, np.int64), 0)


def flat_with_steps(X: np.ndarray) -> tuple[np.ndarray, int, int]:
    """A contiguous matrix as a flat array, with the steps to the next row and to the next column."""
    return (X.ravel(), X.shape[1], 1) if X.flags.c_contiguous else (X.T.ravel(), 1, len(X))


def by_dtype(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (flat, _NO_DOUBLES) if flat.itemsize == 4 else (_NO_SINGLES, flat)


def as_cells(X: np.ndarray | Sparse) -> Cells:
    """X is CSR, or contiguous in either order."""
    if isinstance(X, np.ndarray):
        flat, row_step, column_step = flat_with_steps(X)
        return Cells(*by_dtype(flat), row_step, np.arange(X.shape[1]) * column_step)
    X = X.tocsc()
    X.eliminate_zeros()
    bounds = X.indptr.astype(np.int64)
    return Cells(*by_dtype(X.data), 0, bounds[:-1], NO_ROWS, Stored(X.indices.astype(np.int32), bounds[1:], X.shape[0]))


def some_columns(cells: Cells, columns: np.ndarray) -> Cells:
    stored = cells.stored
    if stored is not None and len(stored.ends):
        stored = stored._replace(ends=stored.ends[columns])
    return cells._replace(offsets=cells.offsets[columns], stored=stored)


@outlined
def find_row(rows: np.ndarray, start: int, stop: int, row: int) -> int:
    """Its place in this rising range, or -1."""
    if start == stop:
        return -1
    size = stop - start
    while size > 1:
        half = size >> 1
        start, size = start + half * (rows[unsigned(start + half)] <= row), size - half
    return start if rows[unsigned(start)] == row else -1


@inlined
def value_at(singles: np.ndarray, doubles: np.ndarray, at: int) -> float:
    return np.float64(singles[unsigned(at)]) if len(singles) else doubles[unsigned(at)]


@inlined
def _value(cells: Cells, stored: Stored | None, row: int, column: int) -> float:
    at = row * cells.row_step + cells.offsets[unsigned(column)]
    if stored is not None and len(stored.ends):
        at = find_row(stored.rows, at, stored.ends[column], row)
        if at < 0:
            return 0.0
    return value_at(cells.singles, cells.doubles, at)


@inlined
def cell(cells: Cells, entry: int, column: int) -> float:
    return _value(cells, cells.stored, signed(cells.rows[entry]) if len(cells.rows) else signed(entry), column)


@inlined
def between(low: float, high: float) -> float:
    """A threshold that `low` is at most and `high` is above."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low
