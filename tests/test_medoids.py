import numpy as np
import pytest
from clusterings import assert_same_on_one_thread, column, rows, shiftable
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from strategies import EPS, T, assert_distances, make_pair, make_rows, seeds

from fastml import reference
from fastml.cluster import KMedoids


def assert_labelled(model, to_medoids, weights=None, eps=EPS):
    least = to_medoids.min(axis=1)
    assert len(set(model.medoid_indices_)) == model.n_clusters
    assert_allclose(to_medoids[np.arange(len(least)), model.labels_], least, rtol=1e3 * EPS)
    assert_allclose(model.inertia_, np.sum(least * (1 if weights is None else weights)), rtol=eps + 1e4 * EPS)


def assert_no_swap_helps(model, distances, weights=None, eps=EPS):
    assert_labelled(model, distances[:, model.medoid_indices_], weights, eps)
    best = reference.swap_costs(distances, model.medoid_indices_, sample_weight=weights).min()
    assert best >= model.inertia_ * (1 - 4 * eps - 1e5 * EPS)


@given(
    X=rows(), k=st.integers(1, 20), init=st.sampled_from(["k-medoids++", "random"]), weighted=st.booleans(), seed=seeds
)
def test_pam_ends_where_no_swap_helps(X, k, init, weighted, seed):
    weights = (1 + np.arange(len(X))) % 4 / 2 if weighted else None
    k = min(k, len(np.unique(X[weights > 0] if weighted else X, axis=0)))
    model = KMedoids(k, init=init, random_state=seed).fit(X, sample_weight=weights)
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert not weighted or weights[model.medoid_indices_].all()
    assert_no_swap_helps(model, reference.pairwise_distances(X), weights)


@pytest.mark.parametrize(
    ("kind", "d", "k", "dtype"),
    [
        ("blobs", 2, 17, np.float64),
        ("normal", 33, 5, np.float64),
        ("integers", 4, 9, np.float64),
        ("far_groups", 17, 6, np.float64),
        ("offset", 17, 6, np.float32),
    ],
)
def test_thousands_of_rows(kind, d, k, dtype):
    X = make_rows(kind, 2051, d, dtype)
    assert_no_swap_helps(KMedoids(k, random_state=0).fit(X), reference.pairwise_distances(X), eps=np.finfo(dtype).eps)


def test_as_good_as_fasterpam():
    kmedoids = pytest.importorskip("kmedoids")
    X = make_rows("normal", 900, 8)
    theirs = kmedoids.fasterpam(reference.pairwise_distances(X), 20, random_state=0, n_cpu=1)
    assert KMedoids(20, random_state=0).fit(X).inertia_ <= 1.01 * theirs.loss


def test_a_start_that_no_swap_improves_is_kept():
    X = make_rows("blobs", 150, 3)
    start = reference.pam_swap(reference.pairwise_distances(X), range(6))
    assert_array_equal(KMedoids(6, init=start).fit(X).medoid_indices_, start)


def test_more_starts_find_a_lower_cost():
    X = make_rows("normal", 150, 8)
    once, often = ([KMedoids(12, n_init=n, random_state=seed).fit(X).inertia_ for seed in range(8)] for n in (1, 10))
    assert np.mean(often) < np.mean(once)


def test_another_metric_and_its_precomputed_matrix():
    X, queries = make_pair("integers", 200, 40, 6)
    distances, to_fitted = (reference.pairwise_distances(part, X, "manhattan") for part in (X, queries))
    for metric, fitted, asked in [("manhattan", X, queries), ("precomputed", distances, to_fitted)]:
        model = KMedoids(5, metric=metric, random_state=0).fit(fitted)
        assert_no_swap_helps(model, distances)
        assert_array_equal(model.labels_, distances[:, model.medoid_indices_].argmin(axis=1))
        assert_array_equal(model.predict(asked), to_fitted[:, model.medoid_indices_].argmin(axis=1))
    assert model.cluster_centers_ is None


def test_predict_transform_and_score():
    X, queries = make_pair("blobs", 200, 50, 5)
    model = KMedoids(4, random_state=0).fit(X)
    expected = reference.pairwise_distances(queries, model.cluster_centers_)
    assert_distances(model.transform(queries), expected, "euclidean", 5, np.float64)
    assert_array_equal(model.predict(queries), expected.argmin(axis=1))
    assert model.score(queries) == pytest.approx(-expected.min(axis=1).sum(), rel=1e-12)


def test_clara_labels_every_row_and_comes_near_pam():
    X = make_rows("blobs", 2000, 3)
    model = KMedoids(5, method="clara", sample_size=300, random_state=0).fit(X)
    assert_labelled(model, reference.pairwise_distances(X, X[model.medoid_indices_]))
    assert model.inertia_ < 1.1 * KMedoids(5, random_state=0).fit(X).inertia_


def test_clara_on_a_sample_of_every_row_is_pam():
    X = make_rows("blobs", 100, 3)
    model = KMedoids(5, method="clara", sample_size=100, random_state=0).fit(X)
    assert_no_swap_helps(model, reference.pairwise_distances(X))


@pytest.mark.usefixtures("little_memory")
def test_without_room_for_the_matrix_pam_is_refused_and_auto_samples():
    X = make_rows("blobs", 8000, 2)
    with pytest.raises(MemoryError, match=r"(?i)clara"):
        KMedoids(method="pam").fit(X)
    model = KMedoids(random_state=0).fit(X)
    assert_labelled(model, reference.pairwise_distances(X, X[model.medoid_indices_]))


def test_weights_as_copies():
    X, counts = make_rows("blobs", 150, 3), np.arange(150) % 4
    copies = np.repeat(X, counts, axis=0)
    model = KMedoids(5, random_state=0).fit(X, sample_weight=counts)
    copied = KMedoids(5, init=np.cumsum(counts)[model.medoid_indices_] - 1).fit(copies)
    assert_array_equal(copied.cluster_centers_, model.cluster_centers_)
    assert copied.inertia_ == pytest.approx(model.inertia_, rel=1e-12)


def test_a_shift_changes_nothing():
    X = shiftable(make_rows("blobs", 300, 3))
    near, far = (KMedoids(random_state=0).fit(part) for part in (X, X + T))
    assert_array_equal(far.medoid_indices_, near.medoid_indices_)
    assert far.inertia_ == pytest.approx(near.inertia_, rel=1e-12)


@pytest.mark.parametrize("method", ["pam", "clara"])
def test_one_thread_as_many(method):
    def compute():
        model = KMedoids(20, method=method, random_state=0).fit(make_rows("normal", 3000, 9))
        return [model.medoid_indices_, model.labels_, model.inertia_]

    assert_same_on_one_thread(compute)


@pytest.mark.parametrize("method", ["pam", "clara"])
@pytest.mark.parametrize("X", [column(2, 2, 2, 9, 9), np.ones((500, 2))], ids=["two points", "one point"])
def test_more_clusters_than_distinct_points(X, method):
    with pytest.warns(ConvergenceWarning):
        model = KMedoids(3, method=method, random_state=0).fit(X)
    assert model.inertia_ == 0
    assert model.n_iter_ <= 3
    assert_array_equal(model.cluster_centers_[model.labels_], X)


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 5},
        {"method": "fast"},
        {"n_init": 0},
        {"sample_size": 1, "method": "clara"},
        *[{"init": init} for init in ("build", [0], [0, 4], [1, 1])],
    ],
    ids=str,
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KMedoids(**{"n_clusters": 2} | options).fit(column(0, 1, 5, 6))
