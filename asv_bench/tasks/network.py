"""Multilayer perceptrons, trained for a set number of epochs from one seed, and scored by their training loss."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.tasks.exact import sample_rows
from asv_bench.workload import Case, Run, Task


def load(
    data: Data, classes: int | None, widths: tuple[int, ...], epochs: int, queries: int = 0, **params: Any
) -> Case:
    """The queries Y are draws from the rows. No classes means regression."""
    X = data.draw()[0]
    y = data.target(X, classes)
    if not sparse.issparse(X):
        X = X / 255 if data.source == "mnist" else (X - X.mean(axis=0)) / X.std(axis=0)
    if not classes:
        y = ((y - y.mean()) / y.std()).astype(X.dtype)
    fixed = {"max_iter": epochs, "n_iter_no_change": epochs, "tol": 0.0, "random_state": 0}
    Y = X[np.random.default_rng(2).integers(data.rows, size=queries)]
    name = "MLPClassifier" if classes else "MLPRegressor"
    return Case(X=X, y=y, Y=Y, name=name, classes=classes, params={"hidden_layer_sizes": widths, **fixed, **params})


def fit(package: str, case: Case) -> Run:
    from sklearn.exceptions import ConvergenceWarning

    kind = find(package, f"neural_network.{case.name}")

    def run() -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return kind(**case.params).fit(case.X, case.y)

    return run


def fit_in_chunks(package: str, case: Case) -> Run:
    """One pass, with a call of `partial_fit` for each batch."""
    kind = find(package, f"neural_network.{case.name}")
    options = {"classes": np.unique(case.y)} if case.classes else {}
    chunks = [(case.X[at : at + 200], case.y[at : at + 200]) for at in range(0, len(case.y), 200)]

    def run() -> Any:
        model = kind(**case.params)
        for X, y in chunks:
            model.partial_fit(X, y, **options)
        return model

    return run


def predict(package: str, case: Case) -> Run:
    model = fit(package, case)()
    return lambda: (model, model.predict(case.Y))


def outputs(model: Any, X: Any) -> np.ndarray:
    from fastml.reference import Network, network_output

    network = Network(model.coefs_, model.intercepts_, model.activation, model.out_activation_)
    return network_output(network, X.toarray() if sparse.issparse(X) else X)


def loss(case: Case, model: Any) -> float:
    """The log-loss or the squared error of its weights, in float64."""
    rows = sample_rows(len(case.y), 2000)
    found, y = outputs(model, case.X[rows]), case.y[rows]
    if not case.classes:
        return float(np.mean(np.square(found[:, 0] - y)))
    chances = np.hstack([1 - found, found]) if found.shape[1] == 1 else found
    return float(-np.log(chances[np.arange(len(y)), model.classes_.searchsorted(y)] + 1e-15).mean())


def bar(case: Case, contender: Any = fit) -> float:
    """scikit-learn's loss, with room for rounding, which thousands of steps magnify."""
    return 1.03 * loss(case, contender("sklearn", case)()) + 0.005


def share_wrong(case: Case, result: tuple[Any, np.ndarray]) -> float:
    """The share of predictions that are not those of the model's own weights."""
    (model, found), rows = result, sample_rows(case.Y.shape[0], 2000)
    exact = outputs(model, case.Y[rows])
    if not case.classes:
        return float(np.mean(~np.isclose(found[rows], exact[:, 0], rtol=1e-4, atol=1e-4)))
    best = (exact[:, 0] > 0.5).astype(int) if exact.shape[1] == 1 else exact.argmax(axis=1)
    return float(np.mean(found[rows] != model.classes_[best]))


def _each(contender: Any) -> dict[str, Any]:
    return {package: partial(contender, package) for package in ("fastml", "sklearn")}


FIT = Task(_each(fit), loss, bar)
CHUNKS = Task(_each(fit_in_chunks), loss, partial(bar, contender=fit_in_chunks))
PREDICT = Task(_each(predict), share_wrong, lambda case: 0.001)  # float32 may turn a near tie
