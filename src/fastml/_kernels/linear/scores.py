"""Prediction by linear maps: scores, projections, the layers of a network, and probabilities from scores."""

from typing import Any

import numpy as np

from fastml._kernels.linear.design import DenseDesign, Design, as_design, padded_centre, row_nanoseconds
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.activations import (
    LANES,
    LOGISTIC,
    SOFTMAX,
    activate,
    lower_to_zero,
    normalise_powers,
)
from fastml._kernels.primitives.multiply import line_width, multiply
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import aligned_empty, scratch

BLOCK = 48
TILED_OUTPUTS, TILED_ROWS = 4, 64  # from here on, laying the weights out for the tile pays


@inlined
def _score(design: Design, first: int, weights: np.ndarray, intercepts: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        for output in range(len(weights)):
            out[i, output] = design.dot_row(first + i, weights[output]) + intercepts[output]


@parallel
def _fill_scores(
    team: np.ndarray, design: Design, weights: np.ndarray, intercepts: np.ndarray, out: np.ndarray
) -> None:
    join(team)
    for block in claim(team):
        _score(design, block * BLOCK, weights, intercepts, out[block * BLOCK : (block + 1) * BLOCK])


@inlined
def _is_finite(values: np.ndarray) -> bool:
    poison = simd.splat(0, values.dtype, LANES)
    for at in range(0, len(values), LANES):
        poison += simd.load_rest(values, at, LANES) * 0
    return simd.lane_sum(poison) == 0


@kernel
def score_few(X: np.ndarray, weights: np.ndarray, intercepts: np.ndarray, out: np.ndarray) -> bool:
    """`linear_scores` of dense rows, with no launch. Return whether all scores are finite."""
    _score(DenseDesign(X), 0, weights, intercepts, out)
    return _is_finite(out.reshape(out.size))


def linear_scores(X: Rows, weights: Rows, intercepts: np.ndarray, may_tile: bool = False) -> np.ndarray:
    """`X @ weights.T + intercepts`. Dense weights are float64, as the intercepts are.

    `may_tile` is quicker for many outputs, but then a row's last digits depend on the size of its batch.
    """
    if type(weights) is not np.ndarray:
        products = X @ weights.T
        return np.add(products if type(X) is np.ndarray else products.toarray(), intercepts, order="C")
    n, n_outputs = X.shape[0], len(weights)
    if may_tile and n_outputs >= TILED_OUTPUTS and n >= TILED_ROWS and X.size > 4 * X.shape[1]:
        return project(X, None, np.ascontiguousarray(weights.T), intercepts)
    out = np.empty((n, n_outputs))
    _fill_scores(count_blocks(n, BLOCK), out.size * row_nanoseconds(X), as_design(X), weights, intercepts, out)
    return out


@parallel
def _project(
    team: np.ndarray, design: Design, centre: np.ndarray, weights: np.ndarray, start: np.ndarray, rooms: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    room, ids = rooms[join(team)], simd.stack_array(np.int64, None, BLOCK)
    ahead = simd.stack_array(np.int64, None, 3)
    ahead[0] = ahead[1] = ahead[2] = 0
    for block in claim(team):
        some = out[block * BLOCK : (block + 1) * BLOCK]
        for row in range(len(some)):
            ids[row] = block * BLOCK + row
        if len(centre):
            design.fill_rows(ids[: len(some)], centre, room)
        design.aim_at((block + 1) * BLOCK, BLOCK, ahead)
        design.multiply_rows(block * BLOCK, room, weights, start, some, ahead)


def project(X: Rows, centre: Any, weights: np.ndarray, start: np.ndarray) -> np.ndarray:
    """`(X - centre) @ weights + start`, in the dtype of the last two. Only dense rows may have a centre."""
    out, width = np.empty((X.shape[0], len(start)), start.dtype), X.shape[1] if type(X) is np.ndarray else 0
    centre = padded_centre(np.zeros(width) if centre is None else centre, out.dtype)
    if not width and X.size > 4 * X.shape[1] and len(start) > 4:  # a row of weights then spans the fewest cache lines
        given, weights = weights, aligned_empty((len(weights), count_blocks(len(start), 8) * 8), out.dtype)
        weights[:, : len(start)] = given
    rooms = scratch((min(BLOCK, len(out)), line_width(width, out.itemsize)), out.dtype)
    nanoseconds = len(out) * row_nanoseconds(X) * (2 + len(start) / 6)
    _project(count_blocks(len(out), BLOCK), nanoseconds, as_design(X), centre, weights, start, rooms, out)
    return out


@inlined
def _finish(scores: np.ndarray, kind: int) -> None:
    if kind == SOFTMAX:
        lower_to_zero(scores)
        normalise_powers(scores, simd.stack_array(scores.dtype, None, BLOCK))
    else:
        activate(scores.reshape(scores.size), kind)


@parallel
def _activate_rows(team: np.ndarray, scores: np.ndarray, kind: int) -> None:
    join(team)
    for block in claim(team):
        _finish(scores[block * BLOCK : (block + 1) * BLOCK], kind)


def activated(scores: np.ndarray, kind: int) -> np.ndarray:
    """The same contiguous matrix, after one of ACTIVATIONS."""
    _activate_rows(count_blocks(len(scores), BLOCK), 1.5 * scores.size, scores, kind)
    return scores


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Of each class, from its score, which is spoilt. One column is the log-odds of the second of two classes."""
    if scores.shape[1] > 1:
        return activated(scores, SOFTMAX)
    both = np.empty((len(scores), 2), scores.dtype)
    np.negative(scores, out=both[:, :1])
    both[:, 1:] = scores
    return activated(both, LOGISTIC)


@parallel
def _fill_best(team: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for i in range(block * BLOCK, min((block + 1) * BLOCK, len(out))):
            line = scores[np.uintp(i)]
            best, highest = np.int64((len(line) == 1) & (line[0] > 0)), line[0]
            for k in range(1, len(line)):
                best, highest = best + (k - best) * (line[k] > highest), simd.maximum(highest, line[k])
            out[np.uintp(i)] = best


def best_columns(scores: np.ndarray) -> np.ndarray:
    """Each row's most probable class, for scores as `probabilities` takes them; the first in a tie."""
    if len(scores) < TILED_ROWS and scores.shape[1] > 1:
        return scores.argmax(axis=1)
    out = np.empty(len(scores), np.int64)
    _fill_best(count_blocks(len(out), BLOCK), len(out) + 0.5 * scores.size, scores, out)
    return out


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """The logarithms of `probabilities`, also where those underflow."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    best = scores.argmax(axis=1)[:, None]
    scores -= np.take_along_axis(scores, best, 1)
    others = np.exp(scores)
    np.put_along_axis(others, best, 0, 1)
    scores -= np.log1p(np.einsum("ij->i", others))[:, None]
    return scores


@parallel
def _fill_layer(
    team: np.ndarray, X: np.ndarray, weights: np.ndarray, start: np.ndarray, kind: int, out: np.ndarray
) -> None:
    join(team)
    for block in claim(team):
        some = out[block * BLOCK : (block + 1) * BLOCK]
        multiply(X[block * BLOCK :], weights, start, some, None)
        _finish(some, kind)


def layer(X: Rows, weights: np.ndarray, start: np.ndarray, kind: int) -> np.ndarray:
    """The activations of `X @ weights + start`, in the dtype of the last two."""
    if type(X) is not np.ndarray or X.dtype != start.dtype:
        return activated(project(X, None, weights, start), kind)
    out = np.empty((len(X), len(start)), start.dtype)
    _fill_layer(count_blocks(len(X), BLOCK), len(X) * (0.02 * weights.size + 20), X, weights, start, kind, out)
    return out
