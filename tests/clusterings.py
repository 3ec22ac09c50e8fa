"""What the tests of clustering share."""

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import is_valid_linkage
from strategies import KINDS, make_rows, seeds, sizes

import fastml
from fastml import reference

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]
each_method = pytest.mark.parametrize("method", METHODS)
each_covariance_type = pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
# Seen from very far away, distances that differ round to the same number, and rounding then decides their order.
NEAR_KINDS = [kind for kind in KINDS if kind not in ("far_groups", "outlier")]


@st.composite
def rows(draw, kinds=KINDS, min_rows=1, max_rows=130, max_columns=20):
    d = draw(st.integers(1, 4) | sizes(1, max_columns))  # few columns have paths of their own
    return make_rows(draw(st.sampled_from(kinds)), draw(sizes(min_rows, max_rows)), d, seed=draw(seeds))


def assert_same_on_one_thread(compute):
    """`compute` returns a list of arrays."""
    with fastml.thread_limit(1):
        alone = compute()
    for computed, expected in zip(compute(), alone, strict=True):
        assert_array_equal(computed, expected)


def column(*values):
    return np.array(values, dtype=np.float64)[:, None]


def shiftable(X):
    """Round to multiples of 2**-20, to which a timestamp can be added exactly."""
    return np.round(X * 2**20) / 2**20


def radius_for(distances, count):
    """A radius that holds about `count` other rows for each row, and that is not within rounding of any distance."""
    values = np.sort(distances, axis=None)
    above = values[min(len(distances) * (count + 1), len(values) - 1) :]
    gaps = np.flatnonzero(above[1:] > above[:-1] * (1 + 1e-9))
    return float(above[gaps[0]] / 2 + above[gaps[0] + 1] / 2) if len(gaps) else 2 * float(above[-1]) or 1.0


def by_first_row(labels):
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[codes]


def assert_same_partition(computed, expected):
    assert_array_equal(by_first_row(computed), by_first_row(expected))


def assert_same_linkage(computed, expected, rtol=1e-10):
    """The default tolerance allows a rounding or two for each of thousands of updates, with mild cancellation."""
    assert computed.dtype == np.float64
    assert_array_equal(computed[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(computed[:, 2], expected[:, 2], rtol=rtol)


def assert_greedy(Z, distances, method, rtol=1e-10):
    """Replay the merges. Each must join two clusters that are nearest at that step, whichever of the ties it takes."""
    n = len(distances)
    assert Z.shape == (n - 1, 4)
    assert is_valid_linkage(Z)
    distances, sizes, places = distances.copy(), np.ones(n), list(range(n))
    np.fill_diagonal(distances, np.inf)
    for step, (first, second, height, size) in enumerate(Z):
        a, b = places[int(first)], places[int(second)]
        assert distances[a, b] <= distances.min() * (1 + rtol), f"merge {step} passes over a nearer pair"
        assert abs(height - distances[a, b]) <= rtol * distances[a, b], f"merge {step} has the wrong height"
        assert size == sizes[a] + sizes[b]
        distances[a] = distances[:, a] = reference.lance_williams(distances, sizes, a, b, method)
        distances[b] = distances[:, b] = distances[a, a] = np.inf
        sizes[a] = size
        places.append(a)


def mixture_start(X, k, covariance_type):
    """A start on the first rows, with unequal weights and spreads: for the reference, and as estimator options."""
    d, scales = X.shape[1], 1 + np.arange(k) / k
    variances = X.var(axis=0, dtype=np.float64) + 1
    matrix = np.diag(variances) + 0.5
    covariances = {
        "full": scales[:, None, None] * matrix,
        "tied": matrix,
        "diag": scales[:, None] * variances,
        "spherical": scales * variances.sum() / d,
    }[covariance_type]
    start = reference.Mixture(scales / scales.sum(), X[:k].astype(np.float64), covariances, covariance_type)
    return start, {
        "n_components": k,
        "covariance_type": covariance_type,
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": np.linalg.inv(covariances) if covariance_type in ("full", "tied") else 1 / covariances,
    }
