"""Decision values of kernel machines, in float64, with each support vector's kernel value computed once; and votes."""

import math
from functools import cached_property

import numpy as np

from fastml._kernels.linear.scores import linear_scores
from fastml._kernels.pairwise.gram import SUM_LANES, Gram, add_kernel_sums
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.pairwise.points import MOST_FILLED, GivenPoints, KernelFunction, Points, as_points
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.tile import ROWS, WIDTH
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_count

MOST_BLOCK_ROWS, BLOCK_NANOSECONDS = 96, 4e7
ROUGH_NANOSECONDS = 2e7  # from here on, a first pass in float32 pays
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
    numbers = simd.stack_array(np.int32, None, MOST_BLOCK_ROWS)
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
                    simd.store(sums, (i, other, 0), simd.splat(0, np.float64, SUM_LANES))
            for p in range(starts[group], starts[group + 1]):
                add_kernel_sums(gram, ids, point_ids[p * WIDTH :], panels[p], coefs[p], table, sums)
            for other in range(n_groups - 1):
                pair = pair_number(other, group, n_groups) if other < group else pair_number(group, other + 1, n_groups)
                for i in range(len(ids)):
                    out[top + i, np.uintp(pair)] += simd.lane_sum(simd.load(sums, (i, other, 0), SUM_LANES))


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


@kernel
def _find_clear_winners(decisions: np.ndarray, n_groups: int, doubt: float, out: np.ndarray) -> None:
    """The group that wins each of its pairs by more than `doubt`, or -1."""
    for i in range(len(out)):
        best = n_clear = 0
        for other in range(1, n_groups):
            best = other if decisions[i, np.uintp(pair_number(best, other, n_groups))] < 0 else best
        for other in range(n_groups - 1):
            pair = pair_number(other, best, n_groups) if other < best else pair_number(best, other + 1, n_groups)
            margin = -decisions[i, np.uintp(pair)] if other < best else decisions[i, np.uintp(pair)]
            n_clear += margin > doubt
        out[i] = best if n_clear == n_groups - 1 else -1


class _Packed:
    """Support vectors in panels, each group's filled up with coefficients of 0."""

    def __init__(self, points: Points, ids: np.ndarray, counts: np.ndarray, coefs: np.ndarray) -> None:
        starts = np.concatenate(([0], np.cumsum(-(-counts // WIDTH))))
        require_memory(8 * WIDTH * int(starts[-1]) * (len(coefs) + points.n_lines), "Prediction", "Use LinearSVC.")
        places = np.arange(len(ids)) + np.repeat(starts[:-1] * WIDTH - (np.cumsum(counts) - counts), counts)
        point_ids, spread = (
            np.zeros(starts[-1] * WIDTH, np.int32),
            np.zeros((starts[-1], len(coefs), WIDTH), points.dtype),
        )
        point_ids[places], spread[places // WIDTH, :, places % WIDTH] = ids, coefs.T
        self.points, self._arrays, self._n_others = (
            points,
            (point_ids, points.panels(point_ids), starts, spread),
            len(coefs),
        )
        self.row_nanoseconds = len(point_ids) * (points.each + 0.03 * len(coefs))

    def decisions(self, X: Rows, intercepts: np.ndarray) -> np.ndarray:
        points, n, n_threads = self.points, X.shape[0], 1
        if (size := n) > ROWS:
            most = min(MOST_BLOCK_ROWS if points.steps > 32 else 24, int(BLOCK_NANOSECONDS / self.row_nanoseconds))
            n_threads, size = thread_count(), shared_block_size(n, most, ROWS)
        sums, out = np.empty((n_threads, size, self._n_others, SUM_LANES)), np.empty((n, len(intercepts)))
        arrays = *self._arrays, intercepts, points.tables(n_threads), sums, out
        _fill_decisions(count_blocks(n, size), n * self.row_nanoseconds, points.against(X), *arrays)
        return out


class Machine:
    """The decision functions of all pairs of groups, from their support vectors, by group, and coefficients.

    For a precomputed kernel the vectors are column numbers. `weights` stand in for both if the kernel is linear.
    """

    def __init__(
        self, function: KernelFunction, vectors: Rows, counts: np.ndarray, coefs: np.ndarray, weights: Rows | None
    ) -> None:
        self.function, self.vectors, self.counts, self.coefs, self.weights = function, vectors, counts, coefs, weights
        self.n_pairs, self._n_vectors = len(counts) * (len(counts) - 1) // 2, vectors.shape[0]

    def _pack(self, dtype: type) -> _Packed:
        if self.function.name == "precomputed":
            return _Packed(GivenPoints(self.vectors.max() + 1, np.empty((0, 0))), self.vectors, self.counts, self.coefs)
        return _Packed(
            as_points(self.function, self.vectors, dtype), np.arange(self._n_vectors), self.counts, self.coefs
        )

    @cached_property
    def _exact(self) -> _Packed:
        return self._pack(np.float64)

    @cached_property
    def _rough(self) -> tuple[_Packed, float]:
        """With a bound on its decision values' errors: as if all the roundings of a value, and all values, added up."""
        with np.errstate(over="ignore"):
            packed = self._pack(np.float32)
        errors = (
            np.abs(self.coefs) * packed.points.errors()[: self._n_vectors] * (8 * math.sqrt(self.vectors.shape[1]) + 8)
        )
        groups = np.split(errors, np.cumsum(self.counts)[:-1], axis=1)
        return packed, 2 * float(np.max([group.sum(axis=1) for group in groups])) + 1e-30

    def chunk_rows(self) -> int:
        """How many rows to ask for at once."""
        is_dense = type(self.vectors) is np.ndarray or self.vectors.nnz > MOST_FILLED * math.prod(self.vectors.shape)
        width = self.vectors.shape[-1] if is_dense and self.weights is None and self.vectors.ndim == 2 else 0
        return max(CHUNK_VALUES // (width + self.n_pairs + 1), 4 * MOST_BLOCK_ROWS if self.n_pairs < 20_000 else 1)

    def decisions(self, X: Rows, intercepts: np.ndarray) -> np.ndarray:
        """(n_rows, n_pairs)."""
        if self.weights is not None:
            return linear_scores(X, self.weights, intercepts)
        return self._exact.decisions(X, intercepts) if self._n_vectors else np.tile(intercepts, (X.shape[0], 1))

    def has_rough_pass(self, n_rows: int) -> bool:
        """Whether `clear_winners` is worth asking about so many rows."""
        if n_rows < 256 or self.function.name != "rbf" or type(self.vectors) is not np.ndarray:
            return False
        return n_rows * self._n_vectors * (self.vectors.shape[1] + 16) / 50 > ROUGH_NANOSECONDS and self._rough[1] < 0.5

    def clear_winners(self, X: Rows, intercepts: np.ndarray) -> np.ndarray:
        """For each row, the group that float32 proves to have positive decisions against all others, or -1."""
        (packed, doubt), out = self._rough, np.empty(X.shape[0], np.int64)
        _find_clear_winners(packed.decisions(X, intercepts), len(self.counts), doubt, out)
        return out
