"""Scores of classifiers and regressors. The columns of a row's data are its classes, or its outputs."""

from functools import partial
from typing import Any

import numpy as np

from asv_bench.datasets import DTYPES, Data
from asv_bench.tasks.estimator import find
from asv_bench.workload import Case, Run, Task

OF_RANKINGS = ("roc_curve", "roc_auc_score", "precision_recall_curve", "average_precision_score", "log_loss")
OF_NUMBERS = ("mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r2_score")


def load(data: Data, name: str, weighted: bool = False, objects: bool = False, **params: Any) -> Case:
    """y is the truth, Y the predictions, and X the weights. `objects` holds text as Python strings."""
    rng, n, k = np.random.default_rng(0), data.rows, data.columns
    if name in OF_NUMBERS:
        y = rng.standard_normal((n, k), DTYPES[data.dtype]).squeeze()
        Y = y + rng.standard_normal(y.shape, y.dtype) / 2
    elif name in OF_RANKINGS:
        y = rng.permutation(n) % k
        odds = np.exp(rng.standard_normal((n, k)) + (y[:, None] == np.arange(k)))
        chances = odds / odds.sum(axis=1, keepdims=True)
        Y = np.ascontiguousarray(chances[:, 1] if k == 2 else chances, DTYPES[data.dtype])
    else:
        y = rng.permutation(n) % k
        Y = np.where(rng.random(n) < 0.8, y, rng.integers(k, size=n))
        labels = np.array([f"class {c}" for c in range(k)]) if data.dtype == "str" else np.arange(k, dtype=np.int64)
        labels = labels.astype(object) if objects else labels
        y, Y = labels[y], labels[Y]
    return Case(X=rng.uniform(0.5, 2, n) if weighted else None, y=y, Y=Y, name=name, params=params)


def call(package: str, case: Case) -> Run:
    return partial(find(package, f"metrics.{case.name}"), case.y, case.Y, sample_weight=case.X, **case.params)


def difference(case: Case, found: Any) -> float:
    """The largest gap from scikit-learn's result, relative where that is above 1. Text must be the same."""
    expected = call("sklearn", case)()
    if isinstance(expected, str):
        return float(found != expected)
    ours, theirs = (
        np.nan_to_num(np.hstack(result) if isinstance(result, tuple) else result, nan=np.nan, posinf=0)
        for result in (found, expected)
    )
    if ours.shape != theirs.shape:
        return np.inf
    return float(np.max(np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1)))


def rounding(case: Case) -> float:
    """scikit-learn sums float32 in float32."""
    return 1e-4 if case.Y.dtype == np.float32 else 1e-9


SCORE = Task({package: partial(call, package) for package in ("fastml", "sklearn")}, difference, rounding)
