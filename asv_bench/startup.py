"""Start-up times, each in a fresh process: the import, and a first use on an empty kernel cache and on a warm one."""

import subprocess
import sys
import tempfile

from asv_bench.worker import PATIENCE, fair_environment

IMPORT_LIMIT, COLD_LIMIT, WARM_LIMIT = 0.05, 10.0, 0.5  # seconds
MODEL = "numpy.full((50, 3, 50), 0.02), X[:50]"

# Name: module, class or function, columns, statement. Lazy learners compile at the first query, so that is included.
FIRST_USES = {
    "pairwise_distances": ("metrics", "pairwise_distances", 32, "subject(X[:1000], X)"),
    "NearestNeighbors": ("neighbors", "NearestNeighbors", 32, "subject().fit(X).kneighbors(X[:1000])"),
    "NearestNeighbors-kdtree": ("neighbors", "NearestNeighbors", 3, "subject().fit(X).kneighbors(X)"),
    "NearestNeighbors-tree-then-tile": ("neighbors", "NearestNeighbors", 12, "subject().fit(X).kneighbors(X[:1000])"),
    "KNeighborsClassifier": ("neighbors", "KNeighborsClassifier", 32, "subject().fit(X, y).predict(X[:1000])"),
    "KNeighborsRegressor": ("neighbors", "KNeighborsRegressor", 32, "subject().fit(X, X[:, 0]).predict(X[:1000])"),
    "KMeans": ("cluster", "KMeans", 32, "subject(random_state=0, max_iter=20).fit(X)"),
    "MiniBatchKMeans": ("cluster", "MiniBatchKMeans", 32, "subject(random_state=0).fit(X)"),
    "KMedoids": ("cluster", "KMedoids", 32, "subject(random_state=0).fit(X[:2000]).predict(X)"),
    "DBSCAN": ("cluster", "DBSCAN", 32, "subject(5.5).fit(X)"),
    "DBSCAN-kdtree": ("cluster", "DBSCAN", 3, "subject(0.2).fit(X)"),
    "OPTICS": ("cluster", "OPTICS", 32, "subject().fit(X[:2000])"),
    "DENCLUE": ("cluster", "DENCLUE", 3, "subject().fit(X[:1000])"),
    "linkage-ward": ("cluster", "linkage", 32, "subject(X[:2000], 'ward')"),
    "linkage-average": ("cluster", "linkage", 32, "subject(X[:2000], 'average')"),
    "linkage-single": ("cluster", "linkage", 3, "subject(X, 'single')"),
    "DivisiveClustering": ("cluster", "DivisiveClustering", 32, "subject().fit(X[:1000])"),
    "GaussianMixture": ("mixture", "GaussianMixture", 8, "subject(3, random_state=0).fit(X).predict(X)"),
    "LVQClassifier": ("neighbors", "LVQClassifier", 32, "subject(random_state=0).fit(X, y).predict(X)"),
    "silhouette_score": ("metrics", "silhouette_score", 32, "subject(X, y)"),
    "DecisionTreeClassifier": ("tree", "DecisionTreeClassifier", 32, "subject().fit(X, y).predict(X)"),
    "DecisionTreeRegressor": ("tree", "DecisionTreeRegressor", 32, "subject().fit(X, X[:, 0]).predict(X)"),
    "ID3Classifier": ("tree", "ID3Classifier", 32, "subject().fit(X.round(), y).predict(X.round())"),
    "C45Classifier": ("tree", "C45Classifier", 32, "subject().fit(X, y).predict(X)"),
    "AdaBoostClassifier": ("ensemble", "AdaBoostClassifier", 32, "subject().fit(X, y).predict(X)"),
    "RandomForestClassifier": ("ensemble", "RandomForestClassifier", 32, "subject(10).fit(X, y).predict(X)"),
    "ExtraTreesRegressor": ("ensemble", "ExtraTreesRegressor", 32, "subject(10).fit(X, X[:, 0]).predict(X)"),
    "GradientBoostingRegressor": (
        "ensemble",
        "GradientBoostingRegressor",
        32,
        "subject(n_estimators=10).fit(X, X[:, 0]).predict(X)",
    ),
    "HistGradientBoostingClassifier": (
        "ensemble",
        "HistGradientBoostingClassifier",
        32,
        "subject(max_iter=10).fit(X, y).predict(X)",
    ),
    "LPBoostClassifier": ("ensemble", "LPBoostClassifier", 32, "subject(tol=0.1).fit(X, y > 0).predict(X)"),
    "SVC": ("svm", "SVC", 32, "subject().fit(X, y).predict(X[:1000])"),
    "SVR": ("svm", "SVR", 32, "subject().fit(X, X[:, 0]).predict(X[:1000])"),
    "LinearSVC": ("svm", "LinearSVC", 32, "subject().fit(X, y).predict(X)"),
    "LinearRegression": ("linear_model", "LinearRegression", 32, "subject().fit(X, X[:, 0] + y).predict(X)"),
    "LogisticRegression": ("linear_model", "LogisticRegression", 32, "subject().fit(X, y).predict_proba(X)"),
    "PCA": ("decomposition", "PCA", 32, "subject(4).fit_transform(X)"),
    "GaussianNB": ("naive_bayes", "GaussianNB", 32, "subject().fit(X, y).predict(X)"),
    "MixedNB": ("naive_bayes", "MixedNB", 4, "subject(categorical_features=[0]).fit(X.round(), y).predict(X)"),
    "MLPClassifier": ("neural_network", "MLPClassifier", 32, "subject(tol=1).fit(X, y).predict(X)"),
    "roc_auc_score": ("metrics", "roc_auc_score", 1, "subject(y > 0, X)"),
    "information_gain": ("information", "information_gain", 32, "subject(X.astype(int), y)"),
    "minimize": ("genetic", "minimize", 3, "subject(numpy.std, [(0, 1)] * 8, max_generations=10)"),
    "minimize-permutation": ("genetic", "minimize", 3, "subject(numpy.argmax, 8, genome='permutation', target=0)"),
    "value_iteration": ("reinforcement", "value_iteration", 3, f"subject({MODEL}, discount=0.9)"),
    "q_learning": ("reinforcement", "q_learning", 3, f"subject({MODEL}, discount=0.9)"),
    "frequent_itemsets": (
        "frequent_patterns",
        "frequent_itemsets",
        8,
        "subject((4 * X).astype(int).tolist(), 0.02).rules(min_threshold=0.5)['lift']",
    ),
}


def import_seconds() -> float:
    return sorted(_seconds("", "import fastml", fair_environment()) for _ in range(5))[2]


def first_use_seconds(name: str) -> tuple[float, float]:
    """On an empty cache, then on the cache that this left. The imports, Numba's among them, are not timed."""
    module, subject, columns, statement = FIRST_USES[name]
    setup = (
        f"import numba, numpy\nfrom fastml.{module} import {subject} as subject\n"
        f"X = numpy.random.default_rng(0).standard_normal((5000, {columns}))\ny = X[:, :3].argmax(axis=1)"
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = fair_environment() | {"FASTML_CACHE_DIR": cache}
        return _seconds(setup, statement, environment), _seconds(setup, statement, environment)


def _seconds(setup: str, statement: str, environment: dict[str, str]) -> float:
    script = f"import time\n{setup}\nstart = time.perf_counter()\n{statement}\nprint(time.perf_counter() - start)"
    command = [sys.executable, "-c", script]
    return float(subprocess.check_output(command, env=environment, stderr=subprocess.PIPE, timeout=PATIENCE))
