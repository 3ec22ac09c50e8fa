"""Distance matrices for every kind of rows and metric, refused up front if they cannot fit in memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastml._kernels.pairwise import dense, sparse
from fastml._kernels.primitives.extent import largest_size
from fastml._kernels.primitives.metrics import Gower, Metric
from fastml._runtime.memory import require_memory

Rows = Any  # an ndarray, or a CSR array as `csr.Sparse` describes it
AnyMetric = Metric | Callable[[Any, Any], float]
CHUNK_ENTRIES = 2**22


def distance_dtype(*all_rows: Rows) -> np.dtype:
    return np.dtype(np.float32 if all(rows.dtype == np.float32 for rows in all_rows) else np.float64)


def require_room(n_entries: int, X: Rows) -> None:
    alternative = "pairwise_distances_chunked yields it in parts, and NearestNeighbors finds near pairs without it."
    require_memory(n_entries * (4 if X.dtype == np.float32 else 8), "The matrix of all pairs", alternative)


def _single_rows(X: Rows) -> list[Any]:
    if isinstance(X, np.ndarray):
        view = X.view()
        view.flags.writeable = False  # the caller's function must not change the input
        return list(view)
    return [X[i : i + 1] for i in range(X.shape[0])]


def _called_matrix(function: Callable[[Any, Any], float], X: Rows, Y: Rows) -> np.ndarray:
    out, ys = np.empty((X.shape[0], Y.shape[0]), distance_dtype(X, Y)), _single_rows(Y)
    for i, x in enumerate(_single_rows(X)):
        start = i if Y is X else 0
        for j in range(start, len(ys)):
            out[i, j] = function(x, ys[j])
        out[i, :start] = out[:start, i] if start else 0
    return out


def distance_matrix(metric: AnyMetric, X: Rows, Y: Rows) -> np.ndarray:
    """Unless the metric is a function, X and Y have one kind and dtype. X itself as Y gives a symmetric matrix."""
    require_room(X.shape[0] * Y.shape[0], X)
    if callable(metric):
        return _called_matrix(metric, X, Y)
    return (dense if isinstance(X, np.ndarray) else sparse).distance_matrix(metric, X, Y)


def checked_matrix(metric: AnyMetric, X: Rows, Y: Rows) -> np.ndarray:
    """`distance_matrix` for a method that needs finite distances, and 0 from a row to itself."""
    matrix = distance_matrix(metric, X, Y)
    may_overflow = (
        type(X) is not np.ndarray
        or callable(metric)
        or (
            not isinstance(metric, Gower)
            and (max(largest_size(X.reshape(-1)), largest_size(Y.reshape(-1))) > (1e15 if X.itemsize == 4 else 1e140))
        )
    )
    if may_overflow and not (largest_size(matrix.reshape(-1)) < 1e290 and matrix.min() >= 0):
        raise ValueError("Some distances are NaN, negative or too large for sums. Check the metric, or scale the data.")
    if Y is X and callable(metric):
        np.fill_diagonal(matrix, 0)
    return matrix


def has_tile(metric: AnyMetric | None, X: Rows) -> bool:
    """Whether the tile and the kd-tree can filter this metric's distances."""
    return isinstance(metric, Metric) and not isinstance(metric, Gower) and type(X) is np.ndarray


def row_chunks(X: Rows, Y: Rows, entries: int = CHUNK_ENTRIES) -> Iterator[tuple[int, Rows]]:
    """Runs of rows of X, each with its start, whose distances to Y have at most so many entries, or one row."""
    size = max(1, entries // Y.shape[0])
    for start in range(0, X.shape[0], size):
        yield start, X if size >= X.shape[0] else X[start : start + size]


def condensed_distances(metric: AnyMetric, X: Rows) -> np.ndarray:
    """The strict upper triangle of the distance matrix of X, row after row."""
    n = X.shape[0]
    require_room(n * (n - 1) // 2, X)
    if isinstance(X, np.ndarray) and not callable(metric):
        return dense.condensed_distances(metric, X)
    out, filled = np.empty(n * (n - 1) // 2, distance_dtype(X)), 0
    for start, rows in row_chunks(X, X):
        for i, line in enumerate(distance_matrix(metric, rows, X[start:] if start else X), start=1):
            out[filled : filled + len(line) - i] = line[i:]
            filled += len(line) - i
    return out


def _require_sparse_room(X: Rows, Y: Rows) -> None:
    x_counts, y_counts = (np.bincount(M.indices, minlength=X.shape[1]).astype(np.float64) for M in (X, Y))
    n_entries = int(min((x_counts * y_counts).sum(), X.shape[0] * Y.shape[0]))
    require_memory(16 * n_entries, f"Room for up to {n_entries:,} entries", "NearestNeighbors finds the nearest rows.")


def sparse_products(X: Rows, Y: Rows) -> Rows:
    _require_sparse_room(X, Y)
    return X @ Y.T


def cosine_matrix(X: Rows, Y: Rows, dense_output: bool) -> Rows:
    if not dense_output:
        _require_sparse_room(X, Y)
        return sparse.cosine_matrix(X, Y, dense_output=False)
    require_room(X.shape[0] * Y.shape[0], X)
    return dense.cosine_matrix(X, Y) if isinstance(X, np.ndarray) else sparse.cosine_matrix(X, Y, dense_output=True)
