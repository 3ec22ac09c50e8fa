"""DBSCAN in one pass over all pairs, a stripe of rows at a time, with a bit for each pair.

A pair of points that are both known to be core points is united at once. Any other is kept until the end,
but it brings one of its points nearer to being one, so fewer than `min_samples` are kept for each point.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._kernels.clusters.radius import Radius, lanes_within, make_radius
from fastml._kernels.pairwise.matrices import AnyMetric, Rows, distance_matrix
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.disjoint import find, roots_after, unite
from fastml._kernels.primitives.embedding import central_values, centre_rows, embed
from fastml._kernels.primitives.metrics import Euclidean, Metric
from fastml._kernels.primitives.panels import pack_panels, padded
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.primitives.tile import ALL_LANES, ROWS, WIDTH, relative_error, tile
from fastml._runtime.compile import kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_count

BITS = 64
BLOCK_ROWS = 16 * ROWS
STRIPE_WORDS = 2**19


class Tallies(NamedTuple):
    weights: np.ndarray
    is_weighted: bool
    lacking: np.ndarray  # the weight that each point still needs around it
    cores: np.ndarray  # a bit for each point
    parents: np.ndarray  # with BITS to spare


@parallel
def _mark_pairs(
    team: np.ndarray, metric: Metric, X: np.ndarray, rows: np.ndarray, panels: np.ndarray, ids: np.ndarray,
    radius: Radius, top: int, words: np.ndarray,
) -> None:  # fmt: skip
    """Set, in the zeroed `words`, the bits of the earlier rows that are within eps of each row from `top`."""
    join(team)
    totals = simd.stack_array(rows.dtype, ROWS, WIDTH)
    for block in claim(team):
        start, stop = top + block * BLOCK_ROWS, top + min((block + 1) * BLOCK_ROWS, len(words))
        for left in range(0, stop - 1, WIDTH):
            for first in range(start, stop, ROWS):
                tile(metric, rows, None, first, panels[unsigned(left // WIDTH)], totals)
                least = simd.load(totals, (0, 0), WIDTH)
                for r in range(1, ROWS):
                    least = simd.minimum(least, simd.load(totals, (r, 0), WIDTH))
                for r in range(min(ROWS, stop - first) if simd.bits(least <= radius.beyond) else 0):
                    row = first + r
                    among = ALL_LANES if row - left >= WIDTH else (1 << max(row - left, 0)) - 1
                    found = lanes_within(metric, radius, simd.load(totals, (r, 0), WIDTH), among, X, row, ids[left:])
                    words[unsigned(row - top), unsigned(left // BITS)] |= found << left % BITS


@kernel
def _absorb(
    words: np.ndarray, top: int, first: int, tallies: Tallies, kept: np.ndarray, n_kept: int
) -> tuple[int, int]:
    """Count and unite the pairs from row `first` of the stripe. Return the row that overfills `kept`, and `n_kept`."""
    weights, is_weighted, lacking, cores, parents = tallies
    for turn in range(first, len(words)):
        row, line, n_found = top + turn, words[turn], 0
        for word in range(row // BITS + 1):
            n_found += simd.count_bits(line[word])
        if n_kept + n_found > len(kept):
            return turn, n_kept
        lacking[row] -= 0 if is_weighted else n_found
        for word in range(row // BITS + 1 if is_weighted and n_found else 0):
            some = simd.load_rest(weights, word * BITS, BITS)
            lacking[row] -= simd.lane_sum(simd.select(simd.lanes_of(line[word], BITS), some, 0)) if line[word] else 0.0
        cores[row // BITS] |= signed(lacking[row] <= 0) << row % BITS
        for word in range(row // BITS + 1 if n_found else 0):
            found = line[word]
            if not found:
                continue
            rest = found & ~cores[word]
            while rest:
                lane, rest = simd.lowest_bit(rest), rest & (rest - 1)
                lacking[unsigned(word * BITS + lane)] -= weights[row]
                cores[word] |= signed(lacking[unsigned(word * BITS + lane)] <= 0) << lane
            both = found & cores[word] if lacking[row] <= 0 else 0
            rest, both = found & ~both, both & simd.bits(simd.load(parents, word * BITS, BITS) != parents[row])
            while both:
                other, both = word * BITS + simd.lowest_bit(both), both & (both - 1)
                unite(parents, row, other)
                parents[row] = parents[unsigned(other)] = find(parents, row)
            while rest:
                kept[n_kept, 0], kept[n_kept, 1] = row, word * BITS + simd.lowest_bit(rest)
                rest, n_kept = rest & (rest - 1), n_kept + 1
    return len(words), n_kept


def _by_tile(metric: Metric, X: np.ndarray, eps: float) -> Callable[[int, np.ndarray], None]:
    rows, slack = embed(metric, X), 0.0
    if X.itemsize == 8 and isinstance(metric, Euclidean) and not metric.squared and 1e-10 < eps < 1e10:
        narrow, squares = centre_rows(X, central_values(X), 1.0, np.float32)
        if (moved := 2.0**-22 * float(np.sqrt(squares.max()))) < eps / 256:
            rows, slack = narrow, moved
    radius, panels = make_radius(metric, eps, rows, 2 * relative_error(rows), slack), pack_panels(rows)
    ids = np.arange(padded(len(X)), dtype=np.int32)

    def mark(top: int, words: np.ndarray) -> None:
        nanoseconds = len(words) * (top + len(words)) * (0.03 + 0.005 * rows.shape[1]) * rows.itemsize
        _mark_pairs(count_blocks(len(words), BLOCK_ROWS), nanoseconds, metric, X, rows, panels, ids, radius, top, words)

    return mark


def _by_matrix(metric: AnyMetric, X: Rows, eps: float) -> Callable[[int, np.ndarray], None]:
    def mark(top: int, words: np.ndarray) -> None:
        distances = distance_matrix(metric, X[top : top + len(words)], X[: top + len(words)])
        if callable(metric) and np.isnan(distances).any():
            raise ValueError("The metric function returned NaN, which cannot be compared with eps.")
        packed = np.packbits(np.tril(distances <= eps, top - 1), axis=1, bitorder="little")
        words.view(np.uint8)[:, : packed.shape[1]] = packed

    return mark


def clusters_by_pairs(
    metric: AnyMetric, X: Rows, eps: float, least: float, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the lowest core row of its cluster or -1, and whether it is a core point."""
    n, own = X.shape[0], np.ones(X.shape[0]) if weights is None else weights
    tallies = Tallies(
        own,
        weights is not None,
        np.where(own > 0, least - own, np.inf),
        np.zeros(n // BITS + 1, np.int64),
        np.arange(n + BITS, dtype=np.int32),
    )
    if callable(metric) or type(X) is not np.ndarray:
        mark, height = _by_matrix(metric, X, eps), max(1, 2**22 // n)
    else:
        mark, height = (
            _by_tile(metric, X, eps),
            BLOCK_ROWS * max(2 * thread_count(), STRIPE_WORDS * BITS // n // BLOCK_ROWS),
        )
    kept, n_kept = np.empty((4 * n, 2), np.int32), 0
    for top in range(0, n, height):
        mark(top, words := np.zeros((min(height, n - top), min(top + height, n) // BITS + 1), np.int64))
        turn, n_kept = _absorb(words, top, 0, tallies, kept, n_kept)
        while turn < len(words):
            require_memory(4 * kept.nbytes, "The pairs of points not yet known as core points", "Lower min_samples.")
            kept = np.concatenate((kept, np.empty_like(kept)))
            turn, n_kept = _absorb(words, top, turn, tallies, kept, n_kept)
    is_core, kept = tallies.lacking <= 0, kept[:n_kept]
    ends = is_core[kept]
    names = np.where(is_core, roots_after(tallies.parents, kept[ends[:, 0] & ends[:, 1]])[:n], n)
    for side in range(2):
        pairs = kept[ends[:, side] & ~ends[:, 1 - side]]
        np.minimum.at(names, pairs[:, 1 - side], names[pairs[:, side]])
    return np.where(names < n, names, -1), is_core
