import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial import distance
from sklearn.metrics import pairwise as peer
from strategies import (
    EPS,
    EXACT_ON_INTEGERS,
    KINDS,
    SPARSE_METRICS,
    assert_distances,
    assert_neighbors,
    assert_within,
    each_dtype,
    each_metric,
    make_pair,
    make_rows,
    pairs,
    untidy_csr,
)

import fastml
from fastml import metrics, reference
from fastml.metrics import pairwise, pairwise_distances, pairwise_distances_argmin_min, pdist

pytestmark = pytest.mark.usefixtures("eager_fast_paths")


def check(X, Y, metric="euclidean", **params):
    expected = reference.pairwise_distances(X, Y, metric, **params)
    computed = pairwise_distances(X, Y, metric, **params)
    assert_distances(computed, expected, metric, X.shape[1], X.dtype)
    if Y is None or Y is X:
        assert_array_equal(computed, computed.T)
        assert_array_equal(computed.diagonal(), 0)


@each_dtype
@each_metric
@given(data=st.data())
def test_against_the_reference(metric, params, dtype, data):
    X, Y = data.draw(pairs(dtype, metric))
    check(X, Y, metric, **params)
    check(X, data.draw(st.sampled_from([None, X])), metric, **params)


@each_dtype
@each_metric
@given(data=st.data())
def test_pdist_against_the_reference(metric, params, dtype, data):
    X, _ = data.draw(pairs(dtype, metric, min_rows=2, max_rows=130))
    assert_distances(pdist(X, metric, **params), reference.pdist(X, metric, **params), metric, X.shape[1], dtype)


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "correlation"])
@pytest.mark.parametrize("kind", KINDS)
def test_across_many_tiles(kind, metric, dtype):
    X, Y = make_pair(kind, 307, 533, 37, dtype)
    check(X, Y, metric)
    check(X, None, metric)
    assert_distances(pdist(X, metric), reference.pdist(X, metric), metric, 37, dtype)


@each_dtype
@pytest.mark.parametrize("shape", [(1, 3001, 19), (3001, 1, 19), (2, 2, 5003), (41, 67, 1031), (1031, 1100, 2)])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_lopsided_shapes(metric, shape, dtype):
    check(*make_pair("blobs", *shape, dtype), metric)


@each_metric
def test_against_the_peers(metric, params):
    X, Y = make_pair("integers" if metric == "hamming" else "normal", 50, 31, 9, metric=metric)
    if metric == "haversine":
        expected = peer.haversine_distances(X, Y)
    else:
        name = metric.replace("manhattan", "cityblock")
        expected = distance.cdist(X, Y, name, **params)
        assert_distances(pdist(X, metric, **params), distance.pdist(X, name, **params), metric, 9, np.float64)
    assert_distances(pairwise_distances(X, Y, metric, **params), expected, metric, 9, np.float64)


@each_dtype
@each_metric
def test_identical_rows_are_at_exactly_zero(metric, params, dtype):
    X, _ = make_pair("far_groups", 150, 1, 33, dtype, metric=metric)
    assert_array_equal(pairwise_distances(X, X.copy(), metric, **params).diagonal(), 0)
    assert_array_equal(pairwise_distances(np.vstack([X, X]), metric=metric, **params).diagonal(150), 0)


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "correlation"])
def test_pairs_from_far_apart_to_one_bit_apart(metric, dtype, rng):
    X = make_rows("normal", 200, 48, dtype)
    gaps = np.geomspace(np.finfo(dtype).eps / 4, 1, 200)[:, None]
    check(X, (X + gaps * rng.normal(size=X.shape)).astype(dtype), metric)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e30), (np.float64, 1e250)])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "correlation"])
@pytest.mark.parametrize("powers", [[1], [-1], [-1, 0, 1]], ids=["huge", "tiny", "mixed"])
@pytest.mark.parametrize("d", [3, 40])
def test_squares_out_of_range(d, powers, metric, dtype, scale, rng):
    X = (make_rows("normal", 90, d) * scale ** rng.choice(powers, size=(90, 1))).astype(dtype)
    check(X[:50], X[50:], metric)
    check(X, None, metric)


@each_dtype
@pytest.mark.parametrize("p", [0.5, 1, 2, 2.5, 4, 7, 50, 400, np.inf])
@pytest.mark.parametrize("kind", ["normal", "huge", "tiny", "duplicates"])
def test_minkowski_orders(kind, p, dtype):
    check(*make_pair(kind, 21, 35, 6, dtype), "minkowski", p=p)


@each_dtype
def test_haversine_landmarks(dtype):
    places = np.radians([[0, 0], [0, 180], [0, -180], [90, 0], [90, 77], [-90, 5], [0, 179.5], [0, -179.5], [0, 360]])
    check(places.astype(dtype), places.astype(dtype).copy(), "haversine")


def test_haversine_needs_two_columns():
    with pytest.raises(ValueError, match=r"(?i)haversine"):
        pairwise_distances(np.zeros((4, 3)), metric="haversine")


@each_dtype
@pytest.mark.parametrize(("metric", "level"), [("cosine", 0), ("correlation", 0), ("correlation", 0.1)])
def test_rows_without_a_direction(metric, level, dtype):
    X = make_rows("normal", 20, 7, dtype)
    X[[3, 17]] = level
    assert_array_equal(pairwise_distances(X, X.copy(), metric)[[3, 17]], 1)
    assert_array_equal(pairwise_distances(X, X.copy(), metric)[:, [3, 17]], 1)
    assert_array_equal(pairwise_distances(X, metric=metric)[3], np.arange(20) != 3)
    assert_array_equal(pdist(X[[3, 17]], metric), [1])


def test_hamming_compares_values_not_bits():
    assert_array_equal(pairwise_distances([[0.0, 1e-320, 1, 2]], [[-0.0, 0, 1 + EPS, 2]], "hamming"), [[0.5]])


@each_dtype
@given(data=st.data())
def test_cosine_similarity(dtype, data):
    X, Y = data.draw(pairs(dtype))
    for other in (Y, None):
        computed = metrics.cosine_similarity(X, other)
        assert computed.dtype == dtype
        assert_within(
            computed, reference.cosine_similarity(X, other), 2 * (X.shape[1] + 4) * (np.finfo(dtype).eps + EPS)
        )


@pytest.mark.parametrize("dense_output", [True, False])
def test_cosine_similarity_of_sparse_rows(dense_output):
    X, Y = make_pair("sparse", 40, 30, 6)
    computed = metrics.cosine_similarity(sp.csr_array(X), untidy_csr(Y), dense_output=dense_output)
    assert sp.issparse(computed) != dense_output
    assert_within(computed if dense_output else computed.toarray(), reference.cosine_similarity(X, Y), 40 * EPS)


@pytest.mark.parametrize(
    ("alias", "metric"),
    [("l2", "euclidean"), ("minkowski", "euclidean"), ("l1", "manhattan"), ("cityblock", "manhattan")],
)
def test_aliases(alias, metric):
    X, Y = make_pair("normal", 9, 7, 3)
    assert_distances(pairwise_distances(X, Y, alias), reference.pairwise_distances(X, Y, metric), metric, 3, np.float64)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_named_functions(metric):
    X, Y = make_pair("sphere", 9, 7, 2)
    function = getattr(pairwise, f"{metric}_distances")
    assert function is getattr(metrics, f"{metric}_distances")
    assert_array_equal(function(X, Y), pairwise_distances(X, Y, metric))
    assert_array_equal(function(X), pairwise_distances(X, metric=metric))


def test_euclidean_options_cost_no_accuracy():
    X, Y = make_pair("offset", 9, 7, 3)
    norms = {"X_norm_squared": np.sum(X**2, axis=1), "Y_norm_squared": np.sum(Y**2, axis=1)}
    computed = metrics.euclidean_distances(X, Y, squared=True, **norms)
    assert_distances(computed, reference.pairwise_distances(X, Y, "sqeuclidean"), "sqeuclidean", 3, np.float64)


def test_mixed_dtypes_give_float64():
    X, Y = make_pair("normal", 9, 7, 3)
    for pair in [(X.astype(np.float32), Y), (X, Y.astype(np.float32)), (X.astype(np.float32), Y.astype(np.int8))]:
        assert_distances(pairwise_distances(*pair), reference.pairwise_distances(*pair), "euclidean", 3, np.float64)


def test_callable_metric_gets_its_keywords():
    def stretched(x, y, factor):
        return factor * np.abs(x - y).sum()

    X, Y = make_pair("integers", 9, 7, 3)
    assert_array_equal(pairwise_distances(X, Y, stretched, factor=3), 3 * reference.pairwise_distances(X, Y, "l1"))
    assert_array_equal(pairwise_distances(X, None, stretched, factor=3), 3 * reference.pairwise_distances(X, X, "l1"))
    assert_array_equal(pdist(X, stretched, factor=3), 3 * reference.pdist(X, "l1"))


def test_precomputed():
    matrix = reference.pairwise_distances(make_rows("normal", 6, 2))
    assert_array_equal(pairwise_distances(matrix, metric="precomputed"), matrix)
    with pytest.raises(ValueError, match=r"(?i)precomputed"):
        pairwise_distances(matrix[:4], metric="precomputed")
    with pytest.raises(ValueError, match=r"(?i)negative"):
        pairwise_distances(-matrix, metric="precomputed")


def test_pdist_of_one_row_is_empty():
    assert pdist([[1.0, 2.0]]).shape == (0,)


@each_dtype
@pytest.mark.parametrize("metric", SPARSE_METRICS)
@given(data=st.data())
def test_sparse_against_the_reference(metric, dtype, data):
    X, Y = data.draw(pairs(dtype, kinds=st.just("sparse") | st.sampled_from(KINDS)))
    expected = reference.pairwise_distances(X, Y, metric)
    for pair in [(sp.csr_array(X), sp.csr_array(Y)), (sp.csr_array(X), Y), (X, sp.csr_array(Y))]:
        assert_distances(pairwise_distances(*pair, metric), expected, metric, X.shape[1], dtype)
    square = pairwise_distances(sp.csr_array(X), metric=metric)
    assert_distances(square, reference.pairwise_distances(X, None, metric), metric, X.shape[1], dtype)
    assert_array_equal(square, square.T)
    assert_array_equal(square.diagonal(), 0)


@pytest.mark.parametrize("metric", SPARSE_METRICS)
@pytest.mark.parametrize(
    "store", [sp.csr_matrix, sp.csc_array, sp.coo_matrix, sp.lil_array, sp.dok_array, sp.bsr_array, untidy_csr]
)
def test_sparse_formats(store, metric):
    X = make_rows("sparse", 30, 12)
    expected = reference.pairwise_distances(X, X.copy(), metric)
    computed = pairwise_distances(store(X), store(X), metric)
    assert_distances(computed, expected, metric, 12, np.float64)
    assert_array_equal(computed.diagonal(), expected.diagonal())
    assert_distances(pdist(store(X), metric), reference.pdist(X, metric), metric, 12, np.float64)


@pytest.mark.parametrize("metric", ["correlation", "chebyshev", "hamming", "haversine"])
def test_other_metrics_refuse_sparse_input(metric):
    with pytest.raises((TypeError, ValueError), match=r"(?i)sparse"):
        pairwise_distances(sp.csr_array(np.eye(2)), metric=metric)


@each_dtype
@each_metric
@given(data=st.data())
def test_argmin_against_the_reference(metric, params, dtype, data):
    X, Y = data.draw(pairs(dtype, metric))
    indices, minima = pairwise_distances_argmin_min(X, Y, metric=metric, metric_kwargs=params)
    assert_neighbors((minima[:, None], indices[:, None]), Y, X, 1, metric, **params)


@pytest.mark.parametrize("metric", EXACT_ON_INTEGERS)
@pytest.mark.parametrize("d", [2, 20])
def test_argmin_ties_go_to_the_lowest_index(d, metric):
    X, Y = make_pair("integers", 150, 1300, d)
    expected, _ = reference.pairwise_distances_argmin_min(X, Y, metric)
    assert_array_equal(metrics.pairwise_distances_argmin(X, Y, metric=metric), expected)
    assert_array_equal(metrics.pairwise_distances_argmin(Y, X, metric=metric, axis=0), expected)
    assert_array_equal(pairwise_distances_argmin_min(Y, X, metric=metric, axis=0)[0], expected)


@pytest.mark.parametrize("metric", SPARSE_METRICS)
def test_argmin_of_sparse_rows(metric):
    X, Y = make_pair("sparse", 60, 90, 20)
    indices, minima = pairwise_distances_argmin_min(sp.csr_array(X), untidy_csr(Y), metric=metric)
    assert_neighbors((minima[:, None], indices[:, None]), Y, X, 1, metric)


@each_metric
@pytest.mark.parametrize("square", [False, True])
def test_chunks_make_up_the_matrix(square, metric, params):
    X, Y = make_pair("normal", 101, 64, 5, metric=metric)
    X[70] = 0
    Y = None if square else Y
    chunks = list(metrics.pairwise_distances_chunked(X, Y, metric=metric, working_memory=1 / 128, **params))
    assert max(chunk.nbytes for chunk in chunks) <= 2**20 / 128
    assert_distances(np.vstack(chunks), reference.pairwise_distances(X, Y, metric, **params), metric, 5, np.float64)
    if square:
        assert_array_equal(np.vstack(chunks).diagonal(), 0)


def test_chunks_are_reduced_with_their_first_row():
    def summarise(chunk, start):
        return start + np.arange(len(chunk)), chunk.sum(axis=1)

    X = make_rows("integers", 101, 5)
    parts = metrics.pairwise_distances_chunked(X, reduce_func=summarise, metric="l1", working_memory=1 / 128)
    rows, sums = map(np.concatenate, zip(*parts, strict=True))
    assert_array_equal(rows, np.arange(101))
    assert_array_equal(sums, reference.pairwise_distances(X, metric="l1").sum(axis=1))


def test_a_reduction_must_keep_the_number_of_rows():
    with pytest.raises(ValueError, match="reduce_func"):
        next(metrics.pairwise_distances_chunked(np.eye(5), reduce_func=lambda chunk, start: chunk[:2]))


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_shift_scale_and_batch_do_not_matter(metric, dtype):
    X, Y = make_pair("integers", 70, 90, 21, dtype)
    expected = reference.pairwise_distances(X, Y, metric)
    shift = dtype(0.25 / np.finfo(dtype).eps)
    assert_distances(pairwise_distances(X + shift, Y + shift, metric), expected, metric, 21, dtype)
    assert_distances(pairwise_distances(X * 2**40, Y * 2**40, metric), expected * 2**40, metric, 21, dtype)
    assert_distances(pairwise_distances(X[33:34], Y, metric), expected[33:34], metric, 21, dtype)


@each_dtype
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_one_thread_as_many(metric, dtype):
    X, Y = make_pair("blobs", 1500, 1100, 24, dtype)
    with fastml.thread_limit(1):
        square = pairwise_distances(X, metric=metric)
    assert_array_equal(pairwise_distances(X, metric=metric), square)
    assert_array_equal(pairwise_distances(X, Y, metric, n_jobs=-1), pairwise_distances(X, Y, metric, n_jobs=1))
    assert_array_equal(pdist(X, metric), pdist(X, metric, n_jobs=1))


def test_scikit_learn_is_not_imported():
    code = "import sys, fastml.metrics as m; m.pairwise_distances([[0.0], [1.0]]); print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
