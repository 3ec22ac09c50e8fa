"""The workloads, named `family/source-ROWSxCOLUMNS-dtype-details` so that a regular expression selects them.

Rows on public data are left out unless `FASTML_DATA` names the folder that holds `datasets.FILES` and `baskets.FILES`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from asv_bench.baskets import Baskets
from asv_bench.datasets import Data
from asv_bench.tasks import (
    ensemble,
    estimator,
    information,
    itemsets,
    kmeans,
    lpboost,
    matrix,
    multiway,
    neighbors,
    svm,
    tree,
)
from asv_bench.workload import Case, Task, Workload

WORKLOADS: dict[str, Workload] = {}


def add(
    family: str, target: float, task: Task, load: Callable[..., Case], data: Data | Baskets, tag: str, **args: Any
) -> None:
    if data.available:
        name = f"{family}/{data}-{tag}"
        WORKLOADS[name] = Workload(name, target, task, partial(load, data, **args))


for metric, data, others in [
    ("euclidean", Data("noise", 500, 32, "f64"), 500),
    ("euclidean", Data("noise", 5000, 3, "f64"), 5000),
    ("euclidean", Data("blobs", 10_000, 16, "f32"), 5000),
    ("euclidean", Data("noise", 4000, 128, "f32"), 4000),
    ("euclidean", Data("blobs", 2000, 800, "f64"), 2000),
    ("euclidean", Data("blobs", 4000, 64, "f64"), 0),
    ("euclidean", Data("mnist", 3000, 784, "f32"), 0),
    ("euclidean", Data("blobs", 700, 100, "f32"), 900),
    ("euclidean", Data("noise", 500, 800, "f32"), 500),
    ("cosine", Data("noise", 1000, 3, "f32"), 1000),
    ("cosine", Data("blobs", 5000, 64, "f32"), 5000),
    ("cosine", Data("noise", 3000, 256, "f64"), 0),
    ("cosine", Data("mnist", 2000, 784, "f32"), 2000),
    ("cosine", Data("pendigits", 5000, 16, "f64"), 5000),
    ("manhattan", Data("noise", 5000, 3, "f32"), 5000),
    ("manhattan", Data("blobs", 2000, 128, "f32"), 2000),
    ("manhattan", Data("noise", 2000, 64, "f64"), 0),
    ("manhattan", Data("mnist", 1000, 784, "f32"), 1000),
    ("chebyshev", Data("noise", 3000, 16, "f32"), 3000),
    ("chebyshev", Data("blobs", 500, 800, "f64"), 500),
    ("chebyshev", Data("noise", 1500, 128, "f32"), 0),
]:
    add(metric, 2, matrix.MATRIX, matrix.load, data, f"y{others}" if others else "self", metric=metric, others=others)

for data, queries, k in [
    (Data("noise", 10_000, 16, "f64"), 5000, 10),
    (Data("noise", 200_000, 16, "f32"), 2000, 1),
    (Data("blobs", 100_000, 64, "f32"), 2000, 10),
    (Data("noise", 100_000, 64, "f32"), 2000, 10),
    (Data("noise", 50_000, 32, "f64"), 2000, 100),
    (Data("blobs", 50_000, 128, "f64"), 2000, 1),
    (Data("noise", 30_000, 256, "f32"), 2000, 100),
    (Data("noise", 20_000, 500, "f32"), 1000, 10),
    (Data("noise", 200_000, 100, "f32"), 100, 10),
    (Data("noise", 10_000, 800, "f64"), 2000, 10),
    (Data("mnist", 8000, 784, "f32"), 2000, 10),
    (Data("mnist", 8000, 784, "f64"), 2000, 1),
    (Data("pendigits", 8000, 16, "f64"), 2992, 10),
]:
    add("knn", 2, neighbors.MANY_COLUMNS, neighbors.load, data, f"q{queries}-k{k}", queries=queries, k=k)

for data, queries, k in [
    (Data("noise", 50_000, 2, "f64"), 50_000, 10),
    (Data("noise", 2_000_000, 2, "f32"), 100_000, 1),
    (Data("blobs", 500_000, 3, "f64"), 100_000, 10),
    (Data("noise", 200_000, 3, "f32"), 10_000, 100),
    (Data("blobs", 200_000, 5, "f32"), 20_000, 10),
    (Data("noise", 100_000, 8, "f64"), 5000, 10),
    (Data("geonames", 200_000, 2, "f64"), 34_908, 10),
]:
    add("kdtree", 2, neighbors.FEW_COLUMNS, neighbors.load, data, f"q{queries}-k{k}", queries=queries, k=k)

for data, k in [
    (Data("noise", 20_000, 2, "f32"), 3),
    (Data("blobs", 20_000, 10, "f64"), 8),
    (Data("blobs", 2_000_000, 2, "f32"), 10),
    (Data("noise", 500_000, 8, "f64"), 3),
    (Data("blobs", 200_000, 16, "f64"), 50),
    (Data("noise", 100_000, 32, "f32"), 100),
    (Data("blobs", 30_000, 64, "f32"), 1000),
    (Data("noise", 50_000, 128, "f64"), 20),
    (Data("noise", 20_000, 800, "f32"), 50),
    (Data("mnist", 10_000, 784, "f32"), 100),
    (Data("mnist", 10_000, 784, "f64"), 10),
    (Data("pendigits", 10_992, 16, "f64"), 10),
    (Data("geonames", 234_908, 2, "f64"), 200),
]:
    add("kmeans", 2, kmeans.LLOYD, kmeans.load_started, data, f"k{k}", k=k)

# One iteration follows the seeding, because aoclda and intelex offer no public way to stop before it.
for data, k in [
    (Data("blobs", 20_000, 8, "f32"), 8),
    (Data("blobs", 500_000, 2, "f64"), 20),
    (Data("noise", 50_000, 32, "f32"), 100),
    (Data("blobs", 20_000, 16, "f64"), 500),
    (Data("mnist", 10_000, 784, "f32"), 20),
]:
    add("kmeans++", 2, kmeans.RANDOMISED, kmeans.load, data, f"k{k}", k=k, max_iter=1)

for data, classes, order in [
    (Data("few", 10_000, 10, "i64"), 2, "C"),
    (Data("dozens", 10_000, 500, "i64"), 5, "C"),
    (Data("few", 200_000, 50, "i64"), 3, "C"),
    (Data("few", 200_000, 50, "i64"), 3, "F"),
    (Data("thousands", 200_000, 20, "i64"), 10, "C"),
    (Data("dozens", 2_000_000, 10, "i64"), 2, "C"),
    (Data("few", 2_000_000, 20, "u8"), 2, "C"),
    (Data("hundreds", 100_000, 500, "u8"), 10, "C"),
    (Data("hundreds", 500_000, 30, "u8"), 3, "F"),
    (Data("mnist", 10_000, 784, "u8"), 10, "C"),
]:
    add("information", 8, information.GAIN, information.load, data, f"c{classes}-{order}", classes=classes, order=order)

# scikit-learn runs each row about seven times, so the long ones are narrow or shallow. No classes means regression.
for data, classes, options in [
    (Data("noise", 5000, 10, "f64"), 2, {}),
    (Data("noise", 5000, 100, "f32"), 3, {"criterion": "entropy", "max_depth": 8}),
    (Data("noise", 50_000, 10, "f32"), 2, {}),
    (Data("noise", 30_000, 10, "f64"), 10, {"criterion": "entropy"}),
    (Data("noise", 30_000, 10, "f64"), 3, {"weighted": True}),
    (Data("noise", 100_000, 20, "f64"), 2, {"max_depth": 3}),
    (Data("dozens", 100_000, 10, "f32"), 2, {"max_depth": 12}),
    (Data("noise", 1_000_000, 3, "f32"), 2, {"max_depth": 4}),
    (Data("noise", 5000, 20, "f32"), None, {}),
    (Data("noise", 50_000, 10, "f64"), None, {}),
    (Data("noise", 200_000, 5, "f32"), None, {"weighted": True, "max_depth": 8}),
    (Data("adult", 48_842, 14, "f64"), 2, {}),
    (Data("magic", 19_020, 10, "f64"), 2, {"criterion": "entropy"}),
    (Data("shuttle", 58_000, 9, "f32"), 7, {}),
    (Data("pendigits", 10_992, 16, "f64"), 10, {}),
    (Data("mnist", 5000, 784, "f32"), 10, {}),
    (Data("casp", 45_730, 9, "f64"), None, {}),
    (Data("california", 20_640, 9, "f64"), None, {}),
]:
    add("tree", 10, tree.FIT, tree.load, data, tree.tag(classes, options), classes=classes, **options)

for data, classes, queries, options in [
    (Data("noise", 20_000, 10, "f32"), 2, 500_000, {}),
    (Data("noise", 20_000, 20, "f64"), 5, 200_000, {"max_depth": 6}),
    (Data("noise", 20_000, 10, "f64"), None, 10_000, {}),
    (Data("adult", 48_842, 14, "f32"), 2, 50_000, {}),
    (Data("california", 20_640, 9, "f64"), None, 100_000, {}),
]:
    tag = f"{tree.tag(classes, options)}-q{queries}"
    add("treepredict", 2, tree.PREDICT, tree.load, data, tag, classes=classes, queries=queries, **options)

for name, data, form in [
    ("id3", Data("few", 20_000, 10, "f64"), "array"),
    ("id3", Data("dozens", 10_000, 20, "f64"), "frame"),
    ("id3", Data("mushroom", 8124, 22, "f64"), "frame"),
    ("id3", Data("adult", 48_842, 14, "f64"), "text"),
    ("c45", Data("noise", 10_000, 10, "f64"), "array"),
    ("c45", Data("few", 20_000, 10, "f64"), "frame"),
    ("c45", Data("mushroom", 8124, 22, "f64"), "frame"),
    ("c45", Data("adult", 10_000, 14, "f64"), "frame"),
]:
    add("multiway", 20, multiway.FIT, multiway.load, data, f"{name}-{form}", algorithm=name, form=form)

for path, data, params in [
    ("neighbors.KNeighborsClassifier", Data("blobs", 10_000, 4, "f64"), {}),
    ("neighbors.KNeighborsClassifier", Data("blobs", 2000, 32, "f32"), {}),
    ("neighbors.KNeighborsClassifier", Data("mnist", 9000, 784, "f64"), {}),
    ("neighbors.KNeighborsRegressor", Data("blobs", 10_000, 4, "f64"), {}),
    ("cluster.KMeans", Data("blobs", 2000, 16, "f64"), {"random_state": 0}),
    ("cluster.MiniBatchKMeans", Data("blobs", 2000, 16, "f32"), {"random_state": 0}),
]:
    add("onerow", 10, estimator.PREDICT, estimator.load, data, path.split(".")[1], estimator=path, queries=1, **params)

toy, randomised = Data("noise", 150, 4, "f64"), kmeans.RANDOMISED.against("sklearn")
for name in ("KNeighborsClassifier", "KNeighborsRegressor"):
    add("toy", 2, estimator.FIT, estimator.load, toy, name, estimator=f"neighbors.{name}", queries=50)
for name in ("KMeans", "MiniBatchKMeans"):
    add("toy", 2, randomised, kmeans.load, toy, name, estimator=name, k=3)
for name, classes in [("DecisionTreeClassifier", 3), ("DecisionTreeRegressor", None)]:
    data = Data("noise", 10_000, 10, "f64")
    add("onerow", 10, tree.PREDICT.against("sklearn"), tree.load, data, name, classes=classes, queries=1)
    add("toy", 2, tree.FIT.against("sklearn"), tree.load, toy, name, classes=classes)

# Paths with no target of their own must not be slower than what a user would otherwise call.
full, search = matrix.MATRIX.against("sklearn", "scipy"), neighbors.MANY_COLUMNS.against("sklearn")
lloyd = kmeans.LLOYD.against("sklearn")
other = partial(add, "other", 1)
for data in (Data("sms", 4000, 8000, "f64"), Data("sparse", 4000, 2000, "f32")):
    other(full, matrix.load, data, "cosine", metric="cosine", others=1500)
    other(search, neighbors.load, data, "knn", metric="cosine", queries=1500, k=10)
    other(lloyd, kmeans.load_started, data, "kmeans", k=20)
other(full, matrix.load, Data("noise", 1000, 16, "f64"), "minkowski", metric="minkowski", others=1000, p=3)
other(full, matrix.load, Data("bits", 2000, 64, "f64"), "hamming", metric="hamming", others=2000)
other(matrix.CONDENSED, matrix.load, Data("noise", 4000, 32, "f64"), "pdist", metric="euclidean")
other(search, neighbors.load, Data("globe", 100_000, 2, "f64"), "haversine", metric="haversine", queries=5000, k=10)
other(neighbors.RADIUS, neighbors.load, Data("noise", 100_000, 3, "f64"), "radius", queries=10_000, k=30)
other(neighbors.RADIUS, neighbors.load, Data("blobs", 20_000, 32, "f32"), "radius", queries=2000, k=30)
other(neighbors.ARGMIN, neighbors.load, Data("noise", 1000, 32, "f32"), "argmin_min", queries=50_000, k=1)
other(
    randomised,
    kmeans.load_started,
    Data("blobs", 100_000, 16, "f64"),
    "minibatch",
    estimator="MiniBatchKMeans",
    k=50,
    max_iter=3,
    max_no_improvement=None,
)
other(
    estimator.PREDICT,
    estimator.load,
    Data("blobs", 20_000, 20, "f64"),
    "frame",
    estimator="neighbors.KNeighborsClassifier",
    queries=2000,
    frame=True,
)
for function, data in [
    ("mutual_info_classif", Data("noise", 10_000, 10, "f64")),
    ("mutual_info_classif", Data("sparse", 5000, 300, "f64")),
    ("mutual_info_regression", Data("noise", 5000, 10, "f64")),
    ("r_regression", Data("noise", 100_000, 100, "f64")),
]:
    other(information.SCORES, information.load_scores, data, function, function=function)
for classes, options in [
    (None, {"criterion": "absolute_error", "max_depth": 8}),
    (None, {"criterion": "poisson"}),
    (2, {"max_leaf_nodes": 100}),
    (2, {"max_features": "sqrt"}),
    (2, {"ccp_alpha": 0.001}),
]:
    data = Data("noise", 10_000, 16, "f64")
    other(tree.FIT.against("sklearn"), tree.load, data, tree.tag(classes, options), classes=classes, **options)


def add_ensemble(
    family: str, target: float, task: Task, name: str, data: Data, classes: int | None, **args: Any
) -> None:
    tag = f"{name}-{tree.tag(classes, args)}"
    add(family, target, task, ensemble.load, data, tag, **args, classes=classes, name=name)


# Public data keeps its last rows for the score. Long tables have few members, for the peers' sake.
adult, magic = Data("adult", 44_000, 14, "f64"), Data("magic", 15_000, 10, "f64")
shuttle, mnist = Data("shuttle", 54_000, 9, "f32"), Data("mnist", 6000, 784, "f32")
california, casp = Data("california", 16_000, 9, "f64"), Data("casp", 41_000, 9, "f64")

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


def add_svm(family: str, target: float, task: Task, data: Data, classes: int | None, **args: Any) -> None:
    name = "LinearSVC" if args.get("linear") else "SVC" if classes else "SVR"
    shown = {key: value for key, value in args.items() if key not in ("linear", "random_state")}
    add(family, target, task, svm.load, data, f"{name}-{tree.tag(classes, shown)}", classes=classes, **args)


# A quarter as many rows again are held out. The long rows leave out scikit-learn, which would take most of the race.
pendigits, sms = Data("pendigits", 8700, 16, "f64"), Data("sms", 4400, 8000, "f64")
for task, data, classes, options in [
    (svm.MACHINE, Data("noise", 2000, 20, "f64"), 2, {}),
    (svm.MACHINE, Data("blobs", 10_000, 16, "f32"), 26, {}),
    (svm.LONG_MACHINE, Data("blobs", 60_000, 30, "f32"), 2, {}),
    (svm.MACHINE, magic, 2, {}),
    (svm.MACHINE, Data("magic", 8000, 10, "f32"), 2, {"C": 100}),
    (svm.MACHINE, Data("magic", 8000, 10, "f64"), 2, {"kernel": "linear"}),
    (svm.MACHINE, shuttle, 7, {}),
    (svm.MACHINE, pendigits, 10, {}),
    (svm.MACHINE, Data("pendigits", 8700, 16, "f32"), 10, {"kernel": "poly"}),
    (svm.MACHINE, Data("mnist", 2000, 784, "f64"), 10, {}),
    (svm.LONG_MACHINE, Data("mnist", 8000, 784, "f32"), 10, {}),
    (svm.LONG_MACHINE, adult, 2, {}),
    (svm.MACHINE, Data("casp", 12_000, 9, "f64"), None, {}),
]:
    add_svm("svm", 3, task, data, classes, **options)

for data, classes, options in [
    (Data("noise", 500_000, 20, "f64"), 2, {}),
    (Data("blobs", 50_000, 50, "f32"), 10, {}),
    (Data("mnist", 4000, 784, "f64"), 10, {"C": 0.1}),
    (sms, 2, {}),
    (Data("sparse", 100_000, 4000, "f64"), 2, {}),
    (Data("sparse", 20_000, 4000, "f64"), 4, {"loss": "hinge"}),
    (magic, 2, {"loss": "hinge", "max_iter": 100_000}),
    (sms, 2, {"penalty": "l1"}),
]:
    add_svm("linearsvc", 2, svm.LINEAR, data, classes, linear=True, **options)

for classes, options in [(3, {}), (None, {}), (3, {"linear": True})]:
    add_svm("onerow", 10, svm.ONE_ROW, Data("noise", 1000, 10, "f64"), classes, queries=1, **options)
    add_svm("toy", 2, svm.TOY, toy, classes, **options)

add_svm("other", 1, svm.PREDICT, pendigits, 10, queries=30_000)
add_svm("other", 1, svm.PREDICT, Data("magic", 5000, 10, "f32"), 2, queries=20_000)
add_svm("other", 1, svm.PROBABILITY, pendigits, 10, probability=True, random_state=0)
add_svm("other", 1, svm.MACHINE.against("sklearnex", "sklearn"), sms, 2)
for name, data, others in [
    ("linear_kernel", Data("noise", 3000, 64, "f32"), 3000),
    ("polynomial_kernel", Data("noise", 3000, 64, "f64"), 2000),
    ("sigmoid_kernel", Data("noise", 3000, 16, "f32"), 3000),
    ("rbf_kernel", Data("noise", 4000, 16, "f64"), 0),
    ("rbf_kernel", Data("noise", 2000, 500, "f32"), 2000),
]:
    other(svm.KERNEL, svm.load_kernel, data, name, name=name, others=others)


def add_baskets(
    family: str, target: float, task: Task, load: Callable[..., Case], data: Baskets, support: float, **args: Any
) -> None:
    details = [value if isinstance(value, str) else f"{key}_{value}" for key, value in args.items()]
    add(
        family, target, task, load, data, "-".join([f"s{support}", *details]).replace(".", "_"), support=support, **args
    )


mushroom, connect = Baskets("mushroom", 8124, 119), Baskets("connect", 67_557, 129)
quest, webview = Baskets("quest", 100_000, 870), Baskets("webview", 77_512, 3340)
groceries, survey = Baskets("groceries", 9835, 169), Baskets("survey", 50_000, 96)

for data, support, options in [
    (mushroom, 0.2, {}),
    (mushroom, 0.05, {}),
    (connect, 0.9, {}),
    (connect, 0.8, {}),
    (connect, 0.7, {}),
    (survey, 0.11, {}),
    (quest, 0.005, {}),
    (quest, 0.0002, {}),
    (webview, 0.0004, {}),
    (groceries, 0.001, {}),
    (connect, 0.4, {"kind": "closed"}),
    (quest, 0.0002, {"kind": "maximal"}),
]:
    add_baskets("itemsets", 3, itemsets.MINE, itemsets.load, data, support, **options)
# Here, and for the single consequents of connect, rusket asks for more than 8 GB.
add_baskets("itemsets", 3, itemsets.MINE.against("fim"), itemsets.load, Baskets("zipf", 1_000_000, 40_000), 0.00005)
add_baskets("rules", 3, itemsets.RULES.against("fim"), itemsets.load_rules, connect, 0.85, confidence=0.9, single=True)

for data, support, options in [
    (connect, 0.93, {"confidence": 0.99}),
    (webview, 0.001, {"confidence": 0.5, "single": True}),
    (groceries, 0.001, {"confidence": 0.2}),
    (quest, 0.002, {"confidence": 0.8}),
]:
    add_baskets("rules", 3, itemsets.RULES, itemsets.load_rules, data, support, **options)

for function, data, support in [
    ("apriori", connect, 0.91),
    ("apriori", quest, 0.02),
    ("fpgrowth", connect, 0.8),
    ("fpgrowth", webview, 0.003),
    ("fpmax", quest, 0.01),
]:
    add_baskets("wrappers", 50, itemsets.FRAME_MINE, itemsets.load_frame, data, support, function=function)
for data, support, confidence in [(quest, 0.002, 0.8), (connect, 0.92, 0.99)]:
    add_baskets("wrappers", 50, itemsets.FRAME_RULES, itemsets.load_itemset_frame, data, support, confidence=confidence)
