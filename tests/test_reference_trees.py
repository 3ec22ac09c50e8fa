"""The reference's trees and scores answer to scikit-learn, SciPy, brute force and worked examples."""

import itertools
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import feature_selection, metrics
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from strategies import EPS, T, assert_within
from tables import (
    CATEGORIES,
    CHINESE,
    CLASS_CRITERIA,
    CRITERIA,
    assert_same_binary_tree,
    assert_same_multiway_tree,
    assert_same_path,
    impurity_bound,
    make_chain,
    make_table,
    sum_bound,
    tables,
    value_bound,
    weather,
)

from fastml import reference
from fastml.reference.multiway import _extra_errors

each_criterion = pytest.mark.parametrize("criterion", CRITERIA)
NAN = np.nan


def grow(table, criterion, **params):
    params |= {"categorical": table.categorical, "sample_weight": table.weights}
    return reference.cart(table.X, table.y, criterion, **params)


def peer(criterion, **params):
    kind = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    return kind(criterion=criterion, random_state=0, **params)


def untied_table(criterion, **options):
    table = make_table(["normal"] * 3, 400, criterion, weights="real", **options)
    return table._replace(X=table.X.astype(np.float32).astype(np.float64))


def weather_codes():
    rows, y = weather()
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in np.transpose(rows)]), y


@given(tables())
def test_information_matches_the_peers(table):
    X, y, weights = table.X, table.y, table.weights
    copies = table if weights is None else table._replace(weights=np.ceil(weights)).copies()
    options = {"sample_weight": None if weights is None else np.ceil(weights)}
    bound = 8 * sum_bound(len(y))
    shares = np.bincount(copies.y) / len(copies.y)
    nats = np.array([metrics.mutual_info_score(np.nan_to_num(x, nan=-9).astype(str), copies.y) for x in copies.X.T])
    own = np.array([stats.entropy(np.unique(x, return_counts=True)[1]) for x in copies.X.T])
    assert_within(reference.entropy(y, base=10, **options), stats.entropy(shares, base=10), bound)
    assert_within(reference.gini(y, **options), 1 - shares @ shares, bound)
    assert_within(reference.information_gain(table.raw(), y, base=np.e, **options), nats, bound)
    assert_within(reference.conditional_entropy(X, y, base=np.e, **options), stats.entropy(shares) - nats, bound)
    assert_within(reference.gain_ratio(X, y, **options) * own, nats, bound)


@pytest.mark.parametrize("say", [str, CHINESE.get])
def test_information_in_the_weather(say):
    X, y = weather(say)
    assert round(reference.entropy(y), 3) == 0.940
    assert reference.conditional_entropy(X, y)[0].round(3) == 0.694
    assert_array_equal(reference.information_gain(X, y).round(4), [0.2467, 0.0292, 0.1518, 0.0481])


def test_no_information_is_exactly_zero():
    x, y = np.transpose(list(itertools.product([0, 0, 1, 2, 2, 2, 2], [0, 1, 1, 2, 2])))
    assert reference.information_gain(x, y) == 0
    assert reference.gain_ratio(0 * x, y) == 0


@pytest.mark.parametrize("discrete", [False, [1, 2], [False, True, False, False]])
@pytest.mark.parametrize("name", ["mutual_info_classif", "mutual_info_regression"])
@pytest.mark.parametrize("k", [1, 4])
def test_mutual_information_matches_scikit_learn(name, discrete, k):
    X, y, _, _ = make_table(["normal", "few", "binary", "ties"], 200, "gini" if "classif" in name else "squared_error")
    y[0] = X[0, 1] = 9  # a label that occurs once
    options = {"discrete_features": discrete, "n_neighbors": k, "random_state": 3}
    expected = getattr(feature_selection, name)(X, y, **options)
    assert_within(getattr(reference, name)(X, y, **options), expected, 8 * sum_bound(200))


def test_a_timestamp_is_not_drowned_in_noise(rng):
    x = rng.random((200, 1)) / 100
    assert reference.mutual_info_classif(T + x, x[:, 0] > 0.005, random_state=0) > 0.6
    assert reference.mutual_info_regression(x, T + x[:, 0], random_state=0) > 3


def test_correlation_matches_the_peers():
    X, y, _, _ = make_table(["normal", "ties", "timestamp"], 50, "squared_error")
    expected = [stats.pearsonr(x - x[0], y).statistic for x in X.T]
    assert_within(reference.r_regression(X, y), expected, sum_bound(50))
    assert_within(
        reference.r_regression(X, y, center=False), feature_selection.r_regression(X, y, center=False), sum_bound(50)
    )
    assert_array_equal(reference.r_regression([[0.1]] * 3, [1, 2, 4], force_finite=False), [NAN])


@each_criterion
@pytest.mark.parametrize(
    ("options", "params"),
    [
        ({}, {}),
        ({"n_outputs": 2}, {}),
        ({"missing": 0.2}, {}),
        ({}, {"min_samples_leaf": 0.11}),
        ({}, {"min_samples_split": 120}),
        ({}, {"min_weight_fraction_leaf": 0.12}),
        ({}, {"min_impurity_decrease": 0.012}),
        ({}, {"ccp_alpha": 0.012}),
        ({"n_classes": 2}, {"monotonic_cst": [1, 0, -1]}),
        ({"n_classes": 2, "missing": 0.2}, {"monotonic_cst": [-1, 1, 0]}),
    ],
    ids=str,
)
def test_cart_matches_scikit_learn(criterion, options, params):
    table = untied_table(criterion, **options)
    params = {"max_depth": 3, "min_samples_leaf": 12} | params
    model = peer(criterion, **params).fit(table.X, table.y, table.weights)
    tree = grow(table, criterion, **params)
    # Where a node saw no missing value, scikit-learn sends them to the side with more rows, not more weight.
    saw_missing = [np.isnan(table.X[:, j]).any() for j in tree.feature]
    sides = np.where(saw_missing, tree.missing_go_to_left, model.tree_.missing_go_to_left)
    assert_same_binary_tree(tree._replace(missing_go_to_left=sides), model.tree_, table.y, criterion)
    assert_array_equal(reference.cart_apply(tree, table.X), model.apply(table.X))
    assert_within(reference.cart_predict(tree, table.X), model.predict(table.X), value_bound(table.y, criterion))


@each_criterion
def test_best_first_growth_and_the_pruning_path_match_scikit_learn(criterion):
    table = untied_table(criterion)
    model = peer(criterion, max_leaf_nodes=9, min_samples_leaf=12).fit(table.X, table.y, table.weights)
    tree = grow(table, criterion, max_leaf_nodes=9, min_samples_leaf=12)
    assert_array_equal(np.sort(tree.threshold), np.sort(model.tree_.threshold))
    assert_array_equal(tree.children_left[tree.feature >= 0], np.flatnonzero(tree.feature >= 0) + 1)
    expected = model.cost_complexity_pruning_path(table.X, table.y, table.weights)
    assert_same_path(reference.cart_pruning_path(tree), expected, impurity_bound(table.y, criterion))


@pytest.mark.parametrize(
    ("criterion", "kind", "n_classes"),
    [("gini", "few", 4), ("entropy", "eight", 4), ("gini", "many", 2), ("squared_error", "many", 0)],
)
def test_the_split_of_categories_is_the_best_of_all_subsets(criterion, kind, n_classes):
    table = make_table([kind], 150, criterion, n_classes=n_classes, weights="real")
    table.X[table.X[:, 0] >= min(CATEGORIES[kind] - 1, 9)] = NAN
    values, groups = np.unique(table.X[:, 0], return_inverse=True)

    def loss(rows):
        y, weights = table.y[rows], table.weights[rows]
        if criterion == "squared_error":
            return weights.sum() * np.cov(y, aweights=weights, bias=True)
        return weights.sum() * getattr(reference, criterion)(y, sample_weight=weights)

    subsets = [np.array([*bits, False])[groups] for bits in itertools.product([False, True], repeat=len(values) - 1)]
    least = min(loss(left) + loss(~left) for left in subsets[1:])
    left = reference.cart_apply(grow(table, criterion, max_depth=1), table.X) == 1
    assert_within(loss(left) + loss(~left), least, table.weights.sum() * impurity_bound(table.y, criterion))


@each_criterion
@given(data=st.data())
def test_cart_takes_weights_as_copies(criterion, data):
    table = data.draw(tables(criterion, weights="zeros", max_rows=30))
    copies = table.copies()
    table = table._replace(y=np.where(table.weights > 0, table.y, table.y[0]))  # no class is lost with its rows
    assert_same_binary_tree(grow(table, criterion), grow(copies, criterion), copies.y, criterion, count_rows=False)


def test_ties_in_cart():
    tree = reference.cart([[0, 0], [1, 1], [2, 2]], [0, 1, 0], max_depth=1)
    assert (tree.feature[0], tree.threshold[0]) == (0, 0.5)
    tree = reference.cart([[0], [1], [NAN], [NAN]], [0, 1, 0, 1], max_depth=1)
    assert (tree.threshold[0], tree.missing_go_to_left[0]) == (0.5, False)
    assert reference.cart([[0], [1], [2]], [0, 1, 2], categorical=[0]).left_categories[0] == (0,)
    tree = reference.cart([[0], [1], [2], [3]], [0, 1, 10, 11], "squared_error", max_leaf_nodes=3)
    assert_array_equal(tree.threshold, [1.5, 0.5, -2, -2, -2])


def test_missing_and_unseen_values_follow_the_weight():
    tree = reference.cart([[0], [1], [1]], [0, 1, 1], categorical=[0], sample_weight=[3, 1, 1])
    assert_array_equal(reference.cart_predict(tree, [[0], [1], [2], [NAN]]), [0, 1, 0, 0])


@pytest.mark.parametrize("x", [T + 10 * np.arange(4), 1e-9 * np.arange(1, 5), 1 + EPS * np.arange(4)])
def test_any_two_values_can_be_split(x):
    assert_array_equal(reference.cart_apply(reference.cart(x[:, None], [0, 0, 1, 1]), x[:, None]), [1, 1, 2, 2])


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("y", [[0, 0, 1e-9, 1e-9], [1e9, 1e9, 1e9 + 1, 1e9 + 1]])
def test_any_two_targets_can_be_split(criterion, y):
    assert_array_equal(reference.cart([[0], [1], [2], [3]], y, criterion).threshold, [1.5, -2, -2])


def test_a_split_on_missingness():
    tree = reference.cart([[5], [NAN], [5], [NAN]], [2, 8, 2, 8], "squared_error")
    assert_array_equal(tree.threshold, [np.inf, -2, -2])
    assert_array_equal(reference.cart_predict(tree, [[NAN], [6]]), [8, 2])


def test_depth_is_not_limited_by_recursion():
    X, y = make_chain(sys.getrecursionlimit() + 50)
    tree = reference.cart(X, y)
    assert tree.max_depth == len(y) - 1
    assert_array_equal(reference.cart_predict(tree, X), y)


@pytest.mark.parametrize("learn", [reference.id3, lambda X, y: reference.c45(X, y, categorical=range(4))])
def test_the_weather_tree(learn):
    X, y = weather_codes()
    tree = learn(X, y)
    assert_array_equal(tree.feature, [0, -2, 3, 2, -2, -2, -2, -2])  # overcast, rain, sunny; calm, windy; high, normal
    assert_array_equal(tree.weighted_n_node_samples, [14, 4, 5, 5, 3, 2, 3, 2])
    assert_array_equal(tree.classes[reference.multiway_proba(tree, X).argmax(axis=1)], y)
    assert_allclose(reference.multiway_proba(tree, [[2, 0, 7, 0]]), [[0.6, 0.4]], rtol=4 * EPS)


@given(tables(kinds=["ties", "binary", "few", "many"]))
def test_each_node_of_id3_takes_the_highest_gain(table):
    X, y, weights, _ = table
    weights = np.ones(len(y)) if weights is None else weights
    tree = reference.id3(X, y, sample_weight=weights)
    reached = {0: weights > 0}
    for node, feature in enumerate(tree.feature):
        rows = reached[node]
        assert_within(tree.weighted_n_node_samples[node], weights[rows].sum(), sum_bound(len(y)) * weights.sum())
        if feature < 0:
            assert len(set(y[rows])) == 1 or all(len(np.unique(x)) == 1 for x in X[rows].T)
            continue
        gains = reference.information_gain(X[rows], y[rows], sample_weight=weights[rows])
        assert_within(gains[feature], gains.max(), 8 * sum_bound(len(y)))
        for child in tree.first_child[node] + np.arange(tree.n_children[node]):
            value = tree.branch[child]
            reached[child] = rows & (np.isnan(X[:, feature]) if np.isnan(value) else X[:, feature] == value)


def test_id3_learns_exclusive_or_unless_a_gain_is_required():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_array_equal(reference.multiway_proba(reference.id3(X, y), X)[:, 1], y)
    assert_array_equal(reference.id3(X, y, min_gain=1e-6).feature, [-2])


def test_id3_sends_an_unseen_value_down_the_missing_branch():
    assert_array_equal(reference.multiway_proba(reference.id3([[0], [NAN]], [0, 1]), [[4], [NAN]]), [[0, 1], [0, 1]])


def test_c45_divides_a_row_whose_value_is_missing():
    X, y = weather_codes()
    X = X.astype(float)
    X[11, 0] = NAN
    tree = reference.c45(X[:, :1], y, categorical=[0], confidence_factor=None)
    assert_allclose(tree.weighted_n_node_samples, [14, 3 + 3 / 13, 5 + 5 / 13, 5 + 5 / 13], rtol=4 * EPS)
    assert_allclose(reference.multiway_proba(tree, [[NAN]]), [[5 / 14, 9 / 14]], rtol=8 * EPS)


def test_c45_cuts_where_an_entropy_stump_does():
    X, y, weights, _ = untied_table("entropy", n_classes=2)
    stump = peer("entropy", max_depth=1, min_weight_fraction_leaf=25 / weights.sum()).fit(X[:, :1], y, weights)
    tree = reference.c45(X[:, :1], y, sample_weight=weights, confidence_factor=None)
    assert tree.threshold[0] == stump.tree_.threshold[0]


def test_c45_prefers_the_ratio_to_the_gain():
    y = np.repeat([0, 1], 8)
    X = np.column_stack([np.arange(16) // 2, np.arange(16) > 8, np.arange(16) % 4 * (y + 1) == 3])
    assert reference.id3(X, y).feature[0] == 0
    assert reference.c45(X, y, categorical=range(3)).feature[0] == 1


def test_c45_prunes_a_branch_that_mends_one_error():
    X, y = [[0]] * 6 + [[1]] * 9 + [[2]], [0] * 15 + [1]  # 3.27 errors are expected of the three leaves, 2.48 of one
    assert len(reference.c45(X, y, categorical=[0], confidence_factor=None).feature) == 4
    assert len(reference.c45(X, y, categorical=[0]).feature) == 1


@pytest.mark.parametrize("confidence", [0.05, 0.25, 0.5])
def test_the_error_estimate_is_a_confidence_limit(confidence):
    assert_allclose(stats.binom.cdf(0, 9, _extra_errors(9, 0, confidence) / 9), confidence, rtol=64 * EPS)
    rate = (5 + _extra_errors(40, 5, confidence)) / 40
    assert_allclose(stats.norm.cdf(5.5, 40 * rate, np.sqrt(40 * rate * (1 - rate))), confidence, rtol=64 * EPS)


@given(tables(weights="integer"))
def test_c45_takes_weights_as_copies(table):
    trees = [
        reference.c45(X, y, categorical=categorical, sample_weight=weights)
        for X, y, weights, categorical in (table, table.copies())
    ]
    assert_same_multiway_tree(*trees, int(table.weights.sum()))
