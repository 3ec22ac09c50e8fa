"""k-medoids by eager swaps, as in FasterPAM: one pass over a candidate's distances prices its swap with every medoid.

Threads price a batch of candidates, which lie in the lanes. The best in each cluster are then tried in turn.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch
from fastml._runtime.progress import steps

LANES = 64
AHEAD = 8
LEAST_GAIN = 1e-12  # as a share of the cost
TRIES_PER_CLUSTER = 3


class Assignment(NamedTuple):
    medoids: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray  # (2, n): each point's nearest medoid and its second
    distances: np.ndarray  # (2, n) float64, to those


@parallel
def _price(
    team: np.ndarray, matrix: np.ndarray, state: Assignment, first: int, all_losses: np.ndarray, out: np.ndarray
) -> None:
    """For each candidate from `first`, the change in cost of its best swap."""
    losses = all_losses[join(team)]
    for block in claim(team):
        left, shared = first + block * LANES, simd.splat(0, np.float64, LANES)
        for cluster in range(len(losses)):
            simd.store(losses, (cluster, 0), shared)
        for point in range(len(matrix)):
            for line in range(left, min(left + LANES, len(matrix)), 8):
                simd.prefetch(matrix, (min(point + AHEAD, len(matrix) - 1), line))
            row = matrix[point]
            found = simd.load(row, left, LANES) if left + LANES <= len(row) else simd.load_rest(row, left, LANES)
            changes = (
                simd.minimum(simd.convert(found, np.float64), state.distances[1, point]) - state.distances[0, point]
            )
            at, weight = (state.clusters[0, point], 0), state.weights[point]
            shared = simd.multiply_add(simd.minimum(changes, 0), weight, shared)
            simd.store(losses, at, simd.multiply_add(simd.maximum(changes, 0), weight, simd.load(losses, at, LANES)))
        least = simd.load(losses, (0, 0), LANES)
        for cluster in range(1, len(losses)):
            least = simd.minimum(least, simd.load(losses, (cluster, 0), LANES))
        simd.store_rest(out, block * LANES, shared + least)


@inlined
def _offer(state: Assignment, point: int, cluster: int, distance: float) -> None:
    clusters, distances, at = state.clusters, state.distances, unsigned(point)
    if distance < distances[0, at]:
        clusters[1, at], distances[1, at], clusters[0, at], distances[0, at] = (
            clusters[0, at],
            distances[0, at],
            cluster,
            distance,
        )
    elif distance < distances[1, at]:
        clusters[1, at], distances[1, at] = cluster, distance


@inlined
def _reassign(matrix: np.ndarray, state: Assignment, changed: int) -> None:
    row = matrix[state.medoids[changed]]
    for point in range(len(matrix)):
        if state.clusters[0, point] == changed or state.clusters[1, point] == changed:
            state.distances[0, point] = state.distances[1, point] = np.inf
            for cluster in range(len(state.medoids)):
                _offer(state, point, cluster, matrix[unsigned(state.medoids[cluster]), point])
        else:
            _offer(state, point, changed, row[point])


@kernel
def _try(matrix: np.ndarray, state: Assignment, candidates: np.ndarray, least_gain: float, losses: np.ndarray) -> int:
    """Make each candidate's best swap if it gains that much; return how many did. A candidate of -1 assigns afresh."""
    n_swaps = 0
    for candidate in candidates:
        best, shared, row = 0, 0.0, matrix[candidate]
        for cluster in range(len(losses)):
            losses[cluster] = 0
        for point in range(len(row) if candidate >= 0 else 0):
            change = (min(row[point], state.distances[1, point]) - state.distances[0, point]) * state.weights[point]
            shared += min(change, 0.0)
            losses[np.uint32(state.clusters[0, point])] += max(change, 0.0)
        for cluster in range(len(losses)):
            best = cluster if losses[cluster] < losses[best] else best
        if shared + losses[best] < -least_gain or candidate < 0:
            state.medoids[best], n_swaps = candidate if candidate >= 0 else state.medoids[best], n_swaps + 1
            _reassign(matrix, state, best)
    return n_swaps


def spread_medoids(matrix: np.ndarray, weights: np.ndarray, k: int, random: np.random.RandomState) -> np.ndarray:
    """Each drawn with a chance in proportion to its weighted distance from those before it."""
    medoids, nearest = np.empty(k, np.int64), np.full(len(matrix), np.inf)
    for turn, draw in enumerate(random.random_sample(k)):
        chances = (weights * nearest if turn else weights).cumsum()
        if not chances[-1]:
            return np.append(medoids[:turn], np.setdiff1d(np.arange(k), medoids[:turn])[: k - turn])
        medoids[turn] = chances.searchsorted(min(draw, 1 - 1e-15) * chances[-1], "right")
        np.minimum(nearest, matrix[medoids[turn]], out=nearest)
    return medoids


def swap_medoids(
    matrix: np.ndarray, weights: np.ndarray, medoids: np.ndarray, max_iter: int, label: str | None
) -> tuple[float, int, bool]:
    """Improve `medoids` in place, on symmetric distances. Return the cost, the passes, and whether no swap is left."""
    n, k = len(matrix), len(medoids)
    state, losses = (
        Assignment(medoids, weights, np.zeros((2, n), np.int32), np.empty((2, n))),
        scratch((k, LANES), np.float64),
    )
    _try(matrix, state, np.array([-1]), 0.0, losses[0, :, 0].copy())
    size = LANES * max(4, count_blocks(n, 16 * LANES))
    firsts, n_quiet, n_passes = range(0, n, size), 0, 0
    for n_passes in (each + 1 for each in steps(max_iter, label)):
        for first in firsts:
            cost, changes = float((state.distances[0] * weights).sum()), np.empty(min(size, n - first))
            _price(count_blocks(len(changes), LANES), 0.3 * n * len(changes), matrix, state, first, losses, changes)
            better = np.flatnonzero(changes < -LEAST_GAIN * cost)
            better = better[np.lexsort((changes[better], state.clusters[0, first + better]))]
            own = state.clusters[0, first + better]
            ranks = np.arange(len(better)) - own.searchsorted(own)
            chosen = first + better[np.lexsort((changes[better], ranks))][: np.count_nonzero(ranks < TRIES_PER_CLUSTER)]
            n_quiet = 0 if _try(matrix, state, chosen, LEAST_GAIN * cost / 2, np.empty(k)) else n_quiet + 1
            if n_quiet == len(firsts):
                return cost, n_passes, True
    return float((state.distances[0] * weights).sum()), n_passes, False
