"""The largest size in an array, which also tells whether all of it is finite."""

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
