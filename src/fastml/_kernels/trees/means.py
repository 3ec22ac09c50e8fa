"""Criteria whose leaves predict a mean: squared error, Poisson deviance, and two on the share of a second class."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import log2, polynomial
from fastml._kernels.primitives.ranking import row_at
from fastml._kernels.primitives.simd import Vec, signed
from fastml._kernels.trees.criterion import (
    GAIN,
    LANES,
    LEFT_LEVEL,
    LEFT_WEIGHT,
    RIGHT_LEVEL,
    SOME_LANE,
    Chunk,
    Part,
    Trend,
    right_weights,
    rows_at,
    running_weights,
    subset_sums,
    weight_of,
    weights_at,
)
from fastml._runtime.compile import kernel_protocol

# Of ((1 + u) log(1 + u) - u) / u^2, highest first; that form loses its digits for small u.
_SERIES, _SERIES_UP_TO = tuple((-1) ** n / (n * (n - 1)) for n in range(11, 1, -1)), 0.03
_LEAST_SHARE = 2.0**-40  # a side with less of the total count has none, up to rounding


@kernel_protocol
class _Loss:
    def examples_at(self, output: int, rows: Vec, count: int) -> Any:
        """The rows' targets, and their weights as `weights_at` gives them."""

    def deviance(self, offsets: Vec, mean: float) -> Vec:
        """The loss of predicting the mean for values that lie these offsets from it."""

    def side_gains(self, excess: Vec, left: Vec, right: Vec, mean: float, weight: float) -> Vec:
        """The gain of sides with these weights, where the left one's sum is this much above its share."""


class _Fields(NamedTuple):
    targets: np.ndarray  # (n_outputs, n_rows)
    weights: np.ndarray
    sums: np.ndarray  # for each thread: each output's on the left side, and then its weight


class _Means(_Loss, _Fields):
    """A summary has each output's mean, and then what rounding took from each. Sums are relative to both."""

    def examples_at(self, output: int, rows: Vec, count: int) -> tuple[Vec, Vec]:
        return simd.convert(simd.gather(self.targets[output], rows), np.float64), weights_at(self.weights, rows, count)

    def summarise_rows(
        self, lines: np.ndarray, number: int, start: int, stop: int, summary: np.ndarray, thread: int
    ) -> tuple[float, float, bool]:
        line, weight, cost, differs = lines[number], 0.0, 0.0, 0
        for output in range(len(self.targets)):
            targets = self.targets[output]
            mean = np.float64(targets[row_at(line, start)])
            for final in range(2):
                total = sums = losses = simd.splat(0, np.float64, LANES)
                for at in range(start, stop, LANES):
                    rows = rows_at(line, at, stop - at)
                    weights = weights_at(self.weights, rows, stop - at)
                    offsets = simd.convert(simd.gather(targets, rows), np.float64) - mean
                    total, sums = total + weights, sums + weights * offsets
                    if final:
                        losses += weights * self.deviance(offsets, mean)
                    else:
                        differs |= simd.bits(offsets != 0)
                weight = simd.lane_sum(total)
                rest = simd.lane_sum(sums) / weight
                summary[output], summary[len(self.targets) + output] = mean, rest
                mean, cost = mean + rest, cost + simd.lane_sum(losses)
                if not differs:
                    break
        return weight, cost, differs == 0

    def tie_slack(self, weight: float, cost: float) -> float:
        return cost * 2.0**-38

    def level_of(self, summary: np.ndarray, weight: float) -> float:
        return summary[0]

    def rewind(self, part: Part, lines: np.ndarray, line: np.ndarray, start: int) -> None:
        pass

    def skip(self, part: Part, line: np.ndarray, start: int, stop: int) -> None:
        n_outputs = len(self.targets)
        for output in range(n_outputs):
            total = sums = simd.splat(0, np.float64, LANES)
            for at in range(start, stop, LANES):
                targets, weights = self.examples_at(output, rows_at(line, at, stop - at), stop - at)
                total, sums = total + weights, sums + weights * (targets - part.summary[output])
            self.sums[part.thread, output] = part.summary[n_outputs + output] * part.weight - simd.lane_sum(sums)
            self.sums[part.thread, n_outputs] = simd.maximum(part.weight - simd.lane_sum(total), part.weight * 2.0**-50)

    def fill_gains(self, part: Part, line: np.ndarray, chunk: Chunk, sheet: np.ndarray, trend: Trend | None) -> None:
        n_outputs, own = len(self.targets), self.sums[part.thread]
        weight_before = own[n_outputs] if chunk.n_before else 0.0
        for output in range(n_outputs):
            mean, rest = part.summary[output], part.summary[n_outputs + output]
            total, weight = own[output] if chunk.n_before else 0.0, weight_before
            passed = passed_weights = simd.splat(0, np.float64, LANES)
            for at in range(0, chunk.size, LANES):
                targets, weights = self.examples_at(
                    output, rows_at(line, chunk.start + at, chunk.size - at), chunk.size - at
                )
                terms = (targets - mean) * weights
                if not chunk.cuts:
                    passed, passed_weights = passed + terms, passed_weights + weights
                    continue
                terms, left = simd.running_sum(terms), running_weights(self.weights, weights, chunk.size - at)
                sums, total = terms + total, total + simd.last_lane(terms)
                left, weight = left + weight, weight + simd.last_lane(left)
                if chunk.cuts >> at & SOME_LANE:
                    right, excess = right_weights(part, left), sums - left * rest
                    gains = self.side_gains(excess, left, right, mean, part.weight)
                    simd.store(sheet, (GAIN, at), gains + simd.load(sheet, (GAIN, at), LANES) if output else gains)
                    simd.store(sheet, (LEFT_WEIGHT, at), left)
                    if trend is not None and trend.direction:
                        simd.store(sheet, (LEFT_LEVEL, at), mean + excess / left)
                        simd.store(sheet, (RIGHT_LEVEL, at), mean - excess / right)
            own[output] = total if chunk.cuts else total + simd.lane_sum(passed)
            own[n_outputs] = weight if chunk.cuts else weight + simd.lane_sum(passed_weights)

    def count_keys(self) -> int:
        return len(self.targets)

    def has_key(self, part: Part, key: int) -> bool:
        return True

    def sort_key(self, row: int, key: int) -> float:
        return np.float64(self.targets[key, row])

    def is_additive(self) -> bool:
        return True

    def add_to_tally(self, part: Part, row: int, tally: np.ndarray) -> None:
        for output in range(len(self.targets)):
            tally[output] += weight_of(self.weights, row) * (self.targets[output, row] - part.summary[output])

    def subset_gains(self, part: Part, tallies: np.ndarray, masks: Vec, left_weights: Vec) -> Vec:
        gains, right = simd.splat(0, np.float64, LANES), right_weights(part, left_weights)
        for output in range(len(self.targets)):
            excess = subset_sums(tallies[:, output], masks) - left_weights * part.summary[len(self.targets) + output]
            gains += self.side_gains(excess, left_weights, right, part.summary[output], part.weight)
        return gains


class SquaredError(_Means):
    def deviance(self, offsets: Vec, mean: float) -> Vec:
        return offsets * offsets

    def side_gains(self, excess: Vec, left: Vec, right: Vec, mean: float, weight: float) -> Vec:
        return excess * (excess / (left * (right * (1 / weight))))


class TwoClasses(SquaredError):
    """Half of Gini on one output with whole weights. A target is the int16 weight, negative for class 0."""

    def examples_at(self, output: int, rows: Vec, count: int) -> tuple[Vec, Vec]:
        found = simd.select(
            simd.first_lanes(count, LANES), simd.convert(simd.gather(self.targets[0], rows), np.float64), 0
        )
        return simd.select(found > 0, simd.splat(1, np.float64, LANES), 0), simd.absolute(found)

    def summarise_rows(
        self, lines: np.ndarray, number: int, start: int, stop: int, summary: np.ndarray, thread: int
    ) -> tuple[float, float, bool]:
        line, targets, lead, weight = lines[number], self.targets[0], 0, 0
        for at in range(start, stop):
            target = signed(targets[row_at(line, at)])
            lead, weight = lead + target, weight + abs(target)
        summary[0], summary[1] = (weight + lead) / (2 * weight), 0
        return 1.0 * weight, summary[0] * (weight - lead) / 2, abs(lead) == weight

    def tie_slack(self, weight: float, cost: float) -> float:
        return weight * 2.0**-45

    def sort_key(self, row: int, key: int) -> float:
        return np.float64(self.targets[0, row] > 0)

    def add_to_tally(self, part: Part, row: int, tally: np.ndarray) -> None:
        tally[0] += max(self.targets[0, row], 0) - abs(self.targets[0, row]) * part.summary[0]


class Margin(_Means):
    """On targets of 0 and 1, the weight of the rows that the majority gets wrong."""

    def deviance(self, offsets: Vec, mean: float) -> Vec:
        return simd.splat(min(mean, 1 - mean), np.float64, LANES)

    def side_gains(self, excess: Vec, left: Vec, right: Vec, mean: float, weight: float) -> Vec:
        lead = mean - 0.5
        return simd.absolute(left * lead + excess) + simd.absolute(right * lead - excess) - abs(weight * lead)


class Poisson(_Means):
    def deviance(self, offsets: Vec, mean: float) -> Vec:
        shares = offsets * (1 / mean if mean > 0 else 0.0)
        ratios = simd.maximum(shares + 1, 2.0**-1000)
        direct, series = ratios * log2(ratios) * math.log(2) - shares, polynomial(shares, _SERIES) * shares * shares
        return simd.select(simd.absolute(shares) < _SERIES_UP_TO, series, direct) * mean

    def side_gains(self, excess: Vec, left: Vec, right: Vec, mean: float, weight: float) -> Vec:
        gains = left * self.deviance(excess / left, mean) + right * self.deviance((0 - excess) / right, mean)
        least = simd.minimum(left * mean + excess, right * mean - excess)
        return simd.select(least > _LEAST_SHARE * weight * mean, gains, -np.inf)
