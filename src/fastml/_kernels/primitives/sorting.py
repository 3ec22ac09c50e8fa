"""Sorting short lists of (key, tag) pairs, with almost no branch that depends on the data."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._runtime.compile import inlined, outlined

RUN = 256
LANES = 16


@inlined
def comes_after(key: float, tag: float, other_key: float, other_tag: float) -> bool:
    return (key > other_key) | ((key == other_key) & (tag > other_tag))


@inlined
def _sort_run(keys: np.ndarray, tags: np.ndarray, out_keys: np.ndarray, out_tags: np.ndarray) -> None:
    """Place each pair by counting the keys below it, on their leading bits; then mend what those leave undecided."""
    n = len(keys)
    rough, ranks = simd.stack_array(np.int32, None, RUN), simd.stack_array(np.int32, None, RUN)
    for at in range(0, n, LANES):
        leading = simd.reinterpret(simd.convert(simd.load_rest(keys, at, LANES), np.float32), np.int32) & -RUN
        simd.store(rough, at, leading | (simd.lane_numbers(LANES) + at))
    for at in range(0, n, LANES):
        some, below = simd.load(rough, at, LANES), simd.splat(0, np.int32, LANES)
        for other in range(n):
            below = simd.select(some > rough[other], below + 1, below)
        simd.store(ranks, at, below)
    for at in range(n):
        out_keys[np.uint32(ranks[at])], out_tags[np.uint32(ranks[at])] = keys[at], tags[at]
    for at in range(n - 1):
        if out_keys[at] >= out_keys[at + 1]:
            key, tag, place = out_keys[at + 1], out_tags[at + 1], at + 1
            while place > 0 and comes_after(out_keys[place - 1], out_tags[place - 1], key, tag):
                out_keys[place], out_tags[place] = out_keys[place - 1], out_tags[place - 1]
                place -= 1
            out_keys[place], out_tags[place] = key, tag


@outlined
def sort_pairs(keys: np.ndarray, tags: np.ndarray, out_keys: np.ndarray, out_tags: np.ndarray) -> None:
    """Write the pairs to `out_*` in order of (key, tag), and spoil the input. Keys are not negative."""
    n = len(keys)
    for start in range(0, n, RUN):
        _sort_run(keys[start : start + RUN], tags[start : start + RUN], out_keys[start:], out_tags[start:])
    width = RUN
    while width < n:
        for at in range(n):
            keys[at], tags[at] = out_keys[at], out_tags[at]
        for start in range(0, n - width, 2 * width):
            left, middle, stop = start, start + width, min(start + 2 * width, n)
            right = middle
            while left < middle:  # what then remains on the right is already in place
                i, j = np.uintp(left), np.uintp(min(right, stop - 1))
                from_right = (right < stop) & comes_after(keys[i], tags[i], keys[j], tags[j])
                source, place = (j if from_right else i), np.uintp(left + right - middle)
                out_keys[place], out_tags[place] = keys[source], tags[source]
                left, right = left + 1 - from_right, right + from_right
        width *= 2
