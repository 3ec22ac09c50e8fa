"""A tree on binned columns, grown best leaf first from the sums of gradients and hessians in each bin."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml.reference.binning import BinnedColumn
from fastml.reference.cart import BinaryTree
from fastml.reference.criteria import ROUNDING, Mask
from fastml.reference.pairwise import Floats, Indices

_SMOOTHING = 10  # added to a category's hessian; also the least number of average rows that it must be worth


class Limits(NamedTuple):
    """What a binned tree must respect, under scikit-learn's names. `min_hessian` is that of each side of a split."""

    min_hessian: float
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    monotonic_cst: Sequence[int] | None = None
    interaction_cst: Sequence[Collection[int]] | None = None


class _Split(NamedTuple):
    gain: float
    feature: int
    left: Mask  # for each bin
    values: tuple[float, float]


@dataclass(eq=False)
class _Node:
    rows: Indices
    path: tuple[int, ...]  # the columns asked about above it
    value: float
    bounds: tuple[float, float]
    split: _Split | None = None
    children: tuple["_Node", ...] = ()


def binned_tree(columns: list[BinnedColumn], gradients: Floats, hessians: Floats, limits: Limits) -> BinaryTree:
    """Split the leaf of highest gain until none gains. Ties: lowest column, missing to the right, lowest bin."""
    terms = np.column_stack([gradients, hessians, np.ones(len(gradients))])
    root = _Node(np.arange(len(terms)), (), 0.0, (-np.inf, np.inf))  # as in scikit-learn, a lone root adds nothing
    root.split = _best_split(columns, terms, root, limits)
    leaves = [root]
    while len(leaves) != limits.max_leaf_nodes and any(leaf.split for leaf in leaves):
        gains = np.array([leaf.split.gain if leaf.split else 0 for leaf in leaves])
        node = leaves.pop(np.argmax(gains >= gains.max() * (1 - ROUNDING)))
        node.children = _children(node, columns, limits)
        for child in node.children:
            child.split = _best_split(columns, terms, child, limits)
        leaves += node.children
    return _flatten(root, columns, hessians)


def _direction(feature: int, limits: Limits) -> int:
    return 0 if limits.monotonic_cst is None else limits.monotonic_cst[feature]


def _may_follow(feature: int, path: tuple[int, ...], limits: Limits) -> bool:
    """Say whether some group holds the column and the whole path. Columns in no group form one of their own."""
    groups, used = [set(group) for group in limits.interaction_cst or ()], {feature, *path}
    return any(used <= group for group in groups) or not any(used & group for group in groups)


def _best_split(columns: list[BinnedColumn], terms: Floats, node: _Node, limits: Limits) -> _Split | None:
    best, own = None, terms[node.rows]
    for feature, column in enumerate(columns):
        if len(node.path) == limits.max_depth or not _may_follow(feature, node.path, limits):
            continue
        bins = column.bins[node.rows]
        histogram = np.column_stack([np.bincount(bins, term, len(column.labels) + 1) for term in own.T]).astype(float)
        lefts = _subsets(histogram) if column.by_category else _cuts(len(column.labels))
        sums, curvatures, counts = np.stack([lefts @ histogram, ~lefts @ histogram]).transpose(2, 0, 1)
        values = np.clip(-sums / (np.maximum(curvatures, limits.min_hessian) + limits.l2_regularization), *node.bounds)
        allowed = np.all((counts >= limits.min_samples_leaf) & (curvatures >= limits.min_hessian), axis=0)
        allowed &= _direction(feature, limits) * (values[1] - values[0]) >= 0
        if not allowed.any():
            continue
        gains = np.where(allowed, np.sum(sums * (node.value - values), axis=0), -np.inf)
        slack = ROUNDING * np.abs(own[:, 0]).sum() * np.abs(values[:, gains.argmax()]).max()
        if gains.max() > (best.gain if best else 0) + slack:
            first = np.argmax(gains >= gains.max() - slack)
            best = _Split(gains[first], feature, lefts[first], (values[0, first], values[1, first]))
    return best


def _cuts(n_bins: int) -> Mask:
    """List which bins go left under each cut: with the missing values on the right, then on the left."""
    cuts = np.tri(n_bins, n_bins + 1, dtype=bool)
    return np.vstack([cuts, cuts | (np.arange(n_bins + 1) == n_bins)])


def _subsets(histogram: Floats) -> Mask:
    """List the same for categories: the frequent ones sorted by their step, and taken from each end to the middle."""
    sums, curvatures, counts = histogram.T
    frequent = np.flatnonzero(curvatures * counts.sum() >= _SMOOTHING * curvatures.sum() * (1 - ROUNDING))
    order = frequent[np.argsort(sums[frequent] / (curvatures[frequent] + _SMOOTHING), kind="stable")]
    middle = (len(order) + 1) // 2 if len(order) > 1 else 0
    subsets = [order[:size] for size in range(1, middle + 1)] + [order[-size:] for size in range(1, middle)]
    return np.array([np.isin(np.arange(len(sums)), subset) for subset in subsets], bool).reshape(-1, len(sums))


def _children(node: _Node, columns: list[BinnedColumn], limits: Limits) -> tuple[_Node, ...]:
    assert node.split
    _, feature, left, values = node.split
    (low, high), middle, direction = node.bounds, sum(values) / 2, _direction(feature, limits)
    bounds = [(low, middle), (middle, high)][::direction] if direction else [node.bounds] * 2
    goes_left = left[columns[feature].bins[node.rows]]
    sides = zip((goes_left, ~goes_left), values, bounds, strict=True)
    return tuple(_Node(node.rows[side], (*node.path, feature), value, own) for side, value, own in sides)


def _preorder(node: _Node) -> list[_Node]:
    return [node, *(below for child in node.children for below in _preorder(child))]


def _question(node: _Node, columns: list[BinnedColumn]) -> tuple[int, float, bool, tuple, tuple]:
    """Return a node's column, threshold, side of the missing values, and categories on the left and on the right."""
    if not (node.split and node.children):
        return -2, -2.0, False, (), ()
    _, feature, left, _ = node.split
    bins, labels, by_category = columns[feature]
    if by_category:
        return feature, np.nan, left[-1], tuple(labels[left[:-1]]), tuple(labels[~left[:-1]])
    larger_left = len(node.children[0].rows) > len(node.children[1].rows)
    return feature, labels[left[:-1]][-1], left[-1] if len(labels) in bins[node.rows] else larger_left, (), ()


def _flatten(root: _Node, columns: list[BinnedColumn], hessians: Floats) -> BinaryTree:
    nodes = _preorder(root)
    left, right = np.transpose([[nodes.index(child) for child in node.children] or [-1, -1] for node in nodes])
    feature, threshold, missing_left, lows, highs = zip(*(_question(node, columns) for node in nodes), strict=True)
    return BinaryTree(
        children_left=left,
        children_right=right,
        feature=np.array(feature),
        threshold=np.array(threshold),
        missing_go_to_left=np.array(missing_left),
        left_categories=list(lows),
        right_categories=list(highs),
        impurity=np.full(len(nodes), np.nan),
        n_node_samples=np.array([len(node.rows) for node in nodes]),
        weighted_n_node_samples=np.array([hessians[node.rows].sum() for node in nodes]),
        value=np.array([[[node.value]] for node in nodes]),
        max_depth=max(len(node.path) for node in nodes),
        classes=[],
    )
