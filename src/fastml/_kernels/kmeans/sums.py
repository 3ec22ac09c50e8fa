"""Each cluster's weight, mean and scatter, kept up to date from the rows that change cluster.

Sums are float64 and relative to an anchor near the cluster, so an offset costs no digits. Adding and taking away
a far row does; `churn` measures that, and a cluster with too much of it is summed afresh.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel

LANES = 4
SCAN = 32
MOST_PARTS, PART_ROWS, PART_ROWS_FOR_EACH_CLUSTER, MOST_PART_VALUES = 64, 2048, 32, 2**26
TOLERATED_CHURN = 1e5
# The values that come before a cluster's sums. MOVES counts arrivals; a zero-weight row counts nowhere.
WEIGHT, SQUARES, COUNT, WEIGHT_CHURN, SQUARES_CHURN, MOVES = range(6)
HEAD = 8


class Summary(NamedTuple):
    """For each cluster: the weight, and weighted sums of `x - anchor` and of its squared length."""

    anchors: np.ndarray
    weights: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


@inlined
def _add_row(x: np.ndarray, weight: float, anchor: np.ndarray, totals: np.ndarray) -> None:
    """Add a row to one cluster's totals, or with a negative weight take it away."""
    squares = simd.splat(0, np.float64, LANES)
    for f in range(0, len(x), LANES):
        values = simd.load(x, f, LANES) if f + LANES <= len(x) else simd.load_rest(x, f, LANES)
        offsets = simd.convert(values, np.float64) - simd.load(anchor, f, LANES)
        squares += offsets * offsets
        simd.store(totals, HEAD + f, simd.load(totals, HEAD + f, LANES) + offsets * weight)
    square = simd.lane_sum(squares) * weight
    totals[WEIGHT] += weight
    totals[SQUARES] += square
    totals[COUNT] += 1 if weight > 0 else -1
    totals[WEIGHT_CHURN] += abs(weight)
    totals[SQUARES_CHURN] += abs(square)
    totals[MOVES] += weight > 0


@parallel
def _move_rows(
    team: np.ndarray,
    X: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    anchors: np.ndarray,
    part_rows: int,
    summed: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Move each row from cluster `summed[row]`, or none if -1, to `labels[row]`. No weights means ones."""
    join(team)
    for part in claim(team):
        totals, stop = parts[part], min((part + 1) * part_rows, len(X))
        for at in range(part * part_rows, stop, SCAN):
            if at + SCAN <= stop:
                moved = simd.bits(simd.load(labels, at, SCAN) != simd.load(summed, at, SCAN))
            else:
                moved = simd.bits(simd.load_rest(labels, at, SCAN) != simd.load_rest(summed, at, SCAN))
            while moved:
                row = np.uintp(at + simd.lowest_bit(moved))
                moved &= moved - 1
                weight = weights[row] if len(weights) else 1.0
                old, new = summed[row], labels[row]
                summed[row] = new
                if weight > 0:
                    for side in range(1 + (old >= 0)):
                        cluster = np.uint32(old if side else new)
                        _add_row(X[row], -weight if side else weight, anchors[cluster], totals[cluster])


@kernel
def _merge(parts: np.ndarray, totals: np.ndarray, stale: np.ndarray) -> tuple[int, int]:
    """Add the parts in order and mark the stale clusters. Return the number of moves and of stale clusters."""
    n_moves = n_stale = 0
    for cluster in range(len(totals)):
        total = totals[cluster]
        for f in range(0, len(total), LANES):
            values = simd.splat(0, np.float64, LANES)
            for part in range(len(parts)):
                values += simd.load(parts, (part, cluster, f), LANES)
            simd.store(total, f, values)
        n_moves += int(total[MOVES])
        for part in range(len(parts)):
            parts[part, cluster, MOVES] = 0
        scatter = total[SQUARES]
        for f in range(HEAD, len(total)):
            scatter -= total[f] * (total[f] / total[WEIGHT])
        sound = (
            total[SQUARES_CHURN] <= TOLERATED_CHURN * scatter and total[WEIGHT_CHURN] <= TOLERATED_CHURN * total[WEIGHT]
        )
        stale[cluster] = total[WEIGHT_CHURN] > 0 and not (sound and total[COUNT] > 0)
        n_stale += stale[cluster]
    return n_moves, n_stale


class RunningSums:
    """The `summary` of X under the labels last given to `update`. The parts depend on the data alone."""

    def __init__(self, X: np.ndarray, weights: np.ndarray | None, anchors: np.ndarray) -> None:
        (n, n_features), k = X.shape, len(anchors)
        self._X, self._weights = X, np.empty(0) if weights is None else weights
        width = count_blocks(n_features, LANES) * LANES
        n_parts = max(
            min(MOST_PARTS, n // max(PART_ROWS, PART_ROWS_FOR_EACH_CLUSTER * k)), 1 + (n >= 8 * k + PART_ROWS)
        )
        n_parts = max(n_parts, min(X.size // MOST_PART_VALUES, n // (8 * k)))
        self._part_rows = count_blocks(n, n_parts * SCAN) * SCAN
        self._parts = np.zeros((count_blocks(n, self._part_rows), k, HEAD + width))
        self._anchors, self._totals = np.zeros((k, width)), np.empty((k, HEAD + width))
        self._anchors[:, :n_features] = anchors
        self._summed, self._stale = np.full(n, -1, np.int32), np.empty(k, np.bool_)
        self._moves = n
        totals = self._totals
        sums = totals[:, HEAD : HEAD + n_features]
        self.summary = Summary(self._anchors[:, :n_features], totals[:, WEIGHT], sums, totals[:, SQUARES])

    def _move(self, labels: np.ndarray) -> tuple[int, int]:
        X, parts = self._X, self._parts
        nanoseconds = 0.2 * len(X) + self._moves * (8 + 0.5 * X.shape[1])
        _move_rows(
            len(parts), nanoseconds, X, self._weights, labels, self._anchors, self._part_rows, self._summed, parts
        )
        return _merge(parts, self._totals, self._stale)

    def update(self, labels: np.ndarray) -> int:
        """Bring the summary up to date; return how many rows with weight changed cluster."""
        self._moves, n_stale = self._move(labels)
        if n_stale:
            members = np.flatnonzero(self._stale[labels])
            self._parts[:, self._stale], self._summed[members] = 0, -1
            if len(self._weights):
                members = members[self._weights[members] > 0]
            clusters, firsts = np.unique(labels[members], return_index=True)
            self.summary.anchors[clusters] = self._X[members[firsts]]  # a cluster of equal rows then sums to zero
            self._move(labels)
        return self._moves


def cost_about(summary: Summary, centres: np.ndarray) -> float:
    """The weighted sum of squared distances from the rows to their clusters' `centres`, or to one point."""
    shifts = centres - summary.anchors
    cost = summary.squares + np.einsum("ij,ij->i", shifts, summary.weights[:, None] * shifts - 2 * summary.sums)
    return max(float(cost.sum()), 0.0)


@kernel
def move_centres(
    anchors: np.ndarray, weights: np.ndarray, sums: np.ndarray, centres: np.ndarray, drifts: np.ndarray
) -> float:
    """Move each centre with weight to its mean. Set `drifts`, rounded up; return the sum of their squares."""
    total = 0.0
    for cluster in range(len(centres)):
        square = 0.0
        if weights[cluster] > 0:
            for f in range(centres.shape[1]):
                before = np.float64(centres[cluster, f])
                centres[cluster, f] = anchors[cluster, f] + sums[cluster, f] / weights[cluster]
                square += (centres[cluster, f] - before) ** 2
        drifts[cluster] = np.sqrt(square) * (1 + 2.0**-22) + 1e-35
        total += square
    return total
