"""Sums of errors and of log-losses, in one pass."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.activations import natural_log
from fastml._kernels.primitives.metrics import LANES, doubles, last_doubles
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel

BLOCK, SMALL_BLOCK = 8192, 1024
NO_WEIGHTS = np.empty(0)


@inlined
def _next(values: np.ndarray, at: int) -> simd.Vec:
    return doubles(values, at) if at + LANES <= len(values) else last_doubles(values, at)


@inlined
def _weights(weights: np.ndarray, at: int, n: int) -> simd.Vec:
    if len(weights):
        return _next(weights, at)
    return simd.select(simd.first_lanes(n - at, LANES), simd.splat(1, np.float64, LANES), 0)


@parallel
def _sum_errors(
    team: np.ndarray, true: np.ndarray, predicted: np.ndarray, weights: np.ndarray, pivot: float, out: np.ndarray
) -> None:
    join(team)
    for block in claim(team):
        total = sizes = squares = gaps = spread = simd.splat(0, np.float64, LANES)
        for at in range(block * BLOCK, min((block + 1) * BLOCK, len(true)), LANES):
            values, weight = _next(true, at), _weights(weights, at, len(true))
            error, gap = simd.absolute(values - _next(predicted, at)), values - pivot
            total, sizes, squares = total + weight, sizes + error * weight, squares + error * weight * error
            gaps, spread = gaps + gap * weight, spread + gap * weight * gap
        out[block, 0], out[block, 1], out[block, 2] = simd.lane_sum(total), simd.lane_sum(sizes), simd.lane_sum(squares)
        out[block, 3], out[block, 4] = simd.lane_sum(gaps), simd.lane_sum(spread)


def mean_errors(
    true: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None, with_variance: bool
) -> tuple[float, float, float]:
    """The weighted means of the absolute and the squared errors and, if asked for, the variance of the true values."""
    out, pivot = np.empty((count_blocks(len(true), BLOCK), 5)), float(true[0 if weights is None else weights.argmax()])
    for _ in range(2):  # again if the pivot proves to be an outlier
        _sum_errors(len(out), 0.5 * len(true), true, predicted, NO_WEIGHTS if weights is None else weights, pivot, out)
        total, sizes, squares, gaps, spread = (out[0] if len(out) == 1 else np.einsum("ij->j", out)).tolist()
        shift = gaps / total * gaps
        if not (with_variance and shift > 0.99 * spread):
            break
        pivot += gaps / total
    return sizes / total, squares / total, max(spread - shift, 0) / total


@parallel
def _sum_log_losses(
    team: np.ndarray, labels: np.ndarray, chances: np.ndarray, weights: np.ndarray, least: float, out: np.ndarray
) -> None:
    join(team)
    owns, width = simd.stack_array(np.float64, None, SMALL_BLOCK), chances.shape[1]
    for block in claim(team):
        first, n = block * SMALL_BLOCK, min(SMALL_BLOCK, len(labels) - block * SMALL_BLOCK)
        n_outside, excess, losses = 0, 0.0, simd.splat(0, np.float64, LANES)
        for row in range(n):
            line, label, total = chances[unsigned(first + row)], labels[unsigned(first + row)], 0.0
            for k in range(width):
                total += line[k]
                n_outside += not (line[k] >= 0) & (line[k] <= 1)
            owns[row] = abs(1 - label - total) if width == 1 else line[unsigned(label)]
            excess = simd.maximum(excess, abs(total - 1) if width > 1 else 0.0)
        for at in range(0, n, LANES):
            logs = natural_log(simd.minimum(simd.maximum(_next(owns[:n], at), least), 1 - least))
            losses -= logs * _weights(weights, first + at, len(labels))
        out[block, 0], out[block, 1], out[block, 2] = simd.lane_sum(losses), n_outside, excess


def sum_log_losses(labels: np.ndarray, chances: np.ndarray, weights: np.ndarray | None) -> tuple[float, bool, float]:
    """Also whether all probabilities lie in [0, 1], and how far a row's sum is from 1. One column is class 1's."""
    out, least = np.empty((count_blocks(len(labels), SMALL_BLOCK), 3)), float(np.finfo(chances.dtype).eps)
    weights = NO_WEIGHTS if weights is None else weights
    _sum_log_losses(len(out), 2 * len(labels) + chances.size, labels, chances, weights, least, out)
    return float(out[:, 0].sum()), not out[:, 1].any(), float(out[:, 2].max())
