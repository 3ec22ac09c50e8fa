"""Problems for support vector machines, and checks of a fitted one that need no second solver."""

from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from strategies import EPS, assert_within

from fastml import reference

KERNELS = {
    "linear": {"kernel": "linear"},
    "rbf": {"kernel": "rbf", "gamma": 0.2},
    "poly": {"kernel": "poly", "gamma": 0.1, "degree": 2, "coef0": 1.0},
    "sigmoid": {"kernel": "sigmoid", "gamma": 0.03, "coef0": -0.5},
}
LINEAR_FORMS = [("l2", "squared_hinge"), ("l2", "hinge"), ("l1", "squared_hinge")]
each_kernel = pytest.mark.parametrize("params", KERNELS.values(), ids=KERNELS)
# The sigmoid's dual is not convex, so two solvers may end in different minima.
each_convex_kernel = pytest.mark.parametrize("params", [*KERNELS.values()][:3], ids=[*KERNELS][:3])
each_linear_form = pytest.mark.parametrize(("penalty", "loss"), LINEAR_FORMS)
quiet_libsvm = pytest.mark.filterwarnings("ignore:.*prob.*deprecated:FutureWarning")


def make_classes(n, d, k=2, seed=0, apart=1.2):
    """Overlapping clouds, whose centres are as far apart in any number of columns. Each class has a row."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % k)
    return rng.normal(size=(n, d)) + apart * rng.normal(size=(k, d))[y] * np.sqrt(2 / d), y


def make_curve(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.2 * rng.normal(size=n)


def make_problem(model, n, d, seed=0):
    return make_curve(n, d, seed) if type(model).__name__ == "SVR" else make_classes(n, d, 3, seed)


def dense(array):
    return array.toarray() if sp.issparse(array) else np.asarray(array)


def values(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


def gram(X, Y, kernel, gamma=None, degree=3, coef0=0.0, **_):
    """The exact kernel, from the parameters of an estimator."""
    X, Y = dense(X), dense(Y)
    match kernel:
        case "linear":
            return reference.linear_kernel(X, Y)
        case "rbf":
            return reference.rbf_kernel(X, Y, gamma)
        case "poly":
            return reference.polynomial_kernel(X, Y, degree, gamma, coef0)
    return reference.sigmoid_kernel(X, Y, gamma, coef0)


def unpack(model):
    """Coefficients of shape (support vectors, machines), and intercepts. Positive means the first class of a pair."""
    packed = dense(model.dual_coef_)
    if not hasattr(model, "classes_"):
        return packed.T, model.intercept_
    k = len(model.classes_)
    if k == 2:
        return -packed.T, -model.intercept_
    owners = np.repeat(np.arange(k), model.n_support_)
    columns = [packed[j - 1] * (owners == i) + packed[i] * (owners == j) for i, j in combinations(range(k), 2)]
    return np.column_stack(columns), model.intercept_


def spread(model, n):
    """The coefficients of `unpack`, with a row for each of the n training rows."""
    coef = np.zeros((n, len(model.intercept_)))
    coef[model.support_] = unpack(model)[0]
    return coef


def assert_optimal(model, X, y, weights=1.0, tol=None):
    """Check the KKT conditions of each machine with an exact kernel. Together they prove the optimum.

    The bound on the violation is `tol`, and a quarter more for kernel values that were rounded during the fit.
    """
    n, tol = len(y), 1.25 * (model.tol if tol is None else tol)
    prices = np.full(n, model.C * weights)
    coefs, (packed, intercepts) = spread(model, n), unpack(model)
    assert model.fit_status_ == 0
    assert len(set(model.support_)) == len(model.support_)
    assert packed.any(axis=1).all(), "a support vector has no coefficient"
    K = gram(X, dense(X)[model.support_], **model.get_params()) if len(packed) else np.zeros((n, 0))
    sums = K @ packed
    # Kernel values, bounds and the running gradient all round, the last once in each of many steps.
    rounding = 4096 * EPS * (1 + np.abs(K).max(initial=1) * np.abs(packed).sum(axis=0))
    if hasattr(model, "classes_"):
        sides = [1.0 * (y == a) - (y == b) for a, b in combinations(model.classes_, 2)]
        problems = [(side, side, -prices * (side < 0), prices * (side > 0)) for side in sides]
    else:
        c, tube = coefs[:, 0], model.epsilon
        problems = [(y - np.where(c < 0, -tube, tube), y + np.where(c > 0, -tube, tube), -prices, prices)]
    for m, (to_rise, to_fall, lower, upper) in enumerate(problems):
        coef, slack = coefs[:, m], tol + rounding[m]
        assert_within(coef, np.clip(coef, lower, upper), 4 * EPS * np.abs(coef))
        assert abs(coef.sum()) <= rounding[m]
        highest = (to_rise - sums[:, m])[coef < upper * (1 - 4 * EPS)].max()
        lowest = (to_fall - sums[:, m])[coef > lower * (1 - 4 * EPS)].min()
        assert highest - lowest <= slack
        assert highest - slack <= intercepts[m] <= lowest + slack


def drift(first, second, tol):
    """Bound the distance in feature space between the weights of two solutions that each violate KKT by `tol`."""
    return np.sqrt(tol * np.abs(first - second).sum(axis=0))


def libsvm_tol(K, coef, tol):
    """The violation of libsvm's solution under the exact kernel, for it rounds the kernel to float32."""
    return tol + np.finfo(np.float32).eps * (np.abs(K) @ np.abs(coef)).max()


def linear_problems(model, y, weights=1.0, class_weight=None):
    """Signs and prices of each machine of a LinearSVC. Beyond two classes, the rest keep a class weight of 1."""
    classes = np.unique(y)
    prices = np.full(len(y), model.C * weights)
    weighted = prices * np.array([(class_weight or {}).get(label, 1) for label in y])
    if len(classes) == 2:
        return [(np.where(y == classes[1], 1, -1), weighted)]
    return [(np.where(y == label, 1, -1), np.where(y == label, weighted, prices)) for label in classes]


def linear_form(model):
    return {
        "penalty": model.penalty,
        "loss": model.loss,
        "intercept_scaling": model.intercept_scaling * model.fit_intercept,
    }


def linear_objectives(model, X, y, weights=1.0, class_weight=None):
    intercepts = np.broadcast_to(model.intercept_, len(model.coef_))
    machines = zip(linear_problems(model, y, weights, class_weight), model.coef_, intercepts, strict=True)
    return np.array(
        [reference.linear_svm_objective(dense(X), s, w, b, C, **linear_form(model)) for (s, C), w, b in machines]
    )


def least_objectives(model, X, y, weights=1.0, class_weight=None):
    """What the reference reaches on the model's problems, within 1e-9 of the least."""
    X, form = dense(X), linear_form(model)
    return np.array(
        [
            reference.linear_svm_objective(X, signs, *reference.linear_svm(X, signs, C, **form), C, **form)
            for signs, C in linear_problems(model, y, weights, class_weight)
        ]
    )
