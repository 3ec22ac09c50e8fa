"""The parameters that name columns."""

from collections.abc import Iterable
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from fastml._inputs.parameters import check_choice


def _numbers_of(parameter: str, columns: Iterable[Any], names: np.ndarray | None, n_columns: int) -> list[int]:
    known = {} if names is None else {name: number for number, name in enumerate(names)}
    numbers = [known.get(column) if isinstance(column, str) else column for column in columns]
    for column, number in zip(columns, numbers, strict=True):
        if not isinstance(number, Integral) or not 0 <= int(number) < n_columns:
            raise ValueError(
                f"{parameter} has {column!r}, which is not a name or number of one of the {n_columns} columns of X."
            )
    return list(map(int, numbers))  # type: ignore[arg-type]


def declared_categories(declared: Any, names: np.ndarray | None, n_columns: int) -> list[int]:
    """The columns that `categorical_features` lists, by mask, number or name."""
    if declared is None or (
        isinstance(declared, str) and check_choice("categorical_features", declared, ("from_dtype",))
    ):
        return []
    if (columns := np.asarray(declared)).ndim != 1 or (columns.dtype == bool and len(columns) != n_columns):
        raise ValueError(f"categorical_features must list columns, or be a mask of {n_columns}; got {declared!r}.")
    return _numbers_of(
        "categorical_features",
        (np.flatnonzero(columns) if columns.dtype == bool else columns).tolist(),
        names,
        n_columns,
    )


def by_column(constraints: Any, names: np.ndarray | None, n_columns: int) -> Any:
    """`monotonic_cst` as a sequence, if it is a dictionary."""
    if not isinstance(constraints, dict):
        return constraints
    given = dict(zip(_numbers_of("monotonic_cst", constraints, names, n_columns), constraints.values(), strict=True))
    return [given.get(column, 0) for column in range(n_columns)]


def interacting_groups(constraints: Any, names: np.ndarray | None, n_columns: int) -> list[list[int]] | None:
    """The groups of `interaction_cst`, and one more of the columns that it leaves out."""
    if constraints is None:
        return None
    if isinstance(constraints, str):
        size = 2 if check_choice("interaction_cst", constraints, ("no_interactions", "pairwise")) == "pairwise" else 1
        constraints = list(combinations(range(n_columns), size))
    if not isinstance(constraints, Iterable) or not all(isinstance(group, Iterable) for group in constraints):
        raise TypeError(f"interaction_cst must be a list of lists of columns, got {constraints!r}.")
    groups = [_numbers_of("interaction_cst", list(group), names, n_columns) for group in constraints]
    return [*groups, sorted(set(range(n_columns)).difference(*groups))]
