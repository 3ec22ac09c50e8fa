"""Means and centred products from sums over rows, and a square root of those that keeps the small directions."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh

from fastml._kernels.linear.gram import one_weighing, product_dtype, sum_products
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.embedding import CENTRE_SAMPLE, central_values
from fastml._runtime.compile import kernel

EPSILON = 2.0**-52
SOUND, FAR, OVERFLOWED, FAINT = range(4)
LEAST_SQUARE = {4: 1e-28, 8: 1e-290}  # by item size: mean squares below this may have lost digits
# By item size: an eigenvalue above this share of the largest is good to about 1e-5 or 1e-11.
TRUSTED_SHARE = {4: 1e-3, 8: 1e-5}


class Unsummable(ArithmeticError):
    """The squares of the values are not finite, or too small for float64."""


class Sample:
    """Rows in memory, with targets beside them. All that follows asks only for a centre and for sums of products."""

    def __init__(self, X: Rows, Y: np.ndarray | None = None, weights: np.ndarray | None = None) -> None:
        self.X, self.Y, self.weights = X, np.empty((X.shape[0], 0), X.dtype) if Y is None else Y, weights
        (self.n_rows, self.n_features), self.dtype = X.shape, X.dtype
        self.product_dtype, self.n_targets = product_dtype(X), self.Y.shape[1]
        self.is_in_memory = True

    def some_rows(self) -> np.ndarray:
        rows = slice(None, None, self.n_rows // CENTRE_SAMPLE + 1)
        return np.concatenate(
            [self.X[rows] if type(self.X) is np.ndarray else self.X[rows].toarray(), self.Y[rows]], 1, dtype=float
        )

    def products(self, centre: np.ndarray, dtype: Any, directions: np.ndarray | None = None) -> np.ndarray:
        """See `sum_products`. Those of several chunks add up."""
        return sum_products(self.X, self.Y, centre, one_weighing(self.weights), dtype, directions)[0]


class Moments(NamedTuple):
    """Of the features and then the targets. If they are not `centred`, the means count as zero."""

    weight: float
    pivot: np.ndarray  # near the means, and exact
    offsets: np.ndarray  # from there to the means
    scatter: np.ndarray  # the weighted sums of products about the means; zero for a constant column
    itemsize: int  # of the products
    centred: bool

    @property
    def means(self) -> np.ndarray:
        return self.pivot + self.offsets


@kernel
def _centre(sums: np.ndarray, pivot: np.ndarray, centred: bool, least: float, offsets: np.ndarray) -> int:
    """Turn products about the pivot into those about the means, in place, and say how sound they are."""
    n, weight, status = len(pivot), sums[-1, -1], SOUND
    for i in range(n):
        offsets[i] = sums[n, i] / weight if centred else 0.0
        square, shift = sums[i, i] / weight, offsets[i] * offsets[i]
        if not math.isfinite(square):
            return OVERFLOWED
        if square < least and (square > 0 or sums[n, i] != 0):
            return FAINT
        status = FAR if shift > 0.9 * square else status
    for i in range(n):
        line, ones = sums[i], sums[n]
        for j in range(n):
            line[j] -= offsets[i] * ones[j]
    for i in range(n):
        if sums[i, i] / weight <= (0.25 * EPSILON * pivot[i]) ** 2:
            for j in range(n):
                sums[i, j] = sums[j, i] = 0
    return status


def measure(sample: Sample, centred: bool = True, dtype: Any = None) -> Moments:
    """One pass, unless a first guess at the means proves far off or float32 proves too narrow."""
    some, dtype = sample.some_rows(), np.dtype(dtype or sample.product_dtype)
    pivot, moved = central_values(some) if centred else np.zeros(some.shape[1]), False
    while True:
        sums, offsets = sample.products(pivot, dtype), np.empty(len(pivot))
        status = _centre(sums, pivot, centred, LEAST_SQUARE[dtype.itemsize], offsets)
        if status == SOUND and not (squares := sums.diagonal()[:-1]).all():  # or all its squares underflowed
            gaps = np.abs(some - pivot)[:, squares == 0]
            status = FAINT if ((gaps > 0) & (gaps < LEAST_SQUARE[dtype.itemsize] ** 0.5)).any() else SOUND
        if status == SOUND or (status == FAR and moved):
            return Moments(float(sums[-1, -1]), pivot, offsets, sums[:-1, :-1], dtype.itemsize, centred)
        if status == FAR:
            pivot, moved, dtype = pivot + offsets, True, np.dtype(np.float64)
        elif dtype.itemsize == 4:
            dtype = np.dtype(np.float64)
        else:
            raise Unsummable("too small" if status == FAINT else "too large")


def measure_along(sample: Sample, moments: Moments, directions: np.ndarray) -> tuple[np.ndarray, ...]:
    """For the centred rows' products with these directions: their scatter with the columns, and with each other.

    Third come their means, which are about zero. A small scatter is accurate here, where `moments` has lost it.
    """
    n = len(directions)
    sums = sample.products(moments.pivot, np.float64, np.vstack([directions, -moments.offsets @ directions]))
    means = sums[1:, n] / moments.weight * moments.centred
    sums[1:] -= means[:, None] * sums[0]
    return sums[1:, :n].T, sums[1:, n + 1 :], means


def scaled_root(scatter: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A matrix R with `R.T @ R == scatter`, up to rounding relative to the products of the scales."""
    scales = np.where(scales > 0, scales, 1)
    values, vectors = eigh(scatter / scales / scales[:, None], driver="evd", check_finite=False)
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * scales


class Spectrum(NamedTuple):
    """A square root of the scatter, `[[diag(sizes), leaks], [0, rest]] @ vectors.T`, on scaled columns."""

    sizes: np.ndarray  # decreasing
    leaks: np.ndarray
    rest: np.ndarray
    vectors: np.ndarray


def resolve(sample: Sample, moments: Moments, columns: np.ndarray, scales: np.ndarray) -> Spectrum:
    """Of these columns. Directions that are too small for the products are measured in a second pass.

    That is a QR factorisation by blocks, and as accurate as Householder's, but it too needs only sums over rows.
    """
    scaled = moments.scatter[np.ix_(columns, columns)] / scales / scales[:, None]
    values, vectors = eigh(scaled, driver="evd", overwrite_a=True, check_finite=False)
    values, vectors = values[::-1], np.ascontiguousarray(vectors[:, ::-1])
    n_large = np.count_nonzero(values > TRUSTED_SHARE[moments.itemsize] * values[0])
    sizes = np.sqrt(values[:n_large])
    if n_large == len(values):
        return Spectrum(sizes, np.empty((n_large, 0)), np.empty((0, 0)), vectors)
    directions = np.zeros((len(moments.pivot), len(values) - n_large))
    directions[columns] = vectors[:, n_large:] / scales[:, None]
    across, among, _ = measure_along(sample, moments, directions)
    leaks = vectors[:, :n_large].T @ (across[columns] / scales[:, None]) / sizes[:, None]
    return Spectrum(sizes, leaks, scaled_root(among - leaks.T @ leaks, np.sqrt(np.abs(among.diagonal()))), vectors)


def accurate_root(sample: Sample, moments: Moments) -> np.ndarray:
    """A square matrix that stands for the centred, weighted rows in any problem of least squares."""
    scales, root = np.sqrt(moments.scatter.diagonal()), np.zeros(moments.scatter.shape)
    if len(columns := np.flatnonzero(scales)):
        sizes, leaks, rest, vectors = resolve(sample, moments, columns, scales[columns])
        large, small = vectors.T[: len(sizes)], vectors.T[len(sizes) :]
        root[: len(columns), columns] = np.vstack([sizes[:, None] * large + leaks @ small, rest @ small])
    return root * scales


def centred_copy(X: np.ndarray, weights: np.ndarray | None, centred: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """For wide data: the rows less their mean, times the roots of their weights, in float64; and that mean."""
    pivot = X[0 if weights is None else weights.argmax()].astype(np.float64) * centred
    with np.errstate(invalid="ignore", over="ignore"):
        rows = X - pivot
        offsets = np.einsum("ij->j", rows) / len(rows) if weights is None else weights @ rows / weights.sum()
    if not np.isfinite(offsets).all():
        raise Unsummable("too large")
    if centred:
        rows -= offsets
        pivot += offsets
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    return rows, pivot
