"""How a cluster finds its nearest: from the clusters' centres, or from its row of a matrix.

A cluster lives in the slot of its lowest row. Ward's, the centroid and the median method work on squared distances.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import Euclidean
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.primitives.tile import ROWS, WIDTH, single_row_tile, tile
from fastml._runtime.compile import inlined, kernel_protocol, outlined

METHODS = ("single", "complete", "average", "weighted", "ward", "centroid", "median")
SINGLE, COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID, MEDIAN = range(7)
LANES = 32
N_MERGES, N_ASKED, SWEEP_AT, N_COLUMNS, ROUND = range(5)  # in `counts`


class Clusters(NamedTuple):
    method: int
    sizes: np.ndarray  # 0 for a slot that is no longer used
    nearest: np.ndarray
    distances: np.ndarray  # to those; once one has changed, a lower bound
    pairs: np.ndarray  # the merges so far
    heights: np.ndarray
    shares: np.ndarray  # of each merge: the first cluster's share in the result, and the two sizes together
    counts: np.ndarray


@kernel_protocol
class Linker:
    def find_nearest(self, clusters: Clusters, slots: np.ndarray) -> None:
        """Set these clusters' nearest others and distances; the lowest in a tie."""

    def note_merge(self, clusters: Clusters, merge: int) -> None:
        """Called by one thread, while no other works."""


class _CentreFields(NamedTuple):
    rows: np.ndarray
    offsets: np.ndarray  # of each centre from the row of its slot: far from the origin, these keep the heights exact
    centres: np.ndarray
    panels: np.ndarray
    inverses: np.ndarray  # by column: 1 over the size for Ward, or else 1; NaN for an unused column
    slots: np.ndarray  # of the columns
    columns: np.ndarray  # of the slots


@inlined
def _set_column(linker: Any, column: int, slot: int, inverse: float) -> None:
    for f in range(linker.centres.shape[1]):
        linker.panels[unsigned(column // WIDTH), f, unsigned(column % WIDTH)] = linker.centres[unsigned(slot), f]
    linker.inverses[column], linker.slots[column], linker.columns[slot] = inverse, slot, column


class Centres(Linker, _CentreFields):
    def find_nearest(self, clusters: Clusters, slots: np.ndarray) -> None:
        totals = simd.stack_array(np.float64, ROWS, WIDTH)
        for slot in slots:
            clusters.distances[slot] = np.inf
        for left in range(0, clusters.counts[N_COLUMNS], WIDTH):
            for first in range(0, len(slots), ROWS):
                if first + 1 < len(slots):
                    tile(Euclidean(True), self.centres, slots, first, self.panels[unsigned(left // WIDTH)], totals)
                else:
                    single_row_tile(
                        Euclidean(True), self.centres, slots, first, self.panels[unsigned(left // WIDTH)], totals
                    )
                for r in range(min(ROWS, len(slots) - first)):
                    slot = np.uint32(slots[unsigned(first + r)])
                    own, found = self.columns[slot], simd.load(totals, (r, 0), WIDTH)
                    both = simd.load(self.inverses, left, WIDTH) + self.inverses[np.uint32(own)]
                    if simd.bits(found < both * (clusters.distances[slot] * 0.5)):
                        is_other = (both > 0) & ~simd.only_lane(own - left, WIDTH)
                        costs = simd.select(is_other, found * 2 / both, np.inf)
                        least = simd.lane_min(costs)
                        if least < clusters.distances[slot]:
                            lane = simd.lowest_bit(simd.bits(costs == least))
                            clusters.distances[slot], clusters.nearest[slot] = least, self.slots[left + lane]

    def note_merge(self, clusters: Clusters, merge: int) -> None:
        kept, gone, n_columns = clusters.pairs[merge, 0], clusters.pairs[merge, 1], clusters.counts[N_COLUMNS]
        total = 0.0
        for f in range(self.centres.shape[1]):
            apart = (self.rows[gone, f] - self.rows[kept, f]) + (self.offsets[gone, f] - self.offsets[kept, f])
            self.offsets[kept, f] += apart * (1 - clusters.shares[merge, 0])
            self.centres[kept, f], total = self.rows[kept, f] + self.offsets[kept, f], total + apart * apart
        clusters.heights[merge] = 2 * total / (self.inverses[self.columns[kept]] + self.inverses[self.columns[gone]])
        self.inverses[self.columns[gone]] = np.nan
        _set_column(
            self, signed(self.columns[kept]), signed(kept), 1 / clusters.sizes[kept] if clusters.method == WARD else 1.0
        )
        if len(self.centres) - merge < 0.9 * n_columns:
            n = 0
            for column in range(n_columns):
                inverse, self.inverses[column] = self.inverses[column], np.nan
                if inverse > 0:
                    _set_column(self, n, signed(self.slots[column]), inverse)
                    n += 1
            clusters.counts[N_COLUMNS] = n


@inlined
def _combined(clusters: Clusters, merge: int, first: Any, second: Any, size: Any) -> Any:
    """Lance and Williams: the distance to the merge's result, from those to its parts, for a cluster of this size."""
    share, height = clusters.shares[unsigned(merge), 0], clusters.heights[unsigned(merge)]
    if clusters.method == COMPLETE:
        return simd.maximum(first, second)
    mean = first * share + second * (1 - share)
    if clusters.method < WARD:
        return mean
    if clusters.method == WARD:
        both = clusters.shares[unsigned(merge), 1]
        return (mean * both + (first + second - height) * size) / (size + both)
    return simd.maximum(mean - share * (1 - share) * height, 0.0)


@outlined
def _replay(clusters: Clusters, row: np.ndarray, start: int, stop: int, size: float) -> None:
    for merge in range(start, stop):
        kept, gone = np.uint32(clusters.pairs[unsigned(merge), 0]), np.uint32(clusters.pairs[unsigned(merge), 1])
        row[kept], row[gone] = _combined(clusters, merge, row[kept], row[gone], size), np.inf


class _MatrixFields(NamedTuple):
    matrix: np.ndarray  # with an infinite diagonal
    seen: np.ndarray  # how many merges each row has had
    made_by: np.ndarray  # the merge whose two rows are still to be combined here, or -1
    sizes_before: np.ndarray  # (n_merges, 2)


class Matrix(Linker, _MatrixFields):
    """No column is ever written as a whole. A row catches up with the merges when it is needed."""

    def find_nearest(self, clusters: Clusters, slots: np.ndarray) -> None:
        for slot in slots:
            row, merge = self.matrix[slot], self.made_by[slot]
            if merge >= 0:
                seen = (
                    clusters.counts[N_MERGES] if clusters.method == WARD else merge + 1
                )  # its formula takes present sizes
                for side in range(2):
                    part, size = clusters.pairs[merge, side], self.sizes_before[merge, side]
                    _replay(clusters, self.matrix[part], self.seen[part], merge, size)
                    _replay(clusters, self.matrix[part], merge + 1, seen, size)
                other = self.matrix[clusters.pairs[merge, 1]]
                for at in range(0, len(row), LANES):
                    sizes = simd.maximum(simd.load_rest(clusters.sizes, at, LANES), 1)  # 0 times infinity is NaN
                    both = _combined(
                        clusters, merge, simd.load_rest(row, at, LANES), simd.load_rest(other, at, LANES), sizes
                    )
                    simd.store_rest(row, at, both)
                self.seen[slot], self.made_by[slot] = seen, -1
            _replay(clusters, row, self.seen[slot], clusters.counts[N_MERGES], clusters.sizes[slot])
            self.seen[slot], least = clusters.counts[N_MERGES], np.inf
            for at in range(0, len(row), LANES):
                values = (
                    simd.load(row, at, LANES)
                    if at + LANES <= len(row)
                    else simd.select(simd.first_lanes(len(row) - at, LANES), simd.load_rest(row, at, LANES), np.inf)
                )
                if simd.bits(values < least):
                    least = simd.lane_min(values)
                    clusters.nearest[slot] = at + simd.lowest_bit(simd.bits(values == least))
            clusters.distances[slot] = least

    def note_merge(self, clusters: Clusters, merge: int) -> None:
        self.made_by[clusters.pairs[merge, 0]] = merge
        self.sizes_before[merge, 0] = clusters.shares[merge, 0] * clusters.shares[merge, 1]
        self.sizes_before[merge, 1] = clusters.shares[merge, 1] - self.sizes_before[merge, 0]
