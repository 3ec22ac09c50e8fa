"""Least squares and ridge regression, scored by their objective in float64 as a share of the target's variance."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.datasets import FILES, Data
from asv_bench.tasks.estimator import find
from asv_bench.tasks.exact import half_precision, sample_rows
from asv_bench.workload import Case, Run, Task


def draw(data: Data, queries: int) -> tuple[Any, Any]:
    """The rows in their raw units, with 0 for what is missing, and so many draws from them."""
    X = data.draw()[0]
    X = X if sparse.issparse(X) else np.nan_to_num(X, copy=False)
    return X, X[np.random.default_rng(2).integers(data.rows, size=queries)]


def load(data: Data, queries: int = 0, onehot: bool = False, noise: float = 1, **params: Any) -> Case:
    """An `alpha` asks for Ridge. `onehot` gives each code its own column, so that each group sums to 1."""
    X, Y = draw(data, queries)
    if onehot:
        X = (X[:, :, None] == np.unique(X)).reshape(len(X), -1).astype(X.dtype)
    if data.source in FILES:
        y = data.target(X, 2 if data.source == "sms" else None)
    else:
        rng = np.random.default_rng(1)
        y = X @ rng.standard_normal(X.shape[1]).astype(X.dtype)
        y = 3 + y + noise * y.std() * rng.standard_normal(len(y))
    return Case(X=X, y=y.astype(X.dtype), Y=Y, name="Ridge" if "alpha" in params else "LinearRegression", params=params)


def fit(package: str, case: Case) -> Run:
    kind = find(package, f"linear_model.{case.name}")
    return lambda: kind(**case.params).fit(case.X, case.y)


def normal_equations(case: Case) -> Run | None:
    """scikit-learn's LinearRegression always takes an SVD, but its Ridge solves the same problem by Cholesky."""
    kind = find("sklearn", "linear_model.Ridge")
    return None if case.params else lambda: kind(alpha=0, solver="cholesky").fit(case.X, case.y)


def aoclda(case: Case, solver: str = "cholesky") -> Run:
    from aoclda.linear_model import linmod

    def run() -> Case:
        model = linmod("mse", intercept=True, solver=solver, reg_lambda=case.params.get("alpha", 0.0))
        coef = model.fit(case.X, case.y).coef
        return Case(coef_=coef[:-1], intercept_=coef[-1])

    return run


def predict(package: str, case: Case) -> Run:
    model = fit(package, case)()
    return lambda: (model, model.predict(case.Y))


def objective(case: Case, model: Any) -> float:
    coef, y = np.asarray(model.coef_, np.float64), case.y.astype(np.float64)
    residuals = y - case.X @ coef - float(model.intercept_)
    return float((residuals @ residuals + case.params.get("alpha", 0) * coef @ coef) / (len(y) * y.var()))


def bar(case: Case) -> float:
    """The minimum, with room for rounding. On sparse rows, scikit-learn's objective with room for its tolerance."""
    if sparse.issparse(case.X):
        return objective(case, fit("sklearn", case)()) + 1e-4
    if case.X.shape[0] < case.X.shape[1]:
        exact = fit("sklearn", Case(**vars(case) | {"X": case.X.astype(np.float64)}))()
        return objective(case, exact) + half_precision(case)
    mean, y = case.X.mean(axis=0, dtype=np.float64), case.y.astype(np.float64)
    centred = case.X - mean
    gram = centred.T @ centred + case.params.get("alpha", 0) * np.eye(len(mean))
    scales = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    coef = np.linalg.lstsq(gram / np.outer(scales, scales), y @ centred / scales, rcond=1e-12)[0] / scales
    return objective(case, Case(coef_=coef, intercept_=y.mean() - mean @ coef)) + half_precision(case)


def prediction_error(case: Case, result: tuple[Any, np.ndarray]) -> float:
    """The largest gap from what the model's coefficients give, as a share of the target's standard deviation."""
    (model, found), rows = result, sample_rows(case.Y.shape[0])
    exact = case.Y[rows].astype(np.float64) @ model.coef_ + model.intercept_
    return float(np.abs(found[rows] - exact).max() / case.y.std())


FIT = Task(
    {
        "fastml": partial(fit, "fastml"),
        "sklearnex": partial(fit, "sklearnex"),
        "aoclda": aoclda,
        "aoclda:cg": partial(aoclda, solver="sparse_cg"),
        "sklearn:cholesky": normal_equations,
        "sklearn": partial(fit, "sklearn"),
    },
    objective,
    bar,
)
PLAIN_FIT = Task({name: partial(fit, name) for name in ("fastml", "sklearn")}, objective, bar)
PREDICT = Task(
    {name: partial(predict, name) for name in ("fastml", "sklearnex", "sklearn")}, prediction_error, half_precision
)
