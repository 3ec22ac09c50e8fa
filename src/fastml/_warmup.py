"""Small jobs that between them call every kernel, through the public API."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastml import cluster, metrics, neighbors
from fastml._runtime.progress import steps

SPARSE_METRICS = ("euclidean", "manhattan", "cosine")
DENSE_METRICS = (*SPARSE_METRICS, "chebyshev", "hamming", "minkowski", "haversine")


def _rows(n: int, n_features: int, dtype: type) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n, n_features)).astype(dtype)


def _search(X: Any, **options: Any) -> None:
    model = neighbors.NearestNeighbors(radius=0.01, **options).fit(X)
    model.kneighbors(X[:600])
    model.radius_neighbors(X[:600])
    model.radius_neighbors(X[:1], sort_results=True)


def _distances(dtype: type, metric: str) -> None:
    options = {"p": 3} if metric == "minkowski" else {}
    wide, narrow = _rows(2048, 2 if metric == "haversine" else 64, dtype), _rows(2048, 2, dtype)
    for X in (wide[:2], narrow[:200], wide[:200], *[csr_array(wide[:200])] * (metric in SPARSE_METRICS)):
        metrics.pairwise_distances(X, metric=metric, **options)  # type: ignore[arg-type]
    for X in (wide, wide[:200], narrow, *[csr_array(wide[:200])] * (metric in SPARSE_METRICS)):
        _search(X, metric=metric, **options)
    _search(narrow[:200], metric=metric, algorithm="brute", **options)


def _prediction(dtype: type) -> None:
    X = np.asfortranarray(_rows(8192, 64, dtype))
    for weights in ("uniform", "distance"):
        neighbors.KNeighborsClassifier(weights=weights).fit(X, X[:, 0] > 0).predict(X[:8])
        for y in (X[:, 0], X[:, 0].astype(np.float64)):
            neighbors.KNeighborsRegressor(weights=weights).fit(X, y).predict(X[:8])
    distances = metrics.pairwise_distances(X[:50])
    _search(distances, metric="precomputed")
    _search(csr_array(distances), metric="precomputed")


def _kmeans(dtype: type) -> None:
    wide = _rows(4096, 256, dtype)
    for X in (wide, wide[:, :32], wide[:200, :32], wide[:, :2], csr_array(wide[:200])):
        for model in (cluster.KMeans(16, max_iter=3), cluster.MiniBatchKMeans(16, max_iter=1)):
            model.fit(X).predict(X[:1])
        metrics.pairwise_distances_argmin_min(X, X[:4])


def warm_up() -> None:
    jobs: list[Callable[[], None]] = []
    for dtype in (np.float64, np.float32):
        jobs += [partial(_distances, dtype, metric) for metric in DENSE_METRICS]
        jobs += [partial(_prediction, dtype), partial(_kmeans, dtype)]
    for job in steps(len(jobs), "Compiling"):
        jobs[job]()
