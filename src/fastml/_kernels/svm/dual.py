"""The linear SVM with the L2 penalty, by steps on one row's dual coefficient at a time: for wide or sparse rows."""

import itertools
from collections.abc import Iterator

import numpy as np

from fastml._kernels.linear.design import Design, as_design
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.random import shuffle
from fastml._kernels.primitives.simd import unsigned
from fastml._kernels.svm.linear_problems import PROVEN_SHARE, LinearProblems, Sweeps
from fastml._runtime.compile import kernel

COEF, COST, SOFTNESS, RATE = range(4)  # the columns of `rows`; a cost has the label's sign
AHEAD = 4
OVER_RELAXATION = (1.3, 1.5)  # for the squared and the plain hinge: longer steps save up to half of the sweeps


@kernel
def _fill_squares(design: Design, one: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = design.square_row(i) + one * one


@kernel
def _sweep(
    design: Design, rows: np.ndarray, one: float, is_hinge: bool, weights: np.ndarray, last: int, active: np.ndarray,
    margin: float, stream: int,
) -> tuple[int, float, float, float]:  # fmt: skip
    """Visit the active rows in a random order, and move to the front those not held at a bound by over `margin`.

    `weights[last]` is the intercept's. Return how many stay active, the largest violation of optimality, and the
    duality gap and the loss, as each row saw them.
    """
    shuffle(active, stream)
    n_kept, largest, gap, loss, intercept = 0, 0.0, 0.0, 0.0, weights[last] * one
    for turn in range(len(active)):
        i = unsigned(active[turn])
        design.prefetch_row(active[min(turn + AHEAD, len(active) - 1)])
        coef, cost, sign = rows[i, COEF], abs(rows[i, COST]), np.copysign(1.0, rows[i, COST])
        slack = 1 - sign * (design.dot_row(i, weights) + intercept)
        softness, limit = rows[i, SOFTNESS], cost if is_hinge else np.inf
        slope, own_loss = slack - softness * coef, cost * max(slack, 0.0) * (1.0 if is_hinge else slack)
        gap, loss = gap + own_loss - coef * (slack - softness * coef / 2), loss + own_loss
        held = -slope if coef == 0 else slope if coef == limit else 0.0
        if held > margin or not cost:
            continue
        active[turn], active[n_kept], n_kept = active[n_kept], i, n_kept + 1
        if held <= 0 and slope:
            rows[i, COEF] = new = min(max(coef + slope * rows[i, RATE], 0.0), limit)
            design.add_row(i, sign * (new - coef), False, weights)
            largest, intercept = max(largest, abs(slope)), intercept + sign * (new - coef) * one * one
    weights[last] = intercept / one if one else 0.0
    return n_kept, largest, gap, loss


def dual_sweeps(X: Rows, problems: LinearProblems, seed: int) -> Sweeps:
    design, (n, last), one, squares = as_design(X), X.shape, problems.intercept_scale, np.empty(X.shape[0])
    _fill_squares(design, one, squares)

    def sweeps(problem: int, weights: np.ndarray) -> Iterator[tuple[float, bool]]:
        rows = np.zeros((n, 4))
        rows[:, COST] = costs = problems.signed_costs(problem)
        if not problems.is_hinge:
            rows[:, SOFTNESS] = 0.5 / np.abs(costs).clip(1e-300)
        rows[:, RATE] = OVER_RELAXATION[problems.is_hinge] / (squares + rows[:, SOFTNESS]).clip(1e-300)
        active, n_active, margin, least_gap, n_visits = np.arange(n, dtype=np.int32), n, np.inf, 0.0, 0
        for sweep in itertools.count():
            some, n_visits = active[:n_active], n_visits + n_active
            n_active, largest, gap, loss = _sweep(
                design, rows, one, problems.is_hinge, weights, last, some, margin, seed + sweep
            )
            if len(some) == n and sweep:
                least_gap, n_visits = PROVEN_SHARE * problems.tol * (loss + np.einsum("i,i", weights, weights) / 2), 0
            is_met = not (largest > problems.tol / 2 and gap > least_gap)
            yield len(some) / n, is_met and len(some) == n and gap < np.inf
            n_active, margin = n if is_met or n_visits > 10 * n else n_active, largest / 2

    return sweeps
