import numpy as np
import pytest
import scipy.sparse as sp
from clusterings import assert_same_on_one_thread, column, radius_for, rows, shiftable
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import cluster as peer
from strategies import T, make_pair, make_rows

from fastml import reference
from fastml.cluster import DBSCAN


def check(X, eps, min_samples, weights=None, **metric):
    model = DBSCAN(eps, min_samples=min_samples, **metric).fit(X, sample_weight=weights)
    labels, cores = reference.dbscan(X, eps, min_samples, sample_weight=weights, **metric)
    assert_array_equal(model.core_sample_indices_, cores)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.components_, X[cores])
    return model


def typical_radius(X, count, **metric):
    return float(1.0001 * np.median(np.sort(reference.pairwise_distances(X[:50], X, **metric))[:, count]))


@given(X=rows(), count=st.integers(0, 12), min_samples=st.integers(1, 9), weighted=st.booleans())
def test_against_the_reference(X, count, min_samples, weighted):
    weights = (1 + np.arange(len(X))) % 4 / 2 if weighted else None
    check(X, radius_for(reference.pairwise_distances(X), count), min_samples, weights)


@pytest.mark.parametrize(
    ("kind", "d", "dtype"),
    [
        *[("blobs", d, np.float64) for d in (1, 2, 3, 6, 33)],
        *[(kind, d, np.float64) for kind in ("far_groups", "outlier", "duplicates") for d in (2, 17)],
        ("offset", 3, np.float32),
        ("far_groups", 33, np.float32),
    ],
)
def test_thousands_of_rows(kind, d, dtype):
    X = make_rows(kind, 2051, d, dtype)
    labels = check(X, typical_radius(X, 8), 9).labels_
    assert labels.min() < 0 <= labels.max()


@pytest.mark.parametrize(("d", "side"), [(2, 75), (3, 20), (12, 2)])
@pytest.mark.parametrize("square", [1, 2, 3])
def test_a_distance_of_exactly_eps_is_within_it(d, side, square, rng):
    # The square of the rounded root of 3 is less than 3.
    X = rng.integers(side, size=(1500, d)).astype(float)
    counts = np.sum(reference.pairwise_distances(X[:50], X) <= np.sqrt(square), axis=1)
    check(X, np.sqrt(square), int(np.median(counts)) + 1)


@pytest.mark.parametrize(("d", "count"), [(2, 8), (2, 100), (3, 8), (10, 8)])
def test_the_labels_are_scikit_learns(d, count):
    X = make_rows("blobs", 20_000 if d < 4 else 3000, d)
    ours, theirs = (kind(typical_radius(X, count), min_samples=count).fit(X) for kind in (DBSCAN, peer.DBSCAN))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)


def test_a_shared_border_point_joins_the_first_cluster_even_if_that_is_farther():
    X = column(10, 12, 13, 14, -8, -12, -13, -14, 0)
    assert DBSCAN(10, min_samples=4).fit_predict(X).tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(("metric", "kind"), [("manhattan", "blobs"), ("haversine", "sphere")])
def test_other_metrics(metric, kind):
    X = make_rows(kind, 1000, 2)
    check(X, typical_radius(X, 5, metric=metric), 6, metric=metric)


def test_haversine_reaches_across_the_date_line_and_the_pole():
    X = np.radians([[0, 179.9], [0, -179.9], [89.9, 0], [89.9, 180], [0, 0]])
    assert DBSCAN(np.radians(0.3), min_samples=2, metric="haversine").fit_predict(X).tolist() == [0, 0, 1, 1, -1]


def test_precomputed_distances_dense_and_sparse():
    X, queries = make_pair("duplicates", 300, 50, 2)
    distances, eps = reference.pairwise_distances(X), typical_radius(X, 8)
    expected = DBSCAN(eps, min_samples=9).fit(X)
    # Stored zeros are neighbours, stored values above eps are not, and the diagonal is implied.
    stored = np.nonzero((distances < 2 * eps) & ~np.eye(len(X), dtype=bool))
    graph = sp.csr_array((distances[stored], stored), shape=distances.shape)
    for matrix in (graph, distances):
        model = DBSCAN(eps, min_samples=9, metric="precomputed").fit(matrix)
        assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.predict(reference.pairwise_distances(queries, X)), expected.predict(queries))
    assert graph.nnz == len(stored[0])


def test_sparse_rows_as_dense():
    X = make_rows("sparse", 300, 6)
    eps = typical_radius(X, 5)
    assert_array_equal(DBSCAN(eps).fit_predict(sp.csr_array(X)), reference.dbscan(X, eps).labels)


@pytest.mark.parametrize("d", [2, 9])
def test_predict(d):
    X, queries = make_pair("blobs", 800, 300, d)
    eps = typical_radius(X, 4)
    model = DBSCAN(eps).fit(X)
    expected = reference.dbscan_predict(model.components_, model.labels_[model.core_sample_indices_], queries, eps)
    assert expected.min() < 0 < expected.max()
    assert_array_equal(model.predict(queries), expected)


def test_predict_at_exactly_eps_and_between_two_cores():
    assert DBSCAN(2, min_samples=1).fit(column(4, 0)).predict(column(2, -2, 6, 6.5)).tolist() == [0, 1, 0, -1]


@pytest.mark.parametrize("d", [2, 9])
def test_a_shift_and_weights_as_copies(d):
    X, counts = shiftable(make_rows("blobs", 600, d)), np.arange(600) % 4
    model = DBSCAN(typical_radius(X, 5), min_samples=8)
    expected = model.fit_predict(np.repeat(X, counts, axis=0))
    assert_array_equal(np.repeat(model.fit_predict(X + T, sample_weight=counts), counts), expected)


def test_a_row_of_no_weight_is_no_bridge():
    model = DBSCAN(1, min_samples=2).fit(column(0, 1, 2), sample_weight=[2, 0, 2])
    assert model.labels_.tolist() == [0, 0, 1]
    assert model.core_sample_indices_.tolist() == [0, 2]


@pytest.mark.parametrize(("n", "d"), [(30_000, 2), (4000, 20)])
def test_one_thread_as_many(n, d):
    X = make_rows("blobs", n, d)
    assert_same_on_one_thread(lambda: [DBSCAN(typical_radius(X, 5)).fit_predict(X)])


def test_timestamps_are_all_noise():
    model = DBSCAN(1, min_samples=2).fit(column(T, T + 3, T + 7))
    assert model.labels_.tolist() == [-1, -1, -1]
    assert model.components_.shape == (0, 1)
    assert model.predict([[T]]).tolist() == [-1]


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(("n", "d"), [(200_000, 2), (6000, 10)])
def test_every_row_a_neighbour_of_every_other(n, d):
    assert not DBSCAN().fit_predict(np.ones((n, d))).any()
    assert not DBSCAN(100).fit_predict(make_rows("normal", n, d)).any()


def test_a_radius_too_small_for_a_grid_finds_the_duplicates():
    check(make_rows("duplicates", 500, 3), 1e-100, 4)


@pytest.mark.parametrize("options", [{"eps": 0}, {"eps": np.nan}, {"min_samples": 0}, {"metric": "nearness"}], ids=str)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DBSCAN(**options).fit(column(0, 1))
