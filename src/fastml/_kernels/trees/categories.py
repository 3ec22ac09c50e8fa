"""Splitting a column of categories in two. A group is a run of its line: one category, or the missing values."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.heaps import EMPTY, pop, push
from fastml._kernels.primitives.ranking import row_at, run_end
from fastml._kernels.primitives.simd import signed
from fastml._kernels.trees.criterion import LANES, MOST_SUBSET_GROUPS, Criterion, Part, subset_sums, weight_of
from fastml._runtime.compile import inlined
from fastml._runtime.memory import scratch


class Groups(NamedTuple):
    """Scratch space, one entry for each thread."""

    numbers: np.ndarray  # (3, most groups + spare): where each group starts; the groups in order; 0, 1, 2, ...
    keys: np.ndarray
    links: np.ndarray
    tallies: np.ndarray  # (MOST_SUBSET_GROUPS, summary width)


def group_space(most_groups: int, summary_width: int) -> Groups:
    length = most_groups + 32
    tallies = scratch((MOST_SUBSET_GROUPS, summary_width), np.float64)
    return Groups(
        scratch((3, length), np.int32), scratch((length,), np.float64), scratch((length, 2), np.int32), tallies
    )


@inlined
def find_groups(line: np.ndarray, part: Part, groups: Groups) -> int:
    """Note where each group starts, and where the last ends; return their number."""
    starts, n = groups.numbers[part.thread, 0], 0
    starts[0] = part.start
    while starts[n] < part.stop:
        starts[n + 1] = run_end(line, signed(starts[n]), part.stop)
        n += 1
    return n


@inlined
def best_subset(
    criterion: Criterion, part: Part, line: np.ndarray, groups: Groups, n: int, least_rows: int, least_weight: float
) -> tuple[float, int]:
    """The best gain of any subset of the n groups, and the lowest mask that has it. The last group goes right."""
    starts, tallies = groups.numbers[part.thread, 0], groups.tallies[part.thread]
    sizes = simd.stack_array(np.float64, 2, MOST_SUBSET_GROUPS)
    for group in range(n - 1):
        tally, weight = tallies[group], 0.0
        for at in range(len(tally)):
            tally[at] = 0
        for at in range(signed(starts[group]), signed(starts[group + 1])):
            criterion.add_to_tally(part, row_at(line, at), tally)
            if len(criterion.weights):
                weight += criterion.weights[row_at(line, at)]
        sizes[0, group] = starts[group + 1] - starts[group]
        sizes[1, group] = weight if len(criterion.weights) else sizes[0, group]
    best, best_mask, n_masks = -np.inf, 0, 1 << (n - 1)
    for first in range(0, n_masks, LANES):
        masks = simd.lane_numbers(LANES) + first
        counts, weights = subset_sums(sizes[0, : n - 1], masks), subset_sums(sizes[1, : n - 1], masks)
        enough = simd.minimum(counts, part.stop - part.start - counts) >= least_rows
        if least_weight > 0:
            enough &= simd.minimum(weights, part.weight - weights) >= least_weight
        gains = criterion.subset_gains(part, tallies[: n - 1], masks, weights)
        gains = simd.select(enough & (masks < n_masks), gains, -np.inf)
        if simd.bits(gains > best + part.slack):
            best = simd.lane_max(simd.maximum(gains, -np.inf))
            best_mask = first + simd.lowest_bit(simd.bits(gains >= best - part.slack))
    return best, best_mask


@inlined
def fill_keys(criterion: Criterion, part: Part, line: np.ndarray, groups: Groups, n: int, key: int) -> None:
    """Give each group its mean of the criterion's key, on a grid that makes those equal which differ by rounding."""
    starts, keys, largest = groups.numbers[part.thread, 0], groups.keys[part.thread], 2.0**-1000
    origin = criterion.sort_key(row_at(line, part.start), key)  # a value of the data keeps whole numbers whole
    for group in range(n):
        total = weight = 0.0
        for at in range(signed(starts[group]), signed(starts[group + 1])):
            some = weight_of(criterion.weights, row_at(line, at))
            weight, total = weight + some, total + some * (criterion.sort_key(row_at(line, at), key) - origin)
        keys[group] = total / weight
        largest = simd.maximum(largest, simd.absolute(keys[group]))
    for group in range(n):
        keys[group] = simd.round_even(keys[group] / largest * 2.0**40)


@inlined
def order_groups(groups: Groups, thread: int, n: int) -> None:
    """Sort the groups by their keys; equal ones stay in order."""
    keys, tags, links, top = groups.keys[thread], groups.numbers[thread, 2], groups.links[thread], EMPTY
    for group in range(n):
        tags[group] = group
        top = push(keys, tags, links, top, group)
    for at in range(n):
        groups.numbers[thread, 1, n - 1 - at] = top
        top = pop(keys, tags, links, top)
