"""Distance matrices of sparse rows."""

import numpy as np

from fastml._kernels.primitives.csr import (
    Csr,
    Expanded,
    Sparse,
    estimate_nanoseconds,
    estimate_totals,
    expand,
    invert,
    pair_scratch,
    sparse_distance,
)
from fastml._kernels.primitives.metrics import LEAST_SAFE_SQUARE, Cosine, Metric
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch

ROWS_PER_BLOCK = 8
TRUSTED_SHARE = 2.0**-9


@parallel
def _fill_rows(
    team: np.ndarray,
    metric: Metric,
    rows: Expanded,
    others: Expanded,
    inverted: Csr,
    share: float,
    all_totals: np.ndarray,
    pairs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`. Estimates not above `share` of their terms are recomputed; a negative share trusts all."""
    thread = join(team)
    totals = all_totals[thread]
    for block in claim(team):
        for i in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(out))):
            estimate_totals(rows, i, others, inverted, totals)
            line, term = out[i], rows.terms[i]
            for j in range(len(line)):
                line[j] = metric.finish(totals[j])
            if share >= 0:
                for j in range(len(line)):
                    if not share * (term + others.terms[j]) + LEAST_SAFE_SQUARE < totals[j] < np.inf:
                        line[j] = sparse_distance(metric, rows.original, i, others.original, j, pairs[thread])


def _matrix(metric: Metric, rows: Expanded, others: Expanded, X: Sparse, share: float) -> np.ndarray:
    inverted = invert(others, X.shape[1])
    out = np.empty((len(rows.terms), len(others.terms)), X.dtype)
    totals, pairs = scratch(others.terms.shape, np.float64), pair_scratch(rows, others)
    nanoseconds = estimate_nanoseconds(rows, others, inverted)
    n_blocks = count_blocks(len(out), ROWS_PER_BLOCK)
    _fill_rows(n_blocks, nanoseconds, metric, rows, others, inverted, share, totals, pairs, out)
    return out


def distance_matrix(metric: Metric, X: Sparse, Y: Sparse) -> np.ndarray:
    """Euclidean, Manhattan or cosine distances between the rows of X and Y, with a zero diagonal if Y is X."""
    rows = expand(metric, X)
    out = _matrix(metric, rows, rows if Y is X else expand(metric, Y), X, TRUSTED_SHARE)
    if isinstance(metric, Cosine) and min(X.data.min(initial=0), Y.data.min(initial=0)) < 0:
        np.minimum(out, 2, out=out)
    if Y is X:
        np.fill_diagonal(out, 0)
    return out


def cosine_matrix(X: Sparse, Y: Sparse, dense_output: bool) -> np.ndarray | Sparse:
    """The cosines between the rows of X and Y."""
    metric = Cosine(False, 0.0)
    rows, others = expand(metric, X), expand(metric, Y)
    if not dense_output:
        left, right = (type(X)(tuple(unit.embedded), shape=M.shape) for unit, M in ((rows, X), (others, Y)))
        return (left @ right.T).astype(X.dtype, copy=False)
    rows.terms[:] = others.terms[:] = 0
    np.negative(rows.embedded.values, out=rows.embedded.values)  # the estimate subtracts the products
    return _matrix(metric, rows, others, X, -1.0)
