"""Expectation-maximisation for Gaussian mixtures: the update from a pass's sums, and the loop."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastml._kernels.clusters.mixture_pass import Gaussians, Passes, Rowwise
from fastml._kernels.primitives.tile import ROWS
from fastml._runtime.compile import inlined, kernel

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
FULL, TIED, DIAGONAL, SPHERICAL = range(4)
FINE, IMPRECISE, COLLAPSED, OVERFLOWED = range(4)
LEAST_COUNT = 10 * np.finfo(float).eps
MOST_SHIFT = 1e4  # of a mean, squared, over the variance: beyond it, moments about the old mean have lost digits


class Mixture(NamedTuple):
    weights: np.ndarray
    covariances: np.ndarray  # shaped like the factors
    gaussians: Gaussians


@inlined
def _whiten(covariance: np.ndarray, out: np.ndarray) -> bool:
    """Set the lower triangle of `out` to the inverse of Cholesky's factor; False if a pivot is lost in rounding."""
    for i in range(len(out)):
        line = out[i]
        for j in range(i):
            total = 0.0
            for m in range(j + 1):
                total += out[j, m] * covariance[i, m]
            out[j, i] = total  # the factor's own entry, kept above the diagonal for now
        pivot = covariance[i, i]
        for j in range(i):
            pivot, line[j] = pivot - out[j, i] * out[j, i], 0.0
        if not pivot > 1e-14 * len(out) * covariance[i, i]:
            return False
        line[i] = 1 / math.sqrt(pivot)
        for j in range(i):
            factor, out[j, i], above = out[j, i] * line[i], 0.0, out[j]
            for m in range(j + 1):
                line[m] -= factor * above[m]
    return True


@kernel
def _update(moments: np.ndarray, old_means: np.ndarray, kind: int, reg_covar: float, new: Mixture) -> int:
    """Fill the new mixture, but for its offsets."""
    covariances, means, (k, n_lines, d), status, total = (
        new.covariances,
        new.gaussians.means,
        new.covariances.shape,
        FINE,
        0.0,
    )
    for c in range(k):
        count, sums = moments[c, 0, 0] + LEAST_COUNT, moments[c]
        new.weights[c], total = count, total + count
        for i in range(d):
            means[c, i] = (sums[i + 1, 0] if n_lines > 1 else sums[0, i + 1]) / count
        for i in range(d):
            for j in range(i + 1 if n_lines > 1 else 0):
                covariances[c, i, j] = covariances[c, j, i] = sums[i + 1, j + 1] / count - means[c, i] * means[c, j]
            square = sums[i + 1 if n_lines > 1 else 1, i + 1] / count
            variance = covariances[c, i % n_lines, i] = max(square - means[c, i] * means[c, i], 0.0)
            status = max(
                status, IMPRECISE * (square > MOST_SHIFT * (variance + reg_covar)), OVERFLOWED * (not square < np.inf)
            )
        for i in range(d):
            means[c, i] += old_means[c, i]
    for c in range(k):
        new.weights[c] /= total
    for i in range(n_lines if kind == TIED else 0):
        for j in range(d):
            pooled = 0.0
            for c in range(k):
                pooled += new.weights[c] * covariances[c, i, j]
            for c in range(k):
                covariances[c, i, j] = pooled
    for c in range(k):
        covariance, factor, mean_variance = covariances[c], new.gaussians.factors[c], 0.0
        for i in range(d):
            mean_variance += covariance[i % n_lines, i] / d
        for i in range(d):
            covariance[i % n_lines, i] = (
                mean_variance if kind == SPHERICAL else covariance[i % n_lines, i]
            ) + reg_covar
            factor[0, i] = 0.0 if n_lines > 1 else 1 / math.sqrt(covariance[0, i])
            status = max(status, COLLAPSED * (covariance[i % n_lines, i] <= 0))
        widening = 1e-12
        while n_lines > 1 and status < COLLAPSED and not _whiten(covariance, factor):
            status = max(status, COLLAPSED * (reg_covar == 0 or widening > 1))
            for i in range(d):  # `reg_covar` is too small for columns this large
                covariance[i, i] *= 1 + widening * d
            widening *= 10
    return status


def as_gaussians(weights: np.ndarray, means: np.ndarray, factors: np.ndarray, kind: int) -> Gaussians:
    diagonals = factors[:, 0] if factors.shape[1] == 1 else factors.diagonal(0, 1, 2)
    offsets = (
        np.log(diagonals).sum(axis=1) + np.log(np.maximum(weights, 1e-320)) - means.shape[1] * math.log(2 * math.pi) / 2
    )
    if kind == TIED and factors.shape[1] > ROWS:
        white_means = np.einsum("ci,ji->cj", means - means[0], factors[0], order="C")
        if np.abs(white_means).max() < MOST_SHIFT:
            return Gaussians(means, factors, offsets, white_means)
    return Gaussians(means, factors, offsets)


def update(
    passes: Passes, gaussians: Gaussians, rowwise: Rowwise, kind: int, reg_covar: float
) -> tuple[float, Mixture]:
    """One iteration: the sum of the log densities before it, and the new mixture."""
    (total, moments), shape = passes.run(gaussians, rowwise), gaussians.factors.shape
    new = Mixture(
        np.empty(shape[0]),
        np.empty(shape),
        Gaussians(np.empty_like(gaussians.means), np.zeros(shape), gaussians.offsets),
    )
    status = _update(moments, gaussians.means, kind, reg_covar, new)
    if status in (IMPRECISE, COLLAPSED):
        centres = new.gaussians.means.copy()
        status = _update(passes.run(gaussians, rowwise, centres)[1], centres, kind, reg_covar, new)
    if status == OVERFLOWED:
        raise ValueError("The squares of X overflow. Scale it, with StandardScaler, say.")
    if status == COLLAPSED:
        raise ValueError(
            "A component has collapsed: its rows are too few, or lie in a plane, so its covariance is singular. "
            "Raise reg_covar above 0, or lower n_components."
        )
    return total, new._replace(gaussians=as_gaussians(new.weights, new.gaussians.means, new.gaussians.factors, kind))


def iterate(
    passes: Passes, mixture: Mixture, weights: np.ndarray, kind: int, reg_covar: float, tol: float, bound: float,
    rounds: Iterable[int],
) -> tuple[Mixture, list[float], bool]:  # fmt: skip
    """The mixture, each iteration's mean log density, and whether that moved by less than `tol` at last."""
    bounds, rowwise, total_weight = [bound], Rowwise(weights), weights.sum() if len(weights) else len(passes.X)
    for _ in rounds:
        total, mixture = update(passes, mixture.gaussians, rowwise, kind, reg_covar)
        bounds.append(float(total / total_weight))
        if abs(bounds[-1] - bounds[-2]) < tol:
            return mixture, bounds[1:], True
    return mixture, bounds[1:], False
