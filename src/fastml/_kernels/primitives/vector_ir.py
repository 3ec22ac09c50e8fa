"""The vector type that kernels use, and the pieces of portable LLVM IR from which its operations are built."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from fastml._runtime.compile import CPU_FEATURES

VECTOR_BYTES = 64 if "avx512bw" in CPU_FEATURES else 32 if "avx2" in CPU_FEATURES else 16
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


class Vector(types.Type):
    """Any number of lanes of one scalar type; LLVM splits it over registers. Boolean lanes make a mask."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def element_type(value_type: Any) -> Any:
    return value_type.element if isinstance(value_type, ir.VectorType) else value_type


def is_float(value: Any) -> bool:
    return not isinstance(element_type(value.type), ir.IntType)


def type_suffix(value_type: Any) -> str:
    lanes = f"v{value_type.count}" if isinstance(value_type, ir.VectorType) else ""
    return lanes + element_type(value_type).intrinsic_name


def call_llvm(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    function_type = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}"), args)


def call_lanewise(builder: Any, name: str, *args: Any) -> Any:
    return call_llvm(builder, f"{name}.{type_suffix(args[0].type)}", args[0].type, *args)


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def load_lanes(builder: Any, pointer: Any, lanes: int) -> Any:
    return builder.load(builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, lanes).as_pointer()), align=1)


def store_lanes(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    limit = broadcast(builder, builder.trunc(lesser(builder, count, INT64(lanes)), INT32), lanes)
    return builder.icmp_signed("<", limit.type(list(range(lanes))), limit)


def load_masked(builder: Any, pointer: Any, mask: Any) -> Any:
    kind = ir.VectorType(pointer.type.pointee, mask.type.count)
    return call_llvm(builder, f"masked.load.{type_suffix(kind)}.p0", kind, pointer, INT32(1), mask, kind(None))


def store_masked(builder: Any, pointer: Any, value: Any, mask: Any) -> None:
    call_llvm(builder, f"masked.store.{type_suffix(value.type)}.p0", ir.VoidType(), value, pointer, INT32(1), mask)


def prefetch(builder: Any, pointer: Any, nearness: int = 3) -> None:
    """3 is the first cache, and 2 the second."""
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    call_llvm(builder, "prefetch.p0", ir.VoidType(), address, INT32(0), INT32(nearness), INT32(1))


def compare(builder: Any, relation: str, x: Any, y: Any) -> Any:
    return (builder.fcmp_ordered if is_float(x) else builder.icmp_signed)(relation, x, y)


def lesser(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(compare(builder, "<", x, y), x, y)


def greater(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(compare(builder, ">", x, y), x, y)


def add(builder: Any, x: Any, y: Any) -> Any:
    return (builder.fadd if is_float(x) else builder.add)(x, y)


def array_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: list[Any], lanes: Any = 1) -> Any:
    """The address of `array[index]`. With Numba's bounds checks on, all the lanes that start there are checked."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        last = builder.add(index[-1], builder.sub(INT64(lanes) if isinstance(lanes, int) else lanes, INT64(1)))
        for checked in (index, [*index[:-1], last]):
            for position, length in zip(checked, cgutils.unpack_tuple(builder, fields.shape), strict=True):
                cgutils.do_boundscheck(context, builder, position, length)
    return cgutils.get_item_pointer(context, builder, array_type, fields, index, wraparound=False)
