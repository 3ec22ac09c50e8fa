"""Least squares on a matrix that may be singular: its rank at rounding level, and the answer of least norm."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lstsq, qr, solve, solve_triangular, svd

from fastml._kernels.linear.moments import EPSILON

OUTLYING = 1e3


class Ranked(NamedTuple):
    """The singular values above the noise, and their vectors, of a matrix whose columns were divided by `scales`."""

    left: np.ndarray
    sizes: np.ndarray
    right: np.ndarray  # as columns
    scales: np.ndarray
    null: np.ndarray  # for a tall matrix, a column for each dependence, zero outside the columns that it involves

    def inverse_root(self) -> np.ndarray:
        """F, such that `F @ F.T` is a generalised inverse of the scatter."""
        return self.right / self.sizes / self.scales[:, None]


def rounding_noise(squares: np.ndarray, means: np.ndarray, weight: float, some: np.ndarray, dtype: Any) -> np.ndarray:
    """How long a centred column, whose sum of squares is given, could be made by rounding its values.

    `some` rows show their usual size. The rounding of an outlier blurs its own row, and none of the others.
    """
    usual, sizes = np.sort(np.abs(some), axis=0)[len(some) * 3 // 5], np.hypot(np.sqrt(squares / weight), means)
    sizes = np.where(usual > 0, np.minimum(sizes, OUTLYING * usual.astype(np.float64)), sizes)
    return float(np.finfo(dtype).eps) * math.sqrt(weight) * sizes


def rank(matrix: np.ndarray, noise: np.ndarray, n_rows: int) -> Ranked:
    """`noise` is that of each column, and `n_rows` says how long the sums behind the matrix were."""
    lengths = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    scales, used = np.where(lengths > 0, lengths, 1), np.flatnonzero(lengths)
    left, sizes, turned = svd(matrix[:, used] / scales[used], full_matrices=False, check_finite=False)
    right = np.zeros((len(scales), len(sizes)))
    right[used] = turned.T
    arithmetic = EPSILON * (16 + math.sqrt(n_rows) + len(used)) * sizes.max(initial=0)
    floors = arithmetic + np.sqrt(np.square(noise / scales) @ np.square(right))
    kept = sizes > np.minimum(floors, 0.1)  # a column that takes few values is coarse, but not collinear
    null = right[:, ~kept]
    if null.size and len(matrix) >= len(used):
        pivots = qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]
        null = solve(null[pivots].T, null.T).T
        null[np.abs(null) < min(8 * floors[~kept].max() / sizes[kept].min(initial=1), 1e-4)] = 0
    return Ranked(left[:, kept], sizes[kept], right[:, kept], scales, null)


def without_null(ranked: Ranked, weights: np.ndarray) -> np.ndarray:
    """The shortest weights with the same fit, for a tall matrix."""
    if not ranked.null.size:
        return weights
    null = ranked.null / ranked.scales[:, None]
    order = np.argsort(-np.abs(null).max(axis=1), kind="stable")  # Householder's method wants the large rows first
    basis = np.empty_like(null)
    basis[order] = qr(null[order], mode="economic", pivoting=True)[0]
    return weights - basis @ (basis.T @ weights)


def solve_wide(ranked: Ranked, targets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """Within the span of the rows, which holds the shortest weights, with each target's penalty."""
    span, weights = ranked.right * ranked.scales[:, None], np.zeros((len(ranked.scales), len(alphas)))
    if not span.size:
        return weights
    order = np.argsort(-ranked.scales, kind="stable")
    basis, triangle, pivots = qr(span[order], mode="economic", pivoting=True)
    sizes, wanted = ranked.sizes[pivots, None], (ranked.left.T @ targets)[pivots]
    for alpha in np.unique(alphas):
        some = wanted[:, alphas == alpha]
        if alpha:
            stacked = np.vstack([sizes * triangle.T, math.sqrt(alpha) * np.eye(len(sizes))])
            lengths = np.linalg.norm(stacked, axis=0)
            found = lstsq(stacked / lengths, np.vstack([some, 0 * some]))[0] / lengths[:, None]
        else:
            found = solve_triangular(triangle, some / sizes, trans="T")
        weights[np.ix_(order, alphas == alpha)] = basis @ found
    return weights
