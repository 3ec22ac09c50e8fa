"""Disjoint sets that threads can share. `parents` is int32, and the root of a set is its lowest member."""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from fastml._kernels.primitives import vector_ir as v
from fastml._kernels.primitives.simd import signed
from fastml._runtime.compile import inlined, kernel


@intrinsic
def _adopt(_: Any, parents: Any, root: Any, parent: Any) -> Any:
    """Give the root a parent, unless another thread just has."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, (old, new) = v.array_pointer(context, builder, parents, args[0], [args[1]]), args[1:]
        result = builder.cmpxchg(
            pointer, builder.trunc(old, v.INT32), builder.trunc(new, v.INT32), "acq_rel", "acquire"
        )
        return builder.extract_value(result, 1)

    return types.boolean(parents, types.int64, types.int64), emit


@inlined
def find(parents: np.ndarray, member: int) -> int:
    at = np.uint32(member)
    while True:
        parent = np.uint32(parents[at])
        above = np.uint32(parents[parent])
        if above == parent:
            return signed(parent)
        parents[at], at = above, above


@inlined
def unite(parents: np.ndarray, first: int, second: int) -> bool:
    """Return whether they were apart."""
    low, high = signed(first), signed(second)
    while True:
        one, other = find(parents, low), find(parents, high)
        low, high = min(one, other), max(one, other)
        if low == high or _adopt(parents, high, low):
            return low != high


@kernel
def flatten(parents: np.ndarray) -> None:
    """Make each member's parent its root."""
    for member in range(len(parents)):
        parents[member] = parents[np.uint32(parents[member])]


@kernel
def _unite_all(parents: np.ndarray, pairs: np.ndarray) -> None:
    for at in range(len(pairs)):
        unite(parents, pairs[at, 0], pairs[at, 1])


def roots_after(parents: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Unite these (n, 2) pairs, and return `parents`, flattened."""
    _unite_all(parents, np.ascontiguousarray(pairs, np.int32))
    flatten(parents)
    return parents
