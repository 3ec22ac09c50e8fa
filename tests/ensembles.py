"""What the tests of ensembles share: tables, ways to read a model, and the bounds on its rounding."""

import re

import numpy as np
from sklearn.base import is_classifier
from strategies import assert_within
from tables import make_table, sum_bound

from fastml import ensemble

FAMILIES = ["AdaBoost", "Bagging", "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"]
SHARED_NAMES = [family + role for family in FAMILIES for role in ("Classifier", "Regressor")]
MIXED = ["normal", "ties", "few", "many", "hundreds"]
NUMBERS = ["normal", "ties", "hundreds", "normal"]
# Of one round, as a share of the scores' size. Ours rounds each gradient to 2**-48 of their total, and a leaf's
# hessian may be 2**-18 of that; scikit-learn's float32 terms lose 2**-24, and a sum of them may cancel 2**-7 of itself.
FIXED_POINT, FLOAT32 = 2.0**-30, 2.0**-17

EXACT_LOSSES = [
    *[("log_loss", n_classes) for n_classes in (2, 4)],
    ("exponential", 2),
    *[(loss, None) for loss in ("squared_error", "absolute_error", "huber", "quantile")],
]
BINNED_LOSSES = [
    *[("log_loss", n_classes) for n_classes in (2, 4)],
    *[(loss, None) for loss in ("squared_error", "poisson", "gamma", "absolute_error", "quantile")],
]
BY_QUANTILE = ("absolute_error", "huber", "quantile")
BINNED_LIMITS = [
    {"max_bins": 7},
    {"max_depth": 2},
    {"l2_regularization": 30.0},
    {"max_leaf_nodes": None, "min_samples_leaf": 35},
    {"monotonic_cst": [1, 0, -1]},
    {"interaction_cst": [[0, 1], [1, 2]]},
    {"interaction_cst": [[1]]},
]


def table_for(n_classes, columns=NUMBERS, n=300, loss=None, **options):
    """Draw a table with so many classes or, for None, with numbers that suit the loss."""
    criterion = "gini" if n_classes else "poisson" if loss in ("poisson", "gamma") else "squared_error"
    return make_table(columns, n, criterion, n_classes=n_classes, **options)


def untied_table(n_classes, n=400, loss=None, weights="real", **options):
    """Draw a table that scikit-learn reads exactly, and on which large nodes have one best split."""
    table = table_for(n_classes, ["normal"] * 3, n, loss, weights=weights, **options)
    return table._replace(X=table.X.astype(np.float32).astype(np.float64))


def kind_of(module, family, n_classes):
    return getattr(module, family + ("Classifier" if n_classes else "Regressor"))


def small_ensembles(pattern="", size=4, **params):
    """Return the ensembles whose names match, seeded and with few members."""
    models = []
    for name in filter(re.compile(pattern).search, [*SHARED_NAMES, "RandomSubspaceClassifier", "LPBoostClassifier"]):
        small = {"max_iter" if name.startswith("Hist") else "n_estimators": size, "random_state": 0}
        models.append(getattr(ensemble, name)(**({} if name.startswith("LPBoost") else small) | params))
    return models


def fit(model, table, **arguments):
    return model.fit(table.raw(), table.y, sample_weight=table.weights, **arguments)


def as_reference(table):
    return {"X": table.X, "y": table.y, "categorical": table.categorical, "sample_weight": table.weights}


def outputs(model, X):
    """Return the numbers from which a model's answers follow, before any inverse link."""
    if not is_classifier(model):
        return np.log(model.predict(X)) if getattr(model, "loss", "") in ("poisson", "gamma") else model.predict(X)
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict_proba(X)


def counts_of(model, n):
    return np.array([np.bincount(rows, minlength=n) for rows in model.estimators_samples_])


def assert_close(computed, expected, n, rounds=1, unit=None):
    """Allow each round the error of a sum of n terms, or `unit`, on the scale of the largest number."""
    assert_within(computed, expected, rounds * (unit or sum_bound(n)) * max(1, np.abs(expected).max()))


def assert_same_votes(model, errors, votes, n):
    """A vote is a log of odds, so its error is the relative one of the weights, which adds up over the rounds."""
    padding = model.n_estimators - len(votes)
    rounds = len(votes) * (1 + model.learning_rate)
    assert_close(model.estimator_errors_, [*errors, *[1] * padding], n, rounds)
    assert_close(model.estimator_weights_, [*votes, *[0] * padding], n, rounds)
    assert len(model.estimators_) == len(votes)
