"""A fitted binary tree as flat arrays in preorder: how a grown one becomes that, and its pruning."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.ranking import row_at
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.nodes import LEAF, weakest_links
from fastml._kernels.trees.table import Cells, cell
from fastml._runtime.compile import kernel

ROUTE = np.dtype(
    [
        ("threshold", "f8"),
        *[(name, "i4") for name in ("left", "right", "feature")],
        *[(name, "u1") for name in ("missing_left", "saw_missing")],
    ],
    align=True,
)
UNDEFINED = -2  # a leaf's feature and threshold
_NO_CODES = np.empty(0, np.int32)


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
    """What tells the categories in each node."""

    cells: Cells
    rows: np.ndarray  # a node has a range of them
    most_categories: int


@kernel
def _preorder(left: np.ndarray, right: np.ndarray, pending: np.ndarray, order: np.ndarray, places: np.ndarray) -> int:
    n, n_pending, node = 0, 0, 0
    while True:
        order[n], places[node] = node, n
        n += 1
        if left[node] != LEAF:
            pending[n_pending], node = right[node], signed(left[node])
            n_pending += 1
        elif n_pending:
            n_pending -= 1
            node = signed(pending[n_pending])
        else:
            return n


def preorder(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that the root reaches, in preorder, and each one's place there. The children are int32."""
    pending, order, places = (np.empty(len(left), np.int32) for _ in range(3))
    return order[: _preorder(left, right, pending, order, places)], places


@kernel
def _write_nodes(nodes: np.ndarray, order: np.ndarray, places: np.ndarray, tree: BinaryTree) -> None:
    for at in range(len(order)):
        node, route = nodes[order[at]], tree.routes[at]
        tree.impurity[at], tree.weights[at] = node["cost"] / node["weight"], node["weight"]
        tree.n_rows[at], tree.depths[at] = node["stop"] - node["start"], node["depth"]
        route["left"] = route["right"] = LEAF
        route["feature"] = route["threshold"] = UNDEFINED
        route["missing_left"] = route["saw_missing"] = False
        if node["left"] != LEAF:
            route["left"], route["right"] = at + 1, places[node["left"] + 1]
            route["feature"], route["threshold"] = node["column"], node["threshold"]
            heavier = nodes[node["left"]]["weight"] > nodes[node["left"] + 1]["weight"] * (1 + 2.0**-40)
            route["missing_left"] = node["missing_left"] if node["saw_missing"] else heavier
            route["saw_missing"] = node["saw_missing"]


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


def _category_lists(
    members: Members, nodes: np.ndarray, order: np.ndarray, routes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cells, rows, most = members
    if not len(parents := np.flatnonzero(np.isnan(routes["threshold"]))):
        return _NO_CODES, _NO_CODES
    children = np.concatenate([routes["left"][parents], routes["right"][parents]]).astype(np.int64)
    starts, stops = nodes["start"][order[children]], nodes["stop"][order[children]]
    ranges = np.stack([children, np.tile(nodes["column"][order[parents]], 2), starts, stops], axis=1)
    keys = np.empty(int(np.minimum(stops - starts, most).sum()), np.int64)
    n = _list_codes(cells, rows, ranges, np.zeros(most, np.int64), keys)
    keys = np.sort(keys[:n])
    return keys.searchsorted(np.arange(len(order) + 1) << 32).astype(np.int32), keys.astype(np.int32)


def flatten(nodes: np.ndarray, members: Members | None) -> tuple[BinaryTree, np.ndarray]:
    """The tree, with no values yet and its impurity in the criterion's units; and the grown node that each node is."""
    left = np.ascontiguousarray(nodes["left"])
    order, places = preorder(left, left + 1)
    n = len(order)
    arrays = (
        np.zeros(n, ROUTE),
        np.empty(n),
        np.empty(n, np.int32),
        np.empty(n),
        np.empty((0, 0, 0)),
        np.empty(n, np.int32),
    )
    tree = BinaryTree(*arrays, _NO_CODES, _NO_CODES)
    _write_nodes(nodes, order, places, tree)
    if members is not None:
        tree = BinaryTree(*arrays, *_category_lists(members, nodes, order, tree.routes))
    return tree, order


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
    order, places = preorder(np.where(cut, LEAF, left), right)
    routes, leaves = tree.routes[order], (cut | (left == LEAF))[order]
    routes["left"], routes["right"] = places[routes["left"]], places[routes["right"]]
    routes[leaves] = UNDEFINED, LEAF, LEAF, UNDEFINED, False, False
    code_starts, codes = tree.code_starts, tree.codes
    if len(code_starts):
        counts, kept = np.diff(code_starts), np.zeros(len(left), bool)
        kept[order] = True
        code_starts, codes = np.append(0, counts[order].cumsum()).astype(np.int32), codes[kept.repeat(counts)]
    return BinaryTree(routes, *(array[order] for array in tree[1:6]), code_starts, codes)  # type: ignore[call-arg]
