"""The reference's linear models and PCA answer to scikit-learn, SciPy and NIST."""

import numpy as np
import pytest
from linear import assert_certified, each_nist_file, make_line, read_nist
from machines import make_classes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from strategies import T

from fastml import reference


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 2.5])
@pytest.mark.parametrize(("n", "d"), [(40, 5), (6, 15)])
def test_least_squares(n, d, alpha, fit_intercept, rng):
    (X, y), weights = make_line(n, d), rng.uniform(0.2, 3, n)
    X[:, 1] = 4 * X[:, 0]
    peer = (Ridge(alpha) if alpha else LinearRegression()).set_params(fit_intercept=fit_intercept).fit(X, y, weights)
    found = reference.least_squares(X, y, alpha=alpha, sample_weight=weights, fit_intercept=fit_intercept)
    assert_allclose(np.append(*found), np.append(peer.coef_, peer.intercept_), atol=1e-11)


@each_nist_file
def test_nist(data_folder, name):
    nist = read_nist(data_folder, name)
    assert_certified(reference.regression_summary(nist.X, nist.y, fit_intercept=nist.fit_intercept), nist)


def test_the_summary_of_one_column_is_scipys():
    X, y = make_line(12, 1, noise=3)
    summary, peer = reference.regression_summary(X, y, confidence=0.9), stats.linregress(X[:, 0], y)
    assert_allclose(summary.std_error, [peer.intercept_stderr, peer.stderr], rtol=1e-12)
    assert_allclose([summary.p[1], summary.f_p, summary.r], [peer.pvalue, peer.pvalue, abs(peer.rvalue)], rtol=1e-11)
    assert_allclose([summary.lower[1], summary.upper[1]], stats.t.interval(0.9, 10, peer.slope, peer.stderr))
    assert summary.adjusted_r2 == pytest.approx(1 - (1 - peer.rvalue**2) * 11 / 10)


def test_the_errors_of_ridge_are_those_of_a_linear_map_of_y():
    X, y = make_line(20, 3)
    summary, peer = reference.regression_summary(X, y, alpha=7), Ridge(7).fit(X, np.eye(20))
    responses = np.column_stack([peer.intercept_, peer.coef_])
    assert_allclose(summary.std_error, summary.residual_std * np.linalg.norm(responses, axis=0), rtol=1e-12)
    assert summary.df_model + 1 == pytest.approx(np.trace(peer.predict(X)), rel=1e-12)


def test_the_summary_takes_weights_as_copies(rng):
    (X, y), counts = make_line(20, 3), rng.integers(4, size=20)
    copied = reference.regression_summary(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(np.hstack(reference.regression_summary(X, y, sample_weight=counts)), np.hstack(copied), rtol=1e-9)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("C", "l1_ratio"), [(0.5, 0), (np.inf, 0), (0.2, 0.5), (0.1, 1)])
@pytest.mark.parametrize("k", [2, 3])
def test_logistic_regression(k, C, l1_ratio, fit_intercept, rng):
    (X, y), weights = make_classes(80, 4, k, apart=0.7), rng.uniform(0.5, 2, 80)
    options = {"C": C, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    peer = LogisticRegression(solver="saga", tol=1e-11, max_iter=10**5, random_state=0, **options).fit(X, y, weights)
    coef, intercept = reference.logistic_regression(X, y, sample_weight=weights, **options)
    assert_allclose(np.append(coef, intercept), np.append(peer.coef_, peer.intercept_), atol=1e-7)
    assert_array_equal(coef == 0, peer.coef_ == 0)
    assert_allclose(reference.logistic_probabilities(X, peer.coef_, peer.intercept_), peer.predict_proba(X), rtol=1e-12)
    loss = log_loss(y, peer.predict_proba(X), normalize=False, sample_weight=weights)
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * np.square(coef).sum() / 2
    objective = reference.logistic_objective(X, y, coef, intercept, C=C, l1_ratio=l1_ratio, sample_weight=weights)
    assert objective == pytest.approx(C * loss + penalty if np.isfinite(C) else loss, rel=1e-7)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(("n", "d"), [(40, 6), (7, 20)])
def test_pca(n, d, whiten):
    X = make_line(n, d)[0]
    axes, peer = reference.pca(X), PCA(6, whiten=whiten, svd_solver="full").fit(X)
    assert_allclose(axes.components[:6], peer.components_, atol=1e-12)
    assert_allclose(axes.singular_values[:6], peer.singular_values_, rtol=1e-12)
    assert_allclose(axes.variances[:6], peer.explained_variance_, rtol=1e-12)
    assert_allclose(reference.pca_transform(X, axes, 6, whiten), peer.transform(X), atol=1e-11)


def test_an_offset_costs_no_digits():
    X, y = make_line(30, 3)
    labels = y > np.median(y)
    assert_array_equal(reference.least_squares(X + T, y + T)[0], reference.least_squares(X, y)[0])
    assert_array_equal(reference.logistic_regression(X + T, labels)[0], reference.logistic_regression(X, labels)[0])
    assert_array_equal(reference.pca(X + T).components, reference.pca(X).components)
