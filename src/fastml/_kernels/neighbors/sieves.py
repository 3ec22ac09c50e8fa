"""The two forms in which the tile compares queries with points, each with the bound on its error."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import Grid, encode, fit_grid
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.metrics import Metric
from fastml._kernels.primitives.panels import pack_panels
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import WIDTH
from fastml._runtime.compile import kernel_protocol

CODES_FROM_ROWS, CODES_FROM_FEATURES = 1024, 8
_INT32_MAX = 2**31 - 1


@kernel_protocol
class Sieve(Protocol):
    """It also has the tile's `rows` and `panels`, and `shut`, a threshold that nothing passes."""

    def scores(self, totals: Vec, left: int) -> Vec:
        """The scores for the tile's totals on the panel whose first point is `left`."""

    def threshold(self, row: int, reach: float) -> float:
        """The largest score of a point whose exact total of steps from this row is within reach."""

    def widened(self, row: int, score: float) -> float:
        """A guess at the threshold for points as near as one with this score."""


class FloatSieve(NamedTuple):
    rows: np.ndarray
    panels: np.ndarray
    shut: float
    error: float
    underflow: float

    def scores(self, totals: Vec, left: int) -> Vec:
        return totals

    def threshold(self, row: int, reach: float) -> float:
        return reach * (1 + self.error) + self.underflow

    def widened(self, row: int, score: float) -> float:
        return self.threshold(row, score * 1.001)


class CodeSieve(NamedTuple):
    """The score is `|y|^2 / 2 - x . y`, rounded down, on the codes."""

    rows: np.ndarray
    panels: np.ndarray
    shut: float
    squares: np.ndarray
    errors: np.ndarray
    half_squares: np.ndarray
    scale: float
    error: float  # the largest among the points

    def scores(self, totals: Vec, left: int) -> Vec:
        return simd.load(self.half_squares, left, WIDTH) - totals

    def threshold(self, row: int, reach: float) -> float:
        apart = math.sqrt(reach) * self.scale + self.errors[row] + self.error
        return min(0.5 * (apart * apart - self.squares[row]) + 1, _INT32_MAX)

    def widened(self, row: int, score: float) -> float:
        apart = math.sqrt(max(2 * score + self.squares[row], 0.0)) + 0.6 * (self.errors[row] + self.error)
        return self.threshold(row, (apart / self.scale) ** 2)


class CodedPoints(NamedTuple):
    grid: Grid
    panels: np.ndarray
    half_squares: np.ndarray
    error: float

    def sieve(self, rows: np.ndarray) -> CodeSieve:
        words, *measures = encode(rows, self.grid)
        return CodeSieve(words, self.panels, float(-_INT32_MAX), *measures, self.half_squares, self.grid.scale, self.error)


def code_points(metric: Metric, X: np.ndarray) -> CodedPoints | None:
    """The points as codes, if the metric allows that and it pays."""
    if metric.step != "square" or len(X) < CODES_FROM_ROWS or X.shape[1] < CODES_FROM_FEATURES:
        return None
    rows = embed(metric, X)
    if (grid := fit_grid(rows)) is None:
        return None
    codes = encode(rows, grid)
    return CodedPoints(grid, pack_panels(codes.words), codes.squares >> 1, float(codes.errors.max()))
