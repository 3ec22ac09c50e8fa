"""Matrices of numbers, dense or sparse."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from fastml._inputs.frames import as_array, column_labels, frame_values, is_frame, refuse_lazy_frame
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.csr import is_canonical, with_values
from fastml._kernels.primitives.extent import largest_size
from fastml._kernels.primitives.transpose import transpose
from fastml._runtime.memory import require_memory

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
MOST_SIDE = 2**31 - 2**16  # kernels number rows and columns in int32, with room for padding
TRANSPOSED_IN_PARALLEL_FROM = 2**16


def kernel_ready(array: np.ndarray, dtype: Any) -> np.ndarray:
    """The array as kernels are compiled for it: of this dtype, C-contiguous, aligned and marked writable.

    Numba compiles again for a read-only array, so that becomes a writable alias. No kernel writes to its input.
    """
    if type(array) is np.ndarray and array.dtype == dtype and array.flags.carray:
        return array
    if array.dtype != dtype or not array.flags.c_contiguous:
        require_memory(array.size * np.dtype(dtype).itemsize, "A contiguous copy of the data", "Pass it in parts.")
    if array.ndim == 2 and array.size >= TRANSPOSED_IN_PARALLEL_FROM and array.flags.fnc:
        return transpose(kernel_ready(array.T, dtype), np.empty(array.shape, dtype))
    array = np.asarray(array, dtype, order="C")
    if not array.flags.aligned:
        return array.copy()
    if array.flags.writeable:
        return array
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Any dense container as an array of real numbers, of any shape. A missing value becomes NaN."""
    if is_frame(values):
        values = frame_values(values, name)
    elif isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values, which are missing like NaN. Fill them or drop their rows.")
    elif issparse(values):
        raise TypeError(f"{name} is sparse, but must be dense. Call toarray() on it first.")
    array = as_array(values, name)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if array.dtype.kind == "O":
        try:
            return array.astype(FLOAT64)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name} must hold only numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not strings, dates or records; it has dtype {array.dtype}.")
    return array


def _float_dtype(array: Any) -> np.dtype:
    return FLOAT32 if array.dtype.kind == "f" and array.dtype.itemsize == 4 else FLOAT64


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array for {name}, got a {len(shape)}D array of shape {shape}. Reshape your data: "
            "reshape(-1, 1) makes a single feature, and reshape(1, -1) a single sample."
        )
    if 0 in shape:
        what = "sample(s)" if shape[0] == 0 else "feature(s)"
        raise ValueError(f"{name} is empty: found 0 {what} (shape={shape}) while a minimum of 1 is required.")
    if max(shape) > MOST_SIDE:
        raise ValueError(f"{name} may have at most {MOST_SIDE:,} rows and columns; its shape is {shape}.")


def as_sparse(X: Any, name: str = "X") -> Rows:
    """A CSR array of floats with sorted, distinct indices. Stored zeros stay."""
    check_shape(X.shape, name)
    if type(X) is np.ndarray:
        require_memory(32 * int(np.count_nonzero(X)), f"A sparse copy of {name}", "Make the other input dense.")
    elif X.format == "csr" and X.dtype.kind in "biuf" and is_canonical(X):
        return with_values(X, X.data.astype(_float_dtype(X.data), copy=False))
    X = csr_array(X)
    dtype = _float_dtype(as_numbers(X.data, name))
    indices, starts = (kernel_ready(part, part.dtype) for part in (X.indices, X.indptr))
    X = csr_array((kernel_ready(X.data, dtype), indices, starts), shape=X.shape)
    try:
        X.check_format()  # kernels do not check indices
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def stored_values(X: Rows) -> np.ndarray:
    return X.ravel() if type(X) is np.ndarray else X.data


def require_finite(X: Rows, name: str, source: Any = None) -> float:
    """The largest size in X. `source`, what X was made from, gives the column's name if a value is not finite."""
    values = stored_values(X)
    if not math.isnan(largest := largest_size(values)):
        return largest
    at = int(np.argmin(np.isfinite(values)))
    if type(X) is np.ndarray:
        row, column = divmod(at, X.size // len(X))
    else:
        row, column = X.indptr.searchsorted(at, side="right") - 1, int(X.indices[at])
    raise not_finite(name, values[at], row, column if X.ndim == 2 else None, source)


def column_name(X: Any, column: int) -> str:
    """What an error calls this column of X."""
    labels = column_labels(X)
    return repr(labels[column] if labels else column)


def not_finite(name: str, value: float, row: int, column: int | None, source: Any) -> ValueError:
    place = f"row {row}" + ("" if column is None else f", column {column_name(source, column)}")
    problem = "NaN (a missing value)" if np.isnan(value) else "infinity"
    return ValueError(
        f"Input {name} contains {problem} at {place}. Impute it (with SimpleImputer, say) or drop the row."
    )


def check_width(n_columns: int, expected: int, owner: str) -> None:
    if n_columns != expected:
        raise ValueError(f"X has {n_columns} features, but {owner} is expecting {expected} features as input.")


def as_matrix(X: Any, name: str = "X", finite: bool = True) -> Rows:
    """X as a non-empty float32 or float64 matrix that kernels can read: an ndarray or a CSR array."""
    matrix = X
    if not (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in (FLOAT64, FLOAT32)
        and X.flags.carray
        and 0 < X.size <= MOST_SIDE
    ):
        matrix = frame_values(X, name, keep_sparse=True) if is_frame(X) else X
        if issparse(matrix):
            matrix = as_sparse(matrix, name)
        else:
            matrix = as_numbers(matrix, name)
            check_shape(matrix.shape, name)
            matrix = kernel_ready(matrix, _float_dtype(matrix))
    if finite:
        require_finite(matrix, name, X)
    return matrix


def as_dense_matrix(X: Any, name: str = "X", finite: bool = True) -> np.ndarray:
    """`as_matrix`, for a method that takes no sparse matrix."""
    return as_dense(as_matrix(as_numbers(X, name) if type(X) is not np.ndarray and issparse(X) else X, name, finite))


def as_items(X: Any, name: str = "X", finite: bool = True) -> Rows:
    """X for a metric function of the user's: its rows keep their dtype and kind, and may be any objects."""
    refuse_lazy_frame(X, name)
    items = X.tocsr() if issparse(X) else np.asarray(X)
    if is_frame(X) and items.dtype.kind != "O":
        items = frame_values(X, name)
    if items.dtype.kind in "biufc" or items.ndim == 0 or 0 in items.shape:
        as_matrix(X, name, finite)
    return items


def count_items(X: Any) -> int:
    """The rows of any container."""
    if not hasattr(X, "__len__") and not getattr(X, "shape", ()):
        raise TypeError(f"X must be a sequence or an array, got {type(X).__name__}.")
    return X.shape[0] if getattr(X, "shape", ()) else len(X)


def as_dense(X: Rows) -> np.ndarray:
    if type(X) is np.ndarray:
        return X
    require_memory(math.prod(X.shape) * X.dtype.itemsize, "A dense copy of the sparse data", "Pass it in parts.")
    return X.toarray()


def at_least(X: Rows, dtype: np.dtype) -> Rows:
    """X, as float64 if `dtype` is."""
    if dtype.itemsize <= X.dtype.itemsize:
        return X
    return kernel_ready(X, dtype) if type(X) is np.ndarray else X.astype(dtype)


def as_matrices(X: Any, Y: Any) -> tuple[Rows, Rows]:
    """Two matrices with the same columns and dtype, both sparse if either is. No Y, or X again, gives X twice."""
    first = as_matrix(X, "X")
    if Y is None or Y is X:
        return first, first
    second = as_matrix(Y, "Y")
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"Incompatible dimension: X has {first.shape[1]} columns, but Y has {second.shape[1]}.")
    x_labels, y_labels = column_labels(X), column_labels(Y)
    if x_labels and y_labels and x_labels != y_labels and set(x_labels) == set(y_labels):
        raise ValueError(f"X and Y have the same columns in a different order. Select those of Y as {x_labels}.")
    if type(first) is not type(second):
        first, second = as_sparse(first), as_sparse(second, "Y")
    return at_least(first, second.dtype), at_least(second, first.dtype)
