"""The reference's clustering against scikit-learn, SciPy and examples small enough to work out."""

import itertools

import numpy as np
import pytest
from clusterings import (
    assert_greedy,
    assert_same_linkage,
    assert_same_partition,
    column,
    each_covariance_type,
    each_method,
    mixture_start,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn import cluster, metrics
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from strategies import make_rows

from fastml import reference


@pytest.mark.parametrize(("kind", "eps"), [("blobs", 0.9), ("integers", 1)])
@pytest.mark.parametrize("weights", [None, 1 + np.arange(150) % 3], ids=["plain", "weighted"])
def test_dbscan(kind, eps, weights):
    X = make_rows(kind, 150, 2 if kind == "blobs" else 3)
    expected = cluster.DBSCAN(eps, min_samples=9, algorithm="kd_tree").fit(X, sample_weight=weights)
    labels, cores = reference.dbscan(X, eps, 9, sample_weight=weights)
    assert 0 < len(cores) < np.sum(labels >= 0)
    assert_array_equal(labels, expected.labels_)
    assert_array_equal(cores, expected.core_sample_indices_)


@pytest.mark.parametrize("max_eps", [np.inf, 9])
def test_optics(max_eps):
    # Whole distances have many ties, and scikit-learn's rounding leaves them as they are.
    X = np.round(8 * make_rows("blobs", 100, 2))
    expected = cluster.OPTICS(max_eps=max_eps, metric="manhattan", cluster_method="dbscan", eps=8.5).fit(X)
    result = reference.optics(X, 5, max_eps, metric="manhattan")
    for name, values in result._asdict().items():
        assert_allclose(values, getattr(expected, f"{name}_"), rtol=1e-15)
    labels = reference.optics_dbscan(result.reachability, result.core_distances, result.ordering, 8.5)
    assert_array_equal(labels, expected.labels_)


def test_denclue_ends_at_the_peaks_of_the_kernel_density(rng):
    X, weights = make_rows("blobs", 120, 2), rng.random(120)
    result = reference.denclue(X, 1.2, tol=1e-8, max_iter=2000, sample_weight=weights)
    log_density = KernelDensity(bandwidth=1.2).fit(X, sample_weight=weights).score_samples
    assert_allclose(result.densities, np.exp(log_density(X)) * 2 * np.pi * 1.2**2, rtol=1e-9)
    for step in 1e-3 * np.vstack([np.eye(2), -np.eye(2)]):
        assert np.all(log_density(result.attractors + step) < log_density(result.attractors))
    predicted = reference.denclue_predict(X, result, X, tol=1e-8, max_iter=2000, sample_weight=weights)
    assert_array_equal(predicted, result.labels)


@each_method
def test_linkage(method):
    X = make_rows("blobs", 90, 3)
    assert_same_linkage(reference.linkage(X, method), hierarchy.linkage(X, method))


@each_method
def test_the_replay_accepts_any_order_of_ties_but_no_other_method(method):
    X = make_rows("integers", 60, 3)
    distances = reference.pairwise_distances(X)
    for Z in (reference.linkage(X, method), hierarchy.linkage(X, method)):
        assert_greedy(Z, distances, method)
    with pytest.raises(AssertionError, match="merge"):
        assert_greedy(hierarchy.linkage(X, "single" if method == "average" else "average"), distances, method)


def test_cut_tree():
    Z = hierarchy.linkage(make_rows("blobs", 60, 3), "average")
    for k in (1, 2, 7, 60):
        assert_same_partition(reference.cut_tree(Z, k), hierarchy.fcluster(Z, k, "maxclust"))
    Z = hierarchy.linkage(make_rows("normal", 60, 5), "centroid")
    assert not hierarchy.is_monotonic(Z)
    for height in Z[:, 2]:
        expected = hierarchy.fcluster(Z, np.nextafter(height, 0), "distance")
        assert_same_partition(reference.cut_tree(Z, height=height), expected)


def test_diana_on_five_objects():
    # Row 0 is the most remote, and only row 1 follows it. Row 2 then leaves rows 3 and 4.
    Z = reference.diana(squareform([2, 6, 10, 9, 5, 9, 8, 4, 5, 3]), "precomputed")
    assert Z.tolist() == [[0, 1, 2, 2], [3, 4, 3, 2], [2, 6, 5, 3], [5, 7, 10, 5]]
    assert reference.divisive_coefficient(Z) == pytest.approx(0.7)


def test_diana_against_means_taken_afresh():
    distances = reference.pairwise_distances(make_rows("normal", 40, 3))
    Z = reference.diana(distances, "precomputed")
    assert hierarchy.is_monotonic(Z)
    for node in hierarchy.to_tree(Z, rd=True)[1][40:]:
        rest = node.pre_order()
        assert node.dist == distances[np.ix_(rest, rest)].max()
        splinter = []
        while len(rest) > 1:
            gains = distances[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1)
            gains -= distances[np.ix_(rest, splinter)].mean(axis=1) if splinter else 0
            if gains.max() <= 0:
                break
            splinter.append(rest.pop(gains.argmax()))
        assert set(splinter) in (set(node.left.pre_order()), set(node.right.pre_order()))


def test_pam_against_every_swap(rng):
    distances, weights = reference.pairwise_distances(make_rows("blobs", 30, 2)), rng.random(30)
    medoids = reference.pam_swap(distances, [0, 1, 2], sample_weight=weights)
    costs = reference.swap_costs(distances, medoids, sample_weight=weights)
    for i, row in itertools.product(range(3), range(30)):
        swapped = np.where(np.arange(3) == i, row, medoids)
        assert costs[i, row] == pytest.approx(np.sum(weights * distances[swapped].min(axis=0)), rel=1e-13)
    assert costs.min() == pytest.approx(reference.medoid_cost(distances, medoids, sample_weight=weights), rel=1e-13)


@each_covariance_type
def test_mixture_with_weights_as_copies(covariance_type):
    X, counts = make_rows("blobs", 200, 3), np.arange(200) % 4
    start, options = mixture_start(X, 3, covariance_type)
    expected = GaussianMixture(**options, random_state=0).fit(np.repeat(X, counts, axis=0))
    mixture, bounds = reference.gaussian_mixture(X, start, sample_weight=counts)
    assert_allclose(bounds, expected.lower_bounds_, rtol=1e-10)
    for name in ("weights", "means", "covariances"):
        assert_allclose(getattr(mixture, name), getattr(expected, f"{name}_"), rtol=1e-9)
    log_likelihoods, shares = reference.mixture_expectation(X, mixture)
    assert_allclose(log_likelihoods, expected.score_samples(X), rtol=1e-9)
    assert_allclose(shares, expected.predict_proba(X), atol=1e-9)


def test_a_glvq_step_is_down_the_gradient(rng):
    x, prototypes = rng.normal(size=3), rng.normal(size=(2, 3))

    def loss(points):
        d1, d2 = np.square(x - points).sum(axis=1)
        return 1 / (1 + np.exp(-4 * (d1 - d2) / (d1 + d2)))

    nudges = 1e-6 * np.eye(6).reshape(6, 2, 3)
    gradient = np.reshape([(loss(prototypes + nudge) - loss(prototypes - nudge)) / 2e-6 for nudge in nudges], (2, 3))
    step = reference.lvq([x], [0], prototypes, [0, 1], max_iter=1) - prototypes
    assert_allclose(step, -0.1 * np.square(x - prototypes).sum() / 4 * gradient, rtol=1e-6)


def test_lvq_rates_fall_by_epoch_and_stop_at_one():
    options = {"prototypes": column(0, 100), "prototype_labels": [0, 1], "method": "lvq1", "learning_rate": 0.5}
    assert reference.lvq([[8]], [0], max_iter=2, **options)[0] == 5
    assert reference.lvq(column(8, 100, 100), [0, 1, 1], max_iter=1, sample_weight=[10, 1, 1], **options)[0] == 8


def test_scores_of_geometry(rng):
    X, labels = make_rows("blobs", 80, 3), np.append(rng.integers(4, size=79), 9)
    assert_allclose(reference.silhouette_samples(X, labels), metrics.silhouette_samples(X, labels), atol=1e-12)
    for name in ("davies_bouldin_score", "calinski_harabasz_score"):
        # scikit-learn's distance from a lone row to itself is the root of a rounding error.
        assert getattr(reference, name)(X, labels) == pytest.approx(getattr(metrics, name)(X, labels), rel=1e-7)


@pytest.mark.parametrize("classes", [(1, 1), (1, 3), (4, 7), (10**9, 10**9), (10**9, 1)], ids=str)
def test_scores_of_agreement(classes, rng):
    a, b = (rng.integers(k, size=60) for k in classes)
    assert reference.adjusted_rand_score(a, b) == pytest.approx(metrics.adjusted_rand_score(a, b), abs=1e-15)
    for method in ("arithmetic", "geometric", "min", "max"):
        expected = metrics.normalized_mutual_info_score(a, b, average_method=method)
        assert reference.normalized_mutual_info_score(a, b, method) == pytest.approx(expected, abs=1e-13)


def test_gower_is_a_mean_of_manhattan_and_hamming(rng):
    numbers, codes = rng.normal(size=(30, 3)), rng.integers(3, size=(30, 2))
    manhattan = reference.pdist(numbers / np.ptp(numbers, axis=0), "manhattan")
    expected = (manhattan + 2 * reference.pdist(codes, "hamming")) / 5
    table = np.hstack([numbers.astype(object), codes.astype(str).astype(object)])
    assert_allclose(reference.pdist(table, "gower"), expected, rtol=1e-13)
    coded = reference.gower_distances(np.hstack([numbers, codes]), categorical=[3, 4])
    assert_allclose(squareform(coded), expected, rtol=1e-13)
