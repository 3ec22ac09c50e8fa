"""What the search for a split asks of a criterion.

A node's cost is its weight times its impurity, summed over the outputs. A cut's gain is the node's cost less that of
the two sides. A line is scanned in chunks, which a criterion sees through a `sheet` of a few rows by CHUNK places.
"""

from typing import NamedTuple, Protocol

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import ROW
from fastml._kernels.primitives.simd import Vec, unsigned
from fastml._runtime.compile import inlined, kernel_protocol

LANES, CHUNK = 8, 64
MOST_SUBSET_GROUPS = 8
# The rows of a sheet. Each place stands for an entry, and for the cut after it. A level is what a side would predict.
LEFT_WEIGHT, GAIN, LEFT_LEVEL, RIGHT_LEVEL, SHEET_ROWS = range(5)
SOME_LANE = 2**LANES - 1


class Part(NamedTuple):
    """The rows whose best split is sought: a range of every line."""

    start: int
    stop: int
    weight: float
    cost: float
    summary: np.ndarray
    slack: float  # gains that differ by less are equal
    thread: int


class Chunk(NamedTuple):
    start: int  # in the line being scanned
    n_before: int  # how many entries the scan has passed
    size: int
    cuts: int  # a bit for each place whose gain is wanted


class Trend(NamedTuple):
    """Unless the direction is 0: the right side's level less the left's has that sign, and both lie within bounds."""

    direction: int
    low: float
    high: float


@kernel_protocol
class Criterion(Protocol):
    @property
    def weights(self) -> np.ndarray:
        """Of the rows; empty for ones."""

    def summarise_rows(
        self, lines: np.ndarray, number: int, start: int, stop: int, summary: np.ndarray, thread: int
    ) -> tuple[float, float, bool]:
        """Fill the summary of this range of line `number`. Return its weight, its cost and whether it is pure."""

    def tie_slack(self, weight: float, cost: float) -> float:
        """A bound on the rounding of a gain."""

    def level_of(self, summary: np.ndarray, weight: float) -> float:
        """The prediction that a monotonic constraint applies to."""

    def rewind(self, part: Part, lines: np.ndarray, line: np.ndarray, start: int) -> None:
        """Prepare to scan the part's rows in the order that they have from `line[start]`."""

    def skip(self, part: Part, line: np.ndarray, start: int, stop: int) -> None:
        """After `rewind`, move all the part's rows to the left side but these."""

    def fill_gains(self, part: Part, line: np.ndarray, chunk: Chunk, sheet: np.ndarray, trend: Trend | None) -> None:
        """Move the chunk's rows to the left side.

        Where a vector has a cut, fill its left weights and its gains; for a trend, its levels.
        """

    def count_keys(self) -> int:
        """How many ways there are to order categories."""

    def has_key(self, part: Part, key: int) -> bool:
        """Whether this way is worth trying."""

    def sort_key(self, row: int, key: int) -> float:
        """A category is placed by its rows' mean of this."""

    def is_additive(self) -> bool:
        """Whether gains follow from sums over rows, so that `skip` and the next two methods work."""

    def add_to_tally(self, part: Part, row: int, tally: np.ndarray) -> None:
        """Add a row to one group's sums, which are as many as a summary's values."""

    def subset_gains(self, part: Part, tallies: np.ndarray, masks: Vec, left_weights: Vec) -> Vec:
        """The gain of sending left the groups whose bits are in each mask."""


@inlined
def weight_of(weights: np.ndarray, row: int) -> float:
    return weights[row] if len(weights) else weights.dtype.type(1)


@inlined
def rows_at(line: np.ndarray, at: int, count: int) -> Vec:
    """The rows of LANES entries; the first again after `count` of them."""
    return simd.select(simd.first_lanes(count, LANES), simd.load(line, at, LANES), line[unsigned(at)]) & ROW


@inlined
def weights_at(weights: np.ndarray, rows: Vec, count: int) -> Vec:
    """Their weights as float64; zero after `count` of them."""
    some = simd.convert(simd.gather(weights, rows), np.float64) if len(weights) else simd.splat(1, np.float64, LANES)
    return simd.select(simd.first_lanes(count, LANES), some, 0)


@inlined
def running_weights(weights: np.ndarray, some: Vec, count: int) -> Vec:
    """The running sum of `weights_at`."""
    if len(weights):
        return simd.running_sum(some)
    return simd.minimum(simd.convert(simd.lane_numbers(LANES) + 1, np.float64), count)


@inlined
def right_weights(part: Part, left_weights: Vec) -> Vec:
    """Never zero, even where the rows on the right are too light to show in the total."""
    return simd.maximum(part.weight - left_weights, part.weight * 2.0**-50)


@inlined
def subset_sums(sums: np.ndarray, masks: Vec) -> Vec:
    """For each mask, the total of the groups whose bits it has."""
    totals = simd.splat(0, np.float64, LANES)
    for group in range(len(sums)):
        totals += simd.select((masks & (1 << group)) != 0, simd.splat(sums[group], np.float64, LANES), 0)
    return totals
