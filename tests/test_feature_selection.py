"""The score functions against the reference and scikit-learn."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import feature_selection as peer
from strategies import T, assert_within, kinds, make_rows, seeds, sizes, untidy_csr
from tables import make_table, sum_bound, tables

import fastml
from fastml import feature_selection, reference

pytestmark = pytest.mark.filterwarnings("ignore:Clustering metrics expects discrete values")  # from scikit-learn
TARGETS = {"mutual_info_classif": "gini", "mutual_info_regression": "squared_error"}
each_estimate = pytest.mark.parametrize("name", TARGETS)
each_function = pytest.mark.parametrize("name", [*TARGETS, "r_regression"])


def nats_bound(n):
    """Bound the error of a few means of n logarithms. One neighbour miscounted is at least 1 / n**2."""
    return sum_bound(n) * (np.log(n) + 2)


def assert_estimates(name, X, y, judge=reference, **options):
    options = {"random_state": 0} | options
    computed = getattr(feature_selection, name)(X, y, **options)
    assert_within(computed, getattr(judge, name)(X, y, **options), nats_bound(len(y)))
    assert np.all(computed >= 0)


@each_function
def test_signatures_are_scikit_learns(name):
    ours, theirs = (
        inspect.signature(getattr(module, name)).parameters.values() for module in (feature_selection, peer)
    )
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@each_estimate
@given(data=st.data(), k=st.sampled_from([1, 3, 7]), n=sizes(8, 150), seed=seeds, whole=st.booleans())
def test_estimates_match_the_reference(name, data, k, n, seed, whole):
    columns = data.draw(st.lists(st.sampled_from(["normal", "ties", "timestamp", "constant"]), min_size=1, max_size=4))
    n_classes = data.draw(st.sampled_from([1, 2, 5, 60]))
    X, y, _, _ = make_table(columns, n, TARGETS[name], n_classes=min(n_classes, n // 2), whole=whole, seed=seed)
    discrete = [data.draw(st.booleans()) for _ in columns]
    assert_estimates(name, X, y, discrete_features=discrete, n_neighbors=k, random_state=seed)


@each_estimate
@pytest.mark.parametrize("discrete", ["auto", False, [1], [-1, 1], [False, True, True, False]], ids=str)
def test_estimates_match_scikit_learn(name, discrete):
    X, y, _, _ = make_table(["normal", "few", "binary", "ties"], 300, TARGETS[name])
    y[0] = X[0, 1] = 9  # a label that occurs once
    assert_estimates(name, X, y, peer, discrete_features=discrete)


@each_estimate
def test_many_rows_on_any_number_of_threads(name):
    X, y, _, _ = make_table(["normal", "ties", "hundreds", "normal"], 5003, TARGETS[name], n_classes=7)
    assert_estimates(name, X, y, peer, discrete_features=[1])
    estimate = getattr(feature_selection, name)
    with fastml.thread_limit(1):
        alone = estimate(X, y, random_state=0)
    assert_array_equal(estimate(X, y, random_state=0), alone)
    assert_array_equal(estimate(X, y, random_state=0, n_jobs=1), alone)


@each_estimate
def test_the_generator_is_consumed_as_by_scikit_learn(name):
    X, y, _, _ = make_table(["normal", "few", "ties"], 50, TARGETS[name])
    ours, theirs = np.random.RandomState(5), np.random.RandomState(5)
    getattr(feature_selection, name)(X, y, discrete_features=[1], random_state=ours)
    getattr(peer, name)(X, y, discrete_features=[1], random_state=theirs)
    assert ours.rand() == theirs.rand()


@each_estimate
def test_layouts_agree_and_input_is_left_alone(name):
    X, y, _, _ = make_table(["normal", "normal", "normal"], 100, TARGETS[name])
    X = X.astype(np.float32).astype(np.float64)
    estimate, before = getattr(feature_selection, name), (X.copy(), y.copy())
    expected = estimate(X, y, random_state=0, copy=False)
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])
    for form in (X.astype(np.float32), np.asfortranarray(X), X.tolist(), pd.DataFrame(X)):
        assert_within(estimate(form, y, random_state=0), expected, nats_bound(100))


def test_a_timestamp_is_not_drowned_in_noise(rng):
    x = rng.random((300, 1)) / 100
    assert feature_selection.mutual_info_classif(T + x, x[:, 0] > 0.005, random_state=0) > 0.6
    assert feature_selection.mutual_info_regression(x, T + x[:, 0], random_state=0) > 3
    assert_estimates("mutual_info_regression", T + x, T + x[:, 0] + rng.random(300) / 100)


@each_estimate
@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_array, untidy_csr])
def test_sparse_columns_are_discrete(name, form):
    X, y, _, _ = make_table(["binary", "few", "ties"], 100, TARGETS[name])
    expected = getattr(reference, name)(X, y, discrete_features=True, random_state=0)
    assert_within(getattr(feature_selection, name)(form(X), y, random_state=0), expected, nats_bound(100))
    with pytest.raises(ValueError, match=r"(?i)sparse"):
        getattr(feature_selection, name)(form(X), y, discrete_features=False)


@each_estimate
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_category_columns_of_a_frame_are_discrete(name, frame):
    table = make_table(["normal", "few", "ties", "many"], 200, TARGETS[name])
    X = frame({f"x{j}": list(column) for j, column in enumerate(table.raw().T)})
    expected = getattr(reference, name)(table.X, table.y, discrete_features=table.categorical, random_state=0)
    assert_within(getattr(feature_selection, name)(X, table.y, random_state=0), expected, nats_bound(200))


def test_labels_may_be_words():
    X, y, _, _ = make_table(["normal", "few"], 100)
    assert_estimates("mutual_info_classif", X, np.array(["c", "a", "b"])[y], discrete_features=[1])


def test_a_discrete_column_of_identifiers_says_nothing_of_a_number():
    x = np.arange(20.0)
    assert_array_equal(feature_selection.mutual_info_regression(x[:, None], x, discrete_features=True), [0])


@pytest.mark.parametrize("center", [True, False])
@given(kind=kinds, n=sizes(2, 300), d=sizes(1, 40), dtype=st.sampled_from([np.float32, np.float64]), seed=seeds)
def test_correlation_matches_the_reference(center, kind, n, d, dtype, seed):
    rows = make_rows(kind, n, d + 1, dtype, seed)
    computed = feature_selection.r_regression(rows[:, 1:], rows[:, 0], center=center)
    assert_within(computed, reference.r_regression(rows[:, 1:], rows[:, 0], center=center), sum_bound(n))


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_array, untidy_csr])
@given(table=tables("squared_error", kinds=["ties", "binary", "timestamp", "constant"], missing=0.0))
def test_correlation_of_sparse_columns(center, form, table):
    expected = reference.r_regression(table.X, table.y, center=center)
    computed = feature_selection.r_regression(form(table.X), table.y, center=center)
    assert_within(computed, expected, sum_bound(len(table.y)))


@pytest.mark.parametrize("order", ["C", "F"])
def test_correlation_of_many_rows_on_any_number_of_threads(order):
    X, y, _, _ = make_table(["normal", "timestamp", "ties"] * 6, 30_011, "squared_error")
    X = np.asarray(X, order=order)
    computed = feature_selection.r_regression(X, y)
    assert_within(computed, reference.r_regression(X, y), sum_bound(len(y)))
    with fastml.thread_limit(1):
        assert_array_equal(feature_selection.r_regression(X, y), computed)


@pytest.mark.parametrize(("force_finite", "expected"), [(True, 0), (False, np.nan)])
@pytest.mark.parametrize("constant", [0, 0.1, T + 0.1])
def test_correlation_with_a_constant(constant, force_finite, expected):
    same, varied = np.full(7, constant), np.arange(7.0) ** 2
    for x, y in [(same, varied), (varied, same)]:
        assert_array_equal(feature_selection.r_regression(x[:, None], y, force_finite=force_finite), [expected])


@each_function
def test_select_k_best(name, rng):
    X = rng.normal(size=(300, 5))
    y = X[:, 3] > 0 if name == "mutual_info_classif" else X[:, 3] + rng.normal(size=300) / 10
    assert_array_equal(peer.SelectKBest(getattr(feature_selection, name), k=1).fit(X, y).get_support(indices=True), [3])


@each_function
@pytest.mark.parametrize(
    ("where", "value", "words"), [("X", np.nan, "NaN|missing"), ("X", np.inf, "inf"), ("y", np.nan, "y")]
)
def test_values_without_meaning_are_named(name, where, value, words):
    data = {"X": np.arange(20.0).reshape(10, 2), "y": np.arange(10.0) % 2}
    data[where].flat[3] = value
    with pytest.raises(ValueError, match=words):
        getattr(feature_selection, name)(**data)


@each_estimate
@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        *[("n_neighbors", value) for value in (0, 1.5, "3")],
        *[("discrete_features", value) for value in ("all", [2], [True], [0.5])],
        ("random_state", "seed"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(name, parameter, value):
    with pytest.raises((ValueError, TypeError), match=parameter):
        getattr(feature_selection, name)(np.arange(20.0).reshape(10, 2), np.arange(10) % 2, **{parameter: value})


def test_too_few_rows_for_the_neighbours():
    with pytest.raises(ValueError, match="n_neighbors"):
        feature_selection.mutual_info_regression([[0.0], [1], [2]], [0.0, 1, 2], n_neighbors=3)


def test_a_continuous_target_is_not_taken_for_classes():
    with pytest.raises(ValueError, match="continuous"):
        feature_selection.mutual_info_classif(np.arange(10.0)[:, None], np.arange(10) / 7)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sp.csr_array])
def test_large_integers_are_centred_exactly(form, rng):
    X, y = rng.integers(9, size=(50, 3)), rng.integers(9, size=50)
    computed = feature_selection.r_regression(form(X + np.array([2**62, -(2**62), 0])), y + 2**62)
    assert_within(computed, reference.r_regression(X, y), sum_bound(50))


def test_a_target_of_large_integers_is_shifted_exactly(rng):
    y = rng.integers(9, size=200)
    assert feature_selection.mutual_info_regression(y[:, None], y + 2**62, random_state=0)[0] > 2


def test_text_is_refused_without_a_word_of_distances():
    with pytest.raises(ValueError, match=r"Column 'x' of X holds String values, but must hold numbers"):
        feature_selection.r_regression(pl.DataFrame({"x": ["a", "b"]}), [0, 1])
