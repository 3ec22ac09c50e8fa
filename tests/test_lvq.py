import numpy as np
import pytest
from clusterings import assert_same_on_one_thread, column, rows, shiftable
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import EPS, T, assert_within, make_rows

from fastml import reference
from fastml.neighbors import LVQClassifier

each_rule = pytest.mark.parametrize("method", ["glvq", "lvq1"])


def check(X, y, each, weights=None, **options):
    labels = np.repeat(np.unique(y), each)
    # Off the rows, so that no two prototypes start at the same place.
    start = (
        X[np.arange(len(labels)) % len(X)] + np.abs(X).max() * make_rows("normal", len(labels), X.shape[1], seed=1) / 50
    )
    given_start = start.copy()
    model = LVQClassifier(each, init=start, shuffle=False, **options).fit(X, y, sample_weight=weights)
    expected = reference.lvq(X, y, start, labels, sample_weight=weights, **options)
    assert model.prototypes_.dtype == np.float64
    assert_within(model.prototypes_, expected, 1e-9 * np.abs(expected).max())  # later steps magnify earlier rounding
    assert_array_equal(model.prototype_labels_, labels)
    assert_array_equal(model.predict(X), labels[reference.pairwise_distances_argmin_min(X, model.prototypes_)[0]])
    assert_array_equal(start, given_start)
    assert model.n_iter_ == options["max_iter"]


@each_rule
@given(
    X=rows(
        ["normal", "blobs", "duplicates", "uneven_columns", "huge", "tiny"], min_rows=12, max_rows=70, max_columns=35
    ),
    classes=st.integers(2, 5),
    each=st.integers(1, 4),
    weighted=st.booleans(),
)
def test_against_the_reference(method, X, classes, each, weighted):
    weights = np.arange(len(X)) % 7 / 2 if weighted else None
    check(X, np.arange(len(X)) % classes, each, weights, method=method, max_iter=2)


@each_rule
@pytest.mark.parametrize(("d", "each", "dtype"), [(3, 11, np.float64), (70, 2, np.float64), (17, 3, np.float32)])
def test_thousands_of_rows(method, d, each, dtype):
    X = make_rows("blobs", 2051, d, dtype)
    check(X, X[:, :3].argmax(axis=1), each, method=method, max_iter=2, learning_rate=0.03)


@pytest.mark.parametrize(("method", "expected"), [("lvq1", [-0.5, 2]), ("glvq", [-0.25, 1.75])])
def test_one_step_from_a_tie(method, expected):
    model = LVQClassifier(method=method, learning_rate=0.5, init=column(0, 2))
    assert_allclose(model.partial_fit([[1]], ["b"], classes=["a", "b"]).prototypes_.ravel(), expected, rtol=1e-12)


def test_the_rate_stops_at_one():
    model = LVQClassifier(method="lvq1", learning_rate=0.9, max_iter=1, init=column(0, 100), shuffle=False)
    assert_allclose(model.fit(column(8, 90), [0, 1], sample_weight=[3, 1]).prototypes_.ravel(), [8, 95.5])


@each_rule
def test_each_partial_fit_is_the_next_epoch(method):
    X, start = make_rows("blobs", 200, 3), make_rows("normal", 6, 3)
    y, stream = X.argmax(axis=1), LVQClassifier(2, method=method, init=start)
    for _ in range(3):
        stream.partial_fit(X, y, classes=[0, 1, 2])
    assert_within(stream.prototypes_, reference.lvq(X, y, start, [0, 0, 1, 1, 2, 2], method=method, max_iter=3), 1e-9)
    with pytest.raises(ValueError, match="class"):
        stream.partial_fit(X[:1], [7])


def test_one_prototype_starts_at_the_weighted_mean(rng):
    X, y, weights = make_rows("blobs", 90, 3), np.arange(90) % 3, rng.random(90)
    means = [np.average(X[y == label], axis=0, weights=weights[y == label]) for label in range(3)]
    model = LVQClassifier(shuffle=False, max_iter=1).fit(X, y, sample_weight=weights)
    assert_within(model.prototypes_, reference.lvq(X, y, means, [0, 1, 2], max_iter=1, sample_weight=weights), 1e-9)


@each_rule
def test_two_prototypes_a_class_learn_exclusive_or(method, rng):
    corners = rng.integers(2, size=(400, 2))
    X, y = 8 * corners + rng.normal(size=(400, 2)), np.array(["same", "other"])[corners.sum(axis=1) % 2]
    model = LVQClassifier(2, method=method, random_state=0).fit(X, y)
    assert model.prototype_labels_.tolist() == ["other", "other", "same", "same"]
    assert model.score(X, y) > 0.99


def test_the_seed_decides_the_order_of_rows():
    X = make_rows("normal", 100, 3)
    first, again, other = (LVQClassifier(random_state=seed).fit(X, X.argmax(axis=1)).prototypes_ for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@each_rule
def test_a_shift_moves_the_prototypes_with_it(method):
    X = shiftable(make_rows("normal", 200, 3))
    near, far = (LVQClassifier(method=method, max_iter=2, random_state=0).fit(Z, X.argmax(axis=1)) for Z in (X, X + T))
    assert_within(far.prototypes_ - T, near.prototypes_, len(X) * T * EPS)


def test_one_thread_as_many():
    X = make_rows("blobs", 10_000, 8)
    model = LVQClassifier(4, max_iter=2, random_state=0)
    assert_same_on_one_thread(lambda: [model.fit(X, X.argmax(axis=1)).prototypes_, model.predict(X)])


@each_rule
def test_all_points_equal(method):
    model = LVQClassifier(method=method, random_state=0).fit(np.ones((20, 2)), np.arange(20) % 2)
    assert_array_equal(model.prototypes_, np.ones((2, 2)))
    assert model.predict([[3, 4]]).tolist() == [0]


@pytest.mark.parametrize(
    "options",
    [{"prototypes_per_class": 0}, {"method": "lvq9"}, {"learning_rate": -1}, {"init": "best"}, {"init": [[0]]}],
    ids=str,
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LVQClassifier(**options).fit(column(0, 1, 5, 6), [0, 0, 1, 1])
