"""CART: from a ranked table, targets and weights to a fitted binary tree."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._kernels.trees.binary import BinaryTree, Members, flatten
from fastml._kernels.trees.classes import are_whole, class_criterion, summary_width
from fastml._kernels.trees.criterion import Criterion
from fastml._kernels.trees.growing import Grower
from fastml._kernels.trees.means import Poisson, SquaredError
from fastml._kernels.trees.medians import absolute_error
from fastml._kernels.trees.splitting import Rules
from fastml._kernels.trees.table import Table
from fastml._runtime.memory import scratch

_NO_WEIGHTS = np.empty(0)
_SAFE_EXPONENT = 100


class Objective(NamedTuple):
    """A criterion, and how its units relate to the user's."""

    criterion: Criterion
    summary_width: int
    impurity_unit: float  # a node's impurity is this times its cost over its weight
    level_unit: float
    to_values: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the nodes' summaries and weights
    ranked: np.ndarray | None = None  # further columns that the table must have ranked


def _means(kind: type, targets: np.ndarray, weights: np.ndarray | None) -> Criterion:
    return kind(targets, _NO_WEIGHTS if weights is None else weights, scratch((len(targets) + 8,), np.float64))


def classification(name: str, labels: np.ndarray, n_classes: int, weights: np.ndarray | None) -> Objective:
    """By "gini" or "entropy". `labels` is (n_outputs, n_rows), each below `n_classes`."""
    n_outputs, n_rows = labels.shape
    whole = are_whole(weights, n_rows)
    if name == "gini" and n_classes == 2 and whole:

        def from_means(means: np.ndarray, totals: np.ndarray) -> np.ndarray:
            values, totals = np.empty((len(means), n_outputs, 2)), totals[:, None]
            counts = np.rint(means[:, :n_outputs] * totals)
            values[:, :, 0], values[:, :, 1] = (totals - counts) / totals, counts / totals
            return values

        return Objective(
            _means(SquaredError, labels.astype(np.int8), weights), 2 * n_outputs, 2 / n_outputs, 1, from_means
        )

    def from_counts(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
        return (counts[:, : n_outputs * n_classes] / totals[:, None]).reshape(-1, n_outputs, n_classes)

    criterion = class_criterion(name == "entropy", labels, n_classes, weights, whole)
    return Objective(criterion, summary_width(n_outputs, n_classes), 1 / n_outputs, 1, from_counts)


def regression(name: str, targets: np.ndarray, weights: np.ndarray | None) -> Objective:
    """By "squared_error", "poisson" or "absolute_error". `targets` is float64 (n_outputs, n_rows)."""
    n_outputs, exponent = len(targets), math.frexp(np.abs(targets).max())[1] - 1
    unit = 2.0**exponent if abs(exponent) > _SAFE_EXPONENT else 1.0  # or squares could leave the range of floats
    targets = targets / unit if unit != 1 else targets

    def to_values(summaries: np.ndarray, totals: np.ndarray) -> np.ndarray:
        return summaries[:, :n_outputs, None] * unit

    if name == "absolute_error":
        criterion = absolute_error(targets, _NO_WEIGHTS if weights is None else weights)
        return Objective(criterion, n_outputs, unit / n_outputs, unit, to_values, targets.T)
    kind, impurity_unit = (Poisson, unit) if name == "poisson" else (SquaredError, unit * unit)
    return Objective(_means(kind, targets, weights), 2 * n_outputs, impurity_unit / n_outputs, unit, to_values)


class Grown(NamedTuple):
    """What is left of the growth once the table's lines are let go."""

    nodes: np.ndarray
    summaries: np.ndarray
    bounds: np.ndarray
    members: Members | None


def grow(
    table: Table, n_rows: int, objective: Objective, rules: Rules, max_leaves: int | None, most_categories: int
) -> Grown:
    """Grow on the first `n_rows` entries of the table's lines, and spoil them. `most_categories` bounds any code."""
    grower = Grower(objective.criterion, objective.summary_width, table, n_rows, rules, most_categories)
    if max_leaves is None:
        grower.grow()
    else:
        grower.grow_best_first(max_leaves)
    members = (
        Members(table.cells, table.lines[len(table.is_category)].copy(), most_categories) if most_categories else None
    )
    return Grown(grower.nodes, grower.growth.summaries, grower.growth.bounds, members)


def as_tree(grown: Grown, objective: Objective) -> BinaryTree:
    """The fitted tree, in the user's units."""
    nodes, summaries, bounds, members = grown
    tree, order = flatten(nodes, members)
    del grown, nodes
    values = objective.to_values(summaries.take(order, axis=0), tree.weights)
    if len(bounds):  # a constraint is on the last value: the target, or the share of the second class
        levels = values[:, 0, -1].clip(*(bounds[order].T * objective.level_unit))
        if values.shape[2] == 2:
            values[:, 0, 0] = np.where(levels == values[:, 0, 1], values[:, 0, 0], 1 - levels)
        values[:, 0, -1] = levels
    np.multiply(tree.impurity, objective.impurity_unit, out=tree.impurity, where=tree.impurity > 0)
    return tree._replace(values=values)
