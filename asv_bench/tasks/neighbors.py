"""Neighbour searches: building the index and answering the queries are timed together."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.exact import distance_error, exact_distances, half_precision, sample_rows
from asv_bench.workload import Case, Run, Task

Neighbors = tuple[np.ndarray, np.ndarray]


def load(data: Data, queries: int, k: int, metric: str = "euclidean") -> Case:
    """X is searched for the rows of Y. The radius is one that holds about k neighbours."""
    X, Y = data.draw(queries)
    rows = sample_rows(queries, 48 if data.rows > 200_000 else 192)
    X64 = X.astype(np.float64, copy=False)
    blocks = (exact_distances(Y[rows[at : at + 8]], X64, metric, {}) for at in range(0, len(rows), 8))
    exact = np.vstack([np.sort(np.partition(block, k - 1)[:, :k]) for block in blocks])
    return Case(X=X, Y=Y, k=k, metric=metric, rows=rows, exact=exact, radius=float(np.median(exact[:, -1])))


def scikit_api(package: str, case: Case, **hints: Any) -> Run:
    model = partial(import_module(f"{package}.neighbors").NearestNeighbors, n_neighbors=case.k, metric=case.metric)
    return lambda: model(n_jobs=-1, **hints).fit(case.X).kneighbors(case.Y)


def aoclda(case: Case, **options: Any) -> Run:
    from aoclda.neighbors import nearest_neighbors

    def run() -> Neighbors:
        model = nearest_neighbors(n_neighbors=case.k, **options)
        model.fit(case.X)
        return model.kneighbors(case.Y)

    return run


def faiss(case: Case) -> Run | None:
    import faiss

    def run() -> Neighbors:
        squares, indices = faiss.knn(case.Y, case.X, case.k)
        return np.sqrt(np.maximum(squares, 0)), indices

    return run if case.X.dtype == np.float32 else None


def pykdtree(case: Case) -> Run | None:
    from pykdtree.kdtree import KDTree

    if case.X.shape[1] > 16:  # up to here a tree can still win, on real data of low intrinsic dimension
        return None
    return lambda: KDTree(case.X).query(case.Y, k=case.k)


def scipy(case: Case) -> Run:
    from scipy.spatial import KDTree

    return lambda: KDTree(case.X, balanced_tree=False, compact_nodes=False).query(case.Y, k=case.k, workers=-1)


def score(case: Case, result: Neighbors) -> float:
    """The error of the reported distances or of the true distances to the reported rows, so that ties are free."""
    distances, indices = (np.reshape(part, (-1, case.k))[case.rows] for part in result)
    pairs = zip(case.rows, indices, strict=True)
    true = np.vstack([exact_distances(case.Y[[row]], case.X[found], case.metric, {}) for row, found in pairs])
    return distance_error(np.stack([distances, true]), case.exact)


def argmin_min(package: str, case: Case) -> Run:
    nearest = import_module(f"{package}.metrics").pairwise_distances_argmin_min
    return lambda: nearest(case.Y, case.X, metric=case.metric)[::-1]


def within_radius(package: str, case: Case, **hints: Any) -> Run:
    model = partial(import_module(f"{package}.neighbors").NearestNeighbors, radius=case.radius, metric=case.metric)
    return lambda: model(**hints).fit(case.X).radius_neighbors(case.Y)


def score_radius(case: Case, result: Neighbors) -> float:
    """How far from the radius the worst missing or surplus neighbour lies, as a share of the radius."""
    margins = exact_distances(case.Y[case.rows], case.X, case.metric, {}) / case.radius - 1
    for margin, found in zip(margins, result[1][case.rows], strict=True):
        margin[found] *= -1
    return max(0.0, float(-margins.min()))


FASTML = {"fastml": partial(scikit_api, "fastml")}
MANY_COLUMNS = Task(
    {
        **FASTML,
        "aoclda": partial(aoclda, algorithm="brute", metric="euclidean_gemm"),
        "sklearnex": partial(scikit_api, "sklearnex", algorithm="brute"),
        "faiss": faiss,
        "sklearn": partial(scikit_api, "sklearn"),
        "pykdtree": pykdtree,
    },
    score,
    half_precision,
)
FEW_COLUMNS = Task(
    {
        **FASTML,
        "pykdtree": pykdtree,
        "scipy": scipy,
        "aoclda": partial(aoclda, algorithm="kd_tree"),
        "sklearnex": partial(scikit_api, "sklearnex", algorithm="kd_tree"),
        "sklearn": partial(scikit_api, "sklearn"),
    },
    score,
    half_precision,
)
ARGMIN = Task({name: partial(argmin_min, name) for name in ("fastml", "sklearn")}, score, half_precision)
RADIUS = Task(
    {
        "fastml": partial(within_radius, "fastml"),
        "sklearn": partial(within_radius, "sklearn"),
        "sklearn:jobs": partial(within_radius, "sklearn", n_jobs=-1),
    },
    score_radius,
    half_precision,
)
