"""Ensembles of trees. Their draws and ties differ between packages, so each is scored on held-out rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from asv_bench.datasets import FILES, Data
from asv_bench.tasks import tree
from asv_bench.tasks.estimator import find
from asv_bench.workload import Case, Run, Task

HELD_OUT = 4000


def load(data: Data, name: str, classes: int | None, queries: int = 0, **params: Any) -> Case:
    """`name` is a class's, without Classifier or Regressor. The queries Y are held-out rows, drawn at random."""
    whole = replace(data, rows=data.rows + HELD_OUT)
    X = whole.draw()[0]
    y = whole.target(X, classes)
    if data.source in FILES:
        X = np.nan_to_num(X, nan=-1)  # not every peer takes missing values
    rows = np.random.default_rng(2).integers(HELD_OUT, size=queries)
    (X, X_test), (y, y_test) = (np.split(array, [data.rows]) for array in (X, y))
    path = f"ensemble.{name}{'Classifier' if classes else 'Regressor'}"
    params |= {"early_stopping": False} if name == "HistGradientBoosting" else {}
    held_out = {"X_test": X_test, "y_test": y_test, "Y": X_test[rows], "rows": rows}
    return Case(X=X, y=y, estimator=path, classes=classes, params=params, **held_out)


def _fitting(kind: type, case: Case, **params: Any) -> Run:
    return lambda: kind(**params).fit(case.X, case.y)


def scikit_api(package: str, case: Case) -> Run:
    """On one row and on toy data, a peer is fastest with no pool of threads."""
    kind = find(package, case.estimator)
    pooled = package != "fastml" and hasattr(kind(), "n_jobs") and len(case.Y) != 1 and len(case.X) > 1000
    threads = {"n_jobs": -1} if pooled else {}
    return _fitting(kind, case, random_state=0, **threads, **case.params)


def xgboost(case: Case) -> Run:
    from xgboost import XGBClassifier, XGBRegressor

    shape = {"tree_method": "hist", "grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "max_bin": 255}
    # It has no least number of rows for a leaf, so its default least hessian stands in.
    steps = {"n_estimators": case.params["max_iter"], "learning_rate": 0.1}
    penalty = case.params.get("l2_regularization", 0)
    return _fitting(XGBClassifier if case.classes else XGBRegressor, case, reg_lambda=penalty, **shape, **steps)


def lightgbm(case: Case) -> Run:
    """Its defaults are scikit-learn's: 31 leaves, 255 bins, 20 rows a leaf and a rate of 0.1."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    params = {"n_estimators": case.params["max_iter"], "reg_lambda": case.params.get("l2_regularization", 0)}
    return _fitting(LGBMClassifier if case.classes else LGBMRegressor, case, n_jobs=-1, verbose=-1, **params)


def _loss(case: Case, found: np.ndarray, truth: np.ndarray) -> float:
    """The share of errors, or the squared error as a share of the variance."""
    return float(np.mean(found != truth if case.classes else np.square(found - truth) / case.y.var()))


def score_model(case: Case, model: Any) -> float:
    return _loss(case, model.predict(case.X_test), case.y_test)


def score_predictions(case: Case, found: np.ndarray) -> float:
    return _loss(case, found, case.y_test[case.rows])


def bar(case: Case) -> float:
    """scikit-learn's loss, with room for other draws. Its fit is made once, and never by a score."""
    model = scikit_api("sklearn", case)()
    loss = score_predictions(case, model.predict(case.Y)) if len(case.Y) else score_model(case, model)
    return 1.08 * loss + 0.005


def _tasks(**peers: Any) -> tuple[Task, Task]:
    fits = {"fastml": partial(scikit_api, "fastml"), **peers, "sklearn": partial(scikit_api, "sklearn")}
    predictions = {name: partial(tree.predict, fit) for name, fit in fits.items()}
    return Task(fits, score_model, bar), Task(predictions, score_predictions, bar)


FIT, PREDICT = _tasks()
FOREST, FOREST_PREDICT = _tasks(sklearnex=partial(scikit_api, "sklearnex"))
BINNED, BINNED_PREDICT = _tasks(lightgbm=lightgbm, xgboost=xgboost)
TOY = replace(FIT, bar=lambda case: 1.15 * bar(case))  # on so few rows, the draws matter more
ONE_ROW = replace(PREDICT, bar=lambda case: np.inf)  # one row's error says nothing of a model
