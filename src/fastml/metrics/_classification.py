"""Scores of predicted labels. The parameters are scikit-learn's."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from fastml._inputs.parameters import check_choice, check_flag, check_size
from fastml._inputs.predictions import Coded, as_answer_pair, code_pair
from fastml._inputs.targets import as_label_array, positions_among
from fastml._kernels.information.contingency import count_codes
from fastml._runtime.memory import require_memory

KERNEL_FROM = 5000
MEASURES = ("precision", "recall", "f-score")
AVERAGES = ("binary", "micro", "macro", "weighted", "samples")


class UndefinedMetricWarning(UserWarning):
    """A score would divide by zero."""

    __module__ = "fastml.metrics"


def _table(coded: Coded, weights: np.ndarray | None) -> np.ndarray:
    n = len(coded.labels)
    if len(coded.true) >= max(KERNEL_FROM, n * n):
        return count_codes(coded.predicted[:, None], [n], coded.true, n, weights)[0][:, :n]
    require_memory(16 * n * n, f"The confusion matrix of {n:,} labels", "Use multilabel_confusion_matrix.")
    return np.bincount(coded.true * n + coded.predicted, weights, n * n).reshape(n, n)


def _present(coded: Coded, totals: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Which labels some row has. `totals` is the weight of each on both sides."""
    if weights is None or totals.all():
        return totals > 0
    return np.bincount(coded.true, None, len(totals)) + np.bincount(coded.predicted, None, len(totals)) > 0


def _chosen(labels: Any) -> np.ndarray:
    chosen = as_label_array(labels)
    if chosen.ndim != 1 or not len(chosen):
        raise ValueError(f"labels must be a list that contains at least one label; its shape is {chosen.shape}.")
    return chosen


def confusion_matrix(
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None, normalize: str | None = None
) -> np.ndarray:
    """The weight of the rows with each true label (down) and each predicted one (across).

    `labels` picks and orders them. `normalize` is "true", "pred" or "all", to divide by rows, columns or the total.

    Examples
    --------
    >>> confusion_matrix(["ham", "spam", "spam"], ["ham", "ham", "spam"])
    array([[1, 0],
           [1, 1]])
    """
    true, predicted, weights = as_answer_pair(y_true, y_pred, sample_weight)
    if true.ndim > 1:
        raise ValueError("A multilabel-indicator is not supported here. Use multilabel_confusion_matrix.")
    table = _table(coded := code_pair(true, predicted), weights)
    if labels is not None:
        places = positions_among(coded.labels, _chosen(labels))
        if not table[known := places[places >= 0]].any() and not np.isin(coded.true, known).any():
            raise ValueError("At least one label specified in labels must be in y_true.")
        table = table[np.ix_(places, places)] * np.outer(places >= 0, places >= 0)
    elif not table.diagonal().all():
        present = _present(coded, table.sum(axis=0) + table.sum(axis=1), weights)
        table = table[np.ix_(present, present)]
    if len(table) == 1:
        warnings.warn("A single label was found in y_true and y_pred. Pass labels to get all rows.", stacklevel=2)
    if normalize is not None:
        axes = {"true": 1, "pred": 0, "all": None}
        totals = table.sum(axis=axes[check_choice("normalize", normalize, axes)], keepdims=True)
        return table / np.where(totals > 0, totals, 1)
    is_whole = weights is not None and np.asarray(sample_weight).dtype.kind in "biu"
    return np.ascontiguousarray(table, np.int64 if is_whole else None)


class Tally(NamedTuple):
    """For each label, or each row: the weights of what is predicted rightly, is predicted, and is true."""

    labels: np.ndarray
    counts: np.ndarray  # (3, n)

    def of(self, labels: Any) -> "Tally":
        if labels is None:
            return self
        places = positions_among(self.labels, chosen := _chosen(labels))
        return Tally(chosen, self.counts[:, places] * (places >= 0))


def tally(true: Any, predicted: Any, weights: np.ndarray | None, labels: Any = None, by_row: bool = False) -> Tally:
    """Of all labels in one column; or of these columns of indicators."""
    if true.ndim == 1:
        if by_row:
            raise ValueError("Samplewise metrics (average='samples') are only for multilabel indicators.")
        n = len((coded := code_pair(true, predicted)).labels)
        if n * n <= max(len(true), 1024):
            table = _table(coded, weights)
            counts = np.array([table.diagonal(), table.sum(axis=0), table.sum(axis=1)])
        else:
            sides = np.where(coded.true == coded.predicted, coded.true, n), coded.predicted, coded.true
            counts = np.array([np.bincount(side, weights, n)[:n] for side in sides])
        present = _present(coded, counts[1] + counts[2], weights)
        return Tally(coded.labels[present], counts[:, present])
    columns = np.arange(true.shape[1])
    if labels is not None:
        if (places := positions_among(columns, _chosen(labels))).min() < 0:
            raise ValueError(f"All labels must be in [0, {len(columns)}) for multilabel targets; got {labels!r}.")
        columns, true, predicted = places, true[:, places], predicted[:, places]
    matrices = true * predicted, predicted, true
    if by_row or weights is None:
        return Tally(columns, np.array([each.sum(axis=int(by_row)) for each in matrices]))
    return Tally(columns, np.array([weights @ each for each in matrices]))


def multilabel_confusion_matrix(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, labels: Any = None, samplewise: bool = False
) -> np.ndarray:
    """For each label, or each row: `[[true negatives, false positives], [false negatives, true positives]]`."""
    true, predicted, weights = as_answer_pair(y_true, y_pred, sample_weight)
    found = tally(true, predicted, weights, labels, check_flag("samplewise", samplewise))
    hits, said, wanted = (found.of(labels) if true.ndim == 1 else found).counts
    total = len(found.labels) if samplewise else true.shape[0] if weights is None else weights.sum()
    cells = np.array([total - said - wanted + hits, said - hits, wanted - hits, hits])
    return (cells * weights if samplewise and weights is not None else cells).T.reshape(-1, 2, 2)


def accuracy_score(y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None) -> float:
    """The weighted share of the rows that are predicted right, in all their labels; or without `normalize` the weight.

    Examples
    --------
    >>> accuracy_score([0, 1, 2, 3], [0, 1, 2, 0])
    0.75
    """
    true, predicted, weights = as_answer_pair(y_true, y_pred, sample_weight)
    if true.ndim > 1:
        right = (true != predicted).sum(axis=1) == 0
    elif true.dtype.kind + predicted.dtype.kind in ("ii", "uu", "bb", "UU", "SS"):
        right = true == predicted
    else:
        right = np.equal(*code_pair(true, predicted)[1:])
    total = np.count_nonzero(right) if weights is None else np.einsum("i,i->", weights, right)
    whole = 1 if not check_flag("normalize", normalize) else len(right) if weights is None else weights.sum()
    return float(total / whole)


def balanced_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False) -> float:
    """The mean recall of the true classes. `adjusted` scales it so that chance gives 0."""
    true, predicted, weights = as_answer_pair(y_true, y_pred, sample_weight)
    if true.ndim > 1:
        raise ValueError("A multilabel-indicator is not supported here. Use recall_score.")
    hits, _, wanted = tally(true, predicted, weights).counts
    if not wanted.all():
        warnings.warn("y_pred contains classes not in y_true.", stacklevel=2)
    recalls = hits[wanted > 0] / wanted[wanted > 0]
    score, chance = float(recalls.mean()), check_flag("adjusted", adjusted) / len(recalls)
    return (score - chance) / (1 - chance) if chance < 1 else math.nan


def measures(counts: np.ndarray, beta: float, zero_division: Any, warn_for: Any) -> np.ndarray:
    """Precision, recall and F-score, as rows."""
    is_warned = isinstance(zero_division, str) and zero_division == "warn"
    if not is_warned and zero_division not in (0, 1) and zero_division == zero_division:
        raise ValueError(f"zero_division must be 'warn', 0, 1 or np.nan; got {zero_division!r}.")
    (hits, said, wanted), square = counts, beta * beta
    wholes = np.array([said, wanted, wanted if square == math.inf else (square * wanted + said) / (1 + square)], float)
    if wholes.all():
        return hits / wholes
    for name, whole, lack in zip(MEASURES, wholes, ("predicted", "true", "true nor predicted"), strict=True):
        if is_warned and name in warn_for and not whole.all():
            message = f"{name.capitalize()} is ill-defined, and set to 0, with no {lack} samples. Set zero_division."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
    return np.divide(
        hits, wholes, out=np.full(wholes.shape, 0.0 if is_warned else zero_division, float), where=wholes > 0
    )


def mean_measures(values: np.ndarray, weights: np.ndarray | None) -> list[float]:
    """Of each row, without its NaN. Weights that add up to 0 count as equal."""
    if values.shape[1] == 1:
        return values[:, 0].tolist()
    known = ~np.isnan(values)
    shares = known if weights is None else np.where((known * weights).any(axis=1)[:, None], known * weights, known)
    sums, totals = (np.where(known, values, 0) * shares).sum(axis=1).tolist(), shares.sum(axis=1).tolist()
    return [each / total if total else math.nan for each, total in zip(sums, totals, strict=True)]


def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float = 1.0,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Any = MEASURES,
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> tuple[Any, Any, Any, Any]:
    """Each label's precision, recall, F-score and true weight; or with an `average` three numbers and None.

    "binary" scores `pos_label` alone, and "micro" all labels pooled. "macro" is the mean over the labels, "weighted"
    that by their true weights, and "samples" that over the rows of multilabel indicators.
    """
    beta, (true, predicted, weights) = check_size("beta", beta), as_answer_pair(y_true, y_pred, sample_weight)
    average = average if average is None else check_choice("average", average, AVERAGES)
    found = tally(true, predicted, weights, labels, average == "samples")
    if average == "binary":
        if true.ndim > 1 or len(found.labels) > 2:
            kind = "multiclass" if true.ndim == 1 else "multilabel-indicator"
            raise ValueError(f"Target is {kind} but average='binary'. Choose None, 'micro', 'macro' or 'weighted'.")
        if len(found.labels) == 2 and pos_label not in found.labels.tolist():
            raise ValueError(
                f"pos_label={pos_label!r} is not a valid label. It should be one of {found.labels.tolist()}."
            )
        labels = [pos_label]
    elif pos_label not in (None, 1):
        warnings.warn(f"pos_label={pos_label!r} is ignored when average != 'binary'. Use labels.", stacklevel=2)
    counts = (found.of(labels) if true.ndim == 1 else found).counts
    values = measures(
        counts.sum(axis=1, keepdims=True) if average == "micro" else counts, beta, zero_division, warn_for
    )
    if average is None:
        return values[0], values[1], values[2], counts[2]
    precision, recall, score = mean_measures(values, {"weighted": counts[2], "samples": weights}.get(average))
    return precision, recall, score, None


def _one_measure(number: int, arguments: dict[str, Any]) -> Any:
    return precision_recall_fscore_support(**arguments, warn_for=MEASURES[number : number + 1])[number]


def precision_score(
    y_true: Any, y_pred: Any, *, labels: Any = None, pos_label: Any = 1, average: str | None = "binary",
    sample_weight: Any = None, zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """The share of a label's predictions that are right. See `precision_recall_fscore_support`."""
    return _one_measure(0, locals())


def recall_score(
    y_true: Any, y_pred: Any, *, labels: Any = None, pos_label: Any = 1, average: str | None = "binary",
    sample_weight: Any = None, zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """The share of a label's rows that are found. See `precision_recall_fscore_support`."""
    return _one_measure(1, locals())


def f1_score(
    y_true: Any, y_pred: Any, *, labels: Any = None, pos_label: Any = 1, average: str | None = "binary",
    sample_weight: Any = None, zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """The harmonic mean of precision and recall. See `precision_recall_fscore_support`."""
    return _one_measure(2, locals())


def fbeta_score(
    y_true: Any, y_pred: Any, *, beta: float, labels: Any = None, pos_label: Any = 1, average: str | None = "binary",
    sample_weight: Any = None, zero_division: Any = "warn",
) -> Any:  # fmt: skip
    """The harmonic mean in which recall counts `beta` squared times as much as precision."""
    return _one_measure(2, locals())
