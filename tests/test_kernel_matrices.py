"""The linear, polynomial, sigmoid and rbf kernels as matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import pairwise as peer
from strategies import T, assert_within, each_dtype, make_pair, make_rows, pairs, untidy_csr

import fastml
from fastml import reference
from fastml.metrics import pairwise

NAMES = ["linear_kernel", "polynomial_kernel", "sigmoid_kernel", "rbf_kernel"]
CALLS = [
    *[(name, {}) for name in NAMES],
    *[("polynomial_kernel", {"degree": degree, "gamma": 0.3, "coef0": -2}) for degree in (1, 4)],
    ("polynomial_kernel", {"degree": 2.5, "gamma": 0.001, "coef0": 9}),
    ("sigmoid_kernel", {"gamma": 3.0, "coef0": -0.5}),
    ("rbf_kernel", {"gamma": 2.0}),
]
each_name = pytest.mark.parametrize("name", NAMES)
each_call = pytest.mark.parametrize(("name", "params"), CALLS, ids=str)


def assert_kernel(found, name, X, Y, params):
    """The error allowed is that of a sum of d terms in the input's dtype, carried through the kernel's last step."""
    assert found.dtype == X.dtype
    d, eps, expected = X.shape[1], float(np.finfo(X.dtype).eps), getattr(reference, name)(X, Y, **params)
    if name == "rbf_kernel":  # x exp(-x) < 1, so the distances' relative error bounds the absolute one
        bound = (8 if X.dtype == np.float32 else 1024) * (d + 4) * eps
    else:
        size = reference.linear_kernel(np.abs(X), np.abs(X if Y is None else Y))
        if name != "linear_kernel":
            size = params.get("gamma", 1 / d) * size + abs(params.get("coef0", 1))
        degree = params.get("degree", 3) if name == "polynomial_kernel" else 1
        bound = 2 * degree * (d + 8) * eps * size**degree
    assert_within(found, expected, bound)


@each_dtype
@each_call
@given(data=st.data())
def test_against_the_reference(name, params, dtype, data):
    X, Y = data.draw(pairs(dtype, kinds=st.sampled_from(["normal", "blobs", "duplicates", "integers"])))
    for other in (Y, None):
        assert_kernel(getattr(pairwise, name)(X, other, **params), name, X, other, params)


@each_dtype
@each_call
def test_sparse_and_mixed_input(name, params, dtype):
    X, Y = make_pair("sparse", 45, 33, 11, dtype)
    for left, right in [(untidy_csr(X), sp.csc_array(Y)), (X, sp.csr_matrix(Y)), (sp.csr_array(X), Y)]:
        assert_kernel(getattr(pairwise, name)(left, right, **params), name, X, Y, params)
    assert_kernel(getattr(pairwise, name)(sp.csr_matrix(X), **params), name, X, None, params)


@each_name
def test_defaults_and_dtypes_are_scikit_learns(name):
    X, Y = make_pair("integers", 6, 5, 3)
    for left, right in [(X.astype(int).tolist(), None), (X.astype(np.float32), Y)]:
        found, expected = (getattr(module, name)(left, right) for module in (pairwise, peer))
        assert_allclose(found, expected, rtol=1e-12, atol=1e-14, strict=True)


@each_dtype
@each_name
def test_many_blocks_on_one_thread_or_many(name, dtype):
    X, Y = make_pair("normal", 701, 530, 70, dtype)
    for other in (Y, None):
        found = getattr(pairwise, name)(X, other)
        assert_kernel(found, name, X, other, {})
        with fastml.thread_limit(1):
            assert_array_equal(getattr(pairwise, name)(X, other), found)


@each_dtype
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kind", ["offset", "far_groups", "outlier", "huge", "duplicates"])
def test_rbf_is_right_far_from_the_origin(kind, form, dtype):
    X = make_rows(kind, 300, 20, dtype)
    found = pairwise.rbf_kernel(form(X))
    assert_kernel(found, "rbf_kernel", X, None, {})
    assert np.all(found.diagonal() == 1)
    assert 0 <= found.min() <= found.max() <= 1


def test_rbf_between_timestamps():
    assert_allclose(pairwise.rbf_kernel([[T]], [[T + 3], [T + 7]]), np.exp([[-9.0, -49.0]]), rtol=1e-12)


def test_the_linear_kernel_of_sparse_rows_can_stay_sparse():
    X = make_rows("sparse", 20, 9)
    found = pairwise.linear_kernel(sp.csr_matrix(X), dense_output=False)
    assert sp.issparse(found)
    assert_kernel(found.toarray(), "linear_kernel", X, None, {})


@each_name
def test_bad_input_is_refused(name):
    with pytest.raises(ValueError, match="NaN"):
        getattr(pairwise, name)([[1.0, np.nan]])
    with pytest.raises(ValueError, match=r"\bY\b"):
        getattr(pairwise, name)(np.ones((2, 3)), np.ones((2, 4)))
    if name != "linear_kernel":
        with pytest.raises(ValueError, match="gamma"):
            getattr(pairwise, name)(np.ones((2, 3)), gamma=-1.0)
