"""The largest size in an array, which also tells whether all of it is finite; and the range of integers."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel

LANES = 16
BLOCK = 2**15


@inlined
def _largest(values: np.ndarray) -> float:
    largest = poison = simd.splat(0, values.dtype, LANES)
    for at in range(0, len(values), LANES):
        some = simd.load(values, at, LANES) if at + LANES <= len(values) else simd.load_rest(values, at, LANES)
        largest, poison = simd.maximum(largest, simd.absolute(some)), poison + some * 0
    return simd.lane_max(largest) + simd.lane_sum(poison)


@kernel
def _largest_of_few(values: np.ndarray) -> float:
    return _largest(values)


@parallel
def _largest_of_blocks(team: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        out[block] = _largest(values[block * BLOCK : (block + 1) * BLOCK])


def largest_size(values: np.ndarray) -> float:
    """The largest absolute value in a flat, contiguous float array; NaN if any is NaN or infinite."""
    if len(values) <= 8 * BLOCK:
        return _largest_of_few(values)
    out = np.empty(count_blocks(len(values), BLOCK))
    _largest_of_blocks(len(out), 0.04 * values.nbytes, values, out)
    return float(out.max())


@parallel
def _ranges_of_blocks(team: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        some = values[block * BLOCK : (block + 1) * BLOCK]
        low = high = some[0]
        for at in range(len(some)):
            low, high = min(low, some[at]), max(high, some[at])
        out[0, block], out[1, block] = low, high


def integer_range(values: np.ndarray) -> tuple[int, int]:
    """The least and the greatest of some integers or booleans."""
    if values.dtype != np.int64 or not values.flags.carray:
        return int(values.min()), int(values.max())
    out = np.empty((2, count_blocks(values.size, BLOCK)), np.int64)
    _ranges_of_blocks(out.shape[1], 0.3 * values.size, values.ravel(), out)
    lows, highs = out.tolist()
    return min(lows), max(highs)
