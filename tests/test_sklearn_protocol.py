"""A user of scikit-learn changes one import."""

import importlib
import inspect

import numpy as np
import pytest
import sklearn
from ensembles import SHARED_NAMES, small_ensembles
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from strategies import EPS, assert_within, make_rows

from fastml import decomposition, linear_model, naive_bayes, neural_network, reference
from fastml.cluster import (
    DBSCAN,
    DENCLUE,
    OPTICS,
    AgglomerativeClustering,
    DivisiveClustering,
    KMeans,
    KMedoids,
    MiniBatchKMeans,
)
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

TREES = [DecisionTreeClassifier(), DecisionTreeRegressor(), ID3Classifier(), C45Classifier()]
# Boosting needs larger steps for a few members to reach the scores that the checks ask for.
ENSEMBLES = [*small_ensembles("^(?!.*Gradient)", 5), *small_ensembles("Gradient", 8, learning_rate=0.5)]
ROW_SAMPLERS = (
    "KMeans",
    "MiniBatchKMeans",
    "KMedoids",
    "GaussianMixture",
    "LVQClassifier",
    "Bagging",
    "RandomForest",
    "AdaBoostRegressor",
)
CLASSES = [
    *[("neighbors", name) for name in ("NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor")],
    *[("cluster", name) for name in ("KMeans", "MiniBatchKMeans", "DBSCAN", "OPTICS", "AgglomerativeClustering")],
    ("mixture", "GaussianMixture"),
    *[
        ("tree", name)
        for name in ("DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor")
    ],
    *[("ensemble", name) for name in SHARED_NAMES],
    *[("svm", name) for name in ("SVC", "SVR", "LinearSVC")],
    *[("linear_model", name) for name in ("LinearRegression", "Ridge", "LogisticRegression")],
    ("decomposition", "PCA"),
    *[("naive_bayes", f"{name}NB") for name in ("Gaussian", "Multinomial", "Bernoulli", "Categorical")],
    *[("neural_network", name) for name in neural_network.__all__],
]
FUNCTIONS = [
    *[("cluster", name) for name in ("kmeans_plusplus", "cluster_optics_dbscan", "cluster_optics_xi")],
    *[("metrics", f"{name}_score") for name in ("silhouette", "davies_bouldin", "calinski_harabasz")],
    *[("metrics", name) for name in ("silhouette_samples", "adjusted_rand_score", "normalized_mutual_info_score")],
    *[("metrics", f"{name}_score") for name in ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "fbeta")],
    *[("metrics", f"{name}_score") for name in ("roc_auc", "average_precision", "r2")],
    *[("metrics", f"{name}_error") for name in ("mean_squared", "root_mean_squared", "mean_absolute")],
    *[("metrics", name) for name in ("confusion_matrix", "multilabel_confusion_matrix", "classification_report")],
    *[("metrics", name) for name in ("precision_recall_fscore_support", "roc_curve", "precision_recall_curve", "auc")],
    ("tree", "export_text"),
    *[("feature_selection", name) for name in ("mutual_info_classif", "mutual_info_regression", "r_regression")],
    ("metrics.pairwise", "cosine_similarity"),
    *[("metrics.pairwise", f"{name}_kernel") for name in ("linear", "polynomial", "rbf", "sigmoid")],
    *[("metrics.pairwise", f"{name}_distances") for name in ("euclidean", "manhattan", "cosine", "haversine")],
    *[("metrics.pairwise", f"pairwise_distances{suffix}") for suffix in ("", "_argmin", "_argmin_min", "_chunked")],
]


def both(module, name):
    return [getattr(importlib.import_module(f"{package}.{module}"), name) for package in ("fastml", "sklearn")]


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def expected_failures(estimator):
    if not type(estimator).__name__.startswith(ROW_SAMPLERS):
        return {}
    reason = "rows are drawn at random, and copies change the draw"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


# Some checks fit eight clusters to fewer distinct rows.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:CategoricalNB cuts off fractions")
@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        KMeans(),
        MiniBatchKMeans(),
        KMedoids(),
        DBSCAN(),
        OPTICS(),
        DENCLUE(),
        AgglomerativeClustering(),
        DivisiveClustering(),
        GaussianMixture(),
        LVQClassifier(),
        *TREES,
        ExtraTreeClassifier(),
        ExtraTreeRegressor(),
        *ENSEMBLES,
        SVC(),
        SVR(),
        LinearSVC(),
        linear_model.LinearRegression(),
        linear_model.Ridge(),
        linear_model.LogisticRegression(),
        linear_model.LogisticRegression(l1_ratio=0.5),
        decomposition.PCA(),
        *(getattr(naive_bayes, name)() for name in naive_bayes.__all__),
        neural_network.MLPClassifier(),
        neural_network.MLPRegressor(),
        GeneticSelector(DecisionTreeRegressor(max_depth=2), cv=2, population_size=4, max_generations=1),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("module", "name"), CLASSES + FUNCTIONS)
def test_signatures(module, name):
    ours, theirs = both(module, name)
    if module == "ensemble":  # all have these two, wherever they stand
        either = {"n_jobs", "verbose"} - set(inspect.signature(theirs).parameters)
        assert [each for each in parameters(ours) if each[0] not in either] == parameters(theirs)
        assert either <= set(inspect.signature(ours).parameters)
        return
    threaded = "Tree" in name or module in ("svm", "mixture") or name == "AgglomerativeClustering"
    added = [("n_jobs", inspect.Parameter.KEYWORD_ONLY, None)] * threaded
    assert parameters(ours) == parameters(theirs) + added


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # the columns are not scaled
@pytest.mark.parametrize(("module", "name"), CLASSES)
def test_methods_and_fitted_attributes(module, name):
    ours, theirs = both(module, name)
    for method, function in inspect.getmembers(theirs, inspect.isfunction):
        if not method.startswith("_") and method != "set_callbacks":
            found = parameters(getattr(ours, method))
            if module == "mixture":  # scikit-learn's takes no weights
                found = [each for each in found if each[0] != "sample_weight"]
            assert found == parameters(function), method
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.round() if name == "CategoricalNB" else X
    model = ours().fit(X, y)
    fitted = [key for key in vars(theirs().fit(X, y)) if key.endswith("_") and not key.startswith("_")]
    assert [key for key in fitted if not hasattr(model, key)] == []


@pytest.mark.parametrize(
    ("module", "name", "options", "grid"),
    [
        ("neighbors", "KNeighborsClassifier", {}, {"n_neighbors": [1, 7], "weights": ["uniform", "distance"]}),
        ("neighbors", "KNeighborsRegressor", {}, {"n_neighbors": [1, 7]}),
        ("cluster", "KMeans", {"random_state": 0}, {"n_clusters": [2, 4]}),
        ("cluster", "MiniBatchKMeans", {"random_state": 0}, {"n_clusters": [2, 4]}),
        ("tree", "DecisionTreeClassifier", {"criterion": "entropy", "min_samples_leaf": 20}, {"max_depth": [1, 2]}),
        ("svm", "SVC", {"tol": 1e-9}, {"C": [1, 10]}),
    ],
)
def test_grid_search_over_a_pipeline_in_two_processes(module, name, options, grid):
    X, y = make_rows("blobs", 240, 4), np.arange(240) % 3
    grid = {f"{name.lower()}__{key}": values for key, values in grid.items()}
    ours, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), kind(**options)), grid, cv=3, n_jobs=n_jobs, error_score="raise"
        ).fit(X, y)
        for kind, n_jobs in zip(both(module, name), (2, 1), strict=True)
    )
    expected = theirs.cv_results_["mean_test_score"]
    assert_within(ours.cv_results_["mean_test_score"], expected, X.size * EPS * (1 + np.abs(expected)))
    assert ours.best_params_ == theirs.best_params_


@pytest.mark.parametrize("model", TREES, ids=str)
def test_grid_search_of_a_tree_over_a_raw_table_in_two_processes(model):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.assign(alcohol=X.alcohol.round().astype(str), proline=X.proline.where(X.hue > 0.6) // 300)
    shared, alone = (
        GridSearchCV(make_pipeline(model), {f"{type(model).__name__.lower()}__max_depth": [1, 3]}, n_jobs=n_jobs)
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for n_jobs in (2, 1)
    )
    assert np.isfinite(shared).all()
    assert_array_equal(shared, alone)


def test_cross_validation_slices_a_precomputed_matrix_both_ways():
    X, y = load_wine(return_X_y=True)
    predicted = cross_val_predict(KNeighborsClassifier(metric="precomputed"), reference.pairwise_distances(X), y)
    assert_array_equal(predicted, cross_val_predict(KNeighborsClassifier(), X, y))


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output(library, kind):
    X, _ = load_wine(return_X_y=True, as_frame=True)
    expected = kind(2, random_state=0).fit_transform(X)
    model = kind(2, random_state=0).set_output(transform=library)
    for frame in (model.fit_transform(X), model.transform(X)):
        assert isinstance(frame, importlib.import_module(library).DataFrame)
        assert list(frame.columns) == [f"{kind.__name__.lower()}{i}" for i in range(2)]
        assert_array_equal(frame.to_numpy(), expected)


def test_weights_are_routed_through_a_pipeline(rng):
    X, weights = make_rows("blobs", 200, 3), rng.random(200)
    with sklearn.config_context(enable_metadata_routing=True):
        model = KMeans(random_state=0).set_fit_request(sample_weight=True)
        make_pipeline(model).fit(X, sample_weight=weights)
    assert_array_equal(model.cluster_centers_, KMeans(random_state=0).fit(X, sample_weight=weights).cluster_centers_)
