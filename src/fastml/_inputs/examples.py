"""What a model of a raw table learns from: X, y and the weights, read together."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import as_sparse, check_width, not_finite
from fastml._inputs.encodings import Encoding
from fastml._inputs.tables import Schema, learn_table, with_categories
from fastml._inputs.targets import as_labels, as_targets, as_weights, require_one_output
from fastml._kernels.pairwise.matrices import Rows

MOST_FILLED = 0.1  # a sparse table with more of its cells stored is faster dense


class Examples(NamedTuple):
    X: Rows
    schema: Schema
    targets: np.ndarray  # (n_outputs, n_rows): class numbers, or float64
    weights: np.ndarray | None
    classes: list[np.ndarray]  # of each output; none for regression
    is_column: bool  # whether y was a matrix of one column

    @property
    def n_weighted(self) -> int:
        """The rows that have weight."""
        return self.X.shape[0] if self.weights is None else int(np.count_nonzero(self.weights))

    def take(self, rows: np.ndarray, take_rows: Callable[[Any, np.ndarray], Any] = operator.getitem) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        X = self.X.take(rows, axis=0) if type(self.X) is np.ndarray else take_rows(self.X, rows)
        return self._replace(X=X, targets=self.targets.take(rows, axis=1), weights=weights)

    def weighted_only(self, take_rows: Callable[[Any, np.ndarray], Any] = operator.getitem) -> "Examples":
        return (
            self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights), take_rows)
        )

    def require_two_classes(self) -> None:
        if self.targets.min() == self.targets.max():
            raise ValueError("y has only one class with any weight, but at least 2 classes are needed.")

    def with_categories(self, columns: list[int]) -> "Examples":
        """With the distinct values of these columns of a dense X as categories."""
        X, schema = with_categories(self.X, self.schema, columns)
        return self._replace(X=X, schema=schema)


def _mostly_zeros(X: Any) -> Rows | None:
    """X as CSR if it is that sparse. NaN is a missing value."""
    if not issparse(X) or X.ndim != 2 or X.nnz > MOST_FILLED * X.shape[0] * X.shape[1]:
        return None
    rows = as_sparse(X)
    if len(infinite := np.flatnonzero(np.isinf(rows.data))):
        row = rows.indptr.searchsorted(infinite[0], "right") - 1
        raise not_finite("X", np.inf, row, int(rows.indices[infinite[0]]), X)
    return rows


def learn_rows(X: Any) -> tuple[Rows, Schema]:
    """`learn_table`, but a sparse matrix that is mostly zeros stays sparse."""
    if type(X) is np.ndarray or (rows := _mostly_zeros(X)) is None:
        return learn_table(X)
    return rows, Schema([Encoding("float32" if rows.dtype == np.float32 else "number")] * rows.shape[1])


def read_rows(schema: Schema, X: Any, owner: str) -> Rows:
    """The same for `schema.read`."""
    if type(X) is np.ndarray or not schema.is_plain or (rows := _mostly_zeros(X)) is None:
        return schema.read(X, owner)
    check_width(rows.shape[1], len(schema.encodings), owner)
    return rows


def read_targets(y: Any, sample_weight: Any, n_rows: int, classify: bool) -> tuple[Any, ...]:
    """The last four fields of `Examples`."""
    if classify:
        classes, labels, ndim = as_labels(y, n_rows)
        return labels, as_weights(sample_weight, n_rows), classes, ndim == 2 and len(classes) == 1
    values, weights = as_targets(y, n_rows), as_weights(sample_weight, n_rows)
    targets = np.ascontiguousarray(values.reshape(n_rows, -1).T, np.float64)
    if weights is not None:  # a row without weight must not set the scale
        targets[:, weights == 0] = 0
    return targets, weights, [], values.shape[1:] == (1,)


def read_examples(X: Any, y: Any, sample_weight: Any, classify: bool) -> Examples:
    rows, schema = learn_rows(X)
    return Examples(rows, schema, *read_targets(y, sample_weight, rows.shape[0], classify))


def read_more(examples: Examples, X: Any, y: Any, sample_weight: Any, owner: str) -> Examples:
    """Further rows of one output, dense, with the same codes for categories and classes."""
    table = examples.schema.read(X, owner)
    targets, weights, classes, _ = read_targets(y, sample_weight, len(table), bool(examples.classes))
    require_one_output(len(targets))
    if classes:
        known = {label: number for number, label in enumerate(examples.classes[0].tolist())}
        if unseen := [label for label in classes[0].tolist() if label not in known]:
            raise ValueError(f"The validation rows have labels that y lacks: {unseen}.")
        targets = np.array([known[label] for label in classes[0].tolist()])[targets]
    return examples._replace(X=table, targets=targets, weights=weights)
