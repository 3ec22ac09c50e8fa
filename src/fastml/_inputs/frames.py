"""pandas, polars and Arrow frames."""

from typing import Any

import narwhals as nw
import numpy as np


def is_frame(X: Any) -> bool:
    if type(X) in (np.ndarray, list, tuple):
        return False
    if isinstance(X, nw.DataFrame):
        return True
    known = nw.dependencies  # its general test takes 20 times as long as the others
    return known.is_pandas_dataframe(X) or known.is_polars_dataframe(X) or known.is_into_dataframe(X)


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask")


def refuse_lazy_frame(X: Any, name: str) -> None:
    if is_dask(X):
        raise TypeError(f"{name} is a Dask collection, but is needed in memory here. If it fits, call compute() on it.")
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError(f"{name} is a lazy frame. Call collect() on it first.")


def as_array(values: Any, name: str) -> np.ndarray:
    """`np.asarray` of a dense container, with errors that name it."""
    if type(values) is np.ndarray:
        return values
    refuse_lazy_frame(values, name)
    if nw.dependencies.is_pyarrow_chunked_array(values) and hasattr(values.type, "index_type"):
        values = values.cast(
            values.type.value_type
        )  # Arrow's own conversion gives a null one of the dictionary's values
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length: {error}") from None


def column_labels(X: Any) -> list[Any] | None:
    """A frame's column labels, of whatever type; None for anything else."""
    if not is_frame(X):
        return None
    return X.columns.tolist() if nw.dependencies.is_pandas_dataframe(X) else nw.from_native(X).columns


def _columns(X: Any) -> list[nw.Series[Any]]:
    if nw.dependencies.is_pandas_dataframe(X):  # its labels may repeat
        return [nw.from_native(column, series_only=True) for _, column in X.items()]
    return list(nw.from_native(X, eager_only=True).iter_columns())


def _numeric_column(column: nw.Series[Any], name: str) -> np.ndarray:
    """The column's numbers, NaN where one is missing."""
    values = as_array(column.to_native() if column.implementation.is_pyarrow() else column.to_numpy(), name)
    if values.dtype.kind in "biuf":
        return values
    missing = column.is_null().to_numpy()
    present = values[~missing]
    if values.dtype.kind == "O" and not any(isinstance(value, str | bytes) for value in present):
        try:
            numbers = np.full(len(values), np.nan)
            numbers[~missing] = present
            return numbers
        except (TypeError, ValueError):
            pass
    raise ValueError(
        f"Column {column.name!r} of {name} holds {column.dtype} values, but must hold numbers. "
        "Encode it (with OneHotEncoder, say) or drop it."
    )


def frame_values(X: Any, name: str, keep_sparse: bool = False) -> Any:
    """A frame's numbers, in any layout; with `keep_sparse`, those of `get_dummies(sparse=True)` as a sparse matrix."""
    if 0 in X.shape:
        return np.empty(X.shape)
    if nw.dependencies.is_pandas_dataframe(X):
        dtypes = set(X.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return X.to_numpy(np.result_type(*dtypes))  # often a view
        if keep_sparse and all(dtype.kind in "biuf" and getattr(dtype, "fill_value", 1) == 0 for dtype in dtypes):
            return X.sparse.to_coo()
    elif all(dtype.is_float() or dtype.is_integer() for dtype in nw.from_native(X).schema.values()):
        return nw.from_native(X, eager_only=True).to_numpy()
    return np.stack([_numeric_column(column, name) for column in _columns(X)]).T


def frame_columns(X: Any, name: str) -> list[np.ndarray]:
    """Each column in its own dtype."""
    return [as_array(column.to_native(), name) for column in _columns(X)]
