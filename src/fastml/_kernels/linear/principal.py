"""Principal axes, from the products among the columns or, for wide data, among the rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, svd

from fastml._kernels.linear.least_squares import ONE_PASS_EIGENVALUE, Cholesky, row_products
from fastml._kernels.linear.moments import TRUSTED_SHARE, Moments, Sample, centred_copy, measure, resolve
from fastml._runtime.memory import require_memory

PARTIAL_FROM, ROOTED_UP_TO = 24, 128


class Axes(NamedTuple):
    means: np.ndarray
    squares: np.ndarray  # of the singular values, decreasing: at least as many as were wanted
    axes: np.ndarray  # a row for each
    rest: float  # the sum of the other squares


def _largest_few(products: np.ndarray, count: int | None, itemsize: int) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The largest eigenvalues, their vectors as rows, and the sum of the others; if the products hold all that well."""
    n = len(products)
    if not count or n < PARTIAL_FROM or 6 * count > n:
        return None
    values, vectors = eigh(products, subset_by_index=(n - count, n - 1), check_finite=False)
    rest = products.trace() - values.sum()
    if len(values) < count or min(values[0], rest) <= TRUSTED_SHARE[itemsize] * values[-1]:
        return None
    return values[::-1], vectors.T[::-1], rest


def _tall_axes(sample: Sample, moments: Moments, count: int | None) -> Axes:
    n, varies = sample.n_features, moments.scatter.diagonal() > 0
    columns = np.flatnonzero(varies)
    scatter = moments.scatter if len(columns) == n else moments.scatter[np.ix_(columns, columns)]
    if few := _largest_few(scatter, count, moments.itemsize):
        axes = np.zeros((len(few[0]), n))
        axes[:, columns] = few[1]
        return Axes(moments.means, few[0], axes, few[2])
    spreads, itemsize = scatter.diagonal(), moments.itemsize
    if len(columns) == n <= ROOTED_UP_TO and spreads.min() < TRUSTED_SHARE[itemsize] * spreads.max():
        factor = Cholesky(scatter, n, 0.0)
        if factor.least_eigenvalue >= ONE_PASS_EIGENVALUE[itemsize]:  # small only by their units, and so not lost
            _, sizes, axes = np.linalg.svd(factor.root())
            return Axes(moments.means, sizes * sizes, axes, 0.0)
    squares, axes = np.zeros(n), np.zeros((n, n))
    if len(columns):
        sizes, _, rest, vectors = resolve(sample, moments, columns, np.ones(len(columns)))
        if len(rest):
            _, small, turn = svd(rest, check_finite=False)
            vectors[:, len(sizes) :] = vectors[:, len(sizes) :] @ turn.T
            sizes = np.concatenate([sizes, np.minimum(small, sizes[-1])])
        squares[: len(columns)], axes[: len(columns), columns] = sizes * sizes, vectors.T
    axes[np.arange(len(columns), n), ~varies] = 1
    return Axes(moments.means, squares, axes, 0.0)


def _wide_axes(X: np.ndarray, count: int | None) -> Axes:
    rows, means = centred_copy(X, None)
    if few := _largest_few(row_products(rows), count, 8):
        return Axes(means, few[0], few[1] / np.sqrt(few[0])[:, None] @ rows, few[2])
    axes, sizes, _ = svd(rows.T, full_matrices=False, overwrite_a=True, check_finite=False)
    return Axes(means, sizes * sizes, axes.T, 0.0)


def principal_axes(sample: Sample, count: int | None) -> Axes:
    """At least `count` of them, or all. The largest entry of each is positive; the first of several in a tie."""
    if sample.n_rows >= sample.n_features or not sample.is_in_memory:
        found = _tall_axes(sample, measure(sample), count)
    else:
        require_memory(32 * sample.n_rows * sample.n_features, "PCA of wide data", "Use fewer rows or columns.")
        found = _wide_axes(sample.X if type(sample.X) is np.ndarray else sample.X.toarray(), count)
    axes = found.axes
    return found._replace(axes=axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None])
