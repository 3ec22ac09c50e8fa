"""The linear SVM with the L1 penalty and the squared hinge, by Newton steps on one weight at a time."""

import numpy as np

from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Csr, as_csr
from fastml._kernels.primitives.metrics import LANES, doubles, last_doubles
from fastml._kernels.primitives.random import substream
from fastml._kernels.primitives.scattering import scatter_add
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.transpose import transpose
from fastml._kernels.svm.linear_problems import EXACT_ROWS, LinearFit, LinearProblems
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import each_on_a_thread
from fastml._runtime.memory import require_memory
from fastml._runtime.progress import counted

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
) -> tuple[int, float, float]:  # fmt: skip
    """Visit the active columns in a random order, and move to the front those that are not zero by over `margin`.

    `costs` have the signs of the labels, and `errors` are the labels less the scores; both have LANES to spare.
    Return how many stay active, and the sum and the largest of the violations of optimality.
    """
    n_kept, total, largest = 0, 0.0, 0.0
    for turn in range(len(active)):
        other = turn + ((substream(stream, turn) & 0xFFFFFFFF) * (len(active) - turn) >> 32)
        j, active[other] = active[other], active[turn]
        active[turn] = j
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
        weights[j] = weight + taken
    return n_kept, total, largest


def _as_columns(X: Rows) -> Csr:
    require_memory(X.size * (X.dtype.itemsize + 4), "A copy of X by columns", "Use penalty='l2'.")
    if type(X) is not np.ndarray:
        return as_csr(X.tocsc())
    values = transpose(X, np.empty(X.shape[::-1], X.dtype)).reshape(-1)
    return Csr(values, np.empty(0, np.int32), np.arange(X.shape[1] + 1) * len(X))


def solve_by_coordinates(X: Rows, problems: LinearProblems, fit: LinearFit, seed: int, label: str | None) -> None:
    """Fill `fit`."""
    columns, n = _as_columns(X), X.shape[0]
    ones, stopping = np.full(n, problems.intercept_scale, X.dtype), [False]

    def solve(problem: int) -> int:
        is_own, weights = problems.labels == problem + problems.first_class, fit.weights[problem]
        costs = np.append(np.where(is_own, problems.own_costs, -problems.other_costs), np.zeros(LANES))
        errors, active = np.append(2.0 * is_own - 1, np.zeros(LANES)), np.arange(len(weights), dtype=np.int32)
        n_active, margin, least = len(active), np.inf, np.nan
        for sweep in range(problems.max_iter):
            is_whole = n_active == len(active)
            n_active, total, largest = _sweep(
                columns, ones, costs, errors, weights, active[:n_active], margin, seed + sweep
            )
            least = least if sweep else total * problems.slope_shares[problem]
            fit.n_steps[problem], fit.converged[problem] = sweep + 1, total <= least
            is_met = not total > least * (1e-8 if n <= EXACT_ROWS else 1)
            if stopping[0] or (is_met and is_whole):
                break
            n_active, margin = (len(active), np.inf) if is_met else (n_active, largest / n)
        return problem + 1

    try:
        n_problems = len(fit.weights)
        counted(each_on_a_thread(solve, range(n_problems)) if n_problems > 1 else map(solve, [0]), n_problems, label)
    finally:
        stopping[0] = True  # for the other threads, after Ctrl-C
