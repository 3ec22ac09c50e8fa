"""What the CART estimators share: their stopping rules, their fit, and the paths of rows."""

import math
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import get_config
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch, metadata_routing

from fastml._estimator import feature_names
from fastml._inputs.arrays import as_numbers
from fastml._inputs.examples import Examples, read_examples
from fastml._inputs.frames import refuse_lazy_frame
from fastml._inputs.parameters import as_seed, check_choice, check_count, check_share, check_size
from fastml._inputs.tables import Schema
from fastml._inputs.targets import with_class_weights
from fastml._kernels.trees.binary import BinaryTree, pruning_path
from fastml._kernels.trees.cart import NO_DIRECTIONS, NO_LIMIT, Recipe, fit_tree
from fastml._kernels.trees.forest import as_forest
from fastml._kernels.trees.options import IN_ORDER
from fastml._kernels.trees.routing import LEAVES
from fastml._runtime.threads import thread_limit
from fastml.tree._base import TreeModel, limit_of
from fastml.tree._shap import shap_model
from fastml.tree._structure import Tree


def _count_of(name: str, value: Any, least: int, total: int, closed: str) -> int:
    """A count, or a share of the total rounded up."""
    if isinstance(value, Integral):
        return min(check_count(name, value, least), NO_LIMIT)
    return max(least, math.ceil(check_share(name, value, closed=closed) * total))


def as_directions(constraints: Any, is_category: np.ndarray, classes: list[np.ndarray], n_outputs: int) -> np.ndarray:
    """`monotonic_cst`, checked."""
    if constraints is None:
        return NO_DIRECTIONS
    directions = as_numbers(constraints, "monotonic_cst")
    if n_outputs > 1 or (classes and len(classes[0]) > 2):
        what = "multiple outputs" if n_outputs > 1 else "multiclass classification"
        raise ValueError(f"Monotonicity constraints (monotonic_cst) are not supported with {what}.")
    if directions.shape != is_category.shape:
        raise ValueError(f"monotonic_cst has shape {directions.shape}, but X has {len(is_category)} features.")
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(directions)}.")
    if len(unordered := np.flatnonzero(is_category & (directions != 0))):
        raise ValueError(f"monotonic_cst must be 0 for column {unordered[0]}, whose categories have no order.")
    return directions.astype(np.int64)


def class_attributes(classes: list[np.ndarray]) -> dict[str, Any]:
    """`classes_` and `n_classes_`, for one output or several; nothing for regression."""
    if len(classes) > 1:
        return {"classes_": classes, "n_classes_": np.array([len(each) for each in classes])}
    return {"classes_": classes[0], "n_classes_": len(classes[0])} if classes else {}


def in_configured_format(paths: Any) -> Any:
    return csr_matrix(paths) if get_config()["sparse_interface"] == "spmatrix" else paths


class BinaryTreeModel(MultiOutputMixin, TreeModel):
    __metadata_request__fit = __metadata_request__predict = __metadata_request__predict_proba = {  # noqa: RUF012
        "check_input": metadata_routing.UNUSED
    }
    _stored: ClassVar[dict[str, Any]] = {**TreeModel._stored, "tree_": Tree}
    _classifies: ClassVar[bool]
    tree_: Tree
    criterion: str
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

    def _criterion(self, examples: Examples) -> str:
        raise NotImplementedError

    def _recipe(self, examples: Examples, n_columns: int | None = None) -> Recipe:
        """For these examples, or so many of their columns."""
        schema, n_rows, n_columns = examples.schema, examples.n_weighted, n_columns or examples.X.shape[1]
        leaf_rows = _count_of("min_samples_leaf", self.min_samples_leaf, 1, n_rows, "neither")
        return Recipe(
            self._criterion(examples),
            max(map(len, examples.classes), default=0),
            schema.most_categories,
            limit_of("max_depth", self.max_depth),
            max(_count_of("min_samples_split", self.min_samples_split, 2, n_rows, "right"), 2 * leaf_rows),
            leaf_rows,
            check_share("min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0.5, "both"),
            check_size("min_impurity_decrease", self.min_impurity_decrease),
            IN_ORDER if self.max_features is None else min(self._count_features(n_columns), n_columns),
            check_choice("splitter", self.splitter, ("best", "random")) == "random",
            as_directions(self.monotonic_cst, schema.is_category, examples.classes, len(examples.targets)),
            None if self.max_leaf_nodes is None else limit_of("max_leaf_nodes", self.max_leaf_nodes, 2),
            check_size("ccp_alpha", self.ccp_alpha),
        )

    def _adopt(self, nodes: BinaryTree, schema: Schema, classes: list[np.ndarray]) -> Self:
        """Become this fitted tree."""
        n_features, n_outputs = len(schema.encodings), nodes.values.shape[1]
        self.__dict__.update(
            tree_=Tree(nodes, n_features, [len(each) for each in classes] or [1] * n_outputs),
            _schema=schema,
            n_features_in_=n_features,
            n_outputs_=n_outputs,
            max_features_=self._count_features(n_features),
            **class_attributes(classes),
        )
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. A weight of k counts as k copies of the row. The input is always checked."""
        with thread_limit(self.n_jobs):
            examples, names = read_examples(X, y, sample_weight, self._classifies), feature_names(X)
            table, schema, targets, weights, classes, _ = examples
            weights = with_class_weights(getattr(self, "class_weight", None), classes, targets, weights)
            recipe, seed = self._recipe(examples._replace(weights=weights)), as_seed(self.random_state)
            nodes = fit_tree(table, schema.is_category, recipe, targets, weights, seed).nodes
        self._set_fitted(table, names)
        return self._adopt(nodes, schema, classes)

    def _route(self, X: Any, wanted: int) -> np.ndarray:
        if self.n_jobs is None:  # entering a limit is a tenth of the time of one row
            table = self._new_table(X)
            return self.tree_.route(table, wanted)
        self._require_fitted()
        with thread_limit(self.n_jobs):
            table = self._new_table(X)
            return self.tree_.route(table, wanted)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The number of each row's leaf in `tree_`."""
        return self._route(X, LEAVES).ravel()

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A CSR matrix of shape (n_samples, n_nodes), with ones at the nodes that each row passes."""
        refuse_lazy_frame(X, "X")
        leaves = self.apply(X)
        return in_configured_format(self.tree_.paths_to(leaves))

    def to_shap(self) -> dict[str, Any]:
        """What `shap.TreeExplainer` takes. Its values add up to `predict_proba`, or to a regressor's `predict`."""
        self._require_fitted()
        return shap_model(self, as_forest(self.tree_.nodes))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which pruning changes the tree for this data, and the leaves' total `impurities`."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        alphas, impurities = pruning_path(unpruned.tree_.nodes)
        return Bunch(ccp_alphas=alphas, impurities=impurities)
