"""Products among the lines of an array, with the samples in the lanes: the Gram matrix of a block of rows."""

from itertools import product
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastml._kernels.primitives import simd
from fastml._kernels.primitives import vector_ir as v
from fastml._kernels.primitives.vector_ir import INT64, VECTOR_BYTES
from fastml._runtime.compile import inlined

SIDE = 4 if VECTOR_BYTES == 64 else 3  # its square fills most of the registers
LANES, N_PRODUCTS = VECTOR_BYTES // 8, SIDE * SIDE


@intrinsic
def _square_of_products(_: Any, lines: Any, top: Any, left: Any, n: Any, out: Any) -> Any:
    """For SIDE lines from `top` and from `left`, over their first n values: each pair's sums, as a row of `out`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        firsts = [
            [
                v.array_pointer(context, builder, lines, args[0], [builder.add(start, INT64(at)), INT64(0)], args[3])
                for at in range(SIDE)
            ]
            for start in args[1:3]
        ]
        zero = context.get_value_type(v.Vector(types.float64, LANES))(None)
        totals = [cgutils.alloca_once_value(builder, zero) for _ in range(N_PRODUCTS)]
        with cgutils.for_range_slice(builder, INT64(0), args[3], INT64(LANES)) as (at, _):
            xs, ys = ([v.load_lanes(builder, builder.gep(line, [at]), LANES) for line in side] for side in firsts)
            for total, (x, y) in zip(totals, product(xs, ys), strict=True):
                builder.store(v.call_lanewise(builder, "fmuladd", x, y, builder.load(total)), total)
        for row, total in enumerate(totals):
            v.store_lanes(
                builder,
                v.array_pointer(context, builder, out, args[4], [INT64(row), INT64(0)], LANES),
                builder.load(total),
            )

    return types.none(lines, types.int64, types.int64, types.int64, out), emit


@inlined
def add_products(lines: np.ndarray, n: int, out: np.ndarray) -> None:
    """Add the products of the lines' first n values to the lower triangle of `out`, and spoil its upper one.

    Both are float64. n is whole vectors, and the lines, as many as `out` has rows and columns, are whole SIDEs.
    """
    sums = simd.stack_array(np.float64, N_PRODUCTS, LANES)
    for top in range(0, len(out), SIDE):
        for left in range(0, top + 1, SIDE):
            _square_of_products(lines, top, left, n, sums)
            for at in range(N_PRODUCTS):
                out[np.uintp(top + at // SIDE), np.uintp(left + at % SIDE)] += simd.lane_sum(
                    simd.load(sums, (at, 0), LANES)
                )
