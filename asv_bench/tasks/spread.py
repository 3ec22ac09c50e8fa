"""A fit on a Dask array that is in memory, in large chunks, on the local scheduler."""

from functools import partial
from typing import Any

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.workload import Case, Run, Task

N_CHUNKS, N_CLUSTERS = 4, 16


def load(data: Data, estimator: str) -> Case:
    X = data.draw(0)[0]
    scores = (X - X.mean(axis=0)) @ np.random.default_rng(0).normal(size=X.shape[1])
    y = scores / scores.std() + np.random.default_rng(1).logistic(size=len(X))
    params = {
        "cluster.KMeans": {"n_clusters": N_CLUSTERS, "init": X[:N_CLUSTERS].copy(), "max_iter": 20, "tol": 0},
        "mixture.GaussianMixture": {"n_components": 8, "means_init": X[:8].copy(), "max_iter": 10, "tol": 0}
        | {"weights_init": np.full(8, 1 / 8), "precisions_init": np.array([np.eye(X.shape[1])] * 8)},
        "decomposition.PCA": {"n_components": 5},
    }.get(estimator, {})
    return Case(X=X, y=y if estimator.endswith("LinearRegression") else 1 * (y > 0), estimator=estimator, params=params)


def in_chunks(package: str, case: Case) -> Run:
    import dask.array as da

    X, y = (da.from_array(each, (len(each) // N_CHUNKS, *each.shape[1:])).persist() for each in (case.X, case.y))
    estimator = find(package, case.estimator)
    return lambda: estimator(**case.params).fit(X, y)


def in_memory(case: Case) -> Run:
    estimator = find("fastml", case.estimator)
    return lambda: estimator(**case.params).fit(case.X, case.y)


def loss(case: Case, model: Any) -> float:
    X, y = case.X[::10], case.y[::10]
    if hasattr(model, "cluster_centers_"):
        return float(np.min([np.square(X - centre).sum(axis=1) for centre in model.cluster_centers_], axis=0).mean())
    if hasattr(model, "components_"):
        return float(X.var(axis=0).sum() - (X @ model.components_.T).var(axis=0).sum())
    if case.estimator.endswith("LogisticRegression"):
        return float(np.logaddexp(0, (X @ np.ravel(model.coef_) + model.intercept_) * (1 - 2 * y)).mean())
    return float(-model.score(X, y))


def bar(case: Case) -> float:
    value = loss(case, in_memory(case)())
    return value + 1e-3 * abs(value)


AGAINST_DASK_ML = Task({name: partial(in_chunks, name) for name in ("fastml", "dask_ml")}, loss, bar)
AGAINST_MEMORY = Task({"fastml": partial(in_chunks, "fastml"), "fastml:memory": in_memory}, loss, bar)
