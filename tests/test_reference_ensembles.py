"""The reference's ensembles against scikit-learn, and LPBoost against the whole linear programme."""

from itertools import product

import numpy as np
import pytest
from ensembles import (
    BINNED_LIMITS,
    BINNED_LOSSES,
    BY_QUANTILE,
    EXACT_LOSSES,
    FLOAT32,
    as_reference,
    assert_close,
    assert_same_votes,
    counts_of,
    fit,
    kind_of,
    outputs,
    table_for,
    untied_table,
)
from numpy.testing import assert_array_equal
from scipy.optimize import linprog
from sklearn import ensemble as peer
from sklearn import tree
from strategies import assert_within

from fastml import reference
from fastml.reference.quantiles import interpolated_quantile, lower_quantile


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1.0), (4, 0.5)])
def test_samme(n_classes, rate):
    table = untied_table(n_classes)
    expected = fit(peer.AdaBoostClassifier(n_estimators=12, learning_rate=rate), table)
    committee = reference.adaboost_samme(**as_reference(table), n_estimators=12, learning_rate=rate)
    assert_same_votes(expected, committee.errors, committee.votes, 400)
    assert_array_equal(reference.adaboost_predict(committee, table.X), expected.predict(table.X))


def test_samme_at_high_rates():
    X, y = np.arange(6)[:, None], [0, 0, 1, 0, 1, 1]
    assert_close(reference.adaboost_samme(X, y, 2, learning_rate=5).votes, 5 * np.log([5, 5**5 + 4]), 6)
    assert np.isfinite(reference.adaboost_samme(X, y, 10, learning_rate=500).votes).all()


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2(loss):
    table, params = untied_table(None), {"n_estimators": 6, "loss": loss, "learning_rate": 0.7, "random_state": 3}
    expected = fit(peer.AdaBoostRegressor(tree.DecisionTreeRegressor(max_depth=2), **params), table)
    committee = reference.adaboost_r2(**as_reference(table), max_depth=2, **params)
    assert_same_votes(expected, committee.errors, committee.votes, 400)
    assert_close(reference.adaboost_predict(committee, table.X), expected.predict(table.X), 400)


@pytest.mark.parametrize("n_classes", [3, None])
def test_bagging(n_classes):
    X, y, _, _ = untied_table(n_classes)
    member = kind_of(tree, "DecisionTree", n_classes)(max_depth=1)
    expected = kind_of(peer, "Bagging", n_classes)(member, 25, max_features=2, oob_score=True, random_state=0).fit(X, y)
    criterion, columns = member.criterion, expected.estimators_features_
    forest = reference.bagged_trees(X, y, counts_of(expected, 400), criterion, columns=columns, max_depth=1)
    assert_close(reference.forest_average(forest, X).squeeze(), outputs(expected, X), 400)
    unseen = expected.oob_decision_function_ if n_classes else expected.oob_prediction_
    assert_close(reference.forest_average(forest, X, out_of_bag=True).squeeze(), unseen, 400)


@pytest.mark.parametrize("share", [0.05, 0.25, 0.5, 0.9])
def test_quantiles_are_those_of_the_repeated_values(share, rng):
    values, weights = rng.normal(size=20), rng.integers(1, 4, 20)
    repeated = np.repeat(values, weights)
    assert_close(interpolated_quantile(values, weights, share), np.quantile(repeated, share), 20)
    assert lower_quantile(values, weights, share) == np.quantile(repeated, share, method="inverted_cdf")


@pytest.mark.parametrize(("loss", "n_classes"), EXACT_LOSSES)
def test_gradient_boosting(loss, n_classes):
    table = untied_table(n_classes, weights=None if loss in BY_QUANTILE else "real")
    params = {"loss": loss, "n_estimators": 5, "max_depth": 2, "min_samples_leaf": 30, "learning_rate": 0.3}
    expected = fit(kind_of(peer, "GradientBoosting", n_classes)(random_state=0, **params), table)
    model = reference.gradient_boosting(**as_reference(table), **params)
    assert_close(reference.boosting_scores(model, table.X), outputs(expected, table.X), 400, 5)
    assert_close(model.losses, expected.train_score_, 400, 5)


def assert_binned_as_scikit_learn(table, n_classes, **params):
    params = {"max_iter": 4, "max_leaf_nodes": 5, "max_bins": 50, "learning_rate": 0.3} | params
    kind = kind_of(peer, "HistGradientBoosting", n_classes)
    expected = kind(categorical_features=table.categorical or None, **params).fit(table.X, table.y, table.weights)
    model = reference.binned_boosting(**as_reference(table), **params)
    assert_close(reference.boosting_scores(model, table.X), outputs(expected, table.X), 0, 4, FLOAT32)


@pytest.mark.parametrize(("loss", "n_classes"), BINNED_LOSSES)
def test_binned_boosting(loss, n_classes):
    table = untied_table(n_classes, 403, loss, None if loss in BY_QUANTILE else "real", missing=0.1)
    assert_binned_as_scikit_learn(table, n_classes, loss=loss, **({"quantile": 0.75} if loss == "quantile" else {}))


@pytest.mark.parametrize("limits", BINNED_LIMITS, ids=str)
def test_limits_of_binned_trees(limits):
    assert_binned_as_scikit_learn(untied_table(None), None, **limits)


@pytest.mark.parametrize("missing", [0, 0.02, 0.2])
def test_binned_categories(missing):
    table = table_for(None, ["many", "eight", "normal"], 400, missing=missing, weights="real")
    assert_binned_as_scikit_learn(table, None, max_leaf_nodes=8)


def all_stumps(table):
    for j, x in enumerate(table.X.T):
        values = np.unique(x[~np.isnan(x)])
        if j in table.categorical:
            sides = [np.isin(x, values[list(chosen)]) for chosen in product([False, True], repeat=len(values))]
        else:
            sides = [x <= value for value in values]
        for left, missing_left, sign in product(sides, [False, True], [1, -1]):
            yield np.where(left | (np.isnan(x) & missing_left), sign, -sign)


@pytest.mark.parametrize("nu", [None, 0.3, 0.7])
def test_lpboost_solves_the_primal_over_all_stumps(nu):
    X, y, weights, _ = table = table_for(2, ["normal", "ties", "few"], 50, missing=0.1, weights="real")
    voters = reference.lpboost(**as_reference(table), nu=nu, tol=1e-7)
    signs, prices = 2 * y - 1, weights / (voters.nu * weights.sum())
    margins = np.transpose(list(all_stumps(table))) * signs[:, None]
    k = margins.shape[1]  # the variables are the stumps' weights, the rows' slacks and the margin
    shortfalls, is_stump = np.column_stack([-margins, -np.eye(50), np.ones(50)]), np.arange(k + 51) < k
    best = -linprog([*np.zeros(k), *prices, -1], shortfalls, np.zeros(50), [is_stump], [1]).fun
    achieved = voters.margin - prices @ np.maximum(0, voters.margin - signs * reference.lpboost_vote(voters, X))
    assert_within([voters.objective, achieved, voters.weights.sum(), voters.nu], [best, best, 1, nu or voters.nu], 1e-6)
