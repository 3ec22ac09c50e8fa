"""Divisive clustering (DIANA), a level of clusters at a time. Each cluster is a run of `order`, in rising rows."""

import numpy as np

from fastml._kernels.clusters.hierarchy import as_linkage
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import Vec, unsigned
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel

LANES = 8
ROWS_PER_BLOCK = 32
TIE = 1e-13  # as a share of the diameter: means closer than this are equal but for rounding
SUM, FARTHEST, TO_SPLINTER, GAIN = range(4)  # the rows of `lines`, by place


@inlined
def _distances(row: np.ndarray, members: np.ndarray, at: int) -> Vec:
    if len(members) == len(row):
        return simd.load_rest(row, at, LANES)
    if at + LANES <= len(members):
        return simd.gather(row, simd.load(members, at, LANES))
    return simd.select(
        simd.first_lanes(len(members) - at, LANES), simd.gather(row, simd.load_rest(members, at, LANES)), 0
    )


@parallel
def _measure(
    team: np.ndarray, matrix: np.ndarray, order: np.ndarray, places: np.ndarray, runs: np.ndarray, lines: np.ndarray
) -> None:
    """For each of these places, the sum and the largest of its distances within its run."""
    join(team)
    for block in claim(team):
        for turn in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(places))):
            row, members = matrix[order[places[turn]]], order[runs[turn, 0] : runs[turn, 1]]
            sums = largest = simd.splat(0, np.float64, LANES)
            for at in range(0, len(members), LANES):
                found = _distances(row, members, at)
                sums, largest = sums + found, simd.maximum(largest, found)
            lines[SUM, places[turn]], lines[FARTHEST, places[turn]] = simd.lane_sum(sums), simd.lane_max(largest)


@inlined
def _first_above(values: np.ndarray, least: float) -> int:
    for at in range(0, len(values), LANES):
        found = simd.bits(simd.load_rest(values, at, LANES) >= least)
        if found:
            return at + simd.lowest_bit(found)
    return 0


@parallel
def _split(
    team: np.ndarray, matrix: np.ndarray, order: np.ndarray, runs: np.ndarray, lines: np.ndarray, spare: np.ndarray,
    cuts: np.ndarray, heights: np.ndarray,
) -> None:  # fmt: skip
    """Move each run's splinter group to its front, and note where that ends, and the diameter."""
    join(team)
    for run in claim(team):
        start, stop = runs[run, 0], runs[run, 1]
        members, sums, to_splinter, gains = (
            order[start:stop],
            lines[SUM][start:stop],
            lines[TO_SPLINTER][start:stop],
            lines[GAIN][start:stop],
        )
        diameter, best, n, n_moved = 0.0, 0.0, stop - start, 0
        for at in range(n):
            diameter, best, to_splinter[at] = (
                max(diameter, lines[FARTHEST, unsigned(start + at)]),
                max(best, sums[at]),
                0.0,
            )
        mover = _first_above(sums, best - TIE * n * diameter)
        while diameter > 0:
            row, n_moved, sums[mover] = matrix[members[mover]], n_moved + 1, -np.inf
            if n_moved + 1 == n:
                break
            largest = simd.splat(0, np.float64, LANES)
            for at in range(0, n, LANES):
                inside = simd.load_rest(to_splinter, at, LANES) + _distances(row, members, at)
                found = (simd.load_rest(sums, at, LANES) - inside) * (1 / (n - n_moved - 1)) - inside * (1 / n_moved)
                simd.store_rest(to_splinter, at, inside)
                simd.store_rest(gains, at, found)
                largest = simd.maximum(largest, found)
            if simd.lane_max(largest) <= 2 * TIE * diameter:
                break
            mover = _first_above(gains, simd.lane_max(largest) - TIE * diameter)
        front, back = start, start + n_moved
        for at in range(n):
            moved = sums[at] < 0
            spare[unsigned(front if moved else back)], front, back = members[at], front + moved, back + 1 - moved
        for at in range(n):
            members[at] = spare[unsigned(start + at)]
        cuts[run], heights[run] = start + n_moved, diameter


def diana(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The linkage matrix and the divisive coefficient, from finite float64 distances."""
    n, level = len(matrix), 0
    order, spare, lines, runs = (
        np.arange(n, dtype=np.int32),
        np.empty(n, np.int32),
        np.empty((4, n)),
        np.array([[0, n]]),
    )
    banner, levels = np.zeros(n + 1), np.full(n + 1, n)  # of the split before each place
    while len(runs):
        sizes, cuts, heights = runs[:, 1] - runs[:, 0], np.empty(len(runs), np.int64), np.empty(len(runs))
        places, work = (
            np.arange(sizes.sum()) + (runs[:, 1] - sizes.cumsum()).repeat(sizes),
            float((sizes * (sizes + 20)).sum()),
        )
        _measure(
            count_blocks(len(places), ROWS_PER_BLOCK), work, matrix, order, places, runs.repeat(sizes, axis=0), lines
        )
        _split(len(runs), work, matrix, order, runs, lines, spare, cuts, heights)
        runs, cuts, heights, level = runs[heights > 0], cuts[heights > 0], heights[heights > 0], level + 1
        banner[cuts], levels[cuts] = heights, level
        runs = np.stack([runs[:, 0], cuts, cuts, runs[:, 1]], axis=1).reshape(-1, 2)
        runs = runs[runs[:, 1] - runs[:, 0] > 1]
    banner[[0, n]] = diameter = banner.max()
    coefficient = 1 - np.minimum(banner[1:], banner[:-1]).mean() / diameter if diameter else 0.0
    pairs, heights = np.stack([order[:-1], order[1:]], axis=1), banner[1:n]
    return as_linkage(pairs, heights, np.lexsort((-levels[1:n], heights))), float(coefficient)
