"""The references for naive Bayes, networks and scores, against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, naive_bayes
from sklearn.neural_network import MLPClassifier, MLPRegressor

from fastml import reference

N = 60
ROUNDING = {"rtol": 1e-11, "atol": 1e-12}  # sums of N terms, through a few more steps


@pytest.fixture(params=["plain", "weighted"])
def weights(request):
    return None if request.param == "plain" else np.random.default_rng(1).uniform(0.2, 3, N)


@pytest.fixture
def y(rng):
    return rng.permutation(N) % 3


def test_gaussian_bayes(rng, y, weights):
    X = rng.normal(size=(N, 4)) + y[:, None]
    peer = naive_bayes.GaussianNB(var_smoothing=0).fit(X, y, weights)
    options = {"sample_weight": weights, "var_smoothing": 0}
    assert_allclose(reference.class_moments(X, y, **options), [peer.theta_, peer.var_], **ROUNDING)
    joint = reference.gaussian_nb(X, y, X, **options)
    assert_allclose(joint, peer.predict_joint_log_proba(X), **ROUNDING)
    assert_allclose(reference.log_posterior(joint), peer.predict_log_proba(X), **ROUNDING)


def test_each_column_is_smoothed_as_if_it_were_alone(rng, y):
    X = rng.normal(size=(N, 3)) * [1e-6, 1, 1e6]
    alone = [naive_bayes.GaussianNB(var_smoothing=0.1).fit(X[:, [j]], y).var_ for j in range(3)]
    assert_allclose(reference.class_moments(X, y, var_smoothing=0.1)[1], np.hstack(alone), rtol=1e-12)


@pytest.mark.parametrize("name", ["Multinomial", "Bernoulli", "Categorical"])
def test_bayes_on_counts(rng, y, weights, name):
    X = rng.integers(4, size=(N, 5))
    peer = getattr(naive_bayes, f"{name}NB")(alpha=0.3).fit(X, y, weights)
    joint = getattr(reference, f"{name.lower()}_nb")(X, y, X, sample_weight=weights, alpha=0.3)
    assert_allclose(joint, peer.predict_joint_log_proba(X), **ROUNDING)


def test_mixed_bayes_is_a_product_of_models_of_each_columns_present_values(rng, y, weights):
    X = np.column_stack([rng.normal(size=N), rng.integers(3, size=N)])
    X[rng.random(X.shape) < 0.2] = np.nan
    shares = np.ones(N) if weights is None else weights
    expected = np.tile(np.log(np.bincount(y, shares) / shares.sum()), (N, 1))
    peers = [naive_bayes.GaussianNB(var_smoothing=0, priors=[1 / 3] * 3), naive_bayes.CategoricalNB(fit_prior=False)]
    for column, peer in zip(X.T, peers, strict=True):
        rows = ~np.isnan(column)
        peer.fit(column[rows, None], y[rows], shares[rows])
        expected[rows] += peer.predict_joint_log_proba(column[rows, None]) + np.log(3)
    joint = reference.mixed_nb(X, y, X, [False, True], sample_weight=weights, var_smoothing=0)
    assert_allclose(joint, expected, **ROUNDING)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("output", ["softmax", "logistic", "identity", "exp"])
@pytest.mark.parametrize(
    ("activation", "options"),
    [
        ("relu", {"solver": "adam"}),
        ("identity", {"solver": "adam", "beta_1": 0.5, "beta_2": 0.8, "epsilon": 0.01}),
        ("tanh", {"solver": "sgd"}),
        ("logistic", {"solver": "sgd", "momentum": 0.5, "nesterovs_momentum": False}),
    ],
)
def test_networks(rng, y, weights, output, activation, options):
    X, options = rng.normal(size=(N, 4)), {"alpha": 0.1, "learning_rate_init": 0.01, **options}
    shape = {"hidden_layer_sizes": (5, 3), "activation": activation, "shuffle": False, "warm_start": True}
    if output in ("softmax", "logistic"):
        peer, Y = MLPClassifier(), np.eye(3)[y] if output == "softmax" else rng.integers(2, size=(N, 3))
    else:
        peer, Y = MLPRegressor(loss="poisson" if output == "exp" else "squared_error"), y[:, None]
    target = Y if output == "logistic" else y
    peer.set_params(**shape, **options, max_iter=1, random_state=0).fit(X, target)
    start = reference.Network([*map(np.copy, peer.coefs_)], [*map(np.copy, peer.intercepts_)], activation, output)

    peer.set_params(max_iter=2, batch_size=25).fit(X, target, weights)
    batches = np.split(np.arange(N), [25, 50]) * 2
    network = reference.train_network(start, X, Y, batches, sample_weight=weights, **options)
    for ours, theirs in zip([*network.coefs, *network.intercepts], peer.coefs_ + peer.intercepts_, strict=True):
        assert_allclose(ours, theirs, **ROUNDING)
    expected = getattr(peer, "predict_proba", peer.predict)(X)
    assert_allclose(reference.network_output(network, X), expected.reshape(N, -1), **ROUNDING)

    peer.set_params(max_iter=1, batch_size=N).fit(X, target, weights)
    assert_allclose(reference.network_loss(network, X, Y, sample_weight=weights, alpha=0.1), peer.loss_, **ROUNDING)


def test_scores_of_labels(rng, y, weights):
    called, options = rng.integers(1, 4, size=N), {"sample_weight": weights}
    expected = metrics.confusion_matrix(y, called, **options)
    assert_allclose(reference.confusion_matrix(y, called, **options), expected, **ROUNDING)
    expected = metrics.precision_recall_fscore_support(y, called, beta=2, zero_division=0, **options)
    assert_allclose(reference.precision_recall_fscore(y, called, beta=2, **options), expected[:3], **ROUNDING)


def test_scores_of_rankings(rng, y, weights):
    pair, options = (y == 1, rng.normal(size=N).round(1)), {"sample_weight": weights}
    for name in ("roc_curve", "precision_recall_curve"):
        *rates, thresholds = getattr(reference, name)(*pair, **options)
        expected = getattr(metrics, name)(*pair, drop_intermediate=False, **options)
        assert_allclose(rates, expected[:2], **ROUNDING)
        assert_array_equal(thresholds, expected[2])
    for name in ("roc_auc_score", "average_precision_score"):
        expected = getattr(metrics, name)(*pair, **options)
        assert_allclose(getattr(reference, name)(*pair, **options), expected, **ROUNDING)


def test_log_loss(rng, y, weights):
    chances = rng.dirichlet(np.ones(3), N)
    chances[:9] = [1, 0, 0]
    expected = metrics.log_loss(y, chances, sample_weight=weights)
    assert_allclose(reference.log_loss(y, chances, sample_weight=weights), expected, **ROUNDING)


@pytest.mark.parametrize("name", ["mean_squared_error", "mean_absolute_error", "r2_score"])
def test_scores_of_numbers(rng, weights, name):
    pair = rng.normal(size=(2, N, 3))
    expected = getattr(metrics, name)(*pair, sample_weight=weights, multioutput="raw_values")
    assert_allclose(getattr(reference, name)(*pair, sample_weight=weights), expected, **ROUNDING)
