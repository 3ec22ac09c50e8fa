"""Distance matrices, whole, condensed or in chunks; each row's nearest in another set; and kernel matrices.

Results are float32 if all the input is, and float64 otherwise.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse, isspmatrix

from fastml._inputs.arrays import FLOAT64, as_dense, as_items, as_matrices, kernel_ready
from fastml._inputs.metrics import as_metric, as_precomputed
from fastml._inputs.parameters import check_finite, check_rate, check_size
from fastml._inputs.spaces import as_gower, gower_rows, is_named
from fastml._kernels.kmeans.dense import nearest_centres, own_distances
from fastml._kernels.linear.scores import linear_scores
from fastml._kernels.neighbors.searcher import Searcher
from fastml._kernels.pairwise.kernel_matrix import kernel_matrix
from fastml._kernels.pairwise.matrices import (
    AnyMetric,
    Rows,
    condensed_distances,
    cosine_matrix,
    distance_matrix,
    row_chunks,
    sparse_products,
)
from fastml._kernels.pairwise.points import KernelFunction
from fastml._kernels.primitives.metrics import Euclidean, Gower
from fastml._runtime.threads import thread_limit

_FEW_QUERIES = 8  # up to here, products need no prepared copy of the other side
_FEW_POINTS = 512  # up to here, the k-means assignment finds the nearest point faster than a search does


def _checked(
    X: Any, Y: Any, metric: Any, options: dict[str, Any], finite: bool = True
) -> tuple[AnyMetric | None, Rows, Rows]:
    if is_named(metric, "gower"):
        _, rows, others = gower_rows(X, Y)
        return as_gower(options, rows.shape[1]), rows, others
    if is_named(metric, "precomputed"):
        distances = as_precomputed(X, Y)
        return as_metric(metric, options, distances), distances, distances.T
    if callable(metric):
        rows = as_items(X, "X", finite)
        X, Y = rows, rows if Y is None or Y is X else as_items(Y, "Y", finite)
    else:
        X, Y = as_matrices(X, Y)
    return as_metric(metric, options, X), X, Y


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: str | Callable[..., float] = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: Any,
) -> np.ndarray:
    """The distance between each row of X and each row of Y.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_x, n_features)
    Y : array, frame or sparse matrix of shape (n_y, n_features), default=None
        None means X, and gives an exactly symmetric matrix.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan" (or "cityblock") and "cosine" take dense or sparse rows;
        "correlation", "chebyshev", "minkowski", "hamming" and "haversine" take dense rows.
        "gower" takes raw tables, with text and missing values.
        "precomputed" returns X. A callable gets two rows, in the dtype that they came in.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.
    ensure_all_finite : bool or "allow-nan", default=True
        Anything but True lets NaN and infinity through to a callable metric. The named metrics always refuse them.
    **kwds
        `p` for "minkowski", `squared` for "euclidean", or anything for a callable.

    Returns
    -------
    ndarray of shape (n_x, n_y)

    Examples
    --------
    >>> pairwise_distances([[1.7e9], [1.7e9 + 3], [1.7e9 + 7]])
    array([[0., 3., 7.],
           [3., 0., 4.],
           [7., 4., 0.]])
    """
    with thread_limit(n_jobs):
        chosen, rows, others = _checked(X, Y, metric, kwds, ensure_all_finite is True)
        return rows.copy() if chosen is None else distance_matrix(chosen, rows, others)


def euclidean_distances(
    X: Any, Y: Any = None, *, Y_norm_squared: Any = None, squared: bool = False, X_norm_squared: Any = None
) -> np.ndarray:
    """`pairwise_distances` for the Euclidean distance or its square. The norms are hints that are not needed."""
    return pairwise_distances(X, Y, "sqeuclidean" if squared else "euclidean")


def manhattan_distances(X: Any, Y: Any = None) -> np.ndarray:
    """`pairwise_distances` for the sum of absolute differences."""
    return pairwise_distances(X, Y, "manhattan")


def cosine_distances(X: Any, Y: Any = None) -> np.ndarray:
    """`pairwise_distances` for one minus the cosine. A row of zeros is at 1 from every other row."""
    return pairwise_distances(X, Y, "cosine")


def haversine_distances(X: Any, Y: Any = None) -> np.ndarray:
    """`pairwise_distances` for the angle between (latitude, longitude) pairs, all in radians."""
    return pairwise_distances(X, Y, "haversine")


def cosine_similarity(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """The cosine between each row of X and each row of Y; 0 for a row of zeros.

    With `dense_output=False`, the result is sparse if X and Y both are.

    Examples
    --------
    >>> cosine_similarity([[1, 0], [0, 2]], [[5, 0]])
    array([[1.],
           [0.]])
    """
    dense_output = dense_output or not issparse(X) or not (Y is None or issparse(Y))
    cosines = cosine_matrix(*as_matrices(X, Y), dense_output)
    return csr_matrix(cosines) if not dense_output and isspmatrix(X) else cosines


def _kernel_matrix(name: str, X: Any, Y: Any, gamma: float | None, coef0: float = 0, degree: int = 1) -> np.ndarray:
    rows, others = as_matrices(X, Y)
    if name == "linear" and rows.shape[0] <= _FEW_QUERIES:
        products = linear_scores(others, kernel_ready(as_dense(rows), FLOAT64), np.zeros(rows.shape[0]))
        return products.T.astype(rows.dtype, order="C")
    gamma = 1 / rows.shape[1] if gamma is None else check_rate("gamma", gamma, may_be_zero=True)
    return kernel_matrix(KernelFunction(name, gamma, check_finite("coef0", coef0), degree), rows, others)


def linear_kernel(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """The product of each row of X with each row of Y. With `dense_output=False`, it is sparse if both are.

    Examples
    --------
    >>> linear_kernel([[1, 2]], [[3, 4], [5, 6]])
    array([[11., 17.]])
    """
    if dense_output or not issparse(X) or not (Y is None or issparse(Y)):
        return _kernel_matrix("linear", X, Y, 1.0)
    products = sparse_products(*as_matrices(X, Y))
    return csr_matrix(products) if isspmatrix(X) else products


def rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> np.ndarray:
    """`exp(-gamma * squared distance)`, where `gamma=None` means 1 over the number of columns.

    Examples
    --------
    >>> rbf_kernel([[1.7e9]], [[1.7e9], [1.7e9 + 1]]).round(4)
    array([[1.    , 0.3679]])
    """
    return _kernel_matrix("rbf", X, Y, gamma)


def polynomial_kernel(
    X: Any, Y: Any = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> np.ndarray:
    """`(gamma * product + coef0) ** degree`, with `gamma` as for `rbf_kernel`."""
    if check_rate("degree", degree).is_integer() and degree < 2**62:
        return _kernel_matrix("poly", X, Y, gamma, coef0, int(degree))
    values = _kernel_matrix("poly", X, Y, gamma, coef0)
    return np.power(values, float(degree), out=values)


def sigmoid_kernel(X: Any, Y: Any = None, gamma: float | None = None, coef0: float = 1) -> np.ndarray:
    """`tanh(gamma * product + coef0)`, with `gamma` as for `rbf_kernel`."""
    return _kernel_matrix("sigmoid", X, Y, gamma, coef0)


def pdist(
    X: Any, metric: str | Callable[..., float] = "euclidean", *, n_jobs: int | None = None, **kwds: Any
) -> np.ndarray:
    """The distances between the rows of X in SciPy's condensed form: (0, 1), (0, 2), ..., (1, 2), ...

    The parameters are those of `pairwise_distances`.

    Examples
    --------
    >>> pdist([[0], [3], [7]])
    array([3., 7., 4.])
    """
    with thread_limit(n_jobs):
        chosen, rows, _ = _checked(X, None, metric, kwds)
        if chosen is None:
            raise ValueError("pdist does not take metric='precomputed'. SciPy's squareform condenses a matrix.")
        return condensed_distances(chosen, rows)


def pairwise_distances_argmin_min(
    X: Any,
    Y: Any,
    *,
    axis: int = 1,
    metric: str | Callable[..., float] = "euclidean",
    metric_kwargs: dict[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of X, the nearest row of Y (the lowest in a tie) and its distance, without the whole matrix.

    With `axis=0`, X and Y change places. `metric` and `metric_kwargs` are as for `pairwise_distances`.

    Examples
    --------
    >>> pairwise_distances_argmin_min([[0, 0], [9, 9]], [[9, 8], [3, 4]])
    (array([1, 0]), array([5., 1.]))
    """
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1, got {axis!r}.")
    chosen, rows, others = _checked(X, Y, metric, metric_kwargs or {})
    if axis == 0:
        rows, others = as_matrices(others, None) if chosen is None else (others, rows)
    if isinstance(chosen, Euclidean) and not chosen.squared and type(rows) is np.ndarray and len(others) <= _FEW_POINTS:
        nearest = nearest_centres(rows, others)
        return nearest.astype(np.int64), own_distances(rows, others, nearest).astype(rows.dtype, copy=False)
    if isinstance(chosen, Gower):
        parts = (distance_matrix(chosen, some, others) for _, some in row_chunks(rows, others))
        ids, distances = map(
            np.concatenate, zip(*((part.argmin(axis=1), part.min(axis=1)) for part in parts), strict=True)
        )
        return ids, distances
    distances, ids = Searcher(chosen, others).nearest(rows, 1)
    return ids[:, 0], distances[:, 0]


def pairwise_distances_argmin(
    X: Any,
    Y: Any,
    *,
    axis: int = 1,
    metric: str | Callable[..., float] = "euclidean",
    metric_kwargs: dict[str, Any] | None = None,
) -> np.ndarray:
    """The first result of `pairwise_distances_argmin_min`."""
    return pairwise_distances_argmin_min(X, Y, axis=axis, metric=metric, metric_kwargs=metric_kwargs)[0]


def _check_reduced(reduced: Any, n_rows: int) -> None:
    for part in () if reduced is None else reduced if isinstance(reduced, tuple) else (reduced,):
        if isinstance(part, tuple) or not hasattr(part, "__iter__"):
            raise TypeError(f"reduce_func returned {part!r}. Expected sequence(s) of length {n_rows}.")
        if (length := part.shape[0] if issparse(part) else len(part)) != n_rows:
            raise ValueError(f"reduce_func returned a result of length {length} for a chunk of {n_rows} rows.")


def pairwise_distances_chunked(
    X: Any,
    Y: Any = None,
    *,
    reduce_func: Callable[[np.ndarray, int], Any] | None = None,
    metric: str | Callable[..., float] = "euclidean",
    n_jobs: int | None = None,
    working_memory: float | None = None,
    **kwds: Any,
) -> Iterator[Any]:
    """Yield `pairwise_distances` in runs of rows, or what `reduce_func(chunk, start)` makes of each run.

    `working_memory` is the most that a chunk takes, in MiB, at 8 bytes an entry; None means scikit-learn's setting.
    A chunk has at least one row. `reduce_func` returns None, or one or more sequences with an item for each row.

    Examples
    --------
    >>> next(pairwise_distances_chunked([[0], [3], [7]], reduce_func=lambda chunk, start: chunk.max(axis=1)))
    array([7., 4., 7.])
    """
    if working_memory is None:  # only a program that has imported scikit-learn can have configured it
        working_memory = sys.modules["sklearn"].get_config()["working_memory"] if "sklearn" in sys.modules else 1024
    megabytes, finite = check_size("working_memory", working_memory), kwds.pop("ensure_all_finite", True) is True
    with thread_limit(n_jobs):
        chosen, rows, others = _checked(X, Y, metric, kwds, finite)
    for start, some in row_chunks(rows, others, int(min(megabytes * 2**17, 2**62))):
        with thread_limit(n_jobs):
            chunk = some.copy() if chosen is None else distance_matrix(chosen, some, others)
        if others is rows and not callable(chosen):
            np.fill_diagonal(chunk[:, start:], 0)
        if reduce_func is not None:
            chunk = reduce_func(chunk, start)
            _check_reduced(chunk, some.shape[0])
        yield chunk
