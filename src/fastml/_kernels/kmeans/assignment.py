"""Each row's exactly nearest centre, at the least cost.

A row goes on to the next stage only if the one before cannot settle it:
1. its bounds, which may show that its centre cannot have changed;
2. the tile, on int16 codes or on the floats, against the centres near its own;
3. exact distances to the centres that the tile cannot tell apart.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.kmeans.bounds import Bounds, find_rivals, measure_gaps, screen, sort_by_label
from fastml._kernels.kmeans.scorers import TINY, UP, code_scorer, float_scorer
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import CodedRows
from fastml._kernels.primitives.metrics import Euclidean
from fastml._kernels.primitives.panels import fill_panel, padded, prefetch_rows
from fastml._kernels.primitives.tile import ROWS, WIDTH, half_tile, tile
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size
from fastml._runtime.memory import scratch

MOST_BLOCK_ROWS = 16384
BLOCK_STEPS = 2e9
GAPS_FROM_CENTRES, GAPS_UP_TO_CENTRES, ROWS_FOR_EACH_GAP = 12, 4096, 12
SURVIVORS, TILE_PAIRS, EXACT_PAIRS = range(3)


class Workspace(NamedTuple):
    """Scratch space, one entry for each thread."""

    ids: np.ndarray  # (2, block size + 2 * WIDTH)
    masks: np.ndarray
    rivals: np.ndarray
    panel: np.ndarray
    totals: np.ndarray  # (k + ROWS, WIDTH)
    tallies: np.ndarray


@inlined
def _choose_rows(
    bounds: Bounds, labels: np.ndarray, start: int, stop: int, whole_from: float, space: Workspace, thread: int
) -> tuple[int, int]:
    """List the block's rows that need the tile in `space.ids[thread, 0]`. Return their number, and how many are listed.

    Where they are at least `whole_from` of the block, it is faster to list all.
    """
    ids, masks, n = space.ids[thread, 0], space.masks[thread], stop - start
    n_unsure = screen(bounds, labels, start, stop, masks) if len(bounds.drifts) else n
    if n_unsure >= whole_from * n:
        for at in range(n):
            ids[at] = start + at
    else:
        unsorted, n = space.ids[thread, 1 if len(bounds.gaps) else 0], 0
        for word in range(-(-(stop - start) // 64)):
            n = simd.append_bits(masks[word], start + 64 * word, unsorted, n)
        if len(bounds.gaps):  # rows with one centre have the same rivals
            sort_by_label(unsorted[:n], labels, space.rivals[thread], ids)
    simd.store(ids, n, simd.splat(stop - 1, np.int32, WIDTH))
    return n_unsure, n


@inlined
def resolve_doubts(
    scorer: Any,
    X: np.ndarray,
    centres: np.ndarray,
    ids: np.ndarray,
    rivals: np.ndarray,
    totals: np.ndarray,
    cutoff: simd.Vec,
    doubtful: int,
    winners: np.ndarray,
    found: np.ndarray,
) -> int:
    """Stage 3 for the doubtful lanes: overwrite their winners and bounds. Return how many pairs were measured."""
    exact, n_pairs = simd.stack_array(np.float64, None, WIDTH), 0
    simd.store(exact, 0, simd.splat(np.inf, np.float64, WIDTH))
    for at in range(len(rivals)):
        centre = rivals[at]
        rest = doubtful & simd.bits(scorer.centre_scores(simd.load(totals, (at, 0), WIDTH), centre) <= cutoff)
        while rest:
            lane = simd.lowest_bit(rest)
            rest, n_pairs = rest & (rest - 1), n_pairs + 1
            distance = Euclidean(False).distance(X[ids[lane]], centres[centre])
            if distance < exact[lane]:
                exact[lane], winners[lane] = distance, centre
                found[0, lane], found[1, lane] = distance * UP + TINY, 0
    return n_pairs


@parallel
def _assign(
    team: np.ndarray,
    scorer: Any,
    X: np.ndarray,
    centres: np.ndarray,
    bounds: Bounds,
    space: Workspace,
    block_size: int,
    whole_from: float,
    labels: np.ndarray,
) -> None:
    """Update `labels`, the bounds and the tallies. Ties go to the lowest centre."""
    thread = join(team)
    ids, rivals, totals, tallies = (
        space.ids[thread, 0],
        space.rivals[thread],
        space.totals[thread],
        space.tallies[thread],
    )
    winners, found = simd.stack_array(np.int32, None, WIDTH), simd.stack_array(np.float32, 2, WIDTH)
    pruning = len(bounds.gaps) > 0
    for block in claim(team):
        start, stop = block * block_size, min((block + 1) * block_size, len(X))
        n_unsure, n = _choose_rows(bounds, labels, start, stop, whole_from, space, thread)
        whole, n_rivals = n == stop - start and not pruning, len(centres)
        tallies[SURVIVORS] += n_unsure
        for centre in range(n_rivals):
            rivals[centre] = centre
        for first in range(0, n, WIDTH):
            lanes, panel, packed = (
                ids[first : min(first + WIDTH, n)],
                space.panel[thread],
                whole and len(scorer.panels) > 0,
            )
            if packed:
                panel = scorer.panels[(start + first) // WIDTH]
            else:
                fill_panel(scorer.rows, ids, first, panel)
                prefetch_rows(scorer.rows, ids[first + WIDTH : min(first + 2 * WIDTH, n)])
            if pruning:
                n_rivals = find_rivals(bounds, labels, lanes, space.masks[thread], rivals)
                tallies[TILE_PAIRS] += n_rivals * len(lanes)
            best = second = simd.splat(scorer.worst, totals.dtype, WIDTH)
            nearest = simd.splat(0, totals.dtype, WIDTH)  # lanes as wide as the scores' are faster to select
            for top in range(0, n_rivals, ROWS):
                if n_rivals - top > ROWS // 2:
                    tile(Euclidean(False), scorer.centres, rivals[:n_rivals], top, panel, totals[top:])
                else:
                    half_tile(Euclidean(False), scorer.centres, rivals[:n_rivals], top, panel, totals[top:])
                for at in range(top, min(top + ROWS, n_rivals)):
                    centre = rivals[np.uintp(at)]
                    scores = scorer.centre_scores(simd.load(totals, (at, 0), WIDTH), centre)
                    nearest = simd.select(scores < best, centre, nearest)
                    second, best = simd.minimum(second, simd.maximum(scores, best)), simd.minimum(scores, best)
            guesses = simd.convert(nearest, np.int32)
            cutoff, upper, lower = scorer.settle(best, second, guesses, simd.load(ids, first, WIDTH))
            simd.store(winners, 0, guesses)
            simd.store(found, (0, 0), upper)
            simd.store(found, (1, 0), lower)
            doubtful = simd.bits((second <= cutoff) & simd.first_lanes(len(lanes), WIDTH))
            if doubtful:
                tallies[EXACT_PAIRS] += resolve_doubts(
                    scorer, X, centres, lanes, rivals[:n_rivals], totals, cutoff, doubtful, winners, found
                )
            if whole:
                simd.store(labels, start + first, simd.load(winners, 0, WIDTH))
                if len(bounds.upper):
                    simd.store(bounds.upper, start + first, simd.load(found, (0, 0), WIDTH))
                    simd.store(bounds.lower, start + first, simd.load(found, (1, 0), WIDTH))
                continue
            for lane in range(len(lanes)):
                row, others = np.uint32(lanes[lane]), found[1, lane]
                if pruning:  # no centre outside the ball is nearer than this
                    others = simd.minimum(others, bounds.upper[row] + bounds.nearest_gaps[np.uint32(labels[row])])
                labels[row], bounds.upper[row], bounds.lower[row] = winners[lane], found[0, lane], others


@inlined
def nearest_exactly(x: np.ndarray, centres: np.ndarray) -> int:
    """Stage 3 alone. Ties go to the lowest centre."""
    nearest, least = 0, np.inf
    for centre in range(len(centres)):
        distance = Euclidean(False).distance(x, centres[centre])
        if distance < least:
            nearest, least = centre, distance
    return nearest


@kernel
def label_exactly(X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> None:
    for row in range(len(X)):
        labels[row] = nearest_exactly(X[row], centres)


def codes_fail(exact_pairs: int, n: int, k: int) -> bool:
    """Whether a pass measured so many pairs exactly that the rows must lie closer together than codes can tell."""
    return exact_pairs > n * (0.5 + k / 16)


class Assigner:
    """Labels the rows of X again and again as the centres move. `coded` is X on a grid, if that pays."""

    def __init__(self, X: np.ndarray, k: int, coded: CodedRows | None, keeps_bounds: bool) -> None:
        n, n_features = X.shape
        self._X, self._k = X, k
        self._block_size = shared_block_size(n, min(MOST_BLOCK_ROWS, int(BLOCK_STEPS / (k * n_features))), 64)
        self._labels = np.zeros(count_blocks(n, 64) * 64, np.int32)
        upper, lower = np.zeros((2, len(self._labels) * keeps_bounds), np.float32)
        self._blind = Bounds(upper, lower, upper[:0], np.empty((0, 0), np.float32), upper[:0])
        with_gaps = keeps_bounds and GAPS_FROM_CENTRES <= k <= min(GAPS_UP_TO_CENTRES, n / ROWS_FOR_EACH_GAP)
        self._gaps = np.empty((k * with_gaps, padded(k)), np.float32), np.empty(padded(k), np.float32)
        self._survivors, self._full_rounds, self._rounds_to_gaps, self._pause = n, 0, 0, 0
        self._use(coded)

    def _use(self, coded: CodedRows | None) -> None:
        self._coded, rows = coded, self._X if coded is None else coded.codes.words
        ids = scratch((2, self._block_size + 2 * WIDTH), np.int32)
        masks = scratch((max(self._block_size // 64, count_blocks(self._k, WIDTH)) + 8,), np.int64)
        panel, totals = (scratch((height, WIDTH), rows.dtype) for height in (rows.shape[1], self._k + ROWS))
        rivals = scratch((padded(self._k) + WIDTH,), np.int32)
        self._space = Workspace(ids, masks, rivals, panel, totals, np.empty((len(ids), 8), np.int64))

    def assign(self, centres: np.ndarray, drifts: np.ndarray | None = None) -> np.ndarray:
        """The labels, ties to the lowest centre. `drifts` bounds each centre's move since the last call."""
        X, (n, n_features), k, coded = self._X, self._X.shape, self._k, self._coded
        bounds, pruning = self._blind, drifts is not None and self._rounds_to_gaps <= 0 and len(self._gaps[0]) > 0
        if drifts is not None:
            bounds = Bounds(*bounds[:2], drifts, *(self._gaps if pruning else bounds[3:]))
        if pruning:
            measure_gaps(centres, bounds)
        if coded is None:
            scorer: Any = float_scorer(X, centres)
        else:
            panels = coded.panels if self._full_rounds >= 2 and not pruning else np.empty((0, 0, 0), np.int32)
            scorer = code_scorer(coded.grid, coded.codes, panels, centres)
        tile_cost = k * (0.1 + 0.015 * n_features)
        listing_cost = 1.5 + (0.15 * n_features if len(scorer.panels) else 0)
        whole_from = 2.0 if pruning else (1 + tile_cost) / (1 + tile_cost + listing_cost)
        nanoseconds = n + (5 + 0.2 * n_features + tile_cost) * min(n, 2 * self._survivors)
        self._space.tallies[:] = 0
        arguments = scorer, X, centres, bounds, self._space, self._block_size, whole_from, self._labels
        _assign(count_blocks(n, self._block_size), nanoseconds, *arguments)

        self._survivors, tile_pairs, exact_pairs = [*map(sum, self._space.tallies.T.tolist())][:3]
        self._full_rounds = self._full_rounds + 1 if self._survivors > 0.7 * n else 0
        self._rounds_to_gaps -= 1
        if pruning:  # while the gaps spare little, try them ever more rarely
            wasted = tile_pairs > 0.8 * k * self._survivors and self._survivors > n / 4
            self._rounds_to_gaps, self._pause = (self._pause, 2 * self._pause + 2) if wasted else (0, 0)
        if coded is not None and codes_fail(exact_pairs, n, k):
            self._use(None)
        return self._labels[:n]
