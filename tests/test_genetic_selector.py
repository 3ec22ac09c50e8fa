import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from processes import run_python
from scipy.sparse import coo_array
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline

from fastml.feature_selection import GeneticSelector
from fastml.linear_model import LinearRegression
from fastml.tree import DecisionTreeClassifier

X = np.random.default_rng(0).normal(size=(60, 6))
y = 3 * X[:, 1] - 2 * X[:, 4] + X[:, 5] + np.random.default_rng(1).normal(size=60) / 10


def selector(**options):
    return GeneticSelector(**{"estimator": LinearRegression(), "cv": 2, "random_state": 0} | options)


@pytest.fixture(scope="module")
def every_score():
    subsets = [each for size in range(1, 7) for each in itertools.combinations(range(6), size)]
    return {each: cross_val_score(LinearRegression(), X[:, each], y, cv=2).mean() for each in subsets}


@pytest.mark.parametrize(("most", "cost"), [(None, 0), (2, 0), (1, 0), (99, 0.15)])
def test_it_finds_the_best_of_all_subsets(most, cost, every_score):
    allowed = {each: score - cost * len(each) for each, score in every_score.items() if len(each) <= (most or 6)}
    best, model = max(allowed, key=allowed.get), selector(max_features=most, feature_cost=cost).fit(X, y)
    assert_array_equal(model.get_support(indices=True), best)
    assert_array_equal(model.transform(X), X[:, best])
    assert model.best_score_ == every_score[best]
    assert model.history_[-1] == pytest.approx(allowed[best], abs=1e-11)
    assert (np.diff(model.history_) >= 0).all()


@pytest.mark.parametrize("most", [None, 2])
def test_each_subset_is_scored_once_and_on_the_same_folds(most):
    seen = []

    def scoring(model, rows, targets):
        seen.append((tuple(rows.columns), tuple(rows.index)))
        return model.score(rows, targets)

    folds = KFold(2, shuffle=True, random_state=np.random.RandomState(0))  # it gives other folds each time
    model = selector(scoring=scoring, cv=folds, max_features=most).fit(pd.DataFrame(X), y)
    subsets, rows = map(set, zip(*seen, strict=True))
    assert len(seen) == len(set(seen)) == 2 * len(subsets) == 2 * model.n_subsets_
    assert len(rows) == 2
    assert set(map(len, subsets)) == set(range(1, (most or 6) + 1))


@pytest.mark.parametrize("score", [1.0, 0.0, -5.0])
def test_the_fewer_columns_win_a_tie(score):
    assert selector(scoring=lambda *_: score).fit(X, y).support_.sum() == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_with_text_in_a_pipeline(frame):
    columns = {"size": X[:, 0], "colour": ["red" if x > 0 else "blue" for x in X[:, 1]], "gaps": [1.0, None] * 30}
    choice = selector(estimator=DecisionTreeClassifier(), max_generations=2)
    model = make_pipeline(choice, DecisionTreeClassifier()).fit(table := frame(columns), X[:, 1] > 0)
    assert_array_equal(choice.get_feature_names_out(), ["colour"])
    assert_array_equal(model.predict(table), X[:, 1] > 0)


def test_lists_sparse_rows_and_workers_change_nothing():
    expected = selector(max_generations=2, feature_cost=0.01).fit(X, y)
    for rows, n_jobs in ((X.tolist(), None), (coo_array(X), None), (X, 2)):
        with parallel_config("threading"):
            model = selector(max_generations=2, feature_cost=0.01, n_jobs=n_jobs).fit(rows, y)
        assert_array_equal(model.support_, expected.support_)
        assert model.n_subsets_ == expected.n_subsets_


def test_groups_and_weights_are_passed_on():
    groups, weights = np.arange(60) % 3, np.arange(60.0)
    model = selector(cv=LeaveOneGroupOut(), max_generations=0).fit(X, y, groups, sample_weight=weights)
    options = {"cv": LeaveOneGroupOut(), "groups": groups, "params": {"sample_weight": weights}}
    assert model.best_score_ == cross_val_score(LinearRegression(), model.transform(X), y, **options).mean()


def test_a_subset_that_scores_nan_loses():
    model = selector(scoring=lambda _, rows, __: np.nan if rows.shape[1] > 2 else rows.shape[1]).fit(X, y)
    assert model.support_.sum() == model.best_score_ == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_features": 0}, "max_features"),
        ({"feature_cost": -1}, "feature_cost"),
        ({"population_size": 1}, "population_size"),
        ({"scoring": lambda *_: np.nan}, "NaN"),
        ({"estimator": DecisionTreeClassifier(max_depth=-1)}, "max_depth"),
    ],
)
def test_a_failed_fit_says_why_and_leaves_no_model(options, message):
    with pytest.raises(ValueError, match=message):
        (model := selector(**options)).fit(X, y > 0)
    with pytest.raises(NotFittedError):
        model.get_support()


def test_the_functions_beside_it_load_no_scikit_learn():
    code = "import sys, fastml.feature_selection, fastml.genetic, fastml.reinforcement; print(*sys.modules)"
    assert not {"sklearn", "gymnasium"} & set(run_python(code).split())
