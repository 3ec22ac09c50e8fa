"""True and predicted labels, as scores take them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from fastml._inputs.arrays import as_numbers, kernel_ready
from fastml._inputs.columns import kinds_among, name_kinds
from fastml._inputs.targets import as_label_array, as_weights, encode_labels, united_classes
from fastml._kernels.primitives.extent import integer_range

FEW_CLASSES = 64


def as_answers(y: Any, name: str) -> Any:
    """A flat array of labels or, if there are several columns, an indicator matrix of booleans, CSR if y is sparse."""
    if np.ma.is_masked(y):
        raise ValueError(f"{name} contains a missing label (a masked value). Drop those rows.")
    labels: Any = y if type(y) is np.ndarray else csr_array(y) if issparse(y) else as_label_array(y)
    if labels.ndim not in (1, 2) or 0 in labels.shape:
        raise ValueError(f"{name} must have a label for each sample, and not be empty; its shape is {labels.shape}.")
    if labels.ndim == 1 or labels.shape[1] == 1:
        return (labels if type(labels) is np.ndarray else labels.toarray()).ravel()
    labels = as_numbers(labels, name) if type(labels) is np.ndarray else labels
    values: Any = labels if type(labels) is np.ndarray else labels.data
    if values.dtype != bool and not ((values == 0) | (values == 1)).all():
        raise ValueError(
            f"{name} has several columns, so it must be a multilabel indicator of 0 and 1. Score each apart."
        )
    return labels != 0


def check_lengths(n_true: int, n_other: int, name: str) -> None:
    if n_true != n_other:
        raise ValueError(f"Found inconsistent numbers of samples: y_true has {n_true}, but {name} has {n_other}.")


def as_answer_pair(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Any, Any, np.ndarray | None]:
    """Both as `as_answers` gives them, with one shape and format; and the weights."""
    true, predicted = as_answers(y_true, "y_true"), as_answers(y_pred, "y_pred")
    check_lengths(true.shape[0], predicted.shape[0], "y_pred")
    if true.shape != predicted.shape:
        raise ValueError(
            f"Cannot score a mix of targets: y_true has shape {true.shape}, and y_pred {predicted.shape}. "
            "Pass labels for both, or multilabel indicators."
        )
    if type(true) is not type(predicted):
        true, predicted = csr_array(true), csr_array(predicted)
    return true, predicted, as_weights(sample_weight, true.shape[0])


class Coded(NamedTuple):
    """Both sides as int64 positions among sorted labels, of which some may be on neither."""

    labels: np.ndarray
    true: np.ndarray
    predicted: np.ndarray


def code_pair(true: np.ndarray, predicted: np.ndarray) -> Coded:
    if true.dtype.kind in "bi" and predicted.dtype.kind in "bi":
        lows, highs = zip(integer_range(true), integer_range(predicted), strict=True)
        if min(lows) >= 0 and max(highs) < FEW_CLASSES:
            labels = np.arange(max(highs) + 1).astype(np.promote_types(true.dtype, predicted.dtype))
            return Coded(labels, kernel_ready(true, np.int64), kernel_ready(predicted, np.int64))
    (one, true), (other, predicted) = encode_labels(true), encode_labels(predicted)
    if one.dtype == other.dtype and one.tolist() == other.tolist():
        return Coded(one, true, predicted)
    kinds = [name_kinds(kinds_among(each[:1].tolist())) for each in (one, other)]
    if kinds[0] != kinds[1]:
        raise ValueError(f"Mix of label input types: y_true holds {kinds[0]}, and y_pred {kinds[1]}. Convert one.")
    labels, own, others = united_classes(one, other)
    return Coded(labels, own.take(true), others.take(predicted))


def as_scores(y_score: Any, n_rows: int, name: str) -> np.ndarray:
    """Numbers, with a row for each sample; one column is made flat. Integers stay integers, to stay distinct."""
    scores = as_numbers(y_score, name)
    if scores.ndim not in (1, 2) or 0 in scores.shape[1:]:
        raise ValueError(f"{name} must have a value or a row for each sample; its shape is {scores.shape}.")
    check_lengths(n_rows, len(scores), name)
    kept = scores.dtype.newbyteorder("=") if scores.dtype.str[1:] in ("f4", "i8", "u8") else np.float64
    return kernel_ready(scores.ravel() if scores.size == n_rows else scores, kept)
