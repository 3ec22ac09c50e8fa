"""Decision values of kernel machines, in float64, with each support vector's kernel value computed once; and votes."""

from functools import cached_property
from typing import Any

import numpy as np

from fastml._kernels.linear.design import linear_scores
from fastml._kernels.pairwise.dense import BLOCK_STEPS
from fastml._kernels.pairwise.gram import Gram, fill_values
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.pairwise.points import GivenPoints, KernelFunction, Points, as_points
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import LANES
from fastml._kernels.primitives.tile import ROWS, WIDTH
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size
from fastml._runtime.threads import thread_count

MOST_BLOCK_ROWS = 96
CHUNK_VALUES = 2**20  # of the prepared rows and their decisions


@inlined
def pair_number(first: int, second: int, n_groups: int) -> int:
    return first * (2 * n_groups - first - 1) // 2 + second - first - 1


@parallel
def _fill_decisions(
    team: np.ndarray, gram: Gram, point_ids: np.ndarray, panels: np.ndarray, starts: np.ndarray, coefs: np.ndarray,
    intercepts: np.ndarray, tables: np.ndarray, all_sums: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Each group has the panels from `starts[group]`, and `coefs` is (n_panels, n_groups - 1, WIDTH)."""
    thread = join(team)
    table, sums, n_groups = tables[thread], all_sums[thread], len(starts) - 1
    values, numbers = simd.stack_array(np.float64, ROWS, WIDTH), simd.stack_array(np.int32, None, MOST_BLOCK_ROWS)
    for block in claim(team):
        top = block * len(sums)
        ids = numbers[: min(len(sums), len(out) - top)]
        for i in range(len(ids)):
            ids[i] = top + i
            for pair in range(len(intercepts)):
                out[top + i, pair] = intercepts[pair]
        for group in range(n_groups):
            for i in range(len(ids)):
                for other in range(n_groups - 1):
                    simd.store(sums, (i, other, 0), simd.splat(0, np.float64, LANES))
            for p in range(starts[group], starts[group + 1]):
                for first in range(0, len(ids), ROWS):
                    for r in range(fill_values(gram, ids, first, point_ids[p * WIDTH :], panels[p], table, values)):
                        found = simd.load(values, (r, 0), WIDTH)
                        for other in range(n_groups - 1):
                            total = simd.folded_products(found, simd.load(coefs, (p, other, 0), WIDTH), LANES)
                            simd.store(
                                sums, (first + r, other, 0), simd.load(sums, (first + r, other, 0), LANES) + total
                            )
            for other in range(n_groups - 1):
                pair = pair_number(other, group, n_groups) if other < group else pair_number(group, other + 1, n_groups)
                for i in range(len(ids)):
                    out[top + i, np.uintp(pair)] += simd.lane_sum(simd.load(sums, (i, other, 0), LANES))


@kernel
def count_votes(decisions: np.ndarray, with_margins: bool, out: np.ndarray) -> None:
    """Add each class's votes to `out`, and if asked less than a third of a vote that grows with its decision values."""
    n_classes = out.shape[1]
    for i in range(len(out)):
        for own in range(n_classes):
            margin, n_votes = 0.0, 0
            for other in range(own):
                value = decisions[i, np.uintp(pair_number(other, own, n_classes))]
                margin, n_votes = margin - value, n_votes + (value < 0)
            for value in decisions[i][pair_number(own, own + 1, n_classes) :][: n_classes - own - 1]:
                margin, n_votes = margin + value, n_votes + (value >= 0)
            out[i, own] = n_votes + (margin / (3 * (abs(margin) + 1)) if with_margins else 0.0)


class Machine:
    """The decision functions of all pairs of groups, from their support vectors, by group, and coefficients.

    For a precomputed kernel the vectors are column numbers. `weights` stand in for both if the kernel is linear.
    """

    def __init__(
        self, function: KernelFunction, vectors: Rows, counts: np.ndarray, coefs: Rows, weights: Rows | None
    ) -> None:
        self.function, self.vectors, self.counts, self.coefs, self.weights = function, vectors, counts, coefs, weights
        self.n_pairs = len(counts) * (len(counts) - 1) // 2

    @cached_property
    def _packed(self) -> tuple[Points, tuple[Any, ...]]:
        counts, n = self.counts, self.vectors.shape[0]
        starts = np.concatenate(([0], np.cumsum(-(-counts // WIDTH))))
        places = np.arange(n) + np.repeat(starts[:-1] * WIDTH - (np.cumsum(counts) - counts), counts)
        point_ids, coefs = np.zeros(starts[-1] * WIDTH, np.int32), np.zeros((starts[-1], len(counts) - 1, WIDTH))
        given = self.function.name == "precomputed"
        point_ids[places] = self.vectors if given else np.arange(n)
        coefs[places // WIDTH, :, places % WIDTH] = (
            self.coefs if type(self.coefs) is np.ndarray else self.coefs.toarray()
        ).T
        points = (
            GivenPoints(point_ids.max() + 1, np.empty((0, 0)))
            if given
            else as_points(self.function, self.vectors, float)
        )
        return points, (point_ids, points.panels(point_ids), starts, coefs)

    def chunk_rows(self) -> int:
        """How many rows to ask for at once."""
        n_groups = len(self.counts)
        width = 0 if self.weights is not None or not self.vectors.shape[0] else self._packed[0].n_lines
        return max(CHUNK_VALUES // (width + n_groups * n_groups // 2), 4 * MOST_BLOCK_ROWS if n_groups < 200 else 1)

    def decisions(self, X: Rows, intercepts: np.ndarray) -> np.ndarray:
        """(n_rows, n_pairs)."""
        n = X.shape[0]
        if self.weights is not None:
            return linear_scores(X, self.weights, intercepts)
        if not self.vectors.shape[0]:
            return np.tile(intercepts, (n, 1))
        (points, packed), n_others = self._packed, len(self.counts) - 1
        n_values, out, n_threads, block_rows = len(packed[0]), np.empty((n, len(intercepts))), 1, n
        if n > ROWS:
            most = min(MOST_BLOCK_ROWS if points.steps > 32 else 24, int(BLOCK_STEPS / n_values / points.steps))
            n_threads, block_rows = thread_count(), shared_block_size(n, most, ROWS)
        nanoseconds, sums = (
            n * n_values * (points.each + 0.03 * n_others),
            np.empty((n_threads, block_rows, n_others, LANES)),
        )
        gram, tables = points.against(X), points.tables(n_threads)
        _fill_decisions(count_blocks(n, block_rows), nanoseconds, gram, *packed, intercepts, tables, sums, out)
        return out
