"""Votes and means among neighbours."""

import numpy as np

from fastml._runtime.compile import kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_count

ROWS_PER_BLOCK = 1024


@parallel
def _vote(
    team: np.ndarray,
    ids: np.ndarray,
    weights: np.ndarray | None,
    classes: np.ndarray,
    tallies: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Add up the votes in a zeroed row of `tallies`: the query's own, or the thread's if `winners` are wanted."""
    thread = join(team)
    for block in claim(team):
        for query in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(ids))):
            tally, neighbours = tallies[thread if len(winners) else query], ids[query]
            for j in range(len(neighbours)):
                tally[classes[neighbours[j]]] += 1.0 if weights is None else weights[query, j]
            if len(winners):
                best = classes[neighbours[0]]
                for neighbour in neighbours:
                    rival = classes[neighbour]
                    wins = (tally[rival] > tally[best]) | ((tally[rival] == tally[best]) & (rival < best))
                    best = rival if wins else best
                winners[query] = best
                for neighbour in neighbours:
                    tally[classes[neighbour]] = 0


def winning_classes(ids: np.ndarray, weights: np.ndarray | None, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """Each query's class with the most weight; the lowest in a tie. `classes` holds the points' class numbers."""
    winners, tallies = np.empty(len(ids), np.int64), np.zeros((thread_count(), n_classes + 8))
    _vote(count_blocks(len(ids), ROWS_PER_BLOCK), 4 * ids.size, ids, weights, classes, tallies, winners)
    return winners


def class_shares(ids: np.ndarray, weights: np.ndarray | None, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's share of each query's weight."""
    require_memory(8 * len(ids) * n_classes, "The table of probabilities", "Pass the queries in parts.")
    tallies = np.zeros((len(ids), n_classes))
    _vote(count_blocks(len(ids), ROWS_PER_BLOCK), 2 * ids.size, ids, weights, classes, tallies, np.empty(0, np.int64))
    tallies /= ids.shape[1] if weights is None else weights.sum(axis=1, keepdims=True)
    return tallies


@parallel
def _average(
    team: np.ndarray, ids: np.ndarray, weights: np.ndarray | None, targets: np.ndarray, out: np.ndarray
) -> None:
    join(team)
    for block in claim(team):
        for query in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(ids))):
            for output in range(out.shape[1]):
                total = whole = 0.0
                for j in range(ids.shape[1]):
                    weight = 1.0 if weights is None else weights[query, j]
                    total, whole = total + weight * targets[ids[query, j], output], whole + weight
                out[query, output] = total / whole


def weighted_means(ids: np.ndarray, weights: np.ndarray | None, targets: np.ndarray) -> np.ndarray:
    """Each query's weighted mean of its neighbours' rows of `targets`."""
    out = np.empty((len(ids), targets.shape[1]), targets.dtype)
    _average(count_blocks(len(ids), ROWS_PER_BLOCK), 2 * ids.size * out.shape[1], ids, weights, targets, out)
    return out


@kernel
def _invert(distances: np.ndarray, weights: np.ndarray) -> None:
    for query in range(len(distances)):
        nearest = distances[query, 0]
        for j in range(distances.shape[1]):
            distance = np.float64(distances[query, j])
            if 1e-100 < nearest < 1e100:
                weights[query, j] = 1 / distance
            else:
                weights[query, j] = 1.0 if distance == nearest else nearest / distance


def inverse_distances(distances: np.ndarray) -> np.ndarray:
    """Weights in proportion to 1 / distance, for rows in rising order. Exact matches leave the others no weight."""
    weights = np.empty(distances.shape)
    _invert(distances, weights)
    return weights
