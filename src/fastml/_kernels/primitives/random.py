"""Random numbers from a counter, so that each work item has its own stream whichever thread takes it."""

import numpy as np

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
def shuffle(items: np.ndarray, stream: int) -> None:
    """Fewer than 2**31 items, in place."""
    for turn in range(len(items) - 1):
        other = np.uintp(turn + ((substream(stream, turn) & 0xFFFFFFFF) * (len(items) - turn) >> 32))
        items[turn], items[other] = items[other], items[turn]
