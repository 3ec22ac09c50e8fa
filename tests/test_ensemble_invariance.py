"""What holds for every ensemble, whatever its algorithm."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from ensembles import FIXED_POINT, MIXED, NUMBERS, assert_close, fit, outputs, small_ensembles, table_for
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from strategies import T

import fastml

BAD_VALUES = {
    "n_estimators": [0, 1.5],
    "max_iter": [0, 1.5],
    "learning_rate": [-1, np.nan],
    "estimator": ["tree"],
    "loss": ["hinge"],
    "criterion": ["mse"],
    "max_depth": [0],
    "max_leaf_nodes": [1],
    "min_samples_leaf": [0],
    "max_features": [0, "auto"],
    "max_samples": [0, -0.5],
    "subsample": [0, 1.5],
    "alpha": [0, 1],
    "init": ["mean"],
    "validation_fraction": [0, 1.5],
    "n_iter_no_change": [0],
    "max_bins": [1, 256],
    "l2_regularization": [-1],
    "monotonic_cst": [[1], [2, 0, 0, 0]],
    "interaction_cst": ["all", [[9]]],
    "categorical_features": [[9]],
    "class_weight": ["even"],
    "nu": [0, 1.5],
    "tol": [-1],
    "n_jobs": [0, 1.5],
}
SAMPLING = [
    *small_ensembles("^GradientBoostingRegressor", subsample=0.5, max_features=2),
    *small_ensembles("HistGradientBoostingClassifier", early_stopping=True, max_features=0.5),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


each_model = each(small_ensembles() + SAMPLING)


def table_of(model, columns=NUMBERS, n=150, **options):
    return table_for(3 if is_classifier(model) else None, columns, n, **options)


def refit(model, table, queries=None):
    """Return the outputs of a fresh copy, by default on its training rows."""
    return outputs(fit(clone(model), table), table.raw(queries))


@each_model
def test_only_the_order_of_a_column_matters(model):
    table = table_of(model, ["ties", "binary", "hundreds"])
    for X in (table.X + 2.0**31, table.X * 2.0**-900, table.X * 2.0**900):
        if "ExtraTrees" not in str(model) or X.min() < T:  # a shift rounds a random threshold
            assert_array_equal(refit(model, table._replace(X=X)), refit(model, table))


@each_model
def test_a_weight_of_zero_is_removal(model):
    X, y, weights, _ = table = table_of(model, missing=0.1, weights="zeros")
    kept = table._replace(X=X[weights > 0], y=y[weights > 0], weights=weights[weights > 0])
    assert_close(refit(model, table, X), refit(model, kept, X), 150, 4)


@each(
    [
        *small_ensembles("AdaBoostClassifier|^GradientBoosting|ExtraTrees|Subspace"),
        *small_ensembles("^GradientBoostingRegressor", loss="huber"),
        *small_ensembles("Hist", min_samples_leaf=1, max_leaf_nodes=4, max_bins=16),
        *small_ensembles("HistGradientBoostingRegressor", min_samples_leaf=1, max_depth=1, loss="absolute_error"),
    ]
)
def test_weights_are_copies(model):
    table = table_of(model, weights="integer")
    assert_close(refit(model, table, table.X), refit(model, table.copies(), table.X), 0, 4, FIXED_POINT)


@each(small_ensembles("^(?!LPBoost)") + SAMPLING + small_ensembles("LPBoost", tol=0.3))
def test_one_thread_is_as_many(model):
    table = table_of(model, n=3001 if "LPBoost" in str(model) else 20_011, missing=0.1)
    expected = refit(model, table)
    with fastml.thread_limit(1):
        assert_array_equal(refit(model, table), expected)


@each(small_ensembles("Forest|ExtraTrees|Bagging|Subspace|AdaBoostRegressor") + SAMPLING)
def test_another_seed_gives_another_model(model):
    table = table_of(model)
    first, second = (refit(clone(model).set_params(random_state=seed), table, table.X + 0.3) for seed in (0, 1))
    assert not np.array_equal(first, second)


@each_model
@pytest.mark.parametrize("columns", [NUMBERS, MIXED], ids=["numbers", "mixed"])
def test_one_row_is_as_in_a_batch_and_after_a_pickle(model, columns):
    table = table_of(model, columns, missing=0.1)
    model, rows = fit(clone(model), table), table.raw(table.queries())
    expected = outputs(model, rows)
    assert_array_equal([outputs(model, row[None])[0] for row in rows[-30:]], expected[-30:])
    assert_array_equal(outputs(model, np.tile(rows, (100, 1))), np.concatenate([expected] * 100))
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), rows), expected)


@each_model
def test_frames_of_text_categories_and_missing_values(model):
    table = table_of(model, MIXED, missing=0.1)
    cells, expected = dict(zip("abcde", table.raw().T.tolist(), strict=True)), refit(model, table)
    frames = [pd.DataFrame(cells).astype({"c": "category"}), pl.DataFrame(cells).cast({"d": pl.Categorical})]
    for frame in frames:
        fitted = clone(model).fit(frame, table.y)
        assert_array_equal(outputs(fitted, frame), expected)
        with pytest.raises(ValueError, match=r"names|columns"):
            fitted.predict(frame[list("edcba")])


@each_model
@pytest.mark.parametrize("form", [sp.csr_array, np.asfortranarray, np.float32], ids=["csr", "fortran", "float32"])
def test_any_form_of_the_same_numbers(model, form):
    X, y, _, _ = table = table_of(model, ["ties", "binary", "hundreds"])
    X.flags.writeable = y.flags.writeable = False
    assert_array_equal(outputs(clone(model).fit(form(X), y), form(X)), refit(model, table))


@each(small_ensembles("Forest|ExtraTrees|Bagging|Subspace|GradientBoosting") + SAMPLING)
def test_a_warm_start_equals_one_fit(model):
    table, size = table_of(model), "max_iter" if hasattr(model, "max_iter") else "n_estimators"
    warm = fit(clone(model).set_params(warm_start=True, **{size: 2}), table)
    fit(warm.set_params(**{size: getattr(model, size)}), table)
    assert_close(outputs(warm, table.X), refit(model, table), 150, 4)
    with pytest.raises(ValueError, match=size):
        fit(warm.set_params(**{size: 1}), table)


@each(small_ensembles("Classifier"))
def test_one_class(model):
    X, y = np.arange(30.0).reshape(-1, 2), ["ash"] * 15
    if type(model).__name__.startswith(("GradientBoosting", "LPBoost")):
        with pytest.raises(ValueError, match="class"):
            clone(model).fit(X, y)
    else:
        assert_array_equal(clone(model).fit(X, y).predict(X), y)


@each(small_ensembles())
def test_bad_parameters_are_named_and_leave_no_model(model):
    table = table_of(model)
    for parameter in sorted(BAD_VALUES.keys() & model.get_params().keys()):
        for value in BAD_VALUES[parameter]:
            bad = clone(model).set_params(**{parameter: value})
            with pytest.raises((ValueError, TypeError), match=parameter):
                fit(bad, table)
            with pytest.raises(NotFittedError):
                bad.predict(table.X)


@each(small_ensembles())
def test_a_failed_fit_leaves_the_old_model_or_none(model):
    table = table_of(model)
    model = fit(clone(model), table)
    expected = outputs(model, table.X)
    with pytest.raises(ValueError, match="weight"):
        fit(model, table._replace(X=table.X[:, :2], weights=np.full(150, np.nan)))
    if hasattr(model, "n_features_in_"):
        assert_array_equal(outputs(model, table.X), expected)
    else:
        with pytest.raises(NotFittedError):
            model.predict(table.X)


@each(small_ensembles("Classifier"))
def test_a_progress_bar_only_when_asked(model, capsys):
    for verbose in (False, True):
        fit(clone(model).set_params(verbose=verbose), table_of(model))
        assert any(capsys.readouterr()) == verbose
