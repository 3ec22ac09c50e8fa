"""AdaBoost against the reference, scikit-learn and the known answers."""

import numpy as np
import pytest
from ensembles import MIXED, NUMBERS, as_reference, assert_close, assert_same_votes, fit, table_for, untied_table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import ensemble as peer
from sklearn import tree as peer_tree
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from strategies import T, assert_within, seeds
from tables import NUMERIC, Table, assert_same_shape, make_weights, tables

from fastml import reference
from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor
from fastml.neighbors import KNeighborsClassifier
from fastml.tree import DecisionTreeClassifier

SIX_ROWS = np.arange(6.0)[:, None], [0, 0, 1, 0, 1, 1]
LONG_COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: np.exp(8 * rng.normal(size=n)),
    "mostly_zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.03),
    "few_values": lambda rng, n: rng.geometric(0.4, n).astype(float),
    "timestamps": lambda rng, n: T + rng.integers(5000, size=n),
    "sorted": lambda rng, n: np.arange(n, dtype=float),
    "holes": lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
}


def assert_matches_reference(model, table, expected):
    assert_same_votes(fit(model, table), expected.errors, expected.votes, len(table.y))
    for member, tree in zip(model.estimators_, expected.trees, strict=True):
        assert_same_shape(member.tree_, tree)
        assert_array_equal(member.tree_.threshold, tree.threshold)
    queries = table.queries()
    assert_close(model.predict(table.raw(queries)), reference.adaboost_predict(expected, queries), len(table.y))


@pytest.mark.parametrize("kinds", [NUMERIC, MIXED], ids=["numbers", "mixed"])
@given(data=st.data(), depth=st.integers(1, 2), rate=st.sampled_from([0.3, 1.0]))
def test_samme_matches_the_reference(kinds, data, depth, rate):
    table = data.draw(tables(kinds=kinds, min_rows=10, weights="real"))  # equal weights tie a leaf's classes
    expected = reference.adaboost_samme(**as_reference(table), n_estimators=5, learning_rate=rate, max_depth=depth)
    member = DecisionTreeClassifier(max_depth=depth)
    assert_matches_reference(AdaBoostClassifier(member, n_estimators=5, learning_rate=rate), table, expected)


@given(tables("squared_error", NUMERIC, min_rows=30), st.sampled_from(["linear", "square", "exponential"]), seeds)
def test_r2_matches_the_reference(table, loss, seed):
    params = {"n_estimators": 4, "loss": loss, "learning_rate": 0.5, "random_state": seed}
    assert_matches_reference(AdaBoostRegressor(**params), table, reference.adaboost_r2(**as_reference(table), **params))


@pytest.mark.parametrize("column", LONG_COLUMNS)
@pytest.mark.parametrize(("n", "n_classes", "weights"), [(70_001, 2, None), (33_333, 2, "real"), (20_011, 5, "zeros")])
def test_a_stump_on_long_columns(column, n, n_classes, weights, rng):
    X = np.column_stack([LONG_COLUMNS[column](rng, n) for _ in range(2)])
    # The signal is weak, so that cuts all along a column come close to the best.
    shifted = (X[:, 1].argsort().argsort() > 0.8 * n) & (rng.random(n) < 0.03)
    table = Table(X, np.where(shifted, 0, rng.integers(n_classes, size=n)), make_weights(weights, n, rng), [])
    expected = reference.adaboost_samme(**as_reference(table), n_estimators=1)
    assert_matches_reference(AdaBoostClassifier(n_estimators=1), table, expected)


@pytest.mark.parametrize(("n_classes", "columns"), [(2, NUMBERS), (7, NUMBERS), (2, MIXED)], ids=str)
def test_many_rows_over_several_rounds(n_classes, columns):
    table = table_for(n_classes, columns, 20_003, missing=0.1)
    expected = reference.adaboost_samme(**as_reference(table), n_estimators=6)
    assert_matches_reference(AdaBoostClassifier(n_estimators=6), table, expected)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("member", [None, GaussianNB()], ids=str)
def test_classifier_is_scikit_learns(n_classes, member):
    X, y, weights, _ = table = untied_table(n_classes)
    params = {"n_estimators": 12, "learning_rate": 0.5}
    model, expected = (fit(kind(member, **params), table) for kind in (AdaBoostClassifier, peer.AdaBoostClassifier))
    kept = len(expected.estimators_)
    assert_same_votes(model, expected.estimator_errors_[:kept], expected.estimator_weights_[:kept], 400)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        assert_close(getattr(model, name)(X), getattr(expected, name)(X), 400, kept)
    for name in ("staged_predict", "staged_decision_function", "staged_predict_proba"):
        assert_close(list(getattr(model, name)(X)), list(getattr(expected, name)(X)), 400, kept)
    assert_close(list(model.staged_score(X, y, weights)), list(expected.staged_score(X, y, weights)), 400)
    if member is None:
        assert_close(model.feature_importances_, expected.feature_importances_, 400, kept)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("member", [None, LinearRegression(), peer_tree.DecisionTreeRegressor(max_depth=2)], ids=str)
def test_regressor_is_scikit_learns(loss, member):
    table = untied_table(None, 2000)
    table = table._replace(X=table.X[:, :1].round(1).astype(np.float32).astype(float))  # no two columns to tie
    params = {"n_estimators": 5, "loss": loss, "learning_rate": 0.5, "random_state": 1}
    model, expected = (fit(kind(member, **params), table) for kind in (AdaBoostRegressor, peer.AdaBoostRegressor))
    assert_same_votes(model, expected.estimator_errors_, expected.estimator_weights_, 2000)
    assert_close(list(model.staged_predict(table.X)), list(expected.staged_predict(table.X)), 2000)
    assert_close(model.predict(table.X), expected.predict(table.X), 2000)


def test_the_textbook_example():
    assert_same_votes(AdaBoostClassifier(n_estimators=2).fit(*SIX_ROWS), [1 / 6, 1 / 10], np.log([5, 9]), 6)


def test_light_rows_are_not_clipped():
    model = AdaBoostClassifier(n_estimators=3, learning_rate=5).fit(*SIX_ROWS)
    assert_within(model.estimator_weights_[2], 194.28, 0.005)


def test_a_huge_rate_overflows_nothing():
    model = AdaBoostClassifier(learning_rate=500).fit(*SIX_ROWS)
    assert_close(model.estimator_weights_[0], 500 * np.log(5), 6)
    assert np.isfinite(model.estimator_weights_).all()
    assert_close(model.predict_proba(SIX_ROWS[0]).sum(axis=1), np.ones(6), 2)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_a_perfect_learner_ends_it(kind):
    y = np.arange(60) // 30
    model = kind(random_state=0).fit(y[:, None], y)
    assert_same_votes(model, [0], [1], 60)
    assert_array_equal(model.predict(y[:, None]), y)


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(),
        AdaBoostClassifier(DummyClassifier()),
        AdaBoostRegressor(DummyRegressor(strategy="constant", constant=9)),
    ],
    ids=str,
)
def test_a_useless_first_learner_is_kept_alone(model):
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    model.fit(X, [0, 1, 1, 0])
    assert_array_equal(model.estimator_weights_, [1] + [0] * 49)
    (member,) = model.estimators_
    assert_array_equal(model.predict(X), member.predict(X))


def test_a_useless_later_learner_is_dropped():
    assert_same_votes(AdaBoostClassifier().fit(np.zeros((4, 1)), [0, 0, 0, 1]), [1 / 4], [np.log(3)], 4)


def test_a_learner_without_weights_is_refused():
    with pytest.raises(ValueError, match="sample_weight"):
        AdaBoostClassifier(KNeighborsClassifier(1)).fit(*SIX_ROWS)


@pytest.mark.parametrize("n", [900, 40_003])
@pytest.mark.parametrize("rate", [1.0, 3.0])
def test_columns_of_mostly_one_value(n, rate, rng):
    X = rng.normal(size=(n, 4)).round(1) * (rng.random((n, 4)) < 0.2)
    y = np.where(X[:, 0] > 1, 2, X[:, 1:].sum(axis=1) + rng.normal(size=n) > 0)  # class 2 never has the usual value
    model = AdaBoostClassifier(n_estimators=4, learning_rate=rate).fit(X, y)
    general = DecisionTreeClassifier(max_depth=1, class_weight={0: 1, 1: 1, 2: 1})  # which the stump scan leaves alone
    expected = AdaBoostClassifier(general, n_estimators=4, learning_rate=rate).fit(X, y)
    assert_close(model.estimator_errors_, expected.estimator_errors_, n, 4)
    assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize(("n", "n_columns", "n_classes"), [(60_001, 4, 2), (7001, 70, 3)])
def test_columns_that_tell_nothing(n, n_columns, n_classes, rng):
    X, y = rng.normal(size=(n, n_columns)).round(3), rng.integers(n_classes, size=n)
    general = DecisionTreeClassifier(max_depth=1, class_weight=dict.fromkeys(range(n_classes), 1))
    ours, expected = (AdaBoostClassifier(member, n_estimators=3).fit(X, y) for member in (None, general))
    assert [each.tree_.threshold[0] for each in ours] == [each.tree_.threshold[0] for each in expected]
