"""The reference is the judge of everything else, so it answers to SciPy, scikit-learn and exact arithmetic."""

import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from sklearn import cluster, metrics, neighbors
from strategies import (
    EPS,
    T,
    assert_same_lists,
    assert_within,
    each_metric,
    make_pair,
    make_rows,
    mean_bound,
    pairs,
    rounding_bound,
)

from fastml import reference


@each_metric
def test_distances_match_the_peers(metric, params):
    X, Y = make_pair("integers" if metric == "hamming" else "normal", 300, 170, 11, metric=metric)
    name = metric.replace("manhattan", "cityblock")
    if metric == "haversine":
        expected = metrics.pairwise.haversine_distances(X, Y)
        condensed = distance.squareform(metrics.pairwise.haversine_distances(X), checks=False)
    else:
        expected, condensed = distance.cdist(X, Y, name, **params), distance.pdist(X, name, **params)
    assert_within(reference.pairwise_distances(X, Y, metric, **params), expected, rounding_bound(expected, metric, 11))
    assert_within(reference.pdist(X, metric, **params), condensed, rounding_bound(condensed, metric, 11))
    assert_array_equal(reference.pairwise_distances_argmin_min(X, Y, metric, **params)[0], expected.argmin(axis=1))


@given(pairs(np.float64, max_rows=3))
def test_euclidean_matches_the_standard_library(pair):
    X, Y = pair
    expected = np.array([[math.dist(x, y) for y in Y] for x in X])
    assert_within(reference.pairwise_distances(X, Y), expected, rounding_bound(expected, "euclidean", X.shape[1]))


def test_correlation_under_an_offset_matches_exact_arithmetic():
    X = make_rows("offset", 2, 9)
    x, y = ([Fraction(value) - sum(map(Fraction, row)) / 9 for value in row] for row in X)
    expected = 1 - float(np.dot(x, y)) / math.sqrt(np.dot(x, x) * np.dot(y, y))
    assert_within(reference.pdist(X, "correlation"), [expected], 13 * EPS)


def test_cosine_similarity_matches_scikit_learn():
    X, Y = make_pair("sparse", 40, 30, 5)
    assert_within(reference.cosine_similarity(X, Y), metrics.pairwise.cosine_similarity(X, Y), 18 * EPS)


@pytest.mark.parametrize("scale", [1, 0.01, 1e200, 1e-200])
@pytest.mark.parametrize(("p", "expected"), [(1, 14), (2, 10), (3, 728 ** (1 / 3)), (400, 8), (np.inf, 8)])
def test_norms_neither_overflow_nor_underflow(scale, p, expected):
    assert_allclose(reference.pdist([[0, 0], [6 * scale, 8 * scale]], "minkowski", p=p), expected * scale, rtol=8 * EPS)


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_angles(scale):
    X = scale * np.array([[1, 2], [1, 2], [-2, 1], [0, 0]])
    distances = reference.pairwise_distances(X, metric="cosine")
    assert_allclose(distances, [[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]], rtol=8 * EPS)
    assert reference.pairwise_distances(X, X.copy(), "cosine")[3, 3] == 1
    assert_array_equal(reference.pdist(scale * np.array([[0.1, 0.1, 0.1], [1, 2, 4]]), "correlation"), [1])


def test_timestamps():
    assert_array_equal(reference.pdist([[T], [T + 3], [T + 7]]), [3, 7, 4])


def test_distances_that_are_equal_in_float64_are_ties():
    X = [[2**26, 2], [2**26, 1], [2**26, 0]]
    assert_array_equal(reference.kneighbors(X, [[0, 0]], 3)[1], [[1, 2, 0]])
    assert_array_equal(reference.pairwise_distances_argmin_min([[0, 0]], X)[0], [1])


def test_memory_does_not_grow_with_the_number_of_pairs():
    X, Y = make_pair("normal", 1000, 50, 784)
    tracemalloc.start()
    reference.pairwise_distances(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * len(Y) / 20


@pytest.mark.parametrize("own_rows", [False, True])
def test_neighbors_match_scikit_learn(own_rows):
    X, queries = make_pair("normal", 200, 30, 3)
    queries = None if own_rows else queries
    peer = neighbors.NearestNeighbors(algorithm="kd_tree").fit(X)
    distances, indices = reference.kneighbors(X, queries)
    assert_array_equal(indices, peer.kneighbors(queries)[1])
    assert_allclose(distances, peer.kneighbors(queries)[0], rtol=8 * EPS)
    expected = peer.radius_neighbors(queries, sort_results=True)[1]
    assert_same_lists(reference.radius_neighbors(X, queries, sort_results=True)[1], expected)
    assert_same_lists(reference.radius_neighbors(X, queries)[1], [np.sort(row) for row in expected])


def test_ties_and_duplicates():
    assert_array_equal(reference.kneighbors([[1], [1], [1], [0]], None, 2)[1], [[1, 2], [0, 2], [0, 1], [0, 1]])
    assert_same_lists(reference.radius_neighbors([[1], [1], [0]], None, 0)[1], [[1], [0], []])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_votes_match_scikit_learn(weights, rng):
    X, queries = make_pair("normal", 200, 30, 3)
    queries[:3] = X[:3]
    labels, targets = rng.choice(list("cab"), size=200), rng.random((200, 2))
    classifier = neighbors.KNeighborsClassifier(weights=weights, algorithm="kd_tree").fit(X, labels)
    regressor = neighbors.KNeighborsRegressor(weights=weights, algorithm="kd_tree").fit(X, targets)
    assert_within(
        reference.knn_probabilities(X, labels, queries, weights=weights), classifier.predict_proba(queries), 32 * EPS
    )
    assert_within(reference.knn_regression(X, targets, queries, weights=weights), regressor.predict(queries), 32 * EPS)


@pytest.mark.parametrize("seed", range(4))
def test_seeding_matches_scikit_learn(seed, rng):
    X = make_rows("blobs", 400, 4, seed=seed)
    options = {"sample_weight": rng.random(400) if seed % 2 else None, "random_state": seed}
    assert_array_equal(reference.kmeans_plusplus(X, 12, **options)[1], cluster.kmeans_plusplus(X, 12, **options)[1])


@pytest.mark.parametrize("options", [{}, {"tol": 0}, {"tol": 0.05}, {"max_iter": 2}])
def test_lloyd_matches_scikit_learn(options):
    X = make_rows("normal", 500, 3)
    peer = cluster.KMeans(7, init=X[:7], **options).fit(X)
    result = reference.kmeans(X, X[:7], **options)
    assert_array_equal(result.labels, peer.labels_)
    assert result.n_iter == peer.n_iter_
    assert_within(result.centers, peer.cluster_centers_, mean_bound(X))
    assert_allclose(result.inertia, peer.inertia_, rtol=X.size * EPS)


def test_lloyd_counts_weights_as_copies(rng):
    X, weights = make_rows("normal", 200, 2), rng.integers(4, size=200)
    weighted = reference.kmeans(X, X[:4], sample_weight=weights)
    copied = reference.kmeans(np.repeat(X, weights, axis=0), X[:4])
    assert weighted.n_iter == copied.n_iter
    assert_within(weighted.centers, copied.centers, mean_bound(X))


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_kmeans_at_any_scale(scale):
    X = make_rows("blobs", 200, 2)
    init, indices = reference.kmeans_plusplus(X, 5, random_state=0)
    assert_array_equal(reference.kmeans_plusplus(scale * X, 5, random_state=0)[1], indices)
    assert_array_equal(reference.kmeans(scale * X, scale * init).centers, scale * reference.kmeans(X, init).centers)


def test_empty_clusters_take_the_farthest_rows_that_can_be_spared():
    X = [[0], [1], [3], [-3], [9], [120]]
    result = reference.kmeans(X, [[0], [100], [500], [600]], sample_weight=[1, 1, 1, 1, 0, 1], max_iter=1)
    assert_array_equal(result.centers.ravel(), [0.5, 120, 3, -3])
    assert_array_equal(reference.kmeans([[2], [2], [9]], [[2], [9], [50]]).centers.ravel(), [2, 9, 50])


def test_minibatch_step_matches_scikit_learn(rng):
    X, weights = make_rows("blobs", 300, 3), rng.random(300)
    peer = cluster.MiniBatchKMeans(6, init=X[:6], reassignment_ratio=0)
    centers, counts = X[:6], np.zeros(6)
    for rows in np.split(np.arange(300), 5):
        peer.partial_fit(X[rows], sample_weight=weights[rows])
        centers, counts = reference.minibatch_step(X[rows], centers, counts, sample_weight=weights[rows])
        assert_within(centers, peer.cluster_centers_, mean_bound(X))


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="taxi"):
        reference.pdist([[0], [1]], "taxi")
    with pytest.raises(ValueError, match="rank"):
        reference.knn_regression([[0], [1]], [0, 1], n_neighbors=1, weights="rank")
