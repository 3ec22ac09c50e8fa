"""Baskets: iterables of items, one-hot matrices and frames, and long tables."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import coo_array, csc_array, csr_array, issparse

from fastml._inputs.arrays import MOST_SIDE, kernel_ready
from fastml._inputs.columns import is_missing
from fastml._inputs.frames import column_labels, frame_values, is_frame, refuse_lazy_frame
from fastml._kernels.itemsets.baskets import Entries
from fastml._kernels.primitives.csr import true_cells
from fastml._kernels.primitives.objects import Numbering
from fastml._runtime.memory import require_memory

CHUNK = 4096
LONG_TABLE = "For a table with a row for each item in each basket, name its columns with basket= and item=."


class Baskets(NamedTuple):
    entries: Entries
    values: Sequence[Any]  # of the item numbers; some may be missing values
    is_ordered: bool  # whether the numbers' order means something, as that of columns does


def _checked(items: np.ndarray, starts: np.ndarray, values: Sequence[Any], is_ordered: bool) -> Baskets:
    if len(starts) < 2:
        raise ValueError("There are no baskets.")
    if len(items) + len(starts) > MOST_SIDE:
        raise ValueError(
            f"The baskets and their items may number {MOST_SIDE:,} together, not {len(items) + len(starts):,}."
        )
    return Baskets(
        Entries(kernel_ready(items, np.int32), kernel_ready(starts, np.int64), len(values)), values, is_ordered
    )


def as_items(basket: Any) -> list[Any]:
    """The items of one basket, in a new list."""
    if type(basket) in (list, tuple, set, frozenset):
        return list(basket)
    if isinstance(basket, Mapping):
        raise TypeError("A basket is a dict. Pass a list of its keys, or of its (key, value) pairs, as the items.")
    if isinstance(basket, str | bytes):
        raise TypeError(
            f"A basket is the string {basket[:40]!r}. Pass a list of its items: split it, or wrap it as [item]."
        )
    if hasattr(basket, "to_pylist") or hasattr(basket, "as_py"):  # Arrow's scalars do not equal Python's
        return basket.to_pylist() if hasattr(basket, "to_pylist") else as_items(basket.as_py())
    if isinstance(basket, np.ndarray) and basket.ndim == 1 and basket.dtype.kind not in "mM":
        return basket.tolist()
    if isinstance(basket, Iterable):
        return list(basket)
    if is_missing(basket):
        return []
    raise TypeError(f"Each basket must be a list or another iterable of items, but one is {basket!r}.")


def _looks_one_hot(values: list[Any], starts: np.ndarray) -> bool:
    present = list(islice((value for value in values if not is_missing(value)), 3))
    if not present or not set(present) <= {0, 1}:
        return False
    is_matrix = (np.diff(starts) == starts[1]).all() and starts[1] > (2 if len(values) == len(present) else 1)
    return all(isinstance(value, bool | np.bool_) for value in present) or (
        is_matrix and len(values) > 1 and 1 in present
    )


def _from_iterables(baskets: Iterable[Any]) -> Baskets:
    if isinstance(baskets, list | tuple):
        sample = [len(basket) for basket in baskets[:: len(baskets) // 64 + 1] if type(basket) in (list, tuple, set)]
        source, numbering = (
            iter(baskets),
            Numbering(len(baskets) * (2 * sorted(sample or [0])[len(sample) * 3 // 4] + 4)),
        )
    else:  # a generator may use one list again, or spoil each group as groupby does
        source, numbering = map(as_items, baskets), Numbering(2**16)
    while chunk := list(islice(source, CHUNK)):
        try:
            numbering.extend(chunk, as_items)
        except TypeError as error:
            if "unhashable" not in str(error):
                raise
            raise TypeError(
                f"An item must be hashable, as strings, numbers and tuples are: {error}. "
                "From a groupby, pass its .agg(list)."
            ) from None
    items, starts, values = numbering.result()
    if _looks_one_hot(values, starts):
        raise ValueError(
            "The baskets look like rows of a one-hot matrix. If they are, fill any missing values and pass "
            "np.array(baskets, dtype=bool)."
        )
    return _checked(items, starts, values, False)


def _refuse_value(value: Any, column: Any) -> ValueError:
    mend = "Fill it, with fillna(False), say." if value != value else "If these are quantities, pass `baskets > 0`."
    return ValueError(
        f"One-hot baskets hold only True, False, 0 and 1, but column {column!r} has {value}. {mend} "
        f"If each row lists a basket's items, pass the rows as lists. {LONG_TABLE}"
    )


def _from_matrix(matrix: Any, names: Sequence[Any]) -> Baskets:
    if issparse(matrix):
        matrix = csr_array(matrix, copy=matrix.format == "csr" and not matrix.has_canonical_format)
        matrix.check_format()
        matrix.sum_duplicates()
        is_one = matrix.data == 1
        if len(wrong := np.flatnonzero(is_one != (matrix.data != 0))):
            raise _refuse_value(matrix.data[wrong[0]], names[matrix.indices[wrong[0]]])
        if is_one.all():
            return _checked(matrix.indices, matrix.indptr, names, True)
        return _checked(matrix.indices[is_one], np.append(0, is_one.cumsum())[matrix.indptr], names, True)
    if 0 in matrix.shape:
        return _checked(np.empty(0), np.zeros(len(matrix) + 1), names, True)
    if matrix.dtype != bool:
        require_memory(2 * matrix.size, "A boolean copy of the baskets", "Pass a sparse matrix.")
        numbers, matrix = matrix, matrix == 1
        if np.count_nonzero(matrix) != np.count_nonzero(numbers):
            row, column = np.unravel_index(np.argmax(numbers != matrix), matrix.shape)
            raise _refuse_value(numbers[row, column], names[int(column)])
    if not matrix.flags.fnc:
        return _checked(*true_cells(kernel_ready(matrix, bool)), names, True)
    rows, starts = true_cells(kernel_ready(matrix.T, bool))
    starts = starts.astype(np.int32) if len(rows) <= MOST_SIDE else starts
    by_rows = csc_array((np.ones(len(rows), bool), rows, starts), shape=matrix.shape).tocsr()
    return _checked(by_rows.indices, by_rows.indptr, names, True)


def _from_frame(frame: Any) -> Baskets:
    names = column_labels(frame) or []
    if len(set(names)) < len(names):
        raise ValueError(
            f"Each item needs one column, but {next(name for name in names if names.count(name) > 1)!r} has several. "
            "Join them, with frame.T.groupby(level=0).any().T in pandas."
        )
    try:
        matrix = frame_values(frame, "baskets", keep_sparse=True)
    except ValueError as error:
        raise ValueError(
            f"{str(error).partition(', but')[0]}, so the frame is not one-hot. {LONG_TABLE} If a column holds lists of "
            "items, pass that column; if each row lists one basket's items and nothing else, pass frame.to_numpy()."
        ) from None
    return _from_matrix(matrix, names)


def _numbered(frame: Any, name: Any) -> tuple[np.ndarray, Any]:
    """A column's values as numbers from 0, or -1 where one is missing; and the distinct values."""
    if (labels := column_labels(frame) or []).count(name) != 1:
        raise ValueError(f"The frame must have one column named {name!r}; it has {labels}.")
    if is_pandas_dataframe(frame):
        return frame[name].factorize()
    column = nw.from_native(frame, eager_only=True)[name]
    column = column.fill_nan(None) if column.dtype.is_float() else column
    column = column.cast(nw.String) if column.dtype in (nw.Categorical, nw.Enum) else column
    if column.null_count() == len(column):
        return np.full(len(column), -1), column[:0]
    numbers = column.rank("dense").cast(nw.Int64).fill_null(0).to_numpy() - 1
    rows = np.empty(numbers.max() + 2, np.int64)
    rows[numbers] = np.arange(len(numbers))
    distinct = column[rows[:-1]]
    if distinct.dtype in (nw.Datetime, nw.Duration) and len(set(distinct.to_list())) < len(distinct):  # nanoseconds
        return numbers, list(distinct.to_numpy())
    return numbers, distinct


def _from_long_table(frame: Any, basket: Any, item: Any) -> Baskets:
    if basket is None or item is None or not is_frame(frame):
        raise ValueError("basket= and item= go together, and name two columns of a data frame.")
    (rows, ids), (items, values) = _numbered(frame, basket), _numbered(frame, item)
    if (rows < 0).any():
        raise ValueError(
            f"Column {basket!r} has a missing value at row {rows.argmin()}, whose item has no basket. Drop that row."
        )
    known = items >= 0
    matrix = coo_array((known[known], (rows[known], items[known])), shape=(len(ids), len(values))).tocsr()
    return _checked(matrix.indices, matrix.indptr, values if isinstance(values, list) else values.to_list(), False)


def read_baskets(baskets: Any, basket: Any = None, item: Any = None) -> Baskets:
    refuse_lazy_frame(baskets, "baskets")
    if basket is not None or item is not None:
        return _from_long_table(baskets, basket, item)
    if is_frame(baskets):
        return _from_frame(baskets)
    if issparse(baskets) or (isinstance(baskets, np.ndarray) and baskets.dtype.kind in "biuf"):
        if baskets.ndim != 2:
            raise ValueError(f"A one-hot matrix has a row for each basket, but this one has shape {baskets.shape}.")
        matrix = baskets if issparse(baskets) else np.ma.filled(baskets, 0).view(np.ndarray)
        return _from_matrix(matrix, range(baskets.shape[1]))
    if isinstance(baskets, str | bytes) or not isinstance(baskets, Iterable):
        raise TypeError(
            f"baskets must be an iterable of baskets, a one-hot matrix or a data frame, not {type(baskets).__name__}."
        )
    for method in ("to_list", "to_pylist"):  # a series
        baskets = getattr(baskets, method)() if hasattr(baskets, method) else baskets
    return _from_iterables(baskets.values() if isinstance(baskets, Mapping) else baskets)
