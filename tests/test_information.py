"""Entropy and information gain against the reference, on every kind of table."""

import itertools
import subprocess
import sys
import tracemalloc
from collections import Counter
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from strategies import T, assert_within, untidy_csr
from tables import CATEGORIES, NUMERIC, make_table, sum_bound, tables

import fastml
from fastml import information, reference

SCORES = ["conditional_entropy", "information_gain", "gain_ratio"]
each_score = pytest.mark.parametrize("name", SCORES)
each_measure = pytest.mark.parametrize("name", ["entropy", "gini"])
KINDS = [*NUMERIC, *CATEGORIES, "identifiers"]


def bits_bound(n):
    """Bound the error of a few entropies: each is a mean of n logarithms at most."""
    return 2 * sum_bound(n) * (np.log2(n) + 2)


def assert_scores(name, X, y, weights=None, given_as=None):
    expected = getattr(reference, name)(X, y, sample_weight=weights)
    computed = getattr(information, name)(X if given_as is None else given_as, y, sample_weight=weights)
    bound = bits_bound(len(y))
    if name == "gain_ratio":
        own = np.array([reference.entropy(column, sample_weight=weights) for column in np.asarray(X).T])
        bound = np.divide(bound, own, out=np.zeros_like(own), where=own > 0)
    assert computed.dtype == np.float64
    assert_within(computed, expected, bound)
    assert np.all(computed >= 0)


@each_measure
@given(table=tables(max_rows=300, n_classes=st.sampled_from([1, 2, 7, 300])))
def test_measures_match_the_reference(name, table):
    expected = getattr(reference, name)(table.y, sample_weight=table.weights)
    computed = getattr(information, name)(table.y, sample_weight=table.weights)
    assert isinstance(computed, float)
    assert computed >= 0
    assert_within(computed, expected, bits_bound(len(table.y)))


@each_score
@given(table=tables(kinds=KINDS, max_rows=300, n_classes=st.sampled_from([1, 2, 7, 300])))
def test_scores_match_the_reference(name, table):
    assert_scores(name, table.X, table.y, table.weights)
    assert_scores(name, table.X, table.y, table.weights, given_as=table.raw())


@pytest.mark.parametrize("weights", [None, "real"])
@pytest.mark.parametrize("n_classes", [2, 400])
@pytest.mark.parametrize("columns", [["hundreds"], KINDS * 2], ids=["one", "many"])
def test_many_rows_on_any_number_of_threads(columns, n_classes, weights):
    X, y, weights, _ = make_table(columns, 30_011, n_classes=n_classes, missing=0.05, weights=weights)
    assert_scores("gain_ratio", X, y, weights)
    with fastml.thread_limit(1):
        alone = information.information_gain(X, y, sample_weight=weights)
    assert_array_equal(information.information_gain(X, y, sample_weight=weights), alone)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "i4", "i8", "u8", ">i4", "f2", "f4", "f8", "U4", "S4", "O"])
def test_any_dtype_and_layout(dtype, order, rng):
    X = rng.integers(0 if dtype in "?u1u8" else -3, 4, size=(3001, 9)).astype(dtype, order=order)
    X.flags.writeable = False
    y = rng.integers(3, size=3001)
    assert_scores("information_gain", X, y)
    assert_scores("information_gain", X[::-2, ::2], y[::-2])


@pytest.mark.parametrize(
    "values",
    [
        np.array([-128, 127, 0, 1], dtype=np.int8),
        np.array([-(2**63), 2**63 - 1, 0, 1]),
        np.array([2**64 - 1, 2**64 - 2, 0, 1], dtype=np.uint64),
        2**60 + np.arange(4),
        T + np.arange(4) / 4,
        np.array([0, 5e-324, 1e308, np.nan]),
    ],
    ids=["int8", "int64", "uint64", "beyond_float64", "timestamps", "floats"],
)
def test_distinct_values_stay_distinct(values):
    assert_within(information.information_gain(values, [0, 1, 2, 3]), [2], bits_bound(4))
    assert_within(information.entropy(values[:2]), 1, bits_bound(2))


WIDE = [0, 1, 2**62, 2**62 + 1]


@pytest.mark.parametrize(
    "X",
    [
        WIDE,
        [None, *WIDE[1:]],
        pa.array([None, *WIDE[1:]]),
        pa.chunked_array([pa.array([None, *WIDE[1:]]).dictionary_encode()]),
        pa.chunked_array([pa.array(["a", None, "b", "c"]).dictionary_encode()]),
        pd.array([None, *WIDE[1:]], "Int64"),
        pl.Series(WIDE),
        np.array(WIDE, "M8[ns]"),
        sp.csc_array(np.c_[WIDE]),
        sp.coo_array(np.array(WIDE)),
        ["1", "01", "1.0", "inf"],
    ],
)
def test_distinct_values_stay_distinct_in_any_container(X):
    assert_within(information.information_gain(X, [0, 1, 2, 3]), [2], bits_bound(4))


def test_equal_values_stay_equal():
    assert_array_equal(information.information_gain([0.0, -0.0, np.nan, -np.nan], [0, 1, 0, 1]), [0])
    assert_array_equal(
        information.information_gain(np.array(["a", "a", None, np.nan], dtype=object), [0, 1, 0, 1]), [0]
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(frame):
    table = make_table(["few", "ties", "many"], 200, missing=0.2)
    columns = {f"x{j}": [None if x != x else x for x in column] for j, column in enumerate(table.raw().T)}
    assert_scores("gain_ratio", table.X, table.y, given_as=frame(columns))


@pytest.mark.parametrize("labels", [["b", "a", "晴"], [0.5, 0.25, 1e-9], [-1, 10**12, 7]])
def test_labels_of_any_type(labels):
    X, y, _, _ = make_table(["few", "ties"], 100)
    renamed = [labels[code] for code in y]
    assert_within(information.entropy(renamed), reference.entropy(y), bits_bound(100))
    assert_within(information.information_gain(X, renamed), reference.information_gain(X, y), bits_bound(100))


@pytest.mark.parametrize("base", [np.e, 3, 10])
def test_base(base):
    X, y, _, _ = make_table(["few", "ties"], 100)
    assert_within(information.entropy(y, base=base), reference.entropy(y, base=base), bits_bound(100))
    for name in SCORES[:2]:
        expected = getattr(reference, name)(X, y, base=base)
        assert_within(getattr(information, name)(X, y, base=base), expected, bits_bound(100))


@each_score
@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_array, sp.coo_array, untidy_csr])
@given(table=tables(kinds=["ties", "binary", "constant", "few"]))
def test_sparse_input(name, form, table):
    assert_scores(name, table.X, table.y, table.weights, given_as=form(table.X))


def peak_bytes(call):
    call()  # compiles
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def test_sparse_input_is_not_made_dense():
    n = 10_000
    gains, peak = peak_bytes(lambda: information.information_gain(sp.eye_array(n, format="csr"), np.arange(n) % 2))
    assert_within(gains, np.repeat(reference.information_gain(np.arange(n) == 0, np.arange(n) % 2), n), bits_bound(n))
    assert peak < n * n / 8


def test_identifiers_against_identifiers_need_no_square_table(rng):
    n = 30_000
    gains, peak = peak_bytes(lambda: information.information_gain(rng.permutation(n), rng.permutation(n)))
    assert_within(gains, [np.log2(n)], bits_bound(n))
    assert peak < n * n / 8


def test_few_rows_need_no_large_tables(rng):
    X = rng.integers(2000, size=(20, 16_000))
    assert peak_bytes(lambda: information.information_gain(X, np.arange(20) % 2))[1] < 10 * X.nbytes


def test_many_classes_need_no_room_for_each_thread_or_slot():
    y = np.arange(n := 1_000_000)
    gains, peak = peak_bytes(lambda: information.information_gain(y % 2, y))
    assert_within(gains, [1], bits_bound(n))
    assert peak < 12 * y.nbytes


@each_score
@pytest.mark.parametrize("scale", [1, 1e-99, 1e99])
@given(table=tables(weights="zeros"))
def test_weights_are_copies_at_any_scale(name, scale, table):
    score, copies = getattr(information, name), table.copies()
    n = len(copies.y)
    bound = bits_bound(n) * (n if name == "gain_ratio" else 1)  # a column that varies has over 1/n bit
    assert_within(score(table.X, table.y, sample_weight=scale * table.weights), score(copies.X, copies.y), bound)


@given(*[st.lists(st.integers(1, 9), min_size=1, max_size=7)] * 2, st.sampled_from([None, 3, 0.1]))
def test_independent_columns_give_exactly_zero(x_counts, y_counts, weight):
    pairs = itertools.product(*(np.repeat(np.arange(len(counts)), counts) for counts in (x_counts, y_counts)))
    x, y = np.transpose(list(pairs))
    weights = weight and np.full(len(y), weight)
    assert_array_equal(information.information_gain(x, y, sample_weight=weights), [0])
    assert_array_equal(information.gain_ratio(x, y, sample_weight=weights), [0])


@given(tables(kinds=["constant"], missing=0.0))
def test_constants_give_exactly_zero(table):
    X, y, weights, _ = table
    assert not information.gain_ratio(X, y, sample_weight=weights).any()
    assert not information.information_gain(X, y, sample_weight=weights).any()
    assert not information.information_gain(y, X[:, 0], sample_weight=weights).any()
    assert information.entropy(X[:, 0], sample_weight=weights) == information.gini(X[:, 0], sample_weight=weights) == 0


ROUTES = {
    "counted": lambda X: X,
    "ranked": lambda X: X + 0.5,
    "sparse": sp.csr_array,
    "sparse with other zeros": lambda X: sp.csr_array(X - 1),
}
each_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


@each_route
@pytest.mark.parametrize("n", [3, 300])
def test_real_weights_leave_exact_zeros(route, n, rng):
    x, y = np.divmod(rng.permutation(n * 70), 70)
    weights = rng.random(n)[x] * rng.random(70)[y]
    X = route(np.c_[x % 3, x, 0 * x])
    assert not information.information_gain(X, y, sample_weight=weights).any()
    assert not information.gain_ratio(X, y, sample_weight=weights).any()


def exact_entropy(values, weights):
    totals = Counter()
    for value, weight in zip(values, weights, strict=True):
        totals[value] += Decimal(weight)
    whole = sum(totals.values())
    return sum(total / whole * (whole / total).ln() for total in totals.values()) / Decimal(2).ln()


@each_route
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.sampled_from([1, 0.3, 1e-9, 1e-18, 7e-41])), min_size=1))
@example([(0, 0, 1), (1, 1, 1e-18)])
@example([(0, 0, 0.3), (0, 1, 1), (1, 0, 1e-18)])
def test_light_rows_count_in_full(route, rows):
    x, y, weights = zip(*rows, strict=True)
    with localcontext(prec=150):
        own, of_y, joint = (exact_entropy(values, weights) for values in (x, y, zip(x, y, strict=True)))
        gain, left = float(own + of_y - joint), float(joint - own)
    computed = [getattr(information, name)(route(np.c_[list(x)]), y, sample_weight=weights)[0] for name in SCORES]
    bound, ratio = bits_bound(len(y) + 16), gain / float(own) if own else 0
    assert_within(computed[0], left, bound * left + 1e-140)
    assert_within(computed[1], gain, bound * float(min(own, of_y)) + 1e-140)
    assert_within(computed[2], ratio, bound)


def test_batches_of_columns_do_not_depend_on_the_threads(monkeypatch, rng):
    monkeypatch.setattr("fastml._kernels.information.discrete.RANKED_VALUES", 1)
    X, y, weights = rng.integers(5, size=(30_000, 6)), rng.integers(3, size=30_000), rng.random(30_000)
    X[1] = [400, 20, 20, 400, 20, 90]  # outside the sample
    with fastml.thread_limit(1):
        alone = information.information_gain(X, y, sample_weight=weights)
    assert_array_equal(information.information_gain(X, y, sample_weight=weights), alone)


def test_a_faint_dependence_is_not_taken_for_none():
    x, y, weights = [0, 0, 1, 1], [0, 1, 0, 1], [10_001, 10_000, 10_000, 10_001]
    assert_scores("information_gain", np.c_[x], y, weights)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": [0, np.nan, 1]}, "y"),
        ({"y": ["a", None, "b"]}, "y"),
        ({"y": [0, 1]}, "3"),
        ({"y": [[0], [1, 2], [1]]}, "rows of y differ in length"),
        ({"X": sp.csr_array([[np.nan], [-np.inf], [1]])}, "infinity at row 1"),
        ({"X": pl.LazyFrame({"x": [0, 1, 1]})}, "collect"),
        ({"sample_weight": sp.coo_array(np.ones(3))}, "sample_weight is sparse"),
        ({"X": [[0.5], [np.inf], [1]]}, "inf"),
        ({"X": np.empty((0, 2)), "y": []}, "empty|0"),
        ({"X": np.zeros((3, 2, 2))}, "X"),
        *[({"sample_weight": w}, "sample_weight") for w in ([1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1])],
        *[({"base": base}, "base") for base in (1, 0, -2, np.nan, "e")],
    ],
)
def test_bad_input_is_named(changes, words):
    with pytest.raises((ValueError, TypeError), match=words):
        information.information_gain(**{"X": [[0], [1], [1]], "y": [0, 1, 1]} | changes)


@each_measure
@pytest.mark.parametrize("y", [[], [1, np.nan], ["a", None]], ids=str)
def test_bad_labels_are_named(name, y):
    with pytest.raises(ValueError, match="y"):
        getattr(information, name)(y)


def test_scikit_learn_is_not_imported():
    code = "import sys, fastml.information, fastml.feature_selection; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
