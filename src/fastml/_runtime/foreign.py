"""Calls from a kernel to a user's compiled function, by its address, so that the kernel can stay in the cache."""

from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic, is_jitted


def is_compiled(function: Any) -> bool:
    """Whether it is Numba's, and needs neither Python nor threads of its own."""
    return is_jitted(function) and not any(function.targetoptions.get(name) for name in ("forceobj", "parallel"))


def is_plain(args: tuple[Any, ...]) -> bool:
    """Whether a kernel can pass these on: it has no reference counts for anything but numbers and arrays."""
    return all(
        is_plain(each) if type(each) is tuple else isinstance(each, int | float | np.number) or type(each) is np.ndarray
        for each in args
    )


@lru_cache(maxsize=32)
def _returning_float(function: Any) -> Any:
    return numba.njit(lambda x, args: np.float64(function(x, *args)))


def address_of(function: Any, x: np.ndarray, args: tuple[Any, ...]) -> tuple[int, Any]:
    """Of `function(x, *args)` for such arguments; and the object that keeps the code there alive."""
    caller, kinds = _returning_float(function), (numba.typeof(x), numba.typeof(args))
    if kinds not in caller.overloads:
        signature = numba.typeof(function).get_call_type(function.typingctx, (kinds[0], *kinds[1]), {})
        if signature is None or not isinstance(signature.return_type, types.Float | types.Integer | types.Boolean):
            raise TypeError(
                f"The objective must take an array of {x.dtype} and args, and return one real number; it is compiled "
                f"as {function.nopython_signatures}."
            )
        caller.compile(kinds)
    result = caller.overloads[kinds]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name), caller


@intrinsic
def call_at(_: Any, address: Any, x: Any, args: Any) -> Any:
    """The function's value, and whether it raised an exception instead."""
    both = types.Tuple([types.float64, types.boolean])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.call_conv.get_function_type(types.float64, (x, args))
        function = builder.inttoptr(values[0], kind.as_pointer())
        status, value = context.call_conv.call_function(builder, function, types.float64, (x, args), values[1:])
        return context.make_tuple(builder, both, [value, status.is_error])

    return both(types.int64, x, args), emit
