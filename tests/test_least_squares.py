"""LinearRegression and Ridge, and their summaries."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from linear import (
    assert_certified,
    assert_least_squares,
    each_bad_table,
    each_form,
    each_nist_file,
    make_line,
    make_spectrum,
    read_nist,
)
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python
from sklearn import linear_model as peer
from sklearn.exceptions import NotFittedError
from strategies import EPS, T, assert_within, each_dtype, seeds, sizes

import fastml
from fastml import reference
from fastml.linear_model import LinearRegression, Ridge, Summary

each_alpha = pytest.mark.parametrize("alpha", [0, 2.5])
each_intercept = pytest.mark.parametrize("fit_intercept", [True, False])
CLOSE = 1e-11  # of coefficients near 1: a few hundred roundings, magnified by a squared condition of up to 100


def make_model(alpha, package=None, **params):
    plain, ridge = (package.LinearRegression, package.Ridge) if package else (LinearRegression, Ridge)
    return ridge(alpha, **params) if alpha else plain(**params)


def assert_solved(model, X, y, weights=None):
    alpha = getattr(model, "alpha", 0)
    assert_least_squares(model.coef_, model.intercept_, X, y, alpha, weights, model.fit_intercept)


def assert_same_fit(model, expected, atol=CLOSE):
    assert_within(model.coef_, expected.coef_, atol)
    assert_within(model.intercept_, expected.intercept_, 10 * atol)


def assert_same_summary(summary, expected):
    for name in reference.RegressionSummary._fields:
        rtol = 1e-6 if name in ("p", "f_p") else 1e-9  # a tail's relative error is t² times that of t
        assert_allclose(getattr(summary, name), getattr(expected, name), rtol=rtol, atol=1e-300, err_msg=name)


@each_dtype
@each_alpha
@given(n=sizes(2, 300), d=sizes(1, 70), fit_intercept=st.booleans(), weighted=st.booleans(), seed=seeds)
def test_the_fit_is_the_references(alpha, dtype, n, d, fit_intercept, weighted, seed):
    X, y = (values.astype(dtype) for values in make_line(n, d, seed))
    weights = np.random.default_rng(seed).uniform(0.2, 3, n) if weighted else None
    model = make_model(alpha, fit_intercept=fit_intercept).fit(X, y, weights)
    assert model.coef_.dtype == model.predict(X).dtype == dtype
    assert_solved(model, X, y, weights)


@each_dtype
@pytest.mark.parametrize(("n", "d", "alpha"), [(5000, 130, 0), (100_003, 3, 0), (20_001, 17, 2.5), (90, 700, 0)])
def test_large_fits_are_the_references_on_any_number_of_threads(n, d, alpha, dtype):
    X, y = (values.astype(dtype) for values in make_line(n, d))
    model = make_model(alpha).fit(X, y)
    assert_solved(model, X, y)
    with fastml.thread_limit(1):
        serial = make_model(alpha).fit(X, y)
        found = serial.predict(X)
    assert_same_fit(serial, model, atol=0)
    assert_array_equal(found, model.predict(X))


@each_alpha
@each_intercept
@pytest.mark.parametrize("shape", [(), (1,), (3,)])
@pytest.mark.parametrize(("n", "d"), [(60, 7), (8, 30)])
def test_the_attributes_are_scikit_learns(n, d, shape, fit_intercept, alpha, rng):
    X, y, weights = make_line(n, d)[0], rng.normal(size=(n, *shape)), rng.uniform(0.5, 2, n)
    ours, theirs = (make_model(alpha, kind, fit_intercept=fit_intercept).fit(X, y, weights) for kind in (None, peer))
    assert ours.get_params() == theirs.get_params()
    assert {name for name in vars(theirs) if name.endswith("_") and name[0] != "_"} <= set(dir(ours))
    assert_same_fit(ours, theirs)
    assert_within(ours.predict(X), theirs.predict(X), d * CLOSE)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights), abs=CLOSE)
    if not alpha:
        assert ours.rank_ == theirs.rank_
        assert_within(ours.singular_, theirs.singular_, CLOSE * theirs.singular_[0])


@pytest.mark.parametrize(("n", "d"), [(60, 7), (8, 30)])
def test_each_target_has_its_own_alpha(n, d, rng):
    X, Y, alphas = make_line(n, d)[0], rng.normal(size=(n, 4)), np.array([0.1, 0, 30, 0.1])
    model = Ridge(alphas).fit(X, Y)
    for coef, intercept, y, alpha in zip(model.coef_, model.intercept_, Y.T, alphas, strict=True):
        assert_least_squares(coef, intercept, X, y, alpha)


@pytest.mark.parametrize("solver", ["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"])
def test_the_solver_is_only_a_hint(solver):
    X, y = make_line(50, 6)
    assert_solved(Ridge(solver=solver).fit(X, y), X, y)


@each_alpha
@each_intercept
def test_positive_coefficients_meet_the_conditions_of_optimality(fit_intercept, alpha, rng):
    X, weights = make_line(80, 12)[0], rng.uniform(0.5, 2, 80)
    Y = X @ rng.normal(size=(12, 2)) + rng.normal(size=(80, 2))
    model = make_model(alpha, positive=True, fit_intercept=fit_intercept).fit(X, Y, weights)
    residuals = (model.predict(X) - Y).T * weights
    gradient, bound = residuals @ X + alpha * model.coef_, CLOSE * np.linalg.norm(X) * np.linalg.norm(Y)
    assert model.coef_.min() == 0 < model.coef_.max()
    assert gradient.min() >= -bound
    assert np.abs(gradient[model.coef_ > 0]).max() <= bound
    assert np.abs(residuals.sum(axis=1) if fit_intercept else model.intercept_).max() <= bound


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("scale", [1e7, 1e-7, 1e15, 1e100, 1e-100])
def test_a_column_in_other_units_hides_no_other(scale, form):
    model = LinearRegression().fit(form([[scale, 1], [scale, -1], [-scale, 1], [-scale, -1]]), [3, -1, 1, -3])
    assert_allclose(model.coef_, [1 / scale, 2], rtol=32 * EPS)


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 30), (np.float64, 200)])
def test_the_coefficients_follow_the_units(dtype, reach):
    X, y = (values.astype(dtype) for values in make_line(200, 9))
    units = 2 ** np.linspace(-reach, reach, 9).round().astype(dtype)
    model = LinearRegression().fit(X * units, y)
    assert model.rank_ == 9
    assert_least_squares(model.coef_ * units, model.intercept_, X, y)


@each_alpha
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("n", "d"), [(50, 4), (9000, 11), (7, 20)])
def test_a_shift_changes_only_the_intercept(n, d, form, alpha):
    X, y = make_line(n, d)
    shift = T * (np.arange(d) % 3 - 1)
    plain, shifted = make_model(alpha).fit(X, y), make_model(alpha).fit(form(X + shift), y + T)
    assert_within(shifted.coef_, plain.coef_, CLOSE)
    assert_within(shifted.predict(X + shift) - T, plain.predict(X), 4 * d * EPS * T * (1 + np.abs(plain.coef_).sum()))


def test_float32_far_from_the_origin():
    X, y = (values.astype(np.float32) for values in make_line(20_000, 5))
    assert_solved(LinearRegression().fit(X + 8000, y), X + 8000, y)


@pytest.mark.parametrize("row", [0, 1500, -1])
@pytest.mark.parametrize("weight", [0, 1e-30])
def test_a_far_row_of_no_weight_costs_no_digits(row, weight):
    (X, y), weights = make_line(3000, 5), np.ones(3000)
    expected = LinearRegression().fit(np.delete(X, row, axis=0), np.delete(y, row))
    X[row], y[row], weights[row] = T, -T, weight
    assert_same_fit(LinearRegression().fit(X, y, weights), expected)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6, 1e8, 1e10])
def test_nearly_collinear_columns_lose_digits_to_the_condition_and_not_its_square(condition, rng):
    X, coef = make_spectrum(400, 8, np.geomspace(1, 1 / condition, 8)), rng.normal(size=8)
    model = LinearRegression().fit(X, X @ coef)
    assert model.rank_ == 8
    assert_within(model.coef_, coef, CLOSE + 100 * EPS * condition)


def test_a_raw_polynomial_keeps_every_column_whatever_tol_is():
    x = np.linspace(0, 100, 300)
    X, y = x[:, None] ** np.arange(1, 11), np.sin(x / 10)
    model = LinearRegression(tol=0.1).fit(X, y)
    assert model.rank_ == 10
    assert_within(model.predict(X), np.polynomial.Chebyshev.fit(x, y, 10)(x), 1e-7)  # the scaled condition is 1e7


@each_dtype
@pytest.mark.parametrize("n", [40, 6000])
def test_collinear_columns_give_the_shortest_coefficients(n, dtype, rng):
    X, y = make_line(n, 3)
    groups = np.eye(4)[rng.permutation(n) % 4]
    X = np.column_stack([X, 8 * X[:, 0], X[:, 1] - X[:, 2], groups, np.full(n, 0.1), np.zeros(n)]).astype(dtype)
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 6
    assert_solved(model, X, y)


@each_dtype
def test_a_column_that_differs_from_a_multiple_by_rounding_adds_no_rank(dtype):
    X, y = (values.astype(dtype) for values in make_line(500, 2))
    model = LinearRegression().fit(np.column_stack([X, X[:, 0] * dtype(0.3)]), y)
    first, second = reference.least_squares(X, y)[0]
    assert model.rank_ == 2
    assert_within(model.coef_, [first / 1.09, second, 0.3 * first / 1.09], CLOSE + 16 * np.finfo(dtype).eps)


@each_alpha
@pytest.mark.parametrize(
    ("X", "y"), [([[1, 2]], [5]), ([[0.1, T]] * 3, [4, 5, 6]), ([[0, 1], [2, 7], [3, 3]], [5] * 3)]
)
def test_without_variation_the_fit_is_the_mean(X, y, alpha):
    model = make_model(alpha).fit(X, y)
    assert_within(model.coef_, [0, 0], EPS / T)
    assert model.intercept_ == pytest.approx(5, rel=4 * EPS)


@each_alpha
@pytest.mark.parametrize(("n", "d"), [(90, 5), (12, 30)])
def test_weights_are_copies(n, d, alpha, rng):
    (X, y), counts = make_line(n, d), rng.integers(4, size=n)
    copied = make_model(alpha).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_fit(make_model(alpha).fit(X, y, counts), copied)


@each_dtype
@given(d=sizes(1, 70), targets=st.integers(2, 9), seed=seeds)
def test_predictions_follow_from_the_coefficients_for_one_row_as_for_many(dtype, d, targets, seed):
    X = make_line(101, d, seed)[0].astype(dtype)
    for y in (X[:, 0] ** 2, np.sin(X[:, :1] * np.arange(1, targets + 1, dtype=dtype))):
        model = Ridge().fit(X, y)
        expected = X.astype(np.float64) @ model.coef_.T + model.intercept_
        bound = (d + 4) * np.finfo(dtype).eps * (np.abs(X) @ np.abs(model.coef_.T) + np.abs(model.intercept_)).max()
        assert_within(model.predict(X), expected, bound)
        assert_within(model.predict(sp.csr_array(X)), expected, bound)
        assert_within(model.predict(X[100:]), expected[100:], bound)


@each_alpha
@each_form
def test_every_form_of_input_gives_the_same_fit(form, alpha, rng):
    (X, y), weights = make_line(70, 6), rng.uniform(0.5, 2, 70)
    X[X < 0] = 0
    model, expected = (make_model(alpha).fit(table, y, weights) for table in (form(X), X))
    assert_same_fit(model, expected)
    assert_within(model.predict(form(X)), expected.predict(X), 100 * CLOSE)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "d"), [(50, 4), (4, 50)])
def test_the_input_is_not_changed(n, d, order, rng):
    X, y = make_line(n, d)
    X[:, 1] = X[:, 0]
    given = np.array(X, order=order), y, rng.uniform(0.5, 2, n)
    kept = [values.copy() for values in given]
    LinearRegression(copy_X=False).fit(*given)
    Ridge(copy_X=False).fit(*given)
    for values, copy in zip(given, kept, strict=True):
        assert_array_equal(values, copy)


@each_intercept
@pytest.mark.parametrize(("n", "alpha"), [(6000, 0), (6000, 2.5), (300, 0), (300, 2.5)])
def test_large_sparse_tables_are_solved_to_tol(n, alpha, fit_intercept, rng):
    X, Y, weights = (
        sp.random_array((n, 1500), density=0.01, rng=rng).tocsr(),
        rng.normal(size=(n, 2)),
        rng.random(n) + 1,
    )
    model = make_model(alpha, tol=1e-10, fit_intercept=fit_intercept).fit(X, Y + 5, weights)
    residuals = (model.predict(X) - Y - 5).T * weights
    bound = 1e-8 * np.linalg.norm((Y + 5).T * weights @ X)  # tol, with room for another choice of norm
    assert np.linalg.norm(residuals @ X + alpha * model.coef_) <= bound
    assert np.abs(residuals.sum(axis=1) if fit_intercept else model.intercept_).max() <= bound
    if n == 300:  # the shortest solution is a combination of the centred rows
        rows = X.toarray() - fit_intercept * (weights @ X) / weights.sum()
        assert_within(model.coef_ @ np.linalg.pinv(rows, rcond=1e-10) @ rows, model.coef_, 1e-7)
    with pytest.raises(ValueError, match=r"iterat|sparse|rows"):
        model.summary()


@each_nist_file
def test_nist(data_folder, name):
    nist = read_nist(data_folder, name)
    model = LinearRegression(fit_intercept=nist.fit_intercept).fit(nist.X, nist.y)
    assert_allclose(model.coef_, nist.coef[nist.fit_intercept :], rtol=1e-9)
    assert_certified(model.summary(), nist)


@each_alpha
@each_intercept
@pytest.mark.parametrize(("n", "d", "weighted"), [(5, 1, False), (40, 9, True), (3001, 33, False)])
def test_the_summary_is_the_references(n, d, weighted, fit_intercept, alpha, rng):
    (X, y), weights = make_line(n, d, noise=8), rng.uniform(0.2, 3, n) if weighted else None
    summary = make_model(alpha, fit_intercept=fit_intercept).fit(X, y, weights).summary(confidence=0.9)
    options = {"alpha": alpha, "sample_weight": weights, "fit_intercept": fit_intercept, "confidence": 0.9}
    assert isinstance(summary, Summary)
    assert summary.names == ["intercept"] * fit_intercept + [f"x{j}" for j in range(d)]
    assert_same_summary(summary, reference.regression_summary(X, y, **options))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_summary_of_each_target_takes_weights_as_copies(form, rng):
    X, Y, counts = make_line(30, 3)[0], rng.normal(size=(30, 2)), rng.integers(4, size=30)
    model = Ridge([1, 9]).fit(form(X), Y, counts)
    for target, alpha in enumerate(model.alpha):
        expected = reference.regression_summary(X.repeat(counts, axis=0), Y[:, target].repeat(counts), alpha=alpha)
        assert_same_summary(model.summary(target=target), expected)


@pytest.mark.parametrize("noise", [1e-3, 1e-6, 1e-9])
def test_a_small_residual_keeps_its_digits(noise, rng):
    X = make_line(2000, 4)[0]
    y = X @ [1, -2, 3, 4] + noise * rng.normal(size=2000)
    found, expected = LinearRegression().fit(X, y).summary(), reference.regression_summary(X, y)
    assert_allclose(found.std_error, expected.std_error, rtol=1e-6 + 100 * EPS / noise)


def test_only_undetermined_coefficients_lack_a_standard_error():
    X, y = make_line(40, 3)
    summary = LinearRegression().fit(np.column_stack([X, 2 * X[:, 2]]), y).summary()
    expected = reference.regression_summary(X, y)
    assert_allclose(summary.std_error, [*expected.std_error[:3], np.nan, np.nan], rtol=1e-9)
    assert (summary.df_model, summary.df_residual) == (3, 36)
    assert summary.f == pytest.approx(expected.f, rel=1e-9)


def test_a_frame_names_the_rows_of_the_summary_and_must_keep_its_columns():
    X, y = make_line(30, 2)
    frame = pd.DataFrame(X, columns=["age", "dose"])
    model = LinearRegression().fit(frame, pd.Series(y))
    assert model.summary().names == ["intercept", "age", "dose"]
    starts = [line.split()[0] for line in str(model.summary()).splitlines() if line.strip()]
    assert [word for word in starts if word in ("intercept", "age", "dose")] == ["intercept", "age", "dose"]
    with pytest.raises(ValueError, match=r"order|names"):
        model.predict(frame[["dose", "age"]])


@pytest.mark.parametrize(
    ("shape", "params", "weight", "options", "word"),
    [
        ((4, 3), {}, 1, {}, "freedom|rows"),
        ((20, 3), {}, 0.1, {}, "freedom"),
        ((4, 9), {}, 1, {}, "freedom|rows"),
        ((20, 3), {"positive": True}, 1, {}, "positive"),
        ((20, 3), {}, 1, {"confidence": 95}, "confidence"),
        ((20, 3), {}, 1, {"target": 1}, "target"),
    ],
)
def test_a_summary_without_meaning_is_refused(shape, params, weight, options, word):
    model = LinearRegression(**params).fit(*make_line(*shape), np.full(shape[0], weight))
    with pytest.raises(ValueError, match=word):
        model.summary(**options)


@each_alpha
@each_bad_table
def test_a_bad_table_is_refused_and_leaves_no_model(X, word, alpha):
    model = make_model(alpha)
    with pytest.raises(ValueError, match=word):
        model.fit(X, [1, 2, 4])
    with pytest.raises(NotFittedError):
        model.predict([[0, 1]])
    with pytest.raises(NotFittedError):
        model.summary()
    with pytest.raises(ValueError, match=word):
        model.fit([[0, 1], [1, 0], [2, 2]], [1, 2, 4]).predict(X)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("weight", [0, 1])
def test_one_bad_value_in_a_large_table_is_found(value, weight):
    (X, y), weights = make_line(20_001, 9), np.ones(20_001)
    model = LinearRegression().fit(X, y)
    X[-1, -1], weights[-1] = value, weight
    for call in (lambda: model.predict(X), lambda: model.fit(X, y, weights)):
        with pytest.raises(ValueError, match=r"NaN|inf"):
            call()


@pytest.mark.parametrize(
    ("y", "weights", "word"),
    [
        ([1, np.nan, 4], None, "NaN"),
        ([1, 2], None, "samples"),
        (None, None, "requires y"),
        ([1, 2, 4], [1, -1, 1], "sample_weight"),
        ([1, 2, 4], [0, 0, 0], "zero"),
        ([1, 2, 4], [1, 1], "sample_weight"),
    ],
)
def test_bad_targets_and_weights_are_refused(y, weights, word):
    with pytest.raises(ValueError, match=word):
        LinearRegression().fit([[0], [1], [2]], y, weights)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("alpha", value) for value in (-1, np.nan, [1, 2], "much")],
        *[(name, -1) for name in ("tol", "max_iter", "solver", "fit_intercept", "positive")],
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        Ridge(**{name: value}).fit([[0], [1], [2]], [1, 2, 4])


def test_the_example_finds_the_curve_and_the_overlapping_labels():
    output = run_python(None, Path(__file__).parent.parent / "examples" / "regression.py")
    figures = dict(line.rsplit(": ", 1) for line in output.splitlines() if "held-out" in line)
    line, parabola, softmax, separate = map(float, figures.values())
    assert line < 0.9 < 0.97 < parabola
    assert softmax < 0.6 < 0.75 < separate
    assert "speed^2" in output


def test_a_column_that_explains_nearly_all_does_not_end_the_sparse_iteration(rng):
    n, k = 20_000, 500
    categories, prices = np.minimum(rng.zipf(1.3, n), k) - 1, np.exp(10 + rng.normal(size=(n, 1)))
    X = sp.hstack([sp.csr_array((np.ones(n), (np.arange(n), categories))), prices], "csr")
    y = prices[:, 0] + rng.normal(size=k)[categories] + 0.3 * rng.normal(size=n)
    iterated, direct = Ridge().fit(X, y), Ridge().fit(X.toarray(), y)
    assert iterated.solver_ == "sparse_cg"
    errors = [np.square(model.predict(X) - y).mean() for model in (iterated, direct)]
    assert errors[0] <= 1.1 * errors[1]


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-3)], ids=repr)
@pytest.mark.parametrize("n", [30, 5000])
def test_one_row_of_sentinels_in_float32_costs_no_rank(model, n):
    X, y = make_line(n, 4)
    X = X.astype(np.float32)
    X[7] = 1e9
    expected = reference.least_squares(X.astype(np.float64), y)[0]
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-3 * np.abs(expected).max())
    assert np.isfinite(model.summary().std_error).all()
