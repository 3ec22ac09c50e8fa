"""Cost-complexity pruning of a binary tree by its weakest links."""

from collections.abc import Iterator

import numpy as np

from fastml.reference.criteria import ROUNDING
from fastml.reference.pairwise import Floats, Indices


def weakest_links(left: Indices, right: Indices, cost: Floats) -> Iterator[tuple[int, float, float]]:
    """Turn one subtree after another into a leaf: always the one that saves the least cost for each leaf it adds.

    The nodes are in preorder, `left` is negative at a leaf, and `cost` is what a node would cost as a leaf. Ties go to
    the lowest node. Each step yields the node, its saving per leaf (the effective alpha), and the tree's new cost.
    """
    ends = np.arange(1, len(left) + 1)  # in preorder a subtree is a range of nodes
    for node in np.flatnonzero(left >= 0)[::-1]:
        ends[node] = ends[right[node]]
    is_leaf, is_inner = left < 0, left >= 0
    while is_inner[0]:
        inner = np.flatnonzero(is_inner)
        ranges = np.column_stack([inner, ends[inner]]).ravel()
        below = np.add.reduceat(np.append(cost * is_leaf, 0), ranges)[::2]
        n_leaves = np.add.reduceat(np.append(is_leaf, 0), ranges)[::2]
        alphas = np.maximum(cost[inner] - below, 0) / (n_leaves - 1)
        weakest = np.argmax(alphas <= alphas.min() + ROUNDING * cost[inner] / (n_leaves - 1))
        node = inner[weakest]
        is_leaf[node : ends[node]] = is_inner[node : ends[node]] = False
        is_leaf[node] = True
        yield int(node), float(alphas[weakest]), float(cost[is_leaf].sum())
