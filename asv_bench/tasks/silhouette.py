"""The silhouette of every row, scored on a sample."""

from functools import partial

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.tasks.exact import exact_distances, half_precision, sample_rows
from asv_bench.workload import Case, Run, Task


def load(data: Data, k: int) -> Case:
    """Each row is labelled by the nearest of the first k."""
    X = data.draw()[0]
    return Case(X=X, y=exact_distances(X, X[:k], "euclidean", {}).argmin(axis=1))


def scikit_api(package: str, case: Case) -> Run:
    function = find(package, "metrics.silhouette_samples")
    return lambda: function(case.X, case.y)


def largest_error(case: Case, values: np.ndarray) -> float:
    rows, members = sample_rows(len(case.X)), case.y[:, None] == np.unique(case.y)
    sums = exact_distances(case.X[rows], case.X, "euclidean", {}) @ members
    own, sizes = members[rows], members.sum(axis=0)
    others = own @ sizes - 1
    a, b = sums[own] / np.maximum(others, 1), np.where(own, np.inf, sums / sizes).min(axis=1)
    return float(np.abs(values[rows] - np.where(others > 0, (b - a) / np.maximum(a, b), 0)).max())


SAMPLES = Task({name: partial(scikit_api, name) for name in ("fastml", "sklearn")}, largest_error, half_precision)
