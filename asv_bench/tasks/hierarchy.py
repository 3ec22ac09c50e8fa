"""Hierarchies. Every contender returns the heights of its merges, and is scored by their sum."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from asv_bench.datasets import FILES, Data
from asv_bench.tasks.estimator import find
from asv_bench.workload import Case, Run, Task, package_of

MOST_MATRIX_ROWS = 20_000
MOST_QUADRATIC_ROWS = 50_000


def load(data: Data, method: str) -> Case:
    """The expected sum is from the first installed peer that can do the case, in float64."""
    X = data.draw()[0]
    exact = Case(X=X.astype(np.float64, copy=False), method=method)
    runs = (peer(exact) for name, peer in PEERS.items() if find_spec(package_of(name)))
    expected = next(filter(None, runs), lambda: np.array(np.nan))().sum()
    return Case(X=X, method=method, expected=expected, tied=data.source in FILES and method != "single")


def load_divisive(data: Data) -> Case:
    case = Case(X=data.draw()[0], tied=data.source in FILES)
    case.expected = reference_diana(case)().sum()
    return case


def on_rows(package: str, function: str, case: Case, most_rows: float = np.inf) -> Run | None:
    linkage = getattr(import_module(package), function)
    return (lambda: linkage(case.X, case.method)[:, 2]) if len(case.X) <= most_rows else None


def without_matrix(case: Case) -> Run | None:
    run = on_rows("fastcluster", "linkage_vector", case, MOST_QUADRATIC_ROWS)
    return run if case.method in ("single", "ward") else None


def spanning_tree(case: Case) -> Run | None:
    """It stops at the sorted edges, and is spared the linkage matrix."""
    from quitefastmst import mst_euclid

    return (lambda: mst_euclid(case.X)[0]) if case.method == "single" else None


def scikit_api(package: str, case: Case) -> Run:
    estimator = find(package, "cluster.AgglomerativeClustering")
    return lambda: estimator(3, linkage=case.method, compute_distances=True).fit(case.X).distances_


def fit_diana(case: Case) -> Run:
    estimator = find("fastml", "cluster.DivisiveClustering")
    return lambda: estimator().fit(case.X).distances_


def reference_diana(case: Case) -> Run:
    from fastml.reference import diana

    return lambda: diana(case.X)[:, 2]


def height_error(case: Case, heights: np.ndarray) -> float:
    return float(abs(heights.sum(dtype=np.float64) / case.expected - 1))


def bar(case: Case) -> float:
    """Real data has ties, and each way to settle them gives another valid tree."""
    return 1e-3 if case.tied else 1e-6 if case.X.dtype == np.float32 else 1e-9


PEERS = {
    "quitefastmst": spanning_tree,
    "fastcluster:vector": without_matrix,
    "fastcluster": partial(on_rows, "fastcluster", "linkage", most_rows=MOST_MATRIX_ROWS),
    "scipy": partial(on_rows, "scipy.cluster.hierarchy", "linkage", most_rows=MOST_MATRIX_ROWS // 2),
}
LINKAGE = Task({"fastml": partial(on_rows, "fastml.cluster", "linkage"), **PEERS}, height_error, bar)
ESTIMATOR = Task({name: partial(scikit_api, name) for name in ("fastml", "sklearn")}, height_error, bar)
DIANA = Task({"fastml": fit_diana, "numpy:reference": reference_diana}, height_error, bar)
