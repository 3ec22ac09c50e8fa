"""Scores of a clustering: on its own, from the rows, or against other labels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from fastml._inputs.arrays import FLOAT64, as_dense_matrix
from fastml._inputs.parameters import as_random, check_choice, check_count
from fastml._inputs.spaces import read_space
from fastml._inputs.targets import as_one_output
from fastml._kernels.clusters.silhouette import silhouettes
from fastml._kernels.kmeans.dense import own_distances
from fastml._kernels.pairwise.matrices import distance_matrix, row_chunks
from fastml._kernels.primitives.metrics import Euclidean
from fastml._runtime.threads import thread_limit

_AVERAGES: dict[str, Callable[[float, float], float]] = {
    "arithmetic": lambda one, other: (one + other) / 2,
    "geometric": lambda one, other: math.sqrt(one * other),
    "min": min,
    "max": max,
}


def _as_clusters(labels: Any, n: int) -> np.ndarray:
    names, numbers = as_one_output(labels, None, any_values=True)
    if len(numbers) != n:
        raise ValueError(f"Inconsistent numbers of samples: X has {n} rows, but labels has {len(numbers)}.")
    if not 1 < len(names) < n:
        raise ValueError(f"Number of labels is {len(names)}. Valid values are 2 to n_samples - 1 (inclusive)")
    return numbers


def _silhouettes(
    X: Any, labels: Any, metric: Any, options: dict[str, Any], draw: Callable[[int], np.ndarray] | None
) -> np.ndarray:
    options.pop("working_memory", None)
    with thread_limit(options.pop("n_jobs", None)):
        chosen, rows, _ = space = read_space(X, metric, options)
        space.require_summable()
        if chosen is None and (issparse(rows) or rows.diagonal().max() > 100 * np.finfo(rows.dtype).eps):
            raise ValueError(
                "Precomputed distances must be dense, with zeros on the diagonal. Use np.fill_diagonal(X, 0)."
            )
        numbers = _as_clusters(labels, rows.shape[0])
        if draw is not None:
            some = draw(len(numbers))
            rows, numbers = (
                rows[np.ix_(some, some)] if chosen is None else rows[some],
                _as_clusters(numbers[some], len(some)),
            )
        return silhouettes(chosen, rows, numbers)


def silhouette_samples(
    X: Any, labels: Any, *, metric: str | Callable[..., float] = "euclidean", **kwds: Any
) -> np.ndarray:
    """For each row, `(b - a) / max(a, b)`: its mean distance within its cluster is a, and to the nearest other b.

    It is 0 in a cluster of one. `metric` and its keywords are as for `pairwise_distances`. No matrix is kept.

    Examples
    --------
    >>> silhouette_samples([[0], [1], [5]], ["a", "a", "b"])
    array([0.8 , 0.75, 0.  ])
    """
    return _silhouettes(X, labels, metric, kwds, None)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str | Callable[..., float] = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`, among all the rows or a random `sample_size` of them."""

    def draw(n: int) -> np.ndarray:
        return as_random(random_state).permutation(n)[: check_count("sample_size", sample_size)]

    return float(_silhouettes(X, labels, metric, kwds, None if sample_size is None else draw).mean())


def _scatter(X: Any, labels: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The cluster numbers, sizes and means, and each row's distance to its mean. The scale is lost."""
    rows = as_dense_matrix(X)
    rows, numbers = np.subtract(rows, rows[0], dtype=FLOAT64), _as_clusters(labels, len(rows))
    rows, sizes = np.ldexp(rows, -math.frexp(max(rows.max(), -rows.min()))[1], out=rows), np.bincount(numbers)
    means = csr_array((np.ones(len(rows)), numbers, np.arange(len(rows) + 1))).T @ rows / sizes[:, None]
    return numbers, sizes, means, own_distances(rows, means, numbers.astype(np.int32))


def calinski_harabasz_score(X: Any, labels: Any) -> float:
    """The variance between the clusters over that within them; higher is better. 1 if that within is 0."""
    numbers, sizes, means, distances = _scatter(X, labels)
    between, within = (sizes[:, None] * (means - np.average(means, 0, sizes)) ** 2).sum(), (distances * distances).sum()
    return float(between * (len(numbers) - len(sizes)) / (within * (len(sizes) - 1))) if within else 1.0


def davies_bouldin_score(X: Any, labels: Any) -> float:
    """The mean, over the clusters, of the largest ratio of two spreads to the distance between the means.

    Lower is better. Clusters with equal means are not compared.
    """
    numbers, sizes, means, distances = _scatter(X, labels)
    spreads, total = np.bincount(numbers, distances) / sizes, 0.0
    for start, some in row_chunks(means, means):
        apart = distance_matrix(Euclidean(False), some, means)
        total += (
            ((spreads[start : start + len(some), None] + spreads) / np.where(apart > 0, apart, np.inf))
            .max(axis=1)
            .sum()
        )
    return float(total / len(sizes))


def _contingency(labels_true: Any, labels_pred: Any) -> tuple[np.ndarray, ...]:
    """The sizes of both sides' groups; and the cells that are not empty, with the sizes of their two groups."""
    if len(labels_true) == len(labels_pred) == 0:
        return (np.ones(1, np.int64),) * 5
    first = as_one_output(labels_true, None, any_values=True)[1]
    if len(labels_pred) != len(first):
        raise ValueError(
            f"Inconsistent numbers of samples: labels_true has {len(first)}, and labels_pred {len(labels_pred)}."
        )
    second = as_one_output(labels_pred, None, any_values=True)[1]
    rows, columns = np.bincount(first), np.bincount(second)
    codes = first * len(columns) + second
    if len(rows) * len(columns) <= 4 * len(codes):
        cells = np.flatnonzero(counts := np.bincount(codes))
        counts = counts[cells]
    else:
        cells, counts = np.unique(codes, return_counts=True)
    return rows, columns, counts, rows[cells // len(columns)], columns[cells % len(columns)]


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of the pairs of rows on which two labellings agree, scaled so that chance gives 0 and a match 1.

    Examples
    --------
    >>> adjusted_rand_score([0, 0, 1, 1], ["b", "b", "a", "a"])
    1.0
    """
    sizes = _contingency(labels_true, labels_pred)[:3]
    first, second, both, every = (int((each * (each - 1)).sum()) for each in (*sizes, sizes[0].sum()))
    if first == second == both:
        return 1.0
    return 2 * (both * every - first * second) / ((first + second) * every - 2 * first * second)


def normalized_mutual_info_score(labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic") -> float:
    """The mutual information, over the "arithmetic", "geometric", "min" or "max" of the two entropies."""
    average = _AVERAGES[check_choice("average_method", average_method, _AVERAGES)]
    rows, columns, counts, row_sizes, column_sizes = _contingency(labels_true, labels_pred)
    if len(rows) == len(columns) == len(counts):
        return 1.0
    n = int(rows.sum())
    shared = float((counts * np.log(counts * n / (row_sizes * column_sizes))).sum())
    return (
        min(shared / average(*(float((each * np.log(n / each)).sum()) for each in (rows, columns))), 1.0)
        if shared > 0
        else 0.0
    )
