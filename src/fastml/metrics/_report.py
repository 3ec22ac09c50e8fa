"""The table of each label's scores."""

import warnings
from typing import Any

from fastml._inputs.parameters import check_count
from fastml._inputs.predictions import as_answer_pair
from fastml.metrics._classification import MEASURES, mean_measures, measures, tally

TITLES = ("precision", "recall", "f1-score", "support")


def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Precision, recall, F1 and support for each label, and their averages: as scikit-learn's text, or as a dict."""
    true, predicted, weights = as_answer_pair(y_true, y_pred, sample_weight)
    every = tally(true, predicted, weights, labels)
    shown, counts = every.of(labels) if true.ndim == 1 else every
    names = list(map(str, shown if target_names is None else target_names))
    if len(names) != len(shown):
        message = f"The number of classes, {len(shown)}, does not match the size of target_names, {len(names)}."
        if labels is None:
            raise ValueError(message + " Pass labels too.")
        warnings.warn(message, stacklevel=2)
    values = measures(counts, 1.0, zero_division, MEASURES)
    supports = counts[2] if counts[0].any() or true.ndim > 1 else counts[2].astype(float)
    is_accuracy = true.ndim == 1 and set(shown.tolist()) >= set(every.labels.tolist())
    means: dict[str, Any] = {
        "accuracy" if is_accuracy else "micro avg": measures(counts.sum(axis=1)[:, None], 1.0, zero_division, ())[:, 0],
        "macro avg": mean_measures(values, None),
        "weighted avg": mean_measures(values, supports),
    }
    if true.ndim > 1:
        by_row = tally(true, predicted, weights, labels, by_row=True).counts
        means["samples avg"] = mean_measures(measures(by_row, 1.0, zero_division, MEASURES), weights)
    rows = list(zip(names, *values.tolist(), supports.tolist(), strict=False))
    totals = [(name, *three, supports.sum().item()) for name, three in means.items()]
    if output_dict:
        report: dict[str, Any] = {name: dict(zip(TITLES, map(float, row), strict=True)) for name, *row in rows + totals}
        return report | ({"accuracy": float(totals[0][1])} if is_accuracy else {})
    width = max(*map(len, names), len("weighted avg"), check_count("digits", digits, 0))

    def line(name: str, *cells: Any) -> str:
        texts = [cell if isinstance(cell, str) else f"{cell:.{digits}f}" for cell in cells[:3]]
        return f"{name:>{width}} " + "".join(f" {text:>9}" for text in (*texts, cells[3])) + "\n"

    if is_accuracy:
        totals[0] = ("accuracy", "", "", *totals[0][3:])
    return "\n".join("".join(line(*row) for row in part) for part in ([("", *TITLES)], rows, totals))
