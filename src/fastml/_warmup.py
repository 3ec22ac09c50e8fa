"""Small jobs that between them call every kernel, through the public API."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastml import (
    cluster,
    decomposition,
    ensemble,
    feature_selection,
    frequent_patterns,
    genetic,
    information,
    linear_model,
    metrics,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    reinforcement,
    svm,
    tree,
)
from fastml._runtime.progress import steps

SPARSE_METRICS = ("euclidean", "manhattan", "cosine")
DENSE_METRICS = (*SPARSE_METRICS, "chebyshev", "hamming", "minkowski", "haversine")


def _rows(n: int, n_features: int, dtype: type) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n, n_features)).astype(dtype)


def _search(X: Any, **options: Any) -> None:
    model = neighbors.NearestNeighbors(radius=0.01, **options).fit(X)
    model.kneighbors(X[:600])
    model.kneighbors(X[:1])
    model.radius_neighbors(X[:600])
    model.radius_neighbors(X[:1], sort_results=True)


def _distances(dtype: type, metric: str) -> None:
    options = {"p": 3} if metric == "minkowski" else {}
    wide, narrow = _rows(2112, 2 if metric == "haversine" else 64, dtype), _rows(2048, 2, dtype)
    for X in (wide[:2], narrow[:200], wide[:200], *[csr_array(wide[:200])] * (metric in SPARSE_METRICS)):
        metrics.pairwise_distances(X, metric=metric, **options)  # type: ignore[arg-type]
    for X in (wide, wide[:200], narrow, *[csr_array(wide[:200])] * (metric in SPARSE_METRICS)):
        _search(X, metric=metric, **options)
    _search(narrow[:200], metric=metric, algorithm="brute", **options)


def _prediction(dtype: type) -> None:
    X = np.asfortranarray(_rows(8192, 64, dtype))
    for weights in ("uniform", "distance"):
        neighbors.KNeighborsClassifier(weights=weights).fit(X, X[:, 0] > 0).predict(X[:8])
        for y in (X[:, 0], X[:, 0].astype(np.float64)):
            neighbors.KNeighborsRegressor(weights=weights).fit(X, y).predict(X[:8])
    metrics.pairwise_distances(_rows(1536, 128, dtype))
    distances = metrics.pairwise_distances(X[:50])
    _search(distances, metric="precomputed")
    _search(csr_array(distances), metric="precomputed")


def _kmeans(dtype: type) -> None:
    wide = _rows(4096, 256, dtype)
    for X in (wide, wide[:, :32], wide[:200, :32], wide[:, :2], csr_array(wide[:200])):
        for model in (cluster.KMeans(16, max_iter=3), cluster.MiniBatchKMeans(16, max_iter=1)):
            model.fit(X).predict(X[:1])
        metrics.pairwise_distances_argmin_min(X, X[:4])


def _scores(dtype: type) -> None:
    X = _rows(64, 2, dtype)
    for integers in (np.int8, np.int16, np.int32, np.int64, dtype):
        information.information_gain(X.round().astype(integers), X[:, 0] > 0)
        information.information_gain(X.round().astype(integers), X[:, 0] > 0, sample_weight=2)
    information.information_gain(X, X[:, 0] > 0)
    feature_selection.mutual_info_classif(X, X[:, 0] > 0)
    feature_selection.mutual_info_regression(X, X[:, 0])
    feature_selection.r_regression(X, X[:, 0])


def _table(with_categories: bool) -> np.ndarray:
    X = _rows(64, 16, np.float64).astype(object)
    X[:, 2] = [f"c{row % 3}" if with_categories else row for row in range(64)]
    return X


def _cart(criterion: str, n_classes: int, weight: float | None) -> None:
    kind = tree.DecisionTreeClassifier if n_classes else tree.DecisionTreeRegressor
    for X in (_table(False), _table(True)):
        for max_features in (None, 8, 1):
            kind(criterion=criterion, max_features=max_features).fit(X, np.arange(64) % (n_classes or 9), weight)


def _tree_uses(dtype: type) -> None:
    X, y = _rows(8192, 3, dtype), np.arange(8192) % 3
    tree.DecisionTreeClassifier(max_leaf_nodes=4, ccp_alpha=1e-9).fit(X, y, y).decision_path(X)
    for rows in (X[:64], np.sign(X[:64]).astype(str), np.column_stack([X[:64, :2], _table(True)[:, 2]])):
        for model in (tree.DecisionTreeClassifier(), tree.ID3Classifier(), tree.C45Classifier()):
            for weight in (None, 1.5, 1.5 * y[:64]):
                model.fit(rows, y[:64], weight).predict(rows)
            model.predict(rows[:1])


def _ensembles(with_categories: bool) -> None:
    X, y = _table(with_categories), np.arange(64) % 3
    models = [ensemble.AdaBoostClassifier(), ensemble.AdaBoostRegressor(), ensemble.GradientBoostingClassifier()]
    models += [ensemble.HistGradientBoostingClassifier(min_samples_leaf=2, max_features=share) for share in (1.0, 0.5)]
    models += [ensemble.RandomSubspaceClassifier(), ensemble.BaggingClassifier(max_samples=0.5, bootstrap=False)]
    for model in (*models, ensemble.RandomForestClassifier(oob_score=True)):
        model.fit(X, y, y + 0.5).predict(X)
    ensemble.AdaBoostClassifier(learning_rate=500).fit(X, y)
    ensemble.AdaBoostClassifier(n_estimators=1).fit(_rows(2**15, 8, np.float64), np.arange(2**15) % 2)
    for rows in (X, csr_array(np.eye(64))):
        ensemble.LPBoostClassifier(tol=2).fit(rows, y).predict(rows)


def _machines(dtype: type) -> None:
    X, y = _rows(256, 8, dtype), np.arange(256) % 3
    sparse = csr_array(np.eye(256, dtype=dtype))
    for rows, kernel in ((X, "rbf"), (X[:64], "rbf"), (sparse, "rbf"), (X, "linear"), (X @ X.T, "precomputed")):
        svm.SVC(kernel=kernel).fit(rows, y[: rows.shape[0]]).predict(rows)
    svm.SVC().fit(X, y).predict(np.tile(X, (800, 1)))
    for rows in (X, sparse):
        metrics.pairwise.rbf_kernel(rows)
        svm.LinearSVC(penalty="l1").fit(rows, y).predict(rows)
        svm.LinearSVC().fit(rows[:64], y[:64])
        svm.LinearSVC(loss="hinge", C=0.01).fit(rows[:128], y[:128])


def _baskets() -> None:
    few = frequent_patterns.frequent_itemsets([[2, 3, 4], [2, 3]])
    few.filter(containing=2).rules().recommend([2])
    frequent_patterns.frequent_itemsets(np.eye(4000, dtype=bool), min_count=1)


def _clusters(dtype: type) -> None:
    """Under the Euclidean metric."""
    X, y = _rows(2048, 20, dtype), np.arange(64) % 3
    for rows in (X[:, :2], X[:64]):
        cluster.DBSCAN(1, min_samples=1).fit(rows).predict(rows[:1])
        for method in ("single", "ward", "average"):
            cluster.AgglomerativeClustering(None, linkage=method, distance_threshold=1).fit(rows)
    for model in (cluster.DBSCAN, cluster.OPTICS, cluster.KMedoids, cluster.DivisiveClustering):
        model(metric="precomputed").fit(metrics.pairwise_distances(X[:64]))
    for fitted in (cluster.DENCLUE(), mixture.GaussianMixture(2), neighbors.LVQClassifier()):
        fitted.fit(X[:64], y).predict(X[:64])
    metrics.silhouette_score(X[:64], y)
    metrics.silhouette_score(X[:64], y, metric="cosine")
    metrics.pairwise_distances(X[:64], metric="gower")


def _sums(dtype: type) -> None:
    """Linear models, naive Bayes, networks and their scores."""
    X, y = np.abs(_rows(1024, 16, dtype)), np.arange(1024) % 4
    for rows in (X, X[:64], csr_array(X * (X > 2)), csr_array(X[:64])):
        labels = y[: rows.shape[0]]
        decomposition.PCA().fit_transform(rows)
        for targets in (labels, labels.astype(dtype)):
            linear_model.Ridge().fit(rows, targets).predict(rows[:1])
        models = linear_model.LogisticRegression(), naive_bayes.MultinomialNB(), naive_bayes.BernoulliNB()
        for model in (*models, neural_network.MLPClassifier((2,), tol=np.inf, n_iter_no_change=1)):
            model.fit(rows, labels > 0).predict_proba(rows)
            metrics.log_loss(labels, model.fit(rows, labels).predict_proba(rows))
            model.predict(rows)
    wide = csr_array(np.eye(2048, dtype=dtype))
    linear_model.Ridge().fit(wide, np.tile(y, 2)).predict(wide)
    for rows in (wide[:1024], X):
        linear_model.LogisticRegression(l1_ratio=0.5).fit(rows, y > 0).predict(
            np.tile(X, (4, 1)) if rows is X else rows
        )
    decomposition.PCA(1).fit(X[:4])
    for model in (naive_bayes.GaussianNB(), naive_bayes.CategoricalNB(), naive_bayes.MixedNB(categorical_features=[0])):
        model.fit(X.round(), y).predict(X.round())
    naive_bayes.CategoricalNB().fit(y[:, None], y).predict(y[:, None])
    metrics.roc_auc_score(y > 0, X[:, 0])
    metrics.r2_score(X[:, 0], X[:, 1])


def _searches() -> None:
    for genome, bounds in (("real", [(0, 1)]), ("binary", 2), ("permutation", 2)):
        genetic.minimize(np.sum, bounds, genome=genome, max_generations=1)


def _decisions(dtype: type) -> None:
    P: np.ndarray = np.full((2, 1, 2), 0.5, dtype)
    for transitions in (P, csr_array(P[:, 0])):
        reinforcement.value_iteration(transitions, P, discount=0.5)
    reinforcement.q_learning(P, P, discount=0.5, n_steps=1)
    space = SimpleNamespace(n=1, start=0)
    env = SimpleNamespace(observation_space=space, action_space=space)
    env.reset, env.step = lambda seed: (0, {}), lambda action: (0, 0.0, True, False, {})
    reinforcement.q_learning(env, discount=0.5, n_steps=1)


def warm_up() -> None:
    jobs: list[Callable[[], None]] = []
    for dtype in (np.float64, np.float32):
        jobs += [partial(_distances, dtype, metric) for metric in DENSE_METRICS]
        jobs += [partial(_prediction, dtype), partial(_kmeans, dtype), partial(_clusters, dtype)]
        jobs += [partial(_scores, dtype), partial(_tree_uses, dtype), partial(_machines, dtype)]
        jobs += [partial(_sums, dtype), partial(_decisions, dtype)]
    jobs += [partial(_cart, name, 3, weight) for name in ("gini", "entropy") for weight in (None, 1.5)]
    jobs += [partial(_cart, "gini", 2, None)]
    jobs += [partial(_cart, name, 0, None) for name in ("squared_error", "poisson", "absolute_error")]
    jobs += [partial(_ensembles, False), partial(_ensembles, True), _baskets, _searches]
    for job in steps(len(jobs), "Compiling"):
        jobs[job]()
