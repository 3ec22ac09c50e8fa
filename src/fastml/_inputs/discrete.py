"""Tables whose every value is a category. Integers stay as they are, since only their equality matters."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import as_sparse, check_shape, kernel_ready
from fastml._inputs.frames import is_frame
from fastml._inputs.libraries import native_frame, uniform_numbers
from fastml._inputs.tables import learn_table
from fastml._kernels.pairwise.matrices import Rows


def _as_columns(X: Any) -> Any:
    """A flat list, array or series as one column."""
    if isinstance(X, list | tuple):
        return X if X and isinstance(X[0], list | tuple | np.ndarray) else [[value] for value in X]
    if hasattr(X, "to_frame"):
        return X.to_frame()
    if is_frame(X):
        return X
    X = np.asanyarray(X)
    return X[:, None] if X.ndim == 1 else X


def as_discrete(X: Any) -> Rows:
    """A CSR array, or a matrix of signed integers or floats that is contiguous in either order."""
    if issparse(X):
        return as_sparse(X)
    numbers = X = _as_columns(X)
    if is_frame(X) and 0 not in X.shape:
        numbers = uniform_numbers(native_frame(X))
    if type(numbers) is not np.ndarray or numbers.dtype.kind not in "biu":
        return learn_table(X if numbers is None or is_frame(X) else numbers)[0]
    check_shape(numbers.shape, "X")
    dtype = numbers.dtype.newbyteorder("=")
    ready = kernel_ready(numbers.T, dtype).T if numbers.flags.f_contiguous else kernel_ready(numbers, dtype)
    return ready.view(f"i{dtype.itemsize}")
