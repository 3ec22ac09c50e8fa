"""k-means. Every contender returns centres and labels, and is scored by their inertia in float64."""

import warnings
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.datasets import Data
from asv_bench.workload import Case, Run, Task

Clustering = tuple[np.ndarray, np.ndarray]


def load(data: Data, k: int, estimator: str = "KMeans", **params: Any) -> Case:
    return Case(X=data.draw()[0], k=k, estimator=estimator, params={"n_init": 1, "random_state": 0, **params})


def load_started(data: Data, k: int, estimator: str = "KMeans", max_iter: int = 20, **params: Any) -> Case:
    """A fixed number of iterations from the first k rows, nudged so that integer data starts without ties."""
    case = load(data, k, estimator, max_iter=max_iter, tol=0.0, **params)
    start = case.X[:k].toarray() if sparse.issparse(case.X) else case.X[:k]
    nudge = np.random.default_rng(1).normal(scale=1e-3 * start.std(), size=start.shape)
    case.params["init"] = (start + nudge).astype(start.dtype)
    return case


def scikit_api(package: str, case: Case, **hints: Any) -> Run:
    estimator = getattr(import_module(f"{package}.cluster"), case.estimator)

    def run() -> Clustering:
        model = estimator(n_clusters=case.k, **case.params | hints).fit(case.X)
        return model.cluster_centers_, model.labels_

    return run


def aoclda(case: Case, algorithm: str = "lloyd") -> Run:
    from aoclda.clustering import kmeans

    warnings.filterwarnings("ignore", "The maximum number of iterations was reached")
    options = {"C": case.params.get("init"), "max_iter": case.params["max_iter"], "algorithm": algorithm}

    def run() -> Clustering:
        model = kmeans(n_clusters=case.k, n_init=1, seed=0, tol=0.0, **options)
        model.fit(case.X)
        return model.cluster_centres, model.labels

    return run


def faiss(case: Case) -> Run | None:
    import faiss

    rows, columns = case.X.shape

    def run() -> Clustering:
        options = {"niter": case.params["max_iter"], "max_points_per_centroid": rows, "min_points_per_centroid": 1}
        model = faiss.Kmeans(columns, case.k, **options)
        model.train(case.X, init_centroids=case.params["init"])
        return model.centroids, model.assign(case.X)[1]

    return run if case.X.dtype == np.float32 else None


def superkmeans(case: Case) -> Run | None:
    """It cannot take a start, so it counts only where its own random one ends as well as the given one."""
    from superkmeans import SuperKMeans

    rows, columns = case.X.shape
    every_row = {"hierarchical": False, "sampling_fraction": 1.0, "max_points_per_cluster": rows}

    def run() -> Clustering:
        model = SuperKMeans(case.k, columns, iters=case.params["max_iter"], early_termination=False, **every_row)
        centres = model.train(case.X)
        return centres, model.assign_training_points(case.X, centres)

    return run if case.X.dtype == np.float32 else None


def inertia(case: Case, result: Clustering) -> float:
    centres, labels = np.asarray(result[0], np.float64), result[1]
    step = max(1, 2**18 // case.X.shape[1])
    blocks = (slice(at, at + step) for at in range(0, case.X.shape[0], step))
    return float(sum(np.square(case.X[block] - centres[labels[block]]).sum() for block in blocks))


def lloyd_bar(case: Case) -> float:
    """Lloyd's inertia in float64, with room for a near tie that rounding sends down another path."""
    exact = Case(**vars(case) | {"X": case.X.astype(np.float64, copy=False)})
    return inertia(case, scikit_api("sklearn", exact)()) * (1 + (1e-3 if case.X.dtype == np.float32 else 1e-4))


def random_bar(case: Case) -> float:
    """The upper end of scikit-learn's spread over seeds."""
    inertias = [inertia(case, scikit_api("sklearn", case, random_state=seed)()) for seed in range(5)]
    return float(1.01 * np.mean(inertias) + 4 * np.std(inertias, ddof=1))


LLOYD = Task(
    {
        "fastml": partial(scikit_api, "fastml"),
        "aoclda": aoclda,
        "sklearnex": partial(scikit_api, "sklearnex"),
        "sklearn": partial(scikit_api, "sklearn"),
        "aoclda:elkan": partial(aoclda, algorithm="elkan"),
        "sklearn:elkan": partial(scikit_api, "sklearn", algorithm="elkan"),
        "faiss": faiss,
        "superkmeans": superkmeans,
    },
    inertia,
    lloyd_bar,
)
# For random starts and batches. faiss is left out: its k-means++ draws one candidate per centre, a worse seeding.
RANDOMISED = Task(
    {name: LLOYD.contenders[name] for name in ("fastml", "aoclda", "sklearnex", "sklearn")}, inertia, random_bar
)
