"""The two halves of a training step: some samples forward and back, and some weights' gradient and update."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.linear.design import Design
from fastml._kernels.network.layout import CHUNK, CHUNKS_AT, UNITS, WEIGHTS_AT, Layout, layer_of, level_of
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.activations import (
    EXP,
    IDENTITY,
    LANES,
    LOGISTIC,
    RELU,
    SOFTMAX,
    activate,
    lower_to_zero,
    normalise_powers,
)
from fastml._kernels.primitives.multiply import multiply, multiply_transposed
from fastml._kernels.primitives.simd import unsigned
from fastml._kernels.primitives.tile import SQUARE, transpose_square
from fastml._runtime.compile import inlined
from fastml._runtime.memory import CACHE_LINE

ADAM, MOMENTUM, NESTEROV, GRADIENT = range(4)
FAINT = 1e-30  # a velocity below this becomes 0: subnormal numbers are slow


class Rule(NamedTuple):
    hidden: int  # one of ACTIVATIONS, as is `output`, which implies the loss
    output: int
    optimiser: int  # GRADIENT leaves the weights, and gives the objective's gradient
    alpha: float
    first_decay: float
    second_decay: float
    epsilon: float


class Bench(NamedTuple):
    """Flat arrays in the network's dtype, but for the last two."""

    weights: np.ndarray
    turned: np.ndarray
    gradient: np.ndarray
    velocities: np.ndarray
    squares: np.ndarray  # Adam's second moments
    values: np.ndarray
    errors: np.ndarray  # the loss's slope in each unit's input
    zeros: np.ndarray  # as a centre for dense rows; empty for sparse ones
    ones: np.ndarray  # (n_rows, 1)
    losses: np.ndarray  # of each sample in hand, weighted
    sizes: np.ndarray  # each chunk's sum of squared weights, before its update


@inlined
def _row_loss(kind: int, outputs: np.ndarray, target: np.ndarray, errors: np.ndarray, weight: float) -> float:
    """Also set the errors. For softmax the target is the class's number."""
    least, loss = 2.0**-23 if outputs.itemsize == 4 else 2.0**-52, 0.0
    if kind == SOFTMAX:
        for k in range(len(outputs)):
            errors[k] = (outputs[k] - (k == target[0])) * weight
        return -math.log(simd.minimum(1 - least, simd.maximum(least, outputs[unsigned(target[0])])))
    for k in range(len(outputs)):
        value, wanted = np.float64(outputs[k]), np.float64(target[k])
        errors[k] = (value - wanted) * weight
        if kind == IDENTITY:
            loss += 0.5 * (value - wanted) * (value - wanted) / len(outputs)
        elif kind == EXP:
            loss += value - wanted + (wanted * math.log(wanted / value) if wanted else 0.0)
        else:
            loss -= math.log(simd.minimum(1 - least, simd.maximum(least, value if wanted else 1 - value)))
    return loss


@inlined
def _times_slope(kind: int, values: np.ndarray, errors: np.ndarray) -> None:
    """On whole cache lines."""
    for at in range(0, len(values) if kind != IDENTITY else 0, 8):
        value, error = simd.load(values, at, 8), simd.load(errors, at, 8)
        if kind == RELU:
            simd.store(errors, at, simd.select(value == 0, 0, error))
        else:
            simd.store(errors, at, error * (value * (1 - value) if kind == LOGISTIC else 1 - value * value))


@inlined
def propagate(
    design: Design, targets: np.ndarray, sample_weights: np.ndarray, ids: np.ndarray, first: int, layout: Layout,
    rule: Rule, bench: Bench,
) -> None:  # fmt: skip
    """Set the values, errors and losses of these samples, which are in hand from row `first` on."""
    levels, last, stop = layout.levels, len(layout.levels) - 2, first + len(ids)
    if len(bench.zeros):
        design.fill_rows(ids, bench.zeros, level_of(layout, bench.values, bench.errors, 0)[0][first:stop])
    for layer in range(last):
        weights, kind = (
            layer_of(layout, bench.weights, bench.turned, layer)[0],
            rule.output if layer + 1 == last else rule.hidden,
        )
        inputs = level_of(layout, bench.values, bench.errors, layer)[0][first:]
        out = level_of(layout, bench.values, bench.errors, layer + 1)[0][first:stop]
        sums = out[:, : levels[layer + 1, UNITS]]
        if layer or len(bench.zeros):
            multiply(inputs, weights[:-1], weights[-1], sums, None)
        else:
            for row in range(len(ids)):
                design.multiply_rows(ids[row], inputs, weights[:-1], weights[-1], sums[row : row + 1], None)
        if kind == SOFTMAX:
            lower_to_zero(out)
            normalise_powers(out, bench.losses[first:])
        else:
            activate(out.reshape(out.size), kind)
    outputs, errors = level_of(layout, bench.values, bench.errors, last)
    for row in range(first, stop):
        i = unsigned(ids[row - first])
        weight = sample_weights[i] if len(sample_weights) else 1.0
        bench.losses[row] = weight * _row_loss(rule.output, outputs[row], targets[i], errors[row], weight)
    for level in range(last - 1, 0, -1):
        following, turned = errors[first:], layer_of(layout, bench.weights, bench.turned, level)[1]
        values, errors = level_of(layout, bench.values, bench.errors, level)
        multiply(following, turned, None, errors[first:stop, : levels[level, UNITS]], None)
        size = len(ids) * values.shape[1]
        _times_slope(rule.hidden, values[first:stop].reshape(size), errors[first:stop].reshape(size))


@inlined
def _update(rule: Rule, bench: Bench, start: int, stop: int, alpha: float, share: float, rate: float) -> float:
    """These flat places. `share` is one over the batch's weight. Return the sum of the old weights' squares."""
    size = simd.splat(0, bench.weights.dtype, LANES)
    for at in range(start, stop, LANES):
        mask = simd.first_lanes(stop - at, LANES)
        weights = simd.load_where(bench.weights, at, mask)
        slope = (simd.load_where(bench.gradient, at, mask) + weights * alpha) * share
        size = simd.multiply_add(weights, weights, size)
        if rule.optimiser == GRADIENT:
            simd.store_rest(bench.gradient[:stop], at, slope)
            continue
        velocity = simd.load_where(bench.velocities, at, mask) * rule.first_decay
        velocity += slope * (1 - rule.first_decay if rule.optimiser == ADAM else -rate)
        step = velocity = simd.select(simd.absolute(velocity) < FAINT, 0, velocity)
        if rule.optimiser == ADAM:
            square = simd.load_where(bench.squares, at, mask) * rule.second_decay + slope * slope * (
                1 - rule.second_decay
            )
            square = simd.select(square < 1e-6 * FAINT, 0, square)
            step = velocity * -rate / (simd.sqrt(square) + rule.epsilon)
            _put(bench.squares, at, stop, square)
        elif rule.optimiser == NESTEROV:
            step = velocity * rule.first_decay - slope * rate
        _put(bench.velocities, at, stop, velocity)
        _put(bench.weights, at, stop, weights + step)
    return simd.lane_sum(size)


@inlined
def _put(flat: np.ndarray, at: int, stop: int, values: simd.Vec) -> None:
    if at + LANES <= stop:
        simd.store(flat, at, values)
    else:
        simd.store_where(flat, at, values, simd.first_lanes(stop - at, LANES))


@inlined
def _turn(weights: np.ndarray, top: int, bottom: int, turned: np.ndarray) -> None:
    n_columns = len(turned)
    squared = top + ((bottom - top) & -SQUARE) if n_columns >= SQUARE else top
    for row in range(top, squared, SQUARE):
        for start in range(0, n_columns, SQUARE):
            column = min(start, n_columns - SQUARE)
            transpose_square(weights, None, row, column, turned, column, row)
    for row in range(squared, bottom):
        for column in range(n_columns):
            turned[column, unsigned(row)] = weights[unsigned(row), column]


@inlined
def gather_sparse(
    design: Design, ids: np.ndarray, first: int, last: int, goes_on: bool, layout: Layout, bench: Bench
) -> None:
    """From sparse samples, the gradient of these chunks of the first layer."""
    gradient, errors = (
        layer_of(layout, bench.gradient, bench.turned, 0)[0],
        level_of(layout, bench.values, bench.errors, 1)[1],
    )
    top, bottom, stride = first * CHUNK, min(last * CHUNK, len(gradient) - 1), gradient.shape[1]
    stale = bench.gradient[top * stride : bottom * stride]
    for at in range(0 if goes_on else len(stale)):
        stale[at] = 0
    for row in range(len(ids)):
        design.add_entries(ids[row], top, bottom, errors[row], gradient)


@inlined
def learn(
    layer: int, chunk: int, n: int, goes_on: bool, is_last: bool, share: float, rate: float, layout: Layout, rule: Rule,
    bench: Bench,
) -> None:  # fmt: skip
    """Add the n samples in hand to a chunk's gradient, or start that. The last of a batch also update the weights."""
    levels, gradient = layout.levels, layer_of(layout, bench.gradient, bench.turned, layer)[0]
    n_inputs, n_outputs, start = levels[layer, UNITS], levels[layer + 1, UNITS], levels[layer, WEIGHTS_AT]
    errors, stride = level_of(layout, bench.values, bench.errors, layer + 1)[1][:n], gradient.shape[1]
    for is_intercept in range(2 if chunk == 0 else 1):
        top, bottom = (n_inputs, n_inputs + 1) if is_intercept else (chunk * CHUNK, min((chunk + 1) * CHUNK, n_inputs))
        inputs, out = (
            bench.ones if is_intercept else level_of(layout, bench.values, bench.errors, layer)[0],
            gradient[top:bottom, :n_outputs],
        )
        if is_intercept or layer or len(bench.zeros):
            for column in range(top + CHUNK, min(top + 2 * CHUNK, inputs.shape[1]), CACHE_LINE // inputs.itemsize):
                for row in range(n):  # another core may have written them
                    simd.prefetch(inputs, (row, column))
            if goes_on:
                multiply_transposed(inputs[:, 0 if is_intercept else top :], errors, out, out, None)
            else:
                multiply_transposed(inputs[:, 0 if is_intercept else top :], errors, None, out, None)
        if is_last:
            alpha = 0.0 if is_intercept else rule.alpha
            size = _update(rule, bench, start + top * stride, start + bottom * stride, alpha, share, rate)
            if not is_intercept:
                bench.sizes[levels[layer, CHUNKS_AT] + chunk] = size
                if layer and rule.optimiser != GRADIENT:
                    weights, turned = layer_of(layout, bench.weights, bench.turned, layer)
                    _turn(weights, top, bottom, turned)
