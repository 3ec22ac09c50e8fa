"""ID3 and C4.5: trees with a branch for each value of a column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from fastml.reference.information import _bits, _shares, _sums
from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, Indices, _floats
from fastml.reference.splits import _threshold

_GAIN_SLACK = 1e-12  # in bits
_WEIGHT_SLACK = 1e-9


class MultiwayTree(NamedTuple):
    """The result of `id3` or `c45`, with the nodes breadth first.

    `feature` and `threshold` are -2 at a leaf, and `first_child` is -1. A split by value has a threshold of NaN.
    `branch` is what leads to a node: a value, 0 or 1 for the sides of a threshold, or NaN for missing and at the root.
    `fractional` is True if a row with no branch is divided among all branches, as in C4.5.
    """

    feature: Indices
    threshold: Floats
    first_child: Indices
    n_children: Indices
    branch: Floats
    impurity: Floats
    weighted_n_node_samples: Floats
    value: Floats
    max_depth: int
    classes: NDArray
    fractional: bool


@dataclass
class _Node:
    counts: Floats
    depth: int = 0
    branch: float = np.nan
    feature: int = -2
    threshold: float = np.nan
    children: list[int] = field(default_factory=list)  # places in the list of all nodes


class _Test(NamedTuple):
    gain: float
    ratio: float
    threshold: float


def id3(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_depth: int | None = None,
    min_samples_split: int = 2,
    min_gain: float = 0.0,
) -> MultiwayTree:
    """Grow a tree that gives a branch to each value of the column of highest information gain, the lowest in a tie.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Each distinct number is a category, and NaN is one more.
    y : array-like of shape (n,)
    sample_weight : array-like of shape (n,), optional
        Rows of weight 0 are removed first.
    max_depth : int, optional
    min_samples_split : int
        A node with fewer rows is a leaf.
    min_gain : float
        So is one whose best gain is below this many bits.

    Returns
    -------
    MultiwayTree

    Examples
    --------
    >>> tree = id3([[0, 5], [0, 7], [1, 9], [1, 7]], ["a", "b", "a", "b"])
    >>> tree.feature, tree.branch
    (array([ 1, -2, -2, -2]), array([nan,  5.,  7.,  9.]))
    """
    classes, labels = np.unique(np.asarray(y), return_inverse=True)
    weights, k = _weights(sample_weight, len(labels)), len(classes)
    values, codes = zip(*(np.unique(column, return_inverse=True) for column in _floats(X).T), strict=True)
    nodes = [_Node(_sums(labels, weights, k))]
    waiting = [(nodes[0], np.flatnonzero(weights > 0))]
    while waiting:
        node, rows = waiting.pop()
        if np.count_nonzero(node.counts) == 1 or node.depth == max_depth or len(rows) < min_samples_split:
            continue
        own_labels, own_weights = labels[rows], weights[rows]
        tables = [_table(column[rows], own_labels, own_weights, k) for column in codes]
        gains = _bits(node.counts) - np.array([_bits_left(table) if len(table) > 1 else np.inf for table in tables])
        if gains.max() < min_gain - _GAIN_SLACK:
            continue
        node.feature = _first_best(gains)
        groups = _groups(codes[node.feature][rows])
        for (code, members), counts in zip(groups, tables[node.feature], strict=True):
            waiting.append((_add_child(nodes, node, counts, values[node.feature][code]), rows[members]))
    return _flatten(nodes, classes, fractional=False)


def c45(
    X: ArrayLike,
    y: ArrayLike,
    *,
    categorical: Sequence[int] = (),
    sample_weight: ArrayLike | None = None,
    confidence_factor: float | None = 0.25,
    min_samples_leaf: float = 2,
    max_depth: int | None = None,
) -> MultiwayTree:
    """Grow a tree by gain ratio, then prune it by a pessimistic estimate of its errors, without subtree raising.

    Among the columns of at least average gain, the highest gain ratio wins, the lowest column in a tie. A numeric
    column offers its cut of highest gain, less the bits needed to name that cut. A row whose value is missing goes down
    every branch, in proportion to the weights of the others.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Numbers, with NaN for missing.
    y : array-like of shape (n,)
    categorical : sequence of int
        The columns that hold the codes of categories.
    sample_weight : array-like of shape (n,), optional
        Weights count as rows. If the positive ones average less than 1, they are scaled to a mean of 1.
    confidence_factor : float in (0, 0.5] or None
        Smaller prunes more. With None, only the subtrees that mend no training error are removed.
    min_samples_leaf : float
        The weight that two branches of a split must reach.
    max_depth : int, optional

    Returns
    -------
    MultiwayTree

    Examples
    --------
    >>> tree = c45([[0], [1], [2], [7], [8], [9], [np.nan]], [0, 0, 0, 1, 1, 1, 1])
    >>> tree.threshold, tree.weighted_n_node_samples
    (array([ 4.5, -2. , -2. ]), array([7. , 3.5, 3.5]))
    """
    columns = np.ascontiguousarray(_floats(X).T)
    classes, labels = np.unique(np.asarray(y), return_inverse=True)
    weights, k = _weights(sample_weight, len(labels)), len(classes)
    rows = np.flatnonzero(weights > 0)
    weights = weights[rows] / min(1, weights[rows].mean())
    nodes = [_Node(_sums(labels[rows], weights, k))]
    n_classes = int(np.count_nonzero(nodes[0].counts))
    waiting = [(nodes[0], rows, weights)]
    while waiting:
        node, rows, weights = waiting.pop()
        light = node.counts.sum() < 2 * min_samples_leaf - _WEIGHT_SLACK
        if np.count_nonzero(node.counts) == 1 or node.depth == max_depth or light:
            continue
        own_labels = labels[rows]
        tests = {
            j: _best_test(column[rows], own_labels, weights, k, j in categorical, min_samples_leaf, n_classes)
            for j, column in enumerate(columns)
        }
        useful = {j: test for j, test in tests.items() if test and test.gain > _GAIN_SLACK}
        if not useful:
            continue
        gains, ratios, _ = np.transpose(list(useful.values()))
        node.feature = list(useful)[_first_best(np.where(gains >= gains.mean() - _GAIN_SLACK, ratios, -np.inf))]
        node.threshold = useful[node.feature].threshold
        branches = _branches(columns[node.feature][rows], node.threshold)
        known, unknown = np.flatnonzero(~np.isnan(branches)), np.flatnonzero(np.isnan(branches))
        known_weight = weights[known].sum()
        for branch, members in _groups(branches[known]):
            whole = weights[known[members]]
            child_rows = rows[np.append(known[members], unknown)]
            child_weights = np.append(whole, weights[unknown] * (whole.sum() / known_weight))
            child = _add_child(nodes, node, _sums(labels[child_rows], child_weights, k), branch)
            waiting.append((child, child_rows, child_weights))
    _prune(nodes, confidence_factor)
    return _flatten(nodes, classes, fractional=True)


def multiway_proba(tree: MultiwayTree, X: ArrayLike) -> Floats:
    """Give each row the class shares of the leaf it reaches.

    In ID3, a value with no branch takes the branch for missing, or else stops at that node. In C4.5, it mixes all
    branches by their weights, as a missing value does.

    Parameters
    ----------
    tree : MultiwayTree
    X : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m, n_classes)

    Examples
    --------
    >>> multiway_proba(id3([[0], [0], [0], [1]], ["a", "a", "a", "b"]), [[1], [2]])
    array([[0.  , 1.  ],
           [0.75, 0.25]])
    """
    X = _floats(X)
    shares = np.zeros((len(X), len(tree.classes)))
    waiting = [(0, np.arange(len(X)), np.ones(len(X)))]
    while waiting:
        node, rows, parts = waiting.pop()
        if tree.feature[node] < 0 or not len(rows):
            shares[rows] += parts[:, None] * tree.value[node]
            continue
        children = tree.first_child[node] + np.arange(tree.n_children[node])
        branches = _branches(X[rows, tree.feature[node]], tree.threshold[node])
        lost = ~np.isin(branches, tree.branch[children])
        if tree.fractional:
            of_lost = _shares(tree.weighted_n_node_samples[children])
        else:
            of_lost = _floats(np.isnan(tree.branch[children]))
        if not of_lost.any():
            shares[rows[lost]] += tree.value[node]
        for child, part in zip(children, of_lost, strict=True):
            taken = np.where(lost, part, branches == tree.branch[child])
            waiting.append((child, rows[taken > 0], (parts * taken)[taken > 0]))
    return shares


def _table(codes: Indices, labels: Indices, weights: Floats, k: int) -> Floats:
    """Return the weight of each class, with a row for each code that occurs."""
    table = _sums(codes * k + labels, weights, (codes.max() + 1) * k).reshape(-1, k)
    return table[table.any(axis=1)]


def _bits_left(tables: Floats) -> Floats:
    """Return the mean entropy of the branches, from counts of shape (..., n_branches, n_classes)."""
    return np.sum(_shares(tables.sum(axis=-1)) * _bits(tables), axis=-1)


def _first_best(scores: Floats) -> int:
    return int(np.argmax(scores >= scores.max() - _GAIN_SLACK))


def _branches(x: Floats, threshold: float) -> Floats:
    return x if np.isnan(threshold) else np.where(np.isnan(x), np.nan, x > threshold)


def _groups(keys: NDArray) -> Iterator[tuple[int, Indices]]:
    """Yield each distinct key, in order, with its places."""
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(keys[members[0]]), members


def _add_child(nodes: list[_Node], parent: _Node, counts: Floats, branch: float) -> _Node:
    parent.children.append(len(nodes))
    nodes.append(_Node(counts, parent.depth + 1, branch))
    return nodes[-1]


def _best_test(
    x: Floats, labels: Indices, weights: Floats, k: int, by_category: bool, least: float, n_classes: int
) -> _Test | None:
    """Return C4.5's test on one column, or None if it allows none."""
    known, total = ~np.isnan(x), weights.sum()
    unknown_weight = weights[~known].sum()
    x, labels, weights = x[known], labels[known], weights[known]
    if len(x) < 2:
        return None
    if by_category:
        table, threshold, penalty = _table(x.astype(np.intp), labels, weights, k), np.nan, 0.0
        if np.count_nonzero(table.sum(axis=1) >= least - _WEIGHT_SLACK) < 2:
            return None
    else:
        order = np.argsort(x)
        x, counts = x[order], np.zeros((len(x), k))
        counts[np.arange(len(x)), labels[order]] = weights[order]
        left, left_weight = np.cumsum(counts, axis=0), np.cumsum(weights[order])
        least = max(least, min(25, 0.1 * left_weight[-1] / n_classes))
        heavy = np.minimum(left_weight, left_weight[-1] - left_weight) >= least - _WEIGHT_SLACK
        cuts = np.flatnonzero((x[:-1] < x[1:]) & heavy[:-1])
        if not len(cuts):
            return None
        tables = np.stack([left[cuts], left[-1] - left[cuts]], axis=1)
        best = _first_best(-_bits_left(tables))
        table, threshold, penalty = tables[best], _threshold(x[cuts[best]], x[cuts[best] + 1]), np.log2(len(cuts))
    gain = (table.sum() * (_bits(table.sum(axis=0)) - _bits_left(table)) - penalty) / total
    return _Test(gain, gain / _bits(np.append(table.sum(axis=1), unknown_weight)), threshold)


def _extra_errors(weight: float, errors: float, confidence: float) -> float:
    """Return how far the upper confidence limit of the errors lies above those seen."""
    if errors < 1:
        if_none = weight * (1 - confidence ** (1 / weight))
        return if_none + errors * (_extra_errors(weight, 1, confidence) - if_none)
    if errors + 0.5 >= weight:
        return max(weight - errors, 0)
    z, rate = ndtri(1 - confidence), (errors + 0.5) / weight
    margin = z * np.sqrt(rate * (1 - rate) / weight + (z / (2 * weight)) ** 2)
    return weight * (rate + z * z / (2 * weight) + margin) / (1 + z * z / weight) - errors


def _prune(nodes: list[_Node], confidence: float | None) -> None:
    errors, estimates = np.zeros((2, len(nodes)))  # of each subtree, as pruned
    for i, node in reversed(list(enumerate(nodes))):  # children before their parent
        weight = node.counts.sum()
        errors[i] = weight - node.counts.max()
        estimates[i] = errors[i] + (_extra_errors(weight, errors[i], confidence) if confidence else 0)
        errors_below, estimate_below = errors[node.children].sum(), estimates[node.children].sum()
        if errors_below >= errors[i] - 1e-3 or (confidence and estimates[i] <= estimate_below + 0.1):
            node.children = []
        if node.children:
            errors[i], estimates[i] = errors_below, estimate_below


def _flatten(nodes: list[_Node], classes: NDArray, fractional: bool) -> MultiwayTree:
    kept = [nodes[0]]
    for node in kept:  # the list is its own queue
        kept.extend(nodes[child] for child in node.children)
    n_children, counts = np.array([len(node.children) for node in kept]), np.array([node.counts for node in kept])
    return MultiwayTree(
        feature=np.where(n_children, [node.feature for node in kept], -2),
        threshold=np.where(n_children, [node.threshold for node in kept], -2),
        first_child=np.where(n_children, 1 + np.cumsum(n_children) - n_children, -1),
        n_children=n_children,
        branch=np.array([node.branch for node in kept]),
        impurity=_bits(counts),
        weighted_n_node_samples=counts.sum(axis=1),
        value=_shares(counts)[:, None],
        max_depth=kept[-1].depth,
        classes=classes,
        fractional=fractional,
    )
