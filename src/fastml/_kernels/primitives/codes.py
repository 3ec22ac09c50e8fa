"""Rows rounded to int16: a copy on which the tile does twice the steps, with a known error for each row.

A row is centred, scaled, pulled in to length RADIUS if it is longer, and rounded. Pulling in never lengthens a
distance, so for any two rows  `scale * |x - y| >= |code(x) - code(y)| - error(x) - error(y)`.
RADIUS keeps every product of two rows within int32.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.embedding import central_values
from fastml._kernels.primitives.panels import pack_panels, padded
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import aligned_empty

RADIUS = 32_000.0
PULLED_IN_SQUARE = int((0.98 * RADIUS) ** 2)  # a longer code may have been pulled in, and gives no upper bound
LANES = 16
ROWS_PER_BLOCK = 128
SAMPLE = 256
MOST_FEATURES = 2**18  # rounding more of them could take a code out of range


class Grid(NamedTuple):
    centre: np.ndarray
    scale: float
    columns: np.ndarray = np.empty(0, np.int32)  # those that `centre` and the codes have; empty for all


class Codes(NamedTuple):
    words: np.ndarray  # int32 (n, ceil(n_features / 2)), two codes to a word
    squares: np.ndarray  # int32: each code's squared length; zeros follow up to a whole panel
    errors: np.ndarray  # float32, likewise


def centred_sample(X: np.ndarray, centre: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return X[:: len(X) // SAMPLE + 1] - centre


def fit_grid(X: np.ndarray) -> Grid | None:
    """A grid on which all but the outliers of X fit, or None if its spread is zero or extreme."""
    if X.shape[1] > MOST_FEATURES:
        return None
    centre = central_values(X)
    with np.errstate(over="ignore"):
        sample = centred_sample(X, centre)
        squares = np.sort(np.einsum("ij,ij->i", sample, sample))
    reach = 1.15 * math.sqrt(min(float(squares[-1]), 16 * float(squares[len(squares) * 95 // 100])))
    return Grid(centre, float(X.dtype.type(RADIUS / reach))) if 1e-15 < reach < 1e15 else None


@inlined
def _encode_row(x: np.ndarray, grid: Grid, scale: float, halves: np.ndarray) -> tuple[float, int, float]:
    """Write the code at the start of `halves`, and zeros for some way after it.

    Return the scaled row's squared length, and if that fits, the code's square and its error's.
    """
    lengths = rests = simd.splat(0, np.float32, LANES)
    squares, centre = simd.splat(0, np.int32, LANES), grid.centre
    for f in range(0, len(centre), LANES):
        if len(grid.columns):
            chosen = simd.gather(x, simd.load_rest(grid.columns, f, LANES)) - simd.load_rest(centre, f, LANES)
            centred = simd.select(simd.first_lanes(len(centre) - f, LANES), chosen, 0)
        elif f + LANES <= len(centre):
            centred = simd.load(x, f, LANES) - simd.load(centre, f, LANES)
        else:
            centred = simd.load_rest(x, f, LANES) - simd.load_rest(centre, f, LANES)
        values = simd.convert(centred * scale, np.float32)
        rounded = simd.round_even(simd.minimum(simd.maximum(values, -32767), 32767))
        integers, rest = simd.convert(rounded, np.int32), values - rounded
        lengths, rests, squares = lengths + values * values, rests + rest * rest, squares + integers * integers
        if f + LANES <= len(halves):
            simd.store(halves, f, simd.convert(integers, np.int16))
        else:
            simd.store_rest(halves, f, simd.convert(integers, np.int16))
    return simd.lane_sum(lengths), simd.lane_sum(squares), simd.lane_sum(rests)


@parallel
def _encode_rows(team: np.ndarray, X: np.ndarray, grid: Grid, halves: np.ndarray, codes: Codes) -> None:
    """Fill the codes. `halves` is `codes.words` seen as flat int16."""
    join(team)
    width, slack = 2 * codes.words.shape[1], 0.03 + RADIUS * X.shape[1] * 2.0**-27  # for float32 arithmetic
    for block in claim(team):
        stop = min((block + 1) * ROWS_PER_BLOCK, len(X))
        for i in range(block * ROWS_PER_BLOCK, stop):
            scale, pulled_in = grid.scale, False
            while True:
                length, square, error = _encode_row(X[np.uintp(i)], grid, scale, halves[i * width : stop * width])
                if length <= RADIUS**2 or pulled_in:
                    break
                scale, pulled_in = scale * RADIUS / math.sqrt(length), True
            if pulled_in and not (RADIUS - 1) ** 2 < length < (RADIUS + 1) ** 2:  # too far out to measure
                square, error = int(RADIUS**2), np.inf
            codes.squares[i], codes.errors[i] = square, math.sqrt(error) + slack


def encode(X: np.ndarray, grid: Grid, to_pack: bool = False) -> Codes:
    """With `to_pack`, the words are fit to become panels in place."""
    n, length, n_words = len(X), padded(len(X)), (len(grid.centre) + 1) // 2
    words = (aligned_empty if n > 1 else np.empty)((length if to_pack else n, n_words), np.int32)
    words[n:] = 0
    codes = Codes(words, np.zeros(length, np.int32), np.zeros(length, np.float32))
    _encode_rows(count_blocks(n, ROWS_PER_BLOCK), 0.4 * X.size + 8 * n, X, grid, words.ravel().view(np.int16), codes)
    return codes


@dataclass
class CodedRows:
    grid: Grid
    codes: Codes

    @cached_property
    def panels(self) -> np.ndarray:
        return pack_panels(self.codes.words)
