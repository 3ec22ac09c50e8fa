"""LogisticRegression, judged by its coefficients on small problems and by its objective on the others."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from linear import each_bad_table, each_form, on_a_grid
from machines import make_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as peer
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from strategies import EPS, T, assert_within, each_dtype, seeds, sizes

import fastml
from fastml import reference
from fastml.linear_model import LogisticRegression

each_k = pytest.mark.parametrize("k", [2, 3])
SOLVERS = ["lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"]
GAP = 3e-7  # share of the objective: the default tolerance aims at 1e-7, by an estimate of what is left
CLOSE = 1e-8  # between the coefficients of two small fits, each within about 1e-9


def make_overlap(n=150, d=4, k=2, seed=0):
    X, y = make_classes(n, d, k, seed, apart=0.7)
    return on_a_grid(X), y


def assert_optimal(model, X, y, weights=None):
    """The reference's objective, with room for rounding the coefficients to their dtype, which L1 feels directly."""
    options = {"C": model.C, "l1_ratio": model.l1_ratio, "sample_weight": weights}
    best = reference.logistic_regression(X, y, fit_intercept=model.fit_intercept, **options)
    found = reference.logistic_objective(X, y, model.coef_, model.intercept_, **options)
    assert_allclose(found, reference.logistic_objective(X, y, *best, **options), GAP + np.finfo(model.coef_.dtype).eps)


def assert_same_fit(model, expected, atol=CLOSE):
    coef, intercept = expected if isinstance(expected, tuple) else (expected.coef_, expected.intercept_)
    assert_within(model.coef_, coef, atol)
    assert_within(model.intercept_, intercept, atol)


@each_dtype
@given(
    n=sizes(5, 300),
    d=sizes(1, 70),
    k=st.integers(2, 5),
    C=st.sampled_from([0.01, 1, 100]),
    fit_intercept=st.booleans(),
    seed=seeds,
)
def test_the_objective_is_the_references(dtype, n, d, k, C, fit_intercept, seed):
    X, y = make_classes(n, d, k, seed)
    X, weights = X.astype(dtype), np.random.default_rng(seed).uniform(0.2, 3, n) if seed % 2 else None
    model = LogisticRegression(C=C, fit_intercept=fit_intercept).fit(X, y, weights)
    assert model.coef_.dtype == model.predict_proba(X).dtype == dtype
    assert_optimal(model, X, y, weights)


@pytest.mark.parametrize("l1_ratio", [0.4, 1])
@settings(max_examples=12)
@given(n=sizes(30, 200), d=sizes(1, 25), k=st.integers(2, 4), fit_intercept=st.booleans(), seed=seeds)
def test_the_objective_with_l1_is_the_references(l1_ratio, n, d, k, fit_intercept, seed):
    (X, y), weights = make_classes(n, d, k, seed), np.random.default_rng(seed).uniform(0.2, 3, n)
    model = LogisticRegression(C=0.2, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_optimal(model, X, y, weights)


@each_dtype
@pytest.mark.parametrize(
    ("n", "d", "k", "l1_ratio"),
    [(5000, 130, 2, 0), (60_001, 3, 2, 0), (6001, 17, 5, 0), (60, 400, 2, 0), (9001, 20, 2, 1)],
)
def test_large_fits_are_the_references_on_any_number_of_threads(n, d, k, l1_ratio, dtype):
    X, y = make_classes(n, d, k)
    X = X.astype(dtype)
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio).fit(X, y)
    assert_optimal(model, X, y)
    with fastml.thread_limit(1):
        serial = LogisticRegression(C=0.1, l1_ratio=l1_ratio).fit(X, y)
        found = serial.predict_proba(X)
    assert_same_fit(serial, model, atol=0)
    assert_array_equal(found, model.predict_proba(X))


@each_k
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3, "b": 0.5}])
def test_the_attributes_are_scikit_learns(class_weight, fit_intercept, k, rng):
    (X, y), weights = make_overlap(k=k), rng.uniform(0.2, 3, 150)
    labels, options = np.array(list("bac"))[y], {"class_weight": class_weight, "fit_intercept": fit_intercept}
    ours = LogisticRegression(**options).fit(X, labels, weights)
    theirs = peer.LogisticRegression(solver="newton-cholesky", tol=1e-12, **options).fit(X, labels, weights)
    assert ours.get_params() == peer.LogisticRegression(**options).get_params()
    assert ours.n_iter_.shape == (1,)
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_same_fit(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_within(getattr(ours, method)(X), getattr(theirs, method)(X), 20 * CLOSE)


@each_k
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("params", "meant"),
    [
        ({"C": np.inf}, {"C": np.inf}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l2", "C": 0.1}, {"C": 0.1}),
        ({"penalty": "l1", "C": 0.05}, {"C": 0.05, "l1_ratio": 1}),
        ({"penalty": "elasticnet", "C": 0.05, "l1_ratio": 0.6}, {"C": 0.05, "l1_ratio": 0.6}),
    ],
)
def test_any_solver_takes_any_penalty_in_either_spelling(params, meant, solver, k):
    X, y = make_overlap(k=k)
    model, expected = (
        LogisticRegression(solver=solver, **params).fit(X, y),
        reference.logistic_regression(X, y, **meant),
    )
    assert_same_fit(model, expected)
    assert_array_equal(model.coef_ == 0, expected[0] == 0)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("scaling", [1, 0.3, 10])
def test_liblinear_penalises_the_intercept_as_a_constant_column(scaling, l1_ratio):
    X, y = make_overlap()
    options = {"C": 0.5, "l1_ratio": l1_ratio}
    model = LogisticRegression(solver="liblinear", intercept_scaling=scaling, **options).fit(X + 2, y)
    extended = np.column_stack([X + 2, np.full(150, scaling)])
    coef, _ = reference.logistic_regression(extended, y, fit_intercept=False, max_iter=1000, **options)
    assert_same_fit(model, (coef[:, :-1], scaling * coef[:, -1]), atol=10 * CLOSE)


def test_liblinear_refuses_more_than_two_classes():
    with pytest.raises(ValueError, match="liblinear"):
        LogisticRegression(solver="liblinear").fit(*make_overlap(k=3))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shift", [0, 1e6, -1e6, T])
def test_four_points_far_from_the_origin(shift, form):
    X = form(np.arange(4.0)[:, None] + shift)
    model = LogisticRegression().fit(X, [0, 0, 1, 1])
    assert model.coef_[0, 0] == pytest.approx(0.958286, abs=5e-7)
    assert_array_equal(model.predict(X), [0, 0, 1, 1])


@each_k
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_shift_changes_only_the_intercept(l1_ratio, k):
    X, y = make_overlap(k=k)
    far = X + np.array([T, 0, -T, 1e6])
    plain, shifted = (LogisticRegression(l1_ratio=l1_ratio).fit(table, y) for table in (X, far))
    assert_within(shifted.coef_, plain.coef_, CLOSE)
    assert_within(shifted.predict_proba(far), plain.predict_proba(X), 16 * EPS * T * np.abs(plain.coef_).sum())


@each_k
def test_without_a_penalty_the_coefficients_follow_the_units(k):
    (X, y), units = make_overlap(k=k), np.array([1e-9, 1, 1e4, 1e12])
    model = LogisticRegression(C=np.inf).fit(X * units, y)
    assert_within(model.coef_ * units, reference.logistic_regression(X, y, C=np.inf)[0], CLOSE)


@each_k
@pytest.mark.parametrize(("n", "d"), [(200, 6), (20_000, 12), (2000, 90)])
def test_shifted_correlated_columns_in_mixed_units_converge_by_default(n, d, k, rng):
    X, y = make_classes(n, d, k)
    X = (X + 5 * rng.normal(size=(n, 1)) + 100 * rng.normal(size=d)) * np.geomspace(1e-3, 1e5, d)
    assert_optimal(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_wine])
def test_raw_measurements_converge_by_default(load):
    X, y = load(return_X_y=True)
    assert_optimal(LogisticRegression().fit(X, y), X, y)


def test_a_rare_class_and_a_rare_column_converge_by_default(rng):
    X, y = rng.normal(size=(30_000, 5)), np.zeros(30_000, int)
    X[:, 4] = 0
    X[-5:, 4], y[-12:-2] = 50, 1
    assert_optimal(LogisticRegression().fit(X, y), X, y)


@each_k
@pytest.mark.parametrize("C", [1, np.inf])
def test_collinear_and_constant_columns_do_no_harm(C, k):
    X, y = make_overlap(k=k)
    X = np.column_stack([X, 2 * X[:, 0], np.eye(4)[np.arange(150) % 4], np.full(150, 0.1), np.zeros(150)])
    model = LogisticRegression(C=C).fit(X, y)
    assert_optimal(model, X, y)
    assert_within(model.coef_[:, -2:], np.zeros((len(model.coef_), 2)), CLOSE)


@pytest.mark.parametrize(
    "load",
    [
        lambda: ([[0], [1], [2], [3]], [0, 0, 1, 1]),
        lambda: ([[T], [T + 1], [T + 2], [T + 3], [T + 4], [T + 5]], [0, 0, 1, 1, 2, 2]),
        lambda: make_classes(20, 40),
        lambda: make_classes(5000, 6, apart=30),
        lambda: load_iris(return_X_y=True),
    ],
    ids=["line", "three far classes", "wide", "large", "one class of iris"],
)
def test_separable_classes_without_a_penalty_warn(load):
    X, y = load()
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert np.isfinite(np.append(model.coef_, model.intercept_)).all()
    assert model.score(X, y) > 0.98


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_max_iter_warns(l1_ratio):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(C=100, l1_ratio=l1_ratio, max_iter=1).fit(*load_breast_cancer(return_X_y=True))
    assert_array_equal(model.n_iter_, [1])


@each_k
def test_a_warm_start_saves_steps_and_reaches_the_same_optimum(k):
    X, y = make_classes(200, 5, k, apart=2)
    model = LogisticRegression(warm_start=True).fit(X + 10, y)
    cold = model.n_iter_[0]
    assert model.fit(X + 10, y).n_iter_[0] <= 2 < cold
    assert_optimal(model.set_params(C=0.01).fit(-30 * X, y), -30 * X, y)


@each_k
@pytest.mark.parametrize("params", [{}, {"class_weight": "balanced"}, {"l1_ratio": 0.5}, {"C": np.inf}])
def test_weights_are_copies(params, k, rng):
    X, y = make_overlap(k=k)
    counts = rng.integers(3, size=150) * (1 + (y == 0))
    X[counts == 0] = T
    copied = LogisticRegression(**params).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_fit(LogisticRegression(**params).fit(X, y, counts), copied)


@pytest.mark.parametrize(("k", "absent"), [(3, 0), (3, 2), (4, 1)])
@pytest.mark.parametrize("by_class", [False, True])
def test_a_class_of_no_weight_is_never_predicted(k, absent, by_class):
    X, y = make_overlap(k=k)
    model = LogisticRegression(class_weight={absent: 0} if by_class else None)
    model.fit(X, y, None if by_class else y != absent)
    assert_array_equal(model.classes_, np.arange(k))
    assert_array_equal(model.predict_proba(100 * X)[:, absent], 0)
    assert absent not in model.predict(100 * X)
    without = LogisticRegression().fit(X[y != absent], y[y != absent])
    assert_within(np.delete(model.predict_proba(X), absent, axis=1), without.predict_proba(X), 20 * CLOSE)


@each_dtype
@given(d=sizes(1, 70), k=sizes(2, 20), seed=seeds)
def test_predictions_follow_from_the_coefficients_for_one_row_as_for_many(dtype, d, k, seed):
    X, y = make_classes(101, d, k, seed)
    X = X.astype(dtype)
    model = LogisticRegression().fit(X, y)
    scores = X.astype(np.float64) @ model.coef_.T + model.intercept_
    expected = reference.logistic_probabilities(X, model.coef_, model.intercept_)
    bound = (d + k + 8) * np.finfo(dtype).eps * (1 + np.abs(X) @ np.abs(model.coef_.T) + np.abs(model.intercept_)).max()
    for queries, rows in [(X, np.arange(101)), (sp.csr_array(X), np.arange(101)), (X[100:], [100])]:
        assert_within(model.decision_function(queries), scores[rows, 0] if k == 2 else scores[rows], bound)
        assert_within(model.predict_proba(queries), expected[rows], 2 * bound)
        assert_within(expected[rows, model.predict(queries)], expected[rows].max(axis=1), 2 * bound)


@each_k
@each_dtype
def test_far_queries_do_not_overflow(k, dtype):
    X, y = make_overlap(k=k)
    model, far = LogisticRegression().fit(X.astype(dtype), y), (1e20 * X).astype(dtype)
    assert_within(model.predict_proba(far), np.eye(k)[model.predict(far)], np.finfo(dtype).eps)


@each_k
def test_ties_go_to_the_first_class(k):
    model = LogisticRegression(fit_intercept=False).fit(*make_overlap(k=k))
    for n in (1, 5000):
        assert_array_equal(model.predict(np.zeros((n, 4))), np.zeros(n))


@each_k
def test_sparse_coefficients_predict_as_dense_ones(k):
    X, y = make_overlap(d=12, k=k)
    model = LogisticRegression(C=0.1, l1_ratio=1).fit(X, y)
    coef, expected = model.coef_.copy(), model.predict_proba(X)
    for convert, is_sparse in [(model.sparsify, True), (model.densify, False)]:
        assert convert() is model
        assert sp.issparse(model.coef_) == is_sparse
        for queries in (X, sp.csr_array(X)):
            assert_within(model.predict_proba(queries), expected, 64 * EPS)
    assert_array_equal(model.coef_, coef)


@each_k
@each_form
def test_every_form_of_input_gives_the_same_fit(form, k):
    X, y = make_overlap(k=k)
    X[X < 0] = 0
    model = LogisticRegression().fit(form(X), y)
    assert_same_fit(model, expected := reference.logistic_regression(X, y))
    assert_within(model.predict_proba(form(X)), reference.logistic_probabilities(X, *expected), 20 * CLOSE)


@each_k
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_proximal_gradient_steps_gain_nothing_on_a_wide_sparse_fit(l1_ratio, k, rng):
    X = sp.random_array((600, 3000), density=0.01, rng=rng).tocsr()
    y, options = (X @ rng.normal(size=(3000, k))).argmax(axis=1), {"C": 2, "l1_ratio": l1_ratio}
    model = LogisticRegression(**options).fit(X, y)
    coef, intercept = model.coef_, model.intercept_
    found = reference.logistic_objective(X.toarray(), y, coef, intercept, **options)
    rate = 1 / (600 + X.power(2).sum() / 10)  # under twice the inverse of the largest curvature, so each step descends
    for _ in range(1000):
        chances = reference.logistic_probabilities(X @ coef.T, np.eye(len(coef)), intercept)
        errors = 2 * (chances - np.eye(k)[y])[:, -len(coef) :]
        coef, intercept = coef - rate * (errors.T @ X + (1 - l1_ratio) * coef), intercept - rate * errors.sum(axis=0)
        coef = np.sign(coef) * np.maximum(np.abs(coef) - rate * l1_ratio, 0)
    assert_allclose(reference.logistic_objective(X.toarray(), y, coef, intercept, **options), found, rtol=GAP)


def test_the_input_is_not_changed(rng):
    given = *make_overlap(k=3), rng.uniform(0.5, 2, 150)
    kept = [values.copy() for values in given]
    LogisticRegression(class_weight="balanced").fit(*given).predict_proba(given[0])
    for values, copy in zip(given, kept, strict=True):
        assert_array_equal(values, copy)


def test_a_frame_must_keep_its_columns():
    X, y = make_overlap(d=2)
    frame = pd.DataFrame(X, columns=["age", "dose"])
    model = LogisticRegression().fit(frame, pd.Series(y == 1))
    assert list(model.feature_names_in_) == ["age", "dose"]
    assert model.predict(frame).dtype == bool
    with pytest.raises(ValueError, match=r"order|names"):
        model.predict(frame[["dose", "age"]])


@each_bad_table
def test_a_bad_table_is_refused_and_leaves_no_model(X, word):
    model = LogisticRegression()
    with pytest.raises(ValueError, match=word):
        model.fit(X, [0, 1, 1])
    with pytest.raises(NotFittedError):
        model.predict([[0, 1]])
    model.fit([[0, 1], [1, 0], [2, 2]], [0, 1, 1])
    for method in (model.predict, model.predict_proba, model.decision_function):
        with pytest.raises(ValueError, match=word):
            method(X)


@pytest.mark.parametrize(
    ("y", "weights", "word"),
    [
        ([1, 1, 1], None, "class"),
        ([0, 1, 1], [0, 1, 1], "class"),
        ([0.5, 1, 2], None, "continuous"),
        ([0, 1], None, "samples"),
        ([0, 1, 1], [1, -1, 1], "sample_weight"),
    ],
)
def test_bad_labels_and_weights_are_refused(y, weights, word):
    with pytest.raises(ValueError, match=word):
        LogisticRegression().fit([[0], [1], [2]], y, weights)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("C", 0), ("C", np.nan), ("l1_ratio", 1.5), ("class_weight", "even")],
        *[(name, -1) for name in ("C", "l1_ratio", "tol", "max_iter", "solver", "penalty", "intercept_scaling")],
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        LogisticRegression(**{name: value}).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("n", "d", "k"), [(2000, 100, 2), (1000, 60, 4), (150, 1500, 2)])
def test_columns_that_differ_by_little_are_told_apart(n, d, k):
    differences, y = make_overlap(n, d, k)
    X = 1e3 * np.random.default_rng(1).normal(size=(n, 1)) + 1e-2 * differences
    assert_optimal(LogisticRegression().fit(X, y), X, y)


def objective(model, X, y):
    coef, intercept = model.coef_.astype(np.float64), model.intercept_.astype(np.float64)
    return reference.logistic_objective(X.astype(np.float64), y, coef, intercept, C=model.C, l1_ratio=model.l1_ratio)


@each_k
@each_dtype
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("row", [0, 7])
def test_an_outlier_on_its_own_side_changes_nothing(row, l1_ratio, dtype, k):
    X, y = make_overlap(3000, 20, k)
    X, others = X.astype(dtype), np.arange(len(X)) != row
    clean = LogisticRegression(l1_ratio=l1_ratio).fit(X[others], y[others])
    X[row, np.abs(clean.coef_).max(axis=0).argmax()] = 999_999_999
    y[row] = clean.predict(X[[row]])[0]
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert objective(model, X, y) <= objective(clean, X, y) * (1 + GAP + np.finfo(dtype).eps)


@each_k
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_heavy_tails_fit_no_worse_than_without_their_outliers(l1_ratio, k, rng):
    X = rng.standard_cauchy((3000, 20)) ** 3
    y = (X @ rng.normal(size=(20, k)) + 30 * rng.gumbel(size=(3000, k))).argmax(axis=1)
    usual = np.abs(X).max(axis=1) < 1e5
    model, other = (LogisticRegression(l1_ratio=l1_ratio).fit(X[rows], y[rows]) for rows in (slice(None), usual))
    assert objective(model, X, y) <= objective(other, X, y) * (1 + GAP)


def test_l1_on_rare_classes_in_float32_is_as_good_as_in_float64(rng):
    X, y = on_a_grid(100 * rng.normal(size=(3000, 20))), np.zeros(3000, int)
    y[np.argsort(X[:, 0] + 100 * rng.normal(size=3000))[-18:]] = np.arange(1, 7).repeat(3)
    single, double = (LogisticRegression(C=1e4, l1_ratio=1).fit(X.astype(each), y) for each in ("f4", "f8"))
    assert_allclose(objective(single, X, y), objective(double, X, y), GAP + np.finfo(np.float32).eps)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_l1_on_nearly_collinear_columns_converges_by_default(l1_ratio, rng):
    differences, y = make_overlap(3000, 20)
    X = 1e3 * rng.normal(size=(3000, 1)) + 1e-2 * differences
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    slopes = (model.predict_proba(X)[:, 1] - y) @ X + (1 - l1_ratio) * model.coef_[0]
    assert np.abs(slopes).max() <= l1_ratio + 1e-3
    assert model.n_iter_[0] <= 10


@pytest.mark.parametrize("seed", range(4))
def test_softmax_does_not_stop_on_curvature_that_sentinels_have_lost(seed):
    X, y = make_classes(3000, 20, 7, seed)
    X[[5, 900, 2000], [1, 15, 17]] = 999_999_999
    found, tight = (LogisticRegression(fit_intercept=False, tol=tol, max_iter=1000).fit(X, y) for tol in (1e-4, 1e-7))
    values = [reference.logistic_objective(X, y, each.coef_, each.intercept_) for each in (found, tight)]
    assert values[0] <= values[1] * (1 + 1e-6)
