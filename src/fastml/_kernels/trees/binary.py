"""A fitted binary tree as flat arrays in preorder: how a grown one becomes that, and its pruning."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import row_at
from fastml._kernels.primitives.simd import unsigned
from fastml._kernels.trees.cells import Cells, cell
from fastml._kernels.trees.nodes import LEAF, weakest_links
from fastml._runtime.compile import inlined, kernel

ROUTE = np.dtype(
    [
        ("threshold", "f8"),
        *[(name, "i4") for name in ("left", "right", "feature")],
        *[(name, "u1") for name in ("missing_left", "saw_missing")],
    ],
    align=True,
)
UNDEFINED = -2  # a leaf's feature and threshold
NO_CODES = np.empty(0, np.int32)
SHARES, TWO_SHARES, LEVELS = range(3)  # a summary starts with class weights, with the shares of class 1, or with levels


class BinaryTree(NamedTuple):
    routes: np.ndarray
    impurity: np.ndarray
    n_rows: np.ndarray
    weights: np.ndarray
    values: np.ndarray  # (n_nodes, n_outputs, n_classes or 1)
    depths: np.ndarray
    code_starts: np.ndarray  # as in CSR, the sorted categories that lead to each node; empty if no split has any
    codes: np.ndarray


class Members(NamedTuple):
    """What tells the rows and the categories in each node."""

    cells: Cells
    rows: np.ndarray  # a node has a range of them
    most_categories: int


class Reading(NamedTuple):
    """How a criterion's numbers become the user's."""

    kind: int
    n_outputs: int
    n_values: int  # of each output
    impurity_unit: float  # a node's impurity is this times its cost over its weight
    level_unit: float


@kernel
def _preorder(left: np.ndarray, right: np.ndarray, roots: np.ndarray, work: np.ndarray, starts: np.ndarray) -> None:
    order, places, pending, n = work[0], work[1], work[2], 0
    for tree in range(len(roots)):
        starts[tree], pending[0], n_pending = n, roots[tree], 1
        while n_pending:
            node = np.uint32(pending[unsigned(n_pending - 1)])
            order[unsigned(n)], places[node] = node, n - starts[tree]
            pending[unsigned(n_pending - 1)], pending[unsigned(n_pending)] = right[node], left[node]
            n, n_pending = n + 1, n_pending + (left[node] >> 31 | 1)
    starts[len(roots)] = n


def preorder(left: np.ndarray, right: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes under each root in preorder, each node's place under its root, and where each root's start.

    The children are int32.
    """
    work, starts = np.empty((3, len(left) + 1), np.int32), np.empty(len(roots) + 1, np.int64)
    _preorder(left, right, roots, work, starts)
    return work[0, : starts[-1]], work[1], starts


@inlined
def _write_values(reading: Reading, summary: np.ndarray, weight: float, values: np.ndarray) -> None:
    for output in range(reading.n_outputs):
        if reading.kind == LEVELS:
            values[output, 0] = summary[output] * reading.level_unit
        elif reading.kind == TWO_SHARES:
            count = summary[output] * weight
            count = np.rint(count) if weight == np.rint(weight) and abs(count - np.rint(count)) < 1e-6 else count
            values[output, 0], values[output, 1] = (weight - count) / weight, count / weight
        else:
            for at in range(0, reading.n_values, 8):
                simd.store_rest(values[output], at, simd.load_rest(summary, output * reading.n_values + at, 8) / weight)


@kernel
def _write_nodes(
    nodes: np.ndarray, summaries: np.ndarray, reading: Reading, order: np.ndarray, places: np.ndarray, tree: BinaryTree
) -> None:
    for at in range(len(order)):
        node, route = nodes[np.uint32(order[at])], tree.routes[at]
        impurity, left = node["cost"] / node["weight"], np.uint32(max(node["left"], 0))
        tree.impurity[at] = impurity * reading.impurity_unit if impurity > 0 else impurity
        tree.weights[at], tree.n_rows[at], tree.depths[at] = node["weight"], node["stop"] - node["start"], node["depth"]
        _write_values(reading, summaries[np.uint32(order[at])], node["weight"], tree.values[at])
        route["left"] = route["right"] = LEAF
        route["feature"] = route["threshold"] = UNDEFINED
        route["missing_left"] = route["saw_missing"] = False
        if node["left"] != LEAF:
            route["left"], route["right"] = places[left], places[left + 1]
            route["feature"], route["threshold"] = node["column"], node["threshold"]
            heavier = nodes[left]["weight"] > nodes[left + 1]["weight"] * (1 + 2.0**-40)
            route["missing_left"] = node["missing_left"] if node["saw_missing"] else heavier
            route["saw_missing"] = node["saw_missing"]


@kernel
def _note_leaves(nodes: np.ndarray, order: np.ndarray, rows: np.ndarray, leaves: np.ndarray) -> None:
    for at in range(len(order)):
        node = nodes[order[at]]
        for place in range(node["start"], node["stop"] if node["left"] == LEAF else 0):
            leaves[row_at(rows, place)] = at


@kernel
def _list_codes(cells: Cells, rows: np.ndarray, ranges: np.ndarray, stamps: np.ndarray, out: np.ndarray) -> int:
    """For each (child, column, start, stop), list `child << 32 | code` for the distinct codes. Return their number."""
    n = 0
    for child, column, start, stop in ranges:
        for at in range(start, stop):
            value = cell(cells, row_at(rows, at), column)
            if value == value and stamps[unsigned(value)] != child:
                stamps[unsigned(value)], out[n] = child, child << 32 | int(value)
                n += 1
    return n


def category_lists(keys: np.ndarray, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """A tree's `code_starts` and `codes`, from `node << 32 | code`."""
    keys = np.sort(keys)
    return np.bincount((keys >> 32) + 1, minlength=n_nodes + 1).cumsum(dtype=np.int32), keys.astype(np.int32)


def category_splits(tree: BinaryTree, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that split categories, twice; and their left children, then their right ones."""
    parents = np.flatnonzero(np.isnan(tree.routes["threshold"]))
    bases, routes = starts[starts.searchsorted(parents, "right") - 1], tree.routes[parents]
    return np.tile(parents, 2), np.concatenate([bases + routes["left"], bases + routes["right"]])


def _with_categories(tree: BinaryTree, starts: np.ndarray, members: Members, firsts: np.ndarray) -> BinaryTree:
    (cells, rows, most), (parents, children) = members, category_splits(tree, starts)
    if not len(parents):
        return tree
    firsts, sizes = firsts[children], tree.n_rows[children]
    ranges = np.stack([children, tree.routes["feature"][parents], firsts, firsts + sizes], axis=1)
    keys = np.empty(int(np.minimum(sizes, most).sum()), np.int64)
    n = _list_codes(cells, rows, ranges, np.zeros(most, np.int64), keys)
    return BinaryTree(*tree[:6], *category_lists(keys[:n], len(tree.routes)))


def flatten(
    nodes: np.ndarray,
    summaries: np.ndarray,
    roots: np.ndarray,
    reading: Reading,
    members: Members | None = None,
    leaves: np.ndarray | None = None,
) -> tuple[BinaryTree, np.ndarray, np.ndarray]:
    """The trees under these roots in one set of arrays, where each starts, and the grown node that each node is.

    `leaves`, int32, gets the node of each of the members' entries.
    """
    left = np.ascontiguousarray(nodes["left"])
    order, places, starts = preorder(left, left + 1, roots)
    del left
    n, values = len(order), np.empty((len(order), reading.n_outputs, reading.n_values))
    arrays = np.zeros(n, ROUTE), np.empty(n), np.empty(n, np.int32), np.empty(n), values, np.empty(n, np.int32)
    tree = BinaryTree(*arrays, NO_CODES, NO_CODES)
    _write_nodes(nodes, summaries, reading, order, places, tree)
    if members is not None and leaves is not None:
        _note_leaves(nodes, order, members.rows, leaves)
    if members is not None and members.most_categories:
        tree = _with_categories(tree, starts, members, nodes["start"][order])
    return tree, starts, order


def _risks(tree: BinaryTree) -> np.ndarray:
    return tree.impurity * (tree.weights / tree.weights[0])


def pruning_path(tree: BinaryTree) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which cost-complexity pruning cuts a link, from 0, and the leaves' total risk after each."""
    risks, left = _risks(tree), tree.routes["left"]
    alphas, gains = weakest_links(left, tree.routes["right"], risks)
    cut = np.flatnonzero(alphas < np.inf)
    cut = cut[np.argsort(alphas[cut], kind="stable")]
    return np.append(0.0, alphas[cut]), np.append(risks[left == LEAF].sum(), gains[cut]).cumsum()


def pruned(tree: BinaryTree, alpha: float) -> BinaryTree:
    """The tree without the links that are no stronger than alpha."""
    left, right = tree.routes["left"], np.ascontiguousarray(tree.routes["right"])
    alphas = weakest_links(left, right, _risks(tree))[0]
    cut = (alphas <= alpha * (1 + 2.0**-40)) & (alphas < np.inf)
    order, places, _ = preorder(np.where(cut, LEAF, left), right, np.zeros(1, np.int64))
    routes, leaves = tree.routes[order], (cut | (left == LEAF))[order]
    routes["left"], routes["right"] = places[routes["left"]], places[routes["right"]]
    routes[leaves] = UNDEFINED, LEAF, LEAF, UNDEFINED, False, False
    code_starts, codes = tree.code_starts, tree.codes
    if len(code_starts):
        counts, kept = np.diff(code_starts), np.zeros(len(left), bool)
        kept[order] = True
        code_starts, codes = np.append(0, counts[order].cumsum()).astype(np.int32), codes[kept.repeat(counts)]
    return BinaryTree(routes, *(array[order] for array in tree[1:6]), code_starts, codes)  # type: ignore[call-arg]
