"""What comes with each row: class labels, regression targets and weights."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import FLOAT64, as_numbers, kernel_ready, require_finite
from fastml._inputs.columns import EXACT_BELOW, HASHED_FROM, as_one_dtype, count_off, from_array, is_missing
from fastml._inputs.frames import as_array, frame_columns, is_frame
from fastml._inputs.parameters import check_size
from fastml._kernels.information.contingency import class_totals
from fastml._kernels.primitives.extent import integer_range

EXTREME_WEIGHT = 1e100
COUNTED_SPAN = 2**16  # integer labels this close together are counted, not sorted
SAMPLED_LABELS = 1024  # often enough to show that none in their range is absent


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


def as_target_columns(y: Any, n_rows: int, dtype: np.dtype) -> tuple[np.ndarray, int]:
    """A column for each target, in float64 or `dtype` if y has that; and its dimensions. It may be a view, or NaN."""
    values = as_numbers(_require_given(y), "y")
    _check_rows(values, n_rows, "y")
    return kernel_ready(values, dtype if values.dtype == dtype else FLOAT64).reshape(n_rows, -1), values.ndim


def as_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    """Float64 weights, finite, not negative and not all zero; or None."""
    if sample_weight is None:
        return None
    values = as_numbers(sample_weight, name)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), one weight for each row; got {values.shape}.")
    values = kernel_ready(values, FLOAT64)
    if (largest := require_finite(values, name)) == 0:
        raise ValueError(f"{name} is all zero: at least one weight must be non-zero.")
    if not 1 / EXTREME_WEIGHT <= largest <= EXTREME_WEIGHT:
        raise ValueError(f"The largest {name}, {largest}, is too extreme for sums. Divide all weights by it.")
    if values.min() < 0:
        raise ValueError(f"Negative values are not allowed in {name}: row {values.argmin()} has {values.min()}.")
    return values


def _encode_objects(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, distinct = count_off(column.tolist())
    try:
        ordered = sorted(distinct, key=repr if any(map(is_missing, distinct)) else None)
    except TypeError:
        if len(kinds := sorted({type(label).__name__ for label in distinct})) > 1:
            raise ValueError(f"y mixes labels of the types {kinds}. Convert them to one type.") from None
        ordered = sorted(distinct, key=repr)
    numbers = {label: number for number, label in enumerate(ordered)}
    return as_one_dtype(ordered), np.array([numbers[label] for label in distinct]).take(codes)


def _encode_sorted(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if column.dtype.kind not in "US" or len(column) < HASHED_FROM or not column.itemsize:
        return np.unique(column, return_inverse=True)
    found = from_array(column)
    classes, numbers = np.unique(np.array(found.levels, column.dtype), return_inverse=True)
    return classes, numbers.take(found.values)


def encode_labels(column: np.ndarray, any_values: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's class number."""
    fits = column.dtype.kind == "f" and float(np.abs(column).max()) < EXACT_BELOW
    if fits and ((integers := column.astype(np.int64)) == column).all():
        classes, numbers = encode_labels(integers, any_values)
        return classes.astype(column.dtype), numbers
    low, high = integer_range(column) if column.dtype.kind in "biu" else (0, COUNTED_SPAN)
    if (span := high - low) < COUNTED_SPAN:
        lowest = column.dtype.type(low)
        offsets = (
            np.subtract(column, lowest, dtype=np.int64, casting="unsafe") if lowest else kernel_ready(column, np.int64)
        )
        present = np.bincount(offsets[:: len(offsets) // SAMPLED_LABELS + 1], minlength=span + 1) > 0
        if not present.all():
            present = np.bincount(offsets) > 0
        classes = np.add(present.nonzero()[0], lowest, dtype=np.int64, casting="unsafe").astype(column.dtype)
        return classes, offsets if len(classes) > span else (present.cumsum() - 1)[offsets]
    column = column.astype(object) if hasattr(column.dtype, "na_object") else column  # strings that may be missing
    classes, numbers = _encode_objects(column) if column.dtype == object else _encode_sorted(column)
    for label in classes if classes.dtype.kind in "OfcmM" else ():
        if is_missing(label):
            raise ValueError(f"y contains a missing label (NaN or the like: {label!r}). Drop those rows.")
        if (
            not any_values
            and isinstance(label, Real | complex)
            and not isinstance(label, Integral)
            and (isinstance(label, complex) or not float(label).is_integer())
        ):
            raise ValueError(
                f"Unknown label type: continuous. y holds {label}, but a classifier needs classes. "
                "Use a regressor, or turn the values into strings."
            )
    return classes, numbers


def as_label_array(y: Any) -> np.ndarray:
    """As objects where NumPy would make text of a list's numbers or NaN, or round its integers."""
    labels = as_array(y, "y")
    if isinstance(y, list | tuple):
        if labels.dtype.kind == "f" and (np.abs(labels) >= np.float64(EXACT_BELOW)).any():
            return np.array(y, object)
        if labels.dtype.kind in "US":
            objects = np.array(y, object)
            return labels if all(isinstance(label, str | bytes) for label in objects.flat) else objects
    return labels


def positions_among(classes: np.ndarray, labels: Any) -> np.ndarray:
    """Where each of a few labels is among the classes; -1 if it is not."""
    places = {label: place for place, label in enumerate(classes.tolist())}
    return np.array([places.get(label, -1) for label in as_label_array(labels).ravel().tolist()], np.int64)


def united_classes(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted labels of both, and where those of each are among them."""
    size = max(len(one), len(other))
    labels = encode_labels(stack_labels([np.resize(one, size), np.resize(other, size)]).ravel(), any_values=True)[0]
    return labels, positions_among(labels, one), positions_among(labels, other)


def among_classes(classes: np.ndarray, labels: np.ndarray, numbers: np.ndarray, what: str = "classes") -> np.ndarray:
    """The numbers of rows among `labels` as numbers among the classes, which must hold them all."""
    places = positions_among(classes, labels)
    if places.min() < 0:
        raise ValueError(
            f"y has the labels {labels[places < 0].tolist()}, which are not in {what}: {classes.tolist()}."
        )
    return (
        kernel_ready(numbers, np.int64)
        if len(classes) == len(labels) and (np.diff(places) > 0).all()
        else places.take(numbers)
    )


def declared_classes(known: np.ndarray | None, classes: Any) -> np.ndarray:
    """For `partial_fit`: the classes of the earlier calls, or on the first call those that were passed."""
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    given = encode_labels(as_label_array(classes).ravel())[0]
    if known is not None and given.tolist() != known.tolist():
        raise ValueError(f"classes={given.tolist()} is not the same as on last call to partial_fit: {known.tolist()}.")
    return given if known is None else known


def as_scored_labels(y: Any) -> Any:
    """y with numbers in place of objects that are numbers, which scikit-learn's metrics refuse."""
    labels = as_label_array(y)
    return as_one_dtype(labels.ravel().tolist()).reshape(labels.shape) if labels.dtype == object else y


def as_labels(y: Any, n_rows: int | None, any_values: bool = False) -> tuple[list[np.ndarray], np.ndarray, int]:
    """Each output's sorted classes, the class numbers as (n_outputs, n_rows), and how many dimensions y had.

    The numbers may be a view of y. Fractions are taken for a mistake, unless `any_values`.
    """
    y = _require_given(y)
    if np.ma.is_masked(y):
        raise ValueError("y contains a missing label (a masked value). Drop those rows.")
    labels = as_label_array(y)
    n_rows = len(np.atleast_1d(labels)) if n_rows is None else n_rows
    _check_rows(labels, n_rows, "y")
    if not n_rows:
        raise ValueError("y is empty.")
    columns = frame_columns(y, "y") if is_frame(y) else labels.reshape(n_rows, -1).T
    classes, numbers = zip(*(encode_labels(column, any_values) for column in columns), strict=True)
    return list(classes), np.array(numbers) if len(numbers) > 1 else numbers[0][None], labels.ndim


def require_one_output(n_outputs: int) -> None:
    if n_outputs > 1:
        raise ValueError(f"y should be a 1d array, but has {n_outputs} columns.")


def as_one_output(y: Any, n_rows: int | None, any_values: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes and each row's class number, where y must be one column."""
    classes, numbers, _ = as_labels(y, n_rows, any_values)
    require_one_output(len(classes))
    return classes[0], numbers[0]


def as_one_target(y: Any, n_rows: int) -> np.ndarray:
    targets = as_targets(y, n_rows)
    require_one_output(targets.size // n_rows)
    return targets.ravel()


def check_counts(targets: np.ndarray) -> None:
    if targets.min() < 0:
        raise ValueError("Some value(s) of y are negative, which is not allowed for Poisson regression.")
    if not targets.any():
        raise ValueError("Sum of y is not positive, which is necessary for Poisson regression.")


def stack_labels(columns: list[np.ndarray]) -> np.ndarray:
    """Several outputs' labels side by side; as objects if NumPy would make text of numbers, or round integers."""
    kinds = {column.dtype.kind for column in columns}
    exact = len(kinds) == 1 or (
        kinds <= set("biuf") and all(np.abs(column, dtype=FLOAT64).max(initial=0) < EXACT_BELOW for column in columns)
    )
    return np.stack(columns, axis=1, dtype=None if exact else object)


def _class_factors(
    class_weight: Any, classes: np.ndarray, numbers: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(numbers, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced', a dict or a list of dicts; got {class_weight!r}.")
    left_out = [label for label in classes if label not in class_weight]
    if left_out and len(classes) - len(left_out) != len(class_weight):  # probably a misspelt label
        raise ValueError(f"The classes, {np.array(left_out).tolist()}, are not in class_weight, but other labels are.")
    return np.array([check_size("class_weight", class_weight.get(label, 1)) for label in classes])


def with_class_weights(
    class_weight: Any, classes: list[np.ndarray], numbers: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """The rows' weights times those of their classes in each output. "balanced" evens out the weighted totals."""
    if class_weight is None:
        return weights
    each = class_weight if isinstance(class_weight, list) else [class_weight] * len(classes)
    if len(each) != len(classes) or (isinstance(class_weight, dict) and len(classes) > 1):
        raise ValueError(
            f"y has {len(classes)} outputs, so class_weight must be 'balanced' or a list of as many dicts."
        )
    products = np.ones(numbers.shape[1]) if weights is None else weights.copy()
    for one, labels, codes in zip(each, classes, numbers, strict=True):
        products *= _class_factors(one, labels, codes, weights)[codes]
    return as_weights(products, len(products), "sample_weight times class_weight")


class WeightedClasses:
    """One column of labels with its weights, of which at least two classes have some.

    `costs` are the rows' `weights` times their classes' `factors`. Either is None where all are 1.
    """

    def __init__(self, y: Any, n_rows: int, sample_weight: Any, class_weight: Any) -> None:
        classes, numbers, ndim = as_labels(y, n_rows)
        require_one_output(len(classes))
        self.labels, self.numbers, self.is_column = classes[0], kernel_ready(numbers[0], np.int64), ndim == 2
        self.costs = self.weights = as_weights(sample_weight, n_rows)
        self.factors = np.ones(len(self.labels))
        if class_weight is not None:
            self.factors = _class_factors(class_weight, self.labels, self.numbers, self.weights)
            self.costs = with_class_weights(class_weight, classes, numbers, self.weights)
        self.totals = class_totals(self.numbers, len(self.labels), self.costs)
        if np.count_nonzero(self.totals) < 2:
            raise ValueError("y has only one class with any weight, but at least 2 classes are needed.")

    def with_cost(self, rows: Any, numbers: np.ndarray, costs: np.ndarray | None) -> tuple[Any, np.ndarray, Any]:
        """Of some rows, those that have a cost: with their numbers among the classes that have one, and their costs."""
        if not self.totals.all():
            numbers = ((self.totals > 0).cumsum() - 1)[numbers]
        if costs is None or costs.all():
            return rows, numbers, costs
        return rows[costs > 0], numbers[costs > 0], costs[costs > 0]
