"""Principal components, scored by how far their variances are from the exact ones."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.tasks.exact import half_precision, sample_rows
from asv_bench.tasks.least_squares import draw
from asv_bench.workload import Case, Run, Task


def load(data: Data, k: int, queries: int = 0) -> Case:
    X, Y = draw(data, queries)
    centred = (X.toarray() if sparse.issparse(X) else X).astype(np.float64)
    centred -= centred.mean(axis=0)
    gram = centred.T @ centred if data.rows >= data.columns else centred @ centred.T
    return Case(X=X, Y=Y, k=k, variances=np.linalg.eigvalsh(gram)[::-1][:k] / (data.rows - 1))


def fit(package: str, case: Case, **options: Any) -> Run:
    kind = find(package, "decomposition.PCA")
    return lambda: kind(case.k, random_state=0, **options).fit(case.X)


def covariance(case: Case) -> Run | None:
    """The default is another solver, some of them approximate, unless there are ten rows to a column."""
    rows, columns = case.X.shape
    return fit("sklearn", case, svd_solver="covariance_eigh") if columns <= rows < 10 * columns else None


def arpack(case: Case) -> Run | None:
    """On wide data the default is the randomised solver, which can miss the bar."""
    return fit("sklearn", case, svd_solver="arpack") if case.k < case.X.shape[0] < case.X.shape[1] else None


def aoclda(case: Case) -> Run:
    from aoclda.factorization import PCA

    def run() -> Case:
        model = PCA(case.k, solver="syevd" if case.X.shape[0] >= case.X.shape[1] else "auto")
        model.fit(case.X)
        return Case(components_=model.principal_components, explained_variance_=model.variance)

    return run


def transform(package: str, case: Case) -> Run:
    model = fit(package, case)()
    return lambda: (model, model.transform(case.Y))


def variance_error(case: Case, model: Any) -> float:
    """The largest error of a variance, as reported or as measured along its axis, as a share of the first."""
    measured = np.var(case.X @ np.asarray(model.components_, np.float64).T, axis=0, ddof=1)
    return float(np.abs([model.explained_variance_, measured] - case.variances).max() / case.variances[0])


def projection_error(case: Case, result: tuple[Any, np.ndarray]) -> float:
    """The largest gap from the projection on the model's own axes, as a share of the first standard deviation."""
    (model, found), rows = result, sample_rows(len(case.Y))
    exact = (case.Y[rows].astype(np.float64) - model.mean_) @ model.components_.T
    return float(np.abs(found[rows] - exact).max() / np.sqrt(case.variances[0]))


FIT = Task(
    {
        "fastml": partial(fit, "fastml"),
        "sklearnex": partial(fit, "sklearnex"),
        "aoclda": aoclda,
        "sklearn:covariance": covariance,
        "sklearn": partial(fit, "sklearn"),
        "sklearn:arpack": arpack,
    },
    variance_error,
    half_precision,
)
TRANSFORM = Task(
    {name: partial(transform, name) for name in ("fastml", "sklearnex", "sklearn")}, projection_error, half_precision
)
