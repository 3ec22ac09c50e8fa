"""CART: a binary tree, grown by the best split of each node, pruned, and walked."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml.reference.criteria import CLASSIFICATION, REGRESSION, ROUNDING, Classes, Criterion, Mask
from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, Indices, _floats
from fastml.reference.pruning import weakest_links
from fastml.reference.splits import Rules, Split, best_split


class BinaryTree(NamedTuple):
    """The result of `cart`: scikit-learn's arrays, with the nodes in preorder.

    A split by category has a threshold of NaN, and lists the codes that went each way. `classes` has the sorted labels
    of each output, and is empty in a regression tree.
    """

    children_left: Indices
    children_right: Indices
    feature: Indices
    threshold: Floats
    missing_go_to_left: Mask
    left_categories: list[tuple[float, ...]]
    right_categories: list[tuple[float, ...]]
    impurity: Floats
    n_node_samples: Indices
    weighted_n_node_samples: Floats
    value: Floats
    max_depth: int
    classes: list[NDArray]


class PruningPath(NamedTuple):
    """The effective alpha of each step of pruning, and the weighted mean impurity of the leaves after it."""

    ccp_alphas: Floats
    impurities: Floats


@dataclass(eq=False)
class _Node:
    rows: Indices
    depth: int
    bounds: tuple[float, float]  # on its value, from the monotonic splits above it
    targets: Criterion
    split: Split | None
    children: tuple["_Node", ...] = ()


def cart(
    X: ArrayLike,
    y: ArrayLike,
    criterion: str = "gini",
    *,
    categorical: Sequence[int] = (),
    sample_weight: ArrayLike | None = None,
    max_depth: int | None = None,
    min_samples_split: float = 2,
    min_samples_leaf: float = 1,
    min_weight_fraction_leaf: float = 0.0,
    max_leaf_nodes: int | None = None,
    min_impurity_decrease: float = 0.0,
    ccp_alpha: float = 0.0,
    monotonic_cst: ArrayLike | None = None,
) -> BinaryTree:
    """Grow a classification or regression tree.

    A node whose targets differ is split where the impurity falls most, even by nothing. Ties go to the lowest column,
    then to missing values on the right, then to the lowest threshold. Up to 8 groups (categories, and missing) are
    divided in every way. More, or any number under "absolute_error", are sorted by each mean target or class share and
    cut like numbers.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Numbers, with NaN for missing.
    y : array-like of shape (n,) or (n, n_outputs)
    criterion : {"gini", "entropy", "log_loss", "squared_error", "poisson", "absolute_error"}
        The first three take y as labels.
    categorical : sequence of int
        The columns that hold the codes of categories.
    sample_weight : array-like of shape (n,), optional
        Rows of weight 0 are removed first.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_leaf_nodes, min_impurity_decrease
        As in scikit-learn. Under `max_leaf_nodes`, equal gains go to the node made first.
    ccp_alpha, monotonic_cst
        As in scikit-learn.

    Returns
    -------
    BinaryTree

    Examples
    --------
    >>> tree = cart([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> tree.threshold, tree.impurity
    (array([ 1.5, -2. , -2. ]), array([0.5, 0. , 0. ]))
    >>> cart([[0], [1], [2]], [5, 9, 5], "squared_error", categorical=[0]).left_categories
    [(1.0,), (), ()]
    """
    X = _floats(X)
    targets, classes, judge = _targets(np.asarray(y).reshape(len(X), -1), criterion)
    weights = _weights(sample_weight, len(X))
    present, total = np.flatnonzero(weights > 0), weights.sum()
    monotonic = np.zeros(X.shape[1]) if monotonic_cst is None else _floats(monotonic_cst)
    by_category = np.isin(np.arange(X.shape[1]), categorical)
    rules = Rules(by_category, monotonic, _rows(min_samples_leaf, len(present)), min_weight_fraction_leaf * total)

    def make_node(rows: Indices, depth: int, bounds: tuple[float, float]) -> _Node:
        node = _Node(rows, depth, bounds, judge(targets[rows], weights[rows]), None)
        pure = np.all(targets[rows] == targets[rows[0]])
        if not pure and depth != max_depth and len(rows) >= _rows(min_samples_split, len(present)):
            split = best_split(X[rows], node.targets, rules, bounds)
            if split and split.gain + node.targets.gain_slack >= min_impurity_decrease * total:
                node.split = split
        return node

    root = make_node(present, 0, (-np.inf, np.inf))
    waiting, n_leaves = [root] if root.split else [], 1
    while waiting and n_leaves != max_leaf_nodes:
        node = waiting.pop(_most_gainful(waiting) if max_leaf_nodes else -1)
        node.children = tuple(make_node(rows, node.depth + 1, bounds) for rows, bounds in _sides(node, monotonic))
        waiting += [child for child in node.children if child.split]
        n_leaves += 1

    if ccp_alpha > 0:
        nodes, tree = _preorder(root), _flatten(root, classes)
        for index, alpha, _ in weakest_links(tree.children_left, tree.children_right, _costs(tree)):
            if alpha > ccp_alpha * (1 + ROUNDING):
                break
            nodes[index].children = ()
    return _flatten(root, classes)


def cart_apply(tree: BinaryTree, X: ArrayLike) -> Indices:
    """Find the leaf of each row. A category that did not reach a node in training goes the way of missing.

    Parameters
    ----------
    tree : BinaryTree
    X : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m,)

    Examples
    --------
    >>> cart_apply(cart([[0], [1], [2]], [0, 0, 1]), [[1.5], [1.6], [np.nan]])
    array([1, 2, 1])
    """
    X = _floats(X)
    at = np.zeros(len(X), dtype=np.intp)
    for node in np.flatnonzero(tree.feature >= 0):  # a parent comes before its children
        rows = np.flatnonzero(at == node)
        x = X[rows, tree.feature[node]]
        left = (x <= tree.threshold[node]) | np.isin(x, tree.left_categories[node])
        right = (x > tree.threshold[node]) | np.isin(x, tree.right_categories[node])
        goes_left = ~right if tree.missing_go_to_left[node] else left
        at[rows] = np.where(goes_left, tree.children_left[node], tree.children_right[node])
    return at


def cart_predict(tree: BinaryTree, X: ArrayLike) -> NDArray:
    """Give each row its leaf's value, or the first of its leaf's heaviest classes.

    Parameters
    ----------
    tree : BinaryTree
    X : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m,) or (m, n_outputs)
        The shares of the classes are ``tree.value[cart_apply(tree, X)]``.

    Examples
    --------
    >>> cart_predict(cart([[0], [1], [2]], [4, 6, 20], "squared_error", max_depth=1), [[0], [9]])
    array([ 5., 20.])
    """
    values = tree.value[cart_apply(tree, X)]
    labels = [classes[values[:, output].argmax(axis=1)] for output, classes in enumerate(tree.classes)]
    outputs = np.column_stack(labels) if labels else values[:, :, 0]
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs


def cart_pruning_path(tree: BinaryTree) -> PruningPath:
    """Prune the weakest link until only the root is left.

    Parameters
    ----------
    tree : BinaryTree

    Returns
    -------
    PruningPath
        `ccp_alphas` and `impurities`. The first entry is the tree as it is, at an alpha of 0.

    Examples
    --------
    >>> cart_pruning_path(cart([[0], [1], [2], [3]], [0, 2, 8, 8], "squared_error"))
    PruningPath(ccp_alphas=array([ 0.  ,  0.5 , 12.25]), impurities=array([ 0.  ,  0.5 , 12.75]))
    """
    costs = _costs(tree)
    steps = [step[1:] for step in weakest_links(tree.children_left, tree.children_right, costs)]
    return PruningPath(*np.transpose([(0.0, costs[tree.feature < 0].sum()), *steps]))


def _targets(y: NDArray, criterion: str) -> tuple[NDArray, list[NDArray], Callable[..., Criterion]]:
    """Return the targets as numbers or codes, the classes of each output, and the criterion."""
    if criterion in REGRESSION:
        return _floats(y), [], REGRESSION[criterion]
    if criterion not in CLASSIFICATION:
        raise ValueError(f"Unknown criterion {criterion!r}.")
    classes, codes = zip(*(np.unique(labels, return_inverse=True) for labels in y.T), strict=True)
    return np.column_stack(codes), list(classes), partial(Classes, n_classes=list(map(len, classes)), name=criterion)


def _rows(count_or_fraction: float, n: int) -> int:
    return math.ceil(count_or_fraction * n) if isinstance(count_or_fraction, float) else count_or_fraction


def _most_gainful(nodes: list[_Node]) -> int:
    gains = np.array([node.split.gain for node in nodes if node.split])
    slack = np.array([node.targets.gain_slack for node in nodes])
    return int(np.argmax(gains + slack >= np.max(gains - slack)))


def _sides(node: _Node, monotonic: Floats) -> list[tuple[Indices, tuple[float, float]]]:
    """Return the rows and the bounds of the left child and of the right."""
    assert node.split
    (low, high), middle, direction = node.bounds, node.split.middle, int(monotonic[node.split.feature])
    left, right = [(low, middle), (middle, high)][::direction] if direction else [node.bounds] * 2
    return [(node.rows[node.split.goes_left], left), (node.rows[~node.split.goes_left], right)]


def _value(node: _Node, of_classes: bool) -> Floats:
    value = node.targets.value
    if node.bounds == (-np.inf, np.inf):
        return value
    clipped = np.clip(value[0, -1], *node.bounds)
    return np.array([[1 - clipped, clipped] if of_classes else [clipped]])


def _costs(tree: BinaryTree) -> Floats:
    return tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]


def _preorder(root: _Node) -> list[_Node]:
    nodes, stack = [], [root]
    while stack:
        nodes.append(stack.pop())
        stack += nodes[-1].children[::-1]
    return nodes


def _flatten(root: _Node, classes: list[NDArray]) -> BinaryTree:
    nodes = _preorder(root)
    number = {node: i for i, node in enumerate(nodes)}
    left, right = np.transpose([[number[child] for child in node.children] or [-1, -1] for node in nodes])
    splits = [node.split if node.children else None for node in nodes]
    return BinaryTree(
        children_left=left,
        children_right=right,
        feature=np.array([split.feature if split else -2 for split in splits]),
        threshold=np.array([split.threshold if split else -2.0 for split in splits]),
        missing_go_to_left=np.array([split.missing_go_to_left if split else False for split in splits]),
        left_categories=[split.left_categories if split else () for split in splits],
        right_categories=[split.right_categories if split else () for split in splits],
        impurity=np.array([node.targets.impurity for node in nodes]),
        n_node_samples=np.array([len(node.rows) for node in nodes]),
        weighted_n_node_samples=np.array([node.targets.weight for node in nodes]),
        value=np.array([_value(node, bool(classes)) for node in nodes]),
        max_depth=max(node.depth for node in nodes),
        classes=classes,
    )
