"""A score for each column: information gain against NumPy, and the score functions against scikit-learn."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.datasets import Data
from asv_bench.workload import Case, Run, Task


def load(data: Data, classes: int, order: str) -> Case:
    X = np.asarray(data.draw()[0], order=order)
    case = Case(X=X, y=data.target(X, classes))
    case.expected = bincount(case)()
    return case


def fastml(case: Case) -> Run:
    from fastml.information import information_gain

    return lambda: information_gain(case.X, case.y)


def _bits(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum())


def bincount(case: Case) -> Run:
    """One `bincount` for each column. It trusts that all values are small codes, which fastml has to find out."""

    def run() -> np.ndarray:
        totals = np.bincount(case.y)
        k, gains = len(totals), np.full(case.X.shape[1], _bits(totals))
        for j, column in enumerate(case.X.T):
            cells = np.multiply(column, k, dtype=np.intp)
            cells += case.y
            counts = np.bincount(cells)
            gains[j] += _bits(np.add.reduceat(counts, np.arange(0, len(counts), k))) - _bits(counts)
        return gains

    return run


def load_scores(data: Data, function: str) -> Case:
    X = data.draw()[0]
    if sparse.issparse(X):  # its columns count as discrete
        X.data = np.ceil(3 * X.data)
    y = data.target(X, 3 if function.endswith("classif") else None)
    case = Case(X=X, y=y, function=function, params={} if function == "r_regression" else {"random_state": 0})
    case.expected = scikit_api("sklearn", case)()
    return case


def scikit_api(package: str, case: Case, **hints: Any) -> Run:
    function = getattr(import_module(f"{package}.feature_selection"), case.function)
    return lambda: function(case.X, case.y, **case.params, **hints)


def all_cores(case: Case) -> Run | None:
    return None if case.function == "r_regression" else scikit_api("sklearn", case, n_jobs=-1)


def largest_error(case: Case, result: np.ndarray) -> float:
    return float(np.abs(result - case.expected).max())


def rounding(case: Case) -> float:
    """For sums of as many float64 terms as there are rows."""
    return 16 * case.X.shape[0] * float(np.finfo(np.float64).eps)


GAIN = Task({"fastml": fastml, "numpy": bincount}, largest_error, rounding)
SCORES = Task(
    {"fastml": partial(scikit_api, "fastml"), "sklearn": partial(scikit_api, "sklearn"), "sklearn:jobs": all_cores},
    largest_error,
    rounding,
)
