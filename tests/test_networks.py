import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from clusterings import assert_same_on_one_thread
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network as peer
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from strategies import EPS, assert_within, each_dtype, seeds, sizes, untidy_csr

from fastml import neural_network, reference
from fastml.neural_network import MLPClassifier, MLPRegressor

# Most fits here run a set number of epochs.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
OUTPUTS = {
    "binary": "logistic",
    "multiclass": "softmax",
    "multilabel": "logistic",
    "number": "identity",
    "numbers": "identity",
    "counts": "exp",
}
ACTIVATIONS = ["identity", "logistic", "tanh", "relu"]
each_task = pytest.mark.parametrize("task", OUTPUTS)
each_estimator = pytest.mark.parametrize("task", ["multiclass", "number"])
each_activation = pytest.mark.parametrize("activation", ACTIVATIONS)
each_solver = pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
widths = st.lists(sizes(1, 70), max_size=3).map(tuple)


def sample(task, n=130, d=6, k=3, seed=0, dtype=np.float64):
    """Rows, the target as `fit` takes it, and weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    signal = X @ rng.normal(size=(d, k)) / np.sqrt(d) + rng.normal(scale=0.3, size=(n, k))
    ranks = signal[:, 0].argsort().argsort()
    y = {
        "binary": ranks * 2 // n,
        "multiclass": ranks * k // n,
        "multilabel": (signal > 0).astype(int),
        "number": signal[:, 0].astype(dtype),
        "numbers": signal.astype(dtype),
        "counts": rng.poisson(np.exp(signal[:, 0] / 2)).astype(dtype),
    }[task]
    return X.astype(dtype), y, rng.uniform(0.2, 3, n)


def make(task, module=neural_network, **options):
    options = {"hidden_layer_sizes": (9, 5), "max_iter": 3, "random_state": 0, **options}
    if OUTPUTS[task] in ("logistic", "softmax"):
        return module.MLPClassifier(**options)
    return module.MLPRegressor(loss="poisson" if task == "counts" else "squared_error", **options)


def targets(task, y):
    return np.eye(y.max() + 1)[y] if task == "multiclass" else y.reshape(len(y), -1)


def parameters(model):
    return [*model.coefs_, *model.intercepts_]


def network_of(model):
    coefs, intercepts = ([values.astype(np.float64) for values in part] for part in (model.coefs_, model.intercepts_))
    return reference.Network(coefs, intercepts, model.activation, model.out_activation_)


def outputs(model, X):
    """The last layer's values."""
    found = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    return found.reshape(len(found), -1)[:, -model.n_outputs_ :]


def assert_close(computed, expected, tolerance=1e-9):
    """Relative to the largest entry. The default allows for 1e3 roundings, which training magnifies 1e3 times."""
    largest = max(np.abs(values).max() for values in expected)
    for ours, theirs in zip(computed, expected, strict=True):
        assert_within(ours, theirs, tolerance * largest)


def assert_same_training(ours, theirs, tolerance=1e-9):
    assert_close(parameters(ours), parameters(theirs), tolerance)
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, name) == getattr(theirs, name), name
    for name in ("loss_", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"):
        if getattr(theirs, name, None) is None:
            assert getattr(ours, name, None) is None, name
        else:
            assert_allclose(getattr(ours, name), getattr(theirs, name), tolerance, tolerance, err_msg=name)


def fit_both(task, X, y, weights=None, **options):
    return [make(task, module, **options).fit(X, y, sample_weight=weights) for module in (neural_network, peer)]


def reveal_gradient(task, X, y, weights, **options):
    """A network, and its gradient as shown by one step over all rows at a rate of 1."""
    model = make(task, solver="sgd", momentum=0, batch_size=len(X), max_iter=1, warm_start=True, **options).fit(X, y)
    start = network_of(model)
    model.set_params(learning_rate_init=1.0).fit(X, y, sample_weight=weights)
    pairs = zip([*start.coefs, *start.intercepts], parameters(model), strict=True)
    return start, [before - after for before, after in pairs]


# Against finite differences and the reference


@each_task
@each_activation
def test_the_gradient_against_finite_differences(task, activation):
    X, y, weights = sample(task, 21, 3)
    network, gradient = reveal_gradient(task, X, y, weights, hidden_layer_sizes=(4, 3), activation=activation, alpha=2)
    step = 1e-6
    for values, slopes in zip([*network.coefs, *network.intercepts], gradient, strict=True):
        for at in np.ndindex(values.shape):
            losses = []
            for move in (step, -2 * step):
                values[at] += move
                losses.append(reference.network_loss(network, X, targets(task, y), sample_weight=weights, alpha=2))
            values[at] += step
            assert slopes[at] == pytest.approx((losses[0] - losses[1]) / (2 * step), abs=100 * EPS / step)


@each_task
@each_dtype
@settings(max_examples=15)
@given(
    n=sizes(20, 270),
    d=sizes(1, 40),
    k=sizes(3, 19),
    hidden=widths,
    activation=st.sampled_from(ACTIVATIONS),
    weighted=st.booleans(),
    seed=seeds,
)
def test_gradient_and_output_against_the_reference(task, dtype, n, d, k, hidden, activation, weighted, seed):
    X, y, weights = sample(task, n, d, k, seed, dtype)
    weights, options = weights if weighted else None, {"hidden_layer_sizes": hidden, "activation": activation}
    tolerance = 4 * (n + d + k + sum(hidden)) * np.finfo(dtype).eps  # the terms of all the sums on one path
    network, gradient = reveal_gradient(task, X, y, weights, alpha=0.5, **options)
    expected = reference.network_gradient(network, X, targets(task, y), sample_weight=weights, alpha=0.5)
    assert_close([*gradient, 1], [*expected, 1], tolerance)  # the step is rounded into weights of about 1
    model = make(task, max_iter=1, **options).fit(X, y)
    assert model.out_activation_ == OUTPUTS[task]
    assert {values.dtype for values in [*parameters(model), outputs(model, X)]} == {np.dtype(dtype)}
    assert_close([outputs(model, X), 1], [reference.network_output(network_of(model), X), 1], tolerance)


@each_estimator
@pytest.mark.parametrize("solver", ["adam", "sgd"])
@settings(max_examples=10)
@given(batch=sizes(1, 130), hidden=widths, activation=st.sampled_from(ACTIVATIONS), seed=seeds)
def test_an_epoch_against_the_reference(task, solver, batch, hidden, activation, seed):
    X, y, weights = sample(task, seed=seed)
    options = {"hidden_layer_sizes": hidden, "activation": activation, "batch_size": batch, "solver": solver}
    model = make(task, shuffle=False, warm_start=True, max_iter=1, **options).fit(X, y)
    batches = np.split(np.arange(len(X)), range(batch, len(X), batch))
    expected = reference.train_network(
        network_of(model), X, targets(task, y), batches, sample_weight=weights, solver=solver
    )
    assert_close(parameters(model.fit(X, y, sample_weight=weights)), [*expected.coefs, *expected.intercepts])


# Against scikit-learn


def test_the_defaults_are_scikit_learns():
    assert MLPClassifier().get_params() == peer.MLPClassifier().get_params()
    assert MLPRegressor().get_params() == peer.MLPRegressor().get_params()


@each_task
@each_activation
@each_solver
def test_training_as_scikit_learn(task, activation, solver):
    X, y, weights = sample(task, 430)
    weights = weights if activation in ("tanh", "relu") else None
    ours, theirs = fit_both(task, X, y, weights, activation=activation, solver=solver)
    assert_same_training(ours, theirs)
    for method in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(theirs, method):
            assert_close([getattr(ours, method)(X)], [getattr(theirs, method)(X)])
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-8)


@each_estimator
@pytest.mark.parametrize(
    "options",
    [
        {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3, "alpha": 3.0},
        {"beta_1": 0.0, "alpha": 0.0, "shuffle": False},
        {"batch_size": 1, "max_iter": 1},
        {"hidden_layer_sizes": 7},
        {"hidden_layer_sizes": [3, 1, 2, 17]},
        {"tol": 0.05, "n_iter_no_change": 2, "max_iter": 50},
        {"solver": "sgd", "momentum": 0.0},
        {"solver": "sgd", "momentum": 0.5, "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.1},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.05, "n_iter_no_change": 1, "max_iter": 50},
        {"solver": "sgd", "learning_rate": "adaptive", "early_stopping": True, "n_iter_no_change": 1, "max_iter": 20},
        {"solver": "lbfgs", "alpha": 3.0, "max_iter": 6},
        {"solver": "lbfgs", "tol": 0.1, "max_iter": 50},
        {"solver": "lbfgs", "max_fun": 4, "max_iter": 50},
    ],
    ids=str,
)
def test_options_as_scikit_learn(task, options):
    X, y, _ = sample(task)
    assert_same_training(*fit_both(task, X, y, **{"batch_size": 32, "learning_rate_init": 0.01, **options}))


@each_task
@pytest.mark.parametrize("weighted", [False, True])
def test_early_stopping_as_scikit_learn(task, weighted):
    X, y, weights = sample(task, 203)
    options = {"validation_fraction": 0.25, "n_iter_no_change": 2, "tol": 0.03, "learning_rate_init": 0.02}
    ours, theirs = fit_both(task, X, y, weights if weighted else None, early_stopping=True, max_iter=60, **options)
    assert theirs.n_iter_ < 60
    assert_same_training(ours, theirs)


@each_task
@pytest.mark.parametrize("options", [{}, {"solver": "sgd"}, {"solver": "sgd", "learning_rate": "invscaling"}], ids=str)
def test_partial_fit_as_scikit_learn(task, options):
    X, y, weights = sample(task, 500)
    models = [make(task, module, **options) for module in (neural_network, peer)]
    first = {"classes": np.arange(3 if y.ndim > 1 else y.max() + 1)} if hasattr(models[1], "predict_proba") else {}
    for rows in np.split(np.arange(500), [30, 31, 480]):
        for model in models:
            model.partial_fit(X[rows], y[rows], sample_weight=weights[rows], **({} if rows[0] else first))
        assert_same_training(*models)


@each_estimator
@each_solver
def test_warm_start_as_scikit_learn(task, solver):
    X, y, _ = sample(task, 300)
    models = fit_both(task, X, y, solver=solver, warm_start=True)
    assert_same_training(*(model.fit(X[:250], y[:250]) for model in models))


@each_estimator
def test_a_random_state_object_is_drawn_from_as_by_scikit_learn(task):
    X, y, _ = sample(task, 300)
    models = [make(task, module, random_state=np.random.RandomState(5)) for module in (neural_network, peer)]
    assert_same_training(*(model.fit(X, y).fit(X, y) for model in models))


@each_estimator
@each_solver
def test_float32_follows_float64(task, solver):
    X, y, _ = sample(task, 430, dtype=np.float32)
    single, double = (make(task, solver=solver, activation="tanh").fit(rows, y) for rows in (X, X.astype(np.float64)))
    assert {values.dtype for values in [*parameters(single), outputs(single, X)]} == {np.dtype(np.float32)}
    assert_close(parameters(single), parameters(double), 2 * len(X) * np.finfo(np.float32).eps)


@each_estimator
@pytest.mark.parametrize(
    ("n", "d", "options"),
    [
        (1501, 131, {"hidden_layer_sizes": (257, 129)}),
        (20_011, 5, {"hidden_layer_sizes": (33,), "solver": "sgd", "batch_size": 7001}),
        (20_011, 17, {"hidden_layer_sizes": (33,), "solver": "lbfgs"}),
    ],
)
def test_large_networks_on_any_number_of_threads(task, n, d, options):
    (X, y, weights), options = sample(task, n, d, 11), {"max_iter": 2, **options}
    ours, theirs = fit_both(task, X, y, weights, **options)
    assert_same_training(ours, theirs)
    assert_close([outputs(ours, X)], [outputs(theirs, X)])

    def train():
        model = make(task, **options).fit(X.astype(np.float32), y, sample_weight=weights)
        return [*parameters(model), model.loss_, outputs(model, X.astype(np.float32))]

    assert_same_on_one_thread(train)


@each_solver
def test_running_out_of_iterations_warns(solver):
    with pytest.warns(ConvergenceWarning):
        make("binary", solver=solver).fit(*sample("binary")[:2])


@pytest.mark.filterwarnings("error")
def test_exclusive_or_is_learnt_without_a_warning():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    model = MLPClassifier((8,), "tanh", learning_rate_init=0.05, max_iter=2000, random_state=0).fit(X, y)
    assert list(model.predict(X)) == y


def test_a_batch_larger_than_the_data_is_clipped_with_a_warning():
    X, y, _ = sample("number")
    with pytest.warns(UserWarning, match="batch_size"):
        model = make("number", batch_size=1000).fit(X, y)
    assert_same_training(model, make("number", batch_size=len(X)).fit(X, y))


# Invariance


@each_task
@each_solver
def test_in_one_batch_weights_are_copies_and_zero_is_removal(task, solver, rng):
    X, y, _ = sample(task, 60)
    copies = rng.integers(4, size=60)
    weighted = make(task, solver=solver).fit(X, y, sample_weight=copies)
    repeated = make(task, solver=solver).fit(X.repeat(copies, axis=0), y.repeat(copies, axis=0))
    assert_close([*parameters(weighted), weighted.loss_], [*parameters(repeated), repeated.loss_])


@each_estimator
def test_a_batch_with_no_weight_does_no_harm(task):
    X, y, weights = sample(task)
    weights[10:40] = 0
    model = make(task, batch_size=10, shuffle=False).fit(X, y, sample_weight=weights)
    assert all(np.isfinite(values).all() for values in [*parameters(model), model.loss_curve_])


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_chunks_of_whole_batches_are_one_epoch(solver):
    X, y, _ = sample("number", 120)
    model, whole = (make("number", solver=solver, shuffle=False, batch_size=20, max_iter=1) for _ in range(2))
    for rows in np.split(np.arange(120), [20, 80]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows])))
    assert_close(parameters(model), parameters(whole.fit(X, y)))


@each_task
@each_dtype
def test_one_row_as_in_a_batch(task, dtype):
    X, y, _ = sample(task, 67, 19, dtype=dtype)
    model = make(task, hidden_layer_sizes=(35, 9)).fit(X, y)
    alone = np.vstack([outputs(model, row[None]) for row in X])
    assert_close([alone], [outputs(model, X)], 4 * (19 + 35 + 9) * np.finfo(dtype).eps)
    assert model.predict(X[:1]).shape == y[:1].shape


@each_estimator
@each_solver
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, untidy_csr])
def test_sparse_as_dense(task, solver, form):
    X, y, _ = sample(task, 230, 35)
    X[np.abs(X) < 1] = X[[0, 229]] = X[:, 34] = 0
    stored, dense = (make(task, solver=solver).fit(rows, y) for rows in (form(X), X))
    assert_same_training(stored, dense)
    assert_close([outputs(dense, form(X)), outputs(stored, X)], [outputs(dense, X)] * 2)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: X.astype(">f8"),
        lambda X: pd.DataFrame(X, columns=list("abcdef")),
        lambda X: pl.DataFrame(X, schema=list("abcdef")),
    ],
)
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_any_form_of_input_with_text_labels(task, form):
    (X, y, _), names = sample(task), np.array(["ash", "elm", "橡"])
    model, plain = make(task).fit(form(X), pd.Series(names[y])), make(task).fit(X, y)
    assert_same_training(model, plain)
    assert list(model.predict(form(X))) == list(names[plain.predict(X)])


@each_task
@each_solver
def test_input_is_not_changed(task, solver):
    arrays = X, y, weights = sample(task)
    make(task, solver=solver).fit(X, y, sample_weight=weights).predict(X)
    for used, fresh in zip(arrays, sample(task), strict=True):
        assert_array_equal(used, fresh)


@each_estimator
@pytest.mark.parametrize("rows", [1, 130])
def test_changed_weights_show_in_predictions_and_in_further_training(task, rows):
    X, y, _ = sample(task)
    ours, theirs = fit_both(task, X, y, warm_start=True, activation="tanh")
    before, kept = outputs(ours, X[:rows]), copy.deepcopy(ours)
    for model in (ours, theirs):
        model.coefs_[0][2] *= -3
        model.intercepts_[-1][0] += 1
        model.coefs_[1] = np.asfortranarray(model.coefs_[1] / 2)
    assert_close([outputs(ours, X[:rows])], [outputs(theirs, X[:rows])])
    assert_array_equal(outputs(kept, X[:rows]), before)
    assert_same_training(ours.fit(X, y), theirs.fit(X, y))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@each_activation
@each_dtype
def test_saturated_units_give_probabilities(task, activation, dtype):
    X, y, _ = sample(task, dtype=dtype)
    chances = make(task, activation=activation).fit(X, y).predict_proba(X * dtype(1e12))
    assert chances.min() >= 0
    assert_allclose(chances.sum(axis=1), 1, rtol=8 * np.finfo(dtype).eps)


# Bad input


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@each_dtype
@pytest.mark.parametrize("activation", ["identity", "relu"])
def test_a_fit_that_diverges_is_an_error(dtype, activation):
    X, y, _ = sample("number", dtype=dtype)
    model = make("number", solver="sgd", activation=activation, learning_rate_init=1e4, batch_size=5, max_iter=20)
    with pytest.raises(ValueError, match=r"finite|diverge"):
        model.fit(X * 1000, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@each_estimator
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hidden_layer_sizes", (4, 0)),
        ("activation", "gelu"),
        ("solver", "newton"),
        ("alpha", -1),
        ("batch_size", 0),
        ("learning_rate", "cosine"),
        ("learning_rate_init", 0),
        ("max_iter", 0),
        ("momentum", 1.5),
        ("validation_fraction", 1.0),
        ("beta_1", 1.0),
        ("beta_2", -0.1),
        ("epsilon", 0),
        ("n_iter_no_change", 0),
    ],
)
def test_a_bad_parameter_is_named(task, name, value):
    with pytest.raises(ValueError, match=name):
        make(task, **{name: value}).fit(*sample(task)[:2])


@each_estimator
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_data_is_refused_and_the_model_kept(task, value):
    X, y, weights = sample(task)
    model, bad = make(task).fit(X, y), X.copy()
    before, bad[-1, -1] = outputs(model, X), value
    for call in (model.fit, model.partial_fit, lambda X, y: model.predict(X)):
        with pytest.raises(ValueError, match=r"(?i)nan|inf"):
            call(bad, y)
        with pytest.raises(ValueError, match=r"(?i)0 sample|empty|no rows"):
            call(X[:0], y[:0])
    with pytest.raises(ValueError, match="weight"):
        model.fit(X, y, sample_weight=-weights)
    with pytest.raises(ValueError, match=r"features|columns"):
        model.predict(X[:, 1:])
    assert_array_equal(outputs(model, X), before)


def test_targets_that_the_loss_cannot_take():
    X, y, _ = sample("number")
    with pytest.raises(ValueError, match=r"(?i)negative"):
        make("counts").fit(X, y)
    with pytest.raises(ValueError, match=r"(?i)nan"):
        make("number").fit(X, np.append(y[1:], np.nan))


def test_limits_of_incremental_training():
    X, y, _ = sample("multiclass")
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")
    with pytest.raises(ValueError, match="classes"):
        MLPClassifier().partial_fit(X, y)
    with pytest.raises(ValueError, match="early_stopping"):
        MLPClassifier(early_stopping=True).partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="validation_fraction"):
        MLPRegressor(early_stopping=True).fit(X[:8], y[:8])
    model = make("multiclass", warm_start=True).fit(X, y)
    for call in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match="classes"):
            call(X, y + 1)


@each_estimator
def test_weights_of_the_wrong_shape_are_refused(task):
    X, y, _ = sample(task)
    model = make(task).fit(X, y)
    model.coefs_[1] = model.coefs_[1][:-1]
    with pytest.raises(ValueError, match=r"coefs_|shape|dimension"):
        model.predict(X)
