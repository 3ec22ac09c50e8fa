"""The rows of a linear model, dense or sparse, behind the few operations that its solvers need. Sums are float64."""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import as_csr
from fastml._kernels.primitives.metrics import LANES, doubles, last_doubles, total_steps
from fastml._kernels.primitives.multiply import aim, multiply, multiply_transposed
from fastml._kernels.primitives.scattering import scatter_add
from fastml._kernels.primitives.tile import Products
from fastml._runtime.compile import inlined, kernel_protocol

WIDE = 16
MOST_PARTS, MOST_PART_NANOSECONDS = 64, 3e8
PREFETCHED_ENTRIES, CACHED_ENTRIES = 128, 100_000


@kernel_protocol
class Design:
    def dot_row(self, i: int, weights: np.ndarray) -> float:
        """The product of row i with the first of the weights."""
        raise NotImplementedError

    def dot_short_row(self, i: int, weights: np.ndarray) -> float:
        """The same, for where sparse rows have a few entries each."""
        return self.dot_row(i, weights)

    def add_row(self, i: int, factor: float, squared: bool, totals: np.ndarray) -> None:
        """Add a multiple of row i, or of its squares, to the totals, which have LANES to spare."""

    def square_row(self, i: int) -> float:
        raise NotImplementedError

    def aim_at(self, first: int, n_rows: int, ahead: np.ndarray) -> None:
        """`aim`, if the rows are dense."""

    def lowest(self, first: int, stop: int) -> float:
        """The least of zero and the values of these rows."""
        raise NotImplementedError

    def prefetch_row(self, i: int) -> None:
        """Start to fetch a short row."""

    def dot_rows(self, first: int, centre: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
        """`dot_row` for the rows from `first`. Dense ones lose the centre, which is padded as the weights are."""

    def add_rows(self, first: int, centre: np.ndarray, factors: np.ndarray, squared: bool, totals: np.ndarray) -> None:
        """`add_row`, likewise."""

    def fill_rows(self, ids: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
        """Write these rows, less the centre, to `out`. Both have one dtype, and go on to a multiple of LANES."""

    def multiply_rows(
        self, first: int, room: np.ndarray, weights: np.ndarray, start: Any, out: np.ndarray, ahead: Any
    ) -> None:
        """Set `out` to `start` plus the product of the rows from `first` with `weights`, (n_features, n_outputs).

        Dense rows are read from `room`, as in `add_multiples`.
        """

    def add_multiples(self, first: int, room: np.ndarray, factors: np.ndarray, totals: np.ndarray, ahead: Any) -> None:
        """Add `rows.T @ factors` to the flat totals: transposed for dense rows, since those then fill the lanes."""

    def add_entries(self, i: int, left: int, right: int, factors: np.ndarray, totals: np.ndarray) -> None:
        """For each entry of a sparse row, from `left` to `right`, add a multiple to its column's row of totals."""


class DenseDesign(Design, NamedTuple("DenseDesign", [("rows", np.ndarray)])):
    def dot_row(self, i: int, weights: np.ndarray) -> float:
        x, f = self.rows[np.uintp(i)], 0
        even = odd = simd.splat(0, np.float64, LANES)
        while f + 2 * LANES <= len(x):
            even += doubles(x, f) * doubles(weights, f)
            odd += doubles(x, f + LANES) * doubles(weights, f + LANES)
            f += 2 * LANES
        while f < len(x):
            even += last_doubles(x, f) * last_doubles(weights, f)
            f += LANES
        return simd.lane_sum(even + odd)

    def add_row(self, i: int, factor: float, squared: bool, totals: np.ndarray) -> None:
        x = self.rows[np.uintp(i)]
        for f in range(0, len(x), LANES):
            values = doubles(x, f) if f + LANES <= len(x) else last_doubles(x, f)
            simd.store(totals, f, simd.multiply_add(values * values if squared else values, factor, doubles(totals, f)))

    def square_row(self, i: int) -> float:
        return self.dot_row(i, self.rows[i])

    def aim_at(self, first: int, n_rows: int, ahead: np.ndarray) -> None:
        aim(ahead, self.rows, first, n_rows)

    def lowest(self, first: int, stop: int) -> float:
        return _lowest(self.rows[first:stop].reshape((stop - first) * self.rows.shape[1]))

    def dot_rows(self, first: int, centre: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
        whole, last = (self.rows.shape[1] - 1) & -LANES, len(out) - 1
        for row in range(0, len(out), 2):
            other = min(row + 1, last)
            x, y = self.rows[np.uintp(first + row)], self.rows[np.uintp(first + other)]
            middle, some = doubles(centre, whole), doubles(weights, whole)
            one, two = (last_doubles(x, whole) - middle) * some, (last_doubles(y, whole) - middle) * some
            for f in range(0, whole, LANES):
                middle, some = doubles(centre, f), doubles(weights, f)
                one = simd.multiply_add(doubles(x, f) - middle, some, one)
                two = simd.multiply_add(doubles(y, f) - middle, some, two)
            out[np.uintp(row)], out[np.uintp(other)] = simd.lane_sum(one), simd.lane_sum(two)

    def add_rows(self, first: int, centre: np.ndarray, factors: np.ndarray, squared: bool, totals: np.ndarray) -> None:
        """Meanwhile, as many rows that follow are fetched."""
        n, width = len(factors), self.rows.shape[1]
        flat = self.rows.reshape(self.rows.size)[first * width :]
        ahead = flat[n * width :] if len(flat) >= 2 * n * width else flat
        for f in range(0, width, LANES):
            middle, mask = doubles(centre, f), simd.first_lanes(width - f, LANES)
            even = odd = simd.splat(0, np.float64, LANES)
            for row in range(n):
                simd.prefetch(ahead, f * n + row * min(width - f, LANES))
                values = simd.convert(simd.load_where(flat, row * width + f, mask), np.float64) - middle
                even, odd = odd, simd.multiply_add(values * values if squared else values, factors[row], even)
            simd.store(totals, f, doubles(totals, f) + (even + odd))

    def fill_rows(self, ids: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
        whole = (self.rows.shape[1] - 1) & -LANES
        mask, last = simd.first_lanes(self.rows.shape[1] - whole, LANES), simd.load(centre, whole, LANES)
        for row in range(len(ids)):
            x = self.rows[np.uintp(ids[row])]
            for f in range(0, whole, LANES):
                simd.store(out, (row, f), simd.convert(simd.load(x, f, LANES), out.dtype) - simd.load(centre, f, LANES))
            simd.store(out, (row, whole), simd.convert(simd.load_where(x, whole, mask), out.dtype) - last)

    def multiply_rows(
        self, first: int, room: np.ndarray, weights: np.ndarray, start: Any, out: np.ndarray, ahead: Any
    ) -> None:
        multiply(room, weights, start, out, ahead)

    def add_multiples(self, first: int, room: np.ndarray, factors: np.ndarray, totals: np.ndarray, ahead: Any) -> None:
        sums = totals.reshape(factors.shape[1], self.rows.shape[1])
        multiply_transposed(factors, room[: len(factors)], sums, sums, ahead)


class SparseDesign(
    Design, NamedTuple("SparseDesign", [("values", np.ndarray), ("columns", np.ndarray), ("starts", np.ndarray)])
):
    def dot_short_row(self, i: int, weights: np.ndarray) -> float:
        total = 0.0
        for at in range(np.uintp(self.starts[np.uintp(i)]), np.uintp(self.starts[np.uintp(i + 1)])):
            total += self.values[at] * weights[np.uint32(self.columns[at])]
        return total

    def dot_row(self, i: int, weights: np.ndarray) -> float:
        values, columns = _entries(self, i)
        total = simd.splat(0, np.float64, LANES)
        for at in range(0, len(values), LANES):  # a loop over single entries would be mispredicted more often
            total += last_doubles(values, at) * simd.gather(weights, simd.load_rest(columns, at, LANES))
        return simd.lane_sum(total)

    def add_row(self, i: int, factor: float, squared: bool, totals: np.ndarray) -> None:
        values, columns = _entries(self, i)
        spare = simd.lane_numbers(LANES) + (len(totals) - LANES)
        for at in range(0, len(values), LANES):
            places = simd.select(simd.first_lanes(len(values) - at, LANES), simd.load_rest(columns, at, LANES), spare)
            some = last_doubles(values, at)
            scatter_add(totals, places, (some * some if squared else some) * factor)

    def square_row(self, i: int) -> float:
        values = _entries(self, i)[0]
        return total_steps(Products(), values, values)

    def lowest(self, first: int, stop: int) -> float:
        return _lowest(self.values[self.starts[first] : self.starts[stop]])

    def prefetch_row(self, i: int) -> None:
        if len(self.values) < CACHED_ENTRIES:
            return
        values, columns = _entries(self, i)
        for at in range(0, min(len(values), PREFETCHED_ENTRIES), LANES):
            simd.prefetch(values, at)
            simd.prefetch(columns, at)

    def dot_rows(self, first: int, centre: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
        for row in range(len(out)):
            out[row] = self.dot_row(first + row, weights)

    def add_rows(self, first: int, centre: np.ndarray, factors: np.ndarray, squared: bool, totals: np.ndarray) -> None:
        for row in range(len(factors)):
            self.add_row(first + row, factors[row], squared, totals)

    def fill_rows(self, ids: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
        for row in range(len(ids)):
            for f in range(0, len(centre), LANES):
                simd.store(out, (row, f), 0 - simd.load(centre, f, LANES))
            values, columns = _entries(self, ids[row])
            for at in range(len(values)):
                out[row, np.uint32(columns[at])] += values[at]

    def multiply_rows(
        self, first: int, room: np.ndarray, weights: np.ndarray, start: Any, out: np.ndarray, ahead: Any
    ) -> None:
        flat, width, n = weights.reshape(weights.size), weights.shape[1], out.shape[1]
        for row in range(len(out)):
            values, columns = _entries(self, first + row)
            for k in range(0, n, WIDE):
                if n - k <= LANES:
                    total = _add_lines(values, columns, flat[k:], width, simd.first_lanes(n - k, LANES))
                    simd.store_rest(out[row], k, total + simd.load_rest(start, k, LANES))
                else:
                    wide = _add_lines(values, columns, flat[k:], width, simd.first_lanes(n - k, WIDE))
                    simd.store_rest(out[row], k, wide + simd.load_rest(start, k, WIDE))

    def add_multiples(self, first: int, room: np.ndarray, factors: np.ndarray, totals: np.ndarray, ahead: Any) -> None:
        sums = totals.reshape(len(totals) // factors.shape[1], factors.shape[1])
        for row in range(len(factors)):
            self.add_entries(first + row, 0, len(sums), factors[row], sums)

    def add_entries(self, i: int, left: int, right: int, factors: np.ndarray, totals: np.ndarray) -> None:
        values, columns = _entries(self, i)
        for k in range(0, len(factors), LANES):
            some = simd.load_rest(factors, k, LANES)
            for at in range(len(values)):
                if left <= columns[at] < right:
                    line = totals[np.uint32(columns[at])]
                    simd.store_rest(line, k, simd.multiply_add(some, values[at], simd.load_rest(line, k, LANES)))


@inlined
def _entries(design: SparseDesign, i: int) -> tuple[np.ndarray, np.ndarray]:
    start, stop = design.starts[np.uintp(i)], design.starts[np.uintp(i + 1)]
    return design.values[start:stop], design.columns[start:stop]


@inlined
def _add_lines(values: np.ndarray, lines: np.ndarray, flat: np.ndarray, width: int, mask: simd.Vec) -> simd.Vec:
    even = odd = simd.select(mask & ~mask, simd.load_where(flat, 0, mask), 0)
    for at in range(len(values)):
        even, odd = odd, simd.multiply_add(simd.load_where(flat, np.int64(lines[at]) * width, mask), values[at], even)
    return even + odd


@inlined
def _lowest(values: np.ndarray) -> float:
    low = simd.splat(0, values.dtype, 32)
    for at in range(0, len(values), 32):
        low = simd.minimum(simd.load(values, at, 32) if at + 32 <= len(values) else simd.load_rest(values, at, 32), low)
    return simd.lane_min(low)


def as_design(X: Rows) -> Any:
    return DenseDesign(X) if type(X) is np.ndarray else SparseDesign(*as_csr(X))


def row_nanoseconds(X: Rows) -> float:
    """A guess at the time of one operation on a row."""
    return 3 + X.size / X.shape[0] * (0.1 if type(X) is np.ndarray else 0.8)


def count_parts(nanoseconds: float, least: float) -> int:
    """Into how many parts to cut a sum over rows, if a part should take `least` to pay for totals of its own."""
    worthwhile = min(int(nanoseconds / least), MOST_PARTS)
    return max(1 << max(worthwhile.bit_length() - 1, 0), int(nanoseconds / max(MOST_PART_NANOSECONDS, least)))


def padded_centre(centre: np.ndarray, dtype: Any) -> np.ndarray:
    """As `fill_rows` takes it."""
    out = np.zeros(-(-len(centre) // LANES) * LANES, dtype)
    out[: len(centre)] = centre
    return out
