"""`python -m fastml`."""

from processes import run_python, start_python

import fastml


def test_info(tmp_path):
    lines = run_python(None, "-m", "fastml", "info", FASTML_CACHE_DIR=tmp_path, NUMBA_NUM_THREADS=1).splitlines()
    facts = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    assert facts["fastml"] == fastml.__version__
    assert facts["vector width"] in ("128 bits", "256 bits", "512 bits")
    assert facts["threads"].startswith("1 ")
    assert facts["cache folder"] == str(tmp_path)
    assert all(facts[name] for name in ("cpu", "python", "numba", "numpy", "scikit-learn"))


def test_after_warmup_nothing_compiles():
    assert "The kernels are in" in run_python(None, "-m", "fastml", "warmup")
    compiled = run_python("""
        import numba.core.event, numpy as np, scipy.sparse
        from fastml import cluster, ensemble, feature_selection, frequent_patterns, information, metrics
        from fastml import decomposition, linear_model, mixture, naive_bayes, neighbors, neural_network, svm, tree
        from fastml import genetic, reinforcement
        with numba.core.event.install_recorder("numba:compile") as recorder:
            for dtype in ("f4", "f8"):
                for n, d in ((30, 3), (5000, 2), (6000, 11), (3000, 100)):
                    dense = np.random.default_rng(1).random((n, d)).astype(dtype)
                    for X in (dense, np.asfortranarray(dense), scipy.sparse.csr_array(dense[:500])):
                        y = np.arange(X.shape[0]) % 3
                        for metric in ("euclidean", "cosine", "manhattan"):
                            metrics.pairwise_distances(X[:300], metric=metric)
                            neighbors.KNeighborsClassifier(metric=metric).fit(X, y).predict_proba(X[:50])
                        neighbors.KNeighborsRegressor(weights="distance").fit(X, y).predict(X[:1])
                        model = cluster.KMeans(20, max_iter=5).fit(X, sample_weight=y + 1)
                        model.predict(X), model.transform(X), model.score(X)
                        cluster.MiniBatchKMeans(5).partial_fit(X).predict(X[:1])
                        information.gain_ratio(X, y), feature_selection.r_regression(X, y)
                    X, y = dense[:1500], np.arange(n)[:1500] % 3
                    for model in (cluster.DBSCAN(), cluster.OPTICS(), cluster.KMedoids(), mixture.GaussianMixture(2)):
                        model.fit(X)
                    cluster.linkage(X), cluster.linkage(X, "median"), metrics.silhouette_score(X, y)
                    feature_selection.mutual_info_regression(dense[:, :2], dense[:, 1])
                    for X in (dense[:, :2], np.asfortranarray(dense[:, :2]), dense[:, :2].round(1).astype(str)):
                        y = np.arange(n) % 3
                        for model in (tree.DecisionTreeClassifier(), tree.ID3Classifier(), tree.C45Classifier()):
                            model.fit(X, y).predict_proba(X), model.fit(X, y > 0, sample_weight=y / 3).apply(X)
                        tree.DecisionTreeRegressor(max_features=1, ccp_alpha=0.01).fit(X, y).predict(X[:1])
                dense = np.random.default_rng(2).random((700, 60)).astype(dtype)
                for X in (dense[:, :5], dense, scipy.sparse.csr_array(dense * (dense > 0.95))):
                    for name in set(ensemble.__all__) - {"LPBoostClassifier"}:
                        model = getattr(ensemble, name)()
                        model.set_params(**{"max_iter" if "Hist" in name else "n_estimators": 3})
                        model.fit(X, np.arange(700) % 3).predict(X), model.fit(X, np.arange(700) % 2).predict(X[:1])
                    for model in (svm.SVC(C=1e3), svm.SVR(kernel="linear"), svm.LinearSVC(), svm.LinearSVC("l1")):
                        model.fit(X, np.arange(700) % 3).predict(X)
                    metrics.pairwise.sigmoid_kernel(X, X[:9])
                    decomposition.PCA().fit_transform(X), linear_model.Ridge().fit(X, dense[:, 0]).predict(X[:1])
                    for y in (np.arange(700) % 2, np.arange(700) % 5):
                        models = linear_model.LogisticRegression(), neural_network.MLPClassifier(tol=1)
                        for model in (*models, naive_bayes.BernoulliNB(), naive_bayes.MultinomialNB()):
                            metrics.log_loss(y, model.fit(X, y).predict_proba(X)), metrics.f1_score(y > 0, y > 1)
                naive_bayes.GaussianNB().fit(dense, y).predict(dense), metrics.roc_auc_score(y > 0, dense[:, 0])
                ensemble.LPBoostClassifier().fit(dense[:30, :2], np.arange(30) % 2).predict(dense[:, :2])
                for P in (np.full((9, 2, 9), 1 / 9, dtype), np.eye(99, dtype=dtype)[:, None]):
                    for name in ("value_iteration", "policy_iteration", "q_learning", "sarsa"):
                        getattr(reinforcement, name)(P, P, discount=0.9)
            for genome, bounds in (("real", [(0, 1)]), ("integer", [(0, 5)] * 3), ("binary", 40), ("permutation", 7)):
                genetic.minimize(np.std, bounds, genome=genome, selection="roulette", max_generations=2)
            for baskets in (dense > 0.5, [range(n % 7, 3000, 500 + n) for n in range(900)]):
                for kind in ("maximal", "all"):
                    found = frequent_patterns.frequent_itemsets(baskets, min_count=2, max_len=2, kind=kind)
                list(found.rules("lift", top_k=3))
        print(sorted({event.data["dispatcher"].__name__ for _, event in recorder.buffer}))
    """)
    assert compiled == "[]"


def test_warmup_says_when_it_cannot_store_anything(tmp_path):
    (tmp_path / "file").touch()
    process = start_python(None, "-m", "fastml", "warmup", FASTML_CACHE_DIR=tmp_path / "file" / "cache")
    assert "Set FASTML_CACHE_DIR" in process.communicate()[1]
    assert process.returncode == 1
