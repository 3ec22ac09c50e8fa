"""ID3 and C4.5, which have no real peer, against their NumPy form in `fastml.reference`."""

from typing import Any

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.workload import Case, Run, Task


def load(data: Data, algorithm: str, form: str) -> Case:
    """`form` is "array", "frame", or "text" for a frame without its numeric columns."""
    X = data.draw()[0]
    y = data.target(X, 3)
    if form != "array":
        X = data.frame().select_dtypes(exclude="number") if form == "text" else data.frame()
    return Case(X=X, y=y, algorithm=algorithm)


def fastml(case: Case) -> Run:
    estimator = find("fastml", f"tree.{case.algorithm.upper()}Classifier")
    return lambda: estimator().fit(case.X, case.y)


def _encode(X: Any) -> tuple[np.ndarray, list[int]]:
    """A matrix of numbers and codes, and which of its columns are codes."""
    if isinstance(X, np.ndarray):
        return X, []
    table, categorical = np.empty(X.shape, order="F"), []
    for j, (_, column) in enumerate(X.items()):
        if column.dtype.kind in "biuf":
            table[:, j] = column
        else:
            codes = column.factorize(sort=True)[0]
            table[:, j] = np.where(codes < 0, np.nan, codes)
            categorical.append(j)
    return table, categorical


def reference(case: Case) -> Run:
    from fastml.reference import c45, id3

    def run() -> Any:
        table, categorical = _encode(case.X)
        return id3(table, case.y) if case.algorithm == "id3" else c45(table, case.y, categorical=categorical)

    return run


def training_error(case: Case, model: Any) -> float:
    from fastml.reference import multiway_proba

    if hasattr(model, "predict"):
        return float(np.mean(model.predict(case.X) != case.y))
    return float(np.mean(model.classes[multiway_proba(model, _encode(case.X)[0]).argmax(axis=1)] != case.y))


def bar(case: Case) -> float:
    """The reference's error, with room for rounding to settle a tie the other way."""
    return training_error(case, reference(case)()) + 0.001


FIT = Task({"fastml": fastml, "numpy:reference": reference}, training_error, bar)
