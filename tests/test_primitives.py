"""The vector primitives, and one pass through each fast path. `test_cpu_targets.py` runs this for other targets."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strategies import each_dtype

from fastml import reference
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import PULLED_IN_SQUARE, encode, fit_grid
from fastml._kernels.primitives.exponential import exp2, log2, tanh
from fastml._kernels.primitives.extent import largest_size
from fastml._kernels.primitives.metrics import Chebyshev, Euclidean, Hamming, Manhattan
from fastml._kernels.primitives.panels import pack_panels
from fastml._kernels.primitives.ranking import ROW, empty_lines, fill_lines
from fastml._kernels.primitives.scattering import compress, scatter, scatter_add
from fastml._kernels.primitives.sorting import sort_pairs
from fastml._kernels.primitives.tile import ROWS, WIDTH, Products, single_row_tile, tile
from fastml._kernels.primitives.transpose import transpose
from fastml._kernels.primitives.vector_ir import VECTOR_BYTES
from fastml._runtime.compile import kernel
from fastml.cluster import KMeans, kmeans_plusplus
from fastml.information import information_gain
from fastml.metrics import pairwise_distances, pdist
from fastml.neighbors import NearestNeighbors
from fastml.tree import DecisionTreeClassifier

pytestmark = pytest.mark.usefixtures("eager_fast_paths")

STEPS = [
    (Products(), lambda x, y: (x * y).sum(-1)),
    (Euclidean(False), lambda x, y: ((x - y) ** 2).sum(-1)),
    (Manhattan(0), lambda x, y: abs(x - y).sum(-1)),
    (Chebyshev(0), lambda x, y: abs(x - y).max(-1)),
    (Hamming(0), lambda x, y: (x != y).sum(-1)),
]


@kernel
def run_tile(metric, rows, ids, first, panel, out):
    tile(metric, rows, ids, first, panel, out)
    single_row_tile(metric, rows, ids, first, panel, out[ROWS:], simd.splat(0, out.dtype, WIDTH))


@kernel
def lane_operations(x, table, out):
    some, rest = simd.load(x, 1, 8), simd.load_rest(x, len(x) - 3, 8)
    simd.store(out, (0, 0), simd.select(some > 0, simd.sqrt(some), 1 - some * 2))
    simd.store(out, (1, 0), simd.maximum(simd.absolute(rest), 0.5))
    simd.store(out, (2, 0), simd.gather(table, simd.lane_numbers(8) * 2))
    simd.store_rest(out[3], 5, simd.round_even(some / 2))
    mask = simd.bits((some < 0) & simd.first_lanes(6, 8) | simd.only_lane(7, 8))
    return (
        mask,
        simd.lowest_bit(mask),
        simd.count_bits(mask),
        simd.lane_sum(some),
        simd.lane_min(some),
        simd.lane_max(some),
    )


@kernel
def load_at(x, start):
    return simd.lane_sum(simd.load(x, start, 8))


@kernel
def log_and_exp(x, logs, powers):
    for at in range(0, len(x), 8):
        simd.store(logs, at, log2(simd.load(x, at, 8)))
        simd.store(powers, at, exp2(simd.load(powers, at, 8)))


@kernel
def power_and_tanh(x, powers, tangents):
    for at in range(0, len(x), 8):
        simd.store(powers, at, exp2(simd.load(x, at, 8)))
        simd.store(tangents, at, tanh(simd.load(x, at, 8)))


@kernel
def run_sort(keys, tags, out_keys, out_tags):
    sort_pairs(keys, tags, out_keys, out_tags)


@pytest.mark.skipif("EXPECTED_VECTOR_BITS" not in os.environ, reason="only where a target is set")
def test_the_width_follows_the_target():
    assert int(os.environ["EXPECTED_VECTOR_BITS"]) == 8 * VECTOR_BYTES


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" not in os.environ, reason="only with bounds checks")
def test_bounds_checks_see_every_lane():
    assert load_at(np.ones(9), 1) == 8
    with pytest.raises(IndexError):
        load_at(np.ones(9), 2)


@each_dtype
def test_lane_operations(dtype):
    x, out = np.array([7, 4, -1, 9, -3, 25, 1, -5, 16, -2], dtype), np.zeros((4, 8), dtype)
    assert lane_operations(x, np.arange(16, dtype=dtype), out) == (0b10001010, 1, 3, 46, -5, 25)
    expected = [[2, 3, 3, 7, 5, 1, 11, 4], [5, 16, 2, *[0.5] * 5], range(0, 16, 2), [0, 0, 0, 0, 0, 2, 0, 4]]
    assert_array_equal(out, expected)


@each_dtype
@pytest.mark.parametrize(("metric", "total"), STEPS, ids=[metric.step for metric, _ in STEPS])
def test_the_tile_on_integers_is_exact(metric, total, dtype, rng):
    for n_features in (1, 2, 7, 8, 9, 50):
        rows, points = (rng.integers(-4, 5, (n, n_features)).astype(dtype) for n in (9, WIDTH + 3))
        ids, out = np.array([8, 2, 5, 0], np.int32), np.empty((ROWS + 1, WIDTH), dtype)
        for p, panel in enumerate(pack_panels(points)):
            run_tile(metric, rows, ids, 1, panel, out)
            lanes = points[np.minimum(np.arange(WIDTH) + p * WIDTH, len(points) - 1)]
            assert_array_equal(out, total(rows[[2, 5, 0, 0, 0, 0, 2], None], lanes))


@each_dtype
@pytest.mark.parametrize("n_features", [1, 2, 15, 16, 17, 301])
def test_codes_keep_their_error_bounds_and_multiply_exactly(n_features, dtype, rng):
    X = rng.normal(size=(1001, n_features)).astype(dtype) + 50
    X[1:4] *= [[1.3], [-1e6], [1e25]]
    grid = fit_grid(X)
    codes = encode(X, grid)
    values, errors = codes.words.view(np.int16).astype(np.int64), codes.errors[:ROWS, None] + codes.errors[:WIDTH]
    apart = np.linalg.norm(values[:ROWS, None] - values[:WIDTH], axis=-1)
    true = grid.scale * reference.pairwise_distances(X[:ROWS], X[:WIDTH])
    inside = np.maximum.outer(codes.squares[:ROWS], codes.squares[:WIDTH]) < PULLED_IN_SQUARE
    assert (apart - errors <= true).all()
    assert (true <= apart + errors)[inside].all()
    assert inside.any()
    assert codes.errors[4:].max() <= 0.5 * n_features**0.5 + 0.2
    measured, out = (
        np.flatnonzero(np.isfinite(codes.errors[:1001])).astype(np.int32),
        np.empty((ROWS + 1, WIDTH), np.int32),
    )
    run_tile(Products(), codes.words, measured, 0, pack_panels(codes.words[measured])[0], out)
    assert_array_equal(out[:ROWS], values[measured[:ROWS]] @ values[measured[:WIDTH]].T)
    assert_array_equal(codes.squares[measured], (values[measured] ** 2).sum(axis=1))


@each_dtype
@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (5000, 7), (8, 8), (37, 1031), (1031, 41)])
def test_transpose(shape, dtype, rng):
    source = rng.normal(size=shape).astype(dtype)
    assert_array_equal(transpose(source, np.empty(shape[::-1], dtype)), source.T)


@each_dtype
@pytest.mark.parametrize("n", [1, 15, 16, 17, 300_001])
def test_largest_size_sees_every_position(n, dtype):
    for at in {0, n // 2, n - 1}:
        for value, expected in [(-3, 3), (np.nan, np.nan), (-np.inf, np.nan)]:
            values = np.ones(n, dtype)
            values[at] = value
            assert_array_equal(largest_size(values), expected)


def test_logarithms_and_powers(rng):
    exponents = np.concatenate([rng.uniform(-1021, 1022, 4000), rng.uniform(-1, 1, 3996), [0, 0.5, -1e-9, -5000]])
    x, logs, powers = np.exp2(np.maximum(exponents, -1022)), np.empty(8000), exponents.copy()
    log_and_exp(x, logs, powers)
    assert_allclose(logs, np.log2(x), rtol=4 * 2.0**-52)
    assert_allclose(powers, np.exp2(exponents), rtol=4 * 2.0**-52)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_and_tanh_in_both_widths(dtype, rng):
    x = (rng.uniform(-1, 1, 4000) * 10 ** rng.uniform(-9, 2, 4000)).astype(dtype)
    powers, tangents, eps = np.empty_like(x), np.empty_like(x), np.finfo(dtype).eps
    power_and_tanh(x, powers, tangents)
    assert_allclose(powers, np.exp2(x, dtype=np.float64), rtol=4 * eps)
    assert_allclose(tangents, np.tanh(x, dtype=np.float64), rtol=32 * eps)  # 1 - exp(-1/8) loses three bits


@pytest.mark.parametrize("n", [0, 1, 2, 17, 256, 257, 512, 1500])
def test_sort_pairs(n, rng):
    for keys in (rng.random(n), rng.integers(4, size=n) * 1e300, 1 + 1e-12 * rng.random(n)):
        tags, out = rng.permutation(n), (np.empty(n), np.empty(n, np.int64))
        order = np.lexsort((tags, keys))
        run_sort(keys.copy(), tags.copy(), *out)
        assert_array_equal(out, (keys[order], tags[order]))


@pytest.mark.parametrize(("n_features", "dtype"), [(3, np.float32), (67, np.float32), (67, np.float64)])
def test_distance_matrices(n_features, dtype, rng):
    X = rng.integers(-9, 9, (203, n_features)).astype(dtype)
    X[5] = X[200]
    expected = reference.pairwise_distances(X, metric="sqeuclidean")
    assert_array_equal(pairwise_distances(X, metric="sqeuclidean"), expected)
    assert_array_equal(pairwise_distances(X[:77], X, metric="sqeuclidean"), expected[:77])
    assert_array_equal(pdist(X, "sqeuclidean"), expected[np.triu_indices(len(X), 1)])


@pytest.mark.parametrize(("n_features", "algorithm"), [(3, "kd_tree"), (3, "brute"), (33, "brute")])
def test_nearest_neighbours(n_features, algorithm, rng):
    X, queries = (rng.integers(-9, 9, (n, n_features)).astype(np.float32) for n in (3001, 601))
    model, expected = NearestNeighbors(algorithm=algorithm).fit(X), reference.kneighbors(X, queries, 70)[1]
    for k in (1, 70):
        assert_array_equal(model.kneighbors(queries, k)[1], expected[:, :k])
        assert_array_equal(model.kneighbors(queries[:1], k)[1], expected[:1, :k])


@pytest.mark.parametrize(("n", "n_features"), [(1001, 3), (4993, 3), (5001, 21)])
def test_kmeans(n, n_features, rng):
    X = rng.normal(size=(n, n_features)) + 4 * rng.normal(size=(9, n_features))[rng.integers(9, size=n)]
    start, ids = kmeans_plusplus(X, 70, random_state=0)
    assert_array_equal(ids, reference.kmeans_plusplus(X, 70, random_state=0)[1])
    model, expected = KMeans(70, init=start, max_iter=8).fit(X), reference.kmeans(X, start, max_iter=8)
    assert_array_equal(model.labels_, expected.labels)
    assert_allclose(model.cluster_centers_, expected.centers, rtol=0, atol=n * np.finfo(float).eps * abs(X).max())


@kernel
def moving_lanes(x, mask, table, out):
    some = simd.load(x, 0, 8)
    simd.store(out, (0, 0), compress(some, mask))
    simd.store(out, (1, 0), simd.select(simd.lanes_of(mask, 8), simd.running_sum(some), simd.last_lane(some)))
    simd.store(out, (2, 0), scatter_add(table, some, some))
    scatter(out[3], some, simd.lane_numbers(8))
    return simd.highest_bit(mask)


def test_moving_lanes():
    x, table, out = np.array([5, 0, 5, 7, 2, 5, 1, 3], np.int32), np.ones(8, np.int32), np.full((4, 8), -1, np.int32)
    assert moving_lanes(x, 0b01011010, table, out) == 6
    assert out[0, :4].tolist() == [0, 7, 2, 1]
    assert out[1:].tolist() == [[3, 5, 3, 17, 19, 3, 25, 3], [1, 1, 6, 1, 1, 11, 1, 1], [1, 6, 4, 7, -1, 5, -1, 3]]
    assert table.tolist() == [1, 2, 3, 4, 1, 16, 1, 8]


@pytest.mark.parametrize("n", [1, 17, 1025, 40_001])
@pytest.mark.parametrize("order", ["C", "F"])
def test_lines_are_stable_sorts_with_their_runs_marked(n, order, rng):
    normal = rng.normal(size=n)
    holes, tiny = np.where(rng.random(n) < 0.3, np.nan, normal), np.finfo(np.float32).smallest_subnormal
    columns = [normal, holes, holes.round(), holes.round(1), holes * 0, holes * np.nan, np.sort(normal)[::-1]]
    columns += [np.sign(normal) * 10 ** rng.uniform(-37, 38, n), normal.round() * tiny, (normal * 1e4).round()]
    X = np.array(np.transpose(columns), np.float32, order=order)
    lines = empty_lines(len(columns), n)
    assert_array_equal(fill_lines(X, lines), np.isnan(X).sum(axis=0))
    for column, line in zip(X.T, lines[:, :n], strict=True):
        assert_array_equal(line & ROW, np.argsort(column, kind="stable"))
        changes = np.diff(np.unique(np.sort(column), return_inverse=True)[1]) > 0
        assert_array_equal(line < 0, [changes.any(), *changes])


@pytest.mark.parametrize(("d", "k"), [(3, 5), (260, 9)], ids=["sweep", "elkan"])
def test_kmeans_without_hamerlys_bounds(d, k, rng):
    X = (rng.normal(size=(2101, d)) + rng.integers(3, size=(2101, 1))).astype(np.float32)
    model = KMeans(k, init=X[:k], max_iter=6).fit(X)
    assert_array_equal(model.labels_, reference.pairwise_distances_argmin_min(X, model.cluster_centers_)[0])


def test_a_tree_and_information_gain(rng):
    X = np.where(rng.random((701, 11)) < 0.1, np.nan, rng.integers(40, size=(701, 11))).astype(np.float32)
    y = np.nansum(X[:, :3] + rng.normal(size=(701, 3)), axis=1) // 30
    model, expected = DecisionTreeClassifier().fit(X, y), reference.cart(X.astype(np.float64), y)
    assert_array_equal(model.tree_.threshold, expected.threshold)
    assert_array_equal(model.apply(X), reference.cart_apply(expected, X))
    for table in (X, np.asfortranarray(X)):
        assert_allclose(information_gain(table, y), reference.information_gain(X, y), rtol=0, atol=701 * 2.0**-48)
