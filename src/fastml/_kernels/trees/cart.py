"""CART: from a ranked table, targets and weights to fitted binary trees."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.trees.binary import LEVELS, SHARES, TWO_SHARES, Members, Reading, flatten, pruned
from fastml._kernels.trees.classes import are_whole, class_criterion, summary_width
from fastml._kernels.trees.criterion import Criterion
from fastml._kernels.trees.forest import Forest, as_forest, merge, tree_of
from fastml._kernels.trees.growing import Grower
from fastml._kernels.trees.means import Margin, Poisson, SquaredError, TwoClasses
from fastml._kernels.trees.medians import absolute_error
from fastml._kernels.trees.nodes import set_thresholds
from fastml._kernels.trees.options import IN_ORDER, Options
from fastml._kernels.trees.sowing import Plot, sow
from fastml._kernels.trees.splitting import Rules
from fastml._kernels.trees.table import Table, rank_table
from fastml._runtime.memory import Shed, scratch

NO_LIMIT = 2**31 - 1
NO_DIRECTIONS, _NO_WEIGHTS = np.empty(0, np.int64), np.empty(0)
ON_DEMAND_FROM = 7  # columns for each that a node draws
_SAFE_EXPONENT = 100


class Recipe(NamedTuple):
    """How to grow a tree, in the user's units."""

    criterion: str  # "gini", "entropy" or "margin" on classes; "squared_error", "poisson" or "absolute_error"
    n_classes: int  # of the output that has most; 0 for regression
    most_categories: int = 0  # bounds any code
    max_depth: int = NO_LIMIT
    least_split_rows: int = 2
    least_leaf_rows: int = 1
    least_leaf_share: float = 0.0  # of the weight
    least_decrease: float = 0.0
    n_drawn: int = IN_ORDER
    random_cuts: bool = False
    directions: np.ndarray = NO_DIRECTIONS
    max_leaves: int | None = None
    alpha: float = 0.0


class Objective(NamedTuple):
    criterion: Criterion
    summary_width: int
    reading: Reading


def rank_for(
    recipe: Recipe, X: np.ndarray | Sparse, is_category: np.ndarray, targets: np.ndarray | None = None
) -> Table:
    """The table in the form that is fastest for these trees. Absolute error needs the targets."""
    on_demand = recipe.n_drawn != IN_ORDER and X.shape[1] >= ON_DEMAND_FROM * recipe.n_drawn
    more = targets.T if targets is not None and recipe.criterion == "absolute_error" else None
    return rank_table(X, is_category, more, on_demand)


def _means(kind: type, targets: np.ndarray, weights: np.ndarray | None) -> Criterion:
    return kind(targets, _NO_WEIGHTS if weights is None else weights, scratch((len(targets) + 8,), np.float64))


def _classification(recipe: Recipe, labels: np.ndarray, weights: np.ndarray | None, most_weight: float) -> Objective:
    (n_outputs, n_rows), n_classes = labels.shape, recipe.n_classes
    if recipe.criterion == "margin":
        reading = Reading(TWO_SHARES, 1, 2, 1.0, 1.0)
        return Objective(_means(Margin, labels.astype(np.int8, copy=False), weights), 2, reading)
    whole = are_whole(weights, n_rows)
    if (
        recipe.criterion == "gini"
        and (n_outputs, n_classes) == (1, 2)
        and whole
        and (weights is None or weights.max() < 2**15)
    ):
        signs = 2 * labels.astype(np.int16) - 1
        criterion = _means(TwoClasses, signs if weights is None else signs * weights.astype(np.int16), weights)
        return Objective(criterion, 2, Reading(TWO_SHARES, 1, 2, 2.0, 1.0))
    criterion = class_criterion(recipe.criterion == "entropy", labels, n_classes, weights, whole, most_weight)
    reading = Reading(SHARES, n_outputs, n_classes, 1 / n_outputs, 1.0)
    return Objective(criterion, summary_width(n_outputs, n_classes), reading)


def _regression(name: str, targets: np.ndarray, weights: np.ndarray | None) -> Objective:
    n_outputs, exponent = len(targets), math.frexp(max(targets.max(), -targets.min()))[1] - 1
    unit = 2.0**exponent if abs(exponent) > _SAFE_EXPONENT else 1.0  # or squares could leave the range of floats
    targets = targets / unit if unit != 1 else targets
    reading = Reading(LEVELS, n_outputs, 1, (unit * unit if name == "squared_error" else unit) / n_outputs, unit)
    if name == "absolute_error":
        return Objective(absolute_error(targets, _NO_WEIGHTS if weights is None else weights), n_outputs, reading)
    return Objective(_means(Poisson if name == "poisson" else SquaredError, targets, weights), 2 * n_outputs, reading)


def _rules(recipe: Recipe, table: Table, weight: float, unit: float) -> Rules:
    gain = recipe.least_decrease and (recipe.least_decrease * weight / unit if unit else math.inf)
    unusual = recipe.n_drawn != IN_ORDER or recipe.random_cuts or len(recipe.directions) or table.ranks is not None
    options = Options(recipe.n_drawn, recipe.random_cuts, recipe.directions) if unusual else None
    rows = recipe.least_split_rows, recipe.least_leaf_rows
    return Rules(recipe.max_depth, *rows, recipe.least_leaf_share * weight, gain, options)


class Grown(NamedTuple):
    """What is left of the growth once the columns' lines are let go."""

    nodes: np.ndarray
    summaries: np.ndarray
    bounds: np.ndarray
    n_trees: int
    members: Members
    reading: Reading


def grow(plot: Plot, recipe: Recipe, targets: np.ndarray, seeds: np.ndarray) -> Grown:
    """Grow a tree for each seed, and spoil the plot's lines. The trees have one total weight.

    `targets`, class numbers or float64, is (n_outputs, n_instances).
    """
    table, starts, weights, _ = plot
    weight = float(starts[1] if weights is None else weights[: starts[1]].sum())
    if recipe.n_classes:
        objective = _classification(recipe, targets, weights, weight)
    else:
        objective = _regression(recipe.criterion, targets, weights)
    del targets
    rules = _rules(recipe, table, weight, objective.reading.impurity_unit)
    grower = Grower(objective.criterion, objective.summary_width, plot, seeds, rules, recipe.most_categories)
    if recipe.max_leaves is None:
        grower.grow()
    else:
        grower.grow_best_first(recipe.max_leaves)
    set_thresholds(grower.nodes, table.cells, np.empty(len(grower.nodes), np.int32))
    members = Members(table.cells, table.lines[table.n_lined].copy(), recipe.most_categories)
    return Grown(grower.nodes, grower.growth.summaries, grower.growth.bounds, len(seeds), members, objective.reading)


def harvest(grown: Grown, alpha: float = 0.0, leaves: np.ndarray | None = None) -> Forest:
    """The fitted trees, in the user's units, pruned at alpha. `leaves` gets each instance's node before the pruning."""
    roots = np.arange(grown.n_trees)
    tree, starts, order = flatten(grown.nodes, grown.summaries, roots, grown.reading, grown.members, leaves)
    if len(grown.bounds):  # a constraint is on the last value: the target, or the share of the second class
        values = tree.values
        levels = values[:, 0, -1].clip(*(grown.bounds[order].T * grown.reading.level_unit))
        if values.shape[2] == 2:
            values[:, 0, 0] = np.where(levels == values[:, 0, 1], values[:, 0, 0], 1 - levels)
        values[:, 0, -1] = levels
    forest = Forest(tree, starts)
    return merge(as_forest(pruned(tree_of(forest, root), alpha)) for root in roots.tolist()) if alpha else forest


def fit_tree(
    X: np.ndarray | Sparse,
    is_category: np.ndarray,
    recipe: Recipe,
    targets: np.ndarray,
    weights: np.ndarray | None,
    seed: int,
) -> Forest:
    """One tree, which needs no copy of the ranking unless some rows have no weight."""
    plot = Plot(rank_for(recipe, X, is_category, targets), np.array([0, X.shape[0]]), weights, Shed())
    if weights is not None and not weights.all():
        plot = sow(Shed(), plot.table, 1, weights[None])
    grown = grow(plot, recipe, plot.of_instances(targets), np.array([seed]))
    del plot
    return harvest(grown, recipe.alpha)
