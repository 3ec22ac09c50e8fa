"""Scores of a clustering: by its geometry, and by its agreement with another."""

from fractions import Fraction
from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml.reference.pairwise import Floats, Indices, _floats, _square_distances, pairwise_distances


def silhouette_samples(X: ArrayLike, labels: ArrayLike, metric: str = "euclidean", *, p: float = 2) -> Floats:
    """Compute (b - a) / max(a, b) for each row: 0 if it is alone in its cluster, or if both are 0.

    a is its mean distance to the rest of its cluster, and b the least of its mean distances to the other clusters.
    The metric is as in `pairwise_distances`, or "precomputed".

    Examples
    --------
    >>> silhouette_samples([[0], [1], [5]], [0, 0, 1])
    array([0.8 , 0.75, 0.  ])
    """
    codes = _codes(labels)
    own = codes[:, None] == np.arange(codes.max() + 1)
    sums, sizes = _square_distances(X, metric, p) @ own, own.sum(axis=0)
    a = sums[own] / np.maximum(sizes[codes] - 1, 1)
    b = np.where(own, np.inf, sums / sizes).min(axis=1)
    larger = np.maximum(a, b)
    return np.divide(b - a, larger, out=np.zeros(len(a)), where=(larger > 0) & (sizes[codes] > 1))


def davies_bouldin_score(X: ArrayLike, labels: ArrayLike) -> float:
    """Average each cluster's worst ratio of two clusters' mean radii, summed, to the distance between their means.

    Clusters with the same mean are not compared.

    Examples
    --------
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    X, codes, means = _cluster_means(X, labels)
    radii = np.bincount(codes, np.linalg.norm(X - means[codes], axis=1)) / np.bincount(codes)
    gaps = pairwise_distances(means)
    return float(np.mean(np.max((radii + radii[:, None]) / np.where(gaps > 0, gaps, np.inf), axis=1)))


def calinski_harabasz_score(X: ArrayLike, labels: ArrayLike) -> float:
    """Divide the variance between clusters by that within them, each per degree of freedom; 1 if none is within.

    Examples
    --------
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    X, codes, means = _cluster_means(X, labels)
    between, within = np.sum((means[codes] - X.mean(axis=0)) ** 2), np.sum((X - means[codes]) ** 2)
    return float(between * (len(X) - len(means)) / (within * (len(means) - 1))) if within else 1.0


def adjusted_rand_score(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """Count the pairs of rows that both labellings put together, on a scale from chance (0) to agreement (1).

    Examples
    --------
    >>> adjusted_rand_score([0, 0, 1, 1], [0, 1, 0, 1])
    -0.5
    """
    table = _contingency(labels_true, labels_pred)
    both, first, second = (
        sum(comb(int(count), 2) for count in counts) for counts in (table[table > 1], table.sum(1), table.sum(0))
    )
    if both == first == second:
        return 1.0
    chance = Fraction(first * second, comb(int(table.sum()), 2))
    return float((both - chance) / (Fraction(first + second, 2) - chance))


def normalized_mutual_info_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, average_method: str = "arithmetic"
) -> float:
    """Divide the mutual information by the "arithmetic" or "geometric" mean, "min" or "max" of the two entropies.

    Two constant labellings score 1. A constant one and any other score 0.

    Examples
    --------
    >>> round(normalized_mutual_info_score([0, 0, 1, 1], [0, 1, 2, 3]), 4)
    0.6667
    """
    table = _contingency(labels_true, labels_pred)
    if 1 in table.shape:
        return float(table.size == 1)
    first, second = _entropy(table.sum(axis=1)), _entropy(table.sum(axis=0))
    averages = {
        "arithmetic": (first + second) / 2,
        "geometric": (first * second) ** 0.5,
        "min": min(first, second),
        "max": max(first, second),
    }
    return max(first + second - _entropy(table), 0) / averages[average_method]


def _codes(labels: ArrayLike) -> Indices:
    return np.unique(np.asarray(labels), return_inverse=True)[1]


def _cluster_means(X: ArrayLike, labels: ArrayLike) -> tuple[Floats, Indices, Floats]:
    """Return the rows, their clusters and the clusters' means, all measured from the first row."""
    X, codes = _floats(X), _codes(labels)
    X = X - X[0]
    return X, codes, np.array([X[codes == code].mean(axis=0) for code in range(codes.max() + 1)])


def _contingency(first: ArrayLike, second: ArrayLike) -> NDArray[np.int64]:
    rows, columns = _codes(first), _codes(second)
    table = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    np.add.at(table, (rows, columns), 1)
    return table


def _entropy(counts: NDArray[np.int64]) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-np.sum(shares * np.log(shares)))
