"""Logistic and softmax regression, scored by the objective that every package minimises, in float64."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from asv_bench.datasets import FILES, Data
from asv_bench.tasks.estimator import find
from asv_bench.tasks.exact import half_precision, sample_rows
from asv_bench.tasks.least_squares import draw
from asv_bench.workload import Case, Run, Task

MAX_ITER = 2000
MOST_NEWTON_UNKNOWNS = 1000  # beyond that, forming the Hessian is far behind L-BFGS


def load(data: Data, classes: int, queries: int = 0, **params: Any) -> Case:
    """Synthetic labels are drawn from a softmax model, so the classes overlap."""
    X, Y = draw(data, queries)
    if data.source == "mnist":
        X, Y = X / 255, Y / 255
    if data.source in FILES:
        y = data.target(X, classes)
    else:
        rng = np.random.default_rng(1)
        scores = X @ rng.standard_normal((data.columns, classes)).astype(X.dtype)
        y = (2 * (scores - scores.mean(axis=0)) / scores.std(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return Case(X=X, y=y, Y=Y, classes=classes, params={"C": 1.0, "max_iter": MAX_ITER, **params})


def fit(package: str, case: Case, **options: Any) -> Run:
    from sklearn.exceptions import ConvergenceWarning

    kind = find(package, "linear_model.LogisticRegression")

    def run() -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the score is the judge
            return kind(**case.params | options).fit(case.X, case.y)

    return run


def newton(case: Case) -> Run | None:
    unknowns = case.X.shape[1] * (case.classes if case.classes > 2 else 1)
    return fit("sklearn", case, solver="newton-cholesky") if unknowns <= MOST_NEWTON_UNKNOWNS else None


def aoclda(case: Case, patient: bool = False) -> Run:
    """By default it stops once a step gains little, which on raw columns is far from the minimum."""
    from aoclda.linear_model import linmod

    y = case.y.astype(case.X.dtype)
    options = {"progress_factor": float(np.finfo(case.X.dtype).eps) ** -0.25} if patient else {}

    def run() -> Case:
        model = linmod("logistic", intercept=True, max_iter=MAX_ITER, reg_lambda=1 / case.params["C"], **options)
        with warnings.catch_warnings(action="ignore"):
            coef = np.atleast_2d(model.fit(case.X, y).coef)
        return Case(coef_=coef[:, :-1], intercept_=coef[:, -1])

    return run


def predict(package: str, case: Case, method: str = "predict") -> Run:
    model = fit(package, case)()
    call = getattr(model, method)
    return lambda: (model, call(case.Y))


def log_probabilities(model: Any, X: Any) -> np.ndarray:
    scores = X @ np.asarray(model.coef_, np.float64).T + model.intercept_
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return scores - logsumexp(scores, axis=1, keepdims=True)


def objective(case: Case, model: Any) -> float:
    """Per row, and divided by C."""
    coef, share = np.asarray(model.coef_, np.float64), case.params.get("l1_ratio", 0)
    penalty = (1 - share) / 2 * np.square(coef).sum() + share * np.abs(coef).sum()
    if case.params.get("solver") == "liblinear":
        penalty += (1 - share) / 2 * np.square(model.intercept_).sum() + share * np.abs(model.intercept_).sum()
    codes = np.unique(case.y, return_inverse=True)[1]
    loss = -log_probabilities(model, case.X)[np.arange(len(codes)), codes].sum()
    return float((loss + penalty / case.params["C"]) / len(codes))


def bar(case: Case) -> float:
    """What scikit-learn reaches at its default tolerance, with room for a peer that stops a step sooner."""
    model = fit("sklearn", case)()
    if model.n_iter_[0] >= MAX_ITER:  # on raw columns L-BFGS may never get there
        model = newton(case)()
    return (1 + 1e-4) * objective(case, model)


def prediction_error(case: Case, result: tuple[Any, np.ndarray]) -> float:
    """By the model's own coefficients: the largest error of a probability, or what a label lacks of the highest."""
    (model, found), rows = result, sample_rows(case.Y.shape[0])
    exact = np.exp(log_probabilities(model, case.Y[rows]))
    if found.ndim == 2:
        return float(np.abs(found[rows] - exact).max())
    return float(np.max(exact.max(axis=1) - exact[np.arange(len(rows)), model.classes_.searchsorted(found[rows])]))


FIT = Task(
    {
        "fastml": partial(fit, "fastml"),
        "sklearnex": partial(fit, "sklearnex"),
        "aoclda": aoclda,
        "sklearn:newton": newton,
        "sklearn": partial(fit, "sklearn"),
        "aoclda:patient": partial(aoclda, patient=True),
    },
    objective,
    bar,
)
PLAIN_FIT = Task({name: partial(fit, name) for name in ("fastml", "sklearn")}, objective, bar)
PREDICT, PROBABILITIES = (
    Task(
        {name: partial(predict, name, method=method) for name in ("fastml", "sklearnex", "sklearn")},
        prediction_error,
        half_precision,
    )
    for method in ("predict", "predict_proba")
)
