"""Dask's collections give the in-memory results. These run on the local scheduler; see also test_dask_cluster."""

import pickle
import weakref

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from spread import CUTS, FORMS, N, as_frame, beside, named, spread, table

from fastml import ensemble, information, metrics, naive_bayes
from fastml._runtime.threads import thread_count
from fastml.cluster import DBSCAN, KMeans, MiniBatchKMeans
from fastml.decomposition import PCA
from fastml.frequent_patterns import frequent_itemsets
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge
from fastml.mixture import GaussianMixture
from fastml.neighbors import KNeighborsClassifier, NearestNeighbors
from fastml.neural_network import MLPClassifier
from fastml.svm import SVC
from fastml.tree import DecisionTreeClassifier

X, Y, WEIGHTS = table()
START = X[[0, 600, 1100]]
TARGET = X @ [1, 0.1, -3, 0, 2] + np.random.default_rng(1).normal(size=N)
WORDS = np.array(["ash", "elm", "oak"])[Y]
CODES = np.abs(np.round((X - 100) / X.std(axis=0)))
MIXTURE = {"means_init": START, "weights_init": [0.3, 0.3, 0.4], "max_iter": 8, "tol": 1e9}
CASES = {
    "k-means": (KMeans(3, init=START, tol=0), X, None),
    "k-means with empty clusters": (KMeans(5, init=np.vstack([START, START[:2] + 1e4])), X.round(), None),
    "mixture": (GaussianMixture(3, precisions_init=[np.diag(1 / X.var(axis=0))] * 3, **MIXTURE), X, None),
    "diagonal": (
        GaussianMixture(3, covariance_type="diag", precisions_init=[1 / X.var(axis=0)] * 3, **MIXTURE),
        X,
        None,
    ),
    "least squares": (LinearRegression(), X, TARGET),
    "collinear": (LinearRegression(), X[:, [0, 1, 2, 2, 3]], np.column_stack([TARGET, Y])),
    "ridge": (Ridge(30, fit_intercept=False), X, TARGET),
    "logistic": (LogisticRegression(tol=1e-8), X, Y > 0),
    "softmax": (LogisticRegression(tol=1e-8, class_weight="balanced"), X, WORDS),
    "lasso": (LogisticRegression(tol=1e-8, C=0.1, l1_ratio=1), X, Y > 0),
    "gaussian": (naive_bayes.GaussianNB(), X, WORDS),
    "multinomial": (naive_bayes.MultinomialNB(), CODES, Y),
    "bernoulli": (naive_bayes.BernoulliNB(), CODES, Y),
    "categorical": (naive_bayes.CategoricalNB(), CODES, Y),
    "mixed": (naive_bayes.MixedNB(categorical_features=[0, 3]), CODES, Y),
    "pca": (PCA(3, whiten=True), X, None),
}
each_form = pytest.mark.parametrize("form", FORMS)


def assert_same_model(found, expected, rtol=1e-8):
    names = [name for name in vars(expected) if name.endswith("_") and name[0] != "_" and name != "labels_"]
    assert sorted(names) == sorted(name for name in vars(found) if name.endswith("_") and name[0] != "_")
    for name in set(names) - {"n_iter_"} if isinstance(found, LogisticRegression) else names:
        one, other = (getattr(model, name) for model in (found, expected))
        for a, b in zip(one, other, strict=True) if isinstance(other, list) else [(one, other)]:
            if np.asarray(b).dtype.kind == "f":
                assert_allclose(a, b, rtol=rtol, atol=rtol * 1e-2 * np.abs(b).max(initial=0), err_msg=name)
            else:
                assert_array_equal(a, b, err_msg=name)


@each_form
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_fit_in_partitions_is_the_fit_in_memory(name, weighted, form):
    model, rows, y = CASES[name]
    weights = (
        WEIGHTS * ((np.arange(N) < 451) | (np.arange(N) > 750)) if weighted and name != "pca" else None
    )  # a partition has none
    options = {} if weights is None else {"sample_weight": beside(weights, form)}
    found = clone(model).fit(spread(rows, form), None if y is None else beside(y, form), **options)
    options = {} if weights is None else {"sample_weight": weights}
    assert_same_model(found, clone(model).fit(named(rows) if form == "frame" else rows, y, **options))


@pytest.mark.parametrize("name", ["k-means", "least squares", "softmax", "multinomial", "pca"])
def test_sparse_chunks(name):
    model, rows, y = CASES[name]
    chunks = da.from_array(rows, (CUTS, -1)).map_blocks(sp.csr_array)
    assert_same_model(clone(model).fit(chunks, y), clone(model).fit(rows, y), 1e-7)


@pytest.mark.parametrize("name", ["k-means", "least squares", "softmax", "pca"])
def test_float32_stays_float32(name):
    model, rows, y = CASES[name]
    found, expected = (clone(model).fit(each.astype(np.float32), y) for each in (spread(rows, "array"), rows))
    assert_same_model(found, expected, 1e-4)
    assert (
        next(vars(found)[key] for key in ("cluster_centers_", "coef_", "components_") if key in vars(found)).dtype
        == "f4"
    )


@pytest.mark.parametrize(("n", "d", "k"), [(30_000, 3, 4), (9000, 40, 60), (9000, 300, 30)])
def test_k_means_keeps_its_bounds_right_between_passes(n, d, k):
    rows = np.random.default_rng(0).normal(size=(n, d))
    model = KMeans(k, init=rows[:k], max_iter=12)
    assert_same_model(clone(model).fit(da.from_array(rows, (n // 2, -1)).persist()), model.fit(rows))


def test_many_rows_start_from_a_sample_and_end_at_the_same_optimum():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60_000, 4)) * [1, 10, 100, 1]
    y = rows[:, 0] + rng.logistic(size=len(rows)) > 1
    model = LogisticRegression(tol=1e-7)
    assert_same_model(clone(model).fit(da.from_array(rows, 7000), y), model.fit(rows, y), 1e-6)


def test_a_raw_polynomial_keeps_its_columns_and_its_summary():
    x = np.linspace(-9, -3, N)
    rows, y = x[:, None] ** np.arange(1, 11), np.sin(x) + 1e-3 * np.random.default_rng(0).normal(size=N)
    found, expected = (LinearRegression().fit(each, y) for each in (spread(rows, "unknown"), rows))
    assert found.rank_ == 10
    assert_allclose(found.predict(rows), expected.predict(rows), atol=1e-7)  # the scaled condition is about 1e9
    assert_allclose(found.summary().std_error, expected.summary().std_error, rtol=1e-5)


def test_separable_classes_warn():
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=np.inf).fit(spread(X, "array"), X[:, 0] > 101)


def blobs():
    centres = 30 * np.random.default_rng(0).normal(size=(12, 5))
    return np.repeat(centres, N // 12, axis=0) + np.random.default_rng(1).normal(size=(N, 5)), np.arange(N) // (N // 12)


@each_form
@pytest.mark.parametrize("seed", range(3))
def test_the_parallel_start_finds_every_blob_of_a_sorted_file(seed, form):
    rows, labels = blobs()
    model = KMeans(12, random_state=seed)
    assert metrics.adjusted_rand_score(labels, model.fit_predict(spread(rows, form)).compute()) == 1
    assert_array_equal(model.cluster_centers_, clone(model).fit(spread(rows, form)).cluster_centers_)


@pytest.mark.parametrize(("first", "rest", "dtype"), [(1e-200, 1, "f8"), (1e-32, 1, "f4"), (0, 1e-200, "f8")])
def test_k_means_takes_its_scale_from_all_partitions_if_the_first_is_extreme(first, rest, dtype):
    rows = (X * np.where(np.arange(N) < 1, first, rest)[:, None]).astype(dtype)
    model = KMeans(3, init=rows[[1, 600, 1100]], tol=0)
    assert_array_equal(clone(model).fit(spread(rows, "array")).predict(rows), model.fit(rows).labels_)


def test_a_random_start_and_too_few_distinct_rows():
    assert (
        KMeans(3, init="random", n_init=2, random_state=0).fit(spread(X, "array")).inertia_
        < X.var(axis=0).sum() * N / 2
    )
    with pytest.warns(ConvergenceWarning, match="distinct"):
        assert KMeans(5, random_state=0).fit(spread(np.outer(Y, [1.0, 2]), "array")).inertia_ == 0


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_each_start_of_a_mixture(start):
    rows = blobs()[0][:200].repeat(6, axis=0)
    options = {"init_params": start, "n_init": 3, "tol": 1e-7, "max_iter": 500, "random_state": 0}
    found = GaussianMixture(2, covariance_type="spherical", **options).fit(spread(rows, "array"))
    assert found.lower_bound_ == pytest.approx(
        GaussianMixture(2, covariance_type="spherical", random_state=0).fit(rows).lower_bound_
    )


def raw_table():
    return pd.DataFrame(
        {
            "number": np.where(np.arange(N) < 460, np.nan, X[:, 0]),
            "word": np.where(X[:, 1] > 130, None, np.char.add(WORDS, np.where(X[:, 2] > 100.1, "s", ""))),
            "flag": X[:, 3] > 100,
            "time": pd.to_datetime(X[:, 4] * 1e6 + 1.7e9, unit="s"),
        }
    )


def test_a_raw_frame_whose_partitions_differ_in_their_categories():
    frame = raw_table()
    found, expected = (naive_bayes.MixedNB().fit(each, WORDS) for each in (as_frame(frame), frame))
    assert_allclose(found.predict_proba(as_frame(frame)).compute(), expected.predict_proba(frame), atol=1e-9)


def test_naive_bayes_goes_on_from_memory_to_partitions():
    model = naive_bayes.GaussianNB().fit(X, Y).partial_fit(spread(X + 1, "unknown"), Y)
    assert_same_model(model, naive_bayes.GaussianNB().fit(np.vstack([X, X + 1]), np.tile(Y, 2)))


@pytest.mark.parametrize(
    "function", [information.information_gain, information.gain_ratio, information.conditional_entropy]
)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_information(function, weights):
    frame = raw_table().assign(number=CODES[:, 0], count=CODES[:, 1].astype(int) - 2, same=1)
    for lazy, whole in [
        (as_frame(frame), frame),
        (spread(CODES, "unknown"), CODES),
        (as_frame(frame.word), frame.word),
    ]:
        expected = function(whole, WORDS, sample_weight=weights)
        assert_allclose(function(lazy, beside(WORDS, "frame"), sample_weight=weights), expected, rtol=1e-12, atol=1e-14)
    assert information.entropy(beside(WORDS, "frame"), sample_weight=weights) == information.entropy(
        WORDS, sample_weight=weights
    )


@pytest.mark.parametrize("max_len", [None, 1, 2, 3])
@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
def test_itemsets(kind, max_len):
    chances = np.linspace(0.1, 0.95, 9) * np.where(np.arange(N) < 451, 0.5, 1)[:, None]
    one_hot = pd.DataFrame(np.random.default_rng(0).random((N, 9)) < chances, columns=list("abcdefghi")).assign(
        j=lambda f: f.i
    )
    one_hot = one_hot.assign(all=True, late=np.arange(N) > 1000)
    baskets = [list(one_hot.columns[row]) * 2 for row in one_hot.to_numpy()]
    long = pd.DataFrame([(n, item) for n, basket in enumerate(baskets) for item in basket], columns=["id", "item"])
    options = {"min_support": 0.07, "kind": kind, "max_len": max_len}
    expected = frequent_itemsets(baskets, **options)
    bag = db.concat([db.from_sequence([], npartitions=1), db.from_sequence(baskets, npartitions=7)])
    found = frequent_itemsets(bag, **options)
    assert dict(found) == dict(expected)
    assert dict(frequent_itemsets(as_frame(one_hot), **options)) == dict(expected)
    shuffled = dd.from_pandas(long.sample(frac=1, random_state=0, ignore_index=True), 3)
    assert dict(frequent_itemsets(shuffled, basket="id", item="item", **options)) == dict(expected)
    if kind == "all":
        rules = [each.rules().to_pandas() for each in (found, expected)]
        assert len({frozenset(zip(each.antecedents, each.consequents, each.lift, strict=True)) for each in rules}) == 1


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(12, class_weight="balanced"),
        ensemble.ExtraTreesClassifier(12),
        ensemble.BaggingClassifier(n_estimators=12, max_features=0.8),
        ensemble.RandomSubspaceClassifier(n_estimators=12),
        ensemble.BaggingClassifier(LogisticRegression(), 5),
        ensemble.RandomForestRegressor(12),
        ensemble.BaggingRegressor(Ridge(), 3),
    ],
    ids=repr,
)
def test_members_learn_every_class_of_a_sorted_file(model, monkeypatch):
    monkeypatch.setattr("fastml._dask.ensembles.LEAST_ROWS", 1)
    y, model = (WORDS if "Classifier" in type(model).__name__ else Y), clone(model).set_params(random_state=0)
    held, frame = np.arange(N) % 5 == 0, named(X)
    model.fit(as_frame(frame[~held], (0, 300, 300, 360)), y[~held], sample_weight=2)
    assert len(model.estimators_) == model.n_estimators
    assert (
        model.score(frame[held], y[held]) > clone(model).fit(frame[~held], y[~held]).score(frame[held], y[held]) - 0.06
    )
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame))


def test_a_forest_gives_each_category_one_code():
    frame = raw_table()[["word", "flag"]].dropna()
    y = frame.word.str[0].to_numpy()
    model = ensemble.RandomForestClassifier(9, random_state=0).fit(dd.from_pandas(frame, 3), y)
    assert_array_equal(model.predict(dd.from_pandas(frame, 2)).compute(), y)


@each_form
@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (KNeighborsClassifier(), ["predict", "predict_proba", "kneighbors"]),
        (SVC(probability=True, random_state=0), ["predict_proba", "decision_function"]),
        (DecisionTreeClassifier(), ["predict", "predict_log_proba", "apply"]),
        (KMeans(3, random_state=0), ["predict", "transform"]),
        (GaussianMixture(), ["predict_proba", "score_samples"]),
        (PCA(2), ["transform"]),
        (MLPClassifier((3,), tol=np.inf), ["predict"]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_answers_are_lazy_and_equal(model, methods, form):
    rows = named(X) if form == "frame" else X
    model, lazy = clone(model).fit(rows, WORDS), spread(X, form)
    for method in methods:
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It computed.")):
            found = getattr(model, method)(lazy)
        expected = getattr(model, method)(rows)
        for one, other in zip(found, expected, strict=True) if method == "kneighbors" else [(found, expected)]:
            assert one.dtype == other.dtype
            (assert_allclose if other.dtype.kind == "f" else assert_array_equal)(one.compute(), other)


def test_a_lazy_answer_is_that_of_the_model_as_it_was():
    model = LinearRegression().fit(X, TARGET)
    expected, lazy = model.predict(X), model.predict(spread(X, "array"))
    model.fit(X, Y)
    assert lazy.chunks == (CUTS,)
    assert_allclose(lazy.compute(), expected)


def test_options_and_frames_of_results():
    found = NearestNeighbors().fit(X).kneighbors(X=spread(X, "array"), n_neighbors=2, return_distance=False)
    assert_array_equal(found.compute()[:, 0], np.arange(N))
    model = PCA(2).set_output(transform="pandas")
    lazy = model.fit_transform(spread(X, "frame"))
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), model.transform(named(X)))


@pytest.mark.parametrize("write_index", [False, True])
def test_answers_go_back_into_a_frame_of_parquet_files(write_index, tmp_path):
    whole, used = named(np.tile(X, 3)), ["x0", "x1"]
    dd.from_pandas(whole, 6).to_parquet(tmp_path, write_index=write_index)
    frame = dd.read_parquet(tmp_path, calculate_divisions=write_index)
    ridge, pca = Ridge().fit(whole[used], TARGET), PCA(1).set_output(transform="pandas").fit(whole[used])
    for lazy, rows in [(frame, whole), (frame[frame.x2 > 100], whole[whole.x2 > 100])]:
        assert_allclose(lazy.assign(new=ridge.predict(lazy[used])).compute().new, ridge.predict(rows[used]))
        scores = pca.transform(lazy[used])
        assert scores.divisions == lazy.divisions
        found = lazy.assign(new=scores.pca0)[[*used, "new"]].compute()
        assert_allclose(found, rows[used].assign(new=pca.transform(rows[used]).pca0))


@each_form
def test_information_criteria(form):
    rows = named(X) if form == "frame" else X
    model = GaussianMixture(2, random_state=0).fit(rows)
    assert model.bic(spread(X, form)) == pytest.approx(model.bic(rows))
    assert model.aic(spread(X, form)) == pytest.approx(model.aic(rows))


@pytest.mark.parametrize("name", ["k-means", "mixture", "collinear", "softmax"])
def test_scores(name):
    model, rows, y = CASES[name]
    model, options = clone(model).fit(rows, y), {} if name == "mixture" else {"sample_weight": WEIGHTS}
    assert model.score(spread(rows, "unknown"), y, **options) == pytest.approx(model.score(rows, y, **options))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda X: SVC().fit(X, Y), TypeError, "SVC.fit cannot.*LogisticRegression"),
        (lambda X: DBSCAN().fit_predict(X), TypeError, "KMeans"),
        (lambda X: MiniBatchKMeans().partial_fit(X), TypeError, "KMeans"),
        (lambda X: ensemble.HistGradientBoostingRegressor().fit(X, Y), TypeError, "RandomForestRegressor"),
        (lambda X: ensemble.RandomForestRegressor(oob_score=True).fit(X, Y), ValueError, "oob_score"),
        (lambda X: metrics.pairwise_distances(X), TypeError, "compute"),
        (lambda X: metrics.accuracy_score(Y, X[:, 0] > 0), TypeError, "compute"),
        (lambda lazy: Ridge().fit(X, lazy[:, 0]), TypeError, "compute"),
        (lambda lazy: DecisionTreeClassifier().fit(X, Y).decision_path(lazy), TypeError, "compute"),
        (lambda lazy: ensemble.ExtraTreesClassifier(2).fit(X, Y).decision_path(lazy), TypeError, "compute"),
        (lambda X: Ridge().fit(X, Y[1:]), ValueError, "1200 rows, but y has 1199"),
        (lambda X: Ridge().fit(X, None), ValueError, "requires y"),
        (lambda X: Ridge().fit(X[:0], Y[:0]), ValueError, "empty"),
        (lambda X: Ridge().fit(X, Y, sample_weight=0 * Y), ValueError, "all zero"),
        (lambda X: Ridge().predict(X), NotFittedError, "not fitted"),
        (lambda lazy: Ridge().fit(X, Y).predict(lazy[:, :2]), ValueError, "2 features"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(spread(X, "array"))


@pytest.mark.parametrize("name", ["k-means", "mixture", "least squares", "softmax", "gaussian", "pca"])
def test_a_bad_value_is_placed_and_leaves_no_model(name):
    model, rows, y = clone(CASES[name][0]), CASES[name][1].copy(), CASES[name][2]
    rows[-1, 2] = np.nan
    with pytest.raises(ValueError, match=r"partition 5.*NaN.*row 448"):
        model.fit(spread(rows, "array"), y)
    assert not hasattr(model, "n_features_in_")


def test_tasks_that_fill_the_cores_use_one_thread_each():
    class Counting(Ridge):
        def predict(self, X):
            return super().predict(X) if isinstance(X, da.Array) else np.full(len(X), thread_count())

    assert set(Counting().fit(X, Y).predict(spread(X, "array")).compute()) == {1}


def test_the_model_needs_no_dask(tmp_path):
    models = [clone(model).fit(spread(rows, "array"), y) for model, rows, y in CASES.values()]
    models.append(ensemble.RandomForestClassifier(3).fit(spread(X, "array"), Y))
    (tmp_path / "models").write_bytes(pickle.dumps(models))
    code = f"""
        import pickle, sys
        for model in pickle.load(open({str(tmp_path / "models")!r}, "rb")):
            getattr(model, "predict", getattr(model, "transform", None))([[1.0] * 5])
        print("dask" in sys.modules)
    """
    assert run_python(code) == "False"


def test_partitions_that_are_computed_for_each_pass_are_not_kept():
    alive, most = weakref.WeakValueDictionary(), []

    def read(block):
        most.append(len(alive))
        alive[len(most)] = copy = block.copy()
        return copy

    with dask.config.set(scheduler="sync"):
        KMeans(3, init=START, max_iter=4).fit(da.from_array(X, (30, -1)).map_blocks(read, meta=X[:0]))
    assert len(most) > 80
    assert max(most) < 5
