"""`to_shap` gives `shap.TreeExplainer` a model whose values add up to ours."""

import numpy as np
import pandas as pd
import pytest
from ensembles import assert_close, fit, outputs, small_ensembles, table_for
from sklearn import tree as peer
from sklearn.base import clone, is_classifier

from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

shap = pytest.importorskip("shap")

MODELS = [DecisionTreeClassifier(), DecisionTreeRegressor(), *small_ensembles("Forest|ExtraTrees|GradientBoosting")]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def assert_adds_up(model, X):
    explainer, expected = shap.TreeExplainer(model.to_shap()), outputs(model, X)
    totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    assert_close(totals, expected, 200, 4)


@each_model
@pytest.mark.parametrize(("n_classes", "missing"), [(2, 0), (3, 0.2)])
def test_values_add_up_to_the_prediction(model, n_classes, missing):
    columns = ["normal", "ties", "timestamp"]  # float32 cannot tell the timestamps apart
    table = table_for(n_classes if is_classifier(model) else None, columns, 200, missing=missing, weights="real")
    assert_adds_up(fit(clone(model), table), table.queries())


def test_values_are_those_of_scikit_learns_tree():
    table = table_for(None, ["ties", "hundreds", "binary"], weights="real")
    ours, theirs = (fit(kind(max_depth=3), table) for kind in (DecisionTreeRegressor, peer.DecisionTreeRegressor))
    assert_close(*(shap.TreeExplainer(model).shap_values(table.X) for model in (ours.to_shap(), theirs)), 300)


@each_model
@pytest.mark.parametrize("column", [["ash", "elm"] * 30, pd.date_range("2020", periods=60)], ids=["text", "dates"])
def test_a_column_that_is_not_numbers_is_named(model, column):
    model = clone(model).fit(pd.DataFrame({"age": np.arange(60), "planted": column}), np.arange(60) % 2)
    with pytest.raises(ValueError, match="planted"):
        model.to_shap()
