"""Naive Bayes, neural networks, and the scores of predictions."""

from typing import Any

from asv_bench.datasets import Data
from asv_bench.table.rows import add, adult, casp, magic, mnist, toy
from asv_bench.tasks import bayes, network, scores
from asv_bench.workload import Task


def add_bayes(family: str, target: float, task: Task, data: Data, name: str, classes: int, **args: Any) -> None:
    chunks = f"-chunks{args['chunk']}" if "chunk" in args else ""
    add(family, target, task, bayes.load, data, f"{name}-c{classes}{chunks}", name=name, classes=classes, **args)


def add_network(
    family: str, target: float, task: Task, data: Data, classes: int | None, widths: tuple[int, ...], **args: Any
) -> None:
    name = f"MLPClassifier-c{classes}" if classes else "MLPRegressor"
    use = "predict" if task is network.PREDICT else "chunks" if task is network.CHUNKS else args.get("solver", "adam")
    tag = "-".join([name, "x".join(map(str, widths)), args.get("activation", "relu"), use])
    add(family, target, task, network.load, data, tag, classes=classes, widths=widths, **args)


def add_score(family: str, target: float, data: Data, name: str, **args: Any) -> None:
    tag = "-".join([name, *(key if value is True else value for key, value in args.items())])
    add(family, target, scores.SCORE, scores.load, data, tag, name=name, **args)


sms = Data("sms", 5574, 8000, "f64")
for data, name, classes in [
    (Data("noise", 10_000, 20, "f64"), "GaussianNB", 3),
    (Data("noise", 5_000_000, 8, "f32"), "GaussianNB", 2),
    (Data("blobs", 100_000, 100, "f64"), "GaussianNB", 10),
    (Data("dozens", 500_000, 50, "f64"), "MultinomialNB", 5),
    (Data("sparse", 200_000, 5000, "f64"), "MultinomialNB", 20),
    (sms, "MultinomialNB", 2),
    (Data("mnist", 10_000, 784, "f32"), "BernoulliNB", 10),
    (Data("sparse", 100_000, 5000, "f32"), "BernoulliNB", 2),
    (Data("few", 1_000_000, 20, "i64"), "CategoricalNB", 3),
    (Data("mushroom", 8124, 22, "i64"), "CategoricalNB", 2),
    (adult, "MixedNB", 2),
    (Data("dozens", 300_000, 10, "f64"), "MixedNB", 4),
]:
    add_bayes("bayes", 8, bayes.FIT_AND_PREDICT, data, name, classes)

for data, classes, widths, options in [
    (Data("noise", 5000, 20, "f64"), 2, (100,), {"epochs": 20}),
    (Data("noise", 200_000, 10, "f32"), 3, (32,), {"epochs": 3}),
    (Data("noise", 20_000, 64, "f32"), 10, (256, 256), {"epochs": 2}),
    (Data("noise", 20_000, 64, "f64"), None, (256, 128), {"epochs": 2}),
    (Data("noise", 50_000, 16, "f32"), None, (64, 64), {"epochs": 4, "solver": "sgd", "activation": "tanh"}),
    (Data("noise", 20_000, 20, "f64"), 5, (50,), {"epochs": 15, "solver": "lbfgs", "activation": "tanh"}),
    (mnist, 10, (128,), {"epochs": 5}),
    (magic, 2, (100,), {"epochs": 10, "solver": "sgd", "activation": "logistic"}),
    (casp, None, (64, 32, 16), {"epochs": 5}),
    (Data("pendigits", 10_992, 16, "f32"), 10, (100,), {"epochs": 15, "solver": "lbfgs"}),
]:
    add_network("mlp", 4, network.FIT, data, classes, widths, **options)

for data, name, options in [
    (Data("labels", 1000, 2, "i64"), "f1_score", {}),
    (Data("labels", 10_000_000, 2, "i64"), "accuracy_score", {}),
    (Data("labels", 5_000_000, 10, "i64"), "confusion_matrix", {}),
    (Data("labels", 1_000_000, 100, "i64"), "precision_recall_fscore_support", {"weighted": True}),
    (Data("labels", 300_000, 10, "str"), "f1_score", {"average": "macro"}),
    (Data("labels", 100_000, 5, "str"), "confusion_matrix", {"objects": True, "weighted": True}),
    (Data("labels", 20_000, 20, "str"), "classification_report", {}),
    (Data("labels", 1000, 2, "f64"), "roc_curve", {}),
    (Data("labels", 3_000_000, 2, "f32"), "roc_auc_score", {}),
    (Data("labels", 100_000, 10, "f64"), "roc_auc_score", {"multi_class": "ovr"}),
    (Data("labels", 500_000, 2, "f64"), "average_precision_score", {"weighted": True}),
    (Data("labels", 1_000_000, 10, "f64"), "log_loss", {}),
]:
    add_score("scores", 10, data, name, **options)

for name, source in [
    ("GaussianNB", "noise"),
    ("MultinomialNB", "dozens"),
    ("BernoulliNB", "bits"),
    ("CategoricalNB", "few"),
    ("MixedNB", "few"),
]:
    add_bayes("onerow", 10, bayes.PREDICT, Data(source, 1000, 10, "f64"), name, 3, queries=1)
    add_bayes("toy", 2, bayes.FIT, Data(source, 150, 4, "f64"), name, 3)
for classes in (3, None):
    add_network("onerow", 10, network.PREDICT, Data("noise", 1000, 10, "f64"), classes, (100,), epochs=5, queries=1)
    add_network("toy", 2, network.FIT, toy, classes, (100,), epochs=200)

add_bayes("other", 1, bayes.CHUNKS, Data("noise", 200_000, 20, "f64"), "GaussianNB", 3, chunk=1000)
add_bayes("other", 1, bayes.CHUNKS, Data("sparse", 50_000, 5000, "f64"), "MultinomialNB", 4, chunk=500)
add_network("other", 1, network.CHUNKS, Data("noise", 40_000, 20, "f64"), 3, (100,), epochs=1)
add_network("other", 1, network.PREDICT, Data("noise", 2000, 64, "f32"), 10, (256, 256), epochs=2, queries=100_000)
add_network("other", 1, network.PREDICT, Data("noise", 2000, 10, "f64"), None, (100,), epochs=2, queries=300_000)
add_network("other", 1, network.FIT, sms, 2, (32,), epochs=3)
add_score("other", 1, Data("numbers", 10_000_000, 1, "f64"), "mean_squared_error")
add_score("other", 1, Data("numbers", 1000, 1, "f32"), "mean_absolute_error")
add_score("other", 1, Data("numbers", 1_000_000, 4, "f64"), "r2_score", weighted=True)
