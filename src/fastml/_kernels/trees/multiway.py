"""ID3 and C4.5: growing a tree with a branch for each value, and C4.5's pruning."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, xlogy

from fastml._kernels.primitives.ranking import empty_lines
from fastml._kernels.trees.binary import UNDEFINED
from fastml._kernels.trees.branching import (
    DROPPED,
    RATING,
    WASTE_GAP,
    WEIGHT_SLACK,
    Children,
    Level,
    Move,
    Policy,
    deal_lines,
    move_instances,
    rate_columns,
    weigh_branches,
)
from fastml._kernels.trees.classes import are_whole, class_criterion, summary_width
from fastml._kernels.trees.criterion import Criterion
from fastml._kernels.trees.table import Table
from fastml._runtime.memory import require_memory, scratch
from fastml._runtime.threads import thread_count

GAIN_SLACK = 1e-12  # bits
COLLAPSE_SLACK, PRUNING_SLACK = 1e-3, 0.1  # errors
MOST_INSTANCES = 2**31 - 2**16
Choice = Callable[[np.ndarray], np.ndarray]  # from the ratings to each node's column, or -1


class MultiwayNodes(NamedTuple):
    """Breadth first, so a node's children are consecutive."""

    features: np.ndarray
    thresholds: np.ndarray
    first_children: np.ndarray
    n_children: np.ndarray
    branches: np.ndarray  # what leads to each node
    weights: np.ndarray
    values: np.ndarray  # (n_nodes, 1, n_classes): shares
    depths: np.ndarray


class Limits(NamedTuple):
    max_depth: int
    least_rows: int
    least_weight: float


def _first_best(scores: np.ndarray) -> np.ndarray:
    best = scores.max(axis=1, keepdims=True)
    return np.where(best[:, 0] > -np.inf, (scores >= best - GAIN_SLACK).argmax(axis=1), -1)


def by_gain(ratings: np.ndarray, least: float) -> np.ndarray:
    """ID3's choice."""
    return _first_best(np.where(ratings["gain"] >= least - GAIN_SLACK, ratings["gain"], -np.inf))


def by_gain_ratio(ratings: np.ndarray) -> np.ndarray:
    """C4.5's choice, among the columns of at least average gain: a tiny split information inflates the ratio."""
    gains = np.where(counted := ratings["gain"] > GAIN_SLACK, ratings["gain"], 0)
    mean = gains.sum(axis=1, keepdims=True) / np.maximum(counted.sum(axis=1, keepdims=True), 1)
    ratios = gains / np.maximum(ratings["information"], 1e-300)
    return _first_best(np.where(counted & (gains >= mean - GAIN_SLACK), ratios, -np.inf))


def entropy_costs(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Each row's total times its entropy in bits."""
    return xlogy(counts, counts / totals[:, None]).sum(axis=1) * (-1 / np.log(2)) + 0.0


def _are_open(counts: np.ndarray, totals: np.ndarray, sizes: np.ndarray, depth: int, limits: Limits) -> np.ndarray:
    large = (sizes >= limits.least_rows) & (totals >= limits.least_weight - WEIGHT_SLACK) & (depth < limits.max_depth)
    return large & (np.count_nonzero(counts, axis=1) > 1)


def grow_multiway(
    table: Table,
    labels: np.ndarray,
    n_classes: int,
    weights: np.ndarray | None,
    policy: Policy,
    limits: Limits,
    choose: Choice,
) -> MultiwayNodes:
    """Each line of the table starts with the rows that have weight. `labels` is (1, n_rows)."""
    n_all, n_columns, width = labels.shape[1], len(table.is_category), summary_width(1, n_classes)
    divides = policy.divides_missing and bool(table.has_missing.any())
    criterion = class_criterion(True, labels, n_classes, weights, not divides and are_whole(weights, n_all))
    for_cuts = None if table.is_category.all() else policy
    counts = np.bincount(labels[0], weights, width).astype(np.float64)[None]
    totals, sizes = counts.sum(axis=1), np.array([n_all if weights is None else np.count_nonzero(weights)])
    rows, branches, depth, levels = np.arange(n_all, dtype=np.int32), np.full(1, np.nan), 0, []
    is_open, summaries = _are_open(counts, totals, sizes, 0, limits), scratch((2, width), np.float64)
    while True:
        features, thresholds = np.full(len(counts), UNDEFINED), np.full(len(counts), float(UNDEFINED))
        n_children = np.zeros(len(counts), np.int64)
        levels.append((features, thresholds, n_children, branches, totals, counts[:, :n_classes]))
        if not (n_nodes := np.count_nonzero(is_open)):
            break
        counts, totals, sizes = counts[is_open], totals[is_open], sizes[is_open]
        starts = np.append(0, sizes.cumsum())
        level = Level(table, rows, starts, counts, totals, entropy_costs(counts, totals))
        n_cells, n_shares = (
            int(starts[-1]) * n_columns,
            min(n_columns, 1 + int(8 * thread_count() * sizes.max() // starts[-1])),
        )
        ratings = np.empty((n_nodes, n_columns), RATING)
        rate_columns(n_nodes * n_shares, 4 * n_cells, criterion, level, policy, for_cuts, n_shares, summaries, ratings)
        columns = choose(ratings)
        chosen = ratings[np.arange(n_nodes), columns]
        n_branches = np.where(splitting := columns >= 0, chosen["n_branches"], 0)
        firsts = np.append(0, n_branches.cumsum())
        if not (n := int(firsts[-1])):
            break
        require_memory(32 * n * width, "The tree", "Limit it with max_depth, or drop columns of identifiers.")
        children = Children(
            firsts, np.empty((n, width)), np.empty(n, np.int64), np.empty(n), np.empty(n), np.empty(n, np.int64)
        )
        cuts, positions = np.full(n_nodes, float(UNDEFINED)), chosen["position"].astype(np.int64)
        weigh_branches(n_nodes, 2 * starts[-1] + 30 * n, criterion, level, policy, columns, positions, children, cuts)
        features[is_open], thresholds[is_open], n_children[is_open] = (
            np.where(splitting, columns, UNDEFINED),
            cuts,
            n_branches,
        )
        counts, totals, branches, depth = children.summaries, children.summaries.sum(axis=1), children.values, depth + 1
        sizes = children.sizes + (starts[1:] - children.ends[firsts[1:] - 1]).repeat(n_branches)
        if not (is_open := _are_open(counts, totals, sizes, depth, limits)).any():
            continue
        weighted = divides or weights is not None
        table, move = _descend(criterion, level, children, columns, sizes * is_open, weighted, n_shares)
        rows, criterion = move.rows, criterion._replace(labels=move.labels, weights=move.weights)
    features, thresholds, n_children, branches, totals, counts = map(np.concatenate, zip(*levels, strict=True))
    depths = np.arange(len(levels)).repeat([len(level[0]) for level in levels])
    values = (counts / totals[:, None])[:, None]
    return MultiwayNodes(
        features, thresholds, _first_children(n_children), n_children, branches, totals, values, depths
    )


def _descend(
    criterion: Criterion,
    level: Level,
    children: Children,
    columns: np.ndarray,
    sizes: np.ndarray,
    weighted: bool,
    n_shares: int,
) -> tuple[Table, Move]:
    """The next level's table and instances. A child that is a leaf has size 0."""
    ends, n_columns, n_nodes = np.append(0, sizes.cumsum()), len(level.table.is_category), len(columns)
    mend = "Raise min_samples_leaf, limit max_depth, or fill the missing values."
    if (n := int(ends[-1])) > MOST_INSTANCES:
        raise MemoryError(f"Rows with missing values have become {n:,} fractions of rows. {mend}")
    require_memory(n * (4 * n_columns + 22), "Dividing the rows among the branches", mend)
    instances = np.empty(n, np.int32), np.empty((1, n), np.uint16), np.empty(n * weighted, criterion.weights.dtype)
    move = Move(columns, np.where(sizes, ends[:-1], DROPPED), np.empty((len(level.rows), 2), np.int32), *instances)
    move_instances(n_nodes, 4 * int(level.starts[-1]), criterion, level, children, move)
    nodes, lines = (
        np.flatnonzero(np.diff(ends[children.firsts])),
        empty_lines(n_columns, n + WASTE_GAP * thread_count()),
    )
    hands = scratch((int(np.diff(children.firsts).max()) + 4, 4), np.int32)
    deal_lines(len(nodes) * n_shares, 2 * n * n_columns, level, children, move, nodes, n_shares, hands, lines)
    return level.table._replace(lines=lines), move


def _first_children(n_children: np.ndarray) -> np.ndarray:
    return np.where(n_children, 1 + n_children.cumsum() - n_children, -1)


def _extra_errors(totals: np.ndarray, errors: np.ndarray, confidence: float) -> np.ndarray:
    """How far above the training errors the upper confidence limit lies, by C4.5's approximation of the binomial."""
    z, some = ndtri(1 - confidence), np.maximum(errors, 1)
    with np.errstate(all="ignore"):
        rate, pull = (some + 0.5) / totals, z * z / totals
        limit = (rate + pull / 2 + z * np.sqrt((rate - rate * rate + pull / 4) / totals)) / (1 + pull)
        extra = np.where(some + 0.5 >= totals, np.maximum(totals - some, 0), totals * limit - some)
        faultless = totals * (1 - confidence ** (1 / totals))
    return np.where(errors < 1, faultless + errors * (extra - faultless), extra)


def prune_by_errors(nodes: MultiwayNodes, confidence: float | None) -> MultiwayNodes:
    """From the bottom up, make a leaf of each subtree that has no fewer errors: in training, or as estimated."""
    errors = nodes.weights * (1 - nodes.values[:, 0].max(axis=1))
    estimates = errors + (np.inf if confidence is None else _extra_errors(nodes.weights, errors, confidence))
    n_children, bounds = nodes.n_children.copy(), np.append(0, np.bincount(nodes.depths).cumsum())
    levels = [slice(start, stop) for start, stop in pairwise(bounds)]
    for level, below in zip(levels[-2::-1], levels[:0:-1], strict=True):
        inner = level.start + np.flatnonzero(n_children[level])
        firsts = nodes.first_children[inner] - below.start
        subtree_errors, subtree_estimates = (np.add.reduceat(each[below], firsts) for each in (errors, estimates))
        kept = collapse_kept = subtree_errors < errors[inner] - COLLAPSE_SLACK
        if confidence is not None:
            kept = collapse_kept & (estimates[inner] > subtree_estimates + PRUNING_SLACK)
        errors[inner[collapse_kept]], estimates[inner[kept]] = subtree_errors[collapse_kept], subtree_estimates[kept]
        n_children[inner[~kept]] = 0
    reached = np.ones(len(errors), bool)
    for level, below in pairwise(levels):
        reached[below] = (reached[level] & (n_children[level] > 0)).repeat(nodes.n_children[level])
    features, thresholds = (np.where(n_children, each, UNDEFINED)[reached] for each in nodes[:2])
    n_children = n_children[reached]
    return MultiwayNodes(
        features, thresholds, _first_children(n_children), n_children, *(each[reached] for each in nodes[4:])
    )
