"""scikit-learn's voting, stacking, searches and inspection, over our estimators."""

import numpy as np
import pandas as pd
import pytest
from ensembles import MIXED, assert_close, small_ensembles, table_for
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict

CLASSIFIERS = small_ensembles("(AdaBoost|RandomForest|HistGradientBoosting)Classifier")
REGRESSORS = small_ensembles("(RandomForest|GradientBoosting)Regressor")
each_regressor = pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)


def raw_frame(n_classes):
    table = table_for(n_classes, MIXED, 200, missing=0.1)
    return pd.DataFrame(table.raw(), columns=list("abcde")).infer_objects(), table.y


def named(models):
    return [(type(model).__name__, model) for model in models]


def test_majority_voting():
    X, y = raw_frame(2)
    votes = sum(clone(model).fit(X, y).predict(X) for model in CLASSIFIERS)
    names = np.array(["ash", "elm"])
    assert_array_equal(VotingClassifier(named(CLASSIFIERS)).fit(X, names[y]).predict(X), names[votes // 2])


@pytest.mark.parametrize(
    ("voting", "n_classes", "method"),
    [
        (VotingClassifier(named(CLASSIFIERS), voting="soft", weights=[1, 2, 4]), 3, "predict_proba"),
        (VotingRegressor(named(REGRESSORS), weights=[1, 2, 4]), None, "predict"),
    ],
    ids=["classes", "numbers"],
)
def test_weighted_averaging(voting, n_classes, method):
    X, y = raw_frame(n_classes)
    answers = [getattr(clone(model).fit(X, y), method)(X) for _, model in voting.estimators]
    assert_close(getattr(voting.fit(X, y), method)(X), np.average(answers, axis=0, weights=[1, 2, 4]), 3)


@pytest.mark.parametrize(
    ("stack", "n_classes", "method"),
    [
        (StackingClassifier(named(CLASSIFIERS), LogisticRegression(), cv=3), 3, "predict_proba"),
        (StackingRegressor(named(REGRESSORS), LinearRegression(), cv=3), None, "predict"),
    ],
    ids=["classes", "numbers"],
)
def test_stacking(stack, n_classes, method):
    X, y = raw_frame(n_classes)
    held_out = np.column_stack([cross_val_predict(model, X, y, cv=3, method=method) for _, model in stack.estimators])
    assert_close(stack.fit(X, y).final_estimator_.coef_, clone(stack.final_estimator).fit(held_out, y).coef_, 200)
    answers = np.column_stack([getattr(clone(model).fit(X, y), method)(X) for _, model in stack.estimators])
    assert_array_equal(stack.transform(X), answers)


def test_grid_search_in_two_processes():
    X, y = raw_frame(3)
    voting, grid = VotingClassifier(named(CLASSIFIERS), voting="soft"), {"RandomForestClassifier__max_depth": [1, 4]}
    shared, alone = (
        GridSearchCV(voting, grid, scoring="neg_log_loss", cv=2, n_jobs=n_jobs, error_score="raise")
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for n_jobs in (2, 1)
    )
    assert_array_equal(shared, alone)
    assert shared[0] != shared[1]


@each_regressor
def test_partial_dependence(model):
    X, y = raw_frame(None)
    model, grid = clone(model).fit(X, y), [-1.0, 0.0, 1.0]
    found = partial_dependence(model, X, ["a"], custom_values={"a": grid})["average"][0]
    assert_close(found, [model.predict(X.assign(a=value)).mean() for value in grid], 200)


@each_regressor
def test_permutation_importance_finds_the_column_that_matters(model):
    X, _ = raw_frame(None)
    y = X.c == "c000001"
    importances = permutation_importance(clone(model).fit(X, y), X, y, n_repeats=2, random_state=0).importances_mean
    assert X.columns[importances.argmax()] == "c"
