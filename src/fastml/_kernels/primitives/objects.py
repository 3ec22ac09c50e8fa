"""Numbering Python objects by equality, several times as fast as a loop over a dict.

The kernel holds the GIL and calls functions of Python's stable ABI. It asks the dict only about an integer or an
address that it does not remember.
"""

from collections import defaultdict
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastml._kernels.primitives.vector_ir import INT64
from fastml._runtime.compile import kernel

_TYPE_OFFSET = object.__basicsize__ - np.dtype(np.intp).itemsize  # an object's header ends with its type
_SPREAD, _MOST_BITS = np.uint64(0x9E3779B97F4A7C15), 16
_OBJECT = cgutils.voidptr_t


def _python_function(name: str, returns: Any, *takes: Any) -> Any:
    """Addresses come and go as integers."""

    @intrinsic
    def function(_: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, args[0]), takes, strict=False)
            values = [builder.inttoptr(word, kind) if kind is _OBJECT else word for word, kind in given]
            result = builder.call(
                cgutils.get_or_insert_function(builder.module, ir.FunctionType(returns, takes), name), values
            )
            return builder.ptrtoint(result, INT64) if returns is _OBJECT else result if returns is INT64 else INT64(0)

        return types.int64(types.UniTuple(types.int64, len(arguments))), emit

    return function


_list_item = _python_function("PyList_GetItem", _OBJECT, _OBJECT, INT64)
_subscript = _python_function("PyObject_GetItem", _OBJECT, _OBJECT, _OBJECT)
_integer = _python_function("PyLong_AsSsize_t", INT64, _OBJECT)
_release = _python_function("Py_DecRef", ir.VoidType(), _OBJECT)
_clear_error = _python_function("PyErr_Clear", ir.VoidType())


@intrinsic
def _type_of(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(builder.add(args[0], INT64(_TYPE_OFFSET)), INT64.as_pointer()))

    return types.int64(types.int64), emit


@partial(kernel, nogil=False)
def _look_up(
    values: int, start: int, numbers: int, integer_type: int, era: int, shift: int, memo: np.ndarray, out: np.ndarray
) -> int:
    """Fill `out` from `start`, and return where the dict raised an error, or the end.

    A row of `memo` has a key, and an era with a number. An address counts only in its era, as it can be used again.
    """
    for at in range(np.uintp(start), np.uintp(len(out))):
        key = value = _list_item((values, np.int64(at)))
        stamp = era
        if _type_of(value) == integer_type:
            key, stamp = _integer((value,)), 1
            if key == -1:
                _clear_error((0,))
                key, stamp = value, era
        slot = np.uint64(key) * _SPREAD >> np.uint64(shift)
        if memo[slot, 0] != key or memo[slot, 1] >> 32 != stamp:
            number = _subscript((numbers, value))
            if not number:
                _clear_error((0,))
                return np.int64(at)
            memo[slot, 0], memo[slot, 1] = key, stamp << 32 | _integer((number,))
            _release((number,))
        out[at] = memo[slot, 1]
    return len(out)


class Numbering:
    """Numbers values from 0 in the order of their first appearance, over any number of calls."""

    def __init__(self, n_values: int) -> None:
        self.numbers: dict[Any, int] = defaultdict(count().__next__)
        self._bits, self._eras = min(max(n_values.bit_length(), 1), _MOST_BITS), count(2)
        self._memo = np.zeros((2**self._bits, 2), np.int64)

    def __call__(self, values: list[Any]) -> np.ndarray:
        """As int32. Nothing else may have the list, which must not change meanwhile."""
        out, at, era = np.empty(len(values), np.int32), 0, next(self._eras)
        while (at := _look_up(id(values), at, id(self.numbers), id(int), era, 64 - self._bits, self._memo, out)) < len(
            out
        ):
            out[at] = self.numbers[values[at]]  # raises that error
            at += 1
        return out
