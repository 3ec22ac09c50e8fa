"""The two forms in which the tile compares queries with points, each with the bound on its error."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import Grid, centred_sample, encode, fit_grid
from fastml._kernels.primitives.embedding import embed
from fastml._kernels.primitives.metrics import Metric
from fastml._kernels.primitives.panels import pack_panels
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import WIDTH
from fastml._runtime.compile import kernel_protocol

CODES_FROM_ROWS, CODES_FROM_FEATURES = 1024, 8
HEADROOM = 2  # for queries that lie farther out than the points
QUIET_SHARE, UNSEEN_MARGIN = 1e-3, 20
_INT32_MAX = 2**31 - 1


@kernel_protocol
class Sieve(Protocol):
    """It also has the tile's `rows` and `panels`, and `shut`, a threshold that nothing passes."""

    def start_scores(self, left: int) -> Vec:
        """The tile's `starts` for the panel whose first point is `left`, with which its totals are the scores."""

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

    def start_scores(self, left: int) -> Vec:
        return simd.splat(0, self.panels.dtype, WIDTH)

    def threshold(self, row: int, reach: float) -> float:
        return reach * (1 + self.error) + self.underflow

    def widened(self, row: int, score: float) -> float:
        return self.threshold(row, score * 1.001)


class CodeSieve(NamedTuple):
    """The score is `|y|^2 / 2 - x . y`, rounded down, on the codes. The rows hold `-x`."""

    rows: np.ndarray
    panels: np.ndarray
    shut: float
    squares: np.ndarray
    errors: np.ndarray
    half_squares: np.ndarray
    scale: float
    error: float  # the largest among the points
    unseen: float  # about the most that the columns left out add to a squared distance

    def start_scores(self, left: int) -> Vec:
        return simd.load(self.half_squares, left, WIDTH)

    def threshold(self, row: int, reach: float) -> float:
        apart = math.sqrt(reach) * self.scale + self.errors[row] + self.error
        return min(0.5 * (apart * apart - self.squares[row]) + 1, _INT32_MAX)

    def widened(self, row: int, score: float) -> float:
        apart = math.sqrt(max(2 * score + self.squares[row], 0.0)) + 0.6 * (self.errors[row] + self.error)
        return self.threshold(row, (apart / self.scale) ** 2 + self.unseen)


class CodedPoints(NamedTuple):
    grid: Grid
    panels: np.ndarray
    half_squares: np.ndarray
    error: float
    unseen: float

    def sieve(self, rows: np.ndarray) -> CodeSieve:
        centre, scale, columns = self.grid
        words, squares, errors = encode(rows, Grid(centre, -scale, columns))
        shut = -1.0 * _INT32_MAX
        return CodeSieve(words, self.panels, shut, squares, errors, self.half_squares, scale, self.error, self.unseen)


def _without_quiet_columns(grid: Grid, rows: np.ndarray) -> tuple[Grid, float]:
    """Leave out the columns that hardly vary, such as an image's border, if they are many: a lower bound still holds.

    Also return the sieve's `unseen`.
    """
    spreads = np.square(np.clip(centred_sample(rows, grid.centre), -1e18, 1e18)).mean(axis=0, dtype=np.float64)
    order = np.argsort(spreads)
    quiet = np.cumsum(spreads[order])
    n_quiet = int(quiet.searchsorted(QUIET_SHARE * quiet[-1]))
    if n_quiet < max(16, len(order) / 8):
        return grid, 0.0
    columns = np.sort(order[n_quiet:]).astype(np.int32)
    return Grid(grid.centre[columns], grid.scale, columns), UNSEEN_MARGIN * QUIET_SHARE * float(quiet[-1])


def code_points(metric: Metric, X: np.ndarray) -> CodedPoints | None:
    """The points as codes, if the metric allows that and it pays."""
    if metric.step != "square" or len(X) < CODES_FROM_ROWS or X.shape[1] < CODES_FROM_FEATURES:
        return None
    rows = embed(metric, X)
    if (grid := fit_grid(rows)) is None:
        return None
    grid, unseen = _without_quiet_columns(grid._replace(scale=grid.scale / HEADROOM), rows)
    codes = encode(rows, grid, to_pack=True)
    return CodedPoints(
        grid, pack_panels(codes.words, in_place=True), codes.squares >> 1, float(codes.errors.max()), unseen
    )
