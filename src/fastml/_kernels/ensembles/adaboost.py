"""AdaBoost: SAMME for classes and R2 for numbers, on weights that are kept as logarithms."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import logsumexp

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import exp2
from fastml._runtime.launch import claim, count_blocks, join, parallel, parallel_in_shares

LANES, BLOCK_ROWS = 16, 1024
LIGHTEST = -500  # a learner sees lighter rows at this power of two, so that no product of two weights underflows
LARGEST_WEIGHT = 1e150  # of a learner; at a high learning rate each is many times the last
_LN2 = math.log(2)

# Fits the next learner on these weights. Gives each row's loss, from 0 to 1, and their weighted mean if that is known.
Fit = Callable[[np.ndarray], tuple[np.ndarray, float | None]]


@parallel_in_shares
def _reweight(
    team: np.ndarray,
    losses: np.ndarray,
    step: float,
    shift: float,
    logs: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add `step * loss - shift` to the logarithms, padded with -inf. Fill the weights and their blocks' sums."""
    join(team)
    for block in claim(team):
        total = simd.splat(0, np.float64, LANES)
        for at in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(losses)), LANES):
            some = simd.load(losses, at, LANES) if at + LANES <= len(losses) else simd.load_rest(losses, at, LANES)
            powers = simd.load(logs, at, LANES) + (simd.convert(some, np.float64) * step - shift)
            found = simd.select(powers > -np.inf, exp2(simd.minimum(simd.maximum(powers, LIGHTEST), -LIGHTEST)), 0)
            simd.store(logs, at, powers)
            simd.store(weights, at, found)
            total += found
        sums[block] = simd.lane_sum(total)


@parallel_in_shares
def _rescale(
    team: np.ndarray,
    wrong: np.ndarray,
    step: float,
    shift: float,
    logs: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The same for losses of 0 and 1, by multiplying, while no weight is near the lightest."""
    join(team)
    lower, higher = exp2(simd.splat(-shift, np.float64, LANES)), exp2(simd.splat(step - shift, np.float64, LANES))
    for block in claim(team):
        total = simd.splat(0, np.float64, LANES)
        for at in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(wrong)), LANES):
            raised = (
                simd.load(wrong, at, LANES) if at + LANES <= len(wrong) else simd.load_rest(wrong, at, LANES)
            ) != 0
            found = simd.load(weights, at, LANES) * simd.select(raised, higher, lower)
            simd.store(
                logs,
                at,
                simd.load(logs, at, LANES) + simd.select(raised, simd.splat(step - shift, np.float64, LANES), -shift),
            )
            simd.store(weights, at, found)
            total += found
        sums[block] = simd.lane_sum(total)


class RowWeights:
    """`weights` add up to 1, up to rounding."""

    def __init__(self, n_rows: int, weights: np.ndarray | None) -> None:
        self._logs, self._sums = np.full(n_rows + LANES, -np.inf), np.empty(count_blocks(n_rows, BLOCK_ROWS))
        self._padded = np.zeros(n_rows + LANES)
        self.weights = self._padded[:n_rows]
        self.weights[:] = 1 / n_rows if weights is None else weights / weights.sum()
        with np.errstate(divide="ignore"):
            self._logs[:n_rows] = -math.log2(n_rows) if weights is None else np.log2(weights) - math.log2(weights.sum())
        self._lightest = float(self._logs[:n_rows].min())  # a bound on every logarithm from here on

    def log_error(self, losses: np.ndarray, mean: float | None) -> float:
        """The natural logarithm of the weighted mean loss, even where that is too small for a float."""
        mean = float((self.weights * losses).sum()) if mean is None else mean
        if mean > 2.0 ** (LIGHTEST + 100):
            return math.log(mean)
        logs = self._logs[: len(losses)][losses > 0] * _LN2 + np.log(losses[losses > 0], dtype=np.float64)
        return float(logsumexp(logs)) if len(logs) and logs.max() > -np.inf else -math.inf

    def _move(self, losses: np.ndarray, step: float, shift: float) -> float:
        self._lightest -= abs(shift)
        move = _rescale if losses.itemsize == 1 and self._lightest >= LIGHTEST else _reweight
        move(
            len(self._sums),
            (0.3 if move is _rescale else 1.0) * len(losses),
            losses,
            step,
            shift,
            self._logs,
            self._padded,
            self._sums,
        )
        return math.fsum(self._sums.tolist())

    def raise_by(self, losses: np.ndarray, step: float, log_error: float) -> None:
        """Multiply each weight by `exp(step * loss)`, and scale them all back."""
        others, raised = math.log1p(-math.exp(log_error)), log_error + step  # the new total, if losses are 0 or 1
        total = self._move(
            losses, step / _LN2, (max(others, raised) + math.log1p(math.exp(-abs(others - raised)))) / _LN2
        )
        if not 2.0**-100 < total < 2.0**100:
            total = self._move(losses, 0.0, float(self._logs.max()))
        if abs(total - 1) > 2.0**-44:
            self._move(losses, 0.0, math.log2(total))


def boost(
    fit: Fit, n_rows: int, weights: np.ndarray | None, n_classes: int, rate: float, rounds: Iterable[int]
) -> tuple[list[float], list[float]]:
    """The errors and the weights of the learners to keep. `n_classes` is 2 for regression."""
    rows, errors, votes = RowWeights(n_rows, weights), list[float](), list[float]()
    for _ in rounds:
        losses, mean = fit(rows.weights)
        log_error = rows.log_error(losses, mean)
        error = math.exp(log_error)
        useless = error >= (1 - 1 / n_classes) * (1 - 2.0**-40)
        if log_error == -math.inf or useless:
            return (errors, votes) if errors and useless else ([*errors, error], [*votes, 1.0])
        errors.append(error)
        votes.append(min(rate * (math.log1p(-error) - log_error + math.log(n_classes - 1)), LARGEST_WEIGHT))
        if votes[-1] == LARGEST_WEIGHT:
            break
        rows.raise_by(losses, votes[-1], log_error)
    return errors, votes


def relative_losses(errors: np.ndarray, name: str) -> np.ndarray:
    """R2's "linear", "square" or "exponential" loss of each row, relative to the worst."""
    sizes = np.abs(errors)
    sizes /= sizes.max() or 1.0
    return sizes if name == "linear" else sizes * sizes if name == "square" else -np.expm1(-sizes)


@parallel
def _weighted_medians(team: np.ndarray, values: np.ndarray, weights: np.ndarray, half: float, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for row in range(block * LANES, min((block + 1) * LANES, len(values))):
            low, high = -np.inf, np.inf
            for pivot in values[row]:
                if low < pivot < high:
                    below = simd.splat(0, np.float64, 8)
                    for at in range(0, len(weights), 8):
                        below += simd.select(
                            simd.load_rest(values[row], at, 8) <= pivot, simd.load_rest(weights, at, 8), 0
                        )
                    low, high = (low, pivot) if simd.lane_sum(below) >= half else (pivot, high)
            out[row] = high


def weighted_medians(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the least of its values that has at least half of the weight at or below it."""
    out, half = np.empty(len(values)), float(weights.sum()) * (0.5 - 2.0**-48)
    _weighted_medians(count_blocks(len(values), LANES), 4 * values.size, values, weights, half, out)
    return out
