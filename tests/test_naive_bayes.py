import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from clusterings import assert_same_on_one_thread, column, shiftable
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python
from sklearn import naive_bayes as peer
from sklearn.exceptions import NotFittedError
from strategies import EPS, T, assert_within, each_dtype, make_rows, seeds, sizes, untidy_csr

from fastml import reference
from fastml.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB

REFERENCES = {
    GaussianNB: reference.gaussian_nb,
    MultinomialNB: reference.multinomial_nb,
    BernoulliNB: reference.bernoulli_nb,
    CategoricalNB: reference.categorical_nb,
    MixedNB: reference.gaussian_nb,  # on an array of numbers
}
DISCRETE = [MultinomialNB, BernoulliNB, CategoricalNB]
each_model = pytest.mark.parametrize("kind", REFERENCES)
each_discrete = pytest.mark.parametrize("kind", DISCRETE)
each_gaussian = pytest.mark.parametrize("kind", [GaussianNB, MixedNB])
each_sparse = pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB])
ROUNDING = {"rtol": 1e-10, "atol": 1e-10}  # a few hundred roundings, in log-likelihoods of up to a few hundred


def sample(kind, n=120, d=5, k=3, seed=0, dtype=np.float64):
    """Rows that suit the model, their classes, and weights."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % k
    if kind in DISCRETE:
        X = rng.binomial(4, rng.uniform(0.05, 0.6, (k, d))[y])
    else:
        X = rng.normal(size=(n, d)) * rng.uniform(0.5, 2, (k, d))[y] + rng.normal(size=(k, d))[y]
    return X.astype(dtype), y, rng.uniform(0.2, 3, n)


def assert_posterior(model, queries, joint, n):
    """Each log-likelihood rests on sums over n rows and d columns, and a posterior on it and on the row's best."""
    expected, possible = reference.log_posterior(joint), np.isfinite(joint)
    size = np.abs(np.where(possible, joint, 0)) + np.abs(joint.max(axis=1, keepdims=True)) + queries.shape[1]
    bound = 16 * (n + queries.shape[1]) * EPS * size
    logs, chances = model.predict_log_proba(queries), model.predict_proba(queries)
    assert logs.dtype == chances.dtype == np.float64
    assert_within(logs[possible], expected[possible], bound[possible])
    assert_within(chances, np.exp(expected), bound * np.exp(expected) + 4 * EPS)
    chosen = expected[np.arange(len(joint)), model.classes_.searchsorted(model.predict(queries))]
    assert_within(chosen, expected.max(axis=1), 2 * bound[np.arange(len(joint)), joint.argmax(axis=1)])


def assert_same_chances(model, other, queries, other_queries=None):
    expected = other.predict_log_proba(queries if other_queries is None else other_queries)
    assert np.isfinite(expected).all()
    assert_allclose(model.predict_log_proba(queries), expected, **ROUNDING)


def assert_same_attributes(model, other, names):
    for name in names.split():
        for ours, theirs in zip(getattr(model, name), getattr(other, name), strict=True):
            assert_allclose(ours, theirs, **ROUNDING, err_msg=name)


def fit_in_chunks(model, X, y, cuts, weights=None):
    for start, stop in zip([0, *cuts], [*cuts, len(y)], strict=True):
        part = None if weights is None else weights[start:stop]
        model.partial_fit(X[start:stop], y[start:stop], classes=None if start else np.unique(y), sample_weight=part)
    return model


# Against the reference


@each_model
@each_dtype
@given(n=sizes(1, 130), m=sizes(1, 70), d=sizes(1, 40), k=st.integers(1, 11), weighted=st.booleans(), seed=seeds)
def test_against_the_reference(kind, dtype, n, m, d, k, weighted, seed):
    n += 5 * k
    X, y, weights = sample(kind, n + m, d, k, seed, dtype)
    X, queries, y, weights = X[:n], X[n:], np.arange(n) % k, weights[:n] if weighted else None
    model = kind().fit(X, y, sample_weight=weights)
    assert_posterior(model, queries, REFERENCES[kind](X, y, queries, sample_weight=weights), n)


@each_model
@pytest.mark.parametrize(("n", "d", "k"), [(70_001, 3, 2), (9001, 37, 19), (601, 515, 3)])
def test_many_rows_on_any_number_of_threads(kind, n, d, k):
    X, y, weights = sample(kind, n, d, k)
    model, rows = kind().fit(X, y, sample_weight=weights), np.linspace(0, n - 1, 50).astype(int)
    assert_posterior(model, X[rows], REFERENCES[kind](X, y, X[rows], sample_weight=weights), n)
    assert_allclose(model.predict_proba(X)[rows], model.predict_proba(X[rows]), **ROUNDING)
    assert_array_equal(model.predict(X)[rows], model.predict(X[rows]))
    assert_same_on_one_thread(lambda: [kind().fit(X, y, sample_weight=weights).predict_log_proba(X)])


@each_gaussian
@each_dtype
@given(
    rows=st.sampled_from(["offset", "far_groups", "outlier", "uneven_columns", "duplicates", "huge", "tiny"]),
    n=sizes(24, 300),
    d=sizes(1, 20),
    seed=seeds,
)
def test_moments_of_hard_columns(kind, dtype, rows, n, d, seed):
    X, y = make_rows(rows, n, d, dtype, seed), np.arange(n) % 3
    model, (means, variances) = kind().fit(X, y), reference.class_moments(X, y)
    assert model.theta_.dtype == model.var_.dtype == np.float64
    assert_within(model.theta_, means, 4 * EPS * np.abs(means) + 4 * n * EPS * np.ptp(X.astype(np.float64), axis=0))
    # Squares about one of the rows, rather than the mean, can be n times the variance.
    assert_within(model.var_, variances, 4 * n**2 * EPS * variances)


# Against scikit-learn


@pytest.mark.parametrize("priors", [None, [0.2, 0.5, 0.3]])
@pytest.mark.parametrize("weighted", [False, True])
def test_gaussian_as_scikit_learn(priors, weighted):
    X, y, weights = sample(GaussianNB)
    ours, theirs = (
        kind(priors=priors, var_smoothing=0).fit(X, y, sample_weight=weights if weighted else None)
        for kind in (GaussianNB, peer.GaussianNB)
    )
    assert_same_attributes(ours, theirs, "classes_ class_count_ class_prior_ theta_ var_")
    assert_same_chances(ours, theirs, X)
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), **ROUNDING)
    assert ours.score(X, y) == theirs.score(X, y)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *[(kind, {}) for kind in DISCRETE],
        *[(kind, {"alpha": 0.01, "fit_prior": False}) for kind in DISCRETE],
        *[(kind, {"alpha": 1e-12, "class_prior": [0.1, 0.1, 0.8]}) for kind in DISCRETE],
        (MultinomialNB, {"alpha": np.arange(1, 6) / 2}),
        (BernoulliNB, {"binarize": 2.0}),
        (BernoulliNB, {"binarize": None}),
        (CategoricalNB, {"min_categories": 7}),
        (CategoricalNB, {"min_categories": [1, 9, 2, 6, 5]}),
    ],
    ids=lambda value: getattr(value, "__name__", None) or "-".join(value),
)
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_as_scikit_learn(kind, options, weighted):
    X, y, weights = sample(kind, 400)
    X = X % 2 if options.get("binarize", 0) is None else X
    ours, theirs = (
        maker(**options).fit(X, y, sample_weight=weights if weighted else None)
        for maker in (kind, getattr(peer, kind.__name__))
    )
    counts = "category_count_ n_categories_" if kind is CategoricalNB else "feature_count_"
    assert_same_attributes(ours, theirs, f"classes_ class_count_ class_log_prior_ feature_log_prob_ {counts}")
    assert_same_chances(ours, theirs, X)
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), **ROUNDING)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("kind", [GaussianNB, *DISCRETE])
def test_the_defaults_are_scikit_learns(kind):
    assert kind().get_params() == getattr(peer, kind.__name__)().get_params()


@each_discrete
def test_a_tiny_alpha_is_raised_unless_forced(kind):
    X, y = [[1, 0], [0, 1]], [0, 1]
    with pytest.warns(UserWarning, match="alpha"):
        model = kind(alpha=0, force_alpha=False).fit(X, y)
    assert_same_attributes(model, kind(alpha=1e-10).fit(X, y), "feature_log_prob_")


def test_multinomial_takes_fractions(rng):
    X, y = rng.random((50, 7)), np.arange(50) % 3
    assert_posterior(MultinomialNB().fit(X, y), X, reference.multinomial_nb(X, y, X), 50)


# Known answers


@pytest.mark.parametrize(
    ("kind", "options"), [(BernoulliNB, {}), (CategoricalNB, {}), (MixedNB, {"categorical_features": [0, 1, 2]})]
)
def test_fake_accounts(kind, options):
    real, fake = np.arange(8900)[:, None] % 10 < [5, 7, 2], np.arange(1100)[:, None] % 10 < [1, 2, 9]
    model = kind(alpha=0, **options).fit(np.vstack([real, fake]).astype(int), ["real"] * 8900 + ["fake"] * 1100)
    assert_allclose(np.exp(model.predict_joint_log_proba([[1, 1, 1]])), [[0.00198, 0.0623]], rtol=1e-13)
    assert list(model.predict([[1, 1, 1]])) == ["real"]


@each_discrete
def test_without_smoothing_an_unmet_value_rules_a_class_out(kind):
    model = kind(alpha=0).fit([[1, 0], [1, 0], [0, 1]], [0, 0, 1])
    assert_array_equal(model.predict_proba([[1, 0], [0, 1]]), np.eye(2))


@each_gaussian
@pytest.mark.parametrize("value", [4, 0, 0.1, T + 0.1, -1e150])
@pytest.mark.parametrize("weights", [None, np.array([0.3, 0.1, 0.7, 0.1])])
def test_constant_columns_alone_give_the_prior(kind, value, weights):
    X, y = np.full((4, 2), value), np.array([0, 1, 1, 1])
    for model in (kind().fit(X, y, sample_weight=weights), fit_in_chunks(kind(), X, y, [1, 3], weights)):
        assert_allclose(model.predict_proba([[value, value], [5, -1e9]]), [[0.25, 0.75]] * 2, rtol=1e-14)


@each_gaussian
def test_a_constant_column_among_others_is_ignored(kind):
    X, y, weights = sample(kind, 5000)
    weights[7] = 0
    padded = np.insert(X, 2, 0.1, axis=1)
    padded[7, 2] = 3  # in a row that does not count
    model, plain = (kind().fit(rows, y, sample_weight=weights) for rows in (padded, X))
    assert_same_chances(model, plain, np.insert(X, 2, 1e6, axis=1), X)


@each_gaussian
def test_a_column_that_is_constant_within_each_class_decides(kind):
    model = kind().fit(column(1, 1, 2, 2), [0, 0, 1, 1])
    assert_allclose(model.var_, 0.25e-9, rtol=1e-14)
    assert_array_equal(model.predict_proba(column(1, 1.4, 1.6, 50)), [[1, 0], [1, 0], [0, 1], [0, 1]])


@each_gaussian
@pytest.mark.parametrize("s", [1e-100, 1e-7, 1, 1e7, 1e100])
def test_a_wide_column_does_not_drown_a_narrow_one(kind, s):
    model = kind().fit([[-1, -s], [1, s], [9, -s], [11, s]], [0, 0, 1, 1])
    first, second = model.predict_log_proba([[0, 0]])[0]
    assert first - second == pytest.approx(50 / (1 + 26e-9), rel=1e-12)


def test_smoothing_follows_each_columns_weighted_variance_over_all_chunks():
    X, y, weights = sample(GaussianNB)
    X *= np.logspace(-6, 6, 5)
    spread = np.cov(X.T, aweights=weights, ddof=0).diagonal()
    bare = GaussianNB(var_smoothing=0).fit(X, y, sample_weight=weights).var_
    whole = GaussianNB(var_smoothing=0.1).fit(X, y, sample_weight=weights)
    for model in (whole, fit_in_chunks(GaussianNB(var_smoothing=0.1), X, y, [1, 2, 50], weights)):
        assert_allclose(model.epsilon_, 0.1 * spread, rtol=1e-12)
        assert_allclose(model.var_, bare + 0.1 * spread, rtol=1e-12)


@pytest.mark.parametrize("unseen", [2, 3, 255, 256, 2**31, 2**40])
@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_a_value_past_the_categories_is_ignored(unseen, dtype):
    model = CategoricalNB().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1])
    queries = np.array([[0, unseen], [unseen, 0], [unseen, unseen]], dtype)
    assert_allclose(model.predict_proba(queries), [[0.75, 0.25], [0.5, 0.5], [0.5, 0.5]], rtol=1e-14)


@each_model
@pytest.mark.parametrize("empty", [0, 1, 2])
def test_a_class_with_no_weight_is_impossible(kind, empty):
    X, y, _ = sample(kind)
    kept = y != empty
    expected = np.insert(kind().fit(X[kept], y[kept]).predict_proba(X), empty, 0, axis=1)
    for model in (kind().fit(X, y, sample_weight=1.0 * kept), kind().partial_fit(X[kept], y[kept], classes=[0, 1, 2])):
        assert_allclose(model.predict_proba(X), expected, **ROUNDING)
        assert not model.predict_proba(X)[:, empty].any()
        assert not np.isnan(model.predict_log_proba(X)).any()
        assert empty not in model.predict(X)


@each_model
def test_a_tie_goes_to_the_first_class(kind):
    model = kind().fit([[0, 1], [2, 0]] * 3, list("ccaabb"))
    assert set(model.predict(np.tile([[0, 1], [2, 0], [1, 1]], (30, 1)))) == {"a"}


@each_gaussian
def test_a_far_query_still_has_probabilities(kind):
    model = kind().fit(column(-1, 1, -3, 3), [0, 0, 1, 1])
    assert_array_equal(model.predict_proba(column(1e5, -1e100)), [[0, 1], [0, 1]])


# Invariance


@each_gaussian
def test_shift_and_scale(kind):
    X, y, weights = sample(kind, 3000)
    X, scales = shiftable(X), np.logspace(-80, 80, 5)
    plain = kind().fit(X, y, sample_weight=weights)
    assert_same_chances(kind().fit(X * scales, y, sample_weight=weights), plain, X * scales, X)
    for model in (kind().fit(X + T, y, sample_weight=weights), fit_in_chunks(kind(), X + T, y, [9, 700], weights)):
        # A mean near T is stored to within T * EPS. 5 columns of 2 classes each multiply that by up to 20.
        assert_allclose(model.var_, plain.var_, rtol=4 * T * EPS)
        assert_allclose(model.predict_proba(X + T), plain.predict_proba(X), atol=200 * T * EPS)


@each_model
def test_weights_are_copies_and_zero_is_removal(kind, rng):
    X, y, _ = sample(kind)
    copies = rng.integers(4, size=len(y))
    spoilt = np.where(copies[:, None] > 0, X, 9 if kind in DISCRETE else 1e15)
    model, plain = kind().fit(spoilt, y, sample_weight=copies), kind().fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert_array_equal(model.class_count_, plain.class_count_)
    assert_same_chances(model, plain, X)


@each_model
@given(cuts=st.sets(st.integers(1, 119), max_size=6), ordered=st.booleans(), weighted=st.booleans())
def test_chunks_give_the_same_as_one_fit(kind, cuts, ordered, weighted):
    X, y, weights = sample(kind)
    order = np.lexsort([X[:, 0], y]) if ordered else slice(None)  # so that classes and categories come late
    X, y, weights = X[order], y[order], weights if weighted else None
    assert_same_chances(fit_in_chunks(kind(), X, y, sorted(cuts), weights), kind().fit(X, y, sample_weight=weights), X)


@each_model
def test_partial_fit_goes_on_from_fit_and_fit_starts_again(kind):
    X, y, _ = sample(kind)
    model = kind().fit(X[:50], y[:50])
    early = model.predict_proba(X)
    assert_same_chances(model.partial_fit(X[50:], y[50:]), kind().fit(X, y), X)
    assert_array_equal(model.fit(X[:50], y[:50]).predict_proba(X), early)


@each_model
def test_one_row_as_in_a_batch(kind):
    X, y, _ = sample(kind, 70, 19, 5)
    model = kind().fit(X, y)
    for method in (model.predict, model.predict_proba, model.predict_log_proba):
        assert_allclose(np.concatenate([method(row[None]) for row in X]), method(X), **ROUNDING)


@each_sparse
@each_dtype
@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csr_array, sp.csc_array, sp.coo_matrix, untidy_csr])
def test_sparse_as_dense(kind, dtype, form):
    X, y, weights = sample(kind, 90, 33, dtype=dtype)
    X[[0, 40, 89]] = X[:, [0, 32]] = 0
    options = {"binarize": 1.0} if kind is BernoulliNB else {}
    stored = form(X)
    before = stored.data.copy()
    model, dense = (kind(**options).fit(rows, y, sample_weight=weights) for rows in (stored, X))
    assert_same_attributes(model, dense, "feature_count_")
    assert_same_chances(model, dense, stored, X)
    assert_same_chances(model, dense, X, stored)
    assert_array_equal(stored.data, before)


@each_sparse
def test_wide_sparse_text(kind, rng):
    n, d = 20_011, 3001
    X = sp.csr_array((np.ones(20 * n), (rng.integers(n, size=20 * n), rng.zipf(1.2, 20 * n) % d)), shape=(n, d))
    y = rng.integers(11, size=n)
    ours, theirs = kind().fit(X, y), getattr(peer, kind.__name__)().fit(X, y)
    assert_array_equal(ours.feature_count_, theirs.feature_count_)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=d * 200 * EPS)
    assert_same_on_one_thread(lambda: [kind().fit(X / 3, y, sample_weight=(y + 1) / 7).predict_log_proba(X)])


def test_float32_counts_are_summed_in_float64():
    X = np.array([[2**24, 1]] + [[1, 1]] * 99, np.float32)
    for rows in (X, sp.csr_array(X)):
        assert_array_equal(MultinomialNB().fit(rows, [0] * 100).feature_count_, [[2**24 + 99, 100]])


@each_model
@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(">f8"),
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X, columns=list("abcde")),
        lambda X: pl.DataFrame(X, schema=list("abcde")),
    ],
)
def test_any_form_of_input_with_text_labels(kind, form):
    (X, y, _), names = sample(CategoricalNB), np.array(["ash", "elm", "橡"])
    model, plain = kind().fit(form(X), pd.Series(names[y])), kind().fit(X, y)
    assert_same_chances(model, plain, form(X), X)
    assert list(model.predict(form(X))) == list(names[plain.predict(X)])


@each_model
def test_input_is_not_changed(kind):
    arrays = X, y, weights = sample(kind)
    kind().fit(X, y, sample_weight=weights).partial_fit(X, y, sample_weight=weights).predict_proba(X)
    for used, fresh in zip(arrays, sample(kind), strict=True):
        assert_array_equal(used, fresh)


# Raw tables

IS_CATEGORICAL = [False, True, True, False, True]


def mixed_table(n, missing=0.0, seed=0, k=3):
    """Codes for the reference: two columns of numbers, two of text, and a boolean that is never missing."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % k
    codes = np.column_stack(
        [
            rng.normal(y),
            rng.binomial(3, (y + 1) / (k + 1)),
            rng.integers(12, size=n),
            100 * rng.normal(-y),
            rng.random(n) < (y + 1) / (k + 1),
        ]
    )
    codes[3 * k :, :4][rng.random((n - 3 * k, 4)) < missing] = np.nan
    return codes, y


def raw(codes, form="pandas"):
    def words(values):
        return [None if np.isnan(value) else f"词{value:.0f}" for value in values]

    size, colour, town, cost, member = codes.T
    columns = {"size": size, "colour": words(colour), "town": words(town), "cost": cost, "member": member > 0}
    if form == "polars":
        return pl.DataFrame(columns, schema_overrides={"colour": pl.String, "town": pl.Categorical}, nan_to_null=True)
    frame = pd.DataFrame(columns).astype({"town": "category"})
    return frame if form == "pandas" else frame.to_numpy(object)


@pytest.mark.parametrize("form", ["pandas", "polars", "objects"])
@given(n=sizes(12, 150), missing=st.sampled_from([0, 0.1, 0.6]), weighted=st.booleans(), seed=seeds)
def test_a_raw_table_against_the_reference(form, n, missing, weighted, seed):
    codes, y = mixed_table(n + 20, missing, seed)
    weights = 0.5 + np.arange(n) % 4 if weighted else None
    options = {"alpha": 0.5, "var_smoothing": 0.01}
    listed = [4] if form == "objects" else None
    model = MixedNB(categorical_features=listed, **options).fit(raw(codes[:n], form), y[:n], sample_weight=weights)
    assert_array_equal(model.is_categorical_, IS_CATEGORICAL)
    joint = reference.mixed_nb(codes[:n], y[:n], codes[n:], IS_CATEGORICAL, sample_weight=weights, **options)
    assert_posterior(model, raw(codes[n:], form), joint, n)


def test_a_long_raw_table():
    codes, y = mixed_table(40_001, 0.1, k=5)
    frame = raw(codes)
    joint = reference.mixed_nb(codes, y, codes[-300:], IS_CATEGORICAL)
    assert_posterior(MixedNB().fit(frame, y), raw(codes[-300:], "polars"), joint, len(y))
    assert_same_on_one_thread(lambda: [MixedNB().fit(frame, y).predict_log_proba(frame)])


def test_the_attributes_of_a_mixed_model():
    frame = pd.DataFrame({"sky": ["sun", "sun", None, "rain", "sun"], "heat": [1, 3, 8, np.nan, np.nan]})
    model = MixedNB(var_smoothing=0).fit(frame, list("aaabb"))
    assert list(model.classes_) == ["a", "b"]
    assert list(model.feature_names_in_) == ["sky", "heat"]
    assert_array_equal(model.class_count_, [3, 2])
    assert_allclose(model.class_prior_, [0.6, 0.4])
    assert_allclose([model.theta_, model.var_], [[[4], [4]], [[26 / 3], [26 / 3]]])  # b borrows the whole column's
    (categories,), (counts,), (logs,) = model.categories_, model.category_count_, model.feature_log_prob_
    order = [list(categories).index(name) for name in ("rain", "sun")]
    assert len(categories) == 2
    assert_array_equal(counts[:, order], [[0, 2], [1, 1]])
    assert_allclose(np.exp(logs[:, order]), [[0.25, 0.75], [0.5, 0.5]])


@pytest.mark.parametrize("priors", [None, [0.7, 0.1, 0.2]])
def test_a_row_with_nothing_known_gets_the_prior(priors):
    codes, y = mixed_table(31)
    model = MixedNB(priors=priors).fit(raw(codes).iloc[:, :4], y)
    queries = pd.DataFrame({"size": np.nan, "colour": ["new", None], "town": [None, "new"], "cost": np.nan})
    assert_allclose(model.predict_proba(queries), [priors or np.bincount(y) / 31] * 2, rtol=1e-14)


@pytest.mark.parametrize("listed", [["b", "d"], [1, 3]])
def test_listed_columns_are_categories_whatever_their_numbers(listed):
    X, y, _ = sample(CategoricalNB)
    X[:, 1], X[:, 3] = X[:, 1] * 1000 - 7, X[:, 3] / 4
    X[::7, 1] = np.nan
    queries = np.vstack([X, [1, 55, 1, 0.3, 1]])
    model = MixedNB(categorical_features=listed).fit(pd.DataFrame(X, columns=list("abcde")), y)
    joint = reference.mixed_nb(X, y, queries, [False, True, False, True, False])
    assert_posterior(model, pd.DataFrame(queries, columns=list("abcde")), joint, len(y))


def test_dates_are_gaussian(rng):
    y = np.arange(90) % 3
    seconds = rng.integers(10**6, size=90) + y * 10**5
    dates = pd.DataFrame({"when": pd.to_datetime(seconds + int(T), unit="s")})
    model, plain = MixedNB().fit(dates.astype("datetime64[ns]"), y), GaussianNB().fit(seconds[:, None], y)
    assert not model.is_categorical_.any()
    assert_same_chances(model, plain, dates.astype("datetime64[ms]"), seconds[:, None])


@pytest.mark.parametrize("form", ["pandas", "polars"])
@pytest.mark.parametrize("cuts", [[20], [1, 2, 3, 20, 21, 70]])
def test_chunks_bring_new_categories_and_first_values(form, cuts):
    codes, y = mixed_table(100, 0.1)
    codes[:20, :2] = np.nan
    codes[:, 2] = 30 - np.arange(100) // 4  # later categories sort before earlier ones
    model = MixedNB()
    for rows in np.split(np.arange(100), cuts):
        model.partial_fit(raw(codes[rows], form), y[rows], classes=[0, 1, 2])
    assert_array_equal(model.is_categorical_, IS_CATEGORICAL)
    assert_posterior(model, raw(codes, form), reference.mixed_nb(codes, y, codes, IS_CATEGORICAL), 100)


@pytest.mark.parametrize("blank", [None, np.nan])
@pytest.mark.parametrize("later", [["a", "b", "b", "b"], [1.0, 2.0, 5.0, 7.0]])
def test_a_blank_column_takes_the_type_of_its_first_values(blank, later):
    frames = [pd.DataFrame({"x": [0.0, 1, 2, 4], "z": values}) for values in ([blank] * 4, later)]
    y = [0, 0, 1, 1]
    model = MixedNB().partial_fit(frames[0], y, classes=[0, 1])
    assert_same_chances(model, GaussianNB().fit(frames[0][["x"]], y), frames[0], frames[0][["x"]])
    whole = MixedNB().fit(pd.DataFrame({"x": [0.0, 1, 2, 4] * 2, "z": [None] * 4 + later}), y * 2)
    assert_same_chances(model.partial_fit(frames[1], y), whole, frames[1])


def test_a_category_with_no_weight_is_unseen():
    frame, y = pd.DataFrame({"sky": ["sun", "rain", "sun", "fog"]}), [0, 1, 1, 1]
    assert_same_chances(MixedNB().fit(frame, y, sample_weight=[1, 1, 1, 0]), MixedNB().fit(frame[:3], y[:3]), frame)


# Bad input


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *[(kind, value) for kind in REFERENCES for value in (np.inf, -np.inf)],
        *[(kind, np.nan) for kind in (GaussianNB, *DISCRETE)],
        (CategoricalNB, -1),
    ],
)
@pytest.mark.parametrize("n", [30, 30_001])
def test_a_bad_value_is_refused_and_the_model_kept(kind, value, n):
    X, y, _ = sample(kind, n)
    model, bad = kind().fit(X, y), X.copy()
    before, bad[-1, -1] = model.predict_proba(X[:30]), value
    for call in (model.fit, model.partial_fit, lambda X, y: model.predict(X), lambda X, y: model.predict_proba(X)):
        with pytest.raises(ValueError, match=r"(?i)inf|nan|negative|integer|whole"):
            call(bad, y)
    assert_array_equal(model.predict_proba(X[:30]), before)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_negative_counts_are_refused(form):
    with pytest.raises(ValueError, match=r"(?i)negative"):
        MultinomialNB().fit(form(np.array([[5.0, 1], [-1, 1], [2, 2]])), [0, 0, 1])


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *[(kind, "alpha", -1) for kind in (*DISCRETE, MixedNB)],
        *[(kind, "class_prior", [0.5, 0.5]) for kind in DISCRETE],
        *[(kind, "var_smoothing", -1) for kind in (GaussianNB, MixedNB)],
        *[(kind, "priors", bad) for kind in (GaussianNB, MixedNB) for bad in ([1], [1, 1, 1], [1, 1, -1])],
        (MultinomialNB, "alpha", [1, 2]),
        (BernoulliNB, "binarize", "half"),
        (CategoricalNB, "min_categories", [2, 2]),
        (MixedNB, "categorical_features", [5]),
        (MixedNB, "categorical_features", ["nowhere"]),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value):
    X, y, _ = sample(kind)
    model = kind(**{name: value})
    with pytest.raises((ValueError, TypeError), match=name):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@each_model
def test_arguments_that_do_not_fit_together(kind):
    X, y, weights = sample(kind)
    for bad in (-weights, 0 * weights, weights[1:]):
        with pytest.raises(ValueError, match="weight"):
            kind().fit(X, y, sample_weight=bad)
    with pytest.raises(ValueError, match=r"119|120"):
        kind().fit(X, y[1:])
    with pytest.raises(ValueError, match="classes"):
        kind().partial_fit(X, y)
    model = kind().partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="classes"):
        model.partial_fit(X, y, classes=[0, 1, 2, 3])
    with pytest.raises(ValueError, match="77"):
        model.partial_fit(X, np.where(y == 1, 77, y))
    with pytest.raises(ValueError, match=r"features|columns"):
        model.predict(X[:, 1:])
    assert model.class_count_.sum() == len(y)


def test_the_spam_example(data_folder):
    output = run_python(None, Path(__file__).parent.parent / "examples" / "spam.py", data_folder)
    caught, missed, blocked = map(int, re.findall(r"(?:caught|missed|blocked): (\d+)", output))
    assert caught > 8 * missed
    assert blocked < 10


@pytest.mark.parametrize("n", [30, 30_001])
def test_a_fraction_of_a_code_is_cut_off_with_a_warning(n):
    X, y, _ = sample(CategoricalNB, n)
    expected, blurred = CategoricalNB().fit(X, y).predict_proba(X), X.astype(float)
    blurred[-1, -1] += 0.5
    with pytest.warns(UserWarning, match="fractions"):
        model = CategoricalNB().fit(blurred, y)
    with pytest.warns(UserWarning, match="fractions"):
        assert_array_equal(model.predict_proba(blurred), expected)
