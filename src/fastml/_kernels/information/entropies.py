"""From the cells of contingency tables to entropies, in bits: of dense tables, or of the runs of ranked columns.

No term is negative, and none is a difference of heavy weights that stands for a light one. So a result is precise
however small it is, and exactly 0 for independent columns.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.information.contingency import Layout
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import log2
from fastml._kernels.primitives.ranking import row_at, run_end
from fastml._kernels.primitives.simd import Vec
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import scratch
from fastml._runtime.threads import thread_count, thread_limit

LANES = 8
BATCH = 64
BITS_PER_NAT = 1 / math.log(2)
DOMINANT = 0.75  # of a whole; the logarithm of such a share is taken from the rest of the whole
SCRATCH_CELLS = 2**22  # for all threads, unless the job is larger
# What is found for each column: the mutual information or the conditional entropy, and the column's own entropy.
JOINT, OWN = range(2)
# The rows of a batch of cells. A value's first cell also has its weight again, and what its cells leave out.
CELL, OF_VALUE, OF_CLASS, FIRST, LEFT_OUT = range(5)


class Measure(NamedTuple):
    conditional: bool
    slack: float  # the rounding in a ratio of sums of weights


class Target(NamedTuple):
    labels: np.ndarray
    weights: np.ndarray  # empty for ones
    of_classes: np.ndarray
    heaviest: int  # class
    of_lighter: float  # all the other classes
    n_with_weight: int
    members: np.ndarray  # the rows by class; empty if subtracting the listed ones is exact, or none is unlisted
    starts: np.ndarray  # of each class's members


def _threads_with_room(n_columns: int, n_cells: int, job_size: int) -> int:
    """How many threads may each have so many cells of scratch space."""
    return max(1, min(thread_count(), n_columns, max(SCRATCH_CELLS, job_size) // n_cells))


@inlined
def _weighted_logs(weights: Vec, ratios: Vec) -> Vec:
    ratios = simd.minimum(simd.maximum(ratios, 2.0**-1000), 2.0**1000)
    return simd.select(weights > 0, weights * log2(ratios), 0)


@inlined
def _lesser(parts: Vec, wholes: Vec) -> Vec:
    return simd.select(parts > wholes * DOMINANT, 0, parts)


@inlined
def _dominant_terms(lesser: Vec, wholes: Vec) -> Vec:
    """The entropy's term for the part that dominates each whole, if one does, given the sum of the other parts."""
    parts = wholes - lesser
    ratios = wholes / parts
    terms = _weighted_logs(parts, ratios) + (lesser - parts * (ratios - 1)) * BITS_PER_NAT
    return simd.select(lesser < wholes * 0.5, terms, 0)


@inlined
def _own_entropy(terms: float, lesser: float, total: float) -> float:
    return (terms + ((lesser - total) * np.log1p(-lesser / total) * BITS_PER_NAT if lesser < total / 2 else 0)) / total


@inlined
def _cell_terms(cells: Vec, of_values: Vec, shares: Vec | float, measure: Measure) -> Vec:
    """`shares` are those of the cells' classes.

    Information takes off each cell's excess over its expected weight. Those sum to 0 if empty cells are included, and
    leave a term in which the ratio's rounding counts only as its square.
    """
    if measure.conditional:
        return _weighted_logs(_lesser(cells, of_values), of_values / cells)
    ratios, expected = simd.select(cells > 0, cells / of_values * (1 / shares), 0), of_values * shares
    logs = _weighted_logs(cells, ratios)
    excess = simd.select(ratios < 2, expected * (ratios - 1), cells - expected)
    return simd.select((ratios > 1 + measure.slack) | (ratios < 1 - measure.slack), logs - excess * BITS_PER_NAT, 0)


@parallel
def _reduce_tables(
    team: np.ndarray, tables: np.ndarray, layout: Layout, measure: Measure, spare: np.ndarray, out: np.ndarray
) -> None:
    """A column with a value outside its slots gets NaN."""
    thread = join(team)
    cells = spare[thread]
    for column in claim(team):
        start, size, total = layout.starts[column], layout.starts[column + 1] - layout.starts[column], 0.0
        of_values, width = cells[-1], cells.shape[1] - 1
        for at in range(0, size, LANES):
            simd.store(of_values, at, simd.splat(0, np.float64, LANES))
        for label in range(tables.shape[1]):
            sums = simd.splat(0, np.float64, LANES)
            for at in range(0, size, LANES):
                some = simd.splat(0, np.float64, LANES)
                for part in range(len(tables)):
                    some += simd.convert(simd.load(tables, (part, label, start + at), LANES), np.float64)
                some = simd.select(simd.first_lanes(size - at, LANES), some, 0)
                simd.store(cells, (label, at), some)
                simd.store(of_values, at, simd.load(of_values, at, LANES) + some)
                sums += some
            cells[label, width] = simd.lane_sum(sums)
            total += cells[label, width]
        joint = own = lesser_values = zeros = simd.splat(0, np.float64, LANES)
        for at in range(0, size, LANES):
            some, lesser_cells = simd.load(of_values, at, LANES), zeros
            if simd.bits(some > 0):
                lesser = _lesser(some, zeros + total)
                own, lesser_values = own + _weighted_logs(lesser, total / some), lesser_values + lesser
                for label in range(tables.shape[1]):
                    weights, share = simd.load(cells, (label, at), LANES), cells[label, width] / total
                    if simd.bits(weights > 0):
                        joint += _cell_terms(weights, some, share, measure)
                        lesser_cells += _lesser(weights, some)
                    elif not measure.conditional:
                        joint += some * (share * BITS_PER_NAT)
                if measure.conditional:
                    joint += _dominant_terms(lesser_cells, some)
        out[JOINT, column] = np.nan if of_values[size - 1] > 0 else simd.lane_sum(joint) / total
        out[OWN, column] = _own_entropy(simd.lane_sum(own), simd.lane_sum(lesser_values), total)


def table_entropies(tables: np.ndarray, layout: Layout, n_columns: int, measure: Measure) -> np.ndarray:
    """JOINT and OWN for each column; JOINT is NaN for one with a value outside its slots."""
    widest, out = int((layout.missing - layout.starts).max()) + 2, np.empty((2, n_columns))
    shape, nanoseconds = (tables.shape[1] + 1, widest + LANES + 1), tables.size * (0.3 + 2 / len(tables))
    with thread_limit(_threads_with_room(n_columns, math.prod(shape), tables.size)):
        _reduce_tables(n_columns, nanoseconds, tables, layout, measure, scratch(shape, np.float64), out)
    return out


@inlined
def _flush(batch: np.ndarray, n: int, total: float, measure: Measure, sums: np.ndarray) -> None:
    """Add the terms of the batch's first n cells."""
    for at in range(0, n, LANES):
        real, of_values = simd.first_lanes(n - at, LANES), simd.load(batch, (OF_VALUE, at), LANES)
        firsts, left_out = simd.load(batch, (FIRST, at), LANES), simd.load(batch, (LEFT_OUT, at), LANES)
        shares = simd.load(batch, (OF_CLASS, at), LANES) * (1 / total)
        terms = _cell_terms(simd.load(batch, (CELL, at), LANES), of_values, shares, measure)
        terms += (
            _dominant_terms(left_out, firsts) if measure.conditional else firsts * left_out * (BITS_PER_NAT / total)
        )
        own = _weighted_logs(_lesser(firsts, simd.splat(total, np.float64, LANES)), total / of_values)
        sums[JOINT] += simd.lane_sum(simd.select(real, terms, 0))
        sums[OWN] += simd.lane_sum(simd.select(real, own, 0))


@inlined
def _left_out(target: Target, tally: np.ndarray, present: np.ndarray, of_value: float, conditional: bool) -> float:
    """For one value, the weight of its lesser cells if `conditional`, or else that of the classes which it lacks."""
    of_classes, weight = target.of_classes, 0.0
    if conditional:
        for label in present:
            weight += tally[label] * (tally[label] <= of_value * DOMINANT)
        return weight
    if len(present) == target.n_with_weight:
        return 0.0
    if of_value > (of_classes[target.heaviest] + target.of_lighter) / 2:  # once for a column, so it need not subtract
        for label in range(len(of_classes)):
            weight += of_classes[label] * (tally[label] == 0)
        return weight
    for label in present:
        weight += of_classes[label] * (label != target.heaviest)
    return max(target.of_lighter - weight, 0.0) + of_classes[target.heaviest] * (tally[target.heaviest] == 0)


@inlined
def _weigh_unlisted(target: Target, line: np.ndarray, listed: np.ndarray, unlisted: np.ndarray) -> None:
    """Add up afresh the classes of which subtracting the line's rows has left too little to be precise."""
    for at in range(len(line)):
        listed[row_at(line, at)] = True
    for label in range(len(target.of_classes)):
        if unlisted[label] < target.of_classes[label] / 2:
            unlisted[label] = 0
            for row in target.members[target.starts[label] : target.starts[label + 1]]:
                unlisted[label] += 0.0 if listed[row] else target.weights[row]
    for at in range(len(line)):
        listed[row_at(line, at)] = False


@parallel
def _reduce_runs(
    team: np.ndarray,
    entries: np.ndarray,
    ranges: np.ndarray,
    target: Target,
    measure: Measure,
    all_tallies: np.ndarray,
    all_present: np.ndarray,
    all_listed: np.ndarray,
    out: np.ndarray,
) -> None:
    thread, labels, weights, of_classes = join(team), target.labels, target.weights, target.of_classes
    tally, unlisted, present = all_tallies[thread, 0], all_tallies[thread, 1], all_present[thread]
    batch, sums = simd.stack_array(np.float64, 5, BATCH), simd.stack_array(np.float64, None, 2)
    total = of_classes[target.heaviest] + target.of_lighter
    for column in claim(team):
        at, stop, n_cells = ranges[column, 0], ranges[column, 1], 0
        sums[JOINT] = sums[OWN] = lesser_values = 0.0
        has_rest = stop - at < len(labels)
        for label in range(len(of_classes) * has_rest):
            unlisted[label] = of_classes[label]
        while at < stop or has_rest:
            n_present, of_value, end = 0, 0.0, run_end(entries, at, stop)
            for place in range(at, end):
                row = row_at(entries, place)
                label, weight = labels[row], weights[row] if len(weights) else 1.0
                present[n_present], n_present = label, n_present + (tally[label] == 0 and weight > 0)
                tally[label], unlisted[label], of_value = (
                    tally[label] + weight,
                    unlisted[label] - weight,
                    of_value + weight,
                )
            if at == stop:
                has_rest = False
                if len(target.members):
                    _weigh_unlisted(target, entries[ranges[column, 0] : stop], all_listed[thread], unlisted)
                for label in range(len(of_classes)):
                    if unlisted[label] > 0:
                        present[n_present], tally[label] = label, unlisted[label]
                        n_present, of_value = n_present + 1, of_value + unlisted[label]
            first, left_out = of_value, _left_out(target, tally, present[:n_present], of_value, measure.conditional)
            lesser_values += of_value * (of_value <= total * DOMINANT)
            for label in present[:n_present]:
                batch[CELL, n_cells], batch[OF_VALUE, n_cells] = tally[label], of_value
                batch[OF_CLASS, n_cells], batch[FIRST, n_cells] = of_classes[label], first
                batch[LEFT_OUT, n_cells], tally[label], first, n_cells = left_out, 0, 0.0, n_cells + 1
                if n_cells == BATCH:
                    _flush(batch, n_cells, total, measure, sums)
                    n_cells = 0
            at = end
        _flush(batch, n_cells, total, measure, sums)
        out[JOINT, column], out[OWN, column] = sums[JOINT] / total, _own_entropy(sums[OWN], lesser_values, total)


def _target(labels: np.ndarray, n_classes: int, weights: np.ndarray | None, any_unlisted: bool) -> Target:
    of_classes = np.bincount(labels, weights, n_classes).astype(np.float64)
    heaviest, members, starts = int(of_classes.argmax()), np.empty(0, np.int64), np.empty(0, np.int64)
    if weights is not None and any_unlisted:
        members = np.argsort(labels.astype(np.min_scalar_type(n_classes)), kind="stable")
        starts = np.append(0, np.bincount(labels, minlength=n_classes).cumsum())
    of_lighter, n_with_weight = of_classes[:heaviest].sum() + of_classes[heaviest + 1 :].sum(), (of_classes > 0).sum()
    weights = np.empty(0) if weights is None else weights
    return Target(labels, weights, of_classes, heaviest, float(of_lighter), int(n_with_weight), members, starts)


def run_entropies(
    entries: np.ndarray,
    ranges: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    weights: np.ndarray | None,
    measure: Measure,
) -> np.ndarray:
    """JOINT and OWN for columns whose lines are these (start, stop) of `entries`. Rows not listed share one value."""
    target = _target(labels, n_classes, weights, bool((ranges[:, 1] - ranges[:, 0] < len(labels)).any()))
    width, n_members, out = n_classes + LANES, len(target.members), np.empty((2, len(ranges)))
    with thread_limit(_threads_with_room(len(ranges), 3 * width + n_members // 8, len(entries))):
        tallies, present, listed = (
            scratch((2, width), np.float64),
            scratch((width,), np.int64),
            scratch((n_members,), bool),
        )
        tallies[:], listed[:] = 0, False
        nanoseconds = 8 * len(entries) + 100 * len(ranges)
        _reduce_runs(len(ranges), nanoseconds, entries, ranges, target, measure, tallies, present, listed, out)
    return out
