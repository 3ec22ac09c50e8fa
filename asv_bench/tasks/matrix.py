"""Distance matrices, full and condensed."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from joblib import cpu_count
from scipy import sparse
from scipy.spatial import distance

from asv_bench.datasets import Data
from asv_bench.tasks.exact import SCIPY_NAMES, distance_error, exact_distances, half_precision, sample_rows
from asv_bench.workload import Case, Run, Task


def load(data: Data, metric: str, others: int = 0, **options: Any) -> Case:
    """X against `others` more rows, or against itself (Y=None) if there are none."""
    X, Y = data.draw(others)
    rows = sample_rows(data.rows)
    exact = exact_distances(X[rows], Y if others else X, metric, options)
    case = Case(X=X, Y=Y if others else None, metric=metric, options=options, rows=rows, exact=exact)
    if not sparse.issparse(X):  # those of the matrix product of the same shape; one triangle when Y is X
        case.flops = data.rows * data.columns * (2 * others or data.rows)
        case.result_bytes = data.rows * (others or data.rows) * X.itemsize
    return case


def scikit_api(package: str, case: Case, **hints: Any) -> Run:
    pairwise_distances = import_module(f"{package}.metrics").pairwise_distances
    return partial(pairwise_distances, case.X, case.Y, **{"metric": case.metric, **case.options, **hints})


def intelex(case: Case) -> Run | None:
    accelerated = case.metric == "cosine" and case.Y is None and case.X.dtype == np.float64
    return scikit_api("sklearnex", case) if accelerated else None


def scipy(case: Case) -> Run | None:
    if sparse.issparse(case.X):
        return None
    metric = SCIPY_NAMES.get(case.metric, case.metric)
    if case.Y is None:
        return lambda: distance.squareform(distance.pdist(case.X, metric, **case.options))
    return partial(distance.cdist, case.X, case.Y, metric, **case.options)


def aoclda(case: Case, suffix: str = "") -> Run | None:
    from aoclda.metrics import pairwise_distances

    metric = case.metric + suffix
    if metric not in ("euclidean", "euclidean_gemm", "cosine", "manhattan"):
        return None
    return partial(pairwise_distances, case.X, case.Y, metric=metric)


def faiss(case: Case) -> Run | None:
    import faiss

    X, Y = case.X, case.X if case.Y is None else case.Y

    def euclidean() -> np.ndarray:
        squares = faiss.pairwise_distances(X, Y)
        if Y is X:
            np.fill_diagonal(squares, 0)
        return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

    runs = {  # its inner product is NumPy's, which scikit-learn's cosine already stands for
        "euclidean": euclidean,
        "manhattan": partial(faiss.pairwise_distances, X, Y, faiss.METRIC_L1),
        "chebyshev": partial(faiss.pairwise_distances, X, Y, faiss.METRIC_Linf),
    }
    return runs.get(case.metric) if X.dtype == np.float32 else None


def numkong(case: Case, out_dtype: str | None = None) -> Run | None:
    import numkong

    metric = {"euclidean": "euclidean", "cosine": "angular"}.get(case.metric)
    if metric is None or out_dtype not in (None, case.X.dtype.name):
        return None
    Y = case.X if case.Y is None else case.Y
    options = {"metric": metric, "threads": cpu_count(), "out_dtype": out_dtype or "float64"}
    return lambda: np.asarray(numkong.cdist(case.X, Y, **options))


def score(case: Case, matrix: np.ndarray) -> float:
    return distance_error(matrix[case.rows], case.exact)


def pdist(module: str, case: Case) -> Run:
    return partial(import_module(module).pdist, case.X, metric=case.metric)


def score_condensed(case: Case, condensed: np.ndarray) -> float:
    return score(case, distance.squareform(condensed))


MATRIX = Task(
    {
        "fastml": partial(scikit_api, "fastml"),
        "faiss": faiss,
        "aoclda:gemm": partial(aoclda, suffix="_gemm"),
        "sklearn": partial(scikit_api, "sklearn"),
        "sklearn:jobs": partial(scikit_api, "sklearn", n_jobs=-1),  # slower where BLAS already uses every core
        "sklearnex": intelex,
        "aoclda": aoclda,
        "numkong": numkong,  # its tiled kernels write float64 whatever the input
        "numkong:f32": partial(numkong, out_dtype="float32"),
        "scipy": scipy,
    },
    score,
    half_precision,
)
CONDENSED = Task(
    {"fastml": partial(pdist, "fastml.metrics"), "scipy": partial(pdist, "scipy.spatial.distance")},
    score_condensed,
    half_precision,
)
