import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import neighbors as peer
from strategies import (
    EPS,
    EXACT_ON_INTEGERS,
    KINDS,
    SPARSE_METRICS,
    assert_neighbors,
    assert_same_lists,
    assert_within,
    each_dtype,
    each_metric,
    make_pair,
    make_rows,
    pairs,
    rounding_bound,
    untidy_csr,
)

import fastml
from fastml import reference
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

each_path = pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
each_weighting = pytest.mark.parametrize("weights", ["uniform", "distance"])


def check(X, queries, k, metric="euclidean", algorithm="auto", **params):
    model = NearestNeighbors(n_neighbors=k, metric=metric, algorithm=algorithm, **params).fit(X)
    assert_neighbors(model.kneighbors(queries), X, queries, k, metric, **params)


@each_dtype
@each_path
@each_metric
@given(data=st.data())
def test_kneighbors_against_the_reference(metric, params, algorithm, dtype, data):
    X, queries = data.draw(pairs(dtype, metric, min_rows=2, max_rows=260))
    check(X, queries, data.draw(st.integers(1, len(X))), metric, algorithm, **params)
    check(X, None, data.draw(st.integers(1, min(len(X) - 1, 20))), metric, algorithm, **params)


@each_dtype
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("algorithm", "d"), [("kd_tree", 1), ("kd_tree", 3), ("kd_tree", 16), ("brute", 3), ("auto", 33), ("auto", 130)]
)
def test_thousands_of_rows(algorithm, d, kind, dtype):
    check(*make_pair(kind, 2111, 101, d, dtype), 7, algorithm=algorithm)


@each_dtype
@pytest.mark.parametrize("metric", ["sqeuclidean", "manhattan", "cosine", "correlation"])
@pytest.mark.parametrize("kind", ["blobs", "offset", "far_groups", "outlier", "duplicates"])
def test_thousands_of_wide_rows_in_other_metrics(kind, metric, dtype):
    check(*make_pair(kind, 1301, 70, 41, dtype), 7, metric)


@each_dtype
@pytest.mark.parametrize("k", [1, 2, 16, 17, 65, 500, 1099, 1100])
@pytest.mark.parametrize("d", [3, 40])
def test_any_number_of_neighbors(d, k, dtype):
    X, queries = make_pair("integers", 1100, 70, d, dtype)
    indices = NearestNeighbors().fit(X).kneighbors(queries, k, return_distance=False)
    assert_array_equal(indices, reference.kneighbors(X, queries, k)[1])


@each_dtype
@pytest.mark.parametrize("d", [3, 40])
def test_queries_far_outside_the_data(d, dtype):
    X, queries = make_pair("normal", 1500, 120, d, dtype)
    reach = np.geomspace(1, 1e14, 60).astype(dtype)
    queries[:60] *= reach[:, None]
    queries[60:, 0] += reach
    check(X, queries, 5)


@each_dtype
@pytest.mark.parametrize("d", [3, 40])
def test_rows_at_nearly_equal_distances(d, dtype, rng):
    X = make_rows("normal", 1500, d)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    check(X.astype(dtype), (1e-9 * rng.normal(size=(70, d))).astype(dtype), 9)


@pytest.mark.parametrize("d", [3, 40])
def test_rows_that_keep_getting_nearer(d):
    X, queries = make_pair("normal", 3000, 70, d)
    check(X * np.geomspace(1e4, 1e-4, 3000)[:, None], queries * 1e-4, 9)


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float32, 1e30), (np.float32, 1e-30), (np.float64, 1e200), (np.float64, 1e-200)]
)
@pytest.mark.parametrize(("algorithm", "d"), [("kd_tree", 3), ("brute", 3), ("auto", 40)])
def test_squares_out_of_range(algorithm, d, dtype, scale):
    X, queries = make_pair("normal", 1100, 70, d, dtype)
    check(X * dtype(scale), queries * dtype(scale), 4, algorithm=algorithm)


@each_path
@pytest.mark.parametrize("p", [1, 2, 400, np.inf])
def test_minkowski_orders(p, algorithm):
    check(*make_pair("blobs", 300, 40, 4), 5, "minkowski", algorithm, p=p)


@each_dtype
@pytest.mark.parametrize("metric", EXACT_ON_INTEGERS)
@pytest.mark.parametrize("d", [2, 7, 40])
def test_ties_go_to_the_lowest_index_on_every_path(d, metric, dtype):
    X, queries = make_pair("integers", 1100, 70, d, dtype)
    for points in (queries, None):
        expected = reference.kneighbors(X, points, 11, metric)[1]
        for algorithm, leaf_size in [("auto", 30), ("brute", 30), ("kd_tree", 1), ("ball_tree", 500)]:
            model = NearestNeighbors(metric=metric, algorithm=algorithm, leaf_size=leaf_size).fit(X)
            assert_array_equal(model.kneighbors(points, 11)[1], expected)


@each_path
@each_metric
def test_copies_of_a_row_come_in_index_order(metric, params, algorithm):
    rows, _ = make_pair("normal", 60, 1, 5, metric=metric)
    X = np.tile(rows, (20, 1))
    distances, indices = NearestNeighbors(metric=metric, algorithm=algorithm, **params).fit(X).kneighbors(None, 3)
    assert_array_equal(distances, 0)
    assert_array_equal(indices, [[j for j in range(i % 60, 1200, 60) if j != i][:3] for i in range(1200)])


@pytest.mark.parametrize("d", [2, 40])
def test_all_rows_equal(d):
    model = NearestNeighbors(n_neighbors=2).fit(np.full((1100, d), 0.1))
    assert_array_equal(model.kneighbors()[1], [[1, 2], [0, 2]] + [[0, 1]] * 1098)
    assert_array_equal(model.kneighbors(np.ones((70, d)))[1], [[0, 1]] * 70)


@each_dtype
@each_path
def test_ranks_are_those_of_the_float64_distances(algorithm, dtype):
    """The first two are equal in float32 only; the last two also in float64."""
    X = np.array([[2**26, 2], [2**26, 1], [2**26, 0]], dtype)
    model = NearestNeighbors(algorithm=algorithm).fit(X)
    assert_array_equal(model.kneighbors(np.zeros((1, 2), dtype), 3)[1], [[1, 2, 0]])


@each_path
@pytest.mark.parametrize("dtypes", [(np.float32, np.float64), (np.float64, np.float32)])
def test_queries_of_another_dtype_are_not_rounded(dtypes, algorithm):
    X, queries = make_pair("normal", 300, 40, 4)
    check((X + 1e5).astype(dtypes[0]), (queries + 1e5).astype(dtypes[1]), 5, algorithm=algorithm)


@each_dtype
@pytest.mark.parametrize("d", [3, 40])
def test_threads_batches_and_paths_give_the_same_bits(d, dtype):
    X, queries = make_pair("blobs", 20_000, 1500, d, dtype)
    model = NearestNeighbors().fit(X)
    expected = np.array(model.kneighbors(queries))
    with fastml.thread_limit(1):
        assert_array_equal(NearestNeighbors().fit(X).kneighbors(queries), expected)
    assert_array_equal(model.kneighbors(queries[777:778]), expected[:, 777:778])
    assert_array_equal(NearestNeighbors(algorithm="brute", n_jobs=2).fit(X).kneighbors(queries), expected)


@pytest.mark.parametrize("d", [3, 40])
def test_shift_and_scale_do_not_matter(d):
    X, queries = make_pair("integers", 1100, 70, d)
    expected = reference.kneighbors(X, queries)[1]
    for shift, scale in [(2.0**50, 1), (0, 2.0**-300), (1e9, 2.0**300)]:
        model = NearestNeighbors().fit((X + shift) * scale)
        assert_array_equal(model.kneighbors((queries + shift) * scale)[1], expected)


@each_dtype
@each_path
@each_metric
@given(data=st.data())
def test_radius_against_the_reference(metric, params, algorithm, dtype, data):
    X, queries = data.draw(pairs(dtype, metric, max_rows=260))
    matrix = reference.pairwise_distances(queries, X, metric, **params)
    radius = float(np.quantile(matrix, data.draw(st.sampled_from([0.01, 0.2, 0.9]))))
    model = NearestNeighbors(radius=radius, metric=metric, algorithm=algorithm, **params).fit(X)
    for row, distances, indices in zip(matrix, *model.radius_neighbors(queries), strict=True):
        bound = rounding_bound(row, metric, X.shape[1])
        assert set(np.flatnonzero(row + bound < radius)) <= set(indices) <= set(np.flatnonzero(row - bound <= radius))
        assert np.all(np.diff(indices) > 0)
        assert_within(distances, row[indices], (bound + np.finfo(distances.dtype).eps * row)[indices])


@each_dtype
@each_path
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("d", [3, 40])
def test_radius_is_inclusive_and_ordered(d, metric, algorithm, dtype):
    X, queries = make_pair("integers", 1100, 40, d, dtype)
    X[::2] += 2**20
    model = NearestNeighbors(metric=metric, algorithm=algorithm).fit(X)
    for radius in np.unique(reference.pairwise_distances(queries, X, metric))[:4]:
        for options in [
            {"radius": radius},
            {"radius": radius, "sort_results": True},
            {"radius": np.nextafter(radius, 0)},
        ]:
            expected = reference.radius_neighbors(X, queries, metric=metric, **options)[1]
            assert_same_lists(model.radius_neighbors(queries, **options)[1], expected)


@each_path
@each_metric
def test_a_returned_distance_as_radius_finds_its_row(metric, params, algorithm):
    X, queries = make_pair("normal", 300, 20, 5, metric=metric)
    model = NearestNeighbors(metric=metric, algorithm=algorithm, **params).fit(X)
    for query, distances, indices in zip(queries, *model.kneighbors(queries), strict=True):
        assert set(indices) <= set(model.radius_neighbors([query], distances[-1], return_distance=False)[0])


@each_path
@pytest.mark.parametrize("radius", [0, 1, np.inf])
def test_radius_of_the_fitted_rows(radius, algorithm):
    X = make_rows("integers", 200, 3)
    indices = NearestNeighbors(algorithm=algorithm).fit(X).radius_neighbors(radius=radius, return_distance=False)
    assert (indices.dtype, indices.shape) == (object, (200,))
    assert_same_lists(indices, reference.radius_neighbors(X, None, radius)[1])


@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_match_scikit_learn(mode, method):
    X, queries = make_pair("normal", 150, 40, 3)
    for points in (queries, None):
        expected = getattr(peer.NearestNeighbors(algorithm="kd_tree").fit(X), method)(points, mode=mode)
        graph = getattr(NearestNeighbors().fit(X), method)(points, mode=mode)
        assert type(graph) is type(expected)
        assert_within(graph.toarray(), expected.toarray(), rounding_bound(expected.toarray(), "euclidean", 3))


def test_graphs_keep_edges_of_length_zero():
    model = NearestNeighbors(n_neighbors=1, radius=0.5).fit([[1.0], [1.0], [4.0]])
    assert_array_equal(model.kneighbors_graph(mode="distance").indices, [1, 0, 0])
    assert_array_equal(model.radius_neighbors_graph(mode="distance").indices, [1, 0])


@each_dtype
@pytest.mark.parametrize("metric", SPARSE_METRICS)
@pytest.mark.parametrize("kind", ["sparse", "far_groups"])
def test_sparse_rows(kind, metric, dtype):
    X, queries = make_pair(kind, 300, 50, 14, dtype)
    for fitted, asked in [
        (untidy_csr(X), sp.coo_array(queries)),
        (sp.csc_matrix(X), queries),
        (X, untidy_csr(queries)),
    ]:
        model = NearestNeighbors(metric=metric).fit(fitted)
        assert_neighbors(model.kneighbors(asked), X, queries, 5, metric)
        assert_neighbors(model.kneighbors(), X, None, 5, metric)


@pytest.mark.parametrize("form", ["sparse", "precomputed", "graph", "callable"])
def test_other_forms_of_the_same_distances(form):
    X, queries = make_pair("integers", 80, 25, 3)
    if form == "sparse":
        model, asked = NearestNeighbors(p=1).fit(sp.csr_array(X)), sp.csr_array(queries)
    elif form == "callable":
        model = NearestNeighbors(metric=lambda x, y, order: np.linalg.norm(x - y, order), metric_params={"order": 1})
        model, asked = model.fit(X), queries
    else:
        if form == "graph":
            finder = NearestNeighbors(p=1).fit(X)
            fitted, asked = (finder.kneighbors_graph(points, 60, mode="distance") for points in (X, queries))
        else:
            fitted, asked = (reference.pairwise_distances(points, X, "l1") for points in (X, queries))
        model = NearestNeighbors(metric="precomputed").fit(fitted)
    for given_points, points in [(asked, queries), (None, None)]:
        assert_array_equal(model.kneighbors(given_points), reference.kneighbors(X, points, 5, "l1"))
        for ordered in (False, True):
            expected = reference.radius_neighbors(X, points, 2, "l1", sort_results=ordered)
            computed = model.radius_neighbors(given_points, 2, sort_results=ordered)
            assert_same_lists(computed[0], expected[0])
            assert_same_lists(computed[1], expected[1])


def test_a_precomputed_graph_needs_enough_neighbors():
    graph = NearestNeighbors().fit(make_rows("normal", 20, 2)).kneighbors_graph(n_neighbors=2, mode="distance")
    with pytest.raises(ValueError, match="neighbo"):
        NearestNeighbors(metric="precomputed").fit(graph).kneighbors(graph)


@pytest.mark.parametrize("options", [{}, {"p": 1}, {"p": 3}, {"p": np.inf}, {"metric": "cosine"}])
def test_fitted_attributes_match_scikit_learn(options):
    X = make_rows("normal", 20, 3)
    model, expected = NearestNeighbors(**options).fit(X), peer.NearestNeighbors(**options).fit(X)
    for name in ("n_features_in_", "n_samples_fit_", "effective_metric_"):
        assert getattr(model, name) == getattr(expected, name)
    assert model.effective_metric_params_.get("p") == expected.effective_metric_params_.get("p")


@each_dtype
@each_weighting
@given(data=st.data())
def test_predictions_against_the_reference(weights, dtype, data):
    X, queries = data.draw(pairs(dtype, kinds=st.sampled_from(["integers", "normal", "duplicates"]), min_rows=2))
    queries = data.draw(st.sampled_from([queries, None]))
    k = data.draw(st.integers(1, len(X) - 1))
    rng = np.random.default_rng(k)
    labels, targets = rng.choice([7, -1, 3], size=len(X)), rng.random(len(X))
    bound = 4 * (X.shape[1] + k + 4) * np.finfo(dtype).eps

    classifier = KNeighborsClassifier(k, weights=weights).fit(X, labels)
    expected = reference.knn_probabilities(X, labels, queries, k, weights=weights)
    assert_within(classifier.predict_proba(queries), expected, bound)
    chosen = np.searchsorted(np.unique(labels), classifier.predict(queries))
    assert_within(expected[np.arange(len(chosen)), chosen], expected.max(axis=1), 2 * bound)
    if weights == "uniform":
        assert_array_equal(chosen, expected.argmax(axis=1))

    predicted = KNeighborsRegressor(k, weights=weights).fit(X, targets).predict(queries)
    assert_within(predicted, reference.knn_regression(X, targets, queries, k, weights=weights), bound)


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_predictions_match_scikit_learn(shape, weights, rng):
    X, queries = make_pair("normal", 200, 50, 3)
    queries[:5] = X[:5]
    labels, targets = rng.choice(["b", "c", "a"], size=shape), rng.random(shape)
    options = {"weights": weights, "algorithm": "kd_tree"}
    model, expected = (
        KNeighborsClassifier(**options).fit(X, labels),
        peer.KNeighborsClassifier(**options).fit(X, labels),
    )
    assert model.outputs_2d_ == expected.outputs_2d_
    assert_array_equal(model.classes_, expected.classes_)
    assert_array_equal(model.predict(queries), expected.predict(queries))
    assert type(model.predict_proba(queries)) is type(expected.predict_proba(queries))
    assert_within(model.predict_proba(queries), expected.predict_proba(queries), 48 * EPS)
    model, expected = (
        KNeighborsRegressor(**options).fit(X, targets),
        peer.KNeighborsRegressor(**options).fit(X, targets),
    )
    assert_within(model.predict(queries), expected.predict(queries), 48 * EPS)


@each_weighting
def test_vote_ties_go_to_the_first_class(weights):
    model = KNeighborsClassifier(2, weights=weights).fit([[0], [2]], ["zebra", "ant"])
    assert_array_equal(model.predict([[1]]), ["ant"])


def test_leave_one_out_score():
    assert KNeighborsClassifier(1).fit([[0], [1], [5], [9]], [0, 0, 1, 1]).score(None, [0, 0, 1, 1]) == 0.75
