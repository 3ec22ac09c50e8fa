"""Least squares on many sparse columns, by conjugate gradients with one pass over the rows for each step."""

import math

import numpy as np

from fastml._kernels.linear.design import Design, as_design, count_parts, row_nanoseconds
from fastml._kernels.linear.least_squares import Solution
from fastml._kernels.linear.moments import Sample, Unsummable, centred_copy
from fastml._kernels.primitives.csr import Sparse, with_values
from fastml._kernels.primitives.metrics import LANES
from fastml._runtime.launch import claim, join, parallel

DIRECT_COLUMNS, DIRECT_PRODUCTS = 256, 4e9
LEAST_LEFT = 1e-8
ODD_SIZE = 16  # a column whose values are this much larger or smaller than is usual must be in other units


def is_worth_iterating(X: Sparse) -> bool:
    short, long = sorted(X.shape)
    return X.shape[1] > DIRECT_COLUMNS and (long * short * short > DIRECT_PRODUCTS or 32 * long * short > 2**29)


def shift_full_columns(X: Sparse) -> tuple[Sparse, np.ndarray]:
    """X less a value of each column that has no gap, and those values. Only such columns can lie far from zero."""
    centre, first = np.zeros(X.shape[1]), X.indices[: X.indptr[1]]
    for row in range(0, X.shape[0], X.shape[0] // 4 + 1):
        first = first[np.isin(first, X.indices[X.indptr[row] : X.indptr[row + 1]], kind="table")]
    if not len(first) or not len(full := np.flatnonzero(np.bincount(X.indices) == X.shape[0])):
        return X, centre
    centre[full] = np.median(X[:: X.shape[0] // 32 + 1][:, full].toarray(), axis=0)
    return with_values(X, X.data - centre[X.indices]), centre


@parallel
def _apply_scatter(
    team: np.ndarray, design: Design, weights: np.ndarray, direction: np.ndarray, mean: float, totals: np.ndarray
) -> None:
    """Each part's `X.T @ (weights * (X @ direction - mean))`."""
    join(team)
    for part in claim(team):
        sums = totals[part]
        for column in range(len(sums)):
            sums[column] = 0
        for i in range(part * len(weights) // len(totals), (part + 1) * len(weights) // len(totals)):
            design.add_row(i, weights[i] * (design.dot_row(i, direction) - mean), False, sums)


def solve_iteratively(sample: Sample, alphas: np.ndarray, centred: bool, tol: float, max_iter: int) -> Solution:
    """Until the slope, on columns in like units, is `tol` times that at zero.

    A column in odd units may explain most of a target and hide the rest. Then `tol` shrinks with the residuals.
    """
    (X, centre), n = shift_full_columns(sample.X) if centred else (sample.X, 0), sample.n_features
    weights = np.ones(sample.n_rows) if sample.weights is None else sample.weights
    means, design, nanoseconds = (
        X.T @ weights / weights.sum() * centred,
        as_design(X),
        2 * len(weights) * row_nanoseconds(X),
    )
    with np.errstate(over="ignore"):
        squared = with_values(X, np.square(X.data, dtype=np.float64))
    targets, target_means = centred_copy(sample.Y, sample.weights, centred)
    if not math.isfinite((squares := squared.T @ weights).sum() + np.einsum("ij,ij->", targets, targets)):
        raise Unsummable("too large")
    squared.data = (squared.data > 0).astype(np.float64)
    sizes = squares / np.maximum(squared.T @ weights, 1e-300)
    usual = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    # Scaling the other columns too would pick another answer than the shortest, where they are collinear.
    units = np.where((sizes > 0) & ((sizes > ODD_SIZE**2 * usual) | (sizes * ODD_SIZE**2 < usual)), sizes / usual, 1)
    has_odd_units = (units != 1).any()
    totals = np.empty((count_parts(nanoseconds, 2e4 + 8 * n), n + LANES))
    found, n_steps, converged = np.zeros((len(alphas), n)), np.zeros(len(alphas), np.int64), True
    for number, (alpha, solution) in enumerate(zip(alphas, found, strict=True)):
        inverse = 1 / (np.maximum(units, alpha / (alpha + usual * weights.mean())) if alpha else units)
        slope = X.T @ (targets[:, number] * np.sqrt(weights))
        direction = slope * inverse
        first = size = np.einsum("i,i->", slope, direction)
        goal = max(tol * tol, 1e-30) * first
        whole = left = np.einsum("i,i->", targets[:, number], targets[:, number])
        while size > goal and n_steps[number] < max_iter:
            _apply_scatter(
                len(totals), nanoseconds, design, weights, direction, np.einsum("i,i->", means, direction), totals
            )
            change = totals[:, :n].sum(axis=0) + alpha * direction
            length = size / np.einsum("i,i->", direction, change)
            if has_odd_units:
                left -= length * size
                goal = max(tol * tol * max(left / whole, LEAST_LEFT), 1e-30) * first
            solution += length * direction
            slope -= length * change
            before, size = size, np.einsum("i,i->", slope, scaled := slope * inverse)
            direction = scaled + size / before * direction
            n_steps[number] += 1
        converged &= size <= max(tol * tol, 1e-30) * first
    return Solution(found.T, target_means - found @ (means + centre), {}, n_steps, converged)
