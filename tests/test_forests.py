"""Random forests and extra trees: their members against single trees and the reference, and their draws."""

import numpy as np
import pytest
from ensembles import MIXED, NUMBERS, assert_close, counts_of, fit, kind_of, outputs, table_for, untied_table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import ensemble as peer
from sklearn.base import clone
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score
from strategies import assert_within, seeds
from tables import assert_same_binary_tree, tables

from fastml import ensemble, reference
from fastml.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from fastml.tree import ExtraTreeClassifier

each_family = pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
each_target = pytest.mark.parametrize("n_classes", [3, None], ids=["classes", "numbers"])


def forest(family, n_classes, n_estimators=4, **params):
    return kind_of(ensemble, family, n_classes)(n_estimators, **{"random_state": 0} | params)


def regrow(model, table, **growth):
    counts = counts_of(model, len(table.y))
    return reference.bagged_trees(table.X, table.y, counts, model.criterion, categorical=table.categorical, **growth)


def assert_members_are_single_trees(model, table):
    for member, counts in zip(model.estimators_, counts_of(model, len(table.y)), strict=True):
        alone = fit(clone(member), table._replace(weights=counts))
        assert_same_binary_tree(member.tree_, alone.tree_, table.y, model.criterion)


@each_target
@given(data=st.data(), seed=seeds, least=st.integers(1, 3))
def test_forests_match_the_reference(n_classes, data, seed, least):
    table = data.draw(tables("gini" if n_classes else "squared_error", min_rows=10, max_rows=50))
    model = fit(
        forest("RandomForest", n_classes, 3, max_features=None, min_samples_leaf=least, random_state=seed), table
    )
    expected, queries = regrow(model, table, min_samples_leaf=least), table.queries()
    for member, tree in zip(model.estimators_, expected.trees, strict=True):
        assert_same_binary_tree(member.tree_, tree, table.y, model.criterion)
    average = reference.forest_average(expected, queries)[:, 0]
    assert_close(outputs(model, table.raw(queries)).reshape(average.shape), average, len(table.y))
    leaves = [reference.cart_apply(tree, queries) for tree in expected.trees]
    assert_array_equal(model.apply(table.raw(queries)).T, leaves)


@each_family
@each_target
@settings(max_examples=15)
@given(data=st.data(), seed=seeds)
def test_members_are_the_trees_of_their_samples(family, n_classes, data, seed):
    table = data.draw(tables("gini" if n_classes else "squared_error", MIXED, min_rows=10, max_rows=300))
    model = forest(family, n_classes, 2, max_features="sqrt", bootstrap=True, random_state=seed)
    assert_members_are_single_trees(fit(model, table), table)


@pytest.mark.parametrize(
    ("n_classes", "columns", "n", "options", "params"),
    [
        (2, NUMBERS * 2, 70_001, {}, {"min_samples_leaf": 5}),
        (9, NUMBERS, 20_011, {"missing": 0.1}, {}),
        (3, NUMBERS, 20_011, {}, {"criterion": "entropy", "max_leaf_nodes": 50}),
        (3, MIXED, 20_011, {"missing": 0.1, "weights": "zeros"}, {"max_depth": 9}),
        (3, NUMBERS * 50, 2003, {}, {}),
        (None, NUMBERS, 30_011, {}, {}),
        (None, NUMBERS * 50, 2003, {"missing": 0.1}, {"max_features": 0.1}),
        (2, NUMBERS, 2003, {}, {"monotonic_cst": [1, 0, -1, 0]}),
        (2, NUMBERS, 2003, {}, {"ccp_alpha": 0.00317, "min_weight_fraction_leaf": 0.00317}),
    ],
)
def test_members_on_long_and_wide_tables(n_classes, columns, n, options, params):
    table = table_for(n_classes, columns, n, **options)
    assert_members_are_single_trees(fit(forest("RandomForest", n_classes, 2, **params), table), table)


@each_target
def test_several_outputs(n_classes):
    table = table_for(n_classes, n=40, n_outputs=2)
    model = fit(forest("RandomForest", n_classes, 25, max_features=None, max_depth=2, oob_score=True), table)
    expected = regrow(model, table, max_depth=2)
    average, unseen = (reference.forest_average(expected, table.X, out_of_bag=flag) for flag in (False, True))
    if n_classes:
        assert_close(model.predict_proba(table.X), average.swapaxes(0, 1), 40)
        assert_close(model.oob_decision_function_, unseen.swapaxes(1, 2), 40)
        assert_array_equal(model.predict(table.X).T, np.argmax(model.predict_proba(table.X), axis=2))
    else:
        assert_close([model.predict(table.X), model.oob_prediction_], [average[..., 0], unseen[..., 0]], 40)


@each_target
def test_without_randomness_it_is_scikit_learns(n_classes):
    table = untied_table(n_classes)
    params = {"max_features": None, "bootstrap": False, "max_depth": 3, "min_samples_leaf": 12}
    params |= {"class_weight": {0: 2.0, 1: 1.0, 2: 0.5}} if n_classes else {}
    model, expected = (
        fit(kind_of(module, "RandomForest", n_classes)(2, **params), table) for module in (ensemble, peer)
    )
    assert_close(outputs(model, table.X), outputs(expected, table.X), 400)
    assert_close(model.feature_importances_, expected.feature_importances_, 400, 8)
    (paths, starts), (expected_paths, expected_starts) = model.decision_path(table.X), expected.decision_path(table.X)
    assert_array_equal(paths.toarray(), expected_paths.toarray())
    assert_array_equal(starts, expected_starts)


@each_target
def test_only_rows_that_were_out_of_bag_are_scored(n_classes):
    table = table_for(n_classes, n=60)
    with pytest.warns(UserWarning, match="(?i)out.of.bag|oob"):
        model = fit(forest("RandomForest", n_classes, 2, max_features=None, oob_score=True), table)
    expected = reference.forest_average(regrow(model, table), table.X, out_of_bag=True).squeeze()
    computed = model.oob_decision_function_ if n_classes else model.oob_prediction_
    rows = (counts_of(model, 60) == 0).any(axis=0)
    assert np.isnan(computed[~rows]).all()
    assert_close(computed[rows], expected[rows], 60)
    y, found = table.y[rows], computed[rows]
    assert_close(model.oob_score_, accuracy_score(y, found.argmax(axis=1)) if n_classes else r2_score(y, found), 60)


def test_the_out_of_bag_score_of_two_trees_on_eight_rows():
    with pytest.warns(UserWarning, match="(?i)out.of.bag|oob"):
        model = RandomForestRegressor(2, oob_score=mean_absolute_error, random_state=0).fit(
            np.arange(8)[:, None], np.arange(100, 108)
        )
    assert 1 <= model.oob_score_ <= 7


@pytest.mark.parametrize(("max_samples", "size"), [(None, 300), (40, 40), (0.5, 150)])
def test_the_size_of_a_sample(max_samples, size):
    model = fit(forest("RandomForest", 3, max_samples=max_samples), table_for(3))
    assert [len(rows) for rows in model.estimators_samples_] == [size] * 4
    assert len(np.unique(counts_of(model, 300), axis=0)) == 4


@pytest.mark.parametrize(
    ("weights", "class_weight", "chances"),
    [
        (None, None, [1, 1, 1, 1]),
        ([1, 0, 2, 5], None, [1, 0, 2, 5]),
        ([1, 0, 2, 5], {0: 3, 1: 1}, [3, 0, 6, 5]),
        (None, "balanced", [1, 1, 1, 3]),
    ],
)
def test_weights_are_the_chances_of_being_drawn(weights, class_weight, chances):
    X, y, chances = np.arange(400)[:, None], np.tile([0, 0, 0, 1], 100), np.divide(chances, sum(chances))
    model = forest("RandomForest", 2, 25, max_depth=1, max_samples=400, class_weight=class_weight)
    drawn = np.concatenate(model.fit(X, y, weights and np.tile(weights, 100)).estimators_samples_)
    assert_within(np.bincount(drawn % 4) / 10_000, chances, 5 * np.sqrt(chances * (1 - chances) / 10_000))


def test_balanced_subsample_evens_out_each_tree():
    table = table_for(4)
    model = fit(forest("RandomForest", 2, class_weight="balanced_subsample"), table._replace(y=table.y == 0))
    assert_close([member.tree_.value[0, 0] for member in model.estimators_], np.full((4, 2), 0.5), 300)


def test_a_class_that_a_sample_lacks_keeps_its_column():
    X, y = np.arange(21)[:, None], np.array(["ash"] + ["elm", "oak"] * 10)
    model = RandomForestClassifier(20, random_state=0).fit(X, y)
    assert (counts_of(model, 21)[:, 0] == 0).any()
    assert_close(model.predict_proba(X), np.mean([member.predict_proba(X) for member in model.estimators_], axis=0), 20)
    assert set(np.concatenate([member.predict(X) for member in model.estimators_])) == {0, 1, 2}


@each_family
def test_changing_the_members_changes_the_predictions(family):
    table = table_for(None)
    model, other = (fit(forest(family, None, max_depth=4, random_state=seed), table) for seed in (0, 1))
    first, second = model.predict(table.X), other.predict(table.X)
    model.estimators_.extend(other.estimators_)
    assert_close(model.predict(table.X), (first + second) / 2, 8)
    model.estimators_ = model.estimators_[:1]
    assert_close(model.predict(table.X), model.estimators_[0].predict(table.X), 1)
    model.estimators_[0] = other.estimators_[1]
    assert_close(model.predict(table.X), other.estimators_[1].predict(table.X), 1)


def test_extra_trees_take_every_row_and_cut_at_random():
    table = table_for(3, ["normal"])
    model = fit(ExtraTreesClassifier(5, random_state=0), table)
    assert_array_equal(counts_of(model, 300), 1)
    assert_array_equal(model.predict(table.X), table.y)
    assert {type(member) for member in model.estimators_} == {ExtraTreeClassifier}
    assert len({member.tree_.threshold[0] for member in model.estimators_}) == 5


@pytest.mark.parametrize("params", [{"oob_score": True}, {"max_samples": 0.5}], ids=str)
def test_options_that_need_a_bootstrap(params):
    with pytest.raises(ValueError, match="bootstrap"):
        fit(RandomForestClassifier(bootstrap=False, **params), table_for(2))
