"""From the cells of contingency tables to entropies, in bits: of dense tables, or of the runs of ranked columns.

Each cell adds its weight times the logarithm of one ratio of weights. With whole weights that ratio is exactly 1 for
independent columns, so their information is exactly 0.
"""

import numpy as np

from fastml._kernels.information.contingency import Layout
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import log2
from fastml._kernels.primitives.ranking import row_at, run_end
from fastml._kernels.primitives.simd import Vec
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import scratch

LANES = 8
BATCH = 64
# What is found for each column: the mutual information or the conditional entropy, and the column's own entropy.
JOINT, OWN = range(2)


@inlined
def _weighted_logs(weights: Vec, ratios: Vec) -> Vec:
    ratios = simd.minimum(simd.maximum(ratios, 2.0**-1000), 2.0**1000)
    return simd.select(weights > 0, weights * log2(ratios), 0)


@inlined
def _cell_terms(cells: Vec, of_values: Vec, of_classes: Vec, total: float, conditional: bool) -> Vec:
    return _weighted_logs(cells, of_values / cells if conditional else cells * total / (of_values * of_classes))


@parallel
def _reduce_tables(
    team: np.ndarray, tables: np.ndarray, layout: Layout, conditional: bool, spare: np.ndarray, out: np.ndarray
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
        joint = own = simd.splat(0, np.float64, LANES)
        for at in range(0, size, LANES):
            some = simd.load(of_values, at, LANES)
            if simd.bits(some > 0):
                own += _weighted_logs(some, total / some)
                for label in range(tables.shape[1]):
                    of_class = simd.splat(cells[label, width], np.float64, LANES)
                    weights = simd.load(cells, (label, at), LANES)
                    if simd.bits(weights > 0):
                        joint += _cell_terms(weights, some, of_class, total, conditional)
        out[JOINT, column] = np.nan if of_values[size - 1] > 0 else simd.lane_sum(joint) / total
        out[OWN, column] = simd.lane_sum(own) / total


def table_entropies(tables: np.ndarray, layout: Layout, n_columns: int, conditional: bool) -> np.ndarray:
    """JOINT and OWN for each column; JOINT is NaN for one with a value outside its slots."""
    widest, out = int((layout.missing - layout.starts).max()) + 2, np.empty((2, n_columns))
    spare = scratch((tables.shape[1] + 1, widest + LANES + 1), np.float64)
    _reduce_tables(n_columns, tables.size * (0.3 + 2 / len(tables)), tables, layout, conditional, spare, out)
    return out


@inlined
def _flush(batch: np.ndarray, n: int, total: float, conditional: bool, sums: np.ndarray) -> None:
    """Add the batch's cells. Each has its weight, its value's, its class's, and if the first its value's again."""
    for at in range(0, n, LANES):
        real, of_values = simd.first_lanes(n - at, LANES), simd.load(batch, (1, at), LANES)
        cells, firsts = (
            simd.select(real, simd.load(batch, (0, at), LANES), 0),
            simd.select(real, simd.load(batch, (3, at), LANES), 0),
        )
        sums[JOINT] += simd.lane_sum(
            _cell_terms(cells, of_values, simd.load(batch, (2, at), LANES), total, conditional)
        )
        sums[OWN] += simd.lane_sum(_weighted_logs(firsts, total / of_values))


@parallel
def _reduce_runs(
    team: np.ndarray,
    entries: np.ndarray,
    ranges: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    of_classes: np.ndarray,
    conditional: bool,
    all_tallies: np.ndarray,
    all_present: np.ndarray,
    out: np.ndarray,
) -> None:
    thread, total = join(team), 0.0
    tally, unlisted, present = all_tallies[thread, 0], all_tallies[thread, 1], all_present[thread]
    batch, sums = simd.stack_array(np.float64, 4, BATCH), simd.stack_array(np.float64, None, 2)
    for label in range(len(of_classes)):
        tally[label], total = 0, total + of_classes[label]
    for column in claim(team):
        at, stop, n_cells = ranges[column, 0], ranges[column, 1], 0
        sums[JOINT] = sums[OWN] = 0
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
                for label in range(len(of_classes)):
                    if unlisted[label] > of_classes[label] * 2.0**-44:  # or it is rounding
                        present[n_present], tally[label] = label, unlisted[label]
                        n_present, of_value = n_present + 1, of_value + unlisted[label]
            for place in range(n_present):
                label = present[place]
                batch[0, n_cells], batch[1, n_cells], batch[2, n_cells] = tally[label], of_value, of_classes[label]
                batch[3, n_cells], tally[label], n_cells = of_value * (place == 0), 0, n_cells + 1
                if n_cells == BATCH:
                    _flush(batch, n_cells, total, conditional, sums)
                    n_cells = 0
            at = end
        _flush(batch, n_cells, total, conditional, sums)
        out[JOINT, column], out[OWN, column] = sums[JOINT] / total, sums[OWN] / total


def run_entropies(
    entries: np.ndarray,
    ranges: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    weights: np.ndarray | None,
    conditional: bool,
) -> np.ndarray:
    """JOINT and OWN for columns whose lines are these (start, stop) of `entries`. Rows not listed share one value."""
    of_classes, out = np.bincount(labels, weights, n_classes).astype(np.float64), np.empty((2, len(ranges)))
    spare = scratch((2, n_classes + LANES), np.float64), scratch((n_classes + LANES,), np.int64)
    nanoseconds, weights = 8 * len(entries) + 100 * len(ranges), np.empty(0) if weights is None else weights
    _reduce_runs(len(ranges), nanoseconds, entries, ranges, labels, weights, of_classes, conditional, *spare, out)
    return out
