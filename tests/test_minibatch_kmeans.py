import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as peer
from strategies import EPS, assert_labelled, assert_within, each_dtype, make_pair, make_rows, mean_bound, seeds, sizes

import fastml
from fastml import reference
from fastml.cluster import MiniBatchKMeans

each_storage = pytest.mark.parametrize("store", [np.asarray, sp.csr_array], ids=["dense", "csr"])


@each_dtype
@each_storage
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    n=sizes(20, 130),
    d=sizes(1, 35),
    k=sizes(1, 20),
    kind=st.sampled_from(["blobs", "offset", "far_groups", "huge", "tiny", "sparse"]),
    seed=seeds,
)
def test_partial_fit_against_the_reference(store, dtype, n, d, k, kind, seed):
    X, centers = make_pair(kind, 3 * n, k, d, dtype, seed)
    model = MiniBatchKMeans(k, init=centers, reassignment_ratio=0)
    counts, weights = np.zeros(k), (1.0 + np.arange(n)) % 4
    for step, batch in enumerate(np.split(X, 3), start=1):
        expected, counts = reference.minibatch_step(batch, centers, counts, sample_weight=weights)
        bound = mean_bound(np.vstack([batch, centers]))
        centers = model.partial_fit(store(batch), sample_weight=weights).cluster_centers_.copy()
        assert_within(centers, expected, bound)
        assert_labelled(model, batch, weights)
        assert model.n_steps_ == step


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "random"},
        {"n_init": 3, "init_size": 200},
        {"tol": 1e-3},
        {"max_no_improvement": None, "max_iter": 3},
        {"reassignment_ratio": 0},
        {"reassignment_ratio": 0.6},
        {"batch_size": 5000, "max_iter": 9},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("d", [3, 14])
def test_fit_against_scikit_learn(d, options):
    X = make_rows("blobs", 2000, d)
    options = {"batch_size": 128, "random_state": 2} | options
    model, expected = MiniBatchKMeans(**options).fit(X), peer.MiniBatchKMeans(**options).fit(X)
    assert (model.n_steps_, model.n_iter_) == (expected.n_steps_, expected.n_iter_)
    assert_array_equal(model.labels_, expected.labels_)
    assert_within(model.cluster_centers_, expected.cluster_centers_, mean_bound(X, model.n_steps_))
    assert_labelled(model, X)


@each_storage
def test_weighted_fit_against_scikit_learn(store, rng):
    X, weights = make_rows("sparse", 1500, 40), rng.integers(4, size=1500)
    options = {"batch_size": 200, "random_state": 0}
    model = MiniBatchKMeans(**options).fit(store(X), sample_weight=weights)
    assert_array_equal(model.labels_, peer.MiniBatchKMeans(**options).fit(X, sample_weight=weights).labels_)
    assert_labelled(model, X, weights)


@pytest.mark.parametrize("ratio", [0.01, 0.6])
def test_partial_fit_against_scikit_learn(ratio):
    X = make_rows("blobs", 2000, 4)
    options = {"reassignment_ratio": ratio, "batch_size": 30, "random_state": 0}
    model, expected = MiniBatchKMeans(**options), peer.MiniBatchKMeans(**options)
    for batch in np.split(X, 10):
        assert_array_equal(model.partial_fit(batch).labels_, expected.partial_fit(batch).labels_)
    assert_within(model.cluster_centers_, expected.cluster_centers_, mean_bound(X))


def test_partial_fit_carries_on_from_fit():
    X, batch = make_pair("blobs", 1000, 100, 4)
    options = {"reassignment_ratio": 0, "random_state": 0}
    model, expected = (kind(**options).fit(X).partial_fit(batch) for kind in (MiniBatchKMeans, peer.MiniBatchKMeans))
    assert model.n_steps_ == expected.n_steps_
    assert_within(model.cluster_centers_, expected.cluster_centers_, mean_bound(X, model.n_steps_))


def test_a_stream_can_be_stored_and_resumed():
    first, *rest = np.split(make_rows("blobs", 1000, 4), 5)
    model = MiniBatchKMeans(reassignment_ratio=0.6, random_state=0).partial_fit(first)
    resumed = pickle.loads(pickle.dumps(model))
    for batch in rest:
        assert_array_equal(resumed.partial_fit(batch).cluster_centers_, model.partial_fit(batch).cluster_centers_)


def test_a_refused_batch_changes_nothing():
    X, batch = make_pair("blobs", 300, 100, 4)
    model, expected = (MiniBatchKMeans(random_state=0).partial_fit(X) for _ in range(2))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(batch * np.nan)
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(batch[:, :3])
    assert_array_equal(model.partial_fit(batch).cluster_centers_, expected.partial_fit(batch).cluster_centers_)


def test_later_batches_may_be_one_row():
    model = MiniBatchKMeans(2, init=[[0], [10]], reassignment_ratio=0).partial_fit([[0.0], [10.0]]).partial_fit([[2.0]])
    assert_array_equal(model.cluster_centers_, [[1], [10]])


def test_counts_go_beyond_float32():
    model = MiniBatchKMeans(1, init=[[0]]).partial_fit(np.zeros((1, 1), np.float32), sample_weight=[2**25])
    for _ in range(64):
        model.partial_fit(np.zeros((1, 1), np.float32))
    model.partial_fit(np.array([[2**25 + 64]], np.float32))
    assert_allclose(model.cluster_centers_, [[1]], rtol=2 * np.finfo(np.float32).eps)


def test_without_labels_the_inertia_is_an_estimate():
    X = make_rows("blobs", 2000, 3)
    options = {"compute_labels": False, "batch_size": 128, "random_state": 0}
    model = MiniBatchKMeans(**options).fit(X)
    assert not hasattr(model, "labels_")
    assert_allclose(model.inertia_, peer.MiniBatchKMeans(**options).fit(X).inertia_, rtol=X.size * model.n_steps_ * EPS)


@each_dtype
@pytest.mark.parametrize("kind", ["offset", "far_groups", "huge", "tiny"])
@pytest.mark.parametrize("d", [2, 20])
def test_labels_are_exact_on_hard_data(d, kind, dtype):
    X = make_rows(kind, 5000, d, dtype)
    model = MiniBatchKMeans(20, max_iter=3, random_state=0).fit(X)
    assert_labelled(model, X)
    assert_array_equal(model.predict(X), model.labels_)


@each_dtype
def test_one_thread_as_many(dtype):
    X = make_rows("blobs", 60_000, 24, dtype)
    options = {"n_clusters": 25, "batch_size": 20_000, "max_iter": 2, "random_state": 0}
    many = MiniBatchKMeans(**options).fit(X)
    with fastml.thread_limit(1):
        one = MiniBatchKMeans(**options).fit(X)
    for name in ("labels_", "cluster_centers_", "inertia_"):
        assert_array_equal(getattr(many, name), getattr(one, name))
