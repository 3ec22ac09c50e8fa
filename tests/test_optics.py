import numpy as np
import pytest
from clusterings import (
    NEAR_KINDS,
    assert_same_on_one_thread,
    assert_same_partition,
    column,
    radius_for,
    rows,
    shiftable,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as peer
from strategies import EPS, T, make_rows

from fastml import reference
from fastml.cluster import OPTICS, cluster_optics_dbscan, cluster_optics_xi


def graph(model):
    return [model.ordering_, model.core_distances_, model.reachability_, model.predecessor_]


def assert_same_graph(computed, expected, rtol=0.0):
    for ours, theirs in zip(computed, expected, strict=True):
        assert_allclose(ours, theirs, rtol=rtol)


def check(X, min_samples=5, max_eps=np.inf):
    model = OPTICS(min_samples=min_samples, max_eps=max_eps).fit(X)
    assert_same_graph(graph(model), reference.optics(X, min_samples, max_eps), 4 * (X.shape[1] + 4) * EPS)


@pytest.fixture(scope="module")
def fitted():
    X = make_rows("blobs", 600, 2)
    return X, OPTICS(min_samples=6).fit(X)


@given(X=rows(NEAR_KINDS, min_rows=8), min_samples=st.integers(2, 8), count=st.none() | st.integers(8, 30))
def test_against_the_reference(X, min_samples, count):
    check(X, min_samples, radius_for(reference.pairwise_distances(X), count) if count else np.inf)


@pytest.mark.parametrize(
    ("kind", "d", "dtype", "max_eps"),
    [
        ("blobs", 2, np.float64, np.inf),
        ("blobs", 2, np.float64, 0.3),
        ("far_groups", 3, np.float64, 0.6),
        ("blobs", 33, np.float64, np.inf),
        ("blobs", 33, np.float64, 6.5),
        ("integers", 5, np.float64, np.inf),
        ("integers", 6, np.float64, np.sqrt(3)),
        ("offset", 9, np.float32, np.inf),
    ],
)
def test_thousands_of_rows(kind, d, dtype, max_eps):
    check(make_rows(kind, 2051, d, dtype), 7, max_eps)


@pytest.mark.parametrize(
    "options",
    [{}, {"min_samples": 0.04, "max_eps": 12}, {"cluster_method": "dbscan", "eps": 6.5}, {"min_cluster_size": 0.1}],
    ids=str,
)
def test_against_scikit_learn(options):
    # Whole distances are left as they are by its rounding.
    distances = reference.pairwise_distances(np.round(8 * make_rows("blobs", 150, 2)), metric="manhattan")
    ours, theirs = (kind(metric="precomputed", **options).fit(distances) for kind in (OPTICS, peer.OPTICS))
    assert_same_graph(graph(ours), graph(theirs), 4 * EPS)
    assert_array_equal(ours.labels_, theirs.labels_)


def test_p_chooses_the_metric():
    X = make_rows("integers", 200, 4)
    assert_same_graph(graph(OPTICS(p=1).fit(X)), reference.optics(X, metric="manhattan"))


@pytest.mark.parametrize("xi", [0.01, 0.05, 0.3])
@pytest.mark.parametrize(("size", "correction"), [(None, True), (None, False), (25, True), (0.02, True)])
def test_xi_extraction_is_scikit_learns(fitted, xi, size, correction):
    _, model = fitted
    options = {name: getattr(model, f"{name}_") for name in ("reachability", "predecessor", "ordering")}
    options |= {"min_samples": 6, "xi": xi, "min_cluster_size": size, "predecessor_correction": correction}
    assert_same_graph(cluster_optics_xi(**options), peer.cluster_optics_xi(**options))


@given(X=rows(["duplicates", "integers"], min_rows=20), min_samples=st.integers(2, 6), max_eps=st.floats(1, 9))
def test_xi_extraction_among_zeros_and_infinities(X, min_samples, max_eps):
    ordering, _, reachability, predecessor = reference.optics(X, min_samples, max_eps)
    options = {"reachability": reachability, "predecessor": predecessor, "ordering": ordering}
    with np.errstate(divide="ignore"):
        labels, clusters = peer.cluster_optics_xi(**options, min_samples=min_samples)
    found = cluster_optics_xi(**options, min_samples=min_samples)
    assert_array_equal(found[0], labels)
    assert found[1].tolist() == clusters.tolist()


def test_the_estimator_extracts_by_xi(fitted):
    _, model = fitted
    options = {name: getattr(model, f"{name}_") for name in ("reachability", "predecessor", "ordering")}
    assert_same_graph((model.labels_, model.cluster_hierarchy_), peer.cluster_optics_xi(**options, min_samples=6))


@pytest.mark.parametrize("quantile", [0.2, 0.6, 1])
def test_recutting_gives_the_core_points_of_dbscan(fitted, quantile):
    X, model = fitted
    eps = np.quantile(model.core_distances_, quantile, method="lower")
    options = {name: getattr(model, f"{name}_") for name in ("reachability", "core_distances", "ordering")}
    assert_array_equal(cluster_optics_dbscan(**options, eps=eps), reference.optics_dbscan(**options, eps=eps))
    labels, cores = reference.dbscan(X, eps * (1 + 1e-9), 6)
    assert_same_partition(cluster_optics_dbscan(**options, eps=eps * (1 + 1e-9))[cores], labels[cores])


def test_a_shift_changes_nothing_and_a_tiny_scale_is_kept():
    X = shiftable(make_rows("blobs", 300, 3))
    ordering, cores, reachability, predecessor = expected = graph(OPTICS().fit(X))
    assert_same_graph(graph(OPTICS().fit(X + T)), expected)
    assert_same_graph(graph(OPTICS().fit(X / 2**70)), [ordering, cores / 2**70, reachability / 2**70, predecessor])


@pytest.mark.parametrize(("d", "max_eps"), [(2, 0.5), (20, np.inf)])
def test_one_thread_as_many(d, max_eps):
    X = make_rows("duplicates", 5000, d)
    assert_same_on_one_thread(lambda: graph(OPTICS(max_eps=max_eps).fit(X)))


def test_all_points_equal():
    model = OPTICS().fit(np.ones((2000, 2)))
    assert_array_equal(model.ordering_, np.arange(2000))
    assert not model.reachability_[1:].any()
    assert not model.labels_.any()


@pytest.mark.filterwarnings("ignore:.*max_eps:UserWarning")
@pytest.mark.parametrize("method", ["xi", "dbscan"])
def test_all_noise(method):
    model = OPTICS(min_samples=2, max_eps=1, cluster_method=method).fit(column(T, T + 3, T + 7))
    assert np.isinf(model.reachability_).all()
    assert model.labels_.tolist() == model.predecessor_.tolist() == [-1, -1, -1]


@pytest.mark.parametrize(
    "options",
    [
        {"min_samples": 11},
        {"xi": 2},
        {"cluster_method": "knee"},
        {"eps": 2, "max_eps": 1.5, "cluster_method": "dbscan"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        OPTICS(**options).fit(column(*range(10)) / 10)
