"""The functions that turn scores into activations and probabilities, in place, in either dtype."""

import math

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import exp2, log2, tanh
from fastml._kernels.primitives.simd import Vec, unsigned
from fastml._runtime.compile import inlined, outlined

LANES = 16
LOG2_E, LN_2 = 1 / math.log(2), math.log(2)
ACTIVATIONS = ("identity", "relu", "logistic", "tanh", "exp", "softmax")
IDENTITY, RELU, LOGISTIC, TANH, EXP, SOFTMAX = range(6)


@inlined
def sigmoid(x: Vec) -> tuple[Vec, Vec]:
    """`1 / (1 + exp(-x))`, and `1 + exp(-|x|)`."""
    small = exp2(simd.absolute(x) * -LOG2_E)
    return simd.select(x < 0, small, 1) / (1 + small), 1 + small


@inlined
def natural_log(x: Vec) -> Vec:
    """As float64, for positive, normal x."""
    return log2(simd.convert(x, np.float64)) * LN_2


@outlined
def activate(values: np.ndarray, kind: int) -> None:
    """Any of ACTIVATIONS but softmax, on a flat array. NaN stays."""
    for at in range(0, len(values) if kind != IDENTITY else 0, LANES):
        is_whole = at + LANES <= len(values)
        x = simd.load(values, at, LANES) if is_whole else simd.load_rest(values, at, LANES)
        if kind == RELU:
            y = simd.maximum(0, x)
        elif kind == TANH:
            y = tanh(x) + x * 0
        elif kind == LOGISTIC:
            y = sigmoid(x)[0] + x * 0
        else:
            top = 127 if values.itemsize == 4 else 1023
            y = simd.select(x * LOG2_E < top, exp2(x * LOG2_E), x * np.inf)
        if is_whole:
            simd.store(values, at, y)
        else:
            simd.store_rest(values, at, y)


@inlined
def lower_to_zero(scores: np.ndarray) -> None:
    """Subtract from each row its largest value."""
    for i in range(len(scores)):
        largest = scores[i, 0]
        for k in range(1, scores.shape[1]):
            largest = simd.maximum(largest, scores[i, unsigned(k)])
        for k in range(scores.shape[1]):
            scores[i, k] -= largest


@inlined
def normalise_powers(scores: np.ndarray, sums: np.ndarray) -> None:
    """After `lower_to_zero`, finish the softmax of contiguous rows, and keep each one's sum of powers."""
    activate(scores.reshape(scores.size), EXP)
    for i in range(len(scores)):
        total = scores[i, 0]
        for k in range(1, scores.shape[1]):
            total += scores[i, unsigned(k)]
        sums[i], share = total, scores.dtype.type(1) / total
        for k in range(scores.shape[1]):
            scores[i, k] *= share
