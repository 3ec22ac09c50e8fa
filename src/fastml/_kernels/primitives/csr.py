"""Sparse rows in kernels: made from a mask; exact distances between two; estimates to many by an inverted index."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import Cosine, Manhattan, Metric, unit_scale
from fastml._runtime.compile import inlined, kernel, outlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch

Sparse = Any  # a SciPy CSR array with sorted, distinct int32 indices
CELLS = 64


class Csr(NamedTuple):
    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray


def as_csr(matrix: Sparse) -> Csr:
    return Csr(matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64, copy=False))


@parallel
def _find_disorder(
    team: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int, size: int, out: np.ndarray
) -> None:
    """Every fall or repeat among a block's columns must be at the start of a row."""
    join(team)
    for block in claim(team):
        some, n_wrong = starts[block * size : (block + 1) * size + 1], 0
        for row in range(len(some) - 1):
            n_wrong |= (some[row] > some[row + 1]) | (some[row] < 0) | (some[row + 1] > len(columns))
        if not n_wrong and some[0] < some[-1]:
            own = columns[some[0] : some[-1]]
            later, n_falls, is_outside = own[1:], 0, not 0 <= own[0] < width
            for at in range(len(later)):
                n_falls += later[at] <= own[at]
                is_outside |= (later[at] < 0) | (later[at] >= width)
            for row in range(1, len(some) - 1):
                if some[0] < some[row] < some[row + 1]:
                    n_falls -= columns[np.uintp(some[row])] <= columns[np.uintp(some[row] - 1)]
            n_wrong = n_falls + is_outside
        if n_wrong:
            out[0] = True


def is_canonical(matrix: Sparse) -> bool:
    """Whether a CSR matrix is sound, with int32 columns that rise within each row, and arrays that kernels can take."""
    (n, width), columns, starts = matrix.shape, matrix.indices, matrix.indptr
    if not (
        all(
            type(part) is np.ndarray and part.ndim == 1 and part.flags.carray for part in (matrix.data, columns, starts)
        )
        and columns.dtype == starts.dtype == np.int32
        and (len(starts), starts[0], starts[-1], len(matrix.data)) == (n + 1, 0, len(columns), len(columns))
    ):
        return False
    is_wrong, size = np.zeros(1, bool), 2**14 * n // (len(columns) + n) + 1
    _find_disorder(count_blocks(n, size), 0.3 * len(columns) + 2 * n, columns, starts, width, size, is_wrong)
    return not is_wrong[0]


def with_values(matrix: Sparse, values: np.ndarray) -> Sparse:
    """A CSR array that shares the matrix's pattern, which is not checked again."""
    other = csr_array.__new__(csr_array)
    vars(other).update(vars(matrix), data=values)
    return other


class Expanded(NamedTuple):
    """Rows whose total of steps to one another is `terms[i] + terms[j]`, less a sum over shared columns."""

    original: Csr
    embedded: Csr  # float64; unit rows for the cosine
    terms: np.ndarray
    absolute: bool
    longest: int


@kernel
def _fill_terms(rows: Csr, absolute: bool, unit: bool, terms: np.ndarray) -> int:
    """Set each row's sum of sizes or squares; with `unit`, normalise it in place. Return the longest row's length."""
    longest = 0
    for i in range(len(terms)):
        values = rows.values[rows.starts[i] : rows.starts[i + 1]]
        longest = max(longest, len(values))
        largest = total = 0.0
        if unit:
            for value in values:
                largest = max(largest, abs(value))
        scale = unit_scale(largest) if unit else 1.0
        for value in values:
            total += abs(value) if absolute else (value * scale) ** 2
        terms[i] = 1.0 if unit else total
        if unit and total > 0:
            shrink = 1 / np.sqrt(total)
            for at in range(len(values)):
                values[at] = values[at] * scale * shrink
    return longest


def expand(metric: Metric, matrix: Sparse) -> Expanded:
    original, unit, absolute = as_csr(matrix), isinstance(metric, Cosine), isinstance(metric, Manhattan)
    embedded = original._replace(values=original.values.astype(np.float64, copy=unit))
    terms = np.empty(matrix.shape[0])
    return Expanded(original, embedded, terms, absolute, _fill_terms(embedded, absolute, unit, terms))


def invert(rows: Expanded, n_features: int) -> Csr:
    """The inverted index: for each column, the embedded rows that have it."""
    return as_csr(csr_array(tuple(rows.embedded), shape=(len(rows.terms), n_features)).tocsc())


@inlined
def estimate_totals(rows: Expanded, i: int, others: Expanded, inverted: Csr, totals: np.ndarray) -> None:
    """Overwrite `totals` with the total of steps from row i to each of `others`, up to cancellation."""
    for j in range(len(others.terms)):
        totals[j] = rows.terms[i] + others.terms[j]
    for at in range(rows.embedded.starts[i], rows.embedded.starts[i + 1]):
        x, column = rows.embedded.values[at], rows.embedded.columns[at]
        start, stop = inverted.starts[column], inverted.starts[column + 1]
        ys, js = inverted.values[start:stop], inverted.columns[start:stop]
        for m in range(len(ys)):
            y = ys[m]
            totals[np.uint32(js[m])] -= abs(x) + abs(y) - abs(x - y) if rows.absolute else 2 * x * y


def pair_scratch(rows: Expanded, others: Expanded) -> np.ndarray:
    """Each thread's scratch space for `sparse_distance`."""
    return scratch((2, rows.longest + others.longest + 16), np.float64)


@inlined
def next_entries(X: Csr, a: int, a_stop: int, Y: Csr, b: int, b_stop: int) -> tuple[bool, bool]:
    """In a walk along two rows, whether each has an entry in the next column that either has."""
    from_x = b == b_stop or (a < a_stop and X.columns[a] <= Y.columns[b])
    return from_x, a == a_stop or (b < b_stop and Y.columns[b] <= X.columns[a])


@outlined
def sparse_distance(metric: Metric, X: Csr, i: int, Y: Csr, j: int, pair: np.ndarray) -> float:
    """The exact distance: both rows are laid out in `pair` over the columns that either has."""
    a, a_stop, b, b_stop = X.starts[i], X.starts[i + 1], Y.starts[j], Y.starts[j + 1]
    n = 0
    while a < a_stop or b < b_stop:
        from_x, from_y = next_entries(X, a, a_stop, Y, b, b_stop)
        pair[0, n] = X.values[a] if from_x else 0.0
        pair[1, n] = Y.values[b] if from_y else 0.0
        a, b, n = a + from_x, b + from_y, n + 1
    return metric.distance(pair[0][:n], pair[1][:n])


def estimate_nanoseconds(rows: Expanded, others: Expanded, inverted: Csr) -> float:
    """A guess at the time that `estimate_totals` takes for all the rows."""
    columns = rows.embedded.columns
    shared = (inverted.starts[1:][columns] - inverted.starts[columns]).sum()
    return float(shared + len(rows.terms) * len(others.terms))


@parallel
def _pack_cells(team: np.ndarray, cells: np.ndarray, size: int, words: np.ndarray, counts: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for row in range(block * size, min((block + 1) * size, len(cells))):
            line, n = cells[row], 0
            for word in range(words.shape[1]):
                at = word * CELLS
                some = simd.load(line, at, CELLS) if at + CELLS <= len(line) else simd.load_rest(line, at, CELLS)
                words[row, word] = found = simd.bits(some != 0)
                n += simd.count_bits(found)
            counts[row] = n


@parallel
def _list_bits(team: np.ndarray, words: np.ndarray, size: int, starts: np.ndarray, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for row in range(block * size, min((block + 1) * size, len(words))):
            n = starts[row]
            for first in range(0, words.shape[1], CELLS):
                used = simd.bits(simd.load_rest(words[row], first, CELLS) != 0)
                while used:
                    word, used = first + simd.lowest_bit(used), used & (used - 1)
                    n = simd.append_bits(words[row, np.uintp(word)], word * CELLS, out, n)


def true_cells(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns in which each row of a contiguous boolean matrix is true, and where each row's start."""
    (n, width), size = matrix.shape, 2**16 // matrix.shape[1] + 1
    words, starts = np.empty((n, count_blocks(width, CELLS)), np.int64), np.zeros(n + 1, np.int64)
    _pack_cells(count_blocks(n, size), 0.05 * matrix.size, matrix.view(np.int8), size, words, starts[1:])
    out = np.empty(np.cumsum(starts, out=starts)[-1], np.int32)
    _list_bits(count_blocks(n, size), words.size + len(out), words, size, starts, out)
    return out, starts
