import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as peer
from sklearn.exceptions import ConvergenceWarning
from strategies import (
    EPS,
    KINDS,
    assert_distances,
    assert_labelled,
    assert_within,
    each_dtype,
    make_pair,
    make_rows,
    mean_bound,
    seeds,
    sizes,
    untidy_csr,
)

import fastml
from fastml import reference
from fastml.cluster import KMeans, kmeans_plusplus

pytestmark = pytest.mark.usefixtures("eager_fast_paths")
# Exact ties between centres that are means are settled by rounding, so integers get tests of their own.
REAL_KINDS = [kind for kind in KINDS if kind != "integers"]
each_storage = pytest.mark.parametrize("store", [np.asarray, sp.csr_array], ids=["dense", "csr"])


def fit(X, init, weights=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return KMeans(len(init), init=init, **options).fit(X, sample_weight=weights)


def check_step(X, init, step, weights=None, store=np.asarray):
    """Check one iteration from the product's own previous centres, so that rounding cannot add up or flip a label."""
    before = init if step == 1 else fit(store(X), init, weights, max_iter=step - 1, tol=0).cluster_centers_
    model = fit(store(X), init, weights, max_iter=step, tol=0)
    assert_labelled(model, X, weights)
    if model.n_iter_ < step:
        assert_array_equal(model.cluster_centers_, before)
        return
    expected = reference.kmeans(X, before, sample_weight=weights, max_iter=1).centers
    # A mean may lose digits to the size of its own rows, or of ordinary ones, but not to an outlier elsewhere.
    magnitudes = np.abs(X).max(axis=1).astype(np.float64)
    size = np.maximum(np.abs(expected).max(axis=1), np.median(magnitudes))
    np.maximum.at(size, reference.pairwise_distances_argmin_min(X, before)[0], magnitudes)
    bound = (len(X) + 4) * step * EPS * size[:, None] + np.finfo(X.dtype).eps * np.abs(expected)
    assert_within(model.cluster_centers_, expected, bound)


@each_dtype
@each_storage
@given(n=sizes(1, 300), d=sizes(1, 35), kind=st.sampled_from([*REAL_KINDS, "sparse"]), seed=seeds, data=st.data())
def test_steps_against_the_reference(store, dtype, n, d, kind, seed, data):
    X, init = make_pair(kind, n, data.draw(sizes(1, min(n, 40))), d, dtype, seed)
    weights = data.draw(st.sampled_from([None, (1.0 + np.arange(n)) % 4]))
    check_step(X, init, data.draw(st.integers(1, 5)), weights, store)


@each_dtype
@pytest.mark.parametrize("kind", REAL_KINDS)
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(5003, 2, 40), (4099, 13, 9), (3001, 5, 257), (4099, 60, 9), (4099, 33, 70), (2051, 101, 49), (2051, 259, 8)],
    ids=["sweep", "wider sweep", "gaps", "codes", "codes and gaps", "elkan", "wider elkan"],
)
def test_steps_on_thousands_of_rows(n, d, k, kind, dtype):
    X, init = make_pair(kind, n, k, d, dtype)
    check_step(X, init, 7)


@each_dtype
@pytest.mark.parametrize("kind", ["sparse", "far_groups", "outlier"])
def test_steps_on_thousands_of_sparse_rows(kind, dtype):
    X, init = make_pair(kind, 3001, 20, 40, dtype)
    check_step(X, init, 5, store=sp.csr_array)


@pytest.mark.parametrize("d", [2, 20, 80])
def test_an_outlier_leaves_no_trace_in_the_cluster_it_left(d):
    X = make_rows("normal", 4000, d)
    X[-2:] = [[1e17], [3e16]]
    for step in (2, 3, 4):
        check_step(X, np.vstack([X[:5], np.full(d, 1.5e17)]), step)


@pytest.mark.parametrize("kind", ["normal", "blobs", "uneven_columns"])
@pytest.mark.parametrize("tol", [0, 1e-4, 0.05])
@pytest.mark.parametrize("d", [2, 16, 50, 257])
def test_whole_runs_against_the_reference(d, tol, kind, rng):
    X, init = make_pair(kind, 3000, 12, d)
    weights = rng.random(3000) * (X[:, -1] < np.quantile(X[:, -1], 0.6))
    model, expected = fit(X, init, weights, tol=tol), reference.kmeans(X, init, sample_weight=weights, tol=tol)
    assert model.n_iter_ == expected.n_iter
    assert_array_equal(model.labels_, expected.labels)
    assert_within(model.cluster_centers_, expected.centers, mean_bound(X, expected.n_iter))


@each_dtype
@each_storage
@pytest.mark.parametrize("d", [2, 16])
def test_ties_go_to_the_lowest_centre(d, store, dtype):
    X, init = make_pair("integers", 4000, 30, d, dtype)
    check_step(X, init, 1, store=store)
    centers = np.unique(init, axis=0)[::-1]
    model = KMeans(len(centers), init=centers).fit(centers)
    assert_array_equal(model.predict(store(X)), reference.pairwise_distances_argmin_min(X, centers)[0])


@each_dtype
def test_ties_go_to_the_lowest_centre_under_elkans_bounds(dtype):
    X, init = (np.tile(part, 64) for part in make_pair("integers", 2100, 30, 4, dtype))
    for step in (1, 2, 3):
        check_step(X, init, step)


@each_dtype
@pytest.mark.parametrize("d", [3, 80, 260])
def test_a_start_far_outside_the_data(d, dtype):
    X, init = make_pair("blobs", 2100, 9, d, dtype)
    init[::2] *= np.logspace(1, 25, 5)[:, None].astype(dtype)
    for step in (1, 2, 4):
        check_step(X, init, step)


def test_a_tie_that_arises_later_also_goes_to_the_lowest_centre():
    model = fit(np.repeat([[0.0], [2], [6]], 2000, axis=0), [[0], [3]], max_iter=1)
    assert_array_equal(model.cluster_centers_.ravel(), [0, 4])
    assert_array_equal(model.labels_, np.repeat([0, 0, 1], 2000))


@each_storage
def test_an_empty_cluster_takes_a_row_with_all_its_copies(store):
    X, weights, init = np.array([[0.0], [1], [7], [20]]), [1, 2, 1, 3], [[0.0], [100], [200]]
    weighted = KMeans(3, init=init, max_iter=1).fit(store(X), sample_weight=weights)
    repeated = KMeans(3, init=init, max_iter=1).fit(store(np.repeat(X, weights, axis=0)))
    assert weighted.cluster_centers_.tolist() == repeated.cluster_centers_.tolist() == [[2 / 3], [20], [7]]


def draw_centers(X, n_clusters, random_state):
    """scikit-learn calls this on centred data, so compare the two on data of mean zero."""
    return random_state.normal(size=(n_clusters, X.shape[1]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_init": 4},
        {"init": "random"},
        {"init": draw_centers, "n_init": 2},
        {"tol": 0},
        {"tol": 0.02},
        {"max_iter": 2},
        {"algorithm": "elkan"},
        {"copy_x": False},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("d", [3, 14])
def test_against_scikit_learn(d, options):
    X = make_rows("normal", 1200, d)
    X -= X.mean(axis=0)
    model, expected = KMeans(random_state=3, **options).fit(X), peer.KMeans(random_state=3, **options).fit(X.copy())
    assert_array_equal(model.labels_, expected.labels_)
    assert model.n_iter_ == expected.n_iter_
    assert_within(model.cluster_centers_, expected.cluster_centers_, mean_bound(X, model.n_iter_))
    assert_allclose(model.inertia_, expected.inertia_, rtol=X.size * EPS)


@pytest.mark.parametrize("store", [np.asarray, untidy_csr], ids=["dense", "csr"])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_weighted_against_scikit_learn(init, store, rng):
    X, weights = make_rows("sparse", 600, 40), rng.random(600)
    options = {"init": init, "n_init": 2, "tol": 0, "random_state": 1}
    expected = peer.KMeans(**options).fit_predict(X, sample_weight=weights)
    assert_array_equal(KMeans(**options).fit_predict(store(X), sample_weight=weights), expected)


@each_dtype
@each_storage
@pytest.mark.parametrize("d", [3, 20])
def test_predict_transform_and_score(d, store, dtype, rng):
    X, queries = make_pair("far_groups", 500, 3000, d, dtype)
    queries[:20] *= np.geomspace(1, 1e6, 20)[:, None]
    model = KMeans(6, random_state=0).fit(store(X))
    labels, least = reference.pairwise_distances_argmin_min(queries, model.cluster_centers_)
    assert_array_equal(model.predict(store(X)), model.labels_)
    assert_array_equal(model.predict(store(queries))[20:], labels[20:])
    assert_array_equal(model.predict(store(queries[-1:])), labels[-1:])
    expected = reference.pairwise_distances(queries, model.cluster_centers_)
    assert_distances(model.transform(store(queries)), expected, "euclidean", d, dtype)
    weights = rng.integers(3, size=3000)
    score = model.score(store(queries), sample_weight=weights)
    assert_allclose(score, -weights @ least**2, rtol=np.finfo(dtype).eps + queries.size * EPS)
    assert_array_equal(KMeans(6, random_state=0).fit_transform(store(X)), model.transform(store(X)))


@each_storage
@pytest.mark.parametrize(
    ("X", "weights", "init", "expected"),
    [
        pytest.param([0, 1, 8], None, [0, 99], [0.5, 8], id="farthest row"),
        pytest.param([0, 3, -3, 5], None, [99, 0, 98], [5, -1.5, 3], id="falling distance, then index"),
        pytest.param([0, 1, 4, 9], [1, 1, 1, 0], [0, 99], [0.5, 4], id="not a row without weight"),
        pytest.param([0, 1, 4, 90], [1, 1, 1, 0], [0, 99], [0.5, 4], id="only rows without weight is empty"),
        pytest.param([0, 1, 4, 70], None, [0, 99, 500], [0.5, 70, 4], id="not the last of its cluster"),
        pytest.param([0, 1, 60, 70], None, [0, 99, 500, 600], [0, 70, 60, 1], id="not what became the last"),
        pytest.param([2, 2, 9], None, [2, 9, 50], [2, 9, 50], id="not a row on its centre"),
    ],
)
def test_empty_clusters(X, weights, init, expected, store):
    model = fit(store(np.array(X, float)[:, None]), np.array(init, float)[:, None], weights, max_iter=1)
    assert_within(model.cluster_centers_.ravel(), expected, 8 * EPS * max(X))


@each_dtype
@pytest.mark.parametrize("d", [2, 16])
def test_many_empty_clusters(d, dtype):
    X = make_rows("blobs", 4000, d, dtype)
    for step in (1, 2, 3):
        check_step(X, np.repeat(X[:3], 10, axis=0), step)


@pytest.mark.parametrize("d", [2, 16])
def test_weights_are_copies(d, rng):
    X, weights = make_rows("blobs", 3000, d), rng.integers(4, size=3000)
    X[weights == 0] *= 1e6
    init = X[weights > 0][:6]
    weighted, copied = fit(X, init, weights), fit(np.repeat(X, weights, axis=0), init)
    assert weighted.n_iter_ == copied.n_iter_
    assert_array_equal(np.repeat(weighted.labels_, weights), copied.labels_)
    assert_within(weighted.cluster_centers_, copied.cluster_centers_, mean_bound(X[weights > 0], copied.n_iter_))
    assert_allclose(weighted.inertia_, copied.inertia_, rtol=X.size * EPS)


@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
def test_the_scale_of_the_weights_does_not_matter(factor, rng):
    X, weights = make_rows("blobs", 500, 3), rng.random(500)
    expected = KMeans(random_state=0).fit_predict(X, sample_weight=weights)
    assert_array_equal(KMeans(random_state=0).fit_predict(X, sample_weight=factor * weights), expected)


@pytest.mark.parametrize(
    ("dtype", "power"),
    [(np.float32, 90), (np.float32, -90), (np.float64, 400), (np.float64, -400), (np.float64, 660), (np.float64, -660)],
)
@pytest.mark.parametrize("d", [2, 16])
def test_the_scale_of_the_data_does_not_matter(d, dtype, power):
    X = make_rows("blobs", 4000, d, dtype)
    model, expected = KMeans(random_state=0).fit(np.ldexp(X, power)), KMeans(random_state=0).fit(X)
    assert model.n_iter_ == expected.n_iter_
    assert_array_equal(model.labels_, expected.labels_)
    assert_within(np.ldexp(model.cluster_centers_, -power), expected.cluster_centers_, mean_bound(X, model.n_iter_))


@each_dtype
@pytest.mark.parametrize(("store", "d"), [(np.asarray, 3), (np.asarray, 24), (sp.csr_array, 24)])
def test_one_thread_as_many(store, d, dtype, rng):
    X, weights = store(make_rows("blobs", 60_000, d, dtype)), rng.random(60_000)
    many = KMeans(25, max_iter=12, random_state=0).fit(X, sample_weight=weights)
    with fastml.thread_limit(1):
        one = KMeans(25, max_iter=12, random_state=0).fit(X, sample_weight=weights)
    for name in ("labels_", "cluster_centers_", "inertia_", "n_iter_"):
        assert_array_equal(getattr(many, name), getattr(one, name))


def test_one_cluster_and_one_for_each_row():
    X = make_rows("normal", 50, 3)
    assert_within(KMeans(1).fit(X).cluster_centers_[0], X.mean(axis=0), mean_bound(X))
    model = KMeans(50, random_state=0).fit(X)
    assert_within(model.cluster_centers_[model.labels_], X, mean_bound(X))


def test_a_given_start_runs_once():
    X = make_rows("normal", 50, 3)
    with pytest.warns(RuntimeWarning, match="n_init"):
        model = KMeans(3, init=X[:3], n_init=5).fit(X)
    assert_array_equal(model.labels_, reference.kmeans(X, X[:3]).labels)


@each_storage
@pytest.mark.parametrize("kind", ["normal", "blobs", "offset", "far_groups", "outlier", "huge", "tiny"])
@pytest.mark.parametrize(("n", "d", "k"), [(700, 1, 5), (5003, 3, 60), (5003, 21, 33)])
def test_seeding_against_the_reference(n, d, k, kind, store, rng):
    X = make_rows(kind, n, d)
    # With one trial there is no choice between candidates for rounding to sway, which far rows would let it do.
    trials = None if kind in ("normal", "blobs", "huge", "tiny") else 1
    options = {"sample_weight": rng.integers(3, size=n), "random_state": 5, "n_local_trials": trials}
    centers, indices = kmeans_plusplus(store(X), k, **options)
    assert_array_equal(indices, reference.kmeans_plusplus(X, k, **options)[1])
    assert_array_equal(centers, X[indices])


@pytest.mark.parametrize("trials", [None, 1, 19])
def test_seeding_draws_as_scikit_learn_does(trials):
    X = make_rows("blobs", 900, 4)
    ours, theirs = np.random.RandomState(7), np.random.RandomState(7)
    indices = kmeans_plusplus(X, 15, random_state=ours, n_local_trials=trials)[1]
    assert_array_equal(indices, peer.kmeans_plusplus(X, 15, random_state=theirs, n_local_trials=trials)[1])
    assert ours.uniform() == theirs.uniform()


@each_dtype
@pytest.mark.parametrize("d", [2, 20])
def test_seeding_finds_every_distinct_row(d, dtype):
    rows = make_rows("far_groups", 12, d, dtype)
    centers, _ = kmeans_plusplus(np.tile(rows, (400, 1)), 12, random_state=0)
    assert centers.dtype == dtype
    assert_array_equal(np.unique(centers, axis=0), np.unique(rows, axis=0))
