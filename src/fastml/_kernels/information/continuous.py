"""Mutual information with continuous values, in nats, from the distance to each row's k-th neighbour.

The estimates are those of Kraskov, Stögbauer and Grassberger for two continuous columns, and of Ross for one
beside labels.
"""

import numpy as np
from scipy.special import digamma

from fastml._kernels.neighbors.index import k_nearest
from fastml._kernels.neighbors.tree_search import TreeIndex
from fastml._kernels.primitives.metrics import Chebyshev
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel

BLOCK_ROWS = 1024


@inlined
def _reach(values: np.ndarray, at: int, step: int, room: int, radius: float) -> int:
    """How many of the `room` values on one side of `values[at]` are nearer than the radius, or equal to it."""
    inside, outside = 0, 1
    while outside <= room and abs(values[at + step * outside] - values[at]) < radius:
        inside, outside = outside, 4 * outside
    size = min(outside, room + 1) - inside
    while size > 1:
        half = size >> 1
        inside += half * (abs(values[np.uintp(at + step * (inside + half))] - values[at]) < radius)
        size -= half
    return inside


@parallel
def _count_nearer(team: np.ndarray, values: np.ndarray, radii: np.ndarray, counts: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for at in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(values))):
            radius = max(radii[at], 2.0**-1022)
            counts[at] = 1 + _reach(values, at, -1, at, radius) + _reach(values, at, 1, len(values) - 1 - at, radius)


def _mean_digamma_of_counts(values: np.ndarray, radii: np.ndarray) -> float:
    """Over the sorted values, of how many are nearer to each than its radius, itself included."""
    counts = np.empty(len(values), np.int64)
    _count_nearer(count_blocks(len(values), BLOCK_ROWS), 30 * len(values), values, radii, counts)
    tally = np.bincount(counts)[1:]
    return float((tally * digamma(np.arange(1, len(tally) + 1))).sum() / len(values))


@parallel
def _find_radii(
    team: np.ndarray, values: np.ndarray, labels: np.ndarray, ends: np.ndarray, k: int, radii: np.ndarray
) -> None:
    """The distance to the k-th nearest of the same class, or to its farthest. Values are sorted within each class."""
    join(team)
    for block in claim(team):
        for at in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(values))):
            start, stop, radius = ends[labels[at]], ends[labels[at] + 1], np.inf
            rank = min(k, stop - start - 1)
            for first in range(max(start, at - rank), min(at, stop - 1 - rank) + 1):  # the k nearest are consecutive
                radius = min(radius, max(values[at] - values[first], values[first + rank] - values[at]))
            radii[at] = radius


def information_with_labels(values: np.ndarray, order: np.ndarray, labels: np.ndarray, k: int) -> float:
    """`order` sorts the values. A label with one row tells nothing, and is left out."""
    sizes = np.bincount(labels)
    if (sizes == 1).any():
        order, sizes = order[sizes[labels[order]] > 1], np.where(sizes > 1, sizes, 0)
    if not (n := len(order)):
        return 0.0
    values, labels = values[order], labels[order]
    by_class, radii = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable"), np.empty((2, n))
    ends, sizes = np.append(0, sizes.cumsum()), sizes[sizes > 0]
    _find_radii(count_blocks(n, BLOCK_ROWS), (4 + 2 * k) * n, values[by_class], labels[by_class], ends, k, radii[0])
    radii[1, by_class] = radii[0]
    of_classes = (sizes * (digamma(np.minimum(k, sizes - 1)) - digamma(sizes))).sum() / n
    return max(0.0, digamma(n) + of_classes - _mean_digamma_of_counts(values, radii[1]))


def information_between(x: np.ndarray, y: np.ndarray, y_order: np.ndarray, k: int) -> float:
    """`y_order` sorts y."""
    points = np.stack([x, y], axis=1)
    radii = k_nearest(TreeIndex(Chebyshev(2), points), points, k, self_offset=0)[0][:, -1]
    marginals = (_mean_digamma_of_counts(v[order], radii[order]) for v, order in ((x, x.argsort()), (y, y_order)))
    return max(0.0, digamma(len(x)) + digamma(k) - sum(marginals))
