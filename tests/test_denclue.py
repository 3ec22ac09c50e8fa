import numpy as np
import pytest
from clusterings import assert_same_on_one_thread, assert_same_partition, column, rows, shiftable
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import EPS, T, assert_within, make_pair, make_rows

from fastml import reference
from fastml.cluster import DENCLUE


def assert_same_clusters(computed, expected):
    assert_array_equal(computed == -1, np.equal(expected, -1))
    assert_same_partition(computed, expected)


def check(X, bandwidth=None, weights=None, **options):
    model = DENCLUE(bandwidth, **options).fit(X, sample_weight=weights)
    expected = reference.denclue(X, bandwidth, sample_weight=weights, **options)
    assert_allclose([model.bandwidth_, model.threshold_], [expected.bandwidth, expected.threshold], rtol=1e-10)
    assert_allclose(model.densities_, expected.densities, rtol=1e-10, atol=4 * EPS)
    assert_same_clusters(model.labels_, expected.labels)
    assert model.n_iter_ == expected.n_iter
    # A climb that starts near a saddle magnifies its rounding errors.
    bound = 1e-6 * expected.bandwidth + 8 * np.finfo(X.dtype).eps * np.abs(X).max()
    kept = slice(None) if weights is None else weights > 0
    assert_within(model.attractors_[kept], expected.attractors[kept], bound)
    # End points on one peak can be equally dense to the last digit, so compare their heights, not their places.
    assert model.cluster_centers_.shape == expected.centers.shape
    if len(expected.centers):
        found, best = (
            reference.kernel_density(X, centers, expected.bandwidth, sample_weight=weights)
            for centers in (model.cluster_centers_, expected.centers)
        )
        members = expected.labels >= 0
        assert_allclose(found[model.labels_[members]], best[expected.labels[members]], rtol=1e-6)
    return model, expected


@given(
    X=rows(["normal", "blobs", "duplicates", "uneven_columns", "huge", "tiny"], max_rows=70),
    noise_threshold=st.sampled_from([0, 0.1, 0.77]),
    merge_radius=st.sampled_from([0.3, 1, 2]),
    weighted=st.booleans(),
)
def test_against_the_reference(X, noise_threshold, merge_radius, weighted):
    weights = 0.5 + np.arange(len(X)) % 3 if weighted else None
    check(X, None, weights, noise_threshold=noise_threshold, merge_radius=merge_radius)


@pytest.mark.parametrize(
    ("kind", "d", "dtype", "bandwidth"),
    [("blobs", 2, np.float64, 0.3), ("blobs", 17, np.float64, 1.6), ("blobs", 3, np.float32, None)],
)
def test_a_thousand_rows(kind, d, dtype, bandwidth):
    model, _ = check(make_rows(kind, 1027, d, dtype), bandwidth, noise_threshold=0.7, max_iter=8)
    assert model.labels_.max() > 1


def test_rows_at_exactly_the_merge_radius_are_joined(rng):
    check(rng.integers(25, size=(300, 2)).astype(float), 0.5, merge_radius=2, max_iter=3)
    assert_same_clusters(DENCLUE(0.125, merge_radius=8).fit_predict(column(0, 1, 2, 4)), [0, 0, 0, 1])


def test_clusters_are_numbered_by_their_centres():
    assert DENCLUE(0.1).fit_predict(column(5, 0, 9, 0, 9, 9)).tolist() == [1, 0, 2, 0, 2, 2]


def test_a_ridge_joins_its_peaks_unless_it_is_below_the_threshold():
    X, weights = column(*range(13)), np.array([30, *[1] * 11, 30])
    assert not DENCLUE(1.1, noise_threshold=0.01).fit_predict(X, sample_weight=weights).any()
    labels = DENCLUE(1.1, noise_threshold=0.5).fit_predict(X, sample_weight=weights)
    assert_same_clusters(labels[[0, 2, 6, 10, 12]], [0, 0, -1, 1, 1])


def test_the_default_bandwidth():
    pairs = column(-3.1, -2.9, 2.9, 3.1)
    assert DENCLUE().fit(pairs, sample_weight=[8] * 4).bandwidth_ == pytest.approx(pairs.std() / 2 / 2)
    assert DENCLUE().fit(column(-3, 3), sample_weight=[16, 16]).bandwidth_ == 6 / 2  # half the gap is more


def test_predict():
    X, queries = make_pair("blobs", 300, 100, 2)
    queries[0] = 1e6
    model, fitted = check(X, 0.6, noise_threshold=0.8)
    expected = reference.denclue_predict(X, fitted, queries)
    assert expected[1:].min() < 0 < expected.max()
    assert_same_clusters(np.append(model.labels_, model.predict(queries)), np.append(fitted.labels, expected))
    assert_array_equal(model.predict(X), model.labels_)
    assert model.predict(queries[5:6]) == model.predict(queries)[5]


def test_weights_as_copies():
    X, counts = make_rows("blobs", 200, 2), np.arange(200) % 4
    model, _ = check(X, weights=counts)
    copied = DENCLUE().fit(np.repeat(X, counts, axis=0))
    assert_array_equal(np.repeat(model.labels_, counts), copied.labels_)
    assert_allclose(np.repeat(model.densities_, counts), copied.densities_, rtol=1e-10)
    assert_array_equal(model.labels_[counts == 0], copied.predict(X[counts == 0]))


def test_a_shift_changes_nothing():
    X = shiftable(make_rows("blobs", 300, 2))
    near, far = DENCLUE().fit(X), DENCLUE().fit(X + T)
    assert_array_equal(far.labels_, near.labels_)
    assert_allclose(far.densities_, near.densities_, rtol=1e-10)
    assert_within(far.attractors_ - T, near.attractors_, 2e-3 * near.bandwidth_)  # a last step more or less


@pytest.mark.parametrize("d", [2, 17])
def test_one_thread_as_many(d):
    def compute():
        model = DENCLUE(max_iter=10).fit(make_rows("blobs", 2500, d))
        return [model.labels_, model.densities_, model.attractors_]

    assert_same_on_one_thread(compute)


@pytest.mark.parametrize("n", [1, 2000])
def test_all_points_equal(n):
    model = DENCLUE().fit(np.full((n, 2), 0.1))
    assert model.bandwidth_ == model.n_iter_ == 1
    assert not model.labels_.any()
    assert_allclose(model.cluster_centers_, [[0.1, 0.1]], rtol=n * EPS)


def test_all_noise():
    model = DENCLUE(0.1, noise_threshold=2).fit(column(0, 3, 7))
    assert model.labels_.tolist() == model.predict(column(0, 3, 7)).tolist() == [-1, -1, -1]
    assert model.cluster_centers_.shape == (0, 1)


@pytest.mark.parametrize("name", ["bandwidth", "noise_threshold", "merge_radius", "tol", "max_iter"])
def test_bad_parameters_are_named(name):
    with pytest.raises(ValueError, match=name):
        DENCLUE(**{name: -1}).fit(column(0, 1))


def test_the_default_bandwidth_suits_many_columns():
    groups = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 50)) + 5 * groups[:, None]
    assert_same_clusters(DENCLUE().fit_predict(X), groups)
