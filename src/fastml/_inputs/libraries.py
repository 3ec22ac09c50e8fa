"""The columns of pandas, polars and Arrow frames, each through its own library's hashing and buffers."""

from collections.abc import Callable, Iterable
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import (
    get_pandas,
    get_polars,
    get_pyarrow,
    is_pandas_dataframe,
    is_polars_dataframe,
    is_pyarrow_table,
)

from fastml._inputs.columns import Column, from_array, from_codes, from_numbers, from_objects, from_ticks, zone_name
from fastml._inputs.frames import frame_values


def native_frame(X: Any) -> Any:
    """The frame as one of the three libraries' own."""
    X = nw.to_native(X, pass_through=True) if isinstance(X, nw.DataFrame) else X
    if is_pandas_dataframe(X) or is_polars_dataframe(X) or is_pyarrow_table(X):
        return X
    return nw.from_native(X, eager_only=True).to_pandas()


def split_frame(X: Any) -> tuple[Iterable[Any], Callable[[Any], Column]]:
    """The library's own columns, and the function that reads one."""
    if is_pandas_dataframe(X):
        return (series for _, series in X.items()), _from_pandas
    return (X.get_columns(), _from_polars) if is_polars_dataframe(X) else (X.columns, _from_arrow)


def uniform_numbers(X: Any) -> np.ndarray | None:
    """The frame as a matrix, often a view, if all its columns have one dtype that the matrix can keep."""
    if is_pandas_dataframe(X):
        dtype, *others = set(X.dtypes.tolist())
        return X.to_numpy() if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None
    if is_polars_dataframe(X):
        dtype, *others = set(X.dtypes)
        return frame_values(X, "X") if not others and dtype.is_float() else None
    return None


def python_rows(X: Any) -> Iterable[Any]:
    """The rows of a small frame as Python objects, in the fewest calls to its library."""
    if is_pandas_dataframe(X):
        if len(X) == 1 and hasattr(X, "_iter_column_arrays"):  # not public, but 4-7 times as fast on text
            return [[values[0] for values in X._iter_column_arrays()]]
        return X.to_numpy(object).tolist()
    return X.rows() if is_polars_dataframe(X) else zip(*(column.to_pylist() for column in X.columns), strict=True)


def _from_pandas(series: Any) -> Column:
    pd, dtype = get_pandas(), series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series.to_numpy())
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        return from_codes(array.codes, dtype.categories.tolist())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return from_array(array.tz_convert(None).to_numpy())._replace(zone=zone_name(dtype.tz))
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__())
    if isinstance(array, pd.arrays.FloatingArray):
        return from_numbers(array.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        return from_numbers(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    return from_array(np.asarray(array))


def _from_polars(series: Any) -> Column:
    pl, dtype = get_polars(), series.dtype
    if dtype.is_float():
        return from_numbers(series.to_numpy())
    if dtype == pl.String:  # a mapping of its own, where polars would add the strings to a global one
        series = series.cast(pl.Categorical(pl.Categories.random()) if hasattr(pl, "Categories") else pl.Categorical)
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        used = series.unique().drop_nulls()
        codes = used.to_physical().to_numpy()
        places = np.full(int(codes.max(initial=0)) + 2, -1)
        places[codes] = np.arange(len(codes))
        physical = series.to_physical()
        physical = physical.cast(pl.Int64).fill_null(-1) if series.has_nulls() else physical
        return Column("category", places.take(physical.to_numpy()), levels=used.to_list())
    if (
        dtype.is_decimal()
        or "128" in str(dtype)
        or not (dtype.is_integer() or dtype.is_temporal() or dtype == pl.Boolean)
    ):
        return from_objects(series.to_list())
    values, missing = series.to_physical(), None
    if series.has_nulls():
        values, missing = values.fill_null(strategy="zero"), series.is_null().to_numpy()
    if not dtype.is_temporal():
        return from_numbers(values.to_numpy(), missing)
    kind = type(dtype).__name__.lower()
    unit = getattr(dtype, "time_unit", "D" if kind == "date" else "ns")
    return from_ticks(kind, values.to_numpy(), unit, missing, getattr(dtype, "time_zone", None))


def _from_arrow(chunks: Any) -> Column:
    pa, dtype = get_pyarrow(), chunks.type
    types = pa.types
    if types.is_floating(dtype):
        return from_numbers(chunks.to_numpy())
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        codes, levels = _dictionary(chunks.dictionary_encode())
        return Column("objects", codes, levels=levels)
    if types.is_dictionary(dtype):
        return from_codes(*_dictionary(chunks))
    missing = chunks.is_null().to_numpy() if chunks.null_count else None
    if types.is_integer(dtype) or types.is_boolean(dtype):
        return from_numbers(_filled(chunks, False if types.is_boolean(dtype) else 0), missing)
    kinds = {
        "date": types.is_date,
        "datetime": types.is_timestamp,
        "duration": types.is_duration,
        "time": types.is_time,
    }
    for kind, is_kind in kinds.items():
        if is_kind(dtype):
            narrow = dtype.bit_width == 32
            ticks = _filled(chunks.cast(pa.int32() if narrow else pa.int64()), 0)
            unit = getattr(dtype, "unit", "D" if narrow else "ms")
            return from_ticks(kind, ticks, unit, missing, getattr(dtype, "tz", None))
    return from_objects(chunks.to_pylist())


def _filled(chunks: Any, filler: Any) -> np.ndarray:
    return (chunks.fill_null(filler) if chunks.null_count else chunks).to_numpy()


def _dictionary(chunks: Any) -> tuple[np.ndarray, list[Any]]:
    levels: list[Any] = []
    codes, last = [], None
    for chunk in chunks.chunks:
        if last is None or not chunk.dictionary.equals(last):  # each chunk may have its own
            start, last = len(levels), chunk.dictionary
            levels += last.to_pylist()
        indices = _filled(chunk.indices.cast("int64"), -1)
        codes.append(np.where(indices < 0, -1, indices + start) if start else indices)
    return np.concatenate(codes) if len(codes) > 1 else codes[0], levels
