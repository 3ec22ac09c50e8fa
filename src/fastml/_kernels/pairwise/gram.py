"""Kernel functions between rows and points, a tile at a time: dense, sparse, or looked up in a given matrix."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Csr, next_entries
from fastml._kernels.primitives.exponential import exp2, tanh
from fastml._kernels.primitives.metrics import Euclidean
from fastml._kernels.primitives.panels import fill_panel
from fastml._kernels.primitives.tile import ROWS, WIDTH, Products, single_row_tile, tile
from fastml._runtime.compile import inlined, kernel_protocol, outlined

RBF_BY_DIFFERENCES, RBF_BY_PRODUCTS, POLYNOMIAL, SIGMOID, PLAIN = range(5)
SUM_LANES = min(16, WIDTH)
TABLE_LANES = 8  # at least ROWS


class Formula(NamedTuple):
    """What turns a tile's totals into kernel values."""

    kind: int
    factor: float
    offset: float  # coef0; for the RBF, the least power of two that is wanted
    degree: int


@kernel_protocol
class Gram:
    """Rows and points. Each is a named tuple that has at least `formula`, `row_squares` and `point_squares`.

    A panel stands for WIDTH points. Its last line holds their squared lengths.
    """

    formula: Formula
    row_squares: np.ndarray
    point_squares: np.ndarray

    def fill_features(self, point_ids: np.ndarray, features: np.ndarray) -> None:
        """Write all but the last line of the panel of these points."""

    def fill_totals(
        self,
        ids: np.ndarray,
        first: int,
        point_ids: np.ndarray,
        features: np.ndarray,
        table: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Overwrite `out`, (ROWS, WIDTH), for the rows `ids[first:]`. `table` is zero, before and after."""


class _DenseFields(NamedTuple):
    formula: Formula
    row_squares: np.ndarray
    point_squares: np.ndarray
    rows: np.ndarray
    points: np.ndarray


class DenseGram(Gram, _DenseFields):
    def fill_features(self, point_ids: np.ndarray, features: np.ndarray) -> None:
        fill_panel(self.points, point_ids, 0, features)

    def fill_totals(
        self,
        ids: np.ndarray,
        first: int,
        point_ids: np.ndarray,
        features: np.ndarray,
        table: np.ndarray,
        out: np.ndarray,
    ) -> None:
        if self.formula.kind == RBF_BY_DIFFERENCES:
            if first + 1 < len(ids):
                tile(Euclidean(True), self.rows, ids, first, features, out)
            else:
                single_row_tile(Euclidean(True), self.rows, ids, first, features, out)
        elif first + 1 < len(ids):
            tile(Products(), self.rows, ids, first, features, out)
        else:
            single_row_tile(Products(), self.rows, ids, first, features, out)


class _SparseFields(NamedTuple):
    formula: Formula
    row_squares: np.ndarray
    point_squares: np.ndarray
    rows: Csr
    points: Csr
    whole_rows: Csr  # with their own columns, for differences
    whole_points: Csr


@outlined
def _squared_difference(X: Csr, i: int, Y: Csr, j: int) -> float:
    a, b, total = X.starts[i], Y.starts[j], 0.0
    while a < X.starts[i + 1] or b < Y.starts[j + 1]:
        from_x, from_y = next_entries(X, a, X.starts[i + 1], Y, b, Y.starts[j + 1])
        total += ((X.values[a] if from_x else 0.0) - (Y.values[b] if from_y else 0.0)) ** 2
        a, b = a + from_x, b + from_y
    return total


class SparseGram(Gram, _SparseFields):
    """The rows are spread over the lanes of `table`, (n_columns, TABLE_LANES), in which each point looks up its own."""

    def fill_totals(
        self,
        ids: np.ndarray,
        first: int,
        point_ids: np.ndarray,
        features: np.ndarray,
        table: np.ndarray,
        out: np.ndarray,
    ) -> None:
        rows, points, some = self.rows, self.points, ids[first : first + ROWS]
        for r in range(len(some)):
            for at in range(np.uintp(rows.starts[some[r]]), np.uintp(rows.starts[some[r] + 1])):
                table[np.uint32(rows.columns[at]), r] += rows.values[at]
        products = simd.stack_array(np.float64, WIDTH, TABLE_LANES)
        for lane in range(WIDTH):
            total, point = simd.splat(0, np.float64, TABLE_LANES), np.uint32(point_ids[lane])
            for at in range(np.uintp(points.starts[point]), np.uintp(points.starts[point + 1])):
                total += simd.load(table, (points.columns[at], 0), TABLE_LANES) * points.values[at]
            simd.store(products, (lane, 0), total)
        for r in range(len(some)):
            for lane in range(WIDTH):
                out[r, lane] = products[lane, r]
            for lane in range(WIDTH if self.formula.kind == RBF_BY_DIFFERENCES else 0):
                lengths = self.row_squares[some[r]] + self.point_squares[point_ids[lane]]
                out[r, lane] = lengths - 2 * out[r, lane]
                if not out[r, lane] > lengths / 512:
                    out[r, lane] = _squared_difference(self.whole_rows, some[r], self.whole_points, point_ids[lane])
            for at in range(np.uintp(rows.starts[some[r]]), np.uintp(rows.starts[some[r] + 1])):
                table[np.uint32(rows.columns[at]), r] = 0


class _GivenFields(NamedTuple):
    formula: Formula
    row_squares: np.ndarray
    point_squares: np.ndarray
    rows: np.ndarray


class GivenGram(Gram, _GivenFields):
    """Each row holds its values for all the points."""

    def fill_totals(
        self,
        ids: np.ndarray,
        first: int,
        point_ids: np.ndarray,
        features: np.ndarray,
        table: np.ndarray,
        out: np.ndarray,
    ) -> None:
        for r in range(min(ROWS, len(ids) - first)):
            row = self.rows[ids[first + r]]
            for lane in range(WIDTH):
                out[r, lane] = row[np.uint32(point_ids[lane])]


@inlined
def pack_points(gram: Gram, point_ids: np.ndarray, panel: np.ndarray) -> None:
    """Overwrite the panel with the first WIDTH of these points."""
    gram.fill_features(point_ids, panel[:-1])
    for lane in range(WIDTH):
        panel[-1, lane] = gram.point_squares[point_ids[lane]]


@inlined
def fill_values(
    gram: Gram,
    ids: np.ndarray,
    first: int,
    point_ids: np.ndarray,
    panel: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write the kernel values between up to ROWS of the rows `ids[first:]` and a panel. Return how many rows."""
    last = len(panel) - 1
    gram.fill_totals(ids, first, point_ids, panel[:last], table, out)
    (kind, factor, offset, degree), n = gram.formula, min(ROWS, len(ids) - first)
    if kind == RBF_BY_PRODUCTS:
        for r in range(n):
            lengths = simd.load(panel, (last, 0), WIDTH) + gram.row_squares[ids[first + r]]
            simd.store(out, (r, 0), simd.maximum(0, simd.multiply_add(simd.load(out, (r, 0), WIDTH), -2, lengths)))
    if kind <= RBF_BY_PRODUCTS:
        for r in range(n):  # NaN, from lengths that overflow, gives the least value
            simd.store(out, (r, 0), exp2(simd.maximum(simd.load(out, (r, 0), WIDTH) * factor, offset)))
    elif kind == POLYNOMIAL:
        for r in range(n):
            base, power, left = simd.load(out, (r, 0), WIDTH) * factor + offset, simd.splat(1, out.dtype, WIDTH), degree
            while left:
                if left & 1:
                    power *= base
                base, left = base * base, left >> 1
            simd.store(out, (r, 0), power)
    elif kind == SIGMOID:
        for r in range(n):
            simd.store(out, (r, 0), tanh(simd.load(out, (r, 0), WIDTH) * factor + offset))
    return n


@inlined
def add_kernel_sums(
    gram: Gram,
    ids: np.ndarray,
    point_ids: np.ndarray,
    panel: np.ndarray,
    coefs: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add these rows' values at a panel, times each line of `coefs`, to `sums`: (rows, lines, SUM_LANES) float64."""
    values = simd.stack_array(panel.dtype, ROWS, WIDTH)
    for first in range(0, len(ids), ROWS):
        for r in range(fill_values(gram, ids, first, point_ids, panel, table, values)):
            found = simd.load(values, (r, 0), WIDTH)
            for line in range(len(coefs)):
                total, at = (
                    simd.folded_products(found, simd.load(coefs, (line, 0), WIDTH), SUM_LANES),
                    (first + r, line, 0),
                )
                simd.store(sums, at, simd.load(sums, at, SUM_LANES) + simd.convert(total, np.float64))
