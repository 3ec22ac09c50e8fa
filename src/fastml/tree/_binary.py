"""What the two CART estimators share: their stopping rules, their fit, and the paths of rows."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import get_config
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch, metadata_routing

from fastml._inputs.arrays import as_numbers
from fastml._inputs.parameters import as_seed, check_choice, check_count, check_share, check_size
from fastml._inputs.tables import Schema
from fastml._kernels.trees.binary import pruned, pruning_path
from fastml._kernels.trees.cart import Objective, as_tree, grow
from fastml._kernels.trees.options import Options
from fastml._kernels.trees.routing import LEAVES, route
from fastml._kernels.trees.splitting import Rules
from fastml._runtime.threads import thread_limit
from fastml.tree._base import NO_LIMIT, TreeModel, ranked
from fastml.tree._structure import Tree

_NO_DIRECTIONS = np.empty(0, np.int64)


def _count_of(name: str, value: Any, least: int, total: int, closed: str) -> int:
    """A count, or a share of the total rounded up."""
    if isinstance(value, Integral):
        return min(check_count(name, value, least), NO_LIMIT)
    return max(least, math.ceil(check_share(name, value, closed=closed) * total))


class BinaryTreeModel(MultiOutputMixin, TreeModel):
    __metadata_request__fit = __metadata_request__predict = __metadata_request__predict_proba = {  # noqa: RUF012
        "check_input": metadata_routing.UNUSED
    }
    _structure = Tree
    tree_: Tree
    splitter: str
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    random_state: Any
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: Any

    def _count_features(self, n_features: int) -> int:
        if self.max_features is None:
            return n_features
        if isinstance(self.max_features, str):
            name = check_choice("max_features", self.max_features, ("sqrt", "log2"))
            return max(1, int(getattr(math, name)(n_features)))
        if isinstance(self.max_features, Integral):
            return check_count("max_features", self.max_features)
        return max(1, int(check_share("max_features", self.max_features) * n_features))

    def _directions(self, schema: Schema, n_classes: list[int]) -> np.ndarray:
        if self.monotonic_cst is None:
            return _NO_DIRECTIONS
        directions = as_numbers(self.monotonic_cst, "monotonic_cst")
        if len(n_classes) > 1 or n_classes[0] > 2:
            what = "multiple outputs" if len(n_classes) > 1 else "multiclass classification"
            raise ValueError(f"Monotonicity constraints (monotonic_cst) are not supported with {what}.")
        if directions.shape != schema.is_category.shape:
            raise ValueError(
                f"monotonic_cst has shape {directions.shape}, but X has {len(schema.is_category)} features."
            )
        if not np.isin(directions, (-1, 0, 1)).all():
            raise ValueError(
                f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(directions)}."
            )
        if len(unordered := np.flatnonzero(schema.is_category & (directions != 0))):
            raise ValueError(f"monotonic_cst must be 0 for column {unordered[0]}, whose categories have no order.")
        return directions.astype(np.int64)

    def _rules(self, n_rows: int, weight: float, n_features: int, unit: float, directions: np.ndarray) -> Rules:
        leaf_rows = _count_of("min_samples_leaf", self.min_samples_leaf, 1, n_rows, "neither")
        split_rows = max(_count_of("min_samples_split", self.min_samples_split, 2, n_rows, "right"), 2 * leaf_rows)
        leaf_weight = check_share("min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0.5, "both") * weight
        decrease = check_size("min_impurity_decrease", self.min_impurity_decrease)
        gain = decrease and (decrease * weight / unit if unit else math.inf)
        n_drawn = min(self._count_features(n_features), n_features)
        random_cuts = check_choice("splitter", self.splitter, ("best", "random")) == "random"
        options = Options(n_drawn, random_cuts, as_seed(self.random_state), directions)
        unusual = n_drawn < n_features or random_cuts or len(directions)
        return Rules(self._depth_limit(), split_rows, leaf_rows, leaf_weight, gain, options if unusual else None)

    def _grow(
        self,
        source: Any,
        X: np.ndarray,
        schema: Schema,
        objective: Objective,
        weights: np.ndarray | None,
        n_classes: list[int],
        **attributes: Any,
    ) -> None:
        """Fit on X, which was made from `source`, and set the fitted attributes."""
        n_rows, weight = (
            (len(X), float(len(X))) if weights is None else (int(np.count_nonzero(weights)), float(weights.sum()))
        )
        rules = self._rules(n_rows, weight, X.shape[1], objective.impurity_unit, self._directions(schema, n_classes))
        max_leaves = (
            None
            if self.max_leaf_nodes is None
            else min(check_count("max_leaf_nodes", self.max_leaf_nodes, 2), NO_LIMIT)
        )
        alpha = check_size("ccp_alpha", self.ccp_alpha)
        most_categories = max((len(each) for each in schema.categories if each is not None), default=0)
        nodes = as_tree(  # one expression, so that each stage's memory is freed for the next
            grow(
                ranked(X, schema.is_category, weights, objective.ranked),
                n_rows,
                objective,
                rules,
                max_leaves,
                most_categories,
            ),
            objective,
        )
        tree = Tree(pruned(nodes, alpha) if alpha else nodes, X.shape[1], n_classes)
        sizes = {"n_outputs_": len(n_classes), "max_features_": self._count_features(X.shape[1])}
        self._set_tree(source, X, schema, tree, **sizes, **attributes)

    def _route(self, X: Any, wanted: int) -> np.ndarray:
        if self.n_jobs is None:  # entering a limit is a tenth of the time of one row
            table = self._new_table(X)
            return route(self.tree_.nodes, table, wanted)
        self._require_fitted()
        with thread_limit(self.n_jobs):
            table = self._new_table(X)
            return route(self.tree_.nodes, table, wanted)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The number of each row's leaf in `tree_`."""
        return self._route(X, LEAVES).ravel()

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A CSR matrix of shape (n_samples, n_nodes), with ones at the nodes that each row passes."""
        leaves = self.apply(X)
        paths = self.tree_.paths_to(leaves)
        return csr_matrix(paths) if get_config()["sparse_interface"] == "spmatrix" else paths

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which pruning changes the tree for this data, and the leaves' total `impurities`."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        alphas, impurities = pruning_path(unpruned.tree_.nodes)
        return Bunch(ccp_alphas=alphas, impurities=impurities)
