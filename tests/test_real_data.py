"""The main jobs on public data sets. Set FASTML_DATA to the folder that holds `tables/` and `clusters/`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ensembles import kind_of
from machines import assert_optimal, each_linear_form, linear_objectives
from numpy.testing import assert_array_equal
from processes import run_python
from sklearn import ensemble as peer_ensemble
from sklearn import svm as peer_svm
from sklearn import tree as peer
from sklearn.feature_extraction.text import TfidfVectorizer
from strategies import (
    EPS,
    assert_distances,
    assert_labelled,
    assert_neighbors,
    assert_same_lists,
    assert_within,
    each_dtype,
    mean_bound,
)
from tables import assert_same_binary_tree, assert_same_multiway_tree, assert_same_shape, sum_bound

from fastml import ensemble, reference, svm
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.information import information_gain
from fastml.metrics import pairwise_distances
from fastml.neighbors import KNeighborsClassifier, NearestNeighbors
from fastml.tree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier


@pytest.fixture(scope="module", params=["mnist_test_10k", "pendigits"])
def digits(request, data_folder):
    table = np.loadtxt(data_folder / "tables" / f"{request.param}.csv.gz", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1].astype(int)


@pytest.fixture(scope="module")
def cities(data_folder):
    return np.loadtxt(data_folder / "clusters" / "geonames_cities500.csv.gz", delimiter=",", skiprows=1, usecols=(0, 1))


@each_dtype
def test_classifying_digits(digits, dtype):
    X, y = digits[0].astype(dtype), digits[1]
    train, labels, queries = X[:8000], y[:8000], X[8000:]
    model = KNeighborsClassifier().fit(train, labels)
    assert_array_equal(model.kneighbors(queries)[1][::40], reference.kneighbors(train, queries[::40])[1])
    expected = reference.knn_probabilities(train, labels, queries[::40])
    assert_within(model.predict_proba(queries)[::40], expected, 5 * np.finfo(dtype).eps)
    assert model.score(queries, y[8000:]) > 0.93


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_distances_and_neighbors_of_scaled_digits(digits, metric, dtype):
    X = (digits[0] / 255).astype(dtype)
    train, queries = X[:3000], X[-500:]
    expected = reference.pairwise_distances(queries[::20], train, metric)
    assert_distances(pairwise_distances(queries, train, metric)[::20], expected, metric, X.shape[1], dtype)
    distances, indices = NearestNeighbors(n_neighbors=10, metric=metric).fit(train).kneighbors(queries)
    assert_neighbors((distances[::20], indices[::20]), train, queries[::20], 10, metric)


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_nearest_cities(cities, metric, dtype):
    X = np.radians(cities).astype(dtype)
    distances, indices = NearestNeighbors(n_neighbors=10, metric=metric).fit(X).kneighbors(X[::50])
    assert_neighbors((distances[::100], indices[::100]), X, X[::5000], 10, metric)


def test_cities_within_30_km(cities):
    X, radius = np.radians(cities), 30 / 6371
    indices = NearestNeighbors(radius=radius, metric="haversine").fit(X).radius_neighbors(X[::5000])[1]
    assert_same_lists(indices, reference.radius_neighbors(X, X[::5000], radius, "haversine")[1])


def check_kmeans(X, k):
    """Check the eighth iteration, by when bounds spare most of the distances, and the end of the run."""
    before, after = (KMeans(k, max_iter=steps, tol=0, random_state=0).fit(X) for steps in (7, 8))
    assert_within(
        after.cluster_centers_, reference.kmeans(X, before.cluster_centers_, max_iter=1).centers, mean_bound(X, 8)
    )
    model = KMeans(k, random_state=0).fit(X)
    assert_labelled(model, X)
    assert model.inertia_ <= before.inertia_ * (1 + X.size * EPS)


@each_dtype
def test_clustering_digits(digits, dtype):
    X = digits[0].astype(dtype)
    check_kmeans(X, 10)
    assert_labelled(MiniBatchKMeans(10, random_state=0).fit(X), X)


@each_dtype
def test_clustering_cities(cities, dtype):
    check_kmeans(cities.astype(dtype), 50)


def read_table(data_folder, name):
    """The frame and its target; then the reference's form of the frame, and its columns of categories."""
    frame = pd.read_csv(data_folder / "tables" / f"{name}.csv.gz", na_values="?")
    y = frame.pop(frame.columns[-1])
    categorical = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "if"]
    X = frame.apply(lambda column: column if column.dtype.kind in "if" else column.rank(method="dense") - 1)
    return frame, y, X.to_numpy(np.float64), categorical


@pytest.mark.parametrize(
    ("name", "criterion"), [("adult", "gini"), ("mushroom", "entropy"), ("california_housing", "squared_error")]
)
def test_cart_on_a_raw_table(data_folder, name, criterion):
    frame, y, X, categorical = read_table(data_folder, name)
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    expected = reference.cart(X, y.to_numpy(), criterion, categorical=categorical, max_depth=7)
    assert_same_binary_tree(kind(criterion=criterion, max_depth=7).fit(frame, y).tree_, expected, y, criterion)


@pytest.mark.parametrize("name", ["magic", "pendigits"])
def test_a_shallow_tree_is_scikit_learns(data_folder, name):
    frame, y, _, _ = read_table(data_folder, name)
    frame = frame.astype(np.float32)
    ours, theirs = (kind(max_depth=3).fit(frame, y) for kind in (DecisionTreeClassifier, peer.DecisionTreeClassifier))
    assert_same_shape(ours.tree_, theirs.tree_)
    assert_array_equal(ours.apply(frame), theirs.apply(frame))


@pytest.mark.parametrize("name", ["adult", "mushroom"])
def test_id3_c45_and_information_gain_on_a_raw_table(data_folder, name):
    frame, y, X, categorical = read_table(data_folder, name)
    n, labels = len(y), y.to_numpy()
    assert_within(information_gain(frame, y), reference.information_gain(X, labels), sum_bound(n) * np.log2(n))
    expected = reference.c45(X, labels, categorical=categorical, max_depth=4)
    assert_same_multiway_tree(C45Classifier(max_depth=4).fit(frame, y).tree_, expected, n)
    model = ID3Classifier(max_depth=3).fit(frame.iloc[:, categorical], y)
    assert_same_multiway_tree(model.tree_, reference.id3(X[:, categorical], labels, max_depth=3), n)


def test_the_example_on_raw_tables(data_folder):
    output = run_python(None, Path(__file__).parent.parent / "examples" / "raw_tables.py", data_folder)
    assert "IF odor" in output


@pytest.mark.parametrize("name", ["adult", "magic", "shuttle", "california_housing", "casp"])
@pytest.mark.parametrize(
    ("family", "params"),
    [
        ("RandomForest", {"n_estimators": 20, "max_features": "sqrt"}),
        ("ExtraTrees", {"n_estimators": 20, "max_features": "sqrt"}),
        ("Bagging", {"n_estimators": 10}),
        ("AdaBoost", {"n_estimators": 15, "learning_rate": 0.5}),
        ("GradientBoosting", {"n_estimators": 10, "learning_rate": 0.3}),
        ("HistGradientBoosting", {"max_iter": 20, "l2_regularization": 1.0}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ensembles_are_level_with_scikit_learns(data_folder, name, family, params):
    frame, y, X, _ = read_table(data_folder, name)
    y, by_class = y.to_numpy(), y.dtype.kind != "f"
    train, test = np.split(np.random.default_rng(0).permutation(len(y))[:10_000], [6000])
    losses = []
    for module, table in [(ensemble, frame.iloc), (peer_ensemble, np.nan_to_num(X, nan=-1))]:
        model = kind_of(module, family, by_class)(random_state=0, **params).fit(table[train], y[train])
        found = model.predict(table[test])
        losses.append(1.0 * (found != y[test]) if by_class else np.square(found - y[test]))
    # Four standard errors of the paired difference, for the rows; and a twentieth of the loss, for the seed.
    excess = losses[0] - losses[1]
    assert excess.mean() <= 4 * excess.std() / np.sqrt(len(test)) + 0.05 * losses[1].mean()


def test_the_example_on_ensembles(data_folder):
    output = run_python(None, Path(__file__).parent.parent / "examples" / "ensembles.py", data_folder)
    assert "stacking" in output
    assert "SHAP" in output


@pytest.mark.parametrize("name", ["magic", "shuttle", "pendigits", "mnist_test_10k", "adult", "casp"])
def test_kernel_machines_are_level_with_libsvm(data_folder, name):
    _, y, X, _ = read_table(data_folder, name)
    wide, by_class = name.startswith("mnist"), y.dtype.kind != "f"
    rows = np.random.default_rng(0).permutation(len(y))[: 1200 if wide else 4000]
    X, y = np.nan_to_num(X[rows], nan=-1), y.to_numpy()[rows]
    X = X / 255 if wide else (X - X.mean(axis=0)) / X.std(axis=0)
    (X, queries), (y, truth) = (np.split(array, [3 * len(rows) // 4]) for array in (X, y))
    kinds = (svm.SVC, peer_svm.SVC) if by_class else (svm.SVR, peer_svm.SVR)
    models = [kind(gamma=1 / (X.shape[1] * X.var())).fit(X, y) for kind in kinds]
    if not wide:  # the exact kernel of so many columns is slow
        assert_optimal(models[0], X, y)
    ours, theirs = (model.predict(queries) for model in models)
    if by_class:  # only a row within about `tol` of a boundary can change sides
        assert np.sum(ours != theirs) <= 3
    else:
        assert np.square(ours - truth).mean() <= (1 + 1e-3) * np.square(theirs - truth).mean()


@each_linear_form
def test_a_linear_spam_filter_is_level_with_liblinears(data_folder, penalty, loss):
    frame = pd.read_csv(data_folder / "tables" / "sms_spam.csv.gz", keep_default_na=False)
    X, y = TfidfVectorizer(min_df=3).fit_transform(frame["text"]), frame.iloc[:, -1].to_numpy()
    train = X[:4000], y[:4000]
    ours, theirs = (
        module.LinearSVC(penalty, loss, max_iter=10**4, random_state=0).fit(*train) for module in (svm, peer_svm)
    )
    assert linear_objectives(ours, *train) <= (1 + 2e-4) * linear_objectives(theirs, *train)
    assert ours.score(X[4000:], y[4000:]) >= theirs.score(X[4000:], y[4000:]) - 0.002
