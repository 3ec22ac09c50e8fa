"""The drivers of k-means++ and of Lloyd's iteration, alike for dense and sparse rows."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.kmeans import dense, sparse
from fastml._kernels.primitives.csr import Sparse
from fastml._runtime.progress import steps

Points = dense.DensePoints | sparse.SparsePoints
# By item size: the sizes of the largest value between which squared distances and their sums are safe.
SAFE_SIZES = {4: (1e-6, 1e15), 8: (1e-6, 1e90)}


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    n_iter: int
    n_occupied: int


def as_points(X: np.ndarray | Sparse, weights: np.ndarray | None = None) -> Points:
    return dense.DensePoints(X, weights) if isinstance(X, np.ndarray) else sparse.SparsePoints(X, weights)


def nearest_centres(X: np.ndarray | Sparse, centres: np.ndarray) -> np.ndarray:
    """Each row's nearest centre; the lowest in a tie."""
    return dense.nearest_centres(X, centres) if isinstance(X, np.ndarray) else sparse.measure(X, centres)[0]


def exact_cost(X: np.ndarray | Sparse, weights: np.ndarray | None, centres: np.ndarray) -> float:
    """The weighted sum of squared distances to the nearest centres, at any scale."""
    if isinstance(X, np.ndarray):
        distances = dense.own_distances(X, centres, dense.nearest_centres(X, centres))
    else:
        distances = sparse.measure(X, centres)[1][:, 0]
    if weights is not None:
        distances = np.where(weights > 0, distances, 0) * np.sqrt(weights)
    with np.errstate(over="ignore"):
        return float(np.square(distances).sum())


def safe_exponent(largest: float, itemsize: int) -> int:
    """The power of two by which to scale data whose largest size is this; 0 for all but extreme data."""
    low, high = SAFE_SIZES[itemsize]
    if largest > high:
        return math.frexp(high)[1] - math.frexp(largest)[1] - 1
    return -math.frexp(largest)[1] if 0 < largest < low else 0


def scaled(X: np.ndarray | Sparse, exponent: int) -> np.ndarray | Sparse:
    """X times a power of two, which rounds nothing."""
    if exponent == 0:
        return X
    if isinstance(X, np.ndarray):
        return np.ldexp(X, exponent)
    return type(X)((np.ldexp(X.data, exponent), X.indices, X.indptr), shape=X.shape)


def cumulative_shares(weights: np.ndarray) -> np.ndarray:
    shares = np.cumsum(weights)
    return shares / shares[-1]


def draw_rows(n: int, shares: np.ndarray | None, size: int, random: np.random.RandomState) -> np.ndarray:
    """`random.choice` with replacement, given `cumulative_shares`, or None for equal weights."""
    draws = random.random_sample(size)
    return (draws * n).astype(np.int64) if shares is None else shares.searchsorted(draws, side="right")


def plus_plus(
    points: Points, k: int, random: np.random.RandomState, n_trials: int | None = None, label: str | None = None
) -> np.ndarray:
    """The rows that greedy k-means++ picks."""
    n_trials = n_trials or 2 + int(math.log(k))
    shares = None if points.weights is None else cumulative_shares(points.weights)
    first = int(draw_rows(points.X.shape[0], shares, 1, random)[0])
    seeder, draws, seeds = points.seeder(k, n_trials, first), random.random_sample((k - 1, n_trials)), [first]
    for step in steps(k - 1, label):
        if step + 1 == len(seeds):  # a call may take many steps
            seeds += seeder.add_seeds(draws[step:])
    return np.array(seeds)


def lloyd(points: Points, start: np.ndarray, max_iter: int, tol: float, label: str | None = None) -> Clustering:
    """Iterate from these centres until no row moves, or they move by at most `tol` of the mean column variance."""
    centres = start.copy()
    run = points.run(centres)
    summary, labels = run.summary, run.begin(centres)
    if tol > 0:
        tol *= run.cost_about_point(summary.overall_mean(start.shape[1])) / (summary.weights.sum() * start.shape[1])
    n_iter, settled = 0, False
    for iteration in steps(max_iter, label):
        if iteration < n_iter:  # a call may take many steps
            continue
        if np.count_nonzero(summary.weights) < len(centres):
            empty = np.flatnonzero(summary.weights == 0)
            settled &= not run.fill_empty(points, centres, labels, empty)
        if settled:
            n_iter += 1
            break
        count, shift, labels, n_moved = run.iterate(centres, max_iter - n_iter, tol)
        n_iter, settled = n_iter + count, not n_moved
        if shift <= tol:
            break
    return Clustering(centres, labels, run.cost(centres), n_iter, int(np.count_nonzero(summary.weights)))
