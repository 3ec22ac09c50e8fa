"""LVQ, which has no real peer, against its NumPy form in `fastml.reference`: the same start and order of rows."""

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.tasks.exact import exact_distances
from asv_bench.workload import Case, Run, Task

EPOCHS = 10


def load(data: Data, method: str, each: int) -> Case:
    """The start is the first `each` rows of every class."""
    X = data.draw()[0]
    y = data.target(X, 3)
    rows = np.concatenate([np.flatnonzero(y == label)[:each] for label in np.unique(y)])
    return Case(X=X, y=y, method=method, each=each, start=X[rows].astype(np.float64), labels=y[rows])


def fastml(case: Case) -> Run:
    estimator = find("fastml", "neighbors.LVQClassifier")
    options = {"method": case.method, "max_iter": EPOCHS, "init": case.start, "shuffle": False}
    return lambda: estimator(case.each, **options).fit(case.X, case.y).prototypes_


def reference(case: Case) -> Run:
    from fastml.reference import lvq

    return lambda: lvq(case.X, case.y, case.start, case.labels, method=case.method, max_iter=EPOCHS)


def training_error(case: Case, prototypes: np.ndarray) -> float:
    return float(np.mean(case.labels[exact_distances(case.X, prototypes, "euclidean", {}).argmin(axis=1)] != case.y))


def bar(case: Case) -> float:
    """The reference's error, with room for rounding to send a near tie down another path."""
    return training_error(case, reference(case)()) + 0.005


FIT = Task({"fastml": fastml, "numpy:reference": reference}, training_error, bar)
