"""Support vector machines and kernel matrices."""

from typing import Any

from asv_bench.datasets import Data
from asv_bench.table.rows import add, adult, magic, other, shuttle, toy
from asv_bench.tasks import (
    svm,
    tree,
)
from asv_bench.workload import Task


def add_svm(family: str, target: float, task: Task, data: Data, classes: int | None, **args: Any) -> None:
    name = "LinearSVC" if args.get("linear") else "SVC" if classes else "SVR"
    shown = {key: value for key, value in args.items() if key not in ("linear", "random_state")}
    add(family, target, task, svm.load, data, f"{name}-{tree.tag(classes, shown)}", classes=classes, **args)


# A quarter as many rows again are held out. The long rows leave out scikit-learn, which would take most of the race.
pendigits, sms = Data("pendigits", 8700, 16, "f64"), Data("sms", 4400, 8000, "f64")
for task, data, classes, options in [
    (svm.MACHINE, Data("noise", 2000, 20, "f64"), 2, {}),
    (svm.MACHINE, Data("noise", 2000, 20, "f32"), 2, {}),
    (svm.MACHINE, Data("magic", 2000, 10, "f32"), 2, {}),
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
