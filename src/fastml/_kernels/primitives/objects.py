"""Numbering Python objects by equality, several times as fast as a loop over a dict.

The kernel holds the GIL and calls functions of Python's stable ABI. It asks the dict only about an object that it does
not remember: an integer by its value, and a string by its hash and the dict's own copy of it.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastml._kernels.primitives.vector_ir import INT32, INT64
from fastml._runtime.compile import inlined, kernel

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
            if isinstance(returns, ir.IntType):
                return builder.sext(result, INT64)
            return builder.ptrtoint(result, INT64) if returns is _OBJECT else INT64(0)

        return types.int64(types.UniTuple(types.int64, len(arguments))), emit

    return function


_list_item = _python_function("PyList_GetItem", _OBJECT, _OBJECT, INT64)
_list_size = _python_function("PyList_Size", INT64, _OBJECT)
_hold = _python_function("Py_IncRef", ir.VoidType(), _OBJECT)
_subscript = _python_function("PyObject_GetItem", _OBJECT, _OBJECT, _OBJECT)
_integer = _python_function("PyLong_AsSsize_t", INT64, _OBJECT)
_hash = _python_function("PyObject_Hash", INT64, _OBJECT)
_compare_strings = _python_function("PyUnicode_Compare", INT32, _OBJECT, _OBJECT)
_release = _python_function("Py_DecRef", ir.VoidType(), _OBJECT)
_clear_error = _python_function("PyErr_Clear", ir.VoidType())


@intrinsic
def _type_of(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(builder.add(args[0], INT64(_TYPE_OFFSET)), INT64.as_pointer()))

    return types.int64(types.int64), emit


@inlined
def _slot(key: int, shift: int) -> Any:
    return np.uint64(key) * _SPREAD >> np.uint64(shift)


@inlined
def _number_of(
    value: int, numbers: int, kinds: tuple[int, ...], memo: np.ndarray, shift: int, n_known: np.ndarray
) -> int:
    """-1 if the dict raises an error. A row of `memo` has a key, its number plus 1, and a string's address or 0."""
    is_string, key = False, -1
    if _type_of(value) == kinds[1]:
        key = _integer((value,))
        entry = memo[_slot(key, shift)]
        if (entry[0] == key) & (entry[1] != 0) & (entry[2] == 0):
            return entry[1] - 1
        _clear_error((0,))  # of an integer that is too large
    elif _type_of(value) == kinds[2]:
        is_string, key = True, _hash((value,))
        entry = memo[_slot(key, shift)]
        if entry[0] == key and entry[2] and (entry[2] == value or not _compare_strings((entry[2], value))):
            return entry[1] - 1
    _hold((value,))  # the user's __hash__ could change the list
    found = _subscript((numbers, value))
    _release((value,))
    if not found:
        _clear_error((0,))
        return -1
    number = _integer((found,))
    _release((found,))
    if key != -1 and (not is_string or number == n_known[0]):
        entry = memo[_slot(key, shift)]
        entry[0], entry[1], entry[2] = key, number + 1, value if is_string else 0
    n_known[0] += number == n_known[0]
    return number


@partial(kernel, nogil=False)
def _number_lists(
    lists: int, first: int, kinds: tuple[int, ...], numbers: int, n_known: np.ndarray, memo: np.ndarray, shift: int,
    ends: np.ndarray, out: np.ndarray,
) -> int:  # fmt: skip
    """Number the lists from `first`, each into `out` from the end of the one before.

    Return which is not a list, does not fit or makes the dict raise an error; else how many there are.
    """
    for turn in range(first, len(ends) - 1):
        values, start = _list_item((lists, turn)), ends[turn]
        n = _list_size((values,)) if _type_of(values) == kinds[0] else len(out) + 1
        if start + n > len(out):
            return turn
        numbered = out[start : start + n]
        for at in range(n):
            value = _list_item((values, at))
            numbered[at] = number = _number_of(value, numbers, kinds, memo, shift, n_known) if value else -1
            if number < 0:
                _clear_error((0,))
                return turn
        ends[turn + 1] = start + n
    return len(ends) - 1


class Numbering:
    """Numbers the values in lists from 0, in the order of their first appearance."""

    def __init__(self, n_values: int) -> None:
        """For about so many values in all."""
        self.numbers: dict[Any, int] = defaultdict(count().__next__)
        self._out, self._ends = np.empty(n_values, np.int32), [np.zeros(1, np.int64)]
        self._bits = min((n_values // 16).bit_length() + 1, _MOST_BITS)
        self._memo = np.zeros((2**self._bits, 3), np.int64)

    def extend(self, groups: list[Any], as_list: Callable[[Any], list[Any]] = list) -> None:
        """Nothing else may have `groups`. From the first that is not a plain list on, each goes through `as_list`."""
        ends, turn, kinds = np.full(len(groups) + 1, self._ends[-1][-1]), 0, (id(list), id(int), id(str))
        while True:
            n_known, shift = np.array([len(self.numbers)]), 64 - self._bits
            turn = _number_lists(id(groups), turn, kinds, id(self.numbers), n_known, self._memo, shift, ends, self._out)
            if turn == len(groups):
                break
            if type(values := groups[turn]) is not list:
                groups[turn:] = map(as_list, groups[turn:])
            elif (end := ends[turn] + len(values)) > len(self._out):
                self._out, filled = np.empty(2 * end, np.int32), self._out[: ends[turn]]
                self._out[: len(filled)] = filled
            else:  # raises that error
                self._out[ends[turn] : end] = [self.numbers[value] for value in values]
                ends[turn + 1], turn = end, turn + 1
        self._ends += [ends[1:]] * bool(groups)

    def result(self) -> tuple[np.ndarray, np.ndarray, list[Any]]:
        """The int32 numbers, where each list's start, and the distinct values."""
        return self._out[: self._ends[-1][-1]], np.concatenate(self._ends), list(self.numbers)
