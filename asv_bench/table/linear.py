"""Least squares, logistic regression and principal components."""

from typing import Any

from asv_bench.datasets import Data
from asv_bench.table.rows import add, adult, california, casp, magic, toy
from asv_bench.tasks import least_squares, logistic, pca, tree
from asv_bench.workload import Task


def add_regression(family: str, target: float, task: Task, data: Data, **args: Any) -> None:
    name = "Ridge" if "alpha" in args else "LinearRegression"
    add(family, target, task, least_squares.load, data, f"{name}-{tree.tag(None, args)}", **args)


def add_logistic(family: str, target: float, task: Task, data: Data, classes: int, **args: Any) -> None:
    name = "LogisticRegression-proba" if task is logistic.PROBABILITIES else "LogisticRegression"
    add(family, target, task, logistic.load, data, f"{name}-{tree.tag(classes, args)}", classes=classes, **args)


def add_pca(family: str, target: float, task: Task, data: Data, k: int, queries: int = 0) -> None:
    add(family, target, task, pca.load, data, f"PCA-k{k}" + f"-queries_{queries}" * bool(queries), k=k, queries=queries)


for data, options in [
    (Data("noise", 10_000, 20, "f64"), {}),
    (Data("noise", 5_000_000, 5, "f32"), {}),
    (Data("blobs", 500_000, 30, "f64"), {}),
    (Data("noise", 200_000, 50, "f64"), {"noise": 0}),
    (Data("noise", 30_000, 500, "f64"), {}),
    (Data("few", 100_000, 15, "f64"), {"onehot": True}),
    (california, {}),
    (casp, {}),
    (Data("blobs", 300_000, 100, "f32"), {"alpha": 1}),
    (Data("noise", 60_000, 500, "f32"), {"alpha": 1}),
]:
    add_regression("leastsquares", 2, least_squares.FIT, data, **options)

for data, classes in [
    (Data("noise", 10_000, 20, "f64"), 2),
    (Data("noise", 5_000_000, 5, "f32"), 2),
    (Data("blobs", 300_000, 50, "f64"), 2),
    (Data("noise", 50_000, 500, "f32"), 2),
    (magic, 2),
    (adult, 2),
    (Data("noise", 200_000, 30, "f64"), 5),
    (Data("noise", 30_000, 200, "f32"), 10),
    (Data("pendigits", 6000, 16, "f64"), 10),
]:
    add_logistic("logistic", 2, logistic.FIT, data, classes)

for data, k in [
    (Data("blobs", 10_000, 30, "f64"), 5),
    (Data("blobs", 2_000_000, 10, "f32"), 2),
    (Data("blobs", 1_000_000, 20, "f64"), 20),
    (Data("blobs", 200_000, 100, "f32"), 10),
    (Data("noise", 50_000, 300, "f64"), 300),
    (Data("blobs", 40_000, 800, "f32"), 40),
    (Data("mnist", 10_000, 784, "f64"), 50),
    (casp, 9),
]:
    add_pca("pca", 2, pca.FIT, data, k)

sms, batch = Data("sms", 5500, 8000, "f64"), Data("blobs", 5000, 50, "f32")
add_regression("other", 1, least_squares.PREDICT, batch, queries=500_000)
add_regression("other", 1, least_squares.PLAIN_FIT, sms, alpha=1)
add_regression("other", 1, least_squares.PLAIN_FIT, Data("noise", 500, 5000, "f64"))
add_regression("other", 1, least_squares.PLAIN_FIT, Data("noise", 500, 5000, "f64"), alpha=1)
add_logistic("other", 1, logistic.PREDICT, batch, 2, queries=500_000)
add_logistic("other", 1, logistic.PROBABILITIES, batch, 10, queries=200_000)
add_logistic("other", 1, logistic.PLAIN_FIT, sms, 2, C=10)
add_logistic("other", 1, logistic.PLAIN_FIT, sms, 2, C=10, l1_ratio=1, solver="liblinear")
add_logistic("other", 1, logistic.PLAIN_FIT, Data("noise", 20_000, 100, "f64"), 2, C=0.01, l1_ratio=1, solver="saga")
add_logistic("other", 1, logistic.FIT, Data("noise", 500, 5000, "f64"), 2)
add_logistic("other", 1, logistic.FIT, Data("mnist", 5000, 784, "f32"), 10, C=0.1)
add_pca("other", 1, pca.TRANSFORM, batch, 10, queries=500_000)
add_pca("other", 1, pca.FIT, Data("blobs", 500, 5000, "f64"), 20)
add_pca("other", 1, pca.FIT.against("sklearn"), Data("sparse", 20_000, 1000, "f64"), 10)

small = Data("noise", 1000, 10, "f64")
add_regression("onerow", 10, least_squares.PREDICT.against("sklearn"), small, queries=1)
add_pca("onerow", 10, pca.TRANSFORM.against("sklearn"), small, 3, queries=1)
add_regression("toy", 2, least_squares.PLAIN_FIT, toy)
add_regression("toy", 2, least_squares.PLAIN_FIT, toy, alpha=1)
add_pca("toy", 2, pca.FIT.against("sklearn"), toy, 2)
for classes in (2, 3):
    add_logistic("onerow", 10, logistic.PREDICT.against("sklearn"), small, classes, queries=1)
    add_logistic("toy", 2, logistic.PLAIN_FIT, toy, classes)
add_logistic("onerow", 10, logistic.PROBABILITIES.against("sklearn"), small, 3, queries=1)
