"""What comes with each row: class labels, regression targets and weights."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import FLOAT64, as_numbers, kernel_ready, require_finite
from fastml._inputs.frames import frame_columns, is_frame

EXTREME_WEIGHT = 1e100
COUNTED_SPAN = 2**16  # integer labels this close together are counted, not sorted


def _check_rows(values: np.ndarray, n_rows: int, name: str) -> None:
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(
            f"{name} must have one value or one row of values for each sample; its shape is {values.shape}."
        )
    if len(values) != n_rows:
        raise ValueError(f"Inconsistent numbers of samples: X has {n_rows} rows, but {name} has {len(values)}.")


def _require_given(y: Any) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return y.toarray() if issparse(y) else y


def as_targets(y: Any, n_rows: int) -> np.ndarray:
    """Finite numbers, one or a row for each sample; float32 stays float32."""
    values = as_numbers(_require_given(y), "y")
    _check_rows(values, n_rows, "y")
    values = np.array(values, values.dtype if values.dtype == np.float32 else FLOAT64, order="C")
    require_finite(values, "y", y)
    return values


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Float64 weights, finite, not negative and not all zero; or None."""
    if sample_weight is None:
        return None
    values = as_numbers(sample_weight, "sample_weight")
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), one weight for each row; got {values.shape}.")
    values = kernel_ready(values, FLOAT64)
    if (largest := require_finite(values, "sample_weight")) == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be non-zero.")
    if not 1 / EXTREME_WEIGHT <= largest <= EXTREME_WEIGHT:
        raise ValueError(f"The largest sample_weight, {largest}, is too extreme for sums. Divide all weights by it.")
    if values.min() < 0:
        raise ValueError(f"Negative values are not allowed in sample_weight: row {values.argmin()} has {values.min()}.")
    return values


def _is_missing(label: Any) -> bool:
    same = label == label  # NaN and NaT are not; pandas' NA does not say
    return label is None or not isinstance(same, bool | np.bool_) or not same


def _encode_objects(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct = set(column)
    try:
        ordered = sorted(distinct, key=repr if any(map(_is_missing, distinct)) else None)
    except TypeError:
        if len(kinds := sorted({type(label).__name__ for label in distinct})) > 1:
            raise ValueError(f"y mixes labels of the types {kinds}. Convert them to one type.") from None
        ordered = sorted(distinct, key=repr)
    numbers = {label: number for number, label in enumerate(ordered)}
    return np.fromiter(ordered, object), np.fromiter(map(numbers.__getitem__, column), np.int64, len(column))


def _encode(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if column.dtype.kind == "i" and int(column.max()) - int(lowest := column.min()) < COUNTED_SPAN:
        offsets = column - np.int64(lowest)
        present = np.bincount(offsets) > 0
        return (present.nonzero()[0] + lowest).astype(column.dtype), (present.cumsum() - 1)[offsets]
    classes, numbers = _encode_objects(column) if column.dtype == object else np.unique(column, return_inverse=True)
    for label in classes if classes.dtype.kind in "OfcmM" else ():
        if _is_missing(label):
            raise ValueError(f"y contains a missing label (NaN or the like: {label!r}). Drop those rows.")
        if isinstance(label, Real | complex) and (isinstance(label, complex) or not float(label).is_integer()):
            raise ValueError(
                f"Unknown label type: continuous. y holds {label}, but a classifier needs classes. "
                "Use a regressor, or turn the values into strings."
            )
    return classes, numbers


def as_labels(y: Any, n_rows: int) -> tuple[list[np.ndarray], np.ndarray, int]:
    """Each output's sorted classes, the class numbers as (n_outputs, n_rows), and how many dimensions y had."""
    y = _require_given(y)
    if np.ma.is_masked(y):
        raise ValueError("y contains a missing label (a masked value). Drop those rows.")
    labels = np.asarray(y)
    if labels.dtype.kind in "US" and isinstance(y, list | tuple):  # NumPy has made text of any number or NaN
        objects = np.array(y, object)
        labels = labels if all(isinstance(label, str | bytes) for label in objects.flat) else objects
    _check_rows(labels, n_rows, "y")
    columns = frame_columns(y) if is_frame(y) else labels.reshape(n_rows, -1).T
    classes, numbers = zip(*map(_encode, columns), strict=True)
    return list(classes), np.array(numbers), labels.ndim
