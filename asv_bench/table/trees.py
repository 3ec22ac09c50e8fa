"""Information, feature scores and single trees."""

from asv_bench.datasets import Data
from asv_bench.table.rows import add, other, toy
from asv_bench.tasks import (
    information,
    multiway,
    tree,
)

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

for name, classes in [("DecisionTreeClassifier", 3), ("DecisionTreeRegressor", None)]:
    data = Data("noise", 10_000, 10, "f64")
    add("onerow", 10, tree.PREDICT.against("sklearn"), tree.load, data, name, classes=classes, queries=1)
    add("toy", 2, tree.FIT.against("sklearn"), tree.load, toy, name, classes=classes)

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
