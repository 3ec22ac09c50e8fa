"""PCA. An axis is compared only as closely as its distance from the neighbouring singular values defines it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from linear import each_bad_table, each_form, make_line, make_spectrum
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition as peer
from sklearn.exceptions import NotFittedError
from strategies import EPS, T, assert_within, each_dtype, make_rows, seeds, sizes

import fastml
from fastml import reference
from fastml.decomposition import PCA

each_whiten = pytest.mark.parametrize("whiten", [False, True])
KINDS = ["normal", "blobs", "offset", "far_groups", "outlier", "uneven_columns", "duplicates", "integers"]
ATTRIBUTES = ["components_", "explained_variance_", "explained_variance_ratio_", "singular_values_", "mean_"]


def assert_decomposed(model, X):
    """Each of two SVDs is exact for data that differ by a few roundings, of the largest singular value, per side."""
    axes, k = reference.pca(X), model.n_components_
    singular, eps = axes.singular_values, np.finfo(X.dtype).eps
    share = 8 * eps + 16 * np.sqrt(sum(X.shape)) * EPS
    bound, components = share * singular[0], model.components_.astype(np.float64)
    assert {getattr(model, name).dtype for name in ATTRIBUTES} == {X.dtype}
    assert_within(model.mean_, axes.mean, share * np.abs(X).max(axis=0))
    assert_within(model.singular_values_, singular[:k], bound)
    assert np.all(np.diff(model.singular_values_) <= 0)
    assert_within(model.explained_variance_, axes.variances[:k], 3 * share * axes.variances[0])
    if singular[0]:
        assert_within(model.explained_variance_ratio_, axes.variances[:k] / axes.variances.sum(), 4 * share)
    assert_within(components @ components.T, np.eye(k), 4 * share)
    assert np.all(components.max(axis=1) >= -components.min(axis=1) - share)
    gaps = -np.diff([np.inf, *singular, 0 if X.shape[0] < X.shape[1] else -np.inf])
    gaps = np.minimum(gaps[:-1], gaps[1:])[:k]
    errors = np.minimum(*(np.linalg.norm(components + sign * axes.components[:k], axis=1) for sign in (1, -1)))
    assert np.all(errors * np.minimum(gaps, singular[0]) <= 4 * bound)


@each_dtype
@pytest.mark.parametrize("kind", KINDS)
@given(n=sizes(2, 200), d=sizes(1, 70), count=st.none() | st.integers(1, 70), seed=seeds)
def test_the_axes_are_the_references(kind, dtype, n, d, count, seed):
    X, k = make_rows(kind, n, d, dtype, seed), count and min(count, n, d)
    model = PCA(k).fit(X)
    assert model.n_components_ == (k or min(n, d))
    assert_decomposed(model, X)


@each_dtype
@pytest.mark.parametrize(("n", "d", "k"), [(5000, 130, None), (100_003, 3, 2), (3001, 260, 5), (70, 900, 10)])
def test_large_fits_are_the_references_on_any_number_of_threads(n, d, k, dtype):
    X = make_rows("blobs", n, d, dtype)
    model = PCA(k).fit(X)
    assert_decomposed(model, X)
    with fastml.thread_limit(1):
        serial = PCA(k).fit(X)
        found = serial.transform(X)
    for name in ATTRIBUTES:
        assert_array_equal(getattr(serial, name), getattr(model, name))
    assert_array_equal(found, model.transform(X))


@each_whiten
@pytest.mark.parametrize(
    ("n", "d", "count"), [(60, 8, None), (60, 8, 3), (60, 8, 0.9), (60, 8, "mle"), (9, 20, 4), (9, 20, 0.6)]
)
def test_the_attributes_and_methods_are_scikit_learns(n, d, count, whiten, rng):
    X, queries = (rng.normal(size=(rows, d)) * np.where(np.arange(d) < 3, 5, 1) + 2 for rows in (n, 7))
    ours, theirs = PCA(count, whiten=whiten).fit(X), peer.PCA(count, whiten=whiten, svd_solver="full").fit(X)
    close = {"rtol": 1e-10, "atol": 1e-11, "strict": True}
    assert PCA().get_params() == peer.PCA().get_params()
    for name in (*ATTRIBUTES, "noise_variance_", "n_components_", "n_samples_", "n_features_in_"):
        assert_allclose(np.float64(getattr(ours, name)), np.float64(getattr(theirs, name)), err_msg=name, **close)
    plain = peer.PCA(count, svd_solver="full").fit(X)  # with whitening, scikit-learn scales the covariance twice
    for method, arguments in [
        *[(method, [queries]) for method in ("transform", "score_samples", "score")],
        *[(method, []) for method in ("get_covariance", "get_precision")],
        ("inverse_transform", [theirs.transform(queries)]),
        ("fit_transform", [X]),
    ]:
        expected = getattr(theirs if "transform" in method else plain, method)(*arguments)
        assert_allclose(getattr(ours, method)(*arguments), expected, err_msg=method, **close)


@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh", "arpack", "randomized"])
def test_the_solver_is_only_a_hint(solver):
    X = make_rows("offset", 120, 40)
    assert_decomposed(PCA(3, svd_solver=solver).fit(X), X)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("copies", [10, 10_000])
@pytest.mark.parametrize(("dtype", "shift"), [(np.float64, T), (np.float64, -1e15), (np.float32, 1e7)])
def test_two_points_far_from_the_origin(dtype, shift, copies, form):
    X = (np.repeat([[-3, -4], [3, 4]], copies, axis=0) + shift).astype(dtype)
    model, rtol = PCA(1).fit(form(X)), 16 * np.finfo(dtype).eps + copies * EPS
    assert_allclose(model.components_, [[0.6, 0.8]], rtol=rtol)
    assert_allclose(model.explained_variance_, [50 * copies / (2 * copies - 1)], rtol=rtol)
    assert_allclose(model.transform(X[[0, -1]]), [[-5], [5]], rtol=rtol)


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**-30, 2.0**400])
@pytest.mark.parametrize(("n", "d"), [(50, 6), (6, 50)])
def test_a_common_unit_changes_no_axis(n, d, scale):
    X = make_line(n, d)[0] * scale
    assert_decomposed(PCA().fit(X), X)


@pytest.mark.parametrize("smallest", [1e-2, 1e-4, 1e-7, 1e-12])
@pytest.mark.parametrize(("n", "d", "k"), [(4000, 12, None), (4000, 12, 7), (13, 300, 12)])
def test_small_components_keep_their_digits(n, d, k, smallest):
    singular = np.geomspace(1, smallest, 12)
    X = make_spectrum(n, d, singular)
    model = PCA(k).fit(X)
    assert_within(model.singular_values_, singular[:k], 3e-14)
    assert_decomposed(model, X)


@pytest.mark.parametrize("noise", [1e-3, 1e-9])
def test_the_variance_that_is_left_out_keeps_its_digits(noise):
    model = PCA(2).fit(make_spectrum(500, 6, [2, 1, noise, noise, noise, noise]))
    assert model.noise_variance_ == pytest.approx(noise**2 / 499, rel=1e-6 + 1e-13 / noise, abs=0)


@each_dtype
@pytest.mark.parametrize(("n", "d", "rank"), [(40, 6, 2), (6, 40, 2), (6, 40, 5), (9, 4, 0), (4, 9, 0)])
def test_axes_without_variance_are_orthonormal_and_whiten_to_finite_values(n, d, rank, dtype, rng):
    X = (rng.integers(-9, 9, (n, rank)) @ rng.integers(-9, 9, (rank, d)) + 7).astype(dtype)
    model = PCA(whiten=True).fit(X)
    assert_decomposed(model, X)
    assert np.isfinite(model.transform(np.vstack([X, X + 1]))).all()
    assert np.isfinite(model.fit_transform(X)).all()


@pytest.mark.parametrize(("share", "count"), [(0.01, 1), (0.49, 1), (0.51, 2), (0.89, 3), (1 - 1e-12, 4)])
def test_a_share_keeps_the_fewest_axes_that_explain_it(share, count):
    model = PCA(share).fit(make_spectrum(30, 4, np.sqrt([50, 25, 15, 10])))
    assert model.n_components_ == len(model.components_) == count


@each_dtype
@each_whiten
@given(d=sizes(1, 70), k=sizes(1, 40), seed=seeds)
def test_projections_follow_from_the_axes_for_one_row_as_for_many(whiten, dtype, d, k, seed):
    X, k = make_rows("blobs", 101, d, dtype, seed), min(k, d)
    model = PCA(k, whiten=whiten).fit(X)
    axes = reference.PrincipalAxes(model.mean_, model.components_, model.singular_values_, model.explained_variance_)
    expected, rounding = reference.pca_transform(X, axes, k, whiten), 2 * (d + 4) * np.finfo(dtype).eps
    bound = rounding * np.linalg.norm(X, axis=1).max() / (np.sqrt(axes.variances) if whiten else 1)
    assert model.transform(X).dtype == dtype
    for found in (model.transform(X), model.transform(sp.csr_array(X)), PCA(k, whiten=whiten).fit_transform(X)):
        assert_within(found, expected, bound)
    assert_within(model.transform(X[100:]), expected[100:], bound)


@each_whiten
def test_all_axes_give_the_rows_back(whiten):
    X = make_line(50, 9)[0]
    model = PCA(whiten=whiten).fit(X)
    assert_within(model.inverse_transform(model.transform(X)), X, 128 * EPS * np.abs(X).max())
    expected = np.eye(9) if whiten else np.diag(model.explained_variance_)
    assert_within(np.cov(model.transform(X).T), expected, 256 * EPS * expected[0, 0])


@each_form
@pytest.mark.parametrize(("n", "d"), [(70, 6), (6, 70)])
def test_every_form_of_input_gives_the_same_fit(n, d, form):
    X = np.maximum(make_line(n, d)[0], 0)
    model = PCA(4).fit(form(X))
    assert_decomposed(model, X)
    assert_within(model.transform(form(X)), reference.pca_transform(X, reference.pca(X), 4), 1e-11)


def test_a_large_sparse_table(rng):
    X = sp.random_array((1500, 400), density=0.02, rng=rng).tocsr()
    assert_decomposed(PCA(5).fit(X), X.toarray())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "d"), [(50, 4), (4, 50)])
def test_the_input_is_not_changed(n, d, order):
    X = np.array(make_rows("uneven_columns", n, d), order=order)
    kept = X.copy()
    PCA(copy=False, whiten=True).fit_transform(X)
    assert_array_equal(X, kept)


def test_frames_come_out_with_their_index_and_must_keep_their_columns():
    frame = pd.DataFrame(make_line(20, 3)[0], columns=list("abc"), index=range(100, 120))
    model = PCA(2).set_output(transform="pandas")
    for found in (model.fit_transform(frame), model.transform(frame)):
        assert list(found.columns) == list(model.get_feature_names_out()) == ["pca0", "pca1"]
        assert_array_equal(found.index, frame.index)
    assert model.set_output(transform="polars").transform(frame).columns == ["pca0", "pca1"]
    with pytest.raises(ValueError, match=r"order|names"):
        model.transform(frame[list("cba")])


@each_bad_table
def test_a_bad_table_is_refused_and_leaves_no_model(X, word):
    model = PCA(1)
    with pytest.raises(ValueError, match=word):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.transform([[0, 1]])
    with pytest.raises(ValueError, match=word):
        model.fit([[0, 1], [1, 0], [2, 2]]).transform(X)


def test_the_wrong_number_of_columns_is_refused():
    model = PCA(2).fit(make_line(20, 3)[0])
    with pytest.raises(ValueError, match="features"):
        model.transform(np.ones((4, 2)))
    with pytest.raises(ValueError, match=r"3.*2|2.*3"):
        model.inverse_transform(np.ones((4, 3)))


@pytest.mark.parametrize(
    ("name", "value"),
    [*[("n_components", value) for value in (-1, 5, 1.0, 1.5, "all", "mle")], ("svd_solver", "qr"), ("whiten", "yes")],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        PCA(**{name: value}).fit(make_line(4, 6)[0])


@pytest.mark.parametrize("order", [1, -1])
def test_columns_in_very_different_units(order):
    X = make_line(3000, 7)[0] * np.geomspace(1e-4, 1e4, 7)[::order]
    assert_decomposed(PCA().fit(X), X)
