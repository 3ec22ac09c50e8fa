"""The `tree_` of a fitted tree: its nodes as arrays. Methods take the table as numbers, with categories as codes."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._inputs.arrays import kernel_ready
from fastml._inputs.examples import learn_rows
from fastml._kernels.trees.binary import ROUTE, BinaryTree
from fastml._kernels.trees.forest import as_forest, impurity_falls
from fastml._kernels.trees.multiway import MultiwayNodes, entropy_costs
from fastml._kernels.trees.multiway_routing import parents_of
from fastml._kernels.trees.nodes import LEAF
from fastml._kernels.trees.predictor import Predictor
from fastml._kernels.trees.routing import LEAVES, VALUES, paths, route


class Branch(NamedTuple):
    """The way to a child: `above < x <= up_to` for a threshold, else x among `values`."""

    child: int
    above: float
    up_to: float
    values: tuple[float, ...] | None
    missing: bool  # whether rows with a missing value took it in fit


def as_shares(totals: np.ndarray) -> np.ndarray:
    """Zeros stay zeros."""
    return totals / totals.sum() if totals.any() else totals


def restored(array: np.ndarray) -> np.ndarray:
    return kernel_ready(array, array.dtype.newbyteorder("="))


def path_matrix(tree: BinaryTree, leaves: np.ndarray) -> Any:
    nodes, starts = paths(tree, leaves)
    return csr_array((np.ones(len(nodes), np.int64), nodes, starts), shape=(len(leaves), len(tree.routes)))


def stored_nodes(nodes: BinaryTree) -> dict[str, Any]:
    return {**nodes._asdict(), "routes": {name: nodes.routes[name].copy() for name in ROUTE.names or ()}}


def restored_nodes(state: dict[str, Any]) -> BinaryTree:
    routes = np.zeros(len(state["values"]), ROUTE)
    for name, field in state["routes"].items():
        routes[name] = field
    return BinaryTree(routes, *(restored(state[name]) for name in BinaryTree._fields[1:]))


class Tree:
    """A binary tree with the arrays of scikit-learn's. A split on categories has the threshold NaN."""

    def __init__(self, nodes: BinaryTree, n_features: int, n_classes: list[int]) -> None:
        self.nodes, self.n_features, self.n_classes = nodes, n_features, np.array(n_classes)
        self.node_count, self.n_outputs, self.max_n_classes = nodes.values.shape
        self.n_loans = 0  # of arrays that decide predictions, which their borrower may edit

    def _lent(self, array: np.ndarray) -> np.ndarray:
        self.n_loans += 1
        return array

    children_left = property(lambda self: self._lent(self.nodes.routes["left"]))
    children_right = property(lambda self: self._lent(self.nodes.routes["right"]))
    feature = property(lambda self: self._lent(self.nodes.routes["feature"]))
    threshold = property(lambda self: self._lent(self.nodes.routes["threshold"]))
    missing_go_to_left = property(lambda self: self._lent(self.nodes.routes["missing_left"]))
    impurity = property(lambda self: self.nodes.impurity)
    n_node_samples = property(lambda self: self.nodes.n_rows)
    weighted_n_node_samples = property(lambda self: self.nodes.weights)
    value = property(lambda self: self._lent(self.nodes.values))
    capacity = property(lambda self: self.node_count)
    max_depth = property(lambda self: int(self.nodes.depths.max()))
    n_leaves = property(lambda self: int(np.count_nonzero(self.nodes.routes["left"] == LEAF)))

    def _table(self, X: Any) -> Any:
        table, schema = learn_rows(X)
        if table.shape[1] != self.n_features or not schema.is_plain:
            raise ValueError(f"tree_ takes {self.n_features} columns of numbers. Use the estimator's own methods.")
        return table

    def route(self, table: Any, wanted: int) -> np.ndarray:
        if type(table) is np.ndarray:
            return route(self.nodes, table, wanted)
        leaves = Predictor(as_forest(self.nodes), self.n_features).leaves(table)
        return (
            leaves
            if wanted == LEAVES
            else (self.value if wanted == VALUES else self.value.argmax(axis=2))[leaves[:, 0]]
        )

    def apply(self, X: Any) -> np.ndarray:
        return self.route(self._table(X), LEAVES).ravel()

    def predict(self, X: Any) -> np.ndarray:
        values = self.route(self._table(X), VALUES)
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> Any:
        return self.paths_to(self.apply(X))

    def paths_to(self, leaves: np.ndarray) -> Any:
        """A CSR array with a row for each of these nodes, and ones at the nodes from the root to it."""
        return path_matrix(self.nodes, np.arange(self.node_count)[leaves])

    def compute_node_depths(self) -> np.ndarray:
        """The root's is 1."""
        return self.nodes.depths + np.int64(1)

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        (falls,) = impurity_falls(as_forest(self.nodes), self.n_features)
        return as_shares(falls) if normalize else falls

    def branches(self, node: int) -> list[Branch]:
        """The ways to the node's children; none at a leaf."""
        threshold, left, right, _, missing_left, saw_missing = self.nodes.routes[node].tolist()
        if left == LEAF:
            return []
        missing = bool(saw_missing and missing_left), bool(saw_missing and not missing_left)
        if not math.isnan(threshold):
            return [
                Branch(left, -math.inf, threshold, None, missing[0]),
                Branch(right, threshold, math.inf, None, missing[1]),
            ]
        starts, codes = self.nodes.code_starts, self.nodes.codes
        return [
            Branch(child, -math.inf, math.inf, tuple(codes[starts[child] : starts[child + 1]].tolist()), takes_missing)
            for child, takes_missing in zip((left, right), missing, strict=True)
        ]

    def to_state(self) -> dict[str, Any]:
        return {**stored_nodes(self.nodes), "n_features": self.n_features, "n_classes": self.n_classes.tolist()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Tree":
        return cls(restored_nodes(state), state["n_features"], state["n_classes"])


class MultiwayTree:
    """A tree with any number of children to a node, numbered breadth first.

    `branch` is what leads to a node: a category's code, ID3's number, 0 and 1 for `<=` and `>`, or NaN for missing.
    """

    def __init__(self, nodes: MultiwayNodes, n_features: int) -> None:
        self.nodes, self.n_features, self.node_count = nodes, n_features, len(nodes.weights)

    feature = property(lambda self: self.nodes.features)
    threshold = property(lambda self: self.nodes.thresholds)
    first_child = property(lambda self: self.nodes.first_children)
    n_children = property(lambda self: self.nodes.n_children)
    branch = property(lambda self: self.nodes.branches)
    impurity = property(lambda self: entropy_costs(self.value[:, 0], np.ones(self.node_count)))
    weighted_n_node_samples = property(lambda self: self.nodes.weights)
    value = property(lambda self: self.nodes.values)
    max_depth = property(lambda self: int(self.nodes.depths[-1]))
    n_leaves = property(lambda self: self.node_count - int(np.count_nonzero(self.n_children)))

    @cached_property
    def parent(self) -> np.ndarray:
        return parents_of(self.nodes)

    def compute_feature_importances(self) -> np.ndarray:
        inner, costs = self.n_children > 0, self.impurity * self.weighted_n_node_samples
        gains = costs - np.bincount(self.parent[1:], costs[1:], self.node_count)
        return as_shares(
            np.bincount(self.feature[inner], np.maximum(gains[inner], 0), self.n_features).astype(np.float64)
        )

    def branches(self, node: int) -> list[Branch]:
        """The ways to the node's children; none at a leaf."""
        first, count, threshold = int(self.first_child[node]), int(self.n_children[node]), float(self.threshold[node])
        if count and not math.isnan(threshold):
            return [
                Branch(first, -math.inf, threshold, None, False),
                Branch(first + 1, threshold, math.inf, None, False),
            ]
        return [
            Branch(child, -math.inf, math.inf, () if math.isnan(value) else (value,), math.isnan(value))
            for child, value in enumerate(self.branch[first : first + count].tolist(), first)
        ]

    def to_state(self) -> dict[str, Any]:
        return {**self.nodes._asdict(), "n_features": self.n_features}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "MultiwayTree":
        return cls(MultiwayNodes(*(restored(state[name]) for name in MultiwayNodes._fields)), state["n_features"])
