"""The matrix product on one thread, straight from the operands: for blocks that are in cache already."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastml._kernels.primitives import vector_ir as v
from fastml._kernels.primitives.vector_ir import INT64, VECTOR_BYTES
from fastml._runtime.compile import inlined
from fastml._runtime.memory import CACHE_LINE

# For a tile that is so many vectors wide, the rows that fill the registers.
HEIGHTS = {1: 8, 2: 8, 3: 8, 4: 6} if VECTOR_BYTES == 64 else {1: 8, 2: 6}
DEPTH = 128  # so that a strip of the right operand stays in the first cache


class _Matrix(NamedTuple):
    data: Any
    row_step: Any  # in values
    column_step: Any

    def at(self, builder: Any, row: Any, column: Any) -> Any:
        return builder.gep(
            self.data, [builder.add(builder.mul(row, self.row_step), builder.mul(column, self.column_step))]
        )


class _Product(NamedTuple):
    left: _Matrix
    right: _Matrix
    start: _Matrix
    out: _Matrix
    has_start: Any
    n_rows: Any
    n_columns: Any
    depth: Any
    ahead: Any  # None, or where an address to fetch and its step are


def _emit_tile(builder: Any, job: _Product, top: Any, height: int, columns: list[Any], kind: Any, mask: Any) -> None:
    """Rows past the end repeat the last, and are not stored. Vectors may overlap, so a row is read whole first."""

    def load(matrix: _Matrix, row: Any, column: Any) -> Any:
        pointer = matrix.at(builder, row, column)
        return v.load_lanes(builder, pointer, kind.count) if mask is None else v.load_masked(builder, pointer, mask)

    last = builder.sub(job.n_rows, INT64(1))
    rows = [v.lesser(builder, builder.add(top, INT64(offset)), last) for offset in range(height)]
    totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(height * len(columns))]
    if job.ahead is not None:
        address, step = (builder.load(builder.gep(job.ahead, [INT64(at)])) for at in range(2))
        builder.store(builder.add(address, builder.mul(job.depth, step)), job.ahead)
        for row, column in product(rows, columns):
            v.prefetch(builder, job.out.at(builder, row, column))
    with cgutils.for_range(builder, job.depth) as loop:
        if job.ahead is not None:
            v.prefetch(
                builder, builder.inttoptr(builder.add(address, builder.mul(loop.index, step)), cgutils.voidptr_t), 2
            )
        ys = [load(job.right, loop.index, column) for column in columns]
        for number, row in enumerate(rows):
            x = v.broadcast(builder, builder.load(job.left.at(builder, row, loop.index)), kind.count)
            for total, y in zip(totals[number * len(ys) :], ys, strict=False):
                builder.store(v.call_lanewise(builder, "fmuladd", x, y, builder.load(total)), total)
    wide = ir.VectorType(job.out.data.type.pointee, kind.count)
    for number, row in enumerate(rows):
        with builder.if_then(builder.icmp_signed("<=", builder.add(top, INT64(number)), last)):
            sums = [
                builder.fpext(builder.load(total), wide) for total in totals[number * len(columns) :][: len(columns)]
            ]
            starts = [load(job.start, row, column) for column in columns]
            for column, total, start in zip(columns, sums, starts, strict=True):
                value, pointer = (
                    builder.select(job.has_start, builder.fadd(total, start), total),
                    job.out.at(builder, row, column),
                )
                if mask is None:
                    v.store_lanes(builder, pointer, value)
                else:
                    v.store_masked(builder, pointer, value, mask)


def _emit_strip(builder: Any, job: _Product, columns: list[Any], kind: Any, mask: Any = None) -> None:
    height = HEIGHTS[len(columns)]
    with (
        cgutils.for_range_slice(builder, INT64(0), job.n_rows, INT64(height)) as (top, _),
        builder.if_else(builder.icmp_signed(">", builder.sub(job.n_rows, top), INT64(4))) as branches,
    ):
        for branch, n_rows in zip(branches, (height, 4), strict=True):
            with branch:
                _emit_tile(builder, job, top, n_rows, columns, kind, mask)


def _emit_strips(builder: Any, job: _Product, kind: Any) -> None:
    lanes = INT64(kind.count)
    with builder.if_else(builder.icmp_signed("<", job.n_columns, lanes)) as (narrow, wide):
        with narrow:
            _emit_strip(builder, job, [INT64(0)], kind, v.first_lanes(builder, job.n_columns, kind.count))
        with wide:
            n_vectors = builder.udiv(builder.add(job.n_columns, INT64(kind.count - 1)), lanes)
            n_strips = builder.udiv(builder.add(n_vectors, INT64(len(HEIGHTS) - 1)), INT64(len(HEIGHTS)))
            with cgutils.for_range(builder, n_strips) as loop:  # the last is the widest, and holds the overlap
                first, stop = (
                    builder.udiv(builder.mul(builder.add(loop.index, INT64(end)), n_vectors), n_strips)
                    for end in (0, 1)
                )
                for width in HEIGHTS:
                    with builder.if_then(builder.icmp_signed("==", builder.sub(stop, first), INT64(width))):
                        columns = [builder.mul(builder.add(first, INT64(at)), lanes) for at in range(width)]
                        columns[-1] = v.lesser(builder, columns[-1], builder.sub(job.n_columns, lanes))
                        _emit_strip(builder, job, columns, kind)


def _product_function(module: Any, element: Any, wide: Any, lanes: int, fetches: bool) -> Any:
    """One function for each kind of product, however many places call it."""
    matrices = [kind for each in (element, element, wide, wide) for kind in (each.as_pointer(), INT64, INT64)]
    kind = ir.FunctionType(ir.VoidType(), [*matrices, INT64, INT64, INT64, INT64.as_pointer()])
    name = f"fastml_multiply_{element.intrinsic_name}_{wide.intrinsic_name}_{fetches}"
    function = cgutils.get_or_insert_function(module, kind, name)
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        builder, (*matrices, n_rows, n_columns, depth, ahead) = (
            ir.IRBuilder(function.append_basic_block()),
            function.args,
        )
        left = _Matrix(*matrices[:3])
        right, start, out = (_Matrix(matrices[at], matrices[at + 1], INT64(1)) for at in (3, 6, 9))
        with cgutils.for_range_slice(builder, INT64(0), depth, INT64(DEPTH)) as (done, _):
            goes_on, has_start = builder.icmp_signed(">", done, INT64(0)), cgutils.is_not_null(builder, start.data)
            uses_start = builder.and_(has_start, builder.not_(goes_on))
            data, step = (builder.select(uses_start, *pair) for pair in zip(start[:2], out[:2], strict=True))
            begin = _Matrix(data, step, out.column_step)
            some = v.lesser(builder, builder.sub(depth, done), INT64(DEPTH))
            v.call_llvm(builder, "assume", ir.VoidType(), builder.icmp_signed(">", some, INT64(0)))
            job = _Product(
                left._replace(data=left.at(builder, INT64(0), done)),
                right._replace(data=right.at(builder, done, INT64(0))),
                begin,
                out,
                builder.or_(has_start, goes_on),
                n_rows,
                n_columns,
                some,
                ahead if fetches else None,
            )
            _emit_strips(builder, job, ir.VectorType(element, lanes))
        builder.ret_void()
    return function


def _make_multiply(transposed: bool) -> Any:
    """Build `multiply(left, right, start, out, ahead)`, for `out = start + left @ right`, or with `left.T`.

    The sizes are those of `out` and the rows of `right`, at least one; the others may be larger. `start` is None, a
    row, or a matrix such as `out`, whose dtype may be wider than the operands'. All but `left` have contiguous rows.
    `ahead` is None, or from `aim`. No result depends on its place in `out`.
    """

    @intrinsic
    def multiply(_: Any, left: Any, right: Any, start: Any, out: Any, ahead: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            element, wide = (context.get_data_type(kind.dtype) for kind in (right, out))
            operands, shapes = [], []
            for kind, value in zip(signature.args[:4], args, strict=False):
                data, steps, shape = wide.as_pointer()(None), [], []
                if kind != types.none:
                    array, size = context.make_array(kind)(context, builder, value), INT64(kind.dtype.bitwidth // 8)
                    data, shape = array.data, cgutils.unpack_tuple(builder, array.shape)
                    steps = [builder.sdiv(step, size) for step in cgutils.unpack_tuple(builder, array.strides)]
                operands += [data, *[INT64(0), INT64(0), *steps][-2:]]
                shapes.append(shape)
            operands[1:3] = operands[2:0:-1] if transposed else operands[1:3]
            fetches = ahead != types.none
            cursor = context.make_array(ahead)(context, builder, args[4]).data if fetches else INT64.as_pointer()(None)
            function = _product_function(
                builder.module, element, wide, 8 * VECTOR_BYTES // right.dtype.bitwidth, fetches
            )
            builder.call(function, [*operands, *shapes[3], shapes[1][0], cursor])

        matching = left.dtype == right.dtype and (start == types.none or start.dtype == out.dtype)
        return (types.none(left, right, start, out, ahead), emit) if matching else None

    return multiply


multiply, multiply_transposed = _make_multiply(False), _make_multiply(True)


@inlined
def aim(ahead: np.ndarray, rows: np.ndarray, first: int, n_rows: int) -> None:
    """Have the products that follow fetch so many rows from `first`, evenly, if they are as long as the last were.

    `ahead` is three int64, which start as zeros.
    """
    n_turns, address = (ahead[0] - ahead[2]) // max(ahead[1], 1), np.int64(rows.ctypes.data) + first * rows.strides[0]
    ahead[0], ahead[1], ahead[2] = address, min(n_rows * rows.strides[0] // max(n_turns, 1) + 1, CACHE_LINE), address


def line_width(n_values: int, itemsize: int) -> int:
    """Room for so many values in whole cache lines. An odd number of those keeps rows out of one cache set."""
    return (-(-n_values * itemsize // CACHE_LINE) | 1) * CACHE_LINE // itemsize
