import numpy as np
import pandas as pd
import polars as pl
import pytest
from clusterings import METHODS, assert_greedy, assert_same_on_one_thread
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform
from strategies import EPS, T, assert_within, seeds, sizes

from fastml import reference
from fastml.cluster import AgglomerativeClustering, DivisiveClustering, KMedoids, linkage
from fastml.metrics import pairwise_distances, pdist, silhouette_samples


def make_table(n, numbers=3, texts=2, missing=0.15, seed=0):
    """An object array. Its first row is whole, so that every column shows its type."""
    rng = np.random.default_rng(seed)
    words = np.array(["ash", "elm", "oak", "晴", "1"], dtype=object)
    table = np.hstack([rng.normal(size=(n, numbers)) * 10.0 ** np.arange(numbers), rng.choice(words, (n, texts))])
    table[1:][rng.random(table[1:].shape) < missing] = None
    return table


def as_frame(table):
    return pd.DataFrame(table).infer_objects().add_prefix("x")


def assert_gower(computed, expected):
    assert computed.dtype == np.float64
    assert_within(computed, expected, 64 * EPS)


@pytest.fixture(scope="module")
def mixed():
    table = make_table(150, missing=0.03)
    return as_frame(table), reference.gower_distances(table)


@given(
    n=sizes(1, 70), numbers=st.integers(0, 9), texts=st.integers(1, 9), missing=st.sampled_from([0, 0.6]), seed=seeds
)
def test_against_the_reference(n, numbers, texts, missing, seed):
    table = make_table(n, numbers, texts, missing, seed)
    expected = reference.gower_distances(table)
    for X in (table, as_frame(table)):
        assert_gower(pairwise_distances(X, metric="gower"), expected)
    if n > 1:
        assert_gower(pdist(table, metric="gower"), squareform(expected))


def test_two_tables_share_their_ranges():
    table = make_table(1200)
    frame, expected = as_frame(table), reference.gower_distances(table[:900], table[900:])
    assert_gower(pairwise_distances(frame[:900], frame[900:], metric="gower"), expected)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_each_type_of_column(library):
    frame = library.DataFrame(
        {
            "number": [T, T + 1, T + 4],
            "flag": [True, False, True],
            "day": np.array(["2020-01-01", "2020-01-11", "NaT"], dtype="datetime64[ms]"),
            "text": ["a", "a", None],
            "constant": [7, 7, 7],
        }
    )
    assert_gower(pairwise_distances(frame, metric="gower"), squareform([2.25 / 5, 1 / 3, 1.75 / 3]))


def test_categories_are_compared_by_value_and_never_by_size():
    X, Y = pd.DataFrame({"x": pd.Categorical([1, 2, 9])}), pd.DataFrame({"x": pd.Categorical([9, 5], [9, 5])})
    assert_gower(pairwise_distances(X, Y, metric="gower"), [[1, 1], [1, 1], [0, 1]])


def test_rows_that_share_no_column():
    frame = pd.DataFrame({"a": pd.array([1, None, None], "Int64"), "b": [None, "x", None], "empty": np.nan})
    assert_gower(pairwise_distances(frame, metric="gower"), 1 - np.eye(3))


def test_an_array_of_numbers_with_gaps():
    X = make_table(40, texts=0).astype(np.float32)
    assert_gower(pairwise_distances(X, metric="gower"), reference.gower_distances(X))


def test_one_thread_as_many():
    frame = as_frame(make_table(1500))
    assert_same_on_one_thread(lambda: [pairwise_distances(frame, metric="gower")])


@pytest.mark.parametrize("method", METHODS[:4])
def test_linkage(mixed, method):
    frame, distances = mixed
    Z = linkage(frame, method, "gower")
    assert_greedy(Z, distances, method)
    assert_array_equal(AgglomerativeClustering(linkage=method, metric="gower").fit(frame).linkage_matrix_, Z)


def test_diana(mixed):
    frame, distances = mixed
    Z = DivisiveClustering(metric="gower").fit(frame).linkage_matrix_
    assert_allclose(cophenet(Z), cophenet(reference.diana(distances, "precomputed")), rtol=1e-10)


def test_silhouette(mixed):
    (frame, distances), labels = mixed, np.arange(150) % 4
    expected = reference.silhouette_samples(distances, labels, "precomputed")
    assert_within(silhouette_samples(frame, labels, metric="gower"), expected, 1e-12)


def test_medoids(mixed):
    frame, distances = mixed
    model = KMedoids(4, metric="gower", random_state=0).fit(frame)
    assert model.inertia_ == pytest.approx(reference.medoid_cost(distances, model.medoid_indices_), rel=1e-12)
    assert reference.swap_costs(distances, model.medoid_indices_).min() >= model.inertia_ * (1 - 1e-12)
    assert_array_equal(model.predict(frame), model.labels_)


def test_medoids_measure_new_rows_by_the_ranges_of_the_fit():
    table, queries = make_table(100), make_table(30, seed=1)
    queries[0, [0, 3]] = 1e6, "yew"
    model = KMedoids(4, metric="gower", random_state=0).fit(as_frame(table))
    expected = reference.gower_distances(queries, table[model.medoid_indices_], ranges_of=table)
    assert_gower(model.transform(as_frame(queries)), expected)
    assert_array_equal(model.predict(as_frame(queries)), expected.argmin(axis=1))


def test_infinity_and_other_columns_are_refused():
    frame = pd.DataFrame({"age": [1.0, 2.0], "town": ["a", "b"]})
    with pytest.raises(ValueError, match="inf"):
        pairwise_distances(frame.assign(age=[1, np.inf]), metric="gower")
    with pytest.raises(ValueError, match=r"column|feature"):
        pairwise_distances(frame, frame[["age"]], metric="gower")
