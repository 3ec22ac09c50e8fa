import numpy as np
import pytest
import scipy.sparse as sp
from clusterings import NEAR_KINDS, assert_same_on_one_thread, column, rows, shiftable
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer
from strategies import EPS, T, assert_within, make_rows, seeds, sizes

from fastml import metrics, reference

OF_MEANS = ["davies_bouldin_score", "calinski_harabasz_score"]
OF_ROWS = ["silhouette_score", *OF_MEANS]
OF_LABELS = ["adjusted_rand_score", "normalized_mutual_info_score"]
AVERAGES = ["arithmetic", "geometric", "min", "max"]


def draw_labels(n, k, seed=0):
    """Clusters of very unequal sizes, in no order, with gaps between their numbers."""
    rng = np.random.default_rng(seed)
    return 3 * rng.permutation(np.append(np.arange(k), (k * rng.random(n - k) ** 3).astype(int))) - 1


def check_silhouette(X, labels, metric="euclidean"):
    """A silhouette is a ratio of mean distances, so its error is at most twice their relative one."""
    bound = (16 if X.dtype == np.float32 else 2048) * (X.shape[1] + 4) * np.finfo(X.dtype).eps
    expected = reference.silhouette_samples(X, labels, metric)
    assert_within(metrics.silhouette_samples(X, labels, metric=metric), expected, bound)
    assert_within(metrics.silhouette_score(X, labels, metric=metric), expected.mean(), bound)


@given(X=rows(min_rows=3, max_columns=40), k=sizes(2, 40), seed=seeds)
def test_silhouette_against_the_reference(X, k, seed):
    check_silhouette(X, draw_labels(len(X), min(k, len(X) - 1), seed))


@pytest.mark.parametrize(
    ("kind", "d", "k", "dtype"),
    [
        ("blobs", 2, 3, np.float64),
        ("integers", 5, 700, np.float64),
        ("duplicates", 33, 9, np.float64),
        ("offset", 33, 9, np.float32),
    ],
)
def test_silhouette_on_thousands_of_rows(kind, d, k, dtype):
    check_silhouette(make_rows(kind, 2051, d, dtype), draw_labels(2051, k))


def test_silhouette_of_near_clusters_in_groups_far_apart():
    X = make_rows("far_groups", 900, 33)
    check_silhouette(X, 2 * np.round(X[:, 0] / 1e9).astype(int) + np.arange(900) % 2)


def test_silhouette_by_another_metric_a_matrix_and_sparse_rows():
    X, labels = make_rows("sparse", 150, 9), draw_labels(150, 4)
    check_silhouette(X, labels, "manhattan")
    check_silhouette(reference.pairwise_distances(X), labels, "precomputed")
    assert_within(metrics.silhouette_samples(sp.csr_array(X), labels), reference.silhouette_samples(X, labels), 1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_sampled_silhouette_draws_scikit_learns_rows(metric):
    X, labels = make_rows("blobs", 300, 3), draw_labels(300, 3)
    X = reference.pairwise_distances(X) if metric == "precomputed" else X
    ours, theirs = (
        each.silhouette_score(X, labels, metric=metric, sample_size=80, random_state=1) for each in (metrics, peer)
    )
    assert ours == pytest.approx(theirs, abs=1e-10)


@pytest.mark.usefixtures("little_memory")
def test_silhouette_needs_no_matrix():
    sides = np.arange(8000) % 2
    assert metrics.silhouette_score(np.column_stack([sides, sides]), sides) == 1


@pytest.mark.parametrize("name", OF_MEANS)
@given(X=rows([kind for kind in NEAR_KINDS if kind not in ("integers", "duplicates")], min_rows=9), k=st.integers(2, 8))
def test_scores_of_means_against_the_reference(name, X, k):
    labels = draw_labels(len(X), k)
    assert getattr(metrics, name)(X, labels) == pytest.approx(getattr(reference, name)(X, labels), rel=1e-9)


@pytest.mark.parametrize("name", OF_ROWS)
def test_scikit_learns_score_whatever_the_shift_or_the_names(name):
    X = shiftable(make_rows("blobs", 300, 3))
    labels = X.argmax(axis=1)
    expected = pytest.approx(getattr(peer, name)(X, labels), rel=1e-9)
    assert getattr(metrics, name)(X, labels) == expected
    assert getattr(metrics, name)(X + T, [["oak", "ash", "elm"][label] for label in labels]) == expected


def test_one_thread_as_many():
    X, labels = make_rows("blobs", 4000, 9), draw_labels(4000, 7)
    names = ["silhouette_samples", *OF_MEANS]
    assert_same_on_one_thread(lambda: [getattr(metrics, name)(X, labels) for name in names])


@pytest.mark.parametrize(("name", "expected"), list(zip(OF_ROWS, [0, 0, 1], strict=True)))
def test_all_points_equal(name, expected):
    assert getattr(metrics, name)(np.full((30, 2), 0.1), np.arange(30) % 4) == expected


@pytest.mark.parametrize("name", OF_ROWS)
@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2], [0, 1]], ids=str)
def test_one_cluster_all_alone_or_too_few_labels_are_refused(name, labels):
    with pytest.raises(ValueError, match=r"label|cluster"):
        getattr(metrics, name)(column(0, 1, 5), labels)


@given(n=sizes(1, 300), counts=st.tuples(sizes(1, 300), sizes(1, 20)), seed=seeds, average=st.sampled_from(AVERAGES))
def test_agreement_against_the_reference(n, counts, seed, average):
    a, b = (draw_labels(n, min(k, n), seed + side) for side, k in enumerate(counts))
    assert metrics.adjusted_rand_score(a, b) == pytest.approx(reference.adjusted_rand_score(a, b), abs=n * EPS)
    expected = reference.normalized_mutual_info_score(a, b, average)
    assert metrics.normalized_mutual_info_score(a, b, average_method=average) == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("name", OF_LABELS)
@pytest.mark.parametrize("k", [2, 100_000])
def test_agreement_where_products_of_counts_or_a_dense_table_would_overflow(name, k):
    a = draw_labels(300_000, k)
    b = np.where(np.arange(len(a)) % 5, a, draw_labels(len(a), k, seed=1))
    assert getattr(metrics, name)(a, b) == pytest.approx(getattr(peer, name)(a, b), abs=1e-9)


@pytest.mark.parametrize("name", OF_LABELS)
def test_agreement_at_its_extremes(name):
    score = getattr(metrics, name)
    assert score(["b", "b", "a", "c"], [10**12, 10**12, -1, 0]) == pytest.approx(1, abs=4 * EPS)
    assert score([0, 0, 0], [1, 1, 1]) == 1
    assert score([0, 0, 0], [0, 1, 2]) == 0
    with pytest.raises(ValueError, match=r"label|length|samples"):
        score([0, 1], [0, 1, 1])


def test_independent_labels_share_exactly_no_information():
    assert metrics.normalized_mutual_info_score(np.arange(210) % 3, np.arange(210) % 7) == 0
