"""Ensembles whose members are edited, weighted by class, or not trees."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble as peer
from sklearn import tree as peer_tree
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score, cross_validate

from fastml.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    LPBoostClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

X = np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32).astype(float)
z = X[:, 0] + X[:, 1] ** 2 + 0.3 * np.sin(99 * X[:, 2])
y = np.digitize(z, [0, 1.5])


def mean_of_members(model):
    return np.mean([member.predict(X) for member in model.estimators_], axis=0)


def refit(member):
    member.fit(X, -z)


def change_values(member):
    member.tree_.value[:] *= 3


def prune(member):
    member.tree_.children_left[1] = member.tree_.children_right[1] = -1


@pytest.mark.parametrize("max_depth", [4, None])
@pytest.mark.parametrize("edit", [refit, change_values, prune])
def test_an_edited_member_changes_the_forest(edit, max_depth):
    model = RandomForestRegressor(4, max_depth=max_depth, random_state=0).fit(X, z)
    member, before = model.estimators_[2], model.predict(X)
    edit(member)
    assert (model.predict(X) != before).any()
    assert_allclose(model.predict(X), mean_of_members(model), rtol=1e-14, atol=1e-14)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_tree_pruned_by_hand_routes_sparse_rows():
    model, rows = DecisionTreeRegressor().fit(X, z), X * (X > 1.5)
    prune(model)
    assert_array_equal(model.apply(csr_array(rows)), model.apply(rows))


def test_edited_weights_change_the_vote():
    model = AdaBoostClassifier(n_estimators=5).fit(X, y > 0)
    first = next(model.staged_decision_function(X))
    model.estimator_weights_[1:] = 0
    assert_array_equal(model.decision_function(X), first)


def test_members_that_do_not_fit_are_refused():
    boosted, forest = GradientBoostingRegressor(n_estimators=1).fit(X, z), RandomForestClassifier(2).fit(X, y)
    boosted.estimators_[0, 0] = DecisionTreeRegressor(max_depth=2).fit(X, np.c_[z, z, z])
    forest.estimators_ = RandomForestClassifier(2).fit(X, y > 0).estimators_
    for model in (boosted, forest):
        with pytest.raises(ValueError, match="outputs and classes"):
            model.predict(X)
    for model in (AdaBoostClassifier(n_estimators=3), AdaBoostRegressor(n_estimators=3), BaggingRegressor()):
        model.fit(X, y).estimators_ *= 2
        with pytest.raises(ValueError, match=r"estimator_weights_|estimators_features_"):
            model.predict(X)


def test_a_bag_is_pruned_in_either_order():
    one, other = (BaggingRegressor(max_features=2, random_state=0).fit(X, z) for _ in range(2))
    one.estimators_features_ = one.estimators_features_[5:]
    one.estimators_ = one.estimators_[5:]
    other.estimators_, other.estimators_features_ = other.estimators_[5:], other.estimators_features_[5:]
    expected = [member.predict(X[:, own]) for member, own in zip(one, one.estimators_features_, strict=True)]
    assert_allclose(one.predict(X), np.mean(expected, axis=0), rtol=1e-14, atol=1e-14)
    assert_array_equal(pickle.loads(pickle.dumps(other)).estimators_[0].tree_.feature, one[0].tree_.feature)


def test_balanced_members_leave_the_boosting_weights_alone():
    ours = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1, class_weight="balanced"), n_estimators=8).fit(X, y)
    member = peer_tree.DecisionTreeClassifier(max_depth=1, class_weight="balanced")
    theirs = peer.AdaBoostClassifier(member, n_estimators=8, random_state=0).fit(X, y)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-12)


def test_a_member_that_draws_no_row_of_a_class_keeps_its_shape():
    rare = np.where(np.arange(300) < 2, 2, y > 0)
    model = BaggingClassifier(LogisticRegression(), 30, random_state=0).fit(X, rare)
    assert any(rows.min() > 1 for rows in model.estimators_samples_)
    assert model.decision_function(X).shape == model.predict_proba(X).shape == (300, 3)


def test_bagged_trees_name_classes_by_number():
    labels = np.array(["no", "yes"])[1 * (y > 0)]
    model = BaggingClassifier(DecisionTreeClassifier(class_weight={0: 1, 1: 0})).fit(X, labels)
    assert set(model.predict(X)) == {"no"}


def test_a_bag_of_scikit_learns_forests_and_routed_weights():
    assert cross_val_score(BaggingRegressor(peer.RandomForestRegressor(3), 2), X, z, cv=2).min() > 0
    with sklearn.config_context(enable_metadata_routing=True):
        model, weights = BaggingRegressor(Ridge().set_fit_request(sample_weight=True)), np.arange(300) % 2
        found = cross_validate(model, X, z, cv=2, params={"sample_weight": weights}, return_estimator=True)
    assert (found["estimator"][0].estimators_samples_[0] % 2 == 1).all()


def test_extreme_weights():
    weights = np.where(np.arange(300) == 0, 1e20, 1)
    assert np.isfinite(GradientBoostingRegressor(subsample=0.5, random_state=0).fit(X, z, weights).oob_scores_).all()
    assert LPBoostClassifier().fit(X, X[:, 0] > 0, 1e40).score(X, X[:, 0] > 0) == 1
    forest = RandomForestRegressor(2, max_samples=0.5, random_state=0).fit(X, z, 5e6)
    assert forest[0].tree_.weighted_n_node_samples[0] == 7.5e8


def test_a_binned_tree_that_takes_several_calls():
    rows = np.random.default_rng(0).normal(size=(4000, 50))
    model = HistGradientBoostingRegressor(max_iter=1, learning_rate=1, max_leaf_nodes=None, min_samples_leaf=1)
    assert_allclose(model.fit(rows, rows[:, 0]).predict(rows), rows[:, 0], atol=2.0**-17)  # a gain of 2**-40 is none


@pytest.mark.parametrize("n_categories", [5, 50, 51, 52, 300])
@pytest.mark.parametrize("max_depth", [3, None])
def test_any_number_of_categories_is_routed_as_by_the_members(n_categories, max_depth):
    rng = np.random.default_rng(0)
    names = np.array([None, *(f"c{code:03}" for code in range(n_categories + 1))], object)
    codes = rng.integers(n_categories + 1, size=(3000, 2))
    model = RandomForestRegressor(3, max_depth=max_depth, random_state=0).fit(names[codes], np.sin(codes @ [7, 13]))
    rows = names[rng.integers(n_categories + 2, size=(500, 2))]  # the last was not seen
    assert_array_equal(model.apply(rows), np.transpose([member.apply(rows) for member in model]))
    assert_array_equal(model.apply(rows[:3]), model.apply(rows)[:3])
