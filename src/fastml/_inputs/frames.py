"""pandas, polars and Arrow frames."""

from typing import Any

import narwhals as nw
import numpy as np

FEW_ROWS = 64


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X)


def column_labels(X: Any) -> list[Any] | None:
    """A frame's column labels, of whatever type; None for anything else."""
    if not is_frame(X):
        return None
    return X.columns.tolist() if nw.dependencies.is_pandas_dataframe(X) else nw.from_native(X).columns


def _numeric_column(column: nw.Series[Any], name: str) -> np.ndarray:
    """The column's numbers, NaN where one is missing."""
    values = np.asarray(column.to_numpy())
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
        f"Column {column.name!r} of {name} holds {column.dtype} values, but only numbers have distances. "
        "Encode it (with OneHotEncoder, say) or drop it."
    )


def frame_values(X: Any, name: str) -> np.ndarray:
    """A frame's numbers, in any layout."""
    if nw.dependencies.is_pandas_dataframe(X) and np.asarray(X if len(X) <= FEW_ROWS else X[:1]).dtype.kind in "biuf":
        return np.asarray(X)  # often a view
    frame = nw.from_native(X, eager_only=True)
    if all(dtype.is_float() or dtype.is_integer() for dtype in frame.schema.values()) and frame.columns:
        return frame.to_numpy()
    columns = [_numeric_column(column, name) for column in frame.iter_columns()]
    return np.stack(columns).T if columns else np.empty(frame.shape)


def frame_columns(X: Any) -> list[np.ndarray]:
    """Each column in its own dtype."""
    return [np.asarray(column.to_native()) for column in nw.from_native(X, eager_only=True).iter_columns()]
