"""Vector operations whose places depend on the data. Each works out all its addresses before it stores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from fastml._kernels.primitives import simd
from fastml._kernels.primitives import vector_ir as v
from fastml._kernels.primitives.vector_ir import INT32, INT64, Vector
from fastml._runtime.compile import CPU_FEATURES, inlined

LANES, WIDE = 8, 16
HAS_MASKS = v.VECTOR_BYTES == 64 and "avx512bw" in CPU_FEATURES  # so that masked stores are fast too
# For each mask of lanes: those in it, then the others.
_CHOSEN_FIRST = (~np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1).argsort(axis=1, kind="stable").astype(np.int8)


def _lanes(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[tuple[Any, Any, Any]]:
    """For `table, positions, values`: each lane's number, address and value. A scalar value serves for all."""
    table, positions, values = signature.args
    numbers = list(map(INT32, range(positions.lanes)))
    places = [builder.zext(builder.extract_element(args[1], lane), INT64) for lane in numbers]
    for lane, place in zip(numbers, places, strict=True):
        if isinstance(values, Vector):
            value = context.cast(builder, builder.extract_element(args[2], lane), values.dtype, table.dtype)
        else:
            value = context.cast(builder, args[2], values, table.dtype)
        yield lane, v.array_pointer(context, builder, table, args[0], [place]), value


@intrinsic
def scatter(_: Any, table: Any, positions: Any, values: Any) -> Any:
    """`table[position] = value` for each lane in turn."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for _, pointer, value in _lanes(context, builder, signature, args):
            builder.store(value, pointer)

    return types.none(table, positions, values), emit


@intrinsic
def scatter_add(_: Any, table: Any, positions: Any, amounts: Any) -> Any:
    """`table[position] += amount` for each lane in turn; return what each lane found there."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = context.get_value_type(signature.return_type)(None)
        for lane, pointer, amount in _lanes(context, builder, signature, args):
            before = builder.load(pointer)
            builder.store(v.add(builder, before, amount), pointer)
            found = builder.insert_element(found, before, lane)
        return found

    return Vector(table.dtype, positions.lanes)(table, positions, amounts), emit


@intrinsic
def _permute(_: Any, vector: Any, sources: Any) -> Any:
    """For each lane, the lane of the vector that `sources` names."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "avx2" in CPU_FEATURES and vector == sources == Vector(types.int32, 8):
            return v.call_llvm(builder, "x86.avx2.permd", args[0].type, *args)
        result = args[0].type(None)
        for lane in map(INT32, range(vector.lanes)):
            value = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(vector, sources), emit


@inlined
def compress(vector: simd.Vec, mask: int) -> simd.Vec:
    """Of LANES lanes, move those whose bits are in the mask to the front, in order."""
    return _permute(vector, simd.convert(simd.load(_CHOSEN_FIRST, (mask, 0), LANES), np.int32))


@intrinsic
def _compress_wide(_: Any, vector: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not HAS_MASKS:
            return args[0]
        return v.call_llvm(builder, "x86.avx512.mask.compress.v16i32", args[0].type, args[0], args[0], args[1])

    return vector(vector, mask), emit


@inlined
def put_chosen(out: np.ndarray, at: int, vector: simd.Vec, mask: int, stays_inside: bool) -> None:
    """Of WIDE int32 lanes, write those in the mask from `out[at]` on, and up to WIDE values in all.

    `stays_inside` keeps it from writing past the end of `out`, and needs HAS_MASKS.
    """
    if not HAS_MASKS:
        low, high = simd.halves(vector)
        simd.store(out, at, compress(low, mask & 2**LANES - 1))
        simd.store(out, at + simd.count_bits(mask & 2**LANES - 1), compress(high, mask >> LANES))
    elif stays_inside:
        simd.store_rest(out, at, _compress_wide(vector, simd.lanes_of(mask, WIDE)))
    else:
        simd.store(out, at, _compress_wide(vector, simd.lanes_of(mask, WIDE)))
