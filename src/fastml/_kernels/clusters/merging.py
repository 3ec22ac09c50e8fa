"""Agglomeration in rounds: threads find some clusters' nearest, and then one merges what it can.

Where a merge never brings clusters nearer, all mutually nearest pairs merge at once. A cluster whose nearest has
merged looks again only when a chain of nearest clusters leads to it, or in a sweep now and then: where one cluster
is nearest to all, looking again each time would take cubic time. The other methods merge the closest pair.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.clusters.linkers import (
    CENTROID,
    MEDIAN,
    N_ASKED,
    N_COLUMNS,
    N_MERGES,
    ROUND,
    SWEEP_AT,
    WARD,
    WEIGHTED,
    Centres,
    Clusters,
    Linker,
    Matrix,
)  # fmt: skip
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.panels import pack_panels, padded
from fastml._kernels.primitives.simd import signed
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import count_blocks, join
from fastml._runtime.stages import CALL_NANOSECONDS, ends_stage, next_block, open_stage, staged

LANES = 32
SWEEP_SHARE = 0.4  # of the clusters at the last sweep
ASKED_AT, CHANGED_AT, WALKED_IN, LISTED_IN = range(4)  # the rows of `stamps`: merges so far, and rounds
CURSOR, BLOCK, SPENT = range(5, 8)  # in `counts`


class Agenda(NamedTuple):
    asked: np.ndarray  # the slots whose nearest are wanted
    earlier: np.ndarray
    stamps: np.ndarray
    most_block: int
    most_queries: int  # in a launch


@inlined
def _is_stale(clusters: Clusters, agenda: Agenda, slot: int) -> bool:
    return agenda.stamps[CHANGED_AT, clusters.nearest[slot]] > agenda.stamps[ASKED_AT, slot]


@outlined
def _ask(clusters: Clusters, agenda: Agenda, slot: int) -> None:
    if agenda.stamps[LISTED_IN, slot] != clusters.counts[ROUND]:
        agenda.stamps[LISTED_IN, slot], agenda.asked[clusters.counts[N_ASKED]] = clusters.counts[ROUND], slot
        clusters.counts[N_ASKED] += 1


@outlined
def _merge(linker: Linker, clusters: Clusters, agenda: Agenda, slot: int) -> None:
    merge, other, sizes = clusters.counts[N_MERGES], signed(clusters.nearest[slot]), clusters.sizes
    kept, gone = min(slot, other), max(slot, other)
    clusters.pairs[merge, 0], clusters.pairs[merge, 1], clusters.heights[merge] = kept, gone, clusters.distances[slot]
    both, is_even = sizes[kept] + sizes[gone], clusters.method == WEIGHTED or clusters.method == MEDIAN
    clusters.shares[merge, 0], clusters.shares[merge, 1] = 0.5 if is_even else sizes[kept] / both, both
    sizes[kept], sizes[gone], clusters.distances[gone] = both, 0, np.inf
    clusters.counts[N_MERGES] = agenda.stamps[CHANGED_AT, kept] = agenda.stamps[CHANGED_AT, gone] = merge + 1
    linker.note_merge(clusters, merge)
    _ask(clusters, agenda, kept)


@inlined
def _follow_chains(linker: Linker, clusters: Clusters, agenda: Agenda, n_asked: int) -> None:
    stamps, counts, before = agenda.stamps, clusters.counts, clusters.counts[N_MERGES]
    for first in agenda.earlier[:n_asked]:
        slot = signed(first)
        while stamps[WALKED_IN, slot] != counts[ROUND] and stamps[CHANGED_AT, slot] <= before:
            stamps[WALKED_IN, slot], other = counts[ROUND], signed(clusters.nearest[slot])
            if _is_stale(clusters, agenda, slot):
                if slot != first:
                    _ask(clusters, agenda, slot)
            elif clusters.distances[other] >= clusters.distances[slot]:
                _merge(linker, clusters, agenda, slot)
            else:
                slot = other
    n_left = len(clusters.sizes) - counts[N_MERGES]
    if n_left <= counts[SWEEP_AT]:
        counts[SWEEP_AT] = n_left * SWEEP_SHARE
        for slot in range(len(clusters.sizes)):
            if clusters.sizes[slot] and _is_stale(clusters, agenda, slot):
                _ask(clusters, agenda, slot)


@inlined
def _take_closest(linker: Linker, clusters: Clusters, agenda: Agenda) -> None:
    least, slot = np.inf, 0
    for at in range(0, len(clusters.distances), LANES):
        values = simd.load(clusters.distances, at, LANES)
        if simd.bits(values < least):
            least = simd.lane_min(values)
            slot = at + simd.lowest_bit(simd.bits(values == least))
    if _is_stale(clusters, agenda, slot):
        _ask(clusters, agenda, slot)
    else:
        _merge(linker, clusters, agenda, slot)


@inlined
def _plan(linker: Linker, clusters: Clusters, agenda: Agenda) -> int:
    """The blocks of the next stage, which takes up to `most_queries` of those asked."""
    counts = clusters.counts
    counts[CURSOR] += agenda.most_queries
    if counts[CURSOR] >= counts[N_ASKED]:
        n_asked, counts[N_ASKED], counts[CURSOR], counts[ROUND] = counts[N_ASKED], 0, 0, counts[ROUND] + 1
        for at in range(n_asked):
            agenda.earlier[at], agenda.stamps[ASKED_AT, agenda.asked[at]] = agenda.asked[at], counts[N_MERGES]
        if clusters.method >= CENTROID:
            _take_closest(linker, clusters, agenda)
        else:
            _follow_chains(linker, clusters, agenda, n_asked)
        n_asked, counts[N_ASKED] = counts[N_ASKED], 0
        for at in range(n_asked):  # one may have been merged away since it was asked
            agenda.asked[counts[N_ASKED]] = agenda.asked[at]
            counts[N_ASKED] += clusters.sizes[agenda.asked[at]] > 0
    n = min(counts[N_ASKED] - counts[CURSOR], agenda.most_queries)
    counts[BLOCK], counts[SPENT] = (
        agenda.most_block if n > 16 * agenda.most_block else min(agenda.most_block, 6),
        counts[SPENT] + n,
    )
    is_over = counts[N_MERGES] + 1 == len(clusters.sizes) or counts[SPENT] > agenda.most_queries
    return 0 if is_over else (n + counts[BLOCK] - 1) // counts[BLOCK]


@staged
def _advance(team: np.ndarray, stages: np.ndarray, linker: Linker, clusters: Clusters, agenda: Agenda) -> None:
    join(team)
    counts = clusters.counts
    while True:
        block = next_block(stages)
        if block < 0:
            return
        some = agenda.asked[counts[CURSOR] : min(counts[CURSOR] + agenda.most_queries, counts[N_ASKED])]
        linker.find_nearest(clusters, some[block * counts[BLOCK] : (block + 1) * counts[BLOCK]])
        if ends_stage(stages):
            open_stage(stages, _plan(linker, clusters, agenda))


def _agglomerate(linker: Any, method: int, n: int, each: float, most_block: int) -> tuple[np.ndarray, np.ndarray]:
    counts, distances = np.zeros(8, np.int64), np.full(count_blocks(n, LANES) * LANES, np.inf)
    counts[[N_ASKED, SWEEP_AT, N_COLUMNS, BLOCK]] = n, n, n, most_block
    merges = np.empty((n - 1, 2), np.int32), np.empty(n - 1), np.empty((n - 1, 2))
    clusters = Clusters(method, np.ones(n), np.zeros(n, np.int32), distances, *merges, counts)
    most_queries = max(64 * most_block, int(CALL_NANOSECONDS / each))
    agenda = Agenda(
        np.arange(n, dtype=np.int32), np.empty(n, np.int32), np.zeros((4, n), np.int32), most_block, most_queries
    )
    while counts[N_MERGES] < n - 1:
        counts[SPENT], n_queries = 0, min(counts[N_ASKED] - counts[CURSOR], most_queries)
        _advance(count_blocks(int(n_queries), int(counts[BLOCK])), min(n * each / 20, 1e6), linker, clusters, agenda)
    return clusters.pairs, np.sqrt(clusters.heights) if method >= WARD else clusters.heights


def merge_centres(X: np.ndarray, method: int) -> tuple[np.ndarray, np.ndarray]:
    """The merged pairs of rows and their heights, for Ward's, the centroid or the median method. X is float64."""
    lows, highs, n = X.min(axis=0), X.max(axis=0), len(X)
    rows = X - np.where(np.minimum(np.abs(lows), np.abs(highs)) > highs - lows, lows, 0)  # which rounds nothing
    inverses = np.where(np.arange(padded(n)) < n, 1.0, np.nan)
    slots = np.arange(n, dtype=np.int32)
    linker = Centres(rows, np.zeros_like(rows), rows.copy(), pack_panels(rows), inverses, slots, slots.copy())
    return _agglomerate(linker, method, n, n * (0.1 + 0.02 * X.shape[1]), 24)


def merge_matrix(matrix: np.ndarray, method: int) -> tuple[np.ndarray, np.ndarray]:
    """The same from finite float64 distances, for any method but single linkage. It spoils them."""
    n = len(matrix)
    if method >= WARD:
        np.square(matrix, out=matrix)
    np.fill_diagonal(matrix, np.inf)
    linker = Matrix(matrix, np.zeros(n, np.int64), np.full(n, -1), np.empty((n, 2)))
    return _agglomerate(linker, method, n, float(n), 1 + 4000 // n)
