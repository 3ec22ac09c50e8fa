"""Stored models. `stored/format-N` holds a pickle of each sample, written once by running this file, never again.

`stored/answers` has what each of `RECORDED` answered then, since a new fit could differ by more than rounding.
"""

import copy
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, clone

import fastml
from fastml import cluster, decomposition, ensemble, linear_model, naive_bayes, neural_network
from fastml._estimator import FORMAT
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.feature_selection import GeneticSelector
from fastml.mixture import GaussianMixture
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, LVQClassifier, NearestNeighbors
from fastml.svm import SVC, SVR, LinearSVC
from fastml.tree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    ID3Classifier,
)

STORED = Path(__file__).parent / "stored"
X = (np.arange(120).reshape(40, 3) ** 2 % 101).astype(np.float64)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
RAW = FRAME.assign(
    a=FRAME.a.where(FRAME.a > 10),
    b=[None if b < 10 else "xyzw"[int(b) % 4] for b in FRAME.b],
    c=pd.to_datetime(FRAME.c, unit="D"),
    d=FRAME.c > 50,
)
LABELS = np.array(["ash", "elm", "oak"], object)[(X[:, 0] // 40 + X[:, 1] % 4 // 2).astype(int) % 3]
SAMPLES = {
    "NearestNeighbors": (NearestNeighbors(p=3), X, None),
    "NearestNeighbors-sparse": (NearestNeighbors(metric="cosine"), csr_array(X), None),
    "KNeighborsClassifier": (KNeighborsClassifier(3), FRAME, np.array(["x", "y", "z", "y"] * 10, object)),
    "KNeighborsRegressor": (KNeighborsRegressor(weights="distance"), X.astype(np.float32), X[:, :2]),
    "KMeans": (KMeans(4, random_state=0), FRAME, None),
    "MiniBatchKMeans": (MiniBatchKMeans(4, random_state=0, reassignment_ratio=0.9), X, None),
    "DecisionTreeClassifier": (DecisionTreeClassifier(max_depth=4), RAW, LABELS),
    "DecisionTreeRegressor": (DecisionTreeRegressor(min_samples_leaf=3), X.astype(np.float32), X[:, :2]),
    "ID3Classifier": (ID3Classifier(), RAW[["b", "d"]], LABELS),
    "C45Classifier": (C45Classifier(), RAW, LABELS),
    "ExtraTreeClassifier": (ExtraTreeClassifier(max_depth=3, random_state=0), RAW, LABELS),
    "ExtraTreeRegressor": (ExtraTreeRegressor(max_depth=3, random_state=0), X, X[:, 0]),
    "SVC": (SVC(probability=True, random_state=0), FRAME, LABELS),
    "SVC-linear": (SVC(kernel="linear"), X, LABELS == "ash"),
    "SVR": (SVR(kernel="poly", degree=2), X.astype(np.float32), X[:, 0]),
    "LinearSVC": (LinearSVC(), FRAME, LABELS),
    "GeneticSelector": (GeneticSelector(DecisionTreeClassifier(max_depth=2), cv=2, random_state=0), FRAME, LABELS),
}
CLUSTERINGS = {
    "DBSCAN": (cluster.DBSCAN(25, min_samples=3), FRAME, None),
    "OPTICS": (cluster.OPTICS(min_samples=3), X, None),
    "DENCLUE": (cluster.DENCLUE(12), X, None),
    "AgglomerativeClustering": (cluster.AgglomerativeClustering(3), FRAME, None),
    "DivisiveClustering": (cluster.DivisiveClustering(3, metric="gower"), RAW, None),
    "KMedoids": (cluster.KMedoids(3, random_state=0), X, None),
    "KMedoids-gower": (cluster.KMedoids(3, metric="gower", random_state=0), RAW[["a", "b", "d"]], None),
    "GaussianMixture": (GaussianMixture(2, random_state=0), FRAME, None),
    "LVQClassifier": (LVQClassifier(2, random_state=0), FRAME, LABELS),
}
STOPS = {"hidden_layer_sizes": (4, 3), "tol": np.inf, "n_iter_no_change": 2, "random_state": 0}
SUMS = {
    "LinearRegression": (linear_model.LinearRegression(), FRAME, X[::-1, 0] % 7),
    "LinearRegression-collinear": (linear_model.LinearRegression(), X[:, [0, 1, 1]], X[:, 2]),
    "Ridge": (linear_model.Ridge([1, 900]), X[:, :2], X[:, 1:] % 7),
    "LogisticRegression": (linear_model.LogisticRegression(C=0.01), FRAME, LABELS),
    "PCA": (decomposition.PCA(2, whiten=True), FRAME, None),
    **{name: (getattr(naive_bayes, name)(), RAW if "Mixed" in name else X % 5, LABELS) for name in naive_bayes.__all__},
    "MLPClassifier": (neural_network.MLPClassifier(**STOPS), FRAME / 100, LABELS),
    "MLPRegressor": (neural_network.MLPRegressor(solver="sgd", **STOPS), X / 100, X[:, 0] / 100),
}
SAMPLES |= CLUSTERINGS | SUMS
FEW = {"n_estimators": 3, "max_iter": 3, "max_depth": 3, "min_samples_leaf": 3, "random_state": 0}
for name in ensemble.__all__:
    model = getattr(ensemble, name)()
    model.set_params(**({} if "LP" in name else {key: FEW[key] for key in FEW.keys() & model.get_params()}))
    SAMPLES[name] = model, RAW, LABELS if "Classifier" in name else X[:, 0]
RECORDED = [*ensemble.__all__, *CLUSTERINGS, *SUMS, "GeneticSelector", *(name for name in SAMPLES if "SV" in name)]
each_sample = pytest.mark.parametrize("name", SAMPLES)


def fitted(name):
    model, rows, y = SAMPLES[name]
    return getattr(clone(model), "partial_fit" if name == "MiniBatchKMeans" else "fit")(rows, y)


def classes_in(model):
    """Its own, and that of an estimator that it was given."""
    return [type(each) for each in (model, *model.get_params().values()) if isinstance(each, BaseEstimator)]


def later_answers(model, queries):
    """What needs the private state."""
    if hasattr(model, "summary"):
        return {"summary": model.summary().std_error}
    if hasattr(model, "transform"):
        return {"transform": model.transform(queries)}
    if not hasattr(model, "partial_fit"):
        return {}
    trained = copy.deepcopy(model).partial_fit(queries, SAMPLES[type(model).__name__][2][::-1])
    return {"trained": getattr(trained, "predict_proba", trained.predict)(queries)}


def answers(model, queries):
    """As arrays of numbers or text."""
    methods = [name for name in ("predict", "predict_proba", "decision_function", "apply") if hasattr(model, name)]
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_") and hasattr(model, name)]
    found = {name: getattr(model, name)(queries) for name in methods} | {name: getattr(model, name) for name in names}
    if type(model).__name__ in (*SUMS, "GeneticSelector"):
        found |= later_answers(model, queries)
        for name in {"coefs_", "intercepts_", "category_count_", "feature_log_prob_"} & found.keys():
            found[name] = np.concatenate(found[name], axis=None)
        if "categories_" in found:
            found["categories_"] = [each.tolist() for each in found["categories_"]]
    if "estimators_" in found:
        found["estimators_"] = [fastml.tree.export_rules(member) for member in np.ravel(found["estimators_"])]
    arrays = {name: np.array(repr(value) if name == "categories_" else value) for name, value in found.items()}
    return {name: array.astype(str) if array.dtype == object else array for name, array in arrays.items()}


def behaviour(model, name):
    """Everything that the model answers, also after more training."""
    if name in RECORDED:
        return answers(model, SAMPLES[name][1])
    queries = SAMPLES[name][1]
    is_tree = hasattr(model, "tree_")
    queries = queries if is_tree else queries * 1.5
    if hasattr(model, "partial_fit"):
        model.partial_fit(queries)
    methods = [getattr(model, method, None) for method in ("predict", "predict_proba", "transform", "kneighbors")]
    attributes = {key: value for key, value in vars(model).items() if key.endswith("_") and key != "tree_"}
    if is_tree:
        attributes |= {"rules": fastml.tree.export_rules(model), "importances": model.feature_importances_}
    return attributes | {method.__name__: method(queries) for method in methods if method} | model.get_params()


def assert_alike(model, name, expected=None):
    actual, expected = behaviour(model, name), expected or behaviour(fitted(name), name)
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        if np.asarray(value).dtype.kind == "f":  # another CPU may round a sum of three terms differently
            cancelled = (
                1e-12 * np.abs(np.nan_to_num(value)).max(initial=0)
                if "SV" in name or "Gauss" in name or name in SUMS
                else 0
            )  # sums of both signs
            assert_allclose(actual[key], value, rtol=1e-14, atol=cancelled, err_msg=key)
        else:
            assert_array_equal(actual[key], value, err_msg=key)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.pickle")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_model_of_any_format_opens_whole(path):
    recorded = STORED / "answers" / f"{path.parent.name}-{path.stem}.npz"
    assert_alike(pickle.loads(path.read_bytes()), path.stem, path.stem in RECORDED and dict(np.load(recorded)))


def test_every_estimator_has_a_sample_in_the_current_format():
    modules = [getattr(fastml, name) for name in fastml.__all__ if name != "thread_limit"]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    estimators = {cls.__name__ for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    assert estimators <= set(SAMPLES) == {path.stem for path in (STORED / f"format-{FORMAT}").iterdir()}


@each_sample
def test_the_state_has_not_changed_without_a_new_format(name):
    stored = pickle.loads((STORED / f"format-{FORMAT}" / f"{name}.pickle").read_bytes())
    assert stored.__getstate__().keys() == fitted(name).__getstate__().keys()


@each_sample
def test_only_the_public_class_and_numpy_are_named(name):
    model = fitted(name)
    names = [argument for code, argument, _ in pickletools.genops(pickle.dumps(model, 3)) if code.name == "GLOBAL"]
    public = [f"fastml.{cls.__module__.split('.')[1]} {cls.__name__}" for cls in classes_in(model)]
    assert [name for name in names if not name.startswith("numpy")] == public


@each_sample
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_joblib(name, mmap_mode, tmp_path):
    joblib.dump(fitted(name), tmp_path / "model")
    assert_alike(joblib.load(tmp_path / "model", mmap_mode=mmap_mode), name)


@each_sample
def test_skops(name):
    classes = classes_in(SAMPLES[name][0])
    assert_alike(skops.io.loads(skops.io.dumps(fitted(name)), trusted=classes), name)


def test_a_later_format_is_refused_by_name():
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*Upgrade"):
        KMeans().__setstate__(fitted("KMeans").__getstate__() | {"_fastml_format": FORMAT + 1})


if __name__ == "__main__":
    (folder := STORED / f"format-{FORMAT}").mkdir(parents=True, exist_ok=True)
    for name in SAMPLES:
        if not (path := folder / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps(model := fitted(name), 5))
            if name in RECORDED:
                np.savez_compressed(
                    STORED / "answers" / f"{folder.name}-{name}.npz", **answers(model, SAMPLES[name][1])
                )
