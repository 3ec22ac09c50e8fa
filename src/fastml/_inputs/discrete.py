"""Tables whose every value is a category. Integers stay as they are, since only their equality matters."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import csr_array, issparse

from fastml._inputs.arrays import as_sparse, check_shape, kernel_ready, require_finite
from fastml._inputs.columns import EXACT_BELOW
from fastml._inputs.frames import is_frame, refuse_lazy_frame
from fastml._inputs.libraries import native_frame, uniform_numbers
from fastml._inputs.tables import distinct_table
from fastml._kernels.pairwise.matrices import Rows


def as_columns(X: Any) -> Any:
    """A flat list, array or series as one column."""
    if isinstance(X, list | tuple):
        return X if X and isinstance(X[0], list | tuple | np.ndarray) else [[value] for value in X]
    if type(X) is np.ndarray or issparse(X):
        return X.reshape(X.shape[0], 1) if X.ndim == 1 else X
    refuse_lazy_frame(X, "X")
    if (pa := nw.dependencies.get_pyarrow()) and isinstance(X, pa.Array | pa.ChunkedArray):
        return pa.table({"0": X})
    if (pd := nw.dependencies.get_pandas()) and isinstance(X, pd.api.extensions.ExtensionArray):
        return pd.DataFrame({0: X})
    if hasattr(X, "to_frame"):
        return X.to_frame()
    if is_frame(X):
        return X
    X = np.asanyarray(X)
    return X[:, None] if X.ndim == 1 else X


def summed_copy(X: Any) -> Any:
    """A valid sparse matrix as a CSR array of its own dtype, with distinct indices."""
    X = csr_array(X, copy=True)
    X.sum_duplicates()
    return X


def _sparse_values(X: Any) -> Rows:
    matrix = as_sparse(X)
    if X.dtype.kind in "iu" and (np.abs(matrix.data) >= EXACT_BELOW).any():
        matrix = summed_copy(X)
        matrix.data = (np.unique(matrix.data, return_inverse=True)[1] + 1.0) * (matrix.data != 0)
        return as_sparse(matrix)
    if (infinite := np.isinf(matrix.data)).any():  # NaN is a value here
        require_finite(csr_array((np.where(infinite, np.inf, 0), matrix.indices, matrix.indptr), matrix.shape), "X")
    return matrix


def as_discrete(X: Any) -> Rows:
    """A CSR array, or a matrix of signed integers or floats that is contiguous in either order."""
    numbers = X = as_columns(X)
    if issparse(X):
        return _sparse_values(X)
    if is_frame(X) and 0 not in X.shape:
        numbers = uniform_numbers(native_frame(X))
    if type(numbers) is not np.ndarray or numbers.dtype.kind not in "biu":
        return distinct_table(X)
    check_shape(numbers.shape, "X")
    dtype = numbers.dtype.newbyteorder("=")
    ready = kernel_ready(numbers.T, dtype).T if numbers.flags.f_contiguous else kernel_ready(numbers, dtype)
    return ready.view(f"i{dtype.itemsize}")
