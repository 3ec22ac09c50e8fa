"""Less common programs that work with scikit-learn, and state that users reach into."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_array_equal

from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.metrics import cosine_similarity, pairwise_distances, pairwise_distances_chunked, pdist
from fastml.neighbors import KNeighborsClassifier, NearestNeighbors


@pytest.mark.parametrize("dtype", ["category", "Int64", "Float32", "int64[pyarrow]", "Sparse[float]", object])
def test_a_missing_value_is_found_in_any_kind_of_column(dtype):
    frame = pd.DataFrame({"a": pd.Series([1, 2, None], dtype=object).astype(dtype), "b": [1, 2, 3]})
    with pytest.raises(ValueError, match=r"NaN.*row 2, column 'a'"):
        pairwise_distances(frame)


def test_repeated_column_names():
    frame = pd.DataFrame({"a": pd.array([0, 3]), "b": [0.0, 4]}).set_axis(["a", "a"], axis=1)
    assert pdist(frame).tolist() == [5]


def test_a_lazy_frame_is_named():
    with pytest.raises(TypeError, match="collect"):
        pairwise_distances(pl.LazyFrame({"a": [1, 2]}))


def test_a_metric_function_gets_rows_as_they_came():
    ids = np.array([[2**60], [2**60 + 1], [2**60 + 3]])
    assert pairwise_distances(ids, metric=lambda u, v: (u ^ v).sum())[0].tolist() == [0, 1, 3]
    assert pdist(["ab", "c", "defg"], lambda u, v: abs(len(u) - len(v))).tolist() == [1, 2, 3]
    matrix = sp.csr_matrix([[1.0, 2], [3, 4]])
    assert pairwise_distances(matrix, metric=lambda u, v: (u * v.T).sum()).tolist() == [[5, 11], [11, 25]]
    assert pairwise_distances(matrix, np.ones((1, 2)), metric=lambda u, v: (u @ v)[0]).tolist() == [[3], [7]]


def differing_bits(u, v):
    return (u ^ v).sum()


def test_neighbours_by_a_function_of_integers_also_after_storing():
    model = NearestNeighbors(n_neighbors=1, metric=differing_bits).fit([[2**60], [2**60 + 1]])
    assert pickle.loads(pickle.dumps(model)).kneighbors([[2**60 + 1]])[1].tolist() == [[1]]


def test_a_subclass_keeps_its_attributes():
    class Centred(KMeans):
        def fit(self, X):
            self.mean_ = np.mean(X)
            return super().fit(X - self.mean_)

    assert Centred(2).fit(np.array([[0], [4]])).mean_ == 2


def test_sparse_points_are_copied(rng):
    dense = rng.random((50, 4))
    points = sp.csr_matrix(dense)
    model = NearestNeighbors(n_neighbors=1).fit(points)
    points.data *= 7
    assert not model.kneighbors(dense)[0].any()


def test_outputs_of_several_numeric_kinds_can_be_scored():
    X, Y = np.arange(4)[:, None], pd.DataFrame({"a": np.uint8([0, 0, 1, 1]), "b": [0.0, 1, 1, 0]})
    assert KNeighborsClassifier(1).fit(X, Y).score(X, Y) == 1


def test_chunks_follow_scikit_learns_settings():
    with sklearn.config_context(working_memory=2 * 8 * 6 / 2**20):
        assert [len(chunk) for chunk in pairwise_distances_chunked(np.eye(6), ensure_all_finite=True)] == [2, 2, 2]


@pytest.mark.parametrize("metric", ["euclidean", lambda u, v: abs(u - v).sum()])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_a_radius_for_each_query(algorithm, metric):
    model = NearestNeighbors(algorithm=algorithm, metric=metric).fit(np.arange(9)[:, None])
    found = model.radius_neighbors([[4], [4], [0]], radius=[0, 1, 2], return_distance=False)
    assert [ids.tolist() for ids in found] == [[4], [3, 4, 5], [0, 1, 2]]
    with pytest.raises(ValueError, match="radius must be one number, or one for each of 1"):
        model.radius_neighbors([[4]], radius=[1, 2])


def test_narrow_numpy_integers_as_parameters(rng):
    X, options = rng.normal(size=(3000, 2)), {"batch_size": 10, "random_state": 0}
    narrow = MiniBatchKMeans(np.int8(50), max_iter=np.int16(100), **options).fit(X)
    assert_array_equal(narrow.labels_, MiniBatchKMeans(50, **options).fit(X).labels_)


@pytest.mark.parametrize("weight", [1e308, 1e-320])
def test_weights_whose_sums_would_fail_are_refused(weight):
    with pytest.raises(ValueError, match=r"sample_weight.*Divide"):
        KMeans(1).fit([[0], [1]], sample_weight=[weight, weight])


def test_attributes_set_by_hand_are_checked():
    X = np.arange(6.0)[:, None]
    classifier, stream = KNeighborsClassifier().fit(X, range(6)), MiniBatchKMeans(2).partial_fit(X)
    classifier.classes_ = classifier.classes_[:2]
    with pytest.raises(ValueError, match="classes_ has been changed"):
        classifier.predict_proba(X)
    for centres, message in [(X[:3], "changed in length"), (X[:2] * np.nan, "cluster_centers_ contains NaN")]:
        stream.cluster_centers_ = centres
        with pytest.raises(ValueError, match=message):
            stream.partial_fit(X)
    stream.cluster_centers_ = np.array([[0], [100]])
    assert 0 < stream.partial_fit([[1]]).cluster_centers_[0, 0] < 1


@pytest.mark.usefixtures("little_memory")
def test_a_sparse_frame_stays_sparse():
    frame = pd.get_dummies(np.arange(100_000) % 200, sparse=True, dtype=float)
    assert NearestNeighbors().fit(frame).kneighbors(frame[:1])[1].tolist() == [[0, 200, 400, 600, 800]]


@pytest.mark.usefixtures("little_memory")
def test_copies_and_sparse_results_that_cannot_fit_are_refused():
    large = np.ones((10_000, 1000), np.float32)
    for other in (sp.csr_array(large[:1]), large[:1].astype(np.float64)):
        with pytest.raises(MemoryError, match="copy"):
            pairwise_distances(large, other)
    with pytest.raises(MemoryError, match="9,000,000 entries"):
        cosine_similarity(sp.csr_array(large[:3000, :1]), dense_output=False)
