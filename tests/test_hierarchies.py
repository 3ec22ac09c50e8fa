import numpy as np
import pytest
from clusterings import (
    METHODS,
    NEAR_KINDS,
    assert_greedy,
    assert_same_linkage,
    assert_same_on_one_thread,
    assert_same_partition,
    column,
    each_method,
    rows,
    shiftable,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn import cluster as peer
from strategies import T, make_rows

from fastml import reference
from fastml.cluster import AgglomerativeClustering, DivisiveClustering, cut_tree, linkage

each_hierarchy = pytest.mark.parametrize("method", [*METHODS, "diana"])


def estimator(method, n_clusters=2, **options):
    if method == "diana":
        return DivisiveClustering(n_clusters, **options)
    return AgglomerativeClustering(n_clusters, linkage=method, **options)


def assert_same_splits(model, expected):
    """Splits of equal diameter may come in any order, so compare the height at which each pair parts."""
    Z = model.linkage_matrix_
    assert hierarchy.is_valid_linkage(Z)
    assert np.all(np.diff(Z[:, 2]) >= 0)
    sizes = np.append(np.ones(len(Z) + 1), Z[:, 3])
    assert_array_equal(Z[:, 3], sizes[Z[:, :2].astype(int)].sum(axis=1))
    assert_allclose(hierarchy.cophenet(Z), hierarchy.cophenet(expected), rtol=1e-12)
    assert model.divisive_coefficient_ == pytest.approx(reference.divisive_coefficient(expected), abs=1e-12)


@each_method
@given(X=rows(NEAR_KINDS, min_rows=2, max_rows=70))
def test_every_merge_is_of_a_nearest_pair(method, X):
    assert_greedy(linkage(X, method), reference.pairwise_distances(X), method)


@each_method
@pytest.mark.parametrize("kind", ["far_groups", "outlier"])
def test_distant_rows_cost_the_others_no_digits(method, kind):
    X = make_rows(kind, 150, 3)
    assert_greedy(linkage(X, method), reference.pairwise_distances(X), method)


@each_method
@pytest.mark.parametrize(("d", "side"), [(2, 25), (12, 2)])
def test_a_grid_full_of_ties(method, d, side, rng):
    X = rng.integers(side, size=(400, d)).astype(float)
    assert_greedy(linkage(X, method), reference.pairwise_distances(X), method)


@each_method
@pytest.mark.parametrize(("kind", "d"), [("blobs", 2), ("normal", 33)])
def test_thousands_of_rows_as_scipy(method, kind, d):
    X = make_rows(kind, 2051, d)
    assert_same_linkage(linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize(("method", "d"), [("single", 3), ("ward", 20), ("average", 20)])
def test_float32_rows_are_measured_in_float64(method, d):
    X = make_rows("blobs", 1500, d, np.float32)
    assert_same_linkage(linkage(X, method), hierarchy.linkage(X.astype(np.float64), method))


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_a_chain_with_one_mutual_pair_at_a_time(method):
    X = column(*1.02 ** np.arange(1500))
    assert_same_linkage(linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS[:4])
def test_rows_a_condensed_vector_and_a_matrix_agree(method):
    X = make_rows("normal", 200, 5)
    condensed, square = reference.pdist(X, "manhattan"), reference.pairwise_distances(X, metric="manhattan")
    expected = hierarchy.linkage(condensed, method)
    assert_same_linkage(linkage(X, method, "manhattan"), expected)
    assert_same_linkage(linkage(condensed, method), expected)
    assert_same_linkage(linkage(square, method, "precomputed"), expected)
    assert_array_equal(condensed, reference.pdist(X, "manhattan"))
    assert_array_equal(square, reference.pairwise_distances(X, metric="manhattan"))


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
@pytest.mark.parametrize("cut", [{"n_clusters": 9}, {"n_clusters": None, "distance_threshold": 2}], ids=str)
def test_the_estimator_is_scikit_learns(method, cut):
    X = make_rows("blobs", 200, 3)
    ours = AgglomerativeClustering(linkage=method, **cut).fit(X)
    theirs = peer.AgglomerativeClustering(linkage=method, compute_distances=True, **cut).fit(X)
    # Its numbers follow the order of each pair of children, which for single linkage is that of its spanning tree.
    (assert_same_partition if method == "single" else assert_array_equal)(ours.labels_, theirs.labels_)
    assert_array_equal(np.sort(ours.children_), np.sort(theirs.children_))
    assert_allclose(ours.distances_, theirs.distances_, rtol=1e-10)
    assert (ours.n_clusters_, ours.n_leaves_, ours.n_connected_components_) == (theirs.n_clusters_, 200, 1)
    assert_same_linkage(ours.linkage_matrix_, hierarchy.linkage(X, method))


@given(X=rows(["normal", "integers"], min_rows=2, max_rows=40), method=st.sampled_from(METHODS), data=st.data())
def test_cuts_against_the_reference(X, method, data):
    Z = reference.linkage(X, method)
    k, height = data.draw(st.integers(1, len(X))), data.draw(st.sampled_from(Z[:, 2].tolist()))
    assert_same_partition(cut_tree(Z, k), reference.cut_tree(Z, k))
    assert_same_partition(cut_tree(Z, height=height), reference.cut_tree(Z, height=height))


def test_an_inversion_is_cut_by_count_and_by_height():
    X = [[0, 0], [10, 0], [5, 9]]
    model = AgglomerativeClustering(2, linkage="centroid").fit(X)
    assert_same_partition(model.labels_, [0, 0, 1])
    assert_allclose(model.distances_, [10, 9])
    # The merge at 9 contains the one at 10, so it is undone too.
    assert AgglomerativeClustering(None, linkage="centroid", distance_threshold=9.5).fit(X).n_clusters_ == 3
    assert len(set(cut_tree(model.linkage_matrix_, height=9.5))) == 3


@given(X=rows([kind for kind in NEAR_KINDS if kind != "integers"], min_rows=2))
def test_diana_against_the_reference(X):
    assert_same_splits(DivisiveClustering().fit(X), reference.diana(X))


@pytest.mark.parametrize(("kind", "d", "dtype"), [("blobs", 2, np.float64), ("normal", 33, np.float32)])
def test_diana_on_over_a_thousand_rows(kind, d, dtype):
    X = make_rows(kind, 1283, d, dtype)
    assert_same_splits(DivisiveClustering().fit(X), reference.diana(X))


@given(X=rows(["integers"], min_rows=2, max_rows=70))
def test_diana_gives_ties_to_the_lowest_row(X):
    distances = reference.pairwise_distances(X, metric="manhattan")  # whole numbers, whose sums are exact
    assert_same_splits(DivisiveClustering(metric="precomputed").fit(distances), reference.diana(X, "manhattan"))


def test_diana_is_cut_by_count_and_by_diameter():
    X = column(0, 1, 5, 20, 22)
    model = DivisiveClustering(3).fit(X)
    assert_same_partition(model.labels_, [0, 0, 1, 2, 2])
    assert model.distances_.tolist() == [1, 2, 5, 22]
    assert_array_equal(model.children_, model.linkage_matrix_[:, :2])
    assert model.divisive_coefficient_ == pytest.approx(1 - (1 + 1 + 5 + 2 + 2) / 5 / 22)
    model = DivisiveClustering(None, distance_threshold=2).fit(X)
    assert_same_partition(model.labels_, [0, 0, 1, 2, 3])
    assert (model.n_clusters_, model.n_leaves_) == (4, 5)


@each_hierarchy
def test_a_shift_changes_nothing(method):
    X = shiftable(make_rows("blobs", 200, 3))
    assert_same_linkage(estimator(method).fit(X + T).linkage_matrix_, estimator(method).fit(X).linkage_matrix_)


@pytest.mark.parametrize("method", ["single", "average", "ward", "centroid", "diana"])
@pytest.mark.parametrize("d", [2, 20])
def test_one_thread_as_many(method, d):
    X = np.round(4 * make_rows("blobs", 2500, d))
    assert_same_on_one_thread(lambda: [estimator(method).fit(X).linkage_matrix_])


@each_hierarchy
@pytest.mark.parametrize("distinct", [1, 2])
def test_more_clusters_than_distinct_points(method, distinct):
    X = 0.1 + np.arange(600)[:, None] % distinct * [3.0, 4.0]
    model = estimator(method, 5).fit(X)
    assert sorted(set(model.labels_)) == [0, 1, 2, 3, 4]
    assert len(np.unique(np.column_stack([X, model.labels_]), axis=0)) == 5
    assert np.count_nonzero(model.distances_) == distinct - 1
    if method == "diana":
        assert model.divisive_coefficient_ == distinct - 1


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("method", ["complete", "average", "weighted", "diana"])
def test_a_matrix_that_cannot_fit_is_refused(method):
    with pytest.raises(MemoryError, match=r"(?i)ward|single|clara"):
        estimator(method).fit(make_rows("normal", 8000, 2))


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("method", ["ward", "single"])
@pytest.mark.parametrize("d", [2, 20])
def test_ward_and_single_need_no_matrix(method, d):
    sides = np.arange(6000) % 2
    assert_same_partition(estimator(method).fit_predict(make_rows("normal", 6000, d) + 50 * sides[:, None]), sides)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (AgglomerativeClustering(connectivity=np.ones((3, 3))), "connectivity"),
        (AgglomerativeClustering(linkage="nearest"), "linkage"),
        *[(AgglomerativeClustering(linkage=method, metric="manhattan"), "(?i)euclidean") for method in METHODS[4:]],
        *[(estimator(method, 4), "n_clusters") for method in ("ward", "diana")],
        *[(estimator(method, None), "distance_threshold") for method in ("ward", "diana")],
        *[(estimator(method, distance_threshold=1), "distance_threshold") for method in ("ward", "diana")],
    ],
)
def test_bad_parameters_are_named(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(column(0, 1, 5))


@pytest.mark.parametrize(
    ("y", "metric", "message"),
    [
        ([1, 2], "euclidean", "condensed|length"),
        ([1, np.nan, 2], "euclidean", "NaN"),
        ([[0, 1]] * 3, "precomputed", "square"),
    ],
)
def test_bad_distances_are_refused(y, metric, message):
    with pytest.raises(ValueError, match=message):
        linkage(y, "average", metric)


def test_a_linkage_matrix_that_points_outside_itself_is_refused():
    with pytest.raises(ValueError, match=r"Z|linkage"):
        cut_tree([[0, 1, 1, 2], [2, 10**6, 2, 3]], 1)


@pytest.mark.parametrize("method", ["ward", "centroid", "median"])
@pytest.mark.parametrize("n", [17, 40, 200])
def test_euclidean_methods_from_condensed_distances(method, n):
    X = np.random.default_rng(n).normal(size=(n, 4))
    np.testing.assert_allclose(linkage(reference.pdist(X), method), linkage(X, method), rtol=1e-9)


def test_given_distances_may_be_negative_by_rounding_but_not_huge():
    distances = reference.pairwise_distances(np.arange(6.0)[:, None] ** 2)
    expected = linkage(distances, "average", "precomputed")
    np.testing.assert_array_equal(linkage(distances - 4e-16 * np.eye(6), "average", "precomputed"), expected)
    with pytest.raises(ValueError, match="too large"):
        DivisiveClustering(metric="precomputed").fit(np.where(distances > 9, 1e308, distances))
