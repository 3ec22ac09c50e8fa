"""Rows together with their metric: numbers, any objects for a function, a raw table for Gower's, or the distances."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import FLOAT64, as_dense, as_items, as_matrix, as_sparse, at_least, check_width
from fastml._inputs.metrics import as_metric, check_distances
from fastml._inputs.tables import Schema, learn_table
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.metrics import Gower

ASYMMETRY = 1e-6  # as a share of the largest distance


class GowerScale(NamedTuple):
    """Puts a raw table's numbers between 0 and 1. The codes of different categories are at least 1 apart."""

    schema: Schema
    lows: np.ndarray
    spans: np.ndarray

    def scaled(self, table: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((table - self.lows) / self.spans)


def _read_codes(schema: Schema, Y: Any, owner: str) -> np.ndarray:
    """With -1 for a category that the schema lacks."""
    table = schema.read(Y, owner).astype(FLOAT64)
    if (unread := np.isnan(table) & schema.is_category).any():
        table[unread & ~np.isnan(learn_table(Y)[0])] = -1
    return table


def gower_rows(X: Any, Y: Any = None) -> tuple[GowerScale, np.ndarray, np.ndarray]:
    """The scale of both tables together, and each in it."""
    table, schema = learn_table(X)
    other = table if Y is None or Y is X else _read_codes(schema, Y, "Gower's distance")
    lows, highs = (end(end.reduce(table), end.reduce(other), dtype=FLOAT64) for end in (np.fmin, np.fmax))
    is_plain = ~schema.is_category & (highs > lows)
    scale = GowerScale(
        schema, np.where(is_plain, lows, 0), np.where(is_plain, highs - lows, np.where(schema.is_category, 1, np.inf))
    )
    rows = scale.scaled(table)
    return scale, rows, rows if other is table else scale.scaled(other)


def is_named(metric: Any, name: str) -> bool:
    return isinstance(metric, str) and metric == name


def as_gower(options: dict[str, Any], n_features: int) -> Gower:
    if options:
        raise TypeError(f"fastml does not implement the option {next(iter(options))!r} for metric='gower'.")
    return Gower(n_features)


class Space(NamedTuple):
    metric: Any  # None if the rows are distances
    rows: Rows
    scale: GowerScale | None = None

    def in_doubles(self) -> "Space":
        return (
            self if self.metric is None or callable(self.metric) else self._replace(rows=at_least(self.rows, FLOAT64))
        )

    def require_symmetry(self) -> None:
        """Of precomputed distances: that they are dense, and that the diagonal and a sample of the rows are right."""
        if self.metric is not None:
            return
        if issparse(self.rows):
            raise TypeError("Precomputed distances must be dense here. Call toarray() on X first.")
        some = slice(None, None, len(self.rows) // 32 + 1)
        least = ASYMMETRY * self.rows[some].max()
        if self.rows.diagonal().max() > least or np.abs(self.rows[some] - self.rows[:, some].T).max() > least:
            raise ValueError("Precomputed distances must be symmetric, with zeros on the diagonal.")

    def require_summable(self) -> None:
        if self.metric is None and self.rows.max() > np.float64(1e290):
            raise ValueError("Some precomputed distances are too large for sums. Clip them, or scale them all down.")

    def queries(self, X: Any, owner: str) -> Rows:
        """Other rows, in the form of these. For precomputed distances, `rows` may be any array with their columns."""
        if self.scale is not None:
            return self.scale.scaled(_read_codes(self.scale.schema, X, owner))
        rows = as_items(X) if callable(self.metric) else as_matrix(X)
        if self.rows.ndim == 2:
            check_width(rows.shape[-1], self.rows.shape[1], owner)
        if self.metric is None:
            check_distances(rows, self.rows.shape[1])
        if self.metric is None or callable(self.metric):
            return rows
        return at_least(as_dense(rows) if type(self.rows) is np.ndarray else as_sparse(rows), self.rows.dtype)


def _as_distances(X: Any) -> Rows:
    """With 0 for what rounding has made negative, as in `1 - cosine_similarity(X)`."""
    rows = as_matrix(X)
    if type(rows) is np.ndarray and (least := rows.min()) < 0 and least > -ASYMMETRY * rows.max():
        rows = rows.clip(0)
    check_distances(rows, rows.shape[0])
    return rows


def read_space(X: Any, metric: Any, options: dict[str, Any] | None, takes_gower: bool = True) -> Space:
    if not isinstance(options, dict | None):
        raise TypeError(f"metric_params must be a dict or None, got {options!r}.")
    if takes_gower and is_named(metric, "gower"):
        scale, rows, _ = gower_rows(X)
        return Space(as_gower(options or {}, rows.shape[1]), rows, scale)
    rows = _as_distances(X) if is_named(metric, "precomputed") else as_items(X) if callable(metric) else as_matrix(X)
    return Space(as_metric(metric, options or {}, rows), rows)


def with_order(metric: Any, options: Any, p: Any) -> Any:
    """The options, with `p` among them if the metric is Minkowski's and they do not have it."""
    if (
        p is None
        or not isinstance(options, dict | None)
        or not (is_named(metric, "minkowski") or is_named(metric, "p"))
    ):
        return options
    return {"p": p, **(options or {})}
