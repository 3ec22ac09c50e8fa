"""The register tile: ROWS rows against a panel of WIDTH points, for every metric, dtype and vector width.

A panel holds its points transposed, `panel[feature, point]`, so that the points lie in the lanes. What is added up
for each feature is the `step` of the first argument's class, a metric or `Products`.
An int32 feature is two int16 codes (see `codes`), and always takes their product.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastml._kernels.primitives import vector_ir as v
from fastml._kernels.primitives.vector_ir import INT32, INT64, VECTOR_BYTES, Vector
from fastml._runtime.compile import CPU_FEATURES, CPU_NAME
from fastml._runtime.memory import CACHE_LINE

ROWS = 6
VECTORS = 4 if VECTOR_BYTES == 64 else 2  # with ROWS, this fills the register file
WIDTH = VECTORS * VECTOR_BYTES // 4
# AMD's adders work beside its multipliers, so there a squared difference costs little more than a product.
FREE_SUBTRACTION = CPU_NAME.startswith("znver")
PREFETCH_FEATURES = 16
ALL_LANES = -1 if WIDTH == 64 else 2**WIDTH - 1  # the bits of a full mask


class Products(NamedTuple("Products", [])):
    """In place of a metric: the tile adds up plain products."""

    step = "product"


def relative_error(rows: np.ndarray) -> float:
    """A bound on how far the tile's sum of differences on such rows is from the exact distance's, underflow apart."""
    return (rows.shape[1] + 8) * 2.0 ** (-23 if rows.itemsize == 4 else -51)


def _add_code_products(builder: Any, total: Any, x: Any, y: Any) -> Any:
    lanes, bits = total.type.count, 8 * VECTOR_BYTES
    if "avx512vnni" in CPU_FEATURES or ("avxvnni" in CPU_FEATURES and bits == 256):
        # The saturating form, because LLVM splits the other one in two. Codes are too short to saturate.
        return v.call_llvm(builder, f"x86.avx512.vpdpwssds.{bits}", total.type, total, x, y)
    x, y = (builder.bitcast(words, ir.VectorType(ir.IntType(16), 2 * lanes)) for words in (x, y))
    if "sse2" in CPU_FEATURES:
        name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[bits]
        return builder.add(total, v.call_llvm(builder, f"x86.{name}", total.type, x, y))
    products = builder.mul(*(builder.sext(codes, ir.VectorType(INT32, 2 * lanes)) for codes in (x, y)))
    even, odd = (v.shuffle(builder, products, products, range(start, 2 * lanes, 2)) for start in (0, 1))
    return builder.add(total, builder.add(even, odd))


def _emit_step(builder: Any, step: str, total: Any, x: Any, y: Any, fused: bool) -> Any:
    if not v.is_float(total):
        return _add_code_products(builder, total, x, y)
    if step == "unequal":
        one = builder.uitofp(builder.fcmp_ordered("!=", x, y), total.type)
        return builder.fadd(total, one)
    if step != "product":
        x = y = builder.fsub(x, y)
    if step in ("product", "square"):
        return v.call_lanewise(builder, "fmuladd", x, y, total) if fused else builder.fadd(total, builder.fmul(x, y))
    size = v.call_lanewise(builder, "fabs", x)
    if step == "largest":
        return v.greater(builder, total, size)
    if fused and "fma" in CPU_FEATURES:  # adding by way of a hidden factor 1 uses the multipliers, idle on AMD
        one = v.call_lanewise(builder, "arithmetic.fence", total.type([1.0] * total.type.count))
        return v.call_lanewise(builder, "fmuladd", size, one, total)
    return builder.fadd(total, size)


@intrinsic
def accumulate(_: Any, metric: Any, total: Any, x: Any, y: Any) -> Any:
    """One step of the metric on scalars, or on vectors, of one type; never fused, so alike on every CPU."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_step(builder, metric.instance_class.step, args[1], args[2], args[3], fused=False)

    return total(metric, total, total, total), emit


@intrinsic
def takes_largest(_: Any, metric: Any) -> Any:
    """Whether the metric's partial totals combine by their maximum, not their sum."""
    largest = metric.instance_class.step == "largest"
    return types.boolean(metric), lambda context, *_: context.get_constant(types.boolean, largest)


def _row_pointers(context: Any, builder: Any, kinds: Any, args: Any, n: int) -> list[Any]:
    """For `rows, ids, first`: where n rows start. They are `ids[first:]`, or rows `first:` if `ids` is None.

    The last row stands in for those past the end.
    """
    (rows_type, ids_type), (rows, ids, first) = kinds[:2], args
    listed = ids_type != types.none
    source = context.make_array(ids_type if listed else rows_type)(context, builder, ids if listed else rows)
    last = builder.sub(builder.extract_value(source.shape, 0), INT64(1))
    pointers = []
    for offset in range(n):
        row = v.lesser(builder, builder.add(first, INT64(offset)), last)
        if listed:
            stored = builder.load(v.array_pointer(context, builder, ids_type, ids, [row]))
            row = context.cast(builder, stored, ids_type.dtype, types.int64)
        pointers.append(v.array_pointer(context, builder, rows_type, rows, [row, INT64(0)]))
    return pointers


@contextmanager
def _features(builder: Any, count: Any) -> Iterator[Any]:
    v.call_llvm(builder, "assume", ir.VoidType(), builder.icmp_signed(">", count, INT64(0)))
    with cgutils.for_range(builder, count) as loop:
        yield loop.index


def _make_tile(n_rows: int) -> Any:
    """Build `tile(metric, rows, ids, first, panel, out, starts=None)`.

    It sets `out[r, point]`, for r below `n_rows`, to the total of the steps between row r and the panel's point.
    Row r is `rows[ids[first + r]]`, or `rows[first + r]` if `ids` is None; past the end the last one repeats.
    `rows`, `panel` and `out` have one dtype, in which the features are added in order.
    Each point's total begins at its lane of the vector `starts`, or at zero.
    """

    @intrinsic
    def tile(_: Any, metric: Any, rows: Any, ids: Any, first: Any, panel: Any, out: Any, starts: Any = None) -> Any:
        lanes, given = 8 * VECTOR_BYTES // panel.dtype.bitwidth, isinstance(starts, Vector)
        halved = panel.dtype.bitwidth == 64  # then each pass skips half of the panel, which needs a prefetch
        step = metric.instance_class.step

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def at(kind: Any, array: Any, row: Any, column: int) -> Any:
                return v.array_pointer(context, builder, kind, array, [row, INT64(column)], lanes)

            pointers = _row_pointers(context, builder, signature.args[1:], args[1:4], n_rows)
            points = context.make_array(panel)(context, builder, args[4])
            zero = context.get_value_type(Vector(panel.dtype, lanes))(None)
            height = (
                n_rows if step in ("product", "square") else min(n_rows, ROWS // 2)
            )  # the other steps need spare registers
            for top, left in product(range(0, n_rows, height), range(0, WIDTH, VECTORS * lanes)):
                columns = range(left, left + VECTORS * lanes, lanes)
                begins = [v.shuffle(builder, args[6], args[6], range(c, c + lanes)) if given else zero for c in columns]
                totals = {
                    r: [cgutils.alloca_once_value(builder, begin) for begin in begins] for r in range(top, top + height)
                }
                with _features(builder, builder.extract_value(points.shape, 0)) as feature:
                    line = builder.gep(points.data, [builder.mul(feature, INT64(WIDTH))])
                    for column in columns[:: CACHE_LINE // VECTOR_BYTES] if halved else ():
                        v.prefetch(builder, builder.gep(line, [INT64(PREFETCH_FEATURES * WIDTH + column)]))
                    ys = [v.load_lanes(builder, builder.gep(line, [INT64(column)]), lanes) for column in columns]
                    for r, row_totals in totals.items():
                        x = v.broadcast(builder, builder.load(builder.gep(pointers[r], [feature])), lanes)
                        for total, y in zip(row_totals, ys, strict=True):
                            builder.store(_emit_step(builder, step, builder.load(total), x, y, fused=True), total)
                for r, row_totals in totals.items():
                    for column, total in zip(columns, row_totals, strict=True):
                        v.store_lanes(builder, at(out, args[5], INT64(r), column), builder.load(total))

        matching = rows.dtype == panel.dtype == out.dtype and rows.layout == panel.layout == "C"
        return (
            (types.none(metric, rows, ids, types.int64, panel, out, starts or types.none), emit) if matching else None
        )

    return tile


tile, half_tile, single_row_tile = _make_tile(ROWS), _make_tile(ROWS // 2), _make_tile(1)
SQUARE = 8 if VECTOR_BYTES > 16 else 4


@intrinsic
def transpose_square(_: Any, rows: Any, ids: Any, first: Any, column: Any, out: Any, row: Any, start: Any) -> Any:
    """Copy SQUARE rows (named as for `tile`), SQUARE columns from `column`, transposed to `out[row:, start:]`."""
    side = min(SQUARE, 8 * VECTOR_BYTES // rows.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _row_pointers(context, builder, signature.args, args[:3], SQUARE)
        for top, left in ((top, left) for top in range(0, SQUARE, side) for left in range(0, SQUARE, side)):
            offset = builder.add(args[3], INT64(left))
            lines = [v.load_lanes(builder, builder.gep(pointer, [offset]), side) for pointer in pointers[top:][:side]]
            for half in (1, 2, 4)[: side.bit_length() - 1]:  # swap the off-diagonal blocks of each size
                for i in (i for i in range(side) if not i & half):
                    pair = lines[i], lines[i + half]
                    lines[i] = v.shuffle(builder, *pair, (side + j - half if j & half else j for j in range(side)))
                    lines[i + half] = v.shuffle(
                        builder, *pair, (side + j if j & half else j + half for j in range(side))
                    )
            for i, line in enumerate(lines):
                index = [builder.add(args[5], INT64(left + i)), builder.add(args[6], INT64(top))]
                v.store_lanes(builder, v.array_pointer(context, builder, out, args[4], index, side), line)

    return types.none(rows, ids, types.int64, types.int64, out, types.int64, types.int64), emit
