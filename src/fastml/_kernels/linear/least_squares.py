"""Least squares and ridge regression: Cholesky's method where the conditioning allows, and else a QR factorisation."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

from fastml._kernels.linear.gram import one_weighing, sum_products
from fastml._kernels.linear.moments import (
    LEAST_SQUARE,
    Moments,
    Sample,
    Unsummable,
    accurate_root,
    centred_copy,
    measure,
    measure_along,
)
from fastml._kernels.linear.rank import rank, rounding_noise, solve_wide, without_null
from fastml._kernels.primitives.transpose import transpose
from fastml._runtime.compile import kernel
from fastml._runtime.memory import require_memory

# By the item size of the products. The least eigenvalue of the correlations, and the least unexplained share of a
# target, at which one pass is enough; and the least eigenvalue at which a pass over the residuals mends the rest.
ONE_PASS_EIGENVALUE, ONE_PASS_SHARE = {4: 2e-2, 8: 1e-4}, {4: 1e-4, 8: 1e-6}
MENDED_EIGENVALUE = {4: 1e-4, 8: 1e-7}
FREE_VALUES = 20_000  # up to here a second pass is not felt


class Solution(NamedTuple):
    weights: np.ndarray  # (n_features, n_targets)
    intercepts: np.ndarray
    record: dict[str, Any]  # what the summary and the singular values are made from
    n_steps: np.ndarray | None = None  # of an iteration
    converged: bool = True


@kernel
def _correlate(scatter: np.ndarray, alpha: float, scales: np.ndarray, out: np.ndarray) -> int:
    """Scale the penalised scatter to a unit diagonal. Return how many columns are not constant."""
    n_varying = 0
    for i in range(len(out)):
        n_varying += scatter[i, i] > 0
        scales[i] = 1 / math.sqrt(scatter[i, i] + alpha) if scatter[i, i] > 0 else 0.0
    for i in range(len(out)):
        line, source = out[i], scatter[i]
        for j in range(len(line)):
            line[j] = source[j] * scales[i] * scales[j]
        line[i] = 1
    return n_varying


class Cholesky:
    """Of the first n columns of a scatter, plus alpha on the diagonal. A constant column gets the weight 0."""

    def __init__(self, scatter: np.ndarray, n: int, alpha: float) -> None:
        self._scales, scaled = np.empty((n, 1)), np.empty((n, n))
        self.rank = _correlate(scatter, alpha, self._scales[:, 0], scaled)
        self._factor, failed = dpotrf(scaled.T, 1, 0, 1)
        self.least_eigenvalue = 0.0 if failed else dpocon(self._factor, 1.0, "L")[0]  # a low estimate

    def root(self) -> np.ndarray:
        """R, with `R.T @ R` the matrix, if no column is constant."""
        return np.triu(self._factor.T) / self._scales.T

    def solve(self, right: np.ndarray) -> np.ndarray:
        return dpotrs(self._factor, right * self._scales, 1)[0] * self._scales


def _mend(sample: Sample, moments: Moments, weights: np.ndarray, alpha: float, targets: Any, solve: Any) -> Any:
    """A step of refinement from the residuals. Return the new weights, intercepts, and sums of squared residuals."""
    n = len(weights)
    directions = np.vstack([-weights, np.eye(len(moments.pivot) - n)[:, targets]])
    across, among, means = measure_along(sample, moments, directions)
    step = solve(across[:n] - alpha * weights)
    squares = among.diagonal() - (step * (across[:n] + alpha * (weights + step))).sum(axis=0)
    intercepts = moments.pivot @ directions + moments.offsets @ directions + means
    return weights + step, intercepts - moments.means[:n] @ step, squares


def _solve_tall(sample: Sample, alphas: np.ndarray, centred: bool, positive: bool) -> Solution:
    moments, n, root = measure(sample, centred), sample.n_features, None
    scatter, means, itemsize = moments.scatter, moments.means, moments.itemsize
    totals, is_small = scatter.diagonal()[n:], sample.n_rows * n <= FREE_VALUES
    weights, (intercepts, squares) = np.empty((n, len(alphas))), np.empty((2, len(alphas)))
    record = {"weight": moments.weight, "means": means, "totals": totals.copy(), "squares": squares}
    for alpha in (distinct := dict.fromkeys(alphas.tolist())):
        targets = slice(None) if len(distinct) == 1 else alphas == alpha
        factor, right = Cholesky(scatter, n, alpha), scatter[:n, n:][:, targets]
        if factor.least_eigenvalue >= MENDED_EIGENVALUE[itemsize] and not positive:
            solve, found, record["rank"] = factor.solve, factor.solve(right), factor.rank
            left = totals[targets] - ((right + alpha * found if alpha else right) * found).sum(axis=0)
            mends = factor.least_eigenvalue < ONE_PASS_EIGENVALUE[itemsize]
        else:
            if root is None:
                root, some = accurate_root(sample, moments), sample.some_rows()[:, :n]
                noise = rounding_noise(scatter.diagonal()[:n], means[:n], moments.weight, some, sample.dtype)
            found, solve, record["rank"] = _solve_on_root(sample, noise, root, alpha, targets, positive)
            left = np.square(root[:, n:][:, targets] - root[:, :n] @ found).sum(axis=0)
            mends = is_small or itemsize == 4
        is_close = (left < (1e-3 if is_small else ONE_PASS_SHARE[itemsize]) * totals[targets]).any()
        if not positive and (mends or is_close):
            found, intercepts[targets], left = _mend(sample, moments, found, alpha, targets, solve)
        else:
            intercepts[targets] = means[n:][targets] - means[:n] @ found
        weights[:, targets], squares[targets] = found, left
    record |= {"scatter": scatter[:n, :n]} if root is None else {"root": root[:, :n], "noise": noise}
    return Solution(weights, intercepts, record | {"n_rows": sample.n_rows})


def _nonnegative(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    from scipy.optimize import nnls

    lengths = np.linalg.norm(matrix, axis=0)
    lengths[lengths == 0] = 1
    return np.transpose(
        [nnls(matrix / lengths, target, maxiter=30 * len(lengths))[0] / lengths for target in targets.T]
    )


def penalised(root: np.ndarray, alpha: float) -> np.ndarray:
    """With rows below it that turn least squares into ridge regression."""
    return np.vstack([root, math.sqrt(alpha) * np.eye(root.shape[1])]) if alpha else root


def _solve_on_root(
    sample: Sample, noise: np.ndarray, root: np.ndarray, alpha: float, targets: Any, positive: bool
) -> tuple[np.ndarray, Any, int]:
    n = sample.n_features
    matrix, wanted = penalised(root[:, :n], alpha), root[:, n:][:, targets]
    ranked = rank(matrix, noise, sample.n_rows)
    if positive:
        return _nonnegative(matrix, np.pad(wanted, [(0, len(matrix) - len(root)), (0, 0)])), None, len(ranked.sizes)
    inverse = ranked.inverse_root()

    def solve(right: np.ndarray) -> np.ndarray:
        return without_null(ranked, inverse @ (inverse.T @ right))

    return without_null(ranked, inverse @ (ranked.left[: len(root)].T @ wanted)), solve, len(ranked.sizes)


def row_products(rows: np.ndarray) -> np.ndarray:
    """`rows @ rows.T`."""
    columns = transpose(rows, np.empty(rows.shape[::-1]))
    products = sum_products(columns, np.empty((len(columns), 0)), np.zeros(len(rows)), one_weighing(None), np.float64)
    if not math.isfinite(total := products[0, :-1, :-1].trace()) or (total < LEAST_SQUARE[8] and rows.any()):
        raise Unsummable("too small" if total < 1 else "too large")
    return products[0, :-1, :-1]


def _solve_wide(sample: Sample, alphas: np.ndarray, centred: bool, positive: bool) -> Solution:
    """Through the products among the rows, which are fewer than those among the columns."""
    require_memory(32 * sample.n_rows * sample.n_features, "Wide least squares", "Use fewer columns, or CSR.")
    X, Y, weights = sample.X if type(sample.X) is np.ndarray else sample.X.toarray(), sample.Y, sample.weights
    if weights is not None and not weights.all():
        X, Y, weights = X[weights > 0], Y[weights > 0], weights[weights > 0]
    (rows, means), (targets, target_means) = centred_copy(X, weights, centred), centred_copy(Y, weights, centred)
    products, n, found = row_products(rows), len(rows), np.empty((X.shape[1], len(alphas)))
    roots = np.ones(n) if weights is None else np.sqrt(weights)
    filled = products + np.outer(roots, roots * (centred * products.trace() / n / (roots @ roots)))  # centring's null
    record, ranked = {"scatter": products, "rank": n - centred}, None
    for alpha in np.unique(alphas).tolist():
        chosen, factor = alphas == alpha, Cholesky(filled, n, alpha)
        if factor.least_eigenvalue >= 1e-5 and factor.rank == n and not positive:
            found[:, chosen] = rows.T @ factor.solve(targets[:, chosen])
            continue
        if ranked is None:
            noise = rounding_noise(np.einsum("ij,ij->j", rows, rows), means, float(roots @ roots), X, X.dtype)
            ranked = rank(rows, noise, n)
            root = np.linalg.qr(ranked.right * ranked.scales[:, None] * ranked.sizes, "r")  # square, and not the rows
            record = {"root": root, "rank": len(ranked.sizes)}
        if positive:
            matrix = penalised(rows, alpha)
            found[:, chosen] = _nonnegative(matrix, np.pad(targets[:, chosen], [(0, len(matrix) - n), (0, 0)]))
        else:
            found[:, chosen] = solve_wide(ranked, targets[:, chosen], alphas[chosen])
    return Solution(found, target_means - means @ found, record | {"n_rows": sample.n_rows})


def solve_directly(sample: Sample, alphas: np.ndarray, centred: bool, positive: bool) -> Solution:
    """Minimise each target's weighted sum of squared residuals, plus its alpha times that of the weights."""
    is_wide = sample.is_in_memory and sample.n_rows <= sample.n_features
    return (_solve_wide if is_wide else _solve_tall)(sample, alphas, centred, positive)
