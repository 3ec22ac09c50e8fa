"""Transposing a matrix, in parallel and in vectors."""

import numpy as np

from fastml._kernels.primitives.tile import SQUARE, transpose_square
from fastml._runtime.launch import claim, count_blocks, join, parallel

BLOCK_VALUES = 4096
SHORT_SIDE = 32


@parallel
def _transpose(team: np.ndarray, source: np.ndarray, height: int, width: int, out: np.ndarray) -> None:
    join(team)
    across = -(-source.shape[1] // width)
    for block in claim(team):
        top, left = block // across * height, block % across * width
        bottom, right = min(top + height, len(source)), min(left + width, source.shape[1])
        if bottom - top >= SQUARE and right - left >= SQUARE:
            for column in range(left, right, SQUARE):
                for row in range(top, bottom, SQUARE):
                    i, j = min(row, bottom - SQUARE), min(column, right - SQUARE)  # the last squares overlap
                    transpose_square(source, None, i, j, out, j, i)
        elif height > width:
            for column in range(left, right):
                for row in range(top, bottom):
                    out[np.uintp(column), np.uintp(row)] = source[np.uintp(row), np.uintp(column)]
        else:
            for row in range(top, bottom):
                for column in range(left, right):
                    out[np.uintp(column), np.uintp(row)] = source[np.uintp(row), np.uintp(column)]


def transpose(source: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write `source.T` into the top left of `out`, and return `out`. Both are C-contiguous."""
    n_rows, n_columns = source.shape
    short = min(n_rows, n_columns, SHORT_SIDE)
    long = BLOCK_VALUES // short // SQUARE * SQUARE
    height, width = (long, short) if n_rows > n_columns else (short, long)
    n_blocks = count_blocks(n_rows, height) * count_blocks(n_columns, width)
    _transpose(n_blocks, 0.15 * source.nbytes, source, height, width, out)
    return out
