"""SVC and SVR against the KKT conditions, the reference, libsvm and their own invariances."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from machines import (
    KERNELS,
    assert_optimal,
    dense,
    drift,
    each_convex_kernel,
    each_kernel,
    gram,
    libsvm_tol,
    make_classes,
    make_curve,
    make_problem,
    quiet_libsvm,
    spread,
    unpack,
    values,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as peer
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from strategies import EPS, T, assert_within, each_dtype, seeds, sizes, untidy_csr

import fastml
from fastml import reference
from fastml.svm import SVC, SVR

RBF, TIGHT = KERNELS["rbf"], 1e-9
SAME = 1e-3  # between two fits at TIGHT: `drift` for a few hundred coefficients, times the length of a row
each_machine = pytest.mark.parametrize("kind", [SVC, SVR])


def machine(kind, **params):
    """Decisions by pair are continuous in the coefficients, which sums of votes are not."""
    return kind(**params, **({"decision_function_shape": "ovo"} if kind is SVC else {}))


def assert_same_weights(coef, expected, K, tol):
    assert_within(K @ coef, K @ expected, np.sqrt(K.diagonal().max()) * drift(coef, expected, tol) + tol)


@each_convex_kernel
@given(n=sizes(5, 130), d=sizes(1, 20), k=st.integers(2, 5), C=st.sampled_from([0.03, 1.0, 4.0]), seed=seeds)
def test_svc_agrees_with_the_reference(params, n, d, k, C, seed):
    (X, y), weights = make_classes(n, d, k, seed), np.random.default_rng(seed).uniform(0.2, 2, n)
    model, K = SVC(C=C, tol=1e-5, **params).fit(X, y, weights), gram(X, X, **params)
    assert_optimal(model, X, y, weights)
    expected = np.column_stack([each.coef for each in reference.svc(K, y, C * weights, tol=1e-5).machines])
    assert_same_weights(spread(model, n), expected, K, 1.25e-5)


@each_convex_kernel
@given(n=sizes(2, 100), d=sizes(1, 20), epsilon=st.sampled_from([0.0, 0.1, 0.6]), seed=seeds)
def test_svr_agrees_with_the_reference(params, n, d, epsilon, seed):
    (X, y), weights = make_curve(n, d, seed), np.random.default_rng(seed).uniform(0.2, 2, n)
    model, K = SVR(C=0.2, epsilon=epsilon, tol=1e-4, **params).fit(X, y, weights), gram(X, X, **params)
    assert_optimal(model, X, y, weights)
    expected = reference.svr(K, y, 0.2 * weights, epsilon, tol=1e-4).coef
    assert_same_weights(spread(model, n)[:, 0], expected, K, 1.25e-4)


@each_dtype
@pytest.mark.parametrize(
    ("n", "d", "k", "params"),
    [
        (4001, 5, 2, RBF),
        (1500, 4, 2, RBF | {"C": 1000.0}),
        (1100, 3, 2, {"kernel": "rbf", "gamma": 300.0}),
        (1100, 3, 2, RBF | {"C": 1e-3}),
        (1000, 6, 2, RBF | {"tol": TIGHT}),
        (2003, 7, 2, RBF | {"shrinking": False}),
        (2003, 7, 2, RBF | {"cache_size": 0.01}),
        *[(1030, d, 2, {"kernel": "rbf", "gamma": 1 / d, "C": 10.0}) for d in (1, 63, 64)],
        (1030, 131, 3, {"kernel": "rbf", "gamma": 0.01, "cache_size": 0.1}),
        (1030, 70, 2, {"kernel": "linear", "C": 0.1, "cache_size": 1, "shrinking": False}),
        (1300, 8, 26, RBF),
        *[(1500, 9, 3, KERNELS[name]) for name in ("linear", "poly", "sigmoid")],
        (2500, 5, None, RBF),
        (1000, 3, None, RBF | {"C": 100.0, "epsilon": 0.0}),
        (1030, 70, None, {"kernel": "rbf", "gamma": 0.01, "cache_size": 0.1, "shrinking": False}),
        *[(1000, 6, None, KERNELS[name]) for name in ("linear", "poly", "sigmoid")],
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else None,
)
def test_problems_of_many_working_sets_end_at_the_optimum(n, d, k, params, dtype):
    X, y = make_classes(n, d, k) if k else make_curve(n, d)
    X = X.astype(dtype)
    assert_optimal((SVC if k else SVR)(**params).fit(X, y), X, y)


@each_machine
@pytest.mark.parametrize("name", ["rbf", "linear"])
@pytest.mark.parametrize("flaw", ["duplicates", "constant columns", "equal rows", "outlier", "sorted", "rare classes"])
def test_awkward_tables_end_at_the_optimum(kind, name, flaw, rng):
    model = kind(**KERNELS[name])
    X, y = make_problem(model, 1000, 6)
    match flaw:
        case "duplicates":  # with labels that disagree
            X = X[rng.integers(40, size=1000)]
        case "constant columns":
            X[:, 1:4] = [0, 7, -2]
        case "equal rows":
            X[:] = X[0]
        case "outlier":
            X[500] *= 1e4 if name == "rbf" else 30
        case "sorted":
            X, y = X[y.argsort()], np.sort(y)
        case "rare classes":
            y = np.repeat([2, 0, 1], [1, 992, 7])
    assert_optimal(model.fit(X, y), X, y)


@each_convex_kernel
@pytest.mark.parametrize("n", [7, 64])
def test_tiny_problems_are_solved_closely_whatever_the_tolerance(params, n):
    for kind, (X, y) in [(SVC, make_classes(n, 4)), (SVR, make_curve(n, 4))]:
        assert_optimal(kind(tol=0.1, **params).fit(X, y), X, y, tol=1e-8)


@each_convex_kernel
@pytest.mark.parametrize("k", [2, 4, None])
def test_the_dual_objective_is_libsvms(params, k):
    X, y = make_classes(700, 6, k) if k else make_curve(700, 6)
    ours, theirs = (kind(**params).fit(X, y) for kind in ((SVC, peer.SVC) if k else (SVR, peer.SVR)))
    K, coefs = gram(X, X, **params), [spread(model, 700) for model in (ours, theirs)]
    gains = [np.abs(c).sum(axis=0) if k else y @ c - 0.1 * np.abs(c).sum(axis=0) for c in coefs]
    objectives = [np.sum(c * (K @ c), axis=0) / 2 - gain for c, gain in zip(coefs, gains, strict=True)]
    # By convexity, neither is above the other by more than half its violation times the distance between them.
    assert_within(*objectives, 1.25e-3 / 2 * np.abs(coefs[0] - coefs[1]).sum(axis=0) + 1e-9)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, sp.csr_array])
@pytest.mark.parametrize("name", ["linear", "rbf"])
@pytest.mark.parametrize("k", [2, 4, None])
def test_attributes_and_decisions_have_libsvms_layout_and_signs(k, name, form):
    X, y = make_classes(150, 8, k) if k else make_curve(150, 8)
    options = {"class_weight": {"d": 2, "b": 0.5}, "decision_function_shape": "ovo"} if k else {}
    y = np.array(list("dbca"))[y] if k else y
    kinds = (SVC, peer.SVC) if k else (SVR, peer.SVR)
    ours, theirs = (kind(tol=TIGHT, **KERNELS[name], **options).fit(form(X), y) for kind in kinds)
    for key in ("support_", "n_support_", "shape_fit_", "fit_status_", *["classes_", "class_weight_"] * bool(k)):
        assert_array_equal(getattr(ours, key), getattr(theirs, key), err_msg=key)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert hasattr(ours, "coef_") == (name == "linear")
    assert_array_equal(dense(ours.support_vectors_), X[ours.support_])
    K, coef = gram(X, X, **KERNELS[name]), spread(theirs, 150)
    bound = 2 * np.sqrt(K.max()) * drift(spread(ours, 150), coef, libsvm_tol(K, coef, TIGHT)).max() + 1e-4
    assert bound < 0.02
    for key in ("support_vectors_", "dual_coef_", "intercept_", *["coef_"] * (name == "linear")):
        found, expected = getattr(ours, key), getattr(theirs, key)
        assert (sp.issparse(found), found.dtype) == (sp.issparse(expected), expected.dtype), key
        assert_within(dense(found), dense(expected), 0.02 if key == "dual_coef_" else bound)
    assert_within(values(ours, form(X)), values(theirs, form(X)), bound)


@each_dtype
@each_kernel
@pytest.mark.parametrize(("k", "d"), [(2, 3), (5, 17), (3, 70), (None, 9)])
def test_predictions_follow_from_the_attributes_alone_or_in_a_batch(params, k, d, dtype):
    X, y = make_classes(531, d, k) if k else make_curve(531, d)
    X, queries, y = X[:200].astype(dtype), X[200:].astype(dtype), y[:200]
    model = machine(SVC if k else SVR, **params).fit(X, y)
    assert model.support_vectors_.dtype == np.float64
    (coef, intercepts), K = unpack(model), gram(queries, model.support_vectors_, **params)
    expected, found = K @ coef + intercepts, values(model, queries)
    bound = 8 * (d + 200) * EPS * max(1, np.abs(K).max()) * np.abs(coef).sum()
    assert_within(found, expected if k and k > 2 else expected[:, 0] * (-1 if k else 1), bound)
    if k:
        assert_array_equal(model.predict(queries), reference.svc_votes(expected, k).argmax(axis=1))
    for rows in (slice(0, 1), slice(330, 331), slice(100, 107)):
        assert_array_equal(values(model, queries[rows]), found[rows])
    assert_array_equal(values(pickle.loads(pickle.dumps(model)), queries), found)


def test_votes_and_their_ties(rng):
    (X, y), queries = make_classes(200, 3, 6, apart=0.3), rng.normal(size=(500, 3))
    model = machine(SVC, **RBF).fit(X, y)
    pairs, (first, second) = model.decision_function(queries), np.triu_indices(6, 1)
    votes, margins = reference.svc_votes(pairs, 6), pairs @ (np.eye(6)[first] - np.eye(6)[second])
    scores = votes + margins / (3 * (np.abs(margins) + 1))
    assert (scores.argmax(axis=1) != votes.argmax(axis=1)).any()
    assert_array_equal(model.predict(queries), votes.argmax(axis=1))
    assert_within(SVC(**RBF).fit(X, y).decision_function(queries), scores, 1e-12)
    assert_array_equal(SVC(break_ties=True, **RBF).fit(X, y).predict(queries), scores.argmax(axis=1))
    with pytest.raises(ValueError, match="break_ties"):
        model.set_params(break_ties=True).fit(X, y).predict(queries)


@each_machine
@each_convex_kernel
def test_sparse_precomputed_and_callable_forms_give_one_model(kind, params, rng):
    model = machine(kind, tol=TIGHT, **params)
    X, y = make_problem(model, 200, 12)
    X *= rng.random(X.shape) < 0.4
    X[[3, -1]] = 0
    X, queries, y = X[:150], X[150:], y[:150]
    expected = values(model.fit(X, y), queries)
    assert_within(values(model, untidy_csr(queries)), expected, 1e-9)
    model.fit(untidy_csr(X), y)
    for form in (np.asarray, sp.csr_array, sp.coo_matrix):
        assert_within(values(model, form(queries)), expected, SAME)
    model.set_params(kernel="precomputed").fit(gram(X, X, **params), y)
    assert_within(values(model, gram(queries, X, **params)), expected, SAME)
    model.set_params(kernel=lambda A, B: gram(A, B, **params)).fit(X, y)
    assert_within(values(model, queries), expected, SAME)


def test_a_callable_kernel_on_strings():
    def shared_letters(A, B):
        assert len(B) == 5
        return np.array([[len(set(a) & set(b)) for b in B] for a in A], dtype=float)

    model = SVC(kernel=shared_letters, C=10).fit(["ab", "abc", "xy", "xyz", "bca"], [0, 0, 1, 1, 0])
    assert model.predict(["zyx", "cab"]).tolist() == [1, 0]


def test_cross_validation_slices_a_precomputed_kernel_both_ways():
    X, y = make_classes(150, 4, 3)
    found = cross_val_predict(SVC(kernel="precomputed", tol=TIGHT), gram(X, X, **RBF), y)
    assert_array_equal(found, cross_val_predict(SVC(tol=TIGHT, **RBF), X, y))


@each_machine
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_named_gammas(kind, gamma, form, rng):
    model = machine(kind, gamma=gamma, tol=TIGHT)
    X, y = make_problem(model, 120, 5)
    X = (2 * X + np.arange(5)) * (rng.random(X.shape) < 0.6)
    expected = clone(model).set_params(gamma=1 / (5 * X.var()) if gamma == "scale" else 1 / 5).fit(X, y)
    assert_within(values(model.fit(form(X), y), form(X)), values(expected, X), SAME)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    "model", [machine(SVC), machine(SVC, class_weight="balanced"), machine(SVC, kernel="linear"), SVR()], ids=str
)
def test_weights_are_copies(model, form, rng):
    model = clone(model).set_params(tol=TIGHT)
    X, y = make_problem(model, 200, 4)
    counts = rng.integers(3, size=200) * (1 + (X[:, 0] > 0))
    expected = values(clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts)), X)
    assert_within(values(model.fit(form(X), y, counts), X), expected, 5 * SAME)  # copies share a coefficient freely
    assert counts[model.support_].all()
    assert_array_equal(dense(model.support_vectors_), X[model.support_])


def test_class_weights_multiply_the_bounds(rng):
    (X, y), weights = make_classes(600, 4, 3), rng.integers(3, size=600)
    model = SVC(class_weight={0: 5, 2: 0.25}, **RBF).fit(X, y, weights)
    assert_optimal(model, X, y, weights * np.array([5, 1, 0.25])[y])


@each_machine
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("shift", [1e6, T])
@pytest.mark.parametrize("name", ["linear", "rbf"])
def test_a_shift_changes_no_decision(kind, name, shift, form):
    model = machine(kind, tol=TIGHT, **KERNELS[name])
    X, y = make_problem(model, 200, 4)
    X = np.round(X * 1024) / 1024  # so that the shift is exact
    expected = values(clone(model).fit(X, y), X)
    assert_within(values(model.fit(form(X + shift), y), form(X + shift)), expected, SAME)


@pytest.mark.parametrize(("d", "k"), [(6, 2), (70, 2), (6, 7), (6, None)])
def test_one_thread_is_as_many(d, k):
    X, y = make_classes(2500, d, k) if k else make_curve(2500, d)
    kind = SVC if k else SVR
    many, capped = kind().fit(X, y), kind(n_jobs=1).fit(X, y)
    with fastml.thread_limit(1):
        one = kind().fit(X, y)
        expected = values(one, X)
    for key in ("support_", "dual_coef_", "intercept_", "n_iter_"):
        assert_array_equal(getattr(many, key), getattr(one, key))
        assert_array_equal(getattr(capped, key), getattr(one, key))
    assert_array_equal(values(many, X), expected)


@quiet_libsvm
@pytest.mark.parametrize("k", [2, 4])
def test_probabilities_are_coupled_sigmoids_as_good_as_libsvms(k):
    X, y = make_classes(1600, 4, k)
    train, queries, truth = (X[:600], y[:600]), X[600:], y[600:]
    options = {"probability": True, "random_state": 0, "decision_function_shape": "ovo"}
    ours, theirs = SVC(**options).fit(*train), peer.SVC(**options).fit(*train)
    found = ours.predict_proba(queries)
    assert log_loss(truth, found) <= 1.03 * log_loss(truth, theirs.predict_proba(queries))  # the folds differ
    assert ours.probA_.shape == ours.probB_.shape == theirs.probA_.shape
    assert_allclose(ours.predict_log_proba(queries), np.log(found), rtol=1e-12)
    assert_array_equal(clone(ours).fit(*train).predict_proba(queries), found)
    assert_array_equal(ours.dual_coef_, SVC().fit(*train).dual_coef_)
    pairs = ours.decision_function(queries).reshape(1000, -1) * (-1 if k == 2 else 1)
    expected = reference.couple_pairs(reference.platt_probability(pairs, ours.probA_, ours.probB_), k)
    assert_within(found, expected, 1e-6)  # a pair's probability may be kept 1e-7 away from 0 and 1


def test_probabilities_are_exact_for_one_row_and_finite_for_a_class_of_one(rng):
    X, y = rng.normal(size=(40, 2)), np.repeat([0, 1, 2], [20, 19, 1])
    model = SVC(probability=True, random_state=0).fit(X, y)
    found = model.predict_proba(X)
    assert found.min() >= 0
    assert_within(found.sum(axis=1), np.ones(40), 1e-12)
    assert_array_equal(model.predict_proba(X[7:8]), found[7:8])
    assert not hasattr(SVC().fit(X, y), "predict_proba")


def test_probabilities_of_random_labels_are_not_learnt_from_the_training_rows(rng):
    X, y = rng.normal(size=(400, 10)), rng.integers(2, size=400)
    model = SVC(C=100, gamma=0.3, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.predict_proba(X).max() < 0.8


@pytest.mark.parametrize(("d", "k", "shift"), [(4, 2, 0), (6, 5, 1e6), (70, 3, 0)])
def test_a_large_batch_gets_the_classes_of_its_decision_values(d, k, shift):
    """Large batches take a first pass in float32. Half of these rows lie on a boundary, to within its rounding."""
    X, y = make_classes(3000, d, k)
    model = SVC(gamma=1 / d).fit(X + shift, y)
    found = model.predict(X + shift)
    near, far = (X[chosen][:200] + shift for chosen in (found == found[0], found != found[0]))
    for _ in range(30):
        middle = (near + far) / 2
        is_near = (model.predict(middle) == found[0])[:, None]
        near, far = np.where(is_near, middle, near), np.where(is_near, far, middle)
    rows = np.concatenate([near, far, X[:400] + shift])
    expected = np.concatenate([model.predict(part) for part in np.split(rows, 8)])
    assert model._machine().has_rough_pass(200 * len(rows))
    assert_array_equal(model.predict(np.tile(rows, (200, 1))), np.tile(expected, 200))
