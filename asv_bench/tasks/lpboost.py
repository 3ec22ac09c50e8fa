"""LPBoost, which has no real peer, against plain column generation in `fastml.reference`."""

from typing import Any

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.workload import Case, Run, Task

TOLERANCE = 1e-3


def load(data: Data, nu: float | None) -> Case:
    X = data.draw()[0]
    return Case(X=X, y=data.target(X, 2), nu=nu)


def fastml(case: Case) -> Run:
    estimator = find("fastml", "ensemble.LPBoostClassifier")
    return lambda: estimator(nu=case.nu, tol=TOLERANCE).fit(case.X, case.y)


def reference(case: Case) -> Run:
    from fastml.reference import lpboost

    return lambda: lpboost(case.X, case.y, case.nu, tol=TOLERANCE)


def lost_margin(case: Case, model: Any) -> float:
    """How far the soft margin is below 1. Both solve one programme, so this is a stricter test than held-out error."""
    return 1 - float(model.objective_ if hasattr(model, "fit") else model.objective)


def bar(case: Case) -> float:
    return lost_margin(case, reference(case)()) + TOLERANCE


FIT = Task({"fastml": fastml, "numpy:reference": reference}, lost_margin, bar)
