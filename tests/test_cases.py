"""Small inputs with known answers, on which the usual speed tricks go wrong."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from strategies import EPS, T, assert_same_lists, each_dtype

from fastml import metrics
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

pytestmark = pytest.mark.usefixtures("eager_fast_paths")
each_algorithm = pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
each_storage = pytest.mark.parametrize("store", [np.asarray, sp.csr_array], ids=["dense", "csr"])

TIMES = np.array([[T], [T + 3], [T + 7]])
GAPS = np.array([[0, 3, 7], [3, 0, 4], [7, 4, 0]])


@each_storage
def test_distances_between_timestamps(store):
    X = store(TIMES)
    assert_array_equal(metrics.pdist(X), [3, 7, 4])
    assert_array_equal(metrics.pairwise_distances(X), GAPS)
    assert_array_equal(metrics.euclidean_distances(X, X.copy()), GAPS)
    assert_array_equal(metrics.euclidean_distances(X, squared=True), GAPS**2)
    assert_array_equal(metrics.manhattan_distances(X), GAPS)
    assert_array_equal(next(metrics.pairwise_distances_chunked(X)), GAPS)
    assert_array_equal(metrics.pairwise_distances_argmin_min(store(TIMES + 2), X), [[1, 1, 2], [1, 2, 2]])


@each_storage
def test_timestamps_in_groups_that_centring_does_not_help(store):
    distances = metrics.pairwise_distances(store(np.vstack([TIMES, -TIMES])))
    assert_array_equal(distances[:3, :3], GAPS)
    assert_array_equal(distances[3:, 3:], GAPS)


@each_algorithm
def test_neighbors_among_timestamps(algorithm):
    model = NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(TIMES)
    assert_same_lists(model.radius_neighbors(TIMES, 1)[1], [[0], [1], [2]])
    assert_same_lists(model.radius_neighbors(radius=3)[1], [[1], [0], []])
    assert_array_equal(model.kneighbors(), [[[3], [3], [4]], [[1], [0], [1]]])
    assert_array_equal(KNeighborsClassifier(1, algorithm=algorithm).fit(TIMES, [0, 1, 2]).predict(TIMES + 2), [1, 1, 2])
    regressor = KNeighborsRegressor(2, weights="distance", algorithm=algorithm).fit(TIMES, [0, 30, 70])
    assert_allclose(regressor.predict([[T + 1]]), [10], rtol=8 * EPS)


@each_storage
@pytest.mark.parametrize("seed", range(3))
def test_kmeans_on_timestamps(seed, store):
    X = np.array([[sign * T + gap] for sign in (-1, 1) for gap in (0, 2, 1000, 1002)])
    model = KMeans(4, random_state=seed).fit(store(X))
    assert_array_equal(model.cluster_centers_[model.labels_], np.repeat(X[::2] + 1, 2, axis=0))
    assert model.inertia_ == 8


@each_algorithm
@pytest.mark.parametrize("n_queries", [1, 4096])
@pytest.mark.parametrize("n_far", [0, 2000])
def test_constant_float32_rows_in_any_batch(n_far, n_queries, algorithm):
    X = np.repeat(np.array([30000, 30003, 30007, *range(-n_far, 0)], np.float32)[:, None], 64, axis=1)
    queries = np.full((n_queries, 64), 30006, np.float32)
    distances, indices = NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(X).kneighbors(queries)
    assert_array_equal(indices, [[2, 1, 0]] * n_queries)
    assert_array_equal(distances, [[8, 24, 48]] * n_queries)
    assert_array_equal(metrics.pairwise_distances_argmin(queries, X), 2)


@each_dtype
@pytest.mark.parametrize("scale", [1, 0.01])
def test_minkowski_of_order_400(scale, dtype):
    X = (scale * np.array([[0, 0], [6, 8]])).astype(dtype)
    rtol = 4 * np.finfo(dtype).eps
    assert_allclose(metrics.pairwise_distances(X[:1], X[1:], "minkowski", p=400), 8 * scale, rtol=rtol)
    assert_allclose(metrics.pdist(X, "minkowski", p=400), 8 * scale, rtol=rtol)
    for algorithm in ("brute", "kd_tree"):
        assert_allclose(
            NearestNeighbors(p=400, algorithm=algorithm).fit(X).kneighbors(None, 1)[0], 8 * scale, rtol=rtol
        )


@each_storage
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_3_4_5_triangle_at_any_scale(scale, store):
    X = store(scale * np.array([[3.0, 0], [0, 4]]))
    assert_allclose(metrics.pdist(X), 5 * scale, rtol=6 * EPS)
    assert_allclose(metrics.pdist(X, "cosine"), 1, rtol=12 * EPS)
    assert_allclose(NearestNeighbors().fit(X).kneighbors(None, 1)[0], 5 * scale, rtol=6 * EPS)


@each_dtype
@each_storage
def test_cosine_distance_of_a_row_to_itself(store, dtype):
    X = store(np.array([[1, 2], [1, 2]], dtype))
    assert_array_equal(metrics.cosine_distances(X, X.copy()), 0)
    assert_array_equal(metrics.pdist(X, "cosine"), 0)
    assert_array_equal(metrics.pairwise_distances_argmin_min(X, X.copy(), metric="cosine"), 0)
    model = NearestNeighbors(metric="cosine").fit(X)
    assert_array_equal(model.kneighbors(X, 2)[0], 0)
    assert_same_lists(model.radius_neighbors(radius=0)[1], [[1], [0]])


@each_dtype
@each_algorithm
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_ties_on_a_grid(metric, algorithm, dtype):
    grid = np.array([point for point in itertools.product(range(-3, 4), repeat=2) if any(point)], dtype)
    model = NearestNeighbors(n_neighbors=2, algorithm=algorithm, metric=metric).fit(grid)
    assert_array_equal(model.kneighbors(np.zeros((1, 2), dtype))[1], [[17, 23]])
    assert_array_equal(model.kneighbors(np.zeros((500, 2), dtype))[1], [[17, 23]] * 500)


@each_dtype
@each_storage
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("values", [[2, 2, 2, 9, 9], [0.1] * 7 + [0.7] * 3, [4, 4, 4]])
def test_more_clusters_than_distinct_rows(values, init, store, dtype):
    X = np.array(values, dtype)[:, None]
    with pytest.warns(ConvergenceWarning, match="distinct"):
        model = KMeans(3, init=init, tol=0, random_state=0).fit(store(X))
    assert model.n_iter_ <= 4
    assert model.inertia_ <= len(X) * (len(X) * EPS * X.max()) ** 2
    assert len(set(model.labels_)) == len(set(values))
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_duplicates_end_at_cost_zero(kind):
    model = kind(3, random_state=0).fit([[2], [2], [2], [9], [9]])
    assert model.inertia_ == 0
    assert model.n_iter_ < model.max_iter
