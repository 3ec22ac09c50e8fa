"""Criteria on the weights of classes: Gini and entropy.

Both are a sum of one term for each class, so a row that changes sides changes one term of each side, however many
classes there are.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import log2
from fastml._kernels.primitives.ranking import row_at
from fastml._kernels.primitives.scattering import scatter_add
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.trees.criterion import (
    CHUNK,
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
)
from fastml._runtime.compile import inlined, kernel_protocol
from fastml._runtime.launch import count_blocks
from fastml._runtime.memory import scratch

MOST_CLASSES = 2**16
TABLE_ENTRIES_PER_ROW, LEAST_TABLE_ENTRIES = 4, 2**12


@kernel_protocol
class _Terms:
    def class_term(self, weights: Vec) -> Vec:
        """What a class of this weight adds to its side's sum."""

    def side_cost(self, terms: Vec, weights: Vec) -> Vec:
        """The cost of a side with this sum of terms and this weight."""


class _Fields(NamedTuple):
    labels: np.ndarray  # uint16 (n_outputs, n_rows): classes are numbered on from one output to the next
    weights: np.ndarray  # int32 if whole, which is faster to count
    counts: np.ndarray  # for each thread and class, in the dtype of the weights; padded to whole vectors
    n_classes: int  # of each output
    table: np.ndarray  # n log2 n, for `WholeEntropy`


@inlined
def _add_rows(
    labels: np.ndarray, weights: np.ndarray, rows: Vec, count: int, counts: np.ndarray
) -> tuple[Vec, Vec, Vec]:
    """Add the first `count` rows to their classes. Return those, the weights, and what each had before its row."""
    amounts = simd.gather(weights, rows) if len(weights) else simd.splat(1, weights.dtype, LANES)
    classes, amounts = simd.gather(labels, rows), simd.select(simd.first_lanes(count, LANES), amounts, 0)
    return classes, amounts, scatter_add(counts, classes, amounts)


@inlined
def _count(
    labels: np.ndarray, weights: np.ndarray, line: np.ndarray, start: int, stop: int, counts: np.ndarray
) -> None:
    for output in range(len(labels)):
        classes, entries = labels[output], line[start:stop]
        for at in range(0, len(entries) - 3, 4):  # all addresses before any store
            first, second, third, fourth = (
                row_at(entries, at),
                row_at(entries, at + 1),
                row_at(entries, at + 2),
                row_at(entries, at + 3),
            )
            found = classes[first], classes[second], classes[third], classes[fourth]
            for place, row in enumerate((first, second, third, fourth)):
                counts[found[place]] += weight_of(weights, row)
        for at in range(len(entries) & -4, len(entries)):
            counts[classes[row_at(entries, at)]] += weight_of(weights, row_at(entries, at))


@inlined
def _clear(counts: np.ndarray) -> None:
    for at in range(0, len(counts), LANES):
        simd.store(counts, at, simd.splat(0, counts.dtype, LANES))


class _Classes(_Terms, _Fields):
    """A summary has the weight of each class, padded like `counts`."""

    def summarise_rows(
        self, lines: np.ndarray, number: int, start: int, stop: int, summary: np.ndarray, thread: int
    ) -> tuple[float, float, bool]:
        counts, n_present = self.counts[thread][: len(summary)], 0
        _clear(counts)
        _count(self.labels, self.weights, lines[number], start, stop, counts)
        total = terms = simd.splat(0, np.float64, LANES)
        for at in range(0, len(summary), LANES):
            some = simd.convert(simd.load(counts, at, LANES), np.float64)
            simd.store(summary, at, some)
            total, terms = total + some, terms + self.class_term(some)
            n_present += simd.count_bits(simd.bits(some > 0))
        weight, pure = simd.lane_sum(total) / len(self.labels), n_present <= len(self.labels)
        terms, total = simd.splat(simd.lane_sum(terms), np.float64, LANES), simd.splat(weight, np.float64, LANES)
        return weight, 0.0 if pure else simd.last_lane(self.side_cost(terms, total)), pure

    def level_of(self, summary: np.ndarray, weight: float) -> float:
        return summary[1] / weight

    def rewind(self, part: Part, lines: np.ndarray, line: np.ndarray, start: int) -> None:
        _clear(self.counts[part.thread][: len(part.summary)])

    def skip(self, part: Part, line: np.ndarray, start: int, stop: int) -> None:
        counts = self.counts[part.thread]
        _count(self.labels, self.weights, line, start, stop, counts)
        for at in range(0, len(part.summary), LANES):
            others = simd.load(part.summary, at, LANES) - simd.convert(simd.load(counts, at, LANES), np.float64)
            simd.store(counts, at, simd.convert(simd.maximum(others, 0), counts.dtype))

    def fill_gains(self, part: Part, line: np.ndarray, chunk: Chunk, sheet: np.ndarray, trend: Trend | None) -> None:
        counts, first, stop = self.counts[part.thread], chunk.size, chunk.size
        if chunk.cuts:
            first = simd.lowest_bit(chunk.cuts) & -LANES
        _count(self.labels, self.weights, line, chunk.start, chunk.start + first, counts)
        if first == stop:
            return
        # The sums of terms start afresh in each chunk, so rounding does not build up.
        lefts = rights = totals = zeros = simd.splat(0, np.float64, LANES)
        for at in range(0, len(part.summary), LANES):
            some = simd.convert(simd.load(counts, at, LANES), np.float64)
            lefts, totals = lefts + self.class_term(some), totals + some
            rights += self.class_term(simd.load(part.summary, at, LANES) - some)
        left_terms, right_terms = simd.lane_sum(lefts), simd.lane_sum(rights)
        passed, positive = simd.lane_sum(totals) / len(self.labels), 1.0 * counts[1]
        changes, end = simd.stack_array(np.float64, 2, CHUNK), simd.highest_bit(chunk.cuts) + 1
        for output in range(len(self.labels)):
            for at in range(first, stop, LANES):
                rows = rows_at(line, chunk.start + at, stop - at)
                classes, amounts, before = _add_rows(self.labels[output], self.weights, rows, stop - at, counts)
                if at >= end:
                    continue
                left, weights = simd.convert(before, np.float64), simd.convert(amounts, np.float64)
                if not output:
                    running = running_weights(self.weights, weights, stop - at)
                    simd.store(sheet, (LEFT_WEIGHT, at), running + passed)
                    if trend is not None and trend.direction:
                        positives = simd.running_sum(simd.select(classes == 1, weights, 0)) + positive
                        simd.store(sheet, (LEFT_LEVEL, at), positives / (running + passed))
                        simd.store(
                            sheet, (RIGHT_LEVEL, at), (part.summary[1] - positives) / (part.weight - passed - running)
                        )
                        positive = simd.last_lane(positives)
                    passed += simd.last_lane(running)
                right = simd.gather(part.summary, classes) - left
                gained = self.class_term(left + weights) - self.class_term(left)
                lost = self.class_term(right - weights) - self.class_term(right)
                simd.store(changes, (0, at), gained + (simd.load(changes, (0, at), LANES) if output else zeros))
                simd.store(changes, (1, at), lost + (simd.load(changes, (1, at), LANES) if output else zeros))
        for at in range(first, end, LANES):
            gained = simd.running_sum(simd.load(changes, (0, at), LANES))
            lost = simd.running_sum(simd.load(changes, (1, at), LANES))
            if chunk.cuts >> at & SOME_LANE:
                left = simd.load(sheet, (LEFT_WEIGHT, at), LANES)
                costs = self.side_cost(gained + left_terms, left)
                costs += self.side_cost(lost + right_terms, right_weights(part, left))
                simd.store(sheet, (GAIN, at), part.cost - costs)
            left_terms, right_terms = left_terms + simd.last_lane(gained), right_terms + simd.last_lane(lost)

    def count_keys(self) -> int:
        return len(self.labels) * self.n_classes

    def has_key(self, part: Part, key: int) -> bool:
        """Of two classes, the second tells all."""
        first, n_present, last = key - key % self.n_classes, 0, -1
        for label in range(first, first + self.n_classes if part.summary[key] > 0 else 0):
            if part.summary[label] > 0:
                n_present, last = n_present + 1, label
        return n_present > 2 or key == last

    def sort_key(self, row: int, key: int) -> float:
        return np.float64(self.labels[key // self.n_classes, row] == key)

    def is_additive(self) -> bool:
        return True

    def add_to_tally(self, part: Part, row: int, tally: np.ndarray) -> None:
        for output in range(len(self.labels)):
            tally[self.labels[output, row]] += weight_of(self.weights, row)

    def subset_gains(self, part: Part, tallies: np.ndarray, masks: Vec, left_weights: Vec) -> Vec:
        lefts = rights = simd.splat(0, np.float64, LANES)
        for label in range(len(part.summary)):
            if part.summary[label] > 0:
                some = subset_sums(tallies[:, label], masks)
                lefts += self.class_term(some)
                rights += self.class_term(part.summary[label] - some)
        costs = self.side_cost(lefts, left_weights) + self.side_cost(rights, right_weights(part, left_weights))
        return part.cost - costs


class Gini(_Classes):
    def class_term(self, weights: Vec) -> Vec:
        return weights * weights

    def side_cost(self, terms: Vec, weights: Vec) -> Vec:
        return simd.maximum(weights * len(self.labels) - simd.maximum(terms, 0) / weights, 0)

    def tie_slack(self, weight: float, cost: float) -> float:
        return weight * len(self.labels) * 2.0**-44


class Entropy(_Classes):
    def class_term(self, weights: Vec) -> Vec:
        return simd.maximum(weights, 0) * log2(simd.maximum(weights, 2.0**-1000))

    def side_cost(self, terms: Vec, weights: Vec) -> Vec:
        return simd.maximum(self.class_term(weights) * len(self.labels) - terms, 0)

    def tie_slack(self, weight: float, cost: float) -> float:
        exponent = (np.float64(weight).view(np.int64) >> 52) - 1023
        return weight * (abs(exponent) + 4) * len(self.labels) * 2.0**-45


class WholeEntropy(Entropy):
    def class_term(self, weights: Vec) -> Vec:
        return simd.gather(self.table, simd.convert(weights, np.int32))


def are_whole(weights: np.ndarray | None, n_rows: int) -> bool:
    """Whether the weights are whole numbers with a total that a table can cover."""
    most = min(TABLE_ENTRIES_PER_ROW * n_rows + LEAST_TABLE_ENTRIES, 2**31 - 1)
    return weights is None or bool(weights.sum() <= most and (weights == np.rint(weights)).all())


def class_criterion(
    entropy: bool, labels: np.ndarray, n_classes: int, weights: np.ndarray | None, whole: bool, most_weight: float = 0
) -> Any:
    """`labels` is (n_outputs, n_rows), each below `n_classes`. `most_weight` bounds a node's; 0 is that of all."""
    n_outputs, n_rows = labels.shape
    if n_outputs * n_classes > MOST_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, but a tree takes at most {MOST_CLASSES:,} over all outputs. "
            "Use a regressor, or merge classes."
        )
    numbers = labels.astype(np.uint16)
    for output in range(1, n_outputs):
        numbers[output] += output * n_classes
    dtype, table = np.int32 if whole else np.float64, np.empty(0)
    if entropy and whole:
        table = np.arange(1.0 + (most_weight or (n_rows if weights is None else weights.sum())))
        table[1:] *= np.log2(table[1:])
    kind = (WholeEntropy if whole else Entropy) if entropy else Gini
    counts = scratch((summary_width(n_outputs, n_classes) + 2 * LANES,), dtype)
    return kind(numbers, np.empty(0, dtype) if weights is None else weights.astype(dtype), counts, n_classes, table)


def summary_width(n_outputs: int, n_classes: int) -> int:
    return count_blocks(n_outputs * n_classes, LANES) * LANES
