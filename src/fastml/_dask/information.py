"""Entropies from the weight of each class in each value, added up over the partitions."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._dask.parts import Part, Parts
from fastml._inputs.columns import Column, from_array, is_missing
from fastml._inputs.encodings import indexed
from fastml._inputs.frames import is_frame
from fastml._inputs.libraries import split_frame
from fastml._kernels.information.contingency import count_codes
from fastml._kernels.information.discrete import column_entropies
from fastml._kernels.primitives.extent import integer_range

MOST_VALUES, SMALL_RANGE = 1_000_000, 4096
Tables = list[dict[Any, np.ndarray]]


def _coded(column: Column) -> tuple[np.ndarray, Any]:
    """Codes from 0, or -1 where a value is missing; and what they stand for."""
    if column.kind == "integer" and column.values.dtype.kind == "i" and column.missing is None:
        low, high = integer_range(column.values)
        if high - low < SMALL_RANGE:
            return np.subtract(column.values, low, dtype=np.int64), range(low, high + 1)
    if column.values.dtype.kind == "f" and np.isinf(column.values).any():
        raise ValueError("Input X contains infinity.")
    return indexed(column)


def _checked(table: dict[Any, np.ndarray]) -> dict[Any, np.ndarray]:
    if len(table) > MOST_VALUES:
        raise ValueError(f"A column has more than {MOST_VALUES:,} distinct values. Bin it first, or leave it out.")
    return table


def _count(part: Part, classes: np.ndarray) -> Tables:
    X, labels, tables = part.X, part.labels(classes), []
    columns, read = (
        split_frame(X) if is_frame(X) else (np.asfortranarray(X.toarray() if issparse(X) else X).T, from_array)
    )
    for codes, levels in (_coded(read(column)) for column in columns):
        counts = count_codes(
            np.asarray(codes, np.int64)[:, None], [max(len(levels), 1)], labels, len(classes), part.weights
        )[0].T
        table: dict[Any, np.ndarray] = {}
        for code in np.flatnonzero(counts.any(axis=1)).tolist():
            value = None if code >= len(levels) or is_missing(levels[code]) else levels[code]
            table[value] = table.get(value, 0) + counts[code]
        tables.append(_checked(table))
    return tables


def _add(one: Tables, other: Tables) -> Tables:
    return [
        _checked(a | {value: a.get(value, 0) + counts for value, counts in b.items()})
        for a, b in zip(one, other, strict=True)
    ]


def entropies(X: Any, y: Any, sample_weight: Any, conditional: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each cell of a column's table is then one weighted row of the in-memory sum."""
    parts = Parts(X if X.ndim > 1 else X.to_frame() if hasattr(X, "to_frame") else X[:, None], y, sample_weight)
    classes, found = parts.classes(any_values=True)[0], []
    for table in parts.total(_count, classes, combine=_add):
        values, labels = np.nonzero(cells := np.array(list(table.values()), np.float64))
        found.append(
            column_entropies(values[:, None].copy(), labels.copy(), len(classes), cells[values, labels], conditional)
        )
    gains, own = np.array(found)[:, :, 0].T.copy()
    return gains, own


def class_weights(y: Any, sample_weight: Any) -> np.ndarray:
    return Parts(
        y.to_frame() if hasattr(y, "to_frame") else y[:, None] if y.ndim == 1 else y, y, sample_weight
    ).classes(True)[1]
