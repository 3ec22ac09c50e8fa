"""The linear SVM with the L1 penalty and the squared hinge, by Newton steps on one weight at a time."""

import itertools
from collections.abc import Iterator

import numpy as np

from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Csr, as_csr
from fastml._kernels.primitives.metrics import LANES, doubles, last_doubles
from fastml._kernels.primitives.random import shuffle
from fastml._kernels.primitives.scattering import scatter_add
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.transpose import transpose
from fastml._kernels.svm.linear_problems import PROVEN_SHARE, LinearProblems, Sweeps
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.memory import require_memory

SUFFICIENT_SHARE = 0.01  # of the decrease that the slope promises


@inlined
def _entries(
    values: np.ndarray, rows: np.ndarray, at: int, errors: np.ndarray, costs: np.ndarray
) -> tuple[Vec, Vec, Vec]:
    """LANES values of a column, with their rows' errors and costs. A full column needs no `rows`."""
    x = doubles(values, at) if at + LANES <= len(values) else last_doubles(values, at)
    if len(values) + LANES == len(errors):
        return x, doubles(errors, at), doubles(costs, at)
    places = simd.load_rest(rows, at, LANES)
    return x, simd.gather(errors, places), simd.gather(costs, places)


@inlined
def _bent(errors: Vec, costs: Vec) -> Vec:
    return simd.select(errors * costs > 0, simd.absolute(costs), 0)


@inlined
def _shift(values: np.ndarray, rows: np.ndarray, step: float, errors: np.ndarray, costs: np.ndarray) -> float:
    """Add the step to this column's weight, and return the change in the loss."""
    change = simd.splat(0, np.float64, LANES)
    for at in range(0, len(values), LANES):
        x, before, signed_costs = _entries(values, rows, at, errors, costs)
        after = before - x * step
        change += _bent(after, signed_costs) * after * after - _bent(before, signed_costs) * before * before
        if len(values) + LANES == len(errors):
            simd.store(errors, at, after)
        else:
            scatter_add(errors, simd.load_rest(rows, at, LANES), x * -step)
    return simd.lane_sum(change)


@kernel
def _sweep(
    columns: Csr, ones: np.ndarray, costs: np.ndarray, errors: np.ndarray, weights: np.ndarray, active: np.ndarray,
    margin: float, stream: int,
) -> tuple[int, float, float, float]:  # fmt: skip
    """Visit the active columns in a random order, and move to the front those that are not zero by over `margin`.

    `costs` have the signs of the labels, and `errors` are the labels less the scores; both have LANES to spare.
    Return how many stay active, the sum and the largest of the violations of optimality, and the objective's fall.
    """
    shuffle(active, stream)
    n_kept, total, largest, fall = 0, 0.0, 0.0, 0.0
    for turn in range(len(active)):
        j = active[turn]
        start, stop = (0, 0) if j + 1 == len(weights) else (columns.starts[j], columns.starts[j + 1])
        values, rows = ones if j + 1 == len(weights) else columns.values[start:stop], columns.columns[start:stop]
        slopes = bends = simd.splat(0, np.float64, LANES)
        for at in range(0, len(values), LANES):
            x, found, signed_costs = _entries(values, rows, at, errors, costs)
            bent = _bent(found, signed_costs) * x
            slopes, bends = slopes + bent * found, bends + bent * x
        slope, bend, weight = -2 * simd.lane_sum(slopes), max(2 * simd.lane_sum(bends), 1e-12), weights[j]
        if weight == 0 and abs(slope) < 1 - margin:
            continue
        active[turn], active[n_kept], n_kept = active[n_kept], j, n_kept + 1
        violation = abs(slope + (1 if weight > 0 else -1)) if weight else max(abs(slope) - 1, 0.0)
        total, largest = total + violation, max(largest, violation)
        step, taken, change = max(min(-weight, (1 - slope) / bend), (-1 - slope) / bend), 0.0, 0.0
        for _ in range(60 if violation else 0):
            change, taken = change + _shift(values, rows, step - taken, errors, costs), step
            penalty = abs(weight + step) - abs(weight)
            is_lost_in_rounding = step * step * bend < 1e-13
            if is_lost_in_rounding or change + penalty <= SUFFICIENT_SHARE * (slope * step + penalty):
                break
            step /= 2
        weights[j], fall = weight + taken, fall + abs(weight) - abs(weight + taken) - change
    return n_kept, total, largest, fall


def _as_columns(X: Rows) -> Csr:
    require_memory(X.size * (X.dtype.itemsize + 4), "A copy of X by columns", "Use penalty='l2'.")
    if type(X) is not np.ndarray:
        return as_csr(X.tocsc())
    values = transpose(X, np.empty(X.shape[::-1], X.dtype)).reshape(-1)
    return Csr(values, np.empty(0, np.int32), np.arange(X.shape[1] + 1) * len(X))


def coordinate_sweeps(X: Rows, problems: LinearProblems, seed: int) -> Sweeps:
    columns, (n, n_features) = _as_columns(X), X.shape
    ones = np.full(n, problems.intercept_scale, X.dtype)

    def sweeps(problem: int, weights: np.ndarray) -> Iterator[tuple[float, bool]]:
        costs, active = (
            np.append(problems.signed_costs(problem), np.zeros(LANES)),
            np.arange(n_features + 1, dtype=np.int32),
        )
        errors, n_active, margin, least = np.copysign(1, costs), len(active), np.inf, 0.0
        value = np.abs(costs).sum()
        for sweep in itertools.count():
            some = active[:n_active]
            n_active, total, largest, fall = _sweep(
                columns, ones, costs, errors, weights[: len(active)], some, margin, seed + sweep
            )
            least = least if sweep else total * problems.slope_shares[problem]
            is_met = not total > least * (1e-8 if problems.is_tiny and sweep < problems.max_iter // 2 else 1)
            value -= fall  # one large column can make up all of the first violation, so the objective must settle too
            is_met &= not fall > PROVEN_SHARE * problems.tol * value
            yield len(some) / len(active), is_met and len(some) == len(active)
            n_active, margin = (len(active), np.inf) if is_met else (n_active, largest / n)

    return sweeps
