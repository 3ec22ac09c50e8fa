"""Lines made on demand, for sparse tables and for few drawn columns, give the trees of lines that are kept."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastml._kernels.trees import cart
from fastml.ensemble import GradientBoostingClassifier, RandomForestClassifier
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor


def mostly_zeros(n, kind):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 60)).round(2) * (rng.random((n, 60)) < 0.06)
    X[:, 3], X[:, 4] = 0, rng.integers(1, 5, n)
    y = (X[:, :20].sum(axis=1) > 0) * 1 + (X[:, 20:40].sum(axis=1) + rng.normal(size=n) > 1)
    if kind == "missing":
        X[rng.random(X.shape) < 0.005] = np.nan
    return np.abs(X) if kind == "positive" else X, y


def assert_same_tree(one, other):
    for name in ("feature", "threshold", "children_right", "missing_go_to_left", "n_node_samples"):
        assert_array_equal(getattr(one.tree_, name), getattr(other.tree_, name), err_msg=name)
    assert_allclose(one.tree_.value, other.tree_.value, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("n", [7, 150, 3001])
@pytest.mark.parametrize("kind", ["positive", "signed", "missing"])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(splitter="random", max_features=5, min_samples_leaf=2, random_state=0),
        DecisionTreeRegressor(max_leaf_nodes=30),
        DecisionTreeRegressor(criterion="absolute_error", max_depth=4),
    ],
    ids=["gini", "random", "best_first", "median"],
)
def test_a_sparse_table_gives_the_tree_of_the_dense_one(model, kind, n):
    X, y = mostly_zeros(n, kind)
    weights = np.arange(n) % 3
    dense, sparse = (type(model)(**model.get_params()).fit(rows, y, weights) for rows in (X, sp.csc_array(X)))
    assert_same_tree(dense, sparse)
    assert_array_equal(dense.apply(X), dense.apply(sp.coo_array(X)))
    assert_array_equal(dense.predict(X), dense.predict(sp.csr_array(X)))


@pytest.mark.parametrize("n", [50, 2500, 70_001])
def test_lines_on_demand_give_the_tree_of_kept_lines(n, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(n, 4)), rng.poisson(0.3, (n, 3)), np.ones(n)])
    y = (X[:, 0] + X[:, 4] + rng.normal(size=n)).round().clip(-1, 1)
    X[::7, 1] = np.nan
    trees = []
    for least in (1, 99):
        monkeypatch.setattr(cart, "ON_DEMAND_FROM", least)
        trees.append(DecisionTreeClassifier(max_features=2, random_state=0).fit(X, y))
    assert_same_tree(*trees)


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), RandomForestClassifier(4, bootstrap=False), GradientBoostingClassifier(n_estimators=5)],
)
def test_a_huge_sparse_table_is_never_made_dense(model):
    n = 50_000
    y = np.arange(n) % 2
    words = np.column_stack([y * 7, np.random.default_rng(0).integers(10, 100_000, n)])
    X = sp.csr_array((np.ones(2 * n), words.ravel(), np.arange(n + 1) * 2), shape=(n, 100_000))
    assert_array_equal(model.set_params(max_features=None).fit(X, y).predict(X), y)  # dense, X would be 40 GB


def test_infinity_in_a_sparse_table_is_named():
    X = sp.csr_array(([1.0, np.inf], ([0, 5], [2, 7])), shape=(10, 10))
    with pytest.raises(ValueError, match="infinity at row 5, column 7"):
        DecisionTreeClassifier().fit(X, np.arange(10) % 2)
