"""LinearSVC, judged by its primal objective: the coefficients of two good fits may differ where that is flat."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import each_linear_form, least_objectives, linear_objectives, make_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as peer
from sklearn.exceptions import ConvergenceWarning
from strategies import EPS, assert_within, each_dtype, seeds, sizes, untidy_csr

import fastml
from fastml.svm import LinearSVC

TIGHT = {"tol": 1e-8, "max_iter": 10**6, "random_state": 0}
CLOSE = 1e-6  # share of the objective: `tol` bounds a gradient, and the hinge's objective is first-order in that


@each_linear_form
@settings(max_examples=15)
@given(n=sizes(4, 70), d=sizes(1, 33), k=st.integers(2, 3), scaling=st.sampled_from([0, 1, 2.5]), seed=seeds)
def test_the_objective_is_the_references(penalty, loss, n, d, k, scaling, seed):
    (X, y), weights = make_classes(n, d, k, seed), np.random.default_rng(seed).uniform(0.2, 2, n)
    options = {"fit_intercept": scaling > 0, "intercept_scaling": scaling or 1, "class_weight": {0: 2, 1: 0.5}}
    model = LinearSVC(penalty, loss, C=0.3, **options, **TIGHT).fit(untidy_csr(X) if seed % 2 else X, y, weights)
    problem = model, X, y, weights, options["class_weight"]
    assert_allclose(linear_objectives(*problem), least_objectives(*problem), rtol=CLOSE)


@each_dtype
@each_linear_form
@pytest.mark.parametrize(("n", "d", "k", "density"), [(4001, 9, 2, 1), (1000, 70, 5, 1), (600, 1500, 3, 0.02)])
def test_the_default_tolerance_is_as_close_as_liblinears(n, d, k, density, penalty, loss, dtype, rng):
    X, y = make_classes(n, d, k)
    X = (X if density == 1 else sp.csr_matrix(X * (rng.random(X.shape) < density))).astype(dtype)
    options = {"C": 0.2, "max_iter": 10**5, "random_state": 0}
    ours, theirs = (kind(penalty, loss, **options).fit(X, y) for kind in (LinearSVC, peer.LinearSVC))
    assert np.all(linear_objectives(ours, X, y) <= (1 + 2e-4) * linear_objectives(theirs, X, y))
    assert (ours.coef_.shape, ours.intercept_.shape) == (theirs.coef_.shape, theirs.intercept_.shape)
    assert np.ndim(ours.n_iter_) == 0


@pytest.mark.parametrize("dual", [True, False])
def test_dual_is_only_a_hint(dual):
    X, y = make_classes(100, 5, 3)
    X[:, 1:3], X[::9] = [0, 4], 0
    model = LinearSVC(dual=dual, **TIGHT).fit(X, y)
    assert_allclose(linear_objectives(model, X, y), least_objectives(model, X, y), rtol=CLOSE)


def test_l1_zeroes_the_coefficients_that_liblinear_does():
    X, y = make_classes(200, 30)
    ours, theirs = (kind("l1", C=0.02, **TIGHT).fit(X, y).coef_ == 0 for kind in (LinearSVC, peer.LinearSVC))
    assert 0 < ours.sum() < 30
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize("k", [2, 4])
def test_predictions_follow_from_dense_or_sparse_coefficients(k):
    X, y = make_classes(300, 19, k)
    model = LinearSVC(random_state=0).fit(X, np.array(list("dbca"))[y])
    coef, scores = model.coef_.copy(), X @ model.coef_.T + model.intercept_
    expected, best = (scores[:, 0], 1 * (scores[:, 0] > 0)) if k == 2 else (scores, scores.argmax(axis=1))
    assert_array_equal(model.decision_function(X[5:6]), model.decision_function(X)[5:6])
    for convert, is_sparse in [(model.sparsify, True), (model.densify, False)]:
        assert convert() is model
        assert sp.issparse(model.coef_) == is_sparse
        for queries in (X, sp.csr_array(X)):
            assert_within(model.decision_function(queries), expected, 64 * EPS * (1 + np.abs(X) @ np.abs(coef).T).max())
            assert_array_equal(model.predict(queries), model.classes_[best])
    assert_array_equal(model.coef_, coef)


@each_linear_form
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_weights_are_copies(penalty, loss, class_weight, rng):
    X, y = make_classes(90, 4, 3)
    counts = rng.integers(3, size=90) * (1 + (y == 0))
    copies = X.repeat(counts, axis=0), y.repeat(counts)
    shares = dict(enumerate(counts.sum() / (3 * np.bincount(y, counts)))) if class_weight else None
    model = LinearSVC(penalty, loss, class_weight=class_weight, **TIGHT).fit(X, y, counts)
    problem = model, *copies, 1.0, shares
    assert_allclose(linear_objectives(*problem), least_objectives(*problem), rtol=CLOSE)


@each_linear_form
@pytest.mark.parametrize(("k", "form"), [(2, np.asarray), (5, np.asarray), (3, sp.csr_matrix)])
def test_one_thread_is_as_many(penalty, loss, k, form):
    X, y = make_classes(8000, 20, k)
    model = LinearSVC(penalty, loss, C=0.02, max_iter=10**5, random_state=0)
    expected = model.fit(form(X), y).decision_function(X)
    with fastml.thread_limit(1):
        assert_array_equal(model.fit(form(X), y).decision_function(X), expected)


@each_linear_form
def test_max_iter_warns(penalty, loss):
    X, y = make_classes(300, 20, apart=4)
    with pytest.warns(ConvergenceWarning):
        assert LinearSVC(penalty, loss, C=100, tol=1e-10, max_iter=1).fit(X, y).n_iter_ == 1


@pytest.mark.parametrize(
    ("params", "word"),
    [
        ({"multi_class": "crammer_singer"}, "crammer_singer"),
        ({"penalty": "l1", "loss": "hinge"}, "hinge"),
        ({"penalty": "l1", "dual": True}, "dual"),
        ({"loss": "hinge", "dual": False}, "dual"),
        *[({name: -1}, name) for name in ("C", "tol", "intercept_scaling", "max_iter", "penalty", "loss")],
    ],
)
def test_a_bad_parameter_is_named(params, word):
    with pytest.raises(ValueError, match=word):
        LinearSVC(**params).fit([[0], [1]], [0, 1])


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="class"):
        LinearSVC().fit([[0], [1]], [1, 1])
