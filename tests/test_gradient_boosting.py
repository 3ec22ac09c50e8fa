"""Gradient boosting on exact trees, against the reference and scikit-learn."""

import numpy as np
import pytest
from ensembles import (
    BY_QUANTILE,
    EXACT_LOSSES,
    MIXED,
    NUMBERS,
    as_reference,
    assert_close,
    fit,
    kind_of,
    outputs,
    table_for,
    untied_table,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import ensemble as peer
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from strategies import T, assert_within, seeds, sizes
from tables import WEIGHTS, Table, assert_same_shape

from fastml import ensemble, reference
from fastml.ensemble import GradientBoostingRegressor

each_loss = pytest.mark.parametrize(("loss", "n_classes"), EXACT_LOSSES)
GROWTH = {"max_depth": st.integers(1, 4), "min_samples_leaf": st.integers(1, 8), "max_leaf_nodes": st.integers(2, 6)}


def assert_matches_reference(table, n_classes, **params):
    params = {"n_estimators": 3, "learning_rate": 0.3} | params
    model = fit(kind_of(ensemble, "GradientBoosting", n_classes)(**params), table)
    expected = reference.gradient_boosting(**as_reference(table), **params)
    queries, n = table.queries(), len(table.y)
    for member, tree in zip(model.estimators_[0], expected.rounds[0], strict=True):
        assert_same_shape(member.tree_, tree)
    assert_close(outputs(model, table.raw(queries)), reference.boosting_scores(expected, queries), n, 3)
    assert_close(model.train_score_, expected.losses, n, 3)


def both(table, n_classes, **params):
    params = {"n_estimators": 5, "max_depth": 2, "min_samples_leaf": 30, "learning_rate": 0.3} | params
    kinds = (kind_of(module, "GradientBoosting", n_classes) for module in (ensemble, peer))
    return [fit(kind(random_state=0, **params), table) for kind in kinds]


@each_loss
@settings(max_examples=12)
@given(
    columns=st.sampled_from([NUMBERS, MIXED, ["timestamp", "constant", "binary"]]),
    n=sizes(40, 130),
    options=st.fixed_dictionaries({"missing": st.sampled_from([0, 0.2]), "weights": st.sampled_from(WEIGHTS)}),
    growth=st.fixed_dictionaries({}, optional=GROWTH),
    seed=seeds,
)
def test_each_loss_matches_the_reference(loss, n_classes, columns, n, options, growth, seed):
    assert_matches_reference(table_for(n_classes, columns, n, seed=seed, **options), n_classes, loss=loss, **growth)


@pytest.mark.parametrize(
    ("loss", "n_classes", "columns", "n", "options"),
    [
        ("log_loss", 2, ["normal", "hundreds"], 70_001, {}),
        ("log_loss", 3, NUMBERS, 20_011, {"weights": "zeros"}),
        ("squared_error", None, MIXED, 30_011, {"missing": 0.1}),
        ("huber", None, NUMBERS, 20_011, {"weights": "real"}),
    ],
)
def test_many_rows(loss, n_classes, columns, n, options):
    assert_matches_reference(table_for(n_classes, columns, n, **options), n_classes, loss=loss, n_estimators=2)


@each_loss
def test_each_loss_is_scikit_learns(loss, n_classes):
    X, *_ = table = untied_table(n_classes, weights=None if loss in BY_QUANTILE else "real")
    model, expected = both(table, n_classes, loss=loss)
    for name in ["predict", *["predict_proba", "decision_function"] * bool(n_classes)]:
        assert_close(getattr(model, name)(X), getattr(expected, name)(X), 400, 5)
        assert_close(*(list(getattr(each, f"staged_{name}")(X)) for each in (model, expected)), 400, 5)
    assert_close(model.train_score_, expected.train_score_, 400, 5)
    assert_close(model.feature_importances_, expected.feature_importances_, 400, 8 * 5)
    assert_array_equal(model.apply(X), expected.apply(X))
    assert model.estimators_.shape == expected.estimators_.shape
    assert_close(model.estimators_[-1, -1].predict(X), expected.estimators_[-1, -1].predict(X), 400, 5)


@pytest.mark.parametrize(
    ("init", "n_classes"),
    [("zero", None), ("zero", 3), (LinearRegression(), None), (GaussianNB(), 2), (GaussianNB(), 3)],
)
def test_init_is_scikit_learns(init, n_classes):
    table = untied_table(n_classes)
    table = table._replace(X=table.X.astype(np.float32))  # as scikit-learn hands it to `init`
    assert_close(*(outputs(model, table.X) for model in both(table, n_classes, init=init)), 400, 5)


def test_a_monitor_sees_each_round_and_can_stop():
    table, seen = table_for(None), []
    model = fit(GradientBoostingRegressor(), table, monitor=lambda i, *_: seen.append(i) or i == 2)
    assert seen == [0, 1, 2]
    assert model.n_estimators_ == len(model.estimators_) == len(model.train_score_) == 3
    assert_array_equal(model.predict(table.X), fit(GradientBoostingRegressor(n_estimators=3), table).predict(table.X))


def test_a_subsample_grows_the_tree_and_the_rest_score_it():
    table = table_for(None, n=400)
    model = fit(GradientBoostingRegressor(n_estimators=10, subsample=0.25, random_state=0), table)
    assert {member.tree_.n_node_samples[0] for member in model.estimators_[:, 0]} == {100}
    overall = [np.mean((predicted - table.y) ** 2) for predicted in model.staged_predict(table.X)]
    assert_close(0.25 * model.train_score_ + 0.75 * model.oob_scores_, overall, 400)
    assert_close(model.oob_improvement_[1:], -np.diff(model.oob_scores_), 400)
    assert model.oob_score_ == model.oob_scores_[-1]


def test_it_stops_early_on_noise_and_not_on_signal(rng):
    X, model = rng.normal(size=(400, 3)), GradientBoostingRegressor(n_estimators=25, n_iter_no_change=2, random_state=0)
    assert fit(model, Table(X, X[:, 0], None, [])).n_estimators_ == 25
    assert model.estimators_[0, 0].tree_.n_node_samples[0] == 360
    assert fit(model, Table(X, rng.normal(size=400), None, [])).n_estimators_ == len(model.estimators_) < 25


@pytest.mark.parametrize(("offset", "unit"), [(T, 1), (0, 1e-9)])
def test_the_offset_and_unit_of_the_target(offset, unit):
    X, y = np.arange(4)[:, None], offset + unit * np.array([0, 0, 1, 1])
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1).fit(X, y)
    assert_within(model.predict(X), y, 4 * np.spacing(y.max()))


def test_the_exponential_loss_needs_two_classes():
    with pytest.raises(ValueError, match="exponential"):
        fit(ensemble.GradientBoostingClassifier(loss="exponential"), table_for(3))
