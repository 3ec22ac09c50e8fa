"""Many fitted binary trees in one set of arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastml._kernels.trees.binary import NO_CODES, BinaryTree
from fastml._runtime.memory import require_memory

MOST_NODES = 2**31 - 1
_MEND = "Use fewer trees, or limit them with max_depth, min_samples_leaf or max_leaf_nodes."


class Forest(NamedTuple):
    nodes: BinaryTree  # one tree after another; children are numbered within their own
    starts: np.ndarray  # of each tree, and the end of the last

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1


def as_forest(tree: BinaryTree) -> Forest:
    return Forest(tree, np.array([0, len(tree.routes)]))


def some_trees(forest: Forest, first: int, stop: int) -> Forest:
    """A view of these trees."""
    nodes, (low, high) = forest.nodes, forest.starts[[first, stop]].tolist()
    code_starts, codes = nodes.code_starts[low : high + 1], nodes.codes
    if len(code_starts):
        code_starts, codes = code_starts - code_starts[0], codes[code_starts[0] : code_starts[-1]]
    arrays = (array[low:high] for array in nodes[:6])
    return Forest(BinaryTree(*arrays, code_starts, codes), forest.starts[first : stop + 1] - low)  # type: ignore[call-arg]


def tree_of(forest: Forest, number: int) -> BinaryTree:
    return some_trees(forest, number, number + 1).nodes


def merge(forests: Iterable[Forest], n_trees: int | None = None) -> Forest:
    """All the trees, in order. Given their number, each forest is copied as it comes, so they need not all exist."""
    if n_trees is None:
        forests = list(forests)
        n_trees = sum(forest.n_trees for forest in forests)
    arrays: list[np.ndarray] = []
    starts, coded, used, n_done = [np.zeros(1, np.int64)], [], 0, 0
    for nodes, some_starts in forests:
        n, n_done = used + len(nodes.routes), n_done + len(some_starts) - 1
        if not arrays or n > len(arrays[0]):
            expected = n * n_trees // n_done
            if expected > MOST_NODES:
                raise MemoryError(f"The trees would have about {expected:,} nodes, more than {MOST_NODES:,}. {_MEND}")
            require_memory(expected * sum(array[:1].nbytes for array in nodes[:6]), "The ensemble", _MEND)
            room = n + (expected - n) * 5 // 4  # pages that are not reached cost nothing
            larger = [np.empty((room, *array.shape[1:]), array.dtype) for array in nodes[:6]]
            for new, old in zip(larger, arrays, strict=False):
                new.view(np.uint8)[: len(old[:used].view(np.uint8))] = old[:used].view(np.uint8)
            arrays = larger
        for array, some in zip(arrays, nodes, strict=False):
            array[used:n].view(np.uint8)[:] = some.view(np.uint8)  # records are copied field by field otherwise
        if len(nodes.codes):
            coded.append((used, nodes.code_starts, nodes.codes))
        starts.append(some_starts[1:] + used)
        used = n
    return Forest(BinaryTree(*(array[:used] for array in arrays), *_merge_codes(coded, used)), np.concatenate(starts))  # type: ignore[call-arg]


def _merge_codes(coded: list[tuple[int, np.ndarray, np.ndarray]], n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    if not coded:
        return NO_CODES, NO_CODES
    counts = np.zeros(n_nodes + 1, np.int32)
    for first, code_starts, _ in coded:
        counts[first + 1 : first + len(code_starts)] = np.diff(code_starts)
    if len(codes := np.concatenate([codes for *_, codes in coded])) > MOST_NODES:
        raise MemoryError(f"The trees list more than {MOST_NODES:,} categories. {_MEND}")
    return counts.cumsum(dtype=np.int32), codes


def with_columns(forest: Forest, columns: np.ndarray) -> Forest:
    """The trees with column j renumbered as `columns[j]`."""
    routes = forest.nodes.routes.copy()
    inner = routes["left"] >= 0
    routes["feature"][inner] = columns[routes["feature"][inner]]
    return forest._replace(nodes=forest.nodes._replace(routes=routes))


def impurity_falls(forest: Forest, n_columns: int) -> Iterable[np.ndarray]:
    """For each tree, the fall in impurity that each column brings, weighted by its nodes' share of the root."""
    for number in range(forest.n_trees):
        tree = tree_of(forest, number)
        routes, costs = tree.routes[inner := tree.routes["left"] >= 0], tree.impurity * (tree.weights / tree.weights[0])
        gains = np.maximum(costs[inner] - costs[routes["left"]] - costs[routes["right"]], 0)
        yield np.bincount(routes["feature"], gains, n_columns).astype(np.float64)
