"""Each cluster's weight, mean and scatter, kept up to date from the rows that change cluster.

Sums are float64 and relative to an anchor near the cluster, so an offset costs no digits. Adding and taking away
a far row does; `churn` measures that, and a cluster with too much of it is summed afresh.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._runtime.compile import callable_too, inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel

LANES = 4
SCAN = 32
PART_MULTIPLE = 64  # whole scans, and whole panels at any vector width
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


class Ledger(NamedTuple):
    """Sums in parts, which depend on the data alone, and their `summary`."""

    weights: np.ndarray  # empty for ones
    summed: np.ndarray  # the cluster in whose sums each row is, or -1; PART_MULTIPLE spare entries follow
    part_rows: int
    parts: np.ndarray
    n_moves: np.ndarray  # for each part: the rows with weight that last changed cluster
    stale: np.ndarray  # the clusters to sum afresh
    summary: Summary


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


@inlined
def move_rows(X: np.ndarray, labels: np.ndarray, ledger: Ledger, part: int) -> None:
    """Move each row of the part to the sums of cluster `labels[row]`."""
    moved, weights, summed = simd.stack_array(np.int32, None, BATCH), ledger.weights, ledger.summed
    anchors, totals, n_weighty = ledger.summary.anchors, ledger.parts[part], 0
    at, stop = part * ledger.part_rows, min((part + 1) * ledger.part_rows, len(X))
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
    ledger.n_moves[part] = n_weighty


@parallel
def _move_all_rows(team: np.ndarray, X: np.ndarray, labels: np.ndarray, ledger: Ledger) -> None:
    join(team)
    for part in claim(team):
        move_rows(X, labels, ledger, part)


@inlined
def merge_parts(ledger: Ledger) -> int:
    """Add the parts in order. Mark the stale clusters, and return their number."""
    parts, totals, stale = ledger.parts, ledger.summary.totals, ledger.stale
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


_merge_parts = callable_too(merge_parts)


class RunningSums:
    """The `summary` of X under the labels last given to `update`."""

    def __init__(self, X: np.ndarray, weights: np.ndarray | None, anchors: np.ndarray) -> None:
        (n, n_features), k = X.shape, len(anchors)
        width = count_blocks(n_features, LANES) * LANES
        n_parts = max(
            min(MOST_PARTS, n // max(PART_ROWS, PART_ROWS_FOR_EACH_CLUSTER * k)), 1 + (n >= 8 * k + PART_ROWS)
        )
        n_parts = max(n_parts, min(X.size // MOST_PART_VALUES, n // (8 * k)))
        part_rows = count_blocks(n, n_parts * PART_MULTIPLE) * PART_MULTIPLE
        parts = np.zeros((count_blocks(n, part_rows), k, HEAD + width))
        self.summary = Summary(np.zeros((k, width)), np.empty((k, HEAD + width)))
        self.summary.anchors[:, :n_features] = anchors
        weights, summed = np.empty(0) if weights is None else weights, np.full(n + PART_MULTIPLE, -1, np.int32)
        n_moves, stale = np.empty(len(parts), np.int64), np.empty(k, np.bool_)
        self.ledger = Ledger(weights, summed, part_rows, parts, n_moves, stale, self.summary)
        self._X, self._moves = X, n

    def _move(self, labels: np.ndarray) -> int:
        X, ledger = self._X, self.ledger
        _move_all_rows(len(ledger.parts), 0.4 * len(X) + self._moves * (30 + X.shape[1]), X, labels, ledger)
        return _merge_parts(ledger)

    def update(self, labels: np.ndarray) -> int:
        """Bring the summary up to date; return how many rows with weight changed cluster."""
        n_stale = self._move(labels)
        self._moves = sum(self.ledger.n_moves.tolist())
        if n_stale:
            self.refresh(labels)
        return self._moves

    def refresh(self, labels: np.ndarray) -> None:
        """Sum the stale clusters afresh, each about its heaviest row, so that equal rows sum to zero."""
        weights, stale = self.ledger.weights, self.ledger.stale
        members = np.flatnonzero(stale[labels])
        self.ledger.parts[:, stale], self.ledger.summed[members] = 0, -1
        if len(weights):
            members = members[np.argsort(-weights[members], kind="stable")]
        clusters, firsts = np.unique(labels[members], return_index=True)
        self.summary.anchors[clusters, : self._X.shape[1]] = self._X[members[firsts]]
        self._move(labels)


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


@inlined
def shift_centres(summary: Summary, counts: np.ndarray, centres: np.ndarray, drifts: np.ndarray) -> float:
    """Move each centre to the mean of its rows and of itself, weighing `counts` if any; one without rows stays.

    Set `drifts`, rounded up, and return the sum of their squares.
    """
    total = 0.0
    for cluster in range(len(centres)):
        square, count = 0.0, counts[cluster] if len(counts) else 0.0
        if summary.totals[cluster, WEIGHT] > 0:
            for f in range(centres.shape[1]):
                before, anchor = np.float64(centres[cluster, f]), summary.anchors[cluster, f]
                pull = summary.totals[cluster, HEAD + f] + count * (before - anchor)
                centres[cluster, f] = anchor + pull / (summary.totals[cluster, WEIGHT] + count)
                square += (centres[cluster, f] - before) ** 2
        drifts[cluster] = np.sqrt(square) * (1 + 2.0**-22) + 1e-35
        total += square
    return total


move_centres = callable_too(shift_centres)
