import numpy as np
import pytest
from clusterings import (
    COVARIANCE_TYPES,
    assert_same_on_one_thread,
    assert_same_partition,
    column,
    each_covariance_type,
    mixture_start,
    rows,
    shiftable,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as peer
from sklearn.exceptions import ConvergenceWarning
from strategies import EPS, T, assert_within, make_pair, make_rows

from fastml import reference
from fastml.mixture import GaussianMixture

# Most fits here run a set number of iterations.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STARTS = ["kmeans", "k-means++", "random", "random_from_data"]


def parameters(model):
    return [model.weights_, model.means_, model.covariances_]


def assert_close(computed, expected, tolerance=1e-9):
    """Relative to each array's largest entry. The default is float64's rounding times a condition number of 1e6."""
    for ours, theirs in zip(computed, expected, strict=True):
        assert_within(ours, theirs, tolerance * np.abs(theirs).max())


def check(X, k, covariance_type, steps, weights=None, tolerance=1e-9):
    start, options = mixture_start(X, k, covariance_type)
    model = GaussianMixture(**options, reg_covar=0.01, max_iter=steps, tol=0).fit(X, sample_weight=weights)
    expected, bounds = reference.gaussian_mixture(
        X, start, sample_weight=weights, reg_covar=0.01, max_iter=steps, tol=0
    )
    assert all(values.dtype == np.float64 for values in parameters(model))
    assert_close([*parameters(model), model.lower_bounds_], [*expected[:3], bounds], tolerance)
    log_likelihoods, shares = reference.mixture_expectation(X, reference.Mixture(*parameters(model), covariance_type))
    assert_close([model.score_samples(X), model.predict_proba(X)], [log_likelihoods, shares], 10 * tolerance)


@each_covariance_type
@given(
    X=rows(["normal", "blobs", "duplicates"], min_rows=9, max_columns=35), k=st.integers(1, 9), weighted=st.booleans()
)
def test_a_step_against_the_reference(covariance_type, X, k, weighted):
    check(X, k, covariance_type, 1, 0.5 + np.arange(len(X)) % 3 if weighted else None)


@each_covariance_type
@pytest.mark.parametrize(("kind", "d", "k"), [("blobs", 2, 17), ("blobs", 33, 4), ("integers", 5, 3)])
def test_thousands_of_rows(covariance_type, kind, d, k):
    check(make_rows(kind, 4099, d), k, covariance_type, 4)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("kind", ["blobs", "offset"])
def test_float32(covariance_type, kind):
    check(make_rows(kind, 4099, 7, np.float32), 3, covariance_type, 3, tolerance=1e3 * np.finfo(np.float32).eps)


@each_covariance_type
def test_against_scikit_learn(covariance_type):
    X, queries = make_pair("blobs", 500, 60, 3)
    options = mixture_start(X, 4, covariance_type)[1] | {"random_state": 0}
    ours, theirs = GaussianMixture(**options), peer.GaussianMixture(**options)
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, True)
    for name in ("weights", "means", "covariances", "precisions", "precisions_cholesky", "lower_bound", "lower_bounds"):
        assert_close([getattr(ours, f"{name}_")], [getattr(theirs, f"{name}_")])
    for name in ("predict", "predict_proba", "score_samples", "score", "aic", "bic"):
        assert_close([getattr(ours, name)(queries)], [getattr(theirs, name)(queries)])


@pytest.mark.parametrize("init_params", STARTS)
def test_each_start_finds_two_groups(init_params):
    sides = np.arange(400) % 2
    X = make_rows("normal", 400, 2) + 12 * sides[:, None]
    options = {"covariance_type": "spherical", "init_params": init_params, "n_init": 3, "tol": 0, "max_iter": 200}
    assert_same_partition(GaussianMixture(2, **options, random_state=0).fit_predict(X), sides)


@pytest.mark.parametrize("init_params", STARTS)
def test_no_start_uses_a_row_of_no_weight(init_params):
    X, weights = make_rows("normal", 200, 2), np.arange(200) % 2
    X[weights == 0] += 1000
    model = GaussianMixture(4, init_params=init_params, random_state=0).fit(X, sample_weight=weights)
    assert np.abs(model.means_).max() < 5


def test_more_starts_find_a_higher_likelihood():
    X = make_rows("blobs", 300, 4)
    once, often = (
        [GaussianMixture(6, init_params="random_from_data", n_init=n, random_state=s).fit(X).score(X) for s in range(4)]
        for n in (1, 6)
    )
    assert np.mean(often) > np.mean(once)


def test_a_warm_start_goes_on_from_where_it_stopped():
    X = make_rows("blobs", 300, 3)
    options = mixture_start(X, 3, "full")[1] | {"tol": 0}
    with pytest.warns(ConvergenceWarning):
        whole = GaussianMixture(**options, max_iter=6).fit(X)
    assert not whole.converged_
    assert_close(parameters(GaussianMixture(**options, max_iter=3, warm_start=True).fit(X).fit(X)), parameters(whole))


@each_covariance_type
def test_samples_have_the_mixtures_moments(covariance_type):
    model = GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(make_rows("blobs", 300, 2))
    X, labels = model.sample(40_000)
    assert_within(np.bincount(labels) / len(X), model.weights_, 0.0125)  # five standard errors
    for j in range(2):
        covariance = model.covariances_ if covariance_type == "tied" else model.covariances_[j]
        root = np.linalg.cholesky(covariance if covariance.ndim == 2 else covariance * np.eye(2))
        white = np.linalg.solve(root, (X[labels == j] - model.means_[j]).T)
        assert_within(white @ white.T / white.shape[1], np.eye(2), 5 * np.sqrt(2 / white.shape[1]))


@each_covariance_type
def test_weights_as_copies(covariance_type):
    X, counts = make_rows("blobs", 300, 3), np.arange(300) % 4
    weighted, copied = (GaussianMixture(**mixture_start(X, 3, covariance_type)[1]) for _ in range(2))
    labels = weighted.fit_predict(X, sample_weight=counts)
    assert_array_equal(np.repeat(labels, counts), copied.fit_predict(np.repeat(X, counts, axis=0)))
    assert_close(parameters(weighted), parameters(copied))


@each_covariance_type
def test_one_gaussian_on_timestamps(covariance_type):
    model = GaussianMixture(covariance_type=covariance_type).fit(column(T - 1, T, T + 1))
    assert_allclose(model.covariances_.ravel(), [2 / 3 + 1e-6], rtol=1e-12)
    assert_allclose(model.means_, [[T]], rtol=2 * EPS)


@each_covariance_type
def test_groups_far_apart_keep_their_variances(covariance_type):
    X = column(-1, 0, 1, T - 1, T, T + 1)
    model = GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(X)
    assert_allclose(model.covariances_, 2 / 3 + 1e-6, rtol=1e-9)


@each_covariance_type
def test_a_shift_moves_only_the_means(covariance_type):
    X = shiftable(make_rows("blobs", 400, 3))
    options = mixture_start(X, 3, covariance_type)[1] | {"max_iter": 4, "tol": 0}
    near, far = GaussianMixture(**options).fit(X), GaussianMixture(**options | {"means_init": X[:3] + T}).fit(X + T)
    # A mean near T is stored to within T * EPS, and each later step starts from that.
    assert_close([far.weights_, far.means_ - T, far.covariances_], parameters(near), 10 * T * EPS)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES[::2])
def test_one_thread_as_many_and_one_row_as_a_batch(covariance_type):
    X = make_rows("blobs", 30_000, 6)
    model = GaussianMixture(5, covariance_type=covariance_type, max_iter=5, random_state=0)
    assert_same_on_one_thread(lambda: [*parameters(model.fit(X)), model.score_samples(X)])
    assert_close([model.predict_proba(X[7:8])], [model.predict_proba(X)[7:8]])


@each_covariance_type
def test_a_collapse_without_regularisation_names_the_remedy(covariance_type):
    with pytest.raises(ValueError, match="reg_covar"):
        GaussianMixture(2, covariance_type=covariance_type, reg_covar=0, random_state=0).fit(column(2, 2, 2, 9, 9))


@each_covariance_type
@pytest.mark.parametrize("kind", ["equal", "few points", "repeated column", "collinear"])
def test_degenerate_data_gives_a_usable_model(covariance_type, kind):
    base = 1e9 * make_rows("blobs", 200, 2)
    X = {
        "equal": np.full((50, 3), 0.1),
        "few points": column(2, 2, 2, 9, 9),
        "repeated column": base[:, [0, 0, 1]],
        "collinear": base @ [[1, 0, 0.3], [0, 1, 0.7]],
    }[kind]
    model = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X)
    for values in (*parameters(model), model.precisions_cholesky_, model.score_samples(X), model.sample(5)[0]):
        assert np.isfinite(values).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.weights_.sum() == pytest.approx(1)


def test_a_row_far_from_every_component_is_still_shared_out():
    model = GaussianMixture(2, random_state=0).fit(column(-1, 0, 1, 97, 100, 103))
    log_likelihoods, shares = reference.mixture_expectation([[1e6]], reference.Mixture(*parameters(model)))
    assert_close([model.score_samples([[1e6]]), model.predict_proba([[1e6]])], [log_likelihoods, shares])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"n_components": 5}, "n_components"),
        ({"covariance_type": "round"}, "covariance_type"),
        ({"reg_covar": -1}, "reg_covar"),
        ({"init_params": "best"}, "init_params"),
        ({"weights_init": [0.5, 0.9]}, "weights"),
        ({"means_init": [[0, 0], [1, 1]]}, "means"),
        ({"precisions_init": [[[1]], [[-1]]]}, "precision"),
    ],
)
def test_bad_parameters_are_named(options, name):
    with pytest.raises(ValueError, match=name):
        GaussianMixture(**{"n_components": 2} | options).fit(column(0, 1, 5, 6))
