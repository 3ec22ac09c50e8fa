"""The learner of binned trees: its memory, its units, and its trees as a forest."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.ensembles.binned_growing import (
    N_NODES,
    N_WAITING,
    TWIG,
    Choices,
    Limits,
    Shards,
    Space,
    Tree,
    grow_tree,
)
from fastml._kernels.ensembles.binned_splits import SPLIT, Terms
from fastml._kernels.ensembles.binning import Binning, bin_rows, usual_bins
from fastml._kernels.ensembles.boosting import Round
from fastml._kernels.ensembles.histograms import LANES, MOST_COLUMNS, PAIRS, PLANE, TOTAL_BITS, Inputs
from fastml._kernels.ensembles.losses import LOGISTIC, Loss, Scores
from fastml._kernels.ensembles.quantiles import interpolated_quantile
from fastml._kernels.trees.binary import LEVELS, BinaryTree, Reading, category_lists, category_splits, flatten
from fastml._kernels.trees.forest import Forest
from fastml._kernels.trees.nodes import LEAF, NODE
from fastml._runtime.launch import count_blocks
from fastml._runtime.memory import aligned_empty, require_memory, scratch
from fastml._runtime.threads import thread_count

LEAST_CURVATURE = 1e-3  # of a side, for weights of about 1
LONGEST_STEP = 10.0  # in log-odds; on rare classes, Newton steps of hundreds make the scores diverge
KEPT_BYTES = 2**28  # of histograms
SHARD_ROWS = 1024


class Settings(NamedTuple):
    max_depth: int
    max_leaves: int | None
    least_rows: int
    penalty: float
    rate: float
    directions: np.ndarray  # empty for none
    column_share: float
    groups: list[list[int]] | None  # of columns that may meet on a path


def _scale(total: float) -> float:
    """The power of two that brings the total just below 2**TOTAL_BITS."""
    if not math.isfinite(total):
        raise ValueError("The scores have overflowed. Lower learning_rate, or scale y.")
    return 2.0 ** min(TOTAL_BITS - math.frexp(total)[1], 1000)


class BinnedLearner:
    quantile = staticmethod(interpolated_quantile)

    def __init__(
        self, X: np.ndarray, held: np.ndarray | None, binning: Binning, settings: Settings, weights: np.ndarray | None
    ) -> None:
        (n, n_columns), n_held = X.shape, 0 if held is None else len(held)
        require_memory(2 * X.size + 12 * n, "The binned table", "Use fewer rows or columns.")
        by_column, self._by_row = bin_rows(X, held, binning)
        self._usual = usual_bins(by_column)
        self._binning, self._settings, self._n_held = binning, settings, n_held
        self._least_curvature = LEAST_CURVATURE * (1.0 if weights is None else min(1.0, float(weights.mean())))
        n_leaves = max(1, min(n // settings.least_rows, settings.max_leaves or n, 2 ** min(settings.max_depth, 40)))
        directions = settings.directions if len(settings.directions) else np.zeros(n_columns, np.int64)
        self._limits = Limits(settings.max_depth, n_leaves, settings.max_leaves is not None, directions)
        self._nanoseconds = 0.05 * n * n_columns + 2 * float(binning.counts.sum())
        n_threads, n_nodes = thread_count(), 2 * n_leaves - 1
        n_shards = max(1, min(n_threads, n // SHARD_ROWS))
        n_held_shards = min(n_shards, count_blocks(n_held, SHARD_ROWS))
        starts = np.append(
            np.arange(n_shards + 1) * n // n_shards,
            n + np.arange(1, n_held_shards + 1) * n_held // max(n_held_shards, 1),
        )
        ranges = np.empty((n_nodes, len(starts) - 1, 2), np.int64)
        self._shards = Shards(by_column, starts, n_shards, np.empty((2, n + n_held), np.int32), ranges)
        n_slots = min(n_leaves + 2, max(4, KEPT_BYTES // (n_columns * 3 * PLANE * 8)), 2**10)
        heap = np.empty(n_nodes), np.empty(n_nodes, np.int64), np.empty((n_nodes, 2), np.int32)
        twigs, splits = np.zeros(n_nodes, TWIG), np.zeros(n_nodes, SPLIT)
        self._tree = Tree(
            twigs, splits, np.zeros(16, np.int64), np.empty(n_slots, np.int64), heap, np.zeros(256, np.uint8)
        )
        n_chunks = min(n_columns, count_blocks(count_blocks(n_columns, MOST_COLUMNS), n_threads) * n_threads)
        n_parts = n_shards * (n_shards > 1 and n_columns <= MOST_COLUMNS)
        planes, parts = (aligned_empty((count, n_columns, 3, PLANE), np.float64) for count in (n_slots, n_parts))
        sums, taken = (
            scratch((min(n_columns, MOST_COLUMNS) * PAIRS + 2 * LANES,), np.int64),
            np.zeros((max(n_chunks, len(starts)), 8), np.int64),
        )
        sums[:] = 0
        self._space = Space(
            planes, parts, sums, np.zeros((n_chunks, 4), SPLIT), np.empty((n_chunks, n_nodes), np.int64), taken
        )
        self._categories, self._choices = binning.is_category if binning.is_category.any() else None, None
        if settings.column_share < 1 or settings.groups is not None:
            groups = settings.groups or [list(range(n_columns))]
            bounds, columns = (
                np.cumsum([0, *map(len, groups)]),
                np.array([column for group in groups for column in group], np.int64),
            )
            self._choices = Choices(
                settings.column_share, bounds, columns, np.empty(n_nodes, np.int64), np.empty((2, n_columns), np.bool_)
            )
        self._leaves = np.empty((0, 0), np.int32)
        self._twigs, self._splits, self._values = list[np.ndarray](), list[np.ndarray](), list[np.ndarray]()

    def grow(self, loss: Loss, scores: Scores, weights: np.ndarray | None, seeds: np.ndarray) -> Round:
        if not len(self._leaves):
            self._leaves = np.empty((len(seeds), self._shards.orders.shape[1]), np.int32)
        tree, settings, values, n_nodes = self._tree, self._settings, [], 0
        for score, (seed, (slope_total, curvature_total)) in enumerate(
            zip(seeds.tolist(), scores.slope_sizes.tolist(), strict=True)
        ):
            slope_scale, scale = _scale(slope_total), _scale(max(curvature_total, self._least_curvature))
            inputs = Inputs(self._by_row, self._binning.counts, self._usual, scores.slopes[score], slope_scale, scale)
            terms = Terms(
                max(settings.penalty * scale, 2.0**-20), settings.least_rows, self._least_curvature * scale, scale
            )
            tree.state[:] = 0
            arguments = self._categories, self._choices, terms, self._limits, self._shards, tree, self._space
            n_blocks = 1
            while n_blocks:
                grow_tree(n_blocks, self._nanoseconds, inputs, *arguments, seed, n_nodes, self._leaves[score])
                n_blocks = int(tree.state[N_WAITING])
            n = int(tree.state[N_NODES])
            self._twigs.append(tree.twigs[:n].view(np.uint8).copy())
            self._splits.append(tree.splits[:n].view(np.uint8).copy())
            values.append(tree.twigs["value"][:n] * (scale / slope_scale))
            n_nodes += n
        self._values.append(np.concatenate(values) if len(values) > 1 else values[0])
        if loss.kind == LOGISTIC:
            longest = LONGEST_STEP / settings.rate
            np.minimum(np.maximum(self._values[-1], -longest), longest, out=self._values[-1])
        held = np.ascontiguousarray(self._leaves[:, -self._n_held :]) if self._n_held else None
        return Round(self._values[-1], self._leaves, held)

    def forest(self) -> Forest:
        twigs, splits = np.concatenate(self._twigs).view(TWIG), np.concatenate(self._splits).view(SPLIT)
        sizes = np.array([len(some) // TWIG.itemsize for some in self._twigs])
        roots, nodes, inner = sizes.cumsum() - sizes, np.zeros(len(twigs), NODE), twigs["left"] != LEAF
        nodes["left"] = np.where(inner, twigs["left"] + roots.repeat(sizes), LEAF)
        nodes["weight"], nodes["stop"], nodes["depth"], nodes["saw_missing"] = (
            twigs["count"],
            twigs["count"],
            twigs["depth"],
            True,
        )
        nodes["column"], nodes["missing_left"], columns = splits["column"], splits["missing_left"], splits["column"]
        edges, _, is_category = self._binning
        nodes["threshold"] = np.where(is_category[columns], np.nan, edges[columns, splits["bin"]])
        tree, starts, order = flatten(
            nodes, np.concatenate(self._values)[:, None], roots, Reading(LEVELS, 1, 1, 1.0, 1.0)
        )
        parents, children = category_splits(tree, starts)
        if len(parents):
            chosen, counts = splits[order[parents]], self._binning.counts
            goes_left = np.unpackbits(np.ascontiguousarray(chosen["lefts"]).view(np.uint8), axis=1, bitorder="little")
            is_left = np.arange(len(parents)) < len(parents) // 2
            # Only the side without the missing values needs a list.
            listed = (goes_left == is_left[:, None]) & (is_left != chosen["missing_left"])[:, None]
            at, bins = np.nonzero(listed & (np.arange(256) < counts[chosen["column"], None]))
            keys = children[at] << 32 | edges[chosen["column"][at], bins].astype(np.int64)
            tree = BinaryTree(*tree[:6], *category_lists(keys, len(order)))
        return Forest(tree, starts)
