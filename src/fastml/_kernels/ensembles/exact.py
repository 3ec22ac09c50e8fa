"""Exact trees for boosting: one after another on the same ranking."""

import numpy as np

from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.trees.cart import Recipe, grow, harvest, rank_for
from fastml._kernels.trees.forest import Forest, merge, with_columns
from fastml._kernels.trees.predictor import Predictor
from fastml._kernels.trees.sowing import sow
from fastml._runtime.memory import Shed

BATCH_CELLS = 2**21  # the trees of one round grow together while their lines are no larger


class ExactTrees:
    def __init__(
        self, X: np.ndarray | Sparse, is_category: np.ndarray, recipe: Recipe, targets: np.ndarray | None = None
    ) -> None:
        self._X, self._recipe, self.table = X, recipe, rank_for(recipe, X, is_category, targets)
        self._shed = Shed()

    def _grow_batch(
        self, targets: np.ndarray, weights: np.ndarray | None, seeds: np.ndarray, columns: np.ndarray | None
    ) -> tuple[Forest, np.ndarray]:
        plot = sow(self._shed, self.table, len(seeds), None if weights is None else weights[None], columns)
        rows = plot.table.cells.rows[: plot.starts[1]]
        if plot.weights is not None and plot.weights[0] == 1 == plot.weights.min() == plot.weights.max():
            plot = plot._replace(weights=None)
        has_all = plot.starts[1] == self.table.n_rows
        grown = grow(plot, self._recipe, (targets if has_all else targets.take(rows, axis=1)).reshape(1, -1), seeds)
        if has_all and not self._recipe.alpha and columns is None:
            leaves = np.empty(targets.shape, np.int32)
            return harvest(grown, 0.0, leaves.ravel()), leaves
        forest = harvest(grown, self._recipe.alpha)
        forest = forest if columns is None else with_columns(forest, columns)
        return forest, leaves_of(forest, self._X)

    def grow(
        self, targets: np.ndarray, weights: np.ndarray | None, seeds: np.ndarray, columns: np.ndarray | None = None
    ) -> tuple[Forest, np.ndarray]:
        """A tree for each row of targets, and the node of that forest at which every row ends in each."""
        size = max(1, BATCH_CELLS // self.table.lines.size)
        if len(seeds) <= size:
            return self._grow_batch(targets, weights, seeds, columns)
        firsts = range(0, len(seeds), size)
        forests, leaves = zip(
            *(self._grow_batch(targets[at : at + size], weights, seeds[at : at + size], columns) for at in firsts),
            strict=True,
        )
        forest = merge(forests)
        return forest, np.concatenate([some + int(forest.starts[at]) for some, at in zip(leaves, firsts, strict=True)])


def leaves_of(forest: Forest, X: np.ndarray | Sparse) -> np.ndarray:
    """(n_trees, n_rows): the nodes of the forest at which the rows end."""
    leaves = Predictor(forest, X.shape[1]).leaves(X).T
    return np.add(leaves, forest.starts[:-1, None], out=np.empty(leaves.shape, np.int32), casting="unsafe")
