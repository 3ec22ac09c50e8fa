"""Rows rounded to int16: a copy on which the tile does twice the steps, with a known error for each row.

A row is centred, scaled, pulled in to length RADIUS if it is longer, and rounded. Pulling in never lengthens a
distance, so for any two rows  `scale * |x - y| >= |code(x) - code(y)| - error(x) - error(y)`.
RADIUS keeps every product of two rows within int32.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.embedding import central_values
from fastml._kernels.primitives.panels import padded
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel

RADIUS = 32_000.0
PULLED_IN_SQUARE = int((0.98 * RADIUS) ** 2)  # a longer code may have been pulled in, and gives no upper bound
LANES = 16
ROWS_PER_BLOCK = 128
SAMPLE = 256
MOST_FEATURES = 2**18  # rounding more of them could take a code out of range


class Grid(NamedTuple):
    centre: np.ndarray
    scale: float


class Codes(NamedTuple):
    words: np.ndarray  # int32 (n, ceil(n_features / 2)), two codes to a word
    squares: np.ndarray  # int32: each code's squared length; zeros follow up to a whole panel
    errors: np.ndarray  # float32, likewise


def fit_grid(X: np.ndarray) -> Grid | None:
    """A grid on which all but the outliers of X fit, or None if its spread is zero or extreme."""
    if X.shape[1] > MOST_FEATURES:
        return None
    centre = central_values(X)
    with np.errstate(over="ignore"):
        sample = X[:: len(X) // SAMPLE + 1] - centre
        squares = np.sort(np.einsum("ij,ij->i", sample, sample))
    reach = 1.15 * math.sqrt(min(float(squares[-1]), 16 * float(squares[len(squares) * 95 // 100])))
    return Grid(centre, float(X.dtype.type(RADIUS / reach))) if 1e-15 < reach < 1e15 else None


@inlined
def _encode_row(x: np.ndarray, centre: np.ndarray, scale: float, code: np.ndarray) -> tuple[float, int, float]:
    """Overwrite `code`, int16. Return the scaled row's length, and if that fits, the code's square and error."""
    lengths = rests = simd.splat(0, np.float32, LANES)
    squares = simd.splat(0, np.int32, LANES)
    for f in range(0, len(x), LANES):
        whole = f + LANES <= len(x)
        if whole:
            centred = simd.load(x, f, LANES) - simd.load(centre, f, LANES)
        else:
            centred = simd.load_rest(x, f, LANES) - simd.load_rest(centre, f, LANES)
        values = simd.convert(centred * scale, np.float32)
        rounded = simd.round_even(simd.minimum(simd.maximum(values, -32767), 32767))
        integers, rest = simd.convert(rounded, np.int32), values - rounded
        lengths, rests, squares = lengths + values * values, rests + rest * rest, squares + integers * integers
        if whole:
            simd.store(code, f, simd.convert(integers, np.int16))
        else:
            simd.store_rest(code, f, simd.convert(integers, np.int16))
    slack = 0.03 + RADIUS * len(x) * 2.0**-27  # the float32 arithmetic above
    return math.sqrt(simd.lane_sum(lengths)), simd.lane_sum(squares), math.sqrt(simd.lane_sum(rests)) + slack


@inlined
def encode_block(X: np.ndarray, grid: Grid, start: int, stop: int, halves: np.ndarray, codes: Codes) -> None:
    """Fill the codes of these rows. `halves` is `codes.words` seen as int16."""
    for i in range(start, stop):
        scale = grid.scale
        for _ in range(2):
            length, square, error = _encode_row(X[i], grid.centre, scale, halves[i])
            if length <= RADIUS or length == np.inf:
                break
            scale *= RADIUS / length
        if not length < RADIUS + 1:  # too far out to measure: it passes every filter
            square, error = int(RADIUS**2), np.inf
            for f in range(halves.shape[1]):
                halves[i, f] = 0
        codes.squares[i], codes.errors[i] = square, error


@parallel
def _encode_rows(team: np.ndarray, X: np.ndarray, grid: Grid, halves: np.ndarray, codes: Codes) -> None:
    join(team)
    for block in claim(team):
        encode_block(X, grid, block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(X)), halves, codes)


def encode(X: np.ndarray, grid: Grid) -> Codes:
    n = len(X)
    words = np.empty((n, (X.shape[1] + 1) // 2), np.int32)
    codes = Codes(words, np.zeros(padded(n), np.int32), np.zeros(padded(n), np.float32))
    _encode_rows(count_blocks(n, ROWS_PER_BLOCK), 0.4 * X.size + 8 * n, X, grid, words.view(np.int16), codes)
    return codes
