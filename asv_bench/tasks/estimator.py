"""`fit` or `predict` of any estimator that scikit-learn also has, where the overhead of the call matters."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from asv_bench.datasets import Data
from asv_bench.workload import Case, Run, Task


def load(data: Data, estimator: str, queries: int, frame: bool = False, **params: Any) -> Case:
    """`estimator` is a path such as `cluster.KMeans`. It is fitted on X and y, and predicts Y."""
    X, Y = data.draw(queries)
    y = X[:, 0].copy() if estimator.endswith("Regressor") else X[:, :3].argmax(axis=1)
    if frame:
        import pandas as pd

        X, Y = (pd.DataFrame(part).add_prefix("x") for part in (X, Y))
        y = pd.Series(np.array(["ash", "elm", "oak"])[y])
    return Case(X=X, y=y, Y=Y, estimator=estimator, params=params)


def find(package: str, estimator: str) -> type:
    module, name = estimator.rsplit(".", 1)
    return getattr(import_module(f"{package}.{module}"), name)


def fit(package: str, case: Case) -> Run:
    estimator = find(package, case.estimator)
    return lambda: estimator(**case.params).fit(case.X, case.y)


def predict(package: str, case: Case) -> Run:
    model = fit(package, case)()
    return lambda: (model, model.predict(case.Y))


def score_predictions(case: Case, result: tuple[Any, np.ndarray]) -> float:
    """The share that differs from scikit-learn's or, for a clustering, from the nearest of its own centres."""
    model, found = result
    if hasattr(model, "cluster_centers_"):
        expected = np.square(case.Y[:, None].astype(np.float64) - model.cluster_centers_).sum(axis=2).argmin(axis=1)
    else:
        expected = fit("sklearn", case)().predict(case.Y)
    same = np.isclose(found, expected, atol=1e-5) if expected.dtype.kind == "f" else found == expected
    return float(1 - same.mean())


def score_model(case: Case, model: Any) -> float:
    return score_predictions(case, (model, model.predict(case.Y)))


def no_difference(case: Case) -> float:
    return 0.0


FIT = Task({name: partial(fit, name) for name in ("fastml", "sklearn")}, score_model, no_difference)
PREDICT = Task({name: partial(predict, name) for name in ("fastml", "sklearn")}, score_predictions, no_difference)
