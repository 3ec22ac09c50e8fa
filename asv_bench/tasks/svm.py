"""Support vector machines and kernel matrices.

A kernel machine is timed on its fit and its predictions together, and scored on those held-out rows. LinearSVC is timed
on its fit, and scored by the objective that both packages minimise.
"""

from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.datasets import FILES, Data
from asv_bench.tasks import tree
from asv_bench.tasks.estimator import find
from asv_bench.tasks.exact import half_precision, sample_rows
from asv_bench.workload import Case, Contender, Run, Task

MOST_HELD_OUT = 4000


def load(data: Data, classes: int | None, linear: bool = False, queries: int = 0, **params: Any) -> Case:
    """The queries Y are the held-out rows, or so many draws from them. No classes means regression."""
    held_out = min(data.rows // 4, MOST_HELD_OUT)
    whole = replace(data, rows=data.rows + held_out)
    X = whole.draw()[0]
    y = whole.target(X, classes) if data.source in (*FILES, "noise") else _regions(X, classes)
    if not sparse.issparse(X):
        X = np.nan_to_num(X, nan=-1)
        X = X / 255 if data.source == "mnist" else (X - X.mean(axis=0)) / X.std(axis=0)
    y = (y if classes else (y - y.mean()) / y.std()).astype(X.dtype)  # aoclda takes no other dtype
    rows = data.rows + (np.random.default_rng(2).integers(held_out, size=queries) if queries else np.arange(held_out))
    X, Y, y, truth = X[: data.rows], X[rows], y[: data.rows], y[rows]
    if linear:
        return Case(X=X, y=y, Y=Y, truth=truth, classes=classes, name="LinearSVC", params={"random_state": 0, **params})
    variance = X.power(2).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var(dtype=np.float64)
    params = {"gamma": float(1 / (data.columns * variance)), "tol": 1e-3, **params}  # "scale", which not all peers know
    return Case(X=X, y=y, Y=Y, truth=truth, classes=classes, name="SVC" if classes else "SVR", params=params)


def _regions(X: Any, classes: int | None) -> np.ndarray:
    """Label each row by the largest of some noisy projections, so that the classes touch but can be learnt."""
    rng = np.random.default_rng(1)
    scores = X @ rng.standard_normal((X.shape[1], classes))
    return ((scores - scores.mean(axis=0)) / scores.std(axis=0) + rng.normal(scale=0.2, size=scores.shape)).argmax(1)


def fit(package: str, case: Case) -> Run:
    kind = find(package, f"svm.{case.name}")

    def run() -> Any:
        model = kind(**case.params)
        model.fit(case.X, case.y)  # aoclda's does not return the model
        return model

    return run


def fit_and_predict(package: str, case: Case) -> Run:
    run = fit(package, case)
    return lambda: run().predict(case.Y)


def fit_and_estimate(package: str, case: Case) -> Run:
    """Predict the most probable class."""
    run = fit(package, case)
    return lambda: run().predict_proba(case.Y).argmax(axis=1)


def predict(package: str, case: Case) -> Run | None:
    return tree.predict(partial(fit, package), case)


def score_predictions(case: Case, found: np.ndarray) -> float:
    """The share of errors, or the squared error of the standardised target."""
    return float(np.mean(found != case.truth if case.classes else np.square(found - case.truth)))


def score_model(case: Case, model: Any) -> float:
    return score_predictions(case, model.predict(case.Y))


def bar(case: Case, contender: Any = fit_and_predict, package: str = "sklearn") -> float:
    """A peer's loss, with room for the few rows that lie within the tolerance of a boundary."""
    return 1.01 * score_predictions(case, contender(package if find_spec(package) else "sklearn", case)()) + 0.002


def objective(case: Case, model: Any) -> float:
    """liblinear's primal objective, summed over the classes."""
    weights = np.column_stack([model.coef_, model.intercept_]).astype(np.float64)
    signs = np.where(case.y[:, None] == model.classes_[-len(weights) :], 1, -1)
    losses = np.maximum(1 - signs * (case.X @ weights[:, :-1].T + weights[:, -1]), 0)
    penalty = np.abs(weights).sum() if model.penalty == "l1" else np.square(weights).sum() / 2
    return float(penalty + model.C * np.sum(losses if model.loss == "hinge" else losses**2))


def objective_bar(case: Case) -> float:
    return (1 + 2e-4) * objective(case, fit("sklearn", case)())


def load_kernel(data: Data, name: str, others: int = 0) -> Case:
    """X against `others` more rows, or against itself (Y=None) if there are none."""
    from fastml import reference

    (X, Y), rows = data.draw(others), sample_rows(data.rows)
    exact = getattr(reference, name)(X[rows], Y if others else X)
    return Case(X=X, Y=Y if others else None, name=name, rows=rows, exact=exact)


def kernel(package: str, case: Case) -> Run:
    return partial(getattr(import_module(f"{package}.metrics.pairwise"), case.name), case.X, case.Y)


def score_kernel(case: Case, matrix: np.ndarray) -> float:
    return float(np.abs(matrix[case.rows] - case.exact).max() / np.abs(case.exact).max())


def _each(contender: Any, *peers: str) -> dict[str, Contender]:
    return {package: partial(contender, package) for package in ("fastml", *peers, "sklearn")}


MACHINE = Task(_each(fit_and_predict, "aoclda", "sklearnex"), score_predictions, bar)
LONG_MACHINE = replace(MACHINE.against("aoclda", "sklearnex"), bar=partial(bar, package="aoclda"))
PREDICT = Task(_each(predict, "aoclda", "sklearnex"), score_predictions, bar)
ONE_ROW = Task(_each(predict), score_predictions, lambda case: np.inf)  # one row's error says nothing of a model
PROBABILITY = Task(_each(fit_and_estimate), score_predictions, lambda case: bar(case, fit_and_estimate) + 0.005)
TOY = Task(_each(fit), score_model, lambda case: bar(case) + 1 / len(case.Y))
LINEAR = Task(_each(fit), objective, objective_bar)
KERNEL = Task(_each(kernel), score_kernel, half_precision)
