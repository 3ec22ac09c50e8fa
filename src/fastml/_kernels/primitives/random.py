"""Random numbers from a counter, so that each work item has its own stream whichever thread takes it."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import signed
from fastml._runtime.compile import inlined

_STEP, _FIRST, _SECOND = (np.uint64(x) for x in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@inlined
def substream(stream: int, number: int) -> int:
    """The value at this place of a SplitMix64 stream; it can seed another."""
    z = np.uint64(stream) + np.uint64(number + 1) * _STEP
    z = (z ^ z >> np.uint64(30)) * _FIRST
    z = (z ^ z >> np.uint64(27)) * _SECOND
    return signed(z ^ z >> np.uint64(31))


@inlined
def uniform(stream: int, number: int) -> float:
    """That value as a number in [0, 1)."""
    return (substream(stream, number) & (2**53 - 1)) * 2.0**-53


@inlined
def below(stream: int, number: int, n: int) -> int:
    """That value as an integer from 0 to below n, which is less than 2**31."""
    return (substream(stream, number) & 0xFFFFFFFF) * n >> 32


@inlined
def weighted_choice(stream: int, number: int, running: np.ndarray) -> int:
    """That value as an index, drawn by the weights whose running sums are given."""
    wanted, low, n = uniform(stream, number) * running[len(running) - 1], 0, len(running)
    while n > 1:
        low, n = low + n // 2 * (running[np.uintp(low + n // 2 - 1)] <= wanted), n - n // 2
    return low


@inlined
def random_lanes(stream: int, first: int) -> simd.Vec:
    """32 bits for each of 16 places from `first`, by MurmurHash3's finaliser. They are not those of `substream`."""
    z = (simd.lane_numbers(16) + first) * 0x9E3779B1 + stream
    z = (z ^ z >> 16) * 0x85EBCA6B + (stream >> 32)
    z = (z ^ z >> 13) * 0xC2B2AE35
    return z ^ z >> 16


@inlined
def shuffle(items: np.ndarray, stream: int) -> None:
    """Fewer than 2**31 items, in place."""
    for turn in range(len(items) - 1):
        other = np.uintp(turn + below(stream, turn, len(items) - turn))
        items[turn], items[other] = items[other], items[turn]
