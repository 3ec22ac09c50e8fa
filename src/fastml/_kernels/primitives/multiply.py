"""The matrix product on one thread, straight from the operands: for blocks that are in cache already."""

from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastml._kernels.primitives import vector_ir as v
from fastml._kernels.primitives.vector_ir import INT64, VECTOR_BYTES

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


def _emit_tile(builder: Any, job: _Product, top: Any, height: int, columns: list[Any], kind: Any, mask: Any) -> None:
    """Rows past the end repeat the last, and vectors may overlap: all is read before any is written."""

    def load(matrix: _Matrix, row: Any, column: Any) -> Any:
        pointer = matrix.at(builder, row, column)
        return v.load_lanes(builder, pointer, kind.count) if mask is None else v.load_masked(builder, pointer, mask)

    last = builder.sub(job.n_rows, INT64(1))
    rows = [v.lesser(builder, builder.add(top, INT64(offset)), last) for offset in range(height)]
    totals = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(height * len(columns))]
    with builder.if_then(job.has_start):
        for total, (row, column) in zip(totals, product(rows, columns), strict=True):
            builder.store(load(job.start, row, column), total)
    with cgutils.for_range(builder, job.depth) as loop:
        ys = [load(job.right, loop.index, column) for column in columns]
        for number, row in enumerate(rows):
            x = v.broadcast(builder, builder.load(job.left.at(builder, row, loop.index)), kind.count)
            for total, y in zip(totals[number * len(ys) :], ys, strict=False):
                builder.store(v.call_lanewise(builder, "fmuladd", x, y, builder.load(total)), total)
    for total, (row, column) in zip(totals, product(rows, columns), strict=True):
        if mask is None:
            v.store_lanes(builder, job.out.at(builder, row, column), builder.load(total))
        else:
            v.store_masked(builder, job.out.at(builder, row, column), builder.load(total), mask)


def _emit_strip(builder: Any, job: _Product, columns: list[Any], kind: Any, mask: Any = None) -> None:
    height = HEIGHTS[len(columns)]
    with (
        cgutils.for_range_slice(builder, INT64(0), job.n_rows, INT64(height)) as (top, _),
        builder.if_else(builder.icmp_signed(">", builder.sub(job.n_rows, top), INT64(2))) as branches,
    ):
        for branch, n_rows in zip(branches, (height, 2), strict=True):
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


def _product_function(module: Any, element: Any, lanes: int) -> Any:
    """One function for each dtype, however many places call it."""
    kind = ir.FunctionType(ir.VoidType(), [element.as_pointer(), INT64, INT64] * 4 + [INT64] * 3)
    function = cgutils.get_or_insert_function(module, kind, f"fastml_multiply_{element.intrinsic_name}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        builder, (*matrices, n_rows, n_columns, depth) = ir.IRBuilder(function.append_basic_block()), function.args
        left = _Matrix(*matrices[:3])
        right, start, out = (_Matrix(matrices[at], matrices[at + 1], INT64(1)) for at in (3, 6, 9))
        with cgutils.for_range_slice(builder, INT64(0), depth, INT64(DEPTH)) as (done, _):
            goes_on = builder.icmp_signed(">", done, INT64(0))
            begin = _Matrix(*(builder.select(goes_on, *pair) for pair in zip(out[:2], start[:2], strict=True)), out[2])
            some = v.lesser(builder, builder.sub(depth, done), INT64(DEPTH))
            v.call_llvm(builder, "assume", ir.VoidType(), builder.icmp_signed(">", some, INT64(0)))
            job = _Product(
                left._replace(data=left.at(builder, INT64(0), done)),
                right._replace(data=right.at(builder, done, INT64(0))),
                begin,
                out,
                cgutils.is_not_null(builder, begin.data),
                n_rows,
                n_columns,
                some,
            )
            _emit_strips(builder, job, ir.VectorType(element, lanes))
        builder.ret_void()
    return function


def _make_multiply(transposed: bool) -> Any:
    """Build `multiply(left, right, start, out)`, which sets `out` to `start + left @ right`, or to `left.T @ right`.

    The sizes are those of `out` and the rows of `right`, at least one; the others may be larger. `start` is None, a
    row, or a matrix such as `out`. All have one dtype, and all but `left` contiguous rows. Terms are added in order.
    """

    @intrinsic
    def multiply(_: Any, left: Any, right: Any, start: Any, out: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            element, size = context.get_data_type(out.dtype), out.dtype.bitwidth // 8
            operands, shapes = [], []
            for kind, value in zip(signature.args, args, strict=True):
                data, steps, shape = element.as_pointer()(None), [], []
                if kind != types.none:
                    array = context.make_array(kind)(context, builder, value)
                    data, shape = array.data, cgutils.unpack_tuple(builder, array.shape)
                    steps = [builder.sdiv(step, INT64(size)) for step in cgutils.unpack_tuple(builder, array.strides)]
                operands += [data, *[INT64(0), INT64(0), *steps][-2:]]
                shapes.append(shape)
            operands[1:3] = operands[2:0:-1] if transposed else operands[1:3]
            function = _product_function(builder.module, element, VECTOR_BYTES // size)
            builder.call(function, [*operands, *shapes[3], shapes[1][0]])

        dtypes = {kind.dtype for kind in (left, right, start, out) if kind != types.none}
        return (types.none(left, right, start, out), emit) if len(dtypes) == 1 else None

    return multiply


multiply, multiply_transposed = _make_multiply(False), _make_multiply(True)


def line_width(n_values: int, itemsize: int) -> int:
    """Room for so many values in whole cache lines. An odd number of those keeps rows out of one cache set."""
    return (-(-n_values * itemsize // 64) | 1) * 64 // itemsize
