"""Raw tables: numbers, categories, dates and missing values become one matrix of floats.

The matrix is float32 if that loses nothing, C- or F-contiguous, and otherwise as `kernel_ready` leaves it.
NaN is a missing value, and a category is its position among the sorted values that its column had in fit.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import (
    FLOAT32,
    FLOAT64,
    MOST_SIDE,
    as_dense,
    as_numbers,
    as_sparse,
    check_shape,
    check_width,
    column_name,
    kernel_ready,
    not_finite,
)
from fastml._inputs.columns import EXACT_BELOW, Column, as_one_dtype, from_array, number_kind, parsed
from fastml._inputs.encodings import FLOAT32_EXACT_TO, Encoding, indexed, learn_encoding, united
from fastml._inputs.frames import is_frame, refuse_lazy_frame
from fastml._inputs.libraries import native_frame, python_rows, split_frame, uniform_numbers
from fastml._kernels.primitives.extent import largest_size
from fastml._runtime.memory import require_memory

FEW_ROWS = 8  # up to here, a loop over the values costs less than a few calls for each column
_PLAIN = {kind: Encoding(kind) for kind in ("boolean", "integer", "float32", "number", "empty")}
_PLAIN_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_})


class Schema:
    """What the columns of a table held in fit, so that later tables get the same numbers for the same values."""

    def __init__(self, encodings: list[Encoding]) -> None:
        self.encodings = encodings

    @cached_property
    def categories(self) -> list[np.ndarray | None]:
        """For each column, None if it is numeric, or else its categories in the order of their codes."""
        return [encoding.categories for encoding in self.encodings]

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([categories is not None for categories in self.categories])

    @cached_property
    def most_categories(self) -> int:
        return max((len(each) for each in self.categories if each is not None), default=0)

    @cached_property
    def float32_columns(self) -> np.ndarray:
        return np.flatnonzero([encoding.kind == "float32" for encoding in self.encodings])

    @cached_property
    def is_plain(self) -> bool:
        return all(encoding.is_plain for encoding in self.encodings)

    def reads_as(self, other: "Schema") -> bool:
        """Whether both give every table the same numbers."""
        return len(self.encodings) == len(other.encodings) and (
            self is other
            or all(
                one.origin == two.origin and np.array_equal(one.categories, two.categories)  # type: ignore[arg-type]
                for one, two in zip(self.encodings, other.encodings, strict=True)
            )
        )

    def united(self, later: "Schema") -> "Schema":
        """For a table that comes in chunks."""
        encodings = []
        for column, pair in enumerate(zip(self.encodings, later.encodings, strict=True)):
            try:
                encodings.append(united(*pair))
            except ValueError as error:
                raise ValueError(f"Column {column} of X {error}") from None
        return Schema(encodings)

    def describe(self, column: int, number: float) -> Any:
        """The user's value for a number of the matrix; None for NaN.

        A time is rounded down to its column's precision, so `x <= number` holds for the same values either way.
        """
        return self.encodings[column].describe(float(number))

    def read(self, X: Any, owner: str) -> np.ndarray:
        """X as a matrix. `owner` is the estimator's name, for errors."""
        if self.is_plain and _is_clean(X) and X.shape[1] == len(self.encodings):
            _has_missing(X, X)
            return X
        source = _as_source(X, self.is_plain)
        check_width(source.shape[1], len(self.encodings), owner)
        table: np.ndarray | None
        if self.is_plain and (numbers := _numbers(source)) is not None:
            table = _as_floats(numbers, np.can_cast(numbers.dtype, FLOAT32))
        elif source.shape[0] > FEW_ROWS or (table := self._read_few(source)) is None:
            table = _by_column(source, partial(self._encode, not is_frame(source)))
        _has_missing(table, source)
        return table

    def _encode(self, parses: bool, j: int, column: Column) -> np.ndarray:
        encoding = self.encodings[j]
        return encoding.encode(parsed(column) if parses and encoding.categories is None else column)

    def _read_few(self, source: Any) -> np.ndarray | None:
        """None unless each value is a category or stands for itself: the general path also words the errors."""
        if not (self._takes_python_values and (is_frame(source) or source.dtype.kind in "OU")):
            return None
        rows = python_rows(source) if is_frame(source) else source.tolist()
        try:
            coded = [list(row) for row in rows]
            for row in coded:
                for j, code in self._coders:
                    row[j] = code(row[j])
            return np.array(coded, FLOAT64) if all(_PLAIN_TYPES.issuperset(map(type, row)) for row in coded) else None
        except (TypeError, ValueError, OverflowError):
            return None

    @cached_property
    def _takes_python_values(self) -> bool:
        return all(encoding.is_plain or encoding.kind == "category" for encoding in self.encodings)

    @cached_property
    def _coders(self) -> list[tuple[int, Callable[[Any], float]]]:
        return [(j, encoding.code) for j, encoding in enumerate(self.encodings) if encoding.kind == "category"]

    def to_state(self) -> dict[str, list[Any]]:
        """NumPy arrays and builtins: for each field of an encoding, a list with an entry for each column."""
        return {field.name: [getattr(each, field.name) for each in self.encodings] for field in fields(Encoding)}

    @classmethod
    def from_state(cls, state: dict[str, list[Any]]) -> "Schema":
        return cls(list(map(Encoding, *(state[field.name] for field in fields(Encoding)))))


def learn_table(X: Any) -> tuple[np.ndarray, Schema]:
    """X as a matrix, and the schema that reads more of the same."""
    source = X if _is_clean(X) else _as_source(X, False)
    numbers = _numbers(source)
    largest = 0
    if numbers is not None and numbers.dtype.kind in "iu" and numbers.itemsize > 2:
        largest = max(-int(numbers.min()), int(numbers.max()))
    encodings: list[Encoding] = []

    def learn(_: int, column: Column) -> np.ndarray:
        column = column if is_frame(source) else parsed(column)  # a frame's columns have declared types
        encodings.append(learn_encoding(column))
        return encodings[-1].encode(column)

    if numbers is None or largest >= EXACT_BELOW:
        table = _by_column(source if numbers is None else numbers, learn)
        _has_missing(table, source)
        return table, Schema(encodings)
    kind = number_kind(numbers.dtype)
    table = _as_floats(numbers, kind != "number" and largest <= FLOAT32_EXACT_TO)
    encodings += [_PLAIN[kind]] * table.shape[1]
    if _has_missing(table, source):
        for j in np.flatnonzero(np.isnan(table[:: len(table) // 64 + 1]).all(axis=0)):
            if np.isnan(table[:, j]).all():
                encodings[j] = _PLAIN["empty"]
    return table, Schema(encodings)


def with_categories(table: np.ndarray, schema: Schema, columns: list[int]) -> tuple[np.ndarray, Schema]:
    """With the distinct values of these columns as categories."""
    if not (columns := [column for column in set(columns) if not schema.is_category[column]]):
        return table, schema
    table, encodings = table.copy("K"), list(schema.encodings)
    for column in columns:
        known = ~np.isnan(table[:, column])
        distinct, table[known, column] = np.unique(table[known, column], return_inverse=True)
        if len(distinct):
            values = as_one_dtype(list(map(encodings[column].describe, distinct.tolist())))
            encodings[column] = Encoding("category", values, zone=encodings[column].zone)
    return table, Schema(encodings)


def distinct_table(X: Any) -> np.ndarray:
    """X as a matrix in which two numbers of a column are equal only if their values are. Text is not parsed."""

    def distinguish(_: int, column: Column) -> np.ndarray:
        encoding = learn_encoding(column)
        numbers = encoding.encode(column)
        return indexed(column)[0] if encoding.may_merge(numbers) else numbers

    source = _as_source(X, False)
    if (numbers := _numbers(source)) is not None and numbers.dtype.kind == "f":
        table = _as_floats(numbers, numbers.itemsize <= 4)
    else:
        table = _by_column(source, distinguish)
    _has_missing(table, source)
    return table


def _is_clean(X: Any) -> bool:
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in (FLOAT64, FLOAT32)
        and (flags := X.flags).behaved
        and flags.forc
        and 0 < X.size <= MOST_SIDE
    )


def _has_missing(table: np.ndarray, source: Any) -> bool:
    """Whether the table holds NaN. Infinity is an error."""
    values = table.ravel("K")
    if not math.isnan(largest_size(values)):
        return False
    if math.isinf(np.fmax.reduce(values)) or math.isinf(np.fmin.reduce(values)):
        row, column = np.argwhere(np.isinf(table))[0].tolist()
        raise not_finite("X", math.inf, row, column, source)
    return True


def _as_source(X: Any, expect_numbers: bool) -> Any:
    """X, with two dimensions and not empty: a frame, a CSR array, or an ndarray that keeps each value's type."""
    if is_frame(X):
        X = native_frame(X)
    elif issparse(X):
        return as_sparse(X)
    elif isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        X = np.where(X.mask, np.array("NaT", X.dtype) if X.dtype.kind in "mM" else np.array(None), X.data)
    elif isinstance(X, list | tuple):
        X = _from_rows(X, expect_numbers)
    else:
        refuse_lazy_frame(X, "X")
        X = np.asarray(X)
    if type(X) is np.ndarray and X.dtype.kind in "cV":
        as_numbers(X, "X")  # words the error
    check_shape(X.shape, "X")
    return X


def _from_rows(rows: Any, expect_numbers: bool) -> np.ndarray:
    try:
        if all(isinstance(row, np.ndarray) and row.dtype == rows[0].dtype for row in rows):
            return np.array(rows)
        if expect_numbers and (array := np.array(rows)).dtype.kind in "biuf":
            return array
        array = np.array(rows, object)  # or NumPy would make text of numbers, and floats of large integers
    except ValueError:
        return as_numbers(rows, "X")  # words the error for ragged rows
    if array.ndim == 1 and any(isinstance(row, list | tuple | np.ndarray) for row in rows):
        return as_numbers(rows, "X")
    return array


def _numbers(source: Any) -> np.ndarray | None:
    """The source as one array of real numbers, if it is one."""
    if type(source) is np.ndarray:
        return source if source.dtype.kind in "biuf" else None
    return as_dense(source) if issparse(source) else uniform_numbers(source)


def _as_floats(numbers: np.ndarray, narrow: bool) -> np.ndarray:
    dtype = FLOAT32 if narrow else FLOAT64
    if numbers.dtype == dtype and _is_clean(numbers):
        return numbers
    if numbers.flags.c_contiguous or abs(numbers.strides[0]) >= abs(numbers.strides[1]):
        return kernel_ready(numbers, dtype)
    return kernel_ready(numbers.T, dtype).T


def _by_column(source: Any, encode: Callable[[int, Column], np.ndarray]) -> np.ndarray:
    natives: Iterable[Any]
    natives, read = split_frame(source) if is_frame(source) else (as_dense(source).T, from_array)
    shape = source.shape[::-1]
    require_memory(8 * math.prod(shape), "The table as numbers", "Pass it in parts.")
    columns = np.empty(shape, FLOAT32)
    for j, native in enumerate(natives):
        try:
            numbers = encode(j, read(native))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Column {column_name(source, j)} of X {error}") from None
        if not np.can_cast(numbers.dtype, columns.dtype) and columns.dtype == FLOAT32:
            narrow, columns = columns[:j], np.empty(shape, FLOAT64)
            columns[:j] = narrow
        columns[j] = numbers
    return columns.T
