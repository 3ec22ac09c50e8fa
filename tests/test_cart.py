"""CART against the reference and scikit-learn, and by its invariances."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import tree as peer
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_sample_weight
from strategies import T, assert_within, seeds
from tables import (
    CATEGORIES,
    CLASS_CRITERIA,
    CRITERIA,
    NUMBER_CRITERIA,
    NUMERIC,
    assert_same_binary_tree,
    assert_same_path,
    assert_same_shape,
    impurity_bound,
    make_chain,
    make_table,
    sum_bound,
    tables,
    value_bound,
)

import fastml
from fastml import reference
from fastml import tree as trees
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

each_criterion = pytest.mark.parametrize("criterion", CRITERIA)
each_estimator = pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
each_splitter = pytest.mark.parametrize("splitter", ["best", "random"])
few_examples = settings(max_examples=10)

MIXED = ["normal", "ties", "few", "many", "hundreds", "eight"]
STOPPING_RULES = {
    "max_depth": st.integers(1, 4),
    "min_samples_split": st.integers(2, 20) | st.sampled_from([0.1, 0.33, 1.0]),
    "min_samples_leaf": st.integers(1, 8) | st.sampled_from([0.05, 0.21]),
    "min_weight_fraction_leaf": st.sampled_from([0.0317, 0.1713, 0.4142]),
    "max_leaf_nodes": st.integers(2, 12),
    "min_impurity_decrease": st.sampled_from([0.00317, 0.01713, 0.14142]),
    "ccp_alpha": st.sampled_from([0.00317, 0.01713, 0.14142]),
}


def fit(table, criterion, module=trees, **params):
    kind = module.DecisionTreeRegressor if criterion in NUMBER_CRITERIA else module.DecisionTreeClassifier
    return kind(criterion=criterion, **params).fit(table.raw(), table.y, sample_weight=table.weights)


def grow(table, criterion, **params):
    params |= {"categorical": table.categorical, "sample_weight": table.weights}
    return reference.cart(table.X, table.y, criterion, **params)


def assert_matches_reference(table, criterion, **params):
    expected, model = grow(table, criterion, **params), fit(table, criterion, **params)
    assert_same_binary_tree(model.tree_, expected, table.y, criterion)
    assert model.get_depth() == expected.max_depth
    assert model.get_n_leaves() == model.tree_.n_leaves == np.sum(expected.feature < 0)
    assert model.tree_.node_count == len(expected.feature)

    queries = table.queries()
    leaves, rows, bound = reference.cart_apply(expected, queries), table.raw(queries), value_bound(table.y, criterion)
    assert_array_equal(model.apply(rows), leaves)
    if criterion in NUMBER_CRITERIA:
        assert_within(model.predict(rows), reference.cart_predict(expected, queries), bound)
        return model
    shares, labels = model.predict_proba(rows), model.predict(rows).reshape(len(rows), -1)
    for output, classes in enumerate(expected.classes):
        own = shares if table.y.ndim == 1 else shares[output]
        assert_within(own, expected.value[leaves, output, : len(classes)], bound)
        assert_array_equal(labels[:, output], classes[own.argmax(axis=1)])
    return model


def assert_identical(computed, expected):
    assert_same_shape(computed, expected)
    for name in ("threshold", "missing_go_to_left", "impurity", "value", "weighted_n_node_samples"):
        assert_array_equal(getattr(computed, name), getattr(expected, name), err_msg=name)


@each_criterion
@pytest.mark.parametrize("kinds", [NUMERIC, list(CATEGORIES), MIXED], ids=["numbers", "categories", "mixed"])
@given(data=st.data())
def test_full_trees_match_the_reference(criterion, kinds, data):
    assert_matches_reference(data.draw(tables(criterion, kinds)), criterion)


@each_criterion
@given(data=st.data())
def test_several_outputs_match_the_reference(criterion, data):
    table = data.draw(tables(criterion, n_outputs=st.integers(2, 3), max_rows=40))
    if criterion in CLASS_CRITERIA and data.draw(st.booleans()):
        table.y[:, 0] %= 2
    assert_matches_reference(table, criterion)


@pytest.mark.parametrize("rule", STOPPING_RULES)
@given(data=st.data(), criterion=st.sampled_from(CRITERIA))
def test_each_stopping_rule_matches_the_reference(rule, data, criterion):
    table = data.draw(tables(criterion, MIXED, min_rows=20, max_rows=50))
    assert_matches_reference(table, criterion, **{rule: data.draw(STOPPING_RULES[rule])})


@each_criterion
@given(data=st.data(), params=st.fixed_dictionaries({}, optional=STOPPING_RULES))
def test_rules_together_match_the_reference(criterion, data, params):
    assert_matches_reference(data.draw(tables(criterion, min_rows=30, max_rows=150)), criterion, **params)


@each_criterion
@given(data=st.data(), max_leaf_nodes=st.sampled_from([None, 7]))
def test_monotonic_constraints_match_the_reference(criterion, data, max_leaf_nodes):
    table = data.draw(tables(criterion, MIXED, min_rows=10, n_classes=2))
    signs = [0 if j in table.categorical else data.draw(st.sampled_from([1, -1, 0])) for j in range(table.X.shape[1])]
    assert_matches_reference(table, criterion, monotonic_cst=signs, max_leaf_nodes=max_leaf_nodes)


@each_criterion
@few_examples
@given(data=st.data())
def test_the_pruning_path_matches_the_reference(criterion, data):
    table = data.draw(tables(criterion, min_rows=10))
    expected = reference.cart_pruning_path(grow(table, criterion))
    model = fit(table, criterion, ccp_alpha=0.1)
    computed = model.cost_complexity_pruning_path(table.raw(), table.y, sample_weight=table.weights)
    assert_same_path(computed, expected, impurity_bound(table.y, criterion))
    assert computed.ccp_alphas.min() >= 0


@each_criterion
def test_each_alpha_of_the_path_gives_its_own_tree(criterion):
    table = make_table(MIXED, 200, criterion, weights="real")
    path = fit(table, criterion, max_depth=4).cost_complexity_pruning_path(table.raw(), table.y, table.weights)
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        tree = fit(table, criterion, max_depth=4, ccp_alpha=alpha).tree_
        left = np.average(tree.impurity, weights=tree.weighted_n_node_samples * (tree.feature < 0))
        assert_within(left, impurity, impurity_bound(table.y, criterion))
    assert tree.node_count == 1


@pytest.mark.parametrize(
    ("criterion", "n", "options", "params"),
    [
        ("gini", 30_011, {"n_classes": 2}, {"max_depth": 4}),
        ("gini", 3001, {"n_classes": 2, "missing": 0.1}, {"min_samples_leaf": 20}),
        ("gini", 3001, {"n_classes": 300, "weights": "integer"}, {"max_depth": 2}),
        ("entropy", 20_001, {"n_classes": 7, "missing": 0.1, "weights": "real"}, {"max_depth": 3}),
        ("entropy", 3001, {"n_classes": 260, "missing": 0.1}, {"max_depth": 2}),
        ("entropy", 9001, {"n_outputs": 2, "weights": "zeros"}, {"max_leaf_nodes": 9}),
        ("squared_error", 30_011, {"missing": 0.1}, {"max_depth": 4}),
        ("squared_error", 9001, {"n_outputs": 3, "weights": "real"}, {"max_leaf_nodes": 20}),
        ("poisson", 20_001, {"whole": True, "weights": "zeros"}, {"max_depth": 4}),
        ("absolute_error", 3001, {"missing": 0.1, "weights": "integer"}, {"max_depth": 2}),
    ],
    ids=str,
)
def test_many_rows_on_any_number_of_threads(criterion, n, options, params):
    table = make_table(MIXED, n, criterion, **options)
    model = assert_matches_reference(table, criterion, **params)
    with fastml.thread_limit(1):
        assert_identical(fit(table, criterion, **params).tree_, model.tree_)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("params", [{}, {"max_features": 2}, {"splitter": "random"}], ids=str)
def test_full_trees_of_many_rows_fit_every_row_on_any_number_of_threads(criterion, params):
    table = make_table(["normal", "hundreds", "normal", "ties", "binary"], 30_011, criterion)
    model = fit(table, criterion, random_state=0, **params)
    assert_array_equal(model.predict(table.X), table.y)
    assert_identical(fit(table, criterion, random_state=0, n_jobs=1, **params).tree_, model.tree_)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error"])
def test_a_column_of_identifiers(criterion):
    assert_matches_reference(make_table(["normal", "identifiers"], 700, criterion), criterion, max_depth=3)


@each_criterion
@pytest.mark.parametrize(
    ("options", "params"),
    [({}, {}), ({"n_outputs": 2}, {}), ({"missing": 0.2}, {}), ({"n_classes": 2}, {"monotonic_cst": [1, 0, -1]})],
    ids=str,
)
def test_shallow_trees_are_scikit_learns(criterion, options, params):
    table = make_table(["normal"] * 3, 400, criterion, weights="real", **options)
    X, y, weights, _ = table = table._replace(X=table.X.astype(np.float32))
    params = {"max_depth": 3, "min_samples_leaf": 12, "random_state": 0} | params
    expected, model = fit(table, criterion, peer, **params), fit(table, criterion, **params)
    assert_same_shape(model.tree_, expected.tree_)
    for name in ("threshold", "n_node_samples", "n_features", "n_outputs", "n_classes", "max_n_classes", "n_leaves"):
        assert_array_equal(getattr(model.tree_, name), getattr(expected.tree_, name), err_msg=name)
    for name in ("n_features_in_", "n_outputs_", "max_features_", "classes_", "n_classes_"):
        assert_array_equal(getattr(model, name, None), getattr(expected, name, None), err_msg=name)
    assert_array_equal(model.apply(X), expected.apply(X))
    assert_array_equal(model.decision_path(X).toarray(), expected.decision_path(X).toarray())
    assert_within(model.predict(X), expected.predict(X), value_bound(y, criterion))
    assert_within(model.tree_.value, expected.tree_.value, value_bound(y, criterion))

    bound = impurity_bound(y, criterion)
    paths = [m.cost_complexity_pruning_path(X, y, sample_weight=weights) for m in (model, expected)]
    assert_same_path(*paths, bound)
    assert_within(model.feature_importances_, expected.feature_importances_, 8 * bound / np.ptp(paths[1].impurities))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}, {1: 0}], ids=str)
def test_class_weights_multiply_sample_weights(class_weight):
    table = make_table(MIXED, 100, weights=None if class_weight == "balanced" else "real")
    table.y[:20] = 0
    weights = compute_sample_weight(class_weight, table.y) * (1 if table.weights is None else table.weights)
    expected = grow(table._replace(weights=weights), "gini")
    assert_same_binary_tree(fit(table, "gini", class_weight=class_weight).tree_, expected, table.y, "gini")


def test_log_loss_is_entropy_and_friedman_mse_is_squared_error():
    table = make_table(MIXED, 100)
    assert_identical(fit(table, "log_loss").tree_, fit(table, "entropy").tree_)
    model = DecisionTreeRegressor(criterion="friedman_mse").fit(table.raw(), table.y)
    assert_identical(model.tree_, fit(table, "squared_error").tree_)


@each_criterion
@few_examples
@given(data=st.data())
def test_splits_depend_on_ranks_alone(criterion, data):
    table = data.draw(tables(criterion, ["ties", "binary", "hundreds"], min_rows=10))
    expected = fit(table, criterion)
    for X in (table.X + T, table.X * 1e-300, table.X * 5e305, table.X**3, np.exp(table.X)):
        model = fit(table._replace(X=X), criterion)
        assert_same_shape(model.tree_, expected.tree_)
        assert_array_equal(model.tree_.value, expected.tree_.value)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@few_examples
@given(data=st.data())
def test_splits_ignore_the_offset_and_unit_of_the_target(criterion, data):
    table = data.draw(tables(criterion, min_rows=10, whole=True))
    expected = fit(table, criterion).tree_
    for y in (table.y + T, table.y * 2.0**-300, table.y * 2.0**300):
        tree = fit(table._replace(y=y), criterion).tree_
        assert_same_shape(tree, expected)
        assert_array_equal(tree.threshold, expected.threshold)


@each_criterion
@few_examples
@given(data=st.data(), scale=st.sampled_from([1, 0.1, 1e-50, 1e50]))
def test_weights_are_copies_at_any_scale(criterion, data, scale):
    table = data.draw(tables(criterion, min_rows=10, weights="zeros"))
    table = table._replace(y=np.where(table.weights > 0, table.y, table.y[0]))  # no class is lost with its rows
    expected, model = fit(table.copies(), criterion), fit(table._replace(weights=scale * table.weights), criterion)
    assert_same_shape(model.tree_, expected.tree_)
    assert_array_equal(model.apply(table.raw(table.queries())), expected.apply(table.raw(table.queries())))
    assert_within(model.tree_.value, expected.tree_.value, 3 * value_bound(table.y, criterion))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("columns", [["normal", "ties"], MIXED], ids=["numbers", "mixed"])
def test_one_row_is_as_in_a_batch_and_after_a_pickle(criterion, columns):
    table = make_table(columns, 300, criterion, missing=0.1)
    model, rows = fit(table, criterion), table.raw(table.queries())
    expected = model.predict(rows)
    assert_array_equal([model.predict(row[None])[0] for row in rows[-80:]], expected[-80:])
    assert_array_equal(model.predict(np.tile(rows, (60, 1))), np.tile(expected, 60))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(rows), expected)


@each_estimator
@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(">f8"),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        np.asfortranarray,
        np.ndarray.tolist,
        sp.csr_array,
        sp.csc_matrix,
    ],
    ids=["float32", "int16", "big_endian", "strided", "fortran", "list", "csr", "csc"],
)
def test_any_form_of_the_same_numbers(estimator, form):
    X, y, _, _ = make_table(["hundreds", "binary", "hundreds"], 300)
    X -= [100, 0, 0]
    X.flags.writeable = y.flags.writeable = False
    expected, model = estimator().fit(X, y), estimator().fit(form(X), y)
    assert_identical(model.tree_, expected.tree_)
    assert_array_equal(model.apply(form(X)), expected.apply(X))


@each_criterion
def test_the_seed_has_no_effect_on_the_best_splits(criterion):
    table = make_table(["ties", "binary", "few", "ties"], 100, criterion, whole=True)
    assert_identical(*(fit(table, criterion, random_state=seed).tree_ for seed in (0, 1)))


@each_criterion
@pytest.mark.parametrize("params", [{"max_features": 1}, {"splitter": "random"}], ids=str)
@few_examples
@given(data=st.data(), seed=seeds, least=st.integers(1, 4))
def test_random_trees_describe_the_rows_that_reach_each_node(criterion, params, data, seed, least):
    X, y, weights, _ = table = data.draw(tables(criterion, min_rows=10, max_rows=40, weights="integer"))
    model = fit(table, criterion, random_state=seed, min_samples_leaf=least, **params)
    assert_identical(fit(table, criterion, random_state=seed, min_samples_leaf=least, **params).tree_, model.tree_)
    reached = model.decision_path(table.raw()).toarray().T > 0
    assert_array_equal(model.tree_.n_node_samples, reached.sum(axis=1))
    assert model.tree_.n_node_samples.min() >= least
    for node, rows in enumerate(reached):
        expected = reference.cart(X, y, criterion, sample_weight=weights * rows, max_depth=0)
        assert_within(model.tree_.value[node], expected.value[0], value_bound(y, criterion))
        assert_within(model.tree_.impurity[node], expected.impurity[0], impurity_bound(y, criterion))


@pytest.mark.parametrize(
    ("max_features", "count"), [(None, 10), (3, 3), (0.55, 5), (0.01, 1), ("sqrt", 3), ("log2", 3)]
)
def test_max_features_as_a_count(max_features, count):
    assert fit(make_table(["normal"] * 10, 20), "gini", max_features=max_features).max_features_ == count


def test_max_features_takes_the_best_of_a_random_subset():
    table = make_table(["normal"] * 4, 200, "squared_error")
    stumps = [grow(table._replace(X=table.X[:, [j]]), "squared_error", max_depth=1) for j in range(4)]
    worst = np.argmax([stump.impurity[1:] @ stump.n_node_samples[1:] for stump in stumps])
    roots = [fit(table, "squared_error", max_features=2, max_depth=1, random_state=seed).tree_ for seed in range(100)]
    assert {tree.feature[0] for tree in roots} == {0, 1, 2, 3} - {worst}
    assert all(tree.threshold[0] == stumps[tree.feature[0]].threshold[0] for tree in roots)


@each_splitter
@given(seed=seeds)
def test_constant_columns_do_not_end_the_search(splitter, seed):
    table = make_table(["constant"] * 5 + ["normal"], 30)
    model = fit(table, "gini", splitter=splitter, max_features=1, random_state=seed)
    assert_array_equal(model.predict(table.X), table.y)


def test_random_thresholds_are_spread_over_the_range():
    X, y = make_chain(101)
    stumps = [
        DecisionTreeClassifier(splitter="random", max_depth=1, random_state=seed).fit(X, y) for seed in range(200)
    ]
    counts, _ = np.histogram([stump.tree_.threshold[0] for stump in stumps], bins=4, range=(0, 100))
    assert counts.sum() == 200
    assert_within(counts, [50] * 4, 5 * np.sqrt(200 * 0.25 * 0.75))


def test_random_splits_reach_every_subset_of_categories():
    X, y = [["a"], ["b"], ["c"], ["d"]], [0, 1, 2, 3]
    stumps = [
        DecisionTreeClassifier(splitter="random", max_depth=1, random_state=seed).fit(X, y) for seed in range(200)
    ]
    assert len({tuple(leaves == leaves[0]) for leaves in (stump.apply(X) for stump in stumps)}) == 7


@each_criterion
@each_splitter
def test_predictions_are_monotonic(criterion, splitter, rng):
    table = make_table(["normal"] * 3, 400, criterion, n_classes=2)
    model = fit(table, criterion, splitter=splitter, monotonic_cst=[1, -1, 0], random_state=0)
    score = model.predict if criterion in NUMBER_CRITERIA else lambda X: model.predict_proba(X)[:, 1]
    X = rng.normal(size=(2000, 3))
    rises = score(X + rng.random((2000, 3)) * [1, -1, 0]) - score(X)
    assert rises.min() >= -value_bound(table.y, criterion)
    assert rises.max() > 0


@each_estimator
def test_a_chain_5000_deep(estimator):
    X, y = make_chain(5001)
    model = pickle.loads(pickle.dumps(estimator().fit(X, y)))
    assert model.get_depth() == 5000
    assert_array_equal(model.predict(X), y)
    assert model.decision_path(X[-1:]).sum() == 5001
    assert estimator(ccp_alpha=1).fit(X, y).get_n_leaves() == 1


def test_a_class_of_weight_zero_is_still_listed():
    model = DecisionTreeClassifier().fit([[0], [1], [4]], ["a", "b", "c"], sample_weight=[1, 0, 1])
    assert_array_equal(model.classes_, ["a", "b", "c"])
    assert_array_equal(model.tree_.threshold, [2, -2, -2])
    assert_array_equal(model.predict_proba([[1]]), [[1, 0, 0]])


def test_log_probabilities():
    table = make_table(["normal"], 200, n_classes=2)
    model = fit(table, "gini", min_samples_leaf=90)
    assert_within(np.exp(model.predict_log_proba(table.X)), model.predict_proba(table.X), sum_bound(1))


@each_estimator
@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        ("criterion", ["mse", None]),
        ("splitter", ["worst"]),
        ("max_depth", [0, -1, 1.5]),
        ("min_samples_split", [1, 0.0, 1.5]),
        ("min_samples_leaf", [0, 1.5, "1"]),
        ("min_weight_fraction_leaf", [-0.1, 0.6]),
        ("max_features", [0, 1.5, "auto"]),
        ("max_leaf_nodes", [1, 2.5]),
        ("min_impurity_decrease", [-1, np.nan]),
        ("ccp_alpha", [-1, np.nan]),
        ("monotonic_cst", [[1], [2, 0], [0, 1]]),
        ("n_jobs", [0, 1.5]),
    ],
)
def test_bad_parameters_are_named_and_leave_no_model(estimator, parameter, values):
    X = [[0, "a"], [1, "b"]]
    for value in values:
        model = estimator(**{parameter: value})
        with pytest.raises((ValueError, TypeError), match=parameter):
            model.fit(X, [0, 1])
        with pytest.raises(NotFittedError):
            model.predict(X)


@pytest.mark.parametrize(
    ("model", "y", "words"),
    [
        (DecisionTreeRegressor(criterion="poisson"), [1, -1, 2], "(?i)poisson"),
        (DecisionTreeRegressor(criterion="poisson"), [0, 0, 0], "(?i)poisson"),
        (DecisionTreeRegressor(criterion="gini"), [0, 1, 2], "criterion"),
        (DecisionTreeRegressor(), [0, np.nan, 2], "y"),
        (DecisionTreeRegressor(monotonic_cst=[1]), np.eye(3), "(?i)monotonic"),
        (DecisionTreeClassifier(monotonic_cst=[1]), [0, 1, 2], "(?i)monotonic"),
        (DecisionTreeClassifier(class_weight="even"), [0, 1, 2], "class_weight"),
        (DecisionTreeClassifier(), [0.5, 1.5, 2.25], "continuous"),
    ],
)
def test_targets_that_do_not_suit_the_parameters(model, y, words):
    with pytest.raises((ValueError, TypeError), match=words):
        model.fit([[0], [1], [2]], y)
