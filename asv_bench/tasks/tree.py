"""One exact CART tree. Ties make equally good trees differ, so each is scored by its loss on the training rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.workload import Case, Run, Task

AOCLDA_DEEPEST = 29


def tag(classes: int | None, options: dict[str, Any]) -> str:
    words = [
        name if value is True else value if name == "criterion" else f"{name}_{value}"
        for name, value in options.items()
    ]
    return "-".join([f"c{classes}" if classes else "regression", *words]).replace(".", "_")


def load(data: Data, classes: int | None, queries: int = 0, weighted: bool = False, **params: Any) -> Case:
    """The queries Y are training rows, drawn at random."""
    X, rng = data.draw()[0], np.random.default_rng(2)
    y = data.target(X, classes)
    if params.get("criterion") == "poisson":
        y = rng.poisson(np.exp(y / 3)).astype(np.float64)
    weights = rng.uniform(0.5, 2, len(X)) if weighted else None
    rows = rng.integers(len(X), size=queries)
    return Case(X=X, y=y, Y=X[rows], rows=rows, weights=weights, classes=classes, params=params)


def scikit_api(package: str, case: Case) -> Run:
    estimator = find(package, "tree.DecisionTreeClassifier" if case.classes else "tree.DecisionTreeRegressor")
    return lambda: estimator(random_state=0, **case.params).fit(case.X, case.y, sample_weight=case.weights)


def aoclda(case: Case) -> Run | None:
    """It has only a classifier, without weights. Where its limit on depth makes the tree worse, the score drops it."""
    from aoclda.decision_tree import decision_tree

    if not case.classes or case.weights is not None:
        return None
    criterion = "cross-entropy" if case.params.get("criterion") == "entropy" else "gini"
    depth = case.params.get("max_depth", AOCLDA_DEEPEST)

    def run() -> Any:
        model = decision_tree(criterion, seed=0, max_depth=depth, min_samples_split=1)  # with 2 it stops short
        model.fit(case.X, case.y)
        return model

    return run


def predict(fit: Callable[[Case], Run | None], case: Case) -> Run | None:
    run = fit(case)
    return run and partial(run().predict, case.Y)


def _loss(case: Case, found: np.ndarray, rows: Any) -> float:
    """The share of errors, or the squared error as a share of the variance."""
    errors = found != case.y[rows] if case.classes else np.square(found - case.y[rows]) / case.y.var()
    return float(np.average(errors, weights=None if case.weights is None else case.weights[rows]))


def score_model(case: Case, model: Any) -> float:
    return _loss(case, model.predict(case.X), slice(None))


def score_predictions(case: Case, found: np.ndarray) -> float:
    return _loss(case, found, case.rows)


def bar(case: Case) -> float:
    """scikit-learn's loss, with room for ties and for its rounding of X to float32."""
    model = scikit_api("sklearn", case)()
    loss = score_predictions(case, model.predict(case.Y)) if len(case.Y) else score_model(case, model)
    return 1.01 * loss + 0.001


FIT = Task(
    {"fastml": partial(scikit_api, "fastml"), "sklearn": partial(scikit_api, "sklearn"), "aoclda": aoclda},
    score_model,
    bar,
)
PREDICT = Task({name: partial(predict, fit) for name, fit in FIT.contenders.items()}, score_predictions, bar)
