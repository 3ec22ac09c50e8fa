"""Gaussian mixtures, scored by the likelihood of their parameters in float64."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find, no_difference
from asv_bench.tasks.exact import sample_rows
from asv_bench.workload import Case, Run, Task


def load(data: Data, k: int) -> Case:
    X, Y = data.draw(0 if data.rows > 5000 else 1)  # the small cases also have a row to predict
    return Case(X=X, Y=Y, params={"n_components": k, "random_state": 0})


def load_started(data: Data, k: int, covariance_type: str = "full") -> Case:
    """Ten iterations from the first k rows, each with the variances of the whole."""
    case = load(data, k)
    variances = case.X.var(axis=0)
    precisions = {
        "full": np.tile(np.diag(1 / variances), (k, 1, 1)),
        "tied": np.diag(1 / variances),
        "diag": np.tile(1 / variances, (k, 1)),
        "spherical": np.full(k, 1 / variances.mean()),
    }[covariance_type]
    start = {"weights_init": np.full(k, 1 / k), "means_init": case.X[:k].copy(), "precisions_init": precisions}
    case.params |= {"covariance_type": covariance_type, "max_iter": 10, "tol": 0.0, **start}
    return case


def fit(package: str, case: Case) -> Run:
    from sklearn.exceptions import ConvergenceWarning

    estimator = find(package, "mixture.GaussianMixture")

    def run() -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return estimator(**case.params).fit(case.X)

    return run


def predict(package: str, case: Case) -> Run:
    model = fit(package, case)()
    return lambda: (model, model.predict(case.Y))


def expectation(model: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from fastml.reference import Mixture, mixture_expectation

    parameters = (np.asarray(values, np.float64) for values in (model.weights_, model.means_, model.covariances_))
    return mixture_expectation(X, Mixture(*parameters, model.covariance_type))


def log_loss(case: Case, model: Any) -> float:
    return float(-expectation(model, case.X[sample_rows(len(case.X), 2000)])[0].mean())


def bar(case: Case) -> float:
    """scikit-learn's loss, with room for rounding or, where the start is drawn, for another local optimum."""
    return log_loss(case, fit("sklearn", case)()) + (1e-3 if "means_init" in case.params else 0.1)


def share_mislabelled(case: Case, result: tuple[Any, np.ndarray]) -> float:
    model, labels = result
    return float(np.mean(labels != expectation(model, case.Y)[1].argmax(axis=1)))


FIT = Task({name: partial(fit, name) for name in ("fastml", "sklearn")}, log_loss, bar)
PREDICT = Task({name: partial(predict, name) for name in ("fastml", "sklearn")}, share_mislabelled, no_difference)
