"""ID3 and C4.5: growing a tree with a branch for each value, and C4.5's pruning."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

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
BATCH_INSTANCES = 2**20  # or twice the rows, if that is more
Choice = Callable[[np.ndarray], np.ndarray]  # from the ratings to each node's column, or -1
Instances = tuple[Table, Criterion]  # their lines and rows, and their labels and weights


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


class _Brood(NamedTuple):
    """Consecutive nodes of one depth. Each is a leaf until its first three fields are overwritten."""

    features: np.ndarray
    thresholds: np.ndarray
    n_children: np.ndarray
    branches: np.ndarray
    totals: np.ndarray
    counts: np.ndarray


def _leaves(branches: np.ndarray, counts: np.ndarray) -> _Brood:
    n = len(counts)
    splits = np.full(n, UNDEFINED), np.full(n, float(UNDEFINED)), np.zeros(n, np.int64)
    return _Brood(*splits, branches, counts.sum(axis=1), counts)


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


def _open_batches(brood: _Brood, sizes: np.ndarray, depth: int, limits: Limits, batch_size: int) -> list[np.ndarray]:
    """The nodes that may be split, in batches of about so many instances."""
    large = (sizes >= limits.least_rows) & (brood.totals >= limits.least_weight - WEIGHT_SLACK)
    nodes = np.flatnonzero(large & (np.count_nonzero(brood.counts, axis=1) > 1) & (depth < limits.max_depth))
    ends = sizes[nodes].cumsum()
    if not len(nodes) or ends[-1] <= batch_size:
        return [nodes] if len(nodes) else []
    return np.split(nodes, 1 + np.flatnonzero(np.diff(ends // batch_size)))


def grow_multiway(
    table: Table,
    labels: np.ndarray,
    n_classes: int,
    weights: np.ndarray | None,
    policy: Policy,
    limits: Limits,
    choose: Choice,
) -> MultiwayNodes:
    """Each line of the table starts with the rows that have weight. `labels` is (1, n_rows).

    Copies of rows with missing values can make a level far larger than the table. It is then cut into batches, and
    each is grown to its leaves before the next, which keeps the nodes of every depth in order.
    """
    n_all, n_columns, width = labels.shape[1], len(table.is_category), summary_width(1, n_classes)
    divides = policy.divides_missing and bool(table.has_missing.any())
    criterion = class_criterion(True, labels, n_classes, weights, not divides and are_whole(weights, n_all))
    for_cuts = None if table.is_category.all() else policy
    root = _leaves(np.full(1, np.nan), np.bincount(labels[0], weights, width).astype(np.float64)[None])
    sizes, batch_size = (
        np.array([n_all if weights is None else np.count_nonzero(weights)]),
        max(BATCH_INSTANCES, 2 * n_all),
    )
    broods, summaries = defaultdict(list, {0: [root]}), scratch((2, width), np.float64)
    whole = table._replace(cells=table.cells._replace(rows=np.arange(n_all, dtype=np.int32))), criterion
    pending: list[tuple[int, _Brood, np.ndarray, np.ndarray, Callable[[np.ndarray], Instances]]]
    pending = [(0, root, sizes, batch, lambda _: whole) for batch in _open_batches(root, sizes, 0, limits, batch_size)]
    while pending:
        depth, brood, sizes, batch, instances_of = pending.pop()
        table, criterion = instances_of(batch)
        del instances_of  # frees the level above
        counts, totals, sizes, n_nodes = brood.counts[batch], brood.totals[batch], sizes[batch], len(batch)
        starts = np.append(0, sizes.cumsum())
        level = Level(table, starts, counts, totals, entropy_costs(counts, totals))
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
            continue
        require_memory(32 * n * width, "The tree", "Limit it with max_depth, or drop columns of identifiers.")
        children = Children(
            firsts, np.empty((n, width)), np.empty(n, np.int64), np.empty(n), np.empty(n), np.empty(n, np.int64)
        )
        cuts, positions = np.full(n_nodes, float(UNDEFINED)), chosen["position"].astype(np.int64)
        weigh_branches(n_nodes, 2 * starts[-1] + 30 * n, criterion, level, policy, columns, positions, children, cuts)
        brood.features[batch], brood.thresholds[batch] = np.where(splitting, columns, UNDEFINED), cuts
        brood.n_children[batch] = n_branches
        brood, depth = _leaves(children.values, children.summaries), depth + 1
        broods[depth].append(brood)
        sizes = children.sizes + (starts[1:] - children.ends[firsts[1:] - 1]).repeat(n_branches)
        weighted = divides or weights is not None
        pending += [
            (
                depth,
                brood,
                sizes,
                batch,
                partial(_descend, criterion, level, children, columns, sizes, weighted, n_shares),
            )
            for batch in reversed(_open_batches(brood, sizes, depth, limits, batch_size))
        ]
    in_order = (brood for some in broods.values() for brood in some)
    features, thresholds, n_children, branches, totals, counts = map(np.concatenate, zip(*in_order, strict=True))
    depths = np.arange(len(broods)).repeat([sum(len(brood.totals) for brood in some) for some in broods.values()])
    values = (counts[:, :n_classes] / totals[:, None])[:, None]
    return MultiwayNodes(
        features, thresholds, _first_children(n_children), n_children, branches, totals, values, depths
    )


def _descend(
    criterion: Any,
    level: Level,
    children: Children,
    columns: np.ndarray,
    all_sizes: np.ndarray,
    weighted: bool,
    n_shares: int,
    batch: np.ndarray,
) -> Instances:
    """The instances of the children in the batch."""
    sizes = np.zeros_like(all_sizes)
    sizes[batch] = all_sizes[batch]
    ends, n_columns, n_nodes = np.append(0, sizes.cumsum()), len(level.table.is_category), len(columns)
    mend = "Raise min_samples_leaf, limit max_depth, or fill the missing values."
    if (n := int(ends[-1])) > MOST_INSTANCES:
        raise MemoryError(f"Rows with missing values have become {n:,} fractions of rows. {mend}")
    require_memory(n * (4 * n_columns + 22), "Dividing the rows among the branches", mend)
    instances = np.empty(n, np.int32), np.empty((1, n), np.uint16), np.empty(n * weighted, criterion.weights.dtype)
    move = Move(
        columns, np.where(sizes, ends[:-1], DROPPED), np.empty((len(level.table.cells.rows), 2), np.int32), *instances
    )
    move_instances(n_nodes, 4 * int(level.starts[-1]), criterion, level, children, move)
    nodes, lines = (
        np.flatnonzero(np.diff(ends[children.firsts])),
        empty_lines(n_columns, n + WASTE_GAP * thread_count()),
    )
    hands = scratch((int(np.diff(children.firsts).max()) + 4, 4), np.int32)
    deal_lines(len(nodes) * n_shares, 2 * n * n_columns, level, children, move, nodes, n_shares, hands, lines)
    table = level.table._replace(lines=lines, cells=level.table.cells._replace(rows=move.rows))
    return table, criterion._replace(labels=move.labels, weights=move.weights)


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
