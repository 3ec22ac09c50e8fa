"""The nodes of a binary tree while it grows, and the two ways of choosing which of its splits to keep."""

import numpy as np

from fastml._kernels.primitives.heaps import EMPTY, merge_heaps, pop, push
from fastml._kernels.primitives.simd import unsigned
from fastml._kernels.trees.cells import Cells, between, cell
from fastml._runtime.compile import kernel

_FIELDS = {
    **{name: ("f8", 8 * at) for at, name in enumerate(("weight", "cost", "gain", "threshold"))},
    **{name: ("i4", 40 + 4 * at) for at, name in enumerate(("start", "stop", "depth", "column", "left"))},
    **{name: ("u1", 60 + at) for at, name in enumerate(("saw_missing", "missing_left", "is_pending"))},
    "stream": ("i8", 32),
    # While the threshold is pending, its place has the entries on either side of it.
    "below": ("i4", 24),
    "above": ("i4", 28),
}
_FORMATS, _OFFSETS = zip(*_FIELDS.values(), strict=True)
NODE = np.dtype({"names": list(_FIELDS), "formats": _FORMATS, "offsets": _OFFSETS, "itemsize": 64}, align=True)
LEAF, OPEN = -1, 0  # in place of the left child, which the right one follows
_ROUNDED_BITS = 16


@kernel
def set_thresholds(nodes: np.ndarray, cells: Cells, pending: np.ndarray) -> None:
    """Left until growth is over, as these reads miss the cache, and here they overlap. `pending` is scratch space."""
    n = 0
    for number in range(len(nodes)):
        pending[unsigned(n)] = number
        n += (nodes[number]["left"] != LEAF) & nodes[number]["is_pending"]
    for number in pending[:n]:
        node = nodes[np.uint32(number)]
        node["threshold"] = between(
            cell(cells, node["below"], node["column"]), cell(cells, node["above"], node["column"])
        )


@kernel
def _best_first(
    nodes: np.ndarray,
    root: int,
    n_splits: int,
    keys: np.ndarray,
    tags: np.ndarray,
    links: np.ndarray,
    chosen: np.ndarray,
    todo: np.ndarray,
) -> int:
    top, first, end, n_made, n_todo = EMPTY, root, root + 1, 0, 0
    for _ in range(n_splits):
        for node in range(first, end):
            if nodes[node]["left"] == OPEN:
                todo[n_todo] = node
                n_todo += 1
            elif nodes[node]["left"] != LEAF:  # gains that differ by rounding alone get one key
                keys[node] = (
                    np.float64(nodes[node]["gain"]).view(np.int64) + (1 << _ROUNDED_BITS - 1)
                ) >> _ROUNDED_BITS
                tags[node], n_made = -n_made, n_made + 1
                top = push(keys, tags, links, top, node)
        if top == EMPTY:
            break
        chosen[top], first, end = True, nodes[top]["left"], nodes[top]["left"] + 2
        top = pop(keys, tags, links, top)
    return n_todo


def best_first(nodes: np.ndarray, n_roots: int, n_splits: int) -> tuple[np.ndarray, np.ndarray]:
    """Under each root, take the known split of highest gain, the earliest in a tie, so many times.

    Return the mask of those taken, and the open nodes that could have been among them.
    """
    (keys, tags, todo), links = np.empty((3, len(nodes)), np.int64), np.empty((len(nodes), 2), np.int32)
    chosen = np.zeros(len(nodes), np.bool_)
    n = 0
    for root in range(n_roots):
        n += _best_first(nodes, root, n_splits, keys, tags, links, chosen, todo[n:])
    return chosen, todo[:n]


@kernel
def _weakest_links(
    left: np.ndarray,
    right: np.ndarray,
    gains: np.ndarray,
    counts: np.ndarray,
    tops: np.ndarray,
    links: np.ndarray,
    alphas: np.ndarray,
) -> None:
    for node in range(len(left) - 1, -1, -1):
        tops[node] = EMPTY
        if left[node] != LEAF:
            top = merge_heaps(alphas, counts, links, tops[left[node]], tops[right[node]])
            # A link below that is as strong as this one lasts as long, and so is cut with it.
            while top != EMPTY and alphas[top] >= gains[node] / counts[node] * (1 - 2.0**-40):
                gains[node], counts[node] = gains[node] + gains[top], counts[node] + counts[top]
                alphas[top], top = np.inf, pop(alphas, counts, links, top)
            alphas[node] = gains[node] / counts[node]
            tops[node] = push(alphas, counts, links, top, node)


def weakest_links(left: np.ndarray, right: np.ndarray, risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each node: the alpha at which cost-complexity pruning cuts it, and the risk that this adds.

    Children follow their parents. The alpha is infinite at a leaf, and at a node that goes with an ancestor.
    """
    n, gains = len(left), np.maximum(risks - risks[left] - risks[right], 0)
    alphas, counts, tops = np.full(n, np.inf), np.ones(n, np.int64), np.empty(n, np.int64)
    _weakest_links(
        left.astype(np.int32), right.astype(np.int32), gains, counts, tops, np.empty((n, 2), np.int32), alphas
    )
    return alphas, gains
