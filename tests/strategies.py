"""Inputs that are hard on fast code, and the error bounds within which it must agree with the reference."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastml import reference

T = 1.7e9  # a Unix timestamp
EPS = np.finfo(np.float64).eps

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])

METRICS = [
    *[(name, {}) for name in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming")],
    *[(name, {}) for name in ("cosine", "correlation", "haversine")],
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.5}),
]
each_metric = pytest.mark.parametrize(
    ("metric", "params"), METRICS, ids=[f"{name}{params.get('p', '')}" for name, params in METRICS]
)
EXACT_ON_INTEGERS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming"]
SPARSE_METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine"]
KINDS = [
    "normal",
    "blobs",
    "offset",
    "far_groups",
    "outlier",
    "uneven_columns",
    "duplicates",
    "huge",
    "tiny",
    "integers",
]

seeds = st.integers(0, 2**32 - 1)
kinds = st.sampled_from(KINDS)


def sizes(low, high):
    """Any size, but often one beside a multiple of a vector or tile width."""
    edges = [n + step for n in (4, 8, 12, 16, 24, 32, 48, 64, 128, 256) for step in (-1, 0, 1)]
    return st.integers(low, high) | st.sampled_from([low, *(n for n in edges if low <= n <= high)])


def make_rows(kind, n, d, dtype=np.float64, seed=0):
    """Draw n rows of one kind. Their squared distances are representable in dtype."""
    rng = np.random.default_rng(seed)
    single = dtype == np.float32
    far, scale = (1e4, 1e12) if single else (1e9, 1e120)
    X = rng.normal(size=(n, d))
    match kind:
        case "normal":
            pass
        case "blobs":
            X += 6 * rng.normal(size=(10, d))[rng.integers(10, size=n)]
        case "offset":
            X += far
        case "far_groups":
            X += far * rng.choice([-1, 0, 1], size=(n, 1))
        case "outlier":
            X[rng.integers(n)] *= 1e12
        case "uneven_columns":
            X *= np.logspace(-6, 6, d)
        case "duplicates":
            X = X[rng.integers(max(1, n // 4), size=n)]
        case "huge":
            X *= scale
        case "tiny":
            X /= scale
        case "integers":
            X = rng.integers(-2, 3, size=(n, d))
        case "sparse":
            X = np.where(rng.random((n, d)) < 0.25, X, 0)
        case "sphere":
            X = rng.uniform(-1, 1, size=(n, 2)) * [np.pi / 2, np.pi]
        case _:
            raise ValueError(kind)
    return X.astype(dtype)


def make_pair(kind, n, m, d, dtype=np.float64, seed=0, metric=None):
    """Draw two sets of rows from one population that suits the metric."""
    rows = make_rows("sphere" if metric == "haversine" else kind, n + m, d, dtype, seed)
    return rows[:n], rows[n:]


@st.composite
def pairs(draw, dtype, metric=None, kinds=kinds, min_rows=1, max_rows=70):
    n, m, d = draw(sizes(min_rows, max_rows)), draw(sizes(1, 70)), draw(sizes(1, 40))
    return make_pair(draw(kinds), n, m, d, dtype, draw(seeds), metric)


def untidy_csr(X):
    """Store X as CSR with falling column indices, each value as two halves, and one explicit zero in each row."""
    columns = [np.append(np.repeat(np.flatnonzero(row)[::-1], 2), 0) for row in X]
    values = [np.append(row[at[:-1]] / 2, 0).astype(X.dtype) for row, at in zip(X, columns, strict=True)]
    starts = np.cumsum([0, *map(len, columns)])
    return sp.csr_matrix((np.concatenate(values), np.concatenate(columns), starts), shape=X.shape)


def assert_within(computed, expected, bound):
    """Compare entry by entry, against a bound that may differ for each."""
    computed, expected = np.asarray(computed, dtype=np.float64), np.asarray(expected, dtype=np.float64)
    assert computed.shape == expected.shape
    bound = np.broadcast_to(bound, expected.shape)
    wrong = ~(np.abs(computed - expected) <= bound)
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} are wrong, first at {np.argwhere(wrong)[0]}: "
        f"{computed[wrong][0]!r} is not {expected[wrong][0]!r} within {bound[wrong][0]:.3g}"
    )


def rounding_bound(distances, metric, d, eps=EPS):
    """Bound the gap between two direct evaluations of a distance: each rounds about once for each of d terms."""
    if metric in ("cosine", "correlation"):
        return np.full(np.shape(distances), 2 * (d + 4) * (eps + EPS))
    if metric == "haversine":  # the arcsine magnifies errors near the antipode, up to their square root
        return 16 * eps / np.maximum(np.cos(distances / 2), np.sqrt(eps))
    return 4 * (d + 4) * eps * distances


def assert_distances(computed, expected, metric, d, dtype):
    """Hold a distance matrix to the promised accuracy."""
    assert computed.dtype == dtype
    eps = float(np.finfo(dtype).eps)
    if metric in ("cosine", "correlation", "haversine"):
        bound = rounding_bound(expected, metric, d, eps)
    elif metric in ("chebyshev", "hamming"):  # one subtraction, or one scaling of a count
        bound = 2 * eps * expected
    else:
        bound = (8 if dtype == np.float32 else 1024) * (d + 4) * eps * expected
    assert_within(computed, expected, bound)
    assert np.all(computed >= 0)
    if metric in ("cosine", "correlation"):
        assert np.all(computed <= 2)


def assert_neighbors(result, X, queries, k, metric="euclidean", **params):
    """Check a k-NN result. Only rows whose distances are equal to within float64 rounding may change places."""
    distances, indices = result
    points = X if queries is None else queries
    matrix = reference.pairwise_distances(points.copy(), X, metric, **params)
    if queries is None:
        np.fill_diagonal(matrix, np.inf)
    assert indices.shape == (len(points), k)
    assert indices.dtype == np.intp
    assert indices.min() >= 0
    assert np.all(np.diff(np.sort(indices, axis=1), axis=1) > 0), "a neighbour is listed twice"
    best = np.sort(matrix, axis=1)[:, :k]
    bound = rounding_bound(best, metric, X.shape[1])
    assert_within(np.take_along_axis(matrix, indices, axis=1), best, 2 * bound)
    assert distances.dtype == np.result_type(X, points)
    assert_within(distances, best, bound + np.finfo(distances.dtype).eps * best)
    assert np.all(distances[:, 1:] >= distances[:, :-1])


def assert_same_lists(computed, expected):
    assert [len(row) for row in computed] == [len(row) for row in expected]
    assert_array_equal(np.concatenate(list(computed)), np.concatenate(list(expected)))


def assert_labelled(model, X, weights=None):
    """Check that labels_ and inertia_ are those of cluster_centers_."""
    assert model.cluster_centers_.dtype == X.dtype
    assert model.labels_.dtype == np.int32
    assert model.labels_.min() >= 0
    _, least = reference.pairwise_distances_argmin_min(X, model.cluster_centers_)
    own = np.linalg.norm(X.astype(np.float64) - model.cluster_centers_[model.labels_], axis=1)
    assert_within(own, least, rounding_bound(least, "euclidean", X.shape[1]))
    inertia = np.sum(least**2 * (1 if weights is None else weights))
    assert_within(model.inertia_, inertia, (np.finfo(X.dtype).eps + 4 * (sum(X.shape) + 4) * EPS) * inertia)


def mean_bound(X, steps=1):
    """Bound the error of a mean of rows of X: a float64 sum, amended at each step, then rounded to X's dtype."""
    return (np.finfo(X.dtype).eps + (len(X) + 4) * steps * EPS) * float(np.abs(X).max())
