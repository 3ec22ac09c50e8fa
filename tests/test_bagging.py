"""Bagging and random subspaces, of our trees and of any other estimator."""

import numpy as np
import pandas as pd
import pytest
from ensembles import MIXED, assert_close, counts_of, fit, kind_of, outputs, table_for
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from strategies import assert_within, seeds
from tables import tables

from fastml import ensemble, reference, tree
from fastml.ensemble import BaggingClassifier, BaggingRegressor, RandomSubspaceClassifier
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

DRAWS = {"max_samples": st.sampled_from([0.5, 1.0]), "bootstrap": st.booleans(), "bootstrap_features": st.booleans()}


def regrow(model, table, criterion, **growth):
    counts = counts_of(model, len(table.y)) * (1 if model.bootstrap or table.weights is None else table.weights)
    growth |= {"columns": model.estimators_features_, "categorical": table.categorical}
    return reference.bagged_trees(table.X, table.y, counts, criterion, **growth)


def members_and_columns(model):
    return zip(model.estimators_, model.estimators_features_, strict=True)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@given(data=st.data(), draws=st.fixed_dictionaries(DRAWS), seed=seeds)
def test_bagged_trees_match_the_reference(criterion, data, draws, seed):
    table = data.draw(tables(criterion, min_rows=10, max_rows=50))
    draws["max_features"] = data.draw(st.integers(1, table.X.shape[1]))
    in_order = kind_of(tree, "DecisionTree", criterion == "gini")()  # the default breaks ties at random
    model = fit(kind_of(ensemble, "Bagging", criterion == "gini")(in_order, 3, random_state=seed, **draws), table)
    queries = table.queries()
    expected = reference.forest_average(regrow(model, table, criterion), queries)[:, 0]
    assert_close(outputs(model, table.raw(queries)).reshape(expected.shape), expected, len(table.y))


def test_many_rows():
    table = table_for(3, MIXED, 20_011, missing=0.1)
    model = fit(BaggingClassifier(DecisionTreeClassifier(max_depth=3), 3, max_features=3, random_state=0), table)
    expected = reference.forest_average(regrow(model, table, "gini", max_depth=3), table.X)[:, 0]
    assert_close(model.predict_proba(table.raw()), expected, 20_011)


@pytest.mark.parametrize("rows_repeat", [False, True])
@pytest.mark.parametrize("columns_repeat", [False, True])
def test_the_draws(rows_repeat, columns_repeat):
    switches = {"bootstrap": rows_repeat, "bootstrap_features": columns_repeat, "random_state": 0}
    model = BaggingRegressor(LinearRegression(), 100, max_samples=0.5, max_features=4, **switches)
    fit(model, table_for(None, ["normal"] * 8, 20))
    for draws, n, repeat in [
        (model.estimators_samples_, 20, rows_repeat),
        (model.estimators_features_, 8, columns_repeat),
    ]:
        assert np.shape(draws) == (100, n // 2)
        assert any(len(set(draw)) < n // 2 for draw in draws) == repeat
        assert_within(np.bincount(np.ravel(draws)), [50] * n, 5 * np.sqrt(50))


@pytest.mark.parametrize("member", [LinearRegression(), KNeighborsRegressor(3)], ids=["weights", "no_weights"])
def test_any_regressor_is_fitted_on_its_sample(member):
    X, y, _, _ = table = table_for(None, ["normal"] * 4, weights="zeros")
    model = fit(BaggingRegressor(member, 4, max_samples=100, max_features=2, random_state=0), table)
    assert table.weights[np.concatenate(model.estimators_samples_)].all()
    draws = zip(model.estimators_samples_, model.estimators_features_, strict=True)
    answers = [clone(member).fit(X[np.ix_(rows, own)], y[rows]).predict(X[:, own]) for rows, own in draws]
    assert_close(model.predict(X), np.mean(answers, axis=0), 300)


def test_without_a_bootstrap_the_weights_go_to_the_members():
    table = table_for(None, ["normal"] * 3, weights="real")
    model = fit(BaggingRegressor(LinearRegression(), 2, bootstrap=False, max_samples=300), table)
    assert_close(model.predict(table.X), fit(LinearRegression(), table).predict(table.X), 300)
    with pytest.raises(ValueError, match=r"sample.weight"):
        fit(BaggingRegressor(KNeighborsRegressor(), bootstrap=False), table)


def test_members_without_probabilities_vote():
    X, y, _, _ = table_for(3, ["normal"] * 4)
    names = np.array(["ash", "elm", "oak"])
    model = BaggingClassifier(RidgeClassifier(), 7, max_features=2, random_state=0).fit(X, names[y])
    votes = np.mean([np.eye(3)[member.predict(X[:, own])] for member, own in members_and_columns(model)], axis=0)
    assert_close(model.predict_proba(X), votes, 7)
    assert_array_equal(model.predict(X), names[votes.argmax(axis=1)])
    scores = [member.decision_function(X[:, own]) for member, own in members_and_columns(model)]
    assert_close(model.decision_function(X), np.mean(scores, axis=0), 7)


def test_a_class_that_a_member_never_saw_keeps_its_column():
    X, y = np.array([[-50], *np.arange(20)[:, None]]), [0] + [1, 2] * 10
    model = BaggingClassifier(make_pipeline(GaussianNB()), 20, random_state=0).fit(X, y)
    seen = np.mean(counts_of(model, 21)[:, 0] > 0)
    assert 0 < seen < 1
    assert_close(model.predict_proba(X)[:, 0], [seen] + [0] * 20, 20)


def test_a_pipeline_gets_the_frame_with_its_names():
    X = pd.DataFrame({"tree": ["ash", "elm", "oak"] * 30, "age": np.arange(90) / 90})
    y = X.age + (X.tree == "elm")
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["tree"]), remainder="passthrough")
    model = BaggingRegressor(make_pipeline(encoder, LinearRegression()), 3, random_state=0).fit(X, y)
    assert_close(model.predict(X), y, 90)


def test_only_rows_that_were_out_of_bag_are_scored():
    table = table_for(None, n=60)
    model = BaggingRegressor(DecisionTreeRegressor(max_depth=2), 2, max_features=3, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="(?i)out.of.bag|oob"):
        fit(model, table)
    forest = regrow(model, table, "squared_error", max_depth=2)
    expected = reference.forest_average(forest, table.X, out_of_bag=True).ravel()
    rows = ~np.isnan(expected)
    assert_array_equal(np.isnan(model.oob_prediction_), ~rows)
    assert_close(model.oob_prediction_[rows], expected[rows], 60)
    assert_close(model.oob_score_, r2_score(table.y[rows], expected[rows]), 60)


def test_random_subspaces_take_every_row_and_half_of_the_columns():
    X, y, _, _ = table = table_for(3, ["normal"] * 6, 60)
    model = fit(RandomSubspaceClassifier(DecisionTreeClassifier(), random_state=0), table)
    assert_array_equal(counts_of(model, 60), np.ones((10, 60)))
    assert {len(set(own)) for own in model.estimators_features_} == {3}
    assert len({frozenset(own) for own in model.estimators_features_}) > 1
    expected, queries = reference.bagged_trees(X, y, np.ones((10, 60)), columns=model.estimators_features_), X + 0.3
    assert_close(model.predict_proba(queries), reference.forest_average(expected, queries)[:, 0], 60)
