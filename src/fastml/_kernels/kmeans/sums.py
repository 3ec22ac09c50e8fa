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
# The values before a cluster's sums. SQUARES is the weighted sum of squared distances to the anchor.
WEIGHT, SQUARES, WEIGHT_CHURN, SQUARES_CHURN, HEAD = range(5)
BATCH = 1024


class Summary(NamedTuple):
    """For each cluster: its anchor, and HEAD values followed by the weighted sums of `x - anchor`. Both are padded."""

    anchors: np.ndarray
    totals: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.totals[:, WEIGHT]

    def overall_mean(self, n_features: int) -> np.ndarray:
        """The weighted mean of all rows, as one row."""
        origin = self.anchors[self.weights.argmax()]
        offsets = self.weights[:, None] * (self.anchors - origin) + self.totals[:, HEAD:]
        return (origin + offsets.sum(axis=0) / self.weights.sum())[None, :n_features]


@inlined
def _add_row(x: np.ndarray, weight: float, anchor: np.ndarray, totals: np.ndarray) -> None:
    """Add a row to one cluster's totals, or with a negative weight take it away."""
    squares = simd.splat(0, np.float64, LANES)
    for f in range(0, len(anchor), LANES):
        values = simd.load(x, f, LANES) if f + LANES <= len(x) else simd.load_rest(x, f, LANES)
        offsets = simd.convert(values, np.float64) - simd.load(anchor, f, LANES)
        squares += offsets * offsets
        simd.store(totals, HEAD + f, simd.load(totals, HEAD + f, LANES) + offsets * weight)
    lanes = simd.lane_numbers(HEAD)
    head = simd.select((lanes & 1) == SQUARES, simd.splat(simd.lane_sum(squares), np.float64, HEAD), 1) * weight
    simd.store(totals, 0, simd.load(totals, 0, HEAD) + simd.select(lanes < WEIGHT_CHURN, head, simd.absolute(head)))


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
    n_moves: np.ndarray,
) -> None:
    """Move each row from cluster `summed[row]`, or none if -1, to `labels[row]`. No weights means ones."""
    join(team)
    moved = simd.stack_array(np.int32, None, BATCH)
    for part in claim(team):
        totals, at, stop, n_weighty = parts[part], part * part_rows, min((part + 1) * part_rows, len(X)), 0
        while at < stop:
            n = 0
            while at < stop and n <= BATCH - SCAN:
                some = simd.load(labels, at, SCAN) if at + SCAN <= stop else simd.load_rest(labels, at, SCAN)
                changed = some != simd.load(summed, at, SCAN)
                n = simd.append_bits(simd.bits(changed & simd.first_lanes(stop - at, SCAN)), at, moved, n)
                at += SCAN
            for i in range(n):
                simd.prefetch(X, (moved[np.uintp(min(i + 8, n - 1))], 0))
                row = np.uint32(moved[i])
                weight, cluster, old = (weights[row] if len(weights) else 1.0), labels[row], summed[row]
                summed[row] = cluster
                n_weighty += weight > 0
                while cluster >= 0 and weight != 0:
                    _add_row(X[row], weight, anchors[np.uint32(cluster)], totals[np.uint32(cluster)])
                    cluster, old, weight = old, np.int32(-1), -weight
        n_moves[part] = n_weighty


@kernel
def _merge(parts: np.ndarray, totals: np.ndarray, stale: np.ndarray) -> int:
    """Add the parts in order. Mark the stale clusters, and return their number."""
    n_stale = 0
    for cluster in range(len(totals)):
        total, squares = totals[cluster], simd.splat(0, np.float64, LANES)
        for f in range(0, len(total), LANES):
            values = simd.splat(0, np.float64, LANES)
            for part in range(len(parts)):
                values += simd.load(parts, (part, cluster, f), LANES)
            simd.store(total, f, values)
            if f >= HEAD:
                squares += values * (values / total[WEIGHT])
        scatter = total[SQUARES] - simd.lane_sum(squares)
        weight_sound = total[WEIGHT_CHURN] <= TOLERATED_CHURN * total[WEIGHT]
        stale[cluster] = total[WEIGHT_CHURN] > 0 and not (
            weight_sound and total[SQUARES_CHURN] <= TOLERATED_CHURN * scatter
        )
        n_stale += stale[cluster]
    return n_stale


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
        self._summed, self._stale = np.full(n + SCAN, -1, np.int32), np.empty(k, np.bool_)
        self._moves = n
        self.summary = Summary(self._anchors, self._totals)

    def _move(self, labels: np.ndarray) -> tuple[int, int]:
        X, parts, n_moves = self._X, self._parts, np.empty(len(self._parts), np.int64)
        nanoseconds = 0.4 * len(X) + self._moves * (30 + X.shape[1])
        _move_rows(
            len(parts),
            nanoseconds,
            X,
            self._weights,
            labels,
            self._anchors,
            self._part_rows,
            self._summed,
            parts,
            n_moves,
        )
        return sum(n_moves.tolist()), _merge(parts, self._totals, self._stale)

    def update(self, labels: np.ndarray) -> int:
        """Bring the summary up to date; return how many rows with weight changed cluster."""
        self._moves, n_stale = self._move(labels)
        if n_stale:
            members = np.flatnonzero(self._stale[labels])
            self._parts[:, self._stale], self._summed[members] = 0, -1
            if len(self._weights):
                members = members[np.argsort(-self._weights[members], kind="stable")]
            clusters, firsts = np.unique(labels[members], return_index=True)
            self._anchors[clusters, : self._X.shape[1]] = self._X[
                members[firsts]
            ]  # a heaviest row, so equal rows sum to zero
            self._move(labels)
        return self._moves


@kernel
def cost_about(summary: Summary, centres: np.ndarray) -> float:
    """The weighted sum of squared distances from the rows to their clusters' `centres`, or to a single one."""
    total = 0.0
    for cluster in range(len(summary.totals)):
        centre, cost = centres[cluster if len(centres) > 1 else 0], summary.totals[cluster, SQUARES]
        if summary.totals[cluster, WEIGHT] > 0:
            for f in range(len(centre)):
                shift = centre[f] - summary.anchors[cluster, f]
                cost += shift * (summary.totals[cluster, WEIGHT] * shift - 2 * summary.totals[cluster, HEAD + f])
            total += simd.maximum(cost, 0)
    return total


@kernel
def move_centres(summary: Summary, counts: np.ndarray, centres: np.ndarray, drifts: np.ndarray) -> float:
    """Move each centre to the mean of its rows and of itself, weighing `counts`; one without rows stays.

    Set `drifts`, rounded up, and return the sum of their squares.
    """
    total = 0.0
    for cluster in range(len(centres)):
        square, count = 0.0, counts[cluster]
        if summary.totals[cluster, WEIGHT] > 0:
            for f in range(centres.shape[1]):
                before, anchor = np.float64(centres[cluster, f]), summary.anchors[cluster, f]
                pull = summary.totals[cluster, HEAD + f] + count * (before - anchor)
                centres[cluster, f] = anchor + pull / (summary.totals[cluster, WEIGHT] + count)
                square += (centres[cluster, f] - before) ** 2
        drifts[cluster] = np.sqrt(square) * (1 + 2.0**-22) + 1e-35
        total += square
    return total
