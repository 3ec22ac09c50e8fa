"""The stump of least Gini impurity on a table of numbers, for one set of weights after another.

Each column's line is cut into bins once. A round adds the weights to the bins, which gives the cost of each cut between
bins and a bound for the cuts inside each; only bins that could win are then read row by row. No subtraction loses more
than a few bits, so rows count however light they are.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.ensembles.stump_bins import (
    LANES,
    MIXED,
    MOST_BINS,
    SPILL,
    Bins,
    add_all,
    add_others,
    clear_tally,
    cut_bins,
    weigh_classes,
)
from fastml._kernels.ensembles.stump_costs import LEFT, RIGHT, rate_cuts
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import row_at
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.binary import SHARES, Reading, flatten
from fastml._kernels.trees.cells import between, cell
from fastml._kernels.trees.forest import Forest
from fastml._kernels.trees.nodes import LEAF, NODE
from fastml._kernels.trees.table import Table
from fastml._runtime.compile import inlined, kernel, outlined
from fastml._runtime.launch import claim, count_blocks, join, parallel, parallel_in_shares, take_number
from fastml._runtime.memory import scratch
from fastml._runtime.threads import thread_count

MOST_CLASSES, MOST_AIMED_BINS = 64, 110
GROUP_ROWS, TIGHTENED_FROM_ROWS = 16, 10_000
PART_ROWS, MOST_BLOCKS = 16384, 64
TIE = 2.0**-40


@parallel_in_shares
def _survey(
    team: np.ndarray,
    bins: Bins,
    weights: np.ndarray,
    tallies: np.ndarray,
    arrivals: np.ndarray,
    all_sides: np.ndarray,
    ratings: np.ndarray,
) -> None:
    """Rate each column by its least cost between bins, and its least bound.

    With several parts, its tallies are left in the first. With one, each thread uses the same place again.
    """
    thread, n_parts, weighed, totals = join(team), len(tallies), -1, simd.stack_array(np.float64, None, MOST_CLASSES)
    rated, outside = simd.stack_array(np.float64, 2, 256), simd.stack_array(np.float64, 2, MOST_CLASSES)
    _set_outside(all_sides[thread], -1, outside)
    for block in claim(team):
        part, column = divmod(block, len(ratings))
        n, tally = bins.counts[column], tallies[part, column if n_parts > 1 else thread]
        first, stop = part * len(weights) // n_parts, (part + 1) * len(weights) // n_parts
        if bins.usual[column] >= 0 and part != weighed:
            weigh_classes(bins.labels[first:stop], weights[first:stop], totals[: len(tally)])
            weighed = part
        if bins.usual[column] < 0 or not add_others(bins, weights, totals, column, part, tally):
            clear_tally(tally, n)
            add_all(bins.slots[column][first:stop], weights[first:stop], tally.reshape(tally.size))
        if n_parts > 1 and take_number(arrivals[column]) % n_parts < n_parts - 1:
            continue
        tally = tallies[0, column if n_parts > 1 else thread]
        for other in range(1, n_parts):
            for label in range(len(tally)):
                for at in range(0, n, LANES):
                    added = simd.load(tallies, (other, column, label, at), LANES)
                    simd.store(tally, (label, at), simd.load(tally, (label, at), LANES) + added)
        rate_cuts(tally, n, outside, all_sides[thread], rated[0], rated[1])
        costs = bounds = simd.splat(np.inf, np.float64, LANES)
        for at in range(0, n, LANES):
            kinds, real = simd.load(bins.kinds, (column, at), LANES), simd.first_lanes(n - at, LANES)
            is_cut = real & (kinds != SPILL) & ~simd.only_lane(-at, LANES)
            costs = simd.minimum(simd.select(is_cut, simd.load(rated, (0, at), LANES), np.inf), costs)
            bounds = simd.minimum(
                simd.select(real & (kinds == MIXED), simd.load(rated, (1, at), LANES), np.inf), bounds
            )
        ratings[column, 0], ratings[column, 1] = simd.lane_min(costs), simd.lane_min(simd.minimum(costs, bounds))


class Bench(NamedTuple):
    """Room to rate the cuts between bins, and those inside one."""

    sides: np.ndarray
    row_tallies: np.ndarray
    row_sides: np.ndarray
    row_costs: np.ndarray
    bounds: np.ndarray  # (n_columns, n_bins) from `_tighten`, or empty
    n_doubtful: np.ndarray  # for each column, the rows in bins that the survey could not rule out


@inlined
def _keep_sides(sides: np.ndarray, cut: int, summaries: np.ndarray) -> None:
    for label in range(summaries.shape[1]):
        summaries[1, label], summaries[2, label] = sides[LEFT, label, cut], sides[RIGHT, label, cut]


@outlined
def _recall(bins: Bins, weights: np.ndarray, tallies: np.ndarray, column: int, thread: int) -> int:
    """Where the first part has the column's tallies; they are added up again if the survey did not keep them."""
    if len(tallies) > 1:
        return column
    tally = tallies[0, thread]
    clear_tally(tally, bins.counts[column])
    add_all(bins.slots[column], weights, tally.reshape(tally.size))
    return thread


@inlined
def _limit(ratings: np.ndarray) -> float:
    """No higher cost can win. The weights add up to about 1."""
    least = np.inf
    for column in range(len(ratings)):
        least = simd.minimum(least, ratings[column, 0])
    return least + 4 * TIE


@inlined
def _set_outside(sides: np.ndarray, number: int, outside: np.ndarray) -> None:
    """To the weights on either side of this bin, or with -1 to none."""
    for label in range(sides.shape[1]):
        outside[LEFT, label] = sides[LEFT, label, number] if number >= 0 else 0.0
        outside[RIGHT, label] = sides[RIGHT, label, number + 1] if number >= 0 else 0.0


@parallel
def _tighten(
    team: np.ndarray,
    lines: np.ndarray,
    bins: Bins,
    weights: np.ndarray,
    tallies: np.ndarray,
    limit: float,
    all_sides: np.ndarray,
    all_groups: np.ndarray,
    ratings: np.ndarray,
    bench: Bench,
) -> None:
    """Where no column tells much, many bins could win. Bound those again from groups of a few rows."""
    thread, n_classes = join(team), tallies.shape[2]
    rated, outside = simd.stack_array(np.float64, 2, 256), simd.stack_array(np.float64, 2, MOST_CLASSES)
    sides, groups = all_sides[thread], all_groups[thread]
    group_tallies, costs, bounds = groups[2][:n_classes], groups[3, 0], groups[4, 0]
    for column in claim(team):
        bench.n_doubtful[column] = 0
        if not ratings[column, 1] <= limit:
            continue
        _set_outside(sides, -1, outside)
        tally, least = tallies[0, _recall(bins, weights, tallies, column, thread)], np.inf
        rate_cuts(tally, bins.counts[column], outside, sides, rated[0], rated[1])
        for number in range(bins.counts[column]):
            bound = rated[1, number] if bins.kinds[column, number] == MIXED else np.inf
            if bound <= simd.minimum(limit, ratings[column, 0] + 4 * TIE):
                entries = lines[column][bins.starts[column, number] : bins.starts[column, number + 1]]
                n, bound = (len(entries) + GROUP_ROWS - 1) // GROUP_ROWS, np.inf
                clear_tally(group_tallies, n)
                for offset in range(GROUP_ROWS):  # one row of each group in turn, so that no sum waits for the last
                    for at in range(offset, len(entries), GROUP_ROWS):
                        row = row_at(entries, at)
                        group_tallies[bins.labels[row], unsigned(at) // unsigned(GROUP_ROWS)] += weights[row]
                _set_outside(sides, number, outside)
                rate_cuts(group_tallies, n, outside, groups[:2], costs, bounds)
                for group in range(n):
                    bound = simd.minimum(simd.minimum(bound, bounds[group]), costs[group])
                    if group and entries[group * GROUP_ROWS] < 0:
                        ratings[column, 0] = simd.minimum(ratings[column, 0], costs[group])
                bench.n_doubtful[column] += len(entries)
            bench.bounds[column, number], least = bound, simd.minimum(least, bound)
        ratings[column, 1] = simd.minimum(least, ratings[column, 0])


@inlined
def _best_cut(
    table: Table,
    bins: Bins,
    weights: np.ndarray,
    tallies: np.ndarray,
    ratings: np.ndarray,
    bench: Bench,
    summaries: np.ndarray,
) -> tuple[int, int, int]:
    """The column, the bin, and the rows on the left; of equal cuts the first. The children's summaries are filled."""
    rated, outside = simd.stack_array(np.float64, 2, 256), simd.stack_array(np.float64, 2, MOST_CLASSES)
    limit, best, found = _limit(ratings), np.inf, (LEAF, 0, 0)
    for column in range(len(ratings)):
        if not ratings[column, 1] <= limit or ratings[column, 1] == np.inf:
            continue
        line = table.lines[column]
        _set_outside(bench.sides, -1, outside)
        tally = tallies[0, _recall(bins, weights, tallies, column, 0)]
        rate_cuts(tally, bins.counts[column], outside, bench.sides, rated[0], rated[1])
        for number in range(bins.counts[column]):
            start, kind = signed(bins.starts[column, number]), bins.kinds[column, number]
            if (rated[0, number] < simd.minimum(best, limit)) & (number > 0) & (kind != SPILL):
                best, found = rated[0, number] * (1 - TIE), (column, number, start)
                _keep_sides(bench.sides, number, summaries)
            if (kind != MIXED) | ((bench.bounds[column, number] if len(bench.bounds) else rated[1, number]) > limit):
                continue
            n = bins.starts[column, number + 1] - start
            _set_outside(bench.sides, number, outside)
            bench.n_doubtful[column] += n
            clear_tally(bench.row_tallies, n)
            for at in range(n):
                bench.row_tallies[bins.labels[row_at(line, start + at)], at] = weights[row_at(line, start + at)]
            rate_cuts(bench.row_tallies, n, outside, bench.row_sides, bench.row_costs, rated[1, :0])
            place = 0
            for at in range(0, n, LANES):
                better = (simd.load(bench.row_costs, at, LANES) < best) & (simd.load(line, start + at, LANES) < 0)
                lanes = simd.bits(better & simd.first_lanes(n - at, LANES)) & ~(1 if at == 0 else 0)
                while lanes:
                    cut, lanes = at + simd.lowest_bit(lanes), lanes & lanes - 1
                    if bench.row_costs[cut] < best:
                        best, place = bench.row_costs[cut] * (1 - TIE), cut
            if place:
                found, limit = (column, number, start + place), simd.minimum(limit, best + 5 * TIE)
                _keep_sides(bench.row_sides, place, summaries)
    return found


@inlined
def _describe(node: np.void, summary: np.ndarray) -> tuple[int, float]:
    """Set the node's weight and cost. Return its heaviest class, and the weight of the others."""
    weight = pairs = others = 0.0
    heaviest = 0
    for label in range(len(summary)):
        pairs, weight = pairs + summary[label] * weight, weight + summary[label]
        heaviest = label if summary[label] > summary[heaviest] * (1 + TIE) else heaviest
    for label in range(len(summary)):
        others += summary[label] * (label != heaviest)
        summary[label] = simd.minimum(summary[label], summary[heaviest] * (1 - TIE * (label < heaviest)))
    node["weight"], node["cost"], node["left"] = weight, 2 * pairs / weight, LEAF
    return heaviest, others


@kernel
def _make_stump(
    table: Table,
    bins: Bins,
    weights: np.ndarray,
    tallies: np.ndarray,
    ratings: np.ndarray,
    bench: Bench,
    nodes: np.ndarray,
    summaries: np.ndarray,
    wrong: np.ndarray,
) -> float:
    """Fill three nodes and their summaries, all zero so far, and the rows that it gets wrong. Return their share."""
    n, n_present = len(weights), 0
    weigh_classes(bins.labels, weights, summaries[0, : summaries.shape[1] * (len(tallies) == 1)])
    for label in range(summaries.shape[1]):
        for number in range(bins.counts[0] * (len(tallies) > 1)):
            summaries[0, label] += tallies[0, 0, label, number]
        n_present += summaries[0, label] > 0
    column, number, position = _best_cut(
        table, bins, weights, tallies, ratings[: len(ratings) * (n_present > 1)], bench, summaries
    )
    left, error = _describe(nodes[0], summaries[0])
    nodes[0]["stop"] = n
    if column == LEAF:
        for row in range(n):
            wrong[row] = bins.labels[row] != left
        return error / nodes[0]["weight"]
    (left, error), (right, right_error) = _describe(nodes[1], summaries[1]), _describe(nodes[2], summaries[2])
    line, slots, width = table.lines[column], bins.slots[column], tallies.shape[3]
    low, high = cell(table.cells, row_at(line, position - 1), column), cell(table.cells, row_at(line, position), column)
    nodes[0]["left"], nodes[0]["column"], nodes[0]["threshold"] = 1, column, between(low, high)
    nodes[1]["stop"], nodes[2]["start"], nodes[2]["stop"] = position, position, n
    nodes[1]["depth"] = nodes[2]["depth"] = 1
    # A row is right if its slot is among those of a side's bins for that side's class.
    left_first, right_first = np.uint16(left * width), np.uint16(right * width + number)
    for row in range(n):
        on_left = np.uint16(slots[row] - left_first) < np.uint16(number)
        wrong[row] = not (on_left | (np.uint16(slots[row] - right_first) < np.uint16(width - number)))
    for at in range(bins.starts[column, number], position):
        wrong[row_at(line, at)] = bins.labels[row_at(line, at)] != left
    return (error + right_error) / nodes[0]["weight"]


class Stumps:
    """Fits one stump after another on a ranked table without categories or missing values."""

    def __init__(self, table: Table, labels: np.ndarray, n_classes: int) -> None:
        n, n_columns, n_aimed = table.n_rows, table.n_lined, min(MOST_AIMED_BINS, 8 + int(table.n_rows**0.45))
        starts, kinds = (
            np.zeros((n_columns, MOST_BINS + 1), np.int32),
            np.zeros((n_columns, MOST_BINS + LANES), np.int8),
        )
        width = MOST_BINS + 2 * LANES
        slots, counts = np.empty((n_columns, n), np.uint16), np.empty(n_columns, np.int64)
        wanted = min(max(n // PART_ROWS, 1 + (2 * n >= PART_ROWS)), count_blocks(MOST_BLOCKS, n_columns))
        n_parts = 1 << wanted.bit_length() - 1  # which is shared evenly among the usual numbers of threads
        others, parts = np.empty((n_columns, n // 2 + 1), np.int64), np.empty((n_columns, n_parts + 1, 2), np.int64)
        bins = Bins(slots, starts, kinds, counts, labels.astype(np.uint8), np.empty(n_columns, np.int64), others, parts)
        cut_bins(n_columns, 2 * n * n_columns, table.lines, n_aimed, width, bins)
        room = int((np.diff(starts) * (kinds[:, :MOST_BINS] == MIXED)).max()) + 2 * LANES
        self._table, self._bins, self._wrong = table, bins, np.empty(n, np.int8)
        self._tallies = np.zeros((n_parts, n_columns if n_parts > 1 else thread_count(), n_classes, width))
        self._ratings = np.empty((n_columns, 2))
        self._arrivals, self._sides = np.zeros((n_columns, 8), np.int64), scratch((2, n_classes, width), np.float64)
        self._sides[:] = 0
        rows = np.empty((n_classes, room)), np.zeros((2, n_classes, room)), np.empty(room)
        self._bench = Bench(self._sides[0], *rows, np.empty((n_columns, MOST_BINS)), np.full(n_columns, n // 16))
        self._groups = scratch((5, n_classes, room // GROUP_ROWS + 3 * LANES), np.float64)
        self._groups[:] = 0
        self._loose_bench = self._bench._replace(bounds=self._bench.bounds[:0])
        self._made: list[tuple[np.ndarray, np.ndarray]] = []

    def fit(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """For weights that add up to about 1: the rows that the next stump gets wrong, and their share."""
        (n_parts, _, n_classes, _), bins, n_columns = self._tallies.shape, self._bins, len(self._ratings)
        nanoseconds, space = (
            n_columns * (0.5 * len(weights) + 200 * n_classes),
            (self._arrivals, self._sides, self._ratings),
        )
        _survey(n_parts * n_columns, nanoseconds, bins, weights, self._tallies, *space)
        bench, n_doubtful = self._loose_bench, sum(self._bench.n_doubtful.tolist())  # in the last round
        if n_doubtful >= TIGHTENED_FROM_ROWS:
            bench, limit = self._bench, float(self._ratings[:, 0].min()) + 4 * TIE
            space = self._sides, self._groups, self._ratings
            _tighten(n_columns, 2 * n_doubtful, self._table.lines, bins, weights, self._tallies, limit, *space, bench)
        else:
            bench.n_doubtful[:] = 0
        self._made.append(made := (np.zeros(3, NODE), np.zeros((3, n_classes))))
        error = _make_stump(self._table, bins, weights, self._tallies, self._ratings, bench, *made, self._wrong)
        return self._wrong, error

    def forest(self, n_trees: int) -> Forest:
        """The first so many."""
        nodes = np.concatenate([nodes.view(np.uint8) for nodes, _ in self._made[:n_trees]]).view(NODE)
        summaries, roots = np.concatenate([summaries for _, summaries in self._made[:n_trees]]), np.arange(n_trees) * 3
        nodes["left"][roots] += np.where(nodes["left"][roots] == LEAF, 0, roots)
        return Forest(*flatten(nodes, summaries, roots, Reading(SHARES, 1, summaries.shape[1], 1.0, 1.0))[:2])
