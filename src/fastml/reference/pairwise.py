"""Distances between rows, each formed from the differences of the coordinates, and kernels."""

from collections.abc import Collection, Iterator
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_CHUNK_VALUES = 2**18  # coordinate differences held at once, unless one row of X alone needs more
_ORDERS = {"euclidean": 2.0, "l2": 2.0, "manhattan": 1.0, "cityblock": 1.0, "l1": 1.0, "chebyshev": np.inf}


def pairwise_distances(X: ArrayLike, Y: ArrayLike | None = None, metric: str = "euclidean", *, p: float = 2) -> Floats:
    """Compute the distance from every row of X to every row of Y.

    Parameters
    ----------
    X : array-like of shape (n, d)
    Y : array-like of shape (m, d), optional
        X by default. When Y is X, the diagonal is zero.
    metric : str
        "euclidean" ("l2"), "sqeuclidean", "manhattan" ("cityblock", "l1"), "chebyshev", "minkowski", "hamming",
        "cosine", "correlation", "haversine" (latitude and longitude in radians) or "gower" (see `gower_distances`). A
        row without a direction (zero for cosine, constant for correlation) is at distance 1 from every row.
    p : float
        The order of the Minkowski distance: positive, or infinity.

    Returns
    -------
    ndarray of shape (n, m)

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    if metric == "gower":
        return gower_distances(X, Y)
    same = Y is None or Y is X
    distances = np.vstack(list(_distance_chunks(_floats(X), _floats(X if Y is None else Y), metric, p)))
    if same:
        np.fill_diagonal(distances, 0)
    return distances


def gower_distances(
    X: ArrayLike, Y: ArrayLike | None = None, *, categorical: Collection[int] = (), ranges_of: ArrayLike | None = None
) -> Floats:
    """Compute Gower's distance between rows of numbers, text and missing values (None or NaN).

    It is the mean, over the columns that both rows have, of `|a - b| / range` for numbers and of `a != b` for the
    rest. A term is at most 1, and 0 in a column of range 0. Two rows that share no column are at distance 1.

    Parameters
    ----------
    X : array-like of shape (n, d)
    Y : array-like of shape (m, d), optional
        X by default. When Y is X, the diagonal is zero.
    categorical : collection of int
        Columns whose numbers are only names.
    ranges_of : array-like of shape (r, d), optional
        The rows over which the ranges are taken: X and Y together by default.

    Returns
    -------
    ndarray of shape (n, m)

    Examples
    --------
    >>> gower_distances([[0, "ash"], [1, "elm"], [4, None]])
    array([[0.   , 0.625, 1.   ],
           [0.625, 0.   , 0.75 ],
           [1.   , 0.75 , 0.   ]])
    """
    first, second = np.asarray(X, dtype=object), np.asarray(X if Y is None else Y, dtype=object)
    both = np.vstack([first, second])
    scope = both if ranges_of is None else np.asarray(ranges_of, dtype=object)
    sums, counts = np.zeros((2, len(first), len(second)))
    for j, (a, b) in enumerate(zip(first.T, second.T, strict=True)):
        if j not in categorical and all(value is None or isinstance(value, Real | np.bool_) for value in both[:, j]):
            values = _floats(scope[_present(scope[:, j]), j])
            extent = np.ptp(values) if len(values) else 0
            terms = np.minimum(np.abs(_floats(a)[:, None] - _floats(b)) / (extent or np.inf), 1)
        else:
            terms = a[:, None] != b
        shared = _present(a)[:, None] & _present(b)
        sums += np.where(shared, terms, 0)
        counts += shared
    distances = np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0)
    if Y is None or Y is X:
        np.fill_diagonal(distances, 0)
    return distances


def cosine_similarity(X: ArrayLike, Y: ArrayLike | None = None) -> Floats:
    """Compute the cosine of the angle between every row of X and every row of Y.

    Parameters
    ----------
    X : array-like of shape (n, d)
    Y : array-like of shape (m, d), optional
        X by default.

    Returns
    -------
    ndarray of shape (n, m)
        Zero wherever either row is zero.

    Examples
    --------
    >>> cosine_similarity([[3, 4]], [[1, 0], [0, -2], [0, 0]])
    array([[ 0.6, -0.8,  0. ]])
    """
    return np.clip(_directions(_floats(X)) @ _directions(_floats(X if Y is None else Y)).T, -1, 1)


def pdist(X: ArrayLike, metric: str = "euclidean", *, p: float = 2) -> Floats:
    """Compute the distances between the rows of X, each pair once.

    Parameters
    ----------
    X : array-like of shape (n, d)
    metric, p
        As in `pairwise_distances`.

    Returns
    -------
    ndarray of shape (n * (n - 1) / 2,)
        The pairs (0, 1), (0, 2), ..., (1, 2), ...

    Examples
    --------
    >>> pdist([[0], [3], [7]])
    array([3., 7., 4.])
    """
    rows = gower_distances(X) if metric == "gower" else _distance_rows(_floats(X), _floats(X), metric, p)
    return np.concatenate([row[i + 1 :] for i, row in enumerate(rows)])


def pairwise_distances_argmin_min(
    X: ArrayLike, Y: ArrayLike, metric: str = "euclidean", *, p: float = 2
) -> tuple[Indices, Floats]:
    """Find the nearest row of Y for every row of X. Ties go to the lowest index.

    Parameters
    ----------
    X : array-like of shape (n, d)
    Y : array-like of shape (m, d)
    metric, p
        As in `pairwise_distances`.

    Returns
    -------
    indices, distances : ndarray of shape (n,)

    Examples
    --------
    >>> pairwise_distances_argmin_min([[1], [5]], [[0], [2], [8]])
    (array([0, 1]), array([1., 3.]))
    """
    X, Y = _floats(X), _floats(Y)
    indices, minima = [], []
    for distances in _distance_chunks(X, Y, metric, p):
        indices.append(distances.argmin(axis=1))
        minima.append(distances.min(axis=1))
    return np.concatenate(indices), np.concatenate(minima)


def linear_kernel(X: ArrayLike, Y: ArrayLike | None = None) -> Floats:
    """Compute `x @ y` for every row x of X and every row y of Y, which is X by default.

    Examples
    --------
    >>> linear_kernel([[1, 2]], [[3, 4], [0, -1]])
    array([[11., -2.]])
    """
    return _floats(X) @ _floats(X if Y is None else Y).T


def polynomial_kernel(
    X: ArrayLike, Y: ArrayLike | None = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> Floats:
    """Compute `(gamma * x @ y + coef0) ** degree` for every pair of rows. gamma is 1 / d by default.

    Examples
    --------
    >>> polynomial_kernel([[1, 2]], [[2, 2], [0, -1]])
    array([[64.,  0.]])
    """
    return (_gamma(gamma, X) * linear_kernel(X, Y) + coef0) ** degree


def sigmoid_kernel(X: ArrayLike, Y: ArrayLike | None = None, gamma: float | None = None, coef0: float = 1) -> Floats:
    """Compute `tanh(gamma * x @ y + coef0)` for every pair of rows. gamma is 1 / d by default.

    Examples
    --------
    >>> sigmoid_kernel([[1, 2]], [[90, 0], [0, -1]])
    array([[1., 0.]])
    """
    return np.tanh(_gamma(gamma, X) * linear_kernel(X, Y) + coef0)


def rbf_kernel(X: ArrayLike, Y: ArrayLike | None = None, gamma: float | None = None) -> Floats:
    """Compute `exp(-gamma * |x - y| ** 2)` for every pair of rows. gamma is 1 / d by default.

    Examples
    --------
    >>> rbf_kernel([[1, 2]], [[1, 2], [2, 3]]).round(4)
    array([[1.    , 0.3679]])
    """
    return np.exp(-_gamma(gamma, X) * pairwise_distances(X, Y, "sqeuclidean"))


def _gamma(gamma: float | None, X: ArrayLike) -> float:
    return 1 / np.shape(X)[1] if gamma is None else gamma


def _floats(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float64)


def _present(column: NDArray[np.object_]) -> NDArray[np.bool_]:
    return np.array([value is not None and value == value for value in column], dtype=bool)


def _square_distances(X: ArrayLike, metric: str, p: float) -> Floats:
    return _floats(X) if metric == "precomputed" else pairwise_distances(X, metric=metric, p=p)


def _order(metric: str, p: float) -> float | None:
    """Return the order of the metric as a Minkowski distance, or None if it is not one."""
    return p if metric == "minkowski" else _ORDERS.get(metric)


def _distance_rows(X: Floats, Y: Floats, metric: str, p: float) -> Iterator[Floats]:
    for chunk in _distance_chunks(X, Y, metric, p):
        yield from chunk


def _distance_chunks(X: Floats, Y: Floats, metric: str, p: float) -> Iterator[Floats]:
    if metric == "correlation":
        X, Y, metric = _centered(X), _centered(Y), "cosine"
    if metric == "cosine":
        X, Y = _directions(X), _directions(Y)
    step = max(1, _CHUNK_VALUES // Y.size)
    for start in range(0, len(X), step):
        with np.errstate(over="ignore"):
            chunk = _distances(X[start : start + step, None], Y[None], metric, p)
        yield chunk


def _distances(x: Floats, y: Floats, metric: str, p: float) -> Floats:
    """Apply the metric along the last axis. For cosine the rows are already of length 1 or 0."""
    order = _order(metric, p)
    if order is not None:
        return _norm(x - y, order)
    if metric == "sqeuclidean":
        return _sum_of_squares(x - y)
    if metric == "hamming":
        return np.mean(x != y, axis=-1)
    if metric == "cosine":  # 1 - x.y = |x - y|^2 / 2, and the second form is exactly 0 for equal rows
        return np.where(x.any(axis=-1) & y.any(axis=-1), np.minimum(_sum_of_squares(x - y) / 2, 2), 1)
    if metric == "haversine":
        halves = np.sin((x - y) / 2) ** 2
        haversine = halves[..., 0] + np.cos(x[..., 0]) * np.cos(y[..., 0]) * halves[..., 1]
        return 2 * np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))
    raise ValueError(f"Unknown metric {metric!r}.")


def _sum_of_squares(vectors: Floats) -> Floats:
    return np.einsum("...j,...j->...", vectors, vectors)


def _norm(vectors: Floats, p: float) -> Floats:
    if p == 1:
        return np.abs(vectors).sum(axis=-1)
    if p == np.inf:
        return np.abs(vectors).max(axis=-1)
    if p != 2:
        return _rescaled_norm(vectors, p)
    norms = np.sqrt(_sum_of_squares(vectors))  # plain where it is safe, so that ties between integers stay ties
    unsafe = (norms < 1e-140) | np.isinf(norms)
    norms[unsafe] = np.ldexp(np.sqrt(_sum_of_squares(_near_one(vectors[unsafe]))), _exponents(vectors[unsafe]))
    return norms


def _rescaled_norm(vectors: Floats, p: float) -> Floats:
    """Take the largest coordinate out of the p-norm, so that no power overflows and not all underflow."""
    sizes = np.abs(vectors)
    largest = sizes.max(axis=-1)
    unit = np.where((largest > 0) & np.isfinite(largest), largest, 1)
    return unit * np.sum((sizes / unit[..., None]) ** p, axis=-1) ** (1 / p)


def _exponents(X: Floats) -> NDArray[np.intc]:
    return np.frexp(np.abs(X).max(axis=1))[1]


def _near_one(X: Floats) -> Floats:
    """Scale each row by a power of two, which is exact, to bring its largest value into [1/2, 1)."""
    return np.ldexp(X, -_exponents(X)[:, None])


def _directions(X: Floats) -> Floats:
    X = _near_one(X)
    lengths = np.sqrt(_sum_of_squares(X))
    return X / np.where(lengths > 0, lengths, 1)[:, None]


def _centered(X: Floats) -> Floats:
    X = _near_one(X)
    X = X - X[:, :1]  # takes out a large offset exactly, and makes a constant row exactly zero
    return X - X.mean(axis=1, keepdims=True)
