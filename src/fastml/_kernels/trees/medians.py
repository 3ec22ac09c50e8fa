"""Absolute error, whose leaves predict a median.

The rows, in order of their targets, form a linked list. Taking them out one at a time moves the median only a few
links, so two passes give the cost of both sides of every cut.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import row_at
from fastml._kernels.primitives.simd import Vec, signed
from fastml._kernels.trees.criterion import (
    CHUNK,
    GAIN,
    LANES,
    LEFT_LEVEL,
    LEFT_WEIGHT,
    RIGHT_LEVEL,
    Chunk,
    Part,
    Trend,
    weight_of,
)
from fastml._runtime.compile import inlined
from fastml._runtime.memory import scratch

OFFSET, MASS, GAINS, LEFT_MEDIANS, RIGHT_MEDIANS, WEIGHTS = range(6)
PLACE, BEFORE, AFTER = range(3)
_HALF_SLACK = 2.0**-40  # weights within this share of half are half


@inlined
def _shed_rows(
    line: np.ndarray, start: int, n: int, from_left: bool, reals: np.ndarray, links: np.ndarray, centre: float
) -> None:
    """Take the rows out from one end of the range. Subtract the cost of what is left from each cut's gain."""
    offsets, masses, before, after = reals[OFFSET], reals[MASS], links[BEFORE], links[AFTER]
    weight = total = below = below_total = 0.0  # the last two cover the places before the median
    for place in range(n + 2):
        before[place], after[place] = place - 1, place + 1
        weight, total = weight + masses[place], total + masses[place] * offsets[place]
    median, slack = 1, weight * _HALF_SLACK
    for step in range(n - 1):
        at = step if from_left else n - 1 - step
        place = signed(links[PLACE, row_at(line, start + at)])
        mass, moment = masses[place], masses[place] * offsets[place]
        weight, total = weight - mass, total - moment
        below, below_total = below - mass * (place < median), below_total - moment * (place < median)
        after[before[place]], before[after[place]] = after[place], before[place]
        median = signed(after[place]) if place == median else median
        while before[median] > 0 and (median > n or 2 * below >= weight - slack):
            median = signed(before[median])
            below, below_total = below - masses[median], below_total - masses[median] * offsets[median]
        while after[median] <= n and 2 * (below + masses[median]) < weight - slack:
            below, below_total = below + masses[median], below_total + masses[median] * offsets[median]
            median = signed(after[median])
        cut, level = (at if from_left else at - 1), offsets[median]
        reals[GAINS, cut] -= total - 2 * below_total + level * (2 * below - weight)
        if after[median] <= n and 2 * (below + masses[median]) <= weight + slack:
            level = level / 2 + offsets[after[median]] / 2
        reals[RIGHT_MEDIANS if from_left else LEFT_MEDIANS, cut] = centre + level


class AbsoluteError(NamedTuple):
    """A summary has each output's median. The table's last lines order the rows by each output."""

    targets: np.ndarray  # (n_outputs, n_rows)
    weights: np.ndarray
    reals: np.ndarray  # scratch space for each thread
    links: np.ndarray

    def summarise_rows(
        self, lines: np.ndarray, number: int, start: int, stop: int, summary: np.ndarray, thread: int
    ) -> tuple[float, float, bool]:
        weight, cost, pure = 0.0, 0.0, True
        for at in range(start, stop):
            weight += weight_of(self.weights, row_at(lines[number], at))
        for output in range(len(self.targets)):
            targets, line = self.targets[output], lines[len(lines) - len(self.targets) + output]
            middle, passed = start, weight_of(self.weights, row_at(line, start))
            while middle + 1 < stop and 2 * passed < weight * (1 - _HALF_SLACK):
                middle += 1
                passed += weight_of(self.weights, row_at(line, middle))
            median = targets[row_at(line, middle)]
            if middle + 1 < stop and 2 * passed <= weight * (1 + _HALF_SLACK):
                median = median / 2 + targets[row_at(line, middle + 1)] / 2
            for at in range(start, stop):
                cost += weight_of(self.weights, row_at(line, at)) * abs(targets[row_at(line, at)] - median)
            summary[output] = median
            pure &= targets[row_at(line, start)] == targets[row_at(line, stop - 1)]
        return weight, cost, pure

    def tie_slack(self, weight: float, cost: float) -> float:
        return cost * 2.0**-38

    def level_of(self, summary: np.ndarray, weight: float) -> float:
        return summary[0]

    def rewind(self, part: Part, lines: np.ndarray, line: np.ndarray, start: int) -> None:
        reals, links, n = self.reals[part.thread], self.links[part.thread], part.stop - part.start
        passed = 0.0
        for at in range(n):
            passed += weight_of(self.weights, row_at(line, start + at))
            reals[GAINS, at], reals[WEIGHTS, at] = part.cost, passed
        reals[OFFSET, 0] = reals[MASS, 0] = reals[OFFSET, n + 1] = reals[MASS, n + 1] = 0  # the list's two ends
        for output in range(len(self.targets)):
            ordered, centre = lines[len(lines) - len(self.targets) + output], part.summary[output]
            for at in range(n):
                row = row_at(ordered, part.start + at)
                links[PLACE, row] = at + 1
                reals[OFFSET, at + 1] = self.targets[output, row] - centre
                reals[MASS, at + 1] = weight_of(self.weights, row)
            for end in range(2):
                _shed_rows(line, start, n, end == 0, reals, links, centre)

    def skip(self, part: Part, line: np.ndarray, start: int, stop: int) -> None:
        pass

    def fill_gains(self, part: Part, line: np.ndarray, chunk: Chunk, sheet: np.ndarray, trend: Trend | None) -> None:
        for at in range(0, chunk.size, LANES):
            for source, target in (
                (GAINS, GAIN),
                (WEIGHTS, LEFT_WEIGHT),
                (LEFT_MEDIANS, LEFT_LEVEL),
                (RIGHT_MEDIANS, RIGHT_LEVEL),
            ):
                simd.store(
                    sheet, (target, at), simd.load(self.reals, (part.thread, source, chunk.n_before + at), LANES)
                )

    def count_keys(self) -> int:
        return len(self.targets)

    def has_key(self, part: Part, key: int) -> bool:
        return True

    def sort_key(self, row: int, key: int) -> float:
        return self.targets[key, row]

    def is_additive(self) -> bool:
        return False

    def add_to_tally(self, part: Part, row: int, tally: np.ndarray) -> None:
        pass

    def subset_gains(self, part: Part, tallies: np.ndarray, masks: Vec, left_weights: Vec) -> Vec:
        return left_weights


def absolute_error(targets: np.ndarray, weights: np.ndarray) -> AbsoluteError:
    length = targets.shape[1] + CHUNK
    return AbsoluteError(targets, weights, scratch((6, length), np.float64), scratch((3, length), np.int32))
