"""The reference's kernels and support vector machines against scikit-learn's."""

import numpy as np
import pytest
from machines import (
    drift,
    each_convex_kernel,
    each_linear_form,
    gram,
    least_objectives,
    libsvm_tol,
    linear_objectives,
    make_classes,
    make_curve,
    quiet_libsvm,
    spread,
    unpack,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as peer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise as peer_pairwise
from strategies import assert_within

from fastml import reference

TOL = 1e-9


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *[(name, {}) for name in ("linear", "rbf", "polynomial", "sigmoid")],
        ("rbf", {"gamma": 0.7}),
        ("polynomial", {"gamma": 0.7, "degree": 2, "coef0": -3}),
        ("sigmoid", {"gamma": 0.7, "coef0": -3}),
    ],
)
def test_kernels(name, params, rng):
    X, Y = rng.normal(size=(9, 5)), rng.normal(size=(7, 5))
    ours, theirs = (getattr(module, f"{name}_kernel") for module in (reference, peer_pairwise))
    for other in (Y, None):
        assert_allclose(ours(X, other, **params), theirs(X, other, **params), rtol=1e-12, atol=1e-12)


def assert_same_machines(machines, model, K):
    coef, theirs = np.column_stack([machine.coef for machine in machines]), spread(model, len(K))
    tol = libsvm_tol(K, theirs, TOL)
    bound = np.sqrt(K.diagonal().max()) * drift(coef, theirs, tol) + tol
    assert_within(K @ coef, K @ theirs, bound)
    assert_within([machine.intercept for machine in machines], unpack(model)[1], bound + tol)


@each_convex_kernel
@pytest.mark.parametrize("k", [2, 4])
def test_svc(params, k, rng):
    (X, y), weights = make_classes(80, 4, k), rng.uniform(0.5, 2, 80)
    K = gram(X, X, **params)
    ours, theirs = reference.svc(K, y, weights, tol=TOL), peer.SVC(tol=TOL, **params).fit(X, y, weights)
    assert_same_machines(ours.machines, theirs, K)
    queries = 2 * rng.normal(size=(200, 4))
    assert_array_equal(reference.svc_predict(ours, gram(queries, X, **params)), theirs.predict(queries))


@each_convex_kernel
def test_svr(params, rng):
    (X, y), weights = make_curve(50, 3), rng.uniform(0.5, 2, 50)
    K = gram(X, X, **params)
    theirs = peer.SVR(epsilon=0.3, tol=TOL, **params).fit(X, y, weights)
    assert_same_machines([reference.svr(K, y, weights, 0.3, tol=TOL)], theirs, K)


def test_four_points_with_a_hard_margin():
    K = reference.linear_kernel([[0, 0], [1, 0], [2, 0], [0, 2]])
    (machine,) = reference.svc(K, [0, 0, 1, 1], np.inf, tol=1e-12).machines
    assert_allclose([*machine.coef, machine.intercept, machine.objective], [0, 4, -3, -1, 3, -4], atol=1e-10)


@pytest.mark.parametrize("apart", [1, 30])
def test_platts_sigmoid_is_a_logistic_regression_on_soft_targets(apart, rng):
    positive, counts = rng.random(60) < 0.3, rng.integers(4, size=60)
    decisions = rng.normal(size=60) + apart * positive
    A, B = reference.platt_sigmoid(decisions, positive, counts)
    decisions, positive = decisions.repeat(counts), positive.repeat(counts)
    targets = np.where(positive, (positive.sum() + 1) / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    model.fit(np.tile(decisions, 2)[:, None], np.repeat([0, 1], len(targets)), np.append(targets, 1 - targets))
    assert_allclose([A, B], [model.coef_.item(), model.intercept_.item()], rtol=1e-8)


def test_coupling_recovers_a_distribution_from_its_own_ratios(rng):
    p, (i, j) = rng.dirichlet(np.ones(6), size=20), np.triu_indices(6, 1)
    assert_allclose(reference.couple_pairs(p[:, i] / (p[:, i] + p[:, j]), 6), p, atol=1e-12)


@quiet_libsvm
def test_coupling_is_what_libsvm_iterates_towards():
    X, y = make_classes(120, 3, 4)
    model = peer.SVC(probability=True, decision_function_shape="ovo", random_state=0).fit(X, y)
    pairwise = reference.platt_probability(model.decision_function(X), model.probA_, model.probB_)
    assert_within(reference.couple_pairs(pairwise, 4), model.predict_proba(X), 0.005)  # where libsvm stops


@each_linear_form
@pytest.mark.parametrize(("k", "options"), [(2, {"fit_intercept": False}), (2, {}), (3, {"intercept_scaling": 3.0})])
def test_linear_svm(penalty, loss, k, options, rng):
    (X, y), weights, class_weight = make_classes(60, 5, k), rng.uniform(0.5, 2, 60), {0: 3, 1: 0.5}
    model = peer.LinearSVC(penalty, loss, C=0.3, tol=1e-8, max_iter=10**6, class_weight=class_weight, **options)
    model.set_params(random_state=0).fit(X, y, weights)
    problem = model, X, y, weights, class_weight
    assert_allclose(least_objectives(*problem), linear_objectives(*problem), rtol=1e-7)
