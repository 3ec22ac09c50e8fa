"""DBSCAN, OPTICS and DENCLUE. Each case carries the answer, against which results are scored."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find, no_difference
from asv_bench.tasks.exact import exact_distances, sample_rows
from asv_bench.workload import Case, Run, Task

MIN_SAMPLES = 10
MOST_STORED_PAIRS = 10**8  # for the peers that keep every neighbourhood

Clusters = tuple[np.ndarray, np.ndarray]
"""Labels, and the core points as row numbers or as a mask."""


def radius(X: np.ndarray, reach: int) -> float:
    """The radius that holds `reach` rows around the median row, nudged off that distance itself."""
    rows, k = X.astype(np.float64, copy=False), min(reach, len(X) - 1)
    distances = (exact_distances(rows[i, None], rows, "euclidean", {})[0] for i in sample_rows(len(X), 31))
    return float(1.0001 * np.median([np.partition(each, k)[k] for each in distances]))


def load_dbscan(data: Data, reach: int) -> Case:
    X = data.draw()[0]
    case = Case(X=X, eps=radius(X, reach), pairs=reach * len(X))
    exact = Case(**vars(case) | {"X": X.astype(np.float64, copy=False)})
    # The grid misplaces some points in three columns, so it gives the answer only where scikit-learn cannot.
    run = scikit_api("sklearn", exact, bounded=bool(find_spec("dbscan"))) or grid(exact)
    case.expected = canonical(run())
    return case


def scikit_api(package: str, case: Case, bounded: bool = True) -> Run | None:
    estimator = find(package, "cluster.DBSCAN")

    def run() -> Clusters:
        model = estimator(case.eps, min_samples=MIN_SAMPLES, n_jobs=-1).fit(case.X)
        return model.labels_, model.core_sample_indices_

    return None if bounded and case.pairs > MOST_STORED_PAIRS else run


def grid(case: Case) -> Run | None:
    """Its cells stop paying beyond a few columns."""
    from dbscan import DBSCAN

    def run() -> Clusters:
        return DBSCAN(case.X.astype(np.float64, copy=False), eps=case.eps, min_samples=MIN_SAMPLES)

    return run if case.X.shape[1] <= 3 else None


def canonical(result: Clusters) -> np.ndarray:
    """For a core point, the first of its cluster; -1 for noise; -2 for a border point, which may have a choice."""
    labels, cores = result
    cores = np.flatnonzero(cores) if cores.dtype == bool else cores
    _, first, codes = np.unique(labels[cores], return_index=True, return_inverse=True)
    names = np.where(labels < 0, -1, -2)
    names[cores] = cores[first][codes]
    return names


def share_misplaced(case: Case, result: Clusters) -> float:
    return float(np.mean(canonical(result) != case.expected))


def load_optics(data: Data, reach: int | None) -> Case:
    from fastml.reference import optics

    X = data.draw()[0]
    max_eps = radius(X, reach) if reach else np.inf
    return Case(X=X, max_eps=max_eps, expected=optics(X, MIN_SAMPLES, max_eps).reachability)


def fit_optics(package: str, case: Case) -> Run:
    """Without `n_jobs`, with which scikit-learn would start threads for every row."""
    estimator = find(package, "cluster.OPTICS")
    return lambda: estimator(min_samples=MIN_SAMPLES, max_eps=case.max_eps).fit(case.X).reachability_


def reachability_error(case: Case, reachability: np.ndarray) -> float:
    """Of the sum, which a tie settled the other way hardly changes."""
    found, expected = (values[np.isfinite(values)].sum() for values in (reachability, case.expected))
    return float(abs(found / expected - 1))


def room_for_ties(case: Case) -> float:
    return 1e-3


def load_denclue(data: Data) -> Case:
    case = Case(X=data.draw()[0])
    case.expected = reference_denclue(case)()
    return case


def fit_denclue(case: Case) -> Run:
    estimator = find("fastml", "cluster.DENCLUE")
    return lambda: estimator().fit(case.X).labels_


def reference_denclue(case: Case) -> Run:
    from fastml.reference import denclue

    return lambda: denclue(case.X).labels


def disagreement(case: Case, labels: Any) -> float:
    from fastml.reference import adjusted_rand_score

    return 1 - adjusted_rand_score(case.expected, labels)


DBSCAN = Task(
    {
        "fastml": partial(scikit_api, "fastml", bounded=False),
        "dbscan": grid,
        "sklearnex": partial(scikit_api, "sklearnex"),
        "sklearn": partial(scikit_api, "sklearn"),
    },
    share_misplaced,
    no_difference,
)
OPTICS = Task({name: partial(fit_optics, name) for name in ("fastml", "sklearn")}, reachability_error, room_for_ties)
DENCLUE = Task({"fastml": fit_denclue, "numpy:reference": reference_denclue}, disagreement, room_for_ties)
