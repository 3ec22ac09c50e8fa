"""Known answers of SVC and SVR, bad input, and fits that must stop."""

import signal
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from machines import assert_optimal, dense, make_classes, make_problem
from numpy.testing import assert_allclose, assert_array_equal
from processes import finish, start_python
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from strategies import T

from fastml.metrics.pairwise import rbf_kernel
from fastml.svm import SVC, SVR, LinearSVC

each_machine = pytest.mark.parametrize("kind", [SVC, SVR])
each_form = pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])


def column(*values):
    return np.array(values, dtype=np.float64)[:, None]


@pytest.mark.parametrize("C", [1e6, np.inf])
def test_four_points_with_a_hard_margin(C):
    model = SVC(kernel="linear", C=C).fit([[0, 0], [1, 0], [2, 0], [0, 2]], [1, 1, -1, -1])
    assert model.support_.tolist() == [2, 3, 1]
    assert_allclose([*model.dual_coef_[0], *model.coef_[0], *model.intercept_], [-3, -1, 4, -2, -2, 3], rtol=1e-8)


@each_form
@pytest.mark.parametrize("shift", [1e6, T])
def test_a_line_far_from_the_origin(shift, form):
    X = form(column(0, 1, 3, 4) + shift)
    model = SVC(kernel="linear").fit(X, [0, 0, 1, 1])
    assert_allclose([dense(model.coef_).item(), model.intercept_.item()], [1, -(shift + 2)], rtol=1e-8)
    assert model.predict(X).tolist() == [0, 0, 1, 1]


def test_a_badly_scaled_line_is_solved_or_warned_of(recwarn):
    model = SVC(kernel="linear").fit(1e4 * column(0, 1, 2, 3), [0, 1, 0, 1])
    if model.fit_status_:
        assert "StandardScaler" in str(recwarn.pop(ConvergenceWarning).message)
    else:
        assert_allclose([model.coef_.item(), model.intercept_.item()], [2 / 3e4, -1], rtol=2 * model.tol)
    assert not recwarn


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_without_weight_is_kept_but_never_predicted(absent, by_class, probability):
    X, y = column(0, 1, 10, 11, 20, 21), np.array([0, 0, 1, 1, 2, 2])
    model = SVC(class_weight={absent: 0} if by_class else None, probability=probability, random_state=0)
    model.fit(X, y, None if by_class else 1.0 * (y != absent))
    assert model.classes_.tolist() == [0, 1, 2]
    assert_array_equal(model.predict(X[y != absent]), y[y != absent])
    queries = np.linspace(-30, 50, 41)[:, None]
    assert absent not in model.predict(queries)
    assert_array_equal(model.decision_function(queries).argmax(axis=1), model.predict(queries))
    if probability:
        assert model.predict_proba(queries)[:, absent].max() < 1e-6


def test_support_counts_rows_without_weight():
    model = SVC(kernel="linear", C=10).fit(column(-9, -1, 1, 9), [0, 0, 1, 1], [0, 1, 1, 1])
    assert model.support_.tolist() == [1, 2]


def test_the_flattest_line_within_the_tube():
    model = SVR(kernel="linear", C=100, epsilon=0.5).fit(column(0, 1, 2), [0, 2.5, 5])
    assert model.support_.tolist() == [0, 2]
    assert_allclose([model.coef_.item(), model.intercept_.item()], [2, 0.5], rtol=1e-8)


def test_a_tube_that_holds_every_target_needs_no_support_vector():
    model = SVR(epsilon=5).fit(column(0, 1, 2), [1, 2, 4])
    assert model.support_vectors_.shape == (0, 1)
    assert_allclose(model.predict(column(0, 9)), [2.5, 2.5])


@pytest.mark.parametrize(("y", "weights"), [([1, 1, 1], None), ([0, 1, 1], [0, 1, 1]), ([0, 1, 2], [0, 0, 1])])
def test_one_class_is_refused_and_leaves_no_model(y, weights):
    model = SVC()
    with pytest.raises(ValueError, match="class"):
        model.fit(column(0, 1, 2), y, weights)
    with pytest.raises(NotFittedError):
        model.predict(column(0))


@each_machine
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("C", value) for value in (0, np.nan, "1")],
        *[("gamma", value) for value in (-1.0, "large")],
        *[(name, -2) for name in ("degree", "tol", "cache_size", "max_iter")],
        ("kernel", "cubic"),
        ("coef0", np.inf),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        kind(**{name: value}).fit(column(0, 1), [0, 1])


@each_machine
def test_a_kernel_matrix_of_the_wrong_shape_is_refused(kind):
    with pytest.raises(ValueError, match=r"square|shape"):
        kind(kernel="precomputed").fit(np.ones((3, 2)), [0, 1, 1])
    with pytest.raises(ValueError, match=r"shape"):
        kind(kernel=lambda A, B: np.ones((2, 2))).fit(column(0, 1, 2), [0, 1, 1])
    with pytest.raises(ValueError, match="2"):
        kind(kernel="precomputed").fit(np.eye(3), [0, 1, 1]).predict(np.ones((1, 2)))


@each_machine
@pytest.mark.parametrize("n", [20, 500])
def test_an_overflowing_kernel_names_scaling(kind, n):
    X, y = make_classes(n, 3)
    with pytest.raises(ValueError, match=r"(?i)scal"):
        kind(kernel="poly", gamma=1.0, degree=9).fit(1e30 * X, y)


@each_machine
@pytest.mark.parametrize("n", [60, 1500])
def test_max_iter_warns_and_leaves_a_usable_model(kind, n):
    model = kind(max_iter=3)
    X, y = make_problem(model, n, 4)
    with pytest.warns(ConvergenceWarning, match="StandardScaler"):
        model.fit(X, y)
    assert model.fit_status_ == 1
    assert np.all(model.n_iter_ == 3)
    assert np.isfinite(model.predict(X)).all()


def test_a_hard_margin_that_does_not_exist_stops_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="StandardScaler"):
        assert SVC(kernel="linear", C=np.inf).fit(column(0, 1, 2, 3), [0, 1, 0, 1]).fit_status_ == 1


@pytest.mark.parametrize("model", ["SVC(C=1e4)", "LinearSVC(loss='hinge', C=1e4, tol=1e-14, max_iter=10**9)"])
def test_ctrl_c_stops_a_fit_that_would_take_hours(model):
    process = start_python(f"""
        import signal, numpy as np
        from fastml.svm import SVC, LinearSVC
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        X, y, model = rng.normal(size=(400_000, 20)), rng.integers(2, size=400_000), {model}
        type(model)().fit(X[:2000], y[:2000])
        try:
            print("fitting", flush=True)
            model.fit(X, y)
        except KeyboardInterrupt:
            print("stopped", hasattr(model, "intercept_"))
    """)
    assert process.stdout.readline() == "fitting\n"
    threading.Timer(0.5, process.send_signal, [signal.SIGINT]).start()
    assert finish(process) == "stopped False"


def test_a_hard_problem_with_more_free_rows_than_the_first_working_set_converges():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 70))
    y = X[:, 0] + rng.normal(size=1000)
    assert_optimal(SVR(kernel="linear", C=100).fit(X, y), X, y)


@pytest.mark.parametrize("huge", [1e10, 1e20, 9.97e36])
def test_one_huge_target_spoils_no_other(huge):
    X = np.random.default_rng(0).normal(size=(500, 5))
    y = np.sin(X[:, 0]) + X[:, 1]
    expected = SVR().fit(X, np.r_[1e3, y[1:]]).predict(X)  # its coefficient is at the bound either way
    assert_allclose(SVR().fit(X, np.r_[huge, y[1:]]).predict(X), expected, atol=1e-2)
    with pytest.warns(ConvergenceWarning, match="gap"):
        SVR(max_iter=3).fit(X, np.r_[huge, y[1:]])


def test_weights_that_add_up_to_one_leave_the_probabilities_alone():
    X, y = make_classes(300, 4)
    expected = SVC(probability=True, random_state=0).fit(X, y).predict_proba(X)
    model = SVC(C=300, probability=True, random_state=0).fit(X, y, np.full(300, 1 / 300))
    assert_allclose(model.predict_proba(X), expected, atol=1e-2)


def test_a_large_column_that_few_sparse_rows_have():
    X = np.zeros((5, 100))
    X[:2, 0], X[2, 7] = (1.7e9, 1.7e9 + 1), 2
    assert_allclose(rbf_kernel(sp.csr_array(X), gamma=1), rbf_kernel(X, gamma=1), rtol=1e-14)


def test_one_large_column_does_not_end_the_l1_solver_early():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(2000, 5)), 1e6 * rng.random(2000)])
    y = X[:, 0] + 0.5 * rng.normal(size=2000) > 1
    usual, tight = (LinearSVC("l1", tol=tol).fit(X, y).decision_function(X) for tol in (1e-4, 1e-10))
    assert_allclose(usual, tight, atol=0.02)
