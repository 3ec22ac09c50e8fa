"""Gradient boosting on binned columns, against the reference and scikit-learn."""

import numpy as np
import pytest
from ensembles import (
    BINNED_LIMITS,
    BINNED_LOSSES,
    BY_QUANTILE,
    FIXED_POINT,
    FLOAT32,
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
from strategies import seeds, sizes
from tables import Table

from fastml import ensemble, reference
from fastml._kernels.ensembles import binned
from fastml.ensemble import HistGradientBoostingRegressor

each_loss = pytest.mark.parametrize(("loss", "n_classes"), BINNED_LOSSES)


def with_defaults(params):
    quantile = {"quantile": 0.75} if params.get("loss") == "quantile" else {}
    return {"max_iter": 3, "max_leaf_nodes": 5, "learning_rate": 0.3} | quantile | params


def assert_matches_reference(table, n_classes, **params):
    params, queries = with_defaults(params), table.queries()
    model = fit(kind_of(ensemble, "HistGradientBoosting", n_classes)(early_stopping=False, **params), table)
    expected = reference.boosting_scores(reference.binned_boosting(**as_reference(table), **params), queries)
    assert_close(outputs(model, table.raw(queries)), expected, 0, params["max_iter"], FIXED_POINT)


def both(table, n_classes, fit_arguments=None, **params):
    params = with_defaults({"max_bins": 50} | params)
    kinds = (kind_of(module, "HistGradientBoosting", n_classes) for module in (ensemble, peer))
    models = [fit(kind(**params), table, **fit_arguments or {}) for kind in kinds]
    assert_close(*(outputs(model, table.X) for model in models), 0, models[1].n_iter_, FLOAT32)
    return models


@each_loss
@settings(max_examples=12)
@given(
    columns=st.sampled_from([NUMBERS, MIXED, ["timestamp", "constant", "binary"]]),
    n=sizes(100, 400),
    missing=st.sampled_from([0, 0.03, 0.3]),
    max_bins=st.sampled_from([5, 32, 255]),
    seed=seeds,
)
def test_each_loss_matches_the_reference(loss, n_classes, columns, n, missing, max_bins, seed):
    table = table_for(n_classes, columns, n, loss, missing=missing, weights="real", seed=seed)
    assert_matches_reference(table, n_classes, loss=loss, max_bins=max_bins)


@pytest.mark.parametrize("limits", BINNED_LIMITS, ids=str)
@settings(max_examples=8)
@given(n=sizes(2, 300), weights=st.sampled_from([None, "zeros", "real"]), seed=seeds)
def test_each_limit_matches_the_reference(limits, n, weights, seed):
    assert_matches_reference(table_for(None, NUMBERS[:3], n, missing=0.1, weights=weights, seed=seed), None, **limits)


@pytest.mark.parametrize(
    ("loss", "n_classes", "columns", "n", "options"),
    [
        ("log_loss", 2, NUMBERS, 70_001, {}),
        ("log_loss", 3, MIXED, 20_011, {"missing": 0.1, "weights": "zeros"}),
        ("squared_error", None, NUMBERS * 5 + ["binary"], 30_011, {}),
        ("squared_error", None, NUMBERS * 30, 2003, {"missing": 0.1, "weights": "real"}),
        ("poisson", None, MIXED, 20_011, {"whole": True}),
    ],
)
def test_long_and_wide_tables(loss, n_classes, columns, n, options):
    table = table_for(n_classes, columns, n, loss, **options)
    assert_matches_reference(table, n_classes, loss=loss, max_iter=2, max_leaf_nodes=15)


def test_tiny_weights_still_split():
    table = table_for(2, weights="real")
    assert_matches_reference(table._replace(weights=table.weights * 1e-9), 2, loss="log_loss")


def test_only_the_most_frequent_categories_keep_a_bin(rng):
    codes = rng.permutation(np.repeat(rng.permutation(300), np.arange(300) // 45 * 4 + 1))  # 255 have more than a row
    y = rng.normal(size=300)[codes] + rng.normal(size=len(codes))
    assert_matches_reference(Table(codes[:, None].astype(float), y, None, [0]), None)


@each_loss
def test_each_loss_is_scikit_learns(loss, n_classes):
    X, *_ = table = untied_table(n_classes, 403, loss, None if loss in BY_QUANTILE else "real", missing=0.1)
    models = both(table, n_classes, loss=loss)
    for name in ["predict", *["predict_proba", "decision_function"] * bool(n_classes)]:
        assert_close(*(getattr(model, name)(X) for model in models), 0, 3, FLOAT32)
        assert_close(*(list(getattr(model, f"staged_{name}")(X)) for model in models), 0, 3, FLOAT32)
    assert len({(model.n_iter_, model.n_trees_per_iteration_, model.do_early_stopping_) for model in models}) == 1


@pytest.mark.parametrize(
    "params", [*BINNED_LIMITS, {"interaction_cst": "no_interactions"}, {"interaction_cst": "pairwise"}], ids=str
)
def test_each_limit_is_scikit_learns(params):
    both(untied_table(None), None, **params)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 3}], ids=str)
def test_class_weights_are_scikit_learns(class_weight):
    table = untied_table(3, weights=None)
    both(table._replace(y=table.y // 2), 2, class_weight=class_weight)


@pytest.mark.parametrize("marked", [[0, 1], [True, True, False]], ids=str)
def test_columns_marked_as_categories_are_scikit_learns(marked):
    table = table_for(None, ["many", "eight", "normal"], 400, missing=0.2, weights="real")
    models = both(table._replace(categorical=[]), None, categorical_features=marked)
    assert_array_equal(*(model.is_categorical_ for model in models))


@pytest.mark.parametrize(("n_classes", "scoring"), [(None, "loss"), (2, "loss"), (3, "loss"), (None, "r2"), (2, None)])
def test_early_stopping_on_given_rows_is_scikit_learns(n_classes, scoring):
    X, y, weights, _ = untied_table(n_classes, 600)
    held_out = {"X_val": X[400:], "y_val": y[400:], "sample_weight_val": weights[400:]}
    params = {"early_stopping": True, "scoring": scoring, "n_iter_no_change": 2, "tol": 0.01, "max_iter": 40}
    model, expected = both(Table(X[:400], y[:400], weights[:400], []), n_classes, held_out, **params)
    assert model.n_iter_ == expected.n_iter_ < 40
    assert_close(model.validation_score_, expected.validation_score_, 0, model.n_iter_, FLOAT32)
    assert_close(model.train_score_, expected.train_score_, 0, model.n_iter_, FLOAT32)


@pytest.mark.parametrize(("n", "stops"), [(10_000, False), (10_001, True)])
def test_it_stops_early_by_default_on_many_rows(n, stops, rng):
    model = HistGradientBoostingRegressor(max_iter=30, n_iter_no_change=2, random_state=0)
    model.fit(rng.normal(size=(n, 2)), rng.normal(size=n))
    assert model.do_early_stopping_ == (model.n_iter_ < 30) == stops
    assert len(model.validation_score_) == stops * (model.n_iter_ + 1)


def test_max_features_hides_columns_from_each_split(rng):
    X, used = rng.normal(size=(200, 4)), set()
    for seed in range(40):
        model = HistGradientBoostingRegressor(max_iter=1, max_depth=1, max_features=0.5, random_state=seed)
        low, *highs = model.fit(X, X @ [27, 9, 3, 0]).predict(np.vstack([np.zeros(4), np.eye(4)]) * 20 - 10)
        used |= set(np.flatnonzero(highs != low))
    assert {0, 1} < used


def test_predictions_are_monotonic(rng):
    model = fit(HistGradientBoostingRegressor(max_iter=20, monotonic_cst=[1, -1, 0]), untied_table(None))
    X = rng.normal(size=(2000, 3))
    rises = model.predict(X + rng.random((2000, 3)) * [1, -1, 0]) - model.predict(X)
    assert rises.min() >= -FIXED_POINT
    assert rises.max() > 0


def test_a_split_on_missingness_alone():
    X, y = [[5], [np.nan], [5], [np.nan]], [2, 8, 2, 8]
    model = HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1).fit(X, y)
    assert_close(model.predict([*X, [1e300]]), [*y, 2], 0, 1, FIXED_POINT)


@pytest.mark.parametrize(
    ("loss", "y"), [("poisson", [1, -1]), ("poisson", [0, 0]), ("gamma", [1, 0]), ("quantile", [0, 1])]
)
def test_a_loss_that_lacks_what_it_needs(loss, y):
    with pytest.raises((ValueError, TypeError), match=f"(?i){loss}"):
        HistGradientBoostingRegressor(loss=loss).fit([[0], [1]], y)


@pytest.mark.parametrize(("n", "n_columns"), [(500, 150), (40_003, 40)])
def test_a_wide_table_of_mostly_one_value(n, n_columns, rng):
    X = 3.0 + rng.integers(-4, 5, (n, n_columns)) * (rng.random((n, n_columns)) < 0.1)
    y = X[:, 0] - X[:, -1] + X[:, 35] * X[:, 20] + rng.normal(size=n)
    model = HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=6, early_stopping=False).fit(X, y)
    expected = reference.boosting_scores(reference.binned_boosting(X, y, max_iter=2, max_leaf_nodes=6), X)
    assert_close(model.predict(X), expected, 0, 2, FIXED_POINT)


@pytest.mark.parametrize("max_leaf_nodes", [60, None])
def test_room_for_few_histograms_changes_nothing(max_leaf_nodes, monkeypatch):
    table = table_for(None, NUMBERS, 9001)
    model = HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=max_leaf_nodes)
    expected = fit(model, table).predict(table.X)
    monkeypatch.setattr(binned, "KEPT_BYTES", 0)
    assert_array_equal(fit(model, table).predict(table.X), expected)


def test_a_rare_class_takes_no_wild_step():
    X, y = np.arange(20_000.0)[:, None] // 80 == 7, np.arange(20_000) // 80 == 7
    first, second = (
        ensemble.HistGradientBoostingClassifier(max_iter=n, early_stopping=False)
        .fit(X, y)
        .decision_function(X[560:561])
        for n in (1, 2)
    )
    assert first == pytest.approx(np.log(80 / 19_920) + 10)  # Newton's step is 25
    assert 0 < second - first < 1
