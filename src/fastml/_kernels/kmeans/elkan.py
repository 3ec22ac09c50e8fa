"""Each row's exactly nearest centre on wide rows, by Elkan's bounds: one for every pair of a row and a centre.

A bound costs about a cycle to keep and a wide pair dozens to score, so it pays to score only those left in doubt.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.kmeans.assignment import codes_fail, resolve_doubts
from fastml._kernels.kmeans.scorers import DOWN, UP, WORST_CODE_SCORE, CodeScorer, code_scorer
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import CodedRows
from fastml._kernels.primitives.panels import fill_panel, padded
from fastml._kernels.primitives.tile import ROWS, WIDTH, Products, accumulate, tile
from fastml._kernels.primitives.vector_ir import VECTOR_BYTES
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import aligned_empty, scratch

LANES = VECTOR_BYTES // 4
SCORED_PAIRS, EXACT_PAIRS = range(2)
_WORST = int(WORST_CODE_SCORE)


class PairBounds(NamedTuple):
    upper: np.ndarray  # from each row to its centre
    lower: np.ndarray  # (n_panels, k, WIDTH): from each row to each centre
    drifts: np.ndarray  # how far each centre has moved since; empty if nothing is known yet


class Workspace(NamedTuple):
    """Scratch space, one entry for each thread."""

    masks: np.ndarray  # (k,): the lanes in which each centre is scored
    rivals: np.ndarray
    panel: np.ndarray
    totals: np.ndarray  # (k + ROWS, WIDTH)
    tallies: np.ndarray


def elkan_pays(n_features: int, k: int) -> bool:
    """With no more centres than columns, the bounds take no more memory than the data."""
    return k <= n_features and ((n_features >= 256 and k >= 8) or (n_features >= 96 and k >= 48))


@inlined
def _row_product(scorer: CodeScorer, row: int, centre: int, lead: int) -> int:
    """What the tile gives for one pair. Meanwhile, fetch the row `lead` places on."""
    x, y = scorer.rows[np.uintp(row)], scorer.centres[np.uintp(centre)]
    ahead = scorer.rows[np.uintp(min(row + lead, len(scorer.rows) - 1))]
    even = odd = simd.splat(0, np.int32, LANES)
    f = 0
    while f + 2 * LANES <= len(x):
        even = accumulate(Products(), even, simd.load(x, f, LANES), simd.load(y, f, LANES))
        odd = accumulate(Products(), odd, simd.load(x, f + LANES, LANES), simd.load(y, f + LANES, LANES))
        simd.prefetch(ahead, f)
        f += 2 * LANES
    while f < len(x):
        even = accumulate(Products(), even, simd.load_rest(x, f, LANES), simd.load_rest(y, f, LANES))
        f += LANES
    return simd.lane_sum(even + odd)


@inlined
def _screen(
    scorer: CodeScorer, bounds: PairBounds, labels: np.ndarray, p: int, real: int, masks: np.ndarray, own: np.ndarray
) -> tuple[int, int]:
    """Widen a panel's bounds and mark the pairs left in doubt. Return the lanes that have any, and how many to score.

    `own` gets the products of those lanes with their own centres, which tighten their upper bounds first.
    """
    left, lower = p * WIDTH, bounds.lower[p]
    centres = simd.load(labels, left, WIDTH)
    upper = (simd.load(bounds.upper, left, WIDTH) + simd.gather(bounds.drifts, centres)) * UP
    nearest = simd.splat(np.inf, np.float32, WIDTH)
    for centre in range(len(lower)):
        some = (simd.load(lower, (centre, 0), WIDTH) - bounds.drifts[centre]) * DOWN
        simd.store(lower, (centre, 0), some)
        nearest = simd.select(centres == centre, nearest, simd.minimum(nearest, some))
    rest = simd.bits(~(upper < nearest)) & real
    scored = simd.lanes_of(rest, WIDTH)
    while rest:
        lane = simd.lowest_bit(rest)
        rest &= rest - 1
        own[lane] = _row_product(scorer, left + lane, labels[left + lane], 2)
    scores = simd.gather(scorer.centre_terms, centres) - simd.load(own, 0, WIDTH)
    cutoff, tight, _ = scorer.settle(scores, scores, centres, simd.lane_numbers(WIDTH) + left)
    upper = simd.select(scored & (cutoff < scorer.worst), tight, upper)
    simd.store(bounds.upper, left, upper)
    unsure = simd.bits(~(upper < nearest) & scored)
    n_pairs = 0
    for centre in range(len(lower) if unsure else 0):
        masks[centre] = simd.bits(~(upper < simd.load(lower, (centre, 0), WIDTH)) | (centres == centre)) & unsure
        n_pairs += simd.count_bits(masks[centre])
    return unsure, n_pairs - simd.count_bits(unsure)


@inlined
def _score_pairs(
    scorer: CodeScorer, left: int, labels: np.ndarray, own: np.ndarray, space: Workspace, thread: int
) -> int:
    """List the marked centres with their totals, which give the worst score where not marked. Return their number."""
    masks, rivals, totals, n_rivals = space.masks[thread], space.rivals[thread], space.totals[thread], 0
    for centre in range(len(scorer.centres)):
        rivals[np.uintp(n_rivals)] = centre
        n_rivals += masks[centre] != 0
    for at in range(n_rivals):
        centre = rivals[at]
        mine = simd.load(labels, left, WIDTH) == centre
        simd.store(totals, (at, 0), simd.select(mine, simd.load(own, 0, WIDTH), scorer.centre_terms[centre] - _WORST))
        rest = masks[centre] & ~simd.bits(mine)
        while rest:
            lane = simd.lowest_bit(rest)
            rest &= rest - 1
            totals[at, np.uintp(lane)] = _row_product(scorer, left + lane, centre, WIDTH)
    return n_rivals


@parallel
def _assign(
    team: np.ndarray,
    scorer: CodeScorer,
    X: np.ndarray,
    centres: np.ndarray,
    bounds: PairBounds,
    space: Workspace,
    tile_from: int,
    labels: np.ndarray,
) -> None:
    """Update `labels`, the bounds and the tallies, a panel at a time. Ties go to the lowest centre."""
    thread = join(team)
    masks, rivals, totals, panel = space.masks[thread], space.rivals[thread], space.totals[thread], space.panel[thread]
    own, ids = simd.stack_array(np.int32, None, WIDTH), simd.stack_array(np.int32, None, WIDTH)
    winners, found = simd.stack_array(np.int32, None, WIDTH), simd.stack_array(np.float32, 2, WIDTH)
    for p in claim(team):
        left, lower, n_rivals = p * WIDTH, bounds.lower[p], len(centres)
        rows, unsure = simd.lane_numbers(WIDTH) + left, simd.bits(simd.first_lanes(len(X) - left, WIDTH))
        n_pairs = tile_from
        if len(bounds.drifts):
            unsure, n_pairs = _screen(scorer, bounds, labels, p, unsure, masks, own)
        if not unsure:
            continue
        if n_pairs < tile_from:
            n_rivals = _score_pairs(scorer, left, labels, own, space, thread)
        else:
            fill_panel(scorer.rows, None, left, panel)
            for centre in range(n_rivals):
                rivals[centre] = centre
                if centre % ROWS == 0:
                    tile(Products(), scorer.centres, None, centre, panel, totals[centre:])
        best = second = simd.splat(scorer.worst, np.int32, WIDTH)
        nearest = simd.splat(0, np.int32, WIDTH)
        squares = simd.load(scorer.squares, left, WIDTH)
        errors, changed = simd.load(scorer.errors, left, WIDTH), simd.lanes_of(unsure, WIDTH)
        for at in range(n_rivals):
            centre = rivals[at]
            scores = scorer.centre_scores(simd.load(totals, (at, 0), WIDTH), centre)
            nearest = simd.select(scores < best, centre, nearest)
            second, best = simd.minimum(second, simd.maximum(scores, best)), simd.minimum(scores, best)
            fresh, kept = scorer.least_distances(scores, squares, errors), simd.load(lower, (centre, 0), WIDTH)
            simd.store(lower, (centre, 0), simd.select(changed & (scores < scorer.worst), fresh, kept))
        cutoff, upper, _ = scorer.settle(best, second, nearest, rows)
        simd.store(winners, 0, nearest)
        simd.store(found, (0, 0), upper)
        doubtful = simd.bits(second <= cutoff) & unsure
        if doubtful:
            simd.store(ids, 0, rows)
            n_exact = resolve_doubts(
                scorer, X, centres, ids, rivals[:n_rivals], totals, cutoff, doubtful, winners, found
            )
            space.tallies[thread, EXACT_PAIRS] += n_exact
        space.tallies[thread, SCORED_PAIRS] += min(n_pairs, tile_from)
        simd.store(labels, left, simd.select(changed, simd.load(winners, 0, WIDTH), simd.load(labels, left, WIDTH)))
        upper = simd.select(changed, simd.load(found, (0, 0), WIDTH), simd.load(bounds.upper, left, WIDTH))
        simd.store(bounds.upper, left, upper)


class ElkanAssigner:
    """Labels the rows of X again and again as the centres move."""

    def __init__(self, X: np.ndarray, k: int, coded: CodedRows) -> None:
        n, n_words = padded(len(X)), coded.codes.words.shape[1]
        self._X, self._coded, self._labels = X, coded, np.zeros(n, np.int32)
        self._bounds = np.zeros(n, np.float32), aligned_empty((n // WIDTH, k, WIDTH), np.float32)
        panel, totals = (scratch((height, WIDTH), np.int32) for height in (n_words, k + ROWS))
        masks, rivals = scratch((k + 8,), np.int64), scratch((k + 16,), np.int32)
        self._space = Workspace(masks, rivals, panel, totals, np.empty((len(masks), 8), np.int64))
        self._pairs = n * k
        self.worthwhile = True  # until the rows prove to lie closer together than the codes can tell

    def assign(self, centres: np.ndarray, drifts: np.ndarray | None = None) -> np.ndarray:
        """The labels, ties to the lowest centre. `drifts` bounds each centre's move since the last call."""
        (n, n_features), k, (upper, lower) = self._X.shape, len(centres), self._bounds
        scorer = code_scorer(self._coded.grid, self._coded.codes, np.empty((0, 0, 0), np.int32), centres)
        bounds = PairBounds(upper, lower, upper[:0] if drifts is None else drifts)
        tile_from = int(WIDTH * (k + 10) * 0.48 * n_features / (n_features + 300))  # pairs that cost as much
        self._space.tallies[:] = 0
        nanoseconds = n * (0.5 * k + 0.1 * n_features) + self._pairs * 0.03 * n_features
        _assign(len(lower), nanoseconds, scorer, self._X, centres, bounds, self._space, tile_from, self._labels)
        self._pairs, exact_pairs = self._space.tallies[:, :2].sum(axis=0).tolist()
        self.worthwhile = not codes_fail(exact_pairs, n, k)
        return self._labels[:n]
