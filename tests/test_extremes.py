"""Values, weights and processor modes at the edge of what the fast paths assume."""

import platform

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from processes import run_python

from fastml import reference
from fastml.cluster import KMeans, kmeans_plusplus
from fastml.neighbors import NearestNeighbors


def test_sparse_rows_break_ties_as_dense_rows_do(rng):
    X = rng.integers(4, size=(3000, 6)) * 0.1
    model = KMeans(8, init=X[:8]).fit(X[:8])
    assert_array_equal(model.predict(sp.csr_array(X)), model.predict(X))


@pytest.mark.parametrize(("far", "weight"), [(1e6, 1e-20), (1e9, 1e-30), (1e17, 1e-60)])
def test_a_far_and_nearly_weightless_row_spoils_no_sum(far, weight, rng):
    X, weights, start = rng.normal(size=(5000, 3)) + 1000, np.ones(5000), np.zeros((1, 3))
    X[0], weights[0] = far, weight
    model, expected = (
        KMeans(1, init=start).fit(X, sample_weight=weights),
        reference.kmeans(X, start, sample_weight=weights),
    )
    assert model.inertia_ == pytest.approx(expected.inertia, rel=X.size * 2.0**-52)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_seeds_in_far_groups_are_told_apart(form):
    X = form([[0.0], [1], [2], [1e9], [1e9 + 1], [1e9 + 2]])
    assert_array_equal(kmeans_plusplus(X, 2, random_state=0)[1], [3, 1])


@pytest.mark.parametrize(("scale", "light"), [(1, 1e-44), (1, 1e-45), (1e-8, 1e-29)])
def test_seeds_among_weights_that_underflow_in_float32(scale, light, rng):
    X, weights = rng.normal(size=(300, 3)) * scale, rng.uniform(0.1, 3, 300) * light
    weights[0] = 1
    for seed in range(10):
        expected = reference.kmeans_plusplus(X, 6, sample_weight=weights, random_state=seed)[1]
        assert_array_equal(kmeans_plusplus(X, 6, sample_weight=weights, random_state=seed)[1], expected)


def test_far_rows_are_labelled_as_they_are_predicted(rng):
    X, weights = rng.normal(size=(5000, 2)) * 1e-3, np.ones(5000)
    X[1:9], weights[1:9] = rng.normal(size=(8, 2)) * 1e14, 0
    model = KMeans(4, init=X[10:14]).fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, model.predict(X))


def test_a_cost_too_large_for_float64_is_infinite(rng):
    X = rng.normal(size=(3000, 3)) * 1e160
    model = KMeans(4, random_state=0).fit(X)
    assert model.inertia_ == -model.score(X) == np.inf


def test_one_huge_row_does_not_hide_the_cost_of_the_others():
    assert KMeans(2, init=[[0], [1e300]]).fit([[-1], [1], [1e300]]).inertia_ == 2


@pytest.mark.parametrize("huge", [1e25, 3e38])
def test_a_huge_value_in_the_sampled_rows(huge, rng):
    X = rng.normal(size=(3000, 40)).astype(np.float32)
    X[0, 0] = huge
    assert_array_equal(NearestNeighbors().fit(X).kneighbors(X[1:9])[1], reference.kneighbors(X, X[1:9])[1])


def test_quiet_columns_still_decide_between_neighbours(rng):
    X = np.hstack(
        [rng.integers(2, size=(3000, 8)) * 100.0, rng.integers(2, size=(3000, 56)) * (rng.random((3000, 56)) < 0.05)]
    )
    queries = np.vstack([X[:20], X[:20] + 30])
    assert_array_equal(NearestNeighbors().fit(X).kneighbors(queries)[1], reference.kneighbors(X, queries)[1])


@pytest.mark.skipif((platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="sets glibc's x86 mode")
def test_the_tree_is_built_where_denormal_numbers_count_as_zero():
    script = """
        import ctypes, numpy as np
        from fastml.neighbors import NearestNeighbors
        X = np.random.default_rng(0).random((1000, 3))
        X[:700] = 0
        NearestNeighbors().fit(X)
        libm, mode = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        libm.fegetenv(mode)
        mode[7] |= 0x8040
        libm.fesetenv(mode)
        print(NearestNeighbors(n_neighbors=2, n_jobs=1).fit(X).kneighbors(X[9:10])[1])
    """
    assert run_python(script) == "[[0 1]]"
