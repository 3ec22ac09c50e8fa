"""Boosting, bagging and forests."""

from typing import Any

from asv_bench.datasets import Data
from asv_bench.table.rows import add, adult, california, casp, magic, mnist, shuttle, toy
from asv_bench.tasks import (
    ensemble,
    lpboost,
    tree,
)
from asv_bench.workload import Task


def add_ensemble(
    family: str, target: float, task: Task, name: str, data: Data, classes: int | None, **args: Any
) -> None:
    tag = f"{name}-{tree.tag(classes, args)}"
    add(family, target, task, ensemble.load, data, tag, **args, classes=classes, name=name)


# Long tables have few members, for the peers' sake.
for data, classes, size in [
    (Data("noise", 5000, 20, "f64"), 2, 50),
    (Data("noise", 30_000, 10, "f32"), 3, 50),
    (Data("noise", 200_000, 5, "f64"), 2, 20),
    (Data("noise", 1_000_000, 1, "f32"), 2, 20),
    (adult, 2, 50),
    (magic, 2, 50),
    (shuttle, 7, 50),
    (mnist, 10, 30),
]:
    add_ensemble("adaboost", 80, ensemble.FIT, "AdaBoost", data, classes, n_estimators=size)

for data, classes, size in [
    (Data("noise", 5000, 20, "f64"), 2, 50),
    (Data("noise", 20_000, 10, "f32"), 3, 10),
    (Data("noise", 200_000, 5, "f64"), None, 8),
    (adult, 2, 40),
    (magic, 2, 40),
    (california, None, 50),
    (casp, None, 20),
]:
    add_ensemble("boosting", 15, ensemble.FIT, "GradientBoosting", data, classes, n_estimators=size)

for data, classes, options in [
    (Data("noise", 5000, 20, "f64"), 2, {"n_estimators": 100}),
    (Data("noise", 50_000, 16, "f32"), 3, {"n_estimators": 16}),
    (Data("noise", 500_000, 3, "f32"), 2, {"n_estimators": 16, "max_depth": 6}),
    (adult, 2, {"n_estimators": 50}),
    (shuttle, 7, {"n_estimators": 50}),
    (Data("pendigits", 6900, 16, "f32"), 10, {"n_estimators": 100}),
    (mnist, 10, {"n_estimators": 50}),
    (california, None, {"n_estimators": 32}),
    (casp, None, {"n_estimators": 16}),
]:
    add_ensemble("forest", 2, ensemble.FOREST, "RandomForest", data, classes, **options)

for data, classes, options in [
    (Data("noise", 20_000, 10, "f64"), 2, {"max_iter": 100}),
    (Data("noise", 200_000, 50, "f32"), None, {"max_iter": 50}),
    (Data("noise", 2_000_000, 10, "f32"), 2, {"max_iter": 20}),
    (adult, 2, {"max_iter": 100}),
    (shuttle, 7, {"max_iter": 30, "l2_regularization": 1}),  # without it, steps on the rare classes diverge
    (mnist, 10, {"max_iter": 3}),
    (california, None, {"max_iter": 100}),
    (casp, None, {"max_iter": 100}),
]:
    add_ensemble("binned", 2, ensemble.BINNED, "HistGradientBoosting", data, classes, **options)

for data, nu in [
    (Data("noise", 200, 20, "f64"), None),
    (Data("noise", 800, 5, "f64"), None),
    (Data("noise", 1000, 10, "f64"), 0.7),
    (Data("magic", 500, 10, "f64"), None),
    (Data("adult", 2000, 14, "f64"), None),
]:
    add("lpboost", 3, lpboost.FIT, lpboost.load, data, f"nu_{nu or 'default'}".replace(".", "_"), nu=nu)

for name in ("AdaBoost", "Bagging", "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"):
    for classes in (3, None):
        target = 50 if name in ("RandomForest", "ExtraTrees") else 10
        add_ensemble("onerow", target, ensemble.ONE_ROW, name, Data("noise", 2000, 10, "f64"), classes, queries=1)
        add_ensemble("toy", 2, ensemble.TOY, name, toy, classes)

for task, name, data, classes, options in [
    (ensemble.FOREST, "ExtraTrees", magic, 2, {"n_estimators": 50}),
    (ensemble.FOREST, "ExtraTrees", california, None, {"n_estimators": 32}),
    (ensemble.FIT, "Bagging", magic, 2, {"n_estimators": 16}),
    (ensemble.FIT, "AdaBoost", california, None, {"n_estimators": 20}),
    (ensemble.FOREST_PREDICT, "RandomForest", magic, 2, {"n_estimators": 50, "queries": 100_000}),
    (ensemble.BINNED_PREDICT, "HistGradientBoosting", casp, None, {"max_iter": 100, "queries": 100_000}),
]:
    add_ensemble("other", 1, task, name, data, classes, **options)
