"""Least squares, PCA and logistic regression: the in-memory solvers, on sums that come from all partitions."""

from functools import cached_property
from typing import Any

import numpy as np

from fastml._dask.parts import Part, Parts, add_each, stacked
from fastml._inputs.arrays import as_dense, as_matrix, require_finite
from fastml._inputs.targets import WeightedClasses, as_target_columns
from fastml._kernels.linear.gram import product_dtype
from fastml._kernels.linear.logistic_fit import central_point
from fastml._kernels.linear.logistic_pass import THINNING, LogisticSample
from fastml._kernels.linear.moments import Sample
from fastml._linear import explaining_sums

SURVEYED_ROWS, SURVEYED_VALUES = 100_000, 2**22  # the most that the client gets, for a first answer
PASS_NANOSECONDS = 5e6


def _sample(part: Part, dtype: Any) -> Sample:
    rows = part.matrix(dtype, finite=False)
    return Sample(rows, None if part.y is None else as_target_columns(part.y, rows.shape[0], dtype)[0], part.weights)


def _some_rows(part: Part, dtype: Any) -> tuple[np.ndarray, int]:
    return _sample(part, dtype).some_rows(), np.ndim(part.y)


def _products(part: Part, dtype: Any, *args: Any) -> np.ndarray:
    sample = _sample(part, dtype)
    sums = sample.products(*args)
    if not np.isfinite(sums).all() or (sample.weights is not None and not sample.weights.all()):
        require_finite(sample.X, "X", part.X)
        require_finite(sample.Y, "y", part.y)
    return sums


class SpreadSample(Sample):
    def __init__(self, parts: Parts) -> None:
        self._parts, ((self.n_rows, self.n_features), self.dtype) = parts, parts.record
        self.product_dtype, self.is_in_memory = product_dtype(parts.record), False
        self._some, self.y_ndim = parts.first(_some_rows, self.dtype)  # if they are not typical, `measure` sees that
        self.n_targets = self._some.shape[1] - self.n_features

    def some_rows(self) -> np.ndarray:
        return self._some

    def products(self, centre: np.ndarray, dtype: Any, directions: np.ndarray | None = None) -> np.ndarray:
        return self._parts.total(_products, self.dtype, centre, dtype, directions)


def fit_least_squares(model: Any, parts: Parts) -> None:
    parts.require_y()
    sample = SpreadSample(parts)
    with explaining_sums():
        model._fit_sample(sample, parts.record, parts.names, sample.y_ndim)


def fit_pca(model: Any, parts: Parts) -> None:
    with explaining_sums():
        model._fit_sample(SpreadSample(parts), parts.record, parts.names)


def _labelled(part: Part, dtype: Any, classes: WeightedClasses) -> tuple[Any, np.ndarray, Any]:
    """The rows that have a cost, with their numbers among the classes that have one."""
    labels, weights = part.labels(classes.labels), part.weights
    costs = weights if (classes.factors == 1).all() else classes.factors[labels] * (1 if weights is None else weights)
    rows = part.matrix(dtype, finite=costs is not None and not costs.all())
    return classes.with_cost(rows, labels, costs)


def _thinned(part: Part, dtype: Any, classes: WeightedClasses, stride: int) -> tuple[Any, ...]:
    rows, labels, costs = part.derived("labelled", lambda: _labelled(part, dtype, classes))
    random = np.random.default_rng(part.number)
    chosen = np.arange(0, len(labels), stride) + random.integers(stride, size=-(-len(labels) // stride))
    chosen = chosen[chosen < len(labels)]
    sizes = np.array([[len(labels), rows.size]])
    return rows[chosen], labels[chosen], None if costs is None else costs[chosen], sizes


def _ask(part: Part, setting: tuple[Any, ...], point: np.ndarray, method: str, *args: Any) -> Any:
    dtype, classes, centre, width, is_wide = setting
    rows, labels, costs = part.derived("labelled", lambda: _labelled(part, dtype, classes))
    if not len(labels):
        return None
    sample = part.derived(
        ("sample", is_wide),
        lambda: LogisticSample(as_dense(rows) if centre.any() else rows, labels, costs, centre, width, is_wide),
    )
    if method == "sum_moves":
        return sample.sum_moves(point, *args)
    loss, gradient = sample.evaluate(point, method != "evaluate")
    if not np.isfinite(gradient).all():
        require_finite(part.matrix(dtype), "X", part.X)
    if method == "curvatures":
        return sample.curvatures(*args)[0]
    return sample.diagonal(point) if method == "diagonal" else (loss, gradient)


class SpreadLogisticSample(LogisticSample):
    """No task counts on an earlier one, so each finds again what `evaluate` would have kept."""

    is_in_memory = False

    def __init__(self, parts: Parts, classes: WeightedClasses, width: int, is_free: bool) -> None:
        (n, n_features), dtype = parts.record
        stride = max(-(-n // max(min(SURVEYED_ROWS, SURVEYED_VALUES // n_features), 16)), THINNING)
        rows, labels, costs, sizes = parts.total(_thinned, dtype, classes, stride, combine=stacked)
        self.n_rows, self.n_values = sizes.sum(axis=0).tolist()
        is_dense = self.is_dense = type(rows) is np.ndarray or n_features <= 256
        if len(labels):
            rows = as_matrix(as_dense(rows) if is_dense else rows)
        elif is_dense:
            rows = parts.first(_some_rows_alone, dtype)
        self.centre = central_point(rows) if is_free and is_dense else np.zeros(n_features)
        self._few = LogisticSample(rows, labels, costs, self.centre, width) if len(labels) else None
        self.shape, self.product_dtype = (n_features + 1, width), product_dtype(parts.record)
        self.dtype = self.product_dtype if width > 1 else np.dtype(np.float64)
        each = self._few.pass_nanoseconds / self._few.n_rows if self._few else 0
        self.pass_nanoseconds = PASS_NANOSECONDS + self.n_rows * each
        self._parts, self._setting = parts, (dtype, classes, self.centre, width, False)

    def curvature_nanoseconds(self) -> float:
        return super().curvature_nanoseconds() + self.pass_nanoseconds / self.shape[1]

    @cached_property
    def usual_squares(self) -> np.ndarray:
        return self._few.usual_squares if self._few else np.full(len(self.centre), np.inf)

    def widened(self) -> LogisticSample:
        self.dtype, self._setting = np.dtype(np.float64), (*self._setting[:-1], True)
        return self

    def thinned(self, least_rows: int) -> LogisticSample | None:
        return self._few if self._few and self._few.n_rows >= least_rows else None

    def evaluate(self, point: np.ndarray, keeps: bool) -> tuple[float, np.ndarray]:
        self._point = point
        return self._parts.total(_ask, self._setting, point, "evaluate", combine=add_each)

    def diagonal(self, point: np.ndarray) -> np.ndarray:
        return self._parts.total(_ask, self._setting, point, "diagonal")

    def curvatures(self, pairs: np.ndarray | None, neglected: float, dtype: Any) -> tuple[np.ndarray, float]:
        return self._parts.total(_ask, self._setting, self._point, "curvatures", pairs, neglected, dtype), 1.0

    def sum_moves(self, point: np.ndarray, step: np.ndarray) -> np.ndarray:
        return self._parts.total(_ask, self._setting, point, "sum_moves", step)


def _some_rows_alone(part: Part, dtype: Any) -> np.ndarray:
    return as_dense(part.matrix(dtype)[:32])


def fit_logistic(model: Any, parts: Parts) -> None:
    settings, (labels, totals, least) = model._settings(), parts.classes()
    classes = WeightedClasses(labels, len(labels), totals, model.class_weight)  # with a row for each class
    sample = SpreadLogisticSample(parts, classes, model._count_outputs(classes), settings.is_free)
    with explaining_sums():
        model._fit_sample(
            sample, settings, classes, least * classes.factors[classes.totals > 0].min(), parts.record, parts.names
        )
