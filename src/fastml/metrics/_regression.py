"""Scores of predicted numbers. The parameters are scikit-learn's."""

import math
import warnings
from typing import Any

import numpy as np

from fastml._inputs.arrays import FLOAT32, FLOAT64, as_numbers, kernel_ready, require_finite
from fastml._inputs.parameters import check_choice, check_flag
from fastml._inputs.predictions import check_lengths
from fastml._inputs.targets import as_weights
from fastml._kernels.scores.sums import mean_errors
from fastml.metrics._classification import UndefinedMetricWarning


def _as_outputs(y: Any, name: str) -> np.ndarray:
    values = as_numbers(y, name)
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"{name} must have a value or a row for each sample, and not be empty; its shape is {values.shape}."
        )
    return values.reshape(len(values), -1)


def _errors(y_true: Any, y_pred: Any, sample_weight: Any, with_variance: bool = False) -> tuple[list[Any], int]:
    """`mean_errors` of each output, and the number of rows."""
    true, predicted = _as_outputs(y_true, "y_true"), _as_outputs(y_pred, "y_pred")
    check_lengths(len(true), len(predicted), "y_pred")
    if true.shape != predicted.shape:
        raise ValueError(
            f"y_true and y_pred have different numbers of outputs: {true.shape[1]} and {predicted.shape[1]}."
        )
    weights, dtype = (
        as_weights(sample_weight, len(true)),
        FLOAT32 if true.dtype == predicted.dtype == FLOAT32 else FLOAT64,
    )
    ones, others, errors = kernel_ready(true.T, dtype), kernel_ready(predicted.T, dtype), []
    for output in range(len(ones)):
        errors.append(mean_errors(ones[output], others[output], weights, with_variance))
        if not math.isfinite(errors[-1][0]):
            require_finite(kernel_ready(true, dtype), "y_true", y_true)
            require_finite(kernel_ready(predicted, dtype), "y_pred", y_pred)
    return errors, len(true)


def _combined(
    values: list[float], multioutput: Any, choices: tuple[str, ...] = ("raw_values", "uniform_average")
) -> Any:
    if isinstance(multioutput, str):
        is_raw = check_choice("multioutput", multioutput, choices) == "raw_values"
        return np.array(values) if is_raw else sum(values) / len(values)
    shares = as_numbers(multioutput, "multioutput")
    if shares.shape != (len(values),) or len(values) == 1:
        raise ValueError(f"multioutput needs several outputs, and a weight for each; there are {len(values)}.")
    return float(np.average(values, weights=as_weights(shares, len(values), "multioutput")))


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The weighted mean of the errors' sizes. `multioutput` is as for `mean_squared_error`."""
    return _combined([each[0] for each in _errors(y_true, y_pred, sample_weight)[0]], multioutput)


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The weighted mean of the squared errors.

    `multioutput` is "uniform_average", "raw_values" for an array with each output's, or the outputs' weights.

    Examples
    --------
    >>> mean_squared_error([1, 2], [1, 5])
    4.5
    """
    return _combined([each[1] for each in _errors(y_true, y_pred, sample_weight)[0]], multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's `mean_squared_error`, combined in the same way."""
    return _combined([math.sqrt(each[1]) for each in _errors(y_true, y_pred, sample_weight)[0]], multioutput)


def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """One minus the mean squared error over the variance. `multioutput` may also be "variance_weighted".

    For a constant y_true it is 1 if the prediction is perfect, and else 0; without `force_finite`, NaN and -inf.
    """
    errors, n_rows = _errors(y_true, y_pred, sample_weight, True)
    if n_rows < 2:
        warnings.warn("R^2 is not well-defined with less than two samples.", UndefinedMetricWarning, stacklevel=2)
        return math.nan
    perfect, imperfect = (1.0, 0.0) if check_flag("force_finite", force_finite) else (math.nan, -math.inf)
    values = [1 - error / variance if variance else imperfect if error else perfect for _, error, variance in errors]
    variances = [each[2] for each in errors]
    if isinstance(multioutput, str) and multioutput == "variance_weighted" and any(variances):
        return sum(value * variance for value, variance in zip(values, variances, strict=True)) / sum(variances)
    return _combined(values, multioutput, ("raw_values", "uniform_average", "variance_weighted"))
