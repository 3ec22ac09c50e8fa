"""Scores of predicted probabilities and rankings. The parameters are scikit-learn's."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from fastml._inputs.arrays import as_dense, kernel_ready, require_finite
from fastml._inputs.parameters import check_choice, check_flag, check_share
from fastml._inputs.predictions import as_answers, as_scores
from fastml._inputs.targets import among_classes, as_label_array, as_weights, encode_labels, positions_among
from fastml._kernels.scores.sums import sum_log_losses
from fastml._kernels.scores.thresholds import Counts, areas, count_thresholds
from fastml._runtime.launch import sleeping_threads
from fastml.metrics._classification import UndefinedMetricWarning

AVERAGES = ("micro", "macro", "weighted", "samples")


def _read(y_true: Any, y_score: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    true = as_dense(as_answers(y_true, "y_true"))
    scores = as_scores(y_score, len(true), "y_score")
    if scores.dtype.kind == "f":
        require_finite(scores, "y_score", y_score)
    if true.ndim > 1 and true.shape != scores.shape:
        raise ValueError(f"y_score must have the shape of the multilabel y_true, {true.shape}; got {scores.shape}.")
    return true, scores, as_weights(sample_weight, len(true))


def _counts(numbers: np.ndarray, positive: int, scores: np.ndarray, weights: np.ndarray | None) -> Counts:
    if scores.ndim > 1:
        raise ValueError(
            f"y_score should be a 1d array, such as the positive class's column; its shape is {scores.shape}."
        )
    return count_thresholds(numbers == positive, scores, weights)


@sleeping_threads()
def _curve(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> Counts:
    true, scores, weights = _read(y_true, y_score, sample_weight)
    if true.ndim > 1:
        raise ValueError("The multilabel-indicator format is not supported for a curve. Pass one column.")
    classes, numbers = encode_labels(true)
    if pos_label is None and len(classes) > 2:
        raise ValueError(
            "The multiclass format is not supported for a curve. Pass pos_label, for one against the rest."
        )
    if pos_label is None and not any(set(classes.tolist()) <= usual for usual in ({0, 1}, {-1, 1})):
        raise ValueError(f"y_true takes the values {classes.tolist()}, not 0 and 1 or -1 and 1. Pass pos_label.")
    return _counts(numbers, positions_among(classes, [1 if pos_label is None else pos_label])[0], scores, weights)


def _keep(counts: Counts, inner: np.ndarray) -> Counts:
    """The zeros, the first and last thresholds, and these between them."""
    kept = np.flatnonzero(np.concatenate([[True, True], inner, [True]]))
    return Counts(counts.negatives.take(kept), counts.positives.take(kept), counts.thresholds.take(kept))


def roc_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The false and the true positive rate at each threshold, and the thresholds, from infinity down.

    Examples
    --------
    >>> roc_curve([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8])[1]
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    counts = _curve(y_true, y_score, pos_label, sample_weight)
    if check_flag("drop_intermediate", drop_intermediate) and len(counts.thresholds) > 3:
        across, up = counts.negatives[2:] - counts.negatives[1:-1], counts.positives[2:] - counts.positives[1:-1]
        counts = _keep(counts, (across[1:] != across[:-1]) | (up[1:] != up[:-1]))
    rates, thresholds = [], counts.thresholds.astype(np.float64)
    for side, name in zip(counts[:2], ("negative", "positive"), strict=True):
        if not side[-1]:
            warnings.warn(f"No {name} samples in y_true, so their rate is NaN.", UndefinedMetricWarning, stacklevel=2)
        rates.append(side / (side[-1] or math.nan))
    thresholds[0] = math.inf
    return rates[0], rates[1], thresholds


def _warn_of_no_positives() -> None:
    warnings.warn("No positive class found in y_true, so recall is 1 at all thresholds.", stacklevel=3)


def precision_recall_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, drop_intermediate: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision and recall at each threshold, and then 1 and 0; and the thresholds, from the lowest up."""
    counts = _curve(y_true, y_score, pos_label, sample_weight)
    if check_flag("drop_intermediate", drop_intermediate) and len(counts.thresholds) > 3:
        counts = _keep(counts, counts.positives[1:-2] != counts.positives[3:])
    negatives, positives, thresholds = counts
    precision = np.add(negatives, positives, out=negatives)
    precision[0] = 1
    np.divide(positives[1:], precision[1:], out=precision[1:])
    if not positives[-1]:
        _warn_of_no_positives()
        positives[1:] = 1
    positives /= positives[-1]
    return precision[::-1], positives[::-1], thresholds[:0:-1]


def auc(x: Any, y: Any) -> float:
    """The area under a curve, by trapezoids. `x` rises or falls throughout."""
    across = as_scores(x, len(as_label_array(x)), "x").astype(np.float64, copy=False)
    up = as_scores(y, len(across), "y").astype(np.float64, copy=False)
    if across.ndim > 1 or up.ndim > 1 or len(across) < 2:
        raise ValueError(f"At least 2 points are needed, in flat arrays; x has shape {across.shape}, and y {up.shape}.")
    steps = np.diff(across)
    if (falls := steps.min() < 0) and steps.max() > 0:
        raise ValueError("x is neither increasing nor decreasing.")
    return float(np.einsum("i,i->", steps, up[1:] + up[:-1])) * (-0.5 if falls else 0.5)


def _roc_area(max_fpr: float, counts: Counts) -> float:
    negatives, positives, _ = counts
    if not (negatives[-1] and positives[-1]):
        warnings.warn(
            "Only one class is present in y_true, so the ROC AUC is NaN.", UndefinedMetricWarning, stacklevel=3
        )
        return math.nan
    if max_fpr == 1:
        return float(areas(negatives, positives)[0] / negatives[-1] / positives[-1])
    limit = max_fpr * negatives[-1]
    stop = int(negatives.searchsorted(limit, "right"))
    height = np.interp(limit, negatives[stop - 1 : stop + 1], positives[stop - 1 : stop + 1])
    area = (
        areas(np.append(negatives[:stop], limit), np.append(positives[:stop], height))[0]
        / negatives[-1]
        / positives[-1]
    )
    return float(0.5 + 0.5 * (area - max_fpr**2 / 2) / (max_fpr - max_fpr**2 / 2))  # McClish's scale


def _average_precision(counts: Counts) -> float:
    if not counts.positives[-1]:
        _warn_of_no_positives()
    return float(areas(*counts[:2])[1] / (counts.positives[-1] or 1))


def _averaged(
    measure: Callable[[Counts], float], true: np.ndarray, scores: np.ndarray, weights: np.ndarray | None, average: Any
) -> Any:
    """Over the columns of an indicator matrix, or its rows."""
    if average == "micro":
        weights = None if weights is None else np.repeat(weights, true.shape[1])
        return measure(count_thresholds(true.ravel(), scores.ravel(), weights))
    shares = None
    if average == "samples":
        true, scores, weights, shares = true.T, scores.T, None, weights
    elif average == "weighted" and not (shares := true.sum(axis=0) if weights is None else weights @ true).any():
        return 0.0
    values = np.array(
        [measure(count_thresholds(true[:, k].copy(), scores[:, k].copy(), weights)) for k in range(true.shape[1])]
    )
    if average is None:
        return values
    return float(values.mean() if shares is None else np.average(np.where(shares > 0, values, 0), weights=shares))


def _indicators(classes: np.ndarray, numbers: np.ndarray, scores: np.ndarray) -> np.ndarray:
    if scores.shape[1:] != classes.shape:
        raise ValueError(
            f"y_score needs as many columns as there are classes, {len(classes)}, but its shape is {scores.shape}. "
            "If y_true lacks some classes, pass labels."
        )
    return numbers[:, None] == np.arange(len(classes))


@sleeping_threads()
def average_precision_score(
    y_true: Any, y_score: Any, *, average: str | None = "macro", pos_label: Any = 1, sample_weight: Any = None
) -> Any:
    """The mean of the precision at each positive row's score. Several classes are scored each against the rest."""
    true, scores, weights = _read(y_true, y_score, sample_weight)
    average = average if average is None else check_choice("average", average, AVERAGES)
    if true.ndim == 1:
        classes, numbers = encode_labels(true)
        if len(classes) <= 2:
            if (positive := positions_among(classes, [pos_label])[0]) < 0 and len(classes) == 2:
                raise ValueError(
                    f"pos_label={pos_label!r} is not a valid label. It should be one of {classes.tolist()}."
                )
            return _average_precision(_counts(numbers, positive, scores, weights))
        true = _indicators(classes, numbers, scores)
    if pos_label != 1:
        raise ValueError("pos_label is fixed to 1 for multiclass and multilabel y_true.")
    return _averaged(_average_precision, true, scores, weights, average)


def _one_against_one(numbers: np.ndarray, scores: np.ndarray, average: str | None) -> float:
    values, sizes, rows = [], [], {k: np.flatnonzero(numbers == k) for k in np.unique(numbers).tolist()}
    for pair in combinations(rows, 2):
        both = np.concatenate([rows[k] for k in pair])
        values.append(sum(_roc_area(1, _counts(numbers[both], k, scores[both, k], None)) for k in pair) / 2)
        sizes.append(len(both))
    return float(np.average(values, weights=sizes if average == "weighted" else None)) if values else math.nan


@sleeping_threads()
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> Any:
    """The chance that a positive row scores above a negative one. Of two labels, the greater is the positive one.

    More classes need probabilities, and `multi_class` "ovr" (each against the rest) or "ovo" (each against each).

    Examples
    --------
    >>> roc_auc_score(["no", "yes", "no", "yes"], [0.1, 0.3, 0.4, 0.8])
    0.75
    """
    true, scores, weights = _read(y_true, y_score, sample_weight)
    average = average if average is None else check_choice("average", average, AVERAGES)
    measure = partial(_roc_area, 1.0 if max_fpr is None else check_share("max_fpr", max_fpr))
    if true.ndim > 1:
        return _averaged(measure, true, scores, weights, average)
    classes, numbers = encode_labels(true)
    if len(classes) <= 2 and scores.shape[1:] <= (2,):
        return measure(_counts(numbers, 1, scores, weights))
    is_pairwise = check_choice("multi_class", multi_class, ("ovo", "ovr")) == "ovo"
    if max_fpr not in (None, 1) or average == "samples":
        raise ValueError("max_fpr and average='samples' are not available for multiclass y_true.")
    if is_pairwise and (weights is not None or average not in ("macro", "weighted")):
        raise ValueError("multi_class='ovo' takes no sample_weight, and only average='macro' or 'weighted'.")
    if labels is not None:
        if (ordered := encode_labels(given := as_label_array(labels))[0]).tolist() != given.tolist():
            raise ValueError("labels must be unique and ordered, as the columns of y_score are.")
        classes, numbers = ordered, among_classes(ordered, classes, numbers, "labels")
    indicators = _indicators(classes, numbers, scores)
    if np.abs(np.einsum("ij->i", scores) - 1).max() > 1e-5:
        raise ValueError("y_score must hold probabilities for a multiclass ROC AUC: each row must sum to 1.")
    if is_pairwise:
        return _one_against_one(numbers, scores, average)
    return _averaged(measure, indicators, scores, weights, average)


def log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    y_pred: Any = None,
) -> float:
    """The weighted mean, or sum, of minus the natural logarithm of the probability given to the true class.

    The columns follow the sorted labels; a single one is the greater label's. `y_pred` is an older name of `y_proba`.
    Probabilities are kept one rounding step from 0 and 1.

    Examples
    --------
    >>> round(log_loss(["a", "b"], [[0.5, 0.5], [0.5, 0.5]]), 6)
    0.693147
    """
    if (y_proba is None) == (y_pred is None):
        raise TypeError("Pass y_proba or y_pred, but not both.")
    true = as_dense(as_answers(y_true, "y_true"))
    chances = as_scores(y_pred if y_proba is None else y_proba, len(true), "y_proba").reshape(len(true), -1)
    chances = chances if chances.dtype.kind == "f" else chances.astype(np.float64)
    weights = as_weights(sample_weight, len(true))
    whole = 1 if not check_flag("normalize", normalize) else len(true) if weights is None else weights.sum()
    if true.ndim > 1 and true.shape == chances.shape:
        require_finite(chances, "y_proba")
        rows, numbers = np.nonzero(true)
        chances, weights, classes = chances[rows], None if weights is None else weights[rows], np.arange(true.shape[1])
    else:
        classes, numbers = encode_labels(true if true.ndim == 1 else np.arange(true.shape[1]))
    if labels is not None and true.ndim == 1:
        if (ordered := encode_labels(given := as_label_array(labels))[0]).tolist() != given.tolist():
            warnings.warn(
                f"labels are not ordered. The columns of y_proba are taken as {ordered.tolist()}.", stacklevel=2
            )
        classes, numbers = ordered, among_classes(ordered, classes, numbers, "labels")
    if len(classes) != max(chances.shape[1], 2) or len(numbers) != len(chances):
        raise ValueError(
            f"There are {len(classes)} classes, but y_proba has {chances.shape[1]} column(s). At least 2 classes are "
            "needed. If y_true lacks some, pass labels."
        )
    total, is_inside, excess = sum_log_losses(kernel_ready(numbers, np.int64), chances, weights)
    if not is_inside:
        require_finite(chances, "y_proba")
        raise ValueError(f"y_proba must lie between 0 and 1, but goes from {chances.min()} to {chances.max()}.")
    if excess > math.sqrt(np.finfo(chances.dtype).eps):
        warnings.warn("The rows of y_proba do not sum to one. Pass probabilities.", stacklevel=2)
    return float(total / whole)
