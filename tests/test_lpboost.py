"""LPBoost. Many votes reach the best soft margin, so objectives are compared, within the duality gap."""

import numpy as np
import pytest
from ensembles import MIXED, NUMBERS, as_reference, assert_close, fit, table_for
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from strategies import assert_within, seeds, sizes
from tables import WEIGHTS

from fastml import reference
from fastml.ensemble import LPBoostClassifier

SOLVER = 1e-6  # HiGHS meets each constraint to 1e-7


def assert_solved(model, table):
    """Check the vote against the primal: its own soft margin is the objective of the dual."""
    X, weights = table.raw(), np.ones(len(table.y)) if table.weights is None else table.weights
    vote = model.estimator_weights_ @ [2 * stump.predict(X) - 1 for stump in model.estimators_]
    assert_close(model.decision_function(X), vote, len(model.estimators_))
    assert model.estimator_weights_.min() > 0
    assert max(stump.get_depth() for stump in model.estimators_) <= 1
    slack = np.average(np.maximum(0, model.margin_ - (2 * table.y - 1) * vote), weights=weights)
    assert_within([model.margin_ - slack / model.nu_, model.estimator_weights_.sum()], [model.objective_, 1], SOLVER)


def assert_matches_reference(table, nu, tol):
    model, expected = (
        fit(LPBoostClassifier(nu=nu, tol=tol), table),
        reference.lpboost(**as_reference(table), nu=nu, tol=tol),
    )
    assert -SOLVER <= model.duality_gap_ <= tol
    assert -model.duality_gap_ - SOLVER <= model.objective_ - expected.objective <= expected.gap + SOLVER
    assert_solved(model, table)
    return model


@pytest.mark.parametrize("nu", [None, 0.2, 0.6, 1.0])
@settings(max_examples=8)
@given(
    columns=st.sampled_from([NUMBERS, MIXED, ["timestamp", "constant", "normal"]]),
    n=sizes(15, 60),
    missing=st.sampled_from([0, 0.2]),
    weights=st.sampled_from(WEIGHTS),
    seed=seeds,
)
def test_the_objective_matches_the_reference(nu, columns, n, missing, weights, seed):
    model = assert_matches_reference(table_for(2, columns, n, missing=missing, weights=weights, seed=seed), nu, 1e-4)
    assert nu is None or abs(model.nu_ - nu) <= SOLVER


def test_many_rows():
    assert_matches_reference(table_for(2, ["ties", "binary"], 20_011), 0.7, 1e-3)


def test_the_default_fixes_the_largest_edge():
    table = table_for(2, n=100, weights="real")
    model, total = fit(LPBoostClassifier(), table), table.weights.sum()
    assert_within(model.objective_ * model.nu_ * total, np.sqrt(total) / 4, SOLVER * total)
    light = fit(LPBoostClassifier(), table._replace(weights=table.weights * 1e-9))
    assert_within(light.objective_ * light.nu_ * 100, np.sqrt(100) / 4, SOLVER * 100)


def test_weights_are_copies():
    table = table_for(2, n=60, weights="zeros")
    objectives = [fit(LPBoostClassifier(tol=1e-5), each).objective_ for each in (table, table.copies())]
    assert_within(*objectives, 1e-5 + SOLVER)


@pytest.mark.parametrize(("y", "margin"), [([0, 0, 1], 1), ([0, 1, 0], 1 / 3)])
def test_hard_margins_of_three_rows(y, margin):
    X = [[0], [1], [2]]
    model = LPBoostClassifier(nu=0.1).fit(X, y)
    assert_within([model.margin_, model.objective_], [margin] * 2, SOLVER)
    assert_within(model.decision_function(X), margin * (2 * np.array(y) - 1), SOLVER)
    assert not hasattr(model, "predict_proba")


def test_too_few_rounds_warn_and_report_a_true_gap():
    table = table_for(2, n=150)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = fit(LPBoostClassifier(nu=0.5, max_iter=2), table)
    assert model.n_iter_ == 2
    assert model.objective_ + model.duality_gap_ >= fit(LPBoostClassifier(nu=0.5), table).objective_ - SOLVER
    assert_solved(model, table)


def test_more_classes_are_one_against_the_rest():
    X, y, _, _ = table = table_for(3, n=80)
    model = fit(LPBoostClassifier(tol=1e-5), table)
    alone = [LPBoostClassifier(tol=1e-5).fit(X, y == label).objective_ for label in range(3)]
    assert_within(model.objective_, alone, 1e-5 + SOLVER)
    assert {np.shape(getattr(model, name)) for name in ("margin_", "nu_", "duality_gap_", "n_iter_")} == {(3,)}
    weights = model.estimator_weights_[:, None] * np.eye(3)[model.estimator_classes_]
    assert_within(weights.sum(axis=0), np.ones(3), SOLVER)
    votes = np.transpose([2 * stump.predict(X) - 1 for stump in model.estimators_]) @ weights
    assert_close(model.decision_function(X), votes, len(weights))
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
