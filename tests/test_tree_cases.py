"""Worked examples, and the inputs on which other libraries' trees go wrong."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from strategies import EPS, T
from tables import CHINESE, NUMBER_CRITERIA, WEATHER_COLUMNS, weather

from fastml import information
from fastml.tree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

CLASSIFIERS = [DecisionTreeClassifier, ID3Classifier, C45Classifier]
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
NAN = np.nan

each_tree = pytest.mark.parametrize("estimator", [*CLASSIFIERS, DecisionTreeRegressor])
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
each_regression = pytest.mark.parametrize("criterion", NUMBER_CRITERIA)


@pytest.fixture(params=[str, CHINESE.get], ids=["english", "chinese"])
def say(request):
    return request.param


@pytest.fixture(params=["list", "strings", "categorical", *FRAMES])
def days(request, say):
    rows, y = weather(say)
    columns = {say(name): [row[j] for row in rows] for j, name in enumerate(WEATHER_COLUMNS)}
    forms = {"list": rows, "strings": np.array(rows), "categorical": pd.DataFrame(columns, dtype="category")}
    return FRAMES[request.param](columns) if request.param in FRAMES else forms[request.param], y


def read(model, node=0):
    """Return a small tree of categories as nested (column, {value: subtree}), with a class at each leaf."""
    tree = model.tree_
    if not tree.branches(node):
        return model.classes_[tree.value[node, 0].argmax()]
    names = model.categories_[tree.feature[node]]
    subtrees = {names[int(code)]: read(model, branch.child) for branch in tree.branches(node) for code in branch.values}
    return tree.feature[node], subtrees


def test_information_in_the_weather(days):
    X, y = days
    assert round(information.entropy(y), 3) == 0.940
    assert information.conditional_entropy(X, y)[0].round(3) == 0.694
    assert_array_equal(information.information_gain(X, y).round(4), [0.2467, 0.0292, 0.1518, 0.0481])


@pytest.mark.parametrize("estimator", [ID3Classifier, C45Classifier])
def test_the_weather_tree(estimator, days, say):
    model = estimator().fit(*days)
    outlooks = {
        say("overcast"): say("P"),
        say("sunny"): (2, {say("high"): say("N"), say("normal"): say("P")}),
        say("rain"): (3, {say("windy"): say("N"), say("calm"): say("P")}),
    }
    assert read(model) == (0, outlooks)
    assert_array_equal(model.predict(days[0]), days[1])


def test_cart_sets_overcast_days_apart(days, say):
    model = DecisionTreeClassifier().fit(*days)
    column, outlooks = read(model)
    assert (column, outlooks[say("overcast")]) == (0, say("P"))
    assert outlooks[say("sunny")] == outlooks[say("rain")]
    assert_array_equal(model.predict(days[0]), days[1])


@each_tree
@pytest.mark.parametrize(
    "x",
    [
        T + np.array([0, 10, 20, 30]),
        1e-9 * np.array([1, 2, 3, 4]),
        1 + EPS * np.arange(4),
        1 + EPS * np.arange(1, 5),
        np.float32(1) + np.finfo(np.float32).eps * np.arange(4, dtype=np.float32),
        5e-324 * np.arange(4),
        1e308 * np.array([1.4, 1.5, 1.6, 1.7]),
        1e308 * np.array([-1.7, -1.6, 1.6, 1.7]),
        2**52 + np.arange(4),
    ],
    ids=["timestamps", "tiny", "adjacent", "rounds_down", "float32", "subnormal", "huge", "opposite", "integers"],
)
def test_any_two_values_can_be_split(estimator, x):
    model = estimator().fit(x[:, None], [0, 0, 1, 1])
    assert model.get_n_leaves() == (4 if estimator is ID3Classifier else 2)
    assert_array_equal(model.predict(x[:, None]), [0, 0, 1, 1])
    assert not model.tree_.impurity[1:].any()


@each_tree
def test_the_two_zeros_are_one_value(estimator):
    assert estimator().fit([[-0.0], [-0.0], [0.0], [0.0]], [0, 0, 1, 1]).get_n_leaves() == 1


@each_regression
@pytest.mark.parametrize(
    ("low", "high"), [(0, 1e-9), (1e9, 1e9 + 1), (1e-30, 2e-30), (1e-200, 2e-200), (1e200, 2e200), (1, 1 + EPS)]
)
def test_any_two_targets_can_be_split(criterion, low, high):
    X, y = [[0], [1], [2], [3]], [low, low, high, high]
    model = DecisionTreeRegressor(criterion=criterion).fit(X, y)
    if criterion == "poisson" and low == 0:  # no leaf may predict a rate of zero
        assert_array_equal(model.tree_.threshold, [2.5, -2, -2])
    else:
        assert_array_equal(model.tree_.threshold, [1.5, -2, -2])
        assert_array_equal(model.predict(X), y)


def test_a_small_step_is_found_beside_a_large_one():
    X, y = np.arange(8)[:, None], [0, 0, 1e-9, 1e-9, 1e9, 1e9, 1e9, 1e9 + 1e-3]
    model = DecisionTreeRegressor().fit(X, y)
    assert_array_equal(model.tree_.threshold, [3.5, 1.5, -2, -2, 6.5, -2, -2])
    assert_array_equal(model.predict(X), y)


@each_regression
def test_a_split_on_missingness(criterion):
    model = DecisionTreeRegressor(criterion=criterion).fit([[5], [NAN], [5], [NAN]], [2, 8, 2, 8])
    assert_array_equal(model.tree_.threshold, [np.inf, -2, -2])
    assert_array_equal(model.predict([[5], [NAN], [1e300]]), [2, 8, 2])
    present, missing = model.tree_.branches(0)
    assert (present.above, present.up_to, present.values, present.missing) == (-np.inf, np.inf, None, False)
    assert (missing.above, missing.values, missing.missing) == (np.inf, None, True)


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier])
@each_frame
@pytest.mark.parametrize("value", [5, 0.5, "a", True, dt.date(2024, 1, 1), dt.timedelta(3)], ids=repr)
def test_a_split_on_missingness_in_any_column(estimator, frame, value):
    X = frame({"x": [value, None, value, None]})
    assert_array_equal(estimator().fit(X, [2, 8, 2, 8]).predict(X), [2, 8, 2, 8])


def test_no_information_is_exactly_zero():
    x, y = np.divmod(np.arange(21), 7)
    assert_array_equal(information.information_gain(x, y), [0])
    assert_array_equal(information.gain_ratio(np.c_[0 * x, x], y), [0, 0])


@each_tree
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1, "a"]], [3]),
        ([[1], [2], [NAN], [4]], [3, 3, 3, 3]),
        ([[1, "a"]] * 5, [3, 3, 2, 4, 3]),
        ([[NAN]] * 5, [3, 3, 2, 4, 3]),
    ],
    ids=["one_row", "one_class", "equal_rows", "all_missing"],
)
def test_one_leaf(estimator, X, y):
    model = estimator().fit(X, y)
    assert (model.get_depth(), model.get_n_leaves(), model.tree_.branches(0)) == (0, 1, [])
    assert_array_equal(model.predict(X), [3] * len(y))
    assert_array_equal(model.feature_importances_, np.zeros(len(X[0])))


@each_regression
@pytest.mark.parametrize("value", [0.1, T + 0.1, 1e-300])
def test_a_constant_target_gives_one_exact_leaf(criterion, value, rng):
    X = rng.normal(size=(101, 2))
    model = DecisionTreeRegressor(criterion=criterion).fit(X, np.full(101, value), sample_weight=rng.random(101))
    assert_array_equal(model.tree_.value, [[[value]]])
    assert_array_equal(model.tree_.impurity, [0])


@each_tree
@each_frame
@pytest.mark.parametrize(
    "values",
    [
        [False, True],
        [dt.date(2024, 2, 28), dt.date(2024, 2, 29)],
        [dt.datetime(2024, 1, 1, 0, 0, 0, step, tzinfo=dt.UTC) for step in (0, 1000)],
        [dt.timedelta(seconds=1), dt.timedelta(seconds=2)],
        [dt.time(9), dt.time(9, 0, 1)],
    ],
    ids=["booleans", "dates", "datetimes", "durations", "times"],
)
def test_booleans_and_times_are_numbers(estimator, frame, values):
    model = estimator().fit(frame({"x": values * 2}), [0, 1, 0, 1])
    assert model.categories_ == [None]
    assert_array_equal(model.predict(frame({"x": values[::-1]})), [1, 0])


@each_tree
def test_categories_are_remembered_by_name(estimator):
    levels = pd.Categorical(["b", "c", "a"] * 3, categories=["unused", "c", "b", "a"])
    model = estimator().fit(pd.DataFrame({"x": levels}), [1, 2, 0] * 3)
    assert_array_equal(model.categories_[0], ["a", "b", "c"])
    for X in (
        pd.DataFrame({"x": pd.Categorical(["c", "a"])}),
        pd.DataFrame({"x": ["c", "a"]}),
        pl.DataFrame({"x": ["c", "a"]}, schema={"x": pl.Enum(["z", "c", "a"])}),
    ):
        assert_array_equal(model.predict(X), [2, 0])


@each_tree
@each_frame
def test_an_unseen_category_is_missing(estimator, frame):
    model = estimator().fit(frame({"x": ["a", "a", "a", "b", "b", None, None]}), [0, 0, 0, 1, 1, 2, 2])
    unseen, missing = getattr(model, "predict_proba", model.predict)(frame({"x": ["new", None]}))
    assert_array_equal(unseen, missing)


@each_tree
@each_frame
def test_infinity_and_other_columns_are_named(estimator, frame):
    good, bad = ({"town": ["a", "b"], "height": [1.0, last]} for last in (2.0, np.inf))
    with pytest.raises(ValueError, match="height"):
        estimator().fit(frame(bad), [0, 1])
    model = estimator().fit(frame(good), [0, 1])
    for columns in (bad, {"town": ["a"], "width": [1.0]}):
        with pytest.raises(ValueError, match="height"):
            model.predict(frame(columns))
