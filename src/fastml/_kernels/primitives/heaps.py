"""Skew heaps over numbered items: many heaps in one array, and any two merge in amortised logarithmic time."""

import numpy as np

from fastml._kernels.primitives.simd import signed
from fastml._kernels.primitives.sorting import comes_after
from fastml._runtime.compile import inlined, outlined

EMPTY = -1


@outlined
def merge_heaps(keys: np.ndarray, tags: np.ndarray, links: np.ndarray, first: int, second: int) -> int:
    """Merge two heaps, each named by its top: the item of greatest (key, tag). `links` holds each item's children."""
    top = parent = EMPTY
    while first != EMPTY or second != EMPTY:
        if first == EMPTY or (second != EMPTY and comes_after(keys[second], tags[second], keys[first], tags[first])):
            first, second = second, first
        if parent == EMPTY:
            top = first
        else:
            links[parent, 0] = first
        if second == EMPTY:
            break
        parent, first = first, links[first, 1]
        links[parent, 1] = links[parent, 0]
    return top


@inlined
def push(keys: np.ndarray, tags: np.ndarray, links: np.ndarray, top: int, item: int) -> int:
    """Return the new top."""
    links[item, 0] = links[item, 1] = EMPTY
    return merge_heaps(keys, tags, links, signed(top), signed(item))


@inlined
def pop(keys: np.ndarray, tags: np.ndarray, links: np.ndarray, top: int) -> int:
    """Return the new top."""
    return merge_heaps(keys, tags, links, signed(links[top, 0]), signed(links[top, 1]))
