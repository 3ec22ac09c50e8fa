"""The losses of gradient boosting, exact or binned: their slopes, their best constants and their links."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from fastml._kernels.ensembles.quantiles import interpolated_quantile, lower_quantile
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import exp2, log2
from fastml._kernels.primitives.simd import Vec
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel_in_shares
from fastml._runtime.memory import aligned_empty, require_memory, scratch

LANES, PAIRED, BLOCK_ROWS = 8, 16, 2048
NAMES = ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "log_loss", "exponential")
SQUARED, ABSOLUTE, HUBER, QUANTILE, POISSON, GAMMA, LOGISTIC, EXPONENTIAL = range(8)
_LN2, _EPSILON = math.log(2), np.finfo(np.float64).eps
_BOTH_SIGNS = np.array([-1.0, 1.0])
_NO_NUMBERS, _NO_LEAVES = np.empty(0), np.empty((0, 0), np.int32)
Quantile = Callable[[np.ndarray, np.ndarray | None, float], float]


class Loss(NamedTuple):
    """LOGISTIC on several scores is the softmax."""

    kind: int
    share: float = 0.5  # the quantile that is predicted, or that of the residuals at which Huber's loss turns straight
    delta: float = 0.0  # that residual


@inlined
def _exp(x: Vec) -> Vec:
    return exp2(simd.minimum(x * (1 / _LN2), 1000))


@inlined
def _terms(loss: Loss, y: Vec, raw: Vec, wants_value: bool) -> tuple[Vec, Vec, Vec]:
    """The loss, less its slope, and its curvature; 1 for that where leaves come from a line search."""
    residuals, ones = y - raw, simd.splat(1, np.float64, LANES)
    sizes, signs = simd.absolute(residuals), y * 2 - 1
    if loss.kind == SQUARED:
        return residuals * residuals * 0.5, residuals, ones
    if loss.kind == ABSOLUTE:
        return sizes, simd.select(residuals >= 0, ones, -1), ones
    if loss.kind == QUANTILE:
        slopes = simd.select(residuals >= 0, ones * loss.share, loss.share - 1)
        return residuals * slopes, slopes, ones
    if loss.kind == HUBER:
        kept = simd.minimum(sizes, loss.delta)
        return kept * (sizes - kept * 0.5), simd.select(residuals < 0, 0 - kept, kept), ones
    if loss.kind == LOGISTIC:
        exponents = 0 - simd.absolute(raw)
    else:
        exponents = raw if loss.kind == POISSON else 0 - (raw if loss.kind == GAMMA else raw * signs)
    powers = _exp(exponents)
    if loss.kind == POISSON:
        return powers - y * raw, y - powers, powers
    if loss.kind == GAMMA:
        return raw + y * powers, y * powers - 1, y * powers
    if loss.kind == EXPONENTIAL:
        return powers, signs * powers, powers
    likelier, margins = 1 / (powers + 1), raw * signs
    values = log2(powers + 1) * _LN2 - simd.minimum(margins, 0) if wants_value else ones
    return values, signs * simd.select(margins > 0, powers * likelier, likelier), powers * likelier * likelier


class Rows(NamedTuple):
    """Padded with rows of no weight to whole vectors."""

    n: int
    y: np.ndarray
    weights: np.ndarray  # empty for ones
    raw: np.ndarray  # (n_scores, padded)
    slopes: np.ndarray  # (n_scores, 2 * padded): for each row, less the slope and then the curvature; empty if unwanted
    weighs_slopes: bool


@inlined
def _put_slopes(rows: Rows, score: int, at: int, slopes: Vec, curvatures: Vec, weights: Vec, sizes: np.ndarray) -> None:
    if len(rows.slopes):
        pairs = simd.interleave(slopes * weights, curvatures * weights)
        simd.store(rows.slopes, (score, 2 * at), pairs)
        simd.store(sizes, (score, 0), simd.load(sizes, (score, 0), PAIRED) + simd.absolute(pairs))


@inlined
def _softmax_terms(rows: Rows, at: int, y: Vec, weights: Vec, powers: np.ndarray, sizes: np.ndarray) -> tuple[Vec, Vec]:
    """Put the slopes. The loss is the logarithm of the first result, plus the second."""
    top = own = simd.load(rows.raw, (0, at), LANES)
    for score in range(1, len(rows.raw)):
        raw = simd.load(rows.raw, (score, at), LANES)
        top, own = simd.maximum(top, raw), simd.select(y == score, raw, own)
    total = simd.splat(0, np.float64, LANES)
    for score in range(len(rows.raw)):
        power = _exp(simd.load(rows.raw, (score, at), LANES) - top)
        simd.store(powers, (score, 0), power)
        total += power
    for score in range(len(rows.slopes)):
        shares = simd.load(powers, (score, 0), LANES) * (1 / total)
        _put_slopes(
            rows, score, at, simd.select(y == score, 1 - shares, 0 - shares), shares * (1 - shares), weights, sizes
        )
    return total, top - own


@parallel_in_shares
def _advance(
    team: np.ndarray,
    loss: Loss,
    rows: Rows,
    leaves: np.ndarray,
    steps: np.ndarray,
    in_bag: np.ndarray,
    all_sizes: np.ndarray,
    sizes: np.ndarray,
    values: np.ndarray,
) -> None:
    """Add each leaf's step to its rows' scores, and fill the slopes and each block's sums of their sizes.

    If it has room, `values` gets each block's weighted loss in the bag and out of it.
    """
    own = all_sizes[join(team)]
    for block in claim(team):
        top, bottom = block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, rows.n)
        for score in range(len(rows.raw)):
            simd.store(own, (0, score, 0), simd.splat(0, np.float64, PAIRED))
        for score in range(len(leaves)):
            raw, reached = rows.raw[score][top:bottom], leaves[score][top:bottom]
            for at in range(len(raw)):
                raw[at] += steps[np.uint32(reached[at])]
        inside = outside = ones = simd.splat(0, np.float64, LANES)
        for at in range(top, bottom, LANES):
            ones = simd.select(simd.first_lanes(bottom - at, LANES), simd.splat(1, np.float64, LANES), 0)
            y, weights = simd.load(rows.y, at, LANES), simd.load(rows.weights, at, LANES) if len(rows.weights) else ones
            factors = weights if rows.weighs_slopes else ones
            if len(rows.raw) > 1:
                total, found = _softmax_terms(rows, at, y, factors, own[1], own[0])
                found += log2(total) * _LN2 if len(values) else ones
            else:
                found, slopes, curvatures = _terms(loss, y, simd.load(rows.raw, (0, at), LANES), len(values) > 0)
                _put_slopes(rows, 0, at, slopes, curvatures, factors, own[0])
            if len(values):
                drawn = simd.load_rest(in_bag, at, LANES) > 0 if len(in_bag) else ones > 0
                inside += simd.select(drawn, found * weights, 0)
                outside += simd.select(~drawn & (ones > 0), found * weights, 0)
        for score in range(len(rows.slopes)):
            halves = simd.separate(simd.load(own, (0, score, 0), PAIRED))
            sizes[block, score, 0], sizes[block, score, 1] = simd.lane_sum(halves[0]), simd.lane_sum(halves[1])
        if len(values):
            values[block, 0], values[block, 1] = simd.lane_sum(inside), simd.lane_sum(outside)


class Scores:
    """The running scores of some rows, from `start`, (n_rows or 1, n_scores), and the slopes of the loss there."""

    def __init__(self, y: np.ndarray, weights: np.ndarray | None, start: np.ndarray, slopes: str | None = None) -> None:
        """`slopes` is "weighted", "plain", or None for none."""
        n, n_scores = len(y), start.shape[1]
        padded, n_blocks = count_blocks(n, LANES) * LANES, count_blocks(n, BLOCK_ROWS)
        require_memory(28 * n_scores * n, "A score for each row and class", "Use fewer rows, or a forest.")
        raw, self.weights = aligned_empty((n_scores, padded), np.float64), weights
        raw[:, :n], raw[:, n:] = start.T, 0
        pairs = aligned_empty((n_scores * bool(slopes), 2 * padded), np.float64)
        y, weights = (_NO_NUMBERS if each is None else np.append(each, np.zeros(padded - n)) for each in (y, weights))
        self._rows = Rows(n, y, weights, raw, pairs, slopes == "weighted")
        self.y, self.raw, self.slopes = y[:n], raw[:, :n], pairs
        self._sizes, self._values = np.zeros((n_blocks, n_scores, 2)), np.empty((n_blocks, 2))
        self._own = scratch((2, n_scores + 1, PAIRED), np.float64)
        self._total = float(n if self.weights is None else weights.sum())

    @property
    def slope_sizes(self) -> np.ndarray:
        """(n_scores, 2): the total size of the slopes, and of the curvatures."""
        return self._sizes.sum(axis=0)

    def advance(
        self,
        loss: Loss,
        leaves: np.ndarray = _NO_LEAVES,
        steps: np.ndarray = _NO_NUMBERS,
        wants_loss: bool = False,
        in_bag: np.ndarray | None = None,
    ) -> tuple[float, float]:
        """Move each row by the step of its leaf. Return the mean loss in the bag and out of it, or NaN."""
        values, drawn = self._values[: None if wants_loss else 0], _NO_NUMBERS if in_bag is None else in_bag
        _advance(
            len(self._sizes),
            2.0 * self.raw.size,
            loss,
            self._rows,
            leaves,
            steps,
            drawn,
            self._own,
            self._sizes,
            values,
        )
        if not wants_loss:
            return math.nan, math.nan
        inside, outside = values.sum(axis=0).tolist()
        if in_bag is None:
            return inside / self._total, math.nan
        weights = np.ones_like(in_bag) if self.weights is None else self.weights
        drawn_weight, other_weight = float((weights * in_bag).sum()), float((weights * (1 - in_bag)).sum())
        return inside / drawn_weight, outside / other_weight if other_weight else math.nan


def adapted(loss: Loss, scores: Scores) -> Loss:
    """Huber's loss for the present residuals."""
    return loss._replace(delta=lower_quantile(np.abs(scores.y - scores.raw[0]), scores.weights, loss.share))


def best_shift(loss: Loss, residuals: np.ndarray, weights: np.ndarray | None, quantile: Quantile) -> float:
    """The line search of the losses that have no useful curvature; for Huber's, one step from the median."""
    middle = quantile(residuals, weights, loss.share if loss.kind == QUANTILE else 0.5)
    if loss.kind != HUBER:
        return middle
    return middle + float(np.average((residuals - middle).clip(-loss.delta, loss.delta), weights=weights))


def to_scores(loss: Loss, predictions: np.ndarray) -> np.ndarray:
    """The link: from (n_rows, n_classes or 1) to (n_rows, n_scores)."""
    if loss.kind < POISSON:
        return predictions
    if loss.kind < LOGISTIC:
        return np.log(predictions)
    shares = predictions.clip(_EPSILON, 1 - _EPSILON)
    if shares.shape[1] > 2:
        return (logs := np.log(shares)) - logs.mean(axis=1, keepdims=True)
    return logit(shares[:, 1:]) * (0.5 if loss.kind == EXPONENTIAL else 1)


def from_scores(loss: Loss, raw: np.ndarray) -> np.ndarray:
    """The inverse of `to_scores`."""
    if loss.kind < LOGISTIC:
        return raw if loss.kind < POISSON else np.exp(raw)
    if raw.shape[1] > 1:
        return softmax(raw, axis=1)
    return expit(raw * (_BOTH_SIGNS * 2 if loss.kind == EXPONENTIAL else _BOTH_SIGNS))


def best_constant(loss: Loss, y: np.ndarray, weights: np.ndarray | None, n_classes: int) -> np.ndarray:
    """The prediction to start from, as (1, n_classes or 1)."""
    if n_classes:
        totals = np.bincount(y, weights, max(n_classes, 2))
        return totals[None] / totals.sum()
    if loss.kind in (ABSOLUTE, HUBER, QUANTILE):
        return np.full((1, 1), interpolated_quantile(y, weights, loss.share if loss.kind == QUANTILE else 0.5))
    return np.full((1, 1), y[0] + np.average(y - y[0], weights=weights))
