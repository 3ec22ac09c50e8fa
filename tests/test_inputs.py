"""Any form of the same numbers gives the same answer; anything else gets an error that says what is wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from strategies import untidy_csr

from fastml import metrics
from fastml._inputs.arrays import as_matrix
from fastml._inputs.targets import as_labels, as_targets, stack_labels
from fastml.cluster import KMeans, MiniBatchKMeans, kmeans_plusplus
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

REFUSED = (TypeError, ValueError)
NAMES = ["height", "width", "depth"]
CLEAN = np.random.default_rng(0).integers(100, size=(40, 3)).astype(np.float64)
CLASSES = np.arange(40) % 3
CLEAN.flags.writeable = CLASSES.flags.writeable = False

ESTIMATORS = [
    NearestNeighbors(),
    KNeighborsClassifier(),
    KNeighborsRegressor(),
    KMeans(3, random_state=0),
    MiniBatchKMeans(3, random_state=0),
]


def answer(model, X):
    return model.kneighbors(X)[0] if isinstance(model, NearestNeighbors) else model.predict(X)


def fit_and_answer(model):
    return lambda X: answer(clone(model).fit(X, CLASSES), X)


JOBS = {
    "pairwise_distances": metrics.pairwise_distances,
    "correlation": lambda X: metrics.pairwise_distances(X, metric="correlation"),
    "cosine_similarity": metrics.cosine_similarity,
    "pdist": metrics.pdist,
    "argmin_min": lambda X: metrics.pairwise_distances_argmin_min(X, CLEAN[:5])[1],
    "chunked": lambda X: next(metrics.pairwise_distances_chunked(X)),
    "kmeans_plusplus": lambda X: kmeans_plusplus(X, 3, random_state=0)[0],
    **{type(model).__name__: fit_and_answer(model) for model in ESTIMATORS},
}
each_job = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)


@pytest.fixture(params=ESTIMATORS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def unaligned(X):
    shifted = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted


def columns(X):
    return dict(zip(NAMES, X.T.copy(), strict=True))


def with_value(value, dtype=np.float64):
    X = CLEAN.astype(dtype)
    X[-1, -1] = value
    return X


FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
FORMS = {
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "list of arrays": list,
    "read-only": lambda X: X,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "nothing masked": np.ma.masked_invalid,
    **{name: lambda X, name=name: X.astype(name) for name in (">f8", ">i4", "int8", "uint8", "int64", "uint64")},
    **{name: lambda X, name=name: X.astype(name) for name in ("float16", "longdouble", "object")},
    **{name: lambda X, frame=frame: frame(columns(X)) for name, frame in FRAMES.items()},
    "pandas unnamed": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(columns(X)).astype({"height": "Int64", "width": "Float64"}),
    "pandas on arrow": lambda X: pd.DataFrame(columns(X)).astype("float64[pyarrow]"),
    "polars mixed": lambda X: pl.DataFrame(columns(X)).cast({"height": pl.UInt8, "width": pl.Float32}),
    "arrow chunked": lambda X: pa.concat_tables([pa.table(columns(part)) for part in np.split(X, 4)]),
}


@each_job
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms_of_the_same_numbers(form, job):
    assert_array_equal(job(form(CLEAN)), job(CLEAN.copy()), strict=True)


@each_job
def test_booleans(job):
    assert_array_equal(job(CLEAN > 50), job((CLEAN > 50).astype(float)), strict=True)


@each_job
def test_memory_maps(job, tmp_path):
    np.save(tmp_path / "X.npy", CLEAN)
    assert_array_equal(job(np.load(tmp_path / "X.npy", mmap_mode="r")), job(CLEAN.copy()))


@pytest.mark.parametrize("form", ["fortran", "strided", "unaligned", *FRAMES])
def test_float32_stays_float32(form):
    X = CLEAN.astype(np.float32)
    assert_array_equal(metrics.pdist(FORMS[form](X)), metrics.pdist(X), strict=True)
    assert KMeans(3, random_state=0).fit(FORMS[form](X)).cluster_centers_.dtype == np.float32


def test_big_endian_float32():
    X = CLEAN.astype(np.float32)
    assert_array_equal(metrics.pdist(X.astype(">f4")), metrics.pdist(X), strict=True)


@each_job
def test_dense_input_is_not_changed(job):
    X = CLEAN.copy()
    job(X)
    assert_array_equal(X, CLEAN)
    assert X.flags.writeable


@pytest.mark.parametrize("job", [name for name in JOBS if name != "correlation"])
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_untidy_sparse_input_is_read_but_not_changed(index_dtype, job):
    X, original = untidy_csr(CLEAN), untidy_csr(CLEAN)
    X.indices, X.indptr = X.indices.astype(index_dtype), X.indptr.astype(index_dtype)
    assert_array_equal(JOBS[job](X), JOBS[job](sp.csr_array(CLEAN)))
    for name in ("data", "indices", "indptr"):
        assert_array_equal(getattr(X, name), getattr(original, name))


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_init_and_weights_are_not_changed(kind):
    init, weights = CLEAN[:3].copy(), 1.0 + CLASSES
    kind(3, init=init, random_state=0).fit(CLEAN, sample_weight=weights)
    assert_array_equal(init, CLEAN[:3])
    assert_array_equal(weights, 1 + CLASSES)


BAD_DATA = {
    "nan": (with_value(np.nan), "NaN"),
    "nan in float32": (with_value(np.nan, np.float32), "NaN"),
    "inf": (with_value(np.inf), "inf"),
    "minus inf": (with_value(-np.inf), "inf"),
    "sparse nan": (sp.csr_array(with_value(np.nan)), "NaN|sparse"),
    "none": (with_value(None, object), "NaN|None|missing"),
    "masked": (np.ma.masked_invalid(with_value(np.nan)), "mask|NaN|missing"),
    "masked finite value": (np.ma.masked_equal(with_value(-1), -1), "mask|missing"),
    "pandas missing": (pd.DataFrame(columns(with_value(np.nan))).astype("Int64"), "NaN|missing|depth"),
    "polars null": (pl.DataFrame(columns(with_value(np.nan))).fill_nan(None), "NaN|missing|null|depth"),
    "text": (with_value("tall", object), "tall|string"),
    "text array": (np.full((40, 3), "tall"), "tall|string|<U4"),
    "text column": (pd.DataFrame(columns(CLEAN)).assign(depth="tall"), "depth|tall"),
    "complex": (CLEAN + 1j, "complex"),
    "no rows": (CLEAN[:0], "0 sample|empty|no rows"),
    "no columns": (CLEAN[:, :0], "0 feature|empty|no columns"),
    "1-D": (CLEAN[:, 0], "2-?D|reshape"),
    "3-D": (CLEAN[:, :, None], "dim|2-?D"),
    "scalar": (3.0, "scalar|2-?D"),
    "ragged": ([[1.0, 2, 3]] * 39 + [[1.0]], "length|shape|ragged"),
}
each_bad_data = pytest.mark.parametrize(("X", "message"), BAD_DATA.values(), ids=BAD_DATA)


@each_job
@each_bad_data
def test_bad_data(X, message, job):
    with pytest.raises(REFUSED, match=f"(?i){message}"):
        job(X)


@each_bad_data
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_bad_queries(X, message, model):
    model.fit(CLEAN, CLASSES)
    with pytest.raises(REFUSED, match=f"(?i){message}"):
        answer(model, X)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_row(value, model):
    model.fit(CLEAN, CLASSES)
    with pytest.raises(ValueError, match=r"NaN|inf"):
        answer(model, with_value(value)[-1:])


def test_the_error_names_the_argument():
    with pytest.raises(ValueError, match=r"\bY\b"):
        metrics.pairwise_distances(CLEAN, with_value(np.nan))
    with pytest.raises(ValueError, match=r"(?s)3.*2|2.*3"):
        metrics.pairwise_distances(CLEAN, CLEAN[:, :2])


def test_wrong_width(model):
    model.fit(CLEAN, CLASSES)
    with pytest.raises(ValueError, match=r"2 features.*3"):
        answer(model, CLEAN[:, :2].copy())


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_columns_must_be_those_of_fit(frame, model):
    named = columns(CLEAN)
    model.fit(frame(named), CLASSES)
    assert list(model.feature_names_in_) == NAMES
    with pytest.raises(ValueError, match="order"):
        answer(model, frame(dict(reversed(named.items()))))
    with pytest.raises(ValueError, match=r"weight|depth"):
        answer(model, frame({name.replace("depth", "weight"): column for name, column in named.items()}))
    assert not hasattr(model.fit(CLEAN, CLASSES), "feature_names_in_")


def test_use_before_fit(model):
    with pytest.raises(NotFittedError):
        answer(model, CLEAN)


BAD_NEIGHBOR_OPTIONS = [
    *[("n_neighbors", value) for value in (0, -1, 2.5, "3")],
    *[("p", value) for value in (0, -1, np.nan, "2")],
    ("algorithm", "hnsw"),
    ("leaf_size", 0),
    ("metric", "taxi"),
    ("metric", "mahalanobis"),
    ("metric_params", 3),
    ("n_jobs", 0),
    ("n_jobs", "all"),
]
BAD_KMEANS_OPTIONS = [
    *[("n_clusters", value) for value in (0, 2.5, "3", 41)],
    *[("init", value) for value in ("best", np.zeros((2, 3)), np.zeros((8, 2)), np.full((8, 3), np.nan))],
    *[("tol", value) for value in (-1, np.nan)],
    ("n_init", 0),
    ("n_init", "many"),
    ("max_iter", 0),
    ("random_state", "seed"),
]
BAD_OPTIONS = [
    *[
        (kind, *option)
        for kind in (NearestNeighbors, KNeighborsClassifier, KNeighborsRegressor)
        for option in BAD_NEIGHBOR_OPTIONS
    ],
    *[(kind, *option) for kind in (KMeans, MiniBatchKMeans) for option in BAD_KMEANS_OPTIONS],
    (NearestNeighbors, "radius", -1),
    (KNeighborsClassifier, "weights", "rank"),
    (KNeighborsRegressor, "weights", "rank"),
    (KMeans, "algorithm", "full"),
    (MiniBatchKMeans, "batch_size", 0),
    (MiniBatchKMeans, "init_size", 0),
    (MiniBatchKMeans, "max_no_improvement", -1),
    (MiniBatchKMeans, "reassignment_ratio", -1),
]


@pytest.mark.parametrize(("kind", "name", "value"), BAD_OPTIONS)
def test_a_bad_parameter_is_named_and_nothing_is_fitted(kind, name, value):
    model = kind(**{name: value})
    with pytest.raises(REFUSED, match=rf"\b{name}\b"):
        model.fit(pd.DataFrame(columns(CLEAN)), CLASSES)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.pairwise_distances(CLEAN, metric="taxi"), "taxi"),
        (lambda: metrics.pairwise_distances(CLEAN, metric="canberra"), "canberra"),
        (lambda: metrics.pairwise_distances(CLEAN, colour=3), "colour"),
        (lambda: metrics.pairwise_distances(CLEAN, metric="minkowski", w=[1, 2, 3]), r"\bw\b"),
        (lambda: metrics.pairwise_distances(CLEAN, n_jobs=0), "n_jobs"),
        (lambda: metrics.pdist(CLEAN, "minkowski", p=0), r"\bp\b"),
        (lambda: metrics.pdist(CLEAN, "minkowski", p=np.nan), r"\bp\b"),
        (lambda: metrics.pairwise_distances_argmin(CLEAN, CLEAN, axis=2), "axis"),
        (lambda: next(metrics.pairwise_distances_chunked(CLEAN, working_memory=-1)), "working_memory"),
        (lambda: kmeans_plusplus(CLEAN, 41), "n_clusters"),
        (lambda: kmeans_plusplus(CLEAN, 0), "n_clusters"),
        (lambda: kmeans_plusplus(CLEAN, 3, n_local_trials=0), "n_local_trials"),
        (lambda: NearestNeighbors(metric_params={"colour": 3}).fit(CLEAN), "colour"),
        (lambda: NearestNeighbors().fit(CLEAN).kneighbors(CLEAN, 41), "n_neighbors"),
        (lambda: NearestNeighbors().fit(CLEAN).kneighbors(None, 40), "n_neighbors"),
        (lambda: NearestNeighbors().fit(CLEAN).kneighbors(CLEAN, 0), "n_neighbors"),
        (lambda: NearestNeighbors().fit(CLEAN).kneighbors(CLEAN, 1.5), "n_neighbors"),
        (lambda: NearestNeighbors().fit(CLEAN).kneighbors_graph(mode="weight"), "mode"),
        (lambda: NearestNeighbors().fit(CLEAN).radius_neighbors_graph(mode="weight"), "mode"),
        (lambda: NearestNeighbors().fit(CLEAN).radius_neighbors(CLEAN, -1), "radius"),
        (lambda: NearestNeighbors().fit(CLEAN).radius_neighbors(CLEAN, np.nan), "radius"),
        (lambda: NearestNeighbors(metric="precomputed").fit(CLEAN), "(?i)square|precomputed"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(REFUSED, match=message):
        call()


@pytest.mark.parametrize(
    "weights", [CLASSES - 1.0, np.zeros(40), np.ones(39), np.ones((40, 2)), np.full(40, np.nan), np.full(40, np.inf)]
)
@pytest.mark.parametrize(
    "call",
    [
        lambda weights: KMeans(3).fit(CLEAN, sample_weight=weights),
        lambda weights: MiniBatchKMeans(3).fit(CLEAN, sample_weight=weights),
        lambda weights: MiniBatchKMeans(3).partial_fit(CLEAN, sample_weight=weights),
        lambda weights: kmeans_plusplus(CLEAN, 3, sample_weight=weights),
    ],
    ids=["KMeans", "MiniBatchKMeans", "partial_fit", "kmeans_plusplus"],
)
def test_bad_weights(call, weights):
    with pytest.raises(ValueError, match=r"(?i)sample.weight"):
        call(weights)


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series, pa.array, lambda weights: weights.astype(">f4")])
def test_forms_of_weights(form):
    expected = KMeans(3, random_state=0).fit(CLEAN, sample_weight=CLASSES.astype(float)).cluster_centers_
    assert_array_equal(KMeans(3, random_state=0).fit(CLEAN, sample_weight=form(CLASSES)).cluster_centers_, expected)


@pytest.mark.parametrize("model", ESTIMATORS[1:], ids=lambda model: type(model).__name__)
def test_a_failed_refit_leaves_the_old_model_or_none(model):
    model = clone(model).fit(CLEAN, CLASSES)
    expected = answer(model, CLEAN)
    with pytest.raises(ValueError, match=r"samples|rows|length"):
        model.fit(np.ones((2, 5)), CLASSES)
    if hasattr(model, "n_features_in_"):
        assert_array_equal(answer(model, CLEAN), expected)
    else:
        with pytest.raises(NotFittedError):
            answer(model, CLEAN)


WORDS = np.array(["雨", "sun", ""])[CLASSES].tolist()
LABELS = {
    "strings": WORDS,
    "objects": np.array(WORDS, dtype=object),
    "booleans": CLASSES == 1,
    "whole floats": CLASSES - 1.0,
    "beyond float64": CLASSES + 2**60,
    "big-endian": CLASSES.astype(">i4"),
    "pandas strings": pd.Series(WORDS, index=range(40, 0, -1)),
    "pandas categorical": pd.Series(pd.Categorical(WORDS, categories=["雨", "unused", "sun", ""])),
    "pandas nullable": pd.Series(CLASSES, dtype="Int64"),
    "polars strings": pl.Series(WORDS),
    "polars categorical": pl.Series(WORDS, dtype=pl.Categorical),
    "arrow": pa.array(WORDS),
}


@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_labels_of_any_type(y):
    expected = y.to_pylist() if isinstance(y, pa.Array) else list(y)
    model = KNeighborsClassifier(1).fit(CLEAN, y)
    assert model.predict(CLEAN).tolist() == expected
    assert model.classes_.tolist() == sorted(set(expected))


BAD_TARGETS = {
    "nan": ([np.nan, *CLASSES[1:]], "NaN|missing"),
    "inf": ([np.inf, *CLASSES[1:]], "inf"),
    "none": ([None, *CLASSES[1:]], "None|NaN|missing"),
    "pandas missing": (pd.Series([None, *CLASSES[1:]], dtype="Int64"), "NaN|missing"),
    "polars null": (pl.Series([None, *range(39)]), "NaN|missing|null"),
    "too few": (CLASSES[1:], "39"),
    "absent": (None, r"\by\b"),
}


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize(("y", "message"), BAD_TARGETS.values(), ids=BAD_TARGETS)
def test_bad_targets(y, message, kind):
    model = kind()
    with pytest.raises(REFUSED, match=message):
        model.fit(CLEAN, y)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        (KNeighborsClassifier, CLASSES + 0.5, "continuous"),
        (KNeighborsClassifier, [None, *WORDS[1:]], "None|missing"),
        (KNeighborsClassifier, pd.Series([None, *WORDS[1:]], dtype="category"), "NaN|missing"),
        (KNeighborsRegressor, WORDS, r"\by\b|string"),
    ],
)
def test_targets_of_the_wrong_kind(kind, y, message):
    with pytest.raises(REFUSED, match=message):
        kind().fit(CLEAN, y)


@pytest.mark.parametrize(
    ("call", "alternative"),
    [
        (metrics.pairwise_distances, "pairwise_distances_chunked"),
        (metrics.euclidean_distances, "pairwise_distances_chunked"),
        (metrics.cosine_similarity, "chunk"),
        (metrics.pdist, "chunk"),
        (lambda X: NearestNeighbors().fit(X).kneighbors(X, len(X)), "n_neighbors|batch|chunk|fewer"),
    ],
)
def test_an_output_too_large_for_memory(call, alternative, rng):
    with pytest.raises(MemoryError, match=alternative) as error:
        call(rng.random((1_000_000, 2)))
    error.match(r"\d ?[GT]i?B")


@pytest.mark.parametrize("values", [[5, None, 7], [5.0, None, 7.0], ["5", None, "7"]])
@pytest.mark.parametrize("nulls", ["mask", "encode"])
def test_a_null_in_an_arrow_dictionary_is_missing(values, nulls):
    column = pa.chunked_array([pa.array(values).dictionary_encode(nulls)])
    for y in (column, column.chunk(0), pa.table({"y": column})):
        with pytest.raises(ValueError, match="missing label"):
            as_labels(y, 3)
        with pytest.raises(ValueError, match=r"missing value|must hold numbers"):
            as_targets(y, 3)
    with pytest.raises(ValueError, match=r"missing value|must hold numbers"):
        as_matrix(pa.table({"x": column}))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_label_among_numpy_strings(missing):
    with pytest.raises(ValueError, match="missing label"):
        as_labels(np.array(["a", missing, "b"], np.dtypes.StringDType(na_object=missing)), 3)


@pytest.mark.parametrize("y", [[-1, 2**63, 2**63 + 1], [1.0, 2**53, 2**53 + 1], [0, 10**400, 10**400 + 1]])
def test_large_integer_labels_stay_distinct(y):
    assert as_labels(y, 3)[0][0].tolist() == y


def test_outputs_side_by_side_keep_large_integers():
    assert stack_labels([np.array([2**63 + 1], np.uint64), np.array([-1])]).tolist() == [[2**63 + 1, -1]]


def test_integer_objects_are_predicted_as_integers():
    model = KNeighborsClassifier(1).fit(CLEAN, CLASSES.astype(object))
    assert_array_equal(model.predict(CLEAN), CLASSES, strict=True)
    assert model.score(CLEAN, CLASSES) == 1
