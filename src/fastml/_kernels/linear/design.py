"""The rows of a linear model, dense or sparse, behind the few operations that its solvers need. Sums are float64."""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import as_csr
from fastml._kernels.primitives.metrics import LANES, doubles, last_doubles, total_steps
from fastml._kernels.primitives.scattering import scatter_add
from fastml._kernels.primitives.tile import Products
from fastml._runtime.compile import inlined, kernel_protocol
from fastml._runtime.launch import claim, count_blocks, join, parallel

ROWS_PER_BLOCK = 64
PREFETCHED_ENTRIES, CACHED_ENTRIES = 128, 100_000


@kernel_protocol
class Design:
    def dot_row(self, i: int, weights: np.ndarray) -> float:
        """The product of row i with the first of the weights."""
        raise NotImplementedError

    def add_row(self, i: int, factor: float, squared: bool, totals: np.ndarray) -> None:
        """Add a multiple of row i, or of its squares, to the totals, which have LANES to spare."""

    def square_row(self, i: int) -> float:
        raise NotImplementedError

    def prefetch_row(self, i: int) -> None:
        """Start to fetch a short row."""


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


class SparseDesign(
    Design, NamedTuple("SparseDesign", [("values", np.ndarray), ("columns", np.ndarray), ("starts", np.ndarray)])
):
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

    def prefetch_row(self, i: int) -> None:
        if len(self.values) < CACHED_ENTRIES:
            return
        values, columns = _entries(self, i)
        for at in range(0, min(len(values), PREFETCHED_ENTRIES), LANES):
            simd.prefetch(values, at)
            simd.prefetch(columns, at)


@inlined
def _entries(design: SparseDesign, i: int) -> tuple[np.ndarray, np.ndarray]:
    start, stop = design.starts[np.uintp(i)], design.starts[np.uintp(i + 1)]
    return design.values[start:stop], design.columns[start:stop]


def as_design(X: Rows) -> Any:
    return DenseDesign(X) if type(X) is np.ndarray else SparseDesign(*as_csr(X))


def row_nanoseconds(X: Rows) -> float:
    """A guess at the time of one operation on a row."""
    return 3 + X.size / X.shape[0] * (0.1 if type(X) is np.ndarray else 0.8)


@parallel
def _fill_scores(
    team: np.ndarray, design: Design, weights: np.ndarray, intercepts: np.ndarray, out: np.ndarray
) -> None:
    join(team)
    for block in claim(team):
        for i in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(out))):
            for output in range(len(weights)):
                out[i, output] = design.dot_row(i, weights[output]) + intercepts[output]


def linear_scores(X: Rows, weights: Rows, intercepts: np.ndarray) -> np.ndarray:
    """`X @ weights.T + intercepts`. Dense weights are float64, as the intercepts are."""
    if type(weights) is not np.ndarray:
        products = X @ weights.T
        return (products if type(X) is np.ndarray else products.toarray()) + intercepts
    out = np.empty((X.shape[0], len(weights)))
    _fill_scores(
        count_blocks(len(out), ROWS_PER_BLOCK), out.size * row_nanoseconds(X), as_design(X), weights, intercepts, out
    )
    return out
