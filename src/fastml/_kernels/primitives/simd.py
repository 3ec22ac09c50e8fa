"""Vector operations for kernels.

Vectors take `+ - * /`, comparisons (which give masks), `& | ^ ~` and logical shifts. A scalar operand is converted
to the vector's own type and repeated, so constants need no types. Operators are never fused or reordered.
Indices are integers or tuples of them, never negative; lanes run along the last axis, which must be contiguous.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, type_callable
from numba.np.arrayobj import populate_array

from fastml._kernels.primitives import vector_ir as v
from fastml._kernels.primitives.vector_ir import INT32, INT64, Vector
from fastml._runtime.compile import inlined
from fastml._runtime.memory import CACHE_LINE

Vec = Any  # how kernels annotate a vector
# Casts. An int32 argument would compile a function again, and an unsigned index is not checked for wrapping.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
unsigned: Callable[[Any], int] = np.uintp  # type: ignore[assignment]
_with_literals = intrinsic(prefer_literal=True)


def _operands(context: Any, builder: Any, kinds: Any, args: Any) -> list[Any]:
    """The arguments, with each scalar made a vector like the first vector among them."""
    vector = next((kind for kind in kinds if isinstance(kind, Vector)), None)
    if vector is None:
        return [context.cast(builder, arg, kind, kinds[0]) for kind, arg in zip(kinds, args, strict=True)]
    return [
        arg
        if isinstance(kind, Vector)
        else v.broadcast(builder, context.cast(builder, arg, kind, vector.dtype), vector.lanes)
        for kind, arg in zip(kinds, args, strict=True)
    ]


def _common(*kinds: Any) -> Any:
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_operator(operation: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    @type_callable(operation)
    def infer(_: Any) -> Any:
        def result(x: Any, y: Any) -> Any:
            vector = _common(x, y)
            return Vector(types.boolean, vector.lanes) if vector and compares else vector

        return result

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, args))

    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *kinds)(lower)


for _name, _emit in {
    "add": v.add,
    "sub": lambda builder, x, y: (builder.fsub if v.is_float(x) else builder.sub)(x, y),
    "mul": lambda builder, x, y: (builder.fmul if v.is_float(x) else builder.mul)(x, y),
    "truediv": ir.IRBuilder.fdiv,
    "and": ir.IRBuilder.and_,
    "or": ir.IRBuilder.or_,
    "xor": ir.IRBuilder.xor,
    "lshift": ir.IRBuilder.shl,
    "rshift": ir.IRBuilder.lshr,
}.items():
    _define_operator(getattr(operator, f"__{_name}__"), _emit)
    _define_operator(getattr(operator, f"__i{_name}__"), _emit)
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), lambda b, x, y, op=_relation: v.compare(b, op, x, y), compares=True)

type_callable(operator.invert)(lambda _: lambda mask: _common(mask))
lower_builtin(operator.invert, Vector)(lambda context, builder, signature, args: builder.not_(args[0]))


def _pointer(context: Any, builder: Any, signature: Any, args: Any, lanes: Any) -> Any:
    """The address of `args[0][args[1]]`."""
    array, index = signature.args[:2]
    several = isinstance(index, types.BaseTuple)
    kinds, values = (index, cgutils.unpack_tuple(builder, args[1])) if several else ([index], [args[1]])
    positions = [context.cast(builder, value, kind, types.int64) for kind, value in zip(kinds, values, strict=True)]
    return v.array_pointer(context, builder, array, args[0], positions, lanes)


def _rest(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> tuple[Any, Any]:
    """The address of `args[0][args[1]]`, and the mask of the lanes from there that lie inside the array."""
    length = builder.extract_value(context.make_array(signature.args[0])(context, builder, args[0]).shape, 0)
    return _pointer(context, builder, signature, args, 1), v.first_lanes(builder, builder.sub(length, args[1]), lanes)


@_with_literals
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The `lanes` values that start at `array[index]`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n = lanes.literal_value
        return v.load_lanes(builder, _pointer(context, builder, signature, args, n), n)

    return Vector(array.dtype, lanes.literal_value)(array, index, lanes), emit


@_with_literals
def load_rest(_: Any, row: Any, start: Any, lanes: Any) -> Any:
    """Like `load` on a 1-D array, but lanes past its end are zero, and are not read."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return v.load_masked(builder, *_rest(context, builder, signature, args, lanes.literal_value))

    return Vector(row.dtype, lanes.literal_value)(row, types.int64, lanes), emit


@intrinsic
def load_where(_: Any, row: Any, start: Any, mask: Any) -> Any:
    """Like `load` on a 1-D array, but lanes outside the mask are zero, and are not read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return v.load_masked(builder, _pointer(context, builder, signature, args, 1), args[2])

    return Vector(row.dtype, mask.lanes)(row, types.int64, mask), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write all the lanes, starting at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v.store_lanes(builder, _pointer(context, builder, signature, args, vector.lanes), args[2])

    return (types.none(array, index, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def store_rest(_: Any, row: Any, start: Any, vector: Any) -> Any:
    """Like `store` on a 1-D array, but lanes past its end are not written."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, mask = _rest(context, builder, signature, args, vector.lanes)
        v.store_masked(builder, pointer, args[2], mask)

    return (types.none(row, types.int64, vector), emit) if row.dtype == vector.dtype else None


@intrinsic
def store_where(_: Any, row: Any, start: Any, vector: Any, mask: Any) -> Any:
    """Like `store` on a 1-D array, for the lanes in the mask alone."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v.store_masked(builder, _pointer(context, builder, signature, args, 1), args[2], args[3])

    return (types.none(row, types.int64, vector, mask), emit) if row.dtype == vector.dtype else None


@intrinsic
def gather(_: Any, table: Any, positions: Any) -> Any:
    """`table[position]` for each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = context.get_value_type(signature.return_type)(None)
        for lane in map(INT32, range(positions.lanes)):
            position = builder.zext(builder.extract_element(args[1], lane), INT64)
            value = builder.load(v.array_pointer(context, builder, table, args[0], [position]))
            result = builder.insert_element(result, value, lane)
        return result

    return Vector(table.dtype, positions.lanes)(table, positions), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch the cache line of `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v.prefetch(builder, _pointer(context, builder, signature, args, 1))

    return types.none(array, index), emit


@_with_literals
def splat(_: Any, value: Any, dtype: Any, lanes: Any) -> Any:
    """`lanes` copies of `value`, as `dtype`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return v.broadcast(builder, context.cast(builder, args[0], value, dtype.dtype), lanes.literal_value)

    return Vector(dtype.dtype, lanes.literal_value)(value, dtype, lanes), emit


@_with_literals
def first_lanes(_: Any, count: Any, lanes: Any) -> Any:
    """The mask of the first `count` of `lanes` lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return v.first_lanes(builder, args[0], lanes.literal_value)

    return Vector(types.boolean, lanes.literal_value)(types.int64, lanes), emit


@_with_literals
def only_lane(_: Any, lane: Any, lanes: Any) -> Any:
    """The mask of one lane; empty if there is no such lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = v.broadcast(builder, builder.trunc(args[0], INT32), lanes.literal_value)
        return builder.icmp_signed("==", wanted.type(list(range(lanes.literal_value))), wanted)

    return Vector(types.boolean, lanes.literal_value)(types.int64, lanes), emit


@_with_literals
def lane_numbers(_: Any, lanes: Any) -> Any:
    """0, 1, 2, ... as int32."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    n = lanes.literal_value
    return Vector(types.int32, n)(lanes), lambda *_: ir.VectorType(INT32, n)(list(range(n)))


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The bits of each lane as `dtype`, which is as wide."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return Vector(dtype.dtype, vector.lanes)(vector, dtype), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as `dtype`. Floats that become integers must be in range, and are truncated."""
    source, target = vector.dtype, dtype.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        grows = target.bitwidth > source.bitwidth
        cast = {
            (True, True): builder.fpext if grows else builder.fptrunc,
            (True, False): builder.fptosi,
            (False, True): builder.sitofp,
            (False, False): builder.sext if grows else builder.trunc,
        }[isinstance(source, types.Float), isinstance(target, types.Float)]
        return cast(args[0], context.get_value_type(signature.return_type))

    return Vector(target, vector.lanes)(vector, dtype), emit


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where the mask is set, else `otherwise`. One of the two may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, signature.args[1:], args[1:]))

    return _common(chosen, otherwise)(mask, chosen, otherwise), emit


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, total: Any) -> Any:
    """`x * y + total`, fused where the CPU can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return v.call_lanewise(builder, "fmuladd", *_operands(context, builder, signature.args, args))

    return _common(x, y, total)(x, y, total), emit


@_with_literals
def folded_products(_: Any, x: Any, y: Any, lanes: Any) -> Any:
    """The products of two wide vectors, added up into so many lanes with `multiply_add`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    n = lanes.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [[v.shuffle(builder, arg, arg, range(at, at + n)) for arg in args[:2]] for at in range(0, x.lanes, n)]
        total = builder.fmul(*parts[0])
        for part in parts[1:]:
            total = v.call_lanewise(builder, "fmuladd", *part, total)
        return total

    return Vector(x.dtype, n)(x, x, lanes), emit


def _of_two(emit_lanes: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(_: Any, x: Any, y: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit_lanes(builder, *_operands(context, builder, signature.args, args))

        return (_common(x, y) or x)(x, y), emit

    return operation


def _of_one(name: str) -> Any:
    @intrinsic
    def operation(_: Any, x: Any) -> Any:
        return x(x), lambda context, builder, signature, args: v.call_lanewise(builder, name, args[0])

    return operation


def _fold(builder: Any, value: Any, combine: Callable[..., Any], lanes: int) -> Any:
    while (n := value.type.count) > lanes:
        low, high = (v.shuffle(builder, value, value, range(start, start + n // 2)) for start in (0, n // 2))
        value = combine(builder, low, high)
    return value


def _across_lanes(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.extract_element(_fold(builder, args[0], combine, 1), INT32(0))

        return vector.dtype(vector), emit

    return operation


@intrinsic
def register_min(_: Any, vector: Any) -> Any:
    """The minimum over the registers that a wide vector fills, lane by lane."""
    lanes = 8 * v.VECTOR_BYTES // vector.dtype.bitwidth
    return Vector(vector.dtype, lanes)(vector), lambda _, builder, __, args: _fold(builder, args[0], v.lesser, lanes)


# These also take scalars. `minimum` and `maximum` return their second argument if either is NaN.
minimum, maximum = _of_two(v.lesser), _of_two(v.greater)
sqrt, absolute, round_even = _of_one("sqrt"), _of_one("fabs"), _of_one("rint")
# Halves are combined in a fixed order, whatever the register width.
lane_sum, lane_min, lane_max = _across_lanes(v.add), _across_lanes(v.lesser), _across_lanes(v.greater)
lane_or = _across_lanes(ir.IRBuilder.or_)


@intrinsic
def running_sum(_: Any, vector: Any) -> Any:
    """Each lane plus all those before it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, n = args[0], vector.lanes
        for half in (2**level for level in range(n.bit_length() - 1)):  # the upper halves add the lower ones' totals
            sources = (lane // half * half - 1 if lane & half else n for lane in range(n))
            value = v.add(builder, value, v.shuffle(builder, value, value.type(None), sources))
        return value

    return vector(vector), emit


@intrinsic
def shift_in(_: Any, vector: Any, first: Any) -> Any:
    """The scalar `first`, and then each lane but the last."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, scalar = _operands(context, builder, signature.args, args)
        return v.shuffle(builder, lanes, scalar, [vector.lanes, *range(vector.lanes - 1)])

    return vector(vector, first), emit


@intrinsic
def reverse(_: Any, vector: Any) -> Any:
    lanes = range(vector.lanes)[::-1]
    return vector(vector), lambda _, builder, __, args: v.shuffle(builder, args[0], args[0], lanes)


@intrinsic
def interleave(_: Any, evens: Any, odds: Any) -> Any:
    """A vector of twice the lanes, taken from the two in turn."""
    n = evens.lanes
    lanes = [lane // 2 + lane % 2 * n for lane in range(2 * n)]
    return Vector(evens.dtype, 2 * n)(evens, evens), lambda _, builder, __, args: v.shuffle(
        builder, args[0], args[1], lanes
    )


def _in_two(lanes_of_part: Callable[[int, int], range]) -> Any:
    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        both = types.UniTuple(Vector(vector.dtype, vector.lanes // 2), 2)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            parts = [v.shuffle(builder, args[0], args[0], lanes_of_part(part, vector.lanes)) for part in range(2)]
            return context.make_tuple(builder, both, parts)

        return both(vector), emit

    return operation


separate = _in_two(lambda part, n: range(part, n, 2))  # the even lanes and the odd ones
halves = _in_two(lambda part, n: range(part * n // 2, (part + 1) * n // 2))


@intrinsic
def last_lane(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda _, builder, __, args: builder.extract_element(args[0], INT32(vector.lanes - 1))


@intrinsic
def lane_at(_: Any, vector: Any, lane: Any) -> Any:
    return vector.dtype(vector, types.int64), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit. Walk it with `lowest_bit` and `rest &= rest - 1`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), INT64)

    return types.int64(mask), emit


@intrinsic
def as_word(_: Any, vector: Any) -> Any:
    """Lanes that fill 64 bits as one integer, lane 0 in the lowest."""
    return types.int64(vector), lambda context, builder, signature, args: builder.bitcast(args[0], INT64)


@_with_literals
def lanes_of(_: Any, word: Any, lanes: Any) -> Any:
    """The mask whose `bits` are this integer."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    n = lanes.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.trunc(args[0], ir.IntType(n)), ir.VectorType(ir.IntType(1), n))

    return Vector(types.boolean, n)(types.int64, lanes), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit, which must exist."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def highest_bit(_: Any, word: Any) -> Any:
    """The position of the highest set bit, which must exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(INT64(63), builder.ctlz(args[0], cgutils.true_bit))

    return types.int64(types.int64), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@inlined
def append_bits(word: int, offset: int, out: Any, n: int) -> int:
    """Write the positions of the set bits, plus `offset`, to `out[n:]`; return the new length."""
    while word:
        out[np.uintp(n)] = offset + lowest_bit(word)
        word, n = word & (word - 1), n + 1
    return n


@_with_literals
def stack_array(_: Any, dtype: Any, n_rows: Any, n_columns: Any) -> Any:
    """A small uninitialised array on the stack, 1-D if `n_rows` is None. The sizes are constants."""
    sizes = [size for size in (n_rows, n_columns) if size != types.none]
    if not all(isinstance(size, types.IntegerLiteral) for size in sizes):
        return None
    shape = [size.literal_value for size in sizes]
    kind = types.Array(dtype.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        itemsize = context.get_abi_sizeof(element)
        with builder.goto_entry_block():
            data = builder.alloca(element, shape[-1] * (shape[0] if kind.ndim == 2 else 1))
        data.align = CACHE_LINE
        strides = [shape[-1] * itemsize, itemsize][-kind.ndim :]
        array = context.make_array(kind)(context, builder)
        populate_array(array, data, list(map(INT64, shape)), list(map(INT64, strides)), itemsize, meminfo=None)
        return array._getvalue()

    return kind(dtype, n_rows, n_columns), emit


@intrinsic
def count_lane_bits(_: Any, words: Any) -> Any:
    """How many bits are set in each lane."""
    return words(words), lambda context, builder, signature, args: v.call_lanewise(builder, "ctpop", args[0])
