"""ID3 and C4.5 against the reference, and by their invariances."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from strategies import T, assert_within
from tables import CATEGORIES, NUMERIC, assert_same_multiway_tree, make_table, sum_bound, tables

import fastml
from fastml import reference
from fastml.tree import C45Classifier, ID3Classifier

each_estimator = pytest.mark.parametrize("estimator", [ID3Classifier, C45Classifier])
many_examples = settings(max_examples=60)

DISCRETE = ["ties", "binary", "few", "eight", "many"]
MIXED = ["normal", "few", "ties", "many", "hundreds"]
RULES = {
    ID3Classifier: {
        "max_depth": st.integers(1, 3),
        "min_samples_split": st.integers(2, 20),
        "min_gain": st.sampled_from([0.0317, 0.1713, 0.5142, 1.0]),
    },
    C45Classifier: {
        "max_depth": st.integers(1, 4),
        "min_samples_leaf": st.integers(1, 9),
        "confidence_factor": st.sampled_from([None, 0.01, 0.1, 0.5]),
    },
}


def fit(estimator, table, **params):
    return estimator(**params).fit(table.raw(), table.y, sample_weight=table.weights)


def assert_matches_reference(estimator, table, **params):
    X, y, weights, categorical = table
    if estimator is ID3Classifier:
        expected = reference.id3(X, y, sample_weight=weights, **params)
    else:
        expected = reference.c45(X, y, categorical=categorical, sample_weight=weights, **params)
    model = fit(estimator, table, **params)
    assert_same_multiway_tree(model.tree_, expected, len(y))
    assert_array_equal(model.classes_, expected.classes)
    assert model.n_classes_ == len(expected.classes)
    assert model.get_depth() == expected.max_depth
    assert model.get_n_leaves() == model.tree_.n_leaves == np.sum(expected.feature < 0)
    assert model.tree_.node_count == len(expected.feature)

    queries = table.queries()
    shares = model.predict_proba(table.raw(queries))
    assert_within(shares, reference.multiway_proba(expected, queries), sum_bound(len(y)) * (expected.max_depth + 1))
    assert_array_equal(model.predict(table.raw(queries)), expected.classes[shares.argmax(axis=1)])
    return model


def assert_identical(computed, expected):
    for name in ("feature", "threshold", "n_children", "branch", "impurity", "value", "weighted_n_node_samples"):
        assert_array_equal(getattr(computed, name), getattr(expected, name), err_msg=name)


@each_estimator
@pytest.mark.parametrize("kinds", [NUMERIC, list(CATEGORIES), MIXED], ids=["numbers", "categories", "mixed"])
@given(data=st.data())
def test_default_trees_match_the_reference(estimator, kinds, data):
    assert_matches_reference(estimator, data.draw(tables(kinds=kinds, max_rows=150)))


@each_estimator
@many_examples
@given(data=st.data(), table=tables(min_rows=30, max_rows=200))
def test_rules_match_the_reference(estimator, data, table):
    assert_matches_reference(estimator, table, **data.draw(st.fixed_dictionaries({}, optional=RULES[estimator])))


@many_examples
@given(table=tables(kinds=MIXED, min_rows=20, max_rows=120), scale=st.sampled_from([1, 1e-6, 0.3, 40]))
def test_unpruned_c45_matches_the_reference_at_any_scale_of_weights(table, scale):
    table = table._replace(weights=None if table.weights is None else scale * table.weights)
    assert_matches_reference(C45Classifier, table, confidence_factor=None, min_samples_leaf=1, max_depth=6)


@pytest.mark.parametrize(
    ("estimator", "columns", "n", "options", "max_depth"),
    [
        (ID3Classifier, DISCRETE, 30_011, {"n_classes": 2}, 3),
        (ID3Classifier, DISCRETE, 3001, {"missing": 0.1, "weights": "real"}, None),
        (ID3Classifier, [*DISCRETE, "hundreds"], 5003, {"n_classes": 300, "weights": "zeros"}, 2),
        (ID3Classifier, ["few", "identifiers", "normal"], 3001, {"n_classes": 300}, None),
        (C45Classifier, MIXED, 30_011, {"n_classes": 2}, 3),
        (C45Classifier, MIXED, 9001, {"missing": 0.2, "weights": "real"}, 3),
        (C45Classifier, MIXED, 3001, {"missing": 0.05}, None),
        (C45Classifier, MIXED, 3001, {"n_classes": 300, "missing": 0.1, "weights": "zeros"}, 2),
        (C45Classifier, ["identifiers", "few", "normal"], 3001, {"missing": 0.05}, 3),
    ],
)
def test_many_rows_on_any_number_of_threads(estimator, columns, n, options, max_depth):
    table = make_table(columns, n, **options)
    model = assert_matches_reference(estimator, table, max_depth=max_depth)
    with fastml.thread_limit(1):
        assert_identical(fit(estimator, table, max_depth=max_depth).tree_, model.tree_)


@each_estimator
@given(table=tables(min_rows=20, weights="zeros"))
def test_weights_are_copies(estimator, table):
    table = table._replace(y=np.where(table.weights > 0, table.y, table.y[0]))  # no class is lost with its rows
    expected, model = fit(estimator, table.copies()), fit(estimator, table)
    assert_array_equal(model.tree_.feature, expected.tree_.feature)
    rows, bound = table.raw(table.queries()), sum_bound(table.weights.sum()) * (model.get_depth() + 1)
    assert_within(model.predict_proba(rows), expected.predict_proba(rows), bound)


@each_estimator
@given(table=tables(kinds=["ties", "binary", "hundreds"], min_rows=30, max_rows=150, weights=None))
def test_splits_depend_on_ranks_alone(estimator, table):
    expected = fit(estimator, table)
    for X in (table.X + T, table.X * 1e-300, table.X * 5e305, np.exp(table.X)):
        model = estimator().fit(X, table.y)
        assert_array_equal(model.tree_.feature, expected.tree_.feature)
        assert_array_equal(model.tree_.value, expected.tree_.value)


@each_estimator
@pytest.mark.parametrize("form", [lambda X: X.astype(np.float32), np.asfortranarray, np.ndarray.tolist])
def test_any_form_of_the_same_numbers(estimator, form):
    X, y, _, _ = make_table(["ties", "binary", "ties"], 300, missing=0.1)
    X.flags.writeable = y.flags.writeable = False
    expected, model = estimator().fit(X, y), estimator().fit(form(X), y)
    assert_identical(model.tree_, expected.tree_)
    assert_array_equal(model.predict_proba(form(X)), expected.predict_proba(X))


@each_estimator
def test_one_row_is_as_in_a_batch_and_after_a_pickle(estimator):
    table = make_table(DISCRETE, 300, missing=0.1)
    model, rows = fit(estimator, table), table.raw(table.queries())
    expected = model.predict_proba(rows)
    assert_array_equal([model.predict_proba(row[None])[0] for row in rows[-80:]], expected[-80:])
    assert_array_equal(model.predict_proba(np.tile(rows, (60, 1))), np.tile(expected, (60, 1)))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(rows), expected)


@each_estimator
def test_apply_gives_the_node_where_a_row_stops_or_is_divided(estimator):
    X = [["a", "u"], ["a", "v"], ["b", "u"], ["b", "v"], ["b", "u"]] * 4
    model = estimator().fit(X, [0, 1, 2, 2, 2] * 4)
    assert_array_equal(model.tree_.feature, [0, 1, -2, -2, -2])
    rows = [["a", "u"], ["a", "v"], ["b", None], ["a", None], ["a", "new"], [None, "u"], ["new", "v"]]
    assert_array_equal(model.apply(rows), [3, 4, 2, 1, 1, 0, 0])
    assert_within(np.exp(model.predict_log_proba([[None, None]])), [[0.2, 0.2, 0.6]], sum_bound(3))


@each_estimator
def test_importances_are_shares_of_the_entropy_removed(estimator):
    model = estimator().fit([[0, 7, 0], [0, 7, 1], [1, 7, 0], [1, 7, 1]] * 4, [0, 1, 2, 2] * 4)
    assert_within(model.feature_importances_, [2 / 3, 0, 1 / 3], sum_bound(16))


def test_id3_learns_exclusive_or_unless_a_gain_is_required():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_array_equal(ID3Classifier().fit(X, y).predict(X), y)
    assert ID3Classifier(min_gain=1e-6).fit(X, y).get_n_leaves() == 1
    assert ID3Classifier(min_gain=1).fit(X, [0, 0, 1, 1]).get_n_leaves() == 2


def test_id3_deeper_than_the_recursion_limit():
    X, y = np.eye(1101, 1100, dtype=np.uint8), np.arange(1101) == 1100
    model = pickle.loads(pickle.dumps(ID3Classifier().fit(X, y)))
    assert model.get_depth() == 1100
    assert_array_equal(model.predict(X), y)


def test_c45_5000_deep():
    X, y = np.arange(5001.0)[:, None], np.arange(5001) % 2
    model = C45Classifier(confidence_factor=None).fit(X, y, sample_weight=np.full(5001, 1000))
    assert model.get_depth() == 5000
    assert_array_equal(model.predict(X), y)
    assert_within(model.predict_proba([[np.nan]]), [[2501 / 5001, 2500 / 5001]], sum_bound(5001))


@pytest.mark.parametrize(
    ("estimator", "parameter", "values"),
    [
        (ID3Classifier, "max_depth", [0, 1.5]),
        (ID3Classifier, "min_samples_split", [1, "2"]),
        (ID3Classifier, "min_gain", [-0.1, np.nan, None]),
        (ID3Classifier, "n_jobs", [0]),
        (C45Classifier, "max_depth", [0, 1.5]),
        (C45Classifier, "min_samples_leaf", [0, -1, None]),
        (C45Classifier, "confidence_factor", [0, 0.51, np.nan, "0.25"]),
        (C45Classifier, "n_jobs", [0]),
    ],
)
def test_bad_parameters_are_named_and_leave_no_model(estimator, parameter, values):
    for value in values:
        model = estimator(**{parameter: value})
        with pytest.raises((ValueError, TypeError), match=parameter):
            model.fit([[0], [1]], [0, 1])
        with pytest.raises(NotFittedError):
            model.predict([[0]])


@each_estimator
def test_several_outputs_are_refused(estimator):
    with pytest.raises(ValueError, match="y"):
        estimator().fit([[0], [1]], [[0, 1], [1, 0]])


@pytest.mark.parametrize("weights", [None, "real"])
def test_batches_give_the_same_tree_in_less_memory(weights, monkeypatch):
    table = make_table(["many", "many", "eight", "many", "normal"], 3000, missing=0.5, weights=weights)
    trees, peaks = [], []
    for size in (2**30, 2**30, 1):  # the first compiles
        monkeypatch.setattr("fastml._kernels.trees.multiway.BATCH_INSTANCES", size)
        tracemalloc.start()
        trees.append(fit(C45Classifier, table, confidence_factor=None).tree_)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert_identical(trees[2], trees[1])
    assert peaks[2] < peaks[1] / 2


def test_id3_matches_the_decimals_that_it_saw_as_float32():
    X = np.array([[0.1], [0.2], [0.3], [1e300]])
    model = ID3Classifier().fit(X[:3].astype(np.float32), [0, 1, 2])
    assert_array_equal(model.predict(X), [0, 1, 2, 0])
    assert X[0, 0] == 0.1


@each_estimator
def test_integer_objects_are_scored(estimator):
    X, y = [[0], [0], [1], [1]], np.array([3, 3, 5, 5], object)
    assert estimator().fit(X, y).score(X, y) == 1
