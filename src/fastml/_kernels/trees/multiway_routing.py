"""Sending rows down a tree with many branches."""

import numpy as np

from fastml._kernels.primitives.simd import unsigned
from fastml._kernels.trees.cells import flat_with_steps
from fastml._kernels.trees.multiway import MultiwayNodes
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import require_memory

BLOCK_ROWS = 256
_NO_STOPS, _NO_SHARES = np.empty(0, np.int64), np.empty((0, 0))


@inlined
def _child_for(nodes: MultiwayNodes, node: int, value: float) -> int:
    """The branch that takes this value, else the one for missing values, else -1."""
    first, count, threshold = nodes.first_children[node], nodes.n_children[node], nodes.thresholds[node]
    if threshold == threshold:
        return first + (value > threshold) if value == value else -1
    last = first + count - 1
    while count > 1:
        half = count >> 1
        first, count = first + half * (nodes.branches[unsigned(first + half)] <= value), count - half
    if nodes.branches[first] == value:
        return first
    return last if np.isnan(nodes.branches[last]) else -1


@parallel
def _route(
    team: np.ndarray,
    nodes: MultiwayNodes,
    parents: np.ndarray,
    cells: np.ndarray,
    n_rows: int,
    row_step: int,
    column_step: int,
    stops: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill the node where each row stops, or its class shares. With `parents`, it takes every branch there."""
    join(team)
    for block in claim(team):
        for row in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, n_rows)):
            node, part, n_forks = 0, 1.0, 0
            while True:
                child = -1
                if nodes.n_children[node]:
                    child = _child_for(
                        nodes, node, np.float64(cells[row * row_step + nodes.features[node] * column_step])
                    )
                    if child < 0 and len(parents) and len(shares):
                        child, n_forks = nodes.first_children[node], n_forks + 1
                        part *= nodes.weights[child] / nodes.weights[node]
                if child >= 0:
                    node = child
                    continue
                if len(stops):
                    stops[row] = node
                for label in range(shares.shape[1]):
                    shares[row, label] += part * nodes.values[node, 0, label]
                while n_forks:  # climb to the nearest fork with a branch still to take
                    parent = parents[node]
                    if (
                        _child_for(
                            nodes, parent, np.float64(cells[row * row_step + nodes.features[parent] * column_step])
                        )
                        < 0
                    ):
                        if node + 1 < nodes.first_children[parent] + nodes.n_children[parent]:
                            node, part = node + 1, part * (nodes.weights[node + 1] / nodes.weights[node])
                            break
                        part, n_forks = part * (nodes.weights[parent] / nodes.weights[node]), n_forks - 1
                    node = parent
                if not n_forks:
                    break


def parents_of(nodes: MultiwayNodes) -> np.ndarray:
    return np.append(-1, np.arange(len(nodes.weights)).repeat(nodes.n_children))


def _launch(nodes: MultiwayNodes, parents: np.ndarray, X: np.ndarray, stops: np.ndarray, shares: np.ndarray) -> None:
    cells, *steps = flat_with_steps(X)
    _route(count_blocks(len(X), BLOCK_ROWS), 60 * len(X), nodes, parents, cells, len(X), *steps, stops, shares)


def stopping_nodes(nodes: MultiwayNodes, X: np.ndarray) -> np.ndarray:
    """Each row's leaf, or the first node that has no branch for it."""
    _launch(nodes, _NO_STOPS, X, stops := np.empty(len(X), np.int64), _NO_SHARES)
    return stops


def class_shares(nodes: MultiwayNodes, parents: np.ndarray | None, X: np.ndarray) -> np.ndarray:
    """Those of the node where each row stops; or, given `parents_of`, the mixture of that node's branches."""
    require_memory(len(X) * nodes.values.strides[0], "The predictions", "Pass X in parts.")
    shares = np.zeros((len(X), nodes.values.shape[2]))
    _launch(nodes, _NO_STOPS if parents is None else parents, X, _NO_STOPS, shares)
    return shares
